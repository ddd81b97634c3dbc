"""Tianshou's buffers, pickled or from `save_hdf5`: one ring, or one per environment end to end."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.files import MemoryFile
from inspector.containers.pickles.machine import is_pickle
from inspector.containers.readers import open_file
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import MappingError
from inspector.core.indices import Indices
from inspector.formats.state import count, counts, entry, has
from inspector.loader.layout import Layout, Ring
from inspector.loader.nodes import is_list
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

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
    table = raw_table(_without_hindsight(tree, steps))
    # Before version 0.4.10 there was only `done`, and Gym reported a time limit in the info.
    fields = table.present(truncated="info/TimeLimit.truncated") | table.present(**_FIELDS)
    notes = []
    if has(tree, "stack_num") and (n_stacked := count(tree, "stack_num")) > 1:
        notes.append(f"Observations are shown as stored. The buffer stacks the last {n_stacked} when it is sampled.")
    return Layout(table, fields, rings=_rings(tree), assumptions=notes)


def _without_hindsight(tree: Tree, steps: Any) -> Any:
    """Restore the goals and rewards that a HER buffer has rewritten in place for its last sample."""
    parts = tree.get("buffers")
    for buffer, start in zip(parts, counts(tree, "_offset"), strict=False) if is_list(parts) else [(tree, 0)]:
        if has(buffer, "_altered_indices", "_original_meta") and np.size(
            rows := np.asarray(buffer["_altered_indices"])
        ):
            steps = _restored(steps, buffer["_original_meta"], start + rows.astype(np.int64))
    return steps


def _restored(stored: Any, original: Any, rows: Indices) -> Any:
    if isinstance(stored, Mapping) and isinstance(original, Mapping):
        return {key: _restored(child, original.get(key), rows) for key, child in stored.items()}
    if not isinstance(stored, Column) or not isinstance(original, Column):
        return stored
    if original.shape != rows.shape + stored.row_shape or not 0 <= rows.min() <= rows.max() < len(stored):
        raise MappingError("Its _original_meta does not fit its _altered_indices. Save the buffer again.")
    values = stored[:].copy()
    values[rows] = original[:]
    return ArrayColumn(values)


def _rings(tree: Tree) -> list[Ring]:
    if "_offset" not in tree:
        size, position = (
            count(tree, "_size"),
            count(tree, "_insertion_idx" if has(tree, "_insertion_idx") else "_index"),
        )
        # `from_data` fills a buffer exactly, and leaves its newest index at 0 instead of at the last row.
        is_from_data = position == 0 == count(tree, "last_index")
        return [Ring(size, position, wrapped=size == count(tree, "maxsize") and not is_from_data)]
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
    """Unpickle the arrays of objects, such as text or tuples, that `save_hdf5` stores as bytes."""
    if isinstance(node, Mapping):
        return {key: _unpickled(child) for key, child in node.items()}
    if not isinstance(node, Column) or node.dtype != np.int8 or node.ndim != 1:
        return node
    data = node[:].tobytes()
    return open_file(MemoryFile(data, "An array of objects")) if is_pickle(data) and data.endswith(b".") else node
