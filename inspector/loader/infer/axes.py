"""Infer the leading axes from shapes, masks, next observations or gradual change, and ask if none of these tells."""

from dataclasses import replace

import numpy as np

from inspector.core.column import Column
from inspector.core.indices import Array, Mask
from inspector.core.nested import map_leaves
from inspector.core.views import SplitRows, merge_axes
from inspector.loader.aliases import LIKELY, alias, tier_of
from inspector.loader.build.frame import are_counts, reference_role
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import as_flag, is_flag, role_selection, split_number, words
from inspector.loader.infer.draft import Draft
from inspector.loader.layout import END_ROLES, FLAG_ROLES, Field, equal_rows, is_scalar
from inspector.loader.options import AXES
from inspector.loader.verify import LINKED, features, link_share

# Neighbours in time lie closer together than distant steps, while neighbouring environments are like any others.
# These bound the ratio of the two distances, and the shortest axis on which it means anything.
_SMOOTH, _UNORDERED, _LONG_AXIS = 0.6, 0.8, 8
_MANY_CELLS = 512  # enough that no single dimension looks smooth by chance
_CORNER_BYTES, _CORNER_SIDE = 2**24, 128
_Shape = tuple[int, int]


def find_axes(draft: Draft) -> Draft:
    """Set `axes`: whether there are two leading axes, which is time, and whether the other counts episodes or envs."""
    if draft.options.axes is not None:
        return apply_axes(draft)
    if (shape := _grid_shape(draft)) is None:
        return _episodes_or_envs(draft) if _item_length(draft) else draft
    if padded := _padded_axis(draft, shape):
        (time, reason), holds_episodes = padded, True
    else:
        time, reason = _time_axis(draft, shape) or _ask_time_axis(draft, shape)
        holds_episodes = _streams_are_episodes(draft, shape, time)
    choices = (("step,env", "step,episode"), ("env,step", "episode,step"))[time]
    return _assume_axes(draft.changed(axes=choices[holds_episodes]), reason)


def apply_axes(draft: Draft) -> Draft:
    """Apply the `axes` option. Equally long items with one leading axis are stacked to form the first of two."""
    if (axes := draft.options.axes) is None:
        return draft
    if draft.field(reference_role(draft.layout)).offsets is not None and _grid_shape(draft) is None:
        if axes in ("step", "episode,step"):
            return draft.changed(axes="step")
        draft = _stacked(draft) if _item_length(draft) else draft
    return draft.changed(axes=axes)


def is_padding(real: Mask) -> bool:
    """Tell whether a mask of shape (episodes, steps) looks like padding: one run per row, all at the same edge."""
    one_run = (np.count_nonzero(np.diff(real, prepend=False, append=False), axis=1) <= 2).all()
    used = real.any(axis=1)
    return bool(one_run and used.any() and not real.all() and (real[used, 0].all() or real[used, -1].all()))


def _assume_axes(draft: Draft, reason: str) -> Draft:
    axes = draft.layout.axes
    text = f"The arrays are read as {axes} ({AXES[axes]}), because {reason}."
    return draft.assuming(text, {"axes": axes}, confirms=True)


def _grid_shape(draft: Draft) -> _Shape | None:
    """Return the sizes of the two leading axes, or None if the arrays have only one."""
    observations = draft.column("observation")
    per_step = draft.column("action" if draft.has("action") else "reward" if draft.has("reward") else "observation")
    if per_step.ndim < 2 or per_step.shape[1] < 2:
        return None
    shape, offsets = (len(per_step), per_step.shape[1]), draft.field("observation").offsets
    n_items = 1 if offsets is None else len(offsets) - 1
    if observations.shape[:2] not in (shape, (shape[0] + n_items, shape[1]), (shape[0], shape[1] + 1)):
        return None
    flags = [draft.column(role) for role in FLAG_ROLES if draft.has(role)]
    rewards = draft.column("reward") if draft.has("reward") else None
    is_padded = n_items == 1 and _padded_axis(draft, shape) is not None
    if rewards is not None and not _has_cell_shape(
        rewards, shape
    ):  # only one reward per padded episode still fits two axes
        is_per_episode = offsets is None and rewards.shape == shape[:1]
        if not is_per_episode or not (observations.ndim > 2 or per_step.dtype.kind in "iu"):
            return None
        has_step_flags = any(c.shape == shape[:1] and is_flag(c[:]) and as_flag(c[:], "").mean() < 0.5 for c in flags)
        may_be_grid = observations.ndim > 2 and shape[1] >= _LONG_AXIS and not has_step_flags
        time = _padded_axis(draft, shape) or (_time_axis(draft, shape) if may_be_grid else None)
        return shape if time and time[0] else None
    if is_padded or any(_has_cell_shape(column, shape) for column in flags):
        return shape
    if observations.ndim == 2:  # the widths of (N, 3) observations, actions and rewards may agree by chance
        return shape if rewards is not None and not flags and observations.shape == shape else None
    is_discrete = observations.ndim == 3 and per_step.dtype.kind in "iu"
    actions_tell = draft.has("action") and not flags and (per_step.ndim > 2 or is_discrete)
    return shape if rewards is not None or actions_tell else None


def _has_cell_shape(column: Column, shape: _Shape) -> bool:
    """Tell whether a column has exactly one value per cell of the two leading axes."""
    return column.shape[:2] == shape and all(size == 1 for size in column.shape[2:])


def _ends(draft: Draft, shape: _Shape) -> Mask | None:
    """Mark the cells with any end flag, in an array of this shape. Return None if no flags have the shape."""
    stored = {
        role: draft.column(role) for role in END_ROLES if draft.has(role) and _has_cell_shape(draft.column(role), shape)
    }
    flags = [as_flag(values, role, role == "not_done") for role, c in stored.items() if is_flag(values := c[:].ravel())]
    return np.any(flags, axis=0).reshape(shape) if flags else None


def _padded_axis(draft: Draft, shape: _Shape) -> tuple[int, str] | None:
    """Find the time axis (0 or 1) from episode lengths, a padding mask or NaN rewards. Return it with the reason."""

    def columns(role: str) -> dict[str, Column]:
        if not draft.can_assign(role):
            return {draft.name(role): draft.column(role)} if draft.has(role) else {}
        return {name: draft.unassigned[name].column for name in draft.named_like(role)}

    for name, column in columns("length").items():
        if is_scalar(column) and len(column) in shape and are_counts(lengths := column[:]):
            fitting = [time for time in (1, 0) if len(column) == shape[1 - time] and lengths.max() <= shape[time] + 1]
            if fitting and lengths.max() > 1:
                return fitting[0], f"of {name}"
    for name, column in columns("mask").items():
        if _has_cell_shape(column, shape) and is_flag(values := column[:]):
            real, ends = values.reshape(shape) == 1, _ends(draft, shape)
            for time in (1, 0):
                # 1 - done and 1 - terminated are 0 on the flagged step itself, and padding only after it.
                is_loose = ends is not None and tier_of(name) >= LIKELY and ends[~real].all()
                if is_loose and not (ends & real).any(time)[(~real).any(time)].all():
                    continue
                if any(is_padding(own if time else own.T) and own.any(axis=time).all() for own in (real, ~real)):
                    return time, f"of {name}"
    return _nan_padded_axis(draft, shape)


def _nan_padded_axis(draft: Draft, shape: _Shape) -> tuple[int, str] | None:
    rewards = draft.column("reward") if draft.has("reward") else None
    if rewards is not None and rewards.dtype.kind == "f" and _has_cell_shape(rewards, shape):
        real = ~np.isnan(rewards[:]).reshape(shape)
        if times := [t for t in (1, 0) if is_padding(real if t else real.T) and real.any(axis=t).all()]:
            return times[0], "of their padding"
    return None


def _sample_cells(draft: Draft, role: str, shape: _Shape) -> Array:
    """Read a sample of a role from the start of both axes, with shape (rows, columns, features)."""
    value = map_leaves(lambda field: merge_axes(field.column), role_selection(draft.layout, role).value)
    n_cells = _CORNER_BYTES // max(1, draft.column(role).row_bytes // shape[1])
    side = min(_CORNER_SIDE, max(_LONG_AXIS, int(n_cells**0.5)))
    cells = np.arange(min(shape[0], side))[:, None] * shape[1] + np.arange(min(shape[1], side))
    return features(value, cells.ravel()).reshape(*cells.shape, -1)


def _time_axis(draft: Draft, shape: _Shape) -> tuple[int, str] | None:
    """Find the time axis (0 or 1) of arrays without padding. Return it with the reason, or None if nothing tells."""
    observations = draft.column("observation")
    if observations.shape[:2] != shape:
        return int(len(observations) == shape[0]), "there is one more observation along that step axis"
    if not observations.nbytes:
        return None
    grid = _sample_cells(draft, "observation", shape)
    if draft.has("next_observation") and draft.column("next_observation").shape == observations.shape:
        now, following = (g.reshape(-1, g.shape[2]) for g in (grid, _sample_cells(draft, "next_observation", shape)))
        shares = [link_share(now, following, lag) for lag in (grid.shape[1], 1)]
        if max(shares) > LINKED > min(shares) or max(shares) > 0.45 > 3 * min(shares):  # an axis of 2 has one link
            return int(np.argmax(shares)), "the next observations follow that step axis"
    for name, count in draft.saved_integers.items():
        if words(name)[-2:] in (("n", "envs"), ("num", "envs")) and shape.count(count) == 1:
            return int(shape[0] == count), f"{name} is {count}"
    if (ends := _ends(draft, shape)) is not None:
        # Environments that reset together also flag whole rows, so count only flags on the last entry alone.
        closing = [time for time, along in enumerate((ends.T, ends)) if along[:, -1].all() and not along[:, :-1].any()]
        if len(closing) == 1:
            return closing[0], "the end flags are all on that step axis's last entry"
    return _gradual_axis(grid) if observations.is_numeric else None


def _gradual_axis(grid: Array) -> tuple[int, str] | None:
    """Find the time axis from how a sample of observations, of shape (rows, columns, features), changes."""
    if (time := _smooth_axis(grid)) is not None:
        return time, "the observations change gradually along that step axis only"
    # In a grid world steps are jumps, but episodes share their start or their goal. Zeros at the end may be padding.
    fixed = [
        len(rows[0]) >= _LONG_AXIS
        and ((rows[0] == rows[0, 0]).all() or ((rows[-1] == rows[-1, 0]).all() and rows[-1].any()))
        for rows in (grid, grid.swapaxes(0, 1))
    ]
    if sum(fixed) == 1:
        return fixed.index(True), "that step axis always begins or always ends in the same observation"
    # One noisy dimension can hide the smooth ones, so try each dimension alone.
    times = {_smooth_axis(grid[..., [at]]) for at in range(min(grid.shape[2], 16))} - {None}
    if len(times) == 1 and grid[..., 0].size >= _MANY_CELLS:
        return int(1 in times), "a part of the observation changes gradually along that step axis only"
    return None


def _smooth_axis(grid: Array) -> int | None:
    """Find the axis along which neighbouring observations are close, if the other axis has no such order."""

    def apart(rows: Array, lag: int) -> float:
        return float(np.nan_to_num(np.abs(rows[:-lag].astype(np.float64) - rows[lag:])).mean())

    for time, rows in enumerate((grid, grid.swapaxes(0, 1))):
        across = rows.swapaxes(0, 1)
        if len(rows) >= _LONG_AXIS and len(across) > 1:
            near = min(apart(rows, 1), apart(rows, 2))  # a policy that balances swings back with every other step
            if len(across) < _LONG_AXIS:  # overlapping windows are as close across as along
                is_unordered = near < _SMOOTH * apart(across, 1)
            else:
                is_unordered = apart(across, 1) >= _UNORDERED * apart(across, len(across) // 2)
            if is_unordered and near < _SMOOTH * apart(rows, len(rows) // 2):
                return time
    return None


def _ask_time_axis(draft: Draft, shape: _Shape) -> tuple[int, str]:
    rows, width = shape
    several = f" If each row is one step with {width:,} rewards, set it to step and choose one in `fields`."
    raise UnmappedError(
        f"The arrays begin with two axes, {shape}, and nothing shows which one is time. Say so with `axes`."
        + (several if draft.has("reward") else ""),
        [
            (f"{rows:,} steps of {width:,} environments", {"axes": "step,env"}),
            (f"{rows:,} environments of {width:,} steps", {"axes": "env,step"}),
            (f"{rows:,} episodes of up to {width:,} steps", {"axes": "episode,step"}),
        ],
    )


def _streams_are_episodes(draft: Draft, shape: _Shape, time: int) -> bool:
    """Tell whether the other axis than time counts episodes, and not environments that go on after an end."""
    if (ends := _ends(draft, shape)) is None:
        has_lone_flags = any(draft.column(role).ndim == 1 for role in END_ROLES if draft.has(role))
        return not draft.has("first") and bool(time or has_lone_flags or _has_padded_columns(draft, shape))
    ends = ends if time else ends.T
    if not ends[:, :-1].any():
        return bool(time or ends[:, -1].all())
    observations = role_selection(draft.layout, "observation").value
    cells = map_leaves(lambda field: merge_axes(field.column), observations)
    width = draft.column("observation").shape[1]
    # After the flag comes the final observation, and then filler.
    early = [(stream, ends[stream].argmax() + 2) for stream in np.flatnonzero(ends[:, :-3].any(axis=1))[:_LONG_AXIS]]
    tails = ((stream, np.arange(start, ends.shape[1])[:_CORNER_SIDE]) for stream, start in early)
    rows = (features(cells, stream * width + times if time else times * width + stream) for stream, times in tails)
    has_evidence = bool(early or (time and ends.any(axis=1).all()))
    return all(equal_rows(own, own[:1]).all() for own in rows) and has_evidence


def _has_padded_columns(draft: Draft, shape: _Shape) -> bool:
    """Tell whether the columns of a time-major grid end in runs of filler that differ in length."""
    if draft.field("observation").offsets is not None or draft.column("observation").ndim < 3:
        return False
    counts = draft.changed(axes="step,episode").steps.padding_cells("filler").reshape(shape[1], -1).sum(axis=1)
    return bool(np.ptp(counts) > 1)


def _item_length(draft: Draft) -> int:
    """Return the number of rows that all items share, or 0 if they differ or there is only one item."""
    offsets = draft.field(reference_role(draft.layout)).offsets
    is_equal = offsets is not None and len(offsets) > 2 and not np.ptp(np.diff(offsets)) and offsets[1] > 1
    return int(offsets[1]) if is_equal and offsets is not None else 0


def _stacked(draft: Draft) -> Draft:
    """Make the items the first of two leading axes."""

    def stacked(field: Field) -> Field:
        if field.offsets is None or np.ptp(sizes := np.diff(field.offsets)) or not sizes[0]:
            return field
        return Field(SplitRows(field.column, int(sizes[0])), field.path)

    fields = {name: stacked(field) for name, field in draft.table.fields.items()}
    return draft.changed(table=replace(draft.table, fields=fields, item_names=()))


def _episodes_or_envs(draft: Draft) -> Draft:
    """Decide whether equally long items are episodes, or single steps of several environments."""
    item_names = draft.table.item_names
    stem = split_number(item_names[0].rpartition("/")[2].partition(".")[0])[0] if item_names else ()
    named = getattr(alias("_".join(stem)), "role", None)  # as episode_0.npz and step_0.npz
    per_item = [field for field in draft.unassigned.values() if field.offsets is None]
    is_sliced = any(name.endswith(":]") for names in draft.layout.fields.values() for name in names)
    has_episode_fields = any(alias(f.path[-1]) and len(f.column) > 1 for f in per_item)
    if named == "episode" or draft.has("episode") or is_sliced or has_episode_fields:
        return draft
    grid = _stacked(draft)
    shape = (len(grid.column(reference_role(grid.layout))), _item_length(draft))
    by_names = (0, "the names number the steps") if named == "step" else None
    found = by_names or _padded_axis(grid, shape) or _time_axis(grid, shape)
    if found and found[0] == 0 and "gradually" in found[1]:  # a goal may be swept from one episode to the next
        sample = _sample_cells(grid, "observation", shape)
        is_goal = (sample == sample[:, :1]).all(axis=(0, 1)) & (sample != sample[:1]).any(axis=(0, 1))
        found = None if is_goal.any() else found
    if found:
        return draft if found[0] else _assume_axes(grid.changed(axes="step,env"), found[1])
    ends = _ends(grid, shape)
    if ends is not None and (ends[:, :-1] & ~ends[:, 1:]).any():
        if shape[0] < min(_LONG_AXIS, shape[1]):  # a few long items are the buffers of several workers
            return draft
        raise UnmappedError(
            f"The {shape[0]:,} records are equally long, and have end flags inside. Say with `axes` whether each is "
            "one step of several environments (step,env) or a run of steps (step).",
            [(f"Steps of {shape[1]:,} environments", {"axes": "step,env"}), ("Runs of steps", {"axes": "step"})],
        )
    if ends is not None and ends[:, -1].mean() > LINKED:
        return draft
    text = "The records are equally long, and each is taken as an episode, not as one step of several environments."
    return draft.assuming(text, {"axes": "step,env"})
