"""Turns the place of each row, and the hypothesis of each key, into findings and a description."""

from dataclasses import replace
from typing import Any

import numpy as np

from inspector.batches.audit.axes import episode_marks
from inspector.batches.audit.fields import FieldCheck, Outcome
from inspector.batches.audit.hypotheses import LINE, SCALE, inside, stored
from inspector.batches.audit.inputs import FLAGS, Key
from inspector.batches.audit.masks import Truth
from inspector.batches.audit.order import Order
from inspector.batches.audit.placement import Frame
from inspector.batches.audit.report import Notes, Trace
from inspector.batches.audit.search import Search, find_scaling, scaling_text
from inspector.batches.audit.values import Scaling
from inspector.core.display import count
from inspector.core.indices import Indices, Mask

_IDS = {
    "returns_to_go": "wrong-returns-to-go",
    "timestep": "wrong-timesteps",
    "next_observation": "wrong-next-observation",
    **dict.fromkeys(("done", "not_done"), "wrong-done-flag"),
}
_UNEXPLAINED = {
    "wrong-returns-to-go": "is not the sum of the rewards to the episode's end, for any discount and scale.",
    "wrong-timesteps": "is not the step within the episode, counted from 0 or 1.",
    "wrong-next-observation": "is not the observation that follows its step in the episode.",
    "wrong-done-flag": "is not set exactly where an episode terminates.",
    "wrong-n-step-reward": "is not the sum of the rewards up to the next observation, for any discount and scale.",
    "misaligned-field": "holds other steps than the observations do, at no fixed offset. Index and pad both alike.",
    "not-in-dataset": "has cells whose values are not the dataset's. Check what changes them.",
}
_LOOKED_UP = 64  # wrong cells that are searched for, to tell misaligned steps from values not in the dataset


class Verdicts:
    """Puts each row at its likeliest place, and notes what holds there."""

    def __init__(self, check: FieldCheck, notes: Notes) -> None:
        self.check, self.notes, self.place, self.timeline = check, notes, check.place, check.timeline
        self.best, self.truths = self.place.best(), dict[str, Truth]()
        roles = {name: outcome.role for name, outcome in check.outcomes.items() if outcome.role != "extra"}
        self.keys = [  # `labels` are a mask as well
            key if key.label == "labels" else replace(key, role=roles.get(key.name, key.role)) for key in check.keys
        ]
        self._of_rows()
        for key in self.keys:
            if key.name in check.outcomes:
                self._of_key(key, check.outcomes[key.name])
            elif key.role in ("segment", "position") and key.array.size == self.place.hidden.size > len(key.array):
                notes.sentences.append(f"`{key.name}` marks the segments of a row.")

    def has_other_observations(self) -> bool:
        """Tell whether a vector observation is uncorrelated with the located steps, which noise would not cause."""
        for name, one in self.check.outcomes.items():
            if one.role == "observation" and one.source and not one.source.is_image and name in self.notes.skipped:
                frame = one.right.frame.only(self._picked(one.right.frame) & one.values.finite[one.right.frame.cells])
                x, y = one.values.x[frame.cells], np.nan_to_num(stored(one.source, frame))
                correlations = ((x * y).mean(axis=0) - x.mean(axis=0) * y.mean(axis=0)) / x.std(axis=0) / y.std(axis=0)
                if np.median(np.nan_to_num(correlations, nan=1)) < 0.5:
                    return True
        return False

    def _picked(self, frame: Frame) -> Mask:
        return self.best[frame.alternatives]

    def _of_rows(self) -> None:
        """Report on the anchor key: cells not in the dataset, step order, and padding."""
        place, timeline, name, notes = self.place, self.timeline, self.check.anchor.name, self.notes
        values, source, scaling = place.search.values, place.search.source, place.search.scaling
        frame = place.frame.only(self._picked(place.frame))
        slots = values.scatter(frame.cells, frame.slots, -1)
        self._segments = values.scatter(frame.cells, place.segments[frame.alternatives], -1)
        left = np.where(slots >= 0, timeline.left(slots), -1)
        is_comparable = (np.abs(values.x) < values.bound).all(axis=1).reshape(values.shape)
        strays = (slots < 0) & is_comparable & ~place.padlike & ~place.hidden
        strays[:, 1:] &= ((left != 1) | timeline.has_final[timeline.episodes[slots]])[:, :-1]
        expected = values.scatter(frame.cells, scaling.apply(stored(source, frame)), np.nan)
        notes.traces[name] = Trace(source.role, values.by_row(), expected, strays, timeline.places(slots))
        notes.sources[name] = source.name
        notes.checked.add("not-in-dataset")
        if strays.any():
            message = f"`{name}` has cells that are in no step of this dataset, or of the episodes that are selected."
            notes.add("not-in-dataset", name, message, strays)
        marked, after_done = episode_marks(self.keys, values.shape)
        if self.check.batch.is_on_policy:  # `dones` may be the previous step's flag
            after_done |= np.roll(after_done, -1, axis=1)
        order = Order(place, slots, self._segments, marked)
        order.judge(name, after_done, notes)
        padding, real = (slots < 0) & place.padlike, place.solid.reshape(values.shape) & (left > 0) & ~order.clamped
        is_told = ~((slots >= 0) & place.cut_short[self._segments]).any(axis=1, keepdims=True)
        self.truths[name] = Truth(real, padding & (is_told | place.hidden), notes.traces[name].steps)
        notes.sentences.insert(0, self._shape_text(order, slots, padding))
        notes.sentences.append(f"`{name}` holds the {source.noun}{scaling_text(values, source, scaling)}.")

    def _shape_text(self, order: Order, slots: Indices, padding: Mask) -> str:
        values, timeline, width = self.place.search.values, self.timeline, self.place.width
        longest = max((one.values.shape[1] for one in self.check.outcomes.values() if self._is_chunk(one)), default=0)
        chunks = f", each with an action chunk of {longest:,}" * bool(longest)
        if width == 1:
            kind = "Transitions" if self.check.batch.bootstraps else "Observations" if chunks else "Single steps"
            return f"{kind}{chunks}{', with padding among them' * bool(padding.any())}."
        steps, left = (np.where(slots >= 0, of(slots), -1) for of in (timeline.steps, timeline.left))
        is_whole = ((steps == 0).any(axis=1) & (left == 1).any(axis=1)).all() and not order.holds_several
        kind = "Whole episodes in rows" if is_whole else "Stacks" if "stacked" in values.form else "Windows"
        sides = " and ".join(side for side, end in (("left", 0), ("right", -1)) if padding[:, end].any())
        repeats = " by repeating the nearest step" * bool(
            2 * (padding & ~self.place.search.blank).sum() > padding.sum()
        )
        facts = {
            f"{order.gaps.tolist() if np.ptp(order.gaps) else order.gaps[0]} steps apart": (abs(order.gaps) != 1).any(),
            "with several episodes in a row": order.holds_several,
            "with the final observation": (left == 0).any(),
            f"padded on the {sides}{repeats}": sides,
        }
        return ", ".join([f"{kind} of {width:,}", *(fact for fact, holds in facts.items() if holds)]) + f"{chunks}."

    def _is_chunk(self, outcome: Outcome) -> bool:
        """Tell whether a key holds actions that go on beyond the row's observations."""
        width, text = outcome.values.shape[1], outcome.right.text
        is_ahead = "observation on" in text or width > self.place.width + 1
        return outcome.role == "action" and width > 1 and is_ahead and "the newest observation{" not in text

    def _of_key(self, key: Key, outcome: Outcome) -> None:
        hypothesis, values, notes = outcome.hypothesis, outcome.values, self.notes
        is_sum = (
            outcome.role == "reward" and self.check.batch.horizon.n > 1 and values.shape[1] in (1, self.place.width)
        )
        name: str | None = "wrong-n-step-reward" if is_sum else _IDS.get(outcome.role, "misaligned-field")
        frame, bad = hypothesis.frame.only(picked := self._picked(hypothesis.frame)), outcome.bad[picked]
        is_unsure = self.place.cut_short[self.place.segments[frame.alternatives]]
        wrong = values.scatter(frame.cells, bad & ~is_unsure & (outcome.n_wrong > 0), False)
        if wrong.any() and not hypothesis.finding:
            name = self._fault(key, outcome, str(name), wrong)
        if name is None or (bad & is_unsure).sum() > outcome.n_judged / 10:
            reason = "its values are not the dataset's, so it may be augmented or computed"
            notes.skipped[key.name] = "states recur too often to tell where its rows lie" if name else reason
            return
        trace = notes.traces[key.name] = self._trace(outcome, wrong)
        source = outcome.source if hypothesis.discount is None else None
        text = scaling_text(values, source, outcome.scaling).join(hypothesis.text.rsplit("{}", 1))
        if outcome.source and outcome.n_wrong < outcome.n_judged / 2:
            notes.sources[key.name] = outcome.source.name
        if hypothesis.finding:
            text += self._horizon_text() if hypothesis.span else ""
            notes.add(hypothesis.finding, key.name, text, trace.differs, hypothesis.severity)
            return
        if wrong.any():
            severity = "warning" if name == "not-in-dataset" else "error"
            notes.add(name, key.name, f"`{key.name}` {_UNEXPLAINED[name]}", wrong, severity)
        else:
            notes.sentences.append(text + (self._discount_text(key, frame) if outcome.role == "not_done" else ""))
            self._note_evidence(key, outcome, name, frame.only(inside(self.timeline, frame, with_final=True)))
        if outcome.role in ("observation", "action", "reward") and values.shape[1] > 1:
            self._of_own_axis(key, outcome, trace)

    def _horizon_text(self) -> str:
        names = [f"`{name}`" for name, one in self.check.spanning().items() if one.varies]
        others = f"{' and '.join(names)} span{'s' * (len(names) == 1)}" if names else "the rest of a row spans"
        steps = count(self.check.batch.horizon.n, "step")
        return f" But {others} {steps}. Take the reward, the done flag and the next observation over the same steps."

    def _discount_text(self, key: Key, frame: Frame) -> str:
        """Describe the values of a `not_done` key on non-terminal steps, where it may hold the discount."""
        held, horizon = key.array.ravel()[frame.cells].astype(np.float64), self.check.batch.horizon
        held, spans = held[held != 0], horizon.spans(self.timeline, frame)[held != 0]
        if (held == 1).all():
            return ""
        if horizon.n > 1 and np.ptp(per_step := held ** (1 / spans)) < 1e-4:
            gamma = per_step.mean()
            return f" Elsewhere it is {gamma:.4g} per step, so {gamma**horizon.n:.4g} over {horizon.n} steps."
        return f" Elsewhere it is {' to '.join(dict.fromkeys(f'{end:.4g}' for end in (held.min(), held.max())))}."

    def _fault(self, key: Key, outcome: Outcome, name: str, wrong: Mask) -> str | None:
        """Choose the check id for a mismatch that no known mistake explains. Return None if it may be intended."""
        values, source, role, batch = outcome.values, outcome.source, outcome.role, self.check.batch
        share, has_goal = outcome.n_wrong / outcome.n_judged, any(other.says("goal") for other in self.keys)
        is_estimate = (
            role == "returns_to_go" and not key.says("rtg|to_?go") and (batch.is_on_policy or batch.bootstraps)
        )
        is_other_clock = role == "timestep" and (values.shape[1] == 1 or (values.x % 1).any())  # as in diffusion
        is_relabelled = key.says("goal") or (has_goal and role in ("reward", *FLAGS))
        is_guess = not self.place.is_sure and outcome.hypothesis.fit in (SCALE, LINE) and role != "action"
        if is_estimate or is_relabelled or (is_other_clock and share > 0.5) or (is_guess and share > 0.25):
            return None
        if source is None or name == "wrong-n-step-reward" or (share < 0.5 and name != "misaligned-field"):
            return name
        cells = np.flatnonzero(wrong & ~values.blank)
        cells = cells[np.unique(values.x[cells], axis=0, return_index=True)[1]][:: len(cells) // _LOOKED_UP + 1]
        if share < 0.5:
            n_found = int(np.count_nonzero(Search(values, source, outcome.scaling).counts(cells)))
            return "not-in-dataset" if len(cells) > max(1, 10 * n_found) else name
        search = find_scaling(values, source, any_statistics=False)
        is_telling = search and (search.scaling.is_identity or values.x.shape[1] > 1)
        return name if search and is_telling and (search.counts(cells) == 0).sum() <= 1 + len(cells) / 10 else None

    def _trace(self, outcome: Outcome, wrong: Mask) -> Trace:
        values, right, frame = outcome.values, outcome.right, outcome.hypothesis.frame
        scaling = right.fit if isinstance(right.fit, Scaling) else outcome.scaling
        cells, expected = right.frame.cells[picked := self._picked(right.frame)], right.expected[picked]
        if outcome.hypothesis.finding:
            differs = values.differ(cells, expected, scaling, right.slack) & ~np.isnan(expected[:, 0])
            wrong = values.scatter(cells, differs, False)
        frame = frame.only(self._picked(frame) & inside(self.timeline, frame, with_final=outcome.role != "action"))
        held, due = values.by_row(), values.scatter(cells, scaling.apply(expected), np.nan)
        held, due = (1 - held, 1 - due) if outcome.role == "not_done" else (held, due)
        return Trace(outcome.role, held, due, wrong, self.timeline.places(values.scatter(frame.cells, frame.slots, -1)))

    def _note_evidence(self, key: Key, outcome: Outcome, name: str, frame: Frame) -> None:
        """Record a check as passed only if this batch could have failed it."""
        notes, timeline, source, batch = self.notes, self.timeline, outcome.source, self.check.batch
        ends = frame.episodes[timeline.left(frame.slots) <= (name != "wrong-next-observation") * batch.horizon.n]
        changes: Any = np.abs(stored(source, frame.moved(1)) - stored(source, frame)) if source else 1
        if name in ("wrong-done-flag", "wrong-n-step-reward") and not len(ends):
            notes.skipped[name] = "no row reaches an episode's end"
        elif name == "misaligned-field" and not np.any(changes > 0):
            notes.skipped[f"a shift of `{key.name}`"] = "it is the same at neighbouring steps"
        else:
            notes.checked.add(name)
        if (
            name in ("wrong-done-flag", "wrong-next-observation")
            and batch.bootstraps
            and not timeline.truncated[ends].any()
        ):
            unknown = "the dataset does not say why its episodes ended"
            notes.skipped["time-outs"] = unknown if timeline.unknown[ends].any() else "no row ends in one"

    def _of_own_axis(self, key: Key, outcome: Outcome, trace: Trace) -> None:
        """Record the real cells of a multi-step key, and report if the key runs past its episode."""
        main, is_inside, segments = (
            self.truths[self.check.anchor.name],
            trace.steps[..., 0] >= 0,
            self._segments.max(axis=1),
        )
        if is_inside.shape[1] == self.place.width - 1 > 2:  # the observations have one more, for after the last action
            has_next = main.steps[:, 1:, 0] >= 0
            self.truths[key.name] = Truth(main.real[:, :-1] & has_next, ~main.real[:, :-1] & ~has_next, trace.steps)
            return
        outside = ~is_inside & is_inside.any(axis=1, keepdims=True)
        if is_inside.shape == main.real.shape and "newest" not in outcome.hypothesis.text:
            outside &= main.real
        else:
            is_told = ~self.place.cut_short[segments, None]
            self.truths[key.name] = Truth(is_inside & is_told, outside & is_told, trace.steps)
            # Its cells were compared with the dataset's steps in their order.
            self.notes.checked |= {"steps-out-of-order", *["crosses-episodes"] * bool((outside & is_told).any())}
            self.notes.skipped["crosses-episodes"] = "no row reaches past an episode's start or end"
        if (hidden := self.check.hidden(outcome.values)) is not None:
            outside &= ~hidden.reshape(outside.shape)
        if (leaks := self._leaks(outcome, trace.steps, outside & self.place.was_sure[segments, None])).any():
            message = f"`{key.name}` runs on into the neighbouring episode. Cut it at the episode's bounds, and pad it."
            self.notes.add("crosses-episodes", key.name, message, leaks)
            self.notes.traces[key.name] = trace._replace(differs=trace.differs | leaks)

    def _leaks(self, outcome: Outcome, steps: Indices, outside: Mask) -> Mask:
        """Find the cells past an episode's bounds that hold the neighbouring episode's steps instead of padding."""
        values, is_inside, (row, position) = outcome.values, steps[..., 0] >= 0, np.nonzero(outside)
        first = is_inside.argmax(axis=1)[row]
        going_on = self.timeline.offsets[steps[row, first, 0]] + steps[row, first, 1] + position - first
        cells = row * values.shape[1] + position
        nearest = cells - position + position.clip(first, first + is_inside.sum(axis=1)[row] - 1)
        cells, nearest, going_on = (
            a[(going_on >= 0) & (going_on < self.timeline.offsets[-1])] for a in (cells, nearest, going_on)
        )
        if not len(cells) or outcome.source is None:
            return np.zeros_like(outside)
        self.notes.checked.add("crosses-episodes")
        same = ~values.differ(cells, outcome.source.values(self.timeline.slots(going_on)), outcome.scaling)
        # Padding may equal those rows by chance, but then it is one whole number, or the nearest step.
        x = values.x[cells]
        is_telling = (x != values.x[nearest]).any() and (np.ptp(x, axis=0).any() or (x % 1).any())
        return values.scatter(cells, same & is_telling & ((same & values.finite[cells]).mean() > 0.9), False)
