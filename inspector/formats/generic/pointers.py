"""The write pointer of a home-made ring buffer, from the numbers saved beside its arrays."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from inspector.core.column import Column
from inspector.formats.assembly.flags import any_end
from inspector.formats.assembly.rings import TELLING_BLANKS, is_unwritten, written_rows
from inspector.formats.gathering.fields import DESCRIPTIVE
from inspector.formats.gathering.leaves import in_memory, is_list, is_scalar, kind_of, opened
from inspector.formats.generic.recognising import by_stem
from inspector.formats.layout import Ring
from inspector.formats.roles.assigning import Roles
from inspector.formats.roles.links import LINKED, equal_rows, head, link_share
from inspector.formats.roles.names import words
from inspector.loader.errors import UnmappedError

_SPELLINGS = {
    "position": "ptr pointer writeposition writepos writeidx writeindex writeptr nextidx nextindex insertindex "
    "insertidx cursor top pos position idx index head write curridx curidx currentidx currentindex datapointer "
    "memptr memidx memindex memoryindex bufferptr bufferidx bufferindex bufferpos",
    "count": "memcntr memcounter memorycounter buffercounter addcount nadded numadded counter cntr count",
    "size": "currentsize cursize currsize realsize numinbuffer nentries numentries numstored filled size len length",
    "full": "full isfull bufferfull wrapped",
    "capacity": "maxsize capacity memsize memorysize buffersize maxlen maxlength maxbuffersize maxreplaybuffersize "
    "bufferlimit buffercapacity limit",
    "n_envs": "nenvs numenvs",
}
_KINDS = {word: kind for kind, spellings in _SPELLINGS.items() for word in spellings.split()}
# Alone, these may as well number the episode or give a position in space.
_VAGUE = frozenset({"pos", "position", "idx", "index", "head", "top", "count", "counter", "size", "len", "length"})
_CHEAP_BYTES = 2**23  # the last row of a compressed array costs as much as all of it
_STARTS = 64
_MOST_NAMES = 256  # a buffer or an agent has fewer attributes; more are a collection


class Number(NamedTuple):
    name: str
    value: int


def saved_numbers(holder: Any) -> dict[str, Number]:
    """By kind: position, count, size, full, capacity, n_envs."""
    if not isinstance(holder, Mapping):
        return {}
    found = {}
    for source in (getattr(holder, "attrs", {}), holder):
        named = {_spelling(name): name for name in source}
        for word in reversed([word for word in _KINDS if word in named]):
            if (value := _whole_number(source, named[word])) is not None:
                found[_KINDS[word]] = Number(named[word], value)
    return found


def holders_of(node: Any, parent: Any) -> list[Mapping[str, Any]]:
    """Where a buffer's numbers may be saved, the nearest first: beside its arrays, in its settings, or a level up."""
    if isinstance(node, Mapping) and kind_of(node) == "table":
        return [node]
    holders = [by_stem(node)] if isinstance(node, Mapping) else []
    if isinstance(parent, Mapping) and kind_of(parent) != "folder" and len(parent) <= _MOST_NAMES:
        holders.append(parent)
    elif is_list(parent) and len(parent) <= _MOST_NAMES:
        holders.append({f"item {position}": item for position, item in enumerate(parent)})
    settings = [opened(holder, name) for holder in holders for name in holder if name.lower() in DESCRIPTIVE]
    return [*holders, *(one for one in settings if isinstance(one, Mapping))]


def ring_numbers(holders: Sequence[Mapping[str, Any]]) -> dict[str, Number]:
    """The nearest holder's numbers, unless only another names a pointer plainly."""
    nearest, *others = [saved_numbers(holder) for holder in holders] or [{}]
    plain = (one for one in others if "position" in one and _spelling(one["position"].name) not in _VAGUE)
    return nearest if has_pointer(nearest) else next(plain, nearest)


def has_pointer(numbers: Mapping[str, Number], rows: int | None = None) -> bool:
    """Whether the names are a ring's: one that is plain, or a vague one in the right company."""
    names = {kind: _spelling(numbers[kind].name) for kind in ("position", "count", "size") if kind in numbers}
    has_capacity = "capacity" in numbers and rows in (None, numbers["capacity"].value)
    is_pair = len(names) > 1 and names.get("size") not in ("len", "length")  # an episode has an index and a length
    return any(has_capacity or is_pair or "full" in numbers or name not in _VAGUE for name in names.values())


def find_ring(numbers: Mapping[str, Number], roles: Roles, axis: int, grows: bool, notes: list[str]) -> Ring | None:
    """`grows` is for a list, whose rows are all written; arrays are allocated whole."""
    rows = roles.first_leaf("action").shape[axis]
    used = [numbers[kind] for kind in ("position", "count", "size", "full") if kind in numbers]
    if not rows or not used:
        return None
    if has_pointer(numbers, rows):
        ring = _list_ring(numbers, rows) if grows else _array_ring(numbers, roles, axis, rows)
    else:  # a vague name counts only where the rows from there on are blank
        at = used[0].value
        ring = Ring(at) if not grows and 0 < at < rows and is_unwritten(roles, axis, at, rows) else None
    if ring is None or (ring.size == rows and not ring.wrapped):
        return None
    basis = ", ".join(f"{number.name} = {number.value:,}" for number in used)
    state = f"has wrapped and begins at row {ring.position:,}" if ring.wrapped else f"has {ring.size:,} rows written"
    notes.append(f"By {basis}, this is a ring buffer of {rows:,} rows that {state}. Override with `write_position`.")
    return ring


def unnamed_ring(holders: Sequence[Mapping[str, Any]], roles: Roles, notes: list[str]) -> Ring | None:
    """Signs of a ring with no known pointer. Unless a saved number agrees, they are only reported."""
    now = roles.first_leaf("observation")
    n = len(now)
    if n < 4 or not now.is_numeric:
        return None
    written = n if _ends_flagged(roles) else written_rows(roles)
    if 0 < written <= n - (TELLING_BLANKS if is_scalar(now) else 2):
        if name := next((name for name, value in _all_numbers(holders) if value == written), None):
            notes.append(f"By {name} = {written:,}, the later rows are unwritten. Override with `write_position`.")
            return Ring(written)
        notes.append(
            f"The rows from {written:,} on are blank, and are loaded as steps. If they were never written, "
            f"set `write_position` to {written}."
        )
    elif "next_observation" in roles and roles.first_leaf("next_observation").shape == now.shape:
        numbers = _all_numbers(holders)
        if in_memory(now) or (numbers and now.nbytes <= _CHEAP_BYTES):
            return _wrapped_ring(numbers, roles, notes)
    return None


def _wrapped_ring(numbers: Sequence[Number], roles: Roles, notes: list[str]) -> Ring | None:
    """The pointer is the one saved number that names a row which does not follow the row before."""
    now, following = (roles.first_leaf(role) for role in ("observation", "next_observation"))
    n, leads_on = len(now), np.array_equal(following[-1], now[0])
    rows = {number.value % n: number for number in numbers}
    seams = [row for row in rows if row and not np.array_equal(following[row - 1], now[row])]
    sign = "The last row leads on to the first, as in a ring buffer that has wrapped"
    ended = any_end(roles, n) if seams else np.zeros(n, bool)
    seams = [row for row in seams if not ended[row - 1]] or seams
    if now.dtype.kind == "f" and not is_scalar(now):
        is_telling = leads_on and not np.array_equal(now[0], now[-1])
    else:  # a discrete state that episodes begin in may well be the last one too
        starts = np.flatnonzero(ended[:-1])[:_STARTS] + 1
        is_telling = leads_on and len(starts) > 0 and not ended[-1] and not equal_rows(now[starts], now[:1]).any()
    if not is_telling:  # then all other rows must follow on
        if not seams or not (leads_on or ended[-1]) or now.nbytes > _CHEAP_BYTES:
            return None
        breaks = (np.flatnonzero(~equal_rows(following[:-1], now[1:]) & ~ended[:-1]) + 1).tolist()
        if len(breaks) == 1 and breaks[0] in seams:
            seams, sign = breaks, "One row does not follow the row before, as in a ring buffer that has wrapped"
        elif ended[-1]:
            return None
        else:
            seams = []
    if len(seams) != 1:
        notes.append(f"{sign}, but the rows are loaded as stored. Give the oldest row as `write_position`.")
        return None
    name, value = rows[seams[0]]
    notes.append(f"{sign}. By {name} = {value:,}, it begins at row {seams[0]:,}. Override with `write_position`.")
    return Ring(n, seams[0], wrapped=True)


def _all_numbers(holders: Sequence[Mapping[str, Any]]) -> list[Number]:
    sources = [source for holder in holders for source in (holder, getattr(holder, "attrs", {}))]
    named = ((name, _whole_number(source, name)) for source in sources for name in islice(source, _MOST_NAMES))
    return [Number(name, value) for name, value in named if value is not None]


def _list_ring(numbers: Mapping[str, Number], rows: int) -> Ring | None:
    pointer = numbers.get("position") or numbers.get("count")
    capacity = numbers["capacity"].value if "capacity" in numbers else rows
    if pointer is None or rows != capacity or (pointer.value == rows and "position" not in numbers):
        return None
    if pointer.value == rows and "capacity" not in numbers:  # it has only grown so far
        return None
    return Ring(rows, pointer.value % rows, wrapped=True)


def _array_ring(numbers: Mapping[str, Number], roles: Roles, axis: int, rows: int) -> Ring | None:
    values = {kind: number.value for kind, number in numbers.items()}
    position, count, size = (values.get(kind) for kind in ("position", "count", "size"))
    if position is None and count is not None:
        return Ring(min(count, rows), count % rows, wrapped=count > rows)
    if count is not None:
        size = min(count, rows)
    elif size is not None and size > rows:  # the capacity, where only the written rows were saved
        size = None
    if size is not None and size < rows:
        return Ring(size)
    if position is None:
        return None
    if "full" in values:
        return Ring(rows, position % rows, wrapped=True) if values["full"] else Ring(min(position, rows))
    if position >= rows:
        return Ring(rows, position % rows, wrapped=position > rows and values.get("capacity", rows) == rows)
    # A size that equals the capacity may just be the capacity, so the rows after the pointer decide.
    if is_unwritten(roles, axis, position, rows):
        return Ring(position)
    if axis == 0 and _links(roles, 0, position) > LINKED > _links(roles, position, rows) >= 0:
        name = numbers["position"].name
        raise UnmappedError(
            f"The rows from {name} = {position:,} on do not follow one another. They may be older steps, or memory "
            f"that was never written. If they are steps, set `write_position` to {position}. If not, save only the "
            "written rows.",
            [{"write_position": position}],
        )
    return Ring(rows, position, wrapped=True)


def _links(roles: Roles, start: int, stop: int) -> float:
    """The share of these rows that are linked; -1 where that cannot be told."""
    if "next_observation" not in roles or stop - start < 8:
        return -1
    count = min(stop - start, len(head(roles.first_leaf("observation"))))
    now, following = (roles.first_leaf(role)[start : start + count] for role in ("observation", "next_observation"))
    return link_share(now, following) if now.ndim <= 2 else -1


def _ends_flagged(roles: Roles) -> bool:
    """Whether the last row ends an episode, and so was written."""
    flags = [roles.first_leaf(role) for role in ("terminated", "truncated", "done") if role in roles]
    return any(np.any(flag[-1:] == 1) for flag in flags)


def _spelling(name: str) -> str:
    return "".join(words(name))


def _whole_number(source: Mapping[str, Any], name: str) -> int | None:
    value = opened(source, name)
    if isinstance(value, str) and value.isdecimal() and len(value) < 19:  # safetensors keeps its metadata as text
        value = int(value)
    if isinstance(value, Column | np.ndarray) and np.prod(value.shape) == 1:
        value = np.asarray(value).item()
    is_number = isinstance(value, int | float | np.integer | np.floating | np.bool_)
    return int(value) if is_number and 0 <= value < 2**63 and value == int(value) else None
