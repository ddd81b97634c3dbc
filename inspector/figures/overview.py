"""A dataset at a glance, for the Overview page and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from inspector.analysis.summary import number_within
from inspector.core.dataset import Dataset
from inspector.core.display import count, number
from inspector.core.episode import End
from inspector.core.indices import Array, Indices
from inspector.figures import style
from inspector.figures.series import Series, end_series

MAX_POINTS = 2000  # a browser takes about a second to draw each thousand markers
_TREND_POINTS = 20
_FEW_VALUES = 6  # an axis over fewer would get ticks between them
_EPISODES_PER_TREND_POINT = 5  # a mean of fewer only repeats the points


def headline_numbers(ds: Dataset, summary: Mapping[str, Any]) -> dict[str, str]:
    """Write the counts, and the statistics of the returns or, without rewards, of the lengths."""
    measure = "length" if ds.rewards is None else "return"
    low, high = summary[f"min_{measure}"], summary[f"max_{measure}"]
    return {"Episodes": number(ds.n_episodes), "Steps": number(ds.n_steps)} | {
        f"{key.capitalize()} {measure}": number_within(summary[f"{key}_{measure}"], low, high)
        for key in ("mean", "median", "min", "max")
    }


def lengths_text(ds: Dataset) -> str:
    shortest, longest = int(ds.lengths.min()), int(ds.lengths.max())
    return count(longest, "step") if shortest == longest else f"{shortest:,} to {longest:,} steps"


def drawn_episodes(x: Array, returns: Array) -> Indices:
    """Choose all episodes with a finite return or, of too many, a fixed sample and the extremes."""
    finite = np.flatnonzero(np.isfinite(returns))
    if len(finite) <= MAX_POINTS:
        return finite
    extremes = [finite[find(values[finite])] for values in (x, returns) for find in (np.argmin, np.argmax)]
    return np.union1d(np.random.default_rng(0).choice(finite, MAX_POINTS - len(extremes), replace=False), extremes)


def return_scatter(
    ds: Dataset, x: Array, returns: Array, x_title: str, y_title: str, series: Sequence[Series] = ()
) -> go.Figure:
    """Plot returns against `x`, coloured by `series` or else by end reason.

    Each point carries its episode's number, and incomplete episodes are rings.
    """
    drawn, traces = drawn_episodes(x, returns), []
    for group in series or end_series(ds.end_codes, ds.complete):
        if not len(episodes := drawn[group.members[drawn]]):
            continue
        look = {"symbol": "circle", "opacity": 0.75} if group.complete else {"symbol": "circle-open", "line_width": 2}
        traces.append(
            {
                "x": x[episodes],
                "y": returns[episodes],
                "customdata": episodes,
                "mode": "markers",
                "name": group.name,
                "marker": {"color": group.color, "size": 7 if len(drawn) < MAX_POINTS / 4 else 5, **look},
                "hovertemplate": "Episode %{customdata}<br>Return <b>%{y:,.4~r}</b><extra>%{fullData.name}</extra>",
            }
        )
    whole_ticks = {"dtick": 1 if np.ptp(x) < _FEW_VALUES else None}
    return style.figure(x_title, y_title, traces=traces, showlegend=True, xaxis=whole_ticks)


def return_by_order(ds: Dataset, returns: Array, y_title: str, series: Sequence[Series] = ()) -> go.Figure:
    """Plot returns in episode order, with a line through the local means of all complete episodes."""
    fig = return_scatter(ds, np.arange(ds.n_episodes), returns, "Episode", y_title, series)
    counted = np.flatnonzero(ds.complete & np.isfinite(returns))
    n_points = min(_TREND_POINTS, len(counted) // _EPISODES_PER_TREND_POINT)
    if n_points > 2:
        runs = np.array_split(counted, n_points)
        fig.add_scatter(
            x=[run.mean() for run in runs],
            y=[(returns[run] / len(run)).sum() for run in runs],
            mode="lines",
            name="local mean",
            showlegend=False,
            line={"color": style.GREY, "width": 2},
            hoverinfo="skip",
        )
    return fig


def ends_figure(ds: Dataset, height: int = style.HEIGHT) -> go.Figure:
    counts = [int(ds.ended(end).sum()) for end in End]
    bars = go.Bar(
        y=[str(end) for end in End],
        x=counts,
        orientation="h",
        marker_color=[style.END_COLORS[end] for end in End],
        text=[f"{n:,} ({n / ds.n_episodes:.1%})" if n else "0" for n in counts],
        textposition="outside",
        cliponaxis=False,
        hoverinfo="none",
    )
    axes = {"xaxis": {"range": [0, max(counts) * 1.4]}, "yaxis": {"autorange": "reversed"}}
    return style.figure("Episodes", "", height, [bars], margin_t=4, bargap=0.35, **axes)
