"""Which leading axes the arrays have, where nobody said. Shapes, masks and links must show it, or loading stops."""

import numpy as np

from inspector.core.indices import Array, Indices, Mask
from inspector.formats.assembly.flags import flag_of, is_flag
from inspector.formats.gathering.leaves import Episodic, has_one_a_cell, is_scalar, spread
from inspector.formats.roles.assigning import Roles
from inspector.formats.roles.links import LINKED, distances, head, link_share
from inspector.formats.roles.names import END_ROLES
from inspector.loader.errors import UnmappedError
from inspector.loader.options import AXES

# Neighbours in time lie closer together than distant steps, while neighbouring environments are like any others.
# These bound the ratio of the two distances, and the shortest axis on which it means anything.
_SMOOTH, _UNORDERED, _LONG_AXIS = 0.6, 0.8, 8
_MANY_CELLS = 512  # enough that no single dimension looks smooth by chance


def find_axes(roles: Roles, notes: list[str]) -> str:
    shape = _grid_shape(roles)
    if shape is None:
        return "step"
    padded = _padded_axis(roles, shape)
    if padded is not None:
        axes, reason = ("step,episode", "episode,step")[padded], f"of {_padding_name(roles)}"
    else:
        time, reason = _time_axis(roles, shape)
        axes = _streams_along(roles, shape, time)
    notes.append(f"The arrays are read as {axes} ({AXES[axes]}), because {reason}. Override this with `axes`.")
    return axes


def _grid_shape(roles: Roles) -> tuple[int, int] | None:
    observations, actions = roles.first_leaf("observation"), roles.first_leaf("action")
    if isinstance(actions, Episodic) or actions.ndim < 2 or actions.shape[1] < 2:
        return None
    rows, width = actions.shape[:2]
    if observations.shape[:2] not in ((rows, width), (rows + 1, width), (rows, width + 1)):
        return None
    shape, flags = (rows, width), [roles.first_leaf(role) for role in (*END_ROLES, "first") if role in roles]
    if "reward" in roles and not has_one_a_cell(roles.first_leaf("reward"), shape):
        return None
    if any(has_one_a_cell(column, shape) for column in flags) or _padded_axis(roles, shape) is not None:
        return shape
    if observations.ndim == 2:  # the widths of (N, 3) observations, actions and rewards may agree by chance
        return shape if "reward" in roles and not flags and observations.shape == shape else None
    if "reward" in roles:
        return shape
    return (
        shape if not flags and (actions.ndim > 2 or (observations.ndim == 3 and actions.dtype.kind in "iu")) else None
    )


def _padding_name(roles: Roles) -> str:
    role = "length" if "length" in roles else "mask"
    return roles.name(role) if roles.picks[role].names else "their padding"


def _padded_axis(roles: Roles, shape: tuple[int, int]) -> int | None:
    """The time axis, where lengths or a mask with one run per episode show it."""
    if "length" in roles and (column := roles.first_leaf("length")).is_numeric and is_scalar(column):
        fitting = [time for time in (1, 0) if len(column) == shape[1 - time] and np.max(column[:]) <= shape[time] + 1]
        return fitting[0] if fitting else None
    if "mask" not in roles or not has_one_a_cell(column := roles.first_leaf("mask"), shape) or not is_flag(column[:]):
        return None
    real = column[:].reshape(shape) == 1
    ends = _ends(roles, shape)
    if real.all() or (ends is not None and ends.any() and not (ends & real).any()):  # the second is 1 - done
        return None
    return next((time for time in (1, 0) if is_padding(real if time else real.T)), None)


def is_padding(real: Mask) -> bool:
    """Whether each row has one run of real cells, and all at the same edge."""
    one_run = (np.count_nonzero(np.diff(real, prepend=False, append=False), axis=1) <= 2).all()
    used = real.any(axis=1)
    return bool(one_run and (real[used, 0].all() or real[used, -1].all()))


def _time_axis(roles: Roles, shape: tuple[int, int]) -> tuple[int, str]:
    observations = roles.first_leaf("observation")
    if observations.shape[:2] != shape:
        return int(observations.shape[0] == shape[0]), "there is one more observation along that step axis"
    if "next_observation" in roles and roles.first_leaf("next_observation").shape == observations.shape:
        now, following = head(observations), head(roles.first_leaf("next_observation"))
        flat = (-1, *now.shape[2:])
        shares = [link_share(now.reshape(flat), following.reshape(flat), lag) for lag in (shape[1], 1)]
        if max(shares) > LINKED > min(shares):
            return int(np.argmax(shares)), "the next observations follow that step axis"
    if (ends := _ends(roles, shape)) is not None:
        # Environments that are reset together flag whole rows as well, so only a lone last one is telling.
        closing = [time for time, along in enumerate((ends.T, ends)) if along[:, -1].all() and not along[:, :-1].any()]
        if len(closing) == 1:
            return closing[0], "the end flags are all on that step axis's last entry"
    if observations.is_numeric and (time := smooth_axis(head(observations))) is not None:
        return time, "the observations change gradually along that step axis only"
    if (time := _axis_between_fixed_states(head(observations))) is not None:
        return time, "that step axis always begins or always ends in the same observation"
    if observations.is_numeric and observations.ndim == 3 and (grid := head(observations))[..., 0].size >= _MANY_CELLS:
        # A controller that chatters hides the dimensions that drift.
        times = {smooth_axis(grid[..., at]) for at in spread(grid.shape[2], _LONG_AXIS)} - {None}
        if len(times) == 1:
            return int(1 in times), "a part of the observation changes gradually along that step axis only"
    several = f" If each row is one step with {shape[1]:,} rewards, set it to step and choose one in `fields`."
    raise UnmappedError(
        f"The arrays begin with two axes, {shape}, and nothing shows which one is time. Set `axes` to step,env if "
        f"these are {shape[0]:,} steps of {shape[1]:,} environments, or to env,step or episode,step if they are "
        f"{shape[0]:,} environments or episodes.{several if 'reward' in roles else ''}",
        [{"axes": axes} for axes in ("step,env", "env,step", "episode,step")],
    )


def smooth_axis(grid: Array) -> int | None:
    for time, rows in enumerate((grid, grid.swapaxes(0, 1))):
        across = rows.swapaxes(0, 1)
        if len(rows) < _LONG_AXIS:
            continue
        near = min(_apart(rows, 1), _apart(rows, 2))  # a policy that balances swings back with every other step
        if len(across) < _LONG_AXIS:  # overlapping windows are as close across as along
            is_unordered = near < _SMOOTH * _apart(across, 1)
        else:
            is_unordered = _apart(across, 1) >= _UNORDERED * _apart(across, len(across) // 2)
        if is_unordered and near < _SMOOTH * _apart(rows, len(rows) // 2):
            return time
    return None


def _axis_between_fixed_states(grid: Array) -> int | None:
    """As in a grid world, where steps are jumps but episodes share their start or their goal. Zeros may be padding."""

    def is_fixed(states: Array) -> bool:
        return len(states) >= _LONG_AXIS and bool((states == states[0]).all())

    fixed = [is_fixed(rows[0]) or (is_fixed(rows[-1]) and bool(rows[-1].any())) for rows in (grid, grid.swapaxes(0, 1))]
    return fixed.index(True) if sum(fixed) == 1 else None


def _apart(rows: Array, lag: int) -> float:
    return float(distances(rows[:-lag], rows[lag:], 2).mean())


def _streams_along(roles: Roles, shape: tuple[int, int], time: int) -> str:
    episodes, envs = (("step,episode", "step,env"), ("episode,step", "env,step"))[time]
    ends = _ends(roles, shape)
    if ends is None:
        per_episode = any(roles.first_leaf(role).ndim == 1 for role in END_ROLES if role in roles)
        return episodes if time or per_episode else envs
    ends = ends if time else ends.T
    early = np.flatnonzero(ends[:, :-2].any(axis=1))
    if not ends[:, :-1].any():
        return episodes if time or ends[:, -1].all() else envs
    if len(early) and all(_is_blank_after(roles, at, ends[at].argmax(), time) for at in early[:_LONG_AXIS]):
        return episodes
    if len(early) and _ends_in_filler(roles, ends, early, time):
        raise UnmappedError(
            f"What follows the first end flag looks like padding, but there is no mask. Set `axes` to {episodes} "
            f"to stop each episode at that flag, or to {envs} to keep every cell as a step.",
            [{"axes": episodes}, {"axes": envs}],
        )
    return envs


def _is_blank_after(roles: Roles, stream: int, flagged: int, time: int) -> bool:
    """Whether only zeros or NaN follow the final observation. A state that is one number may well be 0."""
    observations = roles.first_leaf("observation")
    if observations.ndim < 3 or not observations.is_numeric:
        return False
    rest = observations[stream][flagged + 2 :] if time else observations[flagged + 2 :][:, stream]
    return not np.nan_to_num(rest).any()


def _ends_in_filler(roles: Roles, ends: Mask, early: Indices, time: int) -> bool:
    """Whether the stream that is flagged first stands still after its final observation, or ends in NaN."""
    stream = int(early[ends[early].argmax(axis=1).argmin()])
    observations = roles.first_leaf("observation")

    def is_still(start: int) -> bool:
        rows = observations[stream][start:] if time else observations[start:][:, stream]
        return bool(np.all((rows == rows[-1]) | (rows[-1] != rows[-1])))

    # The last two rows spare most recordings a read of all the others.
    return is_still(-2) and is_still(min(int(ends[stream].argmax()) + 2, ends.shape[1] - 2))


def _ends(roles: Roles, shape: tuple[int, int]) -> Mask | None:
    stored = [role for role in END_ROLES if role in roles and has_one_a_cell(roles.first_leaf(role), shape)]
    flags = [flag for role in stored if (flag := flag_of(role, roles.first_leaf(role))) is not None]
    return np.any(flags, axis=0).reshape(shape) if flags else None
