"""Convert chunks to Arrow arrays and to text, for the row formats: CSV, JSON Lines, Parquet and xlsx."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inspector.containers.described.manifest import TableField
from inspector.core.indices import Array
from inspector.exports.tables.table import CHUNK_BYTES, Chunk, SparseCells, Table, values_of

_SAMPLE_CHUNKS, _SAMPLE_ROWS = 4, 512


def flat_array(values: Array) -> Any:
    """Flatten the values into an Arrow array. `pyarrow.array` would import pandas, which takes 60 MB."""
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
    """Convert the filled cells to an Arrow array. A vector becomes a list, and a matrix a list of lists."""
    values = values_of(cells)
    if not isinstance(values, np.ndarray):
        return values
    array = flat_array(values)
    for axis in reversed(range(1, values.ndim)):
        size = values.shape[axis]
        if isinstance(cells, SparseCells) or size == 0:  # Parquet readers fail on a missing list of fixed size
            offsets = np.arange(np.prod(values.shape[:axis]) + 1, dtype=np.int32) * size
            array = pa.ListArray.from_arrays(flat_array(offsets), array)
        else:
            array = pa.FixedSizeListArray.from_arrays(
                array, type=pa.list_(pa.field("element", array.type, False), size)
            )
    return array


def null_filler(cells: Any, n_rows: int) -> Callable[[Any], Any]:
    """Return a function that expands an Arrow array of sparse values to `n_rows`, with nulls in the empty rows."""
    if not isinstance(cells, SparseCells):
        return lambda array: array
    indices, present = np.zeros(n_rows, np.int32), np.zeros(n_rows, bool)
    indices[cells.rows], present[cells.rows] = np.arange(len(cells.rows)), True
    buffers = [pa.py_buffer(np.packbits(present, bitorder="little")), pa.py_buffer(indices)]
    order = pa.Array.from_buffers(pa.int32(), n_rows, buffers)
    return lambda array: array.take(order)


def count_rows(chunk: Chunk) -> int:
    return next(len(cells) for cells in chunk.values() if not isinstance(cells, SparseCells))


def split_columns(fields: list[TableField], chunk: Chunk) -> Iterator[Any]:
    """Yield an Arrow array for each of the fields' `split_names`. Maps and lists become JSON text."""
    n_rows = count_rows(chunk)
    for field in fields:
        values, add_nulls = values_of(chunk[field.name]), null_filler(chunk[field.name], n_rows)
        if not isinstance(values, np.ndarray):
            yield json_text(values)
            continue
        by_column = flat_array(values.reshape(len(values), field.width).T)
        if field.dtype == np.float16:
            by_column = by_column.cast(pa.float32())
        for number in range(field.width):
            yield add_nulls(by_column.slice(number * len(values), len(values)))


def json_text(array: Any) -> Any:
    """Encode each value as JSON. NaN and infinities, which JSON lacks, become strings such as "NaN"."""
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


def estimate_size(table: Table, size_of: Callable[[Chunk], int]) -> int:
    """Estimate the bytes of the whole table by encoding a few evenly spaced chunks."""
    n_rows = max(1, min(_SAMPLE_ROWS, CHUNK_BYTES // 16 // table.row_bytes))
    if table.n_rows <= _SAMPLE_CHUNKS * n_rows:
        return size_of(table.read(0, table.n_rows))
    starts = np.linspace(0, table.n_rows - n_rows, _SAMPLE_CHUNKS).astype(int).tolist()
    total = sum(size_of(table.read(start, start + n_rows)) for start in starts)
    return total * table.n_rows // (_SAMPLE_CHUNKS * n_rows)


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
