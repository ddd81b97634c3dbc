"""What a key that sums rewards may hold: returns-to-go and n-step rewards, right or with a well-known mistake."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from inspector.analysis.returns import sums_to_go
from inspector.batches.audit.hypotheses import LINE, SAME, SCALE, Horizon, Hypothesis, Stored, inside
from inspector.batches.audit.inputs import Key
from inspector.batches.audit.placement import Frame
from inspector.batches.audit.sources import Source
from inspector.batches.audit.values import Values
from inspector.core.display import count
from inspector.core.indices import Array, Indices, Mask, expand_runs, offsets_of

_DISCOUNTS = (1.0, 0.99, 0.999, 0.997, 0.995, 0.98, 0.97, 0.95, 0.9)
_SLACK = 2e-5  # of the largest sum: libraries add them up in float32
_HORIZONS = [Horizon(n) for n in range(2, 11)]  # tried where no next observation tells
_RETURNS, _N_STEP = "wrong-returns-to-go", "wrong-n-step-reward"


class Sums:
    """Discounted sums of the rewards from each slot of a frame."""

    def __init__(self, key: Key, source: Source, values: Values, frame: Frame, best: Mask) -> None:
        """`best` marks the likeliest alternatives, on which a discount is estimated."""
        self.key, self.source, self.values, self.frame, self.best = key, source, values, frame, best
        self.timeline, self.name = source.timeline, f"`{key.name}`"
        self.is_step = inside(self.timeline, frame)
        self.steps = (frame.slots - self.timeline.starts[frame.episodes]) * self.is_step
        self.left = (self.timeline.lengths[frame.episodes] - self.steps) * self.is_step

    def as_reward(self, plain: Stored, horizon: Horizon, is_told: bool) -> Iterator[Hypothesis]:
        """`is_told` says whether next observations have told the horizon."""
        if horizon.n > 1 and not self.key.says("prev|last"):
            yield from self._n_step([horizon])
            yield from self._unbounded([horizon])
            for n, gamma in product({1, horizon.n - 1, horizon.n + 1}, _DISCOUNTS):
                message = f"sums {count(n, 'reward')}, but the next observation lies {horizon.n} steps ahead."
                yield self._hypothesis(message, self._over(n, gamma), gamma, _N_STEP)
            yield from self._rarer(f"is the sum of up to {horizon.n} rewards", horizon.spans(self.timeline, self.frame))
            return
        horizons = _HORIZONS * (self.values.shape[1] == 1 and bool(self.key.role) and not is_told)
        for tried in (plain.right(), self._n_step(horizons), plain.changed(self.best), self._unbounded(horizons)):
            yield from tried

    def as_returns(self, horizon: Horizon, is_told: bool) -> Iterator[Hypothesis]:
        what, is_to_go = "is the return-to-go", self.key.says("rtg|to_?go")
        yield from (self._right(what, self.left, gamma) for gamma in _DISCOUNTS)
        horizons = ([horizon] if is_told else _HORIZONS) * (
            self.values.shape[1] == 1 and bool(self.key.role) and not is_to_go
        )
        yield from self._n_step(horizons)
        in_row = (self.frame.extreme(np.maximum) + 1 - self.frame.slots).clip(0)
        for gamma in _DISCOUNTS:
            message = "omits the current reward: it is the next step's return-to-go. Sum from step t, not t + 1."
            yield self._hypothesis(message, self._over(self.left, gamma, skip=1), gamma, _RETURNS)
            message = "is summed within the row. Sum to the episode's end first, and then cut the window."
            yield self._hypothesis(message, self._over(in_row, gamma), gamma, _RETURNS)
            message = "runs past the episode's end, into the rewards of later ones. Sum each episode on its own."
            yield self._hypothesis(message, self._past_the_end(None, gamma), gamma, _RETURNS)
        yield from self._unbounded(horizons)
        yield from self._rarer(what, self.left)
        whole = self._over(self.left + self.steps, 1.0, skip=-self.steps)
        yield self._hypothesis("counts down from a target return{}.", self._over(self.left, 1.0) - whole, 1.0)._replace(
            fit=LINE
        )
        message = "is the whole episode's return{}." + " It should fall with each reward." * is_to_go
        yield self._hypothesis(message, whole, 1.0, _RETURNS if is_to_go else None)

    def _n_step(self, horizons: list[Horizon]) -> Iterator[Hypothesis]:
        for horizon, fit, gamma in product(horizons, (SAME, SCALE), _DISCOUNTS):
            what, spans = f"is the sum of up to {count(horizon.n, 'reward')}", horizon.spans(self.timeline, self.frame)
            yield self._right(what, spans, gamma)._replace(fit=fit, span=horizon)

    def _unbounded(self, horizons: list[Horizon]) -> Iterator[Hypothesis]:
        for horizon, gamma in product(horizons, _DISCOUNTS):
            message = f"sums {horizon.n} rewards even past the episode's end. Stop the sum at the end."
            yield self._hypothesis(message, self._past_the_end(horizon.n, gamma), gamma, _N_STEP)

    def _rarer(self, what: str, spans: Indices) -> Iterator[Hypothesis]:
        """Try a shifted sum, clipped and shifted rewards, and any discount at all."""
        rewards = self._episodes[0]
        changes = {"clipped rewards": rewards.clip(-1, 1), "rewards' signs": np.sign(rewards)}
        for gamma in (*_DISCOUNTS[:2], self._estimate(spans)):
            yield from (self._right(what, spans, gamma)._replace(fit=fit) for fit in (SCALE, LINE))
            yield from (self._right(f"{what} of the {words}", spans, gamma, changes[words]) for words in changes)
            (scale, shift), _ = self._regress(spans, gamma)
            yield self._right(f"{what} of scaled and shifted rewards", spans, gamma, scale * rewards + shift)

    def _right(self, what: str, spans: Indices, gamma: float, rewards: Array | None = None) -> Hypothesis:
        discounted = f", discounted by {gamma:.4g}" * (gamma != 1)
        return self._hypothesis(f"{what}{{}}{discounted}.", self._over(spans, gamma, rewards), gamma)

    def _hypothesis(self, text: str, expected: Array, gamma: float, finding: str | None = None) -> Hypothesis:
        slack = _SLACK * self.values.largest[0]
        return Hypothesis(f"{self.name} {text}", self.frame, expected, SCALE, finding, slack=slack, discount=gamma)

    @cached_property
    def _episodes(self) -> tuple[Array, Indices, Indices]:
        """The rewards of the frame's episodes, their lengths, and where each entry lies in them.

        Each episode has its final slot too, with a reward of 0, so that a sum can be cut off anywhere.
        """
        episodes, ranks = np.unique(self.frame.episodes, return_inverse=True)
        lengths = self.timeline.lengths[episodes] + 1
        rewards = self.source.values(expand_runs(self.timeline.starts[episodes], lengths))[:, 0]
        return np.nan_to_num(rewards).astype(np.float64), lengths, offsets_of(lengths)[ranks] + self.steps

    def _over(self, spans: Any, gamma: float, rewards: Array | None = None, skip: Any = 0) -> Array:
        """Sum `spans` rewards from `skip` steps after each entry, and no further than the episode's end."""
        stored, lengths, at = self._episodes
        to_go = sums_to_go(stored if rewards is None else rewards, lengths, gamma)
        start, stop = np.minimum(skip, self.left), np.minimum(skip + spans, self.left)
        return np.where(self.is_step, to_go[at + start] - gamma ** (stop - start) * to_go[at + stop], np.nan)[:, None]

    def _past_the_end(self, spans: int | None, gamma: float) -> Array:
        """Sum as if the episodes were one, over `spans` rewards or to the end of the data."""
        column, rows = self.source.column, (self.frame.slots - self.frame.episodes) * self.is_step
        if spans is None:
            sums = sums_to_go(np.nan_to_num(column[:]), np.array([len(column)]), gamma)[rows]
        else:
            sums = column[(rows[:, None] + np.arange(spans)) % len(column)] @ gamma ** np.arange(spans, dtype=float)
            sums[rows + spans > len(column)] = np.nan  # a pipeline may wrap around, clip or pad there
        return np.where(self.is_step, sums, np.nan)[:, None]

    def _regress(self, spans: Indices, gamma: float) -> tuple[Array, float]:
        """Fit a scale and a shift of the rewards. Also gives the error that is left."""
        columns = self._over(spans, gamma), (spans if gamma == 1 else (1 - gamma**spans) / (1 - gamma))[:, None]
        known = self.best[self.frame.alternatives] & self.is_step & self.values.finite[self.frame.cells]
        basis, x = np.hstack(columns)[known], self.values.x[self.frame.cells[known], 0]
        weights = np.linalg.lstsq(basis, x)[0]
        return weights, float(np.abs(basis @ weights - x).sum())

    def _estimate(self, spans: Indices) -> float:
        """Find the discount that fits best, by narrowing a grid of log(1 - gamma)."""
        best, reach = -4.85, 4.15
        for n_points in (12, *[5] * 14):
            grid = np.linspace(best - reach, best + reach, n_points).clip(max=-0.7)
            errors = [self._regress(spans, gamma)[1] for gamma in 1 - np.exp(grid)]
            best, reach = grid[np.argmin(errors)], 2 * reach / (n_points - 1)
        return round(1 - float(np.exp(best)), 6)
