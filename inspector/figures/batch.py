"""Any batch of arrays as heatmaps. Where the batch knows its padding, that is hatched."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go

from inspector.batches.audit.inputs import read_batches
from inspector.batches.batch import Batch
from inspector.core.errors import InspectorError
from inspector.core.indices import Array
from inspector.core.nested import leaves
from inspector.figures.heatmaps import Panel, cells_figure
from inspector.figures.windows import MAX_KEYS, entry_rows

MOST_ROWS = 8
_MOST_COLUMNS, _MOST_ENTRIES = 1000, 8


def batch_figure(batch: Any) -> go.Figure:
    """Draw several rows against time, with the first entry of each vector, or all entries if one axis is left over."""
    panels = _own_panels(batch) if isinstance(batch, Batch) and batch.cells else _plain_panels(read_batches(batch)[0])
    if not (panels := [panel for panel in panels if panel.values.size][:MAX_KEYS]):
        raise InspectorError("This batch holds no numbers to draw. Print it instead.")
    n_rows, width = np.max([panel.real.shape for panel in panels], axis=0).tolist()
    if width == 1:
        panels = [_by_entry(panel, panel.values[:_MOST_COLUMNS, 0], panel.real[:_MOST_COLUMNS, 0]) for panel in panels]
    elif n_rows == 1:
        panels = [_by_entry(panel, panel.values[0], panel.real[0]) for panel in panels]
    else:
        panels = [_by_row(panel) for panel in panels]
    title, n_columns = ("Row of the batch", n_rows) if width == 1 else ("Position in the row", width)
    title += f" (the first {_MOST_COLUMNS:,} of {n_columns:,})" * (n_columns > _MOST_COLUMNS)
    return cells_figure(panels, title, slice(_MOST_COLUMNS), row_pixels=20)


def _own_panels(batch: Batch) -> list[Panel]:
    """Give each array with values of shape (B, positions, entries), from a batch that knows the step in each cell."""
    panels, arrays = [], batch.by_rows()
    timed = {role for key, role in batch.roles.items() if batch.cells[key].shape[1] > 1}
    is_frame_stack = timed <= {"observations", "next_observations"}
    for key, role in sorted(batch.roles.items(), key=lambda pair: pair[1] != "mask"):
        cells = batch.cells[key]
        for (name, array), (_, held) in zip(leaves(arrays[key], key), leaves(batch[key], key), strict=True):
            real = cells.real
            if real.shape[1] > 1 and "observations" in role and (is_frame_stack or array.shape[:2] != real.shape):
                real = np.ones((len(array), 1), bool)  # stacked frames are one input, whose steps share an axis
            if array.dtype.kind in "biuf" and array.size:
                values, title = array.reshape(*real.shape, -1), f"{name} {list(held.shape)}"
                panels.append(Panel(name, values, real, (), title, is_mask=role == "mask", repeats=cells.repeats))
    if getattr(batch, "tokens", None):
        tokens, real = batch["actions"], batch["token_mask"] == 1
        return [Panel("actions", tokens[..., None], real, (), f"actions {list(tokens.shape)}: the whole token row")]
    return panels


def _plain_panels(given: Mapping[str, Array | None]) -> list[Panel]:
    """Give the same from bare arrays. Their second axis is time if a vector per step, or a mask, suggests so."""
    arrays = {name: array for name, array in given.items() if array is not None and array.ndim and array.size}
    has_time = any(array.ndim == 3 or (array.ndim == 2 and array.dtype == bool) for array in arrays.values())
    panels = []
    for name, array in arrays.items():
        real = np.ones(array.shape[:2] if has_time and array.ndim > 1 else (len(array), 1), bool)
        panels.append(Panel(name, array.reshape(*real.shape, -1), real, (), f"{name} {list(array.shape)}"))
    return panels


def _by_entry(panel: Panel, values: Array, real: Array) -> Panel:
    rows, labels = entry_rows(panel.name, values.T, 0, _MOST_ENTRIES)
    return panel._replace(values=rows, real=np.tile(real, (len(rows), 1)), labels=labels, title="")


def _by_row(panel: Panel) -> Panel:
    values = panel.values[:MOST_ROWS]
    title = panel.title + ": entry 0" * (values.shape[2] > 1)
    labels = [f"row {row}" for row in range(len(values))]
    return panel._replace(values=values[..., 0], real=panel.real[:MOST_ROWS], labels=labels, title=title)
