"""LeRobot datasets: folders of versions 2 and 3, and the Arrow and Parquet tables of earlier ones."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.folders import Folder
from inspector.containers.tables import read_table
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.episode import End
from inspector.core.errors import MappingError
from inspector.core.indices import expand_runs
from inspector.core.metadata import Metadata
from inspector.core.progress import track
from inspector.core.views import Mapped
from inspector.formats.lerobot.cameras import camera_columns, number_column
from inspector.formats.lerobot.meta import Meta, info_path
from inspector.formats.tables import Steps, columns_of, count_rows, join_shards
from inspector.loader.build.timeline import changes
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "lerobot"

_INDEX_COLUMNS = ("episode_index", "frame_index", "timestamp")
_NO_OBSERVATION = re.compile(r"actions?(\..*)?|next\..*|annotation\..*|(.*_)?index|timestamp|language_.*|task")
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
        if not isinstance(table, Tree) or not {"episode_index", "timestamp"} <= table.keys():
            raise MappingError(f"{file.name} lacks episode_index or timestamp. Download it again.")
        shards[file.name] = columns_of(table)
    steps = join_shards(shards, _NEEDED)
    if "frame_index" not in steps:  # GR00T's datasets have none, and the cameras need it
        starts = np.flatnonzero(changes(steps["episode_index"][:].ravel()))
        steps["frame_index"] = ArrayColumn(expand_runs(0 * starts, np.diff(starts, append=count_rows(steps))))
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
    table = raw_table(steps)
    fields: dict[str, Any] = table.present(action="actions", reward="reward", done="is_last")
    fields |= table.present(observation="observation", action="action", reward="next.reward", done="next.done")
    fields |= table.present(
        episode="episode_index", step="frame_index", terminated="is_terminal", truncated="next.truncated"
    )
    if "observation" not in fields:  # openpi's features have no prefix
        named = {*fields.values(), "is_first"}
        fields["observation"] = [
            name for name in table.fields if name not in named and not _NO_OBSERVATION.fullmatch(name)
        ]
    # `next.done` may be set on several rows or on none, and every episode that was saved had ended.
    return Layout(
        table,
        fields,
        row_order="step" if _is_shuffled(steps) else "episode",
        unflagged_end=End.UNKNOWN,
        metadata=metadata,
        assumptions=notes,
    )


def _is_shuffled(steps: Any) -> bool:
    """Tell whether frames are out of order within their episodes, and none is there twice."""
    episodes, frames = (steps[name][:].ravel() for name in ("episode_index", "frame_index"))
    order = np.argsort(episodes, kind="stable")
    if not ((np.diff(frames[order]) < 0) & ~changes(episodes[order])[1:]).any():
        return False
    order = np.lexsort((frames, episodes))
    return bool(changes(episodes[order], frames[order]).all())


class _Texts:
    def __init__(self, tasks: Mapping[int, str]) -> None:
        self.tasks = tasks

    def __call__(self, numbers: Any) -> Any:
        distinct, rank = np.unique(numbers, return_inverse=True)
        return np.array([self.tasks.get(number, "") for number in distinct.tolist()], object)[rank]
