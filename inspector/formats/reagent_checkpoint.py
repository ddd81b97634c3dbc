"""ReAgent's ReplayBuffer, and its checkpoint folder."""

import numpy as np

from inspector.containers.tree import Tree
from inspector.formats.checkpoints import Checkpoint, is_ring
from inspector.formats.layout import Layout
from inspector.formats.state import ONLY_FLAGS
from inspector.loader.options import Options

NAME = "reagent-checkpoint"
USES = ("checkpoint", "stack_size")

_PROBED_EPISODES = 8


def matches(tree: Tree) -> bool:
    return is_ring(tree)


def layout(tree: Tree, options: Options) -> Layout:
    saved = Checkpoint(tree, options.checkpoint)
    stack_size = options.stack_size or saved.stack_size
    starts = np.flatnonzero(saved.terminal[: saved.ring.size - 1])[:_PROBED_EPISODES] + 1
    if stack_size is None and len(starts) and not saved.steps["observation"][starts].any():
        saved.notes.append(
            "Episodes begin with a zero observation, which is loaded as a step. If the buffer stacked frames, "
            "those rows are padding: give `stack_size`."
        )
    # `terminal` is set at time limits too.
    fields = ONLY_FLAGS | {"done": "terminal", "terminated": None} | saved.mask_padding(saved.terminal, stack_size or 1)
    return Layout(saved.steps, fields, axes="step", rings=[saved.ring], assumptions=saved.notes)
