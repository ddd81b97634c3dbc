"""Excel workbooks: a table for each sheet."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from python_calamine import CalamineWorkbook, SheetTypeEnum

from inspector.containers.described.manifest import MANIFEST
from inspector.containers.files import COPY_BYTES, File, wrap_errors
from inspector.containers.limits import require_memory
from inspector.containers.tables.body import Piece, read_body
from inspector.containers.tables.options import TextOptions
from inspector.containers.tables.parse_cells import EXACT_INTEGERS
from inspector.containers.tables.sheet_layout import TOP_ROWS, find_header, guess_decimal
from inspector.containers.tree import Lazy, Tree
from inspector.core.errors import ReadError
from inspector.core.progress import track

_CELL_BYTES = 40  # every cell up to the furthest filled one is held twice, in Rust and in Python
_PIECE_CELLS = 200_000
_FILLED_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)\d+["'][^<>]*(?<!/)>""")
_FILLED_ROW = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*(\d{1,18})\d*["'][^<>]*(?<!/)>""")


def read_sheets(file: File, options: TextOptions) -> Tree:
    with wrap_errors(file, "an Excel workbook"):
        _require_bounded(file)
        sheets = [sheet.name for sheet in _open(file).sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        rows = _open(file).get_sheet_by_name(MANIFEST).iter_rows() if MANIFEST in sheets else None
        attrs = {} if rows is None else {MANIFEST: "".join(str(row[0]) for row in rows)}
    tables = {sheet: Lazy(partial(_read_sheet, file, sheet, options)) for sheet in sheets if sheet != MANIFEST}
    return Tree(tables, "workbook", attrs)


def _open(file: File) -> Any:
    with file.open_whole() as stream:
        return CalamineWorkbook.from_filelike(stream)


def _require_bounded(file: File) -> None:
    """Check the sheets' sizes first: calamine allocates a whole sheet, and aborts the process if it cannot."""
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise ReadError(f"{file.name} is a spreadsheet, but not an xlsx one. Save it as xlsx or CSV.")
        require_memory(sum(entry.file_size for entry in archive.infolist()), file.name, stored=file.stored_size)
        for entry in archive.infolist():
            with archive.open(entry) as member:
                require_memory(_extent(member) * _CELL_BYTES, f"{file.name}, up to its last cell,", file.stored_size)


def _extent(sheet: IO[bytes]) -> int:
    height, width, rest = 0, 0, b""
    while data := sheet.read(COPY_BYTES):
        data = rest + data
        rest = data[-256:]  # a tag may straddle two reads
        height = max([height, *map(int, set(_FILLED_ROW.findall(data)))])
        width = max([width, *map(_column_number, set(_FILLED_COLUMN.findall(data)))])
    return height * width


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[:12].upper()[::-1]))


def _read_sheet(file: File, sheet: str, options: TextOptions) -> Tree:
    name = f"{file.name} (sheet {sheet!r})"
    with wrap_errors(file, "an Excel workbook"):
        rows = _open(file).get_sheet_by_name(sheet).to_python(skip_empty_area=False)
        top = [list(map(_text, row)) for row in rows[: TOP_ROWS + (options.header_row or 0)]]
        header = find_header(top, options.header_row, name)
        typed = (cell for row in rows[header.first_row : len(top)] for cell in row if isinstance(cell, str))
        decimal = options.decimal or guess_decimal(typed, name, header.assumptions)
        return read_body(
            partial(_pieces, rows, header.first_row, name), header, decimal, options.decimal is not None, name
        )


def _pieces(rows: list[list[Any]], first: int, name: str) -> Iterator[Piece]:
    width = len(rows[0])
    size = max(1, _PIECE_CELLS // width)
    for start in track(range(first, len(rows), size), f"Reading {name}"):
        texts = [list(map(_text, row)) for row in rows[start : start + size]]
        yield Piece.of_rows(texts, range(start + 1, start + 1 + len(texts)), width)


def _text(cell: Any) -> str:
    """Format a cell as text. Whole floats become integers; an exponent keeps 1.234 from being read as 1234."""
    if not isinstance(cell, float):
        return str(cell)
    return str(int(cell)) if cell.is_integer() and abs(cell) <= EXACT_INTEGERS else f"{cell:.16e}"
