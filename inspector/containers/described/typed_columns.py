"""Build typed columns from batches of rows. The CSV, JSON Lines and xlsx readers share this."""

from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from inspector.containers.described.manifest import MANIFEST, TableField
from inspector.containers.files import File
from inspector.containers.limits import require_fields
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array, Indices

# Returns a field's values in one batch: for the given rows, or for all rows if None.
# In a marker column (see `TableField.only_where`), an empty cell reads as False or "".
CellReader: TypeAlias = Callable[[TableField, Indices | None], Array]


def split_header(fields: list[TableField], file: File) -> list[str]:
    """List the column names of a CSV or xlsx file, in which each element of a vector has its own column."""
    require_fields(sum(field.width for field in fields), file.name)
    return [name for field in fields for name in field.split_names()]


def first_columns(fields: list[TableField]) -> dict[TableField, int]:
    """Find the index of each field's first column in `split_header`."""
    return dict(zip(fields, accumulate((field.width for field in fields), initial=0), strict=False))


def join_batches(manifest: dict[str, Any], fields: list[TableField], batches: Iterable[CellReader]) -> Tree | None:
    """Concatenate the batches into columns. Return None if an edited cell no longer has its column's type."""
    markers = {field.only_where for field in fields}
    pieces = {field.name: [np.empty((0, *field.shape), field.dtype)] for field in fields}
    try:
        for cells in batches:
            marked = {f.name: np.flatnonzero(cells(f, None).astype(bool)) for f in fields if f.name in markers}
            for field in fields:
                pieces[field.name].append(cells(field, marked[field.only_where] if field.only_where else None))
        return table_tree(manifest, {name: ArrayColumn(np.concatenate(pieces.pop(name))) for name in list(pieces)})
    except (ValueError, TypeError, KeyError, OverflowError):
        return None


def table_tree(manifest: dict[str, Any], columns: Mapping[str, Column]) -> Tree:
    return Tree(columns, "table", {MANIFEST: manifest})


def cast_cells(values: Array, field: TableField) -> Array:
    """Cast Python values to the field's dtype, or raise ValueError. Text such as "NaN" is parsed as a number."""
    values = values.reshape(len(values), *field.shape)
    if field.is_text:
        if set(map(type, values.flat)) - {str}:
            raise ValueError(f"{field.name} is not text")
        return values
    with np.errstate(over="ignore"):
        numbers = values.astype(field.dtype)
    if field.dtype.kind != "f" and any(
        cell != "" and cell is not None and (field.dtype == bool or not isinstance(cell, str))
        for cell in values[values != numbers]
    ):
        raise ValueError(f"{field.name} is not {field.dtype}")
    return numbers
