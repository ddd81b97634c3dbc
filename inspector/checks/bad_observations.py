"""Find observations that were never really recorded: blank or held ones, and stacks with another episode's frames."""

import numpy as np

from inspector.analysis.fingerprints import row_hashes
from inspector.checks.facts import Facts, share, shared, stratified_sample
from inspector.checks.features import SAMPLE_ROWS, features, measurable, real_valued
from inspector.checks.ranges import flat, is_image, usable
from inspector.core.column import Column, blank_column
from inspector.core.indices import Array, Indices, expand_runs
from inspector.core.nested import leaves

FROZEN_STEPS = 8  # a shorter episode can stand still against a wall
MIN_HOLD, MIN_HOLDS = 3, 5  # the rows that share an observation, and how many such runs make a pattern
PATTERN_SHARE = 0.8
RARE_SHARE = 0.05  # of all rows
MIN_EPISODES = 5  # to say that their starts are alike
COMES_BACK = 0.5  # of a jump's length; after a glitch, the observation is this close to where it was
_STACK_ROWS, _PROBED_ROWS = 100, 8
_MAX_STACK = 16  # frames


@shared
def blank_rows(facts: Facts) -> Indices:
    """List the all-zero observations that the trajectory jumps into and out of."""
    blank = np.ones(facts.ds.n_steps, bool)
    for _, column in leaves(facts.ds.observations):
        blank &= not column.is_numeric or facts.leaf_hashes(column) == row_hashes(blank_column(1, column))
    steps = np.flatnonzero(facts.inner & usable(facts) & ~blank & ~np.roll(blank, -1))
    if not blank.any() or len(steps) < FROZEN_STEPS or not measurable(facts):
        return np.zeros(0, np.int64)
    values, steps = features(facts), stratified_sample(steps, SAMPLE_ROWS)
    moves = values.sizes(values[steps + 1] - values[steps])
    usual = np.quantile(moves, 0.9, axis=0)

    def distance(starts: Indices, stops: Indices) -> Array:
        sizes = values.sizes(values[stops % len(blank)] - values[starts % len(blank)])
        return (sizes / usual)[:, usual > 0].max(axis=1, initial=0)

    # Where zeros are common, as on a touch sensor, only an extraordinary step into them says anything.
    limit = np.quantile(distance(steps, steps + 1), 0.75 if blank.mean() < RARE_SHARE else 0.99)
    firsts = np.flatnonzero(blank & ~(np.roll(blank, 1) & np.roll(facts.inner, 1)))  # of each run of blank rows
    lasts = np.flatnonzero(blank & ~(np.roll(blank, -1) & facts.inner))
    into, out = distance(firsts - 1, firsts), distance(lasts, lasts + 1)
    jumps, inside = np.minimum(into, out) > limit, facts.inner[firsts - 1] & facts.inner[lasts]
    # Zeros at an episode's edge may be its true start or padding, unless the trajectory goes on around them.
    # So may those inside, after an unmarked reset, if the file starts with zeros.
    glitches = jumps & (distance(firsts - 1, lasts + 1) < COMES_BACK * np.minimum(into, out))
    found = inside & (share((glitches if blank[0] else jumps)[inside]) > 0.5)
    rare_at_edges = max(share(blank[facts.firsts]), share(blank[facts.lasts])) < 0.5
    found |= ~inside & (firsts == lasts) & (share(glitches[~inside]) > 0.5 or (found.any() and rare_at_edges))
    return expand_runs(firsts[found], (lasts - firsts + 1)[found])


@shared
def held_runs(facts: Facts) -> tuple[Indices, int]:
    """Find runs of one regular length that hold an observation while the actions vary. Give their starts and length."""
    lasts = np.flatnonzero(~facts.still)
    lengths = np.diff(lasts, prepend=-1)
    whole = facts.inner[lasts]  # an episode's end cuts its last run short
    length = int(np.bincount(lengths[whole], weights=lengths[whole], minlength=1).argmax())
    firsts = (lasts + 1 - lengths)[lengths == length]
    regular = len(firsts) * length >= PATTERN_SHARE * lengths[whole].sum()
    if length >= MIN_HOLD and len(firsts) >= MIN_HOLDS and regular and measurable(facts):
        varied = facts.action_hashes[firsts[:, None] + np.arange(length)] != facts.action_hashes[firsts, None]
        if share(varied.any(axis=1)) > 0.1 and len(np.unique(facts.obs_hashes[firsts])) > len(firsts) / 2:
            return firsts, length
    return firsts[:0], 0


def replayed(facts: Facts) -> bool:
    """Test whether all episodes have the same observations, step for step, under different actions."""
    ds = facts.ds
    if ds.n_episodes < 3 or len(facts.obs_counts[0]) > ds.lengths.max() or ds.lengths.min() < FROZEN_STEPS:
        return False
    alike = expand_runs(np.full(ds.n_episodes, facts.firsts[ds.lengths.argmax()]), ds.lengths)
    if (facts.obs_hashes != facts.obs_hashes[alike]).any() or share(
        facts.action_hashes != facts.action_hashes[alike]
    ) < 0.25:
        return False
    return bool(features(facts).images) or (real_valued(facts) and features(facts).width > 1)  # one may be a clock


def leaks_frames(facts: Facts, lasts: Indices) -> bool:
    """Test whether the frame stacks after these last rows keep the old frames, beside a new one from a reset."""
    lasts = stratified_sample(lasts, _STACK_ROWS)
    steps = stratified_sample(np.flatnonzero(facts.inner & usable(facts) & ~facts.still), _STACK_ROWS)
    for _, column in leaves(facts.ds.observations):
        if not (column.is_numeric and column.row_shape and len(steps)) or not (stack := _stack(column, steps)):
            continue
        before, after, inside = (_frames(column[rows], *stack) for rows in (lasts, lasts + 1, steps + 1))
        # The final observation's frame may lie between the two.
        kept = [(after[:, :-lag] == before[:, lag:]).all(axis=(1, 2)) for lag in (1, 2) if lag < stack[1]]
        if share(np.any(kept, axis=0)) >= PATTERN_SHARE and _newest_is_reset(after, inside, is_image(column)):
            return True
    return False


def _newest_is_reset(firsts: Array, others: Array, image: bool) -> bool:
    """Test whether the newest frame of first stacks jumps further, or scatters less, than that of other stacks."""
    jumps, usual = (abs(frames[:, -1] - frames[:, -2]) for frames in (firsts, others))
    scale = usual.mean(axis=0) + np.finfo(np.float32).tiny
    jumps, usual = (sizes.mean(axis=1) if image else (sizes / scale).max(axis=1) for sizes in (jumps, usual))
    newest, before = firsts[:, -1].std(axis=0), firsts[:, -2].std(axis=0)
    gathers = len(firsts) >= MIN_EPISODES and share((newest < COMES_BACK * before)[before > 0]) > 0.5
    return gathers or share(jumps > np.quantile(usual, 0.9)) > 0.6


def _stack(column: Column, steps: Indices) -> tuple[int, int, int] | None:
    """Find how frames slide through the observation: the axis, the number of frames, and the direction."""
    now, later = column[stratified_sample(steps, _PROBED_ROWS) + np.arange(2)[:, None]]
    for axis in {1, column.ndim - 1}:
        for n_frames in range(_MAX_STACK, 1, -1):
            for direction in (1, -1) if column.shape[axis] % n_frames == 0 else ():
                old, new = (_frames(rows, axis, n_frames, direction) for rows in (now, later))
                if np.array_equal(old[:, 1:], new[:, :-1]):
                    return axis, n_frames, direction
    return None


def _frames(rows: Array, axis: int, n_frames: int, direction: int) -> Array:
    """Split observations into their frames, oldest first. Shape (K, frames, values)."""
    return flat(np.moveaxis(rows, axis, 1)).reshape(len(rows), n_frames, -1)[:, ::direction].astype(np.float32)
