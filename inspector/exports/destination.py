"""Atomic writing: an output appears whole or not at all, and never replaces a source or, unasked, another file."""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from inspector.core.errors import InspectorError

_SUFFIX = ".partial"
_NAME_LENGTH = 40  # how much of the output's name goes into the temporary name, whose length is limited


class WriteError(InspectorError):
    """The output cannot be written."""


def check_destination(path: str | os.PathLike[str], sources: Iterable[str], overwrite: bool) -> Path:
    """Resolve the output path, or raise WriteError if it must not be written."""
    if "\0" in str(path):
        raise WriteError("The output's name holds a NUL character. Choose another.")
    if "://" in str(path):
        raise WriteError(f"{path} is a URL. Write to a local file, then upload that.")
    target = Path(os.path.realpath(Path(path).expanduser()))
    with _as_write_error(path):
        if not target.parent.is_dir():
            raise WriteError(f"The folder {Path(path).parent} does not exist. Create it, or choose another path.")
        for source in sources:
            if _touches_source(path, target, Path(source).expanduser()):
                raise WriteError(f"Writing {path} would change the source {source}. Choose a path outside it.")
        if target.is_dir():
            if any(target.iterdir()) and not (target / "data" / "metadata.json").is_file():
                raise WriteError(f"{path} is a folder that holds other files. Give the output a name of its own.")
        elif target.exists() and not target.is_file():
            raise WriteError(f"{path} is a device or a pipe. Write to a plain file.")
        if target.exists() and not overwrite:
            raise WriteError(f"{path} exists already. Choose another name, or set `overwrite` to replace it.")
    return target


@contextmanager
def staged(path: str | os.PathLike[str], sources: Iterable[str], overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and rename it to `path` if the block succeeds.

    The caller may put scratch files beside the temporary path.
    """
    sources = tuple(sources)
    target = check_destination(path, sources, overwrite)
    prefix = f".{target.name[:_NAME_LENGTH]}."
    _remove_abandoned(target.parent, prefix)
    with (
        _as_write_error(path),
        TemporaryDirectory(_SUFFIX, prefix, target.parent, ignore_cleanup_errors=True) as name,
        _locked(Path(name)),
    ):
        temporary = Path(name, "new", target.name)
        temporary.parent.mkdir()
        yield temporary
        _sync(temporary)
        check_destination(path, sources, overwrite)  # another program may have created the path meanwhile
        move_into_place(temporary, target, Path(name, "old"))


def target_of(temporary: Path) -> Path:
    """Return the path that a path from `staged` will be renamed to."""
    return temporary.parents[2] / temporary.name


def files_of(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def _touches_source(path: str | os.PathLike[str], target: Path, source: Path) -> bool:
    """Tell whether the output is the source, is inside the source, or contains the source."""
    # For a source inside an archive, such as data.zip/a.npz, only the archive exists on disk.
    on_disk = next((p for p in (source, *source.parents) if os.path.exists(p)), None)  # noqa: PTH110
    if on_disk is None or (on_disk != source and on_disk.is_dir()):
        return False
    places = {target, *target.parents, *Path(os.path.abspath(path)).parents}  # noqa: PTH100
    return any(p.exists() and p.samefile(on_disk) for p in places) or on_disk.resolve().is_relative_to(target)


def move_into_place(temporary: Path, target: Path, aside: Path) -> None:
    if target.is_dir() and not temporary.is_dir():
        raise WriteError(f"{target} is a folder. Name a file to write.")
    if not (temporary.is_dir() and target.exists()):
        temporary.replace(target)
        return
    target.rename(aside)  # renaming a folder cannot overwrite, so move the old output away first
    try:
        temporary.rename(target)
    except BaseException:
        aside.rename(target)
        raise


def _sync(path: Path) -> None:
    """Sync the files to disk before the rename. A full disk may show only now, and a power cut must not empty them."""
    for file in files_of(path):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())


@contextmanager
def _as_write_error(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise WriteError(
            f"{path} could not be written: {cause}. Nothing was changed. Free some space, or choose another path."
        ) from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock a temporary folder while it is in use. The system releases the lock even if this process is killed."""
    with FileLock(folder / "lock"):
        (folder / "claimed").touch()  # only once this file exists does a free lock mean "abandoned"
        yield


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Remove the temporary folders that killed exports to the same name left behind."""
    for path in folder.glob(f"{glob.escape(prefix)}*{_SUFFIX}/claimed"):
        with suppress(OSError), FileLock(path.with_name("lock"), blocking=False):
            shutil.rmtree(path.parent)
