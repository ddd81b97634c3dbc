"""What every container gives: a tree of lazy arrays and plain values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from inspector.core.column import Column

# A Column has at least one axis; a 0-d array is its Python value. Text columns have dtype object and hold str.
# A list, tuple or deque is a Sequence, whose items may also be small NumPy arrays and scalars, or plain dicts,
# left as they were unpickled or parsed, because wrapping each of a million steps would cost more than reading them.
Node: TypeAlias = "Tree | Column | Sequence[Any] | str | bytes | bool | int | float | None"


class Lazy:
    """A child that is opened when it is first asked for, such as a file in a folder."""

    def __init__(self, open_node: Callable[[], Node]) -> None:
        self.open = open_node


class Items(list[Any]):
    """A list, tuple, deque or array of objects. A deque that has reached `maxlen` may have lost its oldest items."""

    def __init__(self, items: Iterable[Any] = (), kind: str = "list", maxlen: int | None = None) -> None:
        super().__init__(items)
        self.kind, self.maxlen = kind, maxlen


class Tree(Mapping[str, Any]):
    """Named children, each a Node: a folder, an archive, a group, a dict, an object's attributes or a table."""

    location: Path | None = None  # set on a root that was opened from disk, so that formats can find sibling files
    instance: Any = None  # the original in-memory object, for formats that must call its methods

    def __init__(
        self, children: Mapping[str, "Node | Lazy"], kind: str = "", attrs: Mapping[str, Any] | None = None
    ) -> None:
        self._children = dict(children)
        self.kind = kind  # "folder", "table", "hdf5", "npz"..., or the dotted name of a pickled object's class
        self.attrs = {} if attrs is None else attrs  # facts stored beside the children, such as HDF5 attributes

    def __getitem__(self, name: str) -> Any:
        child = self._children[name]
        if isinstance(child, Lazy):
            child = self._children[name] = child.open()
        return child

    def __contains__(self, name: object) -> bool:
        return name in self._children  # Mapping's own would open the child

    def __iter__(self) -> Iterator[str]:
        return iter(self._children)

    def __len__(self) -> int:
        return len(self._children)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "instance"}

    def __repr__(self) -> str:
        return f"Tree({self.kind!r}, {len(self):,} entries)"
