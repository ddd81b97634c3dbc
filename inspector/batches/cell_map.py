"""Which step each cell of a batch holds, and the gather that reads those steps from a column."""

from functools import cached_property
from typing import Any

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array, Indices, Mask, expand_runs
from inspector.core.views import runs_in_base

# Bytes per run above which one slice per run is the fastest gather: for an in-memory array, and for other columns.
_SLICE_BYTES, _READ_BYTES = 3 * 2**10, 256 * 2**10
# For shorter runs with at least this share of real cells, read every cell and then overwrite the padding.
_DENSE_SHARE = 0.5
_FEW_CELLS = 500  # up to this many padded cells, plain indexing beats setting up a view of whole rows


class Cells:
    """The step behind each cell of a (B, W) batch. A padded cell is not `real`, and points at the nearest step."""

    episodes: Indices  # (B, W), or (B, 1) if each row keeps to one episode
    steps: Indices  # (B, W)
    rows: Indices  # (B, W), in the dataset's columns
    real: Mask  # (B, W)
    beyond: Any = 0  # (B, W), how many steps outside its episode a cell lies; negative before it
    final: Mask | None = None  # (B, W), the cells of a final observation, whose row is that of the last step
    repeats = False  # whether padding repeats the nearest step, instead of holding a pad value

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.real.shape

    @cached_property
    def counts(self) -> Indices:
        return self.real.sum(axis=1)

    @cached_property
    def newest(self) -> tuple[Indices, Indices]:
        """The row and position of the last real cell, for each row that has one."""
        rows = np.flatnonzero(self.counts)
        return rows, self.shape[1] - 1 - self.real[rows, ::-1].argmax(axis=1)

    def places(self) -> Indices:
        """Give the (episode, step) of each cell, and -1 on padding. Shape (B, W, 2)."""
        return np.where(self.real[..., None], np.stack(np.broadcast_arrays(self.episodes, self.steps), axis=-1), -1)

    @np.errstate(over="ignore")  # a float that is too large for the dtype shows as infinity
    def gather(self, column: Column, fill: Any = 0, dtype: Any = None) -> Array:
        """Read each cell's row of the column. Shape (B, W, *row shape)."""
        out = column.take(self.rows.ravel()).astype(column.dtype if dtype is None else dtype, copy=False)
        return self.padded(out.reshape(*self.shape, *column.row_shape), fill)

    def padded(self, values: Array, fill: Any = 0) -> Array:
        """Write the pad value into values of shape (B, W, ...), unless these cells repeat."""
        if not self.repeats and len(self._padding):
            values, cell = np.ascontiguousarray(values), values.shape[2:]
            cells = values.reshape(self.real.size, *cell)
            if cell and len(self._padding) > _FEW_CELLS:
                _put_rows(cells, self._padding, _filled((1, *cell), fill, values.dtype))
            else:
                cells[self._padding] = fill
        return values

    def by_step(self, table: Array, fill: Any) -> Array:
        """Look up each cell's step in a table."""
        return self.padded(table[self.steps], fill)

    def at_step(self, steps: Indices, dtype: Any, fill: Any) -> Array:
        """Flag the cells that hold `steps`, which has the shape of `episodes`."""
        return self.padded((self.steps == steps).astype(dtype), fill)

    def lengthened(self) -> "Cells":
        """Add one position, and put the following step after each row's last real cell."""
        episodes = np.broadcast_to(self.episodes, self.shape)
        parts = {"episodes": episodes, "steps": self.steps, "rows": self.rows, "real": self.real}
        longer = Cells(repeats=self.repeats, **{k: np.concatenate([a, a[:, -1:]], axis=1) for k, a in parts.items()})
        rows, positions = self.newest
        longer.real[:, -1] = False
        longer.real[rows, positions + 1], longer.steps[rows, positions + 1] = True, self.steps[self.newest] + 1
        return longer

    @cached_property
    def _padding(self) -> Indices:
        return np.flatnonzero(~self.real)


class ContiguousCells(Cells):
    """The fast case. Row b has `leads[b]` cells of padding, `counts[b]` >= 1 consecutive steps, then padding."""

    def __init__(
        self, episodes: Indices, firsts: Indices, starts: Indices, counts: Indices, width: int, leads: Indices
    ) -> None:
        """Start row b's run at step `firsts[b]` of its episode, which is row `starts[b]` of the columns."""
        self.episodes, self.firsts, self.starts = episodes[:, None], firsts, starts
        self.counts, self.width, self.leads = counts, int(width), leads
        self._n_real = int(counts.sum())
        self._is_dense = self._n_real >= len(counts) * self.width * _DENSE_SHARE

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.counts), self.width

    @cached_property
    def real(self) -> Mask:  # type: ignore[override]
        runs, kinds = np.empty((len(self.counts), 3), np.int64), np.zeros((len(self.counts), 3), bool)
        runs[:, 0], runs[:, 1], runs[:, 2] = self.leads, self.counts, self.width - self.leads - self.counts
        kinds[:, 1] = True
        return kinds.repeat(runs.ravel()).reshape(-1, self.width)

    @cached_property
    def steps(self) -> Indices:  # type: ignore[override]
        return self._from(self.firsts)

    @cached_property
    def rows(self) -> Indices:  # type: ignore[override]
        return self._from(self.starts)

    @cached_property
    def beyond(self) -> Indices:
        return (self.firsts - self.leads)[:, None] + np.arange(self.width) - self.steps

    @cached_property
    def newest(self) -> tuple[Indices, Indices]:
        return np.arange(len(self.counts)), self.leads + self.counts - 1

    def widened(self, extra_steps: Any) -> "ContiguousCells":
        """Add one position to each row, and `extra_steps` steps to each run."""
        counts = self.counts + extra_steps
        return ContiguousCells(self.episodes[:, 0], self.firsts, self.starts, counts, self.width + 1, self.leads)

    def gather(self, column: Column, fill: Any = 0, dtype: Any = None) -> Array:
        dtype = column.dtype if dtype is None else dtype
        column, starts = runs_in_base(column, self.starts, self.counts)
        out = column.copy_from_array(lambda array: self._runs(ArrayColumn(array), starts, fill, dtype), self._n_real)
        return self._runs(column, starts, fill, dtype) if out is None else out

    def by_step(self, table: Array, fill: Any) -> Array:
        if self._is_dense and not self.repeats:
            return self.padded(
                table.take((self.firsts - self.leads)[:, None] + np.arange(self.width), mode="clip"), fill
            )
        return self._runs(ArrayColumn(table), self.firsts, fill, table.dtype)

    def at_step(self, steps: Indices, dtype: Any, fill: Any) -> Array:
        if self.repeats:
            return super().at_step(steps, dtype, fill)
        flags, within = np.zeros(self.shape, dtype), steps[:, 0] - self.firsts
        (rows,) = ((within >= 0) & (within < self.counts)).nonzero()
        flags[rows, (self.leads + within)[rows]] = 1
        return self.padded(flags, fill) if fill else flags

    @np.errstate(over="ignore")
    def _runs(self, column: Column, starts: Indices, fill: Any, dtype: Any) -> Array:
        shape, n_cells = (*self.shape, *column.row_shape), len(starts) * self.width
        least = _SLICE_BYTES if isinstance(column, ArrayColumn) else _READ_BYTES
        if not self.repeats and self._n_real * column.row_bytes >= len(starts) * least:
            out, order = _filled(shape, fill, dtype), np.argsort(starts)  # in file order, a block is decoded once
            for b, start, count, lead in np.stack(
                [order, starts[order], self.counts[order], self.leads[order]], 1
            ).tolist():
                out[b, lead : lead + count] = column.read(start, start + count)
            return out
        if self._is_dense or self.repeats:
            return self.padded(self._every_cell(column, starts).astype(dtype, copy=False).reshape(shape), fill)
        out = _filled((n_cells, *column.row_shape), fill, dtype)
        rows = self._real_rows if starts is self.starts else expand_runs(starts, self.counts)
        _put_rows(out, self._real_cells, column.take(rows).astype(dtype, copy=False))
        return out.reshape(shape)

    def _every_cell(self, column: Column, starts: Indices) -> Array:
        """Read a row of the column for each cell. Padding that does not repeat gets any row."""
        is_plain = type(column) is ArrayColumn and column.is_numeric and column.array.flags.c_contiguous
        if is_plain and column.row_bytes and len(starts) and not (self.repeats and self._n_real < self.real.size):
            firsts, n_places = starts - self.leads, len(column) - self.width + 1
            if firsts.view(np.uint64).max() < n_places:  # viewed as unsigned, a negative start fails too
                # View the array as overlapping items of `width` rows, so that each batch row is a single copy.
                item = np.dtype((np.void, self.width * column.row_bytes))
                spans: Array = np.ndarray(n_places, item, column.array, strides=(column.row_bytes,))  # type: ignore[attr-defined]
                return spans[firsts].view(column.dtype)
        return column.take((self.rows if starts is self.starts else self._from(starts)).ravel())

    def _from(self, starts: Indices) -> Indices:
        """Number each row's real cells from `starts`. Padding repeats the nearest number."""
        counted = (starts - self.leads)[:, None] + np.arange(self.width)
        if self.leads.any():
            np.maximum(counted, starts[:, None], out=counted)
        return np.minimum(counted, (starts + self.counts - 1)[:, None], out=counted)

    @cached_property
    def _real_rows(self) -> Indices:
        return expand_runs(self.starts, self.counts)

    @cached_property
    def _real_cells(self) -> Indices:
        return expand_runs(np.arange(len(self.counts)) * self.width + self.leads, self.counts)


def leading_padding(side: str, counts: Indices, width: int, natural: Any = 0) -> Indices:
    """Count the padded cells before each row's real cells. For side "both", that count is `natural`."""
    return width - counts if side == "left" else np.zeros_like(counts) + (natural if side == "both" else 0)


def _put_rows(out: Array, places: Indices, rows: Array) -> None:
    """Do `out[places] = rows`. NumPy is several times faster at that when it sees each row as a single item."""
    if out.ndim > 1 and out.size and rows.size and not out.dtype.hasobject and out.flags.c_contiguous:
        item = np.dtype((np.void, out[0].nbytes))
        out, rows = (array.reshape(len(array), -1).view(item).ravel() for array in (out, np.ascontiguousarray(rows)))
    out[places] = rows


def _filled(shape: tuple[int, ...], fill: Any, dtype: Any) -> Array:
    return np.zeros(shape, dtype) if fill == 0 else np.full(shape, fill, dtype)  # zeros are not written until used
