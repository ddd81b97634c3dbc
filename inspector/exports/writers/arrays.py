"""Collect whole columns in scratch files, so that npz, pt and safetensors are written with bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from inspector.containers.described.manifest import TableField
from inspector.core.errors import OptionError
from inspector.core.indices import Array
from inspector.exports.tables.table import Table, values_of
from inspector.exports.writers import Estimate

_ARRAY_BYTES = 200  # an array's name and header


def estimate_arrays(table: Table, label: str, char_bytes: int = 1) -> Estimate:
    if table.ragged_width:
        raise OptionError(
            f"This table has maps and lists in its cells, which {label} cannot hold. "
            "Set `format` to parquet or jsonl, or `table` to transitions."
        )

    def item_bytes(field: TableField) -> int:
        if not field.is_text:
            return field.dtype.itemsize
        return char_bytes * max(table.text_lengths[field.name], default=10)

    return Estimate(sum(_ARRAY_BYTES + table.count(field) * field.width * item_bytes(field) for field in table.fields))


@contextmanager
def memory_mapped_columns(table: Table, folder: Path, text: str) -> Iterator[dict[str, Array]]:
    """Write each column to a scratch file, and yield the memory maps. `text` is "U" for Unicode, or "S" for UTF-8."""
    with TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        paths = {field.name: Path(scratch, str(number)) for number, field in enumerate(table.fields)}
        pieces: dict[str, list[tuple[np.dtype[Any], int]]] = {name: [] for name in paths}
        for chunk in table.chunks():
            for name, cells in chunk.items():
                values = values_of(cells)
                if values.dtype.kind == "O":
                    values = values.astype(str) if text == "U" else np.char.encode(values.astype(str)).astype("S")
                pieces[name].append((values.dtype, values.size))
                with paths[name].open("ab") as stream:
                    stream.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        yield {f.name: _mapped(paths[f.name], pieces[f.name], (table.count(f), *f.shape)) for f in table.fields}


def _mapped(path: Path, pieces: list[tuple[np.dtype[Any], int]], shape: tuple[int, ...]) -> Array:
    dtypes = {dtype for dtype, _ in pieces}
    widest = np.result_type(*dtypes)
    if 0 in shape:
        return np.empty(shape, widest)
    if len(dtypes) > 1:  # the longest text is known only after the last chunk
        narrow, path = path, path.with_suffix(".wide")
        with narrow.open("rb") as source, path.open("wb") as target:
            for dtype, count in pieces:
                target.write(np.fromfile(source, dtype, count).astype(widest).tobytes())
    return np.asarray(np.memmap(path, widest, "r", shape=shape))
