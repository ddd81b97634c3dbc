"""Sums of rewards. They accumulate in float64, and never carry a value from one episode into another."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from inspector.core.dataset import Dataset, require_dataset
from inspector.core.errors import OptionError
from inspector.core.indices import Array, Indices, offsets_of

# Steps in a block of the backward scan. Longer blocks mean more Python calls, shorter ones more levels.
_BLOCK = 16
_CACHED_STEPS = 2**17  # summed at a time, so that the temporaries stay in the processor's cache


class KnownReturns:
    """A mixin for a dataset with precomputed returns for each discount, such as the outline of many shards."""

    known_returns: Mapping[float, NDArray[np.float64]]


def returns(ds: Dataset, gamma: float = 1.0) -> NDArray[np.float64]:
    """Compute each episode's discounted return, the sum of gamma**t * reward[t] with t from 0.

    Args:
        ds: A dataset with rewards.
        gamma: The discount, from 0 to 1.

    Returns:
        A float64 array of shape (n_episodes,). It includes the incomplete episodes, which `ds.complete` leaves out.

    Example:
        >>> best = ds.episode(inspector.returns(ds).argmax())
    """
    require_dataset(ds)
    require_discount(gamma)
    column = ds.require_rewards("Computing returns")
    if isinstance(ds, KnownReturns):
        return ds.known_returns[gamma]
    rewards, offsets, lengths = column[:], ds.offsets, ds.lengths
    sums = np.zeros(ds.n_episodes)
    discount = None if gamma == 1 else _Discounter(float(gamma), int(lengths.max(initial=0)), len(rewards))
    with np.errstate(invalid="ignore", over="ignore"):  # a non-finite reward gives a non-finite return
        for first, stop in _batches(offsets):
            part, starts = rewards[offsets[first] : offsets[stop]], offsets[first:stop] - offsets[first]
            if discount:
                part = discount(part, starts.repeat(lengths[first:stop]))
            # Differences of a cumsum would carry one NaN into every later episode.
            sums[first:stop] = np.add.reduceat(part, starts, dtype=np.float64)
    return sums


class _Discounter:
    """Computes gamma**t * reward[t] for a batch of episodes, reusing its buffers to avoid page faults."""

    def __init__(self, gamma: float, longest: int, n_steps: int) -> None:
        size = min(n_steps, _CACHED_STEPS + longest)
        self.powers, self.rows, self.out = gamma ** np.arange(longest), np.arange(size), np.empty(size)

    def __call__(self, rewards: Array, first_rows: Indices) -> NDArray[np.float64]:
        times = np.subtract(self.rows[: len(rewards)], first_rows, out=first_rows)
        out = self.powers.take(times, out=self.out[: len(rewards)], mode="clip")  # "raise" would copy
        return np.multiply(out, rewards, out=out)


def returns_to_go(ds: Dataset, gamma: float = 1.0) -> NDArray[np.float64]:
    """Compute, for each step t, the sum of gamma**(s - t) * reward[s] from s = t to the episode's end. Shape (N,)."""
    require_discount(gamma)
    return sums_to_go(ds.require_rewards("Computing returns-to-go")[:], ds.lengths, float(gamma))


def sums_to_go(values: Array, lengths: Indices, gamma: float = 1.0) -> NDArray[np.float64]:
    """Compute discounted sums-to-go within consecutive runs of these lengths, each of which is at least 1."""
    offsets, sums = offsets_of(lengths), np.empty(len(values))
    for first, stop in _batches(offsets):
        rows = slice(offsets[first], offsets[stop])
        sums[rows] = _scan(values[rows], lengths[first:stop], gamma)
    return sums


def _batches(offsets: Indices) -> Iterable[tuple[int, int]]:
    """Split the runs into batches of about _CACHED_STEPS steps, as (first run, stop run) pairs."""
    return pairwise(np.unique(offsets.searchsorted([*range(0, offsets[-1], _CACHED_STEPS), offsets[-1]])).tolist())


def _scan(values: Array, lengths: Indices, gamma: float) -> NDArray[np.float64]:
    """Compute the discounted sums-to-go of each run, without a Python loop over steps or runs.

    Runs are cut into short blocks, and all blocks are scanned backwards at once. What the later blocks add to a block
    is the same problem on the blocks' totals, which is solved recursively.
    """
    if len(values) == len(lengths):
        return values.astype(np.float64)
    size = min(max(len(values) // len(lengths), 2), _BLOCK)
    n_blocks = -(-lengths // size)
    firsts = offsets_of(n_blocks)
    steps_and_padding = np.column_stack([lengths, n_blocks * size - lengths]).ravel()
    is_step = np.tile([True, False], len(lengths)).repeat(steps_and_padding)
    flat, sums = np.zeros((2, len(is_step)))  # several large arrays would go back to the system after every group
    flat[is_step] = values
    sums = sums.reshape(size, -1)  # (size, blocks)
    sums[:] = flat.reshape(-1, size).T
    with np.errstate(invalid="ignore", over="ignore"):
        for step in range(size - 2, -1, -1):
            sums[step] += gamma * sums[step + 1]
        later = np.roll(_scan(sums[0], n_blocks, gamma**size), -1)
        later[firsts[1:] - 1] = 0
        for step in range(size):
            sums[step] += gamma ** (size - step) * later
    flat.reshape(-1, size)[:] = sums.T
    return flat[is_step]


def require_discount(gamma: object) -> None:
    if not isinstance(gamma, Real) or not 0 <= float(gamma) <= 1:
        raise OptionError(f"`gamma` must be a number from 0 to 1, not {gamma!r}.")
