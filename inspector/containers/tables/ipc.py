"""Arrow files and streams, and Feather. They are mapped into memory; compressed ones are unpacked whole."""

from functools import partial
from typing import Any

import pyarrow as pa

from inspector.containers.files import File, wrap_errors
from inspector.containers.handles import HANDLES
from inspector.containers.limits import require_expansion, require_plausible
from inspector.containers.tables.arrow import arrow_table
from inspector.containers.tables.blocks import Blocks, split_chunks
from inspector.containers.tree import Tree
from inspector.core.indices import offsets_of, run_of


def read_ipc(file: File) -> Tree:
    with wrap_errors(file, "an Arrow file"):
        table = _table(file)
        require_plausible((table.num_rows,), 1, file.stored_size, file.name)
        return arrow_table([_IpcBlocks(file, number) for number in range(table.num_columns)], table.schema.metadata)


def _table(file: File) -> Any:
    return HANDLES.get((file.key, "arrow"), partial(_map, file))


def _map(file: File) -> Any:
    source, head = pa.memory_map(bytes(file.local_path())), file.head(6)
    if head.startswith(b"FEA1"):
        from pyarrow import feather

        return feather.read_table(source, use_threads=False)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    if head == b"ARROW1":
        reader = pa.ipc.open_file(source, options=options)
        pending = map(reader.get_batch, range(reader.num_record_batches))
    else:
        pending = reader = pa.ipc.open_stream(source, options=options)
    batches, nbytes = [], 0
    for batch in pending:
        batch.validate()
        require_expansion(nbytes := nbytes + batch.get_total_buffer_size(), file.stored_size, file.name)
        batches.append(batch)
    return pa.Table.from_batches(batches, reader.schema)


class _IpcBlocks(Blocks):
    def __init__(self, file: File, number: int) -> None:
        table = _table(file)
        column = table.column(number)
        super().__init__(file, table.field(number), offsets_of([len(piece) for piece in split_chunks(column)]))
        self.number, self.chunk_offsets = number, offsets_of([len(chunk) for chunk in column.chunks])
        self.checked: set[int] = set()

    def fetch(self, block: int) -> Any:
        start, stop = self.offsets[block : block + 2].tolist()
        number = int(run_of(self.chunk_offsets, start))
        chunk = _table(self.file).column(self.number).chunk(number)
        if number not in self.checked:  # damaged offsets would otherwise be followed outside the file
            chunk.validate(full=True)
            self.checked.add(number)
        return chunk.slice(start - self.chunk_offsets[number], stop - start)
