"""Columns made of other columns. They copy nothing, and read only the rows asked for."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from inspector.core.column import CHUNK_BYTES, ArrayColumn, Column
from inspector.core.indices import Array, Indices, expand_runs, offsets_of, run_of
from inspector.core.nested import Nested, map_leaves

# Bytes per run above which slicing beats an index gather: for an in-memory array, and for any other column.
_SLICE_BYTES, _READ_BYTES = 3 * 2**10, 16 * 2**10


class Rows(Column):
    """Row i is `base[rows[i]]`."""

    def __init__(self, base: Column, rows: Indices) -> None:
        super().__init__((len(rows), *base.row_shape), base.dtype)
        self.base, self.rows, self.direct = base, rows, base.direct

    def read(self, start: int, stop: int) -> Array:
        return self.base.take(self.rows[start:stop])

    def take(self, rows: Indices) -> Array:
        return self.base.take(self.rows[rows])


class Runs(Column):
    """Row ranges ("runs") of `base`, concatenated. Run r starts at `starts[r]` in `base`, and at `offsets[r]` here."""

    def __init__(self, base: Column, starts: Indices, offsets: Indices) -> None:
        super().__init__((offsets[-1], *base.row_shape), base.dtype)
        self.base, self.starts, self.offsets, self.direct = base, starts, offsets, base.direct

    def read(self, start: int, stop: int) -> Array:
        if start == stop:
            return self.base.read(0, 0)
        runs, skips, counts = _overlap(self.offsets, start, stop)
        starts = self.starts[runs] + skips
        if len(runs) == 1:
            return self.base.read(int(starts[0]), int(starts[0] + counts[0]))
        return read_runs(self.base, starts, counts)

    def take(self, rows: Indices) -> Array:
        runs = run_of(self.offsets, rows)
        return self.base.take(rows - self.offsets[runs] + self.starts[runs])


class Repeated(Column):
    """Row e of `base` on each of the rows offsets[e]..offsets[e+1]-1, as for an episode's label."""

    def __init__(self, base: Column, offsets: Indices) -> None:
        super().__init__((offsets[-1], *base.row_shape), base.dtype)
        self.base, self.offsets, self.direct = base, offsets, base.direct

    def read(self, start: int, stop: int) -> Array:
        runs, _, counts = _overlap(self.offsets, start, stop)
        return self.base.take(runs).repeat(counts, axis=0)

    def take(self, rows: Indices) -> Array:
        return self.base.take(run_of(self.offsets, rows))


class PartedColumn(Column):
    """Lazily opened columns, concatenated. `part(p)` gives the rows offsets[p]..offsets[p+1]-1."""

    def __init__(self, offsets: Indices, row_shape: tuple[int, ...], dtype: Any) -> None:
        super().__init__((offsets[-1], *row_shape), dtype)
        self.offsets = offsets

    @abstractmethod
    def part(self, number: int) -> Column: ...

    def read(self, start: int, stop: int) -> Array:
        out, at = np.empty((stop - start, *self.row_shape), self.dtype), 0
        for number, skip, count in zip(*(a.tolist() for a in _overlap(self.offsets, start, stop)), strict=True):
            out[at : at + count] = self.part(number).read(skip, skip + count)
            at += count
        return out

    def take(self, rows: Indices) -> Array:
        if len(self.offsets) == 2 and len(rows):
            return self.part(0).take(rows).astype(self.dtype, copy=False)
        out = np.empty((len(rows), *self.row_shape), self.dtype)
        for number, places in group_places(run_of(self.offsets, rows)):
            out[places] = self.part(number).take(rows[places] - self.offsets[number])
        return out


class Joined(PartedColumn):
    """Columns of the same row shape, concatenated in their common dtype."""

    def __init__(self, parts: Sequence[Column]) -> None:
        dtype = np.result_type(*{part.dtype for part in parts})
        super().__init__(offsets_of([len(part) for part in parts]), parts[0].row_shape, dtype)
        self.parts, self.direct = parts, all(part.direct for part in parts)

    def part(self, number: int) -> Column:
        return self.parts[number]


class Mapped(Column):
    """`function` applied lazily to the rows of `bases`. The function must pickle, and must not change its inputs."""

    def __init__(self, function: Callable[..., Array], bases: Sequence[Column], row_shape: Any, dtype: Any) -> None:
        super().__init__((len(bases[0]), *row_shape), dtype)
        self.function, self.bases, self.direct = function, bases, all(base.direct for base in bases)

    def read(self, start: int, stop: int) -> Array:
        return self.function(*(base.read(start, stop) for base in self.bases))

    def take(self, rows: Indices) -> Array:
        return np.require(self.function(*(base.take(rows) for base in self.bases)), requirements="W")


class _MergedAxes(Column):
    def __init__(self, base: Column) -> None:
        super().__init__((base.shape[0] * base.shape[1], *base.shape[2:]), base.dtype)
        self.base, self.direct = base, base.direct

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        out = np.empty((len(rows), *self.row_shape), self.dtype)
        outer, inner = np.divmod(rows, max(1, self.base.shape[1]))
        needed, rank = np.unique(outer, return_inverse=True)
        # One row of `base` holds many merged rows, so read a bounded number of base rows at a time.
        size = max(1, CHUNK_BYTES // max(1, self.base.row_bytes))
        for piece, places in group_places(rank // size):
            block = self.base.take(needed[piece * size : (piece + 1) * size])
            out[places] = block[rank[places] - piece * size, inner[places]]
        return out


class SplitRows(Column):
    """A view of shape (A * B, ...) as (A, B, ...), where B is `width`."""

    def __init__(self, base: Column, width: int) -> None:
        super().__init__((len(base) // width, width, *base.row_shape), base.dtype)
        self.base, self.width, self.direct = base, width, base.direct

    def read(self, start: int, stop: int) -> Array:
        return self.base.read(start * self.width, stop * self.width).reshape(stop - start, *self.row_shape)

    def take(self, rows: Indices) -> Array:
        return self.base.take(expand_runs(rows * self.width, np.full(len(rows), self.width))).reshape(
            -1, *self.row_shape
        )


def read_runs(column: Column, starts: Indices, counts: Indices) -> Array:
    """Read `counts[r]` rows from each `starts[r]`, end to end, into a new array."""
    column, starts = runs_in_base(column, starts, counts)
    n_rows = int(counts.sum())
    run_bytes = n_rows * column.row_bytes / max(1, len(starts))
    if run_bytes < _SLICE_BYTES:
        return column.take(expand_runs(starts, counts))
    slices = list(map(slice, starts.tolist(), (starts + counts).tolist()))

    def copy(source: Array | Column) -> Array:
        return np.concatenate([source[rows] for rows in slices], dtype=column.dtype)

    out = column.copy_from_array(copy, n_rows)
    if out is not None:
        return out
    return copy(column) if run_bytes >= _READ_BYTES else column.take(expand_runs(starts, counts))


def runs_in_base(column: Column, starts: Indices, counts: Indices) -> tuple[Column, Indices]:
    """Translate runs of a `Runs` view into runs of its base column, which saves a binary search per row."""
    while isinstance(column, Runs):
        runs = np.minimum(run_of(column.offsets, starts), len(column.starts) - 1)
        if (starts + counts > column.offsets[runs + 1]).any():
            break
        starts = starts - column.offsets[runs] + column.starts[runs]
        column = column.base
    return column, starts


def rows_view(columns: Nested[Column], rows: Indices) -> Nested[Column]:
    """View these rows of every column."""

    def view(column: Column) -> Column:
        return Rows(column, rows)

    return map_leaves(view, columns)


def merge_axes(column: Column) -> Column:
    """View shape (A, B, ...) as (A * B, ...), so that cell (a, b) is row a * B + b."""
    if isinstance(column, SplitRows):
        return column.base
    if type(column) is ArrayColumn and column.array.flags.c_contiguous:
        return ArrayColumn(column.array.reshape(column.shape[0] * column.shape[1], *column.shape[2:]))
    return _MergedAxes(column)


def sliced(column: Column, start: int, stop: int) -> Column:
    if type(column) is ArrayColumn:
        return ArrayColumn(column.array[start:stop])
    return Runs(column, np.array([start]), np.array([0, stop - start]))


def reshaped(column: Column, row_shape: tuple[int, ...]) -> Column:
    if column.row_shape == row_shape:
        return column
    return Mapped(partial(_reshape, row_shape), [column], row_shape, column.dtype)


def cast(column: Column, dtype: Any) -> Column:
    if column.dtype == dtype:
        return column
    return Mapped(partial(np.asarray, dtype=dtype), [column], column.row_shape, dtype)


def group_places(groups: Indices) -> list[tuple[int, Indices]]:
    """List each distinct value, ascending, with the positions that hold it."""
    order = np.argsort(groups, kind="stable")
    pieces = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    return [(int(groups[places[0]]), places) for places in pieces if len(places)]


def _reshape(row_shape: tuple[int, ...], rows: Array) -> Array:
    return rows.reshape(len(rows), *row_shape)


def _overlap(offsets: Indices, start: int, stop: int) -> tuple[Indices, Indices, Indices]:
    """Find the runs that rows start..stop-1 touch, the rows skipped in each run, and the rows taken from each."""
    runs = np.arange(int(run_of(offsets, start)), int(np.searchsorted(offsets, stop)) if start < stop else 0)
    first = np.maximum(offsets[runs], start)
    return runs, first - offsets[runs], np.minimum(offsets[runs + 1], stop) - first
