"""One pickled list, written and read back a batch of items at a time."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from inspector.exports.libraries import LibraryExport
from inspector.exports.read_back import same_array, verification_error

# In protocol 3 a list is a header, opcodes that append items, and STOP, so batches can be concatenated.
_PROTOCOL = 3
_HEADER, _STOP = pickle.dumps([], _PROTOCOL)[:-1], pickle.STOP
# These libraries often run on NumPy 1, which knows only the older name. NumPy 2 reads both.
_NEW_NAME, _OLD_NAME = b"cnumpy._core.multiarray\n", b"cnumpy.core.multiarray\n"


@dataclass(eq=False)
class PickleExport(LibraryExport):
    batches: Callable[[str], Iterator[list[Any]]]  # takes the label of the progress bar
    _sizes: dict[Path, list[int]] = field(default_factory=dict)  # the bytes of each batch, by file

    def write(self, path: Path, manifest: str) -> None:
        """Write the list. The manifest is not stored, because a bare list has no place for it."""
        with path.open("wb") as stream:
            stream.write(_HEADER)
            self._sizes[path] = [stream.write(_append_opcodes(batch)) for batch in self.batches("Writing")]
            stream.write(_STOP)

    def verify(self, path: Path) -> None:
        with path.open("rb") as stream:
            header = stream.read(len(_HEADER))
            for batch, size in zip(self.batches("Reading back"), self._sizes.pop(path), strict=True):
                # These bytes were written a moment ago, in a folder that only this user can reach.
                if not _same(batch, pickle.loads(header + stream.read(size) + _STOP)):
                    raise verification_error(path, "its items differ")
            if stream.read() != _STOP:
                raise verification_error(path, "its end differs")


def _append_opcodes(batch: list[Any]) -> bytes:
    return pickle.dumps(batch, _PROTOCOL)[len(_HEADER) : -len(_STOP)].replace(_NEW_NAME, _OLD_NAME, 1)


def _same(written: list[Any], found: list[Any]) -> bool:
    if len(written) != len(found):
        return False
    if isinstance(written[0], dict):
        pairs = [(a[key], b[key]) for a, b in zip(written, found, strict=True) for key in a]
    else:  # tuples, compared a position at a time
        pairs = list(zip(zip(*written, strict=True), zip(*found, strict=True), strict=True))
    return all(same_array(np.asarray(a), np.asarray(b)) for a, b in pairs)
