"""Two datasets in one chart. Bars are shares, so that a small dataset can be seen beside a large one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from inspector.core.indices import Array
from inspector.figures import histograms, style


def overlay_figure(edges: Array, counts: Sequence[Array], names: Sequence[str], label: str, counted: str) -> go.Figure:
    hover = "%{customdata}: <b>%{y:.1%}</b><extra>%{fullData.name}</extra>"
    traces = [
        histograms.bars(edges, found / max(1, found.sum()), style.plain(name), color, opacity=0.7, hovertemplate=hover)
        for found, name, color in zip(counts, names, style.SERIES, strict=False)
    ]
    layout: dict[str, Any] = {"barmode": "overlay", "hovermode": "x", "yaxis": {"tickformat": ".3~%"}}
    return style.figure(
        style.plain(label), f"Share of {counted}", traces=traces, xaxis=histograms.axis(edges), **layout
    )


def episodes_figure(values: Sequence[Array], names: Sequence[str], label: str) -> go.Figure:
    """Draw lengths or returns, in bins that both datasets share."""
    edges = histograms.bin_edges(np.concatenate(values))
    return overlay_figure(edges, [histograms.bin_counts(v, edges) for v in values], names, label, "episodes")


def ends_figure(ends: Sequence[Mapping[str, int]], names: Sequence[str]) -> go.Figure:
    fig = style.figure("Share of episodes")
    reasons = [reason for reason in ends[0] if any(side[reason] for side in ends)]
    for side, name, color in zip(ends, names, style.SERIES, strict=False):
        counts = np.array([side[reason] for reason in reasons])
        hover = "%{customdata:,} %{y}: <b>%{x:.1%}</b><extra>%{fullData.name}</extra>"
        bars = {"y": reasons, "x": counts / max(1, counts.sum()), "customdata": counts, "marker_color": color}
        fig.add_trace(go.Bar(**bars, orientation="h", name=style.plain(name), hovertemplate=hover))
    return fig.update_layout(barmode="group").update_xaxes(tickformat=".0%").update_yaxes(autorange="reversed")
