"""One episode, how it ended, and where it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from inspector.core.column import Column
from inspector.core.indices import Array, Indices, as_indices
from inspector.core.nested import Nested, map_leaves


class End(StrEnum):
    TERMINATED = "terminated"
    TRUNCATED = "truncated"
    OPEN = "open"  # the recording stopped
    UNKNOWN = "unknown"  # it ended, and the reason was not stored

    @property
    def code(self) -> int:
        """Its number in arrays of ends, which is its position in ENDS."""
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
        """One Origin, or the Origins of a slice, indices or a mask."""
        i = as_indices(index, len(self), "episode")
        if i.ndim:
            return Origins(self.sources, self.source_numbers[i], self.episodes[i], self.rows[i])
        return Origin(self.sources[self.source_numbers[i]], int(self.episodes[i]), int(self.rows[i]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


class StepColumns(NamedTuple):
    observations: Nested[Column]
    actions: Any  # Nested[Column], or None
    rewards: Column | None
    extras: dict[str, Nested[Column]]


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """T steps. Each field is read when it is first used."""

    number: int
    end: End
    complete: bool
    origin: Origin
    _rows: range
    _columns: StepColumns
    _finals: Nested[Column] | None

    @cached_property
    def observations(self) -> Any:
        """An array of T rows, or nested dicts of them."""
        return map_leaves(self._read, self._columns.observations)

    @cached_property
    def actions(self) -> Any:
        return None if self._columns.actions is None else map_leaves(self._read, self._columns.actions)

    @cached_property
    def rewards(self) -> Array | None:
        return None if self._columns.rewards is None else self._read(self._columns.rewards)

    @cached_property
    def extras(self) -> dict[str, Any]:
        return {name: map_leaves(self._read, extra) for name, extra in self._columns.extras.items()}

    @cached_property
    def final_observation(self) -> Any:
        """The observation after the last action, or None where the source does not hold it."""
        return None if self._finals is None else map_leaves(self._read_final, self._finals)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"Episode({self.number}, {len(self):,} steps, {self.end})"

    def _read(self, column: Column) -> Array:
        return column.read(self._rows.start, self._rows.stop)

    def _read_final(self, column: Column) -> Any:
        return column[self.number]
