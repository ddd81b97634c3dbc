"""One window: where it lies, what it holds and what attends to what; and what a context length costs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from inspector.analysis.returns import sums_to_go
from inspector.batches.batch import Batch
from inspector.batches.cell_map import Cells
from inspector.batches.scalers import SCALERS
from inspector.batches.windows import Windows
from inspector.core.indices import Array, Indices, Mask
from inspector.core.nested import leaves
from inspector.figures import style
from inspector.figures.heatmaps import DOTS, HATCH, NOTICE, PADDING, REPEATED, Mark, Panel, cells_figure
from inspector.figures.padding import doubling_axes

MAX_CONTEXT = 2048
MAX_KEYS = 16  # drawn at a time
_FIRST_ROLES = ("mask", "timesteps", "returns_to_go", "observations", "actions", "rewards")  # the others follow
_ENTRIES, _ALL_ENTRIES = 8, 48  # drawn of one array, and about so many of all
_IMAGE_ENTRIES = 1024  # past this, a step is drawn as its mean
_CURVE_POINTS = 2000
_ATTENTION_SIDE, _ATTENTION_GRID = 192, 30  # the most tokens that are drawn, and that have lines between them
_LABEL_LETTERS, _LANE_PIXELS = 32, 26
_LOOKS: dict[str, dict[str, Any]] = {
    "real step": {"color": style.ACCENT, "opacity": 0.6},
    "burn-in": {"color": style.ACCENT, "opacity": 0.22},
    "another episode": {"color": style.SERIES[2], "opacity": 0.7},
    PADDING: HATCH,
    REPEATED: DOTS,
}
_ANCHOR = {"mode": "markers", "marker": {"symbol": "triangle-down", "size": 11, "color": style.ACCENT}}
_BARE_AXIS, _COUNTING = {"showgrid": False, "zeroline": False}, {"tickformat": ",d"}


class Window(NamedTuple):
    rows: Windows
    episode: int
    step: int  # the anchor
    batch: Batch  # of one row
    arrays: dict[str, tuple[str, Array]]  # by dotted name: its key in the batch, and its cells, of shape (W, ...)
    cells: Cells  # of the longest field

    @property
    def steps(self) -> Indices:
        """The steps of its own episode that the longest field holds."""
        return self.cells.steps[self.cells.real & (self.cells.episodes == self.episode)]

    def drawable(self) -> list[str]:
        return [name for name, (_, array) in self.arrays.items() if array.dtype.kind in "biuf" and array.size]


def window_at(rows: Windows, episode: int, step: int) -> Window:
    batch = by_step = rows.at(episode, step)
    if rows.options.layout != "steps":
        fitted = {option: getattr(rows, option) for option in SCALERS}
        by_step = Windows(rows.ds, replace(rows.options, layout="steps", **fitted)).at(episode, step)
    keys = sorted(batch.roles, key=lambda key: [*_FIRST_ROLES, batch.roles[key]].index(batch.roles[key]))
    arrays = {
        name: (key, array if batch.roles[key] in rows.timeless else array[0])
        for key in keys
        for name, array in leaves(by_step[key], key)
    }
    cells = rows.anchors.cells(*rows.anchors.main, np.array([episode]), np.array([step]))
    return Window(rows, episode, step, batch, arrays, cells)


def window_figure(
    window: Window, other: Window | None = None, first_entry: int = 0, names: Collection[str] | None = None
) -> go.Figure:
    """Draw a row for each number of a step. With another window, cells that differ from its are outlined."""
    panels = _panels(window, first_entry, names)
    if other is None:
        return cells_figure(list(panels.values()), "Position in the window", row_pixels=24)
    others = _panels(other, first_entry, None)
    marked = [p._replace(marks=[Mark("differs", _differing(p, others.get(key)))]) for key, p in panels.items()]
    return cells_figure(marked, "Position in the window", row_pixels=20, numbers_up_to=6)


def hidden_entries(window: Window) -> int:
    """Find how far `first_entry` has to go for every entry of the widest vector to be drawn."""
    sizes = [window.arrays[name][1][0].size for name in window.drawable()]
    return max([size - _n_entries(window) for size in sizes if size <= _IMAGE_ENTRIES] + [0])


def location_figure(window: Window, burn_in: int = 0) -> go.Figure:
    """Draw where each field lies on the episode, with its padding where the missing steps would be."""
    rows, lanes = window.rows, dict[Any, list[str]]()
    for role, key in rows.sampler.keys.items():
        if role not in ("mask", "lengths"):
            lanes.setdefault(rows.spans[role], []).append(key)
    length = int(rows.ds.lengths[window.episode])
    across = {"type": "bar", "orientation": "h", "width": 0.8, "hoverinfo": "skip"}
    episode = {"name": "episode", "x": [length], "y": [0], "base": [-0.5], "marker_color": "rgba(140,140,140,0.3)"}
    runs: dict[str, list[tuple[int, float, int]]] = {name: [] for name in _LOOKS}
    for lane, span in enumerate(lanes, 1):
        for kind, steps in _kinds_of_cells(window, span, burn_in).items():
            parts = np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)
            runs[kind] += [(lane, part[0] - 0.5, len(part)) for part in parts if len(part)]
    traces: list[dict[str, Any]] = [across | episode | {"showlegend": False}]
    for name, found in runs.items():
        if found:
            y, base, x = zip(*found, strict=True)
            traces.append({"name": name, "y": y, "base": base, "x": x, "marker": _LOOKS[name], **across})
    traces.append({"name": "anchor", "x": [window.step], "y": [0], "hoverinfo": "x", **_ANCHOR})
    if "returns_to_go" in rows.spans:
        rewards: Any = rows.ds.episode(window.episode).rewards
        steps = np.unique(np.linspace(0, length - 1, _CURVE_POINTS).astype(int))
        curve = {"x": steps, "y": sums_to_go(rewards, np.array([length]))[steps], "line_color": style.SERIES[1]}
        traces.append({"name": "return-to-go", "yaxis": "y2", **curve})
    labels = (
        ["every field"] if len(lanes) == 1 else [style.plain(_shortened(", ".join(keys))) for keys in lanes.values()]
    )
    ticks = {"tickvals": list(range(len(lanes) + 1)), "ticktext": [f"episode {window.episode:,}", *labels]}
    axes = {
        "xaxis": _COUNTING,
        "yaxis": {"range": [len(lanes) + 0.5, -0.5], "fixedrange": True, **ticks, **_BARE_AXIS},
        "yaxis2": {"overlaying": "y", "side": "right", "tickmode": "auto", "nticks": 3, **_BARE_AXIS},
    }
    height = 110 + _LANE_PIXELS * len(lanes)
    return style.figure("Step of the episode", "", height, traces, barmode="overlay", showlegend=True, **axes)


def attention_figure(real: Mask, segments: Indices | None = None, diagonal: bool = False) -> go.Figure:
    """Draw a causal mask over tokens: a query attends to real keys of its own segment, and perhaps to itself.

    A long row is drawn from evenly spaced tokens.
    """
    stride = -(-len(real) // _ATTENTION_SIDE)
    allowed = np.tri(len(real[::stride]), dtype=bool) & real[::stride]
    if segments is not None:
        allowed &= segments[::stride, None] == segments[::stride]
    allowed |= np.eye(len(allowed), dtype=bool) & diagonal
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
    """Draw how many windows train on each step of an episode."""
    steps = np.arange(len(times))
    if len(times) > _CURVE_POINTS:  # the counts are straight between corners
        steps = np.concatenate([[0], np.flatnonzero(np.diff(times, 2)) + 1, steps[-1:]])
    look: dict[str, Any] = {"fill": "tozeroy", "showlegend": False}
    look["mode"] = "lines" if len(times) > 1 else "markers"
    traces = [{"name": "windows", "x": steps, "y": times[steps], "hovertemplate": "step %{x}: %{y}", **look}]
    if len(never := steps[times[steps] == 0]):
        look = {"mode": "markers", "marker": {"color": NOTICE, "size": 10, "symbol": "x"}, "cliponaxis": False}
        traces.append({"name": "never trained on", "x": never, "y": 0 * never, **look})
    layout: dict[str, Any] = {"showlegend": True, "xaxis": _COUNTING, "yaxis": {"rangemode": "tozero"}}
    return style.figure("Step of the episode", "Windows that train on it", traces=traces, **layout)


def _kinds_of_cells(window: Window, span: Any, burn_in: int) -> dict[str, Indices]:
    """Sort a field's cells by what they hold. Each is given as a step of the anchor's episode, counted on past it."""
    anchors = window.rows.anchors
    origin, low, high = (
        part[0] for part in anchors.bounds(span.edge, np.array([window.episode]), np.array([window.step]))
    )
    slots = origin + np.asarray(span.offsets)
    steps, real = slots - anchors.slots[window.episode], (slots >= low) & (slots < high)
    own, early = real & (steps >= 0) & (steps < anchors.lengths[window.episode]), np.arange(len(slots)) < burn_in
    kinds = {"real step": own & ~early, "burn-in": own & early, "another episode": real & ~own}
    return {
        kind: steps[cells] for kind, cells in (kinds | {REPEATED if span.edge == "repeat" else PADDING: ~real}).items()
    }


def _panels(window: Window, first_entry: int, names: Collection[str] | None) -> dict[tuple[str, int], Panel]:
    """Build a heatmap panel for each array of the window, keyed by role and by position within the role."""
    panels, batch, spans = dict[tuple[str, int], Panel](), window.batch, window.rows.spans
    # A mask of one key has no offsets of its own, and shares that key's cells.
    starts = {id(batch.cells[key]): spans[role].offsets[0] for key, role in batch.roles.items() if role in spans}
    for name in window.drawable()[:MAX_KEYS] if names is None else names:
        key, array = window.arrays[name]
        cells, role = batch.cells[key], batch.roles[key]
        values, labels = entry_rows(name, array.reshape(len(array), -1).T, first_entry, _n_entries(window))
        panel = Panel(name, values, np.tile(cells.real, (len(values), 1)), labels, is_mask=role == "mask")
        start = starts[id(cells)] - min(starts.values())
        panels[role, sum(own == role for own, _ in panels)] = panel._replace(repeats=cells.repeats, start=start)
    return panels


def _n_entries(window: Window) -> int:
    n_vectors = sum(window.arrays[name][1][0].size > 1 for name in window.drawable()[:MAX_KEYS])
    return min(_ENTRIES, _ALL_ENTRIES // max(1, n_vectors))


def _shortened(name: str) -> str:
    return name if len(name) <= _LABEL_LETTERS else f"…{name[-_LABEL_LETTERS:]}"


def entry_rows(name: str, entries: Array, first: int, most: int) -> tuple[Array, list[str]]:
    """Take some rows of an array of shape (entries, positions), and label them. An image gives one row, its mean."""
    name = _shortened(name)
    if len(entries) > _IMAGE_ENTRIES:
        with np.errstate(invalid="ignore", over="ignore"):
            return entries.mean(axis=0, keepdims=True), [f"{name}, mean"]
    first = max(0, min(first, len(entries) - most))
    shown = entries[first : first + most]
    return shown, [f"{name}[{first + i}]" if len(entries) > 1 else name for i in range(len(shown))]


def _differing(panel: Panel, other: Panel | None) -> Mask:
    differs = np.ones(panel.values.shape, bool)
    if other is not None and len(other.values) == len(panel.values):
        both = np.s_[:, : min(panel.values.shape[1], other.values.shape[1])]
        same = np.isclose(panel.values[both], other.values[both], atol=1e-7, equal_nan=True)
        differs[both] = ~same | (panel.real[both] != other.real[both])
    return differs
