"""How the stored arrays line up: flat or on two leading axes, and in one piece or in items (files, groups, records).

A frame numbers its cells row by row, and gives each field that fits it as a column with one row per cell.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from inspector.core.column import Column
from inspector.core.display import listed
from inspector.core.errors import MappingError
from inspector.core.indices import Indices, Mask, offsets_of
from inspector.core.views import Repeated, Rows, Runs, SplitRows, merge_axes, sliced
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import as_flag, is_flag, role_selection
from inspector.loader.layout import FLAG_ROLES, Field, Layout, RawTable, is_scalar


class WithFinalRow(NamedTuple):
    """An array with T + 1 rows for T steps, split into each step's own row and the row after it."""

    at_step: Column
    following: Column
    items: Mask  # the items that have the extra row


@dataclass(frozen=True, eq=False)
class Frame:
    """The leading axes and the items that all per-step fields share."""

    axes: str
    offsets: Indices  # rows offsets[i]..offsets[i+1]-1 of the first axis are item i
    width: int = 1  # the size of the second leading axis
    has_items: bool = False
    bounds_role: str | None = None  # the role, if any, that lists each episode's length, start or end

    @property
    def n_rows(self) -> int:
        return int(self.offsets[-1])

    @property
    def n(self) -> int:
        return self.n_rows * self.width

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    @property
    def is_grid(self) -> bool:
        return self.axes != "step"

    @property
    def time_first(self) -> bool:
        return self.axes.startswith("step")

    @property
    def has_episode_axis(self) -> bool:
        """Whether one of the two axes numbers episodes."""
        return "episode" in self.axes

    @property
    def rings_on_columns(self) -> bool:
        """Whether a ring buffer would run along the second leading axis."""
        return self.axes in ("env,step", "step,episode")

    @property
    def holds_episodes(self) -> bool:
        """Whether the storage itself keeps episodes apart, by an axis or by items."""
        return self.has_episode_axis or (self.has_items and not self.is_grid)

    def fit(self, field: Field) -> Column | None:
        """Return the field with one row per cell, or None unless the field has exactly one row per step."""
        column = field.column
        if len(column) != self.n_rows or (self._has_own_items(field) and np.any(field.offsets != self.offsets)):
            return None
        if not self.is_grid:
            return column
        return merge_axes(column) if column.shape[1:2] == (self.width,) else None

    def fit_longer(self, field: Field) -> WithFinalRow | None:
        """Return the field with one row per cell, or None unless the field has T + 1 rows along the time axis."""
        column, width = field.column, self.width
        if not self.time_first:
            if column.shape[:2] != (self.n_rows, width + 1):
                return None
            starts, offsets = np.arange(self.n_rows) * (width + 1), np.arange(self.n_rows + 1) * width
            now, following = (Runs(merge_axes(column), starts + shift, offsets) for shift in (0, 1))
            return WithFinalRow(now, following, np.ones(len(self.lengths), bool))
        own: Any = field.offsets if self._has_own_items(field) else offsets_of(self.lengths + 1)
        surplus = np.diff(own) - self.lengths
        if own[-1] != len(column) or not np.isin(surplus, (0, 1)).all():
            return None
        if self.is_grid and column.shape[1:2] != (width,):
            return None
        cells = merge_axes(column) if self.is_grid else column
        if len(self.lengths) == 1:
            return WithFinalRow(sliced(cells, 0, self.n), sliced(cells, len(cells) - self.n, len(cells)), surplus == 1)
        now, following = (Runs(cells, (own[:-1] + shift) * width, self.offsets * width) for shift in (0, surplus))
        return WithFinalRow(now, following, surplus == 1)

    def fit_per_episode(self, field: Field) -> Column | None:
        """Repeat a field with one row per episode or item over its cells. Return None for any other field."""
        column = field.column
        if self.axes == "episode,step" and len(column) == self.n_rows:
            return Repeated(column, np.arange(self.n_rows + 1) * self.width)
        if self.axes == "step,episode" and len(column) == self.width and is_scalar(column):
            return Rows(column, np.arange(self.n) % self.width)
        # An item's vector of d numbers, such as its goal, was concatenated as d rows.
        if field.offsets is not None and self._has_own_items(field):
            sizes = np.diff(field.offsets)
            if np.ptp(sizes) or not sizes[0]:
                return None
            column = column if sizes[0] == 1 else SplitRows(column, int(sizes[0]))
        fits = self.has_items and len(column) == len(self.lengths)
        return Repeated(column, self.offsets * self.width) if fits else None

    def mismatch(self, name: str, field: Field, reference: str, table: RawTable) -> str:
        """Describe how the length of a field that does not fit differs from the reference field's."""
        column = field.column
        if self.is_grid:
            return f"{name} has shape {column.shape} but {reference} begins with {self.n_rows, self.width}"
        if field.offsets is None or not self._has_own_items(field):
            episodes = f" in {len(self.lengths):,} episodes" if self.has_items else ""
            return f"{name} has {len(column):,} rows but {reference} has {self.n:,}{episodes}"
        own = np.diff(field.offsets)
        surplus = own - self.lengths
        at = int(np.argmax(surplus != (np.median(surplus) if np.median(surplus) in (0, 1) else 0)))
        at = at if surplus[at] else int(np.argmax(surplus != 0))
        return f"in {table.item_name(at)}, {name} has {own[at]:,} rows but {reference} has {self.lengths[at]:,}"

    def _has_own_items(self, field: Field) -> bool:
        return self.has_items and field.offsets is not None and len(field.offsets) == len(self.offsets)


def frame_of(layout: Layout) -> Frame:
    """Find the frame from the layout's axes and the shape of its reference field."""
    role = reference_role(layout)
    reference = role_selection(layout, role).first
    column, has_items = reference.column, reference.offsets is not None
    offsets = np.array([0, len(column)]) if reference.offsets is None else reference.offsets
    if layout.axes != "step":
        if column.ndim < 2:
            name = role_name(layout, role)
            raise MappingError(f"`axes` is {layout.axes}, but {name} has only one axis. Leave `axes` out.")
        return Frame(layout.axes, offsets, column.shape[1], has_items)
    if has_items:
        return Frame("step", offsets, has_items=True)
    if layout.lengths is not None or "length" in layout.fields:
        if layout.rings:  # the lengths then count the written rows, in time order
            return Frame("step", offsets, bounds_role="length")
        return Frame("step", stated_offsets(layout, len(column)), has_items=True, bounds_role="length")
    for flag in ("done", "first") if not layout.rings else ():
        if flag in layout.fields and (ends := _listed_bounds(layout, flag, len(column))) is not None:
            return Frame("step", ends, has_items=True, bounds_role=flag)
    surplus = len(_column(layout, "observation")) - len(column)
    if surplus > 1 and not layout.rings and len(bounds := _marked_bounds(layout, len(column))) == surplus + 1:
        return Frame("step", bounds, has_items=True)  # each episode has T + 1 observations
    return Frame("step", offsets)


def role_name(layout: Layout, role: str) -> str:
    """Name a role's fields for a message: `obs`, or `field 2` for a position in a tuple."""
    names = listed(layout.fields[role])
    return f"field {names}" if names.isdecimal() else names


def reference_role(layout: Layout) -> str:
    """Choose the role that has exactly one row for each step. Observations may have more."""
    return "reward" if "reward" in layout.fields and not has_episode_rewards(layout) else _length_role(layout)


def has_episode_rewards(layout: Layout) -> bool:
    """Tell whether the reward field has one value for each episode, and not one for each step."""
    if "reward" not in layout.fields:
        return False
    rewards, per_step = (role_selection(layout, role).first for role in ("reward", _length_role(layout)))
    n = len(rewards.column)
    if not is_scalar(rewards.column) or (rewards.offsets is not None and np.any(np.diff(rewards.offsets) != 1)):
        return False
    if layout.axes != "step":
        return "episode" in layout.axes and per_step.column.shape[layout.axes.startswith("step") :][:1] == (n,)
    if per_step.offsets is not None:
        return n == len(per_step.offsets) - 1 != len(per_step.column)
    if not 1 < n < len(per_step.column) / 2:
        return False
    if "length" in layout.fields:
        return len(_column(layout, "length")) == n
    return len(_marked_bounds(layout, len(per_step.column))) == n + 1


def stated_offsets(layout: Layout, n: int) -> Indices:
    """Turn the stated episode lengths into offsets. A single length holds for every episode."""
    is_field = "length" in layout.fields
    lengths = np.asarray(_column(layout, "length") if is_field else layout.lengths).ravel()
    if is_field and len(lengths) == 1 and are_counts(lengths) and 0 < lengths[0] < n:
        return np.append(np.arange(0, n, int(lengths[0])), n)
    if not are_counts(lengths) or lengths.sum(dtype=np.float64) != n:
        total = f"add up to {lengths.sum(dtype=np.float64):,.0f}" if are_counts(lengths) else "are not all counts"
        raise UnmappedError(
            f"The episode lengths in {role_name(layout, 'length') if is_field else 'the file'} {total}, but there are "
            f"{n:,} steps. Correct the source, or leave length unused in `fields`.",
            [("Without the lengths", {"fields": {"length": None}})],
        )
    return offsets_of(lengths.astype(np.int64))


def are_counts(values: Any) -> bool:
    """Tell whether all values are non-negative whole numbers."""
    is_numeric = values.dtype.kind in "iuf"
    return is_numeric and bool(np.all(np.isfinite(values) & (values >= 0) & (np.floor(values) == values)))


def _length_role(layout: Layout) -> str:
    """Choose the role other than the reward whose length best gives the number of steps."""
    return next(role for role in ("action", "next_observation", "observation") if role in layout.fields)


def _column(layout: Layout, role: str) -> Column:
    return role_selection(layout, role).first.column


def _listed_bounds(layout: Layout, role: str, n: int) -> Indices | None:
    """Read a field of row indices, such as `episode_ends`, as episode offsets. Return None for any other field."""
    column = _column(layout, role)
    if not 0 < len(column) < n or not is_scalar(column) or column.dtype.kind not in "iuf":
        return None
    values = column[:].ravel()
    if not are_counts(values) or np.any(np.diff(values.astype(np.int64)) <= 0) or values[-1] > n:
        return None
    if (role == "done" and values[-1] == n) or (role == "first" and values[0] == 0):
        return np.unique(np.concatenate([[0], values, [n]]).astype(np.int64))
    if len(values) == 1:  # a single flag, such as a trainer's own `done`
        return None
    if values[0] == 0 and values[-1] < n - 1:
        return np.append(values.astype(np.int64), n)
    raise UnmappedError(
        f"{role_name(layout, role)} seems to list rows, but does not {'end at' if role == 'done' else 'begin with'} "
        f"{n if role == 'done' else 0:,}, so its episodes are unclear. Leave {role} unused in `fields`.",
        [(f"Without {role_name(layout, role)}", {"fields": {role: None}})],
    )


def _marked_bounds(layout: Layout, n: int) -> Indices:
    """Compute the episode offsets of n flat rows from their flags and ids."""
    bounds = [np.array([0, n])]
    for role in (*FLAG_ROLES, "episode"):
        if role in layout.fields and len(column := _column(layout, role)) == n and is_scalar(column):
            values = column[:].ravel()
            if role == "episode":
                bounds.append(np.flatnonzero(values[1:] != values[:-1]) + 1)
            elif is_flag(values):
                bounds.append(np.flatnonzero(as_flag(values, role, role == "not_done")) + (role != "first"))
    return np.unique(np.concatenate(bounds))
