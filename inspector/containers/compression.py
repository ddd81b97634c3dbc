"""Compressed bytes as a File, unpacked only as far as they are read."""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, BinaryIO

from inspector.containers.files import COPY_BYTES, HELD_GROWTH, File, SeekableStream, wrap_errors, wrong_checksum
from inspector.containers.limits import (
    FREE_TEXT_BYTES,
    MAX_EXPANSION,
    MAX_LAYERS,
    allowance,
    require_expansion,
    require_memory,
    size_text,
)
from inspector.core.errors import LimitError

RESUME_BYTES = 4 * 2**20  # between the points that a deflate stream can resume from; each takes 40 KB
_SAMPLE_BYTES = 64 * 2**20  # unpacked before the total is estimated: under half a second in every codec
_ESTIMATE_MARGIN = 1.5  # an estimate from the start of a file must be this far past the limit to refuse it
_LZMA_MEMORY = 2**28  # the dictionary of `xz -9` takes 64 MiB; a header may ask for 4 GiB
_HELD_BYTES = 2**13  # a member this small is kept in memory, however well it was compressed
_MAGIC = {b"\x1f\x8b\x08": "gzip", b"\xfd7zXZ\0": "xz", b"]\0\0": "xz", b'\x04"M\x18': "lz4", b"(\xb5/\xfd": "zstd"}


class _Inflater:
    """zlib's decompressor with the interface of those for bz2, xz and lz4."""

    def __init__(self, state: Any) -> None:
        self.state, self.needs_input = state, True

    def decompress(self, data: bytes, max_length: int) -> bytes:
        out: bytes = self.state.decompress(self.state.unconsumed_tail + data, max_length)
        self.needs_input = len(out) < max_length
        self.eof, self.unused_data = self.state.eof, self.state.unused_data
        return out


def _lz4() -> Any:
    import lz4.frame

    return lz4.frame.LZ4FrameDecompressor()


_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "deflate": lambda: _Inflater(zlib.decompressobj(-zlib.MAX_WBITS)),
    "zlib": lambda: _Inflater(zlib.decompressobj(zlib.MAX_WBITS)),
    "gzip": lambda: _Inflater(zlib.decompressobj(16 + zlib.MAX_WBITS)),
    "bz2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=_LZMA_MEMORY),
    "lz4": _lz4,
}


def codec_of(head: bytes) -> str | None:
    if head[:3] == b"BZh" and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return "bz2"
    if head[:2] in (b"x\x01", b"x^", b"x\x9c", b"x\xda") and _inflates(head):  # "x^" could also begin a table
        return "zlib"
    return next((codec for magic, codec in _MAGIC.items() if head.startswith(magic)), None)


def _inflates(head: bytes) -> bool:
    try:
        zlib.decompressobj().decompress(head)
    except zlib.error:
        return False
    return True


class Unpacked(File):
    """The decompressed bytes of `packed`. `size` and `crc` are the values that an archive declares, if any."""

    def __init__(self, packed: File, codec: str, size: int | None = None, crc: int | None = None) -> None:
        self.packed, self.codec, self.declared, self.crc = packed, codec, size, crc
        self.name, self.key, self.layers = packed.name, (packed.key, codec), packed.layers + 1
        self.in_memory = packed.in_memory and size is not None and size <= max(_HELD_BYTES, HELD_GROWTH * packed.size)
        require_layers(self)

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        if self.declared is not None:
            return self.declared
        with wrap_errors(self), self._open_to_copy() as stream:
            return sum(map(len, iter(lambda: stream.read(COPY_BYTES), b"")))

    @property
    def gzip_size(self) -> int | None:
        """What gzip states in its last four bytes: the size of its last member, modulo 4 GiB."""
        if self.codec != "gzip":
            return None
        return int.from_bytes(self.packed.read_at(max(0, self.packed.size - 4), 4), "little")

    @property
    def stored_size(self) -> int:
        return min(self.packed.stored_size, self.packed.size)

    def stored_bytes_read(self, stream: Any) -> int:
        consumed: int = stream.raw.inner.tell()
        return self.stored_size * consumed // max(1, self.packed.size)

    def require_room_for_text(self) -> None:
        """Refuse text that would unpack far past the limit, judging by its start. Normal text passes after 0.2 MB."""
        clears = _SAMPLE_BYTES / (_ESTIMATE_MARGIN * MAX_EXPANSION)
        with wrap_errors(self), self._open_to_copy() as stream:
            while (stored := self.stored_bytes_read(stream)) < clears and stream.read(COPY_BYTES):
                if stream.tell() < _SAMPLE_BYTES:
                    continue
                if (estimate := stream.tell() * self.stored_size // max(1, stored)) <= FREE_TEXT_BYTES:
                    return
                raise LimitError(
                    f"{self.name} stores {size_text(self.stored_size)} but unpacks to about {size_text(estimate)} of "
                    "text, which is past the limit. If the data is real, unpack it first."
                )

    def check(self) -> None:
        self.packed.check()

    def open(self) -> BinaryIO:
        return self._stream(None)

    def open_whole(self) -> BinaryIO:
        require_memory(self.declared or 0, self.name, self.stored_size)
        return self._stream(self._guard(require_memory))

    def _open_to_copy(self) -> BinaryIO:
        require_expansion(self.declared or 0, self.stored_size, self.name)
        return self._stream(self._guard(lambda *_: None))

    def _stream(self, guard: Callable[[int, int], None] | None) -> BinaryIO:
        return io.BufferedReader((_ZstdStream if self.codec == "zstd" else _Stream)(self, guard))

    def _guard(self, require_room: Callable[[int, str], None]) -> Callable[[int, int], None]:
        """Make a callback that enforces the size limits. It extrapolates, as unpacking to the limit takes seconds."""
        stored, stated = self.stored_size, self.gzip_size or self.declared or 0

        def guard(produced: int, consumed: int) -> None:
            require_expansion(produced, stored, self.name)
            require_room(produced, self.name)
            if produced < _SAMPLE_BYTES:
                return
            estimate = produced * self.packed.size // max(1, consumed)
            if estimate > _ESTIMATE_MARGIN * allowance(stored) and produced > stated:
                require_expansion(estimate, stored, self.name)
            require_expansion(stated, stored, self.name)

        return guard


def require_layers(file: File) -> None:
    if file.layers > MAX_LAYERS:
        raise LimitError(f"{file.name} is archived or compressed more than {MAX_LAYERS} times, the limit. Unpack it.")


class _Stream(SeekableStream):
    """A decompressing stream. Seeking back resumes from a checkpoint in deflate, and restarts in other codecs."""

    def __init__(self, file: Unpacked, guard: Callable[[int, int], None] | None) -> None:
        super().__init__(file.packed.open())
        self.file, self.guard = file, guard
        # Small reads measure the compression ratio precisely, which the guard needs for its estimate.
        self.step = min(max(16, file.packed.size // 256), 2**16) if guard else 2**16
        self.points: list[tuple[int, int, int, Any]] = []
        self._restart()

    def length(self) -> int:
        return self.file.size

    def readinto(self, buffer: Any) -> int:
        self._approach()
        while self.produced < self.position:
            if not self._next(min(COPY_BYTES, self.position - self.produced)):
                return 0
        data = self._next(min(COPY_BYTES, len(buffer))) if len(buffer) else b""
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def _restart(self) -> None:
        self.inner.seek(0)
        self.produced, self.crc, self.spare = 0, 0, b""
        self.decoder = self._new_decoder()

    def _new_decoder(self) -> Any:
        return _DECOMPRESSORS[self.file.codec]()

    def _approach(self) -> None:
        if self.position == self.produced:
            return
        point = next((point for point in reversed(self.points) if point[0] <= self.position), None)
        if point and not point[0] <= self.produced <= self.position:
            self.produced, consumed, self.crc, state = point
            self.inner.seek(consumed)
            self.decoder, self.spare = _Inflater(state.copy()), b""
            self.decoder.needs_input = False
        elif self.position < self.produced:
            self._restart()

    def _next(self, count: int) -> bytes:
        data = self._decode(count)
        self.produced += len(data)
        if self.file.crc is not None:
            self.crc = zlib.crc32(data, self.crc)
            self._verify(ended=not data)
        if self.guard:
            self.guard(self.produced, self.inner.tell())
        last = self.points[-1][0] if self.points else 0
        if isinstance(self.decoder, _Inflater) and self.produced >= last + RESUME_BYTES:
            self.points.append((self.produced, self.inner.tell(), self.crc, self.decoder.state.copy()))
        return data

    def _verify(self, ended: bool) -> None:
        reached = ended or self.produced >= self.file.size
        if reached and (self.produced, self.crc) != (self.file.size, self.file.crc):
            raise wrong_checksum(self.file.name)

    def _decode(self, count: int) -> bytes:
        while self.decoder is not None or self._next_member():
            data = b""
            if self.decoder.needs_input:
                data, self.spare = self.spare or self.inner.read(self.step), b""
            starved = self.decoder.needs_input and not data
            out: bytes = self.decoder.decompress(data, count)
            if self.decoder.eof:
                self.spare, self.decoder = self.decoder.unused_data or b"", None
            elif starved and not out:
                raise EOFError("the compressed data ends too early")
            if out:
                return out
        return b""

    def _next_member(self) -> bool:
        """Start the next compressed stream, if any: appending to a file adds one. Skip zero padding."""
        while not (spare := self.spare.lstrip(b"\0")):
            self.spare = self.inner.read(2**16)
            if not self.spare:
                return False
        self.spare, self.decoder = spare, self._new_decoder()
        return True


class _ZstdStream(_Stream):
    """Before Python 3.14 zstd comes from pyarrow, which offers only a stream."""

    def _new_decoder(self) -> Any:
        import pyarrow as pa

        return pa.CompressedInputStream(pa.PythonFile(_Borrowed(self.inner, self.step), mode="r"), "zstd")

    def _decode(self, count: int) -> bytes:
        return self.decoder.read(count)


class _Borrowed:
    """A stream that is read in small steps, and that its reader cannot close."""

    closed = False

    def __init__(self, stream: BinaryIO, step: int) -> None:
        self.stream, self.step = stream, step

    def read(self, count: int) -> bytes:
        return self.stream.read(min(count, self.step))

    def close(self) -> None:
        """Leave the stream open for its owner to close."""
