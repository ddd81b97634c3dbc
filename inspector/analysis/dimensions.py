"""A field as a list of dimensions, for statistics: the entries of a vector, or the channels of an image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.core.progress import track
from inspector.core.views import Rows, sliced

CHUNK_VALUES = 2**20  # 8 MB as float64, whatever the stored type
_IMAGE_SIDE = 8  # smaller grids are matrices, such as a rotation or a stack of joint positions
_MAX_CHANNELS = 16  # four stacked RGB-D frames
_MAX_DIMENSIONS = 4096  # more than this is a flattened image or a point cloud, whose single entries say nothing


@dataclass(frozen=True, eq=False)
class Dimensions:
    """Some or all of the D dimensions of one numeric field."""

    name: str
    column: Column
    labels: tuple[str, ...]  # (D,)
    pooled: bool = False  # each dimension pools many values per step, such as a channel's pixels
    channel_axis: int | None = None  # the axis of `column` that counts channels, if each channel is a dimension
    first: int = 0  # the index of the first of these dimensions among all of the field's

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def chunk_rows(self) -> int:
        return max(1, CHUNK_VALUES // math.prod(self.column.row_shape))

    def read(self, start: int, stop: int) -> Array:
        """Read these rows in their stored dtype, with shape (D, values per dimension)."""
        rows = self.column[start:stop]
        if self.channel_axis is not None:
            values = np.moveaxis(rows, self.channel_axis, 0).reshape(rows.shape[self.channel_axis], -1)
        else:
            values = rows.reshape(-1, 1 if self.pooled else math.prod(rows.shape[1:])).T
        return values[self.first : self.first + len(self)]

    def chunks(self) -> Iterator[Array]:
        for start in track(range(0, len(self.column), self.chunk_rows), f"Reading {self.name}"):
            yield self.read(start, start + self.chunk_rows)

    @cached_property
    def byte_counts(self) -> Array | None:
        """The count of each pixel value, of shape (D, 256), for an 8-bit image. None for other fields."""
        if not self.pooled or self.column.dtype != np.uint8:
            return None
        counts = np.zeros((len(self), 256), np.int64)
        for chunk in self.chunks():
            counts += [np.bincount(values, minlength=256) for values in chunk]
        return counts

    def only(self, dimension: int) -> "Dimensions":
        return replace(self, labels=(self.labels[dimension],), first=self.first + dimension)

    def first_rows(self, n: int) -> "Dimensions":
        return replace(self, column=sliced(self.column, 0, n))

    def at_starts(self, ds: Dataset) -> "Dimensions":
        """Keep only each episode's first step, without the episodes that may lack their start."""
        return replace(self, column=Rows(self.column, ds.offsets[:-1][ds.has_start]))


def numeric_fields(ds: Dataset, extras: bool = False) -> dict[str, Dimensions]:
    """Find the numeric observation, action and reward fields, and optionally the extras. Nothing is read."""
    return {
        name: _dimensions(name, column, ds.metadata.labels.get(name, ()))
        for name, column in ds.named_columns(extras).items()
        if column.is_numeric and column.row_bytes
    }


def entry_labels(name: str, shape: tuple[int, ...], given: tuple[str, ...], n: int) -> list[str]:
    """Name the first `n` entries of a field, as in `observation[2,0]`, each with the source's own label if `given`."""
    if math.prod(shape) == 1:
        return [name]
    labels = [f"{name}[{','.join(map(str, index))}]" for index in islice(np.ndindex(shape), n)]
    if len(given) != math.prod(shape):
        return labels
    return [f"{label} {text}" for label, text in zip(labels, given, strict=False)]


def _dimensions(name: str, column: Column, given: tuple[str, ...]) -> Dimensions:
    shape = column.row_shape
    size = math.prod(shape)
    if (axis := _channel_axis(shape)) is not None:
        return Dimensions(name, column, tuple(f"{name} channel {c}" for c in range(shape[axis])), True, axis + 1)
    if size > _MAX_DIMENSIONS or (len(shape) == 2 and min(shape) >= _IMAGE_SIDE and column.dtype == np.uint8):
        return Dimensions(name, column, (f"{name} (all {size:,} values)",), True)
    return Dimensions(name, column, tuple(entry_labels(name, shape, given, size)))


def _channel_axis(shape: tuple[int, ...]) -> int | None:
    """Find an image's channel axis: the last or the third from last, whichever is shorter. None if not an image."""
    if len(shape) < 3:
        return None
    axis = len(shape) - (1 if shape[-1] <= shape[-3] else 3)
    sides = shape[-3:-1] if axis == len(shape) - 1 else shape[-2:]
    return axis if shape[axis] <= _MAX_CHANNELS and min(sides) >= _IMAGE_SIDE else None
