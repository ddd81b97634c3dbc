"""Tests each key of a located batch against the dataset, and keeps the hypothesis that explains it."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from inspector.batches.audit import hypotheses as guess
from inspector.batches.audit.hypotheses import LINE, SAME, Conventions, Horizon, Hypothesis, Sums, stored
from inspector.batches.audit.inputs import Key
from inspector.batches.audit.masks import marks_of, shown_by
from inspector.batches.audit.placement import Frame, Placement
from inspector.batches.audit.sources import Catalogue, Source
from inspector.batches.audit.values import Scaling, Values, readings, rounding_of
from inspector.core.indices import Indices, Mask, expand_runs

FLAGS = ("done", "not_done", "truncated", "last", "first")
# In this order: what narrows a row's places most comes first, and the reward may tell the flags their horizon.
ROLES = ("observation", "action", "next_observation", "reward", "timestep", "returns_to_go", *FLAGS)
_LONGEST_HORIZON = 64
_QUICK_HYPOTHESES = 40  # tried on a key whose name says nothing


class Outcome(NamedTuple):
    role: str
    values: Values
    source: Source | None
    hypothesis: Hypothesis
    scaling: Scaling
    bad: Mask  # for each entry of the hypothesis's frame
    n_wrong: int  # cells that no place of their row explains
    n_judged: int
    varies: bool  # whether the cells that were judged differ, so that they could have failed
    right: Hypothesis  # what the key should hold


class FieldCheck:
    def __init__(self, anchor: Key, place: Placement, keys: list[Key], catalogue: Catalogue, horizon: Horizon) -> None:
        self.anchor, self.place, self.keys, self.catalogue, self.timeline = anchor, place, keys, catalogue, place.timeline
        self.outcomes: dict[str, Outcome] = {}
        roles = [key.role for key in keys]
        is_final = place.best()[place.frame.alternatives] & (self.timeline.left(place.frame.slots) == 0)
        holds_finals = "first" in roles and (is_final.any() or any(key.says("is_last|is_terminal") for key in keys))
        is_on_policy = any(key.says("value|adv|log_?p") for key in keys)
        self.batch = Conventions(horizon, "next_observation" in roles, holds_finals, is_on_policy, roles)
        self._per_step = any(key.role in ("action", "reward") and key.array.shape[1:2] == (place.width,) for key in keys)

    def run(self) -> None:
        """Explain the named keys, and the others where their values alone are enough."""
        # Where states recur, some place explains almost any few numbers, so a key needs a name or a position.
        others = [key for key in self.keys if key is not self.anchor and (key.role or key.is_positional or self.place.is_sure)]
        # Without padding to hide, `masks` may be 1 - done.
        has_padding = len(np.unique(self.place.frame.cells)) < self.place.hidden.size
        for role in ROLES:
            taken = {outcome.role for outcome in self.outcomes.values()}
            for key in others:
                is_flag_like = role == "not_done" and key.says("^masks?$") and key.array.size == self.place.hidden.size and not has_padding
                may_be = key.role is None and (role not in ("last", "truncated") or taken & {"done", "not_done"})
                if key.name not in self.outcomes and (key.role == role or may_be or is_flag_like):
                    self._accept(key, self.explain(key, role), key.role == role)
        for key in others:
            tried = (self.explain(key, role) for role in ROLES if key.role is None and key.name not in self.outcomes)
            likely = [outcome for outcome in tried if outcome and self._is_likely(key, outcome)]
            self._accept(key, min(likely, key=lambda outcome: outcome.n_wrong, default=None), True)
            if key.name not in self.outcomes or self.outcomes[key.name].n_wrong:
                outcome = self.explain(key, "extra")
                self._accept(key, outcome, outcome is not None and key.name not in self.outcomes)

    def horizons(self) -> list[Horizon]:
        """Find how far ahead the next observations lie. Where states recur, several horizons may fit."""
        values, source, scaling = self.place.search.values, self.place.search.source, self.place.search.scaling
        wrong = {}
        for key in self.keys if source.role == "observation" else ():
            is_pair = key.role in ("next_observation", None) and key.array.shape == self.anchor.array.shape
            for other in readings(key.array, source) if is_pair and key is not self.anchor else ():
                for n in range(1, 1 + min(_LONGEST_HORIZON if self.place.is_sure else 10, self.timeline.lengths.max())):
                    for horizon in dict.fromkeys([Horizon(n), Horizon(n, n > 1)]) if other.form == values.form else ():
                        outcome = self._judge("", other, source, next(self._next(key, other, source, scaling, horizon)))
                        if outcome.n_wrong < outcome.n_judged / 2:
                            wrong[horizon] = min(outcome.n_wrong, wrong.get(horizon, np.inf))
                    if 0 in wrong.values() and self.place.is_sure:
                        break
        return [horizon for horizon, n in wrong.items() if n == min(wrong.values())][:6] or [Horizon()]

    def explain(self, key: Key, role: str) -> Outcome | None:
        """Give the first hypothesis that explains every cell of the key, or else the one that comes closest."""
        best: Outcome | None = None
        rights: dict[Any, Hypothesis] = {}
        tried = self._hypotheses(key, role)
        for values, source, hypothesis in tried if key.role else islice(tried, _QUICK_HYPOTHESES):
            outcome = self._judge(role, values, source, hypothesis)
            if not hypothesis.finding:
                rights.setdefault((id(values), hypothesis.discount), hypothesis)
            right = rights.get((id(values), hypothesis.discount)) or rights.get((id(values), None), hypothesis)
            outcome = outcome._replace(right=right if hypothesis.finding else hypothesis)
            # A later hypothesis is less likely, so it has to do much better.
            if outcome.n_judged and (not hypothesis.finding if best is None else (outcome.n_wrong * 3 < best.n_wrong and outcome.n_judged * 3 > best.n_judged)):
                best = outcome
            if best and not best.n_wrong:
                break
        return best

    def hidden(self, values: Values) -> Mask | None:
        """Give the cells of a key that the batch's mask hides, if it has one for them."""
        shown = shown_by(self.keys, values.padlike) if values.shape != self.place.hidden.shape else ~self.place.hidden
        return None if shown is None else ~shown.ravel()

    def _accept(self, key: Key, outcome: Outcome | None, is_named: bool) -> None:
        if outcome is None:
            return
        hypothesis, is_new = outcome.hypothesis, outcome.role not in (other.role for other in self.outcomes.values())
        is_plain = outcome.scaling.is_identity and is_new and key.is_positional
        if is_named or ((is_plain or outcome.varies) and not outcome.n_wrong and not hypothesis.finding):
            self.outcomes[key.name] = outcome
            if outcome.n_wrong < outcome.n_judged / 2:
                if hypothesis.discount is None:  # another discount may fit as well, at other places
                    self.place.narrow(hypothesis.frame, outcome.bad)
                differs = outcome.values.differ(hypothesis.frame.cells, hypothesis.expected, outcome.scaling, hypothesis.slack)
                self.place.costs += np.bincount(hypothesis.frame.alternatives, differs & ~np.isnan(hypothesis.expected[:, 0]), len(self.place.costs))
                self.place.costs += self._misfits(outcome.values, hypothesis.frame)
            if outcome.role == "next_observation":
                self.batch = self.batch._replace(bootstraps=True)
            if hypothesis.span and not outcome.n_wrong:
                self.batch = self.batch._replace(horizon=hypothesis.span)

    def _is_likely(self, key: Key, outcome: Outcome) -> bool:
        """Whether a key without a name is a broken field, and not something that the dataset does not hold."""
        is_new = outcome.role not in (other.role for other in self.outcomes.values())
        if not is_new or not self.place.is_sure or not outcome.varies:
            return False
        return not outcome.n_wrong or (key.is_positional and outcome.n_wrong < outcome.n_judged / 10 and outcome.role not in FLAGS)

    def _judge(self, role: str, values: Values, source: Source | None, hypothesis: Hypothesis) -> Outcome:
        place, frame, expected = self.place, hypothesis.frame, hypothesis.expected
        judged, hidden = ~np.isnan(expected).any(axis=1), self.hidden(values)
        if hidden is not None and role not in FLAGS:
            judged &= ~hidden[frame.cells]
        if values.shape == place.hidden.shape:  # padding may have matched a step by chance
            judged &= (place.solid | ~values.padlike.ravel() | (place.width == 1))[frame.cells]
        is_unsure = ~place.was_sure[place.segments[frame.alternatives]]
        falls_short = is_unsure & (not place.is_sure) & (self._misfits(values, frame, only_short=True) > 0)[frame.alternatives]
        weights = 1 / place.counts()[place.segments[frame.alternatives[judged]]] if is_unsure.any() else None
        outcomes, varies = [], bool(judged.any() and np.ptp(values.x[frame.cells[judged]], axis=0).any())
        for scaling in (hypothesis.fit if isinstance(hypothesis.fit, Scaling) else Scaling(), None):
            scaling = scaling or values.fit(frame.cells[judged], expected[judged], hypothesis.fit == LINE, weights)
            bad = judged & values.differ(frame.cells, expected, scaling, hypothesis.slack) | falls_short
            n_wrong, n_judged = int(place.faults(frame, bad)[1].sum()), int(-place.faults(frame, -1.0 * judged)[1].sum())
            outcomes.append(Outcome(role, values, source, hypothesis, scaling, bad, n_wrong, n_judged, varies, hypothesis))
            if not n_wrong or hypothesis.fit == SAME or isinstance(hypothesis.fit, Scaling):
                break
        return min(outcomes, key=lambda outcome: outcome.n_wrong)

    def _misfits(self, values: Values, frame: Frame, only_short: bool = False) -> Any:
        """For a key with a time axis of its own, count each alternative's cells that seem real and lie outside its
        episode, and also those that are hidden and lie inside."""
        n, hidden = len(self.place.costs), self.hidden(values)
        if abs(values.shape[1] - self.place.width) <= 1 or values.shape[1] == 1:
            return np.zeros(n)
        seems_real, in_row = ~values.padlike.ravel() if hidden is None else ~hidden, np.zeros(n)
        in_row[frame.alternatives] = seems_real.reshape(values.shape).sum(axis=1)[frame.cells // values.shape[1]]
        return in_row - np.bincount(frame.alternatives, np.where(seems_real[frame.cells], 1, 0 if only_short else -1), n)

    def _hypotheses(self, key: Key, role: str) -> Iterator[tuple[Values, Source | None, Hypothesis]]:
        if role in ("observation", "action", "next_observation", "extra"):
            yield from self._of_columns(key, role)
        elif (values := scalars_of(key, role)) is not None and len(frames := self._frames(values, key, role)):
            rewards = next(iter(self.catalogue.of("reward")), None)
            if rewards or role not in ("reward", "returns_to_go"):
                yield from ((values, rewards if role == "reward" else None, one) for one in self._of_scalars(key, role, values, frames, rewards))

    def _of_columns(self, key: Key, role: str) -> Iterator[tuple[Values, Source, Hypothesis]]:
        pairs = []
        for source in self.catalogue.matching(key.label, role.removeprefix("next_"), key.array.shape[-1] * (key.role is not None)):
            earlier = self._scaled_as(source)
            for values in readings(key.array, source) if role != "next_observation" or earlier else ():
                if role == "next_observation" and values.form == earlier[0].form and values.shape == earlier[0].shape:
                    yield from ((values, source, one) for one in self._next(key, values, source, earlier[1], self.batch.horizon))
                elif role != "next_observation" and (frames := self._frames(values, key, role)) and not (earlier and key.role is None and role == "observation"):
                    pairs.append((values, source, frames))
                    yield from ((values, source, one) for one in self._stored(key, source, values, frames))
        for values, source, frames in pairs:
            yield from ((values, source, one) for one in self._changed(key, source, values, frames[0][1]))

    def _of_scalars(self, key: Key, role: str, values: Values, frames: list[tuple[str, Frame]], rewards: Any) -> Iterator[Hypothesis]:
        frame, horizon = frames[0][1], self.batch.horizon
        is_chunk = values.shape[1] not in (1, self.place.width)
        if role in FLAGS:
            batch = self.batch._replace(horizon=Horizon()) if is_chunk else self.batch
            yield from (one for _, frame in frames for one in guess.flags(self.timeline, key, role, frame, values.shape[1], batch))
            return
        firsts, lasts = np.zeros((2, len(self.place.costs)), np.int64) + np.array([[len(self.timeline.episodes)], [0]])
        np.minimum.at(firsts, frame.alternatives, frame.slots)
        np.maximum.at(lasts, frame.alternatives, frame.slots)
        if role == "timestep":
            yield from (one for _, frame in frames for one in guess.timesteps(self.timeline, key, values, frame, firsts))
            return
        is_sum = role == "reward" and horizon.n > 1 and not is_chunk and not key.says("prev|last")
        if role == "reward" and not is_sum:
            yield from self._stored(key, rewards, values, frames)
        sums = Sums(rewards, values, frame, self.place.best()[frame.alternatives])
        if is_sum:
            yield from guess.reward_sums(key, sums, horizon)
            return
        is_told = self.batch.bootstraps and self.place.search.source.role == "observation"  # by the next observations
        horizons = [horizon] * (role != "reward") if is_told else [Horizon(n) for n in range(2, 11)]
        horizons = horizons if values.shape[1] == 1 and key.role and not key.says("rtg|to_?go") else []
        yield from (one._replace(span=each) for each in horizons for one in guess.right_sums(key, sums, each))
        yield from self._changed(key, rewards, values, frame) if role == "reward" else guess.returns_to_go(key, sums, lasts)
        yield from (one for each in horizons for one in guess.unbounded_sums(key, sums, each))

    def _stored(self, key: Key, source: Source, values: Values, frames: list[tuple[str, Frame]]) -> Iterator[Hypothesis]:
        """Suppose that the key holds the source's values at the steps where it should."""
        is_dreamer = self.batch.holds_finals and source.role in ("action", "reward")
        if key.says(r"prev|last_|past_") and abs(values.shape[1] - self.place.width) <= 1:
            shifts = [-1]
        elif key.says("next") and source.role == "action":
            shifts = [self.batch.horizon.n]
        else:
            is_second = key.role is None and source.role == "action" and any(other.source is source for other in self.outcomes.values())
            shifts = [0, *[1] * (key.says("target|label") or is_second), *[-1] * (key.says("input|decoder|shift") or is_second or is_dreamer)]
        for (where, frame), shift in ((one, shift) for shift in shifts for one in frames):
            moved = frame.moved(self.batch.horizon.spans(self.timeline, frame) if key.says("next") and shift > 0 else shift)
            which = {0: "", -1: " of the step before"}.get(shift, " of the next step")
            yield Hypothesis(f"`{key.name}` holds the {_noun(source)}{which}{where}{{}}.", moved, stored(source, moved), LINE)
        frame, newest = frames[0][1], frames[0][1].cells % values.shape[1] == values.shape[1] - 1
        if source.role == "action" and values.shape[1] > 1 and values.blank[:, -1].all():
            text = f"`{key.name}` holds the actions{{}}, and the newest is blank, as when acting."
            yield Hypothesis(text, frame, np.where(newest[:, None], np.nan, stored(source, frame)), LINE)
        self._expected_shift = shifts[0]

    def _changed(self, key: Key, source: Source, values: Values, frame: Frame) -> Iterator[Hypothesis]:
        """Suppose that it holds other steps, or went through a function such as a clip, bins or new labels."""
        is_free = source.role == "observation" and (key.says("goal|target|future") or self._scaled_as(source))
        for one in guess.shifted(source, key, frame, self._expected_shift):
            yield one._replace(text=f"`{key.name}` holds other steps' observations{{}}.", finding=None) if is_free else one
        frame = frame.moved(self._expected_shift)
        y = stored(source, frame)
        known = self.place.best()[frame.alternatives] & ~np.isnan(y[:, 0]) & values.finite[frame.cells]
        if known.sum() >= 16 and key.role and not source.is_image:
            mapped = np.column_stack([guess.as_function(values.x[frame.cells[known], i], y[known, i], y[:, i], source.role == "action") for i in range(y.shape[1])])
            yield Hypothesis(f"`{key.name}` holds a function of the {_noun(source)}, such as a clip or bins.", frame, mapped, slack=1e-5 * values.largest)

    def _next(self, key: Key, values: Values, source: Source, scaling: Scaling, horizon: Horizon) -> Iterator[Hypothesis]:
        timeline, frame, name = self.timeline, self._frames(values, key, "observation")[0][1], key.name
        if values.shape[1] > 1 and not self._per_step:  # of a frame stack, the newest frame
            frame = frame.only(frame.cells % values.shape[1] == values.shape[1] - 1)
        frame = frame.only(guess.inside(timeline, frame))
        following = frame.moved(horizon.spans(timeline, frame))
        expected, at_end = stored(source, following), timeline.left(following.slots) == 0
        is_free = at_end & (timeline.terminated | timeline.unknown)[frame.episodes]
        at_timeout, resets = at_end & ~is_free, source.values((following.slots + 1) % len(timeline.episodes))
        expected[is_free] = np.nan
        is_reset = at_timeout & ~values.differ(frame.cells, resets, scaling)
        expected[is_reset & np.isnan(expected[:, 0])] = np.inf  # whatever the final observation was, it was not this
        ahead = "the next step's" if horizon.n == 1 else f"up to {horizon.n} steps ahead"
        yield Hypothesis(f"`{name}` is the observation {ahead}.".replace("the observation the next step's", "the next observation"), following, expected, scaling)
        wrong = "wrong-next-observation"
        message = f"After a time-out, `{name}` is the next episode's first observation. Use the final observation there, or leave out that step."
        yield Hypothesis(message, following, np.where(at_timeout[:, None], resets, expected), scaling, wrong)
        yield Hypothesis(f"`{name}` is not scaled as the observation is. Scale both alike.", following, expected, LINE, wrong)
        yield Hypothesis(f"`{name}` is the same step as the observation. Take step t + 1.", frame, stored(source, frame), scaling, wrong)
        before = frame.moved(-1)
        yield Hypothesis(f"`{name}` is the step before the observation. The two may be swapped.", before, stored(source, before), scaling, wrong)

    def _scaled_as(self, source: Source) -> Any:
        """Give the values and the scaling of the key that holds this observation, if one does."""
        search = self.place.search
        known = [(search.source, search.values, search.scaling)]
        known += [(one.source, one.values, one.scaling) for one in self.outcomes.values() if one.role == "observation" and not one.n_wrong]
        return next(((values, scaling) for own, values, scaling in known if own is source), None)

    def _frames(self, values: Values, key: Key, role: str) -> list[tuple[str, Frame]]:
        """List where a key's cells may rightly lie, each with its words. The first is the usual place."""
        place, (n_rows, width), frames = self.place, values.shape, []
        if n_rows != len(place.hidden):
            return []
        if width == place.width or (abs(width - place.width) == 1 and min(width, place.width) > 1):
            frame = place.frame.only(place.alive[place.frame.alternatives] & (place.frame.cells % place.width < width))
            frames.append(("", frame._replace(cells=frame.cells // place.width * width + frame.cells % place.width)))
            n_masks = sum(other.role == "mask" for other in self.keys)
            if min(width, place.width) > 3 and n_masks < 2 or (width == place.width and (width < 3 or n_masks < 2)):
                return frames
        first, newest = place.edge(last=False), place.edge(last=True, with_final=False)
        start = first.moved(-(first.cells % place.width) * place.stride)
        lines: list[tuple[str, Frame, int]] = [(" from the newest observation on" * (width > 1), newest, 1)]
        if width == 1:
            lines += [(" at the row's start", first, 1)] * (role not in ("action", "reward", *FLAGS))
        else:
            lines += [(" from the oldest observation on", start, place.stride)] * (place.width > 1)
            lines += [(" up to the newest observation", newest.moved(1 - width), 1), (" before the newest observation", newest.moved(-width), 1)] * (width > 2 or role == "observation")
            lines += [(f", {stride} steps apart", newest, stride) for stride in (2, 3, 4, 5)]
        return frames + [(words, self._line(origins, width, stride)) for words, origins, stride in lines]

    def _line(self, origins: Frame, width: int, stride: int) -> Frame:
        """Lay `width` cells from each origin, and keep those within its episode."""
        low, high = self.timeline.starts[origins.episodes], self.timeline.starts[origins.episodes + 1] - 1
        first = np.maximum(-((origins.slots - low) // stride), 0)
        counts = (np.minimum(-((origins.slots - high) // stride), width) - first).clip(0)
        line, positions = origins.only(np.arange(len(counts)).repeat(counts)), expand_runs(first, counts)
        return line._replace(cells=line.cells // self.place.width * width + positions).moved(positions * stride)


def scalars_of(key: Key, role: str) -> Values | None:
    """Read a key as one number a cell. A flag becomes true on its event."""
    array = key.array
    if sum(size > 1 for size in array.shape[1:]) > 1:
        return None
    if role not in FLAGS:
        return Values(array.reshape(len(array), -1, 1), rounding_of(array))
    if key.role in (None, "mask") and marks_of(key) is None:
        return None
    return Values(((array != 0) != (role == "not_done")).reshape(len(array), -1, 1))


def _noun(source: Source) -> str:
    return f"extra {source.name}" if source.role == "extra" else f"{source.role}s" + f" ({source.name})" * bool(source.name)
