"""Infer where episodes end: resolve plainly named marks that disagree, and test loosely named marks on the rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from inspector.core.indices import Array, Indices
from inspector.loader.aliases import LIKELY, LOOSE, role_of, tier_of
from inspector.loader.build.frame import are_counts, reference_role
from inspector.loader.build.steps import restarts
from inspector.loader.build.timeline import changes
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import flag_numbers, is_flag, levels, words
from inspector.loader.infer.draft import Draft, without_roles
from inspector.loader.layout import END_ROLES, FLAG_ROLES, blank_rows, is_scalar
from inspector.loader.verify import Verdict, Witnesses, features, head, judge_boundaries

_MOST_STATUSES = 8
_OUTCOMES = {"success", "failure", "failed", "win", "won", "loss", "lost", "draw", "crash", "crashed", "goal", "dead"}
_EPISODE_LENGTHS = {"episodelength", "eplength", "eplen", "episodelen", "trajlength", "trajlen", "pathlength"}


class _Mark(NamedTuple):
    """A loosely named field, the roles that it would get, and the steps at which episodes would then start."""

    name: str
    fields: dict[str, Any]
    starts: Indices
    tier: int


def find_lengths(draft: Draft) -> Draft:
    """Give the `length` role to a field whose values add up to the number of steps in flat arrays."""
    reference = draft.field(_counted_role(draft))
    if draft.layout.axes != "step" or reference.offsets is not None or not draft.can_assign("length"):
        return draft
    fitting = [name for name in _length_lists(draft) if draft.unassigned[name].column[:].sum() == len(reference.column)]
    return draft.changed({"length": fitting[0]}) if fitting else draft


def require_lengths(draft: Draft) -> Draft:
    """Use lengths that add up to a ring's written rows. If they are the only mark, use them anyway, to fail loudly."""
    if draft.steps.frame.has_items or draft.steps.frame.is_grid or not draft.can_assign("length"):
        return draft
    is_only_mark = not draft.has(*FLAG_ROLES, "episode", "step")
    lists = {name: draft.unassigned[name].column for name in _length_lists(draft)}
    names = [name for name, c in lists.items() if len(c) > 1 and (is_only_mark or c[:].sum() == draft.steps.stored.n)]
    return draft.changed({"length": names[0]}) if names else draft


def _counted_role(draft: Draft) -> str:
    """Choose a role with one row for each step. The reward may yet turn out to be one for each episode."""
    return "action" if draft.has("action") else reference_role(draft.layout)


def _length_lists(draft: Draft) -> list[str]:
    """List the unassigned fields that are named like episode lengths and hold counts."""
    n = len(draft.column(_counted_role(draft)))
    columns = {name: draft.unassigned[name].column for name in draft.named_like("length")}
    return [name for name, c in columns.items() if 0 < len(c) < n and is_scalar(c) and are_counts(c[:])]


def find_first_flags(draft: Draft) -> Draft:
    """Detect a `done` that flags each episode's first step, as in CleanRL: the observation jumps before the flag."""
    steps, names = draft.steps, ["".join(words(name)) for name in draft.unassigned]
    found = [any(word in name for name in names) for word in ("logp", "val")]
    is_ppo = any(found) if steps.frame.is_grid else all(found)
    if (
        draft.layout.fields.keys() & FLAG_ROLES != {"done"}
        or "done" in draft.options.fields
        or steps.frame.has_episode_axis
    ):
        return draft
    has_next = draft.has("next_observation") or steps.with_final_row is not None
    if not (is_ppo or steps.frame.is_grid) or has_next or steps.bounds_role:
        return draft
    edges = [*steps.timeline.bounds, *(steps.timeline.bounds - 1)]
    flagged = np.setdiff1d(np.flatnonzero(steps.flags["done"]), edges)[:64]
    rows = [features(steps.columns("observation"), steps.timeline.cells(flagged + shift)) for shift in (-1, 0, 1)]
    if not len(flagged) or rows[0].dtype.kind not in ("iuf" if is_ppo else "f"):
        return draft
    before, after = (
        np.median(np.abs(a.astype(float) - b).sum(axis=1)) for a, b in ((rows[0], rows[1]), (rows[1], rows[2]))
    )
    name = draft.name("done")
    as_first, as_last = {"fields": {"first": name, "done": None}}, {"fields": {"done": name}}
    if before > 2 * after and is_ppo:
        text = f"{name} is taken to mark each episode's first step, as in CleanRL: the observation jumps before it."
        return draft.changed(as_first["fields"]).assuming(text, as_last)
    if (
        before > 2 * after
        and Witnesses(draft.layout, flagged).jumps(*(steps.timeline.cells(flagged + s) for s in (-1, 0))).mean() > 0.5
    ):
        raise UnmappedError(
            f"The observation jumps before the rows that {name} marks. It may mark first steps, as in CleanRL, or the "
            "observations were stored after their step. Name it as first or as done in `fields`.",
            [(f"{name} marks first steps", as_first), (f"{name} marks last steps", as_last)],
        )
    if is_ppo and after <= 2 * before:
        text = f"{name} is taken to mark each episode's last step, not its first as in CleanRL."
        return draft.assuming(text, as_first)
    return draft


def reconcile_plain_marks(draft: Draft) -> Draft:
    """Resolve disagreements between episode ids, items, end flags and the step counter, using the witnesses."""
    if draft.has("episode") and "episode" not in draft.options.fields and draft.steps.ended is not None:
        draft = _ids_against_flags(draft)
    if draft.options.flags_cut is None and draft.steps.ended is not None and not draft.steps.flags_cut:
        draft = _flags_inside(draft)
    if draft.has("episode") and blank_rows(draft.steps.read("episode")).any() and "episode" not in draft.options.fields:
        text = f"Where {draft.name('episode')} is blank, it is taken from the row above."
        draft = draft.assuming(text, without_roles("episode"))
    return _cut_at_counter_restarts(draft) if draft.has("step") else draft


def _ids_against_flags(draft: Draft) -> Draft:
    """Drop the episode id in favour of the end flags, if the id never changes or changes in mid-trajectory."""
    steps, name = draft.steps, draft.name("episode")
    bare = draft.changed({"episode": None})
    if steps.layout.row_order != "stored" or steps.ended is None:
        return draft
    unflagged = np.setdiff1d(steps.timeline.bounds, bare.steps.timeline.bounds)
    unflagged = unflagged[~steps.ended[unflagged - 1]]
    if len(unflagged) and len(_inner_ends(draft)) and judge_boundaries(bare.layout, unflagged) is Verdict.CONTRADICTED:
        text = f"{name} changes where the steps go on, so the end flags delimit the episodes."
    elif len(_inner_ends(draft)) and not changes(steps.read("episode"))[1:].any():
        text = f"{name} never changes, so the end flags delimit the episodes."
    else:
        return draft
    return bare.assuming(text, {"fields": {"episode": name}})


def _inner_ends(draft: Draft, followed: bool = True) -> Indices:
    """List the steps after an end flag inside a stretch. With `followed`, skip repeated flags and closing rows."""
    ended, bounds = draft.steps.ended, draft.steps.timeline.bounds
    assert ended is not None
    after = np.setdiff1d(np.flatnonzero(ended) + 1, bounds, assume_unique=True)
    return after[~ended[after] & ~np.isin(after + 1, bounds)] if followed else after


def _flags_inside(draft: Draft) -> Draft:
    """Decide whether end flags inside an item or an episode id cut it into several episodes."""
    if not len(inner := _inner_ends(draft, followed=False)):
        return draft
    followed, by_ids = (
        _inner_ends(draft),
        draft.has("episode") or draft.steps.bounds_role or draft.steps.frame.has_episode_axis,
    )
    if not by_ids and len(followed):
        return draft.changed(flags_cut=True)  # a file or record with several episodes
    delimiter = draft.name("episode") if draft.has("episode") else "how they are stored"
    is_stated = bool(draft.options.fields.get("episode") or draft.options.fields.get("length"))
    is_telling = (by_ids and len(followed)) or len(inner) > 2
    if not is_stated and judge_boundaries(draft.layout, inner) is Verdict.CONFIRMED and is_telling:
        text = f"The observation is reset after {len(inner):,} end flags inside episodes of {delimiter}, so they cut."
        return draft.changed(flags_cut=True).assuming(text, {"flags_cut": False})
    text = f"Episodes are delimited by {delimiter}, so the {len(inner):,} end flags inside them cut nothing."
    return draft.assuming(text, {"flags_cut": True})


def _cut_at_counter_restarts(draft: Draft) -> Draft:
    """Start an episode wherever the step counter restarts, if it also restarts at the known boundaries."""
    steps, name = draft.steps, draft.name("step")
    step, offsets = steps.read("step"), steps.offsets()
    firsts = restarts(step)
    inside, falls = np.setdiff1d(firsts, offsets, assume_unique=True), np.flatnonzero(step[1:] < step[:-1]) + 1
    known = offsets[1:-1]
    if draft.layout.n_envs > 1 or steps.frame.is_grid:
        known = known[~np.isin(known, steps.unpadded.bounds)]
    n_excused = 1 if draft.layout.rings else 0  # the counter may also fall at a ring's seam
    if not len(inside) or not len(falls) or np.isin(falls, firsts).mean() < 0.9 - n_excused / len(falls):
        return draft
    is_stated = "step" in draft.options.fields
    if (len(known) and np.isin(known, firsts).mean() < 0.75) or (tier_of(name) >= LIKELY and not is_stated):
        return draft if is_stated else draft.changed({"step": None} if draft.layout.row_order != "step" else {})
    cutting = draft.changed(counter_cuts=True)
    verdict = judge_boundaries(draft.layout, inside)
    # A position in a rollout starts over too, but at a fixed period, and with the steps going on.
    runs_across = steps.frame.has_episode_axis and np.isin(steps.unpadded.bounds[:-1], [0, *firsts]).mean() < 0.75
    is_refuted = verdict is Verdict.CONTRADICTED or (verdict is Verdict.UNKNOWN and runs_across)
    if is_refuted and not is_stated and not np.ptp(step[inside - 1]):
        text = f"{name} starts over at a fixed period, but the steps go on there, so it is kept as an extra."
        return draft.changed({"step": None}).assuming(text, {"fields": {"step": name}})
    if is_stated:
        return cutting
    return cutting.assuming(f"An episode is taken to begin wherever {name} starts over.", without_roles("step"))


def try_loose_marks(draft: Draft) -> Draft:
    """Use a loosely named flag or id if the rows confirm it. Ask if they cannot tell and nothing else marks ends."""
    steps, offsets = draft.steps, None
    if draft.has("done") and not draft.has("terminated", "truncated"):
        return _terminations_among_ends(draft)
    if not draft.can_assign(*(role for role in FLAG_ROLES if role != "truncated")):
        return draft
    is_delimited, doubtful = steps.is_delimited, []
    for mark in sorted(_loose_marks(draft), key=lambda mark: (mark.tier, -len(mark.starts))):
        offsets = steps.offsets() if offsets is None else offsets
        new = np.setdiff1d(mark.starts, offsets)
        if is_delimited or not len(new):  # flags at exactly the known ends only add why each ended
            says_why = "truncated" in mark.fields and not draft.has("truncated")
            if says_why and not len(new) and np.isin(offsets[1:-1], mark.starts).all():
                return _apply_mark(draft, mark)
            continue
        verdict = judge_boundaries(draft.layout, new)
        if verdict is Verdict.CONFIRMED or (verdict is Verdict.UNKNOWN and mark.tier == LIKELY and not steps.flags):
            return _apply_mark(draft, mark)
        if verdict is Verdict.CONTRADICTED and mark.tier == LIKELY and not draft.has("next_observation"):
            verdict = Verdict.UNKNOWN  # a robot may begin each episode where the last one left it
        if verdict is Verdict.UNKNOWN and (not steps.flags or "discount" in mark.name.lower()):
            doubtful.append(mark)
    if doubtful:
        names = " or ".join(mark.name for mark in doubtful[:3])
        roles = {role for mark in doubtful for role in mark.fields}
        raise UnmappedError(
            f"Nothing plainly marks where episodes end. {names} may, but the rows do not confirm it. Name a flag or "
            "an episode id in `fields`, or leave those roles unused there.",
            [
                *((f"{mark.name} marks the episodes", {"fields": mark.fields}) for mark in doubtful[:3]),
                ("Nothing marks them", without_roles(*roles)),
            ],
        )
    return draft


def _apply_mark(draft: Draft, mark: _Mark) -> Draft:
    """Apply a loosely named mark, and record the assumption."""
    role, selector = next(iter(mark.fields.items()))
    text = {
        "episode": f"{mark.name} is taken as the episode id.",
        "length": f"Each episode is taken to have as many steps as {mark.name} says.",
    }.get(role, f"An episode is taken to end where {selector}{' is 0' if role == 'not_done' else ''}.")
    return draft.changed(mark.fields).assuming(text, without_roles(*mark.fields))


def _terminations_among_ends(draft: Draft) -> Draft:
    """Use a `masks` field, which many buffers store as 1 - terminated beside `done`, to classify each end."""
    for name in draft.named_like("mask", LOOSE) if draft.can_assign("terminated") else ():
        values = draft.values(name) if "mask" in name.lower() else None
        if values is not None and is_flag(values) and (unset := values == 0).any():
            done = draft.steps.flags["done"]
            if not (unset & ~done).any() and (done & ~unset).any():
                text = f"The ends at which {name} is 0 are taken as terminated, and the others as truncated."
                return draft.changed({"terminated": f"{name}==0"}).assuming(text, without_roles("terminated"))
    return draft


def _loose_marks(draft: Draft) -> Iterator[_Mark]:
    """Yield each unassigned field that could delimit episodes: a flag, a status word, an id or a fixed length."""
    flags = [name for role in ("done", "not_done") for name in draft.named_like(role, LIKELY)] + draft.named_like(
        "mask", LOOSE
    )
    for name in flags:
        if (values := draft.values(name)) is not None and (found := _as_ends(name, values)):
            yield _Mark(name, found[0], np.flatnonzero(found[1]) + 1, tier_of(name))
    for name, field in draft.unassigned.items():
        is_text = not field.column.is_numeric and not hasattr(field.column, "cells") and is_scalar(field.column)
        has_few_words = is_text and len(set(head(field.column).ravel().tolist())) <= _MOST_STATUSES
        if has_few_words and (values := draft.values(name)) is not None:
            yield from _status_marks(name, values.astype(str))
    if draft.steps.is_delimited or not draft.can_assign("episode") or draft.steps.frame.is_grid:
        return
    n = draft.steps.timeline.n
    ids = [
        name
        for name in draft.unassigned
        if words(name)[-1:] in (("id",), ("uuid",), ("seed",)) and role_of(name) != "env"
    ]
    for name in dict.fromkeys([*draft.named_like("episode", LIKELY), *ids]):
        if (values := draft.values(name)) is not None and not blank_rows(values).any():
            starts, is_whole = np.flatnonzero(changes(values)), values.dtype.kind != "f" or not np.any(values % 1)
            is_named = tier_of(name) == LIKELY and role_of(name) == "episode"
            is_plausible = is_whole and 1 < len(starts) <= n * (0.75 if is_named else 0.5)
            if is_plausible and (is_named or len(starts) == len(set(values[starts].tolist()))):
                yield _Mark(name, {"episode": name}, starts[1:], LIKELY if is_named else LOOSE)
    for name, length in draft.saved_integers.items() if draft.can_assign("length") and not draft.steps.flags else ():
        if "".join(words(levels(name)[-1])) in _EPISODE_LENGTHS and 1 < length < n:
            yield _Mark(name, {"length": name}, np.arange(length, n, length), LIKELY if n % length == 0 else LOOSE)


def _as_ends(name: str, values: Array) -> tuple[dict[str, Any], Array] | None:
    """Read a two-valued field as an end flag, set at its rarer value. This includes gamma * (1 - done)."""
    numbers = flag_numbers(values)
    distinct = np.unique(numbers[numbers == numbers])
    if len(distinct) != 2 or distinct[0] != 0 or not 0 < distinct[1] <= 1:
        return None
    if np.mean(numbers == 0) > 0.5:
        return ({"done": name}, numbers == 1) if distinct[1] == 1 and role_of(name) != "mask" else None
    return {"not_done": name} if distinct[1] == 1 else {"done": f"{name}==0"}, numbers == 0


def _status_marks(name: str, values: Array) -> Iterator[_Mark]:
    """Read a text field as an end flag, if every word except the commonest names an ending, such as `timeout`."""
    spellings, counts = np.unique(values, return_counts=True)
    usual = spellings[counts.argmax()]
    ends = {word: "done" if word.lower() in _OUTCOMES else role_of(word) for word in spellings.tolist()}
    ongoing = [word for word, role in ends.items() if role not in END_ROLES[:3]]
    if 1 < len(ends) <= _MOST_STATUSES and ongoing == [usual]:
        fields = {"done": f"{name}!={usual}"}
        if {"terminated", "truncated"} & set(ends.values()):
            timeouts = "|".join(word for word in ends if ends[word] == "truncated")
            fields["truncated"] = f"{name}=={timeouts or 'truncated'}"
        yield _Mark(name, fields, np.flatnonzero(values != usual) + 1, LIKELY if "truncated" in fields else LOOSE)
