"""`transform` for a dataset of many shards. Each worker applies it when it opens a shard."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from inspector.analysis.returns import returns
from inspector.analysis.transform_options import REWARD_OPTIONS
from inspector.analysis.transforms import transform
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.shards.collection import Group, Sharded
from inspector.shards.outline import Outline
from inspector.shards.units import Derived


@dataclass(frozen=True)
class Transformed(Derived):
    base: Group  # a group has the fields and dtypes of the whole, so each name means the same in every shard
    options: Mapping[str, Any]

    def open(self) -> Dataset:
        return transform(self.base.open(), **self.options)


def transform_shards(sharded: Sharded, options: Mapping[str, Any], gammas: Collection[float]) -> None:
    """Transform the whole dataset. Shards are opened only if rewards change, to recompute returns at `gammas`."""
    transform(sharded.whole, **options)  # a mistake is reported before any shard is read
    new_returns = {}
    if REWARD_OPTIONS & options.keys():
        results = sharded.on_groups(partial(_returns, options, gammas), "Transforming rewards")
        new_returns = {g: np.concatenate([np.zeros(0), *(found[g] for _, found in results)]) for g in gammas}
    groups, whole = sharded.groups(together=False), cast(Outline, transform(sharded.whole, **options))
    owners = np.repeat(np.arange(len(groups)), np.array([len(group.episodes) for group in groups], np.int64))
    firsts = np.array([group.episodes.start for group in groups], np.int64)
    sharded.shards = tuple(Transformed(group, options) for group in groups)
    sharded.whole = replace(
        whole,
        known_returns={} if whole.rewards is None else new_returns or whole.known_returns,
        known_labels={},
        owners=owners,
        positions=np.arange(whole.n_episodes) - firsts[owners],
    )


def _returns(options: Mapping[str, Any], gammas: Collection[float], group: Group) -> dict[float, Array]:
    ds = Transformed(group, options).open()
    return {gamma: returns(ds, gamma) for gamma in gammas}
