"""Which fields are the observation, the action, the reward and the plainly named marks."""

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
    head_alias,
    is_about,
    is_unnamed,
    part_role,
    qualified_sets,
    role_of,
    tier_of,
)
from inspector.loader.build.frame import are_counts, has_episode_rewards
from inspector.loader.errors import UnmappedError, field_choices
from inspector.loader.fields import is_flag, levels, role_selection, select, split_number, words
from inspector.loader.infer.draft import Draft, unused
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
    """Read cells such as 007, or 0.5 beside 0.50, as numbers in the roles that need numbers. Ids stay as typed."""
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
        if draft.is_open(role):
            draft = _by_name(draft, role)
    fields = draft.table.fields.values()
    names = {field.path[0] for field in [field for field in fields if field.offsets is not None] or fields}
    if names and (names == {PACKED} or all(map(is_unnamed, names)) or (len(names) == 1 and not draft.layout.fields)):
        draft = map_by_values(draft)
    if draft.is_open("observation") and draft.has("action") and draft.has("reward"):
        draft = _only_vector(draft)
    return draft


def name_marks(draft: Draft) -> Draft:
    """Give the flags, ids and counters that are plainly named their roles."""
    for role in (*FLAG_ROLES, "episode", "step", "env"):
        rivals = {"done": ("not_done",), "not_done": ("done",)}.get(role, ())
        names = [n for n in draft.named(role, highest=LIKELY - 1) if _can_play(draft, role, n)]
        if names and draft.is_open(role) and draft.options.fields.keys().isdisjoint(rivals):
            names.sort(key=lambda name: -len(draft.spare[name].column))  # a flag for each step says more than one
            if role in FLAG_ROLES and _are_equal_rivals(draft, names):
                raise _which_one(role, names[:2])
            draft = draft.changed({role: names[0]})
    if draft.is_open("terminated") and (names := draft.named("not_terminated")):
        draft = draft.changed({"terminated": f"{names[0]}==0"})
    return draft


def vet_marks(draft: Draft) -> Draft:
    """Take back the roles that only a name suggested, where the field turns out not to fit the steps."""
    frame, guessed = draft.steps.frame, draft.layout.fields.keys() - draft.options.fields.keys()
    unfit = {role for role in guessed & {*FLAG_ROLES, "episode", "step", "env"} if role != draft.steps.listed}
    unfit = {role for role in unfit if (c := frame.fit(draft.field(role))) is None or not is_scalar(c)}
    # Flags that are stored once for each episode count, unless none is ever set, like a trainer's own `done`.
    once = {role for role in unfit & set(END_ROLES) if frame.fit_per_episode(draft.field(role)) is not None}
    if any(np.any(draft.column(role)[:] == (role != "not_done")) for role in once):
        unfit -= once
    # A fault in a plainly named flag is reported, not passed over.
    unfit -= {r for r in unfit - once if r in END_ROLES and tier_of(draft.layout.fields[r][0]) == 0}
    return draft.changed(dict.fromkeys(unfit)) if unfit else draft


def tidy_rows(draft: Draft) -> Draft:
    """Undo the shapes that a writer's tools impose: MATLAB's (d, N), and a batch axis of 1."""
    rewards = draft.field("reward") if draft.has("reward") else None
    n = len(rewards.column) if rewards and is_scalar(rewards.column) and rewards.offsets is None else 0
    fields, turned = dict(draft.table.fields), dict[str, tuple[str, ...]]()
    for role in (role for role in VALUE_ROLES[:3] if draft.has(role)):
        for name in role_selection(draft.layout, role).used:
            column = fields[name].column if name in fields else None
            if (
                column
                and column.row_shape[:-1] in ((), (1,))
                and 2 * len(column) < n
                and column.shape[-1] - n in (0, 1)
            ):
                fields[name] = fields[name].holding(ArrayColumn(column[:].reshape(len(column), -1).T.copy()))
                turned |= {} if role in draft.options.fields else {role: draft.layout.fields[role]}
            elif column and len(column.row_shape) in (2, 4) and column.row_shape[0] == 1:  # (1, H, W) is an image
                inner = reshaped(getattr(column, "filled", column), column.row_shape[1:])
                is_nullable = isinstance(column, NullableColumn)
                fields[name] = fields[name].holding(NullableColumn(inner, column.missing) if is_nullable else inner)  # type: ignore[attr-defined]
    if fields != draft.table.fields:
        draft = draft.changed(table=replace(draft.table, fields=fields))
    if turned:
        names = listed(chain.from_iterable(turned.values()))
        draft = draft.assuming(f"In {names}, the columns are taken as the steps.", {"fields": turned}, confirms=True)
    return draft


def choose_step_reward(draft: Draft) -> Draft:
    """Prefer a step's own reward to its running total, and say where a whole episode has one reward."""
    if not draft.has("reward") or "reward" in draft.options.fields:
        return draft
    name, column = draft.name("reward"), draft.column("reward")
    if has_episode_rewards(draft.layout):
        return draft.assuming(f"{name} has one value for each episode, which lands on its last step.", unused("reward"))
    for rival in draft.named("reward") if column.is_numeric and column.ndim == 1 else ():
        if (other := draft.spare[rival].column).is_numeric and other.shape == column.shape:
            totals, steps = head(column).astype(float), head(other).astype(float)
            adds_up = np.isclose(np.diff(totals), steps[1:], atol=1e-6)[steps[1:] != 0]
            if len(adds_up) and adds_up.mean() > LINKED > np.isclose(totals, steps).mean():
                notes = [note for note in draft.layout.assumptions if not note.startswith("The reward is taken")]
                text = f"The reward is taken to be {rival}, because {name} is its running total."
                return draft.changed({"reward": rival}, assumptions=notes).assuming(text, {"fields": {"reward": name}})
    return draft


def note_missing_roles(draft: Draft) -> Draft:
    """Say which roles no field has, and which fields are kept as text."""
    for role, stems in (("action", ("act", "cmd", "command", "control")), ("reward", ("rew", "score", "cost"))):
        if draft.is_open(role):
            likely = [name for name in draft.spare if any(word.startswith(stems) for word in words(name))]
            hint = f"If it is one of {listed(likely)}" if likely else "If the source holds them"
            text = f"No field is named as the {role}, so there are no {role}s. {hint}, name it in `fields`."
            draft = draft.assuming(text, unused(role), confirms=True)
    for role in ("observation", "action"):
        used = role_selection(draft.layout, role).used if draft.has(role) and role not in draft.options.fields else ()
        for name in (name for name in used if hasattr(draft.table.fields[name].column, "reason")):
            text = f"{name} is kept as text, because {draft.table.fields[name].column.reason}."  # type: ignore[attr-defined]
            draft = draft.assuming(text, {"fields": {role: draft.layout.fields[role]}}, confirms=True)
    return draft


def follow_observation(draft: Draft, usual: tuple[tuple[str, ...], ...]) -> Draft:
    """Give an observation that the user chose its own next one: `next_x` for `x`, `next_obs.arm` for `obs.arm`."""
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
    return draft.assuming(text, unused("next_observation"), confirms=True)


def require_observation(draft: Draft) -> Draft:
    if draft.has("observation"):
        return draft
    numeric = [name for name, field in draft.spare.items() if field.column.is_numeric and not role_of(name)]
    choices = field_choices("observation", [name for name in draft.spare if "observation" in map(role_of, words(name))])
    if numeric and draft.has("action"):
        choices.append((f"The observation is {listed(numeric)}", {"fields": {"observation": numeric}}))
    held = f"Its other fields are {listed(draft.spare, 20)}" if draft.spare else "It holds no other arrays"
    raise UnmappedError(
        f"No field is named as the observation. {held}. Name the observation in `fields`. If it is in another file, "
        "open the folder that holds both.",
        choices,
    )


def _usual_pair(draft: Draft) -> tuple[tuple[str, ...], ...]:
    """Name the observation and next observation that there would be, had the user not chosen."""
    try:
        blank = Draft(replace(draft.layout, fields={}), replace(draft.options, fields={}))
        found = _by_name(blank, "observation") if "observation" in draft.options.fields else blank
        found = _by_name(found, _PAIR[1]) if found is not blank and found.is_open(_PAIR[1]) else found
    except InspectorError:  # which is why the user chose
        return (), ()
    return tuple(found.layout.fields.get(role, ()) for role in _PAIR)


def _candidates(draft: Draft, role: str) -> list[tuple[int, tuple[str, ...]]]:
    """List the fields, groups and numbered series that are named for a role, with their tiers, the best first."""
    groups: dict[tuple[int, bool, str], dict[str, int]] = {}
    for name in (*draft.spare, *draft.table.unreadable):
        if (found := head_alias(name)) and found[1].role == role:
            top, meaning = found
            stem = top if meaning.number is None else "_".join(split_number(top)[0])
            groups.setdefault((meaning.tier, meaning.number is not None, stem), {})[top] = meaning.number or 0
    whole = {tier for tier, is_series, _ in groups if not is_series}
    candidates: list[tuple[int, tuple[str, ...]]] = []
    for (tier, is_series, stem), tops in sorted(groups.items(), key=lambda item: item[0][0]):
        if not is_series:
            candidates.append((tier, (stem,)))
        elif tier not in whole:  # beside a plain `reward`, `reward_0` is one of its terms
            is_short = stem not in draft.table.fields and set(_used(draft, [stem])) == set(tops)
            candidates.append((tier, (stem,) if is_short else tuple(sorted(tops, key=tops.__getitem__))))
    return candidates


def _by_name(draft: Draft, role: str) -> Draft:
    candidates = _candidates(draft, role)
    if role == "observation":  # a `frame` that is one number counts frames
        candidates = [(tier, names) for tier, names in candidates if tier < LIKELY or not _is_one_number(draft, names)]
        if draft.is_open(_PAIR[1]) and not _candidates(draft, _PAIR[1]) and (pair := _numbered_pair(draft)):
            return pair
    if role == "reward":  # beside a reward for each step, another one is the episode's total
        sizes = [_count_values(draft, names) for _, names in candidates]
        candidates = [one for one, size in zip(candidates, sizes, strict=True) if 2 * size > max(sizes)] or candidates
    parts = [name for name in draft.spare if part_role(name) == role and not head_alias(name)]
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
    found = {name: a for name in draft.spare if (a := alias(name)) and a.role == "observation" and a.tier < LIKELY}
    best = min((meaning.tier for meaning in found.values()), default=0)
    names = sorted((name for name in found if found[name].tier == best), key=lambda name: found[name].number or -1)
    if len(names) != 2 or found[names[1]].number is None or len({split_number(name)[0] for name in names}) > 1:
        return None
    now, following = (draft.spare[name].column for name in names)
    by_name = found[names[0]].number is None and now.shape == following.shape
    if not by_name and link_share(head(now), head(following)) <= LINKED:
        return None
    text = f"{names[1]} is taken to be the observation after {names[0]}."
    return draft.changed(dict(zip(_PAIR, names, strict=True))).assuming(
        text, {"fields": {_PAIR[0]: names, _PAIR[1]: None}}
    )


def _qualified_set(draft: Draft) -> Draft:
    """Pass over a word that all names share. Of several sets, take the one that the user has named a field of."""
    sets = qualified_sets(dict.fromkeys(field.path[0] for field in draft.table.fields.values()))
    given = set(chain.from_iterable(draft.options.fields.values()))
    if len(sets) > 1 and all("reward" in one for one in sets):  # without, they may be parts: obs_x, obs_y, action_x
        if not given:
            names = [one["observation"] for one in sets]
            message = f"It holds several sets of steps: {listed(names)}. Name one as the observation in `fields`."
            raise UnmappedError(message, field_choices("observation", names))
        sets = [one for one in sets if given & set(one.values())]
    found = {role: name for role, name in sets[0].items() if draft.is_open(role)} if len(sets) == 1 else {}
    text = f"The steps are taken to be in {listed(found.values())}."
    return draft.changed(found).assuming(text, {"fields": found}, confirms=True) if found else draft


def _timed_pair(draft: Draft) -> Draft:
    """Take names that differ by a mark of time, as `prev_state` and `state` or `fen` and `next_fen`, as a pair."""
    timed: dict[str, dict[int, str]] = {}
    for name in dict.fromkeys(field.path[0] for field in draft.spare.values()) if draft.is_open(*_PAIR) else ():
        parts = words(_EARLIER.sub(" prev ", _LATER.sub(" next ", name)))
        time = sum(_TIMES.get(word, 0) for word in parts)
        timed.setdefault("_".join(word for word in parts if word not in _TIMES), {})[(time > 0) - (time < 0)] = name
    stems = [stem for stem, names in timed.items() if stem and len(names) > 1]
    stems = (
        sorted((stem for stem in stems if getattr(alias(stem), "role", "") == "observation"), key=natural_key)
        or [stem for stem in stems if role_of(stem) == "observation"]
        or [stem for stem in stems if 1 in timed[stem] and not role_of(stem) and not is_about(words(stem))]
    )
    now, following = ([timed[stem][sorted(timed[stem])[at]] for stem in stems] for at in (-2, -1))
    others = set(chain.from_iterable(map(dict.values, timed.values()))) - {*now, *following}
    if not stems or any(role_of(name) in _PAIR and getattr(alias(name), "tier", 0) < LIKELY for name in others):
        return draft
    if all(role_of(name) == role for role, names in zip(_PAIR, (now, following), strict=True) for name in names):
        return draft  # each name says so alone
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
        return draft.assuming(
            f"{listed(now)} is kept as an extra, not as the observation before {listed(following)}.", pair
        )
    text = f"The observation is taken to be {listed(now)}, and the next one {listed(following)}."
    return draft.changed(pair["fields"]).assuming(text, {"fields": {_PAIR[0]: following, _PAIR[1]: None}})


def _only_vector(draft: Draft) -> Draft:
    """Take the other numbers as the observation, if they are one array or one series such as x1, x2..."""
    free = [name for name, field in draft.spare.items() if field.column.is_numeric and not head_alias(name)]
    free = [name for name in free if name != "index_id"]
    stems = {tuple(word for word in words(name) if not word.isdecimal()) for name in free}
    if len(stems) != 1 or (len(free) == 1 and _is_one_number(draft, free)) or is_about(stem := stems.pop()) or not stem:
        return draft
    found = {"observation": sorted(free, key=natural_key)}
    text = f"The observation is taken to be {listed(found['observation'])}, as nothing else remains."
    return draft.changed(found).assuming(text, {"fields": found}, confirms=True)


def _can_play(draft: Draft, role: str, name: str) -> bool:
    column = draft.spare[name].column
    if role in ("episode", "env"):
        return column.dtype != bool
    if role == "step":
        return column.is_numeric and are_counts((sample := head(column))[sample == sample])
    if len(column) < len(draft.column("observation")) - 1 and role not in ("done", "first"):
        return is_flag(head(column))  # as a `timeout` in seconds beside each episode
    is_listing = role in ("done", "first") and column.ndim == 1 and column.is_numeric
    return (
        tier_of(name) == 0
        or is_flag(head(column))
        or (is_listing and 2 * len(column) < len(draft.column("observation")))
    )


def _are_equal_rivals(draft: Draft, names: list[str]) -> bool:
    if len(names) < 2 or tier_of(names[0]) != tier_of(names[1]):
        return False
    first, second = (draft.spare[name].column for name in names[:2])
    return len(first) == len(second) and not np.array_equal(first[:].ravel(), second[:].ravel())


def _which_one(role: str, names: list[str]) -> UnmappedError:
    message = f"Both {names[0]} and {names[1]} could be the {role.replace('_', ' ')}. Choose one with `fields`."
    return UnmappedError(message, field_choices(role, names))


def _used(draft: Draft, names: Iterable[str]) -> tuple[str, ...]:
    try:
        return select(draft.table, tuple(names)).used
    except InspectorError:
        return ()


def _count_values(draft: Draft, names: Iterable[str]) -> int:
    """Count the rows of a field, or the cells if it lies on the same two leading axes as the observation."""
    if not (used := _used(draft, names)):
        return 0
    shape, observed = (
        draft.table.fields[used[0]].column.shape,
        draft.column("observation").shape if draft.has("observation") else (),
    )
    return shape[0] * (shape[1] if len(shape) == 2 < len(observed) and observed[1] - shape[1] in (0, 1) else 1)


def _is_one_number(draft: Draft, names: Iterable[str]) -> bool:
    columns = [draft.table.fields[name].column for name in _used(draft, names)]
    return len(columns) == 1 and columns[0].is_numeric and is_scalar(columns[0])


def _is_within(name: str, group: str) -> bool:
    name, group = ".".join(levels(name)), ".".join(levels(group))
    return name.startswith(group) and not name[len(group) : len(group) + 1].isalpha()
