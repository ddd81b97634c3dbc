"""Facts that are true of many healthy datasets, and still matter to training."""

from functools import partial

import numpy as np

from inspector.checks.ends import both_flags, flagged_timeouts
from inspector.checks.facts import Facts, require
from inspector.checks.findings import Severity
from inspector.checks.rule import Evidence, rule
from inspector.core.display import count
from inspector.core.episode import End
from inspector.core.indices import Mask

WASTED_SHARE = 0.5  # of a padded batch; from here on, batching by length at least doubles the throughput


@rule("partial-episode", Severity.INFO)
def partial_episode(facts: Facts) -> Evidence | None:
    """An episode lacks its start or its end.

    Passed: no episode lacks its start or its end.

    Why it matters: its return is too small, so it misleads rankings and return-conditioned training.

    How it is found: the recording stops inside the episode, its step counter starts late, or it is the oldest of a
    full ring buffer. Or most time-outs have one length, and it is flagged as a time-out at a shorter length of its own.

    What to do: its single steps are fine to train on. Return statistics here leave out episodes that are unfinished or
    known to lack their start, but count the others until you repair this.

    Repair: drops these episodes, with their rewards.
    """
    ds = facts.ds
    late, unfinished = ~ds.has_start | _counts_late(facts), ds.ended(End.OPEN)
    cut_short = _cut_short(facts) & ~late
    if not (partial_ones := late | unfinished | cut_short).any():
        return None
    kinds = {
        "without a start": late.sum(),
        "unfinished": unfinished.sum(),
        "flagged as timed out too early": cut_short.sum(),
    }
    return Evidence(
        f"Only a part is stored of {partial_ones.sum():,} of {count(ds.n_episodes, 'episode')}: "
        f"{', '.join(f'{n:,} {kind}' for kind, n in kinds.items() if n)}.",
        np.where(late, facts.firsts, facts.lasts)[partial_ones],
        None if partial_ones.all() else partial(ds.select, ~partial_ones),
    )


@rule("final-observation-missing", Severity.INFO)
def final_observation_missing(facts: Facts) -> Evidence | None:
    """The observation after an episode's last action is not stored.

    Passed: every episode has its final observation.

    Why it matters: unless the episode terminated, its last step has no state to bootstrap from.

    How it is found: an episode has neither a next observation on its last row nor one more observation than actions.

    What to do: leave those last steps out of one-step targets, as the transitions table does.
    """
    ds, missing = facts.ds, ~facts.ds.has_final
    if not missing.any():
        return None
    n_lost = (missing & ~ds.ended(End.TERMINATED)).sum()
    loss = f"That leaves {count(n_lost, 'step')} without a target." if n_lost else "All of these terminated."
    return Evidence(
        f"No final observation in {missing.sum():,} of {count(ds.n_episodes, 'episode')}. {loss}",
        facts.lasts[missing],
    )


@rule("end-reason-unknown", Severity.INFO)
def end_reason_unknown(facts: Facts) -> Evidence | None:
    """The source does not say why episodes end.

    Passed: no episode ends for an unknown reason.

    Why it matters: a value must bootstrap after a time-out and must not after a termination.

    How it is found: an end is marked by a lone done flag, an id or a file boundary.

    What to do: give the time limit as `max_episode_steps`.
    """
    ds, unknown = facts.ds, facts.ds.ended(End.UNKNOWN)
    if not unknown.any():
        return None
    longest = ds.lengths[unknown].max()
    return Evidence(
        f"The reason is unknown for {unknown.sum():,} of {count(ds.n_episodes, 'end')}. The greatest length among "
        f"them is {count(longest, 'step')}, reached by {(ds.lengths[unknown] == longest).sum():,}.",
        facts.lasts[unknown],
    )


@rule("both-end-flags", Severity.INFO)
def both_end_flags(facts: Facts) -> Evidence | None:
    """An end is flagged both terminated and truncated.

    Passed: no real termination is also flagged as a time-out.

    Why it matters: d3rlpy refuses such data, and other libraries differ in which flag wins.

    How it is found: both flags are set on an episode's last row, as Gymnasium does on a termination at the time limit.

    What to do: it counts as terminated here. Clear the truncation flag before handing the file to d3rlpy.
    """
    stored = facts.ds.stored
    require(
        stored.terminated is not None and stored.truncated is not None,
        "The source does not store both a termination and a truncation flag.",
    )
    if not (both := both_flags(facts) & ~flagged_timeouts(facts)).any():
        return None
    return Evidence(f"Both flags are set at {both.sum():,} of {count(facts.ds.n_episodes, 'end')}.", facts.lasts[both])


@rule("padding-heavy", Severity.INFO)
def padding_heavy(facts: Facts) -> Evidence | None:
    """A padded batch would be mostly padding.

    Passed: padding would fill at most half of a batch.

    Why it matters: memory and compute go to masked steps, and an unmasked mean is mostly the pad value.

    How it is found: padding every episode to the longest wastes over {WASTED_SHARE:.0%} of the batch.

    What to do: batch episodes of similar length together, or train on windows.
    """
    lengths = facts.ds.lengths
    wasted = 1 - lengths.mean() / lengths.max()
    if wasted <= WASTED_SHARE:
        return None
    return Evidence(
        f"Padding to the longest episode ({lengths.max():,} steps, against a mean of {lengths.mean():,.1f}) "
        f"wastes {wasted:.1%} of a batch."
    )


def _cut_short(facts: Facts) -> Mask:
    """Mark the time-outs that are shorter than most, each at a length of its own. Another source's limit recurs."""
    truncated = facts.ds.ended(End.TRUNCATED) & facts.ds.has_start
    lengths, counts = np.unique(facts.ds.lengths[truncated], return_counts=True)
    if counts.max(initial=0) < max(2, (counts.sum() + 1) / 2):
        return np.zeros_like(truncated)
    own = counts <= 1 + len(counts) // 5  # among many, a few lengths coincide
    return truncated & np.isin(facts.ds.lengths, lengths[own & (lengths < lengths[counts.argmax()])])


def _counts_late(facts: Facts) -> Mask:
    """Mark the episodes whose step counter starts above the 0 or 1 at which most others start."""
    if facts.ds.stored.step is None:
        return np.zeros(facts.ds.n_episodes, bool)
    starts = facts.ds.stored.step[facts.firsts]
    usual = np.median(starts)
    return (starts > usual) & (usual in (0, 1))
