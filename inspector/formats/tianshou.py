"""Tianshou's buffers, pickled or from `save_hdf5`: one ring, or one per environment end to end."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.files import MemoryFile
from inspector.containers.opening import open_file
from inspector.containers.pickles.machine import is_pickle
from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.errors import MappingError
from inspector.formats.layout import Layout, Ring
from inspector.formats.state import ONLY_FLAGS, count, counts, entry, has
from inspector.loader.options import Options

NAME = "tianshou"

_FIELDS = {
    "observation": "obs",
    "action": "act",
    "reward": "rew",
    "next_observation": "obs_next",
    "terminated": "terminated",
    "truncated": "truncated",
    "done": "done",
}


def matches(tree: Tree) -> bool:
    return "_meta" in tree and "last_index" in tree


def layout(tree: Tree, options: Options) -> Layout:
    steps = entry(tree, "_meta")
    if not isinstance(steps, Mapping) or "act" not in steps:
        raise MappingError("The buffer is empty. Check that the collector added any steps.")
    if tree.kind == "hdf5":
        steps = _unpickled(steps)
    fields = ONLY_FLAGS | {role: name if name in steps else None for role, name in _FIELDS.items()}
    # Before version 0.4.10 there was only `done`, and Gym reported a time limit in the info.
    if "truncated" not in steps and isinstance(info := steps.get("info"), Mapping) and "TimeLimit.truncated" in info:
        fields["truncated"] = "info/TimeLimit.truncated"
    return Layout(steps, fields, axes="step", rings=_rings(tree))


def _rings(tree: Tree) -> list[Ring]:
    if "_offset" not in tree:
        size, position = (
            count(tree, "_size"),
            count(tree, "_insertion_idx" if has(tree, "_insertion_idx") else "_index"),
        )
        return [Ring(size, position, wrapped=size == count(tree, "maxsize"))]
    # A vector buffer leaves its own `_size` at 0, and counts each newest row from the start of the whole array.
    starts, sizes, newest = (counts(tree, name) for name in ("_offset", "_lengths", "last_index"))
    if not len(starts) == len(sizes) == len(newest):
        raise MappingError("Its offsets, lengths and last indices differ in number. Save the buffer again.")
    stops = [*starts[1:], count(tree, "maxsize")]
    return [
        Ring(size, last + 1 - start if size else 0, wrapped=size == stop - start, start=start)
        for start, stop, size, last in zip(starts, stops, sizes, newest, strict=True)
    ]


def _unpickled(node: Any) -> Any:
    """`save_hdf5` stores an array of objects, such as text or tuples, as the bytes of its pickle."""
    if isinstance(node, Mapping):
        return {key: _unpickled(child) for key, child in node.items()}
    if not isinstance(node, Column) or node.dtype != np.int8 or node.ndim != 1:
        return node
    data = node[:].tobytes()
    return open_file(MemoryFile(data, "An array of objects")) if is_pickle(data) and data.endswith(b".") else node
