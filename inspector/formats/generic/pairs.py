"""An observation and the next one, from names that differ by a mark of time: `prev_state` and `state`, `fen` and
`next_fen`, `state_before` and `state_after`."""

import re
from collections.abc import Sequence

import numpy as np

from inspector.containers.folders import natural_key
from inspector.core.display import listed
from inspector.core.errors import InspectorError
from inspector.formats.gathering.leaves import first_of
from inspector.formats.roles.matching import match_names
from inspector.formats.roles.names import is_about, is_loose, reading, role_of, words
from inspector.formats.roles.picking import Entry, Pick, pick

_ROLES = ("observation", "next_observation")
_TIMES = {
    **dict.fromkeys(("prev", "previous", "last", "old", "before", "pre", "prior", "from"), -1),
    **dict.fromkeys(("cur", "curr", "current", "t"), 0),
    **dict.fromkeys(("next", "nxt", "new", "after", "post", "to", "prime", "resulting", "successor"), 1),
}
_LATER = re.compile(r"(?<![a-z])t(?: ?\+ ?|p|)1(?!\d)|'|(?<=\w)_$", re.IGNORECASE)  # s_t+1, s_tp1, s', s_
_EARLIER = re.compile(r"(?<![a-z])t(?: ?- ?|m)1(?!\d)", re.IGNORECASE)


def paired_names(entries: Sequence[Entry], notes: list[str]) -> dict[str, list[str]]:
    """The names for both roles, where such a pair says more than each name does alone. Otherwise nothing."""
    timed: dict[str, dict[int, str]] = {}
    for name in dict.fromkeys(entry.path[0] for entry in entries):
        stem, time = _stem_and_time(name)
        timed.setdefault(stem, {})[time] = name
    stems = _observed(timed)
    now, following = ([timed[stem][sorted(timed[stem])[at]] for stem in stems] for at in (-2, -1))
    named = {name for names in timed.values() for name in names.values() if role_of(name) in _ROLES}
    if not stems or not all(map(is_loose, named - {*now, *following})):
        return {}
    usual = _usual(entries)
    if [_groups(usual.get(role), entries) for role in _ROLES] == [set(now), set(following)]:
        return {}
    if 1 not in timed[stems[0]] and _is_history(now, following, timed, entries):
        notes.append(
            f"{listed(now)} is kept as an extra. If the action was chosen on it, name it as observation and "
            f"{listed(following)} as next_observation in `fields`."
        )
        return {}
    notes.append(
        f"The observation is taken to be {listed(now)}, and the next one {listed(following)}. Choose others with "
        "`fields`."
    )
    return dict(zip(_ROLES, (now, following), strict=True))


def _stem_and_time(name: str) -> tuple[str, int]:
    parts = words(_EARLIER.sub(" prev ", _LATER.sub(" next ", name)))
    return "_".join(word for word in parts if word not in _TIMES), int(np.sign(sum(_TIMES.get(w, 0) for w in parts)))


def _observed(timed: dict[str, dict[int, str]]) -> list[str]:
    """Of the stems that occur at two times, those that are named most like an observation."""
    stems = [stem for stem, names in timed.items() if stem and len(names) > 1]
    whole = [stem for stem in stems if (read := reading(stem)) and read.role == "observation"]
    if whole:
        return sorted(whole, key=natural_key)
    parts = [stem for stem in stems if role_of(stem) == "observation"]
    return parts or [stem for stem in stems if 1 in timed[stem] and not role_of(stem) and not is_about(words(stem))]


def _usual(entries: Sequence[Entry]) -> dict[str, Pick]:
    try:
        return match_names(entries, _ROLES, [])
    except InspectorError:
        return {}


def _groups(one: Pick | None, entries: Sequence[Entry]) -> set[str]:
    used = set(one.used if one else ())
    return {entry.path[0] for entry in entries if entry.name in used}


def _is_history(before: list[str], now: list[str], timed: dict[str, dict[int, str]], entries: Sequence[Entry]) -> bool:
    """Whether `prev_obs` only repeats the row before, as an input for the policy. Then it begins with filler."""
    if any(role_of(stem) in ("action", "reward") and -1 in names for stem, names in timed.items()):
        return True
    try:
        first, second = (first_of(pick("observation", names, entries).value)[:1] for names in (before, now))
    except InspectorError:
        return True
    if first.dtype.kind != "f":  # a grid world may well begin at 0, and stay there
        return False
    return not np.nan_to_num(first).any() or np.array_equal(first, second)
