"""Arrays whose bytes lie end to end in a file: read in place, or unpacked a block at a time."""

import math
import mmap
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from inspector.containers.arrays import widen_bfloat16
from inspector.containers.compression import RESUME_BYTES
from inspector.containers.files import DiskFile, File, cut_off, wrap_errors
from inspector.containers.handles import HANDLES
from inspector.containers.limits import FREE_BYTES, require_memory, require_plausible
from inspector.core.cache import CACHE_BYTES, BlockColumn
from inspector.core.column import CHUNK_BYTES, ArrayColumn, Column, take_rows
from inspector.core.errors import ReadError
from inspector.core.indices import Array, Indices
from inspector.core.views import Mapped

WHOLE_BYTES = CACHE_BYTES // 16  # a compressed column up to this size is one block
_BURST_BYTES = 4 * CHUNK_BYTES  # the most that is copied from a memory map between two checks of its file
_VERIFIED_BYTES = 2**20  # an archive's member up to this size has its checksum compared at the first read


def raw_column(file: File, shape: tuple[int, ...], dtype: Any, offset: int = 0, fortran: bool = False) -> Column:
    """Open the array that starts at `offset`. `dtype` may also be named as torch does, bfloat16 included."""
    if isinstance(dtype, str):
        dtype = dtype.removeprefix("torch.")
        if dtype == "bfloat16":
            return Mapped(widen_bfloat16, [raw_column(file, shape, "<u2", offset)], shape[1:], np.float32)
    with wrap_errors(file, "an array"):
        shape, dtype = tuple(map(int, shape)), np.dtype(dtype)
    if dtype.hasobject or not shape or min(*shape, offset) < 0:
        raise ReadError(f"{file.name} is damaged: shape {shape} with type {dtype} is invalid. Save it again.")
    end = offset + math.prod(shape) * dtype.itemsize
    extent = file.extent()
    if extent and end > file.size:
        raise cut_off(file.name, end, file.size)
    require_plausible(shape, dtype.itemsize, file.stored_size, file.name)
    if file.in_memory:
        file.verify()
        with wrap_errors(file, "an array"):
            data = file.read_at(offset, end - offset)
            return ArrayColumn(np.ndarray(shape, dtype, data, order="F" if fortran else "C"))
    if extent:
        return StoredColumn(extent[0], extent[1] + offset, shape, dtype, fortran, member=file)
    return _PackedColumn(file, offset, shape, dtype, fortran)


class StoredColumn(Column):
    """An uncompressed array on disk. No view of its memory map is returned: that crashes if the file shrinks.

    Slices are plain reads. Gathers copy from the map in short bursts, each just after a check of the file.
    """

    direct = True

    def __init__(
        self,
        file: DiskFile,
        offset: int,
        shape: tuple[int, ...],
        dtype: Any,
        fortran: bool = False,
        member: File | None = None,
    ) -> None:
        super().__init__(shape, dtype)
        self.file, self.offset, self.fortran = file, offset, fortran and len(shape) > 1
        self.member, self._unread = member or file, self.nbytes - _VERIFIED_BYTES

    def read(self, start: int, stop: int) -> Array:
        require_memory((stop - start) * self.row_bytes, self.file.name)
        if self.fortran:
            return self.take(np.arange(start, stop))
        self._count(stop - start)
        with wrap_errors(self.file, "an array"):
            out = np.empty((stop - start, *self.row_shape), self.dtype)
            _fill(self.file, self.offset + start * self.row_bytes, out)
        return out

    def take(self, rows: Indices) -> Array:
        size = max(1, _BURST_BYTES // max(1, self.row_bytes))
        if len(rows) <= size:
            return self._copy(lambda array: take_rows(array, rows), len(rows))
        require_memory(len(rows) * self.row_bytes, self.file.name)
        out, size = np.empty((len(rows), *self.row_shape), self.dtype), max(1, CHUNK_BYTES // self.row_bytes)
        for start in range(0, len(rows), size):
            out[start : start + size] = self.take(rows[start : start + size])
        return out

    def copy_from_array(self, copy: Callable[[Array], Array], n_rows: int) -> Array | None:
        return self._copy(copy, n_rows) if n_rows * self.row_bytes <= _BURST_BYTES else None

    def _count(self, rows: int) -> None:
        """Count the rows read. Verify the checksum once about the whole member has been read, as that takes a pass."""
        self._unread -= rows * self.row_bytes
        if self._unread <= 0:
            self.member.verify()

    def _copy(self, copy: Callable[[Array], Array], n_rows: int) -> Array:
        self._count(n_rows)
        if not self.nbytes:
            return copy(np.empty(self.shape, self.dtype))
        self.file.check()
        memory = HANDLES.get((self.file.key, "map"), self._map)
        out = copy(np.ndarray(self.shape, self.dtype, memory, self.offset, None, "F" if self.fortran else "C"))
        self.file.check()
        return out

    def _map(self) -> mmap.mmap:
        with wrap_errors(self.file, "an array"), self.file.open() as stream:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


class _PackedColumn(BlockColumn):
    sequential = True

    def __init__(self, file: File, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], fortran: bool) -> None:
        self.file, self.offset, self.order = file, offset, "F" if fortran else "C"
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        whole = fortran or shape[0] * row_bytes <= WHOLE_BYTES
        super().__init__(block_offsets(shape[0], shape[0] if whole else RESUME_BYTES // row_bytes), shape[1:], dtype)

    def read(self, start: int, stop: int) -> Array:
        require_rows(self, stop - start, self.file.stored_size, self.file.name)
        return super().read(start, stop)

    def decode(self, block: int) -> Array:
        start, stop = self.offsets[block : block + 2].tolist()
        require_rows(self, stop - start, self.file.stored_size, self.file.name)
        with wrap_errors(self.file, "an array"):
            out = np.empty((stop - start) * math.prod(self.row_shape), self.dtype)
            _fill(self.file, self.offset + start * self.row_bytes, out, to_end=stop == len(self))
        return out.reshape((stop - start, *self.row_shape), order=self.order)  # type: ignore[call-overload]


def block_offsets(rows: int, block_rows: int) -> Indices:
    return np.append(np.arange(0, max(1, rows), max(1, block_rows)), rows)


def require_rows(column: Column, rows: int, stored: int, name: str) -> None:
    if rows * column.row_bytes > FREE_BYTES:
        require_memory(rows * column.row_bytes, name, stored)


class _SharedStream:
    def __init__(self, file: File) -> None:
        self.stream, self.lock = file.open(), threading.Lock()

    def __del__(self) -> None:
        if hasattr(self, "stream"):
            self.stream.close()


def _fill(file: File, offset: int, out: Array, to_end: bool = False) -> None:
    key = (file.key, "stream")
    shared = HANDLES.get(key, lambda: _SharedStream(file))
    try:
        with shared.lock:
            shared.stream.seek(offset)
            read_into(shared.stream, out)
            if to_end:  # a checksum follows the data, and is only compared once it is reached
                shared.stream.read(1)
    except BaseException:
        HANDLES.drop(key)  # a decompressor that has failed cannot go on
        raise


def read_into(stream: BinaryIO, out: Array) -> None:
    if out.nbytes and stream.readinto(out.reshape(-1).view(np.uint8)) != out.nbytes:  # type: ignore[attr-defined]
        raise EOFError("it ends in the middle of an array")
