"""Infer closing rows, which hold only an episode's final observation, and fields that have one row too many."""

from typing import Any

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.nested import first_leaf
from inspector.loader.aliases import LIKELY, prefix_alias
from inspector.loader.build.episodes import blank_actions
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import words
from inspector.loader.infer.draft import Draft, without_roles
from inspector.loader.layout import END_ROLES, FLAG_ROLES, Field, NullableColumn, blank_rows, equal_rows, is_scalar

_AS_STEPS = {"last_step_is_transition": True}


def drop_extra_row(draft: Draft) -> Draft:
    """Drop the extra row of rewards and flags that were stored with T + 1 rows, like the observations."""
    if not draft.has("action"):
        return draft
    actions, observations = draft.field("action"), draft.column("observation")
    guessed = draft.layout.fields.keys() - draft.options.fields.keys()
    if "next_observation" in guessed and draft.column("next_observation").shape == observations.shape[1:]:
        draft = draft.changed({"next_observation": None})  # a single observation, from which a PPO rollout resumes
    is_rollout = actions.offsets is None and len(observations) == len(actions.column) + 1 and observations.ndim > 2
    named = {role: draft.layout.fields[role][0] for role in ("reward", *END_ROLES) if role in guessed}
    if is_rollout and draft.can_assign(*FLAG_ROLES) and (masks := draft.named_like("mask", LIKELY)):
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
    """Find whether the first or the last row of each item is filler, if the field has one more row than the actions."""
    if field.offsets is None or actions.offsets is None or not is_scalar(field.column):
        return None
    if not np.array_equal(np.diff(field.offsets), np.diff(actions.offsets) + 1):
        return None
    values = np.nan_to_num(field.column[:])
    first, last = (not values[at].any() for at in (field.offsets[:-1], field.offsets[1:] - 1))
    # If both edges are 0, a flag's last row is the filler. A reward of 0 may be real at either edge.
    if first and last:
        return "last" if role != "reward" or not values.any() else None
    if not first and not last:
        return None
    return "last" if last else "first"


def find_closing_rows(draft: Draft) -> Draft:
    """Decide whether each episode's last row is a step or only a final observation. Read a None next one as an end."""
    options, steps = draft.options, draft.steps
    following = draft.column("next_observation") if draft.has("next_observation") else None
    is_nullable = isinstance(following, NullableColumn) and len(draft.layout.fields["next_observation"]) == 1
    if is_nullable and draft.can_assign(*FLAG_ROLES):
        text = f"An episode is taken to terminate where {draft.name('next_observation')} is None."
        draft = draft.changed({"terminated": f"{draft.layout.fields['next_observation'][0]}==None"})
        return draft.assuming(text, without_roles("terminated"))
    if options.last_step_is_transition or options.stored_late is not None:
        return draft
    if draft.has("action") and (by_blanks := _by_blank_actions(draft)):
        return by_blanks
    if options.last_step_is_transition is not None:
        return draft
    if _end_in_filler_actions(draft):
        text = "Each episode's last row has the padding's action, so it is taken as the final observation."
        return _without_closing_rows(draft, closing_rows="last").assuming(text, _AS_STEPS)
    flagged = np.flatnonzero(steps.ended if steps.is_padded and steps.ended is not None else [])
    if len(flagged) and steps.frame.holds_episodes and np.isin(flagged + 2, steps.timeline.bounds).all():
        text = "Each end flag is on an episode's second-to-last row, so the last is taken as the final observation."
        return _without_closing_rows(draft, closing_rows="last").assuming(text, _AS_STEPS)
    if draft.has("done") and words(draft.name("done")) == ("is", "last"):
        text = f"The rows that {draft.name('done')} marks are taken as steps, not as final observations."
        return draft.assuming(text, {"last_step_is_transition": False})
    return draft


def _end_in_filler_actions(draft: Draft) -> bool:
    """Tell whether T + 1 observations were padded to the width of T actions, so that each last row has no action."""
    steps = draft.steps
    if (
        not draft.has("action")
        or not steps.frame.holds_episodes
        or not steps.is_padded
        or steps.with_final_row is not None
    ):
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
    has_no_reward = not draft.has("reward") or steps.is_per_episode("reward")
    has_no_reward = has_no_reward or bool(np.isin(steps.single("reward")[last], [0, filler.min()]).all())
    return bool(is_telling and has_no_reward and not np.ptp(filler) and equal_rows(actions[last], filler).all())


def _without_closing_rows(draft: Draft, **changes: Any) -> Draft:
    """Change the layout to remove closing rows, and withdraw the assumption about end flags inside episodes."""
    notes = [note for note in draft.layout.assumptions if getattr(note, "options", None) != {"flags_cut": True}]
    return draft.changed(assumptions=notes, **changes)


def _by_blank_actions(draft: Draft) -> Draft | None:
    """Treat rows with a blank action as observations only, if they are the first or last rows of the episodes."""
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
    # Require two episodes, or a single NaN that is a defect would be taken for a convention.
    if len(rows) < len(offsets) - 2 - (rows[0] > 0) or (len(rows) == 1 and not np.isnan(rewards[rows]).all()):
        return None
    if np.array_equal(rows, offsets[:-1]) and no_reward[rows].all():
        late: tuple[str, ...] = ("action", "reward")[: 1 + draft.has("reward")]
    elif not (np.isin(rows + 1, offsets).all() or (rows[0] > 0 and steps.flags and np.isin(rows, offsets).all())):
        return None
    elif no_reward[rows].all() or draft.options.last_step_is_transition is False:
        closed = _without_closing_rows(draft, closing_rows="blank")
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
    return _without_closing_rows(draft, closing_rows="last", stored_late=late).assuming(
        text, {"stored_late": []} | _AS_STEPS
    )


def find_final_observations(draft: Draft) -> Draft:
    """Give the `final_observation` role to a field with a fitting name and one observation per episode."""
    steps = draft.steps
    in_last_rows = steps.with_final_row is not None and steps.frame.holds_episodes and not steps.bounds_role
    has_finals = draft.has("next_observation") or in_last_rows or draft.layout.closing_rows != "none"
    prefixes = [
        found[0] for name in draft.unassigned if (found := prefix_alias(name)) and found[1].role == "final_observation"
    ]
    for name in dict.fromkeys(prefixes) if draft.can_assign("final_observation") and not has_finals else ():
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
            text = f"{name} is taken to hold each episode's final observation."
            return proposed.assuming(text, without_roles("final_observation"))
    return draft
