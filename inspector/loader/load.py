"""`inspector.load`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.containers.opening import open_source, source_name
from inspector.containers.tables import TextOptions
from inspector.containers.tree import Node, Tree
from inspector.containers.urls import is_url
from inspector.core.dataset import IN_MEMORY, Collector, Dataset
from inspector.core.display import listed
from inspector.core.errors import LimitError, MappingError, OptionError, require_choice
from inspector.core.progress import track
from inspector.formats.actions import with_action_options
from inspector.formats.assembly.assembler import gathered
from inspector.formats.layout import Layout
from inspector.formats.reading import joined, layouts, locate, read_tree
from inspector.formats.registry import format_names
from inspector.formats.roles.picking import list_entries, nameable
from inspector.loader.errors import UnmappedError
from inspector.loader.options import TABLE_OPTIONS, Options
from inspector.loader.validation import checked_options

_DATASET_OPTIONS = ("action_range", "unscale_actions")
Reader = Callable[[Node, str, Options, bool], Dataset]


def load(source: Any, **options: Any) -> Dataset:
    """Open a path, a folder, a URL, an object in memory, or a list of them as one dataset.

    The format is recognised from the content. What had to be guessed is in `ds.assumptions`, each with the option
    that overrides it: `format`, `key`, `fields`, `axes`, `max_episode_steps`, `action_range`, `unscale_actions`,
    `write_position`, `stack_size`, `checkpoint`, `last_step_is_transition`, `stored_late`, and for text tables
    `delimiter`, `decimal`, `encoding` and `header_row`. Where the content allows two readings, an InspectorError
    names both.
    """
    checked = checked_options(options)
    if checked.format is not None:
        require_choice("format", checked.format, format_names())
    sources = list(source) if _is_several(source) else [source]
    parts = [_read_source(one, checked, len(sources) > 1) for one in track(sources, "Opening files")]
    parts = with_action_options(parts, checked)
    return parts[0] if len(parts) == 1 else joined(parts)


def open_tree(source: Any, **options: Any) -> Node:
    """One source's raw tree. Only the options for text tables bear on it."""
    return _open(source, checked_options(options))


def field_names(source: Any, **options: Any) -> tuple[str, ...]:
    """The names that `fields` may use for this source."""
    checked = checked_options(options)
    source = source[0] if _is_several(source) else source
    tree = _open(source, checked)
    with _blaming(source_name(source), tree):
        stated = layouts(locate(tree, checked, []), checked)[0]
        return nameable(list(list_entries(gathered(stated)))) if isinstance(stated, Layout) else ()


def _is_several(source: Any) -> bool:
    is_sequence = isinstance(source, list | tuple) and len(source) > 0
    return is_sequence and all(isinstance(one, str | os.PathLike | Dataset | Collector) for one in source)


def _open(source: Any, options: Options) -> Node:
    return open_source(source, TextOptions(**{name: getattr(options, name) for name in TABLE_OPTIONS}))


def load_part(
    source: Any, options: Options, is_part: bool, read: Reader = read_tree, name: str | None = None
) -> Dataset:
    """One source. A worker process passes `read` to take only some of it, and the `name` that the user gave it."""
    return with_action_options([_read_source(source, options, is_part, read, name)], options)[0]


def _read_source(
    source: Any, options: Options, is_part: bool, read: Reader = read_tree, name: str | None = None
) -> Dataset:
    if isinstance(source, Collector):
        source = source.dataset()
    if isinstance(source, Dataset):
        if unusable := [f"`{name}`" for name in options.given() if name not in _DATASET_OPTIONS]:
            raise OptionError(
                f"A Dataset is loaded already, so {listed(unusable)} cannot apply. Load its source again."
            )
        return source
    tree = source if isinstance(source, Tree) else _open(source, options)
    with _blaming(name or source_name(source), tree):
        origin = source_name(source) if isinstance(source, str | os.PathLike) else IN_MEMORY
        ds = read(tree, name or origin, options, is_part)
    on_disk = isinstance(source, str | os.PathLike) and not is_url(source)
    paths = (str(Path(source).expanduser().absolute()),) if on_disk else ()
    return replace(ds, source_paths=paths, metadata=replace(ds.metadata, load_options=options.given()))


@contextmanager
def _blaming(name: str, tree: Node) -> Iterator[None]:
    """A mapping failure names its source, and brings the tree along."""
    try:
        yield
    except MappingError as error:
        unmapped = error if isinstance(error, UnmappedError) else UnmappedError(str(error))
        unmapped.source, unmapped.tree = name, tree
        if not str(error).startswith(name):
            unmapped.args = (f"{name}: {error}",)
        raise unmapped from None
    except MemoryError as error:
        raise LimitError(f"{name} needs more memory than is free. Open a part of it with `key`.") from error
