"""Split a folder into entries that worker processes can load one by one, with the result of loading it whole."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from inspector.containers.folders import Folder
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, MappingError
from inspector.formats import rlds
from inspector.formats.registry import producer_of
from inspector.loader.find import Place, Search, locate, passed_over
from inspector.loader.load import Source, read_sources, read_with_choices
from inspector.loader.options import Options
from inspector.loader.places import are_items, name_label, with_label
from inspector.loader.structure import Rating


class EntryPlan(NamedTuple):
    """One file or subfolder, with what loading the whole folder would decide about it."""

    name: str
    rating: int = 0
    format: str = ""
    as_item: bool = False  # read as an item of one table, and not as a dataset of its own
    label: tuple[str, str] | None = None  # an extra to add, such as ("split", "train")


class FolderPlan(NamedTuple):
    """The entries of a folder that can be loaded one by one, and what is known only about the folder as a whole."""

    entries: list[EntryPlan]
    assumptions: list[str]  # about the folder as a whole
    left_out: dict[str, str]
    is_rlds: bool = False  # each entry is then a file that opens by itself
    total_episodes: int | None = None  # as the folder's metadata declares


def plan_folder(folder: Folder, options: Options) -> FolderPlan | None:
    """List the entries of a folder that can be loaded one by one, or return None if it must be loaded whole."""
    notes: list[str] = []
    try:
        producer = producer_of(folder, options)
    except InspectorError:  # a producer hit an unreadable entry, which the caller removes before trying again
        producer = None
    if producer is rlds:
        files, total = rlds.shard_files(folder, options, notes)
        return FolderPlan(list(map(EntryPlan, files)), notes, {}, True, total)
    if producer is not None or any(getattr(options, name) is not None for name in ("key", "write_position", "files")):
        return None
    places = locate(folder, options, notes)
    if not all(place.path and place.rating > Rating.HINT for place in places):
        return None
    as_items, label = are_items(places, options), name_label(places)
    entries = {
        place.path[0]: EntryPlan(
            place.path[0], place.rating, place.format, as_items, label and (label[0], label[1][number])
        )
        for number, place in reversed(list(enumerate(places)))
    }
    return FolderPlan(list(entries.values())[::-1], notes, passed_over(places))


def load_part(
    sources: Sequence[tuple[Any, str]], options: Options, is_part: bool, entry: EntryPlan | None = None
) -> Dataset:
    """Load (source, name for messages) pairs as one dataset. With `entry`, load only that entry of a folder."""
    find = entry and partial(_find_entry, entry, options)
    opened = [Source(source, options, name, find) for source, name in sources]
    ds = read_with_choices(lambda given: read_sources(opened, given, is_part), options)
    return with_label(ds, *entry.label) if entry and entry.label else ds


def _find_entry(entry: EntryPlan, options: Options, folder: Any) -> tuple[list[Place], bool]:
    """Find the places in one entry, and whether they are items. Raise if the entry differs from its siblings."""
    places = Search(folder, options, []).find((entry.name,), folder[entry.name])
    if not places or (places[0].rating, places[0].format) != (entry.rating, entry.format):
        raise MappingError(f"{entry.name} does not hold steps as the files beside it do. Open it separately.")
    if entry.as_item or len(places) > 1:
        return places, entry.as_item
    return [
        places[0]._replace(root=places[0].node, path=(), source=f"{folder.name.rstrip('/')}/{places[0].name}")
    ], False
