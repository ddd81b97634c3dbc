"""Read the places that hold steps into one Dataset, each by its format's producer or as home-made data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from inspector.containers.folders import Folder
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import IN_MEMORY, Dataset
from inspector.core.episode import End
from inspector.core.errors import InspectorError, MappingError, OptionError
from inspector.core.indices import evenly_spaced, run_of
from inspector.core.merge import merge
from inspector.core.progress import track
from inspector.core.views import Mapped, Repeated
from inspector.formats.registry import GENERIC
from inspector.loader.action_range import some_are_scaled
from inspector.loader.aliases import DESCRIPTIVE, alias, family, is_unnamed, role_of
from inspector.loader.build.dataset import build
from inspector.loader.build.steps import arrange
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import split_number
from inspector.loader.find import SPLITS, Place, descend, fork_of
from inspector.loader.infer import fields_in_errors, infer, with_options
from inspector.loader.infer.ends import end_assumptions
from inspector.loader.infer.rings import has_pointer
from inspector.loader.layout import END_ROLES, Field, Layout, RawTable, is_scalar
from inspector.loader.nodes import entries, has_rows, is_list, kind_of, opened
from inspector.loader.options import Options
from inspector.loader.raw_table import items_table, raw_table
from inspector.loader.structure import Rating, by_stem, numbered_episodes, steps_of

_PRODUCER_OPTIONS = ("checkpoint", "stack_size")
_MOST_NAMES = 256  # a buffer or an agent has fewer attributes; more are a collection


def read_places(places: Sequence[Place], source: str, options: Options, as_items: bool, is_part: bool) -> Dataset:
    """Read the places as the items of one table, or else one by one. `is_part` is set for one of several sources."""
    for name in _PRODUCER_OPTIONS:
        if getattr(options, name) is not None and name not in getattr(places[0].producer, "USES", ()):
            raise OptionError(f"`{name}` has no meaning for the {places[0].format} format. Leave it out.")
    if as_items:
        layout = infer(table_of(places, options, as_items), options)
        return _with_origins(_named(_built(layout, options), source, GENERIC), layout, places)
    if len(places) == 1 and not places[0].source:
        return _named(_read_place(places[0], options, is_part), source, places[0].format)
    parts, label = [], name_label(places)
    for number, place in enumerate(track(places, "Opening files")):
        try:
            ds = _read_place(place, options, is_part=True)
        except MappingError as error:
            error.args = (f"In {place.name}: {error}",)
            raise
        ds = ds if label is None else with_label(ds, label[0], label[1][number])
        parts.append(_named(ds, place.source or f"{source.rstrip('/')}/{place.name}", place.format))
    if options.unscale_actions and some_are_scaled(parts):
        raise OptionError(f"`unscale_actions` fits only some files of {source}. Give each as a source of its own.")
    return joined(parts)


def joined(datasets: Sequence[Dataset]) -> Dataset:
    """Merge datasets that the user opened as one source, without recording a merge in the history."""
    return replace(merge(datasets), history=tuple(note for ds in datasets for note in ds.history))


def are_items(places: Sequence[Place], options: Options) -> bool:
    """Tell whether the places are items of one table: each has steps in order, under the same names."""
    first, parent = places[0], places[0].parent
    if any(place.producer for place in places) or first.rating == Rating.NOTHING:
        return False
    if len(places) == 1:  # as the only episode of a list, but not the steps in (steps, pointer)
        is_numbered = bool(first.path) and "#" in family(first.path[-1]) and not isinstance(parent, Folder)
        if not is_numbered or (is_list(parent) and any(isinstance(item, int) for item in parent)):
            return False
    examples = {family(place.name): steps_of(place.node, options) for place in places[:64][::-1]}.values()
    if len({is_list(steps) or frozenset(filter(role_of, getattr(steps, "keys", tuple)())) for steps in examples}) > 1:
        return False
    if isinstance(first.node, Column):
        return first.node.ndim == 2
    table = table_of([first], options, as_items=False)
    holds_items = any(f.offsets is not None and len(f.offsets) > 2 for f in table.fields.values())
    if getattr(first.node, "maxlen", None) or has_pointer(table) or holds_items:
        return False
    rewards_and_flags = [
        field.column for name, field in table.fields.items() if role_of(name) in ("reward", *END_ROLES)
    ]
    if all(map(is_scalar, rewards_and_flags)):
        return True
    # Rollouts of several environments may go on from one another, while batches of episodes never do.
    if len(places) == 1 or len({family(place.name) for place in places}) > 1:
        return False
    widths = {
        next(iter(table_of([place], options, False).fields.values())).column.shape[1:2] for place in (first, places[-1])
    }
    try:
        return len(widths) == 1 and infer(table, options).axes in ("step,env", "env,step")
    except MappingError:
        return len(widths) == 1 and options.axes in (None, "step,env", "env,step")


def items_continue(places: Sequence[Place], options: Options) -> bool:
    """Tell whether the items continue or repeat one another, so that they cannot be loaded one by one."""
    layout = infer(table_of(places, options, as_items=True), options)
    return bool(len(layout.joined) or layout.rings)


def table_of(places: Sequence[Place], options: Options, as_items: bool) -> RawTable:
    """Collect home-made steps into a RawTable, with the scalars that are saved beside them."""
    first = places[0]
    if not as_items:
        steps = steps_of(first.node, options)
        is_renamed = bool({"observation", "action", "reward"} & options.fields.keys())
        if episodes := {} if is_renamed else numbered_episodes(steps):
            return items_table(list(episodes.values()), list(episodes))
        table = raw_table(steps)
        table = replace(table, scalars={**_values_around(first), **table.scalars})
        if not _has_lone_flag(table):
            return table
    names = [] if is_list(first.parent) and not first.source else [place.name for place in places]
    table = items_table(_Items(places, options), names)
    beside: dict[str, Field] = {}
    has_own_parent = len(places) == 1 or places[0].path[:-1] != places[1].path[:-1]
    if first.path and isinstance(first.parent, Mapping) and has_own_parent:
        beside |= items_table([_single_values(place.parent) for place in places]).fields
    if (label := name_label(places)) is not None:
        beside[label[0]] = Field(ArrayColumn(label[1]), (label[0],))
    beside = {name: field for name, field in beside.items() if name not in table.fields}
    return replace(table, fields={**table.fields, **beside})


def reader_assumptions(places: Sequence[Place]) -> list[str]:
    """List the guesses, such as the delimiter, that were made to read the text tables of a sample of the places."""
    sample = [places[at] for at in evenly_spaced(len(places), 8)]
    nodes = [descend(place.root, place.path[:end]) for place in sample for end in range(len(place.path) + 1)]
    # Where each file or sheet is a field, these are the tables.
    holders = [place.node for place in sample if place.rating > Rating.HINT and not place.producer]
    holders = [node for node in holders if kind_of(node) in ("folder", "workbook")]
    nodes += [opened(node, name) for node in holders for name in islice(filter(role_of, node), 8)]
    return [note for node in nodes if kind_of(node) == "table" for note in node.attrs.get("assumptions", ())]


def stated_layouts(place: Place, options: Options) -> list[Layout | Dataset]:
    """Ask the place's producer for its layouts, or for the datasets that it builds itself."""
    stated = place.producer.layout(place.node, options) if place.producer else []
    return stated if isinstance(stated, list) else [stated]


def _read_place(place: Place, options: Options, is_part: bool) -> Dataset:
    """Build the dataset of one place, from its producer's layout or an inferred layout."""
    if place.producer is not None:
        stated = stated_layouts(place, options)
        layouts = [
            with_options(one, options) if isinstance(one, Layout) and not one.home_made else one for one in stated
        ]
        return joined([_built(one, options) if isinstance(one, Layout) else one for one in layouts])
    node = place.node
    is_records = is_list(node) and len(node) > 0 and (isinstance(node[0], Mapping) or is_list(node[0]))
    is_fields = isinstance(node, Mapping) and (not isinstance(node, Folder) or bool(options.fields))
    may_hold_steps = is_records or is_fields or (isinstance(node, Column) and options.fields)
    if place.rating == Rating.NOTHING and not may_hold_steps:
        raise UnmappedError(
            "No steps were recognised: nothing is named like an observation, an action or a reward. "
            "Choose the part that holds them with `key`, and name them in `fields`."
        )
    is_full_deque = is_list(node) and len(node) == getattr(node, "maxlen", None)
    layout = infer(table_of([place], options, as_items=False), options, lacks_start=is_full_deque)
    if is_part and layout.axes == "step" and layout.fields.keys().isdisjoint(END_ROLES):  # a file's end is an end
        layout = replace(layout, unflagged_end=End.UNKNOWN)
    return _built(layout, options)


def _built(layout: Layout, options: Options) -> Dataset:
    with fields_in_errors(layout):
        ds = build(layout)
    return replace(ds, assumptions=(*ds.assumptions, *end_assumptions(layout, ds, options)))


class _Items(Sequence[Any]):
    """The steps of each place, opened on demand."""

    def __init__(self, places: Sequence[Place], options: Options) -> None:
        self.places, self.options = places, options
        first = places[0].node  # checked once: plain mappings need no conversion by `steps_of`
        self.are_plain = isinstance(first, Mapping) and steps_of(first, options) is first

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, number: Any) -> Any:
        node = self.places[number].node
        return node if self.are_plain else steps_of(node, self.options)


def _single_values(holder: Any) -> dict[str, Any]:
    """Collect the numbers and strings in a group, in its attributes and in subgroups such as `config`."""
    if is_list(holder) and len(holder) <= _MOST_NAMES:
        holder = {f"item {position}": item for position, item in enumerate(holder)}
    if not isinstance(holder, Mapping) or len(holder) > _MOST_NAMES:
        return {}
    named = by_stem(holder)
    is_folder = kind_of(holder) == "folder"  # whose files are opened only if they are named as settings
    children = {name: opened(named, name) for name in named if not is_folder or name.lower() in DESCRIPTIVE}
    children |= {} if kind_of(holder) in ("table", "workbook") else getattr(holder, "attrs", {})
    for name in [name for name in children if name.lower() in DESCRIPTIVE and entries(children[name])]:
        children |= {f"{name}.{key}": opened(children[name], key) for key in islice(children[name], _MOST_NAMES)}
    return {
        n: v for n, v in children.items() if not (v is None or has_rows(v) or isinstance(v, Mapping | InspectorError))
    }


def _values_around(place: Place) -> dict[str, Any]:
    return {} if kind_of(place.parent) == "folder" else _single_values(place.parent)


def _has_lone_flag(table: RawTable) -> bool:
    """Tell whether one true end flag beside the steps makes them an episode, and is not a trainer's saved state."""
    is_set = any(
        (found := alias(name)) and found.role in END_ROLES and not found.tier and value is True
        for name, value in table.scalars.items()
    )
    has_own = any(is_unnamed(name) or role_of(name) in END_ROLES for name in table.fields)
    return is_set and not has_own and not has_pointer(table)


def name_label(places: Sequence[Place]) -> tuple[str, Any] | None:
    """Make an extra (agent, split or source_name) from the places' names. Return None if they only count the places."""
    if len(places) < 2 or places[0].source or (fork := fork_of(places)) < 0:
        return None
    in_folder = isinstance(descend(places[0].root, places[0].path[:fork]), Folder)
    names = [PurePosixPath(place.path[fork]).stem if in_folder else place.path[fork] for place in places]
    stem, first = split_number(names[0])
    if stem in (("agent",), ("player",)):
        return "agent", np.array(names, object)
    if any(split_number(name)[0][:1] and split_number(name)[0][0] in SPLITS for name in names):
        return "split", np.array(names, object)
    is_counted = first is not None and first < 2 and split_number(names[-1])[1] == first + len(names) - 1
    if is_counted and len(set(map(family, names))) == 1:
        return None
    return "source_name", np.array(names, object)


def with_label(ds: Dataset, name: str, value: str) -> Dataset:
    """Add an extra with one constant value, unless the dataset has an extra of that name."""
    extra = Repeated(ArrayColumn(np.array([value], object)), np.array([0, ds.n_steps]))
    return ds if name in ds.extras else replace(ds, extras=ds.extras | {name: extra})


def _named(ds: Dataset, source: str, format_name: str) -> Dataset:
    sources = tuple(source if name == IN_MEMORY else name for name in ds.sources)
    return replace(ds, sources=sources, metadata=replace(ds.metadata, format=format_name))


def _with_origins(ds: Dataset, layout: Layout, places: Sequence[Place]) -> Dataset:
    """Number episodes and rows within the source where they begin, if each item is a source of its own."""
    frame = arrange(layout).frame
    if not places[0].source or len(frame.lengths) != len(places):
        return ds
    offsets = frame.offsets * frame.width
    numbers = run_of(offsets, ds.source_rows[ds.offsets[:-1]])
    order = np.argsort(numbers, kind="stable")
    episodes = np.empty_like(numbers)
    episodes[order] = np.arange(len(order)) - np.searchsorted(numbers[order], numbers[order])
    rows = Mapped(partial(_row_in_item, offsets), [ds.source_rows], (), np.int64)
    sources = tuple(place.source for place in places)
    return replace(ds, sources=sources, source_numbers=numbers, source_episodes=episodes, source_rows=rows)


def _row_in_item(offsets: Any, rows: Any) -> Any:
    return rows - offsets[run_of(offsets, rows)]
