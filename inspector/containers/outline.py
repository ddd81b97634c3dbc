"""A short listing of a tree, which helps the user tell the loader what each field means."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, TypedDict

import numpy as np

from inspector.containers.objects import as_node
from inspector.containers.tree import Node, Tree
from inspector.core.column import CHUNK_BYTES, Column
from inspector.core.errors import InspectorError

_PEEK_VALUES = 6
_PEEK_CHARACTERS = 80
_MAX_CHILDREN = 60
_MAX_ALIKE = 3  # of many siblings that differ only in a number, such as episodes or steps
_MAX_POSITIONS = 12  # a sequence up to this length may be one step, whose every position matters
_NO_DIGITS = str.maketrans("", "", "0123456789")


class OutlineRow(TypedDict):
    path: str  # the names from the root, joined by "/"
    name: str
    depth: int
    kind: str  # a tree's or a sequence's kind, "array", "value", "unreadable", or "more" for siblings left out
    shape: list[int] | None
    dtype: str | None
    peek: str


def outline(node: Node, max_entries: int = 400) -> list[OutlineRow]:
    """List the tree's nodes, parents first. `max_entries` is spent level by level, so no deep branch hides others."""
    root = _Branch(node, "", "", -1)
    level, room = [root], max_entries
    while level and room > 0:
        for branch in level:
            room -= branch.expand(room)
        level = [child for branch in level for child in branch.children]
    return root.flatten()[1:] or [OutlineRow(**{**root.entry, "depth": 0})]


class _Branch:
    def __init__(self, node: Any, path: str, name: str, depth: int) -> None:
        self.node = node
        self.children: list[_Branch] = []
        self.entry = OutlineRow(path=path, name=name, depth=depth, kind="value", shape=None, dtype=None, peek="")
        try:
            self._describe()
        except InspectorError as error:
            self.entry["peek"] = str(error)

    def _describe(self) -> None:
        node, entry = self.node, self.entry
        if isinstance(node, InspectorError):
            entry["kind"], entry["peek"] = "unreadable", str(node)
        elif isinstance(node, Column):
            entry["kind"], entry["shape"] = "array", list(node.shape)
            entry["dtype"] = "text" if node.dtype.kind == "O" else str(node.dtype)
            entry["peek"] = _peek(node)
        elif isinstance(node, Tree):
            entry["kind"], entry["peek"] = node.kind or "dict", _count(len(node), "entry", "entries")
            if attributes := [f"{key}={_text(node.attrs[key])}" for key in islice(node.attrs, _PEEK_VALUES)]:
                entry["peek"] += "; " + _clip(", ".join(attributes))
        elif _is_sequence(node):
            entry["kind"], entry["shape"] = getattr(node, "kind", "list"), [len(node)]
            entry["peek"] = (
                _listing(node[:_PEEK_VALUES], len(node)) if _is_flat(node) else _count(len(node), "item", "items")
            )
        else:
            entry["dtype"], entry["peek"] = type(node).__name__, _text(node)

    def expand(self, room: int) -> int:
        """Add up to `room` children to the outline, and return how many were added."""
        keys = self._keys()
        for key in keys[: max(0, room - 1)]:
            try:
                child: Any = as_node(self.node[key])
            except InspectorError as error:
                child = error
            self._add(child, str(key))
        if keys and room > 0 and (left := len(self.node) - len(self.children)):
            self._add(None, "…").entry.update({"kind": "more", "dtype": None, "peek": f"{left:,} more"})
        return len(self.children)

    def _add(self, node: Any, name: str) -> "_Branch":
        path = f"{self.entry['path']}/{name}" if self.entry["path"] else name
        self.children.append(_Branch(node, path, name, self.entry["depth"] + 1))
        return self.children[-1]

    def _keys(self) -> list[Any]:
        node = self.node
        if _is_sequence(node) and not _is_flat(node):
            return list(range(len(node) if len(node) <= _MAX_POSITIONS else _MAX_ALIKE))
        if not isinstance(node, Mapping):
            return []
        if len(node) <= (_MAX_CHILDREN if getattr(node, "kind", "") == "table" else _MAX_POSITIONS):
            return list(node)
        alike: dict[str, list[str]] = {}
        for key in node:
            alike.setdefault(key.translate(_NO_DIGITS), []).append(key)
        shown = {key for keys in alike.values() for key in keys[:_MAX_ALIKE]}
        return list(islice((key for key in node if key in shown), _MAX_CHILDREN))

    def flatten(self) -> list[OutlineRow]:
        return [self.entry, *(entry for child in self.children for entry in child.flatten())]


def _is_sequence(node: Any) -> bool:
    return isinstance(node, Sequence) and not isinstance(node, str | bytes)


def _is_flat(items: Sequence[Any]) -> bool:
    return all(item is None or np.isscalar(item) for item in items[:_MAX_POSITIONS])


def _peek(column: Column) -> str:
    if column.row_bytes > CHUNK_BYTES:
        return ""
    rows = math.ceil(_PEEK_VALUES / max(1, math.prod(column.row_shape)))
    return _listing(column[:rows].flat[:_PEEK_VALUES], math.prod(column.shape))


def _listing(values: Any, total: int) -> str:
    return _clip(", ".join([*map(_text, values), *(["…"] if total > len(values) else [])]))


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    if isinstance(value, str | bytes):
        return _clip(repr(value[:_PEEK_CHARACTERS]))  # repr keeps control characters away from a terminal
    if isinstance(value, int) and value.bit_length() > 256:
        return "a very large integer"
    if isinstance(value, np.ndarray):
        return f"[{_listing(value.flat[:_PEEK_VALUES], value.size)}]"
    return _clip(str(value)) if value is None or np.isscalar(value) else type(value).__name__


def _clip(text: str) -> str:
    return text if len(text) <= _PEEK_CHARACTERS else text[: _PEEK_CHARACTERS - 1] + "…"


def _count(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
