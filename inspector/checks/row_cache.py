"""Copies of what the checks read again and again, where going back to the source would be slow.

The fits take dozens of samples from all over a dataset, and in a compressed file each costs a pass over the whole.
"""

from collections.abc import Callable
from dataclasses import replace
from tempfile import TemporaryFile, gettempdir

import numpy as np

from inspector.core.column import CHUNK_BYTES, ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.errors import LimitError
from inspector.core.indices import Array, Indices
from inspector.core.nested import map_leaves
from inspector.core.progress import track

MEMORY_BYTES = 64 * 2**20  # more than this is kept in a temporary file
_NARROW_BYTES = 384  # a row up to this size takes no more room than its features


def decoded_once(ds: Dataset) -> Dataset:
    """Decode each large column of narrow rows once, instead of again for its ranges, its hashes and its features."""

    def kept(column: Column) -> Column:
        if column.direct or not column.is_numeric or column.row_bytes > _NARROW_BYTES or column.nbytes <= MEMORY_BYTES:
            return column
        return ArrayColumn(_all_rows(column, np.asarray))

    observations, actions = (
        map_leaves(kept, ds.observations),
        None if ds.actions is None else map_leaves(kept, ds.actions),
    )
    return replace(ds, observations=observations, actions=actions, stored=ds.stored.mapped(kept))


class Reduced:
    """`reduce(column[rows])`, of shape (K, width). With `keep`, all rows are reduced once, in order."""

    def __init__(self, column: Column, reduce: Callable[[Array], Array], keep: bool) -> None:
        self.column, self.reduce = column, reduce
        self._size = max(1, CHUNK_BYTES // max(1, column.row_bytes))
        self._kept = _all_rows(column, reduce) if keep and column.is_numeric and len(column) else None

    def __getitem__(self, rows: Indices) -> Array:
        if self._kept is not None:
            return self._kept.take(rows, axis=0)
        starts = range(0, max(1, len(rows)), self._size)
        return np.concatenate([self.reduce(self.column.take(rows[at : at + self._size])) for at in starts])


def _all_rows(column: Column, reduce: Callable[[Array], Array]) -> Array:
    first, n = reduce(column[:1]), len(column)
    pieces = (reduce(rows) for _, rows in track(column.chunks(), "Reading rows", column.nbytes // CHUNK_BYTES + 1))
    if n * first.nbytes <= MEMORY_BYTES:
        return np.concatenate(list(pieces))
    try:
        with TemporaryFile() as file:
            file.writelines(piece.astype(first.dtype, copy=False).tobytes() for piece in pieces)
            file.flush()
            return np.asarray(np.memmap(file, first.dtype, "r", shape=(n, *first.shape[1:])))
    except OSError as error:
        raise LimitError(
            f"The checks need {n * first.nbytes / 2**20:,.0f} MiB in {gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a disk with room."
        ) from error
