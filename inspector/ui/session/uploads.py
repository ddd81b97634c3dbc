"""Uploaded files, in temporary folders that only the uploading browser can open."""

import os
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import Protocol
from weakref import WeakValueDictionary

from inspector.containers.folders import natural_key
from inspector.containers.paths import safe_parts
from inspector.core.errors import ReadError
from inspector.ui.settings import UPLOAD


class Upload(Protocol):
    name: str  # chosen by the browser; for a folder's files, a relative path

    def getbuffer(self) -> memoryview: ...


@cache
def _all_uploads() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="rl-inspect-", ignore_cleanup_errors=True)


def upload_area() -> Path:
    """Give the folder above every session's uploads. No path that a visitor types may lead there."""
    return Path(_all_uploads().name).resolve()


@dataclass(eq=False)
class SavedUpload:
    """One file, one folder, or several files that were uploaded together."""

    temporary: "tempfile.TemporaryDirectory[str]"  # removes itself once nothing refers to it, and at exit
    folder: Path  # holds what was uploaded
    names: list[str]  # of the files or the folder in it
    prefix: str  # such as "2/", where another open upload has one of these names

    @property
    def path(self) -> Path:
        return self.folder if self.names[1:] else self.folder / self.names[0]

    @property
    def shown_names(self) -> list[str]:
        return [self.prefix + name for name in self.names]


# By browser and source. A reload starts a new session, but Streamlit keeps the old one, and so its uploads, a while.
_SAVED = WeakValueDictionary[tuple[str, str], SavedUpload]()


class Uploads:
    """The uploads that one session has open."""

    def __init__(self, browser: str = "") -> None:
        self.browser = browser
        self._held: dict[str, SavedUpload] = {}

    def save(self, files: Sequence[Upload], keep: Collection[str] = (), beside: Collection[str] = ()) -> str:
        """Write one upload, and return the text that names it as a source.

        Args:
            files: What the browser sent.
            keep: The sources that are still needed. This session's other uploads are deleted.
            beside: The sources that will be open together with this one, and so must have other names.
        """
        temporary = tempfile.TemporaryDirectory(prefix="", dir=upload_area(), ignore_cleanup_errors=True)
        paths = [_relative(file.name) for file in files]
        names = sorted({path.parts[0] for path in paths}, key=natural_key)
        folder = Path(temporary.name, f"{len(files)}_files" if names[1:] else "")
        for file, path in zip(files, paths, strict=True):
            try:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with (folder / path).open("xb") as out:
                    out.write(file.getbuffer())
            except OSError as error:
                raise ReadError(f"{path} could not be stored: {error.strerror}. Open it by its path.") from error
        taken = {name for source in beside if (other := self.find(source)) for name in other.shown_names}
        prefixes = (f"{number}/" if number > 1 else "" for number in count(1))
        prefix = next(prefix for prefix in prefixes if taken.isdisjoint(prefix + name for name in names))
        saved = SavedUpload(temporary, folder, names, prefix)
        source = f"{UPLOAD}{Path(temporary.name).name}/{prefix}{saved.path.name}"
        self._held = {other: held for other, held in self._held.items() if other in keep}
        self._held[source] = _SAVED[self.browser, source] = saved
        return source

    def find(self, source: str) -> SavedUpload | None:
        """Find an upload of this browser, and keep it for as long as this session lasts."""
        if saved := _SAVED.get((self.browser, source)):
            self._held[source] = saved
        return saved

    def path(self, source: str) -> Path:
        return self._held[source].path

    def without_folders(self, text: str) -> str:
        """Replace the temporary path of each upload in the text by the name that the user knows."""
        for saved in self._held.values():
            for folder in (saved.folder, saved.temporary.name):
                text = text.replace(f"{folder}{os.sep}", saved.prefix)
        return text


def _relative(name: str) -> Path:
    return Path(*safe_parts(name, "The upload") or ["upload"])
