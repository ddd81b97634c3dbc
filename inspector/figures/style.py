"""The look that all figures share. They set no background or text colour, so they suit the light and dark themes."""

import html
import re
from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go

from inspector.core.episode import End

ACCENT = "#5B5BD6"
ERROR = "#E5484D"  # red is for errors only
GREY = "#8C8C8C"
# From the Okabe-Ito palette, which stays distinct under the common kinds of colour blindness.
END_COLORS = {End.TERMINATED: "#0072B2", End.TRUNCATED: "#E69F00", End.OPEN: "#56B4E9", End.UNKNOWN: GREY}
SERIES = ("#6E6EE0", "#009E73", "#CC79A7", "#D98032", "#2FA8C7", "#9A9A2E", "#A56BD6", "#8C8C8C")
# Given in full, because Streamlit reverses its own scale in the dark theme.
SEQUENTIAL = [[0, "#DEDEFA"], [0.5, "#8484E4"], [1, "#34349E"]]
DIVERGING = [[0, "#B8621B"], [0.25, "#E9AE72"], [0.5, "#F2F0F4"], [0.75, "#9C9CEA"], [1, "#4343B8"]]
HEIGHT = 260
MARGIN = {"l": 8, "r": 8, "t": 28, "b": 8}
_AXIS = {"automargin": True, "separatethousands": True, "minexponent": 5, "title_standoff": 12}
_FRAME = {
    "margin": MARGIN,
    "legend": {"orientation": "h", "x": 0, "font": {"size": 11}, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
    # Streamlit writes its theme into the template in the browser. Its own large one is copied at every use.
    "template": {"layout": {"colorway": SERIES}},
    "colorway": SERIES,
}


def figure(
    x_title: str = "", y_title: str = "", height: int = HEIGHT, traces: Iterable[Any] = (), **layout: Any
) -> go.Figure:
    """Make a figure in the shared look. The titles are Plotly text, so users' text goes through `plain` first.

    Give the traces and the layout here: each later `update_layout` costs as much as the whole figure.
    """
    titled = {"xaxis": {"title": {"text": x_title}}, "yaxis": {"title": {"text": y_title}}}
    names = [name for name in titled | layout if re.fullmatch(r"[xy]axis\d*", name)]
    axes = {name: _AXIS | titled.get(name, {}) | layout.get(name, {}) for name in names}
    return go.Figure(list(traces), _FRAME | {"height": height} | layout | axes)


def side_by_side(left: go.Figure, right: go.Figure) -> go.Figure:
    """Add a figure with the same legend entries to the right of another."""
    for trace in left.data:
        trace.legendgroup = trace.name
    for trace in right.data:
        left.add_trace(trace.update(xaxis="x2", yaxis="y2", legendgroup=trace.name, showlegend=False))
    x_axis, y_axis = right.layout.xaxis.update(anchor="y2", domain=[0.55, 1]), right.layout.yaxis.update(anchor="x2")
    return left.update_layout(xaxis_domain=[0, 0.45], xaxis2=x_axis, yaxis2=y_axis)


def finish(fig: go.Figure, height: int = HEIGHT) -> go.Figure:
    return fig.update_layout(_FRAME, height=height).update_xaxes(_AXIS).update_yaxes(_AXIS)


def plain(text: object) -> str:
    """Escape users' text, to keep it from Plotly's tags, links and hover templates."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")
