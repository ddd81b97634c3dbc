"""NumPy's npz, uncompressed so that it can be mapped, and free of pickles."""

import zipfile
from pathlib import Path

import numpy as np

from inspector.containers.described.manifest import MANIFEST
from inspector.exports.tables.table import Table
from inspector.exports.writers import Estimate
from inspector.exports.writers.arrays import estimate_arrays, memory_mapped_columns


def estimate(table: Table) -> Estimate:
    return estimate_arrays(table, "npz", char_bytes=4)


def write(table: Table, path: Path, manifest: str) -> None:
    # numpy.savez would take a column named `file` for its own argument.
    with memory_mapped_columns(table, path.parent, "U") as arrays, zipfile.ZipFile(path, "w") as archive:
        for name, array in (arrays | {MANIFEST: np.array(manifest)}).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
