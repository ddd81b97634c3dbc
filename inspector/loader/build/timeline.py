"""The stored cells that are steps, in time order."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inspector.containers.folders import natural_key
from inspector.core.column import Column
from inspector.core.indices import Array, Indices, Mask, offsets_of
from inspector.core.views import Rows, Runs

# If runs of consecutive cells average this length, slices are smaller and faster than an index of rows.
_RUN_ROWS = 8


def _no_steps() -> Indices:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The cells that are steps, in time order: step i is cell `rows[i]`. `stops` and `late_starts` index steps."""

    n: int
    rows: Indices | None = None  # None: every cell, as stored
    stops: Indices = field(default_factory=_no_steps)  # steps that never continue the previous step's episode
    late_starts: Indices = field(default_factory=_no_steps)  # episodes that begin here may lack their start

    @cached_property
    def bounds(self) -> Indices:
        """The offsets of the stretches."""
        values = np.sort(np.concatenate([[0, self.n], self.stops]), kind="stable")  # np.unique hashes, far slower
        return values[np.diff(values, prepend=-1) > 0]

    def stretches(self) -> Indices:
        """Give the number of each step's stretch."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def positions(self) -> Indices:
        """Give each step's position in its stretch."""
        return np.arange(self.n) - np.repeat(self.bounds[:-1], np.diff(self.bounds))

    def cells(self, steps: Indices) -> Indices:
        return steps if self.rows is None else self.rows[steps]

    def arranged(self, values: Array) -> Array:
        """Reorder an array with one row per cell into time order."""
        return values if self.rows is None else values[self.rows]

    def view(self, column: Column) -> Column:
        """Put a column with a row for each cell into time order, without reading it."""
        if self.rows is None:
            return column
        return Rows(column, self.rows) if self._runs is None else Runs(column, *self._runs)

    def keep(self, kept: Mask) -> "Timeline":
        """Keep only the steps in the mask, and renumber the stops to match."""
        if kept.all():
            return self
        before = offsets_of(kept)
        return Timeline(int(before[-1]), self.cells(np.flatnonzero(kept)), before[self.stops], before[self.late_starts])

    def reordered(self, order: Indices, stops: Indices, late_starts: Indices | None = None) -> "Timeline":
        rows = self.rows if np.all(order[1:] > order[:-1]) else self.cells(order)
        return Timeline(self.n, rows, stops, _no_steps() if late_starts is None else late_starts)

    def with_stops(self, stops: Indices, late_starts: Indices | None = None) -> "Timeline":
        late_starts = self.late_starts if late_starts is None else np.concatenate([self.late_starts, late_starts])
        return Timeline(self.n, self.rows, np.concatenate([self.stops, stops]), late_starts)

    @cached_property
    def _runs(self) -> tuple[Indices, Indices] | None:
        """The starts and offsets of the runs of consecutive cells, or None if the runs are too short to pay off."""
        if self.rows is None or not self.n:
            return None
        breaks = np.flatnonzero(np.diff(self.rows) != 1) + 1
        if len(breaks) * _RUN_ROWS > self.n:
            return None
        offsets = np.concatenate([[0], breaks, [self.n]])
        return self.rows[offsets[:-1]], offsets


def changes(*columns: Array) -> Mask:
    """Mark the first row, and the rows where any column differs from the row before."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return changed


def ranks(values: Array) -> Indices:
    """Number the distinct values in sorted order, and return each value's number. Text sorts `ep_9` before `ep_10`."""
    if values.dtype.kind != "O":
        return np.unique(values, return_inverse=True)[1]
    distinct, which = np.unique(values.astype(str), return_inverse=True)
    return np.argsort(sorted(range(len(distinct)), key=lambda number: natural_key(distinct[number])))[which]
