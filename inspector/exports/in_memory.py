"""`inspector.table`: build a table by name, and turn it or its first rows into a DataFrame."""

from collections.abc import Collection, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.batches.kinds import KINDS
from inspector.containers.limits import size_text
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.display import shape_text
from inspector.core.errors import LimitError, OptionError, require_choice
from inspector.exports.catalog import TABLES
from inspector.exports.notes import Notes, source_notes
from inspector.exports.tables.table import SparseCells, Table, values_of

if TYPE_CHECKING:
    import pandas as pd

MAX_FRAME_BYTES = 8 * 2**30
_PREVIEW_VALUES = 6

_BUILDERS = {
    "steps": ("steps", "steps_table"),
    "episodes": ("episodes", "episodes_table"),
    "statistics": ("statistics", "statistics_table"),
    "reagent-pre-timeline": ("reagent", "pre_timeline_table"),
    "reagent-timeline": ("reagent", "timeline_table"),
}


def table(ds: Dataset, table: str = "steps", **options: Any) -> "pd.DataFrame":
    """Build an export table as a pandas DataFrame. Each loss and assumption is raised as an InspectorWarning.

    Args:
        ds: The dataset.
        table: What a row is: "steps", "episodes", "statistics", "transitions", "padded", "windows",
            "reagent-pre-timeline" or "reagent-timeline".
        **options: Options of the table, such as `gamma` for episodes or `context` for windows.

    Returns:
        A DataFrame, with n_steps rows for "steps" and n_episodes rows for "episodes". A vector stays an array in its
        cell, so np.stack(frame["observation"]) has shape (n_steps, *observation_shape).

    Example:
        >>> len(inspector.table(ds, "episodes")) == ds.n_episodes
        True
    """
    rows = build_table(ds, table, options)
    if (size := rows.n_rows * rows.row_bytes) > MAX_FRAME_BYTES:
        raise LimitError(
            f"This table would take {size_text(size)} of memory, and the limit is {size_text(MAX_FRAME_BYTES)}. "
            "Select fewer episodes, or write it to a file with inspector.export."
        )
    table_notes(ds, rows).warn()
    return _to_dataframe(rows, rows.n_rows)


def build_table(ds: Dataset, name: str, options: Mapping[str, Any]) -> Table:
    require_dataset(ds)
    require_choice("table", name, TABLES)
    if name in KINDS:  # the batch function validates these options
        return import_module("inspector.exports.tables.batches").batch_table(ds, name, **options)
    require_known(options, TABLES[name].options, f"The {name} table")
    module, function = _BUILDERS[name]
    return getattr(import_module(f"inspector.exports.tables.{module}"), function)(ds, **options)


def preview(table: Table, rows: int = 10) -> "pd.DataFrame":
    """Read the first rows, with each vector, map or list cut to a short text."""
    frame = _to_dataframe(table, min(rows, table.n_rows))
    for name in frame.columns:
        if frame[name].dtype == object:
            frame[name] = [_abbreviate(cell) for cell in frame[name]]
    return frame


def require_known(options: Collection[str], known: Collection[str], owner: str) -> None:
    if unknown := [name for name in options if name not in known]:
        takes = f"It takes {', '.join(f'`{name}`' for name in known)}" if known else "It takes no options"
        raise OptionError(f"{owner} has no option `{unknown[0]}`. {takes}.")


def table_notes(ds: Dataset, table: Table) -> Notes:
    return source_notes(ds) + Notes(table.losses, (), table.assumptions)


def _to_dataframe(table: Table, n_rows: int) -> "pd.DataFrame":
    import pandas as pd

    columns = {}
    for name, cells in table.read(0, n_rows).items():
        values = values_of(cells)
        if not isinstance(values, np.ndarray):
            values = np.fromiter(values.to_pylist(maps_as_pydicts="strict"), object, len(values))
        elif values.ndim > 1:
            values = np.fromiter(values.copy(), object, len(values))
        if isinstance(cells, SparseCells):
            filled = np.full(n_rows, None, object)
            filled[cells.rows] = values
            values = filled
        columns[name] = values
    return pd.DataFrame(columns)


def _abbreviate(cell: Any) -> str:
    if isinstance(cell, np.ndarray):
        shape = f"  ({shape_text(cell.shape)})" if cell.size > _PREVIEW_VALUES or cell.ndim > 1 else ""
        return _abbreviate(cell.flat[: _PREVIEW_VALUES + 1].tolist()) + shape
    if isinstance(cell, dict | list):
        items = [
            f"{key}: {_abbreviate(cell[key])}" if isinstance(cell, dict) else _abbreviate(key) for key in list(cell)[:9]
        ]
        text = ", ".join(items[:_PREVIEW_VALUES] + ["…"] * (len(items) > _PREVIEW_VALUES))
        return f"{{{text}}}" if isinstance(cell, dict) else f"[{text}]"
    return "" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell)
