"""Diffusion Policy's ReplayBuffer: arrays under `data`, cut by the cumulative `meta/episode_ends`."""

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.errors import MappingError, ReadError
from inspector.loader.layout import Layout
from inspector.loader.nodes import opened
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "diffusion-policy"


def matches(tree: Tree) -> bool:
    return "data" in tree and "meta" in tree and isinstance(tree["meta"], Tree) and "episode_ends" in tree["meta"]


def layout(tree: Tree, options: Options) -> Layout:
    data, ends = tree["data"], tree["meta"]["episode_ends"]
    if not isinstance(data, Tree) or not isinstance(ends, Column) or ends.dtype.kind not in "iu":
        raise MappingError("Its data is no group of arrays, or its episode_ends are no row numbers. Save it again.")
    steps, unreadable, notes = {}, {}, []
    for name in data:
        try:
            steps[name] = data[name]
        except ReadError as error:  # real-robot recordings keep their frames in image codecs
            if name in ("action", "reward"):
                raise
            unreadable[name] = error
        if absent := getattr(steps.get(name), "absent_chunks", 0):
            notes.append(
                f"{name} lacks {absent:,} of its chunks, which read as its fill value. Check that the copy is whole."
            )
    table = raw_table(steps | unreadable | {"meta": {name: opened(tree["meta"], name) for name in tree["meta"]}})
    fields = table.present(action="action", reward="reward")
    observed = [name for name in steps if name not in fields]
    lengths, ignored = np.diff(ends[:].ravel(), prepend=0), {"meta.episode_ends": None}
    return Layout(table, {"observation": observed, **fields}, lengths=lengths, ignored=ignored, assumptions=notes)
