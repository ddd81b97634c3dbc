"""Paths that come from a file, an archive or a browser must not lead outside their folder."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from inspector.core.errors import ReadError

_root: ContextVar[Path | None] = ContextVar("root", default=None)
_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:[/\\]|\w+://")


def safe_parts(relative: str, where: str) -> list[str]:
    """Split a relative path that the file `where` names, at either kind of slash. Refuse one that leads outside."""
    parts = [part for part in re.split(r"[/\\]", relative) if part not in ("", ".")]
    has_drive = any(os.path.splitdrive(part)[0] for part in parts)
    if _ABSOLUTE.match(relative) or ".." in parts or "\0" in relative or has_drive:
        raise ReadError(
            f"{where} names the path {relative!r}, which leads outside its folder and is not followed. "
            "Save the dataset with all of its data inside one folder."
        )
    return parts


@contextmanager
def confined_to(root: str | os.PathLike[str]) -> Iterator[None]:
    """Restrict the files opened in this block to `root`. This also covers symbolic links and later lazy reads."""
    token = _root.set(Path(root).resolve())
    try:
        yield
    finally:
        _root.reset(token)


def current_root() -> Path | None:
    return _root.get()


def is_inside(path: Path, root: Path | None) -> bool:
    return root is None or Path(os.path.realpath(path)).is_relative_to(root)


def require_inside(path: Path, root: Path | None) -> None:
    if not is_inside(path, root):
        raise ReadError(f"{path} leads outside the folder that is being served. Choose a file inside that folder.")
