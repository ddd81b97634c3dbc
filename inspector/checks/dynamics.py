"""A linear model of how observations change. A step that it cannot explain is a jump."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inspector.checks.facts import CannotCheckError, Facts, shared, stratified_sample
from inspector.checks.features import SAMPLE_ROWS, action_features, features, measurable, require_continuous
from inspector.checks.ranges import usable
from inspector.core.indices import Array, Indices, Mask

ROWS_PER_FEATURE = 10  # with fewer, a fit explains noise
MIN_ROWS = 20  # with fewer, the size of an ordinary step is unknown
TRIMMED = 0.02  # the share of worst rows left out of a refit: contacts, walls and the defects themselves
JUMP_SCORE = 2  # times the usual error, its 90th percentile; a jump is also above the 99th percentile of scores
HEAVY_TAIL = 3  # a contact is mostly 0, so no signal is scaled by less than its 99th percentile over this
SWITCH_SHARE = 0.1  # a signal that changes in fewer steps is a switch, and its largest error is an ordinary one
START_MARGIN = 0.75  # of the first observations' 10-90% range, on each side; covers all of a uniform or normal one
_ROUNDING = 1e-6  # of a dimension's size: an error below it is float32 rounding
_RIDGE = 1e-9  # only makes collinear features solvable
_CHUNK_ROWS = 2**13


@dataclass(frozen=True, eq=False)
class Fit:
    weights: Array
    intercept: Array

    def __call__(self, inputs: Array) -> Array:
        return inputs @ self.weights + self.intercept


def fit(inputs: Array, targets: Array) -> Fit:
    """Fit by least squares. The inputs have shape (K, F), and the targets (K, D)."""
    centre, spread, level = inputs.mean(axis=0), inputs.std(axis=0), targets.mean(axis=0)
    spread = np.where(spread > _ROUNDING * abs(centre), spread, np.inf)
    x = (inputs - centre) / spread
    weights = np.linalg.solve(x.T @ x + _RIDGE * len(x) * np.eye(x.shape[1]), x.T @ (targets - level)) / spread[:, None]
    return Fit(weights, level - centre @ weights)


def robust_fit(inputs: Array, targets: Array) -> Fit:
    errors = abs(targets - fit(inputs, targets)(inputs))
    worst = (errors / np.maximum(errors.mean(axis=0), np.finfo(float).tiny)).max(axis=1)
    kept = worst <= np.quantile(worst, 1 - TRIMMED)
    return fit(inputs[kept], targets[kept])


class Model:
    """A fit of the steps inside episodes. First steps are left out, since several defects put a jump there."""

    def __init__(self, facts: Facts, rows: Indices) -> None:
        self.facts, self.features = facts, features(facts)
        before, after = self.features[rows], self.features[rows + 1]
        inputs = self._inputs(rows, before)
        # With too few rows for all features, the error of a step is simply its size.
        self.n_inputs = inputs.shape[1] if len(rows) >= ROWS_PER_FEATURE * inputs.shape[1] else 0
        self.fit = robust_fit(inputs[:, : self.n_inputs], after - before)
        errors = self._errors(rows, before, after)
        rounding = _ROUNDING * self.features.sizes(before).max(axis=0) + np.finfo(np.float32).tiny
        # Unmarked resets must not pass for the tail of ordinary errors.
        elsewhere = ~start_like(facts, rows + 1, facts.firsts)
        errors = errors[elsewhere] if elsewhere.mean() > 0.5 else errors
        usual, tail = np.quantile(errors, [0.9, 0.99], axis=0)
        switches = np.mean(self.features.sizes(after - before) > 0, axis=0) < SWITCH_SHARE
        tail = np.where(switches, errors.max(axis=0), tail)
        self.usual = np.maximum(usual, rounding)  # not widened for a heavy tail, which unmarked resets may be
        self.scale = np.maximum(np.maximum(usual, tail / HEAVY_TAIL), rounding)
        strangers = self._errors(rows, before, np.random.default_rng(0).permutation(after)) / self.scale
        stranger = float(np.median(strangers.max(axis=1)))  # the score of a step to an unrelated row
        # Where many steps are hard to predict, the 99th percentile alone would hide every reset.
        self.limit = max(JUMP_SCORE, min(float(np.quantile((errors / self.scale).max(axis=1), 0.99)), stranger / 2))
        self.sees_jumps = stranger > self.limit  # false where rows are independent draws, as in a bandit

    def signal_scores(self, rows: Indices) -> Array:
        """Score the step from each row to the following one, in units of the usual error. Shape (K, signals)."""
        return self._errors(rows, self.features[rows], self.features[rows + 1]) / self.scale

    def scores(self, rows: Indices, summary: Callable[..., Array] = np.max) -> Array:
        """Score each step by its largest signal score, or by another summary of its signal scores. Shape (K,)."""
        return np.concatenate([summary(self.signal_scores(chunk), axis=1) for chunk in row_chunks(rows)])

    def jumps(self, rows: Indices) -> Mask:
        return self.scores(rows) > self.limit

    def _inputs(self, rows: Indices, before: Array) -> Array:
        return np.hstack([before, action_features(self.facts, rows)])

    def _errors(self, rows: Indices, before: Array, after: Array) -> Array:
        return self.features.sizes(after - before - self.fit(self._inputs(rows, before)[:, : self.n_inputs]))


@shared
def model(facts: Facts) -> Model | None:
    """Fit the model, or give None where jumps cannot be seen: in discrete or independent observations, or too few."""
    if not measurable(facts):
        return None
    rows = stratified_sample(np.flatnonzero(facts.inner & usable(facts) & ~facts.mask(facts.firsts)), SAMPLE_ROWS)
    fitted = Model(facts, rows) if len(rows) >= MIN_ROWS else None
    return fitted if fitted and fitted.sees_jumps else None


def require_model(facts: Facts) -> Model:
    require_continuous(facts)
    if (fitted := model(facts)) is None:
        raise CannotCheckError("No next observations are stored, and too few steps are smooth for a jump to show.")
    return fitted


def start_like(facts: Facts, rows: Indices, starts: Indices, most: float = 1) -> Mask:
    """Mark the rows whose observation lies among those of the rows `starts`, in this share of the dimensions."""
    values = features(facts)
    if not usable(facts)[starts].any():
        return np.zeros(len(rows), bool)
    low, high = np.quantile(values[stratified_sample(starts[usable(facts)[starts]], SAMPLE_ROWS)], [0.1, 0.9], axis=0)
    centre = (low + high) / 2
    reach = (0.5 + START_MARGIN) * (high - low) + _ROUNDING * abs(centre)
    return np.concatenate([(abs(values[chunk] - centre) <= reach).mean(axis=1) >= most for chunk in row_chunks(rows)])


def row_chunks(rows: Indices) -> list[Indices]:
    """Split rows into pieces that fit the processor's cache. There is always one, so that results can be joined."""
    return [rows[at : at + _CHUNK_ROWS] for at in range(0, max(1, len(rows)), _CHUNK_ROWS)]
