"""What a reader receives: bytes with a name, whether they lie on disk, in an archive or under compression."""

import io
import os
import shutil
import stat
import tempfile
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from inspector.containers.limits import require_memory
from inspector.containers.paths import require_inside
from inspector.core.errors import InspectorError, LimitError, ReadError, SourceChangedError

COPY_BYTES = 2**20
HELD_GROWTH = 4  # compressed data in an in-memory file is kept unpacked too, up to this ratio
_CAUSE_CHARACTERS = 200


class File(ABC):
    """Named bytes that can be opened many times. A File keeps no open handle, so it can be pickled."""

    name: str  # for messages
    key: Hashable  # equal only for the same bytes
    size: int
    path: Path | None = None  # set if these bytes are a whole file on disk
    layers = 0  # how many archives and compressions enclose this file
    packing = 1.0  # compressed size / unpacked size, for a file in the unpacked copy of an archive
    in_memory = False  # whether it is one of many small files, and so is read once and kept in memory
    _copy: "DiskFile | None" = None

    @abstractmethod
    def open(self) -> BinaryIO:
        """Open a new seekable stream."""

    @abstractmethod
    def check(self) -> None:
        """Raise SourceChangedError if the bytes are no longer those that were opened."""

    def extent(self) -> "tuple[DiskFile, int] | None":
        """Find the file on disk that holds these bytes uncompressed, and where they start in it."""
        return None

    @property
    def stored_size(self) -> int:
        """The bytes that this file takes on disk, after any compression."""
        return int(self.size * self.packing)

    def stored_bytes_read(self, stream: BinaryIO) -> int:
        """Count the compressed bytes on disk behind what `stream` has read so far."""
        return int(stream.tell() * self.packing)

    def verify(self) -> None:  # noqa: B027
        """Raise ReadError if the archive's checksum for this file does not match. Plain reads skip that check."""

    def open_whole(self) -> BinaryIO:
        """Open a stream for a reader that keeps all it reads, after checking the memory limit and the checksum."""
        require_memory(self.size, self.name)
        self.verify()
        return self.open()

    def read_at(self, offset: int, count: int) -> bytes:
        """Read up to `count` bytes."""
        with wrap_errors(self), self.open() as stream:
            stream.seek(offset)
            return stream.read(count)

    def head(self, count: int) -> bytes:
        return self.read_at(0, count)

    def read_bytes(self) -> bytes:
        with wrap_errors(self), self.open_whole() as stream:
            return stream.read()

    def local_path(self) -> Path:
        """Give a path for libraries that need one. A temporary copy lasts as long as this object."""
        return self.path or self.on_disk().path

    def on_disk(self) -> "DiskFile":
        if self._copy is None or not self._copy.path.exists():
            with wrap_errors(self), self._open_to_copy() as stream:
                self._copy = temporary_copy(stream, self.name)
            self._copy.layers, self._copy.packing = self.layers, self.stored_size / max(1, self._copy.size)
        return self._copy

    def _open_to_copy(self) -> BinaryIO:
        return self.open()


class DiskFile(File):
    path: Path
    key: tuple[str, tuple[int, int, int]]
    temporary = False
    _bytes: bytes | None = None  # the contents, once read, if `in_memory`

    def __init__(self, path: str | os.PathLike[str], name: str | None = None, root: Path | None = None) -> None:
        self.path, self.name, self.root = Path(path).absolute(), name or str(path), root
        require_inside(self.path, root)
        status = status_of(self.path, self.name)
        if not stat.S_ISREG(status.st_mode):  # reading a pipe or a device may never end
            raise ReadError(f"{self.name} is not a regular file. Save the data to a file, and open that.")
        self.size = status.st_size
        self._version = _version(status)
        self.key = (str(self.path), self._version)

    def open(self) -> BinaryIO:
        if self._bytes is None:
            self.check()
            if not self.in_memory:
                return self.path.open("rb")
            with self.path.open("rb", buffering=0) as stream:
                data = stream.read()
            self.check()
            self._bytes = data
        return io.BytesIO(self._bytes)

    def check(self) -> None:
        if self._bytes is not None:
            return
        try:
            unchanged = _version(os.stat(self.key[0])) == self._version  # noqa: PTH116 - Path.stat takes twice as long
        except OSError:
            unchanged = False
        if not unchanged:
            raise SourceChangedError(
                f"{self.name} has changed or moved since it was opened. Load it again; if a program is still "
                "writing it, open a copy."
            )

    def extent(self) -> "tuple[DiskFile, int]":
        return self, 0

    def on_disk(self) -> "DiskFile":
        return self


class FileSlice(File):
    """A byte range of another file, such as an archive member that is not compressed."""

    crc: int | None = None  # the expected checksum; None once verified

    def __init__(self, whole: File, offset: int, size: int, name: str) -> None:
        if whole.extent() and not 0 <= offset <= offset + size <= whole.size:
            raise cut_off(name, offset + size, whole.size)
        self.whole, self.offset, self.size, self.name = whole, offset, size, name
        self.key, self.layers, self.packing = (whole.key, offset, size), whole.layers, whole.packing
        self.in_memory = whole.in_memory

    def open(self) -> BinaryIO:
        if self.in_memory:
            with self.whole.open() as stream:
                stream.seek(self.offset)
                return io.BytesIO(stream.read(self.size))
        return io.BufferedReader(_Window(self.whole.open(), self.offset, self.size))

    def check(self) -> None:
        self.whole.check()

    def verify(self) -> None:
        if self.crc is None:
            return
        found = 0
        with wrap_errors(self), self.open() as stream:
            while data := stream.read(COPY_BYTES):
                found = zlib.crc32(data, found)
        if found != self.crc:
            raise wrong_checksum(self.name)
        self.crc = None

    def extent(self) -> tuple[DiskFile, int] | None:
        extent = self.whole.extent()
        return extent and (extent[0], extent[1] + self.offset)


class MemoryFile(File):
    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.name, self.size, self.key = data, name, len(data), os.urandom(16)

    def open(self) -> BinaryIO:
        return io.BytesIO(self.data)

    def check(self) -> None:
        """Do nothing, because bytes in memory cannot change."""


class SeekableStream(io.RawIOBase):
    """A stream that wraps and closes `inner`. `seek` only records the position, and `readinto` moves there."""

    def __init__(self, inner: BinaryIO) -> None:
        self.inner, self.position = inner, 0

    def length(self) -> int:
        raise NotImplementedError

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (self.length() if whence == os.SEEK_END else self.position if whence else 0)
        if position < 0:
            raise OSError("a position lies before the start of the file")
        self.position = position
        return position

    def close(self) -> None:
        self.inner.close()
        super().close()


class _Window(SeekableStream):
    def __init__(self, inner: BinaryIO, offset: int, size: int) -> None:
        super().__init__(inner)
        self.offset, self.size = offset, size

    def length(self) -> int:
        return self.size

    def readinto(self, buffer: Any) -> int:
        self.inner.seek(self.offset + self.position)
        count: int = self.inner.readinto(memoryview(buffer)[: max(0, self.size - self.position)])  # type: ignore[attr-defined]
        self.position += count
        return count


@contextmanager
def wrap_errors(file: File, what: str = "") -> Iterator[None]:
    """Turn a library's errors in this block into InspectorErrors. `what` is a phrase such as "an HDF5 file"."""
    file.check()
    try:
        yield
    except (MemoryError, RecursionError) as error:
        cause = "needs more memory than is free" if isinstance(error, MemoryError) else "is nested too deeply"
        raise LimitError(f"{file.name} {cause}. If it is not damaged, save it as plain arrays in HDF5.") from error
    except InspectorError:
        file.check()
        raise
    except PermissionError as error:
        raise ReadError(f"{file.name} cannot be read: permission is denied. Check who may read it.") from error
    except Exception as error:
        file.check()  # a change explains the failure better than the library can
        cause = " ".join(str(error).split())[:_CAUSE_CHARACTERS].rstrip(".") or type(error).__name__
        raise ReadError(
            f"{file.name} cannot be read{what and ' as ' + what}: it is cut off or damaged ({cause}). "
            "Copy or save it again."
        ) from error
    file.check()


def cut_off(name: str, needed: int, found: int) -> ReadError:
    return ReadError(
        f"{name} is cut off: it needs {needed:,} bytes and has {found:,}. Copy or save it again, or wait until "
        "it has been written."
    )


def wrong_checksum(name: str) -> ReadError:
    return ReadError(f"{name} is damaged: its checksum does not match. Copy or save it again.")


def status_of(path: Path, name: str) -> os.stat_result:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ReadError(f"{name} does not exist. Check the path.") from error
    except (OSError, ValueError) as error:
        raise ReadError(f"{name} cannot be opened: {getattr(error, 'strerror', error)}. Check the path.") from error


def temporary_copy(stream: BinaryIO, name: str) -> DiskFile:
    """Copy the rest of a stream to a file that is deleted with the returned object."""
    descriptor, path = tempfile.mkstemp(prefix="rl-inspect-")
    try:
        with os.fdopen(descriptor, "wb") as out:
            shutil.copyfileobj(stream, out, COPY_BYTES)
    except BaseException:
        Path(path).unlink()
        raise
    file = DiskFile(path, name)
    file.temporary = True
    weakref.finalize(file, _remove, file.path, os.getpid())
    return file


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked worker must leave its parent's file
        path.unlink(missing_ok=True)


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ino
