"""Padded episodes, windows and transitions as tables: a column for each key of their batches."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from inspector.batches.batch import Batch
from inspector.batches.coverage import steps_never_trained
from inspector.batches.dtypes import batch_dtype
from inspector.batches.kinds import KINDS
from inspector.batches.padding import PaddedRows, outside_range
from inspector.batches.rows import LazyRows, checked_places
from inspector.batches.transitions import Transitions
from inspector.batches.windows import Windows
from inspector.core.dataset import Dataset
from inspector.core.display import count
from inspector.core.episode import End
from inspector.core.errors import OptionError
from inspector.core.indices import Array, Indices, expand_runs
from inspector.exports.losses import lost_extras, lost_finals, lost_inconsistencies, lost_starts, narrowed_dtypes
from inspector.exports.tables.column_names import ColumnNamer, keyed_leaves
from inspector.exports.tables.table import Table, table_of_arrays

_PER_BATCH = ("cu_seq_lens", "max_length")
_Description = tuple[tuple[str, ...], list[str], list[str]]  # index columns, losses, assumptions


def batch_table(ds: Dataset, kind: str, at: Mapping[str, Any] | None = None, **options: Any) -> Table:
    """Tabulate every row of this kind of batch, or only the windows `at` some episodes and steps."""
    rows = KINDS[kind].rows(ds, **options)
    keys = rows.sampler.keys if isinstance(rows, PaddedRows) else {}
    per_batch = [keys.pop(role) for role in _PER_BATCH if role in keys]
    index_names, losses, assumptions = _DESCRIBERS[kind](rows)
    n_rows, gather = len(rows), lambda part: (rows.places(part), rows[part])
    if at is not None:
        if not isinstance(rows, Windows) or not isinstance(at, Mapping) or at.keys() != {"episodes", "steps"}:
            raise OptionError("`at` is for windows, and must be a dict of episodes and steps.")
        places = np.stack(checked_places(rows.anchors.lengths, **at), axis=1)
        n_rows, gather = len(places), lambda part: (places[part], rows.at(*places[part].T))
    elif isinstance(rows, Windows) and (n_unseen := int(steps_never_trained(rows.anchors).sum())):
        losses.insert(0, f"This preset has no window for {count(n_unseen, 'step')}.")
    empty = rows[:0]
    losses += [*_lost_fields(rows, empty), *narrowed_dtypes(ds, empty)]
    if per_batch:
        losses.append(f"Keys that depend on which rows share a batch are left out: {', '.join(per_batch)}.")
    assumptions += rows.notes
    if empty.flat:
        assumptions.append("A row of this table is one sequence. For the flat layout, merge the first two axes.")
    return table_of_arrays(n_rows, _reader(gather, index_names), losses=tuple(losses), assumptions=tuple(assumptions))


def _describe_transitions(rows: Transitions) -> _Description:
    ds, losses = rows.ds, lost_starts(rows.ds)
    if rows.n_left_out:
        losses.insert(0, f"Last steps that have no next observation are left out: {count(rows.n_left_out, 'step')}.")
    if not rows.options.final_observation:
        losses += lost_finals(ds)
    if n_unknown := int(ds.ended(End.UNKNOWN).sum()):
        losses.append(f"An end for an unknown reason is not marked as terminated: {count(n_unknown, 'episode')}.")
    if not rows.keys.keys() & {"truncated", "last"} and ds.ended(End.TRUNCATED).any():
        losses.append("This preset does not mark truncated ends.")
    losses += lost_inconsistencies(ds, kept=["next_observations"])
    n_filled = int((rows.terminated & ~(ds.has_final & rows.options.final_observation)).sum())
    filled = f"After a termination with no final observation, next_observation is zeros: {count(n_filled, 'episode')}."
    return (), losses, [filled] if n_filled else []


def _describe_padded(rows: PaddedRows) -> _Description:
    losses, assumptions = ["End reasons and completeness are not stored. The episodes table has them."], []
    if n_cut := int(rows.cut.sum()):
        losses.insert(0, f"`length` cuts off {count(n_cut, 'step')}.")
    if n_outside := rows.ds.n_steps - n_cut - int(rows.filled.sum()):
        losses.insert(0, f"`step_range` leaves out {count(n_outside, 'step')}.")
    if rows.options.reward_range is not None and (n_zeroed := _count_zeroed_rewards(rows)):
        losses.append(f"Rewards outside `reward_range` become 0: {count(n_zeroed, 'step')}.")
    if not rows.options.final_observation:
        losses += lost_finals(rows.ds)
    elif not rows.tokens and (n_filled := rows.n_without_following):
        episodes = count(n_filled, "episode")
        assumptions.append(f"Padding stands in for a final observation that is not stored: {episodes}.")
    return () if rows.options.pack else ("episode",), [*losses, *lost_inconsistencies(rows.ds)], assumptions


def _describe_windows(rows: Windows) -> _Description:
    losses = ["Windows do not tell truncated, open and unknown ends apart. The episodes table does."]
    if not (rows.options.final_observation or "next_observations" in rows.spans):
        losses += lost_finals(rows.ds)
    return ("episode", "step"), [*losses, *lost_inconsistencies(rows.ds)], []


_DESCRIBERS: dict[str, Callable[[Any], _Description]] = {
    "transitions": _describe_transitions,
    "padded": _describe_padded,
    "windows": _describe_windows,
}


def _lost_fields(rows: LazyRows, empty: Batch) -> list[str]:
    ds, roles = rows.ds, set(empty.roles.values())
    stored = {} if getattr(rows, "tokens", None) else {"action": ds.actions, "reward": ds.rewards}
    lost = [f"{name}s" for name, column in stored.items() if column is not None and not roles & {name, f"{name}s"}]
    kept = ds.extras if "infos" in roles else {*roles, *rows.options.extras}
    return [f"This preset leaves out the {' and '.join(lost)}."] * bool(lost) + lost_extras(ds, kept)


def _count_zeroed_rewards(rows: PaddedRows) -> int:
    ds, options = rows.ds, rows.options
    rewards = ds.require_rewards("`reward_range`")[:]
    rewards = rewards.astype(batch_dtype(rewards.dtype, options.dtype), copy=False)
    kept = rewards[expand_runs(ds.offsets[rows.pieces.episodes] + rows.pieces.firsts, rows.pieces.counts)]
    return int((outside_range(kept, options.reward_range) & (kept != 0)).sum())


def _reader(
    gather: Callable[[slice], tuple[Indices, Batch]], index_names: tuple[str, ...]
) -> Callable[[int, int], dict[str, Array]]:
    def read(start: int, stop: int) -> dict[str, Array]:
        places, batch = gather(slice(start, stop))
        arrays: dict[str, Any] = dict(zip(index_names, places.T, strict=False)) | batch.by_rows()
        for key in batch.shared:  # a table has no batch-level values, so repeat them in every row
            arrays[key] = np.broadcast_to(batch[key], (stop - start, *batch[key].shape))
        names = ColumnNamer()
        keyed: Iterable[tuple[tuple[str, ...], Array]] = keyed_leaves(arrays)
        return {names.claim(keys, array.ndim > 1): array for keys, array in keyed}

    return read
