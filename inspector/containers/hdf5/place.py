"""The address of an object in an HDF5 file. Unlike an h5py handle, an address can be pickled and outlives the file."""

import io
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import h5py

from inspector.containers.files import DiskFile, wrap_errors
from inspector.containers.handles import HANDLES

_BUFFER_BYTES = 64  # HDF5 jumps about and asks for what it needs, so reading ahead is wasted
# HDF5 caches one chunk, since we cache decoded blocks. A chunk larger than this is read a row at a time.
_CHUNK_BYTES = 2**26
_OPEN_GROUPS = 16


class Place(NamedTuple):
    file: DiskFile
    path: bytes  # through hard links only, so that opening it cannot reach another file

    @property
    def name(self) -> str:
        return f"{self.path.decode(errors='replace')} in {self.file.name}"

    def child(self, name: bytes) -> "Place":
        return Place(self.file, self.path.rstrip(b"/") + b"/" + name)

    def root(self) -> Any:
        return self._handle().root

    def open(self) -> Any:
        groups = self._handle().groups
        if (found := groups.get(self.path)) is None:
            parent, _, name = self.path.rpartition(b"/")
            holder = groups.get(parent or b"/")
            found = h5py.h5o.open(self.root(), self.path) if holder is None else h5py.h5o.open(holder, name)
            if type(found) is h5py.h5g.GroupID:
                if len(groups) >= _OPEN_GROUPS:
                    groups.clear()
                groups[self.path] = found
        return found

    def wrap_errors(self) -> AbstractContextManager[None]:
        return wrap_errors(self.file, "an HDF5 file")

    def _handle(self) -> "_Handle":
        return HANDLES.get((self.file.key, "hdf5"), lambda: _Handle(self.file))


class _Stream(io.BufferedReader):
    def __del__(self) -> None:
        self.close()  # HDF5 drops the stream without closing it, which would raise a ResourceWarning


class _Handle:
    def __init__(self, file: DiskFile) -> None:
        # HDF5's own driver would lock the file, and share stale state with other handles in this process. Given a
        # Python stream it does neither, and the user's own code can still open the file for writing.
        stream = file.open() if file.in_memory else _Stream(file.open().detach(), _BUFFER_BYTES)  # type: ignore[attr-defined]
        self.root = h5py.File(stream, "r", rdcc_nbytes=_CHUNK_BYTES, rdcc_nslots=1).id
        self.groups: dict[bytes, Any] = {}  # recently opened groups, whose members are likely to be read next
