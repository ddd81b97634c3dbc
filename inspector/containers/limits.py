"""Limits on what a file may ask for. Each lies above what real datasets need; docs/limits.md states them."""

import math
import os
from functools import cache

from inspector.core.errors import LimitError

MAX_DEPTH = 64  # levels of folders, groups or objects; a pickled agent with its wrappers reaches about 20
MAX_LAYERS = 4  # archives and compression inside one another; a zip of gzipped npz files has 3
MAX_FIELDS = 100_000  # columns of one table; a flattened 84 x 84 x 4 frame and its successor take 56,448
MAX_ENTRIES = 5_000_000  # files in one folder or archive, or members of one group: one for each episode
MAX_PIXELS = 2**26  # of one image or video frame; 8K video has half as many

# Empty buffers and sparse rewards compress as well as a zip bomb, so up to this size any ratio is allowed.
FREE_BYTES = 2**30
MAX_EXPANSION = 200  # unpacked bytes per stored byte, above FREE_BYTES; Atari frames reach about 100
# Loading holds a few 8-byte numbers for each row, however narrow the stored column is.
FREE_ROWS = 50_000_000
# An array that is only streamed costs time but no memory. A million unwritten stacks of Atari frames are 28 GB.
FREE_STREAMED_BYTES = 2**36
# Parsed text takes several times its size in memory.
FREE_TEXT_BYTES = 2**28
# Per-object work is measured in simple pickle instructions. This many take about a second.
FREE_INSTRUCTIONS = 3_000_000
MAX_INSTRUCTIONS_PER_BYTE = 80
# Values in a pickle. A shared value counts at each use, and an array counts once per VALUE_BYTES.
FREE_VALUES = 20_000_000
VALUE_BYTES = 64


def require_depth(depth: int, name: str) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(f"{name} is nested more than {MAX_DEPTH} levels deep, which is the limit. Nest it less.")


def require_fields(count: int, name: str) -> None:
    if count > MAX_FIELDS:
        raise LimitError(f"{name} has {count:,} fields, and the limit is {MAX_FIELDS:,}. Store vectors as arrays.")


def require_entries(count: int, name: str) -> None:
    if count > MAX_ENTRIES:
        raise LimitError(f"{name} has {count:,} entries, and the limit is {MAX_ENTRIES:,}. Split it into several.")


def require_pixels(count: int, name: str) -> None:
    if count > MAX_PIXELS:
        raise LimitError(f"{name} has an image of {count:,} pixels, and the limit is {MAX_PIXELS:,}. Scale it down.")


def allowance(stored: int) -> int:
    """Return the most bytes that `stored` compressed bytes may unpack to in one piece."""
    return max(FREE_BYTES, MAX_EXPANSION * stored)


def require_expansion(nbytes: int, stored: int, name: str) -> None:
    if nbytes > allowance(stored):
        raise LimitError(
            f"{name} stores {size_text(stored)} but unpacks to {size_text(nbytes)}, past the limit of "
            f"{size_text(allowance(stored))} for that size. If the data is real, save it without compression."
        )


def require_memory(nbytes: int, name: str, stored: int | None = None) -> None:
    """Raise LimitError if `nbytes` exceeds the machine's memory, or is implausible for `stored` bytes on disk."""
    if stored is not None:
        require_expansion(nbytes, stored, name)
    if nbytes > _memory():
        raise LimitError(
            f"{name} needs {size_text(nbytes)} of memory at once, and this machine has {size_text(_memory())}. "
            "Read a part of it, or save it as HDF5, npy or Parquet, which are read piece by piece."
        )


def require_plausible(shape: tuple[int, ...], itemsize: int, stored: int, name: str) -> None:
    """Raise LimitError if a lazy array declares a shape far too large for its `stored` bytes on disk."""
    row_bytes = math.prod(shape[1:]) * itemsize
    rows = shape[0] if shape else 1
    backed = MAX_EXPANSION * stored
    if (
        rows > max(FREE_ROWS, backed // 8)
        or row_bytes > allowance(stored)
        or rows * row_bytes > max(FREE_STREAMED_BYTES, backed)
    ):
        raise LimitError(
            f"{name} declares shape {shape}, or {size_text(rows * row_bytes)}, but stores only {size_text(stored)}, "
            "which is past the limit. If the data is real, save only the rows that were written."
        )


def require_instructions(count: int, stored: int, name: str) -> None:
    if count > max(FREE_INSTRUCTIONS, MAX_INSTRUCTIONS_PER_BYTE * stored):
        raise LimitError(
            f"{name} unpacks to far more objects than its size accounts for, which is past the limit. "
            "If the data is real, save it as arrays, or without compression."
        )


def require_values(repeated: int, distinct: int, name: str) -> None:
    if repeated > max(FREE_VALUES, MAX_EXPANSION * distinct):
        raise LimitError(
            f"{name} refers to the same few objects so often that expanding them is past the limit. "
            "If every step holds the same array, store a copy of it at each step."
        )


def size_text(nbytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if nbytes < 1024:
            return f"{nbytes:.4g} {unit}"
        nbytes /= 1024
    return f"{nbytes:,.0f} TiB"


@cache
def _memory() -> float:
    if not hasattr(os, "sysconf"):  # Windows refuses an allocation that cannot be met, which is reported too
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
