"""The framing: each record is its length (8 bytes), that length's checksum, the payload and the payload's checksum."""

from collections.abc import Iterator

from inspector.containers.files import File, wrap_errors
from inspector.containers.limits import require_expansion, require_instructions, require_memory
from inspector.core.errors import ReadError

_HEADER_BYTES = 12
_CHECKSUM_BYTES = 4
_PARSED_GROWTH = 8  # a byte of the record may become an int64
_RECORD_COST = 150  # in pickle instructions


def is_tfrecord(head: bytes) -> bool:
    return len(head) >= _HEADER_BYTES and _checksum(head[:8]) == head[8:_HEADER_BYTES]


def records(file: File, start: int = 0, stop: int | None = None) -> Iterator[tuple[bytes, int]]:
    """Yield the verified payloads from byte `start` to byte `stop`, each with the byte at which its record ends."""
    open_stream = file.open_whole if file.layers and stop is None else file.open
    with wrap_errors(file, "a TFRecord file"), open_stream() as stream:
        position, work = stream.seek(start), 0
        while position != stop and (header := stream.read(_HEADER_BYTES)):
            if not is_tfrecord(header):
                raise _damaged(file, position)
            size = int.from_bytes(header[:8], "little")
            require_memory(size, f"A record of {file.name}")
            require_expansion(_PARSED_GROWTH * size, file.stored_size, f"A record of {file.name}")
            if stop is None:  # the first pass
                work += _RECORD_COST
                require_instructions(work, file.stored_bytes_read(stream), file.name)
            payload = stream.read(size)
            if _checksum(payload) != stream.read(_CHECKSUM_BYTES):
                raise _damaged(file, position)
            position += _HEADER_BYTES + size + _CHECKSUM_BYTES
            yield payload, position


def _checksum(data: bytes) -> bytes:
    """Compute TensorFlow's masked CRC-32C."""
    import google_crc32c

    crc: int = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(_CHECKSUM_BYTES, "little")


def _damaged(file: File, position: int) -> ReadError:
    return ReadError(
        f"{file.name} is cut off or damaged: the record at byte {position:,} fails its checksum. "
        "Copy or download it again."
    )
