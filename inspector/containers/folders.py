"""Folders, on disk or inside an archive, as trees whose files are opened when they are asked for."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

from inspector.containers.files import DiskFile, File
from inspector.containers.handles import MAX_HANDLES
from inspector.containers.limits import require_depth, require_entries
from inspector.containers.paths import require_inside, safe_parts
from inspector.containers.tree import Lazy, Node, Tree
from inspector.core.errors import ReadError

T = TypeVar("T")
Opener: TypeAlias = Callable[["File | Folder"], Node]

_HELD_FILE_BYTES, _HELD_TOTAL_BYTES = 2**18, 2**28
_DIGITS = re.compile(r"([0-9]{1,100})")
_JUNK = {"__MACOSX", "__pycache__", "_SUCCESS", "Thumbs.db", "desktop.ini"}
_ZARR_METADATA = {".zarray", ".zattrs", ".zgroup", ".zmetadata"}


class Folder(Tree):
    """A tree of files and subfolders. `folder[name]` parses an entry, and `folder.file(name)` gives its bytes."""

    def __init__(
        self,
        name: str,
        files: Mapping[str, Callable[[], File]],
        folders: Mapping[str, Callable[[], "Folder"]],
        opener: Opener,
    ) -> None:
        require_entries(len(files) + len(folders), name)
        self.name, self.opener, self._files, self._folders = name, opener, files, folders
        entries: dict[str, Callable[[], File | Folder]] = {**files, **folders}
        names = sorted((entry for entry in entries if not is_junk(entry)), key=natural_key)
        super().__init__({entry: Lazy(partial(_open, opener, entries[entry])) for entry in names}, "folder")

    def is_file(self, name: str) -> bool:
        return name in self._files

    def has(self, relative: str) -> bool:
        folder = self
        *parents, last = safe_parts(relative, self.name) or [""]
        for part in parents:
            if part not in folder._folders:
                return False
            folder = folder._subfolder(part)
        return last in folder._files or last in folder._folders

    def folder(self, relative: str) -> "Folder":
        folder = self
        for part in safe_parts(relative, self.name):
            folder = folder._subfolder(part)
        return folder

    def file(self, relative: str) -> File:
        folder, name = self._holder(relative)
        if name not in folder._files:
            raise folder._missing(name)
        return folder._files[name]()

    def node(self, relative: str) -> Any:
        folder, name = self._holder(relative)
        if name not in folder:
            raise folder._missing(name)
        return folder[name]

    def walk(self) -> Iterator[tuple[str, File]]:
        """Yield the relative path and File of every file in this folder and its subfolders."""
        for name in self:
            if name in self._files:
                yield name, self._files[name]()
            else:
                yield from ((f"{name}/{path}", file) for path, file in self._subfolder(name).walk())

    def _holder(self, relative: str) -> tuple["Folder", str]:
        *parents, last = safe_parts(relative, self.name) or [""]
        return self.folder("/".join(parents)), last

    def _subfolder(self, name: str) -> "Folder":
        if name not in self._folders:
            raise self._missing(name)
        return self._folders[name]()

    def _missing(self, name: str) -> ReadError:
        return ReadError(f"{self.name} has no {name!r}, which the dataset needs. Copy the whole folder again.")


def disk_folder(
    path: Path, name: str, opener: Opener, root: Path | None, above: tuple[str, ...] = (), n_alike: int = 1
) -> Folder:
    """List a folder on disk.

    `above` holds the real paths of the folders that lead here, to which a symbolic link may lead back. `n_alike`
    estimates how many folders like this one the source has.
    """
    require_inside(path, root)
    require_depth(len(above), name)
    above = (*above, os.path.realpath(path))
    file_paths, folder_paths = {}, {}
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
                    file_paths[entry.name] = entry.path
                elif not (entry.is_symlink() and os.path.realpath(entry) in above):
                    folder_paths[entry.name] = Path(entry)
    except OSError as error:
        raise ReadError(f"{name} cannot be listed: {error.strerror}. Check the path and who may read it.") from error
    prefix, holds = f"{name.rstrip('/')}/", Once(partial(_should_hold, list(file_paths.values()), n_alike))
    files = {key: partial(_disk_file, own, prefix + key, root, holds) for key, own in file_paths.items()}
    folders = {
        key: Once(partial(disk_folder, own, prefix + key, opener, root, above, n_alike * len(folder_paths)))
        for key, own in folder_paths.items()
    }
    return Folder(name, files, folders, opener)


def _disk_file(path: str, name: str, root: Path | None, holds: Callable[[], bool]) -> File:
    file = DiskFile(path, name, root)
    file.in_memory = file.size <= _HELD_FILE_BYTES and holds()
    return file


def _should_hold(paths: Collection[str], n_alike: int) -> bool:
    """Tell whether the files are too many to stay open, and the small ones among them fit in memory together."""
    if len(paths) * n_alike <= MAX_HANDLES:
        return False
    room = _HELD_TOTAL_BYTES / n_alike
    for path in paths:
        with suppress(OSError):  # opening that file reports it
            size = os.stat(path).st_size  # noqa: PTH116
            if size <= _HELD_FILE_BYTES and (room := room - size) < 0:
                return False
    return True


class Once(Generic[T]):
    """A call whose result is remembered, so that a subfolder is listed, or a file downloaded, only once."""

    def __init__(self, make: Callable[[], T]) -> None:
        self.make = make
        self.made: T | None = None

    def __call__(self) -> T:
        if self.made is None:
            self.made = self.make()
        return self.made


def is_junk(name: str) -> bool:
    """Tell whether this is a file that an operating system or a writer leaves beside the data."""
    hidden = name.startswith((".", "~$")) and name not in _ZARR_METADATA
    return hidden or name in _JUNK or name.endswith(".crc")


def natural_key(name: str) -> tuple[list[Any], str]:
    """Make a sort key that puts `episode_9` before `episode_10`."""
    parts: list[Any] = _DIGITS.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def _open(opener: Opener, entry: Callable[[], "File | Folder"]) -> Node:
    return opener(entry())
