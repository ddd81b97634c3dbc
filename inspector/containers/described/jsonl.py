"""JSON Lines whose first object holds the manifest."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.described.manifest import MANIFEST, TableField, parse_schema
from inspector.containers.described.typed_columns import CellReader, cast_cells, join_batches
from inspector.containers.files import File
from inspector.containers.tree import Tree
from inspector.core.indices import Array, Indices

_LINE_BYTES = 2**28
_BATCH_BYTES = 2**20


def read(file: File) -> Tree | None:
    with file.open() as stream:
        first = stream.readline(_LINE_BYTES)
    if f'"{MANIFEST}":'.encode() not in first:
        return None
    if (described := parse_schema(json.loads(first).get(MANIFEST), file.name)) is None:
        return None
    return join_batches(*described, _batches(file, {field.name for field in described[1]}))


def _batches(file: File, names: set[str]) -> Iterator[CellReader]:
    with file.open_whole() as stream:
        while lines := stream.readlines(_BATCH_BYTES):
            records = json.loads(b"[" + b",".join(line for line in lines if not line.isspace()) + b"]")
            if set().union(*records) - names - {MANIFEST}:
                raise ValueError("a key was added")
            yield partial(_cells, records)


def _cells(records: list[dict[str, Any]], field: TableField, rows: Indices | None) -> Array:
    values = [record[field.name] for record in (records if rows is None else map(records.__getitem__, rows))]
    if rows is None and field.only_where and field.is_text:
        values = [value or "" for value in values]
    return cast_cells(np.array(values, object), field)
