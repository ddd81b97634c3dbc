"""One row of the user's own batch, above the dataset's values for the same steps."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from inspector.batches.audit.report import Trace
from inspector.figures import style
from inspector.figures.cells import Mark, Panel, cells_figure

SHOWN_POSITIONS = 64
_ENTRIES = 2  # drawn of a vector


def row_figure(traces: Mapping[str, Trace], row: int, start: int = 0) -> go.Figure:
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
    return cells_figure(panels, "Position in the row", slice(start, start + SHOWN_POSITIONS), numbers_up_to=26)
