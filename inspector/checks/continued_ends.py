"""Find episode ends with no reset, and classify the cause. Five checks share the result."""

from dataclasses import dataclass

import numpy as np

from inspector.checks.bad_observations import blank_rows, leaks_frames
from inspector.checks.causes import Cause, cause_of
from inspector.checks.dynamics import Model, model, require_model
from inspector.checks.facts import Facts, binomial_tail, require, share, shared, stratified_sample
from inspector.checks.features import SAMPLE_ROWS, features, rarely_repeats
from inspector.checks.links import frozen_episodes, proven_repeats
from inspector.checks.ranges import usable
from inspector.core.episode import End
from inspector.core.indices import Indices, Mask

CHANCE = 1e-6  # that discrete states link every end by luck; a grid world often times out on its start state
MIN_ENDS = 3  # to speak of a pattern
PATTERN_SHARE = 0.8  # of the ends must show it, unless the links prove each one
SMALL_STEP = 0.2  # of the following step's score or the median end's: far too small for a reset
BLANK_SHARE = 0.25  # of the dimensions; fewer may be contacts and brakes that every episode ends on
RARELY_ZERO = 0.01  # where fewer real steps have a reward of 0, that alone gives a made-up one away
LONG_EPISODE = 8  # where most discrete steps lie in shorter episodes, as in Blackjack, one-step episodes are real


@dataclass(frozen=True, eq=False)
class ContinuedEnds:
    proven: bool  # by stored final observations
    exact: bool  # and those seldom recur, so that a single continued end is no chance
    causes: dict[Cause, Indices]  # the episodes whose end is continued


@shared
def continued_ends(facts: Facts) -> ContinuedEnds:
    require(facts.ds.n_episodes > 1, "The dataset has only one episode.")
    ends = _undamaged_ends(facts)
    if len(stacked := ends[followed(facts)[ends]]) >= MIN_ENDS and leaks_frames(facts, facts.lasts[stacked]):
        return ContinuedEnds(False, False, {Cause.STALE_FRAMES: stacked})
    has_final = facts.ds.has_final[ends]
    proven = bool(has_final.any() and has_final.mean() >= 0.5)
    exact = proven and rarely_repeats(facts)
    if proven:
        ends = ends[has_final]
        continued = _linked_across(facts, ends, exact)
    else:
        ends = ends[followed(facts)[ends]]
        lack = f"Final observations are missing, and under {MIN_ENDS} ends have a successor in the same source."
        require(len(ends) >= MIN_ENDS, lack)
        continued = _smooth_across(facts, require_model(facts), ends)

    repeated = _repeated_flags(facts, ends, continued, proven) & (exact | followed(facts)[ends])
    causes = {Cause.REPEATED_FLAG: ends[repeated]} if repeated.any() else {}
    ends, continued = ends[~repeated], continued[~repeated]
    # The ends inside a stream show the recorder's habit. Where each episode has a file of its own, links must do.
    own = followed(facts)[ends]
    own |= not (own & continued).any()
    if continued.any() and (exact or _systematic(facts, ends[own], continued[own], proven)):
        cause = cause_of(facts, ends[own], continued[own], proven)
        found = continued & (own | exact)
        if cause in (Cause.AUTORESET, Cause.STALE_FIRST):
            # A file can stop anywhere, and a reset can be as smooth as a step. There the first step itself must tell.
            sure = continued & own & (proven | (facts.ds.lengths[ends + 1] == 1))
            found = sure | _resets_first(facts, ends, found & ~sure if proven else facts.ds.has_start[ends + 1])
        if cause is Cause.AUTORESET:
            zero_reward = facts.rewards == 0
            found |= own & (not proven and share(zero_reward[~facts.mask(facts.firsts)]) < RARELY_ZERO)
            found &= zero_reward[facts.firsts[ends + 1]]
        causes |= {cause: ends[found]} if found.any() else {}
    elif not proven and len(chunks := _chunk_ends(facts, ends, continued)):
        causes[Cause.NO_RESET] = chunks
    return ContinuedEnds(proven, exact, causes)


@shared
def followed(facts: Facts) -> Mask:
    """Mark the episodes that really ended, and whose successor was recorded next by the same source and environment."""
    ds, lasts = facts.ds, facts.lasts[:-1]
    later = ds.source_rows[lasts + 1] > ds.source_rows[lasts]
    return later & (np.diff(ds.source_numbers) == 0) & ~ds.ended(End.OPEN)[:-1]


def _chunk_ends(facts: Facts, ends: Indices, continued: Mask) -> Indices:
    """List the time-outs that only cut a stream into chunks, between resets that are marked otherwise."""
    timeouts = facts.ds.ended(End.TRUNCATED)[ends]
    asked = facts, ends[timeouts], continued[timeouts], False
    return ends[timeouts & continued] if _systematic(*asked) and cause_of(*asked) is Cause.NO_RESET else ends[:0]


def _resets_first(facts: Facts, ends: Indices, asked: Mask) -> Mask:
    """Mark the `asked` ends after which the first step looks more like a reset than the step across the end does."""
    if not (fitted := model(facts)):
        return np.zeros_like(asked)
    found = asked & (facts.ds.lengths[ends + 1] > 1)
    lasts = facts.lasts[ends[found]]
    found[found] = fitted.scores(lasts + 1, np.median) > fitted.scores(lasts, np.median)
    return found


def _undamaged_ends(facts: Facts) -> Indices:
    """List the episodes that are followed by another, where no earlier defect touches the edges of either."""
    undamaged = ~frozen_episodes(facts) & usable(facts)[facts.firsts] & usable(facts)[facts.lasts]
    undamaged &= ~facts.mask(proven_repeats(facts))[facts.firsts]
    undamaged &= ~np.isin(facts.firsts, blank_rows(facts)) & ~np.isin(facts.lasts, blank_rows(facts))
    return np.flatnonzero(undamaged[:-1] & undamaged[1:])


def _linked_across(facts: Facts, ends: Indices, exact: bool) -> Mask:
    """Mark the ends whose final observation is the next episode's first, unless a robot came home to a fixed start."""
    linked = facts.final_hashes[ends] == facts.obs_hashes[facts.lasts[ends] + 1]
    if not exact or linked.mean() >= PATTERN_SHARE:
        return linked
    homes = facts.obs_hashes[np.append(0, facts.lasts[ends[~linked]] + 1)]
    return linked & ~np.isin(facts.final_hashes[ends], homes)


def _smooth_across(facts: Facts, fitted: Model, ends: Indices) -> Mask:
    """Mark the ends across which the step is no jump, or a far smaller one than the next step or the usual end."""
    scores = fitted.scores(facts.lasts[ends])
    smooth = scores <= fitted.limit
    if _blank_starts(facts, ends):
        return smooth
    long = facts.ds.lengths[ends + 1] > 1
    rows = facts.lasts[ends[long]]
    following = fitted.scores(rows + 1)
    smooth[long] |= scores[long] < SMALL_STEP * following
    # A crash jumps in a few signals, and a reset in most.
    doubtful = ~smooth[long] & (following > fitted.limit)
    across, after = (fitted.scores(rows[doubtful] + k, np.median) for k in (0, 1))
    smooth[np.flatnonzero(long)[doubtful]] = across < SMALL_STEP * after
    return smooth | (scores < SMALL_STEP * np.median(scores if smooth.mean() > 0.75 else scores[~smooth]))


def _blank_starts(facts: Facts, ends: Indices) -> bool:
    """Test whether what varies at the ends is fixed at the starts. A zero-filled frame stack jumps at first."""
    lasts = stratified_sample(facts.lasts[ends], SAMPLE_ROWS)
    at_end, at_start = (np.ptp(features(facts)[rows], axis=0) > 0 for rows in (lasts, lasts + 1))
    return share(~at_start[at_end]) > BLANK_SHARE


def _repeated_flags(facts: Facts, ends: Indices, continued: Mask, proven: bool) -> Mask:
    """Mark the ends that a one-step episode continues, if other ends are not continued in the same way."""
    lengths = facts.ds.lengths
    single = lengths[ends + 1] == 1
    repeated, others = single & continued, continued[~single]
    mostly_long = lengths[lengths >= (2 if rarely_repeats(facts) else LONG_EPISODE)].sum() > lengths.sum() / 2
    if not (repeated.any() and mostly_long and share(others) <= 0.5):
        return np.zeros_like(repeated)
    most = repeated.sum() >= max(MIN_ENDS, PATTERN_SHARE * single.sum())
    # Real one-step episodes may outnumber these, but then chance would link some other end too.
    lone = not others.any() and binomial_tail(repeated.sum(), single.sum(), 1 / (len(others) + 2)) < CHANCE
    return repeated & (most or (proven and (lone or rarely_repeats(facts))))


def _systematic(facts: Facts, ends: Indices, continued: Mask, proven: bool) -> bool:
    """Test whether nearly every end is continued, which a recorder's mistake would cause and chance would not."""
    if not proven:
        return len(ends) >= MIN_ENDS and continued.mean() >= PATTERN_SHARE
    if not continued.all():
        return False
    frequencies = facts.occurrences(facts.final_hashes[ends]) / facts.ds.n_steps
    require(np.log(frequencies).sum() < np.log(CHANCE), "So few episodes of discrete states may link up by chance.")
    return True
