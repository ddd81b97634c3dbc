"""Arrays of any stored dtype as nodes: native byte order, text as str, and records as a tree of their fields."""

from operator import itemgetter
from typing import Any

import numpy as np

from inspector.containers.tree import Node, Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array
from inspector.core.views import Mapped, cast


def array_node(array: Array) -> Node:
    """Wrap an array of numbers, text or records as a Node. For arrays of objects, use `objects.as_node`."""
    if array.dtype.names:
        return Tree({name: array_node(array[name]) for name in array.dtype.names}, "table" if array.ndim else "dict")
    if array.ndim == 0:
        return plain_value(array.item())
    return column_node(ArrayColumn(array))


def column_node(column: Column) -> "Column | Tree":
    dtype = column.dtype
    if dtype.names:
        fields = {
            name: Mapped(itemgetter(name), [column], column.row_shape + dtype[name].shape, dtype[name].base)
            for name in dtype.names
        }
        return Tree({name: column_node(field) for name, field in fields.items()}, "table")
    if dtype.kind in "SUT":
        return Mapped(as_text, [column], column.row_shape, object)
    return column if dtype.isnative else cast(column, dtype.newbyteorder("="))


def as_text(rows: Array) -> Array:
    if rows.dtype.kind == "U":  # a damaged code point would otherwise crash the conversion to str
        rows = np.ascontiguousarray(rows, rows.dtype.newbyteorder("="))
        rows = np.where((codes := rows.view(np.uint32)) > 0x10FFFF, 0xFFFD, codes).view(rows.dtype)
    return np.frompyfunc(plain_value, 1, 1)(rows.astype(object))


def plain_value(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def widen_bfloat16(bits: Array) -> Array:
    """Convert bfloat16 bits to float32. NumPy has no bfloat16, which is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def only_row(node: "Column | Tree") -> Node:
    """Return the value of a 0-d array that was read as a column of one row."""
    if isinstance(node, Tree):
        return Tree({name: only_row(child) for name, child in node.items()}, "dict")
    return array_node(node[:].reshape(node.row_shape))
