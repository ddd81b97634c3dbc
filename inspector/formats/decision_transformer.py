"""The Decision Transformer's datasets: a pickled list of paths, or a table with one episode a row."""

from collections.abc import Mapping, Sequence
from typing import Any

from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.episode import End
from inspector.formats.gathering.leaves import is_array, spread
from inspector.formats.generic.records import holds_step_records
from inspector.formats.layout import Episodes, Layout
from inspector.loader.options import Options

NAME = "decision-transformer"
_PATH_KEYS = {"observations", "next_observations", "actions", "rewards", "terminals"}
_TABLE_KEYS = {"observations", "actions", "rewards", "dones"}


def matches(tree: Tree) -> bool:
    """Only episodes of equal length need saying: they look like a grid of parallel environments."""
    if tree.kind != "table" or set(tree) != _TABLE_KEYS:
        return False
    observations, rewards, dones = tree["observations"], tree["rewards"], tree["dones"]
    columns = [column for column in (observations, rewards, dones) if isinstance(column, Column) and column.ndim > 1]
    return len(columns) == 3 and len({column.shape[:2] for column in columns}) == 1 and rewards.shape[1] > 1


def matches_list(items: Sequence[Any]) -> bool:
    sample = [items[number] for number in spread(len(items), 8)]
    # Items that all have one row are rather steps with a batch axis.
    are_paths = all(map(_is_path, sample)) and any(len(item["terminals"]) > 1 for item in sample)
    return are_paths and not holds_step_records(items, Options())  # steps of several environments


def layout(node: Any, options: Options) -> Layout:
    if isinstance(node, Tree):
        return Layout(node, axes="episode,step", flags_cut=False)
    note = (
        "A path whose last terminals is unset is taken as truncated, because the Decision Transformer's script "
        "saves only finished paths and leaves timeouts out. If paths may be unfinished, set `format` to generic."
    )
    return Layout(Episodes(node), unflagged_end=End.TRUNCATED, assumptions=[note])


def _is_path(item: Any) -> bool:
    if not isinstance(item, Mapping) or set(item) != _PATH_KEYS or not all(is_array(item[key]) for key in _PATH_KEYS):
        return False
    terminals = item["terminals"]
    return item["observations"].ndim > 1 and len(terminals) == len(item["observations"]) and not terminals[:-1].any()
