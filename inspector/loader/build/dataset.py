"""Assemble the Dataset that a Layout describes."""

from dataclasses import replace
from typing import Any

import numpy as np

from inspector.core.column import ArrayColumn, Column, RangeColumn
from inspector.core.dataset import Dataset
from inspector.core.display import count
from inspector.core.episode import StepColumns
from inspector.core.errors import OptionError
from inspector.core.indices import Array, Indices, Mask, run_of
from inspector.core.metadata import Metadata, Stored
from inspector.core.nested import Nested, first_leaf, map_leaves
from inspector.core.views import Mapped, cast, rows_view
from inspector.loader.build.episodes import Transitions, cut, transitions_of
from inspector.loader.build.extras import extras_of
from inspector.loader.build.steps import Steps, arrange
from inspector.loader.fields import role_selection
from inspector.loader.layout import Layout, NullableColumn, blank_rows


def build(layout: Layout) -> Dataset:
    """Make the dataset that a layout describes.

    Flags, ids and counters are read whole. Other columns stay lazy, except for the rows that show padding, blank
    actions or a missing final observation.
    """
    steps = arrange(layout)
    observations = steps.columns("observation")
    actions = steps.columns("action") if "action" in steps.roles else None
    if "reward" in layout.stored_late and "reward" not in steps.roles:
        raise OptionError("`stored_late` names the reward, but there is none. Name it in `fields`.")
    transitions = transitions_of(steps)
    timeline, (cuts, counter_restarts) = transitions.timeline, cut(steps, transitions)

    def view(name: str, value: Nested[Column]) -> Any:
        own = transitions.after if transitions.after and name in layout.stored_late else timeline
        return map_leaves(lambda column: own.view(_restore_dtype(column, own.rows)), value)

    rewards = None
    if "reward" in steps.roles and steps.is_per_episode("reward"):
        rewards = _rewards_on_last_steps(steps, transitions, cuts.offsets)
    elif "reward" in steps.roles:
        rewards = view("reward", steps.single("reward"))
    if actions is not None:
        has_blanks = layout.closing_rows != "none" or layout.padding == "empty"
        actions = _as_whole_numbers(actions, view("action", actions)) if has_blanks else view("action", actions)
    stored: dict[str, Any] = {name: ArrayColumn(flag) for name, flag in transitions.flags.items()}
    if "next_observation" in steps.roles:
        stored["next_observations"] = map_leaves(timeline.view, _next_observations(steps, transitions, cuts.offsets))
    if counter_restarts and transitions.counter is not None:
        stored["step"] = ArrayColumn(transitions.counter)
    as_extras = {"episode", "env"} | (set() if counter_restarts else {"step"})
    extras, left_out = extras_of(steps, as_extras, view, cuts.offsets)
    finals, has_final = _final_observations(steps, transitions, cuts.offsets)
    ds = Dataset.assemble(
        StepColumns(view("observation", observations), actions, rewards, extras),
        cuts,
        final_observations=finals,
        has_final=has_final,
        stored=Stored(**stored),
        source_rows=timeline.view(RangeColumn(steps.frame.n)),
    )
    note = f"Left out, as they hold an observation but no step: {count(transitions.n_empty, 'episode')}."
    assumptions = (*layout.assumptions, note) if transitions.n_empty else tuple(layout.assumptions)
    return replace(ds, metadata=_metadata(layout, counter_restarts), assumptions=assumptions, left_out=left_out)


def _metadata(layout: Layout, counter_restarts: bool) -> Metadata:
    roles = [role for role in ("observation", "action") if role in layout.fields]
    labels = {role: names for role in roles if (names := role_selection(layout, role).labels)}
    return replace(
        layout.metadata,
        fields={role: names for role, names in layout.fields.items() if role != "step" or counter_restarts},
        labels={**layout.metadata.labels, **labels},
        max_episode_steps=layout.time_limit or layout.metadata.max_episode_steps,
    )


def _restore_dtype(column: Column, cells: Indices | None) -> Column:
    """Restore the stored dtype of a column with None rows, if none of those rows is among these cells."""
    is_whole = isinstance(column, NullableColumn) and cells is not None and not column.missing[cells].any()
    return column.filled if is_whole else column  # type: ignore[attr-defined]


def _as_whole_numbers(stored: Nested[Column], actions: Nested[Column]) -> Nested[Column]:
    """Cast discrete actions back to integers, if they became floats only because of NaN in rows that are not steps."""
    if isinstance(actions, dict) or actions.ndim > 1 or actions.dtype.kind != "f":
        return actions
    had_blanks = np.isnan(first_leaf(stored)[:]).any()
    return cast(actions, np.int64) if had_blanks and np.all(actions[:] % 1 == 0) else actions


def _rewards_on_last_steps(steps: Steps, transitions: Transitions, offsets: Indices) -> Column:
    """Build the reward column from one reward per episode, which goes on the episode's last step."""
    timeline = transitions.timeline
    if steps.frame.holds_episodes:
        last = timeline.bounds[1:] - 1
        values = steps.single("reward")[timeline.cells(last)]
    else:
        last, values = offsets[1:] - 1, role_selection(steps.layout, "reward").first.column[:].ravel()
        if len(values) != len(last) or timeline.rows is not None:
            raise OptionError("There is one reward per stored episode, but these options change the episodes.")
    rewards = np.zeros(timeline.n, values.dtype)
    rewards[last] = values
    return ArrayColumn(rewards)


def _next_observations(steps: Steps, transitions: Transitions, offsets: Indices) -> Nested[Column]:
    """Return the next observation of each cell. None on an episode's last step does not change the dtype."""
    columns = steps.columns("next_observation")
    if not isinstance(first_leaf(columns), NullableColumn):
        return columns
    inner = transitions.timeline.cells(np.delete(np.arange(offsets[-1]), offsets[1:] - 1))
    return map_leaves(lambda column: _restore_dtype(column, inner), columns)


def _final_observations(steps: Steps, transitions: Transitions, offsets: Indices) -> tuple[Nested[Column] | None, Mask]:
    """Return each episode's final observation, and a mask of the episodes that really have one."""
    timeline, last = transitions.timeline, offsets[1:] - 1
    cells = timeline.cells(last)
    if "final_observation" in steps.roles:
        columns, rows = steps.final_observations(timeline.cells(offsets[:-1]), cells)
        has_final = _is_stated_final(steps, first_leaf(columns)[rows], cells)
        return rows_view(map_leaves(lambda column: _restore_dtype(column, rows[has_final]), columns), rows), has_final
    if transitions.after is not None and transitions.closed is not None:
        rows = transitions.after.cells(last)
        return rows_view(steps.columns("observation"), rows), np.isin(last, transitions.closed)
    if "next_observation" in steps.roles:
        return rows_view(_next_observations(steps, transitions, offsets), cells), _has_next(steps, cells)
    if steps.following is None:
        return None, np.zeros(len(last), bool)
    frame, edges = steps.frame, steps.unpadded.cells(steps.unpadded.bounds[1:] - 1)
    has_final = np.isin(cells, edges)
    if steps.with_final_row is not None and frame.time_first:
        last_rows = cells // frame.width
        items = run_of(frame.offsets, last_rows)
        has_final |= last_rows + 1 == frame.offsets[items + 1]
        has_final &= first_leaf(steps.with_final_row).items[items]
    if steps.with_final_row is not None and "env" in frame.axes and steps.ended is not None:
        has_final &= ~steps.ended[last]  # a vector environment stores the next episode's start there
    return rows_view(steps.following, cells), has_final


def _is_stated_final(steps: Steps, finals: Array, cells: Indices) -> Mask:
    """Mark the episodes whose `final_observation` row is real. `cells` holds each episode's last cell."""
    if steps.frame.fit(role_selection(steps.layout, "final_observation").first) is None:
        # A piece that the time limit cut off an episode does not end in that episode's final observation.
        return ~blank_rows(finals) & np.isin(cells, steps.timeline.cells(steps.offsets()[1:] - 1))
    is_zero = np.all(finals == 0, axis=tuple(range(1, finals.ndim)))  # as on every step that ends no episode
    return ~blank_rows(finals) & (~is_zero | steps.ended_cells()[cells])


def _has_next(steps: Steps, cells: Indices) -> Mask:
    """Mark the cells whose stored next observation is neither None nor blank."""
    following = first_leaf(steps.columns("next_observation"))
    if isinstance(following, NullableColumn):
        return ~following.missing[cells]
    if following.dtype.kind != "f" or not (_is_in_memory(following) or "episode" in steps.roles):
        return np.ones(len(cells), bool)
    # If the observation is NaN too, the NaN is a defect in the data. Keep it for the checks to find.
    blank = blank_rows(following[cells])
    return ~blank | blank_rows(first_leaf(steps.columns("observation"))[cells]) if blank.any() else ~blank


def _is_in_memory(column: Column) -> bool:
    return _is_in_memory(column.bases[0]) if isinstance(column, Mapped) else type(column) is ArrayColumn
