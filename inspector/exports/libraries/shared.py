"""Helpers that several libraries' formats share."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np

from inspector.core.column import CHUNK_BYTES, ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.display import count, listed
from inspector.core.indices import Array
from inspector.core.nested import Nested, leaves
from inspector.core.next_observation import next_observations
from inspector.core.progress import track
from inspector.core.views import Joined, reshaped, sliced
from inspector.exports.adaptations import AdaptedDataset
from inspector.exports.losses import lost_inconsistencies
from inspector.exports.tables.table import storable

K = TypeVar("K")
Rows: TypeAlias = Array | Column  # one episode of one field; a Column only if it is too large for memory


def by_episode(
    ds: Dataset, columns: Mapping[K, Column], finals: Mapping[K, Column], label: str
) -> Iterator[tuple[dict[K, Rows], dict[K, Rows]]]:
    """Yield each episode's rows of `columns`, and its one row of `finals`."""
    pairs = zip(_split_at(columns, ds.offsets.tolist()), _split_at(finals, range(ds.n_episodes + 1)), strict=True)
    return track(pairs, label, ds.n_episodes)


def _split_at(columns: Mapping[K, Column], offsets: Sequence[int]) -> Iterator[dict[K, Rows]]:
    """Split the columns at `offsets`. Many short episodes are read in one chunk, which is far faster."""
    max_rows = CHUNK_BYTES // max(1, sum(column.row_bytes for column in columns.values()))
    chunk: dict[K, Array] = {}
    first = last = 0
    for start, stop in pairwise(offsets):
        if stop - start > max_rows:
            yield {name: sliced(column, start, stop) for name, column in columns.items()}
            continue
        if stop > last:
            first, last = start, min(start + max_rows, offsets[-1])
            chunk = {name: column.read(first, last) for name, column in columns.items()}
        yield {name: rows[start - first : stop - first] for name, rows in chunk.items()}


def concatenated(*parts: Rows) -> Rows:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return Joined([part if isinstance(part, Column) else ArrayColumn(part) for part in parts])


def total_bytes(columns: Nested[Column]) -> int:
    return sum(column.nbytes * (1 if column.is_numeric else 8) for _, column in leaves(columns))


def at_least_2d(column: Any) -> Column:
    """Reshape a column of shape (N,) to (N, 1). Leave other columns unchanged."""
    return reshaped(column, column.row_shape or (1,))


def optional_next_observations(adapted: AdaptedDataset) -> dict[str, Nested[Column]]:
    """Return `next_observations` only if every step has one, so that none is invented."""
    ds = adapted.ds
    if ds.has_final.all():
        adapted.losses += lost_inconsistencies(ds, kept=["next_observations"])
        return {"next_observations": next_observations(ds)}
    if ds.has_final.any():
        adapted.losses.append(
            "Not every episode has a final observation, so next_observations is left out, and with it the final "
            f"observations of {count(int(ds.has_final.sum()), 'episode')}."
        )
    adapted.losses += lost_inconsistencies(ds)
    return {}


def storable_extras(adapted: AdaptedDataset) -> dict[str, Any]:
    """Pick the extras that an HDF5 group can hold. An extra named `infos` is unwrapped, not nested twice."""
    lost: list[str] = []

    def kept(group: dict[str, Any]) -> dict[str, Any]:
        lost.extend(key for key, value in group.items() if not _is_storable(key, value))
        return {key: kept(v) if isinstance(v, dict) else v for key, v in group.items() if _is_storable(key, v)}

    extras = dict(adapted.ds.extras)
    infos = extras.get("infos")
    if isinstance(infos, dict) and infos.keys().isdisjoint(extras):
        del extras["infos"]
        extras |= infos
    extras = kept(extras)
    if lost:
        adapted.losses.append(f"Extras whose name or type HDF5 cannot hold are left out: {listed(lost)}.")
    return extras


def is_group_name(key: str) -> bool:
    return key not in ("", ".") and "/" not in key and "\0" not in key


def _is_storable(key: str, value: Nested[Column]) -> bool:
    return is_group_name(key) and (isinstance(value, dict) or storable(value))
