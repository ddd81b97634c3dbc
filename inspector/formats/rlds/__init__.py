"""RLDS, the format of Open X-Embodiment and RL Unplugged: a TensorFlow Datasets folder, or one of its shards."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.folders import Folder
from inspector.containers.opening import folder_around
from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.episode import End
from inspector.core.errors import OptionError
from inspector.core.evidence import Metadata
from inspector.core.indices import Indices
from inspector.core.nested import leaves
from inspector.core.progress import track
from inspector.formats.gathering.leaves import spread
from inspector.formats.last_rows import two_readings
from inspector.formats.layout import Layout
from inspector.formats.shards import Steps, join_shards
from inspector.loader.options import Options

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
    parts = {name: shard_steps(shards[name], name, tensors, notes) for name in track(names, "Indexing shards")}
    steps = join_shards(
        {name: part[0] for name, part in parts.items()}, ("observation", "action", "reward", "is_"), notes
    )
    lengths = np.concatenate([part[1] for part in parts.values()])
    if options.last_step_is_transition is None and options.stored_late is None:
        _require_blank_last_rows(steps, np.cumsum(lengths)[lengths > 0] - 1)
    return _layout(steps, lengths, total, notes)


def shard_files(tree: Folder, options: Options, notes: list[str]) -> tuple[list[str], int | None]:
    """The shards that `layout` would read, relative to the folder, and the episodes that they should hold."""
    from inspector.formats.rlds.description import Description

    folder = _described(tree, notes) or tree
    names, total = Description(folder).choose(options.key, notes)
    version = "" if folder is tree else folder.name.rpartition("/")[2] + "/"
    return [version + name for name in names], total


def _layout(steps: Steps, lengths: Indices, total: int | None, notes: list[str]) -> Layout:
    named_columns = [pair for key, value in steps.items() for pair in leaves(value, key)]
    texts = [c for name, c in named_columns if _INSTRUCTION.fullmatch(name) and c.dtype.kind == "O" and c.ndim == 1]
    if texts:
        steps.setdefault("language_instruction", texts[0])
    # A record is an episode, whatever ids it carries. One without is_last was cut off.
    fields: dict[str, str | None] = dict.fromkeys(("episode", "env", "step", "first", "not_done", "mask", "length"))
    named = {"observation": "observation", "action": "action", "terminated": "is_terminal", "done": "is_last"}
    fields |= {role: name for role, name in named.items() if name in steps}
    return Layout(
        steps,
        fields,
        ignore=["is_first"],
        axes="step",
        lengths=lengths,
        flags_cut=False,
        unflagged_end=None if "is_last" in steps else End.UNKNOWN,
        last_step_is_transition=False,
        metadata=Metadata(total_episodes=total),
        assumptions=notes,
    )


def _described(folder: Folder | None, notes: list[str] | None = None) -> Folder | None:
    """The folder with the descriptions: this one, or the newest version in it."""
    if folder is None or (folder.is_file("features.json") and folder.is_file("dataset_info.json")):
        return folder
    versions = [name for name in folder if _VERSION.fullmatch(name) and folder.has(f"{name}/features.json")]
    if len(versions) > 1 and notes is not None:
        notes.append(f"Only the newest version, {versions[-1]}, is read. To read another, open its folder.")
    return folder.folder(versions[-1]) if versions else None


def _require_blank_last_rows(steps: Steps, last_rows: Indices) -> None:
    rows = {"reward": last_rows, "action": last_rows[spread(len(last_rows), _PROBED_EPISODES)]}
    for field, found in (("reward", "a reward"), ("action", "an action")):
        columns: list[Column] = [column for _, column in leaves(steps.get(field, {})) if column.is_numeric]
        if any(np.nan_to_num(column[rows[field]]).any() for column in columns):
            raise two_readings("RLDS", found)
