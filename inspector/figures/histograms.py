"""Histograms binned here, so that the browser receives counts and never the values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from inspector.core.indices import Array, Indices, Mask
from inspector.figures import style
from inspector.figures.series import Series, end_series

MAX_BINS = 40
_FEWEST_SLOTS, _MOST_TICKS = 7, 13
# Not a paler colour, which in one theme or the other passes for that of another end.
_DOTS = {"shape": ".", "fillmode": "overlay", "fgcolor": "white", "fgopacity": 0.9, "size": 5, "solidity": 0.12}
_ROUND_WIDTHS = (1, 2, 5, 10)
_EXACT_INTEGERS = 2.0**50  # below this, half a unit can still be added to a float64
_FINEST = 1e-12  # of the values' size: narrower bins would have edges that float64 cannot tell apart


def bin_edges(values: Array, max_bins: int = MAX_BINS) -> Array:
    """Choose edges of equal, round width around the finite values. For whole numbers they lie halfway between two."""
    finite = np.asarray(values, np.float64)
    finite = finite[np.isfinite(finite)]
    if not finite.size:
        return np.array([-0.5, 0.5])
    low, high = float(finite.min()), float(finite.max())
    size = max(abs(low), abs(high))
    whole = size < _EXACT_INTEGERS and bool((finite == np.rint(finite)).all())
    spread = high / max_bins - low / max_bins or (0 if whole else size / max_bins)
    least = max(spread, size * _FINEST, 1 if whole else 1e-300)
    power = 10.0 ** math.floor(math.log10(least))
    width = next(power * factor for factor in _ROUND_WIDTHS if power * factor >= least)
    edges = np.arange(math.floor(low / width), math.floor(high / width) + 2) * width - (0.5 if whole else 0)
    edges[0], edges[-1] = min(edges[0], low), max(edges[-1], high)  # rounding must not push a value out
    return edges


def bin_of(values: Array, edges: Array) -> Indices:
    """Find each value's bin, or -1 outside and for NaN. Only the last bin includes its right edge."""
    bins = np.searchsorted(edges[:-1], values, side="right") - 1
    return np.where(np.isfinite(values) & (values <= edges[-1]), bins, -1)


def bin_counts(values: Array, edges: Array) -> Indices:
    return np.bincount(bin_of(np.ravel(values), edges) + 1, minlength=len(edges))[1:]


def bars(edges: Array, counts: Array, name: str, color: str = style.ACCENT, **trace: Any) -> go.Bar:
    """Draw one bar for each bin. Each carries the text of its range."""
    return go.Bar(
        x=edges[:-1] / 2 + edges[1:] / 2,
        y=counts,
        width=np.diff(edges) * 0.92,
        name=name,
        marker={"color": color, "line": {"width": 0}},
        customdata=bin_labels(edges),
        **{"hovertemplate": "%{customdata}: <b>%{y:,}</b><extra>%{fullData.name}</extra>", **trace},
    )


def axis(edges: Array) -> dict[str, Any]:
    """Lay out an axis wide enough that a lone bar looks like a bar, and with no ticks between whole numbers."""
    room = max(0, _FEWEST_SLOTS + 1 - len(edges)) / 2 * (edges[1] - edges[0])
    one_each = len(edges) <= _MOST_TICKS and edges[1] - edges[0] == 1 and is_whole(edges)
    return {"range": [edges[0] - room, edges[-1] + room], "dtick": 1 if one_each else None}


def is_whole(edges: Array) -> bool:
    """Tell whether these bins are of whole numbers."""
    return bool((edges % 1 == 0.5).all())


def bin_labels(edges: Array) -> list[str]:
    pairs = list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))
    if not is_whole(edges):
        return [f"{low:,.10g} to {high:,.10g}" for low, high in pairs]
    whole = [(math.ceil(low), math.floor(high)) for low, high in pairs]
    return [f"{low:,}" if low == high else f"{low:,} to {high:,}" for low, high in whole]


def by_end(values: Array, end_codes: Array, x_title: str, complete: Mask, **layout: Any) -> go.Figure:
    """Count episodes by a finite value, stacked by end reason."""
    return stacked(values, end_series(end_codes, complete), x_title, **layout)


def stacked(values: Array, series: Sequence[Series], x_title: str, **layout: Any) -> go.Figure:
    """Count episodes by a finite value, with the series stacked. Incomplete episodes are dotted."""
    edges, traces = bin_edges(values), []
    for group in series:
        counts = bin_counts(values[group.members], edges)
        traces.append(bars(edges, counts, group.name, group.color, marker_pattern=None if group.complete else _DOTS))
    layout["xaxis"] = axis(edges) | layout.get("xaxis", {})
    if np.max(sum(trace.y for trace in traces)) < _FEWEST_SLOTS:  # or the axis would count half episodes
        layout["yaxis"] = {"dtick": 1} | layout.get("yaxis", {})
    return style.figure(x_title, "Episodes", traces=traces, barmode="stack", showlegend=True, **layout)
