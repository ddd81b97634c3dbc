"""One source's tree to a Dataset: find the steps, have them mapped, and join what belongs together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from numbers import Integral
from pathlib import PurePosixPath
from typing import Any

from inspector.containers.folders import Folder
from inspector.core.dataset import IN_MEMORY, Dataset
from inspector.core.display import listed
from inspector.core.episode import End
from inspector.core.errors import MappingError, OptionError
from inspector.core.merging import merge
from inspector.core.progress import track
from inspector.formats.actions import some_are_scaled
from inspector.formats.assembly.assembler import assemble
from inspector.formats.gathering.leaves import is_list, kind_of, opened, spread
from inspector.formats.generic import mapper
from inspector.formats.generic.batches import linked_rollouts
from inspector.formats.generic.pointers import holders_of
from inspector.formats.generic.recognising import Rating, steps_of
from inspector.formats.layout import Episodes, Layout
from inspector.formats.registry import GENERIC, producer_of
from inspector.formats.roles.names import role_of
from inspector.formats.searching import Found, Search, descend, family, path_of
from inspector.loader.errors import UnmappedError
from inspector.loader.options import Options

RUNNING_ON = "Numbered shards are read as one table, so an episode may run on into the next. Open one with `key`."
_SPLITS = frozenset({"train", "training", "val", "valid", "validation", "dev", "test", "eval"})
_NAMED_EPISODES = 4  # more subtrees than this are episodes with names, not rival datasets
_PROBED = 3
_SHARD = re.compile(r"^(.*?(?:\b|_)(?:part|shard|chunk)[-_.]?|.*-(?=\d+-of-\d))(\d{1,9})", re.IGNORECASE)
_PRODUCER_OPTIONS = ("checkpoint", "stack_size")


def read_tree(root: Any, source: str, options: Options, is_part: bool = False) -> Dataset:
    """`is_part` is for one of several sources."""
    notes: list[str] = []
    places = locate(root, options, notes)
    as_episodes = are_episodes(places, options)
    try:
        if len(places) == 1 and not as_episodes:
            ds = _named(_read_place(places[0], options, is_part), source, _format(places[0]))
        else:
            ds = read_places(places, source, options, as_episodes)
    except MappingError as error:  # a header that was not found may be the cause
        error.args = (" ".join([str(error), *[note for note in reader_notes(places) if "`header_row`" in note][:2]]),)
        raise
    notes = [*reader_notes(places), *notes, *ds.assumptions]
    return replace(ds, assumptions=tuple(dict.fromkeys(notes)))


def read_places(places: list[Found], source: str, options: Options, as_episodes: bool) -> Dataset:
    """As the items of one collection, or else each alone and then joined."""
    if as_episodes:
        _refuse_unused(places[0], options)
        ds = _named(mapper.read(_episodes_layout(places, options), (), options), source, GENERIC)
    elif rollouts := _as_one_rollout(places, options):
        return _named(mapper.read(rollouts, (), options), source, GENERIC)
    else:
        parts = [_read_part(place, source, options) for place in track(places, "Opening files")]
        if options.unscale_actions and some_are_scaled(parts):
            raise OptionError(f"`unscale_actions` fits only some files of {source}. Give each as a source of its own.")
        ds = joined(parts)
    if any(place.producer for place in places):
        return ds
    return replace(ds, assumptions=(*ds.assumptions, *seam_notes(ds, [place.name for place in places])))


def _is_series(names: Sequence[str]) -> bool:
    return len(names) > 1 and len(set(map(family, names))) == 1


def _as_one_rollout(places: list[Found], options: Options) -> Layout | None:
    if any(place.producer for place in places) or any(getattr(options, name) is not None for name in _PRODUCER_OPTIONS):
        return None
    if not _is_series([place.name for place in places]):
        return None
    # The first few tell, at little cost, that most series are no such thing.
    first = linked_rollouts(Episodes(_Items(places[:_PROBED], options)), options)
    return (
        first
        if first is None or len(places) <= _PROBED
        else linked_rollouts(Episodes(_Items(places, options)), options)
    )


def seam_notes(ds: Dataset, names: Sequence[str]) -> list[str]:
    """Without ids or next observations, numbered pieces of one recording look just like separate ones."""
    if ds.stored.next_observations is not None or {"episode", "step", "first"} & ds.metadata.fields.keys():
        return []
    n_cut = int(ds.ended(End.OPEN)[:-1].sum())
    if not n_cut or ds.n_episodes <= len(names) or not _is_series(names) or running_on(names):
        return []
    return [
        f"{names[0]}, {names[1]} and the like are taken as separate recordings, which leaves {n_cut:,} episodes open. "
        "If they are pieces of one, the rest of each counts as a whole episode, and returns are wrong: join the "
        "arrays, or name the files of a single environment part-0, part-1 and so on."
    ]


def running_on(names: Sequence[str]) -> list[int]:
    """The positions of the names that are the next shard after the one before."""
    pairs = enumerate(pairwise(_SHARD.search(name) for name in names), start=1)
    return [at for at, (a, b) in pairs if a and b and a[1] == b[1] and int(a[2]) + 1 == int(b[2])]


def joined(datasets: Sequence[Dataset]) -> Dataset:
    """Parts of what the user opened as one: that is no merge in its history."""
    return replace(merge(datasets), history=tuple(note for ds in datasets for note in ds.history))


def locate(root: Any, options: Options, notes: list[str]) -> list[Found]:
    search = Search(root, options, notes)
    if options.key is not None and (claim := _claim_on_key(root, options)):
        return [claim]
    path = () if options.key is None else path_of(root, options.key)
    places = search.find(path, descend(root, path))
    if places and places[0].rating > Rating.HINT:
        _check_rivals(places, len(path), notes)
        return places
    if options.format not in (None, GENERIC):
        raise UnmappedError(f"`format` is {options.format}, but it is not laid out that way. Leave `format` out.")
    if search.errors and not places and isinstance(root, Folder) and len(search.errors) == len(root):
        raise search.errors[0]
    if len(places) > 1 and len({family(place.name) for place in places}) == 1:
        return places
    return places if len(places) == 1 else [Found(root, _only_entry(root, path), Rating.NOTHING)]


def layouts(places: list[Found], options: Options) -> list[Layout | Dataset]:
    """What the first place states, before it is assembled."""
    place = places[0]
    if are_episodes(places, options):
        return [_episodes_layout(places, options)]
    if place.producer is None:
        return [mapper.layout_of(place.node, place.parent, options)]
    stated = place.producer.layout(place.node, options)
    return stated if isinstance(stated, list) else [stated]


def _claim_on_key(root: Any, options: Options) -> Found | None:
    """A producer that reads `key` as the name of a split."""
    found = Search(root, replace(options, key=None), []).find((), root) if isinstance(root, Folder) else []
    producer = producer_of(root, options.format) if not found else None
    place = found[0] if len(found) == 1 else Found(root, (), Rating.PRODUCER, producer)
    is_path = bool(place.path) and (options.key or "").strip("/").startswith(place.path[0])
    return place if "key" in getattr(place.producer, "USES", ()) and not is_path else None


def _only_entry(root: Any, path: tuple[str, ...]) -> tuple[str, ...]:
    while isinstance(node := descend(root, path), Mapping) and len(node) == 1:
        name = next(iter(node))
        if not isinstance(node, Folder) and not isinstance(node[name], Mapping):
            break
        path = (*path, name)
    return path


def _check_rivals(places: list[Found], depth: int, notes: list[str]) -> None:
    """Places that are not named alike may be different datasets."""
    names = list({family(place.name): place.name for place in reversed(places)}.values())[::-1]
    if len(names) == 1:
        if len(places) == 1 and len(places[0].path) > depth and not isinstance(places[0].parent, Folder):
            notes.append(f"The steps are read from {places[0].name}. Choose another part with `key`.")
        return
    fork = next(at for at, keys in enumerate(zip(*(p.path for p in places), strict=False)) if len(set(keys)) > 1)
    branches = list(dict.fromkeys(place.path[fork] for place in places))
    if isinstance(descend(places[0].root, places[0].path[:fork]), Folder):
        joins = len({PurePosixPath(branch).stem for branch in branches}) == len(branches)  # else one in two formats
    else:
        alike = len(set(map(family, branches))) == 1 or {branch.lower() for branch in branches} <= _SPLITS
        joins = alike or len(branches) > _NAMED_EPISODES
    keys = ["/".join((*places[0].path[:fork], branch)) for branch in branches]
    if not joins:
        raise UnmappedError(
            f"It holds steps in several places: {listed(keys)}. Choose one with `key`.",
            [{"key": key} for key in keys[:8]],
        )
    notes.append(f"The steps of {listed(keys)} are joined. Choose one with `key`.")


def are_episodes(places: list[Found], options: Options) -> bool:
    """Whether the places are items of one collection, each with plain steps under the same names."""
    first = places[0]
    if any(place.producer for place in places) or first.rating == Rating.NOTHING:
        return False
    if len(places) == 1 and not (first.path and (is_list(first.parent) or "#" in family(first.path[-1]))):
        return False
    if len(places) == 1 and isinstance(first.parent, Folder):
        return False
    if len(places) == 1 and is_list(first.parent) and any(isinstance(item, Integral) for item in first.parent):
        return False  # as in (steps, pointer)
    examples = {family(place.name): place for place in reversed(places)}.values()
    forms = {
        (is_list(steps := steps_of(p.node, options)) or frozenset(getattr(steps, "keys", tuple)())) for p in examples
    }
    return len(forms) == 1 and mapper.is_one_stream(first.node, first.parent, options)


class _Items(Sequence[Any]):
    def __init__(self, places: list[Found], options: Options) -> None:
        self.places, self.options = places, options
        sample = (places[at] for at in spread(len(places), 4))
        self.has_flags = any(mapper.episode_item(place.node, place.parent, options) for place in sample)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, number: Any) -> Any:
        place = self.places[number]
        item = mapper.episode_item(place.node, place.parent, self.options) if self.has_flags else None
        return steps_of(place.node, self.options) if item is None else item


def _episodes_layout(places: list[Found], options: Options) -> Layout:
    in_list = is_list(places[0].parent)
    names = [f"episode {place.path[-1]}" if in_list else place.name for place in places]
    runs_on = running_on(names)
    return Layout(Episodes(_Items(places, options), names, False, runs_on), assumptions=[RUNNING_ON] if runs_on else [])


def _read_place(place: Found, options: Options, is_part: bool) -> Dataset:
    _refuse_unused(place, options)
    node = place.node
    if place.producer is not None:
        return joined(
            [one if isinstance(one, Dataset) else assemble(one, options) for one in layouts([place], options)]
        )
    if place.rating == Rating.NOTHING and not _may_be_steps(node, options):
        raise UnmappedError(
            "No steps were recognised in it: nothing is named like an observation, an action or a reward. "
            "Choose the part that holds them with `key`, and name them in `fields`."
        )
    layout = mapper.layout_of(node, place.parent, options)
    return mapper.read(layout, holders_of(node, place.parent), options, is_part)


def _may_be_steps(node: Any, options: Options) -> bool:
    if is_list(node):
        return len(node) > 0 and (isinstance(node[0], Mapping) or is_list(node[0]))
    return isinstance(node, Mapping) and (not isinstance(node, Folder) or bool(options.fields))


def _read_part(place: Found, source: str, options: Options) -> Dataset:
    try:
        ds = _read_place(place, options, is_part=True)
    except MappingError as error:
        error.args = (f"In {place.name}: {error}",)
        raise
    return _named(ds, f"{source.rstrip('/')}/{place.name}", _format(place))


def _refuse_unused(place: Found, options: Options) -> None:
    for name in _PRODUCER_OPTIONS:
        if getattr(options, name) is not None and name not in getattr(place.producer, "USES", ()):
            raise OptionError(f"`{name}` has no meaning for the {_format(place)} format. Leave it out.")


def _format(place: Found) -> str:
    return GENERIC if place.producer is None else place.producer.NAME


def _named(ds: Dataset, source: str, format_name: str) -> Dataset:
    sources = tuple(source if name == IN_MEMORY else name for name in ds.sources)
    return replace(ds, sources=sources, metadata=replace(ds.metadata, format=format_name))


def reader_notes(places: list[Found]) -> list[str]:
    """What the table readers guessed, on the way to a sample of the places."""
    sample = [places[at] for at in spread(len(places), 8)]
    nodes = [descend(place.root, place.path[:end]) for place in sample for end in range(len(place.path) + 1)]
    # Where each file or sheet is a field, these are the tables.
    holders = [place.node for place in sample if place.rating > Rating.HINT and not place.producer]
    holders = [node for node in holders if kind_of(node) in ("folder", "workbook")]
    nodes += [opened(node, name) for node in holders for name in islice(filter(role_of, node), 8)]
    tables = [node for node in nodes if kind_of(node) == "table"]
    return [note for table in tables for note in table.attrs.get("assumptions", ())]
