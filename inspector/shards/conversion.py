"""A dataset of many shards to a folder of files, each of which is an ordinary export."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, OptionError, ReadError
from inspector.exports.catalog import FORMATS, format_of
from inspector.exports.export import write_plan
from inspector.exports.in_memory import build_table
from inspector.exports.notes import Notes, source_notes
from inspector.exports.plan import Plan, plan_export, plan_table, valid_text
from inspector.exports.stored_columns import inconsistent_columns, set_inconsistent_columns
from inspector.exports.tables.table import Chunk, Table
from inspector.shards.collection import UNREADABLE, Group, Sharded, Unreadable
from inspector.shards.partial_output import Receipt, Scratch, check_folder, claimed, partial_of, publish, shard_name

R = TypeVar("R")

DEFAULT_FORMAT = "parquet"
MAX_MIRRORED = 1000  # up to here each shard gives one file; beyond, small ones share a file
# Other tables depend on the whole dataset: on its longest episode, its statistics or its set of actions.
TABLES = ("steps", "episodes", "transitions")


@dataclass(frozen=True)
class Target:
    """The format and the table to write, checked to be writable shard by shard."""

    format: str
    table: str
    options: Mapping[str, Any]
    verify: bool

    @classmethod
    def of(cls, path: Path, format: str | None, table: str, options: Mapping[str, Any], verify: bool) -> "Target":
        format = format_of(path, format or (None if path.suffix else DEFAULT_FORMAT))
        needs_whole = [] if table in TABLES else [f"The {table} table"]
        needs_whole += ["A Minari dataset"] if format == "minari" else []
        needs_whole += [f"`{name}`" for name in options if name.endswith("_scaler")]
        if needs_whole:
            raise OptionError(
                f"{needs_whole[0]} depends on all episodes at once, so it cannot be written shard by shard. "
                "Leave out `jobs` and `scheduler`."
            )
        return cls(format, table, options, verify)


class Converted(NamedTuple):
    n_files: int
    n_resumed: int  # of those, how many an earlier run had written
    size: int
    verified: bool
    notes: Notes


@dataclass(frozen=True)
class _Job:
    group: Group
    first_episode: int
    path: Path
    target: Target
    evidence: tuple[str, ...]
    history: tuple[str, ...]
    scratch: Scratch = field(repr=False)  # differs in each run, so it stays out of the repr that keys receipts


class _Written(NamedTuple):
    version: list[int]  # the file's size and time, which tell that it is still the one that was written
    verified: bool
    notes: list[tuple[str, ...]]  # the fields of a Notes, in a form that a receipt can hold
    resumed: bool = True


def convert_shards(sharded: Sharded, folder: Path, target: Target, overwrite: bool) -> Converted:
    """Write a file for each shard. `folder` appears only if every shard was read and written."""
    _require_all_read(sharded, folder)
    groups = sharded.groups(together=len(sharded.shards) > MAX_MIRRORED)
    work, suffix = partial_of(folder), FORMATS[target.format].suffixes[0]
    with claimed(work) as scratch:
        kept: set[str] = set()
        if target.table == "steps" and not FORMATS[target.format].library and sharded.whole.stored.present():
            found = sharded.workers.map(partial(_evidence_of, scratch), groups, "Reading shards")
            kept = kept.union(*_results(sharded, groups, found, folder))
        # Opening the folder puts its files' histories end to end, so only the first has one.
        history, stored = {0: sharded.whole.history}, tuple(sorted(kept))
        jobs = [
            _Job(g, g.episodes.start, work / shard_name(n, suffix), target, stored, history.get(n, ()), scratch)
            for n, g in enumerate(groups)
        ]
        written = _results(sharded, groups, sharded.workers.map(_write, jobs, "Writing shards"), folder)
        names = [job.path.name for job in jobs]
        check_folder(folder, (), overwrite)  # something may have taken the name meanwhile
        publish(work, folder, set(names))
    # Only the whole knows what was dropped when the shards were merged.
    source = source_notes(sharded.whole)
    own = (
        tuple(_merged_notes([[note for note in one.notes[kind] if note not in known] for one in written], names))
        for kind, known in enumerate(astuple(source))
    )
    return Converted(
        len(written),
        sum(one.resumed for one in written),
        sum(one.version[0] for one in written),
        all(one.verified for one in written),
        source + Notes(*own),
    )


def _results(sharded: Sharded, groups: Sequence[Group], results: Sequence[R | InspectorError], folder: Path) -> list[R]:
    """Return the workers' results, or raise if any group failed."""
    for group, result in zip(groups, results, strict=True):
        if isinstance(result, UNREADABLE):
            sharded.unreadable.append(Unreadable.of(group, result))
        elif isinstance(result, InspectorError):
            raise result
    _require_all_read(sharded, folder)
    return [result for result in results if not isinstance(result, InspectorError)]


def _require_all_read(sharded: Sharded, folder: Path) -> None:
    if sharded.unreadable:
        raise ReadError(
            f"{folder.name} was not made, because it would lack what could not be read. Replace or remove those "
            "shards, and run this again."
        )


def _evidence_of(scratch: Scratch, group: Group) -> list[str]:
    """List the stored flags and counters that a group's export must keep, so that all files get the same columns."""
    receipt = Receipt(scratch, group)
    if (names := receipt.read()) is None:
        receipt.write(names := list(inconsistent_columns(group.open())))
    return names


def _write(job: _Job) -> _Written:
    """Write one file, unless a receipt shows that an earlier run wrote it and it is unchanged."""
    receipt = Receipt(job.scratch, job)
    if (earlier := receipt.read()) and job.path.is_file() and _Written(*earlier).version == _version(job.path):
        return _Written(*earlier)
    plan = _plan(replace(job.group.open(), history=job.history), job)
    draft = job.scratch.folder / job.path.name
    done = write_plan(replace(plan, sources=()), draft, overwrite=True, verify=job.target.verify)
    job.scratch.deliver(draft.name, job.path)
    written = _Written(_version(job.path), done.verified, list(astuple(plan.notes)))
    receipt.write(written)
    return written._replace(resumed=False)


def _version(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _plan(ds: Dataset, job: _Job) -> Plan:
    format, name, options = job.target.format, job.target.table, dict(job.target.options)
    if FORMATS[format].library:
        return plan_export(ds, format, name, **options)
    if name == "steps":
        set_inconsistent_columns(ds, job.evidence)
    with valid_text():
        return plan_table(ds, format, name, options, _numbered_from(build_table(ds, name, options), job.first_episode))


def _numbered_from(table: Table, first: int) -> Table:
    """Number episodes from `first`, so that their numbers are unique when the folder is read as one table."""

    def read(start: int, stop: int) -> Chunk:
        chunk = table.read(start, stop)
        return chunk | {"episode": chunk["episode"] + first} if "episode" in chunk else chunk

    return replace(table, read=read)


def _merged_notes(notes: Sequence[Collection[str]], files: Sequence[str]) -> list[str]:
    """Merge the files' notes, listing each kind once. A note with a count names the file that it counted."""
    kinds: dict[str, list[tuple[str, str]]] = {}
    for file, own in zip(files, notes, strict=True):
        for note in own:
            kinds.setdefault(re.sub(r"\d[\d,.]*( \w+)?", "#", note), []).append((file, note))
    gathered = []
    for kind, ((file, note), *others) in kinds.items():
        likewise = f", and likewise in {len(others):,} more" if others else ""
        gathered.append(note if len(files) == 1 or kind == note else f"In {file}{likewise}: {note}")
    return gathered
