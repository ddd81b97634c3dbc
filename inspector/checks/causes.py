"""Classify why a trajectory continues across episode ends, by the step in which the reset really happened."""

from enum import Enum, auto

import numpy as np

from inspector.analysis.fingerprints import combine
from inspector.checks.dynamics import Model, model, start_like
from inspector.checks.facts import Facts, disagreement, share, stratified_sample
from inspector.checks.features import SAMPLE_ROWS, rarely_repeats, real_valued
from inspector.core.indices import Indices, Mask

UNSEEN_LEAD = 0.2  # by which resets are more often new, or scatter more, than the steps around them
UNSEEN_SHARE = 0.1  # of last steps are new transitions at least, if they lead to a reset
REWARDED_SHARE = 0.1  # of second steps are rewarded, so first steps would be too, if they were real


class Cause(Enum):
    REPEATED_FLAG = auto()
    AUTORESET = auto()
    STALE_FIRST = auto()
    STALE_FRAMES = auto()
    RESET_IN_NEXT = auto()
    LATE_FLAG = auto()
    NO_RESET = auto()


def cause_of(facts: Facts, ends: Indices, continued: Mask, proven: bool) -> Cause:
    """Find the reset in the next episode's first step, in this episode's last step or the one before, or nowhere."""
    episodes = stratified_sample(ends[continued], SAMPLE_ROWS)
    lasts = facts.lasts[episodes]
    firsts = lasts[facts.ds.lengths[episodes + 1] > 1] + 1
    zero_reward = facts.ds.rewards is not None and not facts.rewards[lasts + 1].any()
    few = continued.mean() < 0.5
    before = lasts[facts.ds.lengths[episodes] > 1] - 1
    if facts.has_next and share(~facts.linked[before]) > 0.5:
        return Cause.LATE_FLAG
    if fitted := model(facts):
        # Contacts jump too, so a few jumps have to land where the other episodes start.
        starts = np.append(0, facts.lasts[ends[~continued]] + 1) if few else None
        first, last = (_usual_jump(fitted, rows, starts) for rows in (firsts, lasts if proven else lasts[:0]))
        in_first, in_last = first > last, last > 0
        if not (first or last) and _usual_jump(fitted, before, starts) > 1:  # most signals exceed their usual error
            return Cause.LATE_FLAG
    elif few or (real_valued(facts) and rarely_repeats(facts)):
        return Cause.NO_RESET  # no jump can be seen, and every transition is new
    else:
        in_first, in_last = _counted_reset(facts, firsts, lasts, zero_reward)
    if in_first:
        return Cause.AUTORESET if zero_reward else Cause.STALE_FIRST
    return Cause.RESET_IN_NEXT if in_last else Cause.NO_RESET


def _usual_jump(fitted: Model, rows: Indices, starts: Indices | None) -> float:
    """Measure how far these steps jump; 0 if most do not. A crash jumps in a few signals, and a reset in most."""
    jumps = fitted.jumps(rows)
    if starts is not None:
        jumps &= start_like(fitted.facts, rows + 1, starts)
    if share(jumps) < 0.5:
        return 0.0
    return float(np.median(fitted.scores(rows, np.median))) + np.finfo(float).tiny  # never 0


def _counted_reset(facts: Facts, firsts: Indices, lasts: Indices, zero_reward: bool) -> tuple[bool, bool]:
    """Test whether first steps, and whether last steps, are resets between discrete states.

    A reset is a transition that does not occur in the middle of episodes. Where most transitions are new, it still
    gives itself away: it leads anywhere from one state, and a made-up step is never rewarded.
    """
    transitions = combine(facts.obs_hashes, facts.action_hashes, np.roll(facts.obs_hashes, -1))
    middle = facts.inner & ~facts.mask(firsts) & ~facts.mask(firsts + 1)
    steps = firsts, firsts[facts.inner[firsts + 1]] + 1, lasts
    new_first, new_second, new_last = (share(~np.isin(transitions[rows], transitions[middle])) for rows in steps)
    wide_first, wide_second, wide_last = (_scatter(facts, rows) for rows in steps)
    if new_last > new_first + UNSEEN_LEAD or (not zero_reward and wide_last > wide_first + UNSEEN_LEAD):
        return False, True
    made_up = zero_reward and (
        share(facts.rewards[firsts + 1] != 0) >= REWARDED_SHARE
        or wide_first > max(wide_second, wide_last) + UNSEEN_LEAD
    )
    return new_first > UNSEEN_LEAD + (0 if made_up else new_second), new_last >= UNSEEN_SHARE


def _scatter(facts: Facts, rows: Indices) -> float:
    """Compute the chance that two of these rows with the same state and action are followed by different states."""
    return share(disagreement(combine(facts.obs_hashes[rows], facts.action_hashes[rows]), facts.obs_hashes[rows + 1]))
