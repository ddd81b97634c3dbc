"""The one gather behind padding, windows and n-step sums: runs of rows laid into a padded grid."""

from functools import cached_property
from typing import Any

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array, Indices, Mask, expand_runs, run_of
from inspector.core.views import Runs

# No one gather wins everywhere. From this many bytes a run, a slice per run is fastest.
_SLICE_BYTES = 3 * 2**10
# Below that, and from this share of real cells, it is reading every cell and then overwriting the padding.
_DENSE_SHARE = 0.5


class Grid:
    """B rows of `width` cells. Row b has `leads[b]` cells of padding, `counts[b]` >= 1 real ones, then padding."""

    def __init__(self, counts: Indices, width: int, leads: Indices) -> None:
        self.counts, self.width, self.leads = counts, int(width), leads
        self.n_real = int(counts.sum())
        self._is_dense = self.n_real >= len(counts) * self.width * _DENSE_SHARE
        self._recent: tuple[Indices, Indices] | None = None

    @classmethod
    def aligned(cls, counts: Indices, width: int, side: str) -> "Grid":
        """With all padding on this side."""
        return cls(counts, width, width - counts if side == "left" else np.zeros_like(counts))

    @cached_property
    def mask(self) -> Mask:
        """True on real cells. Shape (B, width)."""
        runs, kinds = np.empty((len(self.counts), 3), np.int64), np.zeros((len(self.counts), 3), bool)
        runs[:, 0], runs[:, 1], runs[:, 2] = self.leads, self.counts, self.width - self.leads - self.counts
        kinds[:, 1] = True
        return kinds.repeat(runs.ravel()).reshape(-1, self.width)

    def marks(self, true_on: str, dtype: Any) -> Array:
        """The mask in the polarity and dtype that a model takes."""
        return (self.mask if true_on == "real" else ~self.mask).astype(dtype)

    @np.errstate(over="ignore")  # a float that is too large for the dtype shows as infinity
    def gather(self, column: Column, starts: Indices, fill: Any = 0, dtype: Any = None) -> Array:
        """Row b's real cells are the column's rows from `starts[b]`. Shape (B, width, *row shape)."""
        column, starts = self._beneath_views(column, starts)
        dtype = column.dtype if dtype is None else dtype
        n_rows, cell_shape = len(starts), column.row_shape
        shape, n_cells = (n_rows, self.width, *cell_shape), n_rows * self.width
        if self.n_real * column.row_bytes >= n_rows * _SLICE_BYTES:
            out = _filled(shape, fill, dtype)
            order = np.argsort(starts)  # in file order, a compressed block is decoded once
            for b, start, count, lead in np.stack(
                [order, starts[order], self.counts[order], self.leads[order]], 1
            ).tolist():
                out[b, lead : lead + count] = column.read(start, start + count)
            return out
        if self._is_dense:
            out = self._every_cell(column, starts).astype(dtype, copy=False)
            _put_rows(out, self._padding, _filled((1, *cell_shape), fill, dtype))
        else:
            out = _filled((n_cells, *cell_shape), fill, dtype)
            _put_rows(out, self._real, column.take(self._rows(starts)).astype(dtype, copy=False))
        return out.reshape(shape)

    def _every_cell(self, column: Column, starts: Indices) -> Array:
        """A row of the column for each cell, and any row for the padding."""
        if type(column) is ArrayColumn and column.is_numeric and column.row_bytes and column.array.flags.c_contiguous:
            firsts, n_places = starts - self.leads, len(column) - self.width + 1
            if len(firsts) and firsts.min() >= 0 and firsts.max() < n_places:
                # As overlapping items of `width` rows each, a whole row of the grid is one copy.
                item = np.dtype((np.void, self.width * column.row_bytes))
                spans: Array = np.ndarray(n_places, item, column.array, strides=(column.row_bytes,))
                return spans[firsts].view(column.dtype).reshape(-1, *column.row_shape)
        return column.take(self._rows(starts))

    def _rows(self, starts: Indices) -> Indices:
        """The rows to read, which the fields of a batch share. In a dense grid, padding reads its run's first row."""
        if self._recent is None or self._recent[0] is not starts:
            rows = (starts[:, None] + self._steps).ravel() if self._is_dense else expand_runs(starts, self.counts)
            self._recent = starts, rows
        return self._recent[1]

    @cached_property
    def _steps(self) -> Indices:
        """Each cell's place in its run, and 0 on padding. Shape (B, width)."""
        return (np.arange(self.width) - self.leads[:, None]) * self.mask

    @cached_property
    def _padding(self) -> Indices:
        return np.flatnonzero(~self.mask)

    @cached_property
    def _real(self) -> Indices:
        return expand_runs(np.arange(len(self.counts)) * self.width + self.leads, self.counts)

    def _beneath_views(self, column: Column, starts: Indices) -> tuple[Column, Indices]:
        """Look through a selection once per run, which it would otherwise do for every row."""
        while isinstance(column, Runs):
            runs = run_of(column.offsets, starts)
            if (starts + self.counts > column.offsets[runs + 1]).any():
                break
            starts = starts - column.offsets[runs] + column.starts[runs]
            column = column.base
        return column, starts


def _put_rows(out: Array, places: Indices, rows: Array) -> None:
    """`out[places] = rows`. NumPy is several times faster at that when it sees each row as a single item."""
    if out.ndim > 1 and out.size and rows.size and not out.dtype.hasobject and out.flags.c_contiguous:
        item = np.dtype((np.void, out[0].nbytes))
        out, rows = (array.reshape(len(array), -1).view(item).ravel() for array in (out, np.ascontiguousarray(rows)))
    out[places] = rows


def _filled(shape: tuple[int, ...], fill: Any, dtype: Any) -> Array:
    return np.zeros(shape, dtype) if fill == 0 else np.full(shape, fill, dtype)  # zeros are not written until used
