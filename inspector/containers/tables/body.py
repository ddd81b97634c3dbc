"""The rows of text below a header as a table of typed columns, converted a piece at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inspector.containers.limits import require_fields, require_memory
from inspector.containers.tables.columns import index_columns, make_table
from inspector.containers.tables.parse_cells import EXACT_INTEGERS, may_be_codes, parse_cells, printed_dicts, text_node
from inspector.containers.tables.python_values import cells_node
from inspector.containers.tables.sheet_layout import FOOTER_ROWS, Header, Row, footer_size, is_word
from inspector.containers.tree import Node, Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array, Indices

_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")  # pandas' name for an index that it saved and read again


class Piece(NamedTuple):
    cells: Any  # an Arrow table of strings
    lines: Indices  # each row's line number in the file, from 1

    @classmethod
    def of_rows(cls, rows: Sequence[Row], lines: Sequence[int], width: int) -> "Piece":
        columns = list(zip(*rows, strict=True)) or [()] * width
        cells = pa.table({str(number): pa.array(column, pa.string()) for number, column in enumerate(columns)})
        return cls(cells, np.array(lines, np.int64))

    def column(self, number: int) -> Any:
        return self.cells.column(number).combine_chunks()


def read_body(
    read_pieces: Callable[[], Iterable[Piece]], header: Header, decimal: str | None, is_stated: bool, name: str
) -> Tree:
    """Parse the rows to typed columns. Numeric columns take one pass, and the other columns a second pass."""
    require_fields(len(header.names), name)
    notes = header.assumptions
    arrays: dict[int, Array] = {number: np.empty(0) for number in range(len(header.names))}
    held = 0
    for piece in _steps(read_pieces(), header.names, name, notes):
        for number in list(arrays):
            rows = parse_cells(cells := piece.column(number), decimal)
            if (
                rows is None
                or may_be_codes(cells, rows)
                or (len(arrays[number]) and not _joinable(arrays[number], rows))
            ):
                del arrays[number]
            else:
                arrays[number] = _extended(arrays[number], rows)
                held += rows.nbytes
        require_memory(held, name)
    nodes: dict[int, Node] = {number: ArrayColumn(array) for number, array in arrays.items()}
    if others := [number for number in range(len(header.names)) if number not in nodes]:
        pieces = []
        for piece in _steps(read_pieces(), header.names, name, []):
            pieces.append(Piece(piece.cells.select(others), piece.lines))
            require_memory(held := held + pieces[-1].cells.nbytes, name)
        whole = _joined(pieces)
        for at, number in enumerate(others):
            cells = whole.cells.column(at).cast(pa.large_string()).combine_chunks()
            if records := printed_dicts(cells):
                nodes[number] = cells_node(records, name, header.names[number])
            else:
                nodes[number] = text_node(
                    cells, decimal, partial(_place, name, header.names[number], whole.lines), is_stated
                )
    return make_table(_named(header.names, nodes), notes)


def _steps(pieces: Iterable[Piece], names: list[str], name: str, notes: list[str]) -> Iterator[Piece]:
    """Yield the data rows, without empty rows, repeated headers, and the totals and notes at the bottom."""
    last = None
    for piece in (_without_filler(piece, names, name, notes) for piece in pieces):
        if last is not None and len(piece.lines) > FOOTER_ROWS:
            yield last
            last = None
        last = piece if last is None else _joined([last, piece])
    if last is None or not len(last.lines):
        return
    bottom = last.cells.slice(max(0, len(last.lines) - FOOTER_ROWS))
    size = footer_size(list(zip(*(column.to_pylist() for column in bottom.columns), strict=True)), len(names))
    if size:
        notes.append(f"From line {last.lines[-size]:,} on, {name} holds totals or notes, which were left out.")
    kept = len(last.lines) - size
    yield Piece(last.cells.slice(0, kept), last.lines[:kept])


def _without_filler(piece: Piece, names: list[str], name: str, notes: list[str]) -> Piece:
    empty = _rows_equal_to(piece.cells, [""] * len(names))
    repeated = _rows_equal_to(piece.cells, names) if any(map(is_word, names)) else np.zeros_like(empty)
    if repeated.any():
        notes.append(
            f"The header of {name} is repeated further down, as when runs are appended. Repeats were left out."
        )
    keep = ~(empty | repeated)
    return piece if keep.all() else Piece(piece.cells.filter(keep), piece.lines[keep])


def _rows_equal_to(cells: Any, row: Row) -> Array:
    same = np.ones(cells.num_rows, bool)
    for column, cell in zip(cells.columns, row, strict=True):
        same &= pc.equal(pc.utf8_trim_whitespace(column), cell).to_numpy()
        if not same.any():
            break
    return same


def _joined(pieces: list[Piece]) -> Piece:
    return Piece(pa.concat_tables(piece.cells for piece in pieces), np.concatenate([piece.lines for piece in pieces]))


def _joinable(a: Array, b: Array) -> bool:
    if a.shape[1:] != b.shape[1:]:
        return False
    return a.dtype == b.dtype or not any(x.dtype.kind in "iu" and (abs(x) > EXACT_INTEGERS).any() for x in (a, b))


def _extended(array: Array, rows: Array) -> Array:
    """Append rows in place, because concatenating all pieces at the end would need twice the memory."""
    if not len(array):
        return rows.copy()
    array = array.astype(np.result_type(array, rows), copy=False)
    array.resize((len(array) + len(rows), *array.shape[1:]), refcheck=False)
    array[len(array) - len(rows) :] = rows
    return array


def _place(name: str, column: str, lines: Indices, row: int) -> str:
    return f"{name}, line {lines[row]:,}, column {column!r}"


def _named(names: list[str], nodes: dict[int, Node]) -> dict[str, Node]:
    """Name the columns. Drop empty unnamed columns, and treat leading unnamed columns as pandas index levels."""
    named: dict[str, Node] = {}
    levels: list[Array] = []
    may_be_level = True
    for number, name in enumerate(names):
        node = nodes[number]
        plain = node[:] if _UNNAMED.fullmatch(name) and isinstance(node, Column) and node.ndim == 1 else None
        if plain is not None and plain.dtype.kind == "f" and np.isnan(plain).all():
            continue
        may_be_level &= plain is not None and plain.dtype.kind in "iO"
        if may_be_level and plain is not None and plain.dtype.kind == "i":  # text before it is an outer level
            levels += [*(outer[:] for outer in named.values() if isinstance(outer, Column)), plain]
            named.clear()
        else:
            named[name or f"column {number + 1}"] = node
    return named | index_columns(levels, names)
