"""Infer from their names which fields are the observation, action, reward, flags, ids and counters."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from inspector.containers.folders import natural_key
from inspector.core.column import ArrayColumn
from inspector.core.display import listed
from inspector.core.errors import InspectorError, MappingError
from inspector.core.views import reshaped
from inspector.loader.aliases import (
    LIKELY,
    alias,
    has_describing_word,
    is_unnamed,
    part_role,
    prefix_alias,
    qualified_sets,
    role_of,
    tier_of,
)
from inspector.loader.build.frame import are_counts, has_episode_rewards
from inspector.loader.errors import UnmappedError, field_choices
from inspector.loader.fields import is_flag, levels, role_selection, select, split_number, words
from inspector.loader.infer.draft import Draft, without_roles
from inspector.loader.infer.unnamed import map_by_values
from inspector.loader.layout import END_ROLES, FLAG_ROLES, PACKED, VALUE_ROLES, NullableColumn, is_scalar
from inspector.loader.verify import LINKED, head, link_share

_PAIR = ("observation", "next_observation")
_TIMES = {
    **dict.fromkeys(("prev", "previous", "last", "old", "before", "pre", "prior", "from"), -1),
    **dict.fromkeys(("cur", "curr", "current", "t"), 0),
    **dict.fromkeys(("next", "nxt", "new", "after", "post", "to", "prime", "resulting", "successor"), 1),
}
_LATER = re.compile(r"(?<![a-z])t(?: ?\+ ?|p|)1(?!\d)|'|(?<=\w)_$", re.IGNORECASE)  # s_t+1, s_tp1, s', s_
_EARLIER = re.compile(r"(?<![a-z])t(?: ?- ?|m)1(?!\d)", re.IGNORECASE)
_NEXT_SPELLINGS = ("next_{}", "next.{}", "new_{}", "{}_next", "{}_new", "{}_prime")


def read_spelled_numbers(draft: Draft) -> Draft:
    """Convert text such as 007, which a table keeps as typed, to numbers in the roles that need them. Ids stay text."""
    given = {name: role for role, names in draft.options.fields.items() for name in names}
    fields = dict(draft.table.fields)
    for name, field in draft.table.fields.items():
        if (numbers := getattr(field.column, "numbers", None)) is not None:
            role = given.get(name) or role_of(name) or ("observation" if is_unnamed(name) else None)
            is_code = role in VALUE_ROLES[:3] and numbers.dtype.kind != "f" and split_number(name)[1] is None
            if role not in (None, "episode", "env") and not is_code:
                fields[name] = field.holding(ArrayColumn(numbers))
    return draft.changed(table=replace(draft.table, fields=fields)) if fields != draft.table.fields else draft


def name_value_roles(draft: Draft) -> Draft:
    """Find the observation, next observation, action and reward."""
    draft = _timed_pair(_qualified_set(follow_observation(draft, _usual_pair(draft))))
    for role in VALUE_ROLES:
        if draft.can_assign(role):
            draft = _by_name(draft, role)
    fields = draft.table.fields.values()
    names = {field.path[0] for field in [field for field in fields if field.offsets is not None] or fields}
    if names and (names == {PACKED} or all(map(is_unnamed, names)) or (len(names) == 1 and not draft.layout.fields)):
        draft = map_by_values(draft)
    if draft.can_assign("observation") and draft.has("action") and draft.has("reward"):
        draft = _only_vector(draft)
    return draft


def name_marks(draft: Draft) -> Draft:
    """Assign the roles of the plainly named flags, ids and counters."""
    for role in (*FLAG_ROLES, "episode", "step", "env"):
        rivals = {"done": ("not_done",), "not_done": ("done",)}.get(role, ())
        names = [n for n in draft.named_like(role, highest=LIKELY - 1) if _suits_role(draft, role, n)]
        if names and draft.can_assign(role) and draft.options.fields.keys().isdisjoint(rivals):
            names.sort(key=lambda name: -len(draft.unassigned[name].column))  # prefer a per-step flag to a single one
            if role in FLAG_ROLES and _are_equal_rivals(draft, names):
                raise _which_one(role, names[:2])
            draft = draft.changed({role: names[0]})
    if draft.can_assign("terminated") and (names := draft.named_like("not_terminated")):
        draft = draft.changed({"terminated": f"{names[0]}==0"})
    return draft


def drop_unfit_marks(draft: Draft) -> Draft:
    """Remove a flag, id or counter that was assigned by name, if its shape does not fit the steps."""
    frame, guessed = draft.steps.frame, draft.layout.fields.keys() - draft.options.fields.keys()
    unfit = {role for role in guessed & {*FLAG_ROLES, "episode", "step", "env"} if role != draft.steps.bounds_role}
    unfit = {role for role in unfit if (c := frame.fit(draft.field(role))) is None or not is_scalar(c)}
    # Flags that are stored once for each episode count, unless none is ever set, like a trainer's own `done`.
    once = {role for role in unfit & set(END_ROLES) if frame.fit_per_episode(draft.field(role)) is not None}
    if any(np.any(draft.column(role)[:] == (role != "not_done")) for role in once):
        unfit -= once
    # Keep a plainly named end flag even if it does not fit, so that building reports the mismatch.
    unfit -= {r for r in unfit - once if r in END_ROLES and tier_of(draft.layout.fields[r][0]) == 0}
    return draft.changed(dict.fromkeys(unfit)) if unfit else draft


def fix_row_shapes(draft: Draft) -> Draft:
    """Transpose MATLAB's (d, N) arrays to (N, d), and remove a batch axis of 1 from each row."""
    rewards = draft.field("reward") if draft.has("reward") else None
    n = len(rewards.column) if rewards and is_scalar(rewards.column) and rewards.offsets is None else 0
    fields, transposed = dict(draft.table.fields), dict[str, tuple[str, ...]]()
    for role in (role for role in VALUE_ROLES[:3] if draft.has(role)):
        for name in role_selection(draft.layout, role).used:
            column = fields[name].column if name in fields else None
            is_matrix = column is not None and column.row_shape[:-1] in ((), (1,))
            if column and is_matrix and 2 * len(column) < n and column.shape[-1] - n in (0, 1):
                fields[name] = fields[name].holding(ArrayColumn(column[:].reshape(len(column), -1).T.copy()))
                transposed |= {} if role in draft.options.fields else {role: draft.layout.fields[role]}
            elif column and len(column.row_shape) in (2, 4) and column.row_shape[0] == 1:  # (1, H, W) is an image
                inner = reshaped(getattr(column, "filled", column), column.row_shape[1:])
                is_nullable = isinstance(column, NullableColumn)
                fields[name] = fields[name].holding(NullableColumn(inner, column.missing) if is_nullable else inner)  # type: ignore[attr-defined]
    if fields != draft.table.fields:
        draft = draft.changed(table=replace(draft.table, fields=fields))
    if transposed:
        names = listed(chain.from_iterable(transposed.values()))
        draft = draft.assuming(
            f"In {names}, the columns are taken as the steps.", {"fields": transposed}, confirms=True
        )
    return draft


def choose_step_reward(draft: Draft) -> Draft:
    """Prefer the per-step reward to its running total, and note a reward that is stored once per episode."""
    if not draft.has("reward") or "reward" in draft.options.fields:
        return draft
    name, column = draft.name("reward"), draft.column("reward")
    if has_episode_rewards(draft.layout):
        text = f"{name} has one value for each episode, which is put on its last step."
        return draft.assuming(text, without_roles("reward"))
    for rival in draft.named_like("reward") if column.is_numeric and column.ndim == 1 else ():
        if (other := draft.unassigned[rival].column).is_numeric and other.shape == column.shape:
            totals, steps = head(column).astype(float), head(other).astype(float)
            adds_up = np.isclose(np.diff(totals), steps[1:], atol=1e-6)[steps[1:] != 0]
            if len(adds_up) and adds_up.mean() > LINKED > np.isclose(totals, steps).mean():
                notes = [note for note in draft.layout.assumptions if not note.startswith("The reward is taken")]
                text = f"The reward is taken to be {rival}, because {name} is its running total."
                return draft.changed({"reward": rival}, assumptions=notes).assuming(text, {"fields": {"reward": name}})
    return draft


def note_missing_roles(draft: Draft) -> Draft:
    """Record an assumption for a missing action or reward, and for each field of theirs that stays text."""
    for role, stems in (("action", ("act", "cmd", "command", "control")), ("reward", ("rew", "score", "cost"))):
        if draft.can_assign(role):
            likely = [name for name in draft.unassigned if any(word.startswith(stems) for word in words(name))]
            hint = f"If it is one of {listed(likely)}" if likely else "If the source holds them"
            text = f"No field is named as the {role}, so there are no {role}s. {hint}, name it in `fields`."
            draft = draft.assuming(text, without_roles(role), confirms=True)
    for role in ("observation", "action"):
        used = role_selection(draft.layout, role).used if draft.has(role) and role not in draft.options.fields else ()
        for name in (name for name in used if hasattr(draft.table.fields[name].column, "reason")):
            text = f"{name} is kept as text, because {draft.table.fields[name].column.reason}."  # type: ignore[attr-defined]
            draft = draft.assuming(text, {"fields": {role: draft.layout.fields[role]}}, confirms=True)
    return draft


def follow_observation(draft: Draft, usual: tuple[tuple[str, ...], ...]) -> Draft:
    """Find the next observation that matches a user's chosen observation: `next_x` for `x`.

    `usual` holds the observation and next observation that loading would have chosen. If they are `obs` and `next_obs`,
    choosing `obs.arm` gives `next_obs.arm`.
    """
    chosen, (now, following) = draft.options.fields.get("observation"), usual
    if not chosen or "next_observation" in draft.options.fields or chosen == now:
        return draft
    candidates = [[spelling.format(name) for name in chosen] for spelling in _NEXT_SPELLINGS]
    if len(now) == len(following) == 1 and all(_is_within(name, now[0]) for name in chosen):
        candidates.insert(0, [following[0] + name[len(now[0]) :] for name in chosen])
    for names in candidates:
        try:
            select(draft.table, names)
            return draft.changed({"next_observation": names})
        except MappingError:
            continue
    if not (now and following):
        return draft
    text = f"{listed(following)} follows {listed(now)}, not the observation chosen, so it is kept as an extra."
    closed = replace(draft.options, fields={**draft.options.fields, "next_observation": ()})
    draft = Draft(draft.changed({"next_observation": None}).layout, closed)
    return draft.assuming(text, without_roles("next_observation"), confirms=True)


def require_observation(draft: Draft) -> Draft:
    """Raise a question that offers likely fields, if no field is the observation."""
    if draft.has("observation"):
        return draft
    numeric = [name for name, field in draft.unassigned.items() if field.column.is_numeric and not role_of(name)]
    choices = field_choices(
        "observation", [name for name in draft.unassigned if "observation" in map(role_of, words(name))]
    )
    if numeric and draft.has("action"):
        choices.append((f"The observation is {listed(numeric)}", {"fields": {"observation": numeric}}))
    held = f"The other fields are {listed(draft.unassigned, 20)}" if draft.unassigned else "There are no other arrays"
    raise UnmappedError(
        f"No field is named as the observation. {held}. Name the observation in `fields`. If it is in another file, "
        "open the folder that holds both.",
        choices,
    )


def _usual_pair(draft: Draft) -> tuple[tuple[str, ...], ...]:
    """Find the observation and next observation that loading would choose without the `fields` option."""
    try:
        blank = Draft(replace(draft.layout, fields={}), replace(draft.options, fields={}))
        found = _by_name(blank, "observation") if "observation" in draft.options.fields else blank
        found = _by_name(found, _PAIR[1]) if found is not blank and found.can_assign(_PAIR[1]) else found
    except InspectorError:  # the names are ambiguous, so there is no usual pair
        return (), ()
    return tuple(found.layout.fields.get(role, ()) for role in _PAIR)


def _candidates(draft: Draft, role: str) -> list[tuple[int, tuple[str, ...]]]:
    """List the fields, groups and numbered series that are named for a role, with their tiers, the best first."""
    groups: dict[tuple[int, bool, str], dict[str, int]] = {}
    for name in (*draft.unassigned, *draft.table.unreadable):
        if (found := prefix_alias(name)) and found[1].role == role:
            prefix, meaning = found
            stem = prefix if meaning.number is None else "_".join(split_number(prefix)[0])
            groups.setdefault((meaning.tier, meaning.number is not None, stem), {})[prefix] = meaning.number or 0
    whole = {tier for tier, is_series, _ in groups if not is_series}
    candidates: list[tuple[int, tuple[str, ...]]] = []
    for (tier, is_series, stem), prefixes in sorted(groups.items(), key=lambda item: item[0][0]):
        if not is_series:
            candidates.append((tier, (stem,)))
        elif tier not in whole:  # beside a plain `reward`, `reward_0` is one of its terms
            is_short = stem not in draft.table.fields and set(_used(draft, [stem])) == set(prefixes)
            candidates.append((tier, (stem,) if is_short else tuple(sorted(prefixes, key=prefixes.__getitem__))))
    return candidates


def _by_name(draft: Draft, role: str) -> Draft:
    """Assign a role to its most trusted candidate, and ask if two candidates are trusted equally."""
    candidates = _candidates(draft, role)
    if role == "observation":  # a `frame` that is one number counts frames
        candidates = [(tier, names) for tier, names in candidates if tier < LIKELY or not _is_one_number(draft, names)]
        if draft.can_assign(_PAIR[1]) and not _candidates(draft, _PAIR[1]) and (pair := _numbered_pair(draft)):
            return pair
    if role == "reward":  # beside a reward for each step, another one is the episode's total
        sizes = [_count_values(draft, names) for _, names in candidates]
        candidates = [one for one, size in zip(candidates, sizes, strict=True) if 2 * size > max(sizes)] or candidates
    parts = [name for name in draft.unassigned if part_role(name) == role and not prefix_alias(name)]
    if parts and (not candidates or candidates[0][0] >= LIKELY):
        draft = draft.changed({role: parts}, short_keys=(*draft.layout.short_keys, role))
        text = f"The {role} is taken to be {listed(parts)}."
        return draft if role == _PAIR[1] else draft.assuming(text, {"fields": {role: parts}}, confirms=True)
    if not candidates:
        return draft
    (tier, names), rivals = candidates[0], [names for _, names in candidates[1:]]
    if rivals and candidates[1][0] == tier:
        raise _which_one(role, [names[0], rivals[0][0]])
    draft = draft.changed({role: names})
    if rivals and role != _PAIR[1]:
        text = f"The {role} is taken to be {listed(names)}, not {listed(rivals[0])}."
        return draft.assuming(text, {"fields": {role: rivals[0]}})
    if tier >= LIKELY and role != _PAIR[1]:
        return draft.assuming(f"The {role} is taken to be {listed(names)}.", {"fields": {role: names}}, confirms=True)
    return draft


def _numbered_pair(draft: Draft) -> Draft | None:
    """Take `obs` and `obs2`, or `s1` and `s2` if their values show it, as an observation and the next one."""
    found = {name: a for name in draft.unassigned if (a := alias(name)) and a.role == "observation" and a.tier < LIKELY}
    best = min((meaning.tier for meaning in found.values()), default=0)
    names = sorted((name for name in found if found[name].tier == best), key=lambda name: found[name].number or -1)
    if len(names) != 2 or found[names[1]].number is None or len({split_number(name)[0] for name in names}) > 1:
        return None
    now, following = (draft.unassigned[name].column for name in names)
    by_name = found[names[0]].number is None and now.shape == following.shape
    if not by_name and link_share(head(now), head(following)) <= LINKED:
        return None
    text = f"{names[1]} is taken to be the observation after {names[0]}."
    undo = {"fields": {_PAIR[0]: names, _PAIR[1]: None}}
    return draft.changed(dict(zip(_PAIR, names, strict=True))).assuming(text, undo)


def _qualified_set(draft: Draft) -> Draft:
    """Assign roles from names with a shared qualifier, such as train_obs. Of several sets, use the user's or ask."""
    sets = qualified_sets(dict.fromkeys(field.path[0] for field in draft.table.fields.values()))
    given = set(chain.from_iterable(draft.options.fields.values()))
    if len(sets) > 1 and all("reward" in one for one in sets):  # else they may be parts: obs_x, action_x
        if not given:
            names = [one["observation"] for one in sets]
            message = f"There are several sets of steps: {listed(names)}. Name one as the observation in `fields`."
            raise UnmappedError(message, field_choices("observation", names))
        sets = [one for one in sets if given & set(one.values())]
    found = {role: name for role, name in sets[0].items() if draft.can_assign(role)} if len(sets) == 1 else {}
    text = f"The steps are taken to be in {listed(found.values())}."
    return draft.changed(found).assuming(text, {"fields": found}, confirms=True) if found else draft


def _timed_pair(draft: Draft) -> Draft:
    """Take names that differ by a word of time, such as `prev_state` and `state`, as the observation and the next."""
    timed: dict[str, dict[int, str]] = {}
    for name in dict.fromkeys(field.path[0] for field in draft.unassigned.values()) if draft.can_assign(*_PAIR) else ():
        parts = words(_EARLIER.sub(" prev ", _LATER.sub(" next ", name)))
        time = sum(_TIMES.get(word, 0) for word in parts)
        timed.setdefault("_".join(word for word in parts if word not in _TIMES), {})[(time > 0) - (time < 0)] = name
    stems = [stem for stem, names in timed.items() if stem and len(names) > 1]
    stems = (
        sorted((stem for stem in stems if getattr(alias(stem), "role", "") == "observation"), key=natural_key)
        or [stem for stem in stems if role_of(stem) == "observation"]
        or [stem for stem in stems if 1 in timed[stem] and not role_of(stem) and not has_describing_word(words(stem))]
    )
    now, following = ([timed[stem][sorted(timed[stem])[at]] for stem in stems] for at in (-2, -1))
    others = set(chain.from_iterable(map(dict.values, timed.values()))) - {*now, *following}
    if not stems or any(role_of(name) in _PAIR and getattr(alias(name), "tier", 0) < LIKELY for name in others):
        return draft
    if all(role_of(name) == role for role, names in zip(_PAIR, (now, following), strict=True) for name in names):
        return draft  # `_by_name` recognises these names without an assumption
    pair = {"fields": dict(zip(_PAIR, (now, following), strict=True))}
    first, second = (select(draft.table, names).first.column for names in (now, following))
    if first.shape != second.shape:
        return draft
    # As an input for the policy, `prev_obs` begins with filler, or stands beside `prev_action`.
    is_filler = first.dtype.kind == "f" and (
        not np.nan_to_num(first[:1]).any() or np.array_equal(first[:1], second[:1])
    )
    has_history = any(role_of(stem) in ("action", "reward") and -1 in names for stem, names in timed.items())
    if 1 not in timed[stems[0]] and (is_filler or has_history):
        text = f"{listed(now)} is kept as an extra, not as the observation before {listed(following)}."
        return draft.assuming(text, pair)
    text = f"The observation is taken to be {listed(now)}, and the next one {listed(following)}."
    return draft.changed(pair["fields"]).assuming(text, {"fields": {_PAIR[0]: following, _PAIR[1]: None}})


def _only_vector(draft: Draft) -> Draft:
    """Take the other numbers as the observation, if they are one array or one series such as x1, x2..."""
    free = [name for name, field in draft.unassigned.items() if field.column.is_numeric and not prefix_alias(name)]
    free = [name for name in free if name != "index_id"]
    stems = {tuple(word for word in words(name) if not word.isdecimal()) for name in free}
    if (
        len(stems) != 1
        or (len(free) == 1 and _is_one_number(draft, free))
        or has_describing_word(stem := stems.pop())
        or not stem
    ):
        return draft
    found = {"observation": sorted(free, key=natural_key)}
    text = f"The observation is taken to be {listed(found['observation'])}, as nothing else remains."
    return draft.changed(found).assuming(text, {"fields": found}, confirms=True)


def _suits_role(draft: Draft, role: str, name: str) -> bool:
    """Tell whether a field's dtype and first values suit the role that its name suggests."""
    column = draft.unassigned[name].column
    if role in ("episode", "env"):
        return column.dtype != bool
    if role == "step":
        return column.is_numeric and are_counts((sample := head(column))[sample == sample])
    if len(column) < len(draft.column("observation")) - 1 and role not in ("done", "first"):
        return is_flag(head(column))  # as a `timeout` in seconds beside each episode
    is_listing = role in ("done", "first") and column.ndim == 1 and column.is_numeric
    is_short = 2 * len(column) < len(draft.column("observation"))
    return tier_of(name) == 0 or is_flag(head(column)) or (is_listing and is_short)


def _are_equal_rivals(draft: Draft, names: list[str]) -> bool:
    """Tell whether the first two names are trusted equally but hold different values."""
    if len(names) < 2 or tier_of(names[0]) != tier_of(names[1]):
        return False
    first, second = (draft.unassigned[name].column for name in names[:2])
    return len(first) == len(second) and not np.array_equal(first[:].ravel(), second[:].ravel())


def _which_one(role: str, names: list[str]) -> UnmappedError:
    message = f"Both {names[0]} and {names[1]} could be the {role.replace('_', ' ')}. Choose one with `fields`."
    return UnmappedError(message, field_choices(role, names))


def _used(draft: Draft, names: Iterable[str]) -> tuple[str, ...]:
    """List the fields that these names select, or none if they cannot be resolved."""
    try:
        return select(draft.table, tuple(names)).used
    except InspectorError:
        return ()


def _count_values(draft: Draft, names: Iterable[str]) -> int:
    """Count the rows of a field, or the cells if it lies on the same two leading axes as the observation."""
    if not (used := _used(draft, names)):
        return 0
    shape = draft.table.fields[used[0]].column.shape
    observed = draft.column("observation").shape if draft.has("observation") else ()
    return shape[0] * (shape[1] if len(shape) == 2 < len(observed) and observed[1] - shape[1] in (0, 1) else 1)


def _is_one_number(draft: Draft, names: Iterable[str]) -> bool:
    columns = [draft.table.fields[name].column for name in _used(draft, names)]
    return len(columns) == 1 and columns[0].is_numeric and is_scalar(columns[0])


def _is_within(name: str, group: str) -> bool:
    name, group = ".".join(levels(name)), ".".join(levels(group))
    return name.startswith(group) and not name[len(group) : len(group) + 1].isalpha()
