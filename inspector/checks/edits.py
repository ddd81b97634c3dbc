"""The few ways in which repairs change a dataset. Each returns a view, and `repair` writes its history."""

from dataclasses import replace
from functools import partial

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.episode_bounds import Cuts
from inspector.core.indices import Array, Indices, Mask, offsets_of, run_of
from inspector.core.metadata import Space
from inspector.core.nested import map_leaves, zip_leaves
from inspector.core.next_observation import next_observations
from inspector.core.views import Mapped, Rows, rows_view


def drop_rows(ds: Dataset, rows: Indices) -> Dataset:
    """Drop these rows. Each episode keeps its end and final observation, and goes only if it has no step left."""
    lengths = ds.lengths - np.bincount(run_of(ds.offsets, rows), minlength=ds.n_episodes)
    kept = np.flatnonzero(lengths)
    cuts = Cuts(offsets_of(lengths[kept]), ds.end_codes[kept], ds.has_start[kept])
    finals = None if ds.final_observations is None else rows_view(ds.final_observations, kept)
    return ds.regroup(np.delete(np.arange(ds.n_steps), rows), cuts, finals, ds.has_final[kept], "drop steps")


def split_after(ds: Dataset, rows: Indices, *, restarts: bool) -> Dataset:
    """End an episode, for an unknown reason, at each of these rows. `restarts` says whether a true start follows."""
    lasts = np.union1d(rows, ds.offsets[1:] - 1)
    parents, offsets = run_of(ds.offsets, lasts), np.append(0, lasts + 1)
    codes = np.where(np.isin(lasts, rows), End.UNKNOWN.code, ds.end_codes[parents])
    has_start = np.where(offsets[:-1] == ds.offsets[parents], ds.has_start[parents], restarts)
    return rearrange(ds, None, Cuts(offsets, codes.astype(np.uint8), has_start))


def join_next(ds: Dataset, episodes: Indices) -> Dataset:
    """Join each of these episodes to the following one."""
    kept = np.delete(np.arange(ds.n_episodes), episodes)
    heads = np.append(0, kept[:-1] + 1)
    cuts = Cuts(np.append(0, ds.offsets[kept + 1]), ds.end_codes[kept], ds.has_start[heads])
    return _clear_flags(rearrange(ds, None, cuts), ds.offsets[episodes + 1] - 1, ("terminated", "truncated", "done"))


def rearrange(ds: Dataset, rows: Indices | None, cuts: Cuts) -> Dataset:
    """Cut these rows (None for all) into new episodes, keeping each stored observation after a last step."""
    lasts = cuts.offsets[1:] - 1 if rows is None else rows[cuts.offsets[1:] - 1]
    parents = run_of(ds.offsets, lasts)
    was_last = lasts + 1 == ds.offsets[parents + 1]
    has_final = np.where(was_last, ds.has_final[parents], ds.stored.next_observations is not None)
    finals = rows_view(next_observations(ds), lasts) if has_final.any() else None
    return ds.regroup(rows, cuts, finals, has_final, "rearrange")


def mark_truncated(ds: Dataset, episodes: Mask) -> Dataset:
    codes = np.where(episodes, End.TRUNCATED.code, ds.end_codes).astype(np.uint8)
    return _clear_flags(replace(ds, end_codes=codes), ds.offsets[1:][episodes] - 1, ("terminated",))


def forget_finals(ds: Dataset, episodes: Indices) -> Dataset:
    has_final = ds.has_final.copy()
    has_final[episodes] = False
    return replace(ds, has_final=has_final, final_observations=ds.final_observations if has_final.any() else None)


def clip_actions(ds: Dataset, actions: Column, space: Space) -> Dataset:
    return replace(ds, actions=Mapped(partial(_clip, space), [actions], actions.row_shape, actions.dtype))


def add_to_extras(ds: Dataset, names: list[str], correction: Array) -> Dataset:
    """Add one number per step to each extra with one of these dotted names."""

    def corrected(name: str, columns: list[Column]) -> Column:
        if name not in names:
            return columns[0]
        dtype = np.result_type(columns[0].dtype, np.float16)
        return ArrayColumn((columns[0][:] + correction.reshape(columns[0].shape)).astype(dtype))

    return replace(ds, extras={key: zip_leaves(corrected, [extra], key) for key, extra in ds.extras.items()})


def lost_reward(ds: Dataset, rows: Indices) -> str | None:
    """Say how much reward goes if a repair drops these rows' rewards. None if they hold none."""
    if ds.rewards is None or not (lost := ds.rewards[rows]).any():
        return None
    n_lost, n_all = np.count_nonzero(lost), np.count_nonzero(ds.rewards[:])
    which = "every nonzero reward" if n_lost == n_all else f"{n_lost:,} of the {n_all:,} nonzero rewards"
    return f"This drops {which} in the dataset, {lost.sum(dtype=np.float64):,.6g} in sum."


def realign(ds: Dataset, role: str, offset: int) -> Dataset:
    """Give each step the `role` ("actions" or "rewards") of the row `offset` (1 or -1) away in its episode.

    The step that is left without one is dropped. If that is the last, the episode now stops short of its end,
    so it is truncated at that step's observation.
    """
    lost = ds.offsets[1:] - 1 if offset > 0 else ds.offsets[:-1]
    out = drop_rows(ds, lost)
    rows = np.delete(np.arange(ds.n_steps), lost) + offset
    moved = {role: map_leaves(lambda column: Rows(column, rows), getattr(ds, role))}
    out = replace(out, **moved)  # type: ignore[arg-type]
    if offset < 0:
        return out
    finals = rows_view(ds.observations, lost[ds.lengths > 1])
    out = replace(out, final_observations=finals, has_final=np.ones(out.n_episodes, bool))
    return mark_truncated(out, ~out.ended(End.OPEN))


def _clear_flags(ds: Dataset, rows: Indices, names: tuple[str, ...]) -> Dataset:
    """Lower the stored flags that a repair overruled, or the checks would find them again."""
    flags = {name: np.array(flag) for name, flag in ds.stored.present().items() if name in names}
    for flag in flags.values():
        flag[rows] = False
    return replace(ds, stored=replace(ds.stored, **{name: ArrayColumn(flag) for name, flag in flags.items()}))


def _clip(space: Space, actions: Array) -> Array:
    return np.clip(actions, space.low, space.high).astype(actions.dtype)
