"""The parts that every page is laid out from, in their order: lead, numbers, charts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

_ROW_PIXELS, _HEADER_PIXELS = 29, 36
_CELL_PIXELS, _LETTER_PIXELS, _WIDEST_PIXELS = 20, 6.2, 360


def title_row(title: str) -> DeltaGenerator:
    """Draw the page's title. Returns the place at its right, for a control or two that are one line high."""
    row = st.container(horizontal=True, vertical_alignment="center")
    row.title(title, anchor=False, width="content")
    return row.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center")


def lead(markdown: str) -> None:
    """Show the page's answer, in one line."""
    st.markdown(markdown)


def metrics(values: Mapping[str, str | tuple[str, str | None]]) -> None:
    """Show a row of numbers: label -> text, or (text, help)."""
    with st.container(horizontal=True, gap="xsmall"):
        for label, value in values.items():
            text, explanation = (value, None) if isinstance(value, str) else value
            st.metric(label, text, help=explanation, border=True)


@contextmanager
def card(title: str, help: str | None = None) -> Iterator[None]:
    with st.container(border=True, gap="xsmall", height="stretch"):  # cards side by side end level
        st.markdown(f"**{title}**", help=help)
        yield


def chart(figure: go.Figure, key: str | None = None, **options: Any) -> Any:
    return st.plotly_chart(figure, key=key, config={"displayModeBar": False}, **options)  # it would cover the legend


def table(rows: Any, most: int = 12, **options: Any) -> Any:
    """Show a list of rows or a dict of columns. With more than `most` rows it scrolls."""
    frame = pd.DataFrame(rows)
    height: Any = "content" if len(frame) <= most else most * _ROW_PIXELS + _HEADER_PIXELS
    # The browser measures a table once, and would clip the next dataset's names and shapes to those widths.
    texts = {name: cells for name, cells in frame.items() if pd.api.types.is_string_dtype(cells)}
    widths = {name: _fitting([name, *cells.dropna()], name == frame.columns[-1]) for name, cells in texts.items()}
    options["column_config"] = widths | options.get("column_config", {})
    return st.dataframe(frame, height=height, row_height=_ROW_PIXELS, hide_index=True, **options)


def _fitting(texts: list[str], is_last: bool) -> Any:
    width = _CELL_PIXELS + round(max(map(len, texts)) * _LETTER_PIXELS)
    return st.column_config.Column(width=width if is_last else min(width, _WIDEST_PIXELS))  # the last hides no other


def empty(cause: str, next_step: str = "") -> None:
    st.info(f"{cause} {next_step}", icon=":material/info:")
