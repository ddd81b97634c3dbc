"""Columns whose cells are packed arrays. A cell is unpacked when one of its rows is read."""

import base64
import binascii
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from inspector.containers.files import MemoryFile
from inspector.containers.readers import open_file
from inspector.containers.tables.python_values import cells_node
from inspector.core.cache import BlockColumn
from inspector.core.column import Column
from inspector.core.errors import ReadError
from inspector.core.indices import Array, Indices, offsets_of
from inspector.core.nested import Nested, leaves, map_leaves

_PACKED = "BCJNG"  # how base64 spells the start of an LZ4 frame
_BLOCK_BYTES = 2**20
_BLOCK_CELLS = 256  # unpacking costs by the cell, however small

Unpack = Callable[[Any, str], Nested[Array]]


def is_packed(node: Any) -> bool:
    if not isinstance(node, Column) or node.is_numeric or node.ndim != 1 or not len(node):
        return False
    return node[0][: len(_PACKED)] in (_PACKED, _PACKED.encode())


def unpack_batch(cell: str | bytes, name: str) -> Nested[Array]:
    return as_rows(_unpickle(cell, name), name)


def unpack_step(cell: str | bytes, name: str) -> Nested[Array]:
    return as_rows([_plain(_unpickle(cell, name))], name)


def as_rows(value: Any, name: str) -> Nested[Array]:
    """Convert an array, a list with a value per step, or a dict or tuple of those, to arrays."""
    if isinstance(value, tuple) or getattr(value, "kind", None) == "tuple":
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        return {str(key): as_rows(child, name) for key, child in value.items()}
    if isinstance(value, list):
        steps = [dict(enumerate(step)) if isinstance(step, tuple) else step for step in value]
        value = cells_node(steps, name, "")
        if isinstance(value, Mapping):
            return as_rows(value, name)
    if not isinstance(value, Column | np.ndarray) or not value.ndim:
        raise ReadError(f"{name} holds values that are no arrays of one shape. Record it with a fixed space.")
    return value[:]


def packed_columns(cells: Column, lengths: Indices, unpack: Unpack, name: str) -> Nested[Column]:
    """Make lazy columns of packed cells. Cell i holds `lengths[i]` rows, with the keys and dtypes of the first."""
    first = unpack(cells[0], name)
    keys = iter(key for key, _ in leaves(first))

    def column(like: Array) -> Column:
        return _Packed(cells, lengths, unpack, name, next(keys), like)

    return map_leaves(column, first)


def _plain(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: _plain(child) for key, child in node.items()}
    if isinstance(node, Column):
        return node[:]
    return tuple(node) if getattr(node, "kind", None) == "tuple" else node


def _unpickle(cell: str | bytes, name: str) -> Any:
    try:
        return open_file(MemoryFile(base64.b64decode(cell, validate=True), name))
    except (binascii.Error, ValueError, ReadError) as error:
        raise ReadError(
            f"{name} cannot be unpacked: it is damaged, or was written by a Ray too old to use pickle. "
            "Write it again with output_compress_columns=[]."
        ) from error


class _Packed(BlockColumn):
    def __init__(self, cells: Column, lengths: Indices, unpack: Unpack, name: str, key: str, like: Array) -> None:
        size = int(np.clip(_BLOCK_BYTES // max(1, like.nbytes), 1, _BLOCK_CELLS))
        self.first_cells = np.append(np.arange(0, len(cells), size), len(cells))
        super().__init__(offsets_of(lengths)[self.first_cells], like.shape[1:], like.dtype)
        self.cells, self.lengths, self.unpack, self.name, self.key = cells, lengths, unpack, name, key

    def decode(self, block: int) -> Array:
        start, stop = self.first_cells[block : block + 2].tolist()
        arrays = []
        for cell, length in zip(self.cells.read(start, stop), self.lengths[start:stop].tolist(), strict=True):
            array = dict(leaves(self.unpack(cell, self.name))).get(self.key)
            shape = (length, *self.row_shape)
            if array is None or array.shape != shape or not np.can_cast(array.dtype, self.dtype, "same_kind"):
                found = "nothing" if array is None else f"{array.dtype} of shape {array.shape}"
                raise ReadError(
                    f"{self.name} holds {found} where its other columns call for {self.dtype} of shape {shape}. "
                    "Write the file again."
                )
            arrays.append(array)
        return np.concatenate(arrays, dtype=self.dtype)
