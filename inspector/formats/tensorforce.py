"""Tensorforce's recorder: npz traces whose `terminal` is 1 on termination and 2 where an episode was aborted."""

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "tensorforce"
_TERMINATED, _ABORTED = 1, 2


def matches(tree: Tree) -> bool:
    if tree.kind != "npz" or "terminal" not in tree or "reward" not in tree:
        return False
    groups = {name.partition("/")[0] for name in tree}
    if not {"states", "actions"} <= groups <= {"states", "actions", "terminal", "reward", "internals", "auxiliaries"}:
        return False
    terminal = tree["terminal"]
    if not isinstance(terminal, Column) or terminal.ndim != 1 or terminal.dtype.kind not in "iu":
        return False
    codes = terminal[:]  # with only 0 and 1 it may be anyone's flag, and it is read alike as home-made data
    return bool(np.isin(codes, (0, _TERMINATED, _ABORTED)).all() and (codes == _ABORTED).any())


def layout(tree: Tree, options: Options) -> Layout:
    fields = {"observation": "states", "action": "actions", "reward": "reward"}
    return Layout(
        raw_table(tree), fields | {"terminated": f"terminal=={_TERMINATED}", "truncated": f"terminal=={_ABORTED}"}
    )
