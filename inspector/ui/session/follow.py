"""Follow a source that a trainer is still writing, through copies in memory that its writes cannot disturb."""

import math
import time
import uuid
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from inspector.containers.limits import size_text
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, LimitError
from inspector.core.nested import leaves, map_leaves
from inspector.ui.session.data import Data, load_sources, new_results
from inspector.ui.session.sources import file_versions, resolve
from inspector.ui.session.view import View

COPY_BYTES = 2 * 2**30
QUIET_SECONDS = 1.0  # a file that has not changed for this long has probably been written whole
_PATIENCE_SECONDS = 10  # a log that is appended to all the time is never quiet


class Follower:
    """The last good copy of some sources, and why a newer one could not be made."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.data: Data | None = None
        self.failure: InspectorError | None = None
        self.copied_at = ""
        self._seen = self._version()  # the files' sizes and times at the last look
        self._tried: Hashable = None  # and at the last attempt to copy them
        self._changed_at = self._current_at = -math.inf  # when they last changed, and last needed no new attempt

    def is_due(self) -> bool:
        """Tell whether the files have changed since the last attempt, and it is time for another."""
        version, now = self._version(), time.monotonic()
        if version != self._seen:
            self._seen, self._changed_at = version, now
        if version == self._tried:
            self._current_at = now
            return False
        return now - self._changed_at >= QUIET_SECONDS or now - self._current_at > _PATIENCE_SECONDS

    def refresh(self) -> None:
        """Make a new copy. If the files cannot be read, or change meanwhile, the last one stays."""
        try:
            ds = _copy_to_memory(load_sources(self.view.sources, self.view.options))
            self.data, self.failure = Data(ds, uuid.uuid4(), self.view, new_results()), None
            self.copied_at = time.strftime("%H:%M:%S")
        except InspectorError as error:
            self.failure = error.with_traceback(None)
        self._tried, self._current_at = self._seen, time.monotonic()

    def _version(self) -> Hashable:
        paths = [resolve(source).source for source in self.view.sources]
        return tuple(version for path in paths if isinstance(path, Path) for version in file_versions(path))


def _copy_to_memory(ds: Dataset) -> Dataset:
    columns: list[Any] = [*ds.named_columns(extras=True).values(), ds.stored.next_observations or {}]
    if (size := sum(leaf.nbytes for column in columns for _, leaf in leaves(column))) > COPY_BYTES:
        raise LimitError(f"Follow keeps a copy of up to {size_text(COPY_BYTES)}, and this data is {size_text(size)}.")

    def copy(column: Column) -> Column:
        return ArrayColumn(np.array(column[:]))

    names = ("observations", "actions", "rewards", "extras", "source_rows", "final_observations")
    copies = {name: map_leaves(copy, value) for name in names if (value := getattr(ds, name)) is not None}
    return replace(ds, stored=ds.stored.mapped(copy), **copies)  # type: ignore[arg-type]
