"""Account for every field that has no role: it becomes an extra, or is left out with a reason."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from inspector.core.column import ArrayColumn, Column, RangeColumn
from inspector.core.indices import Array, Indices, run_of
from inspector.core.nested import Nested, leaves
from inspector.core.views import Mapped, Repeated
from inspector.loader.build.frame import Frame
from inspector.loader.build.steps import Steps
from inspector.loader.fields import levels, role_selection
from inspector.loader.layout import PACKED, Field


def extras_of(
    steps: Steps, as_extras: set[str], view: Callable[[str, Column], Column], offsets: Indices
) -> tuple[dict[str, Nested[Column]], dict[str, str]]:
    """Return the extras, put in time order by `view`, and {name: reason} for the fields that are left out.

    The fields of the roles in `as_extras` become extras too. `offsets` are those of the episodes.
    """
    layout, table = steps.layout, steps.layout.table
    taken = {name for role in layout.fields.keys() - as_extras for name in role_selection(layout, role).used}
    ignored = {tuple(levels(name)) for name in layout.ignored}
    extras: dict[str, Any] = {}
    left_out = {name: why for name, why in layout.ignored.items() if why and name not in taken}
    for name, value in {**table.scalars, **table.unreadable, **table.fields}.items():
        path = tuple(levels(name))
        if name in taken or name == PACKED or any(path[:end] in ignored for end in range(1, len(path) + 1)):
            continue
        if name in table.unreadable:
            left_out[name] = str(value)
        elif not isinstance(value, Field):
            left_out[name] = "It is a single value, not one for each step or episode."
        elif (column := _fit(steps, value)) is not None:
            _put(extras, value.path or (name,), view(name, column))
        elif _has_row_per_episode(steps, value, len(offsets) - 1):
            _put(extras, value.path or (name,), Repeated(value.column, offsets))
        else:
            left_out[name] = f"Its shape, {value.column.shape}, could not be matched to the steps or episodes."
    if "env" not in extras and (envs := _environments(steps)) is not None:
        extras["env"] = view("env", envs)
    return extras, left_out


def _has_row_per_episode(steps: Steps, field: Field, n_episodes: int) -> bool:
    """Tell whether a field beside flat arrays lists the episodes that flags or ids mark, in their stored order."""
    if steps.frame.has_items or steps.timeline.rows is not None or not 1 < len(field.column) == n_episodes:
        return False
    # A vector such as `obs_mean` may have as many entries as there are episodes by chance.
    values = [steps.columns(role) for role in ("observation", "action") if role in steps.roles]
    return not any(n_episodes in column.row_shape for value in values for _, column in leaves(value))


def _fit(steps: Steps, field: Field) -> Column | None:
    """Return the field with one row per cell, if it has a row per step, per observation or per episode."""
    if (column := steps.frame.fit(field)) is not None:
        return column
    longer = steps.frame.fit_longer(field)
    return steps.frame.fit_per_episode(field) if longer is None else longer.at_step


def _put(extras: dict[str, Any], path: tuple[str, ...], column: Column) -> None:
    for key in path[:-1]:
        extras = extras.setdefault(key, {})
    extras[path[-1]] = column


def _environments(steps: Steps) -> Column | None:
    """Return a column with each cell's environment number, or None if there is only one environment."""
    frame, stored = steps.frame, steps.stored
    if steps.layout.n_envs > 1:
        envs = np.zeros(frame.n, np.min_scalar_type(steps.layout.n_envs))
        envs[stored.cells(np.arange(stored.n))] = stored.positions() % steps.layout.n_envs
        return ArrayColumn(envs)
    if "env" not in frame.axes or (frame.width if frame.time_first else frame.lengths.max()) < 2:
        return None
    return Mapped(partial(_env_of_cells, frame), [RangeColumn(frame.n)], (), np.int64)


def _env_of_cells(frame: Frame, cells: Array) -> Array:
    rows, columns = np.divmod(cells, frame.width)
    return columns if frame.time_first else rows - frame.offsets[run_of(frame.offsets, rows)]
