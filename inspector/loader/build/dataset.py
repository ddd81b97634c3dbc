"""Layout in, Dataset out."""

from dataclasses import replace
from typing import Any

import numpy as np

from inspector.core.column import ArrayColumn, Column, RangeColumn
from inspector.core.dataset import Dataset, rows_view
from inspector.core.display import count
from inspector.core.episode import StepColumns
from inspector.core.errors import OptionError
from inspector.core.evidence import Metadata, Stored
from inspector.core.indices import Array, Indices, Mask
from inspector.core.nested import Nested, first_leaf, map_leaves
from inspector.core.views import Mapped, cast
from inspector.loader.build.episodes import Transitions, cut, transitions_of
from inspector.loader.build.extras import extras_of
from inspector.loader.build.steps import Steps, arrange
from inspector.loader.fields import role_selection
from inspector.loader.layout import Layout, NullableColumn, blank_rows


def build(layout: Layout) -> Dataset:
    """Make the dataset that a layout describes. Only flags, ids and counters are read."""
    steps = arrange(layout)
    observations = steps.columns("observation")
    actions = steps.columns("action") if "action" in steps.roles else None
    if "reward" in layout.stored_late and "reward" not in steps.roles:
        raise OptionError("`stored_late` names the reward, but there is none. Name it in `fields`.")
    transitions = transitions_of(steps)
    timeline, (cuts, counts_episodes) = transitions.timeline, cut(steps, transitions)

    def view(name: str, value: Nested[Column]) -> Any:
        own = transitions.after if transitions.after and name in layout.stored_late else timeline
        return map_leaves(lambda column: own.view(_without_gaps(column, own.rows)), value)

    rewards = None
    if "reward" in steps.roles:
        is_per_episode = steps.is_per_episode("reward")
        rewards = (
            _at_ends(steps, transitions, cuts.offsets) if is_per_episode else view("reward", steps.single("reward"))
        )
    if actions is not None:
        has_blanks = layout.closing_rows != "none" or layout.padding == "empty"
        actions = _as_whole_numbers(actions, view("action", actions)) if has_blanks else view("action", actions)
    stored: dict[str, Any] = {name: ArrayColumn(flag) for name, flag in transitions.flags.items()}
    if "next_observation" in steps.roles:
        stored["next_observations"] = map_leaves(timeline.view, _next_observations(steps, transitions, cuts.offsets))
    if counts_episodes and transitions.counter is not None:
        stored["step"] = ArrayColumn(transitions.counter)
    extras, left_out = extras_of(steps, {"episode", "env"} | (set() if counts_episodes else {"step"}), view)
    finals, has_final = _final_observations(steps, transitions, cuts.offsets)
    ds = Dataset.assemble(
        StepColumns(view("observation", observations), actions, rewards, extras),
        cuts,
        final_observations=finals,
        has_final=has_final,
        stored=Stored(**stored),
        source_rows=timeline.view(RangeColumn(steps.frame.n)),
    )
    notes = [f"Left out, as they hold an observation but no step: {count(transitions.n_empty, 'episode')}."]
    assumptions = (*layout.assumptions, *notes[: transitions.n_empty])
    return replace(ds, metadata=_metadata(layout, counts_episodes), assumptions=assumptions, left_out=left_out)


def _metadata(layout: Layout, counts_episodes: bool) -> Metadata:
    roles = [role for role in ("observation", "action") if role in layout.fields]
    labels = {role: names for role in roles if (names := role_selection(layout, role).labels)}
    return replace(
        layout.metadata,
        fields={role: names for role, names in layout.fields.items() if role != "step" or counts_episodes},
        labels={**layout.metadata.labels, **labels},
        max_episode_steps=layout.time_limit or layout.metadata.max_episode_steps,
    )


def _without_gaps(column: Column, cells: Indices | None) -> Column:
    """Go back to the stored dtype, if no row that was None is among these cells."""
    is_whole = isinstance(column, NullableColumn) and cells is not None and not column.missing[cells].any()
    return column.filled if is_whole else column  # type: ignore[attr-defined]


def _as_whole_numbers(stored: Nested[Column], actions: Nested[Column]) -> Nested[Column]:
    """Make discrete actions integers again, where only the blanks on rows that are no steps made them floats."""
    if isinstance(actions, dict) or actions.ndim > 1 or actions.dtype.kind != "f":
        return actions
    had_blanks = np.isnan(first_leaf(stored)[:]).any()
    return cast(actions, np.int64) if had_blanks and np.all(actions[:] % 1 == 0) else actions


def _at_ends(steps: Steps, transitions: Transitions, offsets: Indices) -> Column:
    """Put each episode's one reward on its last step."""
    timeline = transitions.timeline
    if steps.frame.holds_episodes:
        last = timeline.bounds[1:] - 1
        values = steps.single("reward")[timeline.cells(last)]
    else:
        last, values = offsets[1:] - 1, role_selection(steps.layout, "reward").first.column[:].ravel()
        if len(values) != len(last) or timeline.rows is not None:
            raise OptionError("The rewards are one for each episode as stored, which these options change.")
    rewards = np.zeros(timeline.n, values.dtype)
    rewards[last] = values
    return ArrayColumn(rewards)


def _next_observations(steps: Steps, transitions: Transitions, offsets: Indices) -> Nested[Column]:
    """Give the next observations by cells. None on an episode's last step is only filler, so the dtype can stay."""
    columns = steps.columns("next_observation")
    if not isinstance(first_leaf(columns), NullableColumn):
        return columns
    inner = transitions.timeline.cells(np.delete(np.arange(offsets[-1]), offsets[1:] - 1))
    return map_leaves(lambda column: _without_gaps(column, inner), columns)


def _final_observations(steps: Steps, transitions: Transitions, offsets: Indices) -> tuple[Nested[Column] | None, Mask]:
    """Give each episode's final observation, from wherever the source holds it, and mark those that are real."""
    timeline, last = transitions.timeline, offsets[1:] - 1
    cells = timeline.cells(last)
    if "final_observation" in steps.roles:
        columns, rows = steps.final_observations(timeline.cells(offsets[:-1]), cells)
        has_final = _is_stated_final(steps, first_leaf(columns)[rows], cells)
        return rows_view(map_leaves(lambda column: _without_gaps(column, rows[has_final]), columns), rows), has_final
    if transitions.after is not None and transitions.closed is not None:
        rows = transitions.after.cells(last)
        return rows_view(steps.columns("observation"), rows), np.isin(last, transitions.closed)
    if "next_observation" in steps.roles:
        return rows_view(_next_observations(steps, transitions, offsets), cells), _has_next(steps, cells)
    if steps.following is None:
        return None, np.zeros(len(last), bool)
    frame, edges = steps.frame, steps.unpadded.cells(steps.unpadded.bounds[1:] - 1)
    has_final = np.isin(cells, edges)
    if steps.spare_rows is not None and frame.time_first:
        items = np.searchsorted(frame.offsets, cells // frame.width, side="right") - 1
        has_final |= cells // frame.width + 1 == frame.offsets[items + 1]
        has_final &= first_leaf(steps.spare_rows).items[items]
    if steps.spare_rows is not None and "env" in frame.axes and steps.ended is not None:
        has_final &= ~steps.ended[last]  # a vector environment stores the next episode's start there
    return rows_view(steps.following, cells), has_final


def _is_stated_final(steps: Steps, finals: Array, cells: Indices) -> Mask:
    """Mark the rows of the role `final_observation` that are real, given each episode's last cell."""
    if steps.frame.fit(role_selection(steps.layout, "final_observation").first) is None:
        # A piece that the time limit cut off an episode does not end in that episode's final observation.
        return ~blank_rows(finals) & np.isin(cells, steps.timeline.cells(steps.offsets()[1:] - 1))
    is_zero = np.all(finals == 0, axis=tuple(range(1, finals.ndim)))  # as on every step that ends no episode
    return ~blank_rows(finals) & (~is_zero | steps.ended_cells()[cells])


def _has_next(steps: Steps, cells: Indices) -> Mask:
    """Mark the cells whose next observation is stored, and is no None or blank cell of a table."""
    following = first_leaf(steps.columns("next_observation"))
    if isinstance(following, NullableColumn):
        return ~following.missing[cells]
    if following.dtype.kind != "f" or not (_is_in_memory(following) or "episode" in steps.roles):
        return np.ones(len(cells), bool)
    # A NaN that the observation before it shares is a defect, and stays for the checks.
    blank = blank_rows(following[cells])
    return ~blank | blank_rows(first_leaf(steps.columns("observation"))[cells]) if blank.any() else ~blank


def _is_in_memory(column: Column) -> bool:
    return _is_in_memory(column.bases[0]) if isinstance(column, Mapped) else type(column) is ArrayColumn
