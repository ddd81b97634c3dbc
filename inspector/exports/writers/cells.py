"""Chunks as Arrow arrays and as text, for the files that are made of rows."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inspector.containers.described.manifest import Field
from inspector.core.indices import Array
from inspector.exports.tables.table import CHUNK_BYTES, Chunk, Sparse, Table, values_of

_SAMPLE_PLACES, _SAMPLE_ROWS = 4, 512


def flat_array(values: Array) -> Any:
    """An Arrow array of every value in turn. `pyarrow.array` would import pandas, which takes 60 MB."""
    flat = np.ascontiguousarray(values).reshape(-1)
    if flat.dtype.kind == "O":
        texts = flat.tolist()
        whole = "".join(texts)
        lengths = map(len, texts if whole.isascii() else map(str.encode, texts))
        buffers = [None, pa.py_buffer(np.cumsum([0, *lengths], dtype=np.int32)), pa.py_buffer(whole.encode())]
        return pa.Array.from_buffers(pa.string(), len(flat), buffers)
    data = np.packbits(flat, bitorder="little") if flat.dtype == bool else flat
    return pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [None, pa.py_buffer(data)])


def nested_array(cells: Any) -> Any:
    """One Arrow value for each cell that has one. Vectors are lists, and matrices lists of lists."""
    values = values_of(cells)
    if not isinstance(values, np.ndarray):
        return values
    array = flat_array(values)
    for axis in reversed(range(1, values.ndim)):
        size = values.shape[axis]
        if isinstance(cells, Sparse) or size == 0:  # Parquet readers fail on a missing list of fixed size
            offsets = np.arange(np.prod(values.shape[:axis]) + 1, dtype=np.int32) * size
            array = pa.ListArray.from_arrays(flat_array(offsets), array)
        else:
            array = pa.FixedSizeListArray.from_arrays(
                array, type=pa.list_(pa.field("element", array.type, False), size)
            )
    return array


def spreader(cells: Any, n_rows: int) -> Callable[[Any], Any]:
    """A function that gives an Arrow array of these cells' values a null for each row that has none."""
    if not isinstance(cells, Sparse):
        return lambda array: array
    indices, present = np.zeros(n_rows, np.int32), np.zeros(n_rows, bool)
    indices[cells.places], present[cells.places] = np.arange(len(cells.places)), True
    buffers = [pa.py_buffer(np.packbits(present, bitorder="little")), pa.py_buffer(indices)]
    order = pa.Array.from_buffers(pa.int32(), n_rows, buffers)
    return lambda array: array.take(order)


def count_rows(chunk: Chunk) -> int:
    return next(len(cells) for cells in chunk.values() if not isinstance(cells, Sparse))


def split_columns(fields: list[Field], chunk: Chunk) -> Iterator[Any]:
    """An Arrow array for each of the fields' `split_names`. Maps and lists become JSON text."""
    n_rows = count_rows(chunk)
    for field in fields:
        values, spread = values_of(chunk[field.name]), spreader(chunk[field.name], n_rows)
        if not isinstance(values, np.ndarray):
            yield json_text(values)
            continue
        by_column = flat_array(values.reshape(len(values), field.width).T)
        if field.dtype == np.float16:
            by_column = by_column.cast(pa.float32())
        for number in range(field.width):
            yield spread(by_column.slice(number * len(values), len(values)))


def json_text(array: Any) -> Any:
    """Each value as JSON. JSON has no NaN and no infinity, so these are the strings that `float` reads."""
    kind = array.type
    if pa.types.is_map(kind):
        keys = _quoted(array.keys.cast(pa.string()))
        return _enclosed("{", array.offsets, joined(keys, ":", json_text(array.items)), "}")
    if pa.types.is_fixed_size_list(kind):
        return json_text(array.cast(pa.list_(kind.value_type)))
    if pa.types.is_list(kind):
        return _enclosed("[", array.offsets, json_text(array.values), "]")
    if pa.types.is_string(kind):
        return _quoted(array)
    return _float_text(array.cast(pa.float64())) if pa.types.is_floating(kind) else array.cast(pa.string())


def joined(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, "")


def measured_size(table: Table, size_of: Callable[[Chunk], int]) -> int:
    """The size of the whole table, from that of a few pieces of it."""
    n_rows = max(1, min(_SAMPLE_ROWS, CHUNK_BYTES // 16 // table.row_bytes))
    if table.n_rows <= _SAMPLE_PLACES * n_rows:
        return size_of(table.read(0, table.n_rows))
    starts = np.linspace(0, table.n_rows - n_rows, _SAMPLE_PLACES).astype(int).tolist()
    total = sum(size_of(table.read(start, start + n_rows)) for start in starts)
    return total * table.n_rows // (_SAMPLE_PLACES * n_rows)


def _enclosed(opening: str, offsets: Any, items: Any, closing: str) -> Any:
    return joined(opening, pc.binary_join(pa.ListArray.from_arrays(offsets, items), ","), closing)


def _quoted(texts: Any) -> Any:
    distinct = texts.dictionary_encode()
    quoted = [json.dumps(text, ensure_ascii=True) for text in distinct.dictionary.to_pylist()]
    return pa.array(quoted, pa.string()).take(distinct.indices)


def _float_text(numbers: Any) -> Any:
    texts = numbers.cast(pa.string())
    whole = pc.equal(pc.floor(numbers), numbers)
    if pc.any(whole).as_py():  # 1 would be read as an integer, and -0 would lose its sign
        texts = pc.if_else(pc.and_not(whole, pc.match_substring(texts, "e")), joined(texts, ".0"), texts)
    if not pc.all(pc.is_finite(numbers), min_count=0).as_py():
        infinite = pc.if_else(pc.less(numbers, 0), '"-Infinity"', '"Infinity"')
        texts = pc.if_else(pc.is_nan(numbers), '"NaN"', pc.if_else(pc.is_inf(numbers), infinite, texts))
    return texts
