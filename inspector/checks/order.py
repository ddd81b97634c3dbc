"""Checks that consecutive rows are consecutive steps."""

from difflib import SequenceMatcher
from functools import partial
from itertools import zip_longest

import numpy as np

from inspector.checks import true_order
from inspector.checks.dynamics import robust_fit
from inspector.checks.facts import CannotCheckError, Facts, require, stratified_sample, too_few
from inspector.checks.features import (
    action_features,
    continuous,
    features,
    rarely_repeats,
    real_valued,
    require_continuous,
)
from inspector.checks.findings import Severity
from inspector.checks.links import broken, judged, next_is_copy, proven_repeats
from inspector.checks.ranges import usable
from inspector.checks.rule import Evidence, rule
from inspector.checks.true_order import MAX_STRIDE
from inspector.core.display import count
from inspector.core.indices import Array, Indices
from inspector.core.nested import leaves

MIN_BROKEN = 10  # fewer broken links are single defects, not an order
CHANCE_MARGIN = 0.05  # links hold by chance in about the sum of squared state frequencies; twice that, plus this
INFERRED_MIN_STEPS = 200
SMOOTH_GROWTH = 1.5  # in time order, two steps go this much further than one
HALVED = 0.5  # of the change between neighbours; rows of one environment are at least this much closer
LOWERED = 0.9  # and somewhat closer in most dimensions, which one periodic feature is not
_BOARD_ROWS = 100
_BOARD_CHARACTERS = 1000  # aligning takes quadratic time
_LAG_ROWS = 1000  # enough for a median


@rule("row-order", Severity.ERROR)
def row_order(facts: Facts) -> Evidence | None:
    """Rows are not in time order.

    Passed: rows are in time order.

    Why it matters: returns, windows and n-step targets mix steps that have nothing to do with each other.

    How it is found: at least {MIN_BROKEN} stored next observations are not the following row's observation, and
    either links hold no more often than by chance, or the missing observations turn up in other rows. Without next
    observations it is a warning: rows some fixed distance apart (up to {MAX_STRIDE}) are much closer than neighbours.
    A game whose next observation is the board before the opponent's reply is not checked.

    What to do: if the source names each row's environment or episode, give that in `fields`, or set `axes`. A shuffled
    sample is fine for one-step methods, but holds no episodes.

    Repair: pulls interleaved environments apart, or follows each next observation to the row that holds it.
    """
    if not facts.has_next:
        return _inferred_order(facts)
    if _moves_between_rows(facts):
        facts.has_next = False  # for the later checks, which would take each such move for a reset
        raise CannotCheckError("Something happens between the rows, such as an opponent's move, so they do not link.")
    if next_is_copy(facts) or not _disordered(facts):
        return None
    rows = np.flatnonzero(broken(facts))
    found = f"In {len(rows):,} of {judged(facts).sum():,} steps, the next observation is not the following row's."
    stride, repair = true_order.linking_stride(facts, rows), None
    if _only_links_fail(facts, rows, stride):
        cause = f"{stride} steps ahead" if stride else "scaled, rounded or drawn differently"
        message = f"{found} Yet the rows change smoothly, so the next observations seem to be {cause}."
        return Evidence(message, rows, severity=Severity.WARNING, proven=False, stops_checks=True)
    if stride:
        cause = f"It is {stride} rows on, so {stride} environments are interleaved."
        repair = partial(true_order.pull_apart, facts, stride)
    elif rarely_repeats(facts) and (order := true_order.follow_links(facts)):
        cause = f"Other rows hold it, and following them gives {count(order[1].sum(), 'unbroken run')}."
        repair = partial(true_order.reorder, facts, *order)
    else:
        cause = "The rows seem to be shuffled or sampled."
    return Evidence(f"{found} {cause}", rows, repair, stops_checks=True)


def _moves_between_rows(facts: Facts) -> bool:
    """Test whether most links are broken by a small move on a board, which says nothing against the order."""
    rows = np.flatnonzero(broken(facts))
    if len(rows) < max(MIN_BROKEN, judged(facts).sum()) / 2 or real_valued(facts) or next_is_copy(facts):
        return False
    if true_order.linking_stride(facts, rows):
        return False
    # Where positions recur, a shuffle would leave each next observation in some other row.
    if (
        np.mean(facts.occurrences(facts.next_hashes[rows]) > 0) < CHANCE_MARGIN
        and len(facts.obs_counts[0]) < len(rows) / 2
    ):
        return True
    rows = stratified_sample(rows, _BOARD_ROWS)
    others, near, far = np.random.default_rng(0).permutation(len(rows)), 0, 0
    stored = dict(leaves(facts.ds.stored.next_observations or {}))
    for name, column in leaves(facts.ds.observations):
        after, following = stored[name][rows], column[rows + 1]
        near, far = near + _differences(after, following), far + _differences(after, following[others])
    return near < HALVED * far


def _differences(boards: Array, others: Array) -> int:
    """Count the cells, or the characters of a text, in which these observations differ."""
    if boards.dtype.kind in "biuf":
        return int(np.count_nonzero(boards != others))
    # One move can shift the rest of a text, as in a chess position's FEN, so the characters are aligned first.
    pairs = (
        (str(a)[:_BOARD_CHARACTERS], str(b)[:_BOARD_CHARACTERS]) for a, b in zip(boards.flat, others.flat, strict=True)
    )
    return sum(min(_by_position(a, b), _by_alignment(a, b)) for a, b in pairs)


def _by_position(a: str, b: str) -> int:
    return sum(x != y for x, y in zip_longest(a, b))


def _by_alignment(a: str, b: str) -> int:
    return max(len(a), len(b)) - sum(block.size for block in SequenceMatcher(None, a, b).get_matching_blocks())


def _disordered(facts: Facts) -> bool:
    rows = np.setdiff1d(np.flatnonzero(broken(facts)), proven_repeats(facts) - 1, assume_unique=True)
    if len(rows) < MIN_BROKEN:
        return False
    holding = 1 - len(rows) / judged(facts).sum()
    chance = np.sum((facts.obs_counts[1] / facts.ds.n_steps) ** 2)
    if holding < min(0.5, CHANCE_MARGIN + 2 * chance) or true_order.linking_stride(facts, rows):
        return True
    # Other episodes from a fixed start pass through the same states, and then those occur more than once.
    return rarely_repeats(facts) and bool(np.mean(facts.occurrences(facts.next_hashes[rows]) == 1) > 0.5)


def _only_links_fail(facts: Facts, rows: Indices, stride: int | None) -> bool:
    """Test whether nearly every link is broken although the observations themselves are in time order."""
    if len(rows) < (1 - CHANCE_MARGIN) * judged(facts).sum() or not continuous(facts):
        return False
    starts = _lag_rows(facts, stride or 2)
    return len(starts) >= MIN_BROKEN and _smooth(facts, starts) and not (stride and _follows(facts, starts, stride))


def _inferred_order(facts: Facts) -> Evidence | None:
    lack = too_few(facts.ds.n_steps, "step", INFERRED_MIN_STEPS)
    require(facts.ds.n_steps >= INFERRED_MIN_STEPS, f"No next observations are stored. {lack}")
    require_continuous(facts)
    longest = min(MAX_STRIDE, facts.ds.n_steps // 4)
    rows = _lag_rows(facts, longest)
    require(len(rows), "No next observations are stored, and no episode has two finite steps.")
    if _smooth(facts, rows):
        return None
    near = _change(facts, rows, 1)
    require((near > 0).any(), "No next observations are stored, and the observations stand still in most steps.")
    ratios = {lag: (_change(facts, rows, lag) / near)[near > 0] for lag in range(2, longest + 1)}
    best = min(ratios, key=lambda lag: ratios[lag].mean())
    stride = next((lag for lag in ratios if best % lag == 0 and ratios[lag].min() < HALVED), best)
    scripted = np.mean(facts.ds.lengths == stride) > 0.5  # such episodes resemble each other at that lag
    require(
        ratios[best].min() < HALVED and _follows(facts, rows, stride) and not scripted,
        "Neighbouring rows do not resemble each other. Only stored next observations tell a shuffle from a bandit.",
    )
    return Evidence(
        f"Observations {stride} rows apart differ only {ratios[stride].min():.0%} as much as neighbours do, "
        f"so {stride} environments seem to be interleaved.",
        repair=partial(true_order.pull_apart, facts, stride),
        severity=Severity.WARNING,
        proven=False,
        stops_checks=True,
    )


def _lag_rows(facts: Facts, lag: int) -> Indices:
    return stratified_sample(np.flatnonzero((usable(facts) & facts.inner)[:-lag]), _LAG_ROWS)


def _change(facts: Facts, rows: Indices, lag: int) -> Array:
    """Compute each signal's median change over `lag` rows."""
    values = features(facts)
    return np.median(np.nan_to_num(values.sizes(values[rows + lag] - values[rows]), nan=np.inf), axis=0)


def _smooth(facts: Facts, rows: Indices) -> bool:
    near = _change(facts, rows, 1)
    return bool(((_change(facts, rows, 2) >= SMOOTH_GROWTH * near) & (near > 0)).any())


def _follows(facts: Facts, rows: Indices, stride: int) -> bool:
    """Test whether a row predicts the row `stride` rows on far better than it predicts its neighbour.

    An oscillation comes back after its period too, but there a row also predicts its neighbour.
    """
    left = (_unpredicted(facts, rows, stride) / _unpredicted(facts, rows, 1))[_change(facts, rows, 1) > 0]
    return bool((left < HALVED).any() and np.mean(left < LOWERED) > 0.5)


def _unpredicted(facts: Facts, rows: Indices, lag: int) -> Array:
    """Predict the observation `lag` rows on from a row's observation and action. Give each signal's median error."""
    values, rows = features(facts), rows[usable(facts)[rows + lag]]
    require(len(rows), "No next observations are stored, and too few observations are finite.")
    inputs, later = np.hstack([values[rows], action_features(facts, rows)]), values[rows + lag]
    return np.median(values.sizes(later - robust_fit(inputs, later)(inputs)), axis=0)
