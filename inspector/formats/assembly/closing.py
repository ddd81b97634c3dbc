"""Rows that hold only an episode's final observation, and fields that are stored a row late."""

from dataclasses import dataclass, replace

import numpy as np

from inspector.core.column import Column
from inspector.core.cutting import cut_episodes
from inspector.core.errors import MappingError, OptionError
from inspector.core.indices import Array, Indices, Mask
from inspector.formats.assembly.cells import Cells
from inspector.formats.assembly.ordering import Ordered
from inspector.formats.assembly.timeline import Timeline
from inspector.formats.gathering.leaves import blank_rows, first_of, in_memory
from inspector.formats.layout import Layout
from inspector.loader.errors import UnmappedError
from inspector.loader.options import Options


@dataclass(frozen=True, eq=False)
class Closed:
    """The steps that remain once the closing rows are out."""

    ordered: Ordered
    late: tuple[str, ...] = ()  # the roles and extras to read through `after`
    after: Timeline | None = None  # the stored row after each step
    last_steps: Indices | None = None  # the steps that a closing row followed
    had_blanks: bool = False


def close_episodes(ordered: Ordered, cells: Cells, layout: Layout, options: Options, notes: list[str]) -> Closed:
    late = tuple(layout.stored_late if options.stored_late is None else options.stored_late)
    is_transition = options.last_step_is_transition
    if is_transition is None:
        is_transition = False if late else layout.last_step_is_transition
    if late and is_transition:
        raise OptionError(
            f"With the {late[0]} stored a row late, an episode's last row has none of its own. "
            "Leave `last_step_is_transition` out, or change `stored_late`."
        )
    if is_transition is None and options.stored_late is None:
        return _by_blanks(ordered, cells, notes)
    if is_transition is False:
        limit = options.max_episode_steps and options.max_episode_steps + 1
        return _without(ordered, _offsets(ordered, limit), None, late, notes)
    return Closed(ordered)


def _offsets(ordered: Ordered, limit: int | None = None) -> Indices:
    timeline = ordered.timeline
    return cut_episodes(
        timeline.n,
        done=ordered.ended(),
        stops=timeline.stops,
        late_starts=timeline.late,
        flags_cut=ordered.flags_cut,
        max_episode_steps=limit,
    ).offsets


def _without(
    ordered: Ordered, offsets: Indices, rows: Indices | None, late: tuple[str, ...], notes: list[str]
) -> Closed:
    """Take out these closing rows, by default each episode's last. Their flags move to the step before."""
    timeline = ordered.timeline
    rows = offsets[1:] - 1 if rows is None else rows
    kept = np.ones(timeline.n, bool)
    kept[rows] = False
    if not kept.any():
        raise MappingError("Every episode has just one row, so no step remains. Check `last_step_is_transition`.")
    alone = np.isin(rows, offsets)
    if alone.any():
        notes.append(f"Left out, as they hold an observation but no step: {np.count_nonzero(alone):,} episodes.")
    rows, flags = rows[~alone], {}
    for name, flag in ordered.flags.items():
        moved = flag.copy()
        moved[rows - 1] |= flag[rows]
        flags[name] = moved[kept]
    steps = np.flatnonzero(kept)
    late_starts = timeline.late[timeline.late < timeline.n]
    remaining = Timeline(timeline.n, timeline.rows, offsets, late_starts[kept[late_starts]]).keep(kept)
    after = Timeline(len(steps), timeline.stored_rows(np.minimum(steps + 1, timeline.n - 1)))
    counter = None if ordered.counter is None else ordered.counter[kept]
    closed = replace(ordered, timeline=remaining, flags=flags, counter=counter, flags_cut=False)
    return Closed(closed, late, after, np.searchsorted(steps, rows - 1))


def _by_blanks(ordered: Ordered, cells: Cells, notes: list[str]) -> Closed:
    """A row whose action is blank is no step. Where such rows open or close the episodes, the file says so itself."""
    timeline, actions = ordered.timeline, first_of(cells.nested["action"])
    if actions.dtype.kind != "f" or not (ordered.delimited or in_memory(actions)):
        return Closed(ordered)
    offsets = _offsets(ordered)
    probes = np.array([0, offsets[1] - 1, min(offsets[1], timeline.n - 1), timeline.n - 1])
    if not _blank(actions, timeline, probes).any():
        return Closed(ordered)
    steps = np.arange(timeline.n)
    rows = np.flatnonzero(
        np.concatenate([_blank(actions, timeline, part) for part in np.split(steps, offsets[1::999])])
    )
    rewards = timeline.read(cells.single["reward"]) if "reward" in cells.single else np.zeros(timeline.n)
    follows_flags = rows[0] > 0 and np.isin(rows, offsets).all() and len(rows) >= len(offsets) - 3
    if ordered.flags_cut and ordered.flags and follows_flags:
        offsets = np.union1d(timeline.bounds(), rows + 1)
    # Two episodes at least, or a lone NaN that is a defect would be taken for a convention.
    usual = len(rows) >= len(offsets) - 2 and (len(rows) > 1 or bool(np.isnan(rewards[rows]).all()))
    no_reward = np.isnan(rewards) | (rewards == 0)
    late: tuple[str, ...]
    if usual and np.array_equal(rows, offsets[:-1]) and no_reward[rows].all():
        late = ("action", "reward")
    elif usual and np.isin(rows + 1, offsets).all():
        late = () if no_reward[rows].all() else _late_reward(rewards, offsets)
    else:
        return Closed(ordered)
    notes.append(
        f"Each episode's first row has no {late[0]}, so it is taken to be stored a row late. Override this with "
        "`stored_late`."
        if late
        else "Each episode's last row has no action, so it is taken as the final observation. Override this with "
        "`last_step_is_transition`."
    )
    return replace(_without(ordered, offsets, None if late else rows, late, notes), had_blanks=True)


def _late_reward(rewards: Array, offsets: Indices) -> tuple[str, ...]:
    if np.isnan(rewards[offsets[:-1]]).all():
        return ("reward",)
    raise UnmappedError(
        "Each episode's last row has a reward but no action. If rewards are stored with the observation that they "
        "led to, set `stored_late` to reward. If that last reward means nothing, set `last_step_is_transition` "
        "to false.",
        [{"stored_late": ["reward"]}, {"last_step_is_transition": False}],
    )


def _blank(actions: Column, timeline: Timeline, steps: Indices) -> Mask:
    return blank_rows(actions[timeline.stored_rows(steps)])
