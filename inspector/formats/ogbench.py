"""OGBench: flat arrays without rewards, in which each episode's flagged row is its final observation."""

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.column import Column
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "ogbench"


def matches(tree: Tree) -> bool:
    if not {"observations", "actions", "terminals"} <= tree.keys() or "next_observations" in tree:
        return False
    if len(tree) == 3:  # Powderworld has no physics state, and stacks two colour images
        images = tree["observations"]
        return isinstance(images, Column) and images.dtype == np.uint8 and images.row_shape == (32, 32, 6)
    return "rewards" not in tree and "timeouts" not in tree and ("valids" in tree or "qpos" in tree)


def layout(tree: Tree, options: Options) -> Layout:
    text = (
        "Each episode's last row is taken as its final observation, as OGBench's loader does, though its action was "
        "executed too."
    )
    notes = [Assumption(text, {"last_step_is_transition": True})] * (options.last_step_is_transition is None)
    # The loader's compact form sets `terminals` on the last two rows, and `valids` to 0 on the last.
    ends = {"not_done": "valids"} if "valids" in tree else {"done": "terminals"}
    fields = {"observation": "observations", "action": "actions", **ends}
    return Layout(raw_table(tree), fields, closing_rows="last", ignored={"terminals": None}, assumptions=notes)
