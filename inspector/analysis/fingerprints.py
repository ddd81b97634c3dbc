"""64-bit hashes of rows and episodes. Equal content gives an equal hash in every process, whatever its dtype."""

import hashlib
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Indices, expand_runs
from inspector.core.nested import Nested, leaves, map_leaves
from inspector.core.progress import track
from inspector.core.views import cast

Hashes: TypeAlias = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_PIECE_VALUES = 2**15  # hashed at a time, so that each pass over them stays in the processor's cache
_READ_BYTES = 4 * 2**20
_PACKED_FROM = 64  # rows of this many bytes are images, and are hashed eight pixels at a time


def episode_hashes(ds: Dataset, of_leaf: Callable[[Column], Hashes] | None = None) -> Hashes:
    """Hash each episode's observations, actions and rewards. Shape (E,).

    Floats are rounded to float32, because a copy that went through text or another dtype differs beyond that.
    """
    columns = [field for field in (ds.observations, ds.actions, ds.rewards) if field is not None]
    with np.errstate(over="ignore"):
        return run_hashes(combine(*(row_hashes(map_leaves(_as_float32, one), of_leaf) for one in columns)), ds.offsets)


def row_hashes(columns: Nested[Column], of_leaf: Callable[[Column], Hashes] | None = None) -> Hashes:
    """Hash each row, over all leaves. NaN equals NaN, and 1 equals 1.0 except in images of bytes. Shape (N,)."""
    ordered = (column for _, column in sorted(leaves(columns), key=lambda leaf: leaf[0]))
    return combine(*map(of_leaf or _column_hashes, ordered))


def run_hashes(hashes: Hashes, offsets: Indices) -> Hashes:
    """Hash each run of rows, in a way that depends on their order."""
    lengths = np.diff(offsets)
    if len(lengths) == 0:
        return np.zeros(0, np.uint64)
    return np.add.reduceat(combine(hashes, expand_runs(np.zeros_like(lengths), lengths).view(np.uint64)), offsets[:-1])


def combine(first: Hashes, *others: Hashes) -> Hashes:
    """Combine several hashes into one, element by element, in a way that depends on their order."""
    for other in others:
        first = first * _ODD
        first += other
        _mix_bits(first)
    return first


def first_equal(hashes: Hashes) -> Indices:
    """Find, for each hash, the index of its first occurrence."""
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts[groups]


def frequencies(hashes: Hashes) -> Indices:
    """Count how often each hash occurs. The result has one count per input hash."""
    _, groups, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[groups]


def _as_float32(column: Column) -> Column:
    return cast(column, np.float32) if column.dtype.kind == "f" and column.dtype.itemsize > 4 else column


def _column_hashes(column: Column) -> Hashes:
    out = np.zeros(len(column), np.uint64)
    width = int(np.prod(column.row_shape))
    weights = _mix_bits(_mix_bits(np.arange(1, 2 * width + 1, dtype=np.uint64))) | np.uint64(1)
    size = max(1, _PIECE_VALUES // max(1, width // 8 if column.dtype == np.uint8 else width))
    n_reads = column.nbytes // _READ_BYTES + 1
    for start, chunk in track(column.chunks(_READ_BYTES), "Hashing rows", n_reads):
        for at in range(0, len(chunk), size):
            piece = chunk[at : at + size]
            words = _mix_bits(_words(piece.reshape(len(piece), width)))
            out[start + at : start + at + len(piece)] = np.einsum("ij,j->i", words, weights[: words.shape[1]])
    return out


def _words(rows: Array) -> Hashes:
    """Convert each row to 64-bit words in a new array, so that equal numbers of any dtype give equal words."""
    if rows.dtype == np.uint8 and rows.shape[1] >= _PACKED_FROM:
        padded = np.zeros((len(rows), -(-rows.shape[1] // 8) * 8), np.uint8)
        padded[:, : rows.shape[1]] = rows
        return padded.view("<u8")
    if rows.dtype.kind not in "biuf":
        texts = list(map(str, rows.ravel().tolist()))
        digests = {text: _digest(text) for text in set(texts)}
        return np.fromiter(map(digests.__getitem__, texts), np.uint64, len(texts)).reshape(rows.shape)
    with np.errstate(invalid="ignore"):
        values = np.add(rows, 0.0, dtype=np.float64)  # adding zero turns -0.0 into 0.0
        if rows.dtype.kind == "f":
            np.copyto(values, np.nan, where=np.isnan(values))
        elif rows.dtype.itemsize == 8:  # what a float cannot hold of an integer above 2**53
            return values.view(np.uint64) + _mix_bits((rows - values.astype(rows.dtype)).astype(np.uint64))
    return values.view(np.uint64)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), "little")


def _mix_bits(words: Hashes) -> Hashes:
    """Mix the bits of each word, in place."""
    words *= _ODD
    words ^= words >> _HALF
    return words
