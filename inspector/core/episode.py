"""One episode, how it ended, and where it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from inspector.core.column import Column
from inspector.core.indices import Array, Indices, as_indices
from inspector.core.nested import Nested, map_leaves

if TYPE_CHECKING:
    from inspector.core.dataset import Dataset


class End(StrEnum):
    """How an episode ended. Each member equals its name as a lower-case string.

    Attributes:
        TERMINATED: It reached a terminal state, so no reward follows.
        TRUNCATED: It was cut off, as by a time limit, and could have gone on.
        OPEN: The recording stopped inside it.
        UNKNOWN: It ended, and the source does not say why.

    Example:
        >>> ds.episode(0).end == inspector.End.TERMINATED == "terminated"
        True
    """

    TERMINATED = "terminated"
    TRUNCATED = "truncated"
    OPEN = "open"
    UNKNOWN = "unknown"

    @property
    def code(self) -> int:
        """The end's integer code, which is its position in ENDS."""
        return list(End).index(self)


ENDS = np.array(list(End), dtype=object)


class Origin(NamedTuple):
    source: str
    episode: int  # its number in that source
    row: int  # the row there that holds its first step


@dataclass(frozen=True, eq=False)
class Origins(Sequence[Origin]):
    """The Origin of every episode, kept as arrays."""

    sources: tuple[str, ...]
    source_numbers: Indices  # (E,), positions in `sources`
    episodes: Indices  # (E,)
    rows: Indices  # (E,)

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, index: Any) -> Any:
        """Return one Origin for an integer, or Origins for a slice, indices or a mask."""
        i = as_indices(index, len(self), "episode")
        if i.ndim:
            return Origins(self.sources, self.source_numbers[i], self.episodes[i], self.rows[i])
        return Origin(self.sources[self.source_numbers[i]], int(self.episodes[i]), int(self.rows[i]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


class StepColumns(NamedTuple):
    observations: Nested[Column]
    actions: Nested[Column] | None
    rewards: Column | None
    extras: dict[str, Nested[Column]]


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """One episode of T steps, from `ds.episode(i)`. Each field is read when it is first used, and `len` gives T.

    Attributes:
        number: Its position in the dataset.
        end: How it ended, as an `End`.
        complete: False if it is still open, or may lack its start.
        origin: Its `source`, and its `episode` number and first `row` there.
        dataset: The dataset that it belongs to.

    Example:
        >>> episode = ds.episode(0)
        >>> episode.observations.shape == (len(episode), 8)
        True
    """

    number: int
    end: End
    complete: bool
    origin: Origin
    dataset: "Dataset"

    @cached_property
    def observations(self) -> Any:
        """An array of shape (T, ...), or nested dicts of such arrays."""
        return map_leaves(self._read, self.dataset.observations)

    @cached_property
    def actions(self) -> Any:
        """An array of shape (T, ...), nested dicts of such arrays, or None if the dataset has no actions."""
        return None if self.dataset.actions is None else map_leaves(self._read, self.dataset.actions)

    @cached_property
    def rewards(self) -> Array | None:
        """An array of shape (T,), or None if the dataset has no rewards."""
        return None if self.dataset.rewards is None else self._read(self.dataset.rewards)

    @cached_property
    def extras(self) -> dict[str, Any]:
        """The other fields by name, each of shape (T, ...)."""
        return {name: map_leaves(self._read, extra) for name, extra in self.dataset.extras.items()}

    @cached_property
    def final_observation(self) -> Any:
        """The observation after the last action, or None where the source does not hold it."""
        finals = self.dataset.final_observations if self.dataset.has_final[self.number] else None
        return None if finals is None else map_leaves(self._read_final, finals)

    def __len__(self) -> int:
        return int(self.dataset.lengths[self.number])

    def __repr__(self) -> str:
        return f"Episode({self.number}, {len(self):,} steps, {self.end})"

    def _read(self, column: Column) -> Array:
        return column.read(*self.dataset.offsets[self.number : self.number + 2].tolist())

    def _read_final(self, column: Column) -> Any:
        return column[self.number]
