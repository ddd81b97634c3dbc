"""What the player shows of each step besides the curves: its cameras and its text."""

from typing import Any

from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.figures.frames import inline_picture, is_picture
from inspector.figures.text_values import paragraphs

MOST_FIELDS = 8  # of cameras, and of texts
BATCH_STEPS, BATCH_BYTES = 64, 48 * 2**20  # one batch has at most so many steps, and so many bytes of stored pixels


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


def _shown(columns: dict[str, Column]) -> dict[str, Column]:
    return dict(list(columns.items())[:MOST_FIELDS])
