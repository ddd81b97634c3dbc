"""Choose the frame, and take back the roles whose name turns out to mean something else."""

from typing import Any

import numpy as np

from inspector.core.column import Column
from inspector.core.errors import MappingError
from inspector.core.indices import Array, Indices, Mask, offsets_of
from inspector.formats.assembly.flags import flag_of, is_flag
from inspector.formats.assembly.frames import Flat, Frame, Grid, Grouped
from inspector.formats.gathering.leaves import Episodic, is_scalar
from inspector.formats.layout import Episodes, Layout
from inspector.formats.roles.assigning import Roles
from inspector.formats.roles.links import head
from inspector.formats.roles.names import END_ROLES, FLAG_ROLES, is_loose, reading
from inspector.loader.errors import UnmappedError

_VETTED = (*FLAG_ROLES, "episode", "env", "step", "mask", "length")


def choose_frame(roles: Roles, layout: Layout, axes: str, notes: list[str]) -> tuple[Frame, str]:
    """The frame, and the name of the field whose length sets it."""
    role = "reward" if "reward" in roles else "action"
    if role == "reward" and _is_per_episode(roles.first_leaf("reward"), roles.first_leaf("action"), axes):
        raise UnmappedError(
            f"{roles.name('reward')} has one value per episode, not one per step. Name the reward of each step in "
            "`fields`, or leave it unused there.",
            [{"fields": {"reward": None}}],
        )
    reference, name = roles.first_leaf(role), roles.name(role)
    if axes != "step":
        if reference.ndim < 2 or isinstance(reference, Episodic):
            raise MappingError(f"`axes` is {axes}, but {name} has no two such axes. Leave `axes` out.")
        return Grid(reference.shape, axes), name
    owner = (layout.steps if isinstance(layout.steps, Episodes) else Episodes(())).name_of
    if isinstance(reference, Episodic):
        return Grouped(reference.offsets, owner), name
    offsets = None if layout.rings else _offsets(roles, layout, len(reference), notes)
    return (Flat(len(reference)) if offsets is None else Grouped(offsets, owner)), name


def stated_offsets(lengths: Any, n: int, name: str) -> Indices:
    lengths = np.asarray(lengths).ravel()
    if not _are_counts(lengths) or lengths.sum(dtype=np.float64) != n:
        total = f"add up to {lengths.sum(dtype=np.float64):,.0f}" if _are_counts(lengths) else "are no whole numbers"
        raise UnmappedError(
            f"The episode lengths in {name} {total}, but there are {n:,} steps. Correct the source, or leave length "
            "unused in `fields`.",
            [{"fields": {"length": None}}],
        )
    return offsets_of(lengths.astype(np.int64))


def vet_roles(roles: Roles, frame: Frame, notes: list[str]) -> None:
    """A role that only a name suggested becomes an extra if the field cannot play it."""
    for role in [role for role in roles.picks if role not in roles.stated]:
        if role in _VETTED and not _can_play(role, roles, frame):
            del roles.picks[role]
        elif role in ("episode", "env") and is_loose(roles.name(role)):
            _settle_loose_id(role, roles, frame, notes)
    if "mask" in roles and "mask" not in roles.stated and not (isinstance(frame, Grid) and frame.of_episodes):
        _settle_mask(roles, frame, notes)


def can_count(column: Column) -> bool:
    sample = head(column)
    return _are_counts(sample[sample == sample])


def _can_play(role: str, roles: Roles, frame: Frame) -> bool:
    stored = roles.first_leaf(role)
    column = frame.fit(stored)
    if role == "length":
        if column is not None or frame.fit_per_episode(stored) is None or not is_scalar(stored):
            return False
        return isinstance(frame, Grid) or (isinstance(frame, Grouped) and _shows_padding(stored[:].ravel(), frame))
    if role in END_ROLES and (read := reading(roles.name(role))) and read.tier == 0:
        return True  # a fault in a plainly named flag is reported, not passed over
    if column is None and role not in ("step", "mask"):
        column = frame.fit_per_episode(stored)
    if column is None or not is_scalar(column):
        return False
    if role in ("episode", "env"):
        return column.dtype.kind != "b"
    return can_count(stored) if role == "step" else is_flag(head(stored))


def _settle_loose_id(role: str, roles: Roles, frame: Frame, notes: list[str]) -> None:
    """`game` is the episode where nothing else marks one, and `agent` the environment where agents share steps."""
    if role == "episode":
        fits = isinstance(frame, Flat) and not any(other in roles for other in (*FLAG_ROLES, "step"))
    else:
        ids, steps = (head(roles.first_leaf(name)) if name in roles else np.empty(0) for name in ("env", "step"))
        fits = ids.shape == steps.shape and bool(np.any((steps[1:] == steps[:-1]) & (ids[1:] != ids[:-1])))
    if fits:
        notes.append(f"{roles.name(role)} is taken as the {role} id. If it is none, leave {role} unused in `fields`.")
    else:
        del roles.picks[role]


def _shows_padding(lengths: Array, frame: Grouped) -> bool:
    """Items that all have the same number of rows, while their own lengths differ."""
    return _are_counts(lengths) and np.ptp(frame.lengths) == 0 < np.ptp(lengths) and lengths.max() <= frame.lengths[0]


def _settle_mask(roles: Roles, frame: Frame, notes: list[str]) -> None:
    """Outside a padded batch, a field named mask usually holds 1 - done, and seldom marks padding."""
    name, unset = roles.name("mask"), _flag_cells("not_done", roles.first_leaf("mask"), frame)
    one = roles.picks.pop("mask")
    if unset is None or not unset.any():
        return
    others = [role for role in END_ROLES if role in roles]
    flags = [flag for role in others if (flag := _flag_cells(role, roles.first_leaf(role), frame)) is not None]
    ended = np.any([np.zeros_like(unset), *flags], axis=0)
    if any(np.array_equal(unset, flag) for flag in (ended, *flags)):
        return
    if others == ["done"] and (ended | ~unset).all() and not (unset[1:] & unset[:-1]).any():
        roles.picks["not_terminated"] = one
        notes.append(
            f"{name} is 0 at some of the ends in {roles.name('done')}, so those are taken as terminated and the rest "
            "as truncated. To leave the reasons unknown, leave mask unused in `fields`."
        )
        return
    other, how = ({"mask": None}, "leave mask unused") if others else ({"not_done": name}, "name it as not_done")
    raise UnmappedError(
        f"{name} is 0 on {unset.sum():,} rows, which may be padding or real steps, such as the last of each episode. "
        f"In `fields`, name it as mask to leave those rows out, or {how} to keep them.",
        [{"fields": {"mask": name}}, {"fields": other}],
    )


def _flag_cells(role: str, stored: Column, frame: Frame) -> Mask | None:
    column = frame.fit(stored)
    return flag_of(role, column) if column is not None and is_scalar(column) else None


def _is_per_episode(rewards: Column, actions: Column, axes: str) -> bool:
    if isinstance(actions, Episodic):
        return not isinstance(rewards, Episodic) and len(rewards) == len(actions.offsets) - 1 != len(actions)
    return axes == "episode,step" and rewards.ndim == 1 < actions.ndim


def _offsets(roles: Roles, layout: Layout, n: int, notes: list[str]) -> Indices | None:
    """Episode boundaries that flat arrays state apart from their rows, or need for T + 1 observations."""
    if "length" in roles.stated:
        name, lengths = roles.name("length"), roles.first_leaf("length")
        del roles.picks["length"]
        return stated_offsets(lengths, n, name)
    if layout.lengths is not None:
        return stated_offsets(layout.lengths, n, "the file")
    for role in ("length", "done", "first"):
        if role in roles and (offsets := _listed_bounds(role, roles, n)) is not None:
            notes.append(f"{roles.name(role)} is taken to list where the episodes lie. If not, set `fields`.")
            del roles.picks[role]
            return offsets
    surplus = len(roles.first_leaf("observation")) - n
    if surplus > 1 and len(offsets := _marked_bounds(roles, n)) == surplus + 1:
        return offsets
    return None


def _listed_bounds(role: str, roles: Roles, n: int) -> Indices | None:
    """From an array with a number per episode: its length, its end (exclusive) or its first row."""
    column = roles.first_leaf(role)
    if len(column) == n or not len(column) or not is_scalar(column) or column.dtype.kind not in "iuf":
        return None
    values = column[:].ravel()
    if role == "length":
        alone = not any(other in roles for other in (*FLAG_ROLES, "episode"))
        return stated_offsets(values, n, roles.name(role)) if alone or values.sum() == n else None
    if not _are_counts(values) or np.any(np.diff(values) <= 0) or values[-1] > n:
        return None
    if (role == "done" and values[-1] == n) or (values[0] == 0 and (role == "first" or values[-1] < n - 1)):
        return np.unique(np.concatenate([[0], values, [n]]).astype(np.int64))
    raise UnmappedError(
        f"{roles.name(role)} seems to list rows, but does not {'end at' if role == 'done' else 'begin with'} "
        f"{n if role == 'done' else 0:,}, so its episodes are unclear. Leave {role} unused in `fields`.",
        [{"fields": {role: None}}],
    )


def _marked_bounds(roles: Roles, n: int) -> Indices:
    bounds = [np.array([0, n])]
    for role in (*FLAG_ROLES, "episode"):
        if role in roles and len(column := roles.first_leaf(role)) == n and is_scalar(column):
            if role == "episode":
                ids = column[:].ravel()
                bounds.append(np.flatnonzero(ids[1:] != ids[:-1]) + 1)
            elif (flag := flag_of(role, column)) is not None:
                bounds.append(np.flatnonzero(flag) + (role != "first"))
    return np.unique(np.concatenate(bounds))


def _are_counts(values: Any) -> bool:
    return values.dtype.kind in "iuf" and bool(
        np.all(np.isfinite(values) & (values >= 0) & (np.floor(values) == values))
    )
