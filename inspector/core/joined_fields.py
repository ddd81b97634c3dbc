"""Concatenate the same field of several episodes or sources."""

from collections.abc import Sequence

from inspector.core.column import Column
from inspector.core.errors import MappingError
from inspector.core.nested import Nested, leaves, zip_leaves
from inspector.core.views import Joined, reshaped


def join_field(name: str, parts: Sequence[Nested[Column]], owners: Sequence[str]) -> Nested[Column]:
    """Concatenate the parts along their rows. `owners` holds each part's name, for the error if they disagree."""
    if problem := disagreement(name, parts, owners):
        raise MappingError(f"{problem}, so they cannot be one dataset. Open them separately, or set `fields`.")
    return zip_leaves(_join, parts)


def disagreement(name: str, parts: Sequence[Nested[Column]], owners: Sequence[str]) -> str | None:
    """Describe the first part whose keys, shapes or kind of values differ from part 0. Return None if all agree."""
    first = dict(leaves(parts[0], name))
    for part, owner in zip(parts[1:], owners[1:], strict=True):
        other = dict(leaves(part, name))
        if other.keys() != first.keys():
            return f"{owners[0]} has {', '.join(first)} but {owner} has {', '.join(other)}"
        for key, a in first.items():
            b = other[key]
            # Some libraries store a scalar with shape (), and others with shape (1,).
            if (a.row_shape or (1,)) != (b.row_shape or (1,)):
                return f"{key} has shape {a.row_shape} in {owners[0]} but {b.row_shape} in {owner}"
            if a.is_numeric != b.is_numeric:
                return f"{key} is {a.dtype} in {owners[0]} but {b.dtype} in {owner}"
    return None


def _join(_: str, columns: list[Column]) -> Column:
    return Joined([reshaped(column, columns[0].row_shape) for column in columns]) if columns[1:] else columns[0]
