"""The Dataset: flat per-step columns, and offsets that cut them into episodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.core.assumption import Assumption
from inspector.core.column import Column, RangeColumn
from inspector.core.cutting import Cuts
from inspector.core.episode import ENDS, End, Episode, Origin, Origins, StepColumns
from inspector.core.errors import InspectorError, OptionError, OutOfRangeError
from inspector.core.evidence import Metadata, Stored
from inspector.core.indices import Array, Indices, Mask, as_indices, offsets_of, run_of
from inspector.core.nested import Nested, leaves, map_leaves
from inspector.core.views import Rows, Runs

IN_MEMORY = "memory"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """N steps in E episodes. Get one from `inspector.load`, `from_arrays` or `from_episodes`."""

    observations: Nested[Column]  # N rows, like all columns but the final observations
    actions: Nested[Column]
    rewards: Column | None  # (N,)
    extras: dict[str, Nested[Column]]
    stored: Stored
    source_rows: Column  # (N,), each step's row in its source

    offsets: Indices  # (E + 1,); episode e is rows offsets[e]..offsets[e+1]-1, at least one
    end_codes: NDArray[np.uint8]  # (E,), positions in ENDS
    has_start: Mask  # (E,)
    final_observations: Nested[Column] | None  # E rows; filler where has_final is false
    has_final: Mask  # (E,)

    sources: tuple[str, ...]
    source_numbers: Indices  # (E,), positions in `sources`
    source_episodes: Indices  # (E,), each episode's number in its source
    source_paths: tuple[str, ...] = ()  # absolute, so that an export spares them from any working directory

    metadata: Metadata = field(default_factory=Metadata)
    assumptions: tuple[Any, ...] = ()  # an Assumption for each guess made while loading; plain text becomes one
    left_out: Mapping[str, str] = field(default_factory=dict)  # each field of the source that is not held -> why
    history: tuple[str, ...] = ()  # each selection, merge and repair since

    def __post_init__(self) -> None:
        for array in (self.offsets, self.end_codes, self.has_start, self.has_final):
            _read_only(array)
        notes = (note if isinstance(note, Assumption) else Assumption(note) for note in self.assumptions)
        object.__setattr__(self, "assumptions", tuple(dict.fromkeys(notes)))

    @classmethod
    def assemble(
        cls,
        columns: StepColumns,
        cuts: Cuts,
        *,
        final_observations: Nested[Column] | None = None,
        has_final: Mask | None = None,
        stored: Stored | None = None,
        source: str = IN_MEMORY,
        source_rows: Column | None = None,
    ) -> "Dataset":
        """One source's dataset from columns in time order. Final observations default to the stored next ones."""
        n_episodes, stored = len(cuts.end_codes), stored or Stored()
        if final_observations is None and stored.next_observations is not None:
            final_observations = rows_view(stored.next_observations, cuts.offsets[1:] - 1)
        return cls(
            **columns._asdict(),
            **cuts._asdict(),
            stored=stored,
            source_rows=RangeColumn(int(cuts.offsets[-1])) if source_rows is None else source_rows,
            final_observations=final_observations,
            has_final=np.full(n_episodes, final_observations is not None) if has_final is None else has_final,
            sources=(source,),
            source_numbers=np.zeros(n_episodes, np.int64),
            source_episodes=np.arange(n_episodes),
        )

    @staticmethod
    def from_arrays(
        *,
        observations: Any,
        actions: Any,
        rewards: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        next_observations: Any = None,
        extras: Mapping[str, Any] | None = None,
    ) -> "Dataset":
        """From arrays with one row per step, which are not copied. An episode ends at each flag."""
        from inspector.core.building import from_arrays

        return from_arrays(observations, actions, rewards, terminated, truncated, next_observations, extras)

    @staticmethod
    def from_episodes(episodes: Iterable[Mapping[str, Any] | Episode]) -> "Dataset":
        """From dicts of `observations` (T or T + 1 rows), `actions`, and perhaps `rewards`, `end` and `extras`."""
        from inspector.core.building import from_episodes

        return from_episodes(episodes)

    @property
    def n_steps(self) -> int:
        return int(self.offsets[-1])

    @property
    def n_episodes(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Indices:
        return _read_only(np.diff(self.offsets))

    @cached_property
    def ends(self) -> Array:
        """Each episode's End. Shape (E,)."""
        return _read_only(ENDS[self.end_codes])

    @cached_property
    def complete(self) -> Mask:
        """False for an episode that is open or may lack its start. Shape (E,)."""
        return _read_only(self.has_start & ~self.ended(End.OPEN))

    @cached_property
    def origins(self) -> Origins:
        return Origins(self.sources, self.source_numbers, self.source_episodes, self.source_rows[self.offsets[:-1]])

    @property
    def step_columns(self) -> StepColumns:
        return StepColumns(self.observations, self.actions, self.rewards, self.extras)

    def ended(self, end: End) -> Mask:
        return self.end_codes == end.code

    def require_rewards(self, purpose: str) -> Column:
        """The rewards, for a purpose that reads like "Computing returns"."""
        if self.rewards is None:
            raise InspectorError(
                f"{purpose} needs rewards, and this dataset has none. If the source holds them, name them in `fields`."
            )
        return self.rewards

    def named_columns(self, extras: bool = False) -> dict[str, Column]:
        """Every leaf by its name in tables: `observation`, `observation.KEY`, `action`, `reward`."""
        named = dict(leaves(self.observations, "observation"))
        if self.actions is not None:
            named |= leaves(self.actions, "action")
        if self.rewards is not None:
            named["reward"] = self.rewards
        for key, extra in self.extras.items() if extras else ():
            for name, column in leaves(extra, key):
                named[f"extras.{name}" if name in named else name] = column
        return named

    def places(self, rows: Indices) -> Indices:
        """The (episode, step) of each row. Shape (K, 2)."""
        episodes = run_of(self.offsets, rows)
        return np.stack([episodes, rows - self.offsets[episodes]], axis=-1).astype(np.int64, copy=False)

    def episode(self, i: int) -> Episode:
        if (chosen := as_indices(i, self.n_episodes, "episode")).ndim:
            raise OutOfRangeError("Choose one episode by its number. For several, use select.")
        i = int(chosen)
        rows = range(self.offsets[i], self.offsets[i + 1])
        source = self.sources[self.source_numbers[i]]
        origin = Origin(source, int(self.source_episodes[i]), int(self.source_rows[rows.start]))
        finals = self.final_observations if self.has_final[i] else None
        return Episode(i, ENDS[self.end_codes[i]], bool(self.complete[i]), origin, rows, self.step_columns, finals)

    def select(self, episodes: Any) -> "Dataset":
        """A view of these episodes, in this order: indices, a slice or a boolean mask."""
        chosen = as_indices(episodes, self.n_episodes, "episode").ravel()
        starts, offsets = self.offsets[chosen], offsets_of(self.lengths[chosen])
        return self._view(
            lambda column: Runs(column, starts, offsets),
            chosen,
            Cuts(offsets, self.end_codes[chosen], self.has_start[chosen]),
            None if self.final_observations is None else rows_view(self.final_observations, chosen),
            self.has_final[chosen],
            f"select: {len(chosen):,} of {self.n_episodes:,} episodes",
        )

    def regroup(
        self, rows: Indices | None, cuts: Cuts, final_observations: Nested[Column] | None, has_final: Mask, note: str
    ) -> "Dataset":
        """A view of these rows (None for all) cut into new episodes, each with the origin of its first step."""
        firsts = cuts.offsets[:-1] if rows is None else rows[cuts.offsets[:-1]]
        return self._view(
            lambda column: column if rows is None else Rows(column, rows),
            run_of(self.offsets, firsts),
            cuts,
            final_observations,
            has_final,
            note,
        )

    def __add__(self, other: "Dataset") -> "Dataset":
        from inspector.core.merging import merge

        if not isinstance(other, Dataset):
            return NotImplemented
        # An empty one, such as that of a new Buffer, has no shapes to agree on.
        return merge([ds for ds in (self, other) if ds.n_episodes] or [self])

    def __len__(self) -> int:
        return self.n_episodes

    def __iter__(self) -> Iterator[Episode]:
        return (self.episode(i) for i in range(self.n_episodes))

    def __repr__(self) -> str:
        return f"Dataset({self.n_steps:,} steps, {self.n_episodes:,} episodes)"

    def _repr_html_(self) -> str:
        from inspector.core.display import dataset_html

        return dataset_html(self)

    def _view(
        self,
        view: Callable[[Column], Column],
        parents: Indices,
        cuts: Cuts,
        final_observations: Nested[Column] | None,
        has_final: Mask,
        note: str,
    ) -> "Dataset":
        return replace(
            self,
            **cuts._asdict(),
            observations=map_leaves(view, self.observations),
            actions=None if self.actions is None else map_leaves(view, self.actions),
            rewards=None if self.rewards is None else view(self.rewards),
            extras={name: map_leaves(view, extra) for name, extra in self.extras.items()},
            stored=self.stored.mapped(view),
            source_rows=view(self.source_rows),
            final_observations=final_observations,
            has_final=has_final,
            source_numbers=self.source_numbers[parents],
            source_episodes=self.source_episodes[parents],
            metadata=replace(self.metadata, total_steps=None, total_episodes=None),
            history=(*self.history, note),
        )


def require_dataset(ds: object) -> None:
    if not isinstance(ds, Dataset):
        raise OptionError(f"Give a Dataset, not a {type(ds).__name__}. inspector.load makes one.")


class Collector(ABC):
    """Something that steps are added to. `load` takes a snapshot of it."""

    @abstractmethod
    def dataset(self) -> Dataset: ...


def rows_view(columns: Nested[Column], rows: Indices) -> Nested[Column]:
    def view(column: Column) -> Column:
        return Rows(column, rows)

    return map_leaves(view, columns)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
