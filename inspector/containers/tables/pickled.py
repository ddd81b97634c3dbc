"""Rebuild a DataFrame from the restricted unpickler's records, without importing pandas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from inspector.containers.limits import require_memory
from inspector.containers.tables.frames import labelled_table, with_blanks
from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.errors import InspectorError, ReadError
from inspector.core.indices import Array

_UNEXPECTED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, pa.ArrowException)


def rebuild_frame(record: Tree, name: str) -> Tree:
    """Rebuild a pickled DataFrame as a table. Columns of unsupported types are left out, with an assumption."""
    try:
        blocks, (labels, index) = _blocks_and_axes(record["_mgr" if "_mgr" in record else "_data"])
        names = _labels(labels)
        columns: dict[int, Array] = {}
        for values, placement in blocks:
            columns |= dict(zip(_positions(placement, len(names)), _block_columns(values), strict=False))
        kept = [(label, columns[number]) for number, label in enumerate(names) if number in columns]
        table = labelled_table(kept, name, _index_levels(index))
    except InspectorError:
        raise
    except _UNEXPECTED as error:
        raise ReadError(
            f"{name} holds a DataFrame that is damaged, or pickled in an unsupported layout. Save it as Parquet."
        ) from error
    if lost := [str(label) for number, label in enumerate(names) if number not in columns]:
        note = f"Columns of {name} with a type that only pandas can read were left out: {', '.join(lost)}."
        return Tree(table, table.kind, {"assumptions": (note,)})
    return table


def _blocks_and_axes(manager: Tree) -> tuple[list[Any], Any]:
    if "args" in manager:
        blocks, axes = manager["args"][:2]
        return [block["args"][:2] for block in blocks], axes
    state = manager["state"][3]["0.14.1"]  # before pandas 1.3
    return [(block["values"], block["mgr_locs"]) for block in state["blocks"]], state["axes"]


def _positions(placement: Any, count: int) -> list[int]:
    if isinstance(placement, Tree):
        return list(range(count)[slice(*placement["args"])])
    return placement[:].tolist()


def _block_columns(values: Any) -> list[Array]:
    """Split a pandas block into columns. A plain block has one row per column; an extension block is one column."""
    if not isinstance(values, Tree):
        return [_array(row) for row in values[:]]
    try:
        return list(np.atleast_2d(_array(values)))
    except _UNEXPECTED:
        return []


def _array(values: Any) -> Array:
    if isinstance(values, Column | np.ndarray):
        return values[:]
    if isinstance(values, list):
        return np.fromiter((None if _is_missing(cell) else cell for cell in values), object, len(values))
    if "_mask" in values:  # Int64, Float64, boolean
        data, mask = values["_data"][:], values["_mask"][:]
        return with_blanks(data, mask) if mask.any() else data
    if "_pa_array" in values or "_data" in values:
        cells = _arrow(values["_pa_array" if "_pa_array" in values else "_data"])
        return np.fromiter(cells, object, len(cells))
    dtype, data = values["state"][:2]
    if isinstance(dtype, Mapping) and "categories" in dtype:
        return _take(_index(dtype["categories"]), data)
    return _array(data)


def _take(categories: Array, codes: Array) -> Array:
    return np.append(categories.astype(object), np.array([None]))[codes]  # -1 is a blank


def _is_missing(cell: Any) -> bool:
    return isinstance(cell, str) and cell in ("pandas.NA", "pandas._libs.missing.NA")


def _arrow(record: Tree) -> list[Any]:
    if record.kind.endswith("chunked_array"):
        return [cell for chunk in record["args"][0] for cell in _arrow(chunk)]
    alias, length, _, offset, buffers = record["args"][0][:5]
    buffers = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    array = pa.Array.from_buffers(pa.type_for_alias(alias), length, buffers, offset=offset)
    array.validate(full=True)
    if not any(buffers):  # an all-null column stores no bytes, so its length cannot be trusted
        raise ValueError("no values")
    return array.to_pylist()


def _index(record: Tree) -> Array:
    state = record["args"][1]
    if "data" in state:
        return _array(state["data"])
    bounds = state["start"], state["stop"], state["step"]
    require_memory(8 * len(range(*bounds)), "The index of a DataFrame", stored=0)
    return np.arange(*bounds)


def _levels(record: Tree) -> list[Array]:
    state = record["args"][1]
    if "levels" not in state:
        return [_index(record)]
    pairs = ((_index(level), codes[:]) for level, codes in zip(state["levels"], state["codes"], strict=True))
    return [_take(values, codes) if np.any(codes < 0) else values[codes] for values, codes in pairs]


def _labels(record: Tree) -> list[Any]:
    levels = [level.tolist() for level in _levels(record)]
    return levels[0] if len(levels) == 1 else list(zip(*levels, strict=True))


def _index_levels(record: Tree) -> list[tuple[Any, Array]]:
    state = record["args"][1]
    names = state.get("names") or [state.get("name")]
    try:
        return list(zip(names, _levels(record), strict=True)) if "start" not in state or names != [None] else []
    except _UNEXPECTED:
        if any(name is not None for name in names):
            raise
        return []  # the table can do without an unnamed index of a type that only pandas can read
