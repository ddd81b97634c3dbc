"""A Layout's fields with one row per cell, and the time order of its steps. Everything is computed on first use."""

from functools import cached_property, reduce
from typing import Any

import numpy as np

from inspector.core.column import Column
from inspector.core.episode_bounds import cut_episodes
from inspector.core.errors import MappingError
from inspector.core.indices import Array, Indices, Mask
from inspector.core.joined_fields import disagreement
from inspector.core.nested import Nested, leaves, map_leaves, zip_leaves
from inspector.core.views import Runs, reshaped
from inspector.loader.build import order, padding
from inspector.loader.build.frame import (
    WithFinalRow,
    frame_of,
    has_episode_rewards,
    reference_role,
    role_name,
    stated_offsets,
)
from inspector.loader.build.timeline import Timeline, changes, ranks
from inspector.loader.errors import UnmappedError, field_choices
from inspector.loader.fields import as_flag, role_selection
from inspector.loader.layout import END_ROLES, FLAG_ROLES, Field, Layout, blank_rows, is_scalar

_PER_EPISODE_ROLES = (*FLAG_ROLES, "episode", "env", "length", "reward")


def arrange(layout: Layout) -> "Steps":
    """Return the layout's Steps, which are cached on the layout."""
    if "steps" not in layout.cache:
        layout.cache["steps"] = Steps(layout)
    return layout.cache["steps"]


def restarts(step: Array) -> Indices:
    """List the steps, after the first, at which a counter is back at its lowest value."""
    return np.flatnonzero(step[1:] == np.nanmin(step)) + 1


class Steps:
    """A layout's steps. Each timeline refines the previous one: `stored`, then `unpadded`, then `timeline`."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.frame = layout, frame_of(layout)
        self.bounds_role = self.frame.bounds_role
        self.roles = layout.fields.keys() - {self.bounds_role}

    def columns(self, role: str) -> Nested[Column]:
        """Return the observation, next observation or action, with one row per cell."""
        if role == "observation" and self.with_final_row is not None:
            return map_leaves(lambda part: part.at_step, self.with_final_row)
        value = role_selection(self.layout, role).value
        columns = zip_leaves(lambda name, fields: self._fit(name, fields[0]), [value], self._name(role))
        return self._like_observations(role, columns) if role == "next_observation" else columns

    def single(self, role: str) -> Column:
        """Return a role with one value per step or episode, such as the reward, as a column of shape (n_cells,)."""
        field, name = role_selection(self.layout, role).value, self._name(role)
        if isinstance(field, dict):
            raise self._several_values(role, None)
        column = self.frame.fit_per_episode(field) if self.is_per_episode(role) else None
        column = self._fit(name, field) if column is None else column
        if 0 in column.row_shape:
            shape = field.column.shape
            raise MappingError(f"{name} has shape {shape}, so it holds no values. Choose another with `fields`.")
        if not is_scalar(column):
            raise self._several_values(role, column)
        if role in ("reward", "step", "length") and not column.is_numeric:
            advice = getattr(field.column, "reason", "Choose another field with `fields`")
            raise MappingError(f"{name} holds text, but the {role} is a number. {advice[0].upper()}{advice[1:]}.")
        return reshaped(column, ())

    def is_per_episode(self, role: str) -> bool:
        if role == "reward":
            return has_episode_rewards(self.layout)
        return role in _PER_EPISODE_ROLES and self.frame.fit(role_selection(self.layout, role).first) is None

    def read(self, role: str, timeline: Timeline | None = None) -> Any:
        """Read a role with one value per step, in time order. Return None if no field has that role."""
        if role not in self.roles:
            return None
        timeline = self.timeline if timeline is None else timeline
        if role == "reward" and self.is_per_episode(role):
            return np.zeros(timeline.n)  # an episode's reward is placed only once the episodes are known
        return timeline.arranged(self._by_cell(role))

    def numeric_columns(self, at_step: bool = False) -> list[Column]:
        """List the numeric columns of the reward, action, next observation and observation, in that order.

        With T + 1 observations, the first padding cell still holds a real observation. So the observation after each
        cell is listed instead, unless `at_step` is set.
        """
        has_rewards = "reward" in self.roles and not self.is_per_episode("reward")
        values = [self.single("reward")] if has_rewards else list[Any]()
        values += [self.columns(role) for role in ("action", "next_observation") if role in self.roles]
        values.append(self.columns("observation") if self.with_final_row is None or at_step else self.following)
        return [column for value in values for _, column in leaves(value) if column.is_numeric and column.row_bytes]

    @cached_property
    def with_final_row(self) -> Nested[WithFinalRow] | None:
        """The observation's columns if they have T + 1 rows for T steps, and otherwise None."""
        selection = role_selection(self.layout, "observation")
        if self.frame.fit(selection.first) is not None or (first := self.frame.fit_longer(selection.first)) is None:
            return None

        def fit(name: str, fields: list[Field]) -> WithFinalRow:
            part = self.frame.fit_longer(fields[0])
            if part is None or not np.array_equal(part.items, first.items):
                raise MappingError(
                    f"{name} has {len(fields[0].column):,} rows, but other parts of the observation have "
                    f"{len(selection.first.column):,}. Choose parts of one length with `fields`."
                )
            return part

        return zip_leaves(fit, [selection.value], self._name("observation"))

    @cached_property
    def following(self) -> Nested[Column] | None:
        """The observation stored after each cell, if there are T + 1 or the ring has a spare row. Otherwise None."""
        if self.with_final_row is not None:
            return map_leaves(lambda part: part.following, self.with_final_row)
        if not any(ring.spare_row for ring in self.layout.rings):
            return None
        shift, n = self.frame.width if self.frame.time_first else 1, self.frame.n
        starts, offsets = np.array([shift, 0]), np.array([0, n - shift, n])
        return map_leaves(lambda column: Runs(column, starts, offsets), self.columns("observation"))

    def final_observations(self, first_cells: Indices, last_cells: Indices) -> tuple[Nested[Column], Indices]:
        """Return the `final_observation` columns, and the row of each episode, given its first and last cell."""
        selection, frame = role_selection(self.layout, "final_observation"), self.frame
        n_stored, lengths = len(selection.first.column), last_cells - first_cells + 1
        for fit in (frame.fit, frame.fit_per_episode):
            if all(fit(field) is not None for _, field in leaves(selection.value)):
                columns: Any = map_leaves(fit, selection.value)
                return self._like_observations("final_observation", columns), last_cells
        rows = ranks(first_cells)
        # Episodes that overlap in time may be listed in order of start or of end, so both orders must agree.
        is_in_order = n_stored == len(rows) and (frame.has_episode_axis or np.array_equal(rows, ranks(last_cells)))
        if not is_in_order and (np.ptp(lengths) or n_stored * lengths[0] != frame.n):
            raise MappingError(
                f"The {n_stored:,} rows of {self._name('final_observation')} cannot be matched to the "
                f"{len(rows):,} episodes. Leave final_observation unused in `fields`."
            )
        if not is_in_order:  # the buffer preallocated a row for every episode that fits
            rows = first_cells // lengths[0]
        return self._like_observations("final_observation", map_leaves(lambda f: f.column, selection.value)), rows

    @cached_property
    def stored(self) -> Timeline:
        """The written cells in the order of the axes and rings, padding included."""
        timeline = order.stored_order(self.frame, self.layout.rings, self.layout.joined)
        if not timeline.n:
            raise MappingError("The source holds no steps. Check that the recording wrote any.")
        return timeline

    @cached_property
    def unpadded(self) -> Timeline:
        """The steps without padding, and with interleaved environments separated."""
        timeline, real = self.stored, self._real_steps
        if self.layout.n_envs > 1:
            by_step = order.separated(
                Timeline(timeline.n, None, timeline.stops, timeline.late_starts),
                timeline.positions() % self.layout.n_envs,
            )
            steps = by_step.cells(np.arange(timeline.n))
            timeline = timeline.reordered(steps, by_step.stops, by_step.late_starts)
            real = None if real is None else real[steps]
        timeline = timeline if real is None else timeline.keep(real)
        if not timeline.n:
            raise MappingError("The source holds no steps, only padding. Check the mask and the lengths in `fields`.")
        return timeline

    @property
    def is_padded(self) -> bool:
        return self.unpadded.n < self.stored.n

    @cached_property
    def timeline(self) -> Timeline:
        """The steps in time order, with a stop at every episode boundary except end flags and the time limit."""
        layout, timeline = self.layout, self.unpadded
        # Apply the episode lengths that the frame could not use, as in a ring.
        frame_uses_lengths = self.bounds_role is not None and self.frame.has_items
        if (self.bounds_role is not None or layout.lengths is not None) and not frame_uses_lengths:
            timeline = timeline.with_stops(stated_offsets(layout, timeline.n))
        if layout.lacks_start:
            has_envs = layout.n_envs > 1 or "env" in layout.axes
            timeline = timeline.with_stops(timeline.stops[:0], timeline.bounds[: -1 if has_envs else 1])
        if "env" in self.roles:
            timeline = order.separated(timeline, self.read("env", timeline))
        timeline = self._by_ids(timeline)
        if "first" in self.roles:
            first, starts = as_flag(self.read("first", timeline), self._name("first")), timeline.bounds[:-1]
            timeline = timeline.with_stops(np.flatnonzero(first), starts[~first[starts]] if first.any() else None)
        if layout.counter_cuts and "step" in self.roles:
            timeline = timeline.with_stops(restarts(self.read("step", timeline)))
        return timeline

    def ids(self, timeline: Timeline) -> Any:
        """Read each step's episode id, made unique across environments. A blank id repeats the id above it."""
        ids = self.read("episode", timeline)
        if ids is not None and (blank := blank_rows(ids)).any():
            if blank[0] or not changes(ids[~blank]).all():  # a merged cell names its episode once
                raise MappingError(
                    f"{self._name('episode')} is blank in some rows. Fill it in, or leave episode unused in `fields`."
                )
            ids = ids[np.maximum.accumulate(np.arange(len(ids)) * ~blank)]
        if ids is not None and "env" in self.roles:
            return ranks(self.read("env", timeline)) * len(ids) + ranks(ids)
        return ids

    @cached_property
    def flags(self) -> dict[str, Mask]:
        """The stored flags among terminated, truncated and done, in time order."""
        return self._flags(self.timeline)

    @cached_property
    def ended(self) -> Mask | None:
        """The steps with any end flag. None if no flags are stored."""
        return _any(self.flags)

    def ended_cells(self) -> Mask:
        """Mark the cells with any end flag."""
        frame = self.frame
        cells = Timeline(frame.n, stops=frame.offsets * frame.width)
        ended = _any(self._flags(cells, per_episode=not frame.is_grid))
        return np.zeros(frame.n, bool) if ended is None else ended

    @property
    def flags_cut(self) -> bool:
        return not self._has_own_bounds if self.layout.flags_cut is None else self.layout.flags_cut

    @property
    def is_delimited(self) -> bool:
        """Whether something other than end flags says where episodes lie."""
        return self._has_own_bounds or "first" in self.roles or self.layout.counter_cuts

    def offsets(self, limit: int | None = None) -> Indices:
        """Compute the episode offsets in the timeline, of shape (n_episodes + 1,), cutting at the time `limit`."""
        stops, late = self.timeline.stops, self.timeline.late_starts
        return cut_episodes(
            self.timeline.n,
            done=self.ended,
            stops=stops,
            late_starts=late,
            flags_cut=self.flags_cut,
            max_episode_steps=limit,
        ).offsets

    def padding_cells(self, kind: str) -> Mask:
        """Mark the steps of the `stored` timeline that this value of the `padding` option removes."""
        if kind == "after_end":
            return padding.after_end(self.stored, self.stored.arranged(self.ended_cells()))
        if not (columns := self.numeric_columns()):
            return np.zeros(self.stored.n, bool)
        if kind == "empty":
            return padding.empty(self.stored, columns)
        at_step = self.numeric_columns(at_step=True)
        if kind == "filler":
            return padding.filler(self.stored, columns, at_step)
        return padding.repeated(self.stored, columns, None if self.with_final_row is None else at_step[-1])

    @property
    def _has_own_bounds(self) -> bool:
        in_items = self.frame.holds_episodes and not len(self.layout.joined)
        return in_items or bool(self.bounds_role) or "episode" in self.roles or self.layout.lengths is not None

    @cached_property
    def _real_steps(self) -> Mask | None:
        """A mask of the steps of `stored` that are not padding, or None if the layout has no padding."""
        stored, real = self.stored, None
        if "mask" in self.roles:
            real = as_flag(self.read("mask", stored), self._name("mask"))
        elif "length" in self.roles:
            lengths, room = self.read("length", stored), int(np.diff(stored.bounds).max())
            if not np.all((lengths >= 0) & (lengths <= room) & (lengths == np.floor(lengths))):
                raise MappingError(
                    f"{self._name('length')} holds lengths from {lengths.min():g} to {lengths.max():g}, but the "
                    f"arrays have room for {room:,} steps. Check `axes` and `fields`."
                )
            real = stored.positions() < lengths
        if self.layout.padding == "none":
            return real
        return ~self.padding_cells(self.layout.padding) & (True if real is None else real)

    def _by_ids(self, timeline: Timeline) -> Timeline:
        """Apply the `row_order` option, and add a stop wherever the episode id changes."""
        ids, row_order = self.ids(timeline), self.layout.row_order
        if row_order == "step":
            return order.sorted_by_step(timeline, ids, self.read("step", timeline))
        if ids is None:
            return timeline
        if row_order == "episode":
            return order.gathered(timeline, ids, self.read("step", timeline), _any(self._flags(timeline, False)))
        return timeline.with_stops(np.flatnonzero(changes(ids)))

    def _flags(self, timeline: Timeline, per_episode: bool = True) -> dict[str, Mask]:
        flags: dict[str, Mask] = {}
        for role in (role for role in END_ROLES if role in self.roles and role.removeprefix("not_") not in flags):
            flag = as_flag(self.read(role, timeline), self._name(role), inverted=role == "not_done")
            if self.is_per_episode(role):  # a per-episode flag belongs to the episode's last step
                flag = flag & per_episode & np.isin(np.arange(1, timeline.n + 1), timeline.bounds, kind="table")
            flags[role.removeprefix("not_")] = flag
        return flags

    def _by_cell(self, role: str) -> Array:
        # Read the whole column once and cache it, because inference tries many layouts of one table.
        frame, cache = self.frame, self.layout.table.cache
        key = ("values", self.layout.fields[role], frame.axes, frame.offsets.tobytes() if frame.bounds_role else b"")
        column = self.single(role)
        if key not in cache:
            cache[key] = column[:]
        return cache[key]

    def _name(self, role: str) -> str:
        return role_name(self.layout, role)

    def _fit(self, name: str, field: Field) -> Column:
        if (column := self.frame.fit(field)) is None:
            reference = self._name(reference_role(self.layout))
            raise MappingError(
                f"The arrays differ in length: {self.frame.mismatch(name, field, reference, self.layout.table)}. Each "
                "needs one row per step, and observations may have one more per episode. Correct the source, or choose "
                "other `fields` or `axes`."
            )
        return column

    def _like_observations(self, role: str, columns: Nested[Column]) -> Nested[Column]:
        """Give next or final observations the keys and shapes of the observation, or raise if they differ."""
        now = self.columns("observation")
        if isinstance(now, dict) and isinstance(columns, dict) and len(self.layout.fields[role]) == len(now) > 1:
            # Parts that were named one by one pair up in order, as obs_a with next_obs_a.
            are_pairs = all(a in b or b in a for a, b in zip(now, columns, strict=False))
            columns = dict(zip(now, columns.values(), strict=False)) if are_pairs else columns
        pair = [now, columns]
        if problem := disagreement("the observation", pair, [self._name("observation"), self._name(role)]):
            raise UnmappedError(
                f"{problem[0].upper()}{problem[1:]}. Give both the same parts in `fields`, or leave {role} "
                "unused there.",
                [(f"Without {self._name(role)}", {"fields": {role: None}})],
            )
        return zip_leaves(lambda _, both: reshaped(both[1], both[0].row_shape), pair)

    def _several_values(self, role: str, column: Column | None) -> UnmappedError:
        """Build the question for a role, such as the reward, that needs one value per step but has several."""
        used, name = role_selection(self.layout, role).used, self.layout.fields[role][0]
        choices = used
        if column is not None and len(used) <= 1:  # one array, whose entries are the choices
            choices = tuple(f"{name}[{at}]" for at in range(min(8, column.shape[-1])))
        otherwise = "set `axes` if they belong to different environments"
        if role == "episode":
            otherwise = "name one as episode and the other as env, if episodes are counted within runs"
        elif self.frame.is_grid or (column is not None and column.ndim > 2):
            otherwise = "reshape the arrays to (step, env) if they have three leading axes, such as (update, step, env)"
        shape = "" if column is None else f", of shape {column.row_shape}"
        return UnmappedError(
            f"{self._name(role)} has several values a step{shape}, and they are never summed. "
            f"Choose one in `fields`, such as {choices[0]}, or {otherwise}.",
            field_choices(role, choices[:8]),
        )


def _any(flags: dict[str, Mask]) -> Mask | None:
    return reduce(np.logical_or, flags.values()) if flags else None
