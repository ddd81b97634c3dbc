"""Reading an export back, and comparing it with what was meant to be written."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from inspector.core.column import CHUNK_BYTES, Column
from inspector.core.dataset import Dataset, rows_view
from inspector.core.errors import InspectorError
from inspector.core.indices import Array
from inspector.core.progress import track
from inspector.exports.checksums import Checksummed, extended
from inspector.exports.destination import WriteError
from inspector.exports.evidence import equal_cells, evidence
from inspector.exports.tables.naming import keyed_leaves
from inspector.exports.tables.steps import EVIDENCE_ROLES
from inspector.exports.tables.table import Table, storable

Keys = tuple[str, ...]  # a role, and the keys below it


def verify_steps(ds: Dataset, table: Table, path: Path) -> None:
    """Open the file as any user would, with no options."""
    from inspector.loader.load import load

    try:
        problem = _difference(ds, table.checksummed, load(path))
    except InspectorError as error:
        problem = f"opening it failed ({str(error).rstrip('.')})"
    if problem:
        raise mismatch(path, problem)


def mismatch(path: Path, problem: str) -> WriteError:
    return WriteError(
        f"{path.name} did not read back as it was written, so it was not kept: {problem}. Choose another `format`."
    )


def _difference(ds: Dataset, checksummed: Mapping[Keys, Checksummed], back: Dataset) -> str | None:
    """Name the first way in which a reopened steps table differs from its dataset."""
    facts = {"offsets": "lengths", "end_codes": "ends", "has_start": "completeness", "has_final": "final observations"}
    for attribute, meaning in facts.items():
        if not np.array_equal(getattr(ds, attribute), getattr(back, attribute)):
            return f"the episodes' {meaning} differ"
    expected, found = _columns(ds, evidence(ds)), _columns(back, back.stored.present())
    if odd := expected.keys() ^ found.keys():
        return f"only one of the two has {'.'.join(min(odd))}"
    for keys, column in expected.items():
        other = found[keys]
        if column.shape != other.shape or column.dtype.name != other.dtype.name:
            return f"{'.'.join(keys)} is {other.dtype} {other.shape}, not {column.dtype} {column.shape}"
    sums = dict.fromkeys(checksummed, 0)
    for keys, rows in track(_pieces(found, sums), "Reading back"):
        sums[keys] = extended(sums[keys], found[keys][rows])
    # Equal values may differ in their bytes, as NaNs do after CSV, so only a comparison tells that they differ.
    unsettled = [keys for keys in found if keys not in sums or not checksummed[keys].covers(sums[keys])]
    for keys, rows in track(_pieces(found, unsettled), "Comparing"):
        if not same_array(expected[keys][rows], found[keys][rows]):
            return f"the values of {'.'.join(keys)} differ"
    return None


def _pieces(columns: Mapping[Keys, Column], chosen: Iterable[Keys]) -> list[tuple[Keys, slice]]:
    sizes = {keys: max(1, CHUNK_BYTES // max(1, columns[keys].row_bytes)) for keys in chosen}
    return [(keys, slice(at, at + size)) for keys, size in sizes.items() for at in range(0, len(columns[keys]), size)]


def same_array(a: Array, b: Array) -> bool:
    return a.shape == b.shape and bool(equal_cells(a, b).all())


def _columns(ds: Dataset, stored: dict[str, Any]) -> dict[Keys, Column]:
    groups = {EVIDENCE_ROLES[name]: value for name, value in stored.items()}
    roles = {"observation": ds.observations, "action": ds.actions, "reward": ds.rewards, "extra": ds.extras}
    groups |= {role: value for role, value in roles.items() if value is not None}
    if ds.final_observations is not None and ds.has_final.any():
        groups["final_observation"] = rows_view(ds.final_observations, np.flatnonzero(ds.has_final))
    columns: Iterable[tuple[Keys, Any]] = keyed_leaves(groups)
    return {keys: column for keys, column in columns if storable(column)}
