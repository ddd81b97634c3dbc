"""The five checks for an episode end that the trajectory continues across. `causes` tells them apart."""

from collections.abc import Callable
from functools import partial

import numpy as np

from inspector.checks import edits
from inspector.checks.causes import Cause
from inspector.checks.continued_ends import continued_ends
from inspector.checks.facts import CannotCheckError, Facts, require
from inspector.checks.findings import Severity
from inspector.checks.rule import Evidence, rule
from inspector.core.dataset import Dataset
from inspector.core.display import count
from inspector.core.episode import End
from inspector.core.indices import Indices

_JOINS = (
    "This joins episodes only because the observations change smoothly, so it joins real episodes if a reset does too."
)


@rule("repeated-end-flags", Severity.ERROR)
def repeated_end_flags(facts: Facts) -> Evidence | None:
    """One end is flagged on several rows.

    Passed: each end is flagged once.

    Why it matters: each extra flag makes a one-step episode, and these swamp the statistics of lengths and returns.

    How it is found: one-step episodes continue the episode before them, while most steps lie in long episodes. Flags
    inside episodes that an id or another column delimits are info: the episodes here are right, but a library that
    cuts at flags will get others.

    What to do: stop recording at the first flag. A flag that means "at the goal" is no episode end.

    Repair: keeps the last flag of each run.
    """
    stray = _stray_flags(facts)
    try:
        episodes = continued_ends(facts).causes.get(Cause.REPEATED_FLAG)
    except CannotCheckError:
        if not len(stray):
            raise
        episodes = None
    if episodes is not None:
        message = f"After {_of_ends(facts, episodes)}, a one-step episode continues the one before."
        return _evidence(
            facts,
            message,
            facts.lasts[episodes],
            partial(edits.join_next, facts.ds, episodes),
            None if continued_ends(facts).proven else _JOINS,
        )
    if not len(stray):
        return None
    return Evidence(
        f"An end flag is set on {count(len(stray), 'row')} inside episodes. Cutting at every flag would give "
        f"{facts.ds.n_episodes + len(stray):,} episodes instead of {facts.ds.n_episodes:,}.",
        stray,
        severity=Severity.INFO,
    )


@rule("autoreset-step", Severity.ERROR)
def autoreset_step(facts: Facts) -> Evidence | None:
    """A reset is stored as if it were a step.

    Passed: no reset is stored as a step.

    Why it matters: each episode begins with a made-up transition from the last one's final state to the new start.

    How it is found: episodes begin at the final observation of the one before, their first step jumps, and its reward
    is always 0. Without final observations, only an episode that follows an end in the same source and environment
    counts.

    What to do: Gymnasium's vector environments reset on the step after an end. Do not store that step.

    Repair: drops that row.
    """
    require(facts.ds.rewards is not None, "The dataset has no rewards.")
    return _made_up_first_step(facts, Cause.AUTORESET, "and its first step jumps to a new start with a reward of 0.")


@rule("stale-first-observation", Severity.ERROR)
def stale_first_observation(facts: Facts) -> Evidence | None:
    """Episodes begin with the last episode's final observation.

    Passed: no episode begins with the last one's observation.

    Why it matters: the first action is paired with a state that it was not taken in, and the true start is lost.

    How it is found: episodes begin where the one before ended, and their first step jumps rather than their last.
    It is a warning with no repair if an episode's first stack of frames still holds frames of the episode before.

    What to do: store the observation that the reset returns, and refill a frame stack at each reset.

    Repair: drops that row, with its reward.
    """
    if (episodes := continued_ends(facts).causes.get(Cause.STALE_FRAMES)) is not None:
        message = f"After {_of_ends(facts, episodes)}, the first stack of frames holds frames of the episode before."
        return Evidence(message, facts.firsts[episodes + 1], severity=Severity.WARNING, proven=False)
    return _made_up_first_step(facts, Cause.STALE_FIRST, "and its first step jumps.")


@rule("reset-in-next-observation", Severity.ERROR)
def reset_in_next_observation(facts: Facts) -> Evidence | None:
    """The final observation is really the next episode's start.

    Passed: final observations are not the next episode's start.

    Why it matters: a truncated episode bootstraps its value from the start of another one.

    How it is found: final observations equal the next episode's first one, and the last step jumps to get there. It
    is a warning if all of these episodes terminated, since nothing bootstraps from those.

    What to do: a vector environment that resets by itself puts the true final observation into its info. Store that.

    Repair: forgets those final observations.
    """
    require(facts.ds.has_final.any(), "No final observations are stored.")
    facts.require_unspoiled(["stale-first-observation"] if Cause.STALE_FRAMES in continued_ends(facts).causes else [])
    require(continued_ends(facts).proven, "Most episodes have no final observation.")
    if (episodes := continued_ends(facts).causes.get(Cause.RESET_IN_NEXT)) is None:
        return None
    n_bootstrapped = (~facts.ds.ended(End.TERMINATED)[episodes]).sum()
    return Evidence(
        f"At {_of_ends(facts, episodes)}, the final observation is the next episode's first. "
        + (
            f"{count(n_bootstrapped, 'episode')} would bootstrap from it."
            if n_bootstrapped
            else "All of these terminated."
        ),
        facts.lasts[episodes],
        partial(edits.forget_finals, facts.ds, episodes),
        None if n_bootstrapped else Severity.WARNING,
    )


@rule("boundary-without-reset", Severity.WARNING)
def boundary_without_reset(facts: Facts) -> Evidence | None:
    """An episode ends, but the trajectory goes on.

    Passed: no trajectory goes on across an episode end.

    Why it matters: returns are cut short, and a termination there sets the value of a live state to zero.

    How it is found: the next episode begins where this one ended, and neither its first step nor this one's last
    jumps. It is info if none of these ends is a termination, or if it is inferred without final observations. A jump
    into each episode's last row shows flags that are set a row late, which is a warning with no repair.

    What to do: nothing, if a stream was cut into chunks or a lost life ends an episode on purpose. Name a flag that
    marks each episode's first row as `first` in `fields`.

    Repair: joins these episodes.
    """
    if (episodes := continued_ends(facts).causes.get(Cause.LATE_FLAG)) is not None:
        message = (
            f"At {_of_ends(facts, episodes)}, the next episode carries on from the same state, and the observation "
            "jumps a row earlier. The flag seems to mark each episode's first row: load it with "
            '`fields={"first": ...}`.'
        )
        return Evidence(message, facts.lasts[episodes], proven=False)
    if (episodes := continued_ends(facts).causes.get(Cause.NO_RESET)) is None:
        facts.require_unspoiled([] if continued_ends(facts).exact else ["stale-first-observation"])
        lack = "discrete" if continued_ends(facts).proven else "missing"
        require(continued_ends(facts).exact, f"The final observations are {lack}, so a single end cannot be judged.")
        return None
    n_terminated, proven = facts.ds.ended(End.TERMINATED)[episodes].sum(), continued_ends(facts).proven
    return Evidence(
        f"At {_of_ends(facts, episodes)}, the next episode carries on from the same state. "
        f"Marked terminated: {n_terminated:,} of these.",
        facts.lasts[episodes],
        partial(edits.join_next, facts.ds, episodes),
        None if proven and n_terminated else Severity.INFO,
        proven,
        caution=None if proven else _JOINS,
    )


def _made_up_first_step(facts: Facts, cause: Cause, sign: str) -> Evidence | None:
    if (episodes := continued_ends(facts).causes.get(cause)) is None:
        return None
    rows = facts.firsts[episodes + 1]
    other = "" if continued_ends(facts).proven else " End flags that are set a row early would look the same."
    message = f"After {_of_ends(facts, episodes)}, the next episode begins where the last one stopped, {sign}{other}"
    return _evidence(facts, message, rows, partial(edits.drop_rows, facts.ds, rows), edits.lost_reward(facts.ds, rows))


def _evidence(
    facts: Facts, message: str, rows: Indices, repair: Callable[[], Dataset], caution: str | None
) -> Evidence:
    proven = continued_ends(facts).proven
    return Evidence(message, rows, repair, None if proven else Severity.WARNING, proven, caution=caution)


def _of_ends(facts: Facts, episodes: Indices) -> str:
    return f"{len(episodes):,} of {count(facts.ds.n_episodes - 1, 'end')} between episodes"


def _stray_flags(facts: Facts) -> Indices:
    stored, flagged = facts.ds.stored, np.zeros(facts.ds.n_steps, bool)
    for flag in (stored.terminated, stored.truncated, stored.done):
        if flag is not None:
            flagged |= flag[:]
    return np.flatnonzero(flagged & facts.inner)
