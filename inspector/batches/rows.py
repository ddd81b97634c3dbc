"""Rows that are gathered only when they are asked for."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.batches.batch import Batch, require_room
from inspector.batches.options import require_count
from inspector.batches.presets import Options
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorWarning, OptionError, OutOfRangeError
from inspector.core.indices import Indices, as_indices, offsets_of, run_of


class LazyRows(ABC):
    """The base of padded rows, windows and transitions. Rows are numbered by episode, and episode e has `counts[e]`."""

    noun: str  # what one row is called
    advice = "Take fewer rows at a time."  # when a batch would be too large
    row_bytes: int  # about what one row takes
    options: Options
    notes: Sequence[str] = ()  # warnings about rows that may not be what the user meant

    def __init__(self, ds: Dataset, counts: Indices) -> None:
        self.ds, self.counts = ds, counts
        self._offsets = offsets_of(counts)

    @abstractmethod
    def _gather(self, numbers: Indices) -> Batch: ...

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __getitem__(self, index: Any) -> Batch:
        """Gather a batch for a slice, indices or a mask. One integer gives that row, without a batch axis."""
        if isinstance(index, slice):
            self._require_room(len(range(*index.indices(len(self)))))
        numbers = as_indices(index, len(self), self.noun)
        self._require_room(numbers.size)
        batch = self._gather(numbers.ravel())
        return batch if numbers.ndim else batch.row(0)

    def __getitems__(self, indices: list[int]) -> list[Batch]:
        """Gather once for a plain DataLoader, which calls this instead of looking up each row."""
        batch = self[indices]
        return [batch.row(i) for i in range(len(indices))]

    def places(self, index: Any = slice(None)) -> Indices:
        """Find the step that names each of these rows: a window's anchor, or a transition's first step.

        Args:
            index: A row's number, a slice, indices or a mask. By default all rows.

        Returns:
            An array of shape (B, 2) of (episode, step).

        Example:
            >>> inspector.windows(ds).places([0, 1]).tolist()
            [[0, 0], [0, 1]]
        """
        return np.stack(self._locate(as_indices(index, len(self), self.noun).ravel()), axis=1)

    def sample(self, batch_size: int, seed: Any = None) -> Batch:
        """Draw rows uniformly, with replacement.

        Args:
            batch_size: The number of rows, B.
            seed: A whole number or a NumPy generator. Without one, each call is a fresh draw.

        Returns:
            A dict of arrays of shape (B, ...).

        Example:
            >>> inspector.transitions(ds).sample(32, seed=0)["reward"].shape
            (32,)
        """
        require_count("batch_size", batch_size, least=0)
        self._require_room(int(batch_size))
        self._require_rows()
        return self._gather(_draw(len(self), int(batch_size), seed))

    def loader(self, batch_size: int = 256, shuffle: bool = True, *, drop_last: bool = False, **options: Any) -> Any:
        """Make a DataLoader that gathers once per batch, and gives every row once an epoch.

        Args:
            batch_size: The number of rows, B.
            shuffle: Whether each epoch has a new order.
            drop_last: Whether to leave out a last batch that is smaller.
            **options: Those of a DataLoader, such as `num_workers`.

        Returns:
            A DataLoader of dicts of tensors of shape (B, ...).

        Example:
            >>> batch = next(iter(inspector.windows(ds, 20).loader(batch_size=32)))
            >>> batch["observations"].shape
            torch.Size([32, 20, 8])
        """
        from inspector.batches.dataloader import batch_loader

        require_count("batch_size", batch_size)
        self._require_rows()
        return batch_loader(self, batch_size, shuffle, drop_last, options)

    def warn(self) -> None:
        """Show the notes to the caller of the public function that calls this."""
        for note in self.notes:
            warnings.warn(note, InspectorWarning, stacklevel=3)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows)"

    def _locate(self, numbers: Indices) -> tuple[Indices, Indices]:
        episodes = run_of(self._offsets, numbers)
        return episodes, numbers - self._offsets[episodes]

    def _require_room(self, n_rows: int) -> None:
        require_room(max(1, n_rows), self.row_bytes, self.advice)

    def _require_rows(self) -> None:
        if not len(self):
            raise OutOfRangeError(
                f"There is no {self.noun} to draw from {self.ds.n_episodes:,} episodes of {self.ds.n_steps:,} steps. "
                "Select more episodes, or choose another `preset`."
            )


def _draw(size: int, count: int, seed: Any) -> Indices:
    if seed is None:  # seeding a generator is slower, and a stored one would repeat in forked workers
        return (np.frombuffer(os.urandom(8 * count), np.uint64) % size).view(np.int64)
    if not isinstance(seed, np.random.Generator):
        require_count("seed", seed, least=0)
    return np.random.default_rng(seed).integers(size, size=count)


def checked_places(lengths: Indices, episodes: Any, steps: Any) -> tuple[Indices, Indices]:
    """Validate episodes and steps, and broadcast them to one length. Negative numbers count from the end."""
    chosen, wanted = as_indices(episodes, len(lengths), "episode"), np.asarray(steps)
    if wanted.size and wanted.dtype.kind not in "iu":
        raise OutOfRangeError("Choose each step by a whole number.")
    try:
        chosen, wanted = (array.ravel() for array in np.broadcast_arrays(chosen, wanted.astype(np.int64)))
    except ValueError as error:
        raise OptionError(f"There are {chosen.size:,} episodes for {wanted.size:,} steps. Give one each.") from error
    lengths = lengths[chosen]
    if len(outside := np.flatnonzero((wanted >= lengths) | (wanted < -lengths))):
        i = outside[0]
        raise OutOfRangeError(f"Episode {chosen[i]:,} has no step {wanted[i]:,}. Choose from 0 to {lengths[i] - 1:,}.")
    return chosen, wanted % lengths
