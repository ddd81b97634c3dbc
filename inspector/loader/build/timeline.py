"""The stored cells that are steps, in time order."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inspector.containers.folders import natural_key
from inspector.core.column import Column
from inspector.core.indices import Array, Indices, Mask, offsets_of
from inspector.core.views import Rows, Runs

# From this mean length on, runs take less memory than an index of rows, and are read as slices.
_RUN_ROWS = 8


def _no_steps() -> Indices:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Timeline:
    """Step i is cell `rows[i]`. A stretch is the steps between two stops. `stops` and `late` count steps, not cells."""

    n: int
    rows: Indices | None = None  # None: every cell, as stored
    stops: Indices = field(default_factory=_no_steps)  # no episode goes on from the step before these
    late: Indices = field(default_factory=_no_steps)  # episodes that begin here may lack their start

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
        """Put a value for each cell into time order."""
        return values if self.rows is None else values[self.rows]

    def view(self, column: Column) -> Column:
        """Put a column with a row for each cell into time order, without reading it."""
        if self.rows is None:
            return column
        return Rows(column, self.rows) if self._runs is None else Runs(column, *self._runs)

    def keep(self, kept: Mask) -> "Timeline":
        if kept.all():
            return self
        before = offsets_of(kept)
        return Timeline(int(before[-1]), self.cells(np.flatnonzero(kept)), before[self.stops], before[self.late])

    def reordered(self, order: Indices, stops: Indices, late: Indices | None = None) -> "Timeline":
        rows = self.rows if np.all(order[1:] > order[:-1]) else self.cells(order)
        return Timeline(self.n, rows, stops, _no_steps() if late is None else late)

    def with_stops(self, stops: Indices, late: Indices | None = None) -> "Timeline":
        late = self.late if late is None else np.concatenate([self.late, late])
        return Timeline(self.n, self.rows, np.concatenate([self.stops, stops]), late)

    @cached_property
    def _runs(self) -> tuple[Indices, Indices] | None:
        if self.rows is None or not self.n:
            return None
        breaks = np.flatnonzero(np.diff(self.rows) != 1) + 1
        if len(breaks) * _RUN_ROWS > self.n:
            return None
        offsets = np.concatenate([[0], breaks, [self.n]])
        return self.rows[offsets[:-1]], offsets


def changes(*columns: Array) -> Mask:
    """Mark the first row, and the rows where any column differs from the row before."""
    marks = np.ones(len(columns[0]), bool)
    marks[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return marks


def ranks(values: Array) -> Indices:
    """Give each value's place among the distinct values. Text is in natural order."""
    if values.dtype.kind != "O":
        return np.unique(values, return_inverse=True)[1]
    distinct, which = np.unique(values.astype(str), return_inverse=True)
    return np.argsort(sorted(range(len(distinct)), key=lambda number: natural_key(distinct[number])))[which]
