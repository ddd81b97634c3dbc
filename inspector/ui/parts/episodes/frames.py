"""What the player shows of each step besides the curves: its cameras and its text."""

import json
from contextlib import suppress
from typing import Any

import numpy as np

from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.figures.frames import inline_picture, is_picture

MOST_FIELDS = 8  # of cameras, and of texts
BATCH_STEPS, BATCH_BYTES = 64, 48 * 2**20  # one batch has at most so many steps, and so many bytes of stored pixels
_CHARACTERS = 20_000


def cameras(ds: Dataset) -> dict[str, Column]:
    columns = ds.named_columns(extras=True)
    return {name: column for name, column in columns.items() if is_picture(column) and not name.startswith("action")}


def texts(ds: Dataset) -> dict[str, Column]:
    return {name: column for name, column in ds.named_columns(extras=True).items() if not column.is_numeric}


def batch_size(ds: Dataset) -> int:
    """Count the steps in one batch. It is 0 if there are neither cameras nor texts."""
    step_bytes = sum(column.row_bytes for column in [*_shown(cameras(ds)).values(), *_shown(texts(ds)).values()])
    return step_bytes and min(BATCH_STEPS, max(1, BATCH_BYTES // step_bytes))


def frames_batch(ds: Dataset, episode: int, steps: range) -> list[dict[str, Any]]:
    """Give each of these steps as `drawFrame` in player.js takes it."""
    rows = slice(ds.offsets[episode] + steps.start, ds.offsets[episode] + steps.stop)
    frames: list[dict[str, Any]] = [{"cameras": [], "texts": []} for _ in steps]
    for name, column in _shown(cameras(ds)).items():
        for frame, pixels in zip(frames, column[rows], strict=True):
            frame["cameras"].append(inline_picture(pixels, name.removeprefix("observation.")))
    for name, column in _shown(texts(ds)).items():
        for frame, value in zip(frames, column[rows], strict=True):
            frame["texts"].append([name, paragraphs(value)])
    return frames


def paragraphs(value: Any) -> list[tuple[str, str]]:
    """Lay out a text value for reading, as (heading, text): a chat message by message, and JSON indented."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.item() if value.size == 1 else value.tolist()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    messages = value if isinstance(value, list) else [value]
    if not messages or not all(isinstance(message, dict) and "role" in message for message in messages):
        return [("", _clipped(value, _CHARACTERS))]
    laid_out, room = [], _CHARACTERS
    for message in messages:
        rest = {key: item for key, item in message.items() if key not in ("role", "content")}  # such as tool calls
        text = "\n".join(_clipped(part, room) for part in (message.get("content"), rest) if part not in (None, {}))
        laid_out.append((str(message["role"]), text))
        room = max(0, room - len(text))
    return laid_out


def _clipped(value: Any, length: int) -> str:
    text = (
        json.dumps(value, indent=2, ensure_ascii=False, default=str) if isinstance(value, list | dict) else str(value)
    )
    return text if len(text) <= length else f"{text[:length]}… ({len(text):,} characters in all)"


def _shown(columns: dict[str, Column]) -> dict[str, Column]:
    return dict(list(columns.items())[:MOST_FIELDS])
