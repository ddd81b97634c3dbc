"""Split a folder into units that can be opened one by one, judging by one entry of each pattern of names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, cast

from inspector.containers.folders import Folder
from inspector.core.errors import InspectorError
from inspector.loader.aliases import family
from inspector.loader.folder_parts import FolderPlan, plan_folder
from inspector.loader.load import open_tree
from inspector.loader.nodes import opened
from inspector.shards.units import FolderEntry, RldsShard, Source, Unit, entries_of


@dataclass(frozen=True)
class Split:
    """A source, and the units of work that it is divided into."""

    source: Source
    units: tuple[Unit, ...]
    entries: tuple[str, ...] = ()  # all entries of the folder, in case it must be read whole after all
    notes: tuple[str, ...] = ()  # assumptions about the folder, which no unit sees
    one_table: bool = False  # a plain `load` reads the units as items of one table, and does not merge them
    left_out: Mapping[str, str] = field(default_factory=dict)
    total_episodes: int | None = None  # as declared


def unsplit(source: Source) -> Split:
    return Split(source, (source,))


def find_units(source: Source) -> Split:
    """Divide a source into one unit per entry if it is a suitable folder, and otherwise keep it as one unit."""
    root = open_tree(source.path)
    if not isinstance(root, Folder):
        return unsplit(source)
    names, unreadable = list(root), []
    examples = _Examples(root)
    try:
        plan = _plan(source, root, names, examples)
    except InspectorError:  # try again without the unreadable entries, each of which will fail as a unit of its own
        unreadable = [name for name in names if isinstance(examples.of(name), InspectorError)]
        plan = _plan(source, root, [name for name in names if name not in unreadable], examples)
    if plan is None:
        return unsplit(source)
    common: dict[str, Any] = {"name": source.name, "path": source.path, "options": source.options}
    if plan.is_rlds:
        shards = tuple(RldsShard(**common, entry=entry.name) for entry in plan.entries)
        return Split(source, shards, (), tuple(plan.assumptions), True, total_episodes=plan.total_episodes)
    entries, first = {entry.name: entry for entry in plan.entries}, plan.entries[0]
    suffixes = {PurePosixPath(name).suffix for name in entries} - {""}
    entries |= {name: first._replace(name=name) for name in unreadable if PurePosixPath(name).suffix in suffixes}
    units = tuple(FolderEntry(**common, entry=name, plan=entries[name]) for name in names if name in entries)
    found = Split(source, units, tuple(names), tuple(plan.assumptions), first.as_item, plan.left_out)
    return found if len(units) > 1 else unsplit(source)


class _Examples:
    """The first readable entry among those that are named alike, or an error if none can be read."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.found = folder, dict[str, Any]()

    def of(self, name: str) -> Any:
        if (pattern := family(name)) not in self.found:
            for sibling in (sibling for sibling in self.folder if family(sibling) == pattern):
                self.found[pattern] = opened(self.folder, sibling)
                if not isinstance(self.found[pattern], InspectorError):
                    break
        return self.found[pattern]


class _Sample(Folder):
    """A folder in which one entry stands for all that are named alike."""

    examples: _Examples

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        if isinstance(example := self.examples.of(name), InspectorError):
            raise example
        return example


def _plan(source: Source, root: Folder, names: list[str], examples: _Examples) -> FolderPlan | None:
    sample = cast(_Sample, entries_of(source, names, _Sample))
    sample.examples, sample.location = examples, root.location
    return plan_folder(sample, source.options)
