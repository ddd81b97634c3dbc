"""An Excel workbook, in which text stays text and numbers keep every digit."""

import math
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from inspector.containers.described.manifest import MANIFEST
from inspector.core.errors import OptionError
from inspector.exports.tables.table import Chunk, Table
from inspector.exports.writers import Estimate, require_width
from inspector.exports.writers.row_values import estimate_size, split_columns

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_576, 16_384, 32_767
_EXACT_INTEGERS = 2**53
_GROWTH = 16
_EMPTY_BYTES, _CELL_BYTES = 5_500, 3.5  # a workbook's fixed parts, and a cell's markup once compressed
_INSTEAD = "Set `format` to parquet or csv"


class _ExactFloat(float):
    """A float that keeps every digit. XlsxWriter formats numbers to 16 digits, and a float64 needs 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def estimate(table: Table) -> Estimate:
    if table.n_rows >= MAX_ROWS:
        raise OptionError(
            f"An Excel sheet holds {MAX_ROWS - 1:,} rows below its header, and this table has {table.n_rows:,}. "
            f"{_INSTEAD}, or select fewer episodes."
        )
    require_width(table, MAX_COLUMNS, "an Excel sheet")

    def size_of(chunk: Chunk) -> int:
        cells = [cell for row in _rows(table, chunk) for cell in row if cell is not None]
        return int(len(zlib.compress(repr(cells).encode())) + _CELL_BYTES * len(cells))

    return Estimate(_EMPTY_BYTES + estimate_size(table, size_of))


def write(table: Table, path: Path, manifest: str) -> None:
    with TemporaryDirectory(dir=path.parent) as scratch:
        book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = book.add_worksheet("data")
        sheet.freeze_panes(1, 0)
        try:
            _write_row(sheet, 0, [name for field in table.fields for name in field.split_names()])
            rows = (row for chunk in table.chunks(_GROWTH) for row in _rows(table, chunk))
            for number, row in enumerate(rows, 1):
                _write_row(sheet, number, row)
        except BaseException:
            sheet.row_data_fh.close()
            raise
        about = book.add_worksheet(MANIFEST)
        for number, start in enumerate(range(0, len(manifest), MAX_CHARACTERS // 2)):
            _write_row(about, number, [manifest[start : start + MAX_CHARACTERS // 2]])
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _rows(table: Table, chunk: Chunk) -> list[tuple[Any, ...]]:
    columns = [array.to_pylist() for array in split_columns(table.fields, chunk)]
    for cells in columns:
        if (longest := max((len(cell) for cell in cells if isinstance(cell, str)), default=0)) > MAX_CHARACTERS:
            raise OptionError(
                f"An Excel cell holds {MAX_CHARACTERS:,} characters, and this table has one of {longest:,}. {_INSTEAD}."
            )
    return list(zip(*columns, strict=True))


def _write_row(sheet: Any, row: int, cells: Any) -> None:
    for column, cell in enumerate(cells):
        if isinstance(cell, str) and cell.startswith("<r>") and cell.endswith("</r>"):
            # Some releases of XlsxWriter take such text for their own markup, and write it unescaped.
            sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
        elif isinstance(cell, str):
            sheet.write_string(row, column, cell)
        elif isinstance(cell, bool):
            sheet.write_boolean(row, column, cell)
        elif isinstance(cell, float) and math.isfinite(cell):
            sheet.write_number(row, column, _ExactFloat(cell))
        elif isinstance(cell, int) and abs(cell) <= _EXACT_INTEGERS:
            sheet.write_number(row, column, cell)
        elif cell is not None:  # a number that a cell cannot hold
            sheet.write_string(row, column, str(cell))
