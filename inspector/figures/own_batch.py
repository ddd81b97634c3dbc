"""One row of the user's own batch, above the dataset's values for the same steps."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from inspector.batches.audit.report import Finding, Trace
from inspector.core.errors import InspectorError
from inspector.figures import style
from inspector.figures.heatmaps import Mark, Panel, cells_figure

MOST_KEYS = 8  # drawn at a time
_SHOWN_POSITIONS = 64
_ENTRIES = 2  # drawn of a vector


def first_fault(traces: Mapping[str, Trace], findings: Sequence[Finding]) -> tuple[list[str], int, int]:
    """Choose what to draw first: the keys, and the row and position of the first error or warning."""
    faults = [one for one in findings if one.severity != "info" and len(one.places)]
    names = dict.fromkeys([next(iter(traces)), *(one.key for one in faults if one.key in traces), *traces])
    row, position = faults[0].places[0].tolist() if faults else (0, 0)
    return list(names)[:MOST_KEYS], row, position


def fault_figure(traces: Mapping[str, Trace], findings: Sequence[Finding]) -> go.Figure:
    if not traces:
        raise InspectorError("No key of this batch could be traced, so there is no row to draw. Plot the batch itself.")
    names, row, position = first_fault(traces, findings)
    return row_figure({name: traces[name] for name in names}, row, position)


def row_figure(traces: Mapping[str, Trace], row: int, position: int = 0) -> go.Figure:
    """Draw the steps behind the first key, and then each key. Of a vector, the entries that differ most are drawn."""
    panels: list[Panel] = []
    for name, trace in traces.items():
        values, expected, steps, differs = (
            trace.values[row].T,
            trace.expected[row].T,
            trace.steps[row].T,
            trace.differs[row],
        )
        if not panels and (steps >= 0).any():
            panels.append(
                Panel("place", np.where(steps >= 0, steps, np.nan), steps >= 0, ["episode", "step"], is_label=True)
            )
        errors = np.nan_to_num(np.abs(values - expected)[:, differs]).sum(axis=1)
        entries = np.sort(np.argsort(-errors, kind="stable")[:_ENTRIES])
        indices, known = [f"[{entry}]" * (len(values) > 1) for entry in entries], ~np.isnan(expected[entries])
        marks = [Mark("differs from the dataset", np.broadcast_to(differs, known.shape), style.ERROR)]
        real, labels = known | (steps[0] >= 0) | differs, [name + index for index in indices]
        panels.append(Panel(name, values[entries], real, labels, is_mask=trace.role == "mask", marks=marks))
        labels = [f"should be {index}".strip() for index in indices]
        panels.append(Panel(f"{name} in the dataset", expected[entries], known, labels, joins=True))
    width = max(panel.values.shape[1] for panel in panels)
    start = max(0, min(position - _SHOWN_POSITIONS // 2, width - _SHOWN_POSITIONS))
    return cells_figure(panels, f"Position in row {row:,}", slice(start, start + _SHOWN_POSITIONS), numbers_up_to=26)
