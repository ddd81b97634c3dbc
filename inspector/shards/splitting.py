"""Which entries of a folder can be opened apart. One of each kind is opened to tell, and stands for the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, cast

from inspector.containers.folders import Folder
from inspector.core.errors import InspectorError
from inspector.formats import rlds
from inspector.formats.generic.recognising import Rating
from inspector.formats.reading import RUNNING_ON, are_episodes, locate, running_on
from inspector.formats.registry import producer_of
from inspector.formats.searching import Found, family
from inspector.loader.load import open_tree
from inspector.shards.units import Entry, RldsShard, Source, Unit, entries_of, kind_of


@dataclass(frozen=True)
class Split:
    source: Source
    units: tuple[Unit, ...]
    entries: tuple[str, ...] = ()  # all that the folder holds, if it may have to be read as one after all
    notes: tuple[str, ...] = ()  # assumptions about the folder, which no unit sees
    one_table: bool = False  # one process reads the units as one source, where otherwise it merges them
    runs_on: bool = False  # their names allow an episode to go on in the next
    total_episodes: int | None = None  # as declared


def unsplit(source: Source) -> Split:
    return Split(source, (source,))


def split(source: Source) -> Split:
    root, options = open_tree(source.path), source.options
    if not isinstance(root, Folder):
        return unsplit(source)
    try:
        producer = producer_of(root, options.format)
    except InspectorError:  # it looked into an unreadable entry, and gets another look without it
        producer = None
    if producer is rlds:
        return _rlds_shards(source, root)
    if producer is not None or len(root) < 2 or options.key is not None or options.write_position is not None:
        return unsplit(source)
    return _entries(source, list(root))


def _rlds_shards(source: Source, root: Folder) -> Split:
    notes: list[str] = []
    files, total = rlds.shard_files(root, source.options, notes)
    units = [RldsShard(name=source.name, path=source.path, options=source.options, entry=file) for file in files]
    return Split(source, tuple(units), notes=tuple(notes), one_table=True, total_episodes=total)


def _entries(source: Source, names: list[str]) -> Split:
    examples = _examples(source, names)
    try:
        places, notes = _located(source, names, examples)
        unreadable = []
    except InspectorError:  # perhaps for an entry that cannot be read, which then is a unit that fails alone
        unreadable = [name for name in names if isinstance(examples[family(name)], InspectorError)]
        places, notes = _located(source, list(set(names) - set(unreadable)), examples)
    if not all(place.path and place.rating > Rating.HINT for place in places):
        return unsplit(source)
    kinds = {place.path[0]: kind_of(place) for place in reversed(places)}
    suffixes = {PurePosixPath(name).suffix for name in kinds} - {""}
    kinds |= {name: kind_of(places[0]) for name in unreadable if PurePosixPath(name).suffix in suffixes}
    if len(kinds) < 2:
        return unsplit(source)
    as_episodes = are_episodes(places, source.options)
    runs_on = as_episodes and bool(running_on([place.name for place in places]))
    common: dict[str, Any] = {"name": source.name, "path": source.path, "options": source.options}
    units = [Entry(**common, entry=name, as_episodes=as_episodes, kind=kinds[name]) for name in names if name in kinds]
    return Split(source, tuple(units), tuple(names), (*notes, *[RUNNING_ON] * runs_on), as_episodes, runs_on)


class _Sample(Folder):
    """A folder in which one entry stands for all that are named alike."""

    examples: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        if isinstance(example := self.examples[family(name)], InspectorError):
            raise example
        return example


def _examples(source: Source, names: list[str]) -> dict[str, Any]:
    """For each family of names, its first entry that can be read, or else an error."""
    folder, examples = entries_of(source, names), dict[str, Any]()
    for name in names:
        if family(name) not in examples or isinstance(examples[family(name)], InspectorError):
            try:
                examples[family(name)] = folder[name]
            except InspectorError as error:
                examples[family(name)] = error
    return examples


def _located(source: Source, names: list[str], examples: Mapping[str, Any]) -> tuple[list[Found], list[str]]:
    sample, notes = cast(_Sample, entries_of(source, names, _Sample)), list[str]()
    sample.examples = examples
    return locate(sample, source.options, notes), notes
