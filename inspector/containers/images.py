"""Encoded images as a column of pixels. Only the rows asked for are decoded."""

import io
import math

import numpy as np

from inspector.containers.limits import require_memory, require_pixels
from inspector.core.column import Column
from inspector.core.errors import ReadError
from inspector.core.indices import Array, Indices

# Only these formats are allowed: Pillow hands some others to external programs.
_SIGNATURES = {
    "PNG": b"\x89PNG",
    "JPEG": b"\xff\xd8\xff",
    "BMP": b"BM",
    "GIF": b"GIF8",
    "WEBP": b"RIFF",
    "TIFF": b"II*",
}
_DEEP_COLOUR = (b"\x10\2", b"\x10\4", b"\x10\6")  # a PNG's bit depth and colour type
_ROWS_AT_ONCE = 256  # bounds the encoded bytes that are held beside the pixels


def decode_image(data: bytes, name: str) -> Array:
    """Decode to shape (H, W) for one channel, else (H, W, C). `name` says where the image is, for the error."""
    from PIL import Image

    if data.startswith(_SIGNATURES["PNG"]) and data[24:26] in _DEEP_COLOUR:
        raise ReadError(f"{name} holds 16-bit colour images, which would decode to only 8 bits. Store them as arrays.")
    try:
        with Image.open(io.BytesIO(data), formats=list(_SIGNATURES)) as image:
            require_pixels(image.width * image.height, name)
            return np.asarray(image.convert("RGB") if image.mode == "P" else image)
    except (OSError, ValueError, SyntaxError, TypeError, EOFError, Image.DecompressionBombError) as error:
        raise ReadError(f"{name} holds an image that is missing or damaged. Copy or save the file again.") from error


def rows_as_bytes(rows: Array) -> Array:
    """Turn encoded images that are stored as arrays of uint8 into bytes."""
    return np.array([row.tobytes() for row in rows], object)


class ImageColumn(Column):
    """Images decoded on demand from `encoded`, one per row. Shape and dtype default to those of the first image."""

    def __init__(
        self, encoded: Column, name: str, row_shape: tuple[int, ...] | None = None, dtype: object = None
    ) -> None:
        if row_shape is None:
            first = decode_image(encoded[0], name)
            row_shape, dtype = first.shape, dtype or first.dtype
        super().__init__((len(encoded), *row_shape), dtype or np.uint8)
        self.encoded, self.name = encoded, name
        require_memory(self.row_bytes, name)

    @staticmethod
    def decodes(data: bytes) -> bool:
        """Tell whether these bytes begin like an image."""
        return data.startswith(tuple(_SIGNATURES.values())) and data[8:12] != b"WAVE"

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        needed, rank = np.unique(rows, return_inverse=True)
        out = np.empty((len(needed), *self.row_shape), self.dtype)
        for start in range(0, len(needed), _ROWS_AT_ONCE):
            for at, data in enumerate(self.encoded.take(needed[start : start + _ROWS_AT_ONCE]), start):
                out[at] = self._pixels(data, int(needed[at]))
        return out if np.array_equal(needed, rows) else out[rank]

    def _pixels(self, data: bytes, row: int) -> Array:
        pixels = decode_image(data, f"{self.name}, row {row:,}")
        if pixels.size != math.prod(self.row_shape) or pixels.shape[:2] != self.row_shape[:2]:
            raise ReadError(
                f"{self.name}, row {row:,} holds an image of shape {pixels.shape} among images of {self.row_shape}. "
                "Give every step the same shape."
            )
        return pixels.reshape(self.row_shape)
