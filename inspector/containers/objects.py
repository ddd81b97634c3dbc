"""Wrap the plain lists, dicts and arrays that `to_plain` returns as nodes."""

from functools import cache, partial
from typing import Any

import numpy as np

from inspector.containers.arrays import array_node
from inspector.containers.tree import Items, Lazy, Node, Tree
from inspector.core.column import ArrayColumn


def as_node(item: Any) -> Node:
    """Wrap a plain value as a Node. Return a Node unchanged."""
    if isinstance(item, np.ndarray):
        return ArrayColumn(item) if item.dtype.kind == "O" and item.ndim else array_node(item)
    if isinstance(item, np.generic):
        return array_node(np.asarray(item))
    if isinstance(item, dict):
        return tree_of(item, "dict")
    if type(item) is list:
        return Items(item)
    if isinstance(item, tuple):
        fields = getattr(item, "_fields", None)
        return tree_of(dict(zip(fields, item, strict=True)), "dict") if fields else Items(item, "tuple")
    return item


def tree_of(values: dict[Any, Any], kind: str) -> Tree:
    return Tree({str(key): Lazy(partial(as_node, value)) for key, value in values.items()}, kind)


def named_tuple(fields: tuple[str, ...], values: Any) -> tuple[Any, ...]:
    return _tuple_class(fields)(values)


@cache
def _tuple_class(fields: tuple[str, ...]) -> Any:
    """Make a picklable named tuple class. `collections.namedtuple` would compile the untrusted field names."""

    def reduce(self: tuple[Any, ...]) -> Any:
        return named_tuple, (fields, tuple(self))

    return type("NamedTuple", (tuple,), {"__slots__": (), "_fields": fields, "__reduce__": reduce})
