"""The padding of (episode, step) arrays, where no mask marks it or the mask is the other way round."""

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array, Mask
from inspector.formats.assembly.axes import is_padding
from inspector.formats.assembly.flags import is_flag
from inspector.formats.gathering.leaves import Episodic
from inspector.formats.roles.assigning import Roles
from inspector.formats.roles.links import equal_rows, head
from inspector.formats.roles.names import END_ROLES, words
from inspector.formats.roles.picking import Pick
from inspector.loader.options import Options

_SAMPLE = 8


def find_mask(roles: Roles, options: Options, notes: list[str]) -> None:
    """From a field that is named for padding, or from NaN in place of both action and reward."""
    observations, actions = roles.first_leaf("observation"), roles.first_leaf("action")
    shape = actions.shape[:2]
    if "mask" in roles or "mask" in options.fields or "length" in roles or isinstance(actions, Episodic):
        return
    if len(shape) < 2 or shape[1] < 2 or options.axes not in (None, "episode,step", "step,episode"):
        return
    for name, _, column in roles.left_over():
        is_named = {"pad", "padded", "padding"} & set(words(name))
        if is_named and isinstance(column, Column) and column.shape == shape and is_flag(column[:]):
            marked = column[:] == 1
            real = marked if marked.all() or _is_filler(observations, ~marked) else ~marked
            roles.picks["mask"], roles.stated = Pick(ArrayColumn(real), (name,), (name,)), roles.stated | {"mask"}
            notes.append(
                f"{name} is taken to be set on {'real steps' if real is marked else 'padding'}. If not, name it as "
                "mask in `fields`, or leave mask unused there."
            )
            return
    rewards = roles.first_leaf("reward") if "reward" in roles else actions
    if rewards is not actions and rewards.shape == shape and rewards.dtype.kind == actions.dtype.kind == "f":
        real = ~np.isnan(rewards[:])
        is_ragged = (real.any(axis=1) & ~real.all(axis=1)).any() and (is_padding(real) or is_padding(real.T))
        if is_ragged and np.isnan(actions[:][~real]).all():
            roles.picks["mask"], roles.stated = Pick(ArrayColumn(real), (), ()), roles.stated | {"mask"}
            notes.append(
                f"{np.count_nonzero(~real):,} cells at the edge of the episodes have NaN for action and reward, and "
                "are taken as padding. If they are steps, leave mask unused in `fields`."
            )


def settle_padding(roles: Roles, options: Options, notes: list[str]) -> None:
    observations, shape = roles.first_leaf("observation"), roles.first_leaf("action").shape[:2]
    if "mask" in {*options.fields, *roles.stated} or "length" in roles or observations.shape[:2] != shape:
        return
    if not observations.is_numeric or not observations.nbytes:
        return
    has_flags = any(role in roles and roles.first_leaf(role).shape[:2] == shape for role in END_ROLES)
    if "mask" in roles:
        _turn_mask(roles, observations, notes)
    elif not has_flags:
        _mask_blanks(roles, shape, notes)
        if "mask" not in roles:
            _mask_negative_actions(roles, observations, notes)
        if "mask" not in roles and observations.dtype.kind == "f" and observations.ndim > 2 and shape[1] > 2:
            _note_repeats(roles, shape, notes)


def _turn_mask(roles: Roles, observations: Column, notes: list[str]) -> None:
    """PyTorch's masks are true on padding."""
    mask = roles.first_leaf("mask")[:]
    if mask.shape != observations.shape[:2] or not is_flag(mask):
        return
    marked = mask == 1
    if _is_filler(observations, marked):
        roles.picks["mask"] = roles.picks["mask"]._replace(value=ArrayColumn(~marked))
        notes.append(
            f"{roles.name('mask')} is set where the observation is filler, so it is taken to mark padding. If it marks "
            "the real steps, name it as mask in `fields`."
        )


def _is_filler(observations: Column, cells: Mask) -> bool:
    """Whether the observation stands still on these cells and moves on the others, in the first padded episodes."""
    mixed = np.flatnonzero(cells.any(axis=1) & ~cells.all(axis=1))[:_SAMPLE]
    if not len(mixed) or not observations.is_numeric or observations.shape[:2] != cells.shape:
        return False
    rows, cells = np.nan_to_num(observations[mixed]), cells[mixed]
    inside, outside = (
        any((row[own] != row[own][0]).any() for row, own in zip(rows, side, strict=True)) for side in (cells, ~cells)
    )
    if cells.sum(axis=1).max() == 1:  # one cell shows no standing still
        return bool(np.array_equal(_blank(rows), cells))
    return outside and not inside


def _mask_blanks(roles: Roles, shape: tuple[int, ...], notes: list[str]) -> None:
    blank = np.ones(shape, bool)
    for column in roles.numbers():
        if column.shape[:2] == shape and blank[:, [0, -1]].any():
            blank &= np.concatenate([_blank(rows) for _, rows in column.chunks()])
    before, after = (np.logical_and.accumulate(blank[:, ::way], axis=1)[:, ::way] for way in (1, -1))
    # Episodes that all begin at the origin are not padded.
    is_number = roles.first_leaf("observation").ndim == 2
    padding = after if is_number or after.any() or np.ptp(before.sum(axis=1)) == 0 else before
    # A state that is one number may well be 0, but then it is so at the start, and as often inside the episodes.
    is_rare = np.count_nonzero(padding[:, 1:] & padding[:, :-1]) > 2 * np.count_nonzero(blank & ~padding)
    if padding.any() and not padding.all() and (is_rare or not is_number):
        roles.picks["mask"] = Pick(ArrayColumn(~padding), (), ())
        notes.append(
            f"{np.count_nonzero(padding):,} cells at the edge of the episodes hold only zeros or NaN, and are taken as "
            "padding. If they are steps, leave mask unused in `fields`."
        )


def _mask_negative_actions(roles: Roles, observations: Column, notes: list[str]) -> None:
    """Discrete actions are often padded with -1, or with the -100 that PyTorch's losses ignore."""
    actions = roles.first_leaf("action")
    if actions.dtype.kind != "i" or actions.ndim != 2:
        return
    padding = actions[:] < 0
    if is_padding(~padding) and _is_filler(observations, padding):
        roles.picks["mask"] = Pick(ArrayColumn(~padding), (), ())
        notes.append(
            f"{np.count_nonzero(padding):,} cells at the edge of the episodes have a negative action and one "
            "observation, and are taken as padding. If they are steps, leave mask unused in `fields`."
        )


def _note_repeats(roles: Roles, shape: tuple[int, ...], notes: list[str]) -> None:
    """Copies of the last row may be padding, or an agent that rests at its goal. No value tells the two apart."""
    sample = head(roles.first_leaf("observation"))
    if not equal_rows(sample[:, -1], sample[:, -2]).any():
        return
    columns = [column for column in roles.numbers() if column.shape[:2] == shape and column.nbytes]
    same = np.ones((shape[0], shape[1] - 1), bool)
    for column in columns:
        if same[:, -1].any():
            axes = tuple(range(2, column.ndim))
            same &= np.concatenate([np.all(rows[:, 1:] == rows[:, :-1], axis=axes) for _, rows in column.chunks()])
    padding = np.logical_and.accumulate(same[:, ::-1], axis=1)[:, ::-1]
    if padding.any() and not padding[:, -1].all() and np.array_equal(padding, same):
        notes.append(
            f"{np.count_nonzero(padding):,} cells at the end of the episodes only repeat the one before, and are "
            "loaded as steps. If they are padding, save the episodes' lengths too, and name them as length in `fields`."
        )


def _blank(rows: Array) -> Mask:
    return ~np.asarray(np.nan_to_num(rows).any(axis=tuple(range(2, rows.ndim))))
