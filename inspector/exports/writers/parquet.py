"""Parquet, with vectors as lists."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from inspector.containers.described.manifest import MANIFEST
from inspector.exports.tables.table import Chunk, SparseCells, Table
from inspector.exports.writers import Estimate
from inspector.exports.writers.row_values import count_rows, estimate_size, nested_array, null_filler


def estimate(table: Table) -> Estimate:
    overhead = _size(table.read(0, 0))
    return Estimate(overhead + estimate_size(table, lambda chunk: _size(chunk) - overhead))


def write(table: Table, path: Path, manifest: str) -> None:
    schema = _arrow_table(table.read(0, 0)).schema.with_metadata({MANIFEST: manifest})
    with pa.OSFile(bytes(path), "wb") as stream, _writer(stream, schema) as writer:
        for chunk in table.chunks():
            writer.write_table(_arrow_table(chunk))


def _arrow_table(chunk: Chunk) -> Any:
    n_rows = count_rows(chunk)
    arrays = [null_filler(cells, n_rows)(nested_array(cells)) for cells in chunk.values()]
    fields = [
        pa.field(name, array.type, isinstance(chunk[name], SparseCells))
        for name, array in zip(chunk, arrays, strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _writer(stream: Any, schema: Any) -> Any:
    # Trying a dictionary on floats takes five times as long and makes the file larger.
    dictionary_paths = [path for field in schema for path in _dictionary_paths(field.name, field.type)]
    scalars = [field.name for field in schema if not pa.types.is_nested(field.type)]
    return pq.ParquetWriter(
        stream,
        schema,
        use_dictionary=dictionary_paths,
        write_statistics=scalars,
        write_page_checksum=True,
        write_batch_size=2**13,
        data_page_size=2**17,  # a page is encoded, compressed and checksummed while it is in the processor's cache
    )


def _dictionary_paths(path: str, kind: Any) -> list[str]:
    """List the Parquet paths of the leaves to dictionary-encode: all except floats."""
    if pa.types.is_map(kind):
        return [f"{path}.key_value.key"]
    if pa.types.is_nested(kind):
        return _dictionary_paths(f"{path}.list.element", kind.value_type)
    return [] if pa.types.is_floating(kind) else [path]


def _size(chunk: Chunk) -> int:
    rows, counter = _arrow_table(chunk), pa.MockOutputStream()
    with _writer(counter, rows.schema) as writer:
        writer.write_table(rows)
    return counter.size()
