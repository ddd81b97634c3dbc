"""Special table columns: ragged lists, text that resembles numbers, and the pandas index."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from inspector.containers.tree import Node, Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array, Indices, as_indices
from inspector.core.views import sliced

INDEX = "index"  # pandas' unnamed index, where it is kept
INDEX_ID = "index_id"  # the outer index levels, as `concat(keys=...)` makes them


class Ragged(Sequence[Any]):
    """Cells that are lists of differing length. Cell i is rows offsets[i]..offsets[i+1]-1 of `values`."""

    def __init__(self, values: Node, offsets: Indices) -> None:
        self.values, self.offsets = values, offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        rows = as_indices(index, len(self), "row")
        if rows.ndim:
            return [self[row] for row in rows]
        return _rows(self.values, int(self.offsets[rows]), int(self.offsets[rows + 1]))

    def __repr__(self) -> str:
        return f"Ragged({len(self):,} lists of {self.offsets[-1]:,} items)"


class UnparsedColumn(ArrayColumn):
    """Text that was meant to be numbers. `problem` is the error to raise if its numbers are needed."""

    def __init__(self, text: Array, problem: str) -> None:
        super().__init__(text)
        self.problem = problem


class NumericTextColumn(ArrayColumn):
    """Text that looks numeric but may be a code, such as 007. `reason` says why it is not read as numbers."""

    def __init__(self, text: Array, numbers: Array | None, reason: str) -> None:
        super().__init__(text)
        self.numbers, self.reason = numbers, reason


def make_table(
    children: Mapping[str, Any], assumptions: Sequence[str] = (), attrs: Mapping[str, Any] | None = None
) -> Tree:
    facts = {key: value for key, value in (attrs or {}).items() if key != "assumptions"}
    if assumptions:
        facts["assumptions"] = tuple(dict.fromkeys(assumptions))
    return Tree(children, "table", facts)


def index_columns(levels: Sequence[Array], names: Sequence[str]) -> dict[str, Column]:
    """Keep pandas' unnamed index levels as columns, but only if they group the rows or reorder them."""
    if not levels or not len(levels[0]) or all(name.isdecimal() for name in names if name):
        return {}
    kept: dict[str, Array] = {}
    counters = [level for level in levels if level.dtype.kind in "iu"]
    outer = [(level, codes) for level in levels[:-1] if 1 < (codes := _codes(level)).max() + 1 < len(level)]
    if outer := outer or [(level, _codes(level)) for level in counters if _rises_in_runs(level)]:
        codes = reduce(lambda a, b: _codes(a * len(b) + b), (own for _, own in outer))
        ids = outer[0][0] if len(outer) == 1 else codes
        rows = np.argsort(codes, kind="stable")
        firsts = rows[np.flatnonzero(np.diff(codes[rows], prepend=-1))]
        kept[INDEX_ID] = ids if ids.dtype.kind in "iuf" else ids[firsts].astype(str).astype(object)[codes]
        inner = codes[rows[1:]] == codes[rows[:-1]]
        orders = [level for level in counters[-1:] if np.any(inner & (level[rows[1:]] < level[rows[:-1]]))]
    else:
        orders = [level for level in counters if np.any(level[1:] < level[:-1]) and len(np.unique(level)) == len(level)]
    if orders and "step" not in names:
        kept[INDEX] = orders[-1]
    return {name: ArrayColumn(values) for name, values in kept.items() if name not in names}


def _codes(level: Array) -> Indices:
    return np.unique(level.astype(str) if level.dtype.kind == "O" else level, return_inverse=True)[1]


def _rises_in_runs(level: Array) -> bool:
    """Tell whether values ascend in runs, like 0 0 1 1 2 2, as an outer level or an exploded index does."""
    return bool(np.all(level[1:] >= level[:-1]) and 0 < np.count_nonzero(level[1:] != level[:-1]) < len(level) / 2)


def _rows(node: Any, start: int, stop: int) -> Any:
    if isinstance(node, Tree):
        return make_table({name: _rows(child, start, stop) for name, child in node.items()})
    if isinstance(node, Ragged):
        offsets = node.offsets[start : stop + 1]
        return Ragged(_rows(node.values, int(offsets[0]), int(offsets[-1])), offsets - offsets[0])
    return sliced(node, start, stop) if isinstance(node, Column) else node[start:stop]
