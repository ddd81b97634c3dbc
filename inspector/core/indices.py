"""Index arithmetic on runs: ranges of consecutive rows, such as episodes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.core.errors import OutOfRangeError

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


def offsets_of(lengths: Any) -> Indices:
    """Compute where runs of these lengths start when laid end to end, and their total. Shape (R + 1,)."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def expand_runs(starts: Indices, lengths: Indices) -> Indices:
    """List the rows start..start+length-1 of every run, end to end."""
    offsets = offsets_of(lengths)
    rows = (starts - offsets[:-1]).repeat(lengths)
    rows += np.arange(offsets[-1])
    return rows


def evenly_spaced(n: int, count: int) -> list[int]:
    """Choose up to `count` positions from the first to the last of n."""
    return sorted(set(np.linspace(0, n - 1, min(n, count)).astype(int).tolist()))


def run_of(offsets: Indices, rows: Any) -> Indices:
    """Find the run that holds each row."""
    return offsets.searchsorted(rows, side="right") - 1


def as_indices(index: Any, size: int, what: str) -> Indices:
    """Turn a slice, a boolean mask or integers (negative from the end) into checked positions in 0..size-1."""
    if isinstance(index, slice):
        return np.arange(*index.indices(size), dtype=np.int64)
    array = np.asarray(index)
    if array.dtype == bool:
        if array.shape != (size,):
            raise OutOfRangeError(f"A mask needs one entry per {what} ({size:,}), but has shape {array.shape}.")
        return np.flatnonzero(array)
    if array.size == 0:
        return array.astype(np.int64)
    if array.dtype.kind not in "iu":
        raise OutOfRangeError(f"Choose each {what} by a whole number, or use a slice or a boolean mask.")
    low, high = int(array.min()), int(array.max())
    if low < -size or high >= size:
        known = f"Choose from 0 to {size - 1:,}." if size else "There are none."
        raise OutOfRangeError(f"There is no {what} {high if high >= size else low:,}. {known}")
    array = array.astype(np.int64, copy=False)
    return np.where(array < 0, array + size, array) if low < 0 else array
