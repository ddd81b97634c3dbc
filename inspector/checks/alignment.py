"""Measure how well each row's action and reward fit its own step and its neighbours', by regression or by counting."""

from typing import NamedTuple

import numpy as np

from inspector.analysis.fingerprints import Hashes, combine, frequencies, row_hashes
from inspector.checks.dynamics import fit, robust_fit
from inspector.checks.facts import Facts, disagreement, require, stratified_sample, too_few
from inspector.checks.features import SAMPLE_ROWS, action_features, continuous, features
from inspector.core.column import ArrayColumn
from inspector.core.indices import Array, Indices

MIN_STEPS = 300
MIN_SWITCHES = 30  # steps whose action differs from their neighbour's; the others fit both rows alike
STEPS_PER_FEATURE = 20  # two fits are compared, so each needs more rows than a lone one
MIN_RECURRING = 300  # discrete steps that occur more than once
SIGNIFICANT = 6  # standard errors; generous, since pairs that share a row are not independent
PRODUCT_DIMENSIONS = 8  # up to here, products of dimensions are features too; beyond, they are too many
_OUTLIERS = 0.1  # of the steps may be contacts, bonuses and penalties that no such fit explains
EXACT = 0.05  # of the error that any other action leaves
_ROUND_LIMITS = np.outer([0.1, 1, 10], [1, 1.5, 2, 2.5, 3, 4, 5, 8]).ravel()
_CLIPPED_ROWS = 2000
_NEAREST_ROWS = 200
_DISCRETE_ROWS = 200_000
_NEGLIGIBLE = 0.01  # of a signal's mean change: errors below it are all alike


class PolicyFit(NamedTuple):
    free: Array  # the share of each action feature's variance that its row's observation leaves unexplained
    revealed: Array  # the share of that which the observation before then explains
    earlier_left: float  # the error from the observation before alone, relative to that from the row's own


class ActionInformation(NamedTuple):
    free: float  # the chance that two rows in one state differ in their action
    share: float  # of that chance goes once they agree in the step's other state too
    significant: bool


def inner_steps(facts: Facts, before: int, after: int) -> Indices:
    """Sample the rows that have `before` rows before them, and `after` rows after them, in their episode."""
    inside = np.logical_and.reduce([np.roll(facts.inner, -offset) for offset in range(-before, after)])
    rows = np.flatnonzero(inside)
    require(len(rows) >= MIN_STEPS, too_few(len(rows), "mid-episode step", MIN_STEPS))
    return stratified_sample(rows, SAMPLE_ROWS if continuous(facts) else _DISCRETE_ROWS)


def change_errors(facts: Facts, rows: Indices) -> list[Array]:
    """Fit the observation's change from the row's action, then from the next row's. Give each signal's typical errors.

    Both fits know the step before. Otherwise an action would give away a velocity that only the policy could see.
    """
    values, actions = features(facts), [action_features(facts, rows + offset) for offset in (0, 1)]
    switches = (actions[0] != actions[1]).any(axis=1)
    require(switches.sum() >= MIN_SWITCHES, f"The action changes at fewer than {MIN_SWITCHES} steps.")
    before = values[rows]
    state, change = _with_products(before), values[rows + 1] - before
    _require_rows(np.hstack([state, actions[0]]))
    state = np.hstack([state, values[rows - 1], action_features(facts, rows - 1)])
    floor = _NEGLIGIBLE * values.sizes(change).mean(axis=0) + np.finfo(np.float32).tiny
    # A signal that rests but for a few contacts is predicted best by no change at all, whichever the action.
    resting = _typical(values.sizes(change)[switches])
    fitted = (_typical(values.sizes(_residuals(change, state, taken))[switches]) for taken in actions)
    return [np.minimum(errors, resting) + floor for errors in fitted]


def exact_when_clipped(facts: Facts, rows: Indices) -> tuple[float, int] | None:
    """Find a round limit, and a signal whose change only the next row's action, clipped to it, explains exactly."""
    values, rows = features(facts), stratified_sample(rows, _CLIPPED_ROWS)
    state, change = _with_products(values[rows]), values[rows + 1] - values[rows]
    own, following = (action_features(facts, rows + offset) for offset in (0, 1))
    if not own.size or len(rows) < STEPS_PER_FEATURE * (state.shape[1] + own.shape[1]):
        return None

    def errors(actions: Array) -> Array:
        return np.quantile(values.sizes(_residuals(change, state, actions)), 0.97, axis=0)  # saturated rows fit anyhow

    # A linear controller's next action gives the change away too, but without any clipping.
    unclipped, (low, high) = errors(following), np.quantile(abs(own), [0.02, 0.9])
    moves = unclipped > _NEGLIGIBLE * values.sizes(change).mean(axis=0)
    for limit in _ROUND_LIMITS[(low < _ROUND_LIMITS) & (high > _ROUND_LIMITS)].tolist():
        clipped = errors(following.clip(-limit, limit))
        exact = moves & (clipped < EXACT * unclipped)
        if exact.any() and (exact := exact & (clipped < EXACT * errors(own.clip(-limit, limit)))).any():
            return limit, int(exact.argmax())
    return None


def policy_fit(facts: Facts, rows: Indices) -> PolicyFit:
    """Measure how well observations predict the action on the row after each of these rows."""
    actions, earlier = action_features(facts, rows + 1), features(facts)[rows]
    state = _with_products(features(facts)[rows + 1])
    by_own, by_both, by_earlier = (
        (actions - fit(inputs, actions)(inputs)).var(axis=0)
        for inputs in (state, np.hstack([state, earlier]), _with_products(earlier))
    )
    return PolicyFit(by_own / actions.var(axis=0), 1 - by_both / by_own, float(by_earlier.sum() / by_own.sum()))


def action_information(facts: Facts, rows: Indices, offset: int) -> ActionInformation:
    """Measure what a discrete step reveals about the action `offset` rows away, beyond the state nearer to it."""
    steps, actions = combine(facts.obs_hashes[rows], facts.obs_hashes[rows + 1]), facts.action_hashes[rows + offset]
    recurring = _recurring(steps)
    nearer = facts.obs_hashes[rows + max(offset, 0)]
    by_state, by_step = (disagreement(inputs, actions)[recurring] for inputs in (nearer, steps))
    gains, free = by_state - by_step, float(by_state.mean())
    significant = gains.mean() > SIGNIFICANT * gains.std() / np.sqrt(len(gains))
    return ActionInformation(free, float(gains.mean() / free) if free else 0.0, bool(significant))


def counted_reward_errors(facts: Facts, rows: Indices) -> dict[int, float]:
    """Compute, for row offsets -1, 0 and 1, the chance that rows with equal steps at that offset differ in reward."""
    rewards, states = row_hashes(ArrayColumn(facts.rewards[rows])), facts.obs_hashes
    steps = {k: combine(states[rows + k], facts.action_hashes[rows + k], states[rows + k + 1]) for k in (-1, 0, 1)}
    return {k: float(disagreement(step, rewards)[_recurring(step)].mean()) for k, step in steps.items()}


def fitted_reward_errors(facts: Facts, rows: Indices) -> dict[int, float]:
    """Fit the reward from the step at row offsets -1, 0 and 1. Return each error relative to the rewards' spread."""
    return {
        k: _reward_error(facts, rows, _before_and_after(facts, rows + k), action_features(facts, rows + k))
        for k in (-1, 0, 1)
    }


def lenient_reward_errors(facts: Facts, rows: Indices) -> tuple[float, float]:
    """Fit the reward from its own step with extra features, linearly and by nearest neighbour. Give both errors.

    A neighbour's action can stand in for a curved function of this row's states: the policy computed it from them,
    or they record it. So the own row gets those actions as its states predict them.
    """
    states, own = _before_and_after(facts, rows), action_features(facts, rows)
    neighbours = np.hstack([action_features(facts, rows + k) for k in (-1, 1)])
    linear = _reward_error(facts, rows, states, np.hstack([own, fit(states, neighbours)(states)]))
    return linear, _nearest_error(np.hstack([states, own]), _scaled_rewards(facts, rows))


def _before_and_after(facts: Facts, rows: Indices) -> Array:
    """Put the observations before and after each step side by side."""
    return np.hstack([features(facts)[rows], features(facts)[rows + 1]])


def _scaled_rewards(facts: Facts, rows: Indices) -> Array:
    rewards = facts.rewards[rows].astype(np.float64)[:, None]
    spread = _typical(rewards - np.median(rewards))
    require(spread > 0, "The rewards are sparse, so they fit a neighbouring row as well as their own.")
    return rewards / spread


def _reward_error(facts: Facts, rows: Indices, states: Array, actions: Array) -> float:
    """Fit the rewards as sums of progress, distances from zero and action costs, and give the typical error."""
    rewards = _scaled_rewards(facts, rows)
    _require_rows(states)
    return _typical(_residuals(rewards, states, abs(states), actions, abs(actions), actions**2)).item()


def _nearest_error(inputs: Array, targets: Array) -> float:
    """Predict each target by that of the row with the nearest inputs, and give the typical error."""
    x = (inputs - inputs.mean(axis=0)) / np.maximum(inputs.std(axis=0), np.finfo(np.float32).tiny)
    asked = stratified_sample(np.arange(len(x)), _NEAREST_ROWS)
    distances = (x**2).sum(axis=1) - 2 * x[asked] @ x.T
    distances[np.arange(len(asked)), asked] = np.inf
    return _typical(targets[asked] - targets[distances.argmin(axis=1)]).item()


def _require_rows(inputs: Array) -> None:
    needed = STEPS_PER_FEATURE * inputs.shape[1]
    require(len(inputs) >= needed, too_few(len(inputs), "mid-episode step", needed))


def _with_products(values: Array) -> Array:
    """Add the product of each pair of dimensions, if there are few, so that a linear fit can bend."""
    if values.shape[1] > PRODUCT_DIMENSIONS:
        return values
    centred, (i, j) = values - values.mean(axis=0), np.triu_indices(values.shape[1])
    return np.hstack([centred, centred[:, i] * centred[:, j]])


def _residuals(targets: Array, *inputs: Array) -> Array:
    joined = np.hstack(inputs)
    return targets - robust_fit(joined, targets)(joined)


def _typical(errors: Array) -> Array:
    """Average each column's sizes, without the largest. A median would be 0 for a cost on mostly saturated actions."""
    return np.sort(abs(errors), axis=0)[: int(len(errors) * (1 - _OUTLIERS))].mean(axis=0)


def _recurring(steps: Hashes) -> Indices:
    found = np.flatnonzero(frequencies(steps) > 1)
    require(len(found) >= MIN_RECURRING, "The observations are discrete or text, and too few steps recur.")
    return found
