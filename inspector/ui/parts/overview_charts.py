"""The Overview's charts. A click leads to the episodes, and a drag across a histogram selects them."""

import math
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from inspector.analysis.groups import group_episodes
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.figures import histograms, overview
from inspector.figures.series import Series, end_series, label_series
from inspector.ui import kit

_BRUSHES = "brushes"
# These choose among what the bounds leave, so with one of them a drag would not keep the bars under it.
_AFTER_BOUNDS = {"top_k", "top_fraction", "first", "sample", "split"}
_DRAG = "Drag to select"
_BARS_HELP = f"Click a bar to list its episodes. With *{_DRAG}*, drag across bars to select them on all pages."
_POINTS_HELP = "Click a point to open its episode."
_SCATTERS = {
    "length": ("Return against length", _POINTS_HELP),
    "order": ("Return in episode order", f"The grey line joins local means of the complete episodes. {_POINTS_HELP}"),
}
# A link's label, and the order in which the Episodes page then lists them.
_EXTREMES = {
    "length": {"Shortest": "Shortest", "Longest": "Longest"},
    "return": {"Worst episode": "Lowest return", "Best episode": "Highest return"},
}


class Colouring(NamedTuple):
    label: str | None  # None for the end reason
    with_incomplete: bool  # whether incomplete episodes count when a group's rewards are compared


def histogram(data: kit.Data, measure: str, values: Array, colouring: Colouring, gamma: float = 1.0) -> None:
    """Draw the histogram of `values`, which are each episode's `measure`: its "length", or its "return" at `gamma`."""
    discount, series = None if gamma == 1 else gamma, kit.cached(data, _series, colouring)

    def draw(ds: Dataset, measure: str, _colouring: Colouring, gamma: float, dragging: bool) -> go.Figure:
        title = "Length in steps" if measure == "length" else _return_title(gamma)
        fixed = {"fixedrange": True}
        gesture = {"dragmode": "select" if dragging else "pan", "selectdirection": "h", "xaxis": fixed, "yaxis": fixed}
        return histograms.stacked(values, series, title, **gesture)

    with kit.card(f"{measure.capitalize()}s", _BARS_HELP):
        chart = st.container()
        if left_out := int((~np.isfinite(values)).sum()):
            st.caption(f"Left out: {kit.count(left_out, 'episode')} whose return is not finite.")
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            for label, order in _EXTREMES[measure].items():
                kit.link(label, "episodes", icon=None, order=order, gamma=discount)
            st.space("stretch")
            # Streamlit ignores clicks on a chart that takes drags, so it is one or the other.
            dragging = not data.view.selection.keys() & _AFTER_BOUNDS and st.toggle(_DRAG, key=f"{measure}-drag")
        with chart:
            # A new key after each brush, or the chart would report the same box in every later run.
            key = f"{measure}-histogram-{st.session_state.get(_BRUSHES, 0)}"
            chosen = _chart(kit.cached(data, draw, measure, colouring, gamma, dragging), key, ("points", "box"))
    if chosen["box"]:
        st.session_state[_BRUSHES] = st.session_state.get(_BRUSHES, 0) + 1
        if bounds := brushed_bounds(values, *sorted(chosen["box"][0]["x"])):
            options = {f"min_{measure}": bounds[0], f"max_{measure}": bounds[1]}
            kit.set_selection(**options | ({"return_gamma": gamma} if measure == "return" else {}))
        st.rerun()
    elif chosen["points"] and (bounds := brushed_bounds(values, chosen["points"][0]["x"], chosen["points"][0]["x"])):
        kit.go("episodes", within=f"{measure}:{bounds[0]}:{bounds[1]}", gamma=discount)


def scatter(data: kit.Data, against: str, returns: Array, colouring: Colouring, gamma: float) -> None:
    """Draw the returns `against` "length" or "order"."""
    series = kit.cached(data, _series, colouring)

    def draw(ds: Dataset, against: str, _colouring: Colouring, gamma: float) -> go.Figure:
        if against == "order":
            return overview.return_by_order(ds, returns, _return_title(gamma), series)
        return overview.return_scatter(ds, ds.lengths, returns, "Length in steps", _return_title(gamma), series)

    with kit.card(*_SCATTERS[against]):
        figure = kit.cached(data, draw, against, colouring, gamma)
        chosen = _chart(figure, f"return-by-{against}", ("points",))
        if data.ds.n_episodes > overview.MAX_POINTS:
            st.caption(f"Up to {overview.MAX_POINTS:,} of {data.ds.n_episodes:,} episodes: a sample, and the extremes.")
    for point in chosen["points"]:
        if (episodes := figure.data[point["curve_number"]].customdata) is not None:
            kit.go("episodes", episode=episodes[point["point_index"]], gamma=None if gamma == 1 else gamma)


def brushed_bounds(values: Array, left: float, right: float) -> tuple[Any, Any] | None:
    """Find inclusive bounds that keep exactly the episodes in the bars that reach into left..right."""
    edges = histograms.bin_edges(values)
    touched = np.flatnonzero((edges[1:] > left) & (edges[:-1] <= right))
    inside = np.isin(histograms.bin_of(values, edges), touched)
    if not inside.any():
        return None
    low, high = edges[touched[0]], edges[touched[-1] + 1]
    if histograms.is_whole(edges):
        low, high = math.ceil(low), math.floor(high)
    else:
        low, high = float(f"{low:.12g}"), float(f"{high:.12g}")
    if np.array_equal(inside, (values >= low) & (values <= high)):
        return low, high
    return values[inside].min().item(), values[inside].max().item()  # a value lies on a round edge


def _series(ds: Dataset, colouring: Colouring) -> list[Series]:
    if colouring.label is None:
        return end_series(ds.end_codes, ds.complete)
    return label_series(group_episodes(ds, colouring.label, 1.0, colouring.with_incomplete), ds.complete)


def _chart(figure: go.Figure, key: str, modes: tuple[str, ...]) -> Any:
    return kit.chart(figure, key, on_select="rerun", selection_mode=modes)["selection"]


def _return_title(gamma: float) -> str:
    return "Return" if gamma == 1 else f"Return at γ = {gamma:g}"
