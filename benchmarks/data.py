"""Random steps, the same on every run."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

import inspector
from inspector.core.indices import Array, Indices, Mask, expand_runs, offsets_of

MEAN_LENGTHS = {"long": 1000, "short": 20}
OBSERVATION_SIZE, ACTION_SIZE = 17, 6  # as in HalfCheetah and Walker2d

Arrays = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Steps:
    observations: Array
    actions: Array
    rewards: Array
    offsets: Indices
    terminated: Mask  # one for each episode; the others are truncated

    @property
    def n_steps(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def flags(self, episodes: Mask) -> Mask:
        """True on the last step of these episodes."""
        flags = np.zeros(self.n_steps, bool)
        flags[self.offsets[1:][episodes] - 1] = True
        return flags

    def columns(self) -> Arrays:
        """Under D4RL's names."""
        fields = {"observations": self.observations, "actions": self.actions, "rewards": self.rewards}
        return fields | {"terminals": self.flags(self.terminated), "timeouts": self.flags(~self.terminated)}

    def slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.offsets.tolist())]

    def first(self, n_episodes: int) -> "Steps":
        offsets = self.offsets[: n_episodes + 1]
        fields = (field[: offsets[-1]] for field in (self.observations, self.actions, self.rewards))
        observations, actions, rewards = fields
        return Steps(observations, actions, rewards, offsets, self.terminated[:n_episodes])

    def scattered(self, n_episodes: int) -> tuple[Indices, "Steps"]:
        """Draw episodes at random, as a batch does. Returns their numbers, and a copy of their steps."""
        chosen = np.random.default_rng(0).permutation(len(self.lengths))[:n_episodes]
        rows, offsets = expand_runs(self.offsets[chosen], self.lengths[chosen]), offsets_of(self.lengths[chosen])
        return chosen, Steps(
            self.observations[rows], self.actions[rows], self.rewards[rows], offsets, self.terminated[chosen]
        )

    def up_to(self, n_steps: int) -> "Steps":
        return self.first(int(np.searchsorted(self.offsets, n_steps)))

    def dataset(self) -> inspector.Dataset:
        return inspector.Dataset.from_arrays(
            observations=self.observations,
            actions=self.actions,
            rewards=self.rewards,
            terminated=self.flags(self.terminated),
            truncated=self.flags(~self.terminated),
        )

    def rows_of(self, observations: Array) -> Indices:
        """The rows that a sampler drew. Every observation is unique."""
        order, keys = self._sorted_keys
        return order[np.searchsorted(keys, _keys(observations)).clip(max=len(keys) - 1)]

    @cached_property
    def _sorted_keys(self) -> tuple[Indices, Array]:
        keys = _keys(self.observations)
        return (order := np.argsort(keys)), keys[order]


def generate(n_steps: int, kind: str) -> Steps:
    """Long episodes are all equally long. Short ones end at random, so a few are ten times the mean."""
    rng, mean = np.random.default_rng(0), MEAN_LENGTHS[kind]
    ends = np.arange(mean, n_steps, mean) if kind == "long" else np.flatnonzero(rng.random(n_steps - 1) < 1 / mean) + 1
    return Steps(
        rng.standard_normal((n_steps, OBSERVATION_SIZE), np.float32),
        rng.random((n_steps, ACTION_SIZE), np.float32) * 2 - 1,
        rng.random(n_steps, np.float32),
        np.concatenate([[0], ends, [n_steps]]),
        np.arange(len(ends) + 1) % 2 == 0,
    )


def _keys(observations: Array) -> Array:
    return np.ascontiguousarray(observations[:, :2]).view(np.uint64).ravel()
