"""CSV, with each float in the fewest digits that read back exactly."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from inspector.containers.described.manifest import FORMULA_START, MANIFEST
from inspector.containers.limits import MAX_FIELDS
from inspector.exports.tables.table import Chunk, Table
from inspector.exports.writers import Estimate, lost_dtypes, require_width
from inspector.exports.writers.row_values import count_rows, estimate_size, flat_array, split_columns

_GROWTH = 2


def estimate(table: Table) -> Estimate:
    require_width(table, MAX_FIELDS, "CSV")

    def size_of(chunk: Chunk) -> int:
        counter = pa.MockOutputStream()
        _write_rows(counter, _columns(table, chunk))
        return counter.size()

    return Estimate(len(_header(table)) + estimate_size(table, size_of), lost_dtypes(table, "CSV"))


def write(table: Table, path: Path, manifest: str) -> None:
    first_cell = [manifest]
    with path.open("wb") as stream:
        stream.write(_header(table))
        for chunk in table.chunks(_GROWTH):
            columns = _columns(table, chunk)
            if table.steps_schema is not None:
                gaps = pa.nulls(count_rows(chunk) - len(first_cell), pa.string())
                columns.append(pa.concat_arrays([flat_array(np.array(first_cell, object)), gaps]))
                first_cell = []
            _write_rows(stream, columns)


def _header(table: Table) -> bytes:
    names = [name for field in table.fields for name in field.split_names()] + [MANIFEST] * (
        table.steps_schema is not None
    )
    cells = (re.sub(FORMULA_START, r"'\1", name, flags=re.ASCII) for name in names)
    quoted = ('"' + cell.replace('"', '""') + '"' if re.search('[",;]', cell) else cell for cell in cells)
    return ",".join(quoted).encode() + b"\n"


def _columns(table: Table, chunk: Chunk) -> list[Any]:
    return [
        pc.replace_substring_regex(array, FORMULA_START, r"'\1", max_replacements=1)
        if pa.types.is_string(array.type)
        else array
        for array in split_columns(table.fields, chunk)
    ]


def _write_rows(stream: Any, columns: list[Any]) -> None:
    rows = pa.Table.from_arrays(columns, [""] * len(columns))
    pyarrow.csv.write_csv(rows, stream, pyarrow.csv.WriteOptions(include_header=False))
