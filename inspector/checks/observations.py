"""Checks for observations that were overwritten, held or left blank."""

from functools import partial

import numpy as np

from inspector.checks.bad_observations import FROZEN_STEPS, blank_rows, held_runs, replayed
from inspector.checks.facts import Facts, require
from inspector.checks.features import measurable, require_continuous
from inspector.checks.findings import Severity
from inspector.checks.links import frozen_episodes, next_is_copy
from inspector.checks.rule import Evidence, rule
from inspector.core.display import count
from inspector.core.episode import End

REMEMBERS = 0.2  # the correlation between the rewards of different actions in a row, which a bandit does not reach


@rule("blank-observation", Severity.WARNING)
def blank_observation(facts: Facts) -> Evidence | None:
    """Some observations are all zeros.

    Passed: no observation is an all-zero placeholder.

    Why it matters: the model learns two impossible transitions at each, and the zeros skew any normalisation.

    How it is found: a continuous observation or an image is zero throughout, with a jump into it and a jump out of it.
    Episodes that truly start at zero, and zeros that pad an episode's end, do not count.

    What to do: look for a row of a preallocated array that was never written, or a sensor that dropped a frame.
    """
    require(measurable(facts), "The observations are discrete or text, so all zeros may be a real state.")
    if not len(rows := blank_rows(facts)):
        return None
    where = (
        f"{len(rows):,} of {facts.ds.n_steps:,} observations, in {count(facts.episodes_with(rows).sum(), 'episode')}"
    )
    return Evidence(f"{where}, are all zeros and far from the rows beside them.", rows, proven=False)


@rule("frozen-observations", Severity.ERROR)
def frozen_observations(facts: Facts) -> Evidence | None:
    """Observations do not change when they should.

    Passed: no observations are frozen or held.

    Why it matters: actions are paired with states that they were not taken in, so the data shows no true dynamics.

    How it is found: the next observation equals the observation in every row, although observations change. It is a
    warning if the actions vary while a continuous observation is held for a whole episode of {FROZEN_STEPS} or more
    steps, or for runs of one regular length; while all episodes have the same observations; or while there is only
    one observation, and the rewards are not a bandit's.

    What to do: copy each observation before storing it, read a new one for each action of a chunk, and record again.

    Repair: drops the frozen episodes with their rewards, if others remain.
    """
    ds, warning = facts.ds, partial(Evidence, severity=Severity.WARNING, proven=False)
    if facts.has_next and next_is_copy(facts):
        message = f"The next observation equals the observation in all {ds.n_steps:,} rows, though observations change."
        return Evidence(message, stops_checks=True)
    facts.require_actions()
    if (frozen := frozen_episodes(facts)).any():
        return warning(
            f"The observation never changes in {frozen.sum():,} of {count(ds.n_episodes, 'episode')} "
            f"({ds.lengths[frozen].sum():,} steps), although the actions do.",
            facts.firsts[frozen],
            None if frozen.all() else partial(ds.select, ~frozen),
            stops_checks=bool(frozen.all()),
        )
    firsts, length = held_runs(facts)
    if length:
        return warning(
            f"{len(firsts):,} observations are each held for {length} steps, while the actions vary.", firsts
        )
    if len(facts.obs_counts[0]) == 1:
        require(_is_no_bandit(facts), "There is only one observation, as in a bandit.")
        return warning(f"All {ds.n_steps:,} steps have the same observation, while the actions vary.")
    if replayed(facts):
        return warning(f"All {ds.n_episodes:,} episodes have the same observations, under different actions.")
    if not facts.has_next:
        require_continuous(facts)
    return None


def _is_no_bandit(facts: Facts) -> bool:
    """Test whether the actions vary, and rewards are absent or constant, or they or the ends show a hidden state."""
    rows = np.flatnonzero(facts.inner & (facts.action_hashes != np.roll(facts.action_hashes, -1)))
    if len(rows) < FROZEN_STEPS or np.median(facts.ds.lengths) < FROZEN_STEPS:
        return False
    ends_vary = len(np.unique(facts.ds.lengths[facts.ds.ended(End.TERMINATED)])) > 2
    if ends_vary or facts.ds.rewards is None or facts.rewards.min() == facts.rewards.max():
        return True
    return bool(np.corrcoef(facts.rewards[rows], facts.rewards[rows + 1])[0, 1] > REMEMBERS + 3 / np.sqrt(len(rows)))
