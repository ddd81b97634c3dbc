"""Parquet, read by column and row group. A large row group is cut into blocks, so that memory stays bounded."""

import math
import threading
import uuid
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from inspector.containers.described.manifest import MANIFEST
from inspector.containers.files import File, wrap_errors
from inspector.containers.handles import HANDLES
from inspector.containers.limits import require_plausible
from inspector.containers.tables.arrow import arrow_table
from inspector.containers.tables.blocks import BLOCK_BYTES, Blocks, cell_shape, is_list, storage, storage_type
from inspector.containers.tree import Tree
from inspector.core.indices import offsets_of, run_of

_BUFFER_BYTES = 2**20
_SAMPLE_ROWS = 256
_SMALL_ROWS = 4096


def read_parquet(file: File) -> Tree:
    with wrap_errors(file, "a Parquet file"):
        metadata, schema = _footer(file), _shared(file)[0].schema_arrow
        require_plausible((metadata.num_rows,), 1, file.stored_size, file.name)
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        if any(group.num_rows < 0 for group in groups) or sum(group.num_rows for group in groups) != metadata.num_rows:
            raise ValueError("the sizes of its row groups do not add up to its row count")
        starts = offsets_of([_count_leaves(field.type) for field in schema]).tolist()
        columns = [_ParquetBlocks(file, field, start, 0) for field, start in zip(schema, starts, strict=False)]
        table = arrow_table(columns, schema.metadata)
    if manifest := (schema.metadata or {}).get(MANIFEST.encode()):
        table.attrs = {**table.attrs, MANIFEST: manifest}
    return table


def _shared(file: File) -> tuple[Any, threading.Lock]:
    # Not kept on the columns: the footers of a hundred thousand shards would fill the memory.
    return HANDLES.get((file.key, "parquet"), lambda: (_open(file, None), threading.Lock()))


def _footer(file: File) -> Any:
    return _shared(file)[0].metadata


def _open(file: File, metadata: Any) -> Any:
    return pq.ParquetFile(
        pa.BufferReader(file.read_bytes()) if file.in_memory else pa.OSFile(bytes(file.local_path())),
        metadata=metadata,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
    )


def _count_leaves(kind: Any) -> int:
    """Count the flat columns that Parquet stores for a nested type."""
    kind = storage_type(kind)
    return sum(_count_leaves(kind.field(n).type) for n in range(kind.num_fields)) if pa.types.is_nested(kind) else 1


class _ParquetBlocks(Blocks):
    """A column, or a field that lies `depth` structs deep in one."""

    def __init__(self, file: File, field: Any, first_leaf: int, depth: int) -> None:
        super().__init__(file, field, offsets_of([]))
        self.depth, self._key = depth, uuid.uuid4()
        self.leaves = list(range(first_leaf, first_leaf + _count_leaves(field.type)))
        groups = list(map(_footer(file).row_group, range(_footer(file).num_row_groups)))
        # Each of these has an entry per row group.
        self.rows = [group.num_rows for group in groups]
        self.values = [self._count_values(number, group) for number, group in enumerate(groups)]
        self.block_rows = [self._block_rows(group, values) for group, values in zip(groups, self.values, strict=True)]
        lengths = [
            [min(size, rows - start) for start in range(0, rows, size)]
            for rows, size in zip(self.rows, self.block_rows, strict=True)
        ]
        self.first_blocks = offsets_of([len(group) for group in lengths])
        self.offsets = offsets_of([length for group in lengths for length in group])

    def _count_values(self, number: int, group: Any) -> int:
        if not is_list(self.type) or not group.num_rows:
            return group.num_rows
        # Looking at a damaged column in the footer aborts the process. Reading from it first raises an error instead.
        self._start_of(number, 1)
        values: int = sum(group.column(leaf).num_values for leaf in self.leaves)
        require_plausible((group.num_rows, values // group.num_rows), 1, self.file.stored_size, self.file.name)
        return values

    def _block_rows(self, group: Any, values: int) -> int:
        leaf = self.type
        while is_list(leaf):
            leaf = storage_type(leaf.value_type)
        nbytes = max(BLOCK_BYTES, 8 * values, 0 if pa.types.is_primitive(leaf) else group.total_byte_size)
        return max(1, group.num_rows * BLOCK_BYTES // nbytes)

    def child(self, number: int) -> Blocks:
        first = self.leaves[0] + sum(_count_leaves(self.type.field(before).type) for before in range(number))
        return _ParquetBlocks(self.file, self.type.field(number), first, self.depth + 1)

    def fetch(self, block: int) -> Any:
        group = int(run_of(self.first_blocks, block))
        if self.count_blocks(group) == 1:
            return self._unwrapped(self._whole(group))
        cursor = HANDLES.get(self._key, _Cursor)
        return self._unwrapped(cursor.fetch(self, group, block - int(self.first_blocks[group])))

    def stated_shape(self) -> tuple[int, ...] | None:
        """Return the first cells' shape if the footer's value counts show that all cells share it, else None."""
        # The footer's statistics would count the blanks too, but reading damaged ones aborts the process.
        if len(self.leaves) != 1 or len(self.offsets) == 1:
            return None
        if not is_list(self.type):  # a blank changes the dtype of integers and flags only
            return None if pa.types.is_integer(self.type) or pa.types.is_boolean(self.type) else ()
        sample = self._unwrapped(self._start_of(int(run_of(self.first_blocks, 0)), min(_SAMPLE_ROWS, self.offsets[1])))
        shape, blanks = cell_shape(storage(sample))
        if shape is None or blanks or math.prod(shape) < 2:  # an empty or blank list counts as one value
            return None
        counts = zip(self.rows, self.values, strict=True)
        return shape if all(values == rows * math.prod(shape) for rows, values in counts) else None

    def count_blocks(self, group: int) -> int:
        return int(self.first_blocks[group + 1] - self.first_blocks[group])

    def batches(self, group: int, size: int) -> Any:
        # The reader takes positions of leaves, where ParquetFile takes names and confuses "a.b" with a field of "a".
        reader = _open(self.file, _footer(self.file)).reader
        return reader.iter_batches(size, row_groups=[group], column_indices=self.leaves, use_threads=False)

    def _whole(self, group: int) -> Any:
        parquet, lock = _shared(self.file)
        with lock:
            table = parquet.reader.read_row_group(group, column_indices=self.leaves, use_threads=False)
        return table.combine_chunks().to_batches()[0]

    def _start_of(self, group: int, rows: int) -> Any:
        """Read at least the first `rows` rows. Read a small row group whole, which beats opening another reader."""
        small = _footer(self.file).row_group(group).total_byte_size <= _BUFFER_BYTES and self.rows[group] <= _SMALL_ROWS
        return self._whole(group) if small else next(self.batches(group, rows))

    def _unwrapped(self, batch: Any) -> Any:
        array = batch.column(0)
        for _ in range(self.depth):
            array = storage(array).flatten()[0]
        array.validate(full=True)
        return array


class _Cursor:
    """A position in a row group. Groups can only be read from the start, so the next block continues from here."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.place: tuple[int, int] | None = None  # the row group and block that come next
        self.batches: Any = None

    def fetch(self, blocks: _ParquetBlocks, group: int, block: int) -> Any:
        with self.lock:
            place, self.place = self.place, None  # so that a failed read starts afresh
            if place is None or place[0] != group or place[1] > block:
                self.batches, place = blocks.batches(group, blocks.block_rows[group]), (group, 0)
            for _ in range(place[1], block):
                next(self.batches)
            batch = next(self.batches)
            if block + 1 < blocks.count_blocks(group):
                self.place = (group, block + 1)
            else:
                self.batches = None
            return batch
