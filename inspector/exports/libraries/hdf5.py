"""Write and verify a library's HDF5 file from one list of its datasets and groups."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import h5py
import numpy as np

from inspector.core.column import CHUNK_BYTES, Column
from inspector.core.indices import Array
from inspector.core.progress import track
from inspector.exports.libraries import LibraryExport
from inspector.exports.read_back import same_array, verification_error
from inspector.exports.tables.table import as_stored, stored_dtype
from inspector.exports.writers.hdf5 import create, new_file, put

DATASET_BYTES = 400  # the header and name of each dataset


class Group(NamedTuple):
    attributes: Mapping[str, int]


# A path in the file, and its content: a Column, an array, a string or a Group.
Hdf5Node: TypeAlias = tuple[str, Any]


@dataclass(eq=False)
class Hdf5Export(LibraryExport):
    """An HDF5 export. Small datasets and groups use h5py's faster low-level API, since there may be millions."""

    nodes: Callable[[str], Iterable[Hdf5Node]]  # takes the label of the progress bar

    def write(self, path: Path, manifest: str) -> None:
        with new_file(path, manifest) as file:
            root = file.id
            for name, value in self.nodes("Writing"):
                if _is_small(value):
                    _write_small(root, name, value)
                elif isinstance(value, Group):
                    _write_group(root, name, value)
                elif isinstance(value, str):
                    file[name] = value
                else:
                    dataset = create(file, name, value.shape, stored_dtype(value.dtype))
                    for start, rows in _chunks(value, name, "Writing"):
                        put(dataset, start, rows)

    def verify(self, path: Path) -> None:
        with h5py.File(path, "r", locking=False) as file:
            root = file.id
            for name, value in self.nodes("Reading back"):
                if not (_small_matches(root, name, value) if _is_small(value) else _matches(file, name, value)):
                    raise verification_error(path, f"{name} differs")


def _chunks(rows: Array | Column, name: str, label: str) -> Iterator[tuple[int, Array]]:
    size = max(1, CHUNK_BYTES * len(rows) // max(1, rows.nbytes))
    for start in track(range(0, len(rows), size), f"{label} {name}"):
        yield start, as_stored(rows[start : start + size], name)


def _is_small(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.dtype.isnative and value.size > 0


@cache
def _type(dtype: np.dtype[Any]) -> Any:
    return h5py.h5t.py_create(dtype, logical=True)


@lru_cache(4096)
def _space(shape: tuple[int, ...]) -> Any:
    return h5py.h5s.create_simple(shape)


@cache
def _property_lists() -> tuple[Any, Any, Any]:
    """Create the HDF5 property lists for a dataset, a group and a link."""
    dataset, group = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5p.create(h5py.h5p.GROUP_CREATE)
    dataset.set_obj_track_times(False)
    group.set_obj_track_times(False)
    link = h5py.h5p.create(h5py.h5p.LINK_CREATE)
    link.set_create_intermediate_group(True)
    link.set_char_encoding(h5py.h5t.CSET_UTF8)
    return dataset, group, link


def _write_small(root: Any, name: str, array: Array) -> None:
    kind, (settings, _, link) = _type(array.dtype), _property_lists()
    dataset = h5py.h5d.create(root, name.encode(), kind, _space(array.shape), settings, link)
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.asarray(array, order="C"), kind)
    dataset.close()  # HDF5 writes on close, and the garbage collector would swallow a failure


def _write_group(root: Any, name: str, group: Group) -> None:
    kind, (_, settings, link) = _type(np.dtype(np.int64)), _property_lists()
    node = h5py.h5g.create(root, name.encode(), link, settings)
    for key, value in group.attributes.items():
        h5py.h5a.create(node, key.encode(), kind, _space(())).write(np.array(value, np.int64), kind)


def _small_matches(root: Any, name: str, array: Array) -> bool:
    dataset, kind = h5py.h5d.open(root, name.encode()), _type(array.dtype)
    if dataset.shape != array.shape or not kind.equal(dataset.get_type()):
        return False
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, found := np.empty(array.shape, array.dtype), kind)
    return found.tobytes() == array.tobytes()


def _matches(file: Any, name: str, value: Any) -> bool:
    if isinstance(value, Group):
        node = h5py.h5g.open(file.id, name.encode())
        return all(_attribute(node, key) == item for key, item in value.attributes.items())
    node = file[name]
    stored = node.asstr() if node.dtype.kind == "O" else node
    if isinstance(value, str):
        return bool(stored[()] == value)
    return (node.shape, node.dtype) == (value.shape, stored_dtype(value.dtype)) and all(
        same_array(stored[start : start + len(rows)], rows) for start, rows in _chunks(value, name, "Reading back")
    )


def _attribute(node: Any, key: str) -> int:
    h5py.h5a.open(node, key.encode()).read(found := np.empty((), np.int64), _type(found.dtype))
    return int(found)
