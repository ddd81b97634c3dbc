"""Checksum a column while it is written, so that verifying the export need not decode the source again."""

import zlib

import numpy as np

from inspector.core.column import Column
from inspector.core.indices import Array, Indices


class Checksummed(Column):
    """A numeric column that keeps a running CRC-32 of its rows, as long as they are read in order from row 0."""

    def __init__(self, base: Column) -> None:
        super().__init__(base.shape, base.dtype)
        self.base = base
        self._progress = 0, 0  # (rows read, their checksum): one tuple, so that threads update both at once

    def read(self, start: int, stop: int) -> Array:
        rows, (count, checksum) = self.base.read(start, stop), self._progress
        if start <= count < stop:
            self._progress = stop, update_checksum(checksum, rows[count - start :])
        return rows

    def take(self, rows: Indices) -> Array:
        return self.base.take(rows)

    def matches(self, checksum: int) -> bool:
        """Tell whether every row has been read and the rows have this checksum."""
        return self._progress == (len(self), checksum)


def update_checksum(checksum: int, rows: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data, checksum)
