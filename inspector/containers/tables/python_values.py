"""Cells that are Python values, as JSON and DataFrames hold them, as the columns of a table."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from numbers import Integral, Real
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from inspector.containers.limits import require_depth, require_fields, require_memory
from inspector.containers.tables.columns import Ragged, UnparsedColumn, make_table
from inspector.containers.tables.parse_cells import EXACT_INTEGERS, fill_blanks, text_node
from inspector.containers.tree import Node, Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array, Indices, offsets_of, run_of

_NUMBERS = (Real, np.bool_)
_LISTS = (list, tuple, np.ndarray)


def table_of_records(records: Sequence[Mapping[Any, Any] | None], name: str) -> Tree:
    """Build a table from one dict per row. A key is blank in the rows that lack it."""
    return _Cells(name).table(records, "", int, 0)


def cells_node(cells: Sequence[Any], name: str, column: str) -> Node:
    """Convert the Python values of one column to a Node. `name` and `column` are for messages."""
    return _Cells(name).node(cells, column, int, 0)


class _Cells:
    """Converts cells to nodes. `record(i)` is the table row of cell i, which differs from i inside lists."""

    def __init__(self, name: str) -> None:
        self.name = name

    def node(self, cells: Sequence[Any], path: str, record: Callable[[int], int], depth: int) -> Node:
        require_depth(depth, self.name)
        kinds = set(map(type, cells)) - {NoneType}
        if float in kinds and not _all_are(kinds, _NUMBERS) and not any(issubclass(kind, str) for kind in kinds):
            cells = [None if type(cell) is float and cell != cell else cell for cell in cells]  # pandas' blank
            kinds = set(map(type, cells)) - {NoneType}
        if _all_are(kinds, _NUMBERS) and (numbers := _numbers(cells, kinds)) is not None:
            return ArrayColumn(numbers)
        if _all_are(kinds, (Mapping,)):
            return self.table(cells, f"{path}.", record, depth + 1)
        if _all_are(kinds, _LISTS) and not any(getattr(cell, "ndim", 1) == 0 for cell in cells):
            return self.lists(cells, path, record, depth + 1)
        if _all_are(kinds, (str, *_NUMBERS)):
            text = pa.array([_text(cell) for cell in cells], pa.large_string())
            return text_node(text, None, lambda row: f"{self.name}, record {record(row) + 1:,}, field {path!r}")
        return list(cells)

    def table(self, cells: Sequence[Any], prefix: str, record: Callable[[int], int], depth: int) -> Tree:
        rows: list[Mapping[Any, Any]] = [{} if cell is None else cell for cell in cells]
        keys = dict.fromkeys(chain.from_iterable(rows))
        require_fields(len(keys), self.name)
        require_memory(8 * len(keys) * len(rows), self.name, stored=sum(map(len, rows)))
        columns = ((str(key), [row.get(key) for row in rows]) for key in keys)
        return make_table({key: self.node(column, prefix + key, record, depth) for key, column in columns})

    def lists(self, cells: Sequence[Any], path: str, record: Callable[[int], int], depth: int) -> Node:
        present = np.array([cell is not None for cell in cells])
        given = [cell for cell in cells if cell is not None]
        lengths = np.zeros(len(cells), np.int64)
        lengths[present] = list(map(len, given))
        offsets = offsets_of(lengths)
        if _are_alike_arrays(given):
            items: Node = ArrayColumn(np.concatenate(given))
        else:
            items = self.node(list(chain.from_iterable(given)), path, partial(_owner, record, offsets), depth)
        if isinstance(items, UnparsedColumn):
            return UnparsedColumn(np.array([str(cell) for cell in cells], object), items.problem)
        if not isinstance(items, Column) or (lengths[present] != len(given[0])).any():
            return Ragged(items, offsets)
        if not present.all() and items.dtype.kind in "iu" and (abs(items[:]) > EXACT_INTEGERS).any():
            return Ragged(items, offsets)  # NaN for the blanks needs float64, which would round these integers
        require_memory(len(cells) * len(given[0]) * items.row_bytes, self.name, stored=items.nbytes)
        return ArrayColumn(fill_blanks(items[:].reshape(len(given), len(given[0]), *items.row_shape), present))


def _all_are(kinds: set[type], bases: tuple[type, ...]) -> bool:
    return all(issubclass(kind, bases) for kind in kinds)


def _are_alike_arrays(cells: list[Any]) -> bool:
    numeric = all(isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf" for cell in cells)
    return numeric and len({cell.shape[1:] for cell in cells}) == 1


def _numbers(cells: Sequence[Any], kinds: set[type]) -> Array | None:
    """Convert numbers to an array. Return None if that would round a large integer."""
    array = np.array(cells)
    if array.dtype.kind in "biu" or not any(issubclass(kind, Integral) for kind in kinds):
        return array.astype(np.float64) if array.dtype == object else array
    if any(isinstance(cell, int) and abs(cell) > EXACT_INTEGERS for cell in cells):
        return None
    return array.astype(np.float64, copy=False)


def _text(cell: Any) -> bytes | None:
    # JSON can spell half of a surrogate pair, which UTF-8 cannot.
    return None if cell is None or cell != cell else str(cell).encode(errors="replace")


def _owner(record: Callable[[int], int], offsets: Indices, item: int) -> int:
    return record(int(run_of(offsets, item)))
