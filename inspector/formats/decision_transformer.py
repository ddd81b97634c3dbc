"""The Decision Transformer's datasets: a pickled list of paths, or a table with one episode a row."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.column import Column
from inspector.core.episode import End
from inspector.core.indices import evenly_spaced
from inspector.loader.layout import Layout, equal_rows
from inspector.loader.nodes import is_array
from inspector.loader.options import Options
from inspector.loader.raw_table import items_table, raw_table

NAME = "decision-transformer"
_PATH_KEYS = {"observations", "next_observations", "actions", "rewards", "terminals"}
_TABLE_KEYS = {"observations", "actions", "rewards", "dones"}


def matches(tree: Tree) -> bool:
    """Recognise a table of equally long episodes, which would otherwise look like parallel environments."""
    if tree.kind != "table" or set(tree) != _TABLE_KEYS:
        return False
    observations, rewards, dones = tree["observations"], tree["rewards"], tree["dones"]
    columns = [column for column in (observations, rewards, dones) if isinstance(column, Column) and column.ndim > 1]
    return len(columns) == 3 and len({column.shape[:2] for column in columns}) == 1 and rewards.shape[1] > 1


def matches_list(items: Sequence[Any]) -> bool:
    sample = [items[number] for number in evenly_spaced(len(items), 8)]
    # Items that all have one row are rather steps with a batch axis.
    are_paths = all(map(_is_path, sample)) and any(len(item["terminals"]) > 1 for item in sample)
    # Equally long ones may be steps of several environments, whose next observations are in the next item.
    return are_paths and not any(_leads_to(*pair) for pair in pairwise(items[:3]))


def _leads_to(first: Any, second: Any) -> bool:
    following, now = np.asarray(first["next_observations"]), np.asarray(second["observations"])
    moves = not np.array_equal(first["observations"], following)
    return moves and following.shape == now.shape and equal_rows(following, now).mean() > 0.5


def layout(node: Any, options: Options) -> Layout:
    fields = {"observation": "observations", "action": "actions", "reward": "rewards"}
    if isinstance(node, Tree):
        return Layout(raw_table(node), fields | {"done": "dones"}, "episode,step")
    text = (
        "A path whose last terminals is unset is taken as truncated, not as unfinished, because the Decision "
        "Transformer's script saves only finished paths and leaves timeouts out."
    )
    fields |= {"next_observation": "next_observations", "terminated": "terminals"}
    note = Assumption(text, {"format": "generic"})
    return Layout(items_table(node), fields, unflagged_end=End.TRUNCATED, assumptions=[note])


def _is_path(item: Any) -> bool:
    if not isinstance(item, Mapping) or set(item) != _PATH_KEYS or not all(is_array(item[key]) for key in _PATH_KEYS):
        return False
    terminals = item["terminals"]
    return item["observations"].ndim > 1 and len(terminals) == len(item["observations"]) and not terminals[:-1].any()
