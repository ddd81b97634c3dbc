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
from inspector.core.display import count, field_rows, html_notes, html_table
from inspector.core.episode import ENDS, End, Episode, Origin, Origins, StepColumns
from inspector.core.episode_bounds import Cuts
from inspector.core.errors import InspectorError, OptionError, OutOfRangeError, require_choice
from inspector.core.from_arrays import read_arrays, read_episodes
from inspector.core.indices import Array, Indices, Mask, as_indices, offsets_of, run_of
from inspector.core.metadata import Metadata, Stored
from inspector.core.nested import Nested, leaves, map_leaves
from inspector.core.views import Rows, Runs, rows_view

IN_MEMORY = "memory"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """N steps in E episodes. Get one from `inspector.load`, `from_arrays` or `from_episodes`.

    A dataset is frozen, and reads its source only as rows are asked for. `len(ds)` and `iter(ds)` are over episodes,
    and `a + b` joins two datasets.

    Attributes:
        observations: A `Column` of shape (N, ...), or nested dicts of columns.
        actions: The same, or None if the source has no actions.
        rewards: A `Column` of shape (N,), or None if the source has no rewards.
        extras: The other fields that have a row per step, by name.
        offsets: Shape (E + 1,). Episode e is the rows from `offsets[e]` to `offsets[e + 1] - 1`.
        assumptions: Each guess made while loading. Passing its `options` to `load` undoes it.
        left_out: Each field of the source that the dataset does not hold, with the reason.
        history: Each merge, repair, transform and selection since loading.

    Example:
        >>> ds = inspector.load("sample_datasets/lunarlander_mixed.npz")
        >>> first_observations = ds.observations[ds.offsets[:-1]]
        >>> first_observations.shape == (ds.n_episodes, 8)
        True
    """

    observations: Nested[Column]
    actions: Nested[Column] | None
    rewards: Column | None
    extras: dict[str, Nested[Column]]
    stored: Stored
    source_rows: Column  # (N,), each step's row in its source

    offsets: Indices  # every episode has at least one step
    end_codes: NDArray[np.uint8]  # (E,), positions in ENDS
    has_start: Mask  # (E,)
    final_observations: Nested[Column] | None  # E rows; filler where has_final is false
    has_final: Mask  # (E,)

    sources: tuple[str, ...]
    source_numbers: Indices  # (E,), positions in `sources`
    source_episodes: Indices  # (E,), each episode's number in its source
    source_paths: tuple[str, ...] = ()  # absolute, so that exports can refuse to overwrite them

    metadata: Metadata = field(default_factory=Metadata)
    assumptions: tuple[Any, ...] = ()  # an Assumption for each guess made while loading; plain text becomes one
    left_out: Mapping[str, str] = field(default_factory=dict)
    history: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in (self.offsets, self.end_codes, self.has_start, self.has_final):
            _read_only(array)
        if self.actions == {}:  # so that data without actions has one form
            object.__setattr__(self, "actions", None)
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
        """Build a dataset from one source's time-ordered columns. Final observations default to stored next ones."""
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
        actions: Any = None,
        rewards: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        next_observations: Any = None,
        extras: Mapping[str, Any] | None = None,
    ) -> "Dataset":
        """Make a dataset from arrays, tensors or lists with one row per step. An episode ends at each flag.

        Arrays are not copied, so leave them unchanged while the dataset is in use.

        Args:
            observations: Shape (N, ...), or a dict or tuple of such arrays. Text is fine too.
            actions: The same kinds of value, or None.
            rewards: Shape (N,), or None.
            terminated: Shape (N,), true on the last step of an episode that reached a terminal state.
            truncated: Shape (N,), true on the last step of an episode that was cut off.
            next_observations: The observation after each action, shaped like `observations`.
            extras: Other fields by name, each of shape (N, ...).

        Returns:
            A dataset of N steps. Steps after the last flag form an open episode.

        Example:
            >>> ds = inspector.Dataset.from_arrays(observations=[5, 6, 7], actions=[1, 0, 1], terminated=[0, 1, 0])
            >>> ds.lengths.tolist()
            [2, 1]
        """
        columns, cuts, stored = read_arrays(
            observations, actions, rewards, terminated, truncated, next_observations, extras
        )
        return Dataset.assemble(columns, cuts, stored=stored)

    @staticmethod
    def from_episodes(episodes: Iterable[Mapping[str, Any] | Episode]) -> "Dataset":
        """Make a dataset from a list of episodes.

        Args:
            episodes: An `Episode` or a dict for each. A dict has `observations` of T rows, or T + 1 with the final one.
                It may have `actions` and `rewards` of T rows, a dict of `extras`, and an `end` such as "terminated".
                With observations alone, each of them is a step.

        Returns:
            A dataset in memory, with the episodes in this order.

        Example:
            >>> episode = {"observations": [0.1, 0.2, 0.3], "actions": [1, 0], "end": "truncated"}
            >>> inspector.Dataset.from_episodes([episode]).n_steps
            2
        """
        columns, cuts, finals, has_final = read_episodes(episodes)
        return Dataset.assemble(columns, cuts, final_observations=finals, has_final=has_final)

    @property
    def n_steps(self) -> int:
        """The number of steps, N."""
        return int(self.offsets[-1])

    @property
    def n_episodes(self) -> int:
        """The number of episodes, E."""
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Indices:
        """The steps of each episode. Shape (E,)."""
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
        """Each episode's `source`, and its `episode` number and first `row` there. Views keep them."""
        return Origins(self.sources, self.source_numbers, self.source_episodes, self.source_rows[self.offsets[:-1]])

    def ended(self, end: End | str) -> Mask:
        """Mark the episodes that ended in one way.

        Args:
            end: An `End`, or its name: "terminated", "truncated", "open" or "unknown".

        Returns:
            A boolean array of shape (E,).

        Example:
            >>> time_outs = ds.select(ds.ended("truncated"))
        """
        require_choice("end", end, list(End))
        return self.end_codes == End(end).code

    def require_rewards(self, purpose: str) -> Column:
        """Return the rewards, or raise an error that starts with `purpose`, such as "Computing returns"."""
        if self.rewards is None:
            raise InspectorError(
                f"{purpose} needs rewards, and this dataset has none. If the source holds them, name them in `fields`."
            )
        return self.rewards

    def require_actions(self, purpose: str) -> Nested[Column]:
        """Return the actions, or raise an error that starts with `purpose`, such as "Minari"."""
        if self.actions is None:
            raise InspectorError(f"{purpose} needs actions, and this dataset has none.")
        return self.actions

    def named_columns(self, extras: bool = False) -> dict[str, Column]:
        """List the columns by the names that they have in tables, such as `observation.camera`.

        Args:
            extras: Whether to list the extras too.

        Returns:
            A flat dict of columns, each of shape (N, ...).

        Example:
            >>> list(ds.named_columns())
            ['observation', 'action', 'reward']
        """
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
        """Find the episode and the step of some rows.

        Args:
            rows: An array of K row numbers.

        Returns:
            An array of shape (K, 2) of (episode, step).

        Example:
            >>> ds.places(ds.offsets[1:3]).tolist()
            [[1, 0], [2, 0]]
        """
        episodes = run_of(self.offsets, rows)
        return np.stack([episodes, rows - self.offsets[episodes]], axis=-1).astype(np.int64, copy=False)

    def episode(self, i: int) -> Episode:
        """Take one episode.

        Args:
            i: Its number, from 0. Negative numbers count from the end.

        Returns:
            An `Episode`, whose `observations`, `actions` and `rewards` are arrays of T rows.

        Example:
            >>> total = ds.episode(-1).rewards.sum()
        """
        if (chosen := as_indices(i, self.n_episodes, "episode")).ndim:
            raise OutOfRangeError("Choose one episode by its number. For several, use select.")
        i = int(chosen)
        source = self.sources[self.source_numbers[i]]
        origin = Origin(source, int(self.source_episodes[i]), int(self.source_rows[self.offsets[i]]))
        return Episode(i, ENDS[self.end_codes[i]], bool(self.complete[i]), origin, self)

    def select(self, episodes: Any) -> "Dataset":
        """Take some episodes, without copying their steps.

        Args:
            episodes: Indices, a slice, or a boolean mask of shape (E,).

        Returns:
            A dataset of these episodes in this order, numbered from 0 again.

        Example:
            >>> ds.select([3, 0]).n_episodes
            2
        """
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
        """Cut `rows` (None for all) into new episodes, as a view. Each episode takes its first step's origin."""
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
        from inspector.core.merge import merge  # which builds on this module

        if not isinstance(other, Dataset):
            return NotImplemented
        # An empty dataset, such as a new Buffer's, has no shapes for `merge` to compare.
        return merge([ds for ds in (self, other) if ds.n_episodes] or [self])

    def __len__(self) -> int:
        return self.n_episodes

    def __iter__(self) -> Iterator[Episode]:
        return (self.episode(i) for i in range(self.n_episodes))

    def __repr__(self) -> str:
        return f"Dataset({self.n_steps:,} steps, {self.n_episodes:,} episodes)"

    def _repr_html_(self) -> str:
        """Show counts, ends, fields, assumptions and history in a notebook. No column is read."""
        counts = f"{count(self.n_steps, 'step')} in {count(self.n_episodes, 'episode')}"
        if incomplete := int((~self.complete).sum()):
            counts += f", {incomplete:,} incomplete"
        ends = ", ".join(f"{n:,} {end}" for end in End if (n := int(self.ended(end).sum())))
        fields = html_table(("Field", "Shape of a step", "Type"), field_rows(self.named_columns(extras=True)))
        notes = html_notes("Assumptions", self.assumptions) + html_notes("History", self.history)
        return f"<div><p><strong>Dataset</strong>: {counts}<br>Ends: {ends or 'none'}</p>{fields}{notes}</div>"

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
    """A growing store of steps, such as a Buffer. `load` takes a snapshot by calling `dataset`."""

    @abstractmethod
    def dataset(self) -> Dataset: ...


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
