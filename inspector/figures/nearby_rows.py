"""The rows around one place, across episode ends: what a defect looks like up close."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from inspector.analysis.fingerprints import row_hashes
from inspector.checks.ranges import flat, is_image
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Indices, run_of
from inspector.core.nested import Nested, leaves
from inspector.core.next_observation import next_observations
from inspector.core.views import Rows
from inspector.figures import style

REACH = 20  # rows on each side of the place
_MAX_DIMENSIONS = 64  # of one column, among which the most telling are chosen
_OBSERVATION_PANELS = 2
_PANEL_HEIGHT, _AXIS_HEIGHT = 85, 92
_TEXT_LEVELS = 1000


@dataclass(frozen=True, eq=False)
class Signal:
    """One number a row: a dimension, an image's mean brightness, or a number that stands for a text."""

    name: str
    column: Column
    dimension: int | None

    def read(self, rows: Indices) -> Array:
        if not self.column.is_numeric:
            return (row_hashes(Rows(self.column, rows)) % _TEXT_LEVELS).astype(np.float64)
        values = flat(self.column[rows])
        return values.mean(axis=1, dtype=np.float64) if self.dimension is None else values[:, self.dimension] + 0.0

    def label(self, ds: Dataset) -> str:
        if self.dimension is None:
            return f"{self.name}, {'mean pixel' if self.column.is_numeric else 'as a code'}"
        if self.dimension < len(names := ds.metadata.labels.get(self.name, ())):
            return names[self.dimension]
        return f"{self.name}[{self.dimension}]" if self.column.row_shape else self.name


def signals(columns: Nested[Column], role: str) -> list[Signal]:
    found = []
    for name, column in leaves(columns, role):
        if is_image(column) or not column.is_numeric:
            found.append(Signal(name, column, None))
        else:
            found += [Signal(name, column, i) for i in range(min(math.prod(column.row_shape), _MAX_DIMENSIONS))]
    return found


def surroundings_figure(ds: Dataset, row: int | None, focus: tuple[str, int] | None, color: str) -> go.Figure:
    """Plot the signals that move most at this row, or the first rows if there is none. `focus` is always shown."""
    centre, rows = row or 0, _rows_around(ds, row or 0)
    with np.errstate(all="ignore"):
        shown = _telling(ds, rows, centre, focus)
    fig = make_subplots(rows=len(shown), shared_xaxes=True, vertical_spacing=0.3 / len(shown))
    following = dict(leaves(next_observations(ds), "observation"))
    for panel, signal in enumerate(shown, 1):
        for trace in _traces(ds, rows, centre, signal, following.get(signal.name), color):
            known = trace.name is None or any(other.name == trace.name for other in fig.data)
            fig.add_trace(trace.update(legendgroup=trace.name, showlegend=not known), row=panel, col=1)
        title = {"text": style.plain(signal.label(ds)), "x": 0, "y": 1, "xanchor": "left", "yanchor": "bottom"}
        fig.add_annotation(**title, xref="x domain", yref="y domain", showarrow=False, font_size=12, row=panel, col=1)
    _mark_place(fig, ds, rows, row, color)
    style.finish(fig, _PANEL_HEIGHT * len(shown) + _AXIS_HEIGHT).update_yaxes(nticks=4, zeroline=False)
    return fig.update_layout(legend={"y": 1, "yref": "container", "yanchor": "top"}, margin_t=68, showlegend=True)


def comparison_figure(ds: Dataset, row: int | None, title: str, stored: Array, right: Array, color: str) -> go.Figure:
    """Plot a stored column against what it should be, around this row. Both arrays have shape (N,)."""
    fig, rows = make_subplots(), _rows_around(ds, row or 0)
    for name, values, shade in ("stored", stored, color), ("recomputed", right, style.SERIES[0]):
        (line, *_) = _traces(ds, rows, row or 0, Signal(name, ArrayColumn(values), 0), None, color)
        fig.add_trace(line.update(name=name, line_color=shade, line_dash="solid" if name == "stored" else "dash"))
    _mark_place(fig, ds, rows, row, color)
    style.finish(fig, 2 * _PANEL_HEIGHT + 2 * _AXIS_HEIGHT).update_yaxes(title_text=title, zeroline=False)
    return fig.update_layout(legend={"y": 1, "yref": "container", "yanchor": "top"}, margin_t=48)


def _rows_around(ds: Dataset, row: int) -> Indices:
    start = max(0, row - REACH)
    return np.arange(start, min(ds.n_steps, start + 2 * REACH + 1))


def _telling(ds: Dataset, rows: Indices, centre: int, focus: tuple[str, int] | None) -> list[Signal]:
    def surprise(signal: Signal) -> float:
        moves = np.nan_to_num(abs(np.diff(signal.read(rows))))
        near = moves[abs(rows[1:] - centre - 0.5) < 2]
        return float(near.max(initial=0) / moves.mean()) if moves.any() else -1.0

    shown = sorted(signals(ds.observations, "observation"), key=surprise, reverse=True)[:_OBSERVATION_PANELS]
    if ds.rewards is not None:
        shown.append(Signal("reward", ds.rewards, 0))
    elif ds.actions is not None:
        shown += signals(ds.actions, "action")[:1]
    if focus is None:
        return shown
    others = [signal for signal in shown if (signal.name, signal.dimension) != focus]
    return [Signal(focus[0], ds.named_columns(extras=True)[focus[0]], focus[1]), *others[1 - len(shown) :]][
        : len(shown)
    ]


def _traces(
    ds: Dataset, rows: Indices, centre: int, signal: Signal, following: Column | None, color: str
) -> list[go.Scatter]:
    values, places, x = signal.read(rows).astype(np.float64), ds.places(rows), (rows - centre).astype(np.float64)
    cuts = np.flatnonzero(np.diff(places[:, 0])) + 1  # a gap in the line at each end
    traces = [
        go.Scatter(
            x=np.insert(x, cuts, np.nan),
            y=np.insert(np.where(np.isfinite(values), values, np.nan), cuts, np.nan),
            customdata=np.insert(places, cuts, 0, axis=0),
            mode="lines+markers",
            line={"color": style.SERIES[0], "width": 1.5},
            marker={"size": 4},
            hovertemplate="episode %{customdata[0]:,}, step %{customdata[1]:,}: <b>%{y:.5g}</b><extra></extra>",
        )
    ]
    if not (finite := np.isfinite(values)).all():
        level = np.full((~finite).sum(), np.median(values[finite]) if finite.any() else 0)
        traces.append(_marks(x[~finite], level, "NaN or infinite", "x", color))
    if following is not None:
        # It belongs on the next row's point, so it is drawn where it is not there, and after each end.
        after = replace(signal, column=following).read(rows)
        last = rows + 1 == ds.offsets[places[:, 0] + 1]
        apart = np.append(~np.isclose(after[:-1], values[1:], rtol=1e-6, atol=0, equal_nan=True), False)
        if (drawn := np.where(last, ds.has_final[places[:, 0]], apart)).any():
            traces.append(_marks(x[drawn] + 1, after[drawn], "next observation", "circle-open", color))
    return traces


def _marks(x: Array, y: Array, name: str, symbol: str, color: str) -> go.Scatter:
    marker = {"symbol": symbol, "size": 9, "color": color, "line": {"width": 2 if symbol.endswith("open") else 0}}
    return go.Scatter(x=x, y=y, name=name, mode="markers", marker=marker, hovertemplate="%{y:.5g}")


def _mark_place(fig: go.Figure, ds: Dataset, rows: Indices, place: int | None, color: str) -> None:
    """Shade the place, draw the episode ends among these rows, and title the lowest x axis."""
    if place is not None:
        fig.add_shape(
            _upright("rect", -0.5, 0.5), fillcolor=color, opacity=0.2, line_width=0, name="this place", showlegend=True
        )
    centre, axes = place or 0, list(fig.update_xaxes(zeroline=False).select_xaxes())
    axes[-1].title.text = "Rows from episode {:,}, step {:,}".format(*ds.places(np.array([centre]))[0])
    episodes, named = run_of(ds.offsets, rows), set()
    for row, episode in zip(rows.tolist(), episodes.tolist(), strict=True):
        if row + 1 == ds.offsets[episode + 1]:
            end, x = ds.ends[episode], row - centre + 0.5
            line = {"color": style.END_COLORS[end], "dash": "dot", "width": 2}
            fig.add_shape(_upright("line", x, x), line=line, name=f"end: {end}", showlegend=end not in named)
            named.add(end)


def _upright(kind: str, x0: float, x1: float) -> dict[str, Any]:
    return {"type": kind, "x0": x0, "x1": x1, "y0": 0, "y1": 1, "xref": "x", "yref": "paper"}
