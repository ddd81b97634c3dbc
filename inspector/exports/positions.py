"""Columns that are computed from the episode offsets on demand, and so take no memory."""

import numpy as np

from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Indices, Mask, run_of


class EpisodeNumbers(Column):
    direct = True

    def __init__(self, offsets: Indices) -> None:
        super().__init__((offsets[-1],), np.int64)
        self.offsets = offsets

    def read(self, start: int, stop: int) -> Array:
        first, last = int(run_of(self.offsets, start)), int(np.searchsorted(self.offsets, stop))
        return np.repeat(np.arange(first, last), np.diff(self.offsets[first : last + 1].clip(start, stop)))

    def take(self, rows: Indices) -> Array:
        return run_of(self.offsets, rows)


class StepNumbers(EpisodeNumbers):
    def read(self, start: int, stop: int) -> Array:
        return np.arange(start, stop) - self.offsets[super().read(start, stop)]

    def take(self, rows: Indices) -> Array:
        return rows - self.offsets[super().take(rows)]


class LastStepFlags(Column):
    """A bool column that is True on the last step of each episode that the mask `episodes` selects."""

    direct = True

    def __init__(self, ds: Dataset, episodes: Mask) -> None:
        super().__init__((ds.n_steps,), bool)
        self.rows = ds.offsets[1:][episodes] - 1

    def read(self, start: int, stop: int) -> Array:
        flags = np.zeros(stop - start, bool)
        flags[self.rows[slice(*np.searchsorted(self.rows, [start, stop]))] - start] = True
        return flags

    def take(self, rows: Indices) -> Array:
        return np.isin(rows, self.rows)
