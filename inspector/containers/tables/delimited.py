"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from inspector.containers.tables.body import Piece, read_body
from inspector.containers.tables.options import TextOptions
from inspector.containers.tables.sheet_layout import (
    TOP_ROWS,
    Row,
    filled,
    find_header,
    guess_decimal,
    is_remark,
    is_word,
)
from inspector.containers.tables.text import Text
from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.errors import ReadError
from inspector.core.progress import track

_DELIMITERS = "\t;|, "  # a comma may be a decimal mark or part of an array, so the rarer marks come first
_OPENS_LIST = re.compile(r"(?:array|tensor)?[\[(][\[(\s]*(?:[-+.\d]|np\.|array\()")
_PIECE_CHARACTERS = 2**21
_SAMPLE_CHARACTERS = 2**20

csv.field_size_limit(2**31 - 1)  # a cell may hold a printed image


def read_delimited(text: Text, options: TextOptions) -> Tree:
    with text.open() as stream:
        sample = _next_chunk(stream, _SAMPLE_CHARACTERS)
        while sample.count("\n") < 8 and (more := _next_chunk(stream, _SAMPLE_CHARACTERS)):
            sample += more
    stated = re.match(r'"?sep=(.)"?\n', sample)
    if stated:
        sample = sample[stated.end() - 1 :]
    delimiter = options.delimiter or (stated[1] if stated and stated[1].isascii() else _guess_delimiter(sample))
    rows = [row for _, row in islice(_rows(sample, delimiter), max(TOP_ROWS, (options.header_row or 0) + 2))]
    _require_table(rows, text.name, guessed=options.delimiter is None)
    header = find_header(rows, options.header_row, text.name)
    # The first rows may hold whole numbers only.
    steps = islice(_rows(sample, delimiter), header.first_row, None if delimiter != "," and "," in sample else TOP_ROWS)
    decimal = options.decimal or guess_decimal(
        (cell for _, row in steps for cell in row), text.name, header.assumptions
    )
    header.assumptions.extend(text.assumptions)
    if options.delimiter is None and not stated and delimiter not in ",\t":
        split = f"The cells of {text.name} were split at {delimiter!r}."
        header.assumptions.append(Assumption(split, {"delimiter": delimiter}, confirms=True))
    spaced = delimiter == " " or f'{delimiter} "' in sample
    body = _Body(text, delimiter, len(header.names), header.first_row, spaced, header.assumptions)
    return read_body(body.pieces, header, decimal, options.decimal is not None, text.name)


@dataclass(frozen=True)
class _Body:
    text: Text
    delimiter: str
    width: int
    first_row: int
    spaced: bool  # spaces follow the delimiter, and Arrow would not see the quotes after them
    assumptions: list[str]

    def pieces(self) -> Iterator[Piece]:
        with self.text.open() as stream:
            reader = csv.reader(iter(stream.readline, ""), delimiter=self.delimiter, skipinitialspace=True)
            for _ in islice(reader, self.first_row):
                pass
            line = reader.line_num + 1
            # Each column of each piece costs a fixed time, so a wide table takes larger pieces.
            size = _PIECE_CHARACTERS * min(32, 1 + self.width // 256)
            chunks = iter(lambda: _next_chunk(stream, size), "")
            for chunk in track(chunks, f"Reading {self.text.name}", self.text.file.size // size + 1):
                yield (None if self.spaced else self._regular(chunk, line)) or self._irregular(chunk, line)
                line += chunk.count("\n")

    def _regular(self, chunk: str, line: int) -> Piece | None:
        """Parse a chunk quickly with Arrow. Return None unless every row has as many cells as the header."""
        names = [str(number) for number in range(self.width)]
        data = chunk.encode(errors="replace")
        try:
            cells = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(data) + 1, 2**31 - 1)),
                arrow_csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if cells.num_rows >= chunk.count("\n"):
            return Piece(cells, line + np.arange(cells.num_rows))
        starts = [start for start, _ in _rows(chunk, self.delimiter)]  # some cells hold line breaks
        return Piece(cells, line + np.array(starts)) if len(starts) == cells.num_rows else None

    def _irregular(self, chunk: str, line: int) -> Piece:
        rows, lines = [], []
        unfinished = None if chunk.endswith("\n") else chunk.count("\n")
        for start, row in _rows(chunk, self.delimiter):
            fits = len(row) >= self.width and not filled(row[self.width :])
            if fits or is_remark(row, self.width):
                if fits or not filled(row)[0].startswith(("#", "```")):
                    rows.append([*row, *[""] * self.width][: self.width])
                    lines.append(line + start)
            elif start == unfinished and len(row) < self.width:
                self.assumptions.append(f"The last line of {self.text.name} is cut short, so it was left out.")
            elif filled(row):
                raise ReadError(
                    f"{self.text.name}, line {line + start:,} has {len(row):,} cells where the table has "
                    f"{self.width:,} columns. Correct that line, or set `delimiter` or `header_row`."
                )
        return Piece.of_rows(rows, lines, self.width)


def _next_chunk(stream: TextIO, size: int) -> str:
    """Read about `size` characters, continuing to a line end outside quotes so that no row is split."""
    parts = [stream.read(size), stream.readline()]
    quotes = parts[0].count('"') + parts[1].count('"')
    while quotes % 2 and parts[-1]:
        parts.append(stream.readline())
        quotes += parts[-1].count('"')
    return "".join(parts)


def _rows(chunk: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line number, from 0, and its cells."""
    lines: Iterable[str] = io.StringIO(chunk)
    if delimiter == " ":
        lines = (line.rstrip().removeprefix("# ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start, has_brackets = 0, "[" in chunk or "(" in chunk
    for row in reader:
        yield start, _rejoined(row, delimiter) if has_brackets else row
        start = reader.line_num


def _rejoined(row: list[str], delimiter: str) -> list[str]:
    """Rejoin the cells of a list that was written without quotes, as by f"{state},{action}"."""
    cells: list[list[str]] = []
    depth = 0
    for cell in row:
        if depth > 0:
            cells[-1].append(cell)
        else:
            cells.append([cell])
        if depth > 0 or _OPENS_LIST.match(cell):
            depth = max(0, depth + cell.count("[") + cell.count("(") - cell.count("]") - cell.count(")"))
    return row if depth else [f"{delimiter} ".join(parts) for parts in cells]


def _guess_delimiter(sample: str) -> str:
    """Pick the delimiter that gives regular rows of values. csv.Sniffer and clevercsv fail on titles and arrays."""

    def merit(mark: str) -> tuple[bool, bool, bool]:
        rows = [row for _, row in islice(_rows(sample, mark), TOP_ROWS) if row] if mark in sample else []
        width, count = Counter(len(row) for row in reversed(rows)).most_common(1)[0] if rows else (0, 0)
        if width < 2:
            return False, False, False
        alike = [row for row in rows if len(row) == width]
        has_values = any(not is_word(cell) for cell in filled(alike[-1]) + filled(alike[count // 2]))
        fits_header = count == len(rows) and all(cell[0].isalpha() for cell in filled(rows[0]))
        return has_values, 2 * count > len(rows), fits_header

    return max(_DELIMITERS, key=lambda mark: (*merit(mark), mark != " " and mark in sample))


def _require_table(rows: list[list[str]], name: str, guessed: bool) -> None:
    """Raise ReadError for prose, code and logs, whose rows vary in length or hold no values."""
    used: list[Row] = [row for row in rows if filled(row)]
    if len(used) < 2 or not guessed:
        return
    width, count = Counter(len(row) for row in reversed(used)).most_common(1)[0]
    with_values = sum(len(row) == width and not all(map(is_word, filled(row))) for row in used)
    if 3 * count < len(used) or 3 * with_values < count:
        raise ReadError(
            f"{name} is text, but neither JSON nor a table of numbers. Check that it is the right file. "
            "If it is a table, set `delimiter` or `encoding`."
        )
