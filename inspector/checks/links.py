"""A *link* holds where a row's stored next observation is the following row's observation. Find the broken ones.

Each broken link is put down to one cause, so that one defect gives one finding.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from inspector.checks.bad_observations import FROZEN_STEPS, blank_rows, held_runs
from inspector.checks.facts import CannotCheckError, Facts, require, shared
from inspector.checks.features import continuous, rarely_repeats
from inspector.checks.named_columns import find
from inspector.checks.ranges import is_image, usable
from inspector.core.indices import Array, Indices, Mask
from inspector.core.nested import leaves

MAX_JITTER = 0.3  # of the usual interval; a clock that varies more is irregular by design
STRIDE_SHARE = 0.1  # a rise of the counter that is this common is its stride, not a gap
REGULAR_SHARE = 0.5  # a stride above 1 must be this common, or the counter is a clock


class Gaps(NamedTuple):
    rows: Indices  # the row before each gap
    n_missing: int
    by_clock: bool  # found in timestamps, not in the step counter


@shared
def frozen_episodes(facts: Facts) -> Mask:
    """Mark the episodes that hold one observation while their actions vary. Shape (E,)."""
    lengths = facts.ds.lengths
    long = lengths >= FROZEN_STEPS
    frozen = long & (facts.episode_sums(facts.still) == lengths - 1)
    if not frozen.any():
        return frozen
    frozen &= (
        facts.episode_sums(np.append(facts.action_hashes[1:] != facts.action_hashes[:-1], False) & facts.inner) > 0
    )
    frozen &= usable(facts)[facts.firsts]
    # Freezing every episode leaves too few distinct observations to count as continuous.
    return frozen & (continuous(facts) or (frozen[long].all() and _rich(facts, facts.firsts[frozen][:1])))


@shared
def judged(facts: Facts) -> Mask:
    """Mark the rows whose link must hold: inside an episode, and untouched by bad values or frozen observations."""
    blank, held = facts.mask(blank_rows(facts)), facts.still & bool(held_runs(facts)[1])
    spoiled = blank | np.roll(blank, -1) | held | np.repeat(frozen_episodes(facts), facts.ds.lengths)
    return facts.inner & usable(facts) & ~spoiled


@shared
def broken(facts: Facts) -> Mask:
    return judged(facts) & ~facts.linked


@shared
def counter_rises(facts: Facts) -> Array:
    """Compute the step counter's rise from each row to the next; NaN at an episode's end, and without a counter."""
    rises = np.full(facts.ds.n_steps, np.nan, np.float32)
    if facts.ds.stored.step is not None:
        rises[:-1] = np.diff(facts.ds.stored.step[:].astype(np.float64))
        rises[facts.lasts] = np.nan
    return rises


@shared
def gaps(facts: Facts) -> Gaps:
    """Find the gaps in the step counter or, if that shows none, in the timestamps."""
    counted = _counter_gaps(facts)
    found = counted if counted and len(counted.rows) else _clock_gaps(facts) or counted
    if found is None:
        require(facts.ds.stored.step is None and not find(facts.ds, "timestamps"), "The steps are irregular in time.")
        raise CannotCheckError("No step counter or timestamp is stored. If the source has one, name it in `fields`.")
    return found


def _counter_gaps(facts: Facts) -> Gaps | None:
    if facts.ds.stored.step is None:
        return None
    rises = counter_rises(facts)
    sizes, counts = np.unique(rises[rises > 0], return_counts=True)
    if not len(sizes):
        return Gaps(np.zeros(0, np.int64), 0, by_clock=False)
    usual = np.argmax(counts >= STRIDE_SHARE * counts.sum())
    if sizes[usual] != 1 and counts[usual] <= REGULAR_SHARE * counts.sum():
        return None
    missing = np.round(rises / sizes[usual]) - 1
    return _unlinked(facts, missing > 0, missing, by_clock=False)


def _clock_gaps(facts: Facts) -> Gaps | None:
    if not (found := find(facts.ds, "timestamps")) or not facts.inner.any():
        return None
    times = found[1][:].ravel()
    intervals = np.append(np.diff(times.astype(np.float64 if times.dtype.kind == "f" else np.int64)), 0)
    usual = np.median(intervals[facts.inner])
    excess = np.where(facts.inner, intervals / usual - 1, 0)  # in steps
    jitter = np.quantile(abs(excess[facts.inner]), 1 - STRIDE_SHARE)
    if not (usual > 0 and jitter < MAX_JITTER):
        return None
    # A frame that was only stamped late is followed by a short interval, and one stamped early comes after one.
    caught_up = np.minimum(np.minimum(np.roll(excess, 1), np.roll(excess, -1)), 0)
    lost = (excess > max(0.6, 3 * jitter)) & (excess + caught_up > 0.5)
    restarts = np.roll(times, -1) <= np.repeat(times[facts.firsts], facts.ds.lengths)  # that is an unmarked reset
    return _unlinked(facts, lost | ((excess < -1) & ~restarts), np.round(excess).clip(0), by_clock=True)


def _unlinked(facts: Facts, gap: Mask, missing: Array, by_clock: bool) -> Gaps:
    if facts.has_next and (by_clock or rarely_repeats(facts)):
        gap &= ~facts.linked  # the observations prove that nothing lies between
    return Gaps(np.flatnonzero(gap), int(missing[gap].sum()), by_clock)


@shared
def proven_repeats(facts: Facts) -> Indices:
    """List the rows that repeat the row before, as a broken link or an unchanged counter proves."""
    if not facts.has_next and facts.ds.stored.step is None:
        return np.zeros(0, np.int64)
    rises = counter_rises(facts)
    proof = (rises == 0) & (rises > 0).any()
    if facts.has_next:
        same_next = np.append(facts.next_hashes[1:] == facts.next_hashes[:-1], False)
        proof |= broken(facts) & ~(rises > 0) & same_next & ~_may_restart(facts, broken(facts) & ~same_next)
        if rarely_repeats(facts):  # the copy of a flagged last row is an episode of its own
            ends = facts.lasts[:-1][(facts.ds.lengths[1:] == 1) & (facts.ds.lengths[:-1] > 1)]
            proof[ends] = facts.next_hashes[ends] == facts.next_hashes[ends + 1]
    rows = np.flatnonzero(proof)
    return rows[facts.step_hashes[rows] == facts.step_hashes[rows + 1]] + 1 if len(rows) else rows


@shared
def breaks(facts: Facts) -> Indices:
    """List the rows whose link is broken, or whose counter falls, with no repeat or gap to explain it."""
    unexplained = broken(facts).copy() if facts.has_next else judged(facts) & (counter_rises(facts) < 0)
    unexplained[proven_repeats(facts) - 1] = False
    with suppress(CannotCheckError):
        unexplained[gaps(facts).rows] = False
    return np.flatnonzero(unexplained)


def next_is_copy(facts: Facts) -> bool:
    """Test whether each next observation is its own row's observation, although observations change."""
    same = facts.next_hashes == facts.obs_hashes
    same[facts.lasts[~facts.ds.has_final]] = True
    return bool(same[usable(facts)].all() and broken(facts).any())


def _may_restart(facts: Facts, resets: Mask) -> Mask:
    """Mark the rows in a discrete state that other unmarked resets lead to. A one-step episode may have recurred."""
    if rarely_repeats(facts) or not resets.any():
        return np.zeros_like(resets)
    return np.isin(facts.obs_hashes, facts.obs_hashes[np.flatnonzero(resets) + 1])


def _rich(facts: Facts, rows: Indices) -> bool:
    """Test whether these observations show a picture or hold fractions. A placeholder is blank, or whole numbers."""
    for _, column in leaves(facts.ds.observations):
        values = column[rows]
        if is_image(column) and values.min() < values.max():
            return True
        if not is_image(column) and column.dtype.kind == "f" and (values != np.round(values)).any():
            return True
    return False
