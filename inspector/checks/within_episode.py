"""Checks for steps that are repeated, lost or reset inside an episode."""

from functools import partial

import numpy as np

from inspector.checks import edits
from inspector.checks.facts import Facts, require, stratified_sample
from inspector.checks.features import SAMPLE_ROWS, feature_sample, features, require_continuous
from inspector.checks.findings import Severity
from inspector.checks.links import breaks, gaps, judged, proven_repeats
from inspector.checks.named_columns import find
from inspector.checks.resets import inferred_resets
from inspector.checks.rule import Evidence, rule
from inspector.core.display import count
from inspector.core.indices import Indices

STILL_SHARE = 0.01  # where more steps stand still, equal rows are ordinary
FINE_SHARE = 0.9  # of a dimension's values are distinct, unless a sensor rounds them
BRISK_SHARE = 0.2  # of the median change; images that never change less do not pause by chance


@rule("repeated-step", Severity.ERROR)
def repeated_step(facts: Facts) -> Evidence | None:
    """A step is stored twice in a row.

    Passed: no step is stored twice in a row.

    Why it matters: its reward counts twice, and sequence models see a pause that never happened.

    How it is found: two neighbouring rows are equal, and their next observation or step counter shows that no step
    lies between them. With neither it is a warning, for a lone pair among finely resolved observations of which
    under {STILL_SHARE:.0%} stand still.

    What to do: look for a write that was retried, or chunks that overlap.

    Repair: drops the second row, so that its reward counts once.
    """
    proven = facts.has_next or facts.ds.stored.step is not None
    rows = proven_repeats(facts) if proven else _lone_repeats(facts)
    if not len(rows):
        return None
    return Evidence(
        f"At {count(len(rows), 'place')} among {facts.ds.n_steps:,} steps, a row repeats the one before it.",
        rows,
        partial(edits.drop_rows, facts.ds, rows),
        None if proven else Severity.WARNING,
        proven,
    )


@rule("missing-step", Severity.ERROR)
def missing_step(facts: Facts) -> Evidence | None:
    """Steps are missing inside an episode.

    Passed: no steps are missing inside episodes.

    Why it matters: dynamics are learnt across the gap, and the lost rewards are missing from the return.

    How it is found: the step counter rises by more than its usual stride. A constant frame skip is no gap. It is a
    warning if only a steady clock shows it, by an interval of about twice the usual or more, or by running back.

    What to do: look for a filter, a sampler or lost messages between the environment and the file.

    Repair: splits the episode at each gap. The first part ends for an unknown reason, and the second lacks its start.
    """
    rows, n_missing, by_clock = gaps(facts)
    if not len(rows):
        return None
    proven = facts.has_next or not by_clock
    sign = f"skips {'about ' * by_clock}{count(n_missing, 'step')}" if n_missing else "runs back"
    return Evidence(
        f"The {'clock' if by_clock else 'step counter'} {sign}, at {count(len(rows), 'place')} in "
        f"{count(facts.episodes_with(rows).sum(), 'episode')}.",
        rows,
        partial(edits.split_after, facts.ds, rows, restarts=False),
        None if proven else Severity.WARNING,
        proven,
        focus=(clock[0], 0) if by_clock and (clock := find(facts.ds, "timestamps")) else None,
    )


@rule("unmarked-reset", Severity.ERROR)
def unmarked_reset(facts: Facts) -> Evidence | None:
    """The environment was reset, but no episode ends there.

    Passed: no sign of a reset inside an episode.

    Why it matters: returns add up across episodes, and values bootstrap through the reset.

    How it is found: a stored next observation is not the following row's observation, or the step counter falls.
    With neither it is a warning, for a step that jumps as the marked resets do and lands where episodes start, or for
    jumps of many times the usual step that take most dimensions back to one place, or recur at a fixed period. A jump
    alone proves nothing, since walls, wrapped angles and new goals jump too.

    What to do: time-outs are the usual cause. Store the truncation flag, or set `max_episode_steps`.

    Repair: splits the episode there. The first part ends for an unknown reason, and keeps its final observation.
    """
    counter = facts.ds.stored.step is not None
    rows, proven = breaks(facts), True
    sign = "the next observation is not the following row's" if facts.has_next else "the step counter falls"
    if not facts.has_next and not len(rows):
        rows, proven, sign = inferred_resets(facts), False, "the observation jumps to where episodes start"
    if not len(rows):
        return None
    episodes = count(facts.episodes_with(rows).sum(), "episode")
    other = " Rows that were lost would look the same." if proven and not counter else ""
    other += "" if proven else " Resets that jump less would not show."
    return Evidence(
        f"At {count(len(rows), 'place')} inside {episodes}, {sign}.{other}",
        rows,
        partial(edits.split_after, facts.ds, rows, restarts=True),
        None if proven else Severity.WARNING,
        proven,
    )


def _lone_repeats(facts: Facts) -> Indices:
    require_continuous(facts, "No next observations or step counter are stored")
    still = facts.still & judged(facts)
    if not still.any():
        return np.zeros(0, np.int64)
    require(
        still.sum() < STILL_SHARE * facts.inner.sum() and _never_pauses(facts),
        "No next observations or step counter are stored, and these observations can stand still.",
    )
    # A delayed sensor shows the first observation twice.
    rows = np.flatnonzero(still & ~np.roll(still, 1) & ~np.roll(still, -1) & ~facts.mask(facts.firsts))
    return rows[facts.step_hashes[rows] == facts.step_hashes[rows + 1]] + 1


def _never_pauses(facts: Facts) -> bool:
    """Test whether equal neighbouring rows cannot be a slow moment that rounding hid."""
    values, n_dimensions = features(facts), len(features(facts).dimensions)
    if any(len(np.unique(column)) >= FINE_SHARE * len(column) for column in feature_sample(facts).T[:n_dimensions]):
        return True
    rows = stratified_sample(np.flatnonzero(judged(facts) & ~facts.still), SAMPLE_ROWS)
    moves = values.sizes(values[rows + 1] - values[rows])[:, n_dimensions:]
    return bool((moves.min(axis=0) > BRISK_SHARE * np.median(moves, axis=0)).any())
