"""Names, as users and producers write them, to columns: groups, numbered columns, lists of names and slices."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.display import did_you_mean
from inspector.core.errors import InspectorError, MappingError, ReadError
from inspector.core.indices import Array
from inspector.core.nested import Nested
from inspector.core.views import Mapped, reshaped
from inspector.formats.gathering.fields import PACKED
from inspector.formats.gathering.leaves import Episodic, Fields, Leaf, grouped_like, is_scalar, plain
from inspector.formats.roles.names import segments, words

_SLICE = re.compile(r"(.*)\[\s*(-?\d{1,9})?\s*(:)?\s*(-?\d{1,9})?\s*\]")


class Entry(NamedTuple):
    name: str  # dotted
    path: tuple[str, ...]  # the keys that lead to it; one key may hold dots itself
    leaf: Leaf

    @property
    def levels(self) -> list[str]:
        return segments(self.name)


class Part(NamedTuple):
    """An entry as a part of a role: at these keys within it, or at this position of its vector."""

    entry: Entry
    keys: tuple[str, ...] = ()
    number: int | None = None


class Pick(NamedTuple):
    value: Nested[Column]
    names: tuple[str, ...]  # what to write in `fields` to get it again
    used: tuple[str, ...]  # the entries that it takes whole
    labels: tuple[str, ...] = ()  # a name per dimension, where it was stacked from named columns


def list_entries(fields: Fields, above: tuple[str, ...] = ()) -> Iterator[Entry]:
    for key, field in fields.items():
        if isinstance(field, dict):
            yield from list_entries(field, (*above, key))
        else:
            yield Entry(".".join((*above, key)), (*above, key), field)


def nameable(entries: Sequence[Entry]) -> tuple[str, ...]:
    """Every group and leaf."""
    names = (".".join(entry.path[: end + 1]) for entry in entries for end in range(len(entry.path)))
    return tuple(name for name in dict.fromkeys(names) if name != PACKED)


def pick(role: str, names: Sequence[str], entries: Sequence[Entry]) -> Pick:
    picks = [_pick_one(role, name, entries) for name in names]
    if len(picks) == 1:
        return picks[0]
    used = tuple(name for one in picks for name in one.used)
    columns = [one.value for one in picks if isinstance(one.value, Column)]
    keys = _distinct_keys(names)
    sliced = all(not one.used for one in picks)
    if len(columns) == len(picks) and all(c.is_numeric and (is_scalar(c) or (sliced and c.ndim == 2)) for c in columns):
        return Pick(stack(columns, names), tuple(names), used, () if sliced else tuple(keys))
    return Pick({key: one.value for key, one in zip(keys, picks, strict=True)}, tuple(names), used)


def combine(parts: Sequence[Part], name: str, *, as_vector: bool = False) -> Pick:
    """The parts as one column, a vector or a dict. `as_vector` stacks named scalars too, not only numbered ones."""
    used = tuple(part.entry.name for part in parts)
    names = (name,) if name else used
    if as_vector and len(parts) > 1:
        columns = [column_of(part.entry) for part in parts]
        if all(column.is_numeric and is_scalar(column) for column in columns):
            return Pick(stack(columns, used), names, used, tuple(".".join(part.keys) for part in parts))
    return Pick(_nest(parts), names, used)


def part_below(entry: Entry, n_levels: int, number: int | None = None) -> Part:
    """The entry as a part of the group that its first levels name."""
    keys = tuple(entry.levels[n_levels:])
    # `observation.0` in one header is an element of a vector, while a group's key "0" is a part of a tuple.
    if number is None and keys and keys[-1].isdecimal() and entry.path[-1] != keys[-1]:
        return Part(entry, keys[:-1], int(keys[-1]))
    if number is None and keys and (numbered := re.fullmatch(r"(.+)\[(\d{1,9})\]", keys[-1])):
        return Part(entry, (*keys[:-1], numbered[1]), int(numbered[2]))
    return Part(entry, keys, number) if number is None or not keys else Part(entry, (str(number), *keys))


def column_of(entry: Entry) -> Column:
    leaf = entry.leaf
    if isinstance(leaf, MappingError):
        raise MappingError(f"{str(leaf).rstrip('.')}. Correct the source, or choose another field with `fields`.")
    if isinstance(leaf, InspectorError):
        raise leaf
    if problem := getattr(plain(leaf), "problem", None):  # a table's column with a cell that is no number
        raise ReadError(problem)
    return leaf


def stack(columns: Sequence[Column], names: Sequence[str]) -> Column:
    first = columns[0]
    for column, name in zip(columns, names, strict=True):
        same_runs = np.array_equal(getattr(first, "offsets", ()), getattr(column, "offsets", ()))
        if len(column) != len(first) or (isinstance(first, Episodic) and not same_runs):
            raise MappingError(
                f"{names[0]} has {len(first):,} rows but {name} has {len(column):,}, so they cannot be one vector. "
                "Choose others with `fields`."
            )
    parts = [reshaped(plain(column), (1,)) if is_scalar(column) else plain(column) for column in columns]
    dtype = np.result_type(*(part.dtype for part in parts))
    return grouped_like(first, Mapped(_side_by_side, parts, (sum(part.row_shape[0] for part in parts),), dtype))


def _nest(parts: Sequence[Part]) -> Nested[Column]:
    if all(not part.keys for part in parts):
        return _numbered(parts)
    groups: dict[str, list[Part]] = {}
    for part in parts:
        key = part.keys[0] if part.keys else part.entry.levels[-1]
        groups.setdefault(key, []).append(part._replace(keys=part.keys[1:]))
    return {key: _nest(group) for key, group in groups.items()}


def _numbered(parts: Sequence[Part]) -> Nested[Column]:
    if len(parts) == 1 and (parts[0].number is None or not is_scalar(column_of(parts[0].entry))):
        return column_of(parts[0].entry)
    if len({part.number for part in parts} - {None}) < len(parts):
        first, second = (part.entry.name for part in parts[:2])
        raise MappingError(f"{first} and {second} name the same thing. Choose one with `fields`.")
    parts = sorted(parts, key=lambda part: part.number or 0)
    columns = [column_of(part.entry) for part in parts]
    if all(column.is_numeric and is_scalar(column) for column in columns):
        return stack(columns, [part.entry.name for part in parts])
    return {str(part.number): column for part, column in zip(parts, columns, strict=True)}


def _pick_one(role: str, name: str, entries: Sequence[Entry]) -> Pick:
    if not name.startswith("[") and (parts := _parts_named(name, entries)):
        return combine(parts, name)
    if cut := _SLICE.fullmatch(name):
        if not cut[1] and all(entry.name.isdecimal() for entry in entries):  # a table without a header, or short lists
            index = _index(name, len(entries), *cut.groups()[1:])
            chosen = entries[index] if isinstance(index, slice) else [entries[index]]
            return pick(role, [entry.name for entry in chosen], entries)._replace(names=(name,), labels=())
        whole = _pick_one(role, cut[1], entries).value
        if isinstance(whole, Column) and whole.ndim > 1:
            return Pick(_sliced(whole, _index(name, whole.shape[-1], *cut.groups()[1:])), (name,), ())
        raise MappingError(f"`fields` slices {name} for the {role}, but that is no array with columns to choose from.")
    if name == PACKED:
        raise MappingError(f"`fields` gives the {role} a slice alone. Put the array's name before it, as in data[0:2].")
    hint = did_you_mean(name, nameable(entries), "Its fields are")
    raise MappingError(f"`fields` names {name!r} for the {role}, but there is no such field. {hint}")


def _parts_named(name: str, entries: Sequence[Entry]) -> list[Part]:
    """The leaf or group of this name; failing that, in another spelling; failing that, columns numbered after it."""
    levels = segments(name)
    for same in (str, words):
        wanted = [same(level) for level in levels]
        inside = [entry for entry in entries if [same(level) for level in entry.levels[: len(levels)]] == wanted]
        if inside:
            exact = [entry for entry in inside if len(entry.levels) == len(levels)]
            return [part_below(entry, len(levels)) for entry in exact or inside]
    stem = words(name)
    spelled = ((entry, words(entry.name)) for entry in entries)
    return [Part(entry, (), int(w[-1])) for entry, w in spelled if stem and w[:-1] == stem and w[-1].isdecimal()]


def _index(name: str, width: int, start: str | None, colon: str | None, stop: str | None) -> Any:
    bounds = [None if bound is None else int(bound) for bound in (start, stop)]
    index: Any = slice(*bounds) if colon else bounds[0]
    outside = index is None or any(abs(bound or 0) > width for bound in bounds) or index == width
    if outside or (colon and not range(width)[index]):
        raise MappingError(f"`fields` asks for {name}, but that array's last axis has {width:,} entries, from 0.")
    return index


def _sliced(column: Column, index: Any) -> Column:
    base = plain(column)
    if type(base) is ArrayColumn:
        return grouped_like(column, ArrayColumn(base.array[..., index]))
    row_shape = (*column.row_shape[:-1], *([len(range(column.shape[-1])[index])] if isinstance(index, slice) else []))
    return grouped_like(column, Mapped(partial(_last_axis, index), [base], row_shape, column.dtype))


def _distinct_keys(names: Sequence[str]) -> list[str]:
    """The names without the levels that they all begin with."""
    split = [segments(name) for name in names]
    while all(len(levels) > 1 and levels[0] == split[0][0] for levels in split):
        split = [levels[1:] for levels in split]
    return [".".join(levels) for levels in split]


def _last_axis(index: Any, rows: Array) -> Array:
    return np.ascontiguousarray(rows[..., index])


def _side_by_side(*parts: Array) -> Array:
    return np.concatenate(parts, axis=1)
