"""Whether a node holds steps, judged from its names and a few of its items."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import partial
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

from inspector.containers.folders import Folder, natural_key
from inspector.containers.tree import Lazy, Tree
from inspector.core.column import Column
from inspector.core.errors import InspectorError
from inspector.formats.gathering.leaves import by_position, entries, is_array, is_list, kind_of, opened
from inspector.formats.generic.records import (
    CORE_ROLES,
    WIDEST_TUPLE,
    holds_step_records,
    is_columns,
    is_one_step,
    is_vector,
    keys_by_role,
    parts_of,
    written,
)
from inspector.formats.roles.names import is_unnamed, reading
from inspector.loader.options import Options

_DEEPEST_GROUP = 4


class Rating(IntEnum):
    NOTHING = 0
    HINT = 1  # one role by name, or a bare array
    UNNAMED = 2
    PARTLY = 3  # two of observation, action and reward
    STEPS = 4
    PRODUCER = 5


def rate(node: Any, options: Options) -> Rating:
    if isinstance(node, Column):
        sliced = any(name.startswith("[") for names in options.fields.values() for name in names)
        return (Rating.STEPS if sliced else Rating.HINT) if node.ndim > 1 else Rating.NOTHING
    if isinstance(node, Mapping):
        if _numbered_steps(node, options):
            return Rating.STEPS
        return _rate_names(by_stem(node), options, holds_rows=True)
    if not is_list(node) or not len(node):
        return Rating.NOTHING
    if holds_step_records(node, options):
        if is_list(node[0]) and len(set(map(type, node[0]))) == 1 and is_vector(node[0]):  # maybe just one field
            return Rating.HINT
        return _rate_names(parts_of(node[0]) or {}, options, holds_rows=False)
    return _rate_names(by_position(node), options, holds_rows=True) if is_columns(node, options) else Rating.NOTHING


def steps_of(node: Any, options: Options) -> Any:
    """The node in a form that `Layout.steps` takes."""
    if not is_list(node):
        return _numbered_steps(node, options) or by_stem(node)
    return written(node) if not len(node) or holds_step_records(node, options) else by_position(node)


def _numbered_steps(node: Any, options: Options) -> list[Any]:
    """The records of `step_0`, `step_1`..., as keys or as files, in order."""
    if not isinstance(node, Mapping) or kind_of(node) in ("table", "npz"):
        return []
    if not re.search("[0-9]", next(iter(node), "")) or len({re.sub("[0-9]+", "#", name) for name in node}) > 1:
        return []
    names = sorted(node, key=natural_key)
    if is_one_step(opened(node, names[0]), options):
        return [node[name] for name in names]
    # Each may be a step of several environments. Checkpoints are named alike, but their numbers leap.
    first, last = (reading(PurePosixPath(names[at]).stem) for at in (0, -1))
    if not (first and last and first.role == "step" and (last.number or 0) - (first.number or 0) == len(names) - 1 > 0):
        return []
    records = [node[name] for name in names]
    return records if entries(records[0]) and holds_step_records(records, options) is not False else []


def by_stem(node: Any) -> Any:
    """A folder with its files named without their suffixes, or a workbook's sheets. Other nodes as they are."""
    if kind_of(node) == "workbook":
        return Tree({name: Lazy(partial(_file_field, node, name)) for name in node}, "workbook")
    if not isinstance(node, Folder):
        return node
    names = {_stem(name) if node.is_file(name) else name: name for name in node}
    if len(names) < len(node):  # no file may hide another
        names = {name: name for name in node}
    return Tree({stem: Lazy(partial(_file_field, node, name)) for stem, name in names.items()}, "folder")


def _file_field(folder: Tree, name: str) -> Any:
    """A table of one column, such as done.csv, is that column."""
    node = folder[name]
    return next(iter(node.values())) if kind_of(node) == "table" and len(node) == 1 else node


def _rate_names(named: Mapping[str, Any], options: Options, holds_rows: bool) -> Rating:
    keys = keys_by_role(named, options)
    if holds_rows:
        keys = {role: key for role, key in keys.items() if role in CORE_ROLES and _may_hold_rows(named, key)}
    roles = CORE_ROLES & set(keys)
    if {"observation", "action"} <= roles:
        return Rating.STEPS
    if len(roles) == 2:
        return Rating.PARTLY
    if len(named) > 1 and all(map(is_unnamed, named)) and (len(named) <= WIDEST_TUPLE or kind_of(named) == "table"):
        if not holds_rows:
            return Rating.UNNAMED
        columns = [named[key] for key in named if _may_hold_rows(named, key, groups=False)]
        if kind_of(named) == "table" or is_columns(columns, options):
            return Rating.UNNAMED
    return Rating.HINT if roles else Rating.NOTHING


def _may_hold_rows(named: Mapping[str, Any], key: str, groups: bool = True, depth: int = 0) -> bool:
    value = opened(named, key)
    if isinstance(value, InspectorError):  # reported when the field is used
        return groups
    if groups and isinstance(value, Mapping):  # a schema also has an entry for each field, but no rows in it
        return depth < _DEEPEST_GROUP and any(
            _may_hold_rows(value, name, True, depth + 1) for name in islice(value, 16)
        )
    return is_array(value) or is_list(value)


def _stem(name: str) -> str:
    """Without its suffixes, but `observation.state.npy` keeps its levels."""
    path = PurePosixPath(name)
    return PurePosixPath(path.stem).stem if path.suffix in (".gz", ".bz2", ".xz", ".zst", ".lz4") else path.stem
