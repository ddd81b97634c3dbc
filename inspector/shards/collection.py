"""Many shards as one dataset. The main process holds its outline, and workers open its steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, LimitError, MappingError, MissingExtraError, ReadError
from inspector.core.merge import merge
from inspector.shards.outline import Outline, schema_of
from inspector.shards.units import Derived, Shard
from inspector.shards.workers import Workers

R = TypeVar("R")

# Checks that infer from statistics need many steps, so smaller shards are opened together with their neighbours.
GROUP_STEPS = 100_000
GROUP_BYTES = 2**30  # but images reach this first, and larger groups would leave workers idle
UNREADABLE = (ReadError, MappingError, LimitError, MissingExtraError)


class Unreadable(NamedTuple):
    shard: str
    message: str

    @classmethod
    def of(cls, shard: Shard, error: InspectorError) -> "Unreadable":
        text = " ".join(str(error).splitlines())
        return cls(shard.label, text if shard.label in text else f"{shard.label}: {text}")


@dataclass(frozen=True)
class Slice(Derived):
    """Some episodes of a shard."""

    episodes: range | tuple[int, ...]

    def open(self) -> Dataset:
        ds = self.base.open()
        return ds if self.episodes == range(ds.n_episodes) else ds.select(np.array(self.episodes))


@dataclass(frozen=True)
class Group(Shard):
    """Consecutive episodes of the whole dataset, which open with the fields and dtypes of the whole."""

    slices: tuple[Slice, ...]
    episodes: range = field(repr=False)  # their numbers in the whole
    schema: Dataset = field(repr=False)  # the whole, with no episodes

    @property
    def label(self) -> str:
        return self.slices[0].label + (f" to {self.slices[-1].label}" if self.slices[1:] else "")

    def open(self) -> Dataset:
        ds, schema = merge([one.open() for one in self.slices]), self.schema
        own: dict[str, Any] = {"sources": ds.sources, "source_numbers": ds.source_numbers, "history": ()}
        return replace(merge([schema, ds]), **own, metadata=schema.metadata, assumptions=schema.assumptions)

    def __repr__(self) -> str:
        ds = self.schema
        return f"Group{self.slices, ds.named_columns(extras=True), ds.stored, ds.metadata, ds.assumptions}"


@dataclass
class Sharded:
    """A dataset of many shards, and the workers that open them. Repairs and selections replace `whole`."""

    workers: Workers
    shards: tuple[Shard, ...]
    whole: Outline
    unreadable: list[Unreadable]
    notes: list[str]  # where the result may differ from that of one process, or why it takes as long
    is_suspicious: bool = False  # a stored next observation may contradict the episodes

    def groups(self, together: bool) -> list[Group]:
        """Divide the selected episodes into groups, in order: one per shard, unless small shards go `together`."""
        whole = self.whole
        if not whole.n_episodes:
            return []
        bounds = [0, *(np.flatnonzero(np.diff(whole.owners)) + 1).tolist(), whole.n_episodes]
        slices = [self._slice(start, stop) for start, stop in pairwise(bounds)]
        cuts = _group_bounds(whole, whole.offsets[bounds].tolist()) if together else range(len(bounds))
        schema = replace(schema_of(whole.select([])), sources=whole.sources[:1])
        return [Group(tuple(slices[a:b]), range(bounds[a], bounds[b]), schema) for a, b in pairwise(cuts)]

    def on_groups(self, function: Callable[[Group], R], label: str) -> list[tuple[Group, R]]:
        """Run `function` on each group. A shard that proves unreadable is recorded, and removed from `whole`."""
        results = self._attempts(function, self.groups(together=True), label)
        retried = [
            one for group, result in results if _failed(result) and group.slices[1:] for one in _one_per_shard(group)
        ]
        results = [(group, result) for group, result in results if not (_failed(result) and group.slices[1:])]
        results = sorted([*results, *self._attempts(function, retried, label)], key=lambda pair: pair[0].episodes[0])
        kept, done, at = np.ones(self.whole.n_episodes, bool), [], 0
        for group, result in results:
            if isinstance(result, InspectorError):
                self.unreadable.append(Unreadable.of(group, result))
                kept[group.episodes.start : group.episodes.stop] = False
            else:
                done.append((replace(group, episodes=range(at, at := at + len(group.episodes))), result))
        if not kept.all():
            if not done:
                raise ReadError(f"No shard can be read. {self.unreadable[-1].message}")
            self.whole = replace(self.whole.select(kept), history=self.whole.history)
        return done

    def _attempts(
        self, function: Callable[[Group], R], groups: Sequence[Group], label: str
    ) -> list[tuple[Group, R | InspectorError]]:
        results = list(zip(groups, self.workers.map(function, groups, label), strict=True))
        for group, result in results:
            if isinstance(result, InspectorError) and not isinstance(result, UNREADABLE):
                raise InspectorError(f"In {group.label}: {result}") if groups[1:] else result
        return results

    def _slice(self, start: int, stop: int) -> Slice:
        positions = self.whole.positions[start:stop]
        is_run = positions[-1] - positions[0] + 1 == len(positions)
        episodes = range(positions[0], positions[-1] + 1) if is_run else tuple(positions.tolist())
        return Slice(self.shards[self.whole.owners[start]], episodes)


def _group_bounds(whole: Dataset, rows: list[int]) -> list[int]:
    """Choose the shards at which groups begin, so that no group is too small. `rows` holds the shards' offsets."""
    step_bytes = sum(column.row_bytes for column in whole.named_columns().values())
    enough = min(GROUP_STEPS, GROUP_BYTES // max(1, step_bytes))
    cuts = [0]
    for at in range(1, len(rows) - 1):
        if rows[at] - rows[cuts[-1]] >= enough and rows[-1] - rows[at] >= enough:
            cuts.append(at)
    return [*cuts, len(rows) - 1]


def _failed(result: object) -> bool:
    return isinstance(result, InspectorError)


def _one_per_shard(group: Group) -> list[Group]:
    """Split a group into one group per shard."""
    at = group.episodes.start
    return [Group((one,), range(at, at := at + len(one.episodes)), group.schema) for one in group.slices]
