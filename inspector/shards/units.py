"""The units of work: what to open on disk. Each holds whole episodes, and is small to send."""

import hashlib
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from inspector.containers.files import DiskFile, File
from inspector.containers.folders import Folder, Once, disk_folder
from inspector.containers.readers import open_file
from inspector.containers.tables import TextOptions
from inspector.containers.urls import is_url
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, SourceChangedError
from inspector.loader.folder_parts import EntryPlan, load_part
from inspector.loader.options import TABLE_OPTIONS, Options


class Shard(ABC):
    """A picklable recipe for opening some episodes. Its repr keys receipts, so it must change if the episodes would."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The shard's name in messages."""

    @abstractmethod
    def open(self) -> Dataset: ...


@dataclass(frozen=True)
class Derived(Shard):
    """A shard that opens another shard and changes the result."""

    base: Shard

    @property
    def label(self) -> str:
        return self.base.label


@dataclass(frozen=True, kw_only=True)
class Unit(Shard):
    """A shard that is read directly from disk or a URL."""

    name: str  # of its source, as the user wrote it
    path: str  # of its source: absolute, because a cluster's workers have another working directory
    options: Options
    stamp: str | None = None  # a hash of the files' state when they were first opened

    def open(self) -> Dataset:
        ds = self.load()
        if self.stamp is not None and self._stamp_now() not in (None, self.stamp):
            raise SourceChangedError(f"{self.label} has changed since this run began. Run it again.")
        return ds

    def stamped(self) -> Self:
        """Record the state of the unit's files. A URL gets a random stamp, so that nothing is resumed from it."""
        return replace(self, stamp=self._stamp_now() or uuid.uuid4().hex)

    @abstractmethod
    def load(self) -> Dataset: ...

    @abstractmethod
    def paths(self) -> list[Path]:
        """List the files and folders that the unit reads."""

    def _stamp_now(self) -> str | None:
        if is_url(self.path):
            return None
        try:
            keys = [file.key for path in self.paths() for file in _files_at(path)]
        except InspectorError:
            return None
        return hashlib.sha256(ascii(keys).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Source(Unit):
    """A whole source."""

    is_part: bool  # one of several
    only: tuple[str, ...] | None = None  # the entries to read, if a folder has unreadable ones

    @property
    def label(self) -> str:
        return self.name

    def load(self) -> Dataset:
        source = self.path if self.only is None else entries_of(self, self.only)
        return load_part([(source, self.name)], self.options, self.is_part)

    def paths(self) -> list[Path]:
        return [Path(self.path)] if self.only is None else [Path(self.path, entry) for entry in self.only]


@dataclass(frozen=True, kw_only=True)
class Member(Unit):
    """A file or a subfolder of a source."""

    entry: str

    @property
    def label(self) -> str:
        return f"{self.name.rstrip('/')}/{self.entry}"

    def paths(self) -> list[Path]:
        return [Path(self.path, self.entry)]


@dataclass(frozen=True, kw_only=True)
class FolderEntry(Member):
    """One of many similar entries of a folder, read as it would be if the whole folder were loaded."""

    plan: EntryPlan

    def load(self) -> Dataset:
        return load_part([(entries_of(self, [self.entry]), self.name)], self.options, True, self.plan)


@dataclass(frozen=True, kw_only=True)
class Series(Unit):
    """Several sources that may be pieces of one recording."""

    sources: tuple[Source, ...]

    @property
    def label(self) -> str:
        return f"{self.name} and {len(self.sources) - 1:,} more"

    def load(self) -> Dataset:
        return load_part([(source.path, source.name) for source in self.sources], self.options, False)

    def paths(self) -> list[Path]:
        return [Path(source.path) for source in self.sources]


@dataclass(frozen=True, kw_only=True)
class RldsShard(Member):
    def load(self) -> Dataset:
        return load_part([(self.paths()[0], self.name)], replace(self.options, key=None), True)

    def paths(self) -> list[Path]:
        shard = Path(self.path, self.entry)
        return [shard, shard.with_name("features.json")]


def entries_of(unit: Unit, entries: Iterable[str], kind: type[Folder] = Folder) -> Folder:
    """Make a Folder of only these entries. Listing a large folder once per entry would take quadratic time."""
    opener = partial(open_file, text_options=TextOptions(**{n: getattr(unit.options, n) for n in TABLE_OPTIONS}))
    files, folders = {}, {}
    for entry in entries:
        path, name = Path(unit.path, entry), f"{unit.name.rstrip('/')}/{entry}"
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where permission is denied
            folders[entry] = Once(partial(disk_folder, path, name, opener, None))
        else:
            files[entry] = partial(DiskFile, path, name)
    return kind(unit.name, files, folders, opener)


def _files_at(path: Path) -> Iterator[File]:
    if os.path.isdir(path):  # noqa: PTH112
        yield from (file for _, file in disk_folder(path, str(path), open_file, None).walk())
    else:
        yield DiskFile(path)
