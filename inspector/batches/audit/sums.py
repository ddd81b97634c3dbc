"""What a key that sums rewards may hold: returns-to-go and n-step rewards, right or with a well-known mistake."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from inspector.analysis.returns import sums_to_go
from inspector.batches.audit.hypotheses import LINE, LONGEST_HORIZON, SAME, SCALE, Horizon, Hypothesis, Stored, inside
from inspector.batches.audit.inputs import Key
from inspector.batches.audit.placement import Frame
from inspector.batches.audit.sources import Source
from inspector.batches.audit.values import Values
from inspector.core.indices import Array, Indices, Mask, expand_runs, offsets_of

_DISCOUNTS = (1.0, 0.99, 0.999, 0.997, 0.995, 0.98, 0.97, 0.95, 0.9)
_FINE_DISCOUNTS = (*_DISCOUNTS, *(1 - np.geomspace(0.002, 0.5, 100)).tolist())
_SLACK = 2e-5  # of the largest sum: libraries add them up in float32
_HORIZONS = [Horizon(n) for n in range(2, 11)]  # tried if no next observation reveals the horizon
_LEAST_RANKED_CELLS, _RANKED_CELLS, _RANKED_HORIZONS = 8, 256, 3
_RETURNS, _N_STEP = "wrong-returns-to-go", "wrong-n-step-reward"


class Sums:
    """Discounted sums of the rewards from each slot of a frame."""

    def __init__(self, key: Key, source: Source, values: Values, frame: Frame, best: Mask) -> None:
        """Prepare the sums. `best` marks the likeliest alternatives, on which a discount is estimated."""
        self.key, self.source, self.values, self.frame, self.best = key, source, values, frame, best
        self.timeline, self.name = source.timeline, f"`{key.name}`"
        self.is_step = inside(self.timeline, frame)
        self.steps = (frame.slots - self.timeline.starts[frame.episodes]) * self.is_step
        self.left = (self.timeline.lengths[frame.episodes] - self.steps) * self.is_step
        self._known = best[frame.alternatives] & self.is_step & values.finite[frame.cells]

    def as_reward(self, plain: Stored, horizon: Horizon, is_told: bool) -> Iterator[Hypothesis]:
        """Yield the hypotheses for a reward key. `is_told` means that next observations revealed the horizon."""
        may_sum = is_told or (self.values.shape[1] == 1 and bool(self.key.role))
        own = self._at_own_horizon(horizon, _N_STEP if is_told else None) if may_sum else ()
        if horizon.n > 1 and not self.key.says("prev|last"):
            yield from self._n_step([horizon])
            single = self._right(_sum_text(1), Horizon().spans(self.timeline, self.frame), 1.0)
            yield single._replace(fit=SAME, finding=_N_STEP, span=Horizon())
            yield from self._unbounded([horizon])
            yield from self._rarer(_sum_text(horizon.n), horizon.spans(self.timeline, self.frame))
            yield from own
            return
        horizons = _HORIZONS * (may_sum and not is_told)
        for tried in (plain.right(), self._n_step(horizons), own, plain.changed(self.best), self._unbounded(horizons)):
            yield from tried

    def _at_own_horizon(self, horizon: Horizon, finding: str | None) -> Iterator[Hypothesis]:
        """Yield hypotheses that the key sums a different number of rewards than `horizon`, judging by its values."""
        for words, rewards in self._forms():
            for n, gamma in self._likeliest_sums(rewards):
                own = horizon._replace(n=n)
                tried = self._fitted(_sum_text(n) + words, own.spans(self.timeline, self.frame), rewards, [gamma])
                yield from (one._replace(finding=finding, span=own) for one in (tried if own != horizon else ()))

    def _likeliest_sums(self, rewards: Array) -> list[tuple[int, float]]:
        """List the (n, discount) whose n-step sums of scaled and shifted rewards come close to the key, best first."""
        known = np.flatnonzero(self._known)
        known, ahead = known[:: len(known) // _RANKED_CELLS + 1], np.arange(LONGEST_HORIZON)
        x, is_inside = self.values.x[self.frame.cells[known], 0], ahead < self.left[known, None]
        if len(x) < _LEAST_RANKED_CELLS or not np.ptp(x):
            return []
        coming = rewards.take(self._episodes[2][known, None] + ahead, mode="clip") * is_inside  # (cells, n)
        shares = np.empty((len(_FINE_DISCOUNTS), len(ahead)))  # of the key's variance, that each sum leaves unexplained
        for i, gamma in enumerate(_FINE_DISCOUNTS):
            sums, of_ones = ((part * gamma**ahead).cumsum(axis=1) for part in (coming, is_inside))
            left_over = _without(_without(x[:, None], of_ones), _without(sums, of_ones))
            shares[i] = (left_over**2).mean(axis=0) / x.var()
        ranked = np.argsort(shares.min(axis=0).round(10), kind="stable")[:_RANKED_HORIZONS]
        nearest = shares.round(10).argmin(axis=0)
        return [(int(i) + 1, _FINE_DISCOUNTS[nearest[i]]) for i in ranked if shares[nearest[i], i] < 0.1]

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
            spans = horizon.spans(self.timeline, self.frame)
            yield self._right(_sum_text(horizon.n), spans, gamma)._replace(fit=fit, span=horizon)

    def _unbounded(self, horizons: list[Horizon]) -> Iterator[Hypothesis]:
        for horizon, gamma in product(horizons, _DISCOUNTS):
            message = f"sums {horizon.n} rewards even past the episode's end. Stop the sum at the end."
            yield self._hypothesis(message, self._past_the_end(horizon.n, gamma), gamma, _N_STEP)

    def _rarer(self, what: str, spans: Indices) -> Iterator[Hypothesis]:
        """Try a shifted sum, clipped and shifted rewards, and any discount at all."""
        for words, rewards in self._forms():
            yield from self._fitted(what + words, spans, rewards, _DISCOUNTS[:2])

    def _forms(self) -> list[tuple[str, Array]]:
        """List (description, rewards) for the stored rewards and for the usual ways to clip them."""
        stored = self._episodes[0]
        clipped = {" (each reward clipped)": stored.clip(-1, 1), " (each reward's sign)": np.sign(stored)}
        return [("", stored), *((words, rewards) for words, rewards in clipped.items() if (rewards != stored).any())]

    def _fitted(self, what: str, spans: Indices, rewards: Array, gammas: Sequence[float]) -> Iterator[Hypothesis]:
        """Try these discounts and then the one that fits best, each with a scale and a shift."""
        for given in (*gammas, None):
            gamma = self._estimate(spans, rewards) if given is None else given
            yield from (self._right(what, spans, gamma, rewards)._replace(fit=fit) for fit in (SCALE, LINE))
            (scale, shift), _ = self._regress(spans, gamma, rewards)
            yield self._right(f"{what} (each reward scaled and shifted)", spans, gamma, scale * rewards + shift)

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

    def _regress(self, spans: Indices, gamma: float, rewards: Array) -> tuple[Array, float]:
        """Fit a scale and a shift of the rewards. Also gives the error that is left."""
        of_ones = spans if gamma == 1 else (1 - gamma**spans) / (1 - gamma)
        basis = np.column_stack([self._over(spans, gamma, rewards), of_ones])[self._known]
        x = self.values.x[self.frame.cells[self._known], 0]
        weights = np.linalg.lstsq(basis, x)[0]
        return weights, float(np.abs(basis @ weights - x).sum())

    def _estimate(self, spans: Indices, rewards: Array) -> float:
        """Find the discount that fits best, by narrowing a grid of log(1 - gamma)."""
        best, reach = -4.85, 4.15
        for n_points in (12, *[5] * 14):
            grid = np.linspace(best - reach, best + reach, n_points).clip(max=-0.7)
            errors = [self._regress(spans, gamma, rewards)[1] for gamma in 1 - np.exp(grid)]
            best, reach = grid[np.argmin(errors)], 2 * reach / (n_points - 1)
        return round(1 - float(np.exp(best)), 6)


def _sum_text(n: int) -> str:
    return "holds one step's reward" if n == 1 else f"is the sum of up to {n} rewards"


def _without(columns: Array, others: Array) -> Array:
    """Subtract from each column its projection on the column beside it in `others`."""
    return columns - others * (columns * others).sum(axis=0) / ((others**2).sum(axis=0) + 1e-18)
