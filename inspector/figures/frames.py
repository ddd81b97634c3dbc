"""An observation as a picture, whichever way its axes are ordered and its frames are stacked."""

import base64
import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from inspector.core.column import Column
from inspector.core.indices import Array

_SMALLEST_SIDE = 5  # MiniGrid's symbolic view is 7 x 7
_SMALLEST_GREY_SIDE = 16  # a smaller matrix is more often a stack of vectors
_MOST_TILES = 12
_LONGEST_SIDE = 1280
_PLAYED_HEIGHT = 480
_LOSSLESS_VALUES = 2**16  # PNG of a larger frame takes too long to keep up with playback
_DIM = 32  # bytes that all lie below this are codes, which would look black


class Picture(NamedTuple):
    encoded: bytes
    width: int
    note: str  # how it differs from the stored values, if it does


def is_picture(column: Column) -> bool:
    return column.is_numeric and _layout(column.row_shape) is not None


def picture(frame: Array, height: int) -> Picture:
    """Draw a frame as a PNG, about `height` pixels high."""
    image, note = _image(frame)
    zoom = max(1, round(height / image.height))
    image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)  # pixels stay sharp
    image.thumbnail((_LONGEST_SIDE, 2 * height))
    image.save(out := io.BytesIO(), "PNG", compress_level=1)
    return Picture(out.getvalue(), round(image.width * height / image.height), note)


def inline_picture(frame: Array, name: str) -> dict[str, Any]:
    """Draw a frame as a data URL, which needs no request of its own, with its size and a caption."""
    image, note = _image(frame)
    image.thumbnail((_LONGEST_SIDE, _PLAYED_HEIGHT))
    kind = "png" if frame.size <= _LOSSLESS_VALUES else "jpeg"
    image.save(out := io.BytesIO(), kind, compress_level=1, quality=85)
    url = f"data:image/{kind};base64,{base64.b64encode(out.getvalue()).decode()}"
    return {"url": url, "caption": f"{name} ({note})" if note else name, "width": image.width, "height": image.height}


def _image(frame: Array) -> tuple[Image.Image, str]:
    """Lay stacked frames and unusual channels side by side. Also returns how that differs from the stored values."""
    tiles = _tiles(frame)
    pixels, note = _as_bytes(np.concatenate(list(tiles[:_MOST_TILES]), axis=1))
    if len(tiles) > 1:
        note = f"{min(len(tiles), _MOST_TILES)} of {len(tiles)} planes side by side" + (f", {note}" if note else "")
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels), note


def _layout(shape: tuple[int, ...]) -> str | None:
    """Find where the channels are: "none", "last" or "first". Axes before those of one frame stack frames."""
    if len(shape) == 2:
        return "none" if min(shape) >= _SMALLEST_GREY_SIDE else None
    if len(shape) not in (3, 4) or 0 in shape:
        return None
    first, middle, last = shape[-3:]
    if last <= min(first, middle, _MOST_TILES) and min(first, middle) >= _SMALLEST_SIDE:
        return "last"
    return "first" if min(middle, last) >= _SMALLEST_SIDE else None


def _tiles(frame: Array) -> Array:
    """Split a frame into images, of shape (N, H, W, 1 or 3)."""
    layout = _layout(frame.shape)
    if layout == "none":
        return frame[None, ..., None]
    planes = np.moveaxis(frame, -1, -3) if layout == "last" else frame  # (..., C, H, W)
    channels = 3 if planes.shape[-3] % 3 == 0 else 1  # four may be RGBA, but far more often are four grey frames
    return np.moveaxis(planes.reshape(-1, channels, *planes.shape[-2:]), 1, -1)


def _as_bytes(pixels: Array) -> tuple[Array, str]:
    if pixels.dtype == np.uint8 and not 0 < pixels.max() < _DIM:
        return pixels, ""
    values = pixels.astype(np.float64)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    note = ""
    if low >= 0 and high <= 1:
        low, high = 0, 1
    elif low >= 0 and _DIM <= high <= 255:
        low, high = 0, 255
    else:
        note = f"stretched from {low:.4g} to {high:.4g}"
    if finite.size < values.size:
        note = ", ".join(filter(None, [note, "non-finite values in black"]))
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = (values - low) / (high - low or 1) * 255
    return np.rint(np.nan_to_num(scaled, posinf=0, neginf=0)).astype(np.uint8), note
