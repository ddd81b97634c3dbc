"""What each kind of field may hold: first the right readings, then the well-known mistakes."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis.returns import sums_to_go
from inspector.batches.audit.inputs import Key
from inspector.batches.audit.placement import Frame
from inspector.batches.audit.sources import Source, Timeline
from inspector.batches.audit.values import Scaling, Values
from inspector.core.display import count, number
from inspector.core.indices import Array, Indices, Mask, expand_runs, offsets_of

DISCOUNTS = (1.0, 0.99, 0.999, 0.997, 0.995, 0.98, 0.97, 0.95, 0.9)
SAME, SCALE, LINE = "same", "scale", "line"  # how far the batch's numbers may be from the expected ones
_SHIFTS = (-1, 1, 0, -2, 2, -3, 3)
_SUM_SLACK = 2e-5  # of the largest sum: libraries add them up in float32


class Horizon(NamedTuple):
    """How many steps a transition spans."""

    n: int = 1
    stops_early: bool = False  # as in d3rlpy, an episode that did not terminate ends at its last stored observation

    def spans(self, timeline: Timeline, frame: Frame) -> Indices:
        left = timeline.starts[frame.episodes + 1] - 1 - frame.slots
        return np.minimum(left - (self.stops_early & ~timeline.terminated[frame.episodes]), self.n).clip(1)


class Hypothesis(NamedTuple):
    text: str  # what the key then is: a description, or the mistake and its cure. Its scaling goes at "{}"
    frame: Frame
    expected: Array  # (E, F), and NaN where anything is right
    fit: Any = SAME  # or a Scaling
    finding: str | None = None  # the id, if it is a mistake
    severity: str = "error"
    slack: Any = 0.0
    discount: float | None = None
    span: Horizon | None = None


class Conventions(NamedTuple):
    """What the batch as a whole says about its fields."""

    horizon: Horizon
    bootstraps: bool  # it has next observations
    holds_finals: bool  # a final observation is a step, as in Dreamer
    is_on_policy: bool  # it has values or advantages, so returns may be estimates and `dones` the previous step's
    roles: list[str | None]


def inside(timeline: Timeline, frame: Frame, with_final: bool = False) -> Mask:
    return (frame.slots >= timeline.starts[frame.episodes]) & (frame.slots < timeline.starts[frame.episodes + 1] - (not with_final))


def stored(source: Source, frame: Frame) -> Array:
    """Read the source at the frame's slots, and give NaN outside their episodes."""
    is_inside = inside(source.timeline, frame, with_final=True)
    return np.where(is_inside[:, None], source.values(frame.slots * is_inside), np.nan)


def shifted(source: Source, key: Key, frame: Frame, expected: int = 0) -> Iterator[Hypothesis]:
    """Suppose that the key holds the source's values of a few steps earlier or later than it should."""
    for shift in (shift for shift in _SHIFTS if shift != expected):
        yield Hypothesis(_offset_text(key, shift, expected), frame.moved(shift), stored(source, frame.moved(shift)), LINE, "misaligned-field")


def flags(timeline: Timeline, key: Key, role: str, frame: Frame, width: int, batch: Conventions) -> Iterator[Hypothesis]:
    """A flag's values have been made true on the event, so `not_done` is read as `done` is."""
    episodes, name = frame.episodes, key.name
    steps, left = frame.slots - timeline.starts[episodes], timeline.starts[episodes + 1] - 1 - frame.slots
    last = batch.horizon.spans(timeline, frame) if role != "first" else 1
    is_step = (steps >= 0) & (left > 0)

    def flag(text: str, on: Mask, known: Any = True, finding: str | None = None, severity: str = "error") -> Hypothesis:
        return Hypothesis(text, frame, np.where(known, on, np.nan)[:, None], SAME, finding, severity)

    if role == "first":
        event, known, text = steps == 0, (steps >= 0) & (left >= 0), f"`{name}` marks each episode's first step."
    else:
        ends = {"truncated": timeline.truncated, "last": np.ones_like(timeline.open)}.get(role, timeline.terminated)[episodes]
        unsure = timeline.open[episodes] if role == "last" else timeline.unknown[episodes] | timeline.open[episodes] & (role == "truncated")
        event, known = ends & (left == last), is_step & ~(unsure & (left == last))
        text = f"`{name}` {'is 0 at' if role == 'not_done' else 'marks'} each {dict(truncated='time-out', last='end').get(role, 'termination')}."
    yield flag(text, event, known)
    if role == "first":
        yield flag(f"{text[:-1]}, and each row's first cell.", event | (frame.cells % width == 0), known & (width > 1))
    if role != "first" and batch.holds_finals:
        yield flag(f"{text[:-1]}, on the final observation.", ends & (left == 0), (steps >= 0) & (left >= 0) & ~unsure)
    if role in ("done", "not_done"):
        is_strict = key.says("termin|absorb")
        has_help = role == "done" and ("not_done" in batch.roles or (not is_strict and (batch.roles.count("done") > 1 or "truncated" in batch.roles)))
        at_ends, sure = left == last, is_step & ~(timeline.open[episodes] & (left == last))
        if has_help or not (batch.bootstraps or is_strict or key.says("discount")):
            yield flag(f"`{name}` {'is 0 at' if role == 'not_done' else 'marks'} each end, time-outs included.", at_ends, sure)
        if batch.is_on_policy and not batch.bootstraps:
            yield flag(f"`{name}` is the done flag of the step before, so it marks first steps.", steps == 0, is_step & (frame.slots > 0))
        message = (
            f"`{name}` treats time-outs as terminations, so the value of the next state is dropped there. "
            "Stop bootstrapping only where the episode terminated."
        )
        yield flag(message, at_ends, sure, "wrong-done-flag", "error" if batch.bootstraps or role == "not_done" else "warning")
        yield flag(f"`{name}` is the opposite of what its name says. Negate it.", ~event, known, "wrong-done-flag")
        message = f"`{name}` misses terminations, so a value is bootstrapped from a terminal state. Take the flag of the last step that a row covers."
        yield flag(message, ends & (left == 1) & (batch.horizon.n > 1), known, "wrong-done-flag")
        yield flag(message, np.zeros_like(event), known, "wrong-done-flag")
    for shift in (-1, 1):
        moved = (steps + shift == 0) if role == "first" else ends & (left - shift == last)
        yield flag(_offset_text(key, shift, 0), moved, known & inside(timeline, frame.moved(shift)), "misaligned-field")


def timesteps(timeline: Timeline, key: Key, values: Values, frame: Frame, firsts: Indices) -> Iterator[Hypothesis]:
    """`firsts` is the first slot of each alternative."""
    steps = np.where(inside(timeline, frame, with_final=True), frame.slots - timeline.starts[frame.episodes], np.nan)[:, None]
    cap, name = values.largest[0], key.name
    for start in (0, 1):
        yield Hypothesis(f"`{name}` counts from {start}.", frame, steps + start)
    for start in (0, 1) if cap >= max(values.shape[1], 4) else ():
        yield Hypothesis(f"`{name}` counts from {start}, up to {number(cap)}.", frame, np.minimum(steps + start, cap))
    if (values.x[values.finite] % 1).any():
        yield Hypothesis(f"`{name}` is the step{{}}.", frame, steps, SCALE)
    mistakes = {
        "restarts in each row": (frame.slots - firsts[frame.alternatives])[:, None],
        "is the position in the row": (frame.cells % values.shape[1])[:, None],
        "is the row number in the whole dataset": (frame.slots - frame.episodes)[:, None],
    }
    for mistake, counted in list(mistakes.items())[2 * (values.shape[1] == 1) :]:
        for start in (0, 1):
            message = f"`{name}` {mistake}. It should be the step within the episode, as it is when the model acts."
            yield Hypothesis(message, frame, counted + start + 0 * steps, SAME, "wrong-timesteps")


class Sums:
    """Discounted sums of the rewards from each slot of a frame to its episode's end."""

    def __init__(self, source: Source, values: Values, frame: Frame, best: Mask) -> None:
        """`best` marks the frame's entries that are likeliest, on which a parameter is estimated."""
        self.timeline, self.source, self.values, self.frame = source.timeline, source, values, frame
        self.is_step = inside(self.timeline, frame)
        self._best = best & self.is_step & values.finite[frame.cells]
        episodes, ranks = np.unique(frame.episodes, return_inverse=True)
        # Each episode gets its final slot too, with a reward of 0, so that a sum can be cut off anywhere.
        self._lengths = self.timeline.lengths[episodes] + 1
        self.rewards = np.nan_to_num(source.values(expand_runs(self.timeline.starts[episodes], self._lengths))[:, 0]).astype(np.float64)
        self._at = offsets_of(self._lengths)[ranks] + (frame.slots - self.timeline.starts[frame.episodes]) * self.is_step
        self.left = np.where(self.is_step, self.timeline.starts[frame.episodes + 1] - 1 - frame.slots, 0)

    def over(self, spans: Any, gamma: float, rewards: Array | None = None, skip: int = 0) -> Array:
        """Sum `spans` rewards from `skip` steps after each entry, and no further than the episode's end."""
        to_go = sums_to_go(self.rewards if rewards is None else rewards, self._lengths, gamma)
        start, stop = np.minimum(skip, self.left), np.minimum(skip + spans, self.left)
        return np.where(self.is_step, to_go[self._at + start] - gamma ** (stop - start) * to_go[self._at + stop], np.nan)[:, None]

    def past_the_end(self, spans: int | None, gamma: float) -> Array:
        """Sum as if the episodes were one, over `spans` rewards or to the end of the data."""
        rewards, rows = np.nan_to_num(self.source.column[:]), (self.frame.slots - self.frame.episodes) * self.is_step
        if spans is None:
            sums = sums_to_go(rewards, np.array([len(rewards)]), gamma)[rows]
        else:
            sums = rewards.take(rows[:, None] + np.arange(spans), mode="wrap") @ gamma ** np.arange(spans, dtype=float)
            sums[rows + spans > len(rewards)] = np.nan  # a pipeline may wrap around, clip or pad there
        return np.where(self.is_step, sums, np.nan)[:, None]

    def right(self, what: str, spans: Any, gamma: float) -> Hypothesis:
        return self.hypothesis(f"{what}{{}}{_discount_text(gamma)}.", self.over(spans, gamma), None, gamma)

    def hypothesis(self, text: str, expected: Array, finding: str | None = None, gamma: float = 1.0, fit: str = SCALE) -> Hypothesis:
        return Hypothesis(text, self.frame, expected, fit, finding, slack=_SUM_SLACK * self.values.largest[0], discount=gamma)

    def rarer(self, what: str, spans: Any) -> Iterator[Hypothesis]:
        """Try clipped and shifted rewards, a shifted sum, and any discount at all."""
        for gamma in dict.fromkeys([*DISCOUNTS[:2], *(self._estimate(spans, with_shift) for with_shift in (False, True))]):
            text, plain = _discount_text(gamma), self.over(spans, gamma)
            yield self.right(what, spans, gamma)
            yield self.hypothesis(f"{what}{{}}{text}.", plain, fit=LINE)
            for change, rewards in {"clipped": self.rewards.clip(-1, 1), "sign of the": np.sign(self.rewards)}.items():
                yield self.hypothesis(f"{what}{{}}{text}, of the {change} rewards.", self.over(spans, gamma, rewards))
            ones = self.over(spans, gamma, np.ones_like(self.rewards))
            scale, shift = self._regress(plain, ones)[0]
            yield self.hypothesis(f"{what}{text}, of rewards that were shifted.", scale * plain + shift * ones)

    def _regress(self, *columns: Array) -> tuple[Array, float]:
        basis, x = np.hstack(columns)[self._best], self.values.x[self.frame.cells[self._best], 0]
        weights = np.linalg.lstsq(basis, x)[0]
        return weights, float(np.abs(basis @ weights - x).sum())

    def _estimate(self, spans: Any, with_shift: bool) -> float:
        """Find the discount that fits best, by narrowing a grid of log(1 - gamma)."""
        low, high, best = -9.0, -0.7, -9.0
        for n_points in (12, *[5] * 14):
            grid, errors = np.linspace(low, high, n_points), []
            for gamma in 1 - np.exp(grid):
                extra = [self.over(spans, gamma, np.ones_like(self.rewards))] if with_shift else []
                errors.append(self._regress(self.over(spans, gamma), *extra)[1])
            best, gap = grid[np.argmin(errors)], grid[1] - grid[0]
            low, high = best - gap, min(best + gap, -0.7)
        return round(1 - float(np.exp(best)), 6)


def returns_to_go(key: Key, sums: Sums, lasts: Indices) -> Iterator[Hypothesis]:
    """`lasts` is the last slot of each alternative."""
    name, frame, wrong = key.name, sums.frame, "wrong-returns-to-go"
    what = f"`{name}` is the return-to-go"
    yield from (sums.right(what, sums.left, gamma) for gamma in DISCOUNTS)
    for gamma in DISCOUNTS:
        message = f"`{name}` omits the current reward: it is the next step's return-to-go. Sum from step t, not t + 1."
        yield sums.hypothesis(message, sums.over(sums.left, gamma, skip=1), wrong, gamma)
        message = f"`{name}` is summed within the row. Sum to the episode's end first, and then cut the window."
        yield sums.hypothesis(message, sums.over((lasts[frame.alternatives] + 1 - frame.slots).clip(0), gamma), wrong, gamma)
        message = f"`{name}` runs past the episode's end, into the rewards of later ones. Sum each episode on its own."
        yield sums.hypothesis(message, sums.past_the_end(None, gamma), wrong, gamma)
    yield from sums.rarer(what, sums.left)
    starts = Sums(sums.source, sums.values, frame._replace(slots=sums.timeline.starts[frame.episodes]), sums.is_step)
    whole, to_go = starts.over(starts.left, 1.0), sums.over(sums.left, 1.0)
    yield sums.hypothesis(f"`{name}` counts down from a target return{{}}.", to_go - whole, fit=LINE)
    is_to_go = key.says("rtg|to_?go")
    message = f"`{name}` is the whole episode's return{{}}." + " It should fall with each reward." * is_to_go
    yield sums.hypothesis(message, whole + 0 * to_go, wrong if is_to_go else None)


def right_sums(key: Key, sums: Sums, horizon: Horizon) -> Iterator[Hypothesis]:
    what, spans = f"`{key.name}` is the sum of up to {count(horizon.n, 'reward')}", horizon.spans(sums.timeline, sums.frame)
    yield from (sums.right(what, spans, gamma)._replace(fit=fit) for fit in (SAME, SCALE) for gamma in DISCOUNTS)


def unbounded_sums(key: Key, sums: Sums, horizon: Horizon) -> Iterator[Hypothesis]:
    message = f"`{key.name}` sums {horizon.n} rewards even past the episode's end. Stop the sum at the end."
    for gamma in DISCOUNTS:
        yield sums.hypothesis(message, sums.past_the_end(horizon.n, gamma), "wrong-n-step-reward", gamma)


def reward_sums(key: Key, sums: Sums, horizon: Horizon) -> Iterator[Hypothesis]:
    """For a reward whose horizon the next observations tell."""
    yield from right_sums(key, sums, horizon)
    yield from unbounded_sums(key, sums, horizon)
    for n, gamma in product({1, horizon.n - 1, horizon.n + 1}, DISCOUNTS):
        message = f"`{key.name}` sums {count(n, 'reward')}, but the next observation lies {horizon.n} steps ahead."
        yield sums.hypothesis(message, sums.over(n, gamma), "wrong-n-step-reward", gamma)
    what = f"`{key.name}` is the sum of up to {horizon.n} rewards"
    yield from sums.rarer(what, horizon.spans(sums.timeline, sums.frame))


def as_function(x: Array, y: Array, wanted: Array, may_relabel: bool) -> Array:
    """Apply to `wanted` the rising function that comes closest to taking `y` to `x`, or else new labels for few values."""
    inputs, firsts = np.unique(y, return_index=True)
    is_relabelled = may_relabel and len(np.unique(x[firsts])) == len(inputs) <= len(y) / 8
    return np.interp(wanted, inputs, x[firsts] if is_relabelled else np.maximum.accumulate(x[firsts])) if np.ptp(x) else wanted


def scaling_text(scaling: Scaling) -> str:
    """Write one dimension's scaling as the rest of a formula, such as " / 1000"."""
    scale, shift = float(np.ravel(scaling.scale)[0]), float(np.ravel(scaling.shift)[0])
    factor = "" if abs(scale - 1) < 1e-4 else f" / {1 / scale:.5g}" if scale < 1 else f" × {scale:.4g}"
    return factor + (f" {'+' if shift > 0 else '−'} {abs(shift):.4g}" if abs(shift) > 1e-5 * scale else "")


def _discount_text(gamma: float) -> str:
    return "" if gamma == 1 else f", discounted by {gamma:.4g}"


def _offset_text(key: Key, shift: int, expected: int) -> str:
    def at(offset: int) -> str:
        return f"t {'+' if offset > 0 else '−'} {abs(offset)}" if offset else "t"

    late = f"{count(abs(shift - expected), 'step')} {'late' if shift < expected else 'early'}"
    return (
        f"`{key.name}` is {late} (offset {shift - expected:+}): beside the observation of step t it holds step "
        f"{at(shift)}, not {at(expected)}. Index both with the same steps."
    )
