"""The trajectories of the imitation library: pickled, concatenated in an npz, or a row each in a table."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inspector.containers.tables.columns import Ragged
from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.episode import End
from inspector.core.errors import MappingError
from inspector.core.views import merge_axes
from inspector.formats.state import array, counts
from inspector.formats.tables import columns_of
from inspector.loader.layout import Layout, RawTable
from inspector.loader.nodes import is_array, is_list
from inspector.loader.options import Options
from inspector.loader.raw_table import in_items, items_table, raw_table

NAME = "imitation"

_NEEDED = {"obs", "acts", "terminal"}
# `terminal` is one flag an episode, and is set at time limits too.
_FIELDS = {"observation": "obs", "action": "acts", "reward": "rews", "done": "terminal"}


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
        return _layout(items_table(node), ends)
    finished, infos = array(node, "terminal")[:], node.get("infos")
    if "indices" in node:
        splits = counts(node, "indices") if len(array(node, "indices")) else []
        offsets = np.array([0, *splits, len(array(node, "acts"))])
        listed = is_list(infos) and len(infos) == offsets[-1] > max(splits, default=0) and min(offsets) == 0
        ends = _ends(finished, [infos[row - 1] for row in offsets[1:]]) if listed else None
        return _layout(raw_table(node), ends, np.diff(offsets))
    steps = {name: node[name] if name == "terminal" else _episodic(node[name]) for name in node}
    return _layout(raw_table(steps), _ends(finished, [_last(row) for row in infos]))


def _layout(table: RawTable, ends: list[End] | None, lengths: Any = None) -> Layout:
    return Layout(table, table.present(**_FIELDS), lengths=lengths, ends=ends, ignored={"indices": None})


def _is_trajectory(node: Any) -> bool:
    is_object = isinstance(node, Tree) and "." in node.kind and node.keys() >= _NEEDED
    return is_object and is_array(node["acts"]) and isinstance(node["terminal"], bool | int)


def _episodic(cells: Any) -> Any:
    """Flatten a column with one list per episode into one row per step, keeping the episodes' offsets."""
    if isinstance(cells, Ragged):
        values: Any = columns_of(cells.values) if isinstance(cells.values, Mapping) else cells.values
        return in_items(values, cells.offsets)
    if isinstance(cells, Column) and cells.ndim > 1:
        return in_items(merge_axes(cells), np.arange(len(cells) + 1) * cells.shape[1])
    return None


def _ends(finished: Any, last_infos: list[Any]) -> list[End] | None:
    """Tell how each episode ended. Return None if no episode's last info has TimeLimit.truncated."""
    limits = list(map(_is_time_limit, last_infos))
    if all(limit is None for limit in limits) or len(limits) != len(finished):
        return None
    reasons = [End.UNKNOWN if limit is None else End.TRUNCATED if limit else End.TERMINATED for limit in limits]
    return [reason if flag else End.OPEN for flag, reason in zip(finished, reasons, strict=True)]


def _is_time_limit(info: Any) -> bool | None:
    """Read an info's TimeLimit.truncated, which jsonpickle writes as an object if it is NumPy's. None if unknown."""
    flag = info.get("TimeLimit.truncated") if isinstance(info, Mapping) else None
    if not isinstance(flag, Mapping):
        return None if flag is None else bool(flag)
    if isinstance(flag.get("value"), bool):  # with its handlers for NumPy
        return flag["value"]
    # Without them it is a call that takes one byte in base64, or a reference to an equal flag earlier in the info.
    found = set(re.findall(r'"py/b64": "(A[AQ]==)"', json.dumps(info if "py/id" in flag else flag, default=str)))
    return found == {"AQ=="} if len(found) == 1 else None


def _last(infos: Any) -> Any:
    """Return an episode's last info, parsing it if a table holds it as JSON."""
    info = infos[-1] if (is_list(infos) or is_array(infos)) and len(infos) else None
    try:
        return json.loads(info) if isinstance(info, str) else info
    except (ValueError, RecursionError) as error:
        raise MappingError("One of its infos is not valid JSON. Copy or save it again.") from error
