"""Checks of where episodes end, and why."""

import math
from functools import partial

import numpy as np

from inspector.checks import edits
from inspector.checks.facts import Facts, binomial_tail, require, shared, stratified_sample, too_few
from inspector.checks.features import features
from inspector.checks.findings import Severity
from inspector.checks.links import breaks
from inspector.checks.ranges import flat, usable
from inspector.checks.rule import Evidence, rule
from inspector.core.column import CHUNK_BYTES
from inspector.core.display import count
from inspector.core.episode import End
from inspector.core.indices import Mask
from inspector.core.metadata import Audit
from inspector.core.nested import leaves

ENDLESS_STEPS = 1000  # the longest common time limit; a shorter file may be a part of one episode
MIN_BOTH_FLAGS = 3  # one or two episodes do terminate on the very step of the limit
MIN_LIMIT = 10  # a shorter greatest length is the nature of the task
NEARBY_LENGTHS = 5  # the lengths below the greatest that it is compared with
PILE_EPISODES = 5
PILE_CHANCE = 0.001
ROUND_LIMIT = 50  # people choose multiples of it,
ROUND_CHANCE = 0.05  # so there, and at a declared limit, less evidence will do
STEADY_RISE = 3  # times as many episodes as at the length below are still no pile
_CLOCK_ROWS = 2000
_CLOCK_FIT = 0.9999  # correlation with the step number; a steady walk stays below it


@rule("no-episode-ends", Severity.WARNING)
def no_episode_ends(facts: Facts) -> Evidence | None:
    """The whole file is one episode.

    Passed: the file is not one endless episode.

    Why it matters: if the environment was reset, returns and windows run across those resets.

    How it is found: no episode ends in {ENDLESS_STEPS:,} steps or more.

    What to do: set `max_episode_steps`, or name the end flag in `fields`. A continuing task has no ends, and is fine.
    """
    ds = facts.ds
    # Without flags the file's own end is unknown too, unless it comes right at the common time limit.
    unended = ds.ended(End.OPEN) | (ds.ended(End.UNKNOWN) & (ds.stored.done is None) & (ds.n_steps > ENDLESS_STEPS))
    if ds.n_episodes > 1 or not unended[0]:
        return None
    require(ds.n_steps >= ENDLESS_STEPS, f"The dataset's {count(ds.n_steps, 'step')} may be a part of one episode.")
    return Evidence(f"No episode ends in {ds.n_steps:,} steps.", proven=False)


@rule("timeout-as-terminal", Severity.ERROR, spoils_fits=False)
def timeout_as_terminal(facts: Facts) -> Evidence | None:
    """Time-outs are stored as terminations.

    Passed: no sign of time-outs stored as terminations.

    Why it matters: the value of every state at the time limit is cut to zero, though the task would have gone on.

    How it is found: no episode is marked truncated alone, and {MIN_BOTH_FLAGS} or more ends carry both flags. It is a
    warning if terminations pile up at the greatest length, against the {NEARBY_LENGTHS} lengths below it. That is
    not reported if they end on a goal's reward, all in one state, if the observation counts time, or if the lengths
    rise steadily up to the greatest, as in a game that ends when its board is full.

    What to do: store the truncation flag apart from the termination flag.

    Repair: marks these episodes truncated.
    """
    ds = facts.ds
    require(
        ds.ended(End.TERMINATED).any() or ds.ended(End.TRUNCATED).any(), "No end is marked as terminated or truncated."
    )
    if (both := flagged_timeouts(facts)).any():
        message = f"{both.sum():,} of {ds.n_episodes:,} ends carry both flags, and none is marked truncated alone."
        return Evidence(message, facts.lasts[both], partial(edits.mark_truncated, ds, both))
    if ds.ended(End.TRUNCATED).any():
        return None
    # An episode that hides a reset, or lacks its start, has no telling length.
    whole = ds.has_start & ~facts.episodes_with(breaks(facts))
    limit = int(ds.lengths[whole].max(initial=0))
    pile = whole & ds.ended(End.TERMINATED) & (ds.lengths == limit)
    n_below = int((whole & (ds.lengths < limit) & (ds.lengths >= limit - NEARBY_LENGTHS)).sum())
    if not _piles_up(facts, limit, int(pile.sum()), n_below):
        require(
            whole.sum() > pile.sum() or whole.sum() >= PILE_EPISODES,
            too_few(whole.sum(), "whole episode", PILE_EPISODES),
        )
        return None
    # Two players move in turn, so only every other length may occur.
    n_nearest = max((whole & (ds.lengths == limit - back)).sum() for back in (1, 2))
    if (n_nearest >= PILE_EPISODES and pile.sum() <= STEADY_RISE * n_nearest) or _intended(facts, pile):
        return None
    return Evidence(
        f"{pile.sum():,} of {ds.n_episodes:,} episodes terminate after exactly {limit:,} steps, the greatest length, "
        f"against {n_below:,} at the {NEARBY_LENGTHS} lengths below. None is marked truncated.",
        facts.lasts[pile],
        partial(edits.mark_truncated, ds, pile),
        Severity.WARNING,
        proven=False,
    )


@rule("metadata-mismatch", Severity.WARNING, spoils_fits=False)
def metadata_mismatch(facts: Facts) -> Evidence | None:
    """What the source declares contradicts its rows.

    Passed: what the source declares agrees with its rows.

    Why it matters: code that trusts the declared totals or time limit gets wrong sizes, timesteps and scores, and
    LeRobot normalises with the declared statistics.

    How it is found: the declared number of steps or episodes differs from the count, or an episode is longer than the
    declared time limit. In a LeRobot folder, each numeric feature's declared count, minimum, maximum and mean, and
    each episode's length, rows and data file, are compared too. Totals are not compared for a selection or a merge, and
    are info where some of LeRobot's data files were not downloaded.

    What to do: check that the download is whole, and write the metadata again after editing a dataset.
    """
    ds, declared = facts.ds, facts.ds.metadata
    limit = declared.max_episode_steps
    pairs = {"step": (declared.total_steps, ds.n_steps), "episode": (declared.total_episodes, ds.n_episodes)}
    totals = {noun: (stated, found) for noun, (stated, found) in pairs.items() if stated is not None}
    require(totals or limit, "The source declares no totals or time limit that apply to these episodes.")
    problems = [
        f"The source declares {count(stated, noun)}, but holds {found:,}."
        for noun, (stated, found) in totals.items()
        if stated != found and (noun == "step" or not facts.spoiled_by)
    ]
    audit = declared.total_audit() if declared.total_audit and totals else Audit([], partial=False)
    if audit.partial and problems and not audit.problems:
        return Evidence(f"{' '.join(problems)} Some of its data files are not here.", severity=Severity.INFO)
    problems += audit.problems
    # A defect that merges episodes or adds steps to them has its own finding.
    too_long = (ds.lengths > (limit or math.inf)) & (not facts.spoiled_by)
    if too_long.any():
        problems.append(
            f"The declared time limit is {limit:,} steps, but it is exceeded by {too_long.sum():,} of "
            f"{count(ds.n_episodes, 'episode')}, with up to {ds.lengths.max():,} steps."
        )
    return Evidence(" ".join(problems), facts.firsts[too_long] + (limit or 0)) if problems else None


@shared
def both_flags(facts: Facts) -> Mask:
    """Mark the episodes whose last row is flagged both terminated and truncated. Shape (E,)."""
    terminated, truncated = facts.ds.stored.terminated, facts.ds.stored.truncated
    if terminated is None or truncated is None:
        return np.zeros(facts.ds.n_episodes, bool)
    return terminated[facts.lasts] & truncated[facts.lasts]


def flagged_timeouts(facts: Facts) -> Mask:
    """Mark the episodes with both flags, if the termination flag is evidently set at every time-out. Shape (E,)."""
    both = both_flags(facts)
    return both & (both.sum() >= MIN_BOTH_FLAGS and not facts.ds.ended(End.TRUNCATED).any())


def _piles_up(facts: Facts, limit: int, n_at: int, n_below: int) -> bool:
    declared = facts.ds.metadata.max_episode_steps
    if limit < MIN_LIMIT or n_at < 2 or (declared is not None and limit < declared):
        return False
    chance = binomial_tail(n_at, n_at + n_below, 1 / (NEARBY_LENGTHS + 1))
    if limit % ROUND_LIMIT == 0 or limit == declared:
        return chance < ROUND_CHANCE
    return n_at >= PILE_EPISODES and chance < PILE_CHANCE


def _intended(facts: Facts, pile: Mask) -> bool:
    """Test whether these episodes end at a goal, in one state, or at a horizon that the agent can see."""
    ds, lasts = facts.ds, facts.lasts[pile]
    if ds.rewards is not None and len(others := facts.rewards[facts.inner & usable(facts)]):
        final = facts.rewards[lasts]
        if np.mean((final < others.min()) | (final > others.max())) > 0.5:
            return True
    finals = facts.final_hashes[pile]
    # Final observations that are all the start are a reset that was stored, not a goal.
    at_goal = (
        ds.has_final[pile].all() and len(np.unique(finals)) == 1 and finals[0] not in facts.obs_hashes[facts.firsts]
    )
    if at_goal or len(np.unique(facts.obs_hashes[lasts])) == 1:
        return True
    rows = stratified_sample(np.flatnonzero(usable(facts) & np.repeat(pile, ds.lengths)), _CLOCK_ROWS)
    time, values = ds.places(rows)[:, 1], features(facts)[rows][:, : len(features(facts).dimensions)]
    clocks = list(values.T)
    for _, column in leaves(ds.observations):  # the pieces on a board count the moves too
        if column.is_numeric and column.row_bytes * len(rows) <= CHUNK_BYTES:
            cells = flat(column[rows])
            clocks += [cells.sum(axis=1, dtype=np.float64), np.count_nonzero(cells, axis=1)]
    return len(rows) > 2 and any(abs(np.corrcoef(time, clock)[0, 1]) > _CLOCK_FIT for clock in clocks)
