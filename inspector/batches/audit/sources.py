"""The dataset as something to search: its steps on one timeline, and an index of each column's values."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, permutations
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from inspector.batches.audit.inputs import Key, plain_name
from inspector.batches.scalers import column_statistics
from inspector.core.column import CHUNK_BYTES, Column
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.indices import Array, Indices, run_of
from inspector.core.nested import leaves
from inspector.core.progress import track
from inspector.core.views import Mapped

_LARGEST_VECTOR = 512  # a step with more numbers is compared by a few projections of them, as an image is
_PROJECTIONS = 16
_MOST_CHANNELS = 4
_TABLE_BYTES = 256 * 2**20  # up to this size, a column's values are kept beside its index
_SAMPLE = 2000
_MOST_ORDERS = 6  # how many concatenation orders of a dict observation's leaves are tried


class Timeline:
    """A slot numbers the steps of all episodes, end to end. Each episode has one more, for its final observation."""

    def __init__(self, ds: Dataset) -> None:
        self.offsets, self.lengths, self.has_final = ds.offsets, ds.lengths, ds.has_final
        self.starts = ds.offsets + np.arange(len(ds.offsets))
        self.episodes: Array = np.arange(ds.n_episodes, dtype=np.int32).repeat(ds.lengths + 1)  # of each slot
        self.terminated, self.truncated = ds.ended(End.TERMINATED), ds.ended(End.TRUNCATED)
        self.open, self.unknown = ds.ended(End.OPEN), ds.ended(End.UNKNOWN)

    def steps(self, slots: Indices) -> Indices:
        return slots - self.starts[self.episodes[slots]]

    def left(self, slots: Indices) -> Indices:
        """Count the steps from each slot to its episode's end: 1 on the last step, and 0 on the final observation."""
        return self.starts[self.episodes[slots] + 1] - 1 - slots

    def slots(self, rows: Indices) -> Indices:
        rows = rows.clip(0, self.offsets[-1] - 1)
        return rows + run_of(self.offsets, rows)

    def places(self, slots: Indices) -> Indices:
        """Give the (episode, step) of each slot, and -1 for a slot of -1."""
        return np.where(slots[..., None] >= 0, np.stack([self.episodes[slots], self.steps(slots)], axis=-1), -1)


class Source:
    """A searchable column of the dataset: F features for each slot, and NaN where nothing is stored."""

    def __init__(self, role: str, name: str, column: Column, finals: Column | None, timeline: Timeline) -> None:
        self.role, self.name, self.column, self.finals, self.timeline = role, name, column, finals, timeline
        self.shape = tuple(size for size in column.row_shape if size > 1)
        self.size = math.prod(self.shape)
        self.is_image = self.size > (_LARGEST_VECTOR if len(self.shape) < 2 else _LARGEST_VECTOR // 2)
        self.noun = f"extra {name}" if role == "extra" else f"{role}s" + f" ({name})" * bool(name)
        self.recent: list[Any] = []  # scalings that earlier batches had
        self._table: Array | None = None

    def features(self, cells: Array) -> Array:
        """Reduce cells of shape (n, *shape) to features (n, F). Per-channel scaling stays per-feature scaling."""
        if not self.is_image:
            return cells.reshape(len(cells), self.size).astype(np.result_type(cells.dtype, np.float32))
        size = max(1, CHUNK_BYTES // (4 * self.size))
        with np.errstate(invalid="ignore", over="ignore"):
            parts = [
                part.reshape(-1, self.size).astype(np.float32) @ self._weights
                for part in np.split(cells, range(size, len(cells), size))
            ]
        return np.concatenate(parts)

    def values(self, slots: Indices) -> Array:
        if self._table is not None:
            return self._table.take(slots, axis=0)
        distinct, places = np.unique(slots, return_inverse=True)
        size = self._chunk_slots
        return np.concatenate([self._read(part) for part in np.split(distinct, range(size, len(distinct), size))])[
            places
        ]

    def scan(self) -> Iterator[tuple[int, Array]]:
        """Give all values as (first slot, values), a bounded piece at a time."""
        n_slots, size = len(self.timeline.episodes), self._chunk_slots if self._table is None else 2**16
        for start in track(range(0, n_slots, size), f"Searching {self.name or self.role}"):
            stop = min(start + size, n_slots)
            yield start, self._read(np.arange(start, stop)) if self._table is None else self._table[start:stop]

    def near(self, values: Array, tolerances: Array) -> tuple[Indices, Indices]:
        """Find, for each value, a range of `order` that holds every slot within the tolerances, and few others."""
        keys, reach = values @ self._direction, tolerances @ np.abs(self._direction)
        reach += 1e-12 * np.abs(values) @ np.abs(self._direction)
        lows = self._index[0].searchsorted(keys - reach)
        return lows, np.where(np.isfinite(keys), self._index[0].searchsorted(keys + reach, "right"), lows)

    @property
    def order(self) -> Indices:
        return self._index[1]

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The rough mean and spread of each feature. A constant one has a spread of 1."""
        sample = self.values(np.random.default_rng(0).integers(len(self.timeline.episodes), size=_SAMPLE)).astype(float)
        sample = sample[np.isfinite(sample).all(axis=1)]
        sample = sample if len(sample) else np.zeros((1, sample.shape[1]))
        mean, spread = sample.mean(axis=0), sample.std(axis=0)
        return mean, np.where(spread > 1e-6 * np.abs(mean), spread, 1.0)

    @cached_property
    def statistics(self) -> dict[str, Array]:
        """The exact `mean`, `std`, `minimum` and `maximum` of each number of a step."""
        found = column_statistics("standard", self.column) | column_statistics("min_max", self.column)
        return {name: np.ravel(value) for name, value in found.items()}

    @cached_property
    def _direction(self) -> Array:
        return np.random.default_rng(0).uniform(0.5, 1.5, len(self.moments[1])) / self.moments[1]

    @cached_property
    def _index(self) -> tuple[Array, Indices]:
        """All slots, sorted by one projection of their values."""
        n_slots, direction, first = len(self.timeline.episodes), self._direction, self._read(np.zeros(1, np.int64))
        keys = np.empty(n_slots)
        table = np.empty((n_slots, first.size), first.dtype) if n_slots * first.nbytes <= _TABLE_BYTES else None
        for start, values in self.scan():
            with np.errstate(invalid="ignore", over="ignore"):
                keys[start : start + len(values)] = values @ direction
            if table is not None:
                table[start : start + len(values)] = values
        self._table, order = table, np.argsort(keys)
        return keys[order], order

    @cached_property
    def _weights(self) -> Array:
        """Shape (size, F). A feature is the mean of one channel, or a random contrast within it."""
        axis = next((a for a in (-1, 0) if len(self.shape) > 2 and self.shape[a] <= _MOST_CHANNELS), None)
        channels = np.zeros(self.size, int) if axis is None else np.indices(self.shape)[axis].ravel()
        n_channels = channels.max() + 1
        weights = np.random.default_rng(0).standard_normal(
            (self.size, _PROJECTIONS // n_channels * n_channels), np.float32
        )
        weights[:, :n_channels] = 1
        weights *= channels[:, None] == np.arange(weights.shape[1]) % n_channels
        return weights * np.float32(n_channels / self.size)

    @property
    def _chunk_slots(self) -> int:
        return max(1, CHUNK_BYTES // max(64, self.column.row_bytes))

    def _read(self, slots: Indices) -> Array:
        episodes, is_final = self.timeline.episodes[slots], self.timeline.left(slots) == 0
        values = self.features(self.column.take(slots - episodes - is_final))
        values[is_final] = np.nan
        if self.finals is not None and (stored := is_final & self.timeline.has_final[episodes]).any():
            values[stored] = self.features(self.finals.take(episodes[stored].astype(np.int64)))
        return values


class Catalogue:
    """A dataset's search indexes, cached between checks. It references only columns, so the dataset can be freed."""

    def __init__(self, ds: Dataset) -> None:
        self.timeline = Timeline(ds)
        finals: dict[str, Any] = {} if ds.final_observations is None else dict(leaves(ds.final_observations))
        groups: dict[str, Any] = {"observation": ds.observations, "action": ds.actions, "reward": ds.rewards}
        self.sources = [
            Source(role, name, column, finals.get(name) if role == "observation" else None, self.timeline)
            for role, group in (groups | {"extra": ds.extras}).items()
            for name, column in (() if group is None else leaves(group))
            if column.is_numeric and column.row_bytes
        ]
        self._derived: dict[str, Source] = {}
        self.scalers: dict[Any, Any] = {}  # of presets, once fitted

    def of(self, role: str | None) -> list[Source]:
        """List the sources of a role, vectors before images."""
        return sorted((source for source in self.sources if source.role == role), key=lambda source: source.is_image)

    def matching(self, key: Key, role: str) -> Iterator[Source]:
        """Yield the sources of a role that a key may hold, including concatenations and slices of observations."""
        sources, size = self.of(role), key.array.shape[-1]
        named = [one for one in sources if one.name and f"_{key.label}".endswith(f"_{plain_name(one.name)}")]
        yield from named or (sources if role != "extra" else ())
        vectors = [one for one in sources if not one.is_image]
        if role == "observation" and key.role and not named and size > 1 and all(one.size != size for one in vectors):
            orders = (order for n in range(len(vectors), 1, -1) for order in islice(permutations(vectors, n), 2000))
            joined = islice((order for order in orders if sum(one.size for one in order) == size), _MOST_ORDERS)
            yield from (self._made(order, 0, size) for order in joined)
            yield from (self._made((v,), start, size) for v in vectors if v.size > size for start in (0, v.size - size))

    def _made(self, parts: tuple[Source, ...], start: int, size: int) -> Source:
        """Build a source that concatenates these vectors and keeps `size` dimensions from `start`."""

        def joined(columns: list[Any]) -> Any:
            def join(*arrays: Array) -> Array:
                return np.hstack(
                    [array.reshape(len(array), part.size) for array, part in zip(arrays, parts, strict=True)]
                )[:, start : start + size]

            return (
                None
                if None in columns
                else Mapped(join, columns, (size,), np.result_type(*(column.dtype for column in columns)))
            )

        name = (
            " and ".join(part.name for part in parts)
            if len(parts) > 1
            else f"numbers {start} to {start + size - 1} of {parts[0].name or 'each'}"
        )
        if name not in self._derived:
            self._derived[name] = Source(
                "observation",
                name,
                joined([part.column for part in parts]),
                joined([part.finals for part in parts]),
                self.timeline,
            )
        return self._derived[name]


_CATALOGUES: WeakKeyDictionary[Dataset, Catalogue] = WeakKeyDictionary()


def catalogue_of(ds: Dataset) -> Catalogue:
    if ds not in _CATALOGUES:
        _CATALOGUES[ds] = Catalogue(ds)
    return _CATALOGUES[ds]
