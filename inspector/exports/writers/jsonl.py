"""JSON Lines: one object per row, with vectors as lists."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from inspector.containers.described.manifest import MANIFEST
from inspector.exports.tables.table import Chunk, Table
from inspector.exports.writers import Estimate, lost_dtypes
from inspector.exports.writers.row_values import count_rows, estimate_size, joined, json_text, nested_array, null_filler

_GROWTH = 16


def estimate(table: Table) -> Estimate:
    return Estimate(estimate_size(table, lambda chunk: len(_lines(chunk))), lost_dtypes(table, "JSON Lines"))


def write(table: Table, path: Path, manifest: str) -> None:
    with path.open("wb") as stream:
        for number, chunk in enumerate(table.chunks(_GROWTH)):
            lines = _lines(chunk)
            if number == 0 and table.steps_schema is not None:
                lines = lines.replace(b"}\n", f',"{MANIFEST}":{json.dumps(manifest)}}}\n'.encode(), 1)
            stream.write(lines)


def _lines(chunk: Chunk) -> bytes:
    n_rows = count_rows(chunk)
    parts: list[Any] = []
    for name, cells in chunk.items():
        values = null_filler(cells, n_rows)(json_text(nested_array(cells)))
        parts += [f"{',' if parts else '{'}{json.dumps(name)}:", values.fill_null("null")]
    lines = pa.ListArray.from_arrays([0, n_rows], joined(*parts, "}\n"))
    return pc.binary_join(lines, "")[0].as_buffer().to_pybytes()
