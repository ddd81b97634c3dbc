"""Padded episodes, windows and transitions as tables: a column for each key of their batches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from inspector.batches.batching.batch import Batch
from inspector.batches.batching.rows import LazyRows, checked_places
from inspector.batches.batching.values import batch_dtype
from inspector.batches.padding.rows import PaddedRows, outside_range, padded_rows, unstored_finals_note
from inspector.batches.transitions import transition_rows
from inspector.batches.windows import windows
from inspector.core.dataset import Dataset
from inspector.core.display import count
from inspector.core.episode import End
from inspector.core.errors import OptionError
from inspector.core.indices import Array, Indices, run_of
from inspector.exports.losses import lost_evidence, lost_extras, lost_finals, lost_starts, narrowed_dtypes
from inspector.exports.tables.naming import Names, keyed_leaves
from inspector.exports.tables.table import Table, table_of_arrays


def transitions_table(ds: Dataset, **options: Any) -> Table:
    rows = transition_rows(ds, **options)
    roles = {role for role, key in rows.options.names.items() if key}
    losses = [*lost_extras(ds, kept=roles & {"policy_state", "policy_next_state"}), *lost_starts(ds)]
    if rows.n_left_out:
        losses.insert(0, f"Last steps that have no next observation are left out: {count(rows.n_left_out, 'step')}.")
    if not rows.options.final_observation:
        losses += lost_finals(ds)
    if n_unknown := int(ds.ended(End.UNKNOWN).sum()):
        losses.append(f"An end for an unknown reason is not marked as terminated: {count(n_unknown, 'episode')}.")
    if "truncated" not in roles and "last" not in roles and ds.ended(End.TRUNCATED).any():
        losses.append("This preset does not mark truncated ends.")
    losses += lost_evidence(ds, kept=["next_observations"])
    n_filled = int((rows.terminated & ~(ds.has_final & rows.options.final_observation)).sum())
    filled = f"After a termination with no final observation, the next one is zeros: {count(n_filled, 'episode')}."
    return _table(ds, len(rows), _reader(rows), (), losses, [filled] if n_filled else [])


def padded_table(ds: Dataset, **options: Any) -> Table:
    rows = padded_rows(ds, **options)
    losses = ["End reasons and completeness are not stored. The episodes table has them."]
    if n_cut := int(np.maximum(ds.lengths - rows.width, 0).sum()):
        losses.insert(0, f"`length` cuts off {count(n_cut, 'step')}.")
    if rows.options.reward_range is not None and (n_zeroed := _n_zeroed(rows)):
        losses.append(f"Rewards outside `reward_range` become 0: {count(n_zeroed, 'step')}.")
    assumptions = []
    if not rows.options.final_observation:
        losses += lost_finals(ds)
    elif rows.tokens and rows.n_without_following:
        losses.append(unstored_finals_note(rows.n_without_following))
    elif n_filled := rows.n_without_following:
        assumptions.append(
            f"Padding stands in for a final observation that is not stored: {count(n_filled, 'episode')}."
        )
    if not rows.options.names.get("infos"):
        losses += lost_extras(ds)
    return _table(ds, len(rows), _reader(rows), ("episode",), [*losses, *lost_evidence(ds)], assumptions)


def _n_zeroed(rows: PaddedRows) -> int:
    ds, options = rows.ds, rows.options
    rewards = ds.require_rewards("`reward_range`")[:]
    rewards = rewards.astype(batch_dtype(rewards.dtype, options.dtype), copy=False)
    places = np.flatnonzero(outside_range(rewards, options.reward_range) & (rewards != 0))
    return int((places - ds.offsets[run_of(ds.offsets, places)] < rows.width).sum())


def windows_table(ds: Dataset, *, at: Mapping[str, Any] | None = None, **options: Any) -> Table:
    """Every window that the preset samples, or those `at` these episodes and steps."""
    rows = windows(ds, **options)
    losses = [
        "Windows do not tell truncated, open and unknown ends apart. The episodes table does.",
        *lost_finals(ds),
        *lost_extras(ds),
        *lost_evidence(ds),
    ]
    if at is None:
        if n_left_out := ds.n_steps - len(rows):
            losses.insert(0, f"This preset has no window for {count(n_left_out, 'step')}.")
        return _table(ds, len(rows), _reader(rows), ("episode", "step"), losses)
    if not isinstance(at, Mapping) or at.keys() != {"episodes", "steps"}:
        raise OptionError("`at` must be a dict of episodes and steps.")
    places = np.stack(checked_places(ds, **at), axis=1)
    return _table(ds, len(places), lambda part: (places[part], rows.at(*places[part].T)), ("episode", "step"), losses)


def _reader(rows: LazyRows) -> Callable[[slice], tuple[Indices, Batch]]:
    return lambda part: (rows.places(part), rows[part])


def _table(
    ds: Dataset,
    n_rows: int,
    gather: Callable[[slice], tuple[Indices, Batch]],
    place_names: tuple[str, ...],
    losses: list[str],
    assumptions: Sequence[str] = (),
) -> Table:
    def read(start: int, stop: int) -> dict[str, Array]:
        places, batch = gather(slice(start, stop))
        arrays: dict[str, Any] = dict(zip(place_names, places.T, strict=False)) | batch
        for key in batch.shared:  # a table has no place for what describes every row, so each row gets it
            arrays[key] = np.broadcast_to(batch[key], (stop - start, *batch[key].shape))
        names = Names()
        keyed: Iterable[tuple[tuple[str, ...], Array]] = keyed_leaves(arrays)
        return {names.claim(keys, array.ndim > 1): array for keys, array in keyed}

    narrowed = narrowed_dtypes(ds, gather(slice(0))[1])
    return table_of_arrays(n_rows, read, losses=(*losses, *narrowed), assumptions=tuple(assumptions))
