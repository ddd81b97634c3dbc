"""The table of episodes. It is sorted and cut into pages here, since there may be millions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from inspector.analysis.groups import distinct_values
from inspector.analysis.labels import label_columns, label_values, main_labels
from inspector.analysis.source_names import short_names
from inspector.checks.findings import Report
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Indices, Mask
from inspector.ui import kit

PAGE_ROWS = 500
_VISIBLE_ROWS = 5
_ROWS_ABOVE = 2  # the chosen one, after a jump
_FLAG = "⚑"
_OWN_COLUMNS = ("#", "# in source", "Length", "Return", "End", "Source", _FLAG)
# label -> (what is sorted, direction)
_ORDERS = {
    "Episode number": ("number", 1),
    "Highest return": ("return", -1),
    "Lowest return": ("return", 1),
    "Longest": ("length", -1),
    "Shortest": ("length", 1),
}


@dataclass
class _Page:
    """The rows that the table holds. It cannot be scrolled from here, so after a jump they start at the chosen row."""

    chosen: Any = None  # the listing and the episode that they were cut for
    start: int = 0
    number: int = 0  # a new one makes a new table, which is scrolled to its top


def choose_episode(data: kit.Data, gamma: float, report: Report | None, controls: DeltaGenerator) -> int:
    """Draw the table, and its pickers into `controls`. Returns the chosen episode."""
    ds, returns = data.ds, kit.returns(data, gamma)
    orders = [label for label, (measure, _) in _ORDERS.items() if returns is not None or measure != "return"]
    orders += list(_label_orders(ds))
    with controls:
        explanation = (
            "Incomplete episodes and returns that are not finite come last in an order by return. A label is an "
            "extra's value on the episode's last step."
        )
        order = kit.bound(st.selectbox, "Order", "order", orders, on_change=_forget_place, help=explanation, width=160)

    def listed(ds: Dataset, order: str, within: tuple[str, float, float] | None, _gamma: float) -> Indices:
        return listed_episodes(ds, returns, order, within)

    within = _within(returns is not None)
    episodes = kit.cached(data, listed, order, within, gamma)
    with controls:
        episode = kit.pick_episode(ds, int(episodes[0]) if len(episodes) else 0, width=130)
    if within:
        label = (
            f"{within[0].capitalize()} {within[1]:,.10g} to {within[2]:,.10g}: {kit.count(len(episodes), 'episode')}"
        )
        look: dict[str, Any] = {"icon": ":material/close:", "icon_position": "right"}
        st.button(label, on_click=kit.forget, args=("within",), help="List all episodes again", **look)
    page, listing = st.session_state.setdefault("episode-page", _Page()), (data.view, order, within)
    if page.chosen != (listing, episode) or page.start >= len(episodes) > 0:
        row = int(np.argmax(episodes == episode)) if len(episodes) else 0
        _turn(page, 0 if row < _VISIBLE_ROWS else min(row - _ROWS_ABOVE, len(episodes) - _VISIBLE_ROWS))
        page.chosen = listing, episode
    _table(data, episodes[page.start : page.start + PAGE_ROWS], page, returns, report)
    _pager(page, len(episodes))
    return episode


def listed_episodes(ds: Dataset, returns: Array | None, order: str, within: tuple[str, float, float] | None) -> Indices:
    measures = {"number": np.arange(ds.n_episodes), "length": ds.lengths, "return": returns}
    if order in _ORDERS:
        measure, direction = _ORDERS[order]
        keys = np.asarray(measures[measure])
        last = ~(ds.complete & np.isfinite(keys)) if measure == "return" else np.zeros(len(keys), bool)
    else:
        label, direction = _label_orders(ds)[order]
        distinct, keys = distinct_values(label_values(ds, label))
        last = (distinct != distinct)[keys]  # NaN
    episodes = np.lexsort((direction * keys, last))
    if within is None:
        return episodes
    values = np.asarray(measures[within[0]])[episodes]
    return episodes[(values >= within[1]) & (values <= within[2])]


def _label_orders(ds: Dataset) -> dict[str, tuple[str, int]]:
    arrows = {"↑": 1, "↓": -1}
    return {f"{label} {arrow}": (label, sign) for label in label_columns(ds) for arrow, sign in arrows.items()}


def _label_cells(data: kit.Data, episodes: Indices, order: str) -> dict[str, Any]:
    """Give the columns of the main labels, after that of the label that the episodes are ordered by."""
    ordering = [] if order in _ORDERS else [_label_orders(data.ds)[order][0]]
    columns: dict[str, Any] = {}
    for label in dict.fromkeys([*ordering, *main_labels(data.ds)]):
        values = kit.cached(data, label_values, label)[episodes]
        cells = list(map(kit.values_text, values)) if values.dtype == object else values
        columns[f"extras.{label}" if label in _OWN_COLUMNS else label] = cells
    return columns


def _within(has_returns: bool) -> tuple[str, float, float] | None:
    """Read from the URL which bar of the Overview led here: its measure and its bounds."""
    if (text := st.query_params.get("within")) is None:
        return None
    try:
        measure, low, high = text.split(":")
        if measure == "length" or (measure == "return" and has_returns):
            return measure, float(low), float(high)
    except ValueError:
        pass
    kit.forget("within")
    st.toast(f"The range {kit.md(text[:60])} does not fit this data. Listing all episodes.", icon=":material/info:")
    return None


def _turn(page: _Page, start: int) -> None:
    page.start, page.number = max(0, start), page.number + 1


def _pager(page: _Page, n_rows: int) -> None:
    stop = min(page.start + PAGE_ROWS, n_rows)
    if page.start > 0 or stop < n_rows:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"Rows {page.start + 1:,} to {stop:,} of {n_rows:,}", width="content")
            look: dict[str, Any] = {"type": "tertiary", "on_click": _turn}
            st.button("Earlier rows", disabled=page.start == 0, args=(page, page.start - PAGE_ROWS), **look)
            st.button("Later rows", disabled=stop == n_rows, args=(page, stop), **look)


def _table(data: kit.Data, episodes: Indices, page: _Page, returns: Array | None, report: Report | None) -> None:
    ds, (listing, current) = data.ds, page.chosen
    # Numbers come first: what does not fit is cut off at the right, and half a number reads as another.
    columns: dict[str, Any] = {"#": episodes}
    if data.view.selection or data.view.repairs or len(ds.sources) > 1:
        columns["# in source"] = ds.source_episodes[episodes]
    columns["Length"] = ds.lengths[episodes]
    if returns is not None:
        columns["Return"] = returns[episodes]
    if report is not None and (flagged := flagged_episodes(ds, report)).any():
        columns[_FLAG] = np.where(flagged[episodes], _FLAG, "")
    columns["End"] = [f"{ds.ends[i]}{'' if ds.complete[i] else ' (incomplete)'}" for i in episodes]
    columns |= _label_cells(data, episodes, listing[1])
    if len(ds.sources) > 1:
        columns["Source"] = np.array(short_names(ds.sources))[ds.source_numbers[episodes]]
    key = f"episode-table-{page.number}"  # while it stays, the table keeps its scrolling and its own sorting
    st.session_state[key] = {"selection": {"rows": np.flatnonzero(episodes == current).tolist(), "cells": []}}

    def clicked() -> None:
        selection = st.session_state[key]["selection"]
        for row in [*selection["rows"], *(row for row, _ in selection["cells"])]:
            if episodes[row] != current:  # the browser also reports the row that was marked above
                page.chosen = listing, int(episodes[row])  # it is in sight, so the rows stay
                kit.forget("step")
                kit.remember("episode", int(episodes[row]))

    kit.table(
        columns,
        _VISIBLE_ROWS,
        column_config={
            **dict.fromkeys(("#", "# in source", "Length"), st.column_config.NumberColumn(alignment="left")),
            "Return": st.column_config.NumberColumn(format="%.6g", alignment="left"),
            _FLAG: st.column_config.Column(help="An error or a warning lies in this episode.", width=36),
        },
        placeholder="NaN",
        key=key,
        on_select=clicked,
        selection_mode=["single-row", "single-cell"],
    )


def flagged_episodes(ds: Dataset, report: Report) -> Mask:
    flagged = np.zeros(ds.n_episodes, bool)
    for finding in report.findings:
        if finding.severity != "info":
            flagged[finding.places[:, 0]] = True
    return flagged


def _forget_place() -> None:
    kit.forget("episode")
    kit.forget("step")
