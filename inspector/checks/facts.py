"""What several checks need to know about a dataset, each computed once."""

import math
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np

from inspector.analysis.fingerprints import Hashes, combine, episode_hashes, frequencies, row_hashes
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Indices, Mask, run_of
from inspector.core.nested import Nested, zip_leaves
from inspector.core.views import cast

T = TypeVar("T")

_KEPT_FROM = 16  # bytes a row; a narrower column is quickly hashed again, and its hashes would outweigh it


class CannotCheckError(Exception):
    """A check lacks what it needs. The message says what, and the report lists the check as skipped."""


def require(condition: Any, lack: str) -> None:
    if not condition:
        raise CannotCheckError(lack)


class Facts:
    """A dataset, with its rows as hashes, so that images and text compare as cheaply as numbers do."""

    def __init__(self, ds: Dataset) -> None:
        self.ds = ds
        self.firsts, self.lasts = ds.offsets[:-1], ds.offsets[1:] - 1  # (E,), each episode's first and last row
        self.has_next = ds.stored.next_observations is not None
        self.spoiled_by: list[str] = []  # the defects found so far that would mislead a fit
        self.stopped = None if ds.n_steps else "The dataset has no episodes."  # why no further check can run
        self.cache: dict[Callable[..., Any], Any] = {}
        self._hashed: dict[Column, Hashes] = {}

    @cached_property
    def inner(self) -> Mask:
        """Rows that are followed by another of their episode."""
        return ~self.mask(self.lasts)

    @cached_property
    def states(self) -> Hashes:
        return self._observation_hashes(self.ds.observations)

    @cached_property
    def next_states(self) -> Hashes:
        """The stored next observations. An episode's last one is filler unless it has a final observation."""
        if self.ds.stored.next_observations is None:
            raise CannotCheckError("Needs stored next observations.")
        return self._observation_hashes(self.ds.stored.next_observations)

    @cached_property
    def final_states(self) -> Hashes:
        """Shape (E,); filler where an episode has no final observation."""
        finals = self.ds.final_observations
        return np.zeros(self.ds.n_episodes, np.uint64) if finals is None else self._observation_hashes(finals)

    @cached_property
    def actions(self) -> Hashes:
        return row_hashes(self.ds.actions, self._leaf_hashes)

    @cached_property
    def rewards(self) -> Array:
        if self.ds.rewards is None:
            raise CannotCheckError("Needs rewards.")
        return self.ds.rewards[:]

    @cached_property
    def steps(self) -> Hashes:
        """Observation, action and reward together."""
        return combine(self.states, self.actions, *([] if self.ds.rewards is None else [row_hashes(self.ds.rewards)]))

    @cached_property
    def episodes(self) -> Hashes:
        """Shape (E,)."""
        return episode_hashes(self.ds, self._leaf_hashes)

    @cached_property
    def linked(self) -> Mask:
        """Rows whose stored next observation is the following row's observation."""
        return np.append(self.next_states[:-1] == self.states[1:], False)

    @cached_property
    def still(self) -> Mask:
        """Rows whose observation is also that of the following row of their episode."""
        return np.append(self.states[:-1] == self.states[1:], False) & self.inner

    @cached_property
    def state_counts(self) -> tuple[Hashes, Indices]:
        """The distinct observations, sorted, and how often each occurs."""
        return np.unique(self.states, return_counts=True)

    def occurrences(self, states: Hashes) -> Indices:
        """How many rows hold each of these observations."""
        known, counts = self.state_counts
        at = np.minimum(np.searchsorted(known, states), len(known) - 1)
        return np.where(known[at] == states, counts[at], 0)

    def mask(self, rows: Indices) -> Mask:
        mask = np.zeros(self.ds.n_steps, bool)
        mask[rows] = True
        return mask

    def episodes_with(self, rows: Indices) -> Mask:
        """Which episodes hold any of these rows. Shape (E,)."""
        return np.bincount(run_of(self.ds.offsets, rows), minlength=self.ds.n_episodes) > 0

    def total(self, per_row: Array) -> Array:
        """Sums over each episode. Shape (E,)."""
        return np.add.reduceat(per_row, self.firsts, dtype=np.result_type(per_row, np.int64))

    def require_unspoiled(self) -> None:
        require(not self.spoiled_by, f"Repair {' and '.join(self.spoiled_by)} first.")

    def _observation_hashes(self, columns: Nested[Column]) -> Hashes:
        others = (self.ds.observations, self.ds.stored.next_observations, self.ds.final_observations)
        alike = zip_leaves(
            lambda _, parts: comparable(parts), [columns, *(other for other in others if other is not None)]
        )
        return row_hashes(alike, self._leaf_hashes)

    def _leaf_hashes(self, column: Column) -> Hashes:
        hashes = self._hashed[column] if column in self._hashed else row_hashes(column)
        if column.row_bytes >= _KEPT_FROM:
            self._hashed[column] = hashes
        return hashes


def shared(compute: Callable[[Facts], T]) -> Callable[[Facts], T]:
    """Compute it once a dataset, however many checks ask."""

    @wraps(compute)
    def cached(facts: Facts) -> T:
        if compute not in facts.cache:
            facts.cache[compute] = compute(facts)
        return facts.cache[compute]

    return cached


def spread_sample(rows: Indices, limit: int) -> Indices:
    """At most `limit` of these rows, in order. The draw is seeded, since a fixed stride could match a period."""
    if len(rows) <= limit:
        return rows
    edges = np.linspace(0, len(rows), limit + 1).astype(np.int64)
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def share(values: Array) -> float:
    """The mean, or 0 of nothing."""
    return float(values.mean()) if len(values) else 0.0


def disagreement(inputs: Hashes, outcomes: Hashes) -> Array:
    """For each row, the share of the others with its input that have another outcome."""
    alike = frequencies(inputs)
    return (alike - frequencies(combine(inputs, outcomes))) / np.maximum(alike - 1, 1)


def binomial_tail(k: int, n: int, p: float) -> float:
    """The chance of k or more successes in n trials."""
    counts = np.arange(1, n + 1)
    log_ways = np.cumsum(np.log((n - counts + 1) / counts))
    return float(np.exp(log_ways + counts * math.log(p) + (n - counts) * math.log1p(-p))[k - 1 :].sum())


def comparable(columns: list[Column]) -> Column:
    """The first column, rounded as the coarsest is: float32 observations often sit beside float64 next ones."""
    dtypes = [column.dtype for column in columns]
    if all(dtype.kind == "f" for dtype in dtypes):
        return cast(columns[0], min(dtypes, key=lambda dtype: dtype.itemsize))
    return cast(columns[0], np.result_type(*dtypes)) if columns[0].is_numeric else columns[0]
