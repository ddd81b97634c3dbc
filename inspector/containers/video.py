"""Video files as a column of frames. Only the frames asked for are converted, after a seek to their key frame."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.files import File, wrap_errors
from inspector.containers.handles import HANDLES
from inspector.containers.limits import require_pixels
from inspector.core.column import Column
from inspector.core.errors import ReadError, import_extra
from inspector.core.indices import Array, Indices
from inspector.core.views import group_places

_SEEK_SECONDS = 1.0  # a frame nearer than this is reached sooner by decoding on than by seeking
_MATROSKA = b"\x1aE\xdf\xa3"
_MAX_DECODERS = 8  # each holds tens of megabytes of reference frames


def require_decoder() -> Any:
    return import_extra("av", "Decoding video")


def frame_size(file: File) -> tuple[int, int]:
    with wrap_errors(file, "a video"):
        stream = _decoder(file).stream
        shape = (stream.height, stream.width)
    require_pixels(shape[0] * shape[1], file.name)
    return shape


class VideoColumn(Column):
    """Row i is the frame of `files[numbers[i]]` that is shown within `tolerance` of `seconds[i]`.

    It is RGB, or with `grey` one channel of 12 bits.
    """

    def __init__(
        self, files: Sequence[File], numbers: Column, seconds: Column, tolerance: float, grey: bool = False
    ) -> None:
        self.format, channels, dtype = ("gray12le", 1, np.uint16) if grey else ("rgb24", 3, np.uint8)
        super().__init__((len(seconds), *frame_size(files[0]), channels), dtype)
        self.files, self.numbers, self.seconds, self.tolerance = files, numbers, seconds, tolerance

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        out, seconds = np.empty((len(rows), *self.row_shape), self.dtype), self.seconds.take(rows)
        for number, places in group_places(self.numbers.take(rows)):
            file = self.files[number]
            with wrap_errors(file, "a video"), (decoder := _decoder(file)).lock:
                for place in places[np.argsort(seconds[places], kind="stable")].tolist():
                    out[place] = self._pixels(
                        decoder.frame_at(float(seconds[place]), self.tolerance), file, seconds[place]
                    )
        return out

    def _pixels(self, frame: Any, file: File, second: float) -> Array:
        if frame is None:
            raise ReadError(
                f"{file.name} has no frame at {second:.3f} s, where the dataset places a step. "
                "The video is cut short or is not the one recorded with it: copy it again."
            )
        if (frame.height, frame.width) != self.row_shape[:2]:
            raise ReadError(
                f"{file.name} has frames of {frame.height} x {frame.width}, unlike {self.files[0].name}. "
                "Give every video of a camera the same size."
            )
        return frame.to_ndarray(format=self.format).reshape(self.row_shape)


def _decoder(file: File) -> "_Decoder":
    decoders: deque[_Decoder] = HANDLES.get("video", partial(deque, maxlen=_MAX_DECODERS))
    decoder = next((decoder for decoder in decoders.copy() if decoder.key == file.key), None)
    if decoder is None:
        decoders.append(decoder := _Decoder(file))
    return decoder


class _Decoder:
    """An open video that stays where it stopped, so that playing a video decodes each frame once."""

    def __init__(self, file: File) -> None:
        # The container format is named, because FFmpeg would otherwise follow a playlist to other files and hosts.
        kind = "matroska" if file.head(4) == _MATROSKA else "mp4"
        self.container = require_decoder().open(f"file:{file.local_path()}", format=kind)
        self.stream = self.container.streams.video[0]
        self.stream.thread_count = 1  # a pool of threads would not survive the fork of a DataLoader
        self.key, self.lock = file.key, threading.Lock()
        self.frames: Iterator[Any] = iter(())
        self.frame: Any = None

    def frame_at(self, second: float, tolerance: float) -> Any:
        frame, self.frame = self.frame, None  # so that a failed read starts afresh
        if frame is None or not -tolerance <= second - frame.time <= _SEEK_SECONDS:
            frame = self._seek(second + tolerance)
            if frame is None or frame.time > second + tolerance:  # reordered frames can make a seek land late
                frame = self._seek(0)
        while frame is not None and frame.time < second - tolerance:
            frame = next(self.frames, None)
        self.frame = frame
        return frame if frame is not None and abs(frame.time - second) <= tolerance else None

    def _seek(self, second: float) -> Any:
        self.container.seek(int(max(0, second) / self.stream.time_base), stream=self.stream)
        self.frames = self.container.decode(self.stream)
        return next(self.frames, None)
