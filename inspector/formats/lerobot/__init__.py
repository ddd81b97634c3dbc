"""LeRobot datasets: folders of versions 2 and 3, and the Arrow and Parquet tables of earlier ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.folders import Folder
from inspector.containers.tables import read_table
from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.episode import End
from inspector.core.errors import MappingError
from inspector.core.evidence import Metadata
from inspector.core.progress import track
from inspector.core.views import Mapped
from inspector.formats.layout import Layout
from inspector.formats.lerobot.cameras import camera_columns, number_column
from inspector.formats.lerobot.meta import Meta, info_path
from inspector.formats.shards import Steps, columns_of, count_rows, join_shards
from inspector.loader.options import Options

NAME = "lerobot"

_INDEX_COLUMNS = ("episode_index", "frame_index", "timestamp")
_NEEDED = ("observation", "action", "next.reward", *_INDEX_COLUMNS)


def matches(tree: Tree) -> bool:
    return info_path(tree) is not None if isinstance(tree, Folder) else _is_table(tree)


def layout(tree: Tree, options: Options) -> Layout:
    if not isinstance(tree, Folder):
        note = "This is one table of a LeRobot dataset. Open its whole folder for any videos and task texts."
        return _layout(columns_of(tree), Metadata(), [note])
    meta = Meta(tree)
    notes: list[str] = []
    shards = {}
    for file in track(meta.data_files(), "Indexing files"):
        table = read_table(file)
        if not _is_table(table):
            raise MappingError(f"{file.name} lacks one of {', '.join(_INDEX_COLUMNS)}. Download it again.")
        shards[file.name] = columns_of(table)  # type: ignore[arg-type]
    steps = join_shards(shards, _NEEDED, notes)
    steps |= camera_columns(meta, steps, notes)
    if isinstance(numbers := steps.get("task_index"), Column) and (tasks := meta.tasks()):
        steps.setdefault("language_instruction", Mapped(_Texts(tasks), [numbers], numbers.row_shape, object))
    declared = meta.declared(steps)
    if (declared.total_steps or 0) > count_rows(steps):
        found = len(np.unique(number_column(meta, steps, "episode_index")[:]))
        if found < (declared.total_episodes or 0):
            notes.append(f"The folder holds {found:,} of the {declared.total_episodes:,} episodes that it declares.")
    return _layout(steps, declared, notes)


def _is_table(table: Any) -> bool:
    return isinstance(table, Tree) and table.kind == "table" and all(name in table for name in _INDEX_COLUMNS)


def _layout(steps: Steps, metadata: Metadata, notes: list[str]) -> Layout:
    fields = {"episode": "episode_index", "step": "frame_index"}
    for role in ("observation", "action"):
        if any(name.partition(".")[0] == role for name in steps):
            fields[role] = role
    if "next.done" in steps:  # a dataset ported from RLDS has is_last too
        fields["done"] = "next.done"
    # `next.done` may be set on several rows or on none, and every episode that was saved had ended.
    return Layout(steps, fields, flags_cut=False, unflagged_end=End.UNKNOWN, metadata=metadata, assumptions=notes)


class _Texts:
    def __init__(self, tasks: Mapping[int, str]) -> None:
        self.tasks = tasks

    def __call__(self, numbers: Any) -> Any:
        distinct, rank = np.unique(numbers, return_inverse=True)
        return np.array([self.tasks.get(number, "") for number in distinct.tolist()], object)[rank]
