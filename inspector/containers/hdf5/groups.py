"""Groups as lazy trees. A file may hold a group for each of 50,000 episodes, hence h5py's low-level calls."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import h5py
import numpy as np

from inspector.containers.arrays import as_text, plain_value
from inspector.containers.files import File
from inspector.containers.folders import natural_key
from inspector.containers.hdf5.datasets import dataset_node, single_number
from inspector.containers.hdf5.links import follow
from inspector.containers.hdf5.place import Place
from inspector.containers.limits import MAX_ENTRIES, require_depth, require_entries
from inspector.containers.tree import Lazy, Node, Tree
from inspector.core.errors import LimitError

# Groups that each link twice to the next make a tree of billions from a few kilobytes.
_FREE_VISITS, _MAX_VISITS_PER_GROUP = 1000, 20


def read_hdf5(file: File) -> Node:
    place = Place(file.on_disk(), b"/")
    with place.wrap_errors():
        return _group(place, place.open(), (), Counter())


def _group(place: Place, group: Any, above: tuple[Any, ...], visits: Counter[Any]) -> Node:
    identity = (place.file.key, h5py.h5g.get_objinfo(group).objno)
    if identity in above:  # a link back to a group that holds this one
        return None
    visits[identity] += 1
    visits[None] += 1  # the total over all groups
    if visits[None] > max(_FREE_VISITS, _MAX_VISITS_PER_GROUP * len(visits)):
        raise LimitError(
            f"{place.file.name} links to the same few groups so often that listing them is past the limit. "
            "Save it without those links."
        )
    require_depth(len(above), place.file.name)
    is_hard: dict[bytes, bool] = {}

    def note(name: bytes, link: Any) -> bool | None:
        is_hard[name] = link.type == h5py.h5l.TYPE_HARD
        return len(is_hard) > MAX_ENTRIES or None  # any other value ends the listing

    if group.links.iterate(note, info=True)[0]:
        require_entries(group.get_num_objs(), place.name)
    above = (*above, identity)
    children = {
        plain_value(name): Lazy(partial(_child, place, name, hard, above, visits)) for name, hard in is_hard.items()
    }
    return Tree({name: children[name] for name in sorted(children, key=natural_key)}, "hdf5", Attributes(place))


def _child(parent: Place, name: bytes, is_hard: bool, above: tuple[Any, ...], visits: Counter[Any]) -> Node:
    with parent.wrap_errors():
        place = parent.child(name) if is_hard else follow(parent, name)
        found = place.open()
        if isinstance(found, h5py.h5g.GroupID):
            return _group(place, found, above, visits)
        return dataset_node(place, found) if isinstance(found, h5py.h5d.DatasetID) else None


class Attributes(Mapping[str, Any]):
    """A group's attributes as plain values and arrays, each read when it is asked for."""

    def __init__(self, place: Place) -> None:
        self.place = place

    @cached_property
    def _names(self) -> list[str]:
        names: list[bytes] = []
        with self.place.wrap_errors():
            h5py.h5a.iterate(self.place.open(), names.append)
        return [plain_value(name) for name in names]

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        with self.place.wrap_errors():
            group = self.place.open()
            if (number := single_number(h5py.h5a.open(group, name.encode()))) is not None:
                return number
            value = h5py.AttributeManager(h5py.Group(group))[name]
            if isinstance(value, np.ndarray):
                return as_text(value) if value.dtype.kind in "SO" else value
            return None if isinstance(value, h5py.Empty) else plain_value(np.asarray(value).item())

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
