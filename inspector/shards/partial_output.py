"""`OUT.partial`: the folder in which a conversion gathers its shards, and from which a later run resumes."""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from inspector.core.version import __version__
from inspector.exports.destination import WriteError, check_destination, move_into_place

# Not `part` or `shard`, which tell a reader that an episode may run on into the next file.
_SHARD = re.compile(r"data-\d{5,}\.\w+")
_RECEIPTS = ".receipts"
_SCRATCH = ".data-{}.partial"
_OPEN = "open"  # marks a live scratch folder, as opposed to one that a late worker has recreated


def shard_name(number: int, suffix: str) -> str:
    return f"data-{number:05}{suffix}"


def check_folder(path: Path, sources: Sequence[str], overwrite: bool) -> Path:
    """Resolve the output path, and raise unless both it and its `.partial` folder may be written."""
    target = Path(os.path.realpath(path))
    if target.is_dir() and any(target.iterdir()):
        _require_only_shards(target, path)
        check_destination(next(target.iterdir()), sources, overwrite=True)
        if not overwrite:
            raise WriteError(f"{path} exists already. Choose another name, or set `overwrite` to replace it.")
    else:
        check_destination(path, sources, overwrite)
    partial = partial_of(target)
    if partial.exists():
        _require_only_shards(partial, partial)
    for source in sources:
        if {target, partial} & {(real := Path(os.path.realpath(Path(source).expanduser()))), *real.parents}:
            raise WriteError(f"Writing {path} would change the source {source}. Choose a path outside it.")
    return target


def partial_of(target: Path) -> Path:
    return target.with_name(f"{target.name}.partial")


@dataclass(frozen=True)
class Scratch:
    """One run's own folder inside `OUT.partial`. Workers write there, and then move each file out.

    Dask cannot stop a task that is running. Once this folder is gone, such a task can no longer deliver its file.
    """

    folder: Path

    def deliver(self, name: str, target: Path) -> None:
        """Move the finished file `name` to `target`, unless the run has ended."""
        with self.as_write_error():
            (self.folder / _OPEN).stat()
            (self.folder / name).replace(target)

    @contextmanager
    def as_write_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WriteError(
                f"{self.folder.parent} could not be written: {error.strerror}. Check that its disk has space, and "
                "that every worker reaches it by this path."
            ) from error


@contextmanager
def claimed(partial: Path) -> Iterator[Scratch]:
    """Create or reuse the `.partial` folder, under a lock that the system releases even if this process is killed."""
    partial.mkdir(exist_ok=True)
    with _locked(partial):
        (partial / _RECEIPTS).mkdir(exist_ok=True)
        _remove_scratch(partial)  # that of a killed run, whose workers may still be writing
        (folder := partial / _SCRATCH.format(secrets.token_hex(8))).mkdir()
        (folder / _OPEN).touch()
        try:
            yield Scratch(folder)
        except BaseException as error:
            _remove_scratch(partial)
            if isinstance(error, Exception) and not any(partial.glob("data-*")):  # there is nothing to resume from
                shutil.rmtree(partial, ignore_errors=True)
            raise


def publish(partial: Path, target: Path, shards: Collection[str]) -> None:
    """Remove everything but these shards from the `.partial` folder, and rename it to `target`."""
    for entry in list(partial.iterdir()):
        if entry.is_dir():
            shutil.rmtree(entry)
        elif entry.name not in shards:
            entry.unlink()
    with TemporaryDirectory(prefix=".replaced.", dir=target.parent) as aside:
        move_into_place(partial, target, Path(aside, target.name))


class Receipt:
    """The small result of one task, stored under a hash of its inputs, so that a later run can skip the task."""

    def __init__(self, scratch: Scratch, *inputs: object) -> None:
        key = hashlib.sha256(ascii((__version__, inputs)).encode()).hexdigest()
        self.scratch, self.path = scratch, scratch.folder.parent / _RECEIPTS / f"{key}.json"

    def read(self) -> Any:
        """Read the result, or None if there is none or it is damaged."""
        try:
            return json.loads(self.path.read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, result: Any) -> None:
        with self.scratch.as_write_error():
            (self.scratch.folder / self.path.name).write_text(json.dumps(result))
        self.scratch.deliver(self.path.name, self.path)


def _remove_scratch(partial: Path) -> None:
    for folder in list(partial.glob(_SCRATCH.format("*"))):
        # A rename ends all deliveries at once, whereas removing the files takes a while.
        with suppress(OSError):
            folder = folder.rename(partial / _SCRATCH.format(secrets.token_hex(8)))
        shutil.rmtree(folder, ignore_errors=True)


def _require_only_shards(folder: Path, name: Path) -> None:
    def is_ours(entry: Path) -> bool:
        is_scratch = entry.name == _RECEIPTS or (entry.name.startswith(".data-") and entry.suffix == ".partial")
        return is_scratch or (entry.is_file() and (entry.name == ".DS_Store" or bool(_SHARD.fullmatch(entry.name))))

    if not folder.is_dir() or not all(map(is_ours, folder.iterdir())):
        raise WriteError(f"{name} holds other things than converted shards. Give the output a name of its own.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder.with_name(f".{folder.name}.lock"))  # beside the folder, which is renamed while it is held
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise WriteError(f"Another conversion is writing {folder}. Wait for it, or stop it.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # on Windows it is open, and filelock deletes it on release
            Path(lock.lock_file).unlink()
        lock.release()
