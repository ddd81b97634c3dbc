"""MATLAB 7.3 files, which are HDF5 with every array's axes reversed. They give the same tree as older versions."""

from typing import Any

import h5py
import numpy as np

from inspector.containers.arrays import plain_value
from inspector.containers.files import File
from inspector.containers.hdf5.links import follow
from inspector.containers.hdf5.place import Place
from inspector.containers.limits import require_depth, require_memory, require_plausible
from inspector.containers.matlab import as_vector
from inspector.containers.objects import tree_of
from inspector.containers.to_tree import to_plain
from inspector.containers.tree import Node


def read_matlab(file: File) -> Node:
    root = Place(file.on_disk(), b"/")
    with root.wrap_errors():
        return tree_of(to_plain(_Reader(root).value(root, root.open(), 0), file.name), "mat")


class _Reader:
    def __init__(self, root: Place) -> None:
        self.root, self.held = root, 0
        self._values: dict[Any, Any] = {}

    def value(self, place: Place, found: Any, depth: int) -> Any:
        require_depth(depth, place.file.name)
        if found not in self._values:
            is_group = isinstance(found, h5py.h5g.GroupID)
            self._values[found] = (self._struct if is_group else self._array)(place, found, depth + 1)
        return self._values[found]

    def _struct(self, place: Place, group: Any, depth: int) -> Any:
        if "MATLAB_sparse" in h5py.Group(group).attrs:
            return None
        places = {plain_value(name): follow(place, name) for name in group if not name.startswith(b"#")}
        fields = {name: self.value(child, child.open(), depth) for name, child in places.items()}
        # An array of structs stores each field as references, which unlike a cell array have no class.
        if place != self.root and fields and not any(_class_of(child.open()) for child in places.values()):
            return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
        return fields

    def _array(self, place: Place, dataset: Any, depth: int) -> Any:
        kind, attributes = _class_of(dataset), h5py.Dataset(dataset).attrs
        if attributes.get("MATLAB_empty"):
            return np.zeros(0)
        if h5py.Dataset(dataset).is_virtual or h5py.Dataset(dataset).external:
            raise ValueError("a variable is stored in another file")
        if "MATLAB_object_decode" in attributes:  # only a handle to a MATLAB table, string or other object
            return None
        require_plausible(dataset.shape, dataset.dtype.itemsize, place.file.size, place.name)
        self.held += dataset.get_space().get_simple_extent_npoints() * dataset.dtype.itemsize
        require_memory(self.held, place.file.name, place.file.size)
        if h5py.check_ref_dtype(dataset.dtype):
            return self._cells(place, dataset, depth)
        array = h5py.Dataset(dataset)[()].T
        if kind == "char":
            lines = [np.asarray(line, "<u2").tobytes().decode("utf-16-le", "replace") for line in array]
            return as_vector(np.array(lines))
        return as_vector(array.astype(bool) if kind == "logical" else array)

    def _cells(self, place: Place, dataset: Any, depth: int) -> list[Any]:
        references = h5py.Dataset(dataset)[()].T
        rows = [
            [self.value(place, h5py.h5r.dereference(reference, dataset), depth) for reference in row.ravel()]
            for row in references
        ]
        return [cell for row in rows for cell in row] if 1 in references.shape else rows


def _class_of(found: Any) -> str:
    return plain_value(h5py.AttributeManager(h5py.HLObject(found)).get("MATLAB_class", ""))
