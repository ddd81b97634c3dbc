"""A CSV file whose last column holds the manifest in its first row."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from inspector.containers.described.manifest import FORMULA_START, MANIFEST, TableField, parse_schema
from inspector.containers.described.typed_columns import CellReader, first_columns, join_batches, split_header
from inspector.containers.files import File
from inspector.containers.tree import Tree
from inspector.core.indices import Array, Indices

_ESCAPED = "^'" + FORMULA_START.removeprefix("^")
_MANIFEST_CELL = re.compile(rb',"(\{""format_version"".*)"\s*$')
_LINE_BYTES = 2**26
_BLOCK_BYTES = 2**20  # Arrow reads 32 blocks ahead, and a row must fit in one


def read(file: File) -> Tree | None:
    with file.open() as stream:
        header = stream.readline(_LINE_BYTES)
        if not header.rstrip(b'"\r\n').endswith(MANIFEST.encode()):
            return None
        line = stream.readline(_LINE_BYTES)
        n_quotes = line.count(b'"')
        while n_quotes % 2 and (line := stream.readline(_LINE_BYTES)):  # text may hold line breaks
            n_quotes += line.count(b'"')
        cell = _MANIFEST_CELL.search(line)
        block_bytes = max(_BLOCK_BYTES, 8 * stream.tell())
    if cell is None or (described := parse_schema(cell[1].replace(b'""', b'"'), file.name)) is None:
        return None
    manifest, fields = described
    names = [re.sub(_ESCAPED, r"\1", name, flags=re.ASCII) for name in next(csv.reader([header.decode()]))]
    if names[:-1] != split_header(fields, file):
        return None
    return join_batches(manifest, fields, _batches(file, fields, names, block_bytes))


def _batches(file: File, fields: list[TableField], names: list[str], block_bytes: int) -> Iterator[CellReader]:
    types = [kind for field in fields for kind in [_arrow_type(field)] * field.width]
    firsts = first_columns(fields)
    with pa.OSFile(bytes(file.local_path())) as stream:
        for batch in pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=1, block_size=block_bytes, use_threads=False),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=False)), include_columns=names[:-1], null_values=[""]
            ),
        ):
            yield partial(_cells, batch, firsts)


def _arrow_type(field: TableField) -> Any:
    return pa.string() if field.is_text else pa.from_numpy_dtype(np.float32 if field.dtype == "f2" else field.dtype)


def _cells(batch: Any, firsts: dict[TableField, int], field: TableField, rows: Indices | None) -> Array:
    n_rows = batch.num_rows if rows is None else len(rows)
    if not n_rows or not field.width:
        return np.empty((n_rows, *field.shape), field.dtype)
    array = pa.concat_arrays([batch.column(firsts[field] + number) for number in range(field.width)])
    if rows is not None:
        array = array.take((np.arange(field.width)[:, None] * batch.num_rows + rows).ravel())
    elif field.only_where and field.dtype == bool:
        array = array.fill_null(False)
    if field.is_text:
        array = pc.replace_substring_regex(array, _ESCAPED, r"\1", max_replacements=1)
    elif array.null_count and field.dtype.kind != "f":
        raise ValueError(f"{field.name} has an empty cell")
    values = array.to_numpy(zero_copy_only=False).reshape(field.width, n_rows).T
    return values.astype(field.dtype, order="C").reshape(n_rows, *field.shape)
