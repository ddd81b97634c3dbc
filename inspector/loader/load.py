"""`inspector.load`."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from inspector.containers.readers import open_source, source_name
from inspector.containers.tables import TextOptions
from inspector.containers.tree import Node, Tree
from inspector.containers.urls import is_url
from inspector.core.assumption import Assumption
from inspector.core.dataset import IN_MEMORY, Collector, Dataset
from inspector.core.display import count, listed, number
from inspector.core.errors import Choice, InspectorError, LimitError, MappingError, OptionError, require_choice
from inspector.core.progress import track
from inspector.formats.registry import format_names
from inspector.loader.action_range import with_action_options
from inspector.loader.aliases import family
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import selectable_names
from inspector.loader.find import Place, locate, passed_over
from inspector.loader.layout import Layout
from inspector.loader.options import TABLE_OPTIONS, Options, merged_options
from inspector.loader.places import (
    are_items,
    items_continue,
    joined,
    read_places,
    reader_assumptions,
    stated_layouts,
    table_of,
)
from inspector.loader.validation import checked_options

_DATASET_OPTIONS = ("action_range", "unscale_actions")
_MOST_CHOICES = 8
_DEEPEST_QUESTION = 3  # an answer may raise another question; choices combine the answers to this many


def load(source: Any, **options: Any) -> Dataset:
    """Open a replay buffer or an offline dataset. Its format is recognised from its content.

    Args:
        source: A path, a folder, a URL, an object in memory, or a list of paths and datasets to open as one.
        **options: How to read it, where the content does not tell or a guess is wrong. `format` and `key` choose the
            reader and the subtree. `fields` maps roles to names, as in {"reward": "r"}. `axes`, `n_envs`, `padding`,
            `ring`, `write_position`, `written_rows`, `files` and `row_order` say which rows are steps, and in what
            order. `max_episode_steps`, `flags_cut`, `last_step_is_transition` and `stored_late` say how episodes end.
            `action_range` and `unscale_actions` describe the actions, `checkpoint` and `stack_size` a folder of
            checkpoints, and `delimiter`, `decimal`, `encoding` and `header_row` a text table.

    Returns:
        The dataset. `ds.assumptions` lists each guess, and `ds.left_out` each field that it does not hold.

    Raises:
        InspectorError: If the source cannot be read. Where it can be read in several ways, `error.choices` lists
            them, each with the `options` that select it.

    Example:
        >>> ds = inspector.load("sample_datasets/pendulum.hdf5")
        >>> ds = inspector.load("sample_datasets/mountaincar.csv", fields={"observation": ["obs_0", "obs_1"]})
    """
    checked = load_options(options)
    sources = [Source(one, checked) for one in (source if _is_several(source) else [source])]
    return read_with_choices(partial(read_sources, sources), checked)


def load_options(options: Mapping[str, Any]) -> Options:
    """Check the keyword arguments of `load`, including the name of the format."""
    checked = checked_options(options)
    if checked.format is not None:
        require_choice("format", checked.format, format_names())
    return checked


def open_tree(source: Any, **options: Any) -> Node:
    """Open one source as a tree of arrays, without looking for steps. Only the options for text tables apply."""
    return Source(source, checked_options(options)).tree


def field_names(source: Any, **options: Any) -> tuple[str, ...]:
    """List the names that `fields` may use for this source."""
    checked = checked_options(options)
    opened = Source(source[0] if _is_several(source) else source, checked)
    with opened.named_in_errors():
        places = locate(opened.tree, checked, [])
        if places[0].producer is None:
            return selectable_names(table_of(places, checked, are_items(places, checked)))
        stated = stated_layouts(places[0], checked)[0]
        return selectable_names(stated.table) if isinstance(stated, Layout) else ()


def read_with_choices(read: Callable[[Options], Dataset], options: Options) -> Dataset:
    """Call `read`, and merge the user's options into those of every assumption and of every choice of a question."""
    given = options.given()
    try:
        ds = read(options)
    except UnmappedError as error:
        with warnings.catch_warnings(action="ignore"):
            error.choices = tuple(_working_choices(read, given, error.choices, "", 1)[:_MOST_CHOICES])
        raise
    if not any(note.options for note in ds.assumptions) or not given:
        return ds
    notes = (
        Assumption(note, note.options and merged_options(given, note.options), note.confirms) for note in ds.assumptions
    )
    return replace(ds, assumptions=tuple(notes))


def _working_choices(
    read: Callable[[Options], Dataset], given: Mapping[str, Any], choices: Sequence[Choice], before: str, depth: int
) -> list[Choice]:
    """Load with each choice, keep those that succeed, and append their episodes, steps and mean return to the text."""
    tried: list[Choice] = []
    for text, change in choices[:_MOST_CHOICES]:
        options, text = merged_options(given, change), f"{before}; {text}" if before else text
        try:
            tried.append(Choice(f"{text}: {_outcome(read(checked_options(options)))}", options))
        except InspectorError as error:
            if depth < _DEEPEST_QUESTION and len(tried) < _MOST_CHOICES:
                tried += _working_choices(read, options, error.choices, text, depth + 1)
    return tried


def _outcome(ds: Dataset) -> str:
    text = f"{count(ds.n_episodes, 'episode')}, {count(ds.n_steps, 'step')}"
    if ds.rewards is None or not ds.complete.any():
        return text
    returns = np.add.reduceat(ds.rewards[:], ds.offsets[:-1], dtype=np.float64)
    return f"{text}, mean return {number(returns[ds.complete].mean())}"


class Source:
    """One source, whose tree is opened once however many sets of options are tried on it."""

    def __init__(self, source: Any, options: Options, name: str | None = None, find: Any = None) -> None:
        self.source = source.dataset() if isinstance(source, Collector) else source
        self.text_options, self.find = TextOptions(**{n: getattr(options, n) for n in TABLE_OPTIONS}), find
        self.is_path = isinstance(source, str | os.PathLike)
        self.label = name or source_name(source)
        self.origin = self.label if name or self.is_path else IN_MEMORY
        self.paths = (str(Path(source).expanduser().absolute()),) if self.is_path and not is_url(source) else ()

    @cached_property
    def tree(self) -> Node:
        return self.source if isinstance(self.source, Tree) else open_source(self.source, self.text_options)

    def read(self, options: Options, is_part: bool) -> Dataset:
        """Find the steps in the tree and build the dataset. `is_part` is set for one of several sources."""
        if isinstance(self.source, Dataset):
            if unusable := [f"`{name}`" for name in options.given() if name not in _DATASET_OPTIONS]:
                raise OptionError(
                    f"A Dataset is loaded already, so {listed(unusable)} cannot apply. Load its source again."
                )
            return self.source
        tree, notes = self.tree, list[str]()
        with self.named_in_errors():
            places, as_items = self.find(tree) if self.find else (locate(tree, options, notes), None)
            as_items = are_items(places, options) if as_items is None else as_items
            return _read_and_annotate(places, self.origin, options, notes, self.paths, as_items, is_part)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Prefix errors raised inside with this source's name, and attach its tree for the front ends."""
        try:
            yield
        except MappingError as error:
            unmapped = error if isinstance(error, UnmappedError) else UnmappedError(str(error))
            unmapped.source, unmapped.tree = self.label, vars(self).get("tree")
            if not str(error).startswith(self.label):
                unmapped.args = (f"{self.label}: {error}",)
            raise unmapped from None
        except MemoryError as error:
            raise LimitError(f"{self.label} needs more memory than is free. Open a part of it with `key`.") from error


def read_sources(sources: list[Source], options: Options, is_part: bool = False) -> Dataset:
    """Read the sources as one stream if they are shards of one, and otherwise one by one, and merge them."""
    if (series := _read_series(sources, options)) is not None:
        return with_action_options([series], options)[0]
    parts = [source.read(options, is_part or len(sources) > 1) for source in track(sources, "Opening files")]
    parts = with_action_options(parts, options)
    return parts[0] if len(parts) == 1 else joined(parts)


def _read_series(sources: list[Source], options: Options) -> Dataset | None:
    """Read files with numbered names, as a shell's * lists them, as one stream. Return None if they are separate."""
    names = [source.label for source in sources]
    is_series = len(set(map(family, names))) == 1 < len(names) == len(set(names)) or (options.files and len(names) > 1)
    if not is_series or not all(source.is_path for source in sources):
        return None
    places, notes = [], list[str]()
    for source in track(sources, "Opening files"):
        with source.named_in_errors():
            found = locate(source.tree, options, notes)
        if len(found) > 1 or found[0].producer is not None:
            return None
        places.append(found[0]._replace(source=source.label))
    with sources[0].named_in_errors():
        try:
            if not are_items(places, options) or not items_continue(places, options):
                return None
        except UnmappedError as error:
            if error.choices:
                raise
            return None  # the files may still load one by one
        except MappingError:
            return None
        paths = tuple(p for source in sources for p in source.paths)
        return _read_and_annotate(places, names[0], options, notes, paths, as_items=True, is_part=True)


def _read_and_annotate(
    places: list[Place],
    source: str,
    options: Options,
    notes: list[str],
    paths: tuple[str, ...],
    as_items: bool,
    is_part: bool,
) -> Dataset:
    """Read the places, and record the assumptions, the fields left out, the paths and the options in the dataset."""
    try:
        ds = read_places(places, source, options, as_items, is_part)
    except MappingError as error:  # a header that was not found may be the cause
        doubts = [note for note in reader_assumptions(places) if "`header_row`" in note]
        error.args = (" ".join([str(error), *doubts[:2]]),)
        raise
    known = {*ds.extras, *ds.left_out, *(name for names in ds.metadata.fields.values() for name in names)}
    beside = {name: why for name, why in passed_over(places).items() if name.rpartition("/")[2] not in known}
    # A selection forgets the declared total, so the shortfall is recorded here, for every later export to list.
    if (declared := ds.metadata.total_steps or 0) > ds.n_steps:
        notes = [*notes, f"The source declares {count(declared, 'step')}, but only {ds.n_steps:,} were found in it."]
    return replace(
        ds,
        assumptions=(*reader_assumptions(places), *notes, *ds.assumptions),
        left_out={**ds.left_out, **beside},
        source_paths=paths,
        metadata=replace(ds.metadata, load_options=options.given()),
    )


def _is_several(source: Any) -> bool:
    is_sequence = isinstance(source, list | tuple) and len(source) > 0
    return is_sequence and all(isinstance(one, str | os.PathLike | Dataset | Collector) for one in source)
