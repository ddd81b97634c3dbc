"""safetensors: a JSON header, and then the arrays. The library itself needs torch for bfloat16, and a path."""

import json
import math
from functools import partial
from typing import Any

from inspector.containers.arrays import only_row
from inspector.containers.files import File, cut_off, wrap_errors
from inspector.containers.folders import natural_key
from inspector.containers.raw import raw_column
from inspector.containers.tree import Lazy, Node, Tree
from inspector.core.errors import ReadError

_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_TYPES = {"BOOL": ("?", 1), "BF16": ("bfloat16", 2)} | {
    f"{kind}{8 * size}": (f"<{kind.lower()}{size}", size) for kind in "IUF" for size in (1, 2, 4, 8)
}


def read_safetensors(file: File) -> Node:
    length = int.from_bytes(file.head(8), "little")
    with wrap_errors(file, "a safetensors file"):
        if length > _MAX_HEADER_BYTES:
            raise ValueError("its header is too long")
        header = json.loads(file.read_at(8, length))
        metadata = dict(header.pop("__metadata__", None) or {})
        end = 8 + length + max((entry["data_offsets"][1] for entry in header.values()), default=0)
        if file.extent() and end > file.size:
            raise cut_off(file.name, end, file.size)
    names = sorted(header, key=natural_key)
    return Tree(
        {name: Lazy(partial(_array, file, 8 + length, header[name])) for name in names}, "safetensors", metadata
    )


def _array(file: File, start: int, entry: dict[str, Any]) -> Node:
    with wrap_errors(file, "a safetensors file"):
        if entry["dtype"] not in _TYPES:
            raise ReadError(
                f"{file.name} holds an array of unsupported type {entry['dtype']!r}. Save it as float32 or as integers."
            )
        (dtype, size), shape, (first, last) = (
            _TYPES[entry["dtype"]],
            tuple(map(int, entry["shape"])),
            entry["data_offsets"],
        )
        if first < 0 or last - first != math.prod(shape) * size:
            raise ValueError("an array's shape does not match its data")
        column = raw_column(file, shape or (1,), dtype, start + first)
        return column if shape else only_row(column)
