"""Bounded caches. Decoded rows share one byte budget, because a gather from a compressed file costs a whole block."""

import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from inspector.core.column import ArrayColumn, Column, take_rows
from inspector.core.indices import Array, Indices, run_of
from inspector.core.views import PartedColumn

T = TypeVar("T")

CACHE_BYTES = 256 * 2**20
_JOINED_BYTES = CACHE_BYTES // 2  # the largest column that is kept as one array
_JOINED_SHARE = 0.75  # the blocks are joined once a single gather touches this share of them
_ENTRY_BYTES = 512  # charged per entry, so that the number of tiny entries is bounded too


class SharedCache:
    """A least-recently-used cache for several threads. A value that alone exceeds the budget displaces all others."""

    def __init__(self, budget: int, size_of: Callable[[Any], int] = lambda _: 1) -> None:
        self.budget, self._size_of = budget, size_of
        self.clear()

    def clear(self) -> None:
        self._entries = LRUCache[Hashable, Any](self.budget, lambda value: min(self._size_of(value), self.budget))
        self._lock = threading.RLock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the cached value, or cache `make()`. Other threads are not held up while it runs."""
        if (value := self.find(key)) is None:
            value = make()
            with self._lock:
                self._entries[key] = value
        return value

    def find(self, key: Hashable) -> Any:
        """Return the cached value, or None."""
        with self._lock:
            try:
                return self._entries[key]
            except KeyError:
                return None

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._entries.pop(key, None)

    @property
    def used(self) -> float:
        return self._entries.currsize

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def __len__(self) -> int:
        return len(self._entries)


class ByteCache(SharedCache):
    """A cache of arrays with a budget in bytes. It makes them read-only, since all readers get the same array."""

    def __init__(self, budget: int) -> None:
        super().__init__(budget, _size)

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        array = super().get(key, make)
        array.flags.writeable = False
        return array


def _size(array: Array) -> int:
    # Text and encoded images are objects, which `nbytes` counts as pointers.
    items = array.flat if array.dtype.kind == "O" else ()
    objects = sum(len(item) if isinstance(item, str | bytes) else getattr(item, "nbytes", 0) for item in items)
    return array.nbytes + objects + _ENTRY_BYTES


CACHE = ByteCache(CACHE_BYTES)
if hasattr(os, "register_at_fork"):  # another thread may hold the lock when a DataLoader forks
    os.register_at_fork(after_in_child=CACHE.clear)


class BlockColumn(PartedColumn):
    """A column that is decoded a block at a time, through the cache.

    A random batch reads from nearly every block. The blocks are then joined, so that later batches take one gather.
    """

    def __init__(self, offsets: Indices, row_shape: tuple[int, ...], dtype: Any) -> None:
        super().__init__(offsets, row_shape, dtype)
        self._key = os.urandom(16)
        self._whole_key = (self._key, 0 if len(offsets) == 2 else None)

    @abstractmethod
    def decode(self, block: int) -> Array:
        """Decode all rows of one block. Bytes that cannot be decoded raise an InspectorError."""

    def part(self, number: int) -> Column:
        if (whole := CACHE.find(self._whole_key)) is not None:
            return ArrayColumn(whole[self.offsets[number] : self.offsets[number + 1]])
        return ArrayColumn(CACHE.get((self._key, number), lambda: self.decode(number)))

    def take(self, rows: Indices) -> Array:
        whole = CACHE.find(self._whole_key)
        if whole is None and self._should_join(rows):
            whole = CACHE.get(self._whole_key, self._joined)
        return super().take(rows) if whole is None else take_rows(whole, rows).astype(self.dtype, copy=False)

    def copy_from_array(self, copy: Callable[[Array], Array], n_rows: int) -> Array | None:
        whole = CACHE.find(self._whole_key)
        return None if whole is None else copy(whole)

    def _should_join(self, rows: Indices) -> bool:
        n_blocks = len(self.offsets) - 1
        if n_blocks < 2 or self.nbytes > _JOINED_BYTES or self.dtype.hasobject:
            return False
        return bool(np.count_nonzero(np.bincount(run_of(self.offsets, rows))) >= _JOINED_SHARE * n_blocks)

    def _joined(self) -> Array:
        whole = np.empty(self.shape, self.dtype)
        for number in range(len(self.offsets) - 1):
            block = CACHE.find((self._key, number))
            whole[self.offsets[number] : self.offsets[number + 1]] = self.decode(number) if block is None else block
            CACHE.drop((self._key, number))
        return whole
