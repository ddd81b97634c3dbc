"""From the text that names a source to what is opened. Every source passes here, whether typed or in a link.

The text is `sample:NAME`, `upload:ID/NAME`, `memory:NAME`, a URL or a path.
"""

import ipaddress
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import streamlit as st

from inspector.containers.paths import confined_to, is_inside
from inspector.containers.urls import is_url, url_name
from inspector.core.errors import InspectorError, ReadError
from inspector.ui.session import uploads
from inspector.ui.session.state import session
from inspector.ui.settings import MEMORY, SAMPLE, SAMPLE_FOLDER, SAMPLES, SETTINGS, UPLOAD

# Of a larger folder, a changed file is still noticed when it is read.
_WATCHED_FILES = 1000
_PRIVATE = "That folder holds uploads, which stay private to their browser sessions."


class UnavailableError(InspectorError):
    """This server, or this browser session, has no such source to offer."""


class UnapprovedError(InspectorError):
    """A URL came in a link, and the user has not yet agreed to contact its host."""

    def __init__(self, url: str) -> None:
        super().__init__(f"This link asks to download {url_name(url)}. Nothing is fetched until you agree.")
        self.url = url


@dataclass(frozen=True)
class Target:
    source: Any  # what `load` takes
    stamp: Hashable  # differs once the content does
    root: Path | None = None  # links inside the source must stay under this
    files: tuple[Path, ...] = ()  # what was uploaded. If there are several, `source` is their folder


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_private() -> bool:
    """Tell whether only this machine reaches the server: it listens on loopback, and admits no proxy's host name."""
    return all(map(is_loopback, [st.get_option("server.address"), *st.get_option("server.allowedHosts")]))


def confined() -> bool:
    """Tell whether visitors may be strangers, who get only uploads, the samples and what is under the root."""
    return SETTINGS.root is not None or not is_private()


def is_remote(source: str) -> bool:
    return is_url(source) or source.replace("\\", "/").startswith("//")  # Windows opens //host/share over the network


def is_path(source: str) -> bool:
    return not source.startswith((SAMPLE, UPLOAD, MEMORY)) and not is_url(source)


def resolve(source: str) -> Target:
    """Find what a source's text names. Raises an InspectorError if this visitor may not open it."""
    if source.startswith(SAMPLE):
        if source.removeprefix(SAMPLE) not in SAMPLES:
            raise UnavailableError(f"There is no sample {source.removeprefix(SAMPLE)!r}.")
        return _on_disk(SAMPLE_FOLDER / source.removeprefix(SAMPLE))
    if source.startswith(UPLOAD):
        if (saved := session().uploads.find(source)) is None:
            raise UnavailableError(
                f"{short_name(source)} was an upload, which stays private to its browser and ends once its tab is "
                "closed. Upload it again, or open it by its path to get a link that lasts."
            )
        return replace(_on_disk(saved.path), files=tuple(saved.folder / name for name in saved.names))
    if source.startswith(MEMORY):
        if source not in SETTINGS.objects:
            raise UnavailableError("That data was in the memory of a program that has ended. Show it again.")
        return Target(SETTINGS.objects[source], source)
    if confined() and source not in SETTINGS.sources:
        if is_inside(uploads.upload_area(), Path(os.path.realpath(path := allowed_path(source)))):
            raise UnavailableError(_PRIVATE)
        return _on_disk(path, SETTINGS.root)
    if is_remote(source):
        if source not in SETTINGS.sources and source not in session().approved_urls:
            raise UnapprovedError(source)
        return Target(source, source)
    if source in SETTINGS.sources:
        return _on_disk(Path(source), SETTINGS.root if is_inside(Path(source), SETTINGS.root) else None)
    return _on_disk(allowed_path(source))


def allowed_path(text: str) -> Path:
    """Check a path that a visitor typed. A refusal does not tell whether it exists."""
    if "\0" in text:
        raise ReadError(f"{text!r} is not a path. Check it for stray characters.")
    if not confined():
        path = Path(os.path.expanduser(text))  # noqa: PTH111 - Path.expanduser raises for an unknown user
    elif SETTINGS.root is None:
        raise UnavailableError(
            "This server opens only uploads and the samples. To serve a folder, start it with --root."
        )
    else:
        path = SETTINGS.root / text
        if is_remote(text) or not is_inside(path, SETTINGS.root):
            raise UnavailableError("This server opens only uploads, the samples and what lies in the folder it serves.")
    if is_inside(path, uploads.upload_area()):
        raise UnavailableError(_PRIVATE)
    return path


def confinement(targets: Sequence[Target]) -> AbstractContextManager[None]:
    root = next((target.root for target in targets if target.root), None)
    return nullcontext() if root is None else confined_to(root)


def short_name(source: str) -> str:
    if source.startswith(UPLOAD):
        return source.removeprefix(UPLOAD).split("/", 1)[-1]
    if source.startswith((SAMPLE, MEMORY)):
        return source.partition(":")[2]
    return Path(url_name(source) if is_url(source) else source).name or source


def _on_disk(path: Path, root: Path | None = None) -> Target:
    return Target(path, (os.path.realpath(path), str(path), *islice(file_versions(path), _WATCHED_FILES)), root)


def file_versions(path: Path) -> Iterator[Hashable]:
    """Yield the size, time and inode of a file, or of everything in a folder."""
    yield _stat(path)
    for folder, folders, files in os.walk(path):
        folders.sort()
        yield _stat(folder)
        yield from (_stat(f"{folder}/{name}") for name in sorted(files))


def _stat(path: Path | str) -> Hashable:
    try:
        found = os.stat(path)  # noqa: PTH116 - making a Path of each file would double the time
    except OSError:  # `load` tells the user why
        return None
    return found.st_size, found.st_mtime_ns, found.st_ino
