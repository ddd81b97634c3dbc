"""What single dimensions, and pairs of them, cover."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from inspector.analysis.features import Saturation
from inspector.core.indices import Array
from inspector.figures import histograms, style

_MAX_TICKS = 20  # up to this many bars, each gets its own label


def histogram_figure(edges: Array, counts: Array, label: str, counted: str = "Steps") -> go.Figure:
    bars = histograms.bars(edges, counts, counted.lower())
    return style.figure(style.plain(label), counted, traces=[bars], xaxis=histograms.axis(edges))


def action_counts_figure(actions: Array, counts: Array, label: str) -> go.Figure:
    fig = histogram_figure(np.append(actions, actions[-1] + 1) - 0.5, counts, label)
    if len(counts) <= _MAX_TICKS:
        fig.update_xaxes(dtick=1, range=[actions[0] - 0.5, actions[-1] + 0.5])
        fig.update_traces(text=[f"{share:.1%}" for share in counts / counts.sum()], textposition="auto")
    return fig


def saturation_figure(found: Saturation) -> go.Figure:
    fig = style.figure("Action dimension", "Share of steps")
    names = ("lower bound", "upper bound") if found.declared else ("lowest value", "highest value")
    for name, shares, bounds, color in zip(
        names, (found.at_low, found.at_high), (found.low, found.high), style.SERIES, strict=False
    ):
        hover = "Dimension %{x} at %{customdata:.4g}: <b>%{y:.2%}</b><extra></extra>"
        bars = {"x": np.arange(len(shares)), "y": shares, "customdata": bounds, "marker_color": color}
        fig.add_trace(go.Bar(**bars, name=f"at the {name}", hovertemplate=hover))
    fig.update_xaxes(dtick=1 if len(found.low) <= _MAX_TICKS else None)
    return fig.update_yaxes(tickformat=".3~%", rangemode="tozero").update_layout(barmode="group", bargap=0.4)


def coverage_figure(counts: Array, edges: Sequence[Array], labels: Sequence[str]) -> go.Figure:
    """Draw counts of shape (X, Y) on a logarithmic scale, so that rare cells show. A cell never visited is blank."""
    visits = counts.T
    powers = np.arange(int(np.log10(max(visits.max(), 10))) + 1)
    heatmap = go.Heatmap(
        x=edges[0],
        y=edges[1],
        z=np.log10(np.where(visits > 0, visits, np.nan)).astype(np.float32),
        customdata=visits,
        zmin=0,
        zmax=np.log10(max(visits.max(), 10)),
        colorscale=style.SEQUENTIAL,
        colorbar={"title": "Steps", "thickness": 12, "tickvals": powers, "ticktext": [f"{10**p:,}" for p in powers]},
        hoverongaps=False,
        hovertemplate="%{x:.7~g}, %{y:.7~g}: <b>%{customdata:,} steps</b><extra></extra>",
    )
    fig = style.figure(style.plain(labels[0]), style.plain(labels[1])).add_trace(heatmap)
    return fig.update_xaxes(showgrid=False, zeroline=False).update_yaxes(showgrid=False, zeroline=False)
