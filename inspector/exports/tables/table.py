"""A table that is read a bounded number of rows at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from inspector.containers.described.manifest import TEXT, TableField
from inspector.core.column import Column
from inspector.core.errors import OptionError
from inspector.core.indices import Array, Indices
from inspector.core.progress import track
from inspector.exports.checksums import Checksummed

# A chunk is held in two or three forms while it is written, and an export should add under 50 MB.
CHUNK_BYTES = 4 * 2**20
# Writers have a fixed cost per column and chunk, so a chunk of wide rows may grow to hold this many rows.
_FEW_ROWS, _WIDE_CHUNK_BYTES = 256, 8 * 2**20
# For the same reason a chunk gets this many bytes per column. Otherwise time would be quadratic in the columns.
_COLUMN_BYTES, _MAX_CHUNK_BYTES = 96 * 2**10, 48 * 2**20
_TEXT_BYTES = 64  # the memory overhead of one Python string
_SAMPLE_ROWS = 8


class SparseCells(NamedTuple):
    """The values of a column that is filled on only some rows of a chunk."""

    rows: Indices  # counted from the start of the chunk
    values: Array


# For each field an array with a cell per row, SparseCells, or an Arrow array of maps or lists.
Chunk: TypeAlias = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Table:
    n_rows: int
    fields: list[TableField]
    read: Callable[[int, int], Chunk]  # rows start..stop-1
    sparse_counts: Mapping[str, int] = field(default_factory=dict)  # how many values each sparse field has
    ragged_width: int = 0  # about how many entries a row has in maps and lists, which only some files can hold
    losses: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    steps_schema: Mapping[str, Any] | None = None  # the manifest entries to reload a steps table; else None
    checksummed: Mapping[tuple[str, ...], Checksummed] = field(default_factory=dict)  # by role and keys

    def count(self, column: TableField) -> int:
        return self.sparse_counts.get(column.name, self.n_rows)

    @cached_property
    def text_lengths(self) -> dict[str, list[int]]:
        """The string lengths of each text field, in a few evenly spaced rows."""
        lengths: dict[str, list[int]] = {f.name: [] for f in self.fields if f.is_text}
        if lengths.keys() - self.sparse_counts.keys() and not self.ragged_width:
            for row in range(0, self.n_rows, self.n_rows // _SAMPLE_ROWS + 1):
                chunk = self.read(row, row + 1)
                for name, found in lengths.items():
                    found += map(len, values_of(chunk[name]).flat)
        return lengths

    @property
    def row_bytes(self) -> int:
        texts = {name: _TEXT_BYTES + sum(found) // max(1, len(found)) for name, found in self.text_lengths.items()}
        sizes = (f.width * texts.get(f.name, f.dtype.itemsize) * self.count(f) for f in self.fields)
        return sum(sizes) // max(1, self.n_rows) + 16 * self.ragged_width + 1

    def chunks(self, growth: int = 1) -> Iterator[Chunk]:
        """Yield all rows, in at least one chunk. `growth` is the factor by which the writer enlarges a row."""
        row_bytes = self.row_bytes * growth
        chunk_bytes = max(CHUNK_BYTES, min(_COLUMN_BYTES * len(self.fields), _MAX_CHUNK_BYTES))
        size = max(1, chunk_bytes // row_bytes, min(_FEW_ROWS, _WIDE_CHUNK_BYTES * growth // row_bytes))
        for start in track(range(0, max(1, self.n_rows), size), "Writing"):
            yield self.read(start, min(start + size, self.n_rows))


def values_of(cells: Any) -> Any:
    return cells.values if isinstance(cells, SparseCells) else cells


def storable(column: Column) -> bool:
    """Tell whether a column holds numbers, text or times. Bytes, complex numbers and other objects fit no table."""
    if column.dtype.kind == "O":
        return all(isinstance(cell, str) for cell in column[:1].flat)
    return column.dtype.kind in "UMm" or (column.is_numeric and column.dtype.itemsize <= 8)


def stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Give the dtype in a file. A date is written as ISO text, and a duration as a count of its unit."""
    if dtype.kind == "m":
        return np.dtype(np.int64)
    return dtype.newbyteorder("=") if dtype.kind in "biuf" else TEXT


def as_stored(array: Array, name: str) -> Array:
    if array.dtype.kind == "O" and (other_types := set(map(type, array.flat)) - {str, np.str_}):
        raise OptionError(
            f"{name} holds values of type {other_types.pop().__name__}, which are neither numbers nor text and cannot "
            "be exported. Convert them in the source."
        )
    return (array.astype(str) if array.dtype.kind == "M" else array).astype(stored_dtype(array.dtype), copy=False)


def table_of_arrays(n_rows: int, read: Callable[[int, int], Mapping[str, Array]], **attributes: Any) -> Table:
    """Build a Table from a function that reads rows. The first row gives the fields' dtypes and shapes."""

    def read_stored(start: int, stop: int) -> Chunk:
        return {name: as_stored(array, name) for name, array in read(start, stop).items()}

    fields = [TableField(name, array.dtype, array.shape[1:]) for name, array in read_stored(0, min(1, n_rows)).items()]
    return Table(n_rows, fields, read_stored, **attributes)
