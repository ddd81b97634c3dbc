"""OGBench: flat arrays without rewards, in which each episode's flagged row is its final observation."""

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.formats.layout import Layout
from inspector.loader.options import Options

NAME = "ogbench"


def matches(tree: Tree) -> bool:
    if not {"observations", "actions", "terminals"} <= tree.keys() or "next_observations" in tree:
        return False
    if len(tree) == 3:  # Powderworld has no physics state, and stacks two colour images
        images = tree["observations"]
        return isinstance(images, Column) and images.dtype == np.uint8 and images.row_shape == (32, 32, 6)
    return "valids" in tree or ("qpos" in tree and "rewards" not in tree and "timeouts" not in tree)


def layout(tree: Tree, options: Options) -> Layout:
    notes = []
    if options.last_step_is_transition is None:
        notes.append(
            "Each episode's last row is taken as its final observation, as OGBench's loader does. Its action was "
            "executed too: to keep it as a step, set `last_step_is_transition`."
        )
    # The loader's compact form sets `terminals` on the last two rows, and `valids` to 0 on the last.
    compact = "valids" in tree
    fields = {"terminated": None, "mask": None} | ({"not_done": "valids"} if compact else {"done": "terminals"})
    return Layout(
        tree, fields, ignore=["terminals"] if compact else [], last_step_is_transition=False, assumptions=notes
    )
