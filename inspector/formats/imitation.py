"""The trajectories of the imitation library: pickled, concatenated in an npz, or a row each in a table."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inspector.containers.tables.columns import Ragged
from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.episode import End
from inspector.core.errors import MappingError
from inspector.core.nested import map_leaves
from inspector.core.views import merge_axes
from inspector.formats.gathering.leaves import Episodic, is_array, is_list
from inspector.formats.layout import Episodes, Layout
from inspector.formats.shards import columns_of
from inspector.formats.state import ONLY_FLAGS, array, counts
from inspector.loader.options import Options

NAME = "imitation"

_NEEDED = {"obs", "acts", "terminal"}
# `terminal` is one flag an episode, and is set at time limits too.
_FIELDS = ONLY_FLAGS | {
    "observation": "obs",
    "action": "acts",
    "done": "terminal",
    "terminated": None,
    "truncated": None,
}


def matches(tree: Tree) -> bool:
    is_table = tree.kind == "table" and "infos" in tree
    return tree.keys() >= _NEEDED and ("indices" in tree or is_table or _is_trajectory(tree))


def matches_list(items: Sequence[Any]) -> bool:
    return _is_trajectory(items[0])


def layout(node: Any, options: Options) -> Layout:
    if _is_trajectory(node):
        node = [node]
    if is_list(node):
        if not all(map(_is_trajectory, node)):
            raise MappingError("Not all of its items are trajectories. Save them again.")
        ends = _ends([item["terminal"] for item in node], [_last(item.get("infos")) for item in node])
        return Layout(Episodes(node), _FIELDS, ends=ends)
    finished, infos = array(node, "terminal")[:], node.get("infos")
    if "indices" in node:
        splits = counts(node, "indices") if len(array(node, "indices")) else []
        offsets = np.array([0, *splits, len(array(node, "acts"))])
        listed = is_list(infos) and len(infos) == offsets[-1] > max(splits, default=0) and min(offsets) == 0
        ends = _ends(finished, [infos[row - 1] for row in offsets[1:]]) if listed else None
        return Layout(node, _FIELDS, ignore=["indices"], axes="step", lengths=np.diff(offsets), ends=ends)
    steps = {name: node[name] if name == "terminal" else _episodic(node[name]) for name in node}
    return Layout(steps, _FIELDS, axes="step", ends=_ends(finished, [_last(row) for row in infos]))


def _is_trajectory(node: Any) -> bool:
    is_object = isinstance(node, Tree) and "." in node.kind and node.keys() >= _NEEDED
    return is_object and is_array(node["acts"]) and isinstance(node["terminal"], bool | int)


def _episodic(cells: Any) -> Any:
    """Lists of differing length are flat already. Equally long ones arrive with an axis for time."""
    if isinstance(cells, Ragged):
        values: Any = columns_of(cells.values) if isinstance(cells.values, Mapping) else cells.values
        return map_leaves(lambda leaf: Episodic(leaf, cells.offsets) if isinstance(leaf, Column) else leaf, values)
    if isinstance(cells, Column) and cells.ndim > 1:
        return Episodic(merge_axes(cells), np.arange(len(cells) + 1) * cells.shape[1])
    return None


def _ends(finished: Any, last_infos: list[Any]) -> list[End] | None:
    """None where no episode's last info tells a time limit from a termination."""
    limits = [info.get("TimeLimit.truncated") if isinstance(info, Mapping) else None for info in last_infos]
    if all(limit is None for limit in limits) or len(limits) != len(finished):
        return None
    reasons = [End.UNKNOWN if limit is None else End.TRUNCATED if limit else End.TERMINATED for limit in limits]
    return [reason if flag else End.OPEN for flag, reason in zip(finished, reasons, strict=True)]


def _last(infos: Any) -> Any:
    """A table holds each info as JSON."""
    info = infos[-1] if (is_list(infos) or is_array(infos)) and len(infos) else None
    try:
        return json.loads(info) if isinstance(info, str) else info
    except (ValueError, RecursionError) as error:
        raise MappingError("One of its infos is not valid JSON. Copy or save it again.") from error
