"""A steps table that lost its manifest, for example when pandas saved it again. The column names give the roles."""

import math
import re
from typing import Any

import numpy as np

from inspector.containers.described.manifest import MANIFEST
from inspector.containers.tables.columns import UnparsedColumn
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Indices
from inspector.core.metadata import Metadata
from inspector.core.views import Rows, reshaped
from inspector.formats.native import steps
from inspector.formats.native.columns import PER_EPISODE, STEP_ROLES, STORED_ROLES, nest
from inspector.loader.fields import stack
from inspector.loader.layout import Layout
from inspector.loader.options import Options

NAME = steps.NAME

_NUMERIC_COLUMNS = ("episode", "step", "terminated", "truncated", "complete")
_ARRAY_ROLES = ("observation", "action", "next_observation", "final_observation")
_NOT_DATA = (MANIFEST, "", "Unnamed: 0", "__index_level_0__")  # the others are what pandas calls its index
_SPLIT = re.compile(r"(.+?)((?:_\d+)+)")


def matches(tree: Tree) -> bool:
    if tree.kind != "table" or not {*_NUMERIC_COLUMNS, "end"} <= tree.keys():
        return False
    if not all(
        isinstance(node, Column) and not isinstance(node, UnparsedColumn) for node in _data_columns(tree).values()
    ):
        return False
    numbers = [tree[name] for name in (*_NUMERIC_COLUMNS, "reward") if name in tree]
    has_steps = "observation" in {re.split("[._]", name)[0] for name in tree}
    return has_steps and tree["end"].dtype.kind == "O" and all(c.is_numeric and c.ndim == 1 for c in numbers)


def layout(tree: Tree, options: Options) -> Dataset | Layout:
    columns, notes = _stack_split_columns(_data_columns(tree)), []
    if (order := _time_order(tree["episode"][:], tree["step"][:])) is not None:
        columns = {name: Rows(column, order) for name, column in columns.items()}
        notes.append("The rows are out of order, so they were sorted by episode, then by step.")
    finals = {name: columns.pop(name) for name in list(columns) if name.partition(".")[0] == "final_observation"}
    lasts = np.flatnonzero(columns["end"][:] != "")
    with_final = lasts[columns["has_final_observation"][lasts] == 1] if "has_final_observation" in columns else lasts
    observations = {f"final_{name}": c for name, c in columns.items() if name.partition(".")[0] == "observation"}
    if all(name in finals and finals[name].shape == column.shape for name, column in observations.items()):
        columns |= {
            name: _final_observations(finals[name], with_final, column) for name, column in observations.items()
        }
    elif finals:
        columns.pop("has_final_observation", None)
        notes.append("The final_observation columns no longer fit the observations, so they are not used.")
    columns |= {name: Rows(columns[name], lasts) for name in PER_EPISODE if name in columns}
    roles = nest((_role_path(name), column) for name, column in columns.items())
    fields = {role: (role,) for role in STEP_ROLES if role in roles}
    return steps.read(roles, Metadata(fields=fields), notes, options)


def _data_columns(tree: Tree) -> dict[str, Any]:
    return {name: tree[name] for name in tree if name not in _NOT_DATA}


def _role_path(name: str) -> list[str]:
    role, *keys = name.split(".")
    if role in _ARRAY_ROLES or name in (*STEP_ROLES, *PER_EPISODE, *STORED_ROLES):
        return [role, *keys]
    return ["extra", name.removeprefix("extras.")]


def _stack_split_columns(columns: dict[str, Column]) -> dict[str, Column]:
    """Stack `observation_0`, `observation_1`, ... into one vector, and `observation_0_0`, ... into one matrix."""
    groups: dict[str, dict[tuple[int, ...], Column]] = {}
    for name, column in columns.items():
        split = _SPLIT.fullmatch(name)
        if split and split[1].partition(".")[0] in _ARRAY_ROLES and split[1] not in columns and column.ndim == 1:
            groups.setdefault(split[1], {})[tuple(map(int, split[2].split("_")[1:]))] = column
        else:
            groups[name] = {(): column}
    return {name: parts[()] if () in parts else _stacked(name, parts) for name, parts in groups.items()}


def _stacked(name: str, parts: dict[tuple[int, ...], Column]) -> Column:
    vector = stack([parts[index] for index in sorted(parts)])
    shape = tuple(len(set(axis)) for axis in zip(*parts, strict=False))
    return reshaped(vector, shape) if math.prod(shape) == len(parts) else vector


def _time_order(episodes: Any, counter: Any) -> Indices | None:
    """Return the row order that sorts by episode and step. Return None if the rows are in order or a step repeats."""
    if ((np.diff(counter) == 1) & (np.diff(episodes) == 0) | (counter[1:] == 0)).all():
        return None
    order = np.lexsort((counter, episodes))
    repeats = (np.diff(episodes[order]) == 0) & (np.diff(counter[order]) == 0)
    return None if repeats.any() or (np.diff(order) == 1).all() else order


def _final_observations(finals: Column, rows: Indices, observations: Column) -> Column:
    """Take these rows of `finals`, cast to the observations' dtype if that is exact. Empty cells made them floats."""
    values = finals[rows]
    if not (finals.is_numeric and observations.is_numeric):
        return ArrayColumn(values)
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = values.astype(observations.dtype)
    return ArrayColumn(narrow if np.array_equal(narrow, values, equal_nan=True) else values)
