"""Checks of the stored numbers, whatever their order."""

from dataclasses import replace
from functools import partial

import numpy as np

from inspector.checks import edits
from inspector.checks.facts import CannotCheckError, Facts, require, share, too_few
from inspector.checks.findings import Severity
from inspector.checks.named_columns import extras, find, meaning
from inspector.checks.ranges import (
    EXTREME_MIN_STEPS,
    all_rows,
    extreme_rows,
    is_image,
    non_finite_rows,
    ranges,
    rows_where,
)
from inspector.checks.rule import Evidence, rule
from inspector.core.column import Column
from inspector.core.display import count, listed
from inspector.core.indices import Array, Indices

SILENT_STEPS = 1000  # a shorter recording of a sparse task often holds no reward
_TRAINED_ON = ("values", "advantages", "returns", "log-probabilities")
RANGE_TOLERANCE = 1e-6  # of the space's width: float32 rounding at a bound is no violation


@rule("non-finite", Severity.ERROR)
def non_finite(facts: Facts) -> Evidence | None:
    """A stored number is NaN or infinite.

    Passed: no NaN or infinite values.

    Why it matters: one such value in a batch makes the loss NaN, and then every weight.

    How it is found: every observation, action and reward is read, and so are stored values, advantages, returns and
    log-probabilities. NaN in another extra is info. Filler does not count: in a field that only some rows have, or
    where an episode has no final observation.

    What to do: fix its cause in the environment or the policy, or leave these episodes out.

    Repair: drops the episodes that hold one, with their rewards.
    """
    in_extras = _non_finite_extras(facts)
    errors = non_finite_rows(facts) | {name: rows for name, rows in in_extras.items() if meaning(name) in _TRAINED_ON}
    if not (found := errors or in_extras):
        return None
    rows = all_rows(found)
    spoiled = facts.episodes_with(rows)
    return Evidence(
        f"NaN or infinity in {listed(list(found))}: {len(rows):,} of {count(facts.ds.n_steps, 'step')}, "
        f"in {count(spoiled.sum(), 'episode')}.",
        rows,
        partial(facts.ds.select, ~spoiled) if errors and not spoiled.all() else None,
        None if errors else Severity.INFO,
        focus=_worst(facts, found),
        spoils_fits=bool(non_finite_rows(facts)),
    )


@rule("extreme-values", Severity.WARNING)
def extreme_values(facts: Facts) -> Evidence | None:
    """A few values are far larger than all others.

    Passed: no extreme outliers.

    Why it matters: they dominate the mean and the spread, so normalisation squeezes every other value to nothing.

    How it is found: a value is large, and over 1,000 times its dimension's 1-99% range from the median.
    Rewards and mostly constant dimensions get more room, because a rare bonus or contact is legitimate.

    What to do: look for a sentinel value or a simulation that diverged, and leave those episodes out.
    """
    require(facts.ds.n_steps >= EXTREME_MIN_STEPS, too_few(facts.ds.n_steps, "step", EXTREME_MIN_STEPS))
    if not (found := extreme_rows(facts)):
        return None
    rows, (name, first) = all_rows(found), next(iter(found.items()))
    example = np.ravel(facts.columns[name][first[0]]).astype(np.float64)
    return Evidence(
        f"Extreme values in {listed(list(found))}, such as {example[np.nanargmax(abs(example))]:.4g}: "
        f"{len(rows):,} of {facts.ds.n_steps:,} steps.",
        rows,
        proven=False,
        focus=_worst(facts, found),
    )


@rule("no-reward-signal", Severity.WARNING, spoils_fits=False)
def no_reward_signal(facts: Facts) -> Evidence | None:
    """Every reward is zero.

    Passed: some rewards are not zero.

    Why it matters: a value function or a return-conditioned policy has nothing to learn from.

    How it is found: all rewards are 0. Under {SILENT_STEPS:,} steps this is only info. A constant 1 or -1 is a signal,
    because the episode's length then carries it.

    What to do: check that `fields` names the right column. For imitation alone, ignore this.
    """
    if facts.rewards.any():
        return None
    severity = Severity.WARNING if facts.ds.n_steps >= SILENT_STEPS else Severity.INFO
    return Evidence(f"The reward is 0 in all of {count(facts.ds.n_steps, 'step')}.", severity=severity)


@rule("constant-dimension", Severity.INFO)
def constant_dimension(facts: Facts) -> Evidence | None:
    """A dimension never changes.

    Passed: every observation and action dimension varies.

    Why it matters: standardising it divides by zero.

    How it is found: an observation or action dimension holds one value throughout. Single pixels do not count.

    What to do: fixed goals and unused joints are legitimate. Drop the dimension, or add an epsilon when scaling.
    """
    require(facts.ds.n_steps > 1, too_few(facts.ds.n_steps, "step", 2))
    columns = {name: column for name, column in facts.columns.items() if name != "reward"}
    spans = {name: span for name, span in ranges(facts).items() if name in columns and not is_image(columns[name])}
    require(spans, "The observations and actions are only images or text.")
    found = [(name, int(dim)) for name, span in spans.items() for dim in np.flatnonzero(span.low == span.high)]
    if not found:
        return None
    names = [f"{name}[{dim}]" if columns[name].row_shape else name for name, dim in found]
    return Evidence(f"One value throughout in {count(len(found), 'dimension')}: {listed(names)}.", focus=found[0])


@rule("action-kind-ambiguous", Severity.INFO)
def action_kind_ambiguous(facts: Facts) -> Evidence | None:
    """Actions are floats, but all whole numbers.

    Passed: the actions' dtype fits their values.

    Why it matters: libraries choose between a discrete and a continuous policy by the dtype, and may choose wrongly.

    How it is found: every action is a whole number stored as a float, and no continuous action space is declared.

    What to do: cast discrete actions to integers. Bang-bang control of a continuous action is fine as it is.
    """
    facts.require_actions()
    space, actions = facts.ds.metadata.action_space, facts.action_columns
    require(any(column.is_numeric for column in actions.values()), "The actions are text.")
    if space is not None and not space.discrete:
        return None
    floats = [column for column in actions.values() if column.dtype.kind == "f" and column.row_bytes]
    if not floats or not all((chunk == np.round(chunk)).all() for column in floats for _, chunk in column.chunks()):
        return None
    spans = [span for name, span in ranges(facts).items() if name in actions]
    low, high = min(span.low.min() for span in spans), max(span.high.max() for span in spans)
    return Evidence(f"The actions are {floats[0].dtype}, but all are whole numbers from {low:g} to {high:g}.")


@rule("action-range", Severity.ERROR, spoils_fits=False)
def action_range(facts: Facts) -> Evidence | None:
    """Actions lie outside the declared action space.

    Passed: actions lie inside the declared space.

    Why it matters: a tanh policy gives them an infinite log-likelihood, and a discrete one has no output for them.

    How it is found: an action exceeds a bound by {RANGE_TOLERANCE:g} of the space's width; for a discrete space this
    is an error. No range is assumed where none is declared. Stable-Baselines3 stores actions scaled to [-1, 1],
    which is accepted. Beside stored log-probabilities it is info, since PPO keeps its samples unclipped on purpose.

    What to do: unless they belong to stored log-probabilities, clip them as the environment did, or correct the space
    with `action_range`.

    Repair: clips continuous actions to the space.
    """
    facts.require_actions()
    require("action" in ranges(facts), "The actions are not one numeric array.")
    ds, space, actions = facts.ds, facts.ds.metadata.action_space, facts.action_columns["action"]
    if space is None:
        raise CannotCheckError("The source declares no action space. Give one with `action_range`.")
    rows = _outside(actions, space.low, space.high)
    may_be_scaled = ds.metadata.actions_may_be_scaled and not space.discrete
    if not len(rows) or (may_be_scaled and not len(_outside(actions, -1, 1))):
        return None
    span = ranges(facts)["action"]
    message = (
        f"In {len(rows):,} of {count(ds.n_steps, 'step')}, the action is outside the declared "
        f"{np.min(space.low):.4g} to {np.max(space.high):.4g}. The stored ones span "
        f"{span.low.min():.4g} to {span.high.max():.4g}."
    )
    found = Evidence(message, rows, focus=_worst(facts, {"action": rows}))
    if space.discrete:
        return found
    if any(meaning(name) == "log-probabilities" for name in extras(ds)):
        reason = "They are stored with their log-probabilities, so they are the policy's samples before clipping."
        return replace(found, message=f"{message} {reason}", severity=Severity.INFO)
    return replace(found, repair=partial(edits.clip_actions, ds, actions, space), severity=Severity.WARNING)


def _non_finite_extras(facts: Facts) -> dict[str, Indices]:
    """List the rows with NaN, by extra. Infinity counts only in a trainer's columns: a masked logit is -inf."""
    found = {}
    for name, column in facts.ds.named_columns(extras=True).items():
        if name not in facts.columns and column is not None and column.dtype.kind == "f" and not is_image(column):
            strict = meaning(name) in _TRAINED_ON and column.row_bytes == column.dtype.itemsize
            found[name] = rows_where(column, (lambda chunk: ~np.isfinite(chunk)) if strict else np.isnan)
    return {name: rows for name, rows in found.items() if len(rows) and not _is_filler(facts, name, rows)}


def _is_filler(facts: Facts, name: str, rows: Indices) -> bool:
    """Test whether these NaN rows only fill a field that some steps, or some episodes, do not have."""
    if (missing := facts.mask(rows)).all():
        return False
    at_edges = any(np.array_equal(rows, edges) for edges in (facts.firsts, facts.lasts))
    scattered = share(np.roll(missing, 1)[~missing]) > 0.5  # such as a total that is logged on last steps
    whole_episodes = (facts.episode_sums(missing) % facts.ds.lengths == 0).all()
    # One NaN bootstrap fills a whole episode's advantages too, but not its values.
    values = find(facts.ds, "values")
    computed = meaning(name) in ("advantages", "returns") and values is not None and np.isfinite(values[1][rows]).all()
    return bool(at_edges or scattered or (whole_episodes and not computed))


def _outside(actions: Column, low: Array | float, high: Array | float) -> Indices:
    width = np.subtract(high, low, dtype=np.float64)
    slack = RANGE_TOLERANCE * np.where(np.isfinite(width), width, 1)
    return rows_where(actions, lambda chunk: ((chunk < low - slack) | (chunk > high + slack)) & np.isfinite(chunk))


def _worst(facts: Facts, found: dict[str, Indices]) -> tuple[str, int] | None:
    """Find the column and dimension with the largest value in the earliest flagged row. NaN counts as largest."""
    name = min(found, key=lambda name: found[name][0])
    column = facts.ds.named_columns(extras=True).get(name)
    return None if column is None else (name, int(np.argmax(abs(column[found[name][0]].astype(np.float64)))))
