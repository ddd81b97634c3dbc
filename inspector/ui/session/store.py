"""Results that all browser sessions share. Each is computed once, and the least recently used go first."""

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import plotly.graph_objects as go

from inspector.core.cache import SharedCache
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.progress import Reporter, reporting

T = TypeVar("T")

_RELAY_SECONDS = 0.2
_FIGURE_BYTES = 2**20  # a figure holds bins or a slice, and walking it would take longer than drawing it
_WEIGHED_ITEMS, _WEIGHED_DEPTH = 64, 5  # results are a few arrays in shallow containers


@dataclass
class _Job:
    lock: threading.Lock = field(default_factory=threading.Lock)
    progress: tuple[str, int, int] = ("", 0, 0)


class Store:
    """A cache of results with a limit on their number and on their bytes."""

    def __init__(self, max_entries: int, max_bytes: int = 2**60) -> None:
        self._results = SharedCache(max_bytes, lambda value: max(weigh(value), max_bytes // max_entries))
        self._jobs = WeakValueDictionary[Hashable, _Job]()  # a job lasts while someone runs it or waits for it
        self._lock = threading.Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._results

    def get(self, key: Hashable, make: Callable[[], T], report: Reporter) -> T:
        """Return the stored result, or store `make()`. A second caller waits, and sees the progress of the first."""
        with self._lock:
            job = self._jobs.setdefault(key, _Job())

        def relay(label: str, done: int, total: int) -> None:
            job.progress = (label, done, total)
            report(label, done, total)

        while not job.lock.acquire(timeout=_RELAY_SECONDS):
            report(*job.progress)
        try:
            with reporting(relay):
                return self._results.get(key, make)
        finally:
            job.lock.release()


def unreported(label: str, done: int, total: int) -> None:
    """Ignore the progress of work that nobody watches."""


def weigh(value: Any, depth: int = _WEIGHED_DEPTH) -> int:
    """Estimate the bytes that a result adds to those of its dataset."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, go.Figure):
        return _FIGURE_BYTES
    if isinstance(value, Dataset):  # a view: its tables of episodes, and after a repair an index of rows
        return 64 * value.n_episodes + (8 * value.n_steps if value.history else 0)
    if depth == 0 or isinstance(value, Column):
        return 0
    if hasattr(value, "memory_usage"):  # a DataFrame
        return int(np.sum(value.memory_usage()))
    parts = value.values() if isinstance(value, Mapping) else value
    if not isinstance(value, Mapping | list | tuple):
        parts = getattr(value, "__dict__", {}).values()
    sizes = [weigh(part, depth - 1) for part in islice(parts, _WEIGHED_ITEMS)]
    return sum(sizes) * len(parts) // max(1, len(sizes))
