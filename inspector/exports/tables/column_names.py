"""Column names that stay distinct in every kind of file."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

from inspector.containers.described.manifest import MANIFEST
from inspector.core.nested import Nested

T = TypeVar("T")

_FORBIDDEN = re.compile(r"[/\\\x00-\x1f]")  # a slash would make a folder in npz, and a group in HDF5
_LAST_INDEX = re.compile(r"_\d+$")


def keyed_leaves(value: Nested[T], keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], T]]:
    """Yield each leaf with its tuple of keys. A dotted name would be ambiguous if a key contains a dot."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from keyed_leaves(child, (*keys, key))
    else:
        yield keys, value


class ColumnNamer:
    """Chooses column names that stay unique after vectors are split into `name_0`, ... and dots become nesting."""

    def __init__(self) -> None:
        self._taken, self._vectors = {MANIFEST, "__metadata__"}, set[str]()
        self._groups, self._stems = set[str](), set[str]()

    def reserve(self, names: Iterable[str]) -> None:
        self._taken.update(names)

    def claim(self, keys: Iterable[str], is_vector: bool, prefix_if_taken: str = "") -> str:
        """Join the keys into a name, change the name until nothing clashes with it, and mark it as taken."""
        name = ".".join(_FORBIDDEN.sub(".", key) for key in keys)
        name = ".".join(part or "_" for part in name.split("."))
        if self._clashes(name, is_vector):
            name = prefix_if_taken + name
        while self._clashes(name, is_vector):
            name = name.replace(".", "_") + "_"
        self._taken.add(name)
        self._groups.update(_groups(name))
        self._stems.update(_stems(name))
        if is_vector:
            self._vectors.add(name)
        return name

    def _clashes(self, name: str, is_vector: bool) -> bool:
        return (
            name in self._taken
            or name in self._groups
            or (is_vector and name in self._stems)
            or not self._taken.isdisjoint(_groups(name))
            or not self._vectors.isdisjoint(_stems(name))
        )


def _groups(name: str) -> list[str]:
    return [name[:at] for at, letter in enumerate(name) if letter == "."]


def _stems(name: str) -> Iterator[str]:
    """Yield the vector names that could split into this name: `a_1` and `a` for `a_1_2`."""
    while index := _LAST_INDEX.search(name):
        name = name[: index.start()]
        yield name
