"""Infer the resets that no flag marks and no stored next observation proves."""

import numpy as np

from inspector.checks.bad_observations import COMES_BACK
from inspector.checks.dynamics import JUMP_SCORE, Model, require_model, row_chunks, start_like
from inspector.checks.facts import CannotCheckError, Facts, require, stratified_sample
from inspector.checks.features import SAMPLE_ROWS, feature_sample
from inspector.core.episode import End
from inspector.core.indices import Array, Indices, Mask

RESET_MIN_EPISODES = 5  # to know what a start looks like
RESET_SCORE = 3  # times the model's usual error
RESET_FRACTION = 0.1  # of a small marked reset's score
COMMON_STARTS = 0.01  # where more steps land among the starts, landing there says little,
RESET_LEAD = 1.2  # so the jump must also beat every other one by this much
TELLTALE_SHARE = 0.8  # a signal that jumps at this share of the marked resets is a sign of one
FAR_JUMP = 10  # times the model's usual error in that dimension
NOTABLE = 0.25  # of a dimension's standard deviation; a smaller change restarts nothing
HOME = 0.5  # of its distance from the starts is left, at most, in a dimension that returns there
MAX_CARRIED_ON = 0.2  # of the dimensions may run on through a reset, as a global clock does
_PERIOD_ROWS = 200
MAX_EVIDENT_SHARE = 0.1  # of all steps
MAX_RESET_SHARE = 0.05  # of all steps; anything more frequent is part of the dynamics


def inferred_resets(facts: Facts) -> Indices:
    """List the steps that give themselves away as resets, and those that look like the resets known by then."""
    facts.require_unspoiled()
    model, ds = require_model(facts), facts.ds
    starts, unmarked = facts.firsts[ds.has_start], _evident_resets(facts, model)
    true_starts = starts[starts > 0][model.jumps(starts[starts > 0] - 1)] if len(unmarked) else starts[:0]
    if len(true_starts) >= RESET_MIN_EPISODES:
        unmarked = unmarked[start_like(facts, unmarked + 1, true_starts, most=TELLTALE_SHARE)]
    elif len(unmarked) <= max(2, len(true_starts)):  # so few may be crashes, unless they land on the very first state
        unmarked = unmarked[facts.obs_hashes[unmarked + 1] == facts.obs_hashes[0]]
    if len(unmarked):  # the flags may have drifted, and then say nothing about what a start looks like
        unmarked = np.union1d(unmarked, _on_period(facts, model, unmarked))
        starts = np.union1d(unmarked + 1, true_starts)
    try:
        known = _known_reset_scores(facts, model, starts)
    except CannotCheckError:
        if len(unmarked):
            return unmarked
        raise
    steps = np.flatnonzero(facts.inner & ~facts.mask(facts.firsts))
    lands = start_like(facts, steps + 1, starts)

    rows = steps[lands & ~np.repeat(_timed_out(facts) & (not len(unmarked)), ds.lengths)[steps]]
    rows = rows[model.scores(rows) > max(RESET_SCORE, RESET_FRACTION * np.quantile(known.max(axis=1), 0.1))]
    rows = rows[_jumps_like(model, rows, known) & ~_glitches(facts, model, rows)]
    if len(rows) and COMMON_STARTS < lands.mean() < 1:
        rows = rows[model.scores(rows) > RESET_LEAD * model.scores(steps[~lands]).max()]
    return np.union1d(unmarked, rows if len(rows) <= MAX_RESET_SHARE * len(steps) else rows[:0])


def _evident_resets(facts: Facts, model: Model) -> Indices:
    """List the steps inside episodes at which most moving dimensions start afresh.

    Steps, those across ends included, are grouped by the dimension that jumps far. A wall, a wrapped angle or a new
    goal makes such a group too, but then the other dimensions carry on from where they were.
    """
    values, steps = model.features, stratified_sample(np.flatnonzero(facts.inner), SAMPLE_ROWS)
    dims = np.flatnonzero(np.mean(values[steps + 1] != values[steps], axis=0)[: len(values.dimensions)] > 0.5)
    notable = NOTABLE * feature_sample(facts).std(axis=0)[dims]
    rows, far = _far_jumps(facts, model, dims, notable)
    before, after = values[rows][:, dims], values[rows + 1][:, dims]
    found = np.zeros(len(rows), bool)
    for group in map(np.flatnonzero, far.T[far.any(axis=0)]):
        home = np.median(np.vstack([after[group], values[facts.firsts[:1]][:, dims]]), axis=0)
        step, landed = abs(after[group] - before[group]), abs(after[group] - home)
        comes_home = (landed < HOME * abs(before[group] - home)) & (step > notable)
        restarts, away = comes_home | far[group], np.median(landed, axis=0)
        periods = np.diff(rows[group])
        periodic = len(periods) >= 2 and np.mean(periods == np.median(periods)) > 0.5
        carried_on = np.mean(away > np.maximum(np.median(step, axis=0) / HOME, notable))
        if np.mean(restarts.mean(axis=0) >= 0.5) > 0.5 and carried_on <= MAX_CARRIED_ON:
            stays = (landed > np.maximum(np.maximum(step, 2 * away) / HOME, notable)).mean(axis=1) > MAX_CARRIED_ON
            alike = restarts.sum(axis=1) >= min(len(dims), max(2, len(dims) / 3))
            found[group] |= alike & ~stays & (periodic or comes_home.mean() > 1 / 3)
    found &= facts.inner[rows]
    return rows[found] if found.sum() <= MAX_EVIDENT_SHARE * facts.ds.n_steps else rows[:0]


def _on_period(facts: Facts, model: Model, resets: Indices) -> Indices:
    """List every step on a period that these resets keep, if nearly all of those steps jump."""
    span = np.gcd.reduce(np.diff(resets))
    periods = np.arange(round(1 / MAX_EVIDENT_SHARE), min(span, facts.ds.n_steps // RESET_MIN_EPISODES) + 1)
    for period in periods[span % periods == 0]:
        due = np.arange(resets[0] % period, facts.ds.n_steps - 1, period)
        if np.mean(model.scores(stratified_sample(due, _PERIOD_ROWS)) > JUMP_SCORE) >= TELLTALE_SHARE:
            return due[facts.inner[due]]
    return resets


def _far_jumps(facts: Facts, model: Model, dims: Indices, notable: Array) -> tuple[Indices, Mask]:
    """List the steps that jump far in any of these dimensions, and mark in which. Shapes (K,) and (K, len(dims))."""
    found, limits = [], np.maximum(FAR_JUMP * model.usual[dims], notable) / model.scale[dims]
    for rows in row_chunks(np.flatnonzero(~facts.mask(facts.firsts)[:-1])):  # a first step may settle the physics
        far = abs(model.features[rows + 1] - model.features[rows])[:, dims] > notable
        rows, far = rows[far.any(axis=1)], far[far.any(axis=1)]
        far &= model.signal_scores(rows)[:, dims] > limits
        rows, far = rows[far.any(axis=1)], far[far.any(axis=1)]
        lasting = ~_glitches(facts, model, rows)
        found.append((rows[lasting], far[lasting]))
    return np.concatenate([rows for rows, _ in found]), np.concatenate([far for _, far in found])


def _known_reset_scores(facts: Facts, model: Model, starts: Indices) -> Array:
    """Score the steps that lead to these starts. Shape (K, signals)."""
    lack = (
        f"No next observations are stored, and {RESET_MIN_EPISODES} starts are needed to learn what a reset looks like"
    )
    require(len(starts) >= RESET_MIN_EPISODES, f"{lack}. The dataset shows {len(starts)}.")
    known = model.signal_scores(stratified_sample(starts[starts > 0] - 1, SAMPLE_ROWS))
    first_steps = model.scores(stratified_sample(starts[facts.inner[starts]], SAMPLE_ROWS))
    require(
        np.median(known.max(axis=1)) > max(model.limit, np.median(first_steps)),
        "No next observations are stored, and the marked resets do not stand out from the steps around them.",
    )
    return known


def _jumps_like(model: Model, rows: Indices, known: Array) -> Mask:
    """Mark the steps that jump in most of the signals in which known resets do. A new goal moves only its own."""
    telltale = np.mean(known > RESET_SCORE, axis=0) >= TELLTALE_SHARE
    hits = [(model.signal_scores(chunk)[:, telltale] > RESET_SCORE).sum(axis=1) for chunk in row_chunks(rows)]
    return (np.concatenate(hits) > telltale.sum() / 2) | ~telltale.any()


def _glitches(facts: Facts, model: Model, rows: Indices) -> Mask:
    """Mark the steps that belong to a pair which jumps away and comes back, as around a blank frame."""
    values, glitches = model.features, np.zeros(len(rows), bool)

    def distance(starts: Indices, lag: int) -> Array:
        stops = np.minimum(starts + lag, facts.ds.n_steps - 1)
        return (values.sizes(values[stops] - values[starts]) / model.scale).max(axis=1)

    for start in (rows - 1, rows):
        glitches |= distance(start, 2) < COMES_BACK * distance(rows, 1)
    return glitches


def _timed_out(facts: Facts) -> Mask:
    """Mark the episodes that ran for exactly the time limit. A reset inside would have restarted the clock."""
    truncated = facts.ds.ended(End.TRUNCATED)
    lengths, counts = np.unique(facts.ds.lengths[truncated], return_counts=True)
    if counts.max(initial=0) < 2:
        return np.zeros_like(truncated)
    return truncated & (facts.ds.lengths == lengths[counts.argmax()])
