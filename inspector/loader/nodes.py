"""Tests and accessors for the nodes of a tree."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np

from inspector.containers.tree import Items, Tree
from inspector.core.column import Column
from inspector.core.errors import InspectorError


def is_list(value: Any) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)


def is_array(value: Any) -> bool:
    return isinstance(value, Column | np.ndarray) and value.ndim > 0


def has_rows(value: Any) -> bool:
    """Tell whether a value is an array or a list, and not a named tuple."""
    return is_array(value) or (is_list(value) and entries(value) is None)


def kind_of(node: Any) -> str:
    """Name the kind of a Tree or of Items, such as table or tuple."""
    return node.kind if isinstance(node, Tree | Items) else ""


def entries(value: Any) -> Mapping[str, Any] | None:
    """Return the entries of a dict, an object or a named tuple by name, or None for any other value."""
    if isinstance(value, Mapping):
        return value if not isinstance(value, dict) else {str(key): child for key, child in value.items()}
    if isinstance(value, tuple) and len(getattr(value, "_fields", ())) == len(value) > 0:
        return dict(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    return None


def opened(named: Mapping[str, Any], key: str) -> Any:
    """Return `named[key]`, or the error from opening it, so that an unreadable child fails only if it is used."""
    try:
        return named[key]
    except InspectorError as error:
        return error


def by_position(values: Sequence[Any]) -> dict[str, Any]:
    return {str(position): value for position, value in enumerate(values)}


class Children(Sequence[Any]):
    """The named children of a tree, opened when asked for."""

    def __init__(self, tree: Mapping[str, Any], names: Sequence[str]) -> None:
        self.tree, self.names = tree, names

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: Any) -> Any:
        return self.tree[self.names[number]]
