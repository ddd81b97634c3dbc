"""Heatmaps stacked on one axis of positions. Padding is hatched or dotted, so that it never looks real."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from inspector.core.indices import Array, Mask
from inspector.figures import style

PADDING, REPEATED = "padding", "repeated step"
NOTICE = "#D98032"  # worth a look, but no error
OUTLINE = "#009E73"  # in neither colour scale
_CLEAR = "rgba(0,0,0,0)"
HATCH = {
    "color": "rgba(140,140,140,0.08)",
    "line": {"width": 0},
    "pattern": {"shape": "/", "fgcolor": "rgba(140,140,140,0.6)", "size": 7, "solidity": 0.14},
}
DOTS = {
    "color": "rgba(217,128,50,0.1)",
    "line": {"width": 0},
    "pattern": {"shape": ".", "fgcolor": "rgba(217,128,50,0.6)", "size": 7, "solidity": 0.09},
}
# Behind numbers, which have to stay legible on every colour of the scale.
_PALE_SEQUENTIAL = [[0, "#F2F0F4"], [1, "#9C9CEA"]]
_PALE_DIVERGING = [[0, "#E9AE72"], [0.5, "#F2F0F4"], [1, "#9C9CEA"]]
_GRID_COLUMNS = 100  # past this, lines between cells would hide them
_ROOMY_COLUMNS = 16  # past this, numbers are set smaller, to fit a narrow window
_LEAST_PIXELS = 135  # below this the axis title runs into the ticks
_TITLE_PIXELS, _GAP_PIXELS, _FRAME_PIXELS, _NOTE_PIXELS = 26, 6, 80, 72


class Mark(NamedTuple):
    """Cells to outline."""

    name: str
    cells: Mask
    color: str = OUTLINE


class Panel(NamedTuple):
    name: str
    values: Array  # (rows, positions)
    real: Mask
    labels: Sequence[str]  # one per row
    title: str = ""  # with a title, a panel gets a colour bar too
    is_mask: bool = False
    marks: Sequence[Mark] = ()
    notes: Sequence[str] = ()  # one per row, written after its last cell
    repeats: bool = False  # its padding repeats the nearest step
    start: int = 0  # the position of its first cell, in a figure whose columns are not paged through
    is_label: bool = False  # its numbers are names, and get no colour
    joins: bool = False  # it lies right under the panel before it, and has its colours


def cells_figure(
    panels: Sequence[Panel], x_title: str, columns: slice = slice(None), row_pixels: int = 22, numbers_up_to: int = 22
) -> go.Figure:
    """Draw `columns` of the panels as stacked heatmaps. Cells show their numbers up to `numbers_up_to` columns."""
    first, stop, _ = columns.indices(max(panel.start + panel.values.shape[1] for panel in panels))
    gaps = [(_TITLE_PIXELS if panel.title else 0 if panel.joins else _GAP_PIXELS) / row_pixels for panel in panels]
    total = sum(gaps) + sum(len(panel.values) for panel in panels)
    traces, annotations, top = [], [], 0.0
    ticks: list[tuple[float, str]] = []
    for panel, before, gap in zip(panels, [*panels[:1], *panels], gaps, strict=False):
        top += gap
        colors = _colors(before if panel.joins else panel, stop - first <= numbers_up_to)
        ys = (top + 0.5 + np.arange(len(panel.values))).round(3)
        place = {"x0": first + panel.start, "dx": 1, "y": np.append(ys - 0.5, ys[-1] + 0.5)}
        bar = {"y": 1 - (top + len(ys) / 2) / total, "len": len(ys) / total, "thickness": 8, "ypad": 4, "nticks": 4}
        traces += _heatmaps(panel, slice(first, stop), place, colors | {"colorbar": bar}, stop - first <= numbers_up_to)
        traces += _outlines(panel, slice(first, stop), ys)
        ticks += zip(ys.tolist(), map(style.plain, panel.labels), strict=True)
        if panel.title:
            annotations.append(_text(style.plain(panel.title), 0, top, xref="paper", yanchor="bottom"))
        if panel.values.shape[1] <= stop:
            notes = [(note, y) for note, y in zip(panel.notes, ys, strict=False) if note]
            annotations += [_text(note, 1, y, xref="paper", font={"color": NOTICE}) for note, y in notes]
        top += len(ys)
    listed = set()
    for trace in traces:
        if trace["type"] == "bar":
            trace["showlegend"] = trace["name"] not in listed
            listed.add(trace["name"])
    plain_axis = {"showgrid": False, "zeroline": False}
    xaxis = {"range": [first - 0.5, stop - 0.5], "tickformat": ",d", **plain_axis}
    yaxis = {"range": [total, 0], "tickvals": [y for y, _ in ticks], "ticktext": [t for _, t in ticks], **plain_axis}
    layout: dict[str, Any] = {
        "xaxis": xaxis | ({"dtick": 1} if stop - first <= numbers_up_to else {}),
        "yaxis": yaxis | {"fixedrange": True},
        "annotations": annotations,
        "barmode": "overlay",
        "showlegend": True,
    }
    if any(any(panel.notes) for panel in panels):
        layout["margin"] = style.MARGIN | {"r": _NOTE_PIXELS}
    return style.figure(x_title, "", max(round(total * row_pixels) + _FRAME_PIXELS, _LEAST_PIXELS), traces, **layout)


def short_number(value: float) -> str:
    """Write at least two significant digits, in about six characters, to fit a cell."""
    size = abs(value)
    if not np.isfinite(value) or size >= 1e5 or 0 < size < 0.001:
        return np.format_float_scientific(value, 1, trim="-", exp_digits=1).replace("+", "").replace(".e", "e")
    if 0 < size < 0.01:
        return f"{value:.4f}".replace("0.", ".")
    if value == round(value) or size >= 100:
        return f"{value + 0.0:.0f}"
    return f"{value:.1f}" if size >= 10 else f"{value:.2f}" if size >= 0.1 else f"{value:.3f}".replace("0.", ".")


def _heatmaps(
    panel: Panel, columns: slice, place: dict[str, Any], colors: dict[str, Any], numbered: bool
) -> list[dict[str, Any]]:
    """Build two heatmap traces: one for the real cells, and a transparent one for the padding."""
    values, real = panel.values[:, columns], panel.real[:, columns]
    numbers = values.astype(np.result_type(values.dtype, np.float32))
    finite, gap = np.isfinite(numbers), int(values.shape[1] <= _GRID_COLUMNS)
    colors = colors | {"showscale": bool(panel.title) and not panel.is_mask}
    traces, filler = [], REPEATED if panel.repeats else PADDING
    for name, cells, look in ((panel.name, real, colors), (filler, ~real, _scale([[0, _CLEAR], [1, _CLEAR]], 0, 1))):
        if not cells.any():
            continue
        hover = f"{style.plain(panel.name)}, %{{y}}<br>position %{{x}}: <b>%{{z:.6~g}}</b>"
        trace = {"type": "heatmap", "name": style.plain(name), "z": np.where(cells & finite, numbers, np.nan), **place}
        trace |= {"xgap": gap, "ygap": 1, "hoverongaps": False, "showscale": False, **look}
        trace["hovertemplate"] = f"{hover}<extra>{filler if cells is not real else 'real'}</extra>"
        if numbered:
            words = np.array([[short_number(value) for value in row] for row in numbers.tolist()])
            size = 11 if values.shape[1] <= _ROOMY_COLUMNS else 9.5
            font = {"size": size} | ({} if cells is real else {"color": style.GREY})
            trace |= {
                "text": np.where(cells & (real | finite), words, "").tolist(),
                "texttemplate": "%{text}",
                "textfont": font,
            }
        traces.append(trace)
    return traces


def _colors(panel: Panel, numbered: bool) -> dict[str, Any]:
    """Choose the colour scale from the whole panel, so that it stays the same while paging through columns."""
    if panel.is_mask:
        return _scale([[0, style.SEQUENTIAL[0][1]], [1, style.ACCENT]], 0, 1)
    if panel.is_label and numbered:
        return _scale([[0, _PALE_SEQUENTIAL[0][1]], [1, _PALE_SEQUENTIAL[0][1]]], 0, 1)
    values = panel.values[panel.real & np.isfinite(panel.values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    if low < 0:
        return _scale(_PALE_DIVERGING if numbered else style.DIVERGING, min(low, -high), max(-low, high))
    return _scale(_PALE_SEQUENTIAL if numbered else style.SEQUENTIAL, 0, high or 1)


def _scale(colors: Any, low: float, high: float) -> dict[str, Any]:
    return {"colorscale": colors, "zmin": low, "zmax": high}


def _outlines(panel: Panel, columns: slice, ys: Array) -> list[dict[str, Any]]:
    marked: list[tuple[str, Mask, Any]] = [
        (REPEATED, ~panel.real, DOTS) if panel.repeats else (PADDING, ~panel.real, HATCH)
    ]
    marked.append(("not finite", panel.real & ~np.isfinite(panel.values), {"color": style.ERROR}))
    marked += [(m.name, m.cells, {"color": _CLEAR, "line": {"color": m.color, "width": 2}}) for m in panel.marks]
    traces = []
    for name, cells, marker in marked:
        # One bar for each run of cells in a row.
        rows, edges = np.nonzero(np.diff(cells[:, columns], prepend=False, append=False))
        if len(rows):
            box = {
                "y": ys[rows[::2]],
                "base": panel.start + columns.start + edges[::2] - 0.5,
                "x": edges[1::2] - edges[::2],
            }
            look = {"orientation": "h", "width": 0.9, "marker": marker, "hoverinfo": "skip", "legendgroup": name}
            traces.append({"type": "bar", "name": name, **box, **look})
    return traces


def _text(text: str, x: float, y: float, **look: Any) -> dict[str, Any]:
    return {"text": text, "x": x, "y": y, "xanchor": "left", "showarrow": False, **look}
