"""Recover gamma and lambda from stored advantages or returns.

Inside an episode, generalised advantage estimation (GAE) obeys

    sum[t] = scale * (reward[t] + gamma * value[t+1] - value[t]) + gamma * lambda * sum[t+1] + shift

Scale and shift are 1 and 0 unless the advantages were normalised. Returns-to-go are the case without values.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from inspector.checks.facts import share, stratified_sample
from inspector.core.indices import Array, Indices, Mask

MIN_FIT = 0.6  # of the steps must obey the equation to rounding, which no other estimator does by chance
CLEAR_MISS = 10  # times the tolerance
_BLOCK_SIZES = (128, 24, 8, 4)  # long blocks give precise estimates, and short ones fit between two rollouts' ends
_N_BLOCKS = 64
_ROUNDER = 0.005  # of the tolerance, by which a less round gamma and lambda must fit better
_ROUNDING = 16 * np.finfo(np.float32).eps  # vectorised sums lose a few bits more than a loop does
_MAX_NORMALISED_DECAY = 0.999  # at gamma * lambda = 1, the subtracted mean cannot be recovered


class Series:
    """The stored sums, rewards and values as float64, each with a 0 after its last row. Shape (N + 1,)."""

    def __init__(self, sums: Array, rewards: Array, values: Array | None) -> None:
        self.has_values = values is not None
        parts = (sums, rewards, np.zeros(len(sums)) if values is None else values)
        self.sums, self.rewards, self.values = (np.append(part.astype(np.float64), 0) for part in parts)
        self.sum_rounding, self.step_rounding = rounding(parts[0]), rounding(parts[1]) + 2 * rounding(parts[2])

    def tolerance(self, rows: Indices, scale: Array | float) -> Array:
        return self.sum_rounding[rows] + abs(scale) * self.step_rounding[rows]


class Scaling(NamedTuple):
    """The scale and shift that hold in each block of rows, and how far they can be extrapolated. Shapes (K,)."""

    firsts: Indices
    lasts: Indices
    scale: Array
    shift: Array
    centre: Array  # the mean of the block's TD errors,
    spread: Array  # and their standard deviation

    @classmethod
    def constant(cls, scale: float) -> "Scaling":
        return cls(*(np.array([value]) for value in (0, 0, scale, 0.0, 0.0, np.inf)))


@dataclass(frozen=True, eq=False)
class Recursion:
    """The equation that most steps obey."""

    series: Series
    gamma: float
    lam: float
    scaling: Scaling

    @property
    def decay(self) -> float:
        return self.gamma * self.lam

    @property
    def normalised(self) -> bool:
        return bool(np.isfinite(self.scaling.spread).any())

    def expected(self, rows: Indices, bootstrap: Array | float, carry: bool) -> tuple[Array, Array]:
        """Compute what these rows should hold, and the tolerance of that.

        Args:
            rows: Shape (K,).
            bootstrap: The value of the state after each of these steps.
            carry: Whether the following row's sum is added, as it is inside an episode.
        """
        series, scaling, block = self.series, self.scaling, self._block(rows)
        td_errors = series.rewards[rows] + self.gamma * bootstrap - series.values[rows]
        # Without the following row's sum, the subtracted mean shows in full, and so does the error of its estimate.
        part = 1 - self.decay if self.normalised and not carry else 1
        expected = scaling.scale[block] * td_errors + scaling.shift[block] / part
        leverage = 1 + abs(part * td_errors - scaling.centre[block]) / scaling.spread[block]
        tolerance = series.tolerance(rows, scaling.scale[block]) * leverage / part
        return expected + (self.decay * series.sums[rows + 1] if carry else 0), tolerance

    def matches(self, rows: Indices, bootstrap: Array | float, carry: bool) -> Mask:
        expected, tolerance = self.expected(rows, bootstrap, carry)
        return abs(self.series.sums[rows] - expected) <= tolerance

    def misses(self, rows: Indices, bootstrap: Array | float, carry: bool) -> Mask:
        """Mark the rows that are off by far more than an imprecise gamma, lambda or scale could explain."""
        expected, tolerance = self.expected(rows, bootstrap, carry)
        return abs(self.series.sums[rows] - expected) > CLEAR_MISS * tolerance + 0.01 * self.series.sums.std()

    def obeyed(self, rows: Indices) -> Mask:
        """Mark the rows that follow from the next row as a step inside an episode does."""
        return self.matches(rows, self.series.values[rows + 1], carry=True)

    def known_scaling(self, rows: Indices) -> Mask:
        """Mark the rows that do not lie between two batches which were normalised differently."""
        scaling, block = self.scaling, self._block(rows)
        later = replace(self, scaling=Scaling(scaling.firsts[1:], *(part[:-1] for part in scaling[1:])))
        continues = np.append(later.obeyed(scaling.firsts[1:]) & later.obeyed(scaling.lasts[1:]), True)
        return continues[block] | (rows <= scaling.lasts[block])

    def _block(self, rows: Indices) -> Indices:
        return np.maximum(self.scaling.firsts.searchsorted(rows, "right") - 1, 0)


def fit_recursion(series: Series, rows: Indices, forms: tuple[str, ...]) -> Recursion | None:
    """Find the first of the `forms` that these rows obey, with the roundest gamma and lambda. None if none fits.

    The forms are "plain", with neither scale nor shift, "scaled", with a scale, and "normalised", with both.
    """
    trial = _blocks(rows, _BLOCK_SIZES[0]).ravel() if len(rows) > _N_BLOCKS * _BLOCK_SIZES[0] else rows
    # Where the sum or the value stands still, as between sparse rewards or in a stuck agent, many equations fit.
    moving = trial[abs(series.sums[trial + 1] - series.sums[trial]) > series.sum_rounding[trial]]
    if (revalued := series.values[moving + 1] != series.values[moving]).any():
        moving = moving[revalued]
    for form in forms:
        best, best_loss = None, np.inf
        for estimate in _estimates(series, rows, form):
            recursion = _recursion(series, trial, *estimate)
            if not len(recursion.scaling.firsts):
                continue
            expected, tolerance = recursion.expected(moving, series.values[moving + 1], carry=True)
            misses = abs(expected - series.sums[moving]) / tolerance
            if share(misses <= 1) >= MIN_FIT and (loss := np.minimum(misses, 1).mean()) < best_loss:
                best, best_loss = estimate, loss - _ROUNDER
        if best:
            return _recursion(series, rows, *best)
    return None


def rounding(values: Array) -> Array:
    """Bound each value's rounding error, from its dtype or from the decimals that a text file kept."""
    sizes, sample = abs(values.astype(np.float64)), values[:: len(values) // 1000 + 1].astype(np.float64)
    decimals = next((k for k in range(7) if np.allclose(sample.round(k), sample, rtol=2e-7, atol=0)), 0)
    relative = _ROUNDING + (2 * np.finfo(np.float16).eps if values.dtype == np.float16 else 0.0)
    # Values on a coarse grid are exact, like the sums of whole rewards divided by 1,000.
    rounded = decimals >= 3 and 10.0**-decimals < 0.2 * share(abs(np.diff(sizes)))
    return float(relative) * (sizes + sizes.mean()) + (2 * 10.0**-decimals if rounded else 0)


def _estimates(series: Series, rows: Indices, form: str) -> Iterator[tuple[float, float, float, int]]:
    """Yield gamma, lambda, the scale, and the size of the blocks that get a scale of their own instead (or 0)."""
    for solved in filter(None, (_solve(series, _blocks(rows, size), form) for size in _BLOCK_SIZES)):
        for digits in (2, 3, 9):
            gamma, lam = np.round([solved[0], solved[1] / solved[0]], digits).clip(0, 1).tolist()
            if form != "normalised" or gamma * lam <= _MAX_NORMALISED_DECAY:
                yield from (
                    (gamma, lam, solved[2], size) for size in (_BLOCK_SIZES[:3] if form == "normalised" else [0])
                )


def _solve(series: Series, blocks: Indices, form: str) -> tuple[float, float, float] | None:
    """Give gamma, gamma * lambda and the scale from the block that fits exactly and determines them best."""
    own, target = series.rewards[blocks] - series.values[blocks], series.sums[blocks]
    terms = {"decay": series.sums[blocks + 1]}
    terms |= {"gamma": series.values[blocks + 1]} if series.has_values else {}
    terms |= {} if form == "plain" else {"scale": own}
    terms |= {"shift": np.ones_like(own)} if form == "normalised" else {}
    if not len(blocks) or blocks.shape[1] <= len(terms):
        return None
    design, target = np.stack(list(terms.values()), axis=-1), (target - own if form == "plain" else target)[..., None]
    sizes = np.linalg.norm(design, axis=1, keepdims=True) + np.finfo(float).tiny
    solution = np.linalg.pinv(design / sizes) @ target / sizes.mT
    weights = dict(zip(terms, solution[..., 0].T, strict=True))
    scale = weights.get("scale", np.ones(len(blocks)))
    gamma = weights["gamma"] / scale if series.has_values else weights["decay"]
    exact = (abs(design @ solution - target)[..., 0] <= series.tolerance(blocks, scale[:, None])).all(axis=1)
    quality = np.linalg.svd(design / sizes, compute_uv=False)[:, -1] * (exact & (scale > 0) & (gamma > 0.1))
    best = quality.argmax()
    return (float(gamma[best]), float(weights["decay"][best]), float(scale[best])) if quality[best] > 1e-6 else None


def _recursion(series: Series, rows: Indices, gamma: float, lam: float, scale: float, size: int) -> Recursion:
    scaling = _fit_scaling(series, rows, gamma, lam, size) if size else Scaling.constant(scale)
    return Recursion(series, gamma, lam, scaling)


def _fit_scaling(series: Series, rows: Indices, gamma: float, lam: float, size: int) -> Scaling:
    """Fit a scale and a shift in each block of rows, and keep the blocks in which they are exact."""
    blocks = rows[: len(rows) // size * size].reshape(-1, size)
    td_errors = series.rewards[blocks] + gamma * series.values[blocks + 1] - series.values[blocks]
    added = series.sums[blocks] - gamma * lam * series.sums[blocks + 1]
    centre, spread = td_errors.mean(axis=1), td_errors.std(axis=1)
    scale = ((td_errors - centre[:, None]) * added).mean(axis=1) / spread**2
    shift = added.mean(axis=1) - scale * centre
    tolerance = series.tolerance(blocks, scale[:, None])
    exact = (abs(added - scale[:, None] * td_errors - shift[:, None]) <= tolerance).all(axis=1)
    exact &= scale * spread > 10 * tolerance.mean(axis=1)  # any line fits TD errors that hardly vary
    return Scaling(*(part[exact] for part in (blocks[:, 0], blocks[:, -1], scale, shift, centre, spread)))


def _blocks(rows: Indices, size: int) -> Indices:
    """Sample runs of `size` of these rows. Shape (K, size)."""
    return rows[stratified_sample(np.arange(len(rows) // size), _N_BLOCKS)[:, None] * size + np.arange(size)]
