"""Resolve the names in the `fields` option to columns: groups, numbered columns, lists, slices and comparisons."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.display import did_you_mean
from inspector.core.errors import MappingError, ReadError
from inspector.core.indices import Array, Mask, offsets_of
from inspector.core.nested import Nested, leaves
from inspector.core.views import Mapped, Rows, reshaped
from inspector.loader.layout import PACKED, Field, Layout, RawTable, blank_rows, is_scalar

CACHED_NAMES = 2**17  # more than a table may have columns, each of which is looked up several times
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\d_]+")
_SLICE = re.compile(r"(.*)\[((?:\s*-?\d{0,9}\s*:){0,2}\s*-?\d{0,9}\s*)(,\s*:\s*)?\]")
_COMPARISON = re.compile(r"(.+?)\s*([=!]=)\s*(.*)")
_FLAG_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "x", "1", "1.0"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), 0.0),
    "": np.nan,
}


class FieldSelection(NamedTuple):
    """The field, or the dict of fields, that one or more names resolve to."""

    value: Nested[Field]
    used: tuple[str, ...]  # the fields that are used whole, and so do not become extras
    labels: tuple[str, ...] = ()  # a name per dimension, where it was stacked from named columns

    @property
    def first(self) -> Field:
        return next(leaves(self.value))[1]


class _Member(NamedTuple):
    """One field of a selection: under these dict keys, or at this position of a vector."""

    name: str
    keys: tuple[str, ...] = ()
    number: int | None = None


@lru_cache(maxsize=CACHED_NAMES)
def words(name: str) -> tuple[str, ...]:
    """Split `nextObs_2` into next, obs, 2."""
    return tuple(word.lower() for word in _WORD.findall(name))


def levels(name: str) -> list[str]:
    """Split `observation.state` or `next/reward` into its levels."""
    return name.replace("/", ".").split(".")


def split_number(name: str) -> tuple[tuple[str, ...], int | None]:
    """Split `obs_3` or `obs3_buf` into its other words and its last number."""
    parts = words(name)
    at = max((at for at, word in enumerate(parts) if word.isdecimal() and len(word) < 10), default=None)
    return (parts, None) if at is None else (parts[:at] + parts[at + 1 :], int(parts[at]))


def role_selection(layout: Layout, role: str) -> FieldSelection:
    """Look up the fields that play a role."""
    return select(layout.table, layout.fields[role], role, layout.home_made, role in layout.short_keys)


def select(
    table: RawTable, names: Sequence[str], role: str = "field", stack_groups: bool = False, short_keys: bool = False
) -> FieldSelection:
    """Look up one name, or several as a vector (if all are single numbers) or a dict."""
    key = ("select", tuple(names), stack_groups, short_keys)
    if key not in table.cache:
        found = (
            _select_several(table, names, role, short_keys) if len(names) > 1 else _select_one(table, names[0], role)
        )
        table.cache[key] = found._replace(value=_groups_stacked(found.value)) if stack_groups else found
    return table.cache[key]


def selectable_names(table: RawTable) -> tuple[str, ...]:
    """List every group and field that the `fields` option may name."""
    paths = [*(field.path for field in table.fields.values()), *((name,) for name in table.unreadable)]
    names = (".".join(path[: end + 1]) for path in paths for end in range(len(path)))
    return tuple(name for name in dict.fromkeys(names) if name != PACKED)


def stack(columns: Sequence[Column]) -> Column:
    """Concatenate columns of scalars and vectors into one column of vectors."""
    parts = [reshaped(column, (1,)) if is_scalar(column) else column for column in columns]
    dtype = np.result_type(*{part.dtype for part in parts})
    return Mapped(_side_by_side, parts, (sum(part.row_shape[0] for part in parts),), dtype)


def flag_numbers(values: Array) -> Array:
    """Convert flags that are stored as words to 0 and 1. A blank gives NaN, and any other word infinity."""
    if values.dtype.kind in "biuf":
        return values
    spellings, which = np.unique(values.astype(str), return_inverse=True)
    return np.array([_FLAG_WORDS.get(word.strip().lower(), np.inf) for word in spellings])[which]


def is_flag(values: Array) -> bool:
    """Tell whether every value is true, false or blank, as a boolean, a number or a word."""
    numbers = flag_numbers(values.ravel())
    return values.dtype == bool or not ((numbers != 0) & (numbers != 1) & (numbers == numbers)).any()


def as_flag(values: Array, name: str, inverted: bool = False) -> Mask:
    """Mark where the flag is set; with `inverted`, where it is unset. A blank matches nothing either way."""
    if values.dtype == bool:
        return ~values if inverted else values
    numbers = flag_numbers(values)
    ones, zeros = numbers == 1, numbers == 0
    if np.count_nonzero(ones) + np.count_nonzero(zeros) < numbers.size and not is_flag(numbers):
        odd = values[~ones & ~zeros & (numbers == numbers)][:1].tolist()[0]
        raise MappingError(
            f"{name} holds {odd!r}, but a flag must be true or false, 1 or 0. Name the right field in `fields`."
        )
    return zeros if inverted else ones


def _select_several(table: RawTable, names: Sequence[str], role: str, short_keys: bool) -> FieldSelection:
    """Resolve several names to one vector if all are scalars, and otherwise to a dict without their common prefix."""
    picks = [_select_one(table, name, role) for name in names]
    used = tuple(name for one in picks for name in one.used)
    split = [words(name) if short_keys else levels(name) for name in names]
    columns = list(zip(*split, strict=False))[:-1]  # the shortest name keeps a level
    shared = next((at for at, own in enumerate(columns) if len(set(own)) > 1), len(columns))
    keys = [("_" if short_keys else ".").join(parts[shared:]) for parts in split]
    fields = [one.value for one in picks if isinstance(one.value, Field) and one.value.column.is_numeric]
    if len(fields) == len(picks) and all(is_scalar(f.column) or (not used and f.column.ndim == 2) for f in fields):
        return FieldSelection(_stacked(fields, names), used, tuple(keys) if used else ())
    return FieldSelection({key: one.value for key, one in zip(keys, picks, strict=True)}, used)


def _select_one(table: RawTable, name: str, role: str) -> FieldSelection:
    """Resolve one name: a field, a group, a saved scalar, a slice such as `x[0:4]`, or a test such as `x==1`."""
    is_exact = name in table.fields or not (_COMPARISON.fullmatch(name) or ":" in name or name.startswith("["))
    if is_exact and (parts := _members_named(table, name)):
        return FieldSelection(_nested(table, parts), tuple(part.name for part in parts))
    if name in table.scalars:
        return FieldSelection(Field(ArrayColumn(np.array([table.scalars[name]]))), (name,))
    if (cut := _SLICE.fullmatch(name)) and cut[2].strip():
        return _sliced(table, role, name, *cut.groups())
    if (test := _COMPARISON.fullmatch(name)) and isinstance((whole := _select_one(table, test[1], role)).value, Field):
        field = whole.value
        matches = ArrayColumn(_equal_to(field.column, test[3].split("|")) == (test[2] == "=="))
        return FieldSelection(field.holding(matches), whole.used if field.column.is_numeric else ())
    if parts := _members_named(table, name):
        return FieldSelection(_nested(table, parts), tuple(part.name for part in parts))
    if name == PACKED:
        raise MappingError(f"`fields` gives the {role} a slice alone. Put the array's name before it, as in data[0:2].")
    hint = did_you_mean(name, selectable_names(table), "Its fields are")
    raise MappingError(f"`fields` names {name!r} for the {role}, but there is no such field. {hint}")


def _equal_to(column: Column, wanted: list[str]) -> Mask:
    """Mark the rows that equal any of these numbers or words. The word `None` matches blank rows."""
    values = column[:]
    if wanted == ["None"]:
        return blank_rows(values)
    if not column.is_numeric:
        return np.isin(values.astype(str), wanted)
    try:
        return np.isin(values, [float(_FLAG_WORDS.get(word.lower(), word)) for word in wanted])
    except ValueError as error:
        raise MappingError(f"`fields` compares numbers with the word {wanted[0]!r}. Give a number.") from error


def _members_named(table: RawTable, name: str) -> list[_Member]:
    """Find the fields for a name: by exact match, else in any case and separator, else as `name_0`, `name_1`..."""
    wanted = levels(name)
    for spelling in (str, words):
        if inside := _index(table, spelling).get(tuple(map(spelling, wanted))):
            exact = [one for one in inside if len(levels(one)) == len(wanted)]
            return [_member_below(table, one, len(wanted)) for one in exact or inside]
    numbered = _index(table, split_number).get(words(name), []) if words(name) else []
    return [_Member(one, (), split_number(one)[1]) for one in numbered]


def _index(table: RawTable, spelling: Any) -> dict[Any, list[str]]:
    """Index the fields by every name that finds them in this spelling, so that a look-up does not scan a wide table."""
    if spelling not in table.cache:
        index: dict[Any, list[str]] = {}
        for name in (*table.fields, *table.unreadable):
            if spelling is split_number:
                keys = [split_number(name)[0]] if split_number(name)[1] is not None else []
            else:
                spelled = tuple(map(spelling, levels(name)))
                keys = [spelled[: end + 1] for end in range(len(spelled))]
            for key in keys:
                index.setdefault(key, []).append(name)
        table.cache[spelling] = index
    return table.cache[spelling]


def _member_below(table: RawTable, name: str, n_levels: int) -> _Member:
    """Locate a field inside the group that its first `n_levels` levels name."""
    keys = tuple(levels(name)[n_levels:])
    # `observation.0` in one header is an element of a vector, while a group's key "0" is a part of a tuple.
    if keys and keys[-1].isdecimal() and _field(table, name).path[-1] != keys[-1]:
        return _Member(name, keys[:-1], int(keys[-1]))
    if keys and (numbered := re.fullmatch(r"(.+)\[(\d{1,9})\]", keys[-1])):
        return _Member(name, (*keys[:-1], numbered[1]), int(numbered[2]))
    return _Member(name, keys)


def _field(table: RawTable, name: str) -> Field:
    """Return a field, or raise the error that was put off until the field was used."""
    if isinstance(error := table.unreadable.get(name), MappingError):
        raise MappingError(f"{str(error).rstrip('.')}. Correct the source, or choose another field with `fields`.")
    if error is not None:
        raise error
    if problem := getattr(table.fields[name].column, "problem", None):  # a numeric column with a non-numeric entry
        raise ReadError(problem)
    return table.fields[name]


def _nested(table: RawTable, parts: Sequence[_Member]) -> Nested[Field]:
    """Arrange a group's fields as a nested dict, and stack numbered scalars into a vector."""
    if any(part.keys for part in parts):
        groups: dict[str, list[_Member]] = {}
        for part in parts:
            key = part.keys[0] if part.keys else levels(part.name)[-1]
            groups.setdefault(key, []).append(part._replace(keys=part.keys[1:]))
        return {key: _nested(table, group) for key, group in groups.items()}
    parts = sorted(parts, key=lambda part: part.number or 0)
    fields = [_field(table, part.name) for part in parts]
    are_numbers = all(field.column.is_numeric and is_scalar(field.column) for field in fields)
    if len(parts) == 1 and (parts[0].number is None or not are_numbers):
        return fields[0]
    if len({part.number for part in parts} - {None}) < len(parts):
        raise MappingError(f"{parts[0].name} and {parts[1].name} name the same thing. Choose one with `fields`.")
    if are_numbers:
        return _stacked(fields, [part.name for part in parts])
    return {str(part.number): field for part, field in zip(parts, fields, strict=True)}


def _stacked(fields: Sequence[Field], names: Sequence[str]) -> Field:
    first = fields[0]
    for field, name in zip(fields, names, strict=True):
        if len(field.column) != len(first.column) or not np.array_equal(field.offsets, first.offsets):  # type: ignore[arg-type]
            raise MappingError(
                f"{names[0]} has {len(first.column):,} rows but {name} has {len(field.column):,}, so they cannot be "
                "one vector. Choose others with `fields`."
            )
    return first.holding(stack([field.column for field in fields]))


def _groups_stacked(value: Nested[Field]) -> Nested[Field]:
    """Stack each dict of numbered scalars, `{"0": x, "1": y}`, into a vector. Tables and JSON store vectors so."""
    if not isinstance(value, dict):
        return value
    keys = sorted(filter(str.isdecimal, value), key=int)
    numbers = [f for key in keys if isinstance(f := value[key], Field) and f.column.is_numeric and is_scalar(f.column)]
    if len(numbers) == len(value):
        return _stacked(numbers, keys)
    return {key: _groups_stacked(child) for key, child in value.items()}


def _sliced(table: RawTable, role: str, name: str, stem: str, text: str, of_rows: str | None) -> FieldSelection:
    """Slice the last axis, or the rows if there is no other axis or `name` ends in `, :]`."""
    bounds = [int(bound) if bound.strip(" -") else None for bound in text.split(":")]
    index: Any = slice(*bounds) if len(bounds) > 1 else bounds[0]
    if not stem and all(map(str.isdecimal, table.fields)):  # a table without a header, or short lists
        chosen = _checked_positions(name, index, len(table.fields))
        return select(table, [str(at) for at in np.atleast_1d(chosen)], role)._replace(labels=())
    whole = _select_one(table, stem, role)
    if not isinstance(field := whole.value, Field) or (field.column.ndim == 1 and len(bounds) == 1):
        raise MappingError(
            f"`fields` slices {name} for the {role}, but that is not an array with columns to choose from."
        )
    column = field.column
    if of_rows or column.ndim == 1:
        offsets = np.array([0, len(column)]) if field.offsets is None else field.offsets
        _checked_positions(name, index, int(np.diff(offsets).max()))
        runs = [np.arange(start, stop)[index] for start, stop in pairwise(offsets)]
        own = None if field.offsets is None else offsets_of(list(map(len, runs)))
        return FieldSelection(Field(Rows(column, np.concatenate(runs)), field.path, own), whole.used)
    width = np.shape(_checked_positions(name, index, column.shape[-1]))
    if type(column) is ArrayColumn:
        return FieldSelection(field.holding(ArrayColumn(column.array[..., index])), ())
    view = Mapped(partial(_last_axis, index), [column], (*column.row_shape[:-1], *width), column.dtype)
    return FieldSelection(field.holding(view), ())


def _checked_positions(name: str, index: Any, width: int) -> Any:
    """Return the positions that an index or a slice selects on an axis of this size, or raise if out of range."""
    bounds = (index.start, index.stop) if isinstance(index, slice) else (index, index is None or index + 1)
    if index is None or getattr(index, "step", 1) == 0 or any(abs(bound or 0) > width for bound in bounds):
        chosen = None
    else:
        chosen = range(width)[index]
    if chosen is None or chosen == range(0):
        raise MappingError(
            f"`fields` asks for {name}, but that axis of the array has {width:,} entries, counted from 0."
        )
    return chosen


def _last_axis(index: Any, rows: Array) -> Array:
    return np.ascontiguousarray(rows[..., index])


def _side_by_side(*parts: Array) -> Array:
    return np.concatenate(parts, axis=1)
