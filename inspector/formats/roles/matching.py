"""The fields that ordinary names give each role."""

from collections.abc import Sequence
from typing import NamedTuple

from inspector.core.column import Column
from inspector.formats.gathering.leaves import Episodic, first_of, is_scalar
from inspector.formats.roles.links import LINKED, head, link_share
from inspector.formats.roles.names import FLAG_ROLES, LOOSE_TIER, Reading, part_of, reading, words
from inspector.formats.roles.picking import Entry, Part, Pick, combine, part_below
from inspector.loader.errors import UnmappedError

_VALUES = ("observation", "next_observation", "action", "reward")


class _Match(NamedTuple):
    """Entries that one spelling gives a role: a field, a group, or numbered columns."""

    role: str
    tier: int
    name: str
    parts: list[Part]

    @property
    def is_whole(self) -> bool:
        return len(self.parts) == 1 and self.parts[0].number is None and not self.parts[0].keys

    @property
    def is_lone_column(self) -> bool:
        """As `done_0`, which is what a table makes of an array of shape (N, 1)."""
        return len(self.parts) == 1 and self.parts[0].number == 0 and not self.parts[0].keys


def match_names(entries: Sequence[Entry], wanted: Sequence[str], notes: list[str]) -> dict[str, Pick]:
    matches = _split_numbered_pair(_matches(entries), notes if "next_observation" in wanted else [])
    picks: dict[str, Pick] = {}
    for role in wanted:
        rivals = sorted((match for match in matches if match.role == role), key=lambda match: match.tier)
        # A plain `reward` beside `reward_0` and `reward.forward` is the whole, and those are its terms.
        wholes = {match.tier for match in rivals if match.is_whole}
        rivals = [match for match in rivals if match.is_whole or match.tier not in wholes or _is_rival_group(match)]
        if role not in _VALUES:  # one value a step, so a group or a numbered series is something else
            rivals = [match for match in rivals if match.is_whole or (role in FLAG_ROLES and match.is_lone_column)]
            rivals = [match for match in rivals if role in FLAG_ROLES or isinstance(match.parts[0].entry.leaf, Column)]
        elif role == "observation":  # a `frame` that is one number counts frames
            rivals = [match for match in rivals if match.tier < LOOSE_TIER or not _is_one_number(match)]
        elif role == "reward":  # beside a reward for each cell of a grid of steps, another is a row's total
            rivals = [match for match in rivals if _is_on_grid(match, picks.get("observation"))] or rivals
        in_parts = role in _VALUES and (not rivals or rivals[0].tier >= LOOSE_TIER)
        parts = _named_parts(role, entries) if in_parts else []
        if parts:
            picks[role] = combine(parts, "", as_vector=True)
            if role != "next_observation":
                notes.append(f"The {role} is taken to be {', '.join(picks[role].used)}. Choose others with `fields`.")
        elif rivals:
            picks[role] = _best(role, rivals, notes)
    return picks


def _is_one_number(match: _Match) -> bool:
    leaf = match.parts[0].entry.leaf
    return match.is_whole and isinstance(leaf, Column) and leaf.is_numeric and is_scalar(leaf)


def _is_on_grid(match: _Match, observation: Pick | None) -> bool:
    leaf = match.parts[0].entry.leaf
    if observation is None or not match.is_whole or not isinstance(leaf, Column) or leaf.ndim != 2:
        return False
    states = first_of(observation.value)
    return states.ndim > 2 and states.shape[1] - leaf.shape[1] in (0, 1) and leaf.shape[1] > 1


def _is_rival_group(match: _Match) -> bool:
    return match.role != "reward" and match.parts[0].number is None


def _best(role: str, rivals: list[_Match], notes: list[str]) -> Pick:
    # An episode's record may hold `rewards` for its steps, and their sum as `reward`.
    if role in _VALUES:
        rivals = [match for match in rivals if isinstance(match.parts[0].entry.leaf, Episodic)] or rivals
    best = rivals[0]
    if len(rivals) > 1 and rivals[1].tier == best.tier and role in (*_VALUES, *FLAG_ROLES):
        raise UnmappedError(
            f"Both {best.name} and {rivals[1].name} could be the {role.replace('_', ' ')}. Choose one with `fields`.",
            [{"fields": {role: rival.name}} for rival in rivals[:2] if role != "not_terminated"],
        )
    if role in ("observation", "action", "reward") and len(rivals) > 1:
        notes.append(f"The {role} is taken to be {best.name}, not {rivals[1].name}. Choose another with `fields`.")
    elif role in ("observation", "action") and best.tier >= LOOSE_TIER:
        notes.append(f"The {role} is taken to be {best.name}. Choose others with `fields`.")
    return combine(best.parts, best.name)


def _matches(entries: Sequence[Entry]) -> list[_Match]:
    found: dict[tuple[str, str, bool], _Match] = {}
    for entry in entries:
        n_levels, read = _head(entry)
        if read is None or (len(entry.levels) > n_levels and read.role not in _VALUES):
            continue
        name = ".".join(entry.levels[:n_levels])
        part = part_below(entry, n_levels, read.number)
        numbered = read.number is not None
        if numbered:
            name = _without_number(name, read)
        is_whole = not numbered and len(entry.levels) == n_levels
        match = _Match(read.role, read.tier, name, [])
        found.setdefault((read.role, name, is_whole), match).parts.append(part)
    return list(found.values())


def _head(entry: Entry) -> tuple[int, Reading | None]:
    """How many of the entry's levels name a role: two in `next.reward`, one in `observation.state`."""
    levels = entry.levels
    if len(levels) > 1 and (read := reading(levels[0])) and read.role in _VALUES:
        return 1, read
    for n_levels in (3, 2, 1):
        if len(levels) >= n_levels and (read := reading("_".join(levels[:n_levels]))):
            return n_levels, read
    return 0, None


def _without_number(name: str, read: Reading) -> str:
    return "_".join(word for word in words(name) if not (word.isdecimal() and int(word) == read.number))


def _split_numbered_pair(matches: list[_Match], notes: list[str]) -> list[_Match]:
    """`obs` and `obs2`, or `s1` and `s2`, are an observation and the next one where their values show it."""
    if any(match.role == "next_observation" for match in matches):
        return matches
    observations = [match for match in matches if match.role == "observation"]
    for stem in dict.fromkeys(tuple(words(match.name)) for match in observations):
        family = [match for match in observations if tuple(words(match.name)) == stem]
        parts = sorted((part for match in family for part in match.parts), key=lambda part: part.number or 0)
        if len(parts) != 2 or parts[1].number is None:
            continue
        now, following = (part.entry for part in parts)
        if not (isinstance(now.leaf, Column) and isinstance(following.leaf, Column)):
            continue
        by_name = parts[0].number is None and now.leaf.shape == following.leaf.shape
        if by_name or (now.leaf.is_numeric and link_share(head(now.leaf), head(following.leaf)) > LINKED):
            notes.append(f"{following.name} is taken to be the observation after {now.name}. If not, set `fields`.")
            pair = [
                _Match(role, family[0].tier, entry.name, [Part(entry)])
                for role, entry in (("observation", now), ("next_observation", following))
            ]
            return [match for match in matches if not any(match is member for member in family)] + pair
    return matches


def _named_parts(role: str, entries: Sequence[Entry]) -> list[Part]:
    """`obs_rgb` and `obs_state`, or `action_steer` and `action_throttle`."""
    named = ((entry, part_of(entry.name)) for entry in entries if isinstance(entry.leaf, Column))
    return [Part(entry, (part[1],)) for entry, part in named if part and part[0] == role]
