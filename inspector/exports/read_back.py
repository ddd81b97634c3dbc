"""Verify an export by reading it back and comparing it with the dataset."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from inspector.core.column import CHUNK_BYTES, Column
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError
from inspector.core.indices import Array
from inspector.core.progress import track
from inspector.core.views import rows_view
from inspector.exports.checksums import Checksummed, update_checksum
from inspector.exports.destination import WriteError
from inspector.exports.stored_columns import equal_cells, inconsistent_columns
from inspector.exports.tables.column_names import keyed_leaves
from inspector.exports.tables.steps import STORED_COLUMN_ROLES
from inspector.exports.tables.table import Table, storable

Keys = tuple[str, ...]  # a role, and the keys below it


def verify_steps(ds: Dataset, table: Table, path: Path) -> None:
    """Load an exported steps table with no options, and raise WriteError if it differs from `ds`."""
    from inspector.loader.load import load

    try:
        problem = _difference(ds, table.checksummed, load(path))
    except InspectorError as error:
        problem = f"opening it failed ({str(error).rstrip('.')})"
    if problem:
        raise verification_error(path, problem)


def verification_error(path: Path, problem: str) -> WriteError:
    return WriteError(
        f"{path.name} did not read back as it was written, so it was not kept: {problem}. Choose another `format`."
    )


def _difference(ds: Dataset, checksummed: Mapping[Keys, Checksummed], reloaded: Dataset) -> str | None:
    """Describe the first difference between the dataset and its reloaded export. Return None if they are equal."""
    names = {"offsets": "lengths", "end_codes": "ends", "has_start": "completeness", "has_final": "final observations"}
    for attribute, meaning in names.items():
        if not np.array_equal(getattr(ds, attribute), getattr(reloaded, attribute)):
            return f"the episodes' {meaning} differ"
    expected, found = _columns(ds, inconsistent_columns(ds)), _columns(reloaded, reloaded.stored.present())
    if unmatched := expected.keys() ^ found.keys():
        return f"{'.'.join(min(unmatched))} is in only one of the dataset and the file"
    for keys, column in expected.items():
        other = found[keys]
        if column.shape != other.shape or column.dtype.name != other.dtype.name:
            return f"{'.'.join(keys)} is {other.dtype} {other.shape}, not {column.dtype} {column.shape}"
    sums = dict.fromkeys(checksummed, 0)
    for keys, rows in track(_chunk_slices(found, sums), "Reading back"):
        sums[keys] = update_checksum(sums[keys], found[keys][rows])
    # Equal values can have different checksums, as NaNs do after CSV, so compare those columns value by value.
    unconfirmed = [keys for keys in found if keys not in sums or not checksummed[keys].matches(sums[keys])]
    for keys, rows in track(_chunk_slices(found, unconfirmed), "Comparing"):
        if not same_array(expected[keys][rows], found[keys][rows]):
            return f"the values of {'.'.join(keys)} differ"
    return None


def _chunk_slices(columns: Mapping[Keys, Column], chosen: Iterable[Keys]) -> list[tuple[Keys, slice]]:
    sizes = {keys: max(1, CHUNK_BYTES // max(1, columns[keys].row_bytes)) for keys in chosen}
    return [(keys, slice(at, at + size)) for keys, size in sizes.items() for at in range(0, len(columns[keys]), size)]


def same_array(a: Array, b: Array) -> bool:
    return a.shape == b.shape and bool(equal_cells(a, b).all())


def _columns(ds: Dataset, stored: dict[str, Any]) -> dict[Keys, Column]:
    groups = {STORED_COLUMN_ROLES[name]: value for name, value in stored.items()}
    roles = {"observation": ds.observations, "action": ds.actions, "reward": ds.rewards, "extra": ds.extras}
    groups |= {role: value for role, value in roles.items() if value is not None}
    if ds.final_observations is not None and ds.has_final.any():
        groups["final_observation"] = rows_view(ds.final_observations, np.flatnonzero(ds.has_final))
    columns: Iterable[tuple[Keys, Any]] = keyed_leaves(groups)
    return {keys: column for keys, column in columns if storable(column)}
