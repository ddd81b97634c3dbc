"""Roles from what the user, the producer and the names say, in that order. What is left over becomes extras."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from inspector.core.column import Column
from inspector.core.display import listed
from inspector.core.errors import InspectorError, MappingError
from inspector.core.nested import leaves
from inspector.formats.gathering.fields import DESCRIPTIVE, PACKED
from inspector.formats.gathering.leaves import Fields, first_of
from inspector.formats.roles.matching import match_names
from inspector.formats.roles.names import role_of, segments, words
from inspector.formats.roles.picking import Entry, Pick, list_entries, nameable, pick
from inspector.formats.roles.twins import keyed_like, twin_of
from inspector.loader.errors import UnmappedError
from inspector.loader.options import ROLES

ALL_ROLES = (*ROLES, "not_terminated")
Stated = Mapping[str, str | Sequence[str] | None]
_INVERSES = {"done": "not_done", "not_done": "done", "terminated": "not_terminated"}


@dataclass
class Roles:
    picks: dict[str, Pick]
    stated: frozenset[str]  # the roles that the user or the producer gave, as opposed to those found by name
    entries: list[Entry]

    def __contains__(self, role: str) -> bool:
        return role in self.picks

    def name(self, role: str) -> str:
        """For messages."""
        names = listed(self.picks[role].names)
        return f"field {names}" if names.isdecimal() else names

    def first_leaf(self, role: str) -> Column:
        return first_of(self.picks[role].value)

    def numbers(self) -> list[Column]:
        """The numeric arrays that make up a step, the cheapest to read first."""
        roles = [role for role in ("reward", "action", "observation", "next_observation") if role in self]
        return [column for role in roles for _, column in leaves(self.picks[role].value) if column.is_numeric]

    def names(self) -> dict[str, tuple[str, ...]]:
        return {role: self.picks[role].names for role in ROLES if role in self and self.picks[role].names}

    def left_over(self) -> list[Entry]:
        used = {name for one in self.picks.values() for name in one.used}
        return [
            entry
            for entry in self.entries
            if entry.name not in used and entry.name != PACKED and entry.path[0].lower() not in DESCRIPTIVE
        ]


@contextmanager
def finding_roles(fields: Fields, ignore: Sequence[str] = ()) -> Iterator[Roles]:
    """Roles with none assigned yet. A failure inside says what had been recognised by then."""
    ignored = [segments(name) for name in ignore]
    entries = [e for e in list_entries(fields) if not any(e.levels[: len(name)] == name for name in ignored)]
    roles = Roles({}, frozenset(), entries)
    try:
        yield roles
    except MappingError as error:
        unmapped = error if isinstance(error, UnmappedError) else UnmappedError(str(error))
        unmapped.names, unmapped.recognised = nameable(entries), roles.names()
        raise unmapped from None


def assign(roles: Roles, fields: Fields, by_user: Stated, by_producer: Stated, notes: list[str]) -> None:
    """Fill `roles.picks`. A field that the user gives one role loses any other, and so does its inverse."""
    everything = list(list_entries(fields))
    for role, names in by_user.items():
        if names:
            roles.picks[role] = pick(role, _as_names(names), everything)
    closed = {*by_user, *(_INVERSES[role] for role in by_user if role in _INVERSES)}
    if by_user.get("observation") and "next_observation" not in by_user:
        closed |= _follow_observation(roles, by_producer, everything, notes)
    taken = {name for one in roles.picks.values() for name in one.used}
    for role, names in by_producer.items():
        if names and role not in closed:
            one = pick(role, _as_names(names), everything)
            if taken.isdisjoint(one.used):
                roles.picks[role] = one
    roles.stated = frozenset(roles.picks)
    closed |= {*by_producer, *(_INVERSES[role] for role in by_producer if role in _INVERSES and by_producer[role])}
    roles.picks |= match_names(roles.left_over(), [role for role in ALL_ROLES if role not in closed], notes)
    if "observation" in roles and "next_observation" in roles:
        roles.picks["next_observation"] = keyed_like(roles.picks["observation"], roles.picks["next_observation"])


def _follow_observation(roles: Roles, by_producer: Stated, everything: list[Entry], notes: list[str]) -> set[str]:
    """The usual next observation follows the usual observation, not another. Returns the role if that settles it."""
    pair = ("observation", "next_observation")
    try:
        usual = {role: one.names for role, one in match_names(roles.entries, pair, []).items()}
    except InspectorError:  # which is why the user chose
        usual = {}
    usual |= {role: tuple(_as_names(by_producer[role] or ())) for role in pair if role in by_producer}
    now, following = (usual.get(role, ()) for role in pair)
    chosen = roles.picks["observation"].names
    if chosen == now:
        return set()
    twin = twin_of(chosen, (now[0], following[0]) if len(now) == len(following) == 1 else None, everything)
    if twin is not None:
        roles.picks["next_observation"] = twin
    elif now and following:
        notes.append(
            f"{listed(following)} follows {listed(now)}, not the observation chosen, so it is not used as the next "
            "observation. To use it, name it in `fields`."
        )
    else:
        return set()
    return {"next_observation"}


def require_steps(roles: Roles) -> None:
    for role in ("observation", "action"):
        if role not in roles:
            free = roles.left_over()
            if not free:
                held = f"only {listed((entry.name for entry in roles.entries), 20)}" if roles.entries else "no arrays"
                raise UnmappedError(
                    f"A step needs an {role}, but it holds {held}. If one of these is the {role}, name it in "
                    "`fields`. If that is in another file, open the folder that holds both."
                )
            offers: list[Any] = [entry.name for entry in free if role in map(role_of, words(entry.name))][:8]
            if role == "observation" and "action" in roles:
                offers.append([e.name for e in free if isinstance(e.leaf, Column) and e.leaf.is_numeric])
            raise UnmappedError(
                f"No field is named as the {role}. Its other fields are {listed((e.name for e in free), 20)}. "
                f"Name the {role} in `fields`.",
                [{"fields": {role: names}} for names in offers if names],
            )


def single_reward(roles: Roles) -> None:
    """A group of one number is that number. Several are never summed."""
    if "reward" in roles and isinstance(value := roles.picks["reward"].value, dict):
        one = roles.picks["reward"]
        if len(one.used) > 1:
            raise UnmappedError(
                f"The reward has several components: {listed(one.used)}. Choose one with `fields`.",
                [{"fields": {"reward": name}} for name in one.used[:8]],
            )
        roles.picks["reward"] = one._replace(value=first_of(value))


def _as_names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
