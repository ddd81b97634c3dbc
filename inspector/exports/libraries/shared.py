"""Columns that several libraries store alike."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from inspector.core.column import CHUNK_BYTES, ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.display import count, listed
from inspector.core.following import next_observations
from inspector.core.nested import Nested, leaves, map_leaves
from inspector.core.progress import track
from inspector.core.views import reshaped, sliced
from inspector.exports.adapting import Adapted
from inspector.exports.losses import lost_evidence
from inspector.exports.tables.table import storable


def episode_columns(ds: Dataset, columns: Nested[Column], label: str) -> Iterator[Any]:
    """The columns cut to each episode in turn. Short episodes are read many at a time, which is far faster."""
    most_rows = CHUNK_BYTES // max(1, sum(column.row_bytes for _, column in leaves(columns)))
    held: Any = columns
    first = last = 0
    for start, stop in track(pairwise(ds.offsets.tolist()), label, ds.n_episodes):
        if stop - start > most_rows:
            yield _cut(columns, start, stop)
            continue
        if stop > last:
            first, last = start, min(start + most_rows, ds.n_steps)
            held = map_leaves(lambda column: ArrayColumn(column[:]), _cut(columns, first, last))
        yield _cut(held, start - first, stop - first)


def total_bytes(columns: Nested[Column]) -> int:
    return sum(column.nbytes * (1 if column.is_numeric else 8) for _, column in leaves(columns))


def _cut(columns: Nested[Column], start: int, stop: int) -> Nested[Column]:
    return map_leaves(lambda column: sliced(column, start, stop), columns)


def with_axis(column: Any) -> Column:
    """A single number per step as a vector of one."""
    return reshaped(column, column.row_shape or (1,))


def optional_next_observations(adapted: Adapted) -> dict[str, Nested[Column]]:
    """`next_observations` if every step has one. Otherwise nothing, so that none is invented."""
    ds = adapted.ds
    if ds.has_final.all():
        adapted.losses += lost_evidence(ds, kept=["next_observations"])
        return {"next_observations": next_observations(ds)}
    if ds.has_final.any():
        adapted.losses.append(
            "Not every episode has a final observation, so next_observations is left out, and with it the final "
            f"observations of {count(int(ds.has_final.sum()), 'episode')}."
        )
    adapted.losses += lost_evidence(ds)
    return {}


def storable_extras(adapted: Adapted) -> dict[str, Any]:
    """The extras that an HDF5 group of infos can hold. Those that came from such a group are not nested twice."""
    lost: list[str] = []

    def kept(group: dict[str, Any]) -> dict[str, Any]:
        lost.extend(key for key, value in group.items() if not _fits(key, value))
        return {key: kept(v) if isinstance(v, dict) else v for key, v in group.items() if _fits(key, v)}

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


def _fits(key: str, value: Nested[Column]) -> bool:
    return is_group_name(key) and (isinstance(value, dict) or storable(value))
