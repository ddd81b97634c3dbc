"""Turns the place of each row, and the hypothesis of each key, into findings and a description."""

from typing import Any

import numpy as np

from inspector.batches.audit.fields import FLAGS, FieldCheck, Outcome
from inspector.batches.audit.hypotheses import SAME, inside, scaling_text, stored
from inspector.batches.audit.inputs import Key
from inspector.batches.audit.masks import Truth
from inspector.batches.audit.report import Notes, Trace
from inspector.batches.audit.search import Search, find_scaling, usual_scalings
from inspector.batches.audit.sources import Source
from inspector.batches.audit.values import Scaling, Values
from inspector.core.indices import Array, Indices, Mask

_IDS = {
    "returns_to_go": "wrong-returns-to-go",
    "timestep": "wrong-timesteps",
    "next_observation": "wrong-next-observation",
    "done": "wrong-done-flag",
    "not_done": "wrong-done-flag",
}
_UNEXPLAINED = {
    "wrong-returns-to-go": "is not the sum of the rewards to the episode's end, for any discount and scale.",
    "wrong-timesteps": "is not the step within the episode, counted from 0 or 1.",
    "wrong-next-observation": "is not the observation that follows its step in the episode.",
    "wrong-done-flag": "is not set exactly where an episode terminates.",
    "wrong-n-step-reward": "is not the sum of the rewards up to the next observation, for any discount and scale.",
    "misaligned-field": "holds other steps than the observations do, at no fixed offset. Index and pad both alike.",
}


class Verdicts:
    """Each row at its likeliest place."""

    def __init__(self, check: FieldCheck, notes: Notes) -> None:
        self.check, self.notes, self.place, self.timeline = check, notes, check.place, check.timeline
        self.best, self.values = self.place.best(), self.place.search.values
        self.frame = frame = self.place.frame.only(self.best[self.place.frame.alternatives])
        self.slots = _spread(self.values, frame.cells, frame.slots, -1)
        self.segments = _spread(self.values, frame.cells, self.place.segments[frame.alternatives], -1)
        self.truths: dict[str, Truth] = {}
        self._clamped = np.zeros(self.values.shape, bool)

    def of_rows(self, marked: Mask, after_done: Mask) -> None:
        """Judge the located key. `marked` and `after_done` are where the batch says that a new episode starts."""
        place, values, name, search = self.place, self.values, self.check.anchor.name, self.place.search
        is_placed, left = self.slots >= 0, np.where(self.slots >= 0, self.timeline.left(self.slots), -1)
        is_clipped = (np.abs(values.x) >= values.bound).any(axis=1).reshape(values.shape)
        strays = ~is_placed & ~place.padlike & ~place.hidden & values.finite.reshape(values.shape) & ~is_clipped
        strays[:, 1:] &= (left[:, :-1] != 1) | self.timeline.has_final[self.timeline.episodes[self.slots[:, :-1]]]
        expected = _spread(values, self.frame.cells, search.scaling.scale * stored(search.source, self.frame) + search.scaling.shift, np.nan)
        self.notes.traces[name] = trace = Trace(search.source.role, values.x.reshape(expected.shape), expected, strays, self.timeline.places(self.slots))
        self.notes.checked.add("not-in-dataset")
        if strays.any():
            message = f"`{name}` has cells that are in no step of this dataset. They may come from other data, or from episodes that are not selected."
            self.notes.add("not-in-dataset", name, message, strays)
        stride = self._of_order(marked, after_done) if place.width > 1 else 1
        padding = ~is_placed & place.padlike
        is_told = ~(is_placed & place.cut_short[self.segments]).any(axis=1, keepdims=True)  # no better place was missed
        real = place.solid.reshape(values.shape) & (left > 0) & ~self._clamped
        self.truths[name] = Truth(real, padding & (is_told | place.hidden), trace.steps)
        self.notes.sentences += [self._shape_text(padding, left, stride), f"`{name}` holds the {search.source.role}s{describe(values, search.source, search.scaling)}."]

    def of_key(self, key: Key, outcome: Outcome) -> None:
        hypothesis, values, notes = outcome.hypothesis, outcome.values, self.notes
        is_sum = outcome.role == "reward" and (hypothesis.discount is not None or self.check.batch.horizon.n > 1)
        name = "wrong-n-step-reward" if is_sum and values.shape[1] in (1, self.place.width) else _IDS.get(outcome.role, "misaligned-field")
        picked = self.best[hypothesis.frame.alternatives]
        frame, bad = hypothesis.frame.only(picked), outcome.bad[picked]
        unsure = self.place.cut_short[self.place.segments[frame.alternatives]]
        wrong = _spread(values, frame.cells, bad & ~unsure & (outcome.n_wrong > 0), False)
        alarm = self._alarm(key, outcome, name, wrong) if wrong.any() and not hypothesis.finding else None
        if alarm == () or (bad & unsure).sum() > outcome.n_judged / 10:
            reason = "its values are not the dataset's, so it may be augmented or computed"
            notes.skipped[key.name] = reason if alarm == () else "states recur too often to tell where its rows lie"
            return
        trace = notes.traces[key.name] = self._trace(outcome, wrong)
        text = hypothesis.text.replace("{}", describe(values, outcome.source if hypothesis.discount is None else None, outcome.scaling))
        if hypothesis.finding:
            notes.add(hypothesis.finding, key.name, text, trace.differs, hypothesis.severity)
        elif alarm:
            notes.add(alarm[0], key.name, f"`{key.name}` {alarm[1]}", wrong, alarm[2])
        else:
            notes.sentences.append(text)
            self._note_evidence(key, outcome, name, frame)
        if outcome.role in ("observation", "action", "reward") and values.shape[1] > 1 and not hypothesis.finding:
            self._of_own_axis(key, outcome, trace)

    def _alarm(self, key: Key, outcome: Outcome, name: str, wrong: Mask) -> tuple[Any, ...]:
        """Name a fault that no known mistake explains, as (id, message, severity). Empty if it may be no fault."""
        values, source, share = outcome.values, outcome.source, outcome.n_wrong / outcome.n_judged
        is_estimate = outcome.role == "returns_to_go" and not key.says("rtg|to_?go") and (self.check.batch.is_on_policy or self.check.batch.bootstraps)
        is_other_clock = outcome.role == "timestep" and share > 0.5 and (values.shape[1] == 1 or not key.says("step") or (values.x % 1).any())
        is_relabelled = key.says("goal") or (outcome.role in ("reward", *FLAGS) and any(other.says("goal") for other in self.check.keys))
        is_guess = share > 0.25 and outcome.hypothesis.fit != SAME and not self.place.is_sure and outcome.role != "action"
        if is_estimate or is_other_clock or is_relabelled or is_guess:
            return ()
        if source is None or name == "wrong-n-step-reward" or (share < 0.5 and name != "misaligned-field"):
            return name, _UNEXPLAINED[name], "error"
        cells = np.flatnonzero(wrong & ~values.blank)
        cells = cells[np.unique(values.x[cells], axis=0, return_index=True)[1]][:: len(cells) // 64 + 1]
        if share < 0.5:
            is_foreign = len(cells) > 1 and Search(values, source, outcome.scaling).counts(cells).astype(bool).mean() < 0.1
            foreign = "not-in-dataset", "has cells whose values are not the dataset's. Check what changes them.", "warning"
            return foreign if is_foreign else (name, _UNEXPLAINED[name], "error")
        search = find_scaling(values, source, any_statistics=False)
        return (name, _UNEXPLAINED[name], "error") if search and (search.counts(cells) == 0).sum() <= 1 + len(cells) / 10 and (search.scaling.is_identity or values.x.shape[1] > 1) else ()

    def _trace(self, outcome: Outcome, wrong: Mask) -> Trace:
        values, right, frame = outcome.values, outcome.right, outcome.hypothesis.frame
        scaling = right.fit if isinstance(right.fit, Scaling) else outcome.scaling
        picked = self.best[right.frame.alternatives]
        cells, expected = right.frame.cells[picked], right.expected[picked]
        if outcome.hypothesis.finding:
            differs = values.differ(cells, expected, scaling, right.slack) & ~np.isnan(expected[:, 0])
            wrong = _spread(values, cells, differs, False)
        frame = frame.only(self.best[frame.alternatives] & inside(self.timeline, frame, outcome.role != "action"))
        shown = values.x.reshape(*values.shape, -1), _spread(values, cells, scaling.scale * expected + scaling.shift, np.nan)
        if outcome.role == "not_done":
            shown = 1 - shown[0], 1 - shown[1]
        return Trace(outcome.role, *shown, wrong, self.timeline.places(_spread(values, frame.cells, frame.slots, -1)))

    def _note_evidence(self, key: Key, outcome: Outcome, name: str, frame: Any) -> None:
        """Count a check as made only if this batch could have failed it."""
        notes, timeline = self.notes, self.timeline
        frame = frame.only(inside(timeline, frame, with_final=True))
        reach = 0 if name == "wrong-next-observation" else self.check.batch.horizon.n
        ends = frame.episodes[timeline.left(frame.slots) <= reach]
        if name in ("wrong-done-flag", "wrong-n-step-reward") and not len(ends):
            notes.skipped[name] = "no row reaches an episode's end"
        elif name != "misaligned-field" or outcome.source is None or np.nanmax(np.abs(stored(outcome.source, frame.moved(1)) - stored(outcome.source, frame)), initial=0):
            notes.checked.add(name)
        else:
            notes.skipped[f"a shift of {key.name}"] = "it is the same at neighbouring steps"
        if name in ("wrong-done-flag", "wrong-next-observation") and self.check.batch.bootstraps and not timeline.truncated[ends].any():
            unknown = "the dataset does not say why its episodes ended"
            notes.skipped["time-outs"] = unknown if timeline.unknown[ends].any() else "no row ends in one"

    def _of_own_axis(self, key: Key, outcome: Outcome, trace: Trace) -> None:
        """Note what is real in a key of several steps, and see whether it runs on past its episode."""
        values, source, anchor = outcome.values, outcome.source, self.truths[self.check.anchor.name]
        is_inside, rows = trace.steps[..., 0] >= 0, np.arange(len(trace.steps))
        is_aligned = values.shape == self.values.shape and "newest" not in outcome.hypothesis.text
        outside = ~is_inside & (anchor.real if is_aligned else is_inside.any(axis=1, keepdims=True))
        if values.shape[1] == self.place.width - 1 > 2:  # the observations have one more, for after the last action
            has_next = anchor.steps[:, 1:, 0] >= 0
            self.truths[key.name] = Truth(anchor.real[:, :-1] & has_next, ~is_inside & ~anchor.real[:, :-1] & ~has_next, trace.steps)
            return
        if not is_aligned:
            is_told = ~self.place.cut_short[self.segments.max(axis=1, keepdims=True)]
            self.truths[key.name] = Truth(is_inside & is_told, outside & is_told, trace.steps)
        assert source is not None
        first = is_inside.argmax(axis=1)
        origins = self.timeline.offsets[trace.steps[rows, first, 0]] + trace.steps[rows, first, 1] - first
        hidden = self.check.hidden(values)
        outside &= self.place.was_sure[self.segments.max(axis=1)][:, None] & (True if hidden is None else ~hidden.reshape(values.shape))
        cells, going_on = np.flatnonzero(outside), (origins[:, None] + np.arange(values.shape[1]))[outside]
        cells, going_on = (part[(going_on >= 0) & (going_on < self.timeline.offsets[-1])] for part in (cells, going_on))
        same = ~values.differ(cells, source.values(self.timeline.slots(going_on)), outcome.scaling) & values.finite[cells]
        leaks = _spread(values, cells, same, False)
        self.notes.checked |= {"crosses-episodes"} if len(cells) else set()
        # Padding may equal the neighbouring episode's values by chance, but then it is one value, or the nearest step's.
        row, position = np.divmod(cells, values.shape[1])
        nearest = row * values.shape[1] + position.clip(first[row], first[row] + is_inside.sum(axis=1)[row] - 1)
        is_telling = (values.x[cells] != values.x[nearest]).any() and (np.ptp(values.x[cells], axis=0).any() or not values.blank.ravel()[cells].all() and (values.x[cells] % 1).any())
        if is_telling and same.mean() > 0.9:
            message = f"`{key.name}` runs on into the neighbouring episode. Cut it at the episode's bounds, and pad the rest."
            self.notes.add("crosses-episodes", key.name, message, leaks)
            self.notes.traces[key.name] = trace._replace(differs=trace.differs | leaks)

    def _of_order(self, marked: Mask, after_done: Mask) -> Any:
        """Judge each pair of neighbouring cells. Returns the steps that usually lie between them."""
        timeline, place, notes, name = self.timeline, self.place, self.notes, self.check.anchor.name
        cells = np.flatnonzero((self.slots >= 0) & ~(place.hidden & ~_between(~place.hidden)))
        is_pair = cells[1:] // place.width == cells[:-1] // place.width
        before, after = cells[:-1][is_pair], cells[1:][is_pair]
        earlier, later, positions = self.slots.ravel()[before], self.slots.ravel()[after], after % place.width
        is_same, gaps = timeline.episodes[earlier] == timeline.episodes[later], later - earlier
        usual = np.full(place.width, place.stride)
        for position in range(1, place.width) if place.width <= 32 and len(self.slots) >= 4 else ():  # as delta_timestamps give
            found = gaps[(positions == position) & is_same & (gaps > 0)]
            if len(found) >= 3 and np.mean(found == found.max()) > 0.5 and place.stride > 0:
                usual[position] = found.max()
        wanted = usual.cumsum()[positions] - usual.cumsum()[before % place.width]
        at_start, at_end = timeline.steps(earlier) == 0, timeline.left(later) <= 1
        is_clamped = is_same & (gaps >= 0) & (gaps < wanted) & (at_start | at_end)
        self._clamped.ravel()[np.where(at_start, before, after)[is_clamped]] = True
        is_broken = ~(is_same & (gaps == wanted) & (wanted > 0) | is_clamped | marked.ravel()[after] | ~place.solid[after] | ~place.solid[before])
        is_broken &= (positions % 1024 > 0) | place.is_sure
        segments = self.segments.ravel()[before], self.segments.ravel()[after]
        is_broken &= ~place.cut_short[segments[0]] & ~place.cut_short[segments[1]]
        is_seam = ~is_same & (timeline.left(earlier) <= np.abs(wanted)) & (timeline.steps(later) < np.abs(wanted))
        is_known = (segments[0] == segments[1]) | after_done.ravel()[after] | place.is_sure
        crosses = is_broken & is_known & ~is_same & (is_seam | ((is_broken & ~is_seam).mean() < 0.3 if len(gaps) else False))

        def places(pairs: Mask) -> Mask:
            return _spread(self.values, after, pairs, False)

        if (disordered := is_broken & is_known & ~crosses).any():
            cause = "Time runs backwards" if place.stride < 0 else "Neighbouring cells are not consecutive steps"
            advice = "Check for a reshape where a transpose is needed." if is_same[disordered].mean() < 0.5 else "Keep each row in the order of its episode."
            skips = (gaps[disordered] > 0).all() and is_same[disordered].all()
            notes.add("steps-out-of-order", name, f"{cause} in `{name}`. {advice}", places(disordered), "warning" if skips else "error")
        elif (crosses & ~after_done.ravel()[after]).any():
            message = f"A row of `{name}` runs into another episode, and nothing marks that place. Cut it at the episode's end, or mark it with is_first."
            notes.add("crosses-episodes", name, message, places(crosses & ~after_done.ravel()[after]))
        elif crosses.any():
            message = f"A row of `{name}` runs into another episode, and only a done flag marks that. The model must reset its state or its attention there."
            notes.add("crosses-episodes", name, message, places(crosses), "warning")
        elif is_broken.any():
            notes.add("not-in-dataset", name, f"No run of steps in this dataset holds a row of `{name}`, although each of its cells occurs.", places(is_broken))
        notes.checked |= {"steps-out-of-order"} if len(gaps) else set()
        placed = self.slots[self.slots >= 0]
        if ((timeline.steps(placed) == 0) | (timeline.left(placed) <= 1)).any():
            notes.checked.add("crosses-episodes")
        notes.skipped["crosses-episodes"] = "no row reaches an episode's start or end"
        self.holds_several = (~is_same & marked.ravel()[after]).any()
        return usual[1:] if np.ptp(usual[1:]) else usual[1]

    def _shape_text(self, padding: Mask, left: Indices, stride: Any) -> str:
        width, is_placed = self.place.width, self.slots >= 0
        if width == 1:
            kind = "Transitions" if self.check.batch.bootstraps else "Single steps"
            return f"{kind}{', with padding among them' * bool(padding.any())}."
        is_whole = ((self.timeline.steps(self.slots) == 0) & is_placed).any(axis=1).all() and (left == 1).any(axis=1).all()
        parts = [f"{'Whole episodes in rows' if is_whole else 'Stacks' if 'stacked' in self.values.form else 'Windows'} of {width:,}"]
        parts += [f"{np.asarray(stride).tolist()} steps apart"] * bool(np.any(np.abs(stride) != 1))
        parts += ["with several episodes in a row"] * bool(self.holds_several)
        parts += ["with the final observation"] * bool((left == 0).any())
        if sides := [side for side, end in (("left", 0), ("right", -1)) if padding[:, end].any()]:
            repeats = " by repeating the nearest step" * bool((padding & ~self.values.blank).any() and not (self.values.blank & padding).sum() > padding.sum() / 2)
            parts.append(f"padded on the {' and '.join(sides)}{repeats}")
        return ", ".join(parts) + "."


def describe(values: Values, source: Source | None, scaling: Scaling) -> str:
    """Say how a key's values were changed, as the rest of a sentence."""
    form = f", {values.form}" if values.form else ""
    if scaling.is_identity:
        return form
    for words, usual in usual_scalings(source) if source and source.role != "reward" else ():
        if np.median(np.abs(scaling.scale / usual.scale - 1) + np.abs(scaling.shift - usual.shift)) < 0.03:
            return f"{form}, {words}"
    is_uniform = np.allclose(scaling.scale, np.mean(scaling.scale), 1e-3) and np.allclose(scaling.shift, np.mean(scaling.shift), atol=1e-4)
    return scaling_text(scaling) + form if is_uniform else f"{form}, scaled per dimension by other statistics than this dataset's"


def _between(cells: Mask) -> Mask:
    return np.logical_or.accumulate(cells, axis=1) & np.logical_or.accumulate(cells[:, ::-1], axis=1)[:, ::-1]


def _spread(values: Values, cells: Indices, entries: Array, fill: Any) -> Array:
    """Put one entry into each of these cells of an array of shape (B, T, ...)."""
    out = np.full((len(values.x), *entries.shape[1:]), fill, np.result_type(entries, type(fill)))
    out[cells] = entries
    return out.reshape(*values.shape, *entries.shape[1:])
