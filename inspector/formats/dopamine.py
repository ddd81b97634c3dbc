"""Dopamine's replay checkpoints, in which the Atari replay data is published."""

import numpy as np

from inspector.containers.folders import Folder
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn
from inspector.core.errors import MappingError
from inspector.core.indices import Mask
from inspector.formats.checkpoints import FIELDS, Checkpoint, is_ring
from inspector.formats.state import counts
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "dopamine"
USES = ("checkpoint", "stack_size")


def matches(tree: Tree) -> bool:
    return is_ring(tree, "invalid_range") or _is_orbax(tree)


def _is_orbax(tree: Tree) -> bool:
    return isinstance(tree, Folder) and "replay" in tree and tree.has("replay/checkpoint.msgpack")


def layout(tree: Tree, options: Options) -> Layout:
    if _is_orbax(tree):
        raise MappingError(
            "It is an Orbax checkpoint of Dopamine's JAX replay buffer, which is not read. "
            "Restore it with Dopamine, and save its transitions as arrays."
        )
    saved = Checkpoint(tree, options.checkpoint)
    timed_out = _episode_ends(saved) & ~saved.terminal
    # The TensorFlow agents set `terminal` at time limits too. Only a recorded time limit shows that this one did not.
    fields = {"done": "terminal"}
    if timed_out.any():
        saved.steps["timed_out"] = ArrayColumn(timed_out)
        fields = {"terminated": "terminal", "truncated": "timed_out"}
    padding = saved.mask_padding(
        saved.terminal | timed_out, options.stack_size or saved.stack_size or _stack_size(saved)
    )
    return Layout(raw_table(saved.steps), FIELDS | fields | padding, rings=[saved.ring], assumptions=saved.notes)


def _stack_size(saved: Checkpoint) -> int:
    """Derive the stack size from `invalid_range`, which holds that many rows from the cursor on."""
    invalid = counts(saved.state, "invalid_range")
    size = len(invalid) - (saved.add_count - invalid[0]) % saved.capacity
    if size < 1:
        raise MappingError("Its invalid_range does not tell how many frames are stacked. Set `stack_size`.")
    return size


def _episode_ends(saved: Checkpoint) -> Mask:
    rows = saved.state.get("episode_end_indices", [])
    if not isinstance(rows, list) or not all(isinstance(row, int | np.integer) for row in rows):
        raise MappingError("Its episode_end_indices are no set of row numbers. Save the checkpoint again.")
    return np.isin(np.arange(saved.capacity), rows)
