"""Opening a source in parts, as worker processes do."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from inspector.containers.folders import Folder
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, MappingError
from inspector.formats import rlds
from inspector.formats.registry import producer_of
from inspector.loader.find import Place, Search, locate, passed_over
from inspector.loader.load import Source, asking, read_sources
from inspector.loader.options import Options
from inspector.loader.places import are_items, name_label, with_label
from inspector.loader.structure import Rating


class Entry(NamedTuple):
    """How one entry of a folder is read, as it would be among the others."""

    name: str
    rating: int = 0
    format: str = ""
    as_item: bool = False  # of one table, rather than as a dataset of its own
    label: tuple[str, str] | None = None


class Parts(NamedTuple):
    entries: list[Entry]
    assumptions: list[str]  # about the folder, which no entry sees
    left_out: dict[str, str]
    is_rlds: bool = False  # each entry is then a file that opens by itself
    total_episodes: int | None = None  # as declared


def find_parts(folder: Folder, options: Options) -> Parts | None:
    """List the entries of a folder that can be opened apart, or give None if it must be read as one."""
    notes: list[str] = []
    try:
        producer = producer_of(folder, options)
    except InspectorError:  # it looked into an unreadable entry, which the caller leaves out for another try
        producer = None
    if producer is rlds:
        files, total = rlds.shard_files(folder, options, notes)
        return Parts(list(map(Entry, files)), notes, {}, True, total)
    if producer is not None or any(getattr(options, name) is not None for name in ("key", "write_position", "files")):
        return None
    places = locate(folder, options, notes)
    if not all(place.path and place.rating > Rating.HINT for place in places):
        return None
    as_items, label = are_items(places, options), name_label(places)
    entries = {
        place.path[0]: Entry(
            place.path[0], place.rating, place.format, as_items, label and (label[0], label[1][number])
        )
        for number, place in reversed(list(enumerate(places)))
    }
    return Parts(list(entries.values())[::-1], notes, passed_over(places))


def load_part(
    sources: Sequence[tuple[Any, str]], options: Options, is_part: bool, entry: Entry | None = None
) -> Dataset:
    """Open sources, each under the name that the user gave it. With `entry`, the source is a folder of just that."""
    find = entry and partial(_find_entry, entry, options)
    opened = [Source(source, options, name, find) for source, name in sources]
    ds = asking(lambda given: read_sources(opened, given, is_part), options)
    return with_label(ds, *entry.label) if entry and entry.label else ds


def _find_entry(entry: Entry, options: Options, folder: Any) -> tuple[list[Place], bool]:
    places = Search(folder, options, []).find((entry.name,), folder[entry.name])
    if not places or (places[0].rating, places[0].format) != (entry.rating, entry.format):
        raise MappingError(f"{entry.name} does not hold steps as the files beside it do. Open it separately.")
    if entry.as_item or len(places) > 1:
        return places, entry.as_item
    return [
        places[0]._replace(root=places[0].node, path=(), source=f"{folder.name.rstrip('/')}/{places[0].name}")
    ], False
