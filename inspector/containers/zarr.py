"""Zarr groups and arrays, formats 2 and 3. The library decodes chunks, and gets every byte through our Folder."""

import json
import math
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.arrays import as_text, column_node, only_row
from inspector.containers.compression import Unpacked
from inspector.containers.files import File, MemoryFile, wrap_errors
from inspector.containers.folders import Folder
from inspector.containers.handles import HANDLES
from inspector.containers.limits import require_instructions, require_memory, require_plausible
from inspector.containers.raw import block_offsets
from inspector.containers.tree import Lazy, Node, Tree
from inspector.core.cache import BlockColumn
from inspector.core.errors import ReadError, import_extra
from inspector.core.indices import Array

_BLOCK_BYTES = 2**20  # small chunks are read together, since each call of the library costs about a millisecond
_CHUNK_COST = 1000  # the cost of reading an absent chunk, in pickle instructions
_STREAM_CODECS = {"zlib": "zlib", "gzip": "gzip", "bz2": "bz2", "lzma": "xz", "zstd": "zstd"}
_STATED_SIZE = {"blosc": slice(4, 8), "lz4": slice(0, 4)}  # the header bytes that give a chunk's unpacked size
# Only these codecs are allowed: zarr would import any that the metadata names, including one that unpickles.
_CODECS = {
    *_STREAM_CODECS,
    *_STATED_SIZE,
    *("shuffle", "delta", "packbits", "vlen-utf8"),
    *("fixedscaleoffset", "quantize", "bitround", "crc32", "crc32c", "adler32", "fletcher32"),
    *("bytes", "transpose", "sharding_indexed"),
}


def read_zarr(folder: Folder) -> Node:
    name = next(name for name in ("zarr.json", ".zarray", ".zgroup") if folder.is_file(name))
    file = folder.file(name)
    with wrap_errors(file, "zarr metadata"):
        metadata = json.loads(file.read_bytes())
        if "shape" not in metadata:
            members = [member for member in folder if not folder.is_file(member)]
            return Tree({member: Lazy(partial(folder.node, member)) for member in members}, "zarr")
        codecs = set(_codecs(metadata))
        if unknown := sorted(codecs - _CODECS):
            raise ReadError(f"{folder.name} uses the unsupported codec {unknown[0]}. Save it with Blosc or zstd.")
        node = column_node(ZarrColumn(folder, file, codecs))
        return node if metadata["shape"] else only_row(node)


class ZarrColumn(BlockColumn):
    def __init__(self, folder: Folder, metadata: File, codecs: set[str]) -> None:
        self.folder, self.metadata, self.codecs = folder, metadata, codecs
        self._handle = uuid.uuid4()  # chunks can be added while the metadata stays the same
        array = self._array()
        shape, chunk = array.shape or (1,), array.chunks or (1,)
        dtype = np.dtype(object) if array.dtype.kind in "OT" else array.dtype
        sizes = [file.stored_size for path, file in folder.walk() if not path.startswith((".", "zarr.json"))]
        require_plausible(shape, dtype.itemsize, sum(sizes), folder.name)
        # Writers leave out chunks that hold only the fill value, and a broken download looks the same.
        self.absent_chunks = max(0, math.prod(map(_ceil_divide, shape, array.shards or chunk)) - len(sizes))
        side_by_side = math.prod(map(_ceil_divide, shape[1:], (array.shards or chunk)[1:]))
        require_instructions((side_by_side - len(sizes)) * _CHUNK_COST, sum(sizes), folder.name)
        chunk_row_bytes = max(chunk[0] * math.prod(shape[1:]), math.prod(chunk), 1) * dtype.itemsize
        require_memory(chunk_row_bytes, f"A chunk of {folder.name}", sum(sizes))
        super().__init__(block_offsets(shape[0], chunk[0] * max(1, _BLOCK_BYTES // chunk_row_bytes)), shape[1:], dtype)

    def decode(self, block: int) -> Array:
        start, stop = self.offsets[block : block + 2].tolist()
        with wrap_errors(self.metadata, "a zarr array"):
            array = self._array()
            rows = np.asarray(array[start:stop] if array.shape else array[...]).reshape(stop - start, *self.row_shape)
        return as_text(rows) if self.dtype.kind == "O" else rows

    def _array(self) -> Any:
        zarr = import_extra("zarr", f"Reading {self.folder.name}")

        def open_array() -> Any:
            chunks = _Chunks(self.folder, zarr.core.buffer.cpu.Buffer)
            store, version = (
                zarr.storage.MemoryStore(chunks, read_only=True),
                3 if self.folder.is_file("zarr.json") else 2,
            )
            array = zarr.open_array(store, mode="r", zarr_format=version)
            if array.dtype.kind not in "OT" and not array.shards:  # a filter may widen each value to 8 bytes
                chunks.codecs, chunks.limit = self.codecs, 8 * math.prod(array.chunks) * array.dtype.itemsize + 1024
            return array

        return HANDLES.get((self._handle, "zarr"), open_array)


class _Chunks(Mapping[str, Any]):
    """A folder's chunk files, as the dict behind a zarr MemoryStore."""

    def __init__(self, folder: Folder, buffer_class: Any) -> None:
        self.folder, self.buffer_class = folder, buffer_class
        self.codecs, self.limit = set[str](), 0

    def __getitem__(self, key: str) -> Any:
        if not self.folder.has(key):
            raise KeyError(key)
        data = self.folder.file(key).read_bytes()
        if _unpacks_past(data, self.codecs, self.limit):
            raise ReadError(f"{self.folder.name}/{key} is damaged: it unpacks to far more than a chunk. Copy it again.")
        return self.buffer_class.from_bytes(data)

    def __iter__(self) -> Iterator[str]:
        return (path for path, _ in self.folder.walk())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _unpacks_past(data: bytes, codecs: set[str], limit: int) -> bool:
    """Tell whether a chunk unpacks to more than `limit` bytes. zarr would unpack it all before checking."""
    if len(used := codecs & {*_STREAM_CODECS, *_STATED_SIZE}) != 1:
        return False
    if (codec := used.pop()) in _STATED_SIZE:
        return int.from_bytes(data[_STATED_SIZE[codec]], "little") > limit
    with suppress(ReadError):  # a checksum may follow the stream, and the library finds other damage
        return bool(Unpacked(MemoryFile(data, "A chunk"), _STREAM_CODECS[codec]).read_at(limit, 1))
    return False


def _codecs(metadata: Mapping[str, Any]) -> Iterator[str]:
    """Yield the codec names in zarr 2 or 3 metadata, including the codecs inside shards."""
    listed = [codec for key in ("filters", "codecs", "index_codecs") for codec in metadata.get(key) or ()]
    for codec in filter(None, [metadata.get("compressor"), *listed]):
        names = [codec] if isinstance(codec, str) else [codec[key] for key in ("id", "name") if key in codec]
        yield from (name.removeprefix("numcodecs.") for name in names)
        if not isinstance(codec, str):
            settings = codec.get("configuration") or {}
            yield from [settings["id"]] if "id" in settings else _codecs(settings)


def _ceil_divide(a: int, b: int) -> int:
    return -(-a // b)
