"""D4RL: flat arrays in HDF5, with `infos` per step and `metadata` that never is."""

from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.loader.infer import infer
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "d4rl"
_REQUIRED = ("observations", "actions", "rewards", "terminals")
_OPTIONAL = ("timeouts", "next_observations", "infos", "metadata")


def matches(tree: Tree) -> bool:
    if tree.kind != "hdf5" or not all(name in tree for name in _REQUIRED):
        return False
    # The names are common, and so are other layouts under them. Only a root with D4RL's own entries is claimed.
    is_own = all(name.partition("/")[0] in _REQUIRED + _OPTIONAL for name in tree)
    return is_own and tree.location is not None and isinstance(tree["rewards"], Column)


def layout(tree: Tree, options: Options) -> Layout:
    """Infer the layout, because many home-made files have D4RL's names, but padding, rings or other axes."""
    return infer(raw_table(tree), options)
