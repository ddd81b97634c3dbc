"""Tests each key of a located batch against the dataset, and keeps the hypothesis that explains it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from inspector.batches.audit import hypotheses as suppose
from inspector.batches.audit import sums as summed
from inspector.batches.audit.hypotheses import LINE, LONGEST_HORIZON, SAME, Conventions, Horizon, Hypothesis
from inspector.batches.audit.inputs import FLAGS, Key
from inspector.batches.audit.masks import marks_of, shown_by
from inspector.batches.audit.placement import Frame, Placement
from inspector.batches.audit.sources import Catalogue, Source
from inspector.batches.audit.values import Scaling, Values, as_cells, rounding_of
from inspector.core.indices import Array, Mask

# Checked in this order: the roles that best narrow a row's location first, and the reward before the flags.
_ROLES = ("observation", "action", "next_observation", "reward", "timestep", "returns_to_go", *FLAGS)
_SPANNING = ("next_observation", "reward", "done", "not_done")  # the roles that cover a transition's n steps
_LONGEST_GUESSED, _MOST_HORIZONS = 10, 20
_QUICK_HYPOTHESES = 40  # tried on a key whose name says nothing
Tries = Iterator[tuple[Values, Source | None, Hypothesis]]


class Outcome(NamedTuple):
    role: str
    values: Values
    source: Source | None
    hypothesis: Hypothesis
    scaling: Scaling
    bad: Mask  # for each entry of the hypothesis's frame
    n_wrong: int  # cells that no place of their row explains
    n_judged: int
    varies: bool  # whether the judged cells differ, so that they could have failed
    right: Hypothesis  # what the key should hold


def explain_fields(name: str, place: Placement, keys: list[Key], catalogue: Catalogue) -> "FieldCheck":
    """Explain every key except the anchor, under the n-step horizon that leaves the fewest faults."""

    def best_under(horizons: list[Horizon]) -> FieldCheck:
        tried = []
        for horizon in horizons:
            tried.append(check := FieldCheck(name, place.copy(), keys, catalogue, horizon))
            check.run()
            if not check.n_faults:
                break
        return min(tried, key=lambda check: check.misfit)

    checks = [best_under(FieldCheck(name, place, keys, catalogue, Horizon()).horizons())]
    for one in checks[0].outcomes.values():
        if one.hypothesis.finding == "wrong-n-step-reward" and (span := one.hypothesis.span):
            checks.append(best_under([Horizon(span.n), Horizon(span.n, span.n > 1)]))
    # If the reward and the next observation disagree, the done flag decides. Without one, assume the longer horizon.
    return min(checks, key=lambda check: (check.misfit, -check.batch.horizon.n))


class FieldCheck:
    def __init__(self, name: str, place: Placement, keys: list[Key], catalogue: Catalogue, horizon: Horizon) -> None:
        self.place, self.keys, self.catalogue, self.timeline = place, keys, catalogue, place.timeline
        self.anchor, self.outcomes = next(key for key in keys if key.name == name), dict[str, Outcome]()
        roles = [key.role for key in keys]
        is_final = place.best()[place.frame.alternatives] & (self.timeline.left(place.frame.slots) == 0)
        self.batch = Conventions(
            horizon,
            bootstraps="next_observation" in roles,
            holds_finals="first" in roles and (is_final.any() or any(key.says("is_last|is_terminal") for key in keys)),
            is_on_policy=any(key.says("value|adv|log_?p") for key in keys),
            is_stack=all(key.array.shape[1:2] != (place.width,) for key in keys if key.role in ("action", "reward")),
            roles=roles,
        )
        self._hidden: dict[Values, Mask | None] = {}

    def run(self) -> None:
        """Find a hypothesis for each named key, and for each unnamed key whose values identify it."""
        # If states recur, almost any few numbers match somewhere, so a key needs a name or a tuple position.
        keys = [replace(k, role=None) if k.label == "labels" else k for k in self.keys if k is not self.anchor]
        others = [key for key in keys if key.role or key.is_positional or self.place.is_sure]
        for role, key in product(_ROLES, others):
            if key.name not in self.outcomes and self._may_be(key, role) and (outcome := self._explain(key, role)):
                is_plain = key.is_positional and outcome.scaling.is_identity and role not in self._taken()
                is_right = not outcome.n_wrong and not outcome.hypothesis.finding
                if key.role == role or (is_right and (outcome.varies or is_plain)):
                    self._accept(key, outcome)
        for key in others:
            known = self.outcomes.get(key.name)
            if (
                (known is None or known.n_wrong)
                and (extra := self._explain(key, "extra"))
                and not (known and extra.n_wrong)
            ):
                self._accept(key, extra)
            elif known is None and key.role is None and self.place.is_sure:
                tried = filter(None, (self._explain(key, role) for role in _ROLES if role not in self._taken()))
                if broken := [outcome for outcome in tried if _is_a_broken_field(key, outcome)]:
                    self._accept(key, min(broken, key=lambda outcome: outcome.n_wrong))
            elif known and known.n_wrong and self._may_be_n_step_return(key):
                as_sum = self._explain(key, "reward")
                if as_sum and as_sum.varies and not as_sum.n_wrong:
                    self._accept(key, as_sum)
        for key in (key for key in others if key.name in self.outcomes):
            self._require_aligned_action(key)
            self._allow_second_horizon(key)

    @property
    def n_faults(self) -> int:
        return sum(one.n_wrong + bool(one.hypothesis.finding) for one in self.outcomes.values())

    @property
    def misfit(self) -> int:
        """The faults minus the unnamed keys that were traced, so that ignoring a faulty key does not score better."""
        return self.n_faults - sum(key.role is None and key.name in self.outcomes for key in self.keys)

    def spanning(self) -> dict[str, Outcome]:
        """Return the keys that correctly span the batch's n-step horizon."""
        return {
            name: one
            for name, one in self.outcomes.items()
            if (one.role in _SPANNING or one.hypothesis.span)
            and not (one.n_wrong or one.hypothesis.finding or one.hypothesis.shift)
        }

    def _require_aligned_action(self, key: Key) -> None:
        """Report shifted actions, even with a name such as `targets`, if no key holds the action of step t."""
        actions = [one for one in self.outcomes.values() if one.role == "action"]
        is_excused = (
            self.place.search.source.role == "action" or self.batch.holds_finals or key.says("prev|last_|past_")
        )
        if is_excused or self.outcomes[key.name].role != "action" or not all(one.hypothesis.shift for one in actions):
            return
        if (plain := self._explain(replace(key, label="action", role="action"), "action")) and plain.hypothesis.finding:
            text = f"{plain.hypothesis.text} No key holds the action that was taken at step t."
            severity = "warning" if key.says("next|input|decoder|shift") else "error"
            self.outcomes[key.name] = plain._replace(hypothesis=plain.hypothesis._replace(text=text, severity=severity))

    def _allow_second_horizon(self, key: Key) -> None:
        """Accept a field at a second horizon, as when Rainbow's batch has both 1-step and n-step transitions."""
        outcome = self.outcomes[key.name]
        has_first = any((one.role, one.source) == (outcome.role, outcome.source) for one in self.spanning().values())
        sums = [one.hypothesis.span for one in self.outcomes.values() if one.role == "reward"]
        if has_first and outcome.hypothesis.span and outcome.hypothesis.span in sums:
            right = outcome.hypothesis._replace(finding=None)
            self.outcomes[key.name] = outcome._replace(hypothesis=right, right=right)

    def horizons(self) -> list[Horizon]:
        """Find how far ahead the next observations lie. Where states recur, several horizons may fit."""
        source, is_sure, wrong = self.place.search.source, self.place.is_sure, dict[Horizon, int]()
        alike = [key for key in self.keys if key.array.shape == self.anchor.array.shape and key is not self.anchor]
        longest = min(LONGEST_HORIZON if is_sure else _LONGEST_GUESSED, self.timeline.lengths.max())
        for key in (key for key in alike if key.role in ("next_observation", None) and source.role == "observation"):
            for values in (one for one in as_cells(key.array, source) if one.form == self.place.search.values.form):
                for horizon in dict.fromkeys(
                    Horizon(n, early and n > 1) for n in range(1, longest + 1) for early in (False, True)
                ):
                    outcome = self._judge("", *next(self._next_observations(key, values, source, horizon)))
                    is_past_ends = wrong and not (is_sure or outcome.n_judged)  # every row may have terminated
                    if is_past_ends or outcome.n_wrong < min(outcome.n_judged / 2, wrong.get(horizon, np.inf)):
                        wrong[horizon] = outcome.n_wrong
                        if is_sure and not outcome.n_wrong:
                            return [horizon, horizon._replace(stops_early=horizon.n > 1)]
        return [horizon for horizon, n in wrong.items() if n == min(wrong.values())][:_MOST_HORIZONS] or [Horizon()]

    def hidden(self, values: Values) -> Mask | None:
        """Return the cells of a key that the batch's mask hides, or None if no mask fits the key."""
        if values not in self._hidden:
            shown = (
                ~self.place.hidden if values.shape == self.place.hidden.shape else shown_by(self.keys, values.padlike)
            )
            self._hidden[values] = None if shown is None else ~shown.ravel()
        return self._hidden[values]

    def _taken(self) -> set[str]:
        return {outcome.role for outcome in self.outcomes.values()}

    def _may_be(self, key: Key, role: str) -> bool:
        if key.role is None:
            return role not in ("last", "truncated") or bool(self._taken() & {"done", "not_done"})
        if key.role == "mask" and role == "not_done" and key.says("^masks?$"):  # if there is no padding to hide
            return key.array.size == self.place.hidden.size == len(np.unique(self.place.frame.cells))
        return key.role == role

    def _may_be_n_step_return(self, key: Key) -> bool:
        is_return = key.role == "returns_to_go" and not key.says("rtg|to_?go")
        return is_return and self.batch.bootstraps and "reward" not in self._taken()

    def _explain(self, key: Key, role: str) -> Outcome | None:
        """Return the first hypothesis that explains every cell of the key, or else the one that comes closest."""
        best, rights = None, dict[Any, Any]()
        tries = self._of_columns(key, role) if role in (*_ROLES[:3], "extra") else self._of_scalars(key, role)
        for values, source, hypothesis in tries if key.role or role == "reward" else islice(tries, _QUICK_HYPOTHESES):
            outcome = self._judge(role, values, source, hypothesis)
            if hypothesis.finding:
                outcome = outcome._replace(
                    right=rights.get((values, hypothesis.discount)) or rights.get((values, None), ())
                )
            else:
                rights.setdefault((values, hypothesis.discount), hypothesis)
                rights.setdefault((values, None), hypothesis)
            # A later hypothesis is less likely, so it has to do much better.
            is_better = best and outcome.n_wrong * 3 < best.n_wrong
            is_better = best and is_better and (outcome.n_judged * 3 > best.n_judged or source is not best.source)
            if outcome.n_judged and outcome.right and (is_better or not (best or hypothesis.finding)):
                best = outcome
                if not best.n_wrong:
                    break
        return best

    def _judge(self, role: str, values: Values, source: Source | None, hypothesis: Hypothesis) -> Outcome:
        place, frame, expected, fit = self.place, hypothesis.frame, hypothesis.expected, hypothesis.fit
        judged, hidden = ~np.isnan(expected).any(axis=1), self.hidden(values)
        if hidden is not None and role not in FLAGS:
            judged &= ~hidden[frame.cells]
        if values.shape == place.hidden.shape and place.width > 1:  # padding may have matched a step by chance
            judged &= (place.solid | ~values.padlike.ravel())[frame.cells]
        # Otherwise a location near an episode's end would match any chunk, since few cells remain to compare.
        falls_short = not place.is_sure and (self._misfits(values, frame, 0) > 0)[frame.alternatives]
        n_judged = int(-place.faults(frame, -1.0 * judged)[1].sum())
        varies = bool(judged.any() and np.ptp(values.x[frame.cells[judged]], axis=0).any())

        def under(scaling: Scaling) -> Outcome:
            bad = judged & values.differ(frame.cells, expected, scaling, hypothesis.slack) | falls_short
            n_wrong = int(place.faults(frame, bad)[1].sum())
            return Outcome(role, values, source, hypothesis, scaling, bad, n_wrong, n_judged, varies, hypothesis)

        outcome = under(fit if isinstance(fit, Scaling) else Scaling())
        if not outcome.n_wrong or isinstance(fit, Scaling) or fit == SAME:
            return outcome
        weights = 1 / place.counts()[place.segments[frame.alternatives[judged]]]
        fitted = under(values.fit(frame.cells[judged], expected[judged], fit == LINE, weights))
        return fitted if fitted.n_wrong < outcome.n_wrong else outcome

    def _accept(self, key: Key, outcome: Outcome) -> None:
        self.outcomes[key.name] = outcome
        place, hypothesis, frame = self.place, outcome.hypothesis, outcome.hypothesis.frame
        if outcome.n_wrong < outcome.n_judged / 2:
            if hypothesis.discount is None:  # another discount may fit as well, at other places
                place.narrow(frame, outcome.bad)
            differs = outcome.values.differ(frame.cells, hypothesis.expected, outcome.scaling, hypothesis.slack)
            place.costs += np.bincount(
                frame.alternatives, differs & ~np.isnan(hypothesis.expected[:, 0]), len(place.costs)
            )
            place.costs += self._misfits(outcome.values, frame, 1)
        if outcome.role == "next_observation":
            self.batch = self.batch._replace(bootstraps=True)
        if hypothesis.span and not outcome.n_wrong and not hypothesis.finding:
            self.batch = self.batch._replace(horizon=hypothesis.span)

    def _misfits(self, values: Values, frame: Frame, hidden_cost: int) -> Array:
        """Count, per alternative, the cells of a key with its own time axis that look real but are past the episode.

        Each cell that looks like padding but lies inside the episode adds `hidden_cost`.
        """
        counts, hidden = np.zeros(len(self.place.costs)), self.hidden(values)
        if abs(values.shape[1] - self.place.width) <= 1 or values.shape[1] == 1:
            return counts
        seems_real = ~values.padlike.ravel() if hidden is None else ~hidden
        counts[frame.alternatives] = seems_real.reshape(values.shape).sum(axis=1)[frame.cells // values.shape[1]]
        return counts - np.bincount(frame.alternatives, np.where(seems_real[frame.cells], 1, -hidden_cost), len(counts))

    def _of_columns(self, key: Key, role: str) -> Tries:
        """Yield hypotheses for each dataset column that the key may hold: the correct ones first, then the mistakes."""
        readable = []
        for source in self.catalogue.matching(key, role.removeprefix("next_")):
            holder = self._holder(source) if source.role == "observation" else None
            for values in as_cells(key.array, source):
                if role == "next_observation":
                    if holder and (values.form, values.shape) == (holder[0].form, holder[0].shape):
                        yield from self._next_observations(key, values, source, self.batch.horizon)
                elif key.role or not holder:
                    is_second = bool(holder) or any(other.source is source for other in self.outcomes.values())
                    readable.append(
                        one := suppose.Stored(key, source, values, self._frames(values, role), self.batch, is_second)
                    )
                    yield from ((values, source, hypothesis) for hypothesis in one.right())
        yield from (
            (one.values, one.source, hypothesis) for one in readable for hypothesis in one.changed(self.place.best())
        )

    def _of_scalars(self, key: Key, role: str) -> Tries:
        array, rewards, batch = key.array, next(iter(self.catalogue.of("reward")), None), self.batch
        if sum(size > 1 for size in array.shape[1:]) > 1 or (
            role in FLAGS and key.role != role and marks_of(key) is None
        ):
            return
        array = (array != 0) != (role == "not_done") if role in FLAGS else array  # a flag becomes true on its event
        values = Values(array.reshape(len(array), -1, 1), rounding_of(array))
        frames, width = self._frames(values, role), values.shape[1]
        if width not in (1, self.place.width):  # a chunk has a reward and a flag for each step
            batch = batch._replace(horizon=Horizon())
        tried: Any = ()
        if role in FLAGS:
            tried = (one for _, frame in frames for one in suppose.flags(self.timeline, key, role, frame, width, batch))
        elif role == "timestep":
            tried = (one for _, frame in frames for one in suppose.timesteps(self.timeline, key, values, frame))
        elif rewards:
            sums = summed.Sums(key, rewards, values, frames[0][1], self.place.best())
            is_told = batch.bootstraps and self.place.search.source.role == "observation"
            plain = suppose.Stored(key, rewards, values, frames, batch, False)
            if role == "reward":
                tried = sums.as_reward(plain, batch.horizon, is_told and width in (1, self.place.width))
            else:
                tried = sums.as_returns(batch.horizon, is_told)
        yield from ((values, rewards if role == "reward" else None, hypothesis) for hypothesis in tried)

    def _next_observations(self, key: Key, values: Values, source: Source, horizon: Horizon) -> Tries:
        frame = self._frames(values, "observation")[0][1]
        if self.batch.is_stack:  # of a frame stack, the newest frame
            frame = frame.only(frame.cells % values.shape[1] == values.shape[1] - 1)
        tried = suppose.next_observations(key, source, values, frame, self._holder(source)[1], horizon)
        return ((values, source, hypothesis) for hypothesis in tried)

    def _holder(self, source: Source) -> Any:
        """Return the values and scaling of the key that holds this observation, or None."""
        known: list[Any] = [
            self.place.search,
            *(one for one in self.outcomes.values() if one.role == "observation" and not one.n_wrong),
        ]
        return next(((one.values, one.scaling) for one in known if one.source is source), None)

    def _frames(self, values: Values, role: str) -> list[tuple[str, Frame]]:
        """List (description, frame) for each valid alignment of a key's cells, the usual alignment first."""
        place, width, frames = self.place, values.shape[1], []
        shorter = min(width, place.width)
        if width == place.width or (abs(width - place.width) == 1 and shorter > 1):
            frames.append(("", place.aligned(width)))
            is_clear = shorter < 3 if width == place.width else False  # otherwise a history may sit beside a chunk
            if is_clear or (self.batch.roles.count("mask") < 2 and (shorter > 3 or width == place.width)):
                return frames
        first, newest = place.edge(last=False), place.edge(last=True, with_final=False)
        if width == 1:
            lines = [("", newest, 1), *[(" at the row's start", first, 1)] * (role not in ("action", "reward", *FLAGS))]
            return [(words, place.line(origins, 1, 1)) for words, origins, _ in lines]
        lines = [(" from the newest observation on", newest, 1)]
        if place.width > 1:
            lines.append(
                (
                    " from the oldest observation on",
                    first.moved(-(first.cells % place.width) * place.stride),
                    place.stride,
                )
            )
        if width > 2 or role == "observation":
            lines += [(" up to the newest observation", newest.moved(1 - width), 1)]
            lines += [(" before the newest observation", newest.moved(-width), 1)]
        lines += [(f" from the newest observation on, {stride} steps apart", newest, stride) for stride in range(2, 6)]
        return frames + [(words, place.line(origins, width, stride)) for words, origins, stride in lines]


def _is_a_broken_field(key: Key, outcome: Outcome) -> bool:
    """Tell a field with a bug, in a key without a name, from something that the dataset does not hold."""
    is_close = key.is_positional and outcome.n_wrong < outcome.n_judged / 10 and outcome.role not in FLAGS
    is_plain_reward = key.is_positional and outcome.role == "reward" and outcome.hypothesis.fit == SAME
    return (outcome.varies or is_plain_reward) and (not outcome.n_wrong or is_close)
