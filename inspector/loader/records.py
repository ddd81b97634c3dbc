"""Convert a list with one Python value per row, such as a field of each step's record, to columns."""

import json
import math
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np

from inspector.containers.limits import require_depth, require_fields, require_memory
from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array, Indices
from inspector.core.nested import Nested
from inspector.loader.layout import NullableColumn
from inspector.loader.nodes import by_position, entries, is_list, kind_of

# Rows of this size, such as frames, stay where they are: one stacked copy would double the memory.
_LARGE_ROW_BYTES = 4096


class _IrregularError(Exception):
    """The cells do not form an array of one shape."""


class JsonColumn(Column):
    """Irregular values, each as JSON text. `reason` says why they do not form an array."""

    def __init__(self, cells: Sequence[Any], reason: str) -> None:
        super().__init__((len(cells),), object)
        self.cells, self.reason = cells, reason

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        return np.fromiter((_as_text(self.cells[row]) for row in rows.tolist()), object, len(rows))


def record_columns(records: Sequence[Any], name: str = "", depth: int = 0) -> dict[str, Nested[Column]]:
    """Make a column for each key or position in any record, with blanks where a record lacks it."""
    require_depth(depth, name or "A step")
    kinds = set(map(type, records))
    if kinds <= {tuple, list} and len(set(map(len, records))) == 1:
        require_fields(len(records[0]), name or "A step")
        cells: Mapping[Any, Sequence[Any]] = by_position(
            [list(map(itemgetter(i), records)) for i in range(len(records[0]))]
        )
    else:
        rows = records if kinds == {dict} else [_parts(record) for record in records]
        keys = dict.fromkeys(chain.from_iterable(rows))
        require_fields(len(keys), name or "A step")
        require_memory(8 * len(keys) * len(rows), name or "The steps")
        cells = {key: [row.get(key) for row in rows] for key in keys}
    return {str(key): cell_columns(own, f"{name}.{key}".lstrip("."), depth + 1) for key, own in cells.items()}


def cell_columns(cells: Sequence[Any], name: str, depth: int = 0) -> Nested[Column]:
    """Convert cells to a column of numbers or text, or a dict of columns. Irregular cells become JSON text."""
    first = next((cell for cell in cells if cell is not None), None)
    try:
        if first is None:
            return {}
        if entries(first) is not None or _is_mixed_tuple(first):
            if not all(cell is None or _is_like(cell, first) for cell in cells):
                raise _IrregularError("its rows differ in their structure")
            return record_columns(cells, name, depth)
        if isinstance(first, str | bytes):
            return ArrayColumn(np.fromiter((c if type(c) is bytes else _as_text(c) for c in cells), object, len(cells)))
        if NoneType not in set(map(type, cells)):
            return _numbers(cells, name)
        missing = np.array([cell is None for cell in cells])
        zero = np.zeros_like(_array(first))
        return NullableColumn(_numbers([zero if cell is None else cell for cell in cells], name), missing)
    except _IrregularError as error:
        # Gymnasium's reset returns (observation, info), and code written for Gym stores both as the first state.
        resets = [is_list(cell) and len(cell) == 2 and isinstance(cell[1], Mapping) for cell in cells]
        states = [cell[0] if reset else cell for cell, reset in zip(cells, resets, strict=True)] if any(resets) else []
        if all(resets) or not states or any(is_list(cell) and entries(next(iter(cell), 0)) for cell in states):
            return JsonColumn(cells, str(error))
        require_depth(depth, name)
        return cell_columns(states, name, depth + 1)


class _Stacked(Column):
    def __init__(self, arrays: Sequence[Any], dtype: Any) -> None:
        super().__init__((len(arrays), *arrays[0].shape), dtype)
        self.arrays = list(arrays)

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        out = np.empty((len(rows), *self.row_shape), self.dtype)
        for at, row in enumerate(rows.tolist()):
            out[at] = self.arrays[row][:]
        return out


def _numbers(cells: Sequence[Any], name: str) -> Column:
    if isinstance(cells[0], Column | np.ndarray) and cells[0].nbytes >= _LARGE_ROW_BYTES:
        shape = cells[0].shape
        if all(getattr(cell, "shape", None) == shape for cell in cells):
            return _Stacked(cells, np.result_type(*{cell.dtype for cell in cells}))
    # A pickle can name one list many times over, so the size is checked before NumPy walks it.
    require_memory(8 * len(cells) * _size(cells[0], name), name)
    try:
        array = np.array(cells)
    except (ValueError, TypeError):
        array = _same_size(cells)
    if array.dtype.kind == "O":
        array = _same_size(cells)
    return ArrayColumn(array.astype(object) if array.dtype.kind in "US" else array)


def _size(cell: Any, name: str) -> int:
    sizes: list[int] = []
    while is_list(cell) and len(cell):
        require_depth(len(sizes), name)
        sizes.append(len(cell))
        cell = cell[0]
    return math.prod(sizes) * math.prod(getattr(cell, "shape", ()))


def _same_size(cells: Sequence[Any]) -> Array:
    """Stack rows that differ only by axes of 1, as when the first observation has no batch axis."""
    arrays, middle = list(map(_array, cells)), len(cells) // 2
    shape = arrays[middle].shape
    for row, array in enumerate(arrays):
        if array.shape != shape and array.squeeze().shape != arrays[middle].squeeze().shape:
            raise _IrregularError(f"it has shape {array.shape} in row {row:,} but {shape} in row {middle:,}")
    return np.array([array.reshape(shape) for array in arrays])


def _array(cell: Any) -> Array:
    try:
        array = np.asarray(cell) if entries(cell) is None and not _is_table(cell) else None
    except (ValueError, TypeError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise _IrregularError("it holds values that are not an array of numbers")
    return array


def _is_mixed_tuple(cell: Any) -> bool:
    """Tell whether a cell is a tuple observation such as (image, vector), not one array or a list of records."""
    kinds = {_kind(part) for part in cell} if is_list(cell) else set()
    return len(kinds) > 1 or (kinds == {"record"} and (isinstance(cell, tuple) or kind_of(cell) == "tuple"))


def _kind(part: Any) -> object:
    if isinstance(part, Mapping | str | bytes):
        return "record" if isinstance(part, Mapping) else "text"
    return len(part) if is_list(part) else next(iter(getattr(part, "shape", ())), None)


def _is_like(cell: Any, first: Any) -> bool:
    if isinstance(first, Mapping):
        return isinstance(cell, Mapping) and not _is_table(cell)
    return is_list(cell) and len(cell) == len(first)


def _is_table(cell: Any) -> bool:
    """Tell whether a cell is a list of records that a table reader has turned into columns."""
    return kind_of(cell) == "table"


def _parts(record: Any) -> Mapping[str, Any]:
    named = entries(record)
    return (
        named if named is not None else by_position(record if is_list(record) else [] if record is None else [record])
    )


def _as_text(cell: Any) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    return json.dumps(_plain(cell), ensure_ascii=False, default=str)


def _plain(value: Any) -> Any:
    if (named := entries(value)) is not None:
        parts = {key: _plain(named[key]) for key in named}
        return _as_records(parts) if _is_table(value) else parts
    if isinstance(value, Column | np.ndarray | np.generic):
        return np.asarray(value).tolist()
    return list(map(_plain, value)) if is_list(value) else value


def _as_records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=False)]
