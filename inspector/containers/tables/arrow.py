"""Arrow's types as lazy columns, sub-tables and ragged lists."""

import json
import math
import re
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inspector.containers.files import MemoryFile, wrap_errors
from inspector.containers.images import ImageColumn
from inspector.containers.limits import require_depth, require_fields, require_memory
from inspector.containers.tables.blocks import (
    Blocks,
    Items,
    MemoryBlocks,
    cell_shape,
    is_list,
    list_lengths,
    storage,
    storage_type,
)
from inspector.containers.tables.columns import Ragged, index_columns, make_table
from inspector.containers.tables.parse_cells import EXACT_INTEGERS, fill_blanks, float_dtype
from inspector.containers.tree import Lazy, Node, Tree
from inspector.core.cache import CACHE, BlockColumn
from inspector.core.column import Column
from inspector.core.errors import ReadError
from inspector.core.indices import Array, Indices, offsets_of
from inspector.core.views import PartedColumn, reshaped

_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_INDEX_LEVEL = re.compile(r"__index_level_\d+__")  # pandas' name for an unnamed index level


def arrow_table(columns: Sequence[Blocks], metadata: dict[bytes, bytes] | None = None, depth: int = 0) -> Tree:
    """Build a table whose columns are each converted on first access."""
    children: dict[str, Node | Lazy] = {}
    for blocks in columns:
        require_fields(len(columns), blocks.file.name)
        name = blocks.field.name.strip()
        if name in children:
            raise ReadError(f"{blocks.file.name} has several columns named {name!r}. Give each its own name.")
        children[name] = Lazy(partial(arrow_node, blocks, depth))
    levels = [blocks for blocks in columns if _INDEX_LEVEL.fullmatch(blocks.field.name)]
    if any(pa.types.is_integer(blocks.type) for blocks in levels):
        for blocks in levels:
            del children[blocks.field.name]
        nodes = [arrow_node(blocks, depth) for blocks in levels]
        children |= index_columns([n[:] for n in nodes if isinstance(n, Column) and n.ndim == 1], list(children))
    pairs = (metadata or {}).items()
    return make_table(children, attrs={k.decode(errors="replace"): v.decode(errors="replace") for k, v in pairs})


def memory_table(table: Any, name: str) -> Tree:
    file = MemoryFile(b"", name)
    columns = [MemoryBlocks(file, field, column) for field, column in zip(table.schema, table.columns, strict=True)]
    return arrow_table(columns, table.schema.metadata)


def arrow_node(blocks: Blocks, depth: int = 0) -> Node:
    require_depth(depth, blocks.file.name)
    with wrap_errors(blocks.file):
        if pa.types.is_struct(blocks.type):
            return _struct(blocks, depth + 1)
        if pa.types.is_map(blocks.type):
            return _map(blocks, depth + 1)
        leaf = blocks.type
        while is_list(leaf):
            leaf = storage_type(leaf.value_type)
        if not pa.types.is_nested(leaf) and (column := _rectangular(blocks, leaf)) is not None:
            return column
        if not is_list(blocks.type):
            return [cell for array in blocks.arrays() for cell in array.to_pylist()]
        offsets = offsets_of(np.concatenate([np.empty(0, np.int64), *map(list_lengths, blocks.arrays())]))
        return Ragged(arrow_node(Items(blocks, offsets), depth + 1), offsets)


def _struct(blocks: Blocks, depth: int) -> Node:
    names = [field.name for field in blocks.type]
    table = arrow_table([blocks.child(number) for number in range(len(names))], depth=depth)
    if sorted(names) == ["bytes", "path"] and blocks.type.field("bytes").type in _BINARY:  # Hugging Face's Image
        encoded = table["bytes"]
        if len(encoded) and ImageColumn.decodes(encoded[0]):
            return ImageColumn(encoded, f"{blocks.file.name}, column {blocks.field.name!r}")
    return table


def _map(blocks: Blocks, depth: int) -> Tree:
    """Convert an Arrow map to a table with one column per key, blank in the rows that lack the key."""
    entry = pa.struct([blocks.type.key_field, blocks.type.item_field])
    cells = pa.chunked_array(blocks.arrays(), blocks.type).combine_chunks().cast(pa.list_(entry))
    owners, (keys, items) = pc.list_parent_indices(cells).to_numpy(), cells.flatten().flatten()
    keys = pc.dictionary_encode(keys)
    require_fields(len(keys.dictionary), blocks.file.name)
    require_memory(8 * len(keys.dictionary) * len(cells), blocks.file.name, stored=cells.nbytes)
    places = np.full((len(keys.dictionary), len(cells)), -1)
    places[keys.indices.to_numpy(), owners] = np.arange(len(items))
    columns = [
        MemoryBlocks(
            blocks.file, pa.field(str(key), items.type), pa.chunked_array([items.take(pa.array(at, mask=at < 0))])
        )
        for key, at in zip(keys.dictionary.to_pylist(), places, strict=True)
    ]
    return arrow_table(columns, depth=depth)


def _rectangular(blocks: Blocks, leaf: Any) -> Column | None:
    """Convert Arrow cells to a Column. Return None if the cells differ in shape."""
    shape, blanks = blocks.stated_shape(), False
    if shape is None:
        surveys = [cell_shape(array) for array in blocks.arrays()] or [cell_shape(pa.array([], blocks.type))]
        shapes = [found for found, _ in surveys if found is not None]
        shape = tuple(max(0, *sizes) for sizes in zip(*shapes, strict=True))
        if len(shapes) < len(surveys) or any(n not in (-1, m) for s in shapes for n, m in zip(s, shape, strict=True)):
            return None
        blanks = any(has_blanks for _, has_blanks in surveys)
    dtype = _dtype(leaf)
    if dtype is None or (blanks and not shape and dtype.kind in "iu" and not _fit_floats(blocks)):
        if shape and (blanks or 0 in shape):
            return None
        return _StringColumn(blocks, shape, binary=leaf in _BINARY or pa.types.is_fixed_size_binary(leaf))
    column = _NumberColumn(blocks, shape, float_dtype(dtype) if blanks else dtype)
    return reshaped(column, _tensor_shape(blocks.field, shape))


def _dtype(leaf: Any) -> np.dtype[Any] | None:
    """Choose the NumPy dtype for an Arrow type. Return None for types kept as text or bytes, such as dates."""
    if pa.types.is_null(leaf) or pa.types.is_decimal(leaf):
        return np.dtype(np.float64)
    if pa.types.is_boolean(leaf):
        return np.dtype(bool)
    kind = "f" if pa.types.is_floating(leaf) else "u" if pa.types.is_unsigned_integer(leaf) else "i"
    return np.dtype(f"{kind}{leaf.bit_width // 8}") if kind == "f" or pa.types.is_integer(leaf) else None


def _fit_floats(blocks: Blocks) -> bool:
    extremes = (value.as_py() or 0 for array in blocks.arrays() for value in pc.min_max(array).values())
    return all(abs(value) <= EXACT_INTEGERS for value in extremes)


def _tensor_shape(field: Any, flat: tuple[int, ...]) -> tuple[int, ...]:
    """Find a cell's real shape. Arrow's and Ray's tensor types store cells flat, with the shape as metadata."""
    stated = getattr(field.type, "shape", None)
    facts = field.metadata or {}
    if facts.get(b"ARROW:extension:name", b"").startswith(b"ray.data.arrow_tensor"):
        written = facts.get(b"ARROW:extension:metadata", b"")
        stated = json.loads(written) if written.startswith(b"[") else None
    fits = stated is not None and all(type(size) is int and size >= 0 for size in stated)
    return tuple(stated) if fits and math.prod(stated) == math.prod(flat) else flat  # type: ignore[arg-type]


def _check_shape(blocks: Blocks, array: Any, shape: tuple[int, ...]) -> None:
    found, _ = cell_shape(array)
    if found is None or any(size not in (-1, wanted) for size, wanted in zip(found, shape, strict=True)):
        raise ReadError(
            f"The cells of {blocks.file.name}, column {blocks.field.name!r} differ in shape, though the first cells "
            f"are all {shape}. Give every row the same shape."
        )


class _NumberColumn(BlockColumn):
    def __init__(self, blocks: Blocks, row_shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        super().__init__(blocks.offsets, row_shape, dtype)
        self.blocks = blocks

    def decode(self, block: int) -> Array:
        array = self.blocks.array(block)
        with wrap_errors(self.blocks.file):
            _check_shape(self.blocks, array, self.row_shape)
            require_memory(len(array) * self.row_bytes, self.blocks.file.name)
            return self._numbers(array, self.row_shape)

    def _numbers(self, array: Any, shape: tuple[int, ...]) -> Array:
        if array.null_count and self.dtype.kind != "f":
            raise ReadError(
                f"{self.blocks.file.name}, column {self.blocks.field.name!r} has blanks inside its lists of whole "
                "numbers. Fill them in, or save the lists as floats."
            )
        if not shape:
            array = array.cast(pa.uint8() if self.dtype == bool else pa.from_numpy_dtype(self.dtype), safe=False)
            # to_numpy imports pandas, which takes longer than opening most files.
            numbers = array.to_numpy(zero_copy_only=False) if array.null_count else np.from_dlpack(array)
            return numbers.astype(self.dtype)
        rows = self._numbers(storage(array.flatten()), shape[1:]).reshape(len(array) - array.null_count, *shape)
        return fill_blanks(rows, array.is_valid().to_numpy(zero_copy_only=False)) if array.null_count else rows


class _StringColumn(PartedColumn):
    """Text or bytes. Blocks are cached packed, because the cache cannot weigh Python objects."""

    def __init__(self, blocks: Blocks, row_shape: tuple[int, ...], binary: bool) -> None:
        super().__init__(blocks.offsets, row_shape, object)
        self.blocks, self.binary, self._key = blocks, binary, uuid.uuid4()

    def part(self, number: int) -> Column:
        packed = CACHE.get((self._key, number), partial(self._pack, number))
        return _Packed(packed, (self.offsets[number + 1] - self.offsets[number], *self.row_shape), self.binary)

    def _pack(self, block: int) -> Array:
        """Pack a block's strings into one uint8 array: their int64 offsets, then their bytes."""
        array = self.blocks.array(block)
        with wrap_errors(self.blocks.file):
            _check_shape(self.blocks, array, self.row_shape)
            for _ in self.row_shape:
                array = storage(array.flatten())
            array = array.cast(pa.large_binary() if self.binary else pa.large_string()).fill_null("")
            array.validate(full=True)
            _, bounds, data = array.buffers()
            offsets = np.frombuffer(bounds, np.int64, len(array) + 1, 8 * array.offset)
            content = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
            return np.concatenate([(offsets - offsets[0]).view(np.uint8), content])


class _Packed(Column):
    def __init__(self, packed: Array, shape: tuple[int, ...], binary: bool) -> None:
        super().__init__(shape, object)
        count = math.prod(self.shape)
        buffers = [None, pa.py_buffer(packed[: 8 * (count + 1)]), pa.py_buffer(packed[8 * (count + 1) :])]
        self.strings = pa.Array.from_buffers(pa.large_binary() if binary else pa.large_string(), count, buffers)

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        size = math.prod(self.row_shape)
        cells = self.strings.take((rows[:, None] * size + np.arange(size)).ravel())
        return np.array(cells.to_pylist(), object).reshape(len(rows), *self.row_shape)
