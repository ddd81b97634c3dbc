"""safetensors. It has no text type, so text is its UTF-8 bytes along a further axis, padded with zeros."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from inspector.containers.described.manifest import MANIFEST
from inspector.core.indices import Array
from inspector.exports.tables.table import Table
from inspector.exports.writers import Estimate
from inspector.exports.writers.arrays import estimate_arrays, memory_mapped_columns


def estimate(table: Table) -> Estimate:
    texts = ", ".join(field.name for field in table.fields if field.is_text)
    note = f"safetensors has no text type, so these columns hold UTF-8 bytes, padded with zeros: {texts}."
    return estimate_arrays(table, "safetensors")._replace(assumptions=(note,) if texts else ())


def write(table: Table, path: Path, manifest: str) -> None:
    path.touch()
    mode = path.stat().st_mode  # safetensors creates a file that only its owner can read
    with memory_mapped_columns(table, path.parent, "S") as arrays:
        try:
            save_file({name: _as_numbers(array) for name, array in arrays.items()}, path, {MANIFEST: manifest})
        except SafetensorError as error:
            raise OSError(str(error)) from error
    path.chmod(mode)


def _as_numbers(array: Array) -> Array:
    return array.view(np.uint8).reshape(*array.shape, array.itemsize) if array.dtype.kind == "S" else array
