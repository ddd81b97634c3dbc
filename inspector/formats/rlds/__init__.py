"""RLDS, the format of Open X-Embodiment and RL Unplugged: a TensorFlow Datasets folder, or one of its shards."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.containers.folders import Folder
from inspector.containers.readers import folder_around
from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.episode import End
from inspector.core.errors import OptionError
from inspector.core.indices import Indices, evenly_spaced
from inspector.core.metadata import Metadata
from inspector.core.nested import leaves
from inspector.core.progress import track
from inspector.formats.tables import Steps, join_shards
from inspector.loader.errors import last_row_question
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "rlds"
USES = ("key",)

_VERSION = re.compile(r"\d+\.\d+\.\d+")
_INSTRUCTION = re.compile(r"(observation\.)?(natural_)?(language_)?instruction")
_PROBED_EPISODES = 32  # a writer treats all last rows alike, and reading an action means reading its episode


def matches(tree: Tree) -> bool:
    if isinstance(tree, Folder):
        return _described(tree) is not None
    return hasattr(tree, "index") and "steps" in tree


def layout(tree: Tree, options: Options) -> Layout:
    # Imported here, because protobuf takes longer to import than most files take to open.
    from inspector.formats.rlds.description import Description
    from inspector.formats.rlds.shards import shard_steps

    notes: list[str] = []
    folder = _described(tree if isinstance(tree, Folder) else folder_around(tree), notes)
    description = None if folder is None else Description(folder)
    shards: Mapping[str, Any] = {"The shard": tree}
    names, total = list(shards), None
    if description is None:
        notes.append("There is no features.json beside it, so tensors stay flat. Open the dataset's whole folder.")
    if description and isinstance(tree, Folder):
        shards, (names, total) = description.folder, description.choose(options.key, notes)
    elif options.key is not None:
        raise OptionError("`key` chooses a split of an RLDS folder, and this is one shard. Leave it out.")
    tensors = description.tensors if description else None
    unread: dict[str, Any] = {}
    parts = {name: shard_steps(shards[name], name, tensors, unread) for name in track(names, "Indexing shards")}
    steps = join_shards({name: part[0] for name, part in parts.items()}, ("observation", "action", "reward", "is_"))
    lengths = np.concatenate([part[1] for part in parts.values()])
    last_rows = np.cumsum(lengths)[lengths > 0] - 1
    # By the specification, an episode that was cut off has no is_last, and its last row is a whole step.
    has_last = "is_last" not in steps or bool(steps["is_last"][last_rows].any())
    if has_last and options.last_step_is_transition is None and options.stored_late is None:
        _require_blank_last_rows(steps, last_rows)
    ignored = {"is_first": None} | unread
    return replace(_layout(steps, lengths, total, notes), closing_rows="last" if has_last else "none", ignored=ignored)


def shard_files(tree: Folder, options: Options, notes: list[str]) -> tuple[list[str], int | None]:
    """List the shards that `layout` would read, relative to the folder, and count their declared episodes."""
    from inspector.formats.rlds.description import Description

    folder = _described(tree, notes) or tree
    names, total = Description(folder).choose(options.key, notes)
    version = "" if folder is tree else folder.name.rpartition("/")[2] + "/"
    return [version + name for name in names], total


def _layout(steps: Steps, lengths: Indices, total: int | None, notes: list[str]) -> Layout:
    named_columns = [pair for key, value in steps.items() for pair in leaves(value, key)]
    texts = [
        c
        for name, c in named_columns
        if _INSTRUCTION.fullmatch(name) and isinstance(c, Column) and c.dtype.kind == "O" and c.ndim == 1
    ]
    if texts:
        steps.setdefault("language_instruction", texts[0])
    # A record is an episode, whatever ids it carries. One without is_last was cut off.
    table, named = raw_table(steps), {"terminated": "is_terminal", "done": "is_last"}
    return Layout(
        table,
        table.present(observation="observation", action="action", reward="reward", **named),
        lengths=lengths,
        unflagged_end=None if "is_last" in steps else End.UNKNOWN,
        metadata=Metadata(total_episodes=total),
        assumptions=notes,
    )


def _described(folder: Folder | None, notes: list[str] | None = None) -> Folder | None:
    """Find the folder that holds features.json: this folder, or the newest version in it."""
    if folder is None or (folder.is_file("features.json") and folder.is_file("dataset_info.json")):
        return folder
    versions = [name for name in folder if _VERSION.fullmatch(name) and folder.has(f"{name}/features.json")]
    if len(versions) > 1 and notes is not None:
        notes.append(f"Only the newest version, {versions[-1]}, is read. To read another, open its folder.")
    return folder.folder(versions[-1]) if versions else None


def _require_blank_last_rows(steps: Steps, last_rows: Indices) -> None:
    rows = {"reward": last_rows, "action": last_rows[evenly_spaced(len(last_rows), _PROBED_EPISODES)]}
    for field, found in (("reward", "a reward"), ("action", "an action")):
        columns: list[Column] = [column for _, column in leaves(steps.get(field, {})) if column.is_numeric]
        if any(np.nan_to_num(column[rows[field]]).any() for column in columns):
            raise last_row_question("RLDS", found)
