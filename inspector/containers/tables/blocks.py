"""One column of Arrow data, from whatever source, a block of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inspector.containers.files import File, wrap_errors
from inspector.core.indices import Indices, offsets_of
from inspector.core.progress import track

BLOCK_BYTES = 16 * 2**20


class Blocks(ABC):
    """Block b is rows offsets[b]..offsets[b+1]-1. Subclasses must survive pickling."""

    def __init__(self, file: File, field: Any, offsets: Indices) -> None:
        self.file, self.field, self.offsets = file, field, offsets
        self.type = storage_type(field.type)

    @abstractmethod
    def fetch(self, block: int) -> Any: ...

    def array(self, block: int) -> Any:
        with wrap_errors(self.file):
            array = storage(self.fetch(block))
            if len(array) != self.offsets[block + 1] - self.offsets[block]:
                raise ValueError(f"{self.field.name} has the wrong number of rows")
            return array

    def arrays(self) -> Iterator[Any]:
        return map(self.array, track(range(len(self.offsets) - 1), f"Reading {self.field.name}"))

    def child(self, number: int) -> "Blocks":
        """Select field `number` of a struct column."""
        return _Child(self, number)

    def stated_shape(self) -> tuple[int, ...] | None:
        """Return the cells' shape if the metadata proves that all share it and none is blank, else None."""
        return None


class MemoryBlocks(Blocks):
    def __init__(self, file: File, field: Any, column: Any) -> None:
        self.chunks = split_chunks(column)
        super().__init__(file, field, offsets_of([len(chunk) for chunk in self.chunks]))

    def fetch(self, block: int) -> Any:
        return self.chunks[block]


class Items(Blocks):
    """The items of a column of lists, end to end."""

    def __init__(self, lists: Blocks, cell_offsets: Indices) -> None:
        super().__init__(lists.file, pa.field(lists.field.name, lists.type.value_type), cell_offsets[lists.offsets])
        self.lists = lists

    def fetch(self, block: int) -> Any:
        return self.lists.array(block).flatten()


class _Child(Blocks):
    def __init__(self, struct: Blocks, number: int) -> None:
        super().__init__(struct.file, struct.type.field(number), struct.offsets)
        self.struct, self.number = struct, number

    def fetch(self, block: int) -> Any:
        return pc.struct_field(self.struct.array(block), [self.number])


def split_chunks(column: Any) -> list[Any]:
    """Split a chunked array into slices of about BLOCK_BYTES or less."""
    pieces = []
    for chunk in column.chunks:
        size = max(1, len(chunk) * BLOCK_BYTES // max(1, chunk.get_total_buffer_size()))
        pieces += [chunk.slice(start, size) for start in range(0, len(chunk), size)]
    return pieces


def storage_type(kind: Any) -> Any:
    if isinstance(kind, pa.BaseExtensionType):
        return storage_type(kind.storage_type)
    return storage_type(kind.value_type) if pa.types.is_dictionary(kind) else kind


def storage(array: Any) -> Any:
    """Unwrap an extension type or a dictionary encoding to its plain values."""
    if isinstance(array.type, pa.BaseExtensionType):
        return storage(array.storage)
    return storage(array.dictionary_decode()) if pa.types.is_dictionary(array.type) else array


def is_list(kind: Any) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type") and not pa.types.is_map(kind)


def list_lengths(array: Any) -> Indices:
    """Return the length of each list, with 0 for a null."""
    return pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)


def cell_shape(array: Any) -> tuple[tuple[int, ...] | None, bool]:
    """Return the cells' common shape (None if they differ, -1 for an unknown axis), and whether any is blank."""
    shape, blanks = [], array.null_count > 0
    while is_list(array.type):
        low, high = (value.as_py() for value in pc.min_max(pc.list_value_length(array)).values())
        if low != high:
            return None, blanks
        shape.append(-1 if low is None else low)
        array = storage(array.flatten())
        blanks |= array.null_count > 0
    return tuple(shape), blanks
