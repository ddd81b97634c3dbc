"""A dict of tensors that `torch.load(weights_only=True)` opens. Text is a list of strings."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from inspector.containers.described.manifest import MANIFEST
from inspector.core.indices import Array
from inspector.exports.tables.table import Table
from inspector.exports.writers import Estimate
from inspector.exports.writers.arrays import estimate_arrays, memory_mapped_columns


def estimate(table: Table) -> Estimate:
    return estimate_arrays(table, "a pt file")


def write(table: Table, path: Path, manifest: str) -> None:
    import torch  # imported late, because it takes seconds and planning an export does not need it

    with memory_mapped_columns(table, path.parent, "U") as arrays, path.open("wb") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        tensors = {name: _texts(a) if a.dtype.kind == "U" else torch.from_numpy(a) for name, a in arrays.items()}
        try:
            torch.save(tensors | {MANIFEST: manifest}, stream)
        except RuntimeError as error:  # raised while it closes the archive after a failed write
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def _texts(array: Array) -> Any:
    """Convert text to nested lists in which equal strings are one object, so that the pickle stores each once."""
    distinct, places = np.unique(array, return_inverse=True)
    return distinct.astype(object)[places].reshape(array.shape).tolist()
