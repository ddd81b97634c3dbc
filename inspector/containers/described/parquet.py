"""Parquet with the manifest in its metadata, read a row group at a time."""

import threading
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from inspector.containers.described.manifest import MANIFEST, TableField, parse_schema
from inspector.containers.described.typed_columns import table_tree
from inspector.containers.files import File, wrap_errors
from inspector.containers.handles import HANDLES
from inspector.containers.limits import require_memory, require_plausible
from inspector.containers.tree import Tree
from inspector.core.cache import BlockColumn
from inspector.core.indices import Array, Indices, offsets_of


def read(file: File) -> Tree | None:
    parquet = _cached_reader(file)[0]
    metadata, schema = parquet.metadata, parquet.schema_arrow
    if (described := parse_schema((schema.metadata or {}).get(MANIFEST.encode()), file.name)) is None:
        return None
    manifest, fields = described
    if [(f.name, *_leaf_type(f.type)) for f in schema] != [(f.name, _arrow_type(f), len(f.shape)) for f in fields]:
        return None
    groups, numbers = range(metadata.num_row_groups), {field.name: number for number, field in enumerate(fields)}
    offsets = {None: offsets_of([metadata.row_group(group).num_rows for group in groups])} | {
        marker: offsets_of([_count_marked(_read_column(file, group, numbers[marker])) for group in groups])
        for marker in {field.only_where for field in fields}
        if marker is not None
    }
    columns = {f.name: _RowGroups(file, numbers[f.name], f, offsets[f.only_where]) for f in fields}
    return table_tree(manifest, columns)


class _RowGroups(BlockColumn):
    def __init__(self, file: File, number: int, field: TableField, offsets: Indices) -> None:
        super().__init__(offsets, field.shape, field.dtype)
        require_plausible(self.shape, self.dtype.itemsize, file.stored_size, file.name)
        self.file, self.number, self.field = file, number, field

    def decode(self, block: int) -> Array:
        n_rows = int(self.offsets[block + 1] - self.offsets[block])
        require_memory(n_rows * self.row_bytes, self.file.name, self.file.stored_size)
        with wrap_errors(self.file, "a Parquet file"):
            array = _read_column(self.file, block, self.number)
            array = array.drop_null() if self.field.only_where else array
            for _ in self.row_shape:
                array = array.flatten()
            if array.null_count and self.dtype.kind != "f":
                raise ValueError(f"{self.field.name} has an empty cell")
            return np.array(array.to_numpy(zero_copy_only=False)).reshape(n_rows, *self.row_shape)


def _cached_reader(file: File) -> tuple[Any, threading.Lock]:
    """Return the file's cached reader and its lock. Opening a reader per column would be slow for wide tables."""

    def open_reader() -> tuple[Any, threading.Lock]:
        stream = pa.OSFile(bytes(file.local_path()))
        return pq.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True), threading.Lock()

    return HANDLES.get((file.key, "described parquet"), open_reader)


def _read_column(file: File, group: int, number: int) -> Any:
    parquet, lock = _cached_reader(file)
    with lock:  # by position, because a name with a dot would be taken for a path
        return parquet.reader.read_row_group(group, [number], use_threads=False).column(0).combine_chunks()


def _count_marked(marker: Any) -> int:
    return marker.true_count if pa.types.is_boolean(marker.type) else len(marker) - marker.null_count


def _leaf_type(kind: Any, depth: int = 0) -> tuple[Any, int]:
    """Return the element type of nested Arrow lists, and the depth of the nesting."""
    is_list = pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind)
    return _leaf_type(kind.value_type, depth + 1) if is_list else (kind, depth)


def _arrow_type(field: TableField) -> Any:
    return pa.string() if field.is_text else pa.from_numpy_dtype(field.dtype)
