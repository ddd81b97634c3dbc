"""What several checks need to know about a dataset, each computed once."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np

from inspector.analysis.fingerprints import Hashes, combine, episode_hashes, frequencies, row_hashes
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.display import count
from inspector.core.indices import Array, Indices, Mask, run_of
from inspector.core.nested import Nested, leaves, zip_leaves
from inspector.core.views import cast

T = TypeVar("T")

_KEPT_FROM = 16  # bytes a row; a narrower column is quickly hashed again, and its hashes would outweigh it


class CannotCheckError(Exception):
    """A check lacks what it needs. The message says what, and the report lists the check as skipped."""


class BlockedError(CannotCheckError):
    """A defect that an earlier check found would mislead this one."""


def require(condition: Any, lack: str) -> None:
    if not condition:
        raise CannotCheckError(lack)


def too_few(n: int, noun: str, needed: int) -> str:
    return f"The dataset has {count(n, noun)}, and this needs {needed:,}."


class Facts:
    """A dataset, with its rows as hashes, so that images and text compare as cheaply as numbers do."""

    def __init__(self, ds: Dataset) -> None:
        self.ds = ds
        self.firsts, self.lasts = ds.offsets[:-1], ds.offsets[1:] - 1  # (E,), each episode's first and last row
        self.has_next = ds.stored.next_observations is not None  # and each should be the following row's observation
        self.action_columns = {} if ds.actions is None else dict(leaves(ds.actions, "action"))
        self.columns = ds.named_columns()
        self.repairable: dict[str, bool] = {}  # for each error or warning so far, whether it has a repair
        self.spoiled_by: list[str] = []  # those of them that would mislead a fit
        self.stopped = None if ds.n_steps else "The dataset has no episodes."  # why no further check can run
        self.cache: dict[Callable[..., Any], Any] = {}
        self._hashed: dict[Column, Hashes] = {}

    @cached_property
    def inner(self) -> Mask:
        """Mark the rows that are followed by another row of their episode."""
        return ~self.mask(self.lasts)

    @cached_property
    def obs_hashes(self) -> Hashes:
        return self._observation_hashes(self.ds.observations)

    @cached_property
    def next_hashes(self) -> Hashes:
        """Hash the stored next observations. An episode's last one is filler unless it has a final observation."""
        if self.ds.stored.next_observations is None:
            raise CannotCheckError("No next observations are stored.")
        return self._observation_hashes(self.ds.stored.next_observations)

    @cached_property
    def final_hashes(self) -> Hashes:
        """Hash the final observations, with filler where an episode has none. Shape (E,)."""
        finals = self.ds.final_observations
        return np.zeros(self.ds.n_episodes, np.uint64) if finals is None else self._observation_hashes(finals)

    @cached_property
    def action_hashes(self) -> Hashes:
        """Hash the actions. Without any, all rows get the same hash."""
        if self.ds.actions is None:
            return np.zeros(self.ds.n_steps, np.uint64)
        return row_hashes(self.ds.actions, self.leaf_hashes)

    @cached_property
    def rewards(self) -> Array:
        if self.ds.rewards is None:
            raise CannotCheckError("The dataset has no rewards.")
        return self.ds.rewards[:]

    @cached_property
    def step_hashes(self) -> Hashes:
        """Hash each row's observation, action and reward together."""
        return combine(
            self.obs_hashes, self.action_hashes, *([] if self.ds.rewards is None else [row_hashes(self.ds.rewards)])
        )

    @cached_property
    def episode_hashes(self) -> Hashes:
        """Hash each whole episode. Shape (E,)."""
        return episode_hashes(self.ds, self.leaf_hashes)

    @cached_property
    def linked(self) -> Mask:
        """Mark the rows whose stored next observation is the following row's observation."""
        return np.append(self.next_hashes[:-1] == self.obs_hashes[1:], False)

    @cached_property
    def still(self) -> Mask:
        """Mark the rows whose observation is also that of the following row of their episode."""
        return np.append(self.obs_hashes[:-1] == self.obs_hashes[1:], False) & self.inner

    @cached_property
    def obs_counts(self) -> tuple[Hashes, Indices]:
        """List the hashes of the distinct observations, sorted, and how often each occurs."""
        return np.unique(self.obs_hashes, return_counts=True)

    def occurrences(self, states: Hashes) -> Indices:
        """Count the rows that hold each of these observations."""
        known, counts = self.obs_counts
        at = np.minimum(np.searchsorted(known, states), len(known) - 1)
        return np.where(known[at] == states, counts[at], 0)

    def mask(self, rows: Indices) -> Mask:
        mask = np.zeros(self.ds.n_steps, bool)
        mask[rows] = True
        return mask

    def episodes_with(self, rows: Indices) -> Mask:
        """Mark the episodes that hold any of these rows. Shape (E,)."""
        return np.bincount(run_of(self.ds.offsets, rows), minlength=self.ds.n_episodes) > 0

    def episode_sums(self, per_row: Array) -> Array:
        """Sum one value per row over each episode. Shape (E,)."""
        return np.add.reduceat(per_row, self.firsts, dtype=np.result_type(per_row, np.int64))

    def require_actions(self) -> None:
        require(self.action_columns, "The dataset has no actions.")

    def require_unspoiled(self, defects: Iterable[str] | None = None) -> None:
        """Skip the calling check if one of these defects was found; by default, any that would mislead a fit."""
        if found := [name for name in (self.spoiled_by if defects is None else defects) if name in self.repairable]:
            raise BlockedError(self.advice(found))

    def advice(self, defects: list[str]) -> str:
        """Say how to get past these defects. A repair is advised only if it can run."""
        if repairs := [name for name in defects if self.repairable[name]]:
            return f"Repair {' and '.join(repairs)} first."
        return f"Fix the cause of {' and '.join(defects)} first."

    def _observation_hashes(self, columns: Nested[Column]) -> Hashes:
        others = (self.ds.observations, self.ds.stored.next_observations, self.ds.final_observations)
        alike = zip_leaves(
            lambda _, parts: comparable(parts), [columns, *(other for other in others if other is not None)]
        )
        return row_hashes(alike, self.leaf_hashes)

    def leaf_hashes(self, column: Column) -> Hashes:
        hashes = self._hashed[column] if column in self._hashed else row_hashes(column)
        if column.row_bytes >= _KEPT_FROM:
            self._hashed[column] = hashes
        return hashes


def shared(compute: Callable[[Facts], T]) -> Callable[[Facts], T]:
    """Cache a function of the facts, so that it runs once for a dataset however many checks call it."""

    @wraps(compute)
    def cached(facts: Facts) -> T:
        if compute not in facts.cache:
            facts.cache[compute] = compute(facts)
        return facts.cache[compute]

    return cached


def stratified_sample(rows: Indices, limit: int) -> Indices:
    """Draw one row from each of `limit` equal parts. The draw is random, since a fixed stride could match a period."""
    if len(rows) <= limit:
        return rows
    edges = np.linspace(0, len(rows), limit + 1).astype(np.int64)
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def share(values: Array) -> float:
    """Compute the mean, or 0 for an empty array."""
    return float(values.mean()) if len(values) else 0.0


def disagreement(inputs: Hashes, outcomes: Hashes) -> Array:
    """Compute, for each row, the share of other rows with the same input that have a different outcome."""
    alike = frequencies(inputs)
    return (alike - frequencies(combine(inputs, outcomes))) / np.maximum(alike - 1, 1)


def binomial_tail(k: int, n: int, p: float) -> float:
    """Compute the chance of k or more successes in n trials."""
    counts = np.arange(1, n + 1)
    log_ways = np.cumsum(np.log((n - counts + 1) / counts))
    return float(np.exp(log_ways + counts * math.log(p) + (n - counts) * math.log1p(-p))[k - 1 :].sum())


def comparable(columns: list[Column]) -> Column:
    """Cast the first column to the coarsest dtype: float32 observations often sit beside float64 next observations."""
    dtypes = [column.dtype for column in columns]
    if all(dtype.kind == "f" for dtype in dtypes):
        return cast(columns[0], min(dtypes, key=lambda dtype: dtype.itemsize))
    return cast(columns[0], np.result_type(*dtypes)) if columns[0].is_numeric else columns[0]
