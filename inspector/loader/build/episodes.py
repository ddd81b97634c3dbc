"""Cut the steps into episodes: remove closing rows, and find how each episode ends and whether it has its start."""

from dataclasses import dataclass

import numpy as np

from inspector.core.episode import End
from inspector.core.episode_bounds import Cuts, cut_episodes
from inspector.core.errors import MappingError
from inspector.core.indices import Array, Indices, Mask, run_of
from inspector.core.nested import first_leaf
from inspector.loader.build.steps import Steps
from inspector.loader.build.timeline import Timeline
from inspector.loader.layout import blank_rows


@dataclass(frozen=True, eq=False)
class Transitions:
    """The steps that remain after removing the closing rows, which hold only a final observation."""

    timeline: Timeline
    flags: dict[str, Mask]
    counter: Array | None
    flags_cut: bool
    after: Timeline | None = None  # the cell after each step, where closing rows were taken out
    closed: Indices | None = None  # the steps that a closing row followed
    n_empty: int = 0  # episodes that had a closing row alone


def blank_actions(steps: Steps) -> Indices:
    """List the steps whose action is blank."""
    actions = first_leaf(steps.columns("action"))
    return np.flatnonzero(steps.timeline.arranged(np.concatenate([blank_rows(rows) for _, rows in actions.chunks()])))


def transitions_of(steps: Steps) -> Transitions:
    """Remove the closing rows, and move their end flags to the step before."""
    layout, timeline, counter = steps.layout, steps.timeline, steps.read("step")
    if layout.closing_rows == "none":
        return Transitions(timeline, steps.flags, counter, steps.flags_cut)
    offsets = steps.offsets(layout.time_limit and layout.time_limit + 1)
    rows = offsets[1:] - 1
    if layout.closing_rows == "blank":  # a flag may stand on the step before, and then does not cut there
        rows = blank_actions(steps)
        offsets = np.union1d(np.setdiff1d(offsets, rows), np.append(timeline.bounds, rows + 1))
    kept = np.ones(timeline.n, bool)
    kept[rows] = False
    if not kept.any():
        raise MappingError("Every episode has just one row, so no step remains. Check `last_step_is_transition`.")
    is_whole_episode = np.isin(rows, offsets)
    rows, flags = rows[~is_whole_episode], {}
    for name, flag in steps.flags.items():
        moved = flag.copy()
        moved[rows - 1] |= flag[rows]
        flags[name] = moved[kept]
    real, late = np.flatnonzero(kept), timeline.late_starts[timeline.late_starts < timeline.n]
    return Transitions(
        Timeline(timeline.n, timeline.rows, offsets, late[kept[late]]).keep(kept),
        flags,
        None if counter is None else counter[kept],
        False,
        Timeline(len(real), timeline.cells(np.minimum(real + 1, timeline.n - 1))),
        np.searchsorted(real, rows - 1),
        int(is_whole_episode.sum()),
    )


def cut(steps: Steps, transitions: Transitions) -> tuple[Cuts, bool]:
    """Find the episodes. Also return whether the step counter restarts in each, or else counts the whole run."""
    timeline, counter, limit = transitions.timeline, transitions.counter, steps.layout.time_limit

    def cut_with(late: Indices, limit: int | None, spare_rows: int = 0) -> Cuts:
        return cut_episodes(
            timeline.n,
            **transitions.flags,
            stops=timeline.stops,
            late_starts=late,
            flags_cut=transitions.flags_cut,
            max_episode_steps=limit,
            spare_rows=spare_rows,
        )

    late, counter_restarts = timeline.late_starts, False
    if counter is not None:
        starts = cut_with(late, None).offsets[:-1]
        if counter_restarts := len(starts) == 1 or bool(np.mean(counter[starts[1:]] <= counter[starts[1:] - 1]) >= 0.5):
            late = _late_by_counter(counter, starts, late)
    cuts = cut_with(late, limit, int(limit is not None and _flagged_a_row_late(cut_with(late, None), limit)))
    _classify_unflagged_ends(cuts, steps, transitions)
    if steps.layout.ends is not None:
        _apply_stated_ends(cuts, steps, timeline)
    return cuts, counter_restarts


def _flagged_a_row_late(uncut: Cuts, limit: int) -> bool:
    """Tell whether time limits are flagged one row late, as by autoreset. Cutting would leave one-row episodes."""
    lengths = np.diff(uncut.offsets)
    codes = uncut.end_codes[uncut.has_start & (lengths > limit)]
    if not len(codes) or lengths[uncut.has_start].max() > limit + 1 or End.OPEN.code in codes:
        return False
    return End.TRUNCATED.code in codes or int(np.count_nonzero(codes == End.UNKNOWN.code)) > 1


def _late_by_counter(counter: Array, starts: Indices, late: Indices) -> Indices:
    """List the episode starts whose counter is above the usual first value, so that earlier steps are missing.

    If the counter shows that a ring's oldest episode starts at step 0, that episode is not listed.
    """
    firsts = counter[starts]
    values, counts = np.unique(firsts, return_counts=True)
    usual = values[np.argmax(counts)]
    if usual > 1 and not (len(firsts) > 1 and counts.max() > len(firsts) / 2):
        usual = min(values[0], 1)
    return np.union1d(starts[firsts > usual], late) if len(firsts) == 1 else starts[firsts > usual]


def _classify_unflagged_ends(cuts: Cuts, steps: Steps, transitions: Transitions) -> None:
    """Set the end code, in place, of each episode that has no flag on its last step."""
    layout, codes, last, flags = steps.layout, cuts.end_codes, cuts.offsets[1:] - 1, transitions.flags
    unflagged = codes == (End.OPEN if flags else End.UNKNOWN).code
    if layout.unflagged_end is not None:
        codes[unflagged] = layout.unflagged_end.code
    elif not flags and not steps.is_delimited:  # nothing says that it ever ended
        codes[unflagged] = End.OPEN.code
    elif not flags and "env" in layout.axes:  # a rollout stops in mid-episode
        edges = steps.stored.cells(steps.stored.bounds[1:] - 1)
        codes[unflagged & np.isin(transitions.timeline.cells(last), edges)] = End.OPEN.code


def _apply_stated_ends(cuts: Cuts, steps: Steps, timeline: Timeline) -> None:
    """Overwrite the end codes, in place, with the end reasons that the source stores per episode."""
    frame, codes, last = steps.frame, cuts.end_codes, cuts.offsets[1:] - 1
    code_of = {end: end.code for end in End}
    stated = np.array([code_of[end] for end in steps.layout.ends or ()], np.uint8)
    at_stop, by_items = np.isin(last + 1, timeline.bounds), frame.has_items and not frame.is_grid
    n_episodes = len(frame.lengths) if by_items else np.count_nonzero(at_stop)
    if len(stated) != n_episodes:
        raise MappingError(f"The file lists {len(stated):,} ends but holds {n_episodes:,} episodes. Save it again.")
    if by_items:
        stated = stated[run_of(frame.offsets, timeline.cells(last[at_stop]))]
    # An end that the source calls open or unknown stays truncated if it is at the user's time limit.
    is_at_limit = (codes[at_stop] == End.TRUNCATED.code) & np.isin(stated, (End.OPEN.code, End.UNKNOWN.code))
    codes[at_stop] = np.where(is_at_limit, codes[at_stop], stated)
