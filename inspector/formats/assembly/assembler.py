"""Layout in, Dataset out."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.core.column import ArrayColumn, Column, RangeColumn
from inspector.core.dataset import Dataset
from inspector.core.episode import StepColumns
from inspector.core.errors import OptionError
from inspector.core.evidence import Stored
from inspector.core.nested import Nested, map_leaves
from inspector.core.views import cast
from inspector.formats.assembly.axes import find_axes
from inspector.formats.assembly.cells import Cells, fit_cells
from inspector.formats.assembly.closing import Closed, close_episodes
from inspector.formats.assembly.ending import cut, note_ends
from inspector.formats.assembly.finals import end_at_missing_next, final_observations
from inspector.formats.assembly.frames import Grid
from inspector.formats.assembly.framing import choose_frame, vet_roles
from inspector.formats.assembly.ordering import Ordering
from inspector.formats.assembly.rings import checked_rings, use_spare_row
from inspector.formats.assembly.timeline import Timeline
from inspector.formats.gathering.episodes import gather_episodes
from inspector.formats.gathering.fields import gather
from inspector.formats.gathering.leaves import Fields
from inspector.formats.layout import Episodes, Layout
from inspector.formats.roles.assigning import Roles, assign, finding_roles, require_steps, single_reward
from inspector.formats.roles.names import END_ROLES
from inspector.loader.options import Options


def assemble(layout: Layout, options: Options) -> Dataset:
    """The user's options override what the layout states."""
    fields, notes = gathered(layout), list(layout.assumptions)
    with finding_roles(fields, layout.ignore) as roles:
        assign(roles, fields, options.fields, layout.fields, notes)
        require_steps(roles)
        return assemble_roles(roles, layout, options, notes)


def gathered(layout: Layout) -> Fields:
    return gather_episodes(layout.steps, layout.ignore) if isinstance(layout.steps, Episodes) else gather(layout.steps)


def assemble_roles(roles: Roles, layout: Layout, options: Options, notes: list[str]) -> Dataset:
    single_reward(roles)
    axes, limit = options.axes or layout.axes or find_axes(roles, notes), options.max_episode_steps
    frame, reference = choose_frame(roles, layout, axes, notes)
    vet_roles(roles, frame, notes)
    cells = fit_cells(roles, frame, reference, notes)
    rings = checked_rings(layout.rings, options.write_position, roles, frame, axes)
    timeline = frame.timeline(rings) if layout.order is None else Timeline(frame.n, layout.order)
    if timeline.n and any(ring.spare_row for ring in rings):
        use_spare_row(cells, frame, timeline)

    ordered = Ordering(cells, roles, frame, layout, notes).order(timeline)
    has_flags = any(role in roles for role in END_ROLES)
    if "next_observation" in roles:
        ordered = end_at_missing_next(ordered, cells, roles.name("next_observation"), notes)
    closed = close_episodes(ordered, cells, layout, options, notes)
    ordered, timeline = closed.ordered, closed.ordered.timeline
    cuts, counts_episodes = cut(ordered, limit, layout, frame)
    if has_flags or not ordered.flags:
        note_ends(ordered, cuts, roles, limit, layout, notes)
    resets_overwrite = isinstance(frame, Grid) and not frame.of_episodes and not any(ring.spare_row for ring in rings)
    finals, has_final = final_observations(cells, closed, cuts.offsets, resets_overwrite)

    stored: dict[str, Any] = {name: ArrayColumn(flag) for name, flag in ordered.flags.items() if has_flags}
    if "next_observation" in cells.nested:
        stored["next_observations"] = map_leaves(timeline.view, cells.nested["next_observation"])
    if ordered.counter is not None and counts_episodes:
        stored["step"] = ArrayColumn(ordered.counter)
    elif "step" in roles:
        cells.extras[roles.picks["step"].names[0]] = cells.single["step"]
        del roles.picks["step"]
    ds = Dataset.assemble(
        _step_columns(cells, closed, options),
        cuts,
        final_observations=finals,
        has_final=has_final,
        stored=Stored(**stored),
        source_rows=timeline.view(RangeColumn(frame.n)),
    )
    labels = {role: one.labels for role in ("observation", "action") if (one := roles.picks[role]).labels}
    metadata = replace(
        layout.metadata,
        fields=roles.names(),
        labels={**{r: v for r, v in layout.metadata.labels.items() if r not in options.fields}, **labels},
        max_episode_steps=limit or layout.metadata.max_episode_steps,
    )
    return replace(
        ds, metadata=metadata, assumptions=tuple(dict.fromkeys(re.sub(r"^field ", "Field ", note) for note in notes))
    )


def _step_columns(cells: Cells, closed: Closed, options: Options) -> StepColumns:
    def view(name: str, value: Nested[Column]) -> Any:
        timeline = closed.after if closed.after is not None and name in closed.late else closed.ordered.timeline
        return map_leaves(timeline.view, value)

    if "reward" in (options.stored_late or ()) and "reward" not in cells.single:
        raise OptionError("`stored_late` names the reward, but there is none. Name it in `fields`.")
    actions = view("action", cells.nested["action"])
    if closed.had_blanks and isinstance(actions, Column) and actions.ndim == 1 and np.all(actions[:] % 1 == 0):
        actions = cast(actions, np.int64)  # only the blanks made them floats
    return StepColumns(
        view("observation", cells.nested["observation"]),
        actions,
        view("reward", cells.single["reward"]) if "reward" in cells.single else None,
        {name: view(name, extra) for name, extra in cells.extras.items()},
    )
