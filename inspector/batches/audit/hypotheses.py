"""Hypotheses about what each kind of field holds: first the correct ones, then the well-known mistakes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from inspector.batches.audit.inputs import Key
from inspector.batches.audit.placement import Frame
from inspector.batches.audit.sources import Source, Timeline
from inspector.batches.audit.values import Scaling, Values
from inspector.core.display import count, number
from inspector.core.indices import Array, Indices, Mask

SAME, SCALE, LINE = "same", "scale", "line"  # the fit that is allowed: none, a scale, or a scale and a shift
LONGEST_HORIZON = 64
TARGET = "target|label"  # in the name of a key that the model is to predict
_SHIFTS = (-1, 1, 0, -2, 2, -3, 3)
_WHICH_STEP = {0: "", -1: " of the step before", 1: " of the next step"}
_LEAST_FUNCTION_CELLS = 16  # fewer would lie on a rising curve by chance


class Horizon(NamedTuple):
    """How many steps a transition spans."""

    n: int = 1
    stops_early: bool = False  # as in d3rlpy, an episode that did not terminate ends at its last stored observation

    def spans(self, timeline: Timeline, frame: Frame) -> Indices:
        left = timeline.starts[frame.episodes + 1] - 1 - frame.slots
        return np.minimum(left - (self.stops_early & ~timeline.terminated[frame.episodes]), self.n).clip(1)

    def others(self) -> list["Horizon"]:
        return [self._replace(n=n) for n in range(1, LONGEST_HORIZON + 1) if n != self.n]


class Hypothesis(NamedTuple):
    text: str  # describes the key, or the mistake and its fix. The key's scaling is inserted at "{}"
    frame: Frame
    expected: Array  # (E, F), and NaN where anything is right
    fit: Any = SAME  # or a Scaling
    finding: str | None = None  # the id, if it is a mistake
    severity: str = "error"
    slack: Any = 0.0
    discount: float | None = None
    span: Horizon | None = None  # with a finding, the mistake is that the batch's other keys have another horizon
    shift: int = 0  # the step offset that a name such as `prev_action` or `targets` allows


class Conventions(NamedTuple):
    """What the batch as a whole says about its fields."""

    horizon: Horizon
    bootstraps: bool  # it has next observations
    holds_finals: bool  # a final observation is a step, as in Dreamer
    is_on_policy: bool  # it has values or advantages, so returns may be estimates and `dones` the previous step's
    is_stack: bool  # its observations have a time axis that its actions and rewards lack
    roles: list[str | None]


@dataclass
class Stored:
    """A key that holds a column of the dataset."""

    key: Key
    source: Source
    values: Values
    frames: list[tuple[str, Frame]]  # the valid alignments, each with its description
    batch: Conventions
    is_second: bool  # another key holds this column already

    def right(self) -> Iterator[Hypothesis]:
        what, width = f"`{self.key.name}` holds the {self.source.noun}", self.values.shape[1]
        for shift, (where, frame) in product(self._shifts(), self.frames):
            frame, text = self._moved(frame, shift), f"{what}{_WHICH_STEP[shift]}{where}{{}}."
            yield Hypothesis(text, frame, stored(self.source, frame), LINE, shift=shift)
        if self.source.role == "action" and width > 1 and self.values.blank[:, -1].all():
            frame = self.frames[0][1].only(self.frames[0][1].cells % width < width - 1)
            yield Hypothesis(
                f"{what}{{}}, and the newest is blank, as when acting.", frame, stored(self.source, frame), LINE
            )

    def changed(self, best: Mask) -> Iterator[Hypothesis]:
        """Yield hypotheses that the key is shifted or transformed. `best` marks the likeliest alternatives."""
        key, source, frame, due = self.key, self.source, self.frames[0][1], self._shifts()[0]
        is_free = source.role == "observation" and (self.is_second or key.says("goal|target|future"))
        for shift in (shift for shift in _SHIFTS if shift != due):
            text = f"`{key.name}` holds other steps' observations{{}}." if is_free else _offset_text(key, shift, due)
            finding = None if is_free else "misaligned-field"
            yield Hypothesis(text, frame.moved(shift), stored(source, frame.moved(shift)), LINE, finding)
        is_action = source.role == "action"
        if source.is_image or not (key.role or (is_action and key.says(TARGET))):
            return
        for shift in dict.fromkeys([due, *(-1, 1) * is_action]):  # actions are often binned into tokens
            y = stored(source, moved := self._moved(frame, shift))
            known = best[frame.alternatives] & ~np.isnan(y[:, 0]) & self.values.finite[frame.cells]
            if known.sum() < _LEAST_FUNCTION_CELLS:
                return
            columns = zip(self.values.x[frame.cells[known]].T, y[known].T, y.T, strict=True)
            mapped = np.column_stack([_as_function(*three, is_action) for three in columns])
            text = f"`{key.name}` holds a function of the {source.noun}{_WHICH_STEP[shift]}, such as a clip or bins."
            one = Hypothesis(text, moved, mapped, slack=1e-5 * self.values.largest, shift=shift)
            mistake = one._replace(text=_offset_text(key, shift, due), finding="misaligned-field")
            yield one if shift in self._shifts() else mistake

    def _shifts(self) -> list[int]:
        key, is_action = self.key, self.source.role == "action"
        if key.says("prev|last_|past_") and not (self.frames[0][0] and self.values.shape[1] > 1):
            return [-1]
        if key.says("next") and is_action:
            return [1]
        is_other = self.is_second and is_action and key.role is None
        is_earlier = (
            is_other
            or key.says("input|decoder|shift")
            or (self.batch.holds_finals and self.source.role != "observation")
        )
        return [0, *[1] * (is_other or key.says(TARGET)), *[-1] * is_earlier]

    def _moved(self, frame: Frame, shift: int) -> Frame:
        return frame.moved(self.batch.horizon.spans(self.source.timeline, frame) if shift > 0 else shift)


def inside(timeline: Timeline, frame: Frame, with_final: bool = False) -> Mask:
    stops = timeline.starts[frame.episodes + 1] - (not with_final)
    return (frame.slots >= timeline.starts[frame.episodes]) & (frame.slots < stops)


def stored(source: Source, frame: Frame) -> Array:
    """Read the source at the frame's slots, and give NaN outside their episodes."""
    is_inside = inside(source.timeline, frame, with_final=True)
    return np.where(is_inside[:, None], source.values(frame.slots * is_inside), np.nan)


def next_observations(
    key: Key, source: Source, values: Values, frame: Frame, scaling: Scaling, horizon: Horizon
) -> Iterator[Hypothesis]:
    """Yield the hypotheses for a next-observation key. `scaling` is the scaling of the observations."""
    timeline, name, wrong = source.timeline, key.name, "wrong-next-observation"
    frame = frame.only(inside(timeline, frame))
    following = frame.moved(horizon.spans(timeline, frame))
    expected, at_end = stored(source, following), timeline.left(following.slots) == 0
    at_timeout = at_end & ~(timeline.terminated | timeline.unknown)[frame.episodes]
    resets = source.values((following.slots + 1) % len(timeline.episodes))
    expected[at_end & ~at_timeout] = np.nan
    # A final observation that is not stored may be anything except the next episode's first observation.
    expected[at_timeout & np.isnan(expected[:, 0]) & ~values.differ(frame.cells, resets, scaling)] = np.inf

    def ahead(n: int) -> str:
        return f"`{name}` is the {'next observation' if n == 1 else f'observation up to {n} steps ahead'}."

    yield Hypothesis(ahead(horizon.n), following, expected, scaling)
    message = (
        f"After a time-out, `{name}` is the next episode's first observation. Use the final one, or skip that step."
    )
    yield Hypothesis(message, following, np.where(at_timeout[:, None], resets, expected), scaling, wrong)
    yield Hypothesis(
        f"`{name}` is not scaled as the observation is. Scale both alike.", following, expected, LINE, wrong
    )
    for shift, mistake in {0: "the same step as the observation", -1: "the step before the observation"}.items():
        moved = frame.moved(shift)
        yield Hypothesis(f"`{name}` is {mistake}. Take step t + 1.", moved, stored(source, moved), scaling, wrong)
    for other in horizon.others():
        moved = frame.moved(other.spans(timeline, frame))
        expected = stored(source, moved)
        expected[(timeline.left(moved.slots) == 0) & values.differ(frame.cells, expected, scaling)] = np.nan
        text = f"`{name}` is the observation only 1 step ahead." if other.n == 1 else ahead(other.n)
        yield Hypothesis(text, moved, expected, scaling, wrong, span=other)


def flags(
    timeline: Timeline, key: Key, role: str, frame: Frame, width: int, batch: Conventions
) -> Iterator[Hypothesis]:
    """Yield the hypotheses for a flag. The caller has negated `not_done`, so every flag is true on its event."""
    episodes, marks = frame.episodes, f"`{key.name}` {'is 0 at' if role == 'not_done' else 'marks'} each"
    steps, left = frame.slots - timeline.starts[episodes], timeline.starts[episodes + 1] - 1 - frame.slots
    at_end, is_step = left == batch.horizon.spans(timeline, frame), inside(timeline, frame, role == "first")
    ends = {"truncated": timeline.truncated, "last": ~timeline.open}.get(role, timeline.terminated)[episodes]
    unsure = (timeline.unknown & (role != "last") | timeline.open & (role in ("last", "truncated")))[episodes]
    event, known = (steps == 0, is_step) if role == "first" else (ends & at_end, is_step & ~(unsure & at_end))
    noun = {"first": "episode's first step", "truncated": "time-out", "last": "end"}.get(role, "termination")

    def flag(text: str, on: Any, where: Mask, finding: str | None = None, severity: str = "error") -> Hypothesis:
        return Hypothesis(text, frame, np.where(where, on, np.nan)[:, None], SAME, finding, severity)

    yield flag(f"{marks} {noun}.", event, known)
    if role == "first":
        yield flag(
            f"{marks} {noun}, and each row's first cell.", event | (frame.cells % width == 0), known & (width > 1)
        )
    elif batch.holds_finals:
        yield flag(
            f"{marks} {noun}, on the final observation.", ends & (left == 0), inside(timeline, frame, True) & ~unsure
        )
    if role in ("done", "not_done"):
        is_strict, closed = key.says("termin|absorb|discount"), is_step & ~(timeline.open[episodes] & at_end)
        has_second = not is_strict and (batch.roles.count("done") > 1 or "truncated" in batch.roles)
        if not (batch.bootstraps or is_strict) or (role == "done" and (has_second or "not_done" in batch.roles)):
            yield flag(f"{marks} end, time-outs included.", at_end, closed)
        if batch.is_on_policy and not batch.bootstraps:
            yield flag(
                f"{marks} first step: it is the flag of the step before.", steps == 0, is_step & (frame.slots > 0)
            )
        wrong, severity = "wrong-done-flag", "error" if batch.bootstraps or role == "not_done" else "warning"
        message = "treats time-outs as terminations, so the next state's value is lost there. Flag terminations only."
        yield flag(f"`{key.name}` {message}", at_end, closed, wrong, severity)
        yield flag(f"`{key.name}` is the opposite of what its name says. Negate it.", ~event, known, wrong)
        yield flag(f"`{key.name}` misses every termination, so a terminal state gets a value.", 0, known, wrong)
        for other in batch.horizon.others():
            text, reaches = (
                f"{marks} termination within {count(other.n, 'step')}.",
                left == other.spans(timeline, frame),
            )
            yield flag(text, ends & reaches, is_step & ~(unsure & reaches), wrong)._replace(span=other)
    for shift in (-1, 1):
        moved = (
            (steps + shift == 0) if role == "first" else ends & (left - shift == batch.horizon.spans(timeline, frame))
        )
        yield flag(_offset_text(key, shift, 0), moved, known & inside(timeline, frame.moved(shift)), "misaligned-field")


def timesteps(timeline: Timeline, key: Key, values: Values, frame: Frame) -> Iterator[Hypothesis]:
    steps = np.where(inside(timeline, frame, True), frame.slots - timeline.starts[frame.episodes], np.nan)[:, None]
    cap, name, width = values.largest[0], key.name, values.shape[1]
    yield from (Hypothesis(f"`{name}` counts from {start}.", frame, steps + start) for start in (0, 1))
    for start in (0, 1) if cap >= max(width, 4) else ():
        yield Hypothesis(f"`{name}` counts from {start}, up to {number(cap)}.", frame, np.minimum(steps + start, cap))
    if (values.x[values.finite] % 1).any():
        yield Hypothesis(f"`{name}` is the step{{}}.", frame, steps, SCALE)
    mistakes = {"is the row number in the whole dataset": frame.slots - frame.episodes}
    if width > 1:
        mistakes |= {
            "restarts in each row": frame.slots - frame.extreme(np.minimum),
            "is the position": frame.cells % width,
        }
    for (mistake, counted), start in product(mistakes.items(), (0, 1)):
        message = f"`{name}` {mistake}. It should be the step within the episode, as it is when the model acts."
        yield Hypothesis(message, frame, counted[:, None] + start + 0 * steps, SAME, "wrong-timesteps")


def _as_function(x: Array, y: Array, wanted: Array, may_relabel: bool) -> Array:
    """Fit a monotone map from `y` to `x`, or a relabelling if there are few values, and apply it to `wanted`."""
    inputs, firsts = np.unique(y, return_index=True)
    is_relabelled = may_relabel and len(np.unique(x[firsts])) == len(inputs) <= len(y) / 8
    outputs = x[firsts] if is_relabelled else np.maximum.accumulate(x[firsts])
    return np.interp(wanted, inputs, outputs) if np.ptp(x) else wanted


def _offset_text(key: Key, shift: int, due: int) -> str:
    found, wanted = (f"t {'+' if offset > 0 else '−'} {abs(offset)}" if offset else "t" for offset in (shift, due))
    return (
        f"`{key.name}` is {count(abs(shift - due), 'step')} {'late' if shift < due else 'early'} (offset "
        f"{shift - due:+}): beside the observation of step t it holds step {found}, not {wanted}."
    )
