"""One transformer window: where it lies, what it holds and what attends to what; and what a context length costs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from inspector.analysis.returns import sums_to_go
from inspector.batches.batching.batch import Batch
from inspector.batches.masks.attention import causal_attention
from inspector.batches.windows import Windows
from inspector.core.indices import Array, Indices, Mask
from inspector.core.nested import leaves
from inspector.figures import style
from inspector.figures.cells import HATCH, NOTICE, Mark, Panel, cells_figure
from inspector.figures.padding import doubling_axes

MAX_CONTEXT = 2048
TOKENS = ("return-to-go", "observation", "action")  # of one step, in order
_ORDER = ("mask", "timesteps", "returns_to_go", "observations", "actions", "rewards", "terminals")
_ENTRIES, _LEAVES = 8, 4  # drawn of one field
_IMAGE_ENTRIES = 1024  # past this, a step is drawn as its mean
_CURVE_POINTS = 2000
_ATTENTION_SIDE, _ATTENTION_GRID = 192, 30  # the most tokens that are drawn, and that have lines between them
_LABEL_LETTERS = 32
_EPISODE: dict[str, Any] = {"color": "rgba(140,140,140,0.14)"}
_WINDOW = {"color": style.ACCENT, "opacity": 0.45}
_ANCHOR = {
    "mode": "markers",
    "marker": {"symbol": "triangle-down", "size": 11, "color": style.ACCENT},
    "hoverinfo": "x",
}
_BARE_AXIS, _COUNTING = {"showgrid": False, "zeroline": False}, {"tickformat": ",d"}


class Window(NamedTuple):
    rows: Windows
    episode: int
    step: int  # the anchor
    steps: range
    real: Mask  # (K,)
    batch: Batch  # of one row


def window_at(rows: Windows, episode: int, step: int) -> Window:
    batch = rows.at(episode, step)
    firsts, grid = rows.spans(np.array([episode]), np.array([step]))
    return Window(rows, episode, step, range(firsts[0], firsts[0] + grid.counts[0]), grid.mask[0], batch)


def window_figure(window: Window, other: Window | None = None, first_entry: int = 0) -> go.Figure:
    """A row for each number of a step. With another window, cells that differ from its are outlined."""
    panels = window_panels(window, first_entry)
    if other is None:
        return cells_figure(list(panels.values()), "Position in the window", row_pixels=24)
    others = window_panels(other, first_entry)
    marked = [p._replace(marks=[Mark("differs", _differing(p, others.get(key)))]) for key, p in panels.items()]
    return cells_figure(marked, "Position in the window", row_pixels=20, numbers_up_to=6)


def window_panels(window: Window, first_entry: int = 0) -> dict[tuple[str, int], Panel]:
    """By role and leaf."""
    panels, names = {}, window.rows.options.names
    for role in _ORDER:
        key = names.get(role)
        found = leaves(window.batch[key], key) if key and key in window.batch else ()
        numeric = [(name, array[0]) for name, array in found if array.dtype.kind in "biuf" and array.size]
        for number, (name, array) in enumerate(numeric[:_LEAVES]):
            real = window.real
            if len(array) > len(real):  # the return-to-go after the window
                real = np.append(real, False) | np.append(False, real)
            values, labels = _rows_of(name, array.reshape(len(array), -1).T, first_entry)
            panels[role, number] = Panel(name, values, np.tile(real, (len(values), 1)), labels, is_mask=role == "mask")
    return panels


def hidden_entries(window: Window) -> int:
    """How far `first_entry` has to go for every entry of the widest vector to be drawn."""
    arrays: list[Any] = [array for _, array in leaves(dict(window.batch))]
    sizes = [array[0, 0].size for array in arrays if array.dtype.kind in "biuf"]
    return max([size - _ENTRIES for size in sizes if size <= _IMAGE_ENTRIES] + [0])


def location_figure(window: Window) -> go.Figure:
    """The window on its episode's return-to-go, with its padding where the missing steps would be."""
    episode, n_pads = window.rows.ds.episode(window.episode), int((~window.real).sum())
    start, stop = window.steps.start, window.steps.stop
    spans = [("episode", 0, len(episode), _EPISODE), ("window", start, stop, _WINDOW)]
    if n_pads:
        pads = (-n_pads, 0) if window.rows.options.anchor == "last" else (stop, stop + n_pads)
        spans.append(("missing steps, which become padding", *pads, HATCH))
    across = {"y": [0.5], "width": 1, "orientation": "h", "hoverinfo": "skip"}
    traces: list[dict[str, Any]] = [
        {"type": "bar", "name": name, "x": [high - low], "base": [low - 0.5], "marker": marker, **across}
        for name, low, high, marker in spans
    ]
    traces.append({"name": "anchor", "x": [window.step], "y": [0.92], **_ANCHOR})
    curve_axis: dict[str, Any] = {"overlaying": "y", "tickmode": "auto", "nticks": 4, **_BARE_AXIS}
    if episode.rewards is not None:
        steps = np.unique(np.linspace(0, len(episode) - 1, _CURVE_POINTS).astype(int))
        to_go = sums_to_go(episode.rewards, np.array([len(episode)]))[steps]
        traces.append({"name": "return-to-go", "x": steps, "y": to_go, "yaxis": "y2", "line_color": style.SERIES[1]})
        curve_axis["title"] = {"text": "Return-to-go"}
    axes = {"xaxis": _COUNTING, "yaxis": {"visible": False, "range": [0, 1], "fixedrange": True}, "yaxis2": curve_axis}
    return style.figure("Step of the episode", "", 150, traces, barmode="overlay", **axes)


def attention_figure(real: Mask, diagonal: bool) -> go.Figure:
    """Three tokens a step. A long window is drawn from evenly spaced tokens."""
    tokens = np.repeat(real, len(TOKENS))
    stride = -(-len(tokens) // _ATTENTION_SIDE)
    allowed = causal_attention(tokens[::stride], diagonal=diagonal)
    z = np.where(allowed.any(axis=1, keepdims=True), allowed, 2).astype(np.uint8)
    kinds = {
        "masked": "rgba(140,140,140,0.14)",
        "may attend": style.ACCENT,
        "row fully masked": "rgba(217,128,50,0.45)",
    }
    scale = [[edge / 3, color] for i, color in enumerate(kinds.values()) for edge in (i, i + 1)]
    gap = int(len(z) <= _ATTENTION_GRID)
    place = {"x0": 0, "y0": 0, "dx": stride, "dy": stride, "xgap": gap, "ygap": gap}
    colors = {"zmin": -0.5, "zmax": 2.5, "colorscale": scale, "showscale": False}
    heatmap = {"type": "heatmap", "z": z, "hovertemplate": "query %{y}, key %{x}<extra></extra>", **place, **colors}
    key = [
        {
            "name": name,
            "x": [None],
            "y": [None],
            "mode": "markers",
            "marker": {"color": color, "symbol": "square", "size": 11},
        }
        for code, (name, color) in enumerate(kinds.items())
        if (z == code).any()
    ]
    axis = _BARE_AXIS | _COUNTING
    flipped = axis | {"autorange": "reversed"}
    return style.figure("Key token", "Query token", 280, [heatmap, *key], xaxis=axis, yaxis=flipped)


def context_figure(contexts: Sequence[int], shares: Array, chosen: int) -> go.Figure:
    line = {"x": contexts, "y": shares, "mode": "lines+markers", "hovertemplate": "%{x}: %{y:.1%}<extra></extra>"}
    return style.figure("Context length", "Padding in all windows", traces=[line], **doubling_axes(contexts, chosen))


def sampling_figure(times: Indices) -> go.Figure:
    """How many windows hold each step of an episode."""
    steps = np.arange(len(times))
    if len(times) > _CURVE_POINTS:  # the counts are straight between a few corners
        steps = np.concatenate([[0], np.flatnonzero(np.diff(times, 2)) + 1, steps[-1:]])
    look: dict[str, Any] = {"fill": "tozeroy", "showlegend": False}
    look["mode"] = "lines" if len(times) > 1 else "markers"
    traces = [{"name": "windows", "x": steps, "y": times[steps], "hovertemplate": "step %{x}: %{y}", **look}]
    if len(never := steps[times[steps] == 0]):
        look = {"mode": "markers", "marker": {"color": NOTICE, "size": 10, "symbol": "x"}, "cliponaxis": False}
        traces.append({"name": "in no window", "x": never, "y": 0 * never, **look})
    layout: dict[str, Any] = {"showlegend": True, "xaxis": _COUNTING, "yaxis": {"rangemode": "tozero"}}
    return style.figure("Step of the episode", "Windows that hold it", traces=traces, **layout)


def _rows_of(name: str, entries: Array, first: int) -> tuple[Array, list[str]]:
    name = name if len(name) <= _LABEL_LETTERS else f"…{name[-_LABEL_LETTERS:]}"
    if len(entries) > _IMAGE_ENTRIES:
        with np.errstate(invalid="ignore", over="ignore"):
            return entries.mean(axis=0, keepdims=True), [f"{name}, mean"]
    first = max(0, min(first, len(entries) - _ENTRIES))
    shown = entries[first : first + _ENTRIES]
    return shown, [f"{name}[{first + i}]" if len(entries) > 1 else name for i in range(len(shown))]


def _differing(panel: Panel, other: Panel | None) -> Mask:
    differs = np.ones(panel.values.shape, bool)
    if other is not None:
        both = np.s_[:, : min(panel.values.shape[1], other.values.shape[1])]
        same = np.isclose(panel.values[both], other.values[both], atol=1e-7, equal_nan=True)
        differs[both] = ~same | (panel.real[both] != other.real[both])
    return differs
