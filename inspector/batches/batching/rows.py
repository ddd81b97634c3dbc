"""Rows that are gathered only when they are asked for."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from inspector.batches.batching.batch import Batch, require_room
from inspector.batches.batching.options import require_count
from inspector.core.column import CHUNK_BYTES
from inspector.core.dataset import Dataset
from inspector.core.errors import OptionError, OutOfRangeError
from inspector.core.indices import Indices, as_indices, offsets_of, run_of


class LazyRows(ABC):
    """Numbered by episode, then step: episode e has a row at each of its first `counts[e]` steps."""

    noun: str  # what one row is called
    advice = "Take fewer rows at a time."  # when a batch would be too large
    row_bytes: int  # about what one row takes

    def __init__(self, ds: Dataset, counts: Indices) -> None:
        self.ds, self.counts = ds, counts
        self._offsets = offsets_of(counts)

    @abstractmethod
    def _gather(self, episodes: Indices, steps: Indices) -> Batch: ...

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __getitem__(self, index: Any) -> Batch:
        """A batch for a slice, indices or a mask. For one integer, that row without a batch axis."""
        if isinstance(index, slice):
            require_room(len(range(*index.indices(len(self)))), self.row_bytes, self.advice)
        rows = as_indices(index, len(self), self.noun)
        batch = self._batch(*self._locate(rows.ravel()))
        return batch if rows.ndim else batch.row(0)

    def __getitems__(self, indices: list[int]) -> list[Batch]:
        """What a plain DataLoader calls, where it exists, instead of one lookup per row."""
        batch = self[indices]
        return [batch.row(i) for i in range(len(indices))]

    def places(self, index: Any = slice(None)) -> Indices:
        """The (episode, step) of these rows. Shape (B, 2)."""
        return np.stack(self._locate(as_indices(index, len(self), self.noun).ravel()), axis=1)

    def sample(self, batch_size: int, seed: Any = None) -> Batch:
        """Rows drawn uniformly, with replacement. Without a seed, each call is a fresh draw."""
        require_count("batch_size", batch_size, least=0)
        require_room(int(batch_size), self.row_bytes, self.advice)
        self._require_rows()
        return self._gather(*self._locate(_draw(len(self), int(batch_size), seed)))

    def chunks(self, max_bytes: int = CHUNK_BYTES) -> Iterator[tuple[Indices, Batch]]:
        """All rows in order as (places, batch), a bounded piece at a time. Without rows, one empty batch."""
        size = max(1, max_bytes // max(1, self.row_bytes))
        for start in range(0, max(1, len(self)), size):
            places = self._locate(np.arange(start, min(start + size, len(self))))
            yield np.stack(places, axis=1), self._batch(*places)

    def loader(self, batch_size: int = 256, shuffle: bool = True, *, drop_last: bool = False, **options: Any) -> Any:
        """A DataLoader of tensors that gathers once per batch. Other options, such as `num_workers`, go to it."""
        from inspector.batches.batching.loader import batch_loader

        require_count("batch_size", batch_size)
        self._require_rows()
        return batch_loader(self, batch_size, shuffle, drop_last, options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows)"

    def _batch(self, episodes: Indices, steps: Indices) -> Batch:
        require_room(max(1, len(episodes)), self.row_bytes, self.advice)
        return self._gather(episodes, steps)

    def _locate(self, rows: Indices) -> tuple[Indices, Indices]:
        episodes = run_of(self._offsets, rows)
        return episodes, rows - self._offsets[episodes]

    def _require_rows(self) -> None:
        if not len(self):
            raise OutOfRangeError(
                f"There is no {self.noun} to draw from {self.ds.n_episodes:,} episodes of {self.ds.n_steps:,} steps. "
                "Select more episodes, or choose another `preset`."
            )


def _draw(size: int, count: int, seed: Any) -> Indices:
    if seed is None:  # seeding a generator takes longer than this, and one that is kept would repeat in forked workers
        return (np.frombuffer(os.urandom(8 * count), np.uint64) % size).view(np.int64)
    if not isinstance(seed, np.random.Generator):
        require_count("seed", seed, least=0)
    return np.random.default_rng(seed).integers(size, size=count)


def checked_places(ds: Dataset, episodes: Any, steps: Any) -> tuple[Indices, Indices]:
    """Episodes and steps as equally long arrays. Negative numbers count from the end."""
    chosen, wanted = as_indices(episodes, ds.n_episodes, "episode"), np.asarray(steps)
    if wanted.size and wanted.dtype.kind not in "iu":
        raise OutOfRangeError("Choose each step by a whole number.")
    try:
        chosen, wanted = (array.ravel() for array in np.broadcast_arrays(chosen, wanted.astype(np.int64)))
    except ValueError as error:
        raise OptionError(f"There are {chosen.size:,} episodes for {wanted.size:,} steps. Give one each.") from error
    lengths = ds.lengths[chosen]
    if len(outside := np.flatnonzero((wanted >= lengths) | (wanted < -lengths))):
        i = outside[0]
        raise OutOfRangeError(f"Episode {chosen[i]:,} has no step {wanted[i]:,}. Choose from 0 to {lengths[i] - 1:,}.")
    return chosen, wanted % lengths
