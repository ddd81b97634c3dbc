"""Find stored columns that contradict the episodes. They show defects, so an export keeps them or reports the loss."""

from collections.abc import Collection
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from inspector.core.column import CHUNK_BYTES, Column
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.indices import Array, Indices, Mask, run_of
from inspector.core.nested import leaves
from inspector.core.progress import track
from inspector.exports.positions import StepNumbers

# Cached, because the comparison reads every observation and the app plans the export again at each click.
_cache: WeakKeyDictionary[Dataset, tuple[str, ...]] = WeakKeyDictionary()

INCONSISTENCIES = {
    "next_observations": "stored next observations that differ from the following row",
    "terminated": "stored terminated flags that differ from the episodes' ends",
    "truncated": "stored truncated flags that differ from the episodes' ends",
    "done": "stored done flags inside episodes",
    "step": "a stored step counter that differs from the steps' positions",
}


def inconsistent_columns(ds: Dataset) -> dict[str, Any]:
    """Return the columns of `ds.stored` that cannot be recomputed from the episodes."""
    stored = ds.stored.present()
    if ds not in _cache:
        _cache[ds] = tuple(name for name, value in stored.items() if _differs(ds, name, value))
    return {name: stored[name] for name in _cache[ds]}


def set_inconsistent_columns(ds: Dataset, names: Collection[str]) -> None:
    """Fix the result of `inconsistent_columns(ds)`, so that all shards of one export get the same columns."""
    _cache[ds] = tuple(name for name in ds.stored.present() if name in names)


def equal_cells(a: Array, b: Array) -> Mask:
    """Compare two arrays elementwise, with NaN equal to NaN."""
    same = a == b
    return same if same.all() else same | ((a != a) & (b != b))


def _differs(ds: Dataset, name: str, stored: Any) -> bool:
    if name == "next_observations":
        following = dict(leaves(stored))
        return any(_next_differs(column, following[key], ds.offsets) for key, column in leaves(ds.observations))
    if name == "step":
        steps, first = StepNumbers(ds.offsets), int(np.array_equal(stored[:1], [1]))
        return not all(np.array_equal(rows, steps[at : at + len(rows)] + first) for at, rows in stored.chunks())
    flagged, lasts = np.flatnonzero(stored[:]), ds.offsets[1:] - 1
    if name == "done":
        return not np.isin(flagged, lasts).all()
    # Gymnasium sets both flags on a termination at the time limit, which loses nothing.
    allowed = ds.ended(End(name)) | ds.ended(End.TERMINATED)
    return not np.isin(flagged, lasts[allowed]).all()


def _next_differs(observations: Column, following: Column, offsets: Indices) -> bool:
    """Tell whether any next observation differs from the following row of the same episode."""
    size = max(1, CHUNK_BYTES // 4 // max(1, observations.row_bytes))
    for start in track(range(0, len(observations) - 1, size), "Comparing next observations"):
        stop = min(start + size, len(observations) - 1)
        same = equal_cells(following.read(start, stop), observations.read(start + 1, stop + 1))
        later_rows = start + 1 + np.flatnonzero(~same.reshape(stop - start, -1).all(axis=1))
        if (offsets[run_of(offsets, later_rows)] != later_rows).any():
            return True
    return False
