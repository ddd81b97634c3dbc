"""Which frame of which video belongs to each step."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inspector.containers.video import VideoColumn, require_decoder
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import MissingExtraError, ReadError
from inspector.core.indices import Array, Indices
from inspector.core.views import Mapped
from inspector.formats.lerobot.meta import Meta
from inspector.formats.tables import Steps


class _Places(NamedTuple):
    paths: list[str]
    numbers: Column  # each step's position in `paths`
    seconds: Column


def camera_columns(meta: Meta, steps: Steps, notes: list[str]) -> Steps:
    """Open each camera that can be shown, and add a note for each that cannot."""
    places = {name: _stated_places(steps.pop(name)) for name in list(steps) if _is_frame_reference(steps[name])}
    keys = [name for name, feature in meta.features.items() if feature.get("dtype") == "video"]
    if keys:
        episodes, rank = np.unique(number_column(meta, steps, "episode_index")[:], return_inverse=True)
        timestamps = number_column(meta, steps, "timestamp")
        places |= {key: _declared_places(meta, key, episodes, ArrayColumn(rank), timestamps) for key in keys}
    columns: Steps = {}
    for key, (paths, numbers, seconds) in places.items():
        missing = [path for path in paths if not meta.folder.has(path)]
        if missing:
            notes.append(
                f"{key} was left out, because {len(missing):,} of its {len(paths):,} videos are not in the folder, "
                f"such as {missing[0]}. Download them to see it."
            )
            continue
        if meta.fps is None:
            raise ReadError(f"{meta.file.name} gives no fps, which places the frames of {key}. Add it there.")
        try:
            require_decoder()
        except MissingExtraError as error:
            notes.append(f"{key} was left out. {error}")
            continue
        files = [meta.folder.file(path) for path in paths]
        try:
            depths = meta.depths(key)
            video = VideoColumn(files, numbers, seconds, tolerance=0.5 / meta.fps, grey=depths is not None)
            columns[key] = video if depths is None else Mapped(depths.take, [video], video.row_shape, depths.dtype)
        except ReadError as error:  # a clone without Git LFS has a few lines of text in place of each video
            notes.append(f"{key} was left out. {error}")
    return columns


def number_column(meta: Meta, steps: Steps, name: str) -> Column:
    column = steps.get(name)
    if not (isinstance(column, Column) and column.is_numeric and column.ndim == 1):
        raise ReadError(f"The {name} of {meta.folder.name} is not one number a step. Download its data files again.")
    return column


def _declared_places(meta: Meta, key: str, episodes: Indices, rank: Column, timestamps: Column) -> _Places:
    """Locate the frames in the videos: one per episode in version 2, and episodes end to end in version 3."""
    listed = None
    if "{episode_index" not in meta.get("video_path", str, ""):
        names = [f"videos/{key}/{name}" for name in ("chunk_index", "file_index", "from_timestamp")]
        listed = meta.episodes(["episode_index", *names])
        if listed is None or not np.isin(episodes, listed[0]).all():
            raise ReadError(f"{meta.folder.name} does not list every episode in meta/episodes. Download that again.")
    if listed is None:
        size = meta.positive("chunks_size") or 1000
        values = [{"episode_chunk": number // size, "episode_index": number} for number in episodes.tolist()]
        starts = np.zeros(len(episodes))
    else:
        order = np.argsort(listed[0])
        chunks, files, starts = (
            column[order[np.searchsorted(listed[0], episodes, sorter=order)]] for column in listed[1:]
        )
        values = [{"chunk_index": c, "file_index": f} for c, f in zip(chunks.tolist(), files.tolist(), strict=True)]
    paths, numbers = np.unique([meta.path("video_path", video_key=key, **one) for one in values], return_inverse=True)
    seconds = Mapped(partial(_after_start, starts.astype(np.float64)), [rank, timestamps], (), np.float64)
    return _Places(paths.tolist(), Mapped(numbers.take, [rank], (), np.int64), seconds)


def _after_start(starts: Array, rank: Indices, timestamps: Array) -> Array:
    return starts[rank] + timestamps


def _is_frame_reference(field: Any) -> bool:
    """Tell whether each row names a video and a time in it, as before version 2."""
    return isinstance(field, dict) and field.keys() == {"path", "timestamp"}


def _stated_places(field: Any) -> _Places:
    paths, numbers = np.unique(field["path"][:], return_inverse=True)
    return _Places(list(map(str, paths)), ArrayColumn(numbers), field["timestamp"])
