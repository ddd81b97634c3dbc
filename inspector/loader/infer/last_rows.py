"""Rows that hold only an episode's final observation, and fields that have a row for it."""

from typing import Any

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.nested import first_leaf
from inspector.loader.aliases import LIKELY, head_alias
from inspector.loader.build.episodes import blank_actions
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import words
from inspector.loader.infer.draft import Draft, unused
from inspector.loader.layout import END_ROLES, FLAG_ROLES, Field, NullableColumn, blank_rows, equal_rows, is_scalar

_AS_STEPS = {"last_step_is_transition": True}


def drop_spare_marks(draft: Draft) -> Draft:
    """Leave out the spare row of rewards and flags that have one for each of T + 1 observations."""
    if not draft.has("action"):
        return draft
    actions, observations = draft.field("action"), draft.column("observation")
    guessed = draft.layout.fields.keys() - draft.options.fields.keys()
    if "next_observation" in guessed and draft.column("next_observation").shape == observations.shape[1:]:
        draft = draft.changed({"next_observation": None})  # it is only where a PPO rollout goes on
    is_rollout = actions.offsets is None and len(observations) == len(actions.column) + 1 and observations.ndim > 2
    named = {role: draft.layout.fields[role][0] for role in ("reward", *END_ROLES) if role in guessed}
    if is_rollout and draft.is_open(*FLAG_ROLES) and (masks := draft.named("mask", LIKELY)):
        named["not_done"] = masks[0]
    for role, name in named.items():
        if (field := draft.table.fields.get(name)) is None or not field.column.is_numeric:
            continue
        if is_rollout and role != "reward" and len(field.column) == len(observations) and field.column.ndim > 1:
            rows, why = "[1:, :]", "so each is taken to tell whether the step before ended an episode"
        elif edge := _filler_edge(field, actions, role):
            rows, why = "[:-1, :]" if edge == "last" else "[1:, :]", f"and the {edge} is blank or 0"
        else:
            continue
        text = f"{name} has a row for each observation, {why}."
        draft = draft.changed({role: name + rows}).assuming(text, {"fields": {role: name + rows}}, confirms=True)
    return draft


def _filler_edge(field: Field, actions: Field, role: str) -> str | None:
    """Find whether the first or the last is filler, where each item has one more row than it has actions."""
    if field.offsets is None or actions.offsets is None or not is_scalar(field.column):
        return None
    if not np.array_equal(np.diff(field.offsets), np.diff(actions.offsets) + 1):
        return None
    values = np.nan_to_num(field.column[:])
    first, last = (not values[at].any() for at in (field.offsets[:-1], field.offsets[1:] - 1))
    # A flag that is never on the last row is on the one before, while a reward of 0 may be real at either edge.
    if first and last:
        return "last" if role != "reward" or not values.any() else None
    return "last" if last else "first" if first else None


def find_closing_rows(draft: Draft) -> Draft:
    options, steps = draft.options, draft.steps
    following = draft.column("next_observation") if draft.has("next_observation") else None
    if (
        isinstance(following, NullableColumn)
        and draft.is_open(*FLAG_ROLES)
        and len(draft.layout.fields["next_observation"]) == 1
    ):
        text = f"An episode is taken to terminate where {draft.name('next_observation')} is None."
        draft = draft.changed({"terminated": f"{draft.layout.fields['next_observation'][0]}==None"})
        return draft.assuming(text, unused("terminated"))
    if options.last_step_is_transition or options.stored_late is not None:
        return draft
    if draft.has("action") and (by_blanks := _by_blank_actions(draft)):
        return by_blanks
    if options.last_step_is_transition is not None:
        return draft
    if _end_in_filler_actions(draft):
        text = "Each episode's last row has the padding's action, so it is taken as the final observation."
        return _closed(draft, closing_rows="last").assuming(text, _AS_STEPS)
    flagged = np.flatnonzero(steps.ended if steps.is_padded and steps.ended is not None else [])
    if len(flagged) and steps.frame.holds_episodes and np.isin(flagged + 2, steps.timeline.bounds).all():
        text = "Each end flag stands on an episode's last row but one, so the last is taken as the final observation."
        return _closed(draft, closing_rows="last").assuming(text, _AS_STEPS)
    if draft.has("done") and words(draft.name("done")) == ("is", "last"):
        text = f"The rows that {draft.name('done')} marks are taken as steps, not as final observations."
        return draft.assuming(text, {"last_step_is_transition": False})
    return draft


def _end_in_filler_actions(draft: Draft) -> bool:
    """Tell whether T + 1 observations were padded to the width of T actions, so that each last row has no action."""
    steps = draft.steps
    if not draft.has("action") or not steps.frame.holds_episodes or not steps.is_padded or steps.spare_rows is not None:
        return False
    actions, timeline, stored = first_leaf(steps.columns("action")), steps.timeline, steps.stored
    last = timeline.cells(timeline.bounds[1:] - 1)
    padding = np.setdiff1d(stored.cells(stored.bounds[1:] - 1), last)
    if not len(padding) or len(last) < 3 or not actions.is_numeric:
        return False
    filler = actions[padding[:1]]
    # 0 is a usual choice among discrete actions, and a continuous one may rest there.
    is_telling = filler.min() < 0 or (
        actions.dtype.kind == "f" and np.any(actions[timeline.cells(np.maximum(timeline.bounds[1:] - 2, 0))] % 1)
    )
    is_unpaid = not draft.has("reward") or steps.is_per_episode("reward")
    is_unpaid = is_unpaid or bool(np.isin(steps.single("reward")[last], [0, filler.min()]).all())
    return bool(is_telling and is_unpaid and not np.ptp(filler) and equal_rows(actions[last], filler).all())


def _closed(draft: Draft, **changes: Any) -> Draft:
    """Take closing rows out. The flags before them then no longer lie inside their episodes."""
    notes = [note for note in draft.layout.assumptions if getattr(note, "options", None) != {"flags_cut": True}]
    return draft.changed(assumptions=notes, **changes)


def _by_blank_actions(draft: Draft) -> Draft | None:
    """Take rows without an action as no steps, where they open or close the episodes."""
    steps, timeline = draft.steps, draft.steps.timeline
    actions = first_leaf(steps.columns("action"))
    if actions.dtype.kind != "f" or not actions.row_bytes:
        return None
    offsets = steps.offsets()
    probes = np.array([0, offsets[1] - 1, min(offsets[1], timeline.n - 1)])
    if not blank_rows(actions[timeline.cells(probes)]).any():
        return None
    rows = blank_actions(steps)
    if np.isin(rows + 1, offsets).all():  # a closing row that repeats the end flag is no episode of its own
        offsets = np.setdiff1d(offsets, np.setdiff1d(rows, timeline.bounds))
    rewards = steps.read("reward") if draft.has("reward") else np.zeros(timeline.n)
    no_reward = np.isnan(rewards) | (rewards == 0)
    # Two episodes at least, or a lone NaN that is a defect would be taken for a convention.
    if len(rows) < len(offsets) - 2 - (rows[0] > 0) or (len(rows) == 1 and not np.isnan(rewards[rows]).all()):
        return None
    if np.array_equal(rows, offsets[:-1]) and no_reward[rows].all():
        late: tuple[str, ...] = ("action", "reward")[: 1 + draft.has("reward")]
    elif not (np.isin(rows + 1, offsets).all() or (rows[0] > 0 and steps.flags and np.isin(rows, offsets).all())):
        return None
    elif no_reward[rows].all() or draft.options.last_step_is_transition is False:
        closed = _closed(draft, closing_rows="blank")
        text = "Each episode's last row has no action, so it is taken as the final observation."
        return closed if draft.options.last_step_is_transition is False else closed.assuming(text, _AS_STEPS)
    elif np.isnan(rewards[offsets[:-1]]).all():
        late = ("reward",)
    else:
        raise UnmappedError(
            "Each episode's last row has a reward but no action. If rewards are stored with the observation that they "
            "led to, say so with `stored_late`. If that last reward means nothing, turn `last_step_is_transition` off.",
            [
                ("Rewards are stored a row late", {"stored_late": ["reward"]}),
                ("The last reward means nothing", {"last_step_is_transition": False}),
            ],
        )
    text = f"Each episode's first row has no {late[0]}, so it is taken to be stored a row late."
    return _closed(draft, closing_rows="last", stored_late=late).assuming(text, {"stored_late": []} | _AS_STEPS)


def find_final_observations(draft: Draft) -> Draft:
    """Take an array that has one observation for each episode, and is named as the last."""
    steps = draft.steps
    has_them = (
        draft.has("next_observation")
        or (steps.spare_rows is not None and steps.frame.holds_episodes and not steps.listed)
        or draft.layout.closing_rows != "none"
    )
    tops = [found[0] for name in draft.spare if (found := head_alias(name)) and found[1].role == "final_observation"]
    for name in dict.fromkeys(tops) if draft.is_open("final_observation") and not has_them else ():
        proposed, offsets = draft.changed({"final_observation": name}), steps.offsets()
        field, n_episodes = proposed.field("final_observation"), len(offsets) - 1
        # A buffer of equally long episodes allocates a row for each that it has room for.
        has_room = len(field.column) * offsets[1] == steps.frame.n and not np.ptp(np.diff(offsets))
        if (by_cell := steps.frame.fit(field)) is None:
            fits = len(field.column) == n_episodes or has_room or field.offsets is not None
        else:  # as a vector environment's infos hold it: blank or zero on the steps that end nothing
            inner = steps.timeline.cells(np.setdiff1d(np.arange(min(64, offsets[-1])), offsets - 1))
            fits = by_cell.is_numeric and len(inner) > 0 and not np.nan_to_num(by_cell[inner]).any()
        if fits:
            try:
                proposed.steps.final_observations(*(steps.timeline.cells(at) for at in (offsets[:-1], offsets[1:] - 1)))
            except InspectorError:
                continue
            return proposed.assuming(
                f"{name} is taken to hold each episode's final observation.", unused("final_observation")
            )
    return draft
