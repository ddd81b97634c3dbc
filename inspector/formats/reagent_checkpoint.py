"""ReAgent's ReplayBuffer, and its checkpoint folder."""

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.formats.checkpoints import FIELDS, Checkpoint, is_ring
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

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
        text = (
            "Episodes begin with a zero observation, which is loaded as a step. If the buffer stacked frames, "
            "those rows are padding: give `stack_size`."
        )
        saved.notes.append(Assumption(text, {"stack_size": 1}, confirms=True))
    # `terminal` is set at time limits too.
    fields = FIELDS | {"done": "terminal"} | saved.mask_padding(saved.terminal, stack_size or 1)
    return Layout(raw_table(saved.steps), fields, rings=[saved.ring], assumptions=saved.notes)
