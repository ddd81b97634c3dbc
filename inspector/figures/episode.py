"""One episode's values over time, a panel for each field. The app's player and `inspector.plot` draw them."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from inspector.analysis.returns import sums_to_go
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError
from inspector.core.indices import Array
from inspector.core.views import sliced
from inspector.figures import style
from inspector.figures.frames import is_picture

RETURN_TO_GO = "return-to-go"
LINES = 8  # in one panel; more cannot be told apart
DOTTED_STEPS = 40  # up to here each step gets a dot; a line alone would not show an episode of one step
_DEFAULT_PANELS = 6
_MATRIX_VALUES = 4096  # up to this size a picture may as well be a matrix, so its numbers are offered too
_MOST_STEPS = 10_000
_PANEL_PIXELS, _HEADING_PIXELS, _AXIS_PIXELS = 80, 34, 44
_HEADING = {"x": 0, "xref": "paper", "xanchor": "left", "yref": "paper", "yanchor": "bottom", "showarrow": False}


class Curves(NamedTuple):
    """The lines of one panel."""

    title: str
    values: Array  # (T, D)
    labels: Sequence[str]  # D of them


def has_numbers(column: Column) -> bool:
    """Tell whether a field's single numbers are worth showing, unlike the pixels of a camera."""
    size = math.prod(column.row_shape)
    return column.is_numeric and size > 0 and (size <= _MATRIX_VALUES or not is_picture(column))


def default_fields(ds: Dataset) -> list[str]:
    """Choose the first few of the reward, the return-to-go, the actions and the observations that are not images."""
    columns = {name: c for name, c in ds.named_columns().items() if has_numbers(c) and not _is_surely_image(c)}
    main = [name for prefix in ("action", "observation") for name in columns if name.startswith(prefix)]
    return (["reward", RETURN_TO_GO] * (ds.rewards is not None) + main)[:_DEFAULT_PANELS]


def return_to_go(ds: Dataset, episode: int, gamma: float) -> Array:
    rewards = ds.require_rewards("The return-to-go")[ds.offsets[episode] : ds.offsets[episode + 1]]
    return sums_to_go(rewards, np.array([len(rewards)]), gamma)


def read_curves(ds: Dataset, name: str, episode: int, steps: range, first_dimension: int = 0) -> Curves:
    """Read up to LINES dimensions of one field, over these steps of an episode."""
    column, start = ds.named_columns(extras=True)[name], int(ds.offsets[episode])
    width = math.prod(column.row_shape)
    first = 0 if width <= LINES else min(first_dimension, width - 1)
    dimensions = range(first, min(first + LINES, width))
    chunks = sliced(column, start + steps.start, start + steps.stop).chunks()
    values = np.concatenate([rows.reshape(len(rows), width)[:, dimensions] for _, rows in chunks])
    given = ds.metadata.labels.get(name, ())
    indices = (",".join(map(str, np.unravel_index(i, column.row_shape or (1,)))) for i in dimensions)
    labels = list(given[first : first + LINES]) if len(given) == width else [f"[{i}]" * (width > 1) for i in indices]
    return Curves(name if width <= LINES else f"{name} ({first} to {dimensions[-1]} of {width:,})", values, labels)


def episode_figure(ds: Dataset, episode: int) -> go.Figure:
    """Draw the default fields of an episode on one axis of steps."""
    length = int(ds.lengths[episode])
    steps = range(min(length, _MOST_STEPS))
    panels = [
        Curves(name, return_to_go(ds, episode, 1.0)[: len(steps), None], [""])
        if name == RETURN_TO_GO
        else read_curves(ds, name, episode, steps)
        for name in default_fields(ds)
    ]
    if not panels:
        raise InspectorError("This episode holds only text or images, so it has no curves. inspector.show plays it.")
    band, traces = _HEADING_PIXELS + _PANEL_PIXELS, []
    layout: dict[str, Any] = {"annotations": [], "margin_t": 0, "hovermode": "x unified", "showlegend": False}
    for i, panel in enumerate(panels):
        suffix, bottom = str(i + 1) if i else "", 1 - (i + 1) / len(panels)
        top = bottom + _PANEL_PIXELS / band / len(panels)
        traces += _traces(panel, f"y{suffix}")
        layout[f"yaxis{suffix}"] = {"domain": [bottom, top], "nticks": 4, "zeroline": False}
        layout["annotations"].append({"text": _heading(panel), "y": top, **_HEADING})
    layout["xaxis"] = {"anchor": f"y{suffix}", "range": [-0.5, len(steps) - 0.5], "dtick": 1 if length < 8 else None}
    title = "Step" if len(steps) == length else f"Step (the first {len(steps):,} of {length:,})"
    return style.figure(title, "", band * len(panels) + _AXIS_PIXELS, traces, **layout)


def _is_surely_image(column: Column) -> bool:
    return is_picture(column) and (column.dtype == np.uint8 or len(column.row_shape) > 2)


def _traces(panel: Curves, axis: str) -> list[dict[str, Any]]:
    is_whole = panel.values.dtype.kind in "biu"
    return [
        {
            "y": line.astype(np.float64),
            "yaxis": axis,
            "name": style.plain(label or panel.title),
            "mode": "lines+markers" if len(line) <= DOTTED_STEPS else "lines",
            "marker": {"size": 4},
            "line": {"color": color, "width": 1.6, "shape": "hvh" if is_whole else "linear"},
            "yhoverformat": ",d" if is_whole else ",.4~g",
        }
        for label, line, color in zip(panel.labels, panel.values.T, cycle(style.SERIES), strict=False)
    ]


def _heading(panel: Curves) -> str:
    """Write the title and a key to the colours. Plotly's legends are too wide to give each panel its own."""
    pairs = zip(panel.labels, style.SERIES, strict=False)
    keys = [f'<span style="color:{color}">■</span> {style.plain(label)}' for label, color in pairs if label]
    return "   ".join([f"<b>{style.plain(panel.title)}</b>", *keys])
