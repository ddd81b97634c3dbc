"""HDF5, with a contiguous dataset per column, so that it can be memory-mapped."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from inspector.containers.described.manifest import MANIFEST
from inspector.core.errors import OptionError
from inspector.core.indices import Array
from inspector.exports.tables.table import Table, values_of
from inspector.exports.writers import Estimate
from inspector.exports.writers.arrays import estimate_arrays

_TEXT_BYTES, _FIXED_BYTES = 32, 8_192  # a string's pointer and heap entry; the file's own structures


def estimate(table: Table) -> Estimate:
    n_texts = sum(table.count(field) * field.width for field in table.fields if field.is_text)
    return Estimate(estimate_arrays(table, "HDF5").size + _TEXT_BYTES * n_texts + _FIXED_BYTES)


def write(table: Table, path: Path, manifest: str) -> None:
    with new_file(path, manifest, track_order=True) as file:
        datasets = {f.name: create(file, f.name, (table.count(f), *f.shape), f.dtype) for f in table.fields}
        written = dict.fromkeys(datasets, 0)
        for chunk in table.chunks():
            for name, cells in chunk.items():
                values = values_of(cells)
                put(datasets[name], written[name], values)
                written[name] += len(values)


@contextmanager
def new_file(path: Path, manifest: str, track_order: bool = False) -> Iterator[Any]:
    with path.open("w+b") as stream, h5py.File(stream, "w", track_order=track_order) as file:
        file.attrs[MANIFEST] = manifest
        yield file


def create(file: Any, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    return file.create_dataset(name, shape, h5py.string_dtype() if dtype.kind == "O" else dtype)


def put(dataset: Any, start: int, values: Array) -> None:
    if values.dtype.kind == "O" and "\0" in "".join(values.flat):
        raise OptionError(
            f"{dataset.name[1:]} holds text with a NUL character, which HDF5 cannot store. Set `format` to parquet."
        )
    if values.size:
        dataset[start : start + len(values)] = values
