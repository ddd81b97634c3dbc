"""A dataset without its steps' values, small enough to send from every shard.

It is still a Dataset, so the ordinary code merges, summarises and selects it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.labels import KnownLabels
from inspector.analysis.returns import KnownReturns, returns
from inspector.core.action_ranges import SAMPLE_ROWS
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Indices, as_indices
from inspector.core.nested import Nested, map_leaves
from inspector.core.views import Repeated


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Outline(Dataset, KnownReturns, KnownLabels):
    """A dataset with returns and labels but no step values, which knows the shard that holds each episode."""

    known_returns: Mapping[float, NDArray[np.float64]]  # by discount, each (E,)
    known_labels: Mapping[str, Array] = field(default_factory=dict)  # those that were asked for, each (E,)
    owners: Indices  # (E,), the number of the shard that holds each episode
    positions: Indices  # (E,), each episode's number in that shard

    def select(self, episodes: Any) -> "Outline":
        chosen = as_indices(episodes, self.n_episodes, "episode").ravel()
        return Outline(
            **_fields(Dataset.select(self, chosen)),
            known_returns={gamma: values[chosen] for gamma, values in self.known_returns.items()},
            known_labels={label: values[chosen] for label, values in self.known_labels.items()},
            owners=self.owners[chosen],
            positions=self.positions[chosen],
        )


def outline_of(ds: Dataset, gammas: Collection[float]) -> Outline:
    """Make one shard's outline, keeping only the values that merging and the per-episode checks read."""
    firsts, lasts = ds.offsets[:-1], ds.offsets[1:] - 1
    kept: dict[str, Any] = {
        name: Repeated(ArrayColumn(column[firsts if name == "step" else lasts]), ds.offsets)
        for name, column in ds.stored.present().items()
        if name != "next_observations"
    }
    bare = replace(
        schema_of(ds),
        actions=None if ds.actions is None else _action_bounds(ds.actions),
        stored=replace(ds.stored.mapped(_Absent), **kept),
        source_rows=Repeated(ArrayColumn(ds.source_rows[firsts]), ds.offsets),
    )
    known = {} if ds.rewards is None else {gamma: returns(ds, gamma) for gamma in gammas}
    return _outline(bare, known, np.zeros(ds.n_episodes, np.int64), np.arange(ds.n_episodes))


def schema_of(ds: Dataset) -> Dataset:
    """Return the same episodes, with columns that have a shape and a dtype but no values."""
    columns: dict[str, Any] = {
        name: map_leaves(_Absent, value)
        for name in ("observations", "actions", "rewards", "extras", "source_rows", "final_observations")
        if (value := getattr(ds, name)) is not None
    }
    columns["stored"] = ds.stored.mapped(_Absent)
    return Dataset(**(_fields(ds) | columns))


def whole_outline(merged: Dataset, outlines: Sequence[Outline]) -> Outline:
    """Make the outline of all shards. `merged` has the episodes of these outlines, in order."""
    return _outline(
        merged,
        {gamma: np.concatenate([one.known_returns[gamma] for one in outlines]) for gamma in outlines[0].known_returns},
        np.repeat(np.arange(len(outlines)), [one.n_episodes for one in outlines]),
        np.concatenate([one.positions for one in outlines]),
    )


def _outline(ds: Dataset, known: Mapping[float, Array], owners: Indices, positions: Indices) -> Outline:
    return Outline(**_fields(ds), known_returns=known, owners=owners, positions=positions)


def _fields(ds: Dataset) -> dict[str, Any]:
    return {one.name: getattr(ds, one.name) for one in fields(Dataset)}


def _action_bounds(actions: Nested[Column]) -> Any:
    """Keep the range of the first actions, which a merge compares between datasets."""
    if not isinstance(actions, Column) or not actions.is_numeric:
        return map_leaves(_Absent, actions)
    sample = actions[:SAMPLE_ROWS]
    values = sample[np.isfinite(sample)] if np.isfinite(sample).any() else sample
    return _Bounds(actions, np.array([values.min(), values.max()] if values.size else [0, 0], actions.dtype))


class _Absent(Column):
    """A column with a shape and a dtype, which raises if it is read."""

    def __init__(self, like: Column) -> None:
        super().__init__(like.shape, like.dtype)

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        if len(rows):  # a filler would become a plausible wrong number
            raise RuntimeError("an outline holds no values of steps")
        return np.empty((0, *self.row_shape), self.dtype)


class _Bounds(_Absent):
    """A stand-in for the actions, whose values alternate between their minimum and their maximum."""

    def __init__(self, like: Column, bounds: Array) -> None:
        super().__init__(like)
        self.bounds = bounds

    def take(self, rows: Indices) -> Array:
        return np.resize(self.bounds, (len(rows), *self.row_shape))
