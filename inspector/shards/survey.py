"""The first pass: open every unit once, and merge their outlines as one process would merge the data."""

import hashlib
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from inspector.checks.contradictions import suspicious_row
from inspector.containers.readers import source_name
from inspector.containers.urls import is_url
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.errors import InspectorError, InspectorWarning, LimitError, OptionError, ReadError
from inspector.core.indices import evenly_spaced
from inspector.core.nested import Nested, first_leaf
from inspector.formats.registry import GENERIC
from inspector.loader.action_range import some_are_scaled
from inspector.loader.aliases import family, role_of
from inspector.loader.infer.seams import are_recordings
from inspector.loader.load import load_options as checked_options
from inspector.loader.options import Options
from inspector.loader.places import joined
from inspector.shards.collection import Sharded, Unreadable
from inspector.shards.folder_entries import Split, find_units, unsplit
from inspector.shards.outline import Outline, outline_of, whole_outline
from inspector.shards.units import FolderEntry, Member, Series, Source, Unit
from inspector.shards.workers import Workers

_NOTED_FILES = 8  # as in one process, guesses about each file's text are shown for this many of a folder


class _Surveyed(NamedTuple):
    """What a worker reports about one unit."""

    unit: Unit
    outline: Outline
    file_notes: tuple[str, ...]  # assumptions that name this file of a folder
    n_inner_flags: int  # end flags on rows that end no episode
    edges: tuple[bytes, bytes | None]  # hashes of the first observation, and of the next one of an open last step
    is_suspicious: bool
    warned: tuple[str, ...]


@dataclass
class _Opened:
    """The units of one source that were surveyed, and those that failed."""

    split: Split
    found: list[_Surveyed]
    failed: list[tuple[Unit, InspectorError]]


def survey(
    sources: Sequence[str], load_options: Mapping[str, Any], gammas: Collection[float], workers: Workers
) -> Sharded:
    """Open every shard once, and return them as one dataset with precomputed returns for the discounts `gammas`."""
    options = checked_options(dict(load_options))
    if options.unscale_actions:
        _require_scaled_alike(_open_sources(sources, replace(options, unscale_actions=None), (), workers)[0])
    opened, notes = _open_sources(sources, options, gammas, workers)
    found = [surveyed for one in opened for surveyed in one.found]
    failed = [failure for one in opened for failure in one.failed]
    unreadable = [Unreadable.of(unit, error) for unit, error in failed]
    if not found:
        error = failed[0][1]  # it may suggest the options that all of them need
        if failed[1:]:
            error.args = (f"None of the {len(failed):,} shards can be read. {unreadable[0].message}",)
        raise error
    merged = joined([_joined(one) for one in opened if one.found])
    whole = whole_outline(merged, [surveyed.outline for surveyed in found])
    for text in dict.fromkeys(text for surveyed in found for text in surveyed.warned):
        warnings.warn(text, InspectorWarning, stacklevel=2)
    is_suspicious = any(surveyed.is_suspicious for surveyed in found)
    return Sharded(workers, tuple(surveyed.unit for surveyed in found), whole, unreadable, notes, is_suspicious)


def _open_sources(
    sources: Sequence[str], options: Options, gammas: Collection[float], workers: Workers
) -> tuple[list[_Opened], list[str]]:
    """Survey the sources shard by shard, and reopen as one unit any that might load differently when split."""
    units = [
        Source(name=source_name(source), path=_absolute(source), options=options, is_part=len(sources) > 1)
        for source in sources
    ]
    opened = _open(_split_folders(units, workers), gammas, workers)
    if _may_be_one_stream(opened, options):
        series = Series(name=units[0].name, path=units[0].path, options=options, sources=tuple(units))
        if (whole := _open([Split(units[0], (series,))], gammas, workers)[0]).found or whole.failed[0][1].choices:
            return [whole], ["Read apart, these files could give another result, so they are one shard."]
    doubtful = [at for at, one in enumerate(opened) if _needs_whole(one)]
    notes = []
    for at, whole_folder in zip(
        doubtful, _open([_as_one_unit(opened[at]) for at in doubtful], gammas, workers), strict=True
    ):
        if whole_folder.found or not _are_independent(opened[at]):
            opened[at] = replace(whole_folder, failed=[*filter(_is_damaged, opened[at].failed), *whole_folder.failed])
            name = whole_folder.split.source.name
            notes.append(f"Read apart, the files of {name} could give another result, so they are one shard.")
    return opened, notes


def _require_scaled_alike(opened: list[_Opened]) -> None:
    """Raise if only some shards have scaled actions: a shard cannot know whether `unscale_actions` is meant for it."""
    if some_are_scaled([surveyed.outline for one in opened for surveyed in one.found]):
        raise OptionError("`unscale_actions` fits only some of the shards. Convert those separately first.")


def _absolute(source: str) -> str:
    # Do not resolve symbolic links: a download cache is made of them, and they lead outside it.
    return source if is_url(source) or not source else os.path.abspath(os.path.expanduser(source))  # noqa: PTH100, PTH111


def _split_folders(sources: list[Source], workers: Workers) -> list[Split]:
    folders = [source for source in sources if os.path.isdir(source.path)]  # noqa: PTH112
    results = zip(folders, workers.map(find_units, folders, "Listing shards"), strict=True)
    # A folder that cannot be split fails again when it is opened whole, with the usual message.
    splits = {source.name: result for source, result in results if isinstance(result, Split)}
    return [splits.get(source.name) or unsplit(source) for source in sources]


def _open(splits: list[Split], gammas: Collection[float], workers: Workers) -> list[_Opened]:
    units = [unit for one in splits for unit in one.units]
    results = zip(units, workers.map(partial(_survey_unit, gammas), units, "Opening shards"), strict=True)
    opened = []
    for one in splits:
        own = list(islice(results, len(one.units)))
        found = [result for _, result in own if isinstance(result, _Surveyed)]
        opened.append(_Opened(one, found, [(unit, e) for unit, e in own if isinstance(e, InspectorError)]))
    return opened


def _survey_unit(gammas: Collection[float], unit: Unit) -> _Surveyed:
    unit = unit.stamped()
    with warnings.catch_warnings(record=True, action="always", category=InspectorWarning) as caught:
        ds = unit.open()
    warned = tuple(str(one.message) for one in caught or () if one.category is InspectorWarning)
    ended = _flagged(ds, slice(None))
    own = tuple(note for note in ds.assumptions if isinstance(unit, FolderEntry) and unit.label in note)
    ds = replace(ds, assumptions=tuple(note for note in ds.assumptions if note not in own))
    n_inner_flags = int(ended.sum() - ended[ds.offsets[1:] - 1].sum())
    # Of several environments, the first one's edges stand for all.
    tails = ds.offsets[1:][ds.ended(End.OPEN)].tolist()
    following = ds.stored.next_observations if tails and ds.metadata.format == GENERIC else None
    last = None if following is None else _digest(following, slice(tails[0] - 1, tails[0]))
    edges = _digest(ds.observations, slice(1)), last
    return _Surveyed(unit, outline_of(ds, gammas), own, n_inner_flags, edges, suspicious_row(ds) is not None, warned)


def _digest(field: Nested[Column], rows: slice) -> bytes:
    return hashlib.sha256(repr(first_leaf(field)[rows].tolist()).encode()).digest()


def _flagged(ds: Dataset, rows: Any) -> Any:
    flags = [flag[rows] for flag in (ds.stored.terminated, ds.stored.truncated, ds.stored.done) if flag is not None]
    return np.any(flags, axis=0) if flags else np.broadcast_to(False, ds.n_steps)[rows]


def _is_damaged(failure: tuple[Unit, InspectorError]) -> bool:
    """Tell whether a unit's bytes could not be read, as opposed to a failure that its siblings might resolve."""
    return isinstance(failure[1], ReadError | LimitError)


def _needs_whole(opened: _Opened) -> bool:
    """Tell whether a folder that was split might load differently as a whole."""
    return bool(opened.split.entries) and not (all(map(_is_damaged, opened.failed)) and _are_independent(opened))


def _may_be_one_stream(opened: list[_Opened], options: Options) -> bool:
    """Tell whether several sources with numbered names might be one stream, and so must be opened together."""
    names = [one.split.source.name for one in opened]
    is_series = options.files or len(set(map(family, names))) == 1
    if len(names) < 2 or any(one.split.entries for one in opened) or not is_series:
        return False
    found = [surveyed for one in opened for surveyed in one.found]
    is_home_made = all(surveyed.outline.metadata.format == GENERIC for surveyed in found)
    table = _Opened(replace(opened[0].split, one_table=True), found, [])
    asks = any(error.choices for one in opened for _, error in one.failed)
    return is_home_made and (bool(options.files) or asks or not _are_independent(table))


def _are_independent(opened: _Opened) -> bool:
    """Tell whether the files, opened one by one, gave the episodes that they would give together."""
    if any(a.edges[1] == b.edges[0] for a, b in pairwise(opened.found)):  # a stream that was saved in batches
        return False
    if not opened.split.one_table or not opened.found:
        return True
    outlines = [surveyed.outline for surveyed in opened.found]
    # Roles, and whether flags cut, are inferred from all files at once.
    if len(set(map(_interpretation, outlines))) > 1 or any(surveyed.n_inner_flags for surveyed in opened.found):
        return False
    roles = outlines[0].metadata.fields.keys()
    if roles & {"step", "first"} and not all(one.has_start.all() for one in outlines):
        return False
    if "episode" not in roles and all(one.n_episodes == 1 for one in outlines):
        return True
    are_checkpoints = all(
        a.edges[0] == b.edges[0] and a.outline.n_steps < b.outline.n_steps for a, b in pairwise(opened.found)
    )
    closed = np.concatenate([_flagged(one, one.offsets[1:] - 1) for one in outlines])
    is_counted = roles & {"episode", "step"} or any(role_of(name) == "step" for name in outlines[0].extras)
    are_apart = not is_counted and are_recordings(surveyed.unit.label for surveyed in opened.found)
    return bool(closed[:-1].all() or are_apart) and not are_checkpoints


def _interpretation(ds: Dataset) -> str:
    """Describe how a dataset was interpreted, so that files that were interpreted differently can be detected."""
    shapes = {name: (column.row_shape, column.dtype.kind) for name, column in ds.named_columns(extras=True).items()}
    return repr((ds.metadata.fields, ds.assumptions, shapes, list(ds.stored.present()), ds.final_observations is None))


def _as_one_unit(opened: _Opened) -> Split:
    """Turn a split folder back into one unit, without its damaged entries."""
    damaged = {unit.entry for unit, _ in filter(_is_damaged, opened.failed) if isinstance(unit, Member)}
    only = tuple(entry for entry in opened.split.entries if entry not in damaged)
    return unsplit(replace(opened.split.source, only=only if damaged else None))


def _joined(opened: _Opened) -> Dataset:
    """Merge the outlines of one source's units, with the assumptions and metadata that a plain `load` would give."""
    outlines, plan = [surveyed.outline for surveyed in opened.found], opened.split
    if len(plan.units) == 1 and not isinstance(plan.units[0], Member):
        return outlines[0]
    if plan.one_table:
        with warnings.catch_warnings(action="ignore", category=InspectorWarning):
            ds = joined(outlines)
        own = {note for one in outlines for note in one.assumptions}
        notes = [note for note in ds.assumptions if note in own or "`unscale_actions`" not in note]
    else:
        ds = joined(outlines)
        notes = list(ds.assumptions)
    total = None if opened.failed else plan.total_episodes
    metadata = replace(ds.metadata, load_options=plan.source.options.given(), total_episodes=total)
    of_files = [note for at in evenly_spaced(len(outlines), _NOTED_FILES) for note in opened.found[at].file_notes]
    return replace(
        ds, metadata=metadata, assumptions=(*of_files, *plan.notes, *notes), left_out={**ds.left_out, **plan.left_out}
    )
