"""Decode a feature's flat values to tensors of the declared shape and dtype."""

import math
import zlib
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inspector.containers.arrays import as_text, widen_bfloat16
from inspector.containers.images import ImageColumn, decode_image
from inspector.containers.limits import require_memory
from inspector.containers.tfrecord.index import FeatureColumn, Index
from inspector.core.column import Column
from inspector.core.errors import ReadError
from inspector.core.indices import Array, Indices
from inspector.core.views import Mapped, cast


class Tensor(NamedTuple):
    shape: tuple[int, ...]  # of one row; -1 where it varies
    dtype: str  # NumPy's name, `bfloat16` or `string`
    encoding: str = "none"  # none: as numbers or text. bytes, zlib and image: one string a row


def tensor_column(index: Index, key: str, tensor: Tensor, rows: Indices) -> Column:
    """Open feature `key` as a column of tensors. `rows` is the number of rows that each record must hold."""
    name = f"{key} of {index.file.name}"
    stored_shape = tensor.shape if tensor.encoding == "none" else ()
    if tensor.encoding != "image" and min(tensor.shape, default=1) < 1:
        raise ReadError(f"{name} has no fixed shape. Pad every step to the same shape.")
    expected = rows * math.prod(stored_shape)
    found = index.counts.get(key, np.zeros_like(rows))
    if len(odd := np.flatnonzero(found != expected)):
        raise ReadError(
            f"{name} has {found[odd[0]]:,} values in record {odd[0]:,}, where its shape {tensor.shape} needs "
            f"{expected[odd[0]]:,}. Check that the files belong together."
        )
    values = FeatureColumn(index, key, stored_shape)
    if values.is_numeric != (tensor.encoding == "none" and tensor.dtype != "string"):
        raise ReadError(
            f"{name} is not stored as the {tensor.dtype} that is declared. Check that the files belong together."
        )
    if tensor.dtype == "string":
        return Mapped(as_text, [values], stored_shape, object)
    if tensor.encoding == "image":
        return _images(values, name, tensor)
    if tensor.encoding == "none":
        return values if tensor.dtype == "bfloat16" else cast(values, tensor.dtype)
    dtype = np.dtype("<u2" if tensor.dtype == "bfloat16" else tensor.dtype)
    require_memory(math.prod(tensor.shape) * dtype.itemsize, name, index.file.stored_size)
    raw = Mapped(partial(_from_bytes, tensor, dtype, name), [values], tensor.shape, dtype)
    return Mapped(widen_bfloat16, [raw], tensor.shape, np.float32) if tensor.dtype == "bfloat16" else raw


def guess_tensor(index: Index, key: str, rows: Indices) -> Tensor:
    """Guess a feature's type from its values: a flat vector, text or an image. Raise ReadError for other bytes."""
    width = int(index.counts[key].sum() // max(1, rows.sum()))
    shape = () if width == 1 else (width,)
    values = FeatureColumn(index, key, ())
    if values.is_numeric:
        return Tensor(shape, str(values.dtype))
    sample = values[:16]
    if width == 1 and ImageColumn.decodes(sample[0]):
        return Tensor((-1,), "uint8", "image")
    if any(b"\0" in value or "\ufffd" in value.decode(errors="replace") for value in sample):
        raise ReadError(
            f"{key} of {index.file.name} holds raw bytes of no stated type. Open the dataset's whole folder."
        )
    return Tensor(shape, "string")


def _images(encoded: Column, name: str, tensor: Tensor) -> Column:
    if tensor.dtype == "float32":  # TFDS stores the four bytes of a depth as the channels of a PNG
        pixels = ImageColumn(encoded, name)
        if pixels.row_shape[2:] != (4,) or pixels.dtype != np.uint8:
            raise ReadError(f"{name} is declared as float32, but its images do not have four channels. Write it again.")
        return Mapped(_as_float32, [pixels], (*pixels.row_shape[:2], 1), np.float32)
    if tensor.dtype == "bfloat16":
        raise ReadError(f"{name} is declared as bfloat16, which no image holds. Check that the files belong together.")
    if tensor.dtype != "uint8":
        decode_image(encoded[0], name)  # fail now, while loading, if the bit depth cannot be decoded
    return ImageColumn(encoded, name) if -1 in tensor.shape else ImageColumn(encoded, name, tensor.shape, tensor.dtype)


def _as_float32(pixels: Array) -> Array:
    return np.ascontiguousarray(pixels).view("<f4")


def _from_bytes(tensor: Tensor, dtype: np.dtype[Any], name: str, strings: Array) -> Array:
    size = math.prod(tensor.shape) * dtype.itemsize
    try:
        pieces = (
            [zlib.decompressobj().decompress(s, size + 1) for s in strings] if tensor.encoding == "zlib" else strings
        )
    except zlib.error as error:
        raise ReadError(f"{name} cannot be unpacked. Copy or download the file again.") from error
    if any(len(piece) != size for piece in pieces):
        raise ReadError(
            f"{name} does not have the declared shape {tensor.shape}. Check that the files belong together."
        )
    return np.frombuffer(b"".join(pieces), dtype).reshape(len(strings), *tensor.shape)
