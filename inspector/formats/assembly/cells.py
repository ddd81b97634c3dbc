"""Every role and extra as a column with one row per cell of a frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from inspector.core.column import Column
from inspector.core.display import listed
from inspector.core.errors import MappingError
from inspector.core.indices import Indices
from inspector.core.joining import disagreement
from inspector.core.nested import Nested, map_leaves, zip_leaves
from inspector.core.views import reshaped
from inspector.formats.assembly.frames import Frame, Grid, Longer
from inspector.formats.gathering.leaves import first_of, is_scalar, put
from inspector.formats.roles.assigning import Roles
from inspector.formats.roles.names import FLAG_ROLES
from inspector.loader.errors import UnmappedError

_NESTED_ROLES = ("observation", "next_observation", "action")
_PER_EPISODE_ROLES = (*FLAG_ROLES, "episode", "env", "length")


@dataclass
class Cells:
    nested: dict[str, Nested[Column]] = field(default_factory=dict)  # observation, next_observation, action
    single: dict[str, Column] = field(default_factory=dict)  # the roles with one value a step
    extras: dict[str, Nested[Column]] = field(default_factory=dict)
    per_episode: set[str] = field(default_factory=set)  # roles that were stored once per episode
    following: Nested[Column] | None = None  # the observation after each cell, where T + 1 are stored
    closed: Indices | None = None  # as in Longer


def fit_cells(roles: Roles, frame: Frame, reference: str, notes: list[str]) -> Cells:
    cells = Cells()
    for role, one in roles.picks.items():
        if role == "observation":
            _fit_observations(cells, one.value, roles.name(role), frame, reference)
        elif role in _NESTED_ROLES:
            cells.nested[role] = _fit_all(one.value, roles.name(role), frame, reference)
        else:
            _fit_single(cells, role, roles, frame, reference)
    if "next_observation" in cells.nested:
        cells.nested["next_observation"] = _like_observations(cells, roles)
    cells.extras = _fit_extras(roles, frame, notes)
    return cells


def _unequal(frame: Frame, name: str, column: Column, reference: str) -> MappingError:
    return MappingError(
        f"The arrays differ in length: {frame.mismatch(name, column, reference)}. Each needs one row per step, and "
        "observations may have one more per episode. Correct the source, or choose other `fields` or `axes`."
    )


def _fit_all(value: Nested[Column], name: str, frame: Frame, reference: str) -> Nested[Column]:
    def fit(leaf_name: str, columns: list[Column]) -> Column:
        if (fitted := frame.fit(columns[0])) is None:
            raise _unequal(frame, leaf_name, columns[0], reference)
        return fitted

    return zip_leaves(fit, [value], name)


def _fit_observations(cells: Cells, value: Nested[Column], name: str, frame: Frame, reference: str) -> None:
    first = first_of(value)
    longer = None if frame.fit(first) is not None else frame.fit_longer(first)
    if longer is None:
        cells.nested["observation"] = _fit_all(value, name, frame, reference)
        return

    def fit(leaf_name: str, columns: list[Column]) -> list[Longer]:
        fitted = frame.fit_longer(columns[0])
        if fitted is None or not np.array_equal(fitted.closed, longer.closed):  # type: ignore[arg-type]
            raise MappingError(
                f"{leaf_name} has {len(columns[0]):,} rows, but other parts of the observation have {len(first):,}. "
                "Choose parts of one length with `fields`."
            )
        return [fitted]

    parts: Any = zip_leaves(fit, [value], name)
    cells.nested["observation"] = map_leaves(lambda part: part[0].at_step, parts)
    cells.following, cells.closed = map_leaves(lambda part: part[0].following, parts), longer.closed


def _fit_single(cells: Cells, role: str, roles: Roles, frame: Frame, reference: str) -> None:
    value, name = roles.picks[role].value, roles.name(role)
    if isinstance(value, dict):
        raise MappingError(f"{name} is a group, but the {role} is one value a step. Choose one with `fields`.")
    column = frame.fit(value)
    if column is None and role in _PER_EPISODE_ROLES and (column := frame.fit_per_episode(value)) is not None:
        cells.per_episode.add(role)
    if column is None:
        raise _unequal(frame, name, value, reference)
    if 0 in column.row_shape:
        raise MappingError(f"{name} has shape {value.shape}, so it holds no values. Choose another with `fields`.")
    if not is_scalar(column):
        raise _several_values(role, roles, column, frame)
    if role in ("reward", "step", "length") and not column.is_numeric:
        raise MappingError(f"{name} holds text, but the {role} is a number. Choose another field with `fields`.")
    cells.single[role] = reshaped(column, ())


def _several_values(role: str, roles: Roles, column: Column, frame: Frame) -> UnmappedError:
    name, used = roles.name(role), roles.picks[role].used
    choices = (
        used
        if len(used) > 1
        else [f"{roles.picks[role].names[0]}[{number}]" for number in range(min(8, column.shape[-1]))]
    )
    otherwise = "set `axes` if they belong to different environments"
    if role == "episode":
        otherwise = "name one as episode and the other as env, if episodes are counted within runs"
    elif isinstance(frame, Grid) or column.ndim > 2:
        otherwise = "reshape the arrays to (step, env) if they have three leading axes, such as (update, step, env)"
    return UnmappedError(
        f"{name} has several values a step, of shape {column.row_shape}, and they are never summed. Choose one in "
        f"`fields`, such as {choices[0]}, or {otherwise}.",
        [{"fields": {role: choice}} for choice in choices[:8]],
    )


def _like_observations(cells: Cells, roles: Roles) -> Nested[Column]:
    pair = [cells.nested["observation"], cells.nested["next_observation"]]
    if problem := disagreement("the observation", pair, [roles.name("observation"), roles.name("next_observation")]):
        raise UnmappedError(
            f"{problem[0].upper()}{problem[1:]}. Give both the same parts in `fields`, or leave next_observation "
            "unused there.",
            [{"fields": {"next_observation": None}}],
        )
    return zip_leaves(lambda _, columns: reshaped(columns[1], columns[0].row_shape), pair)


def _fit_extras(roles: Roles, frame: Frame, notes: list[str]) -> dict[str, Nested[Column]]:
    extras: dict[str, Any] = {}
    unread, unfit = [], []
    for entry in roles.left_over():
        if not isinstance(entry.leaf, Column):
            unread.append(entry.name)
        elif (column := _fit_extra(entry.leaf, frame)) is None:
            unfit.append(entry.name)
        else:
            put(extras, entry.path, column)
    if unfit:
        notes.append(f"Left out, as they have no row per step: {listed(unfit)}.")
    if unread:
        notes.append(f"Left out, as they are no array of one shape: {listed(unread)}. Name one in `fields` to see why.")
    return extras


def _fit_extra(column: Column, frame: Frame) -> Column | None:
    if (fitted := frame.fit(column)) is not None:
        return fitted
    if (longer := frame.fit_longer(column)) is not None:
        return longer.at_step
    return frame.fit_per_episode(column)
