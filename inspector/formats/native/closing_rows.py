"""Our own d3rlpy export with `closing_row`, in which the last row of some episodes holds only a final observation."""

from functools import partial

import numpy as np

from inspector.containers.described.manifest import CLOSING_ROWS
from inspector.containers.tree import Lazy, Tree
from inspector.core.column import Column
from inspector.core.views import sliced
from inspector.formats import d3rlpy
from inspector.formats.state import array
from inspector.loader.layout import Layout
from inspector.loader.options import Options

NAME = d3rlpy.NAME


def matches(tree: Tree) -> bool:
    return CLOSING_ROWS in tree and d3rlpy.matches(tree)


def layout(tree: Tree, options: Options) -> Layout:
    closed = np.flatnonzero(array(tree, CLOSING_ROWS)[:])
    longer = {f"{field}_{episode}" for episode in closed for field in ("actions", "rewards")}
    entries = {name: Lazy(partial(_drop_last if name in longer else Tree.__getitem__, tree, name)) for name in tree}
    return d3rlpy.layout(Tree(entries, tree.kind), options)


def _drop_last(tree: Tree, name: str) -> Column:
    column = array(tree, name)
    return sliced(column, 0, max(0, len(column) - 1))
