"""cpprb's buffers, and the npz of `save_transitions`, whose `data` is a pickled dict of the user's own columns."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.errors import MappingError
from inspector.core.indices import Array
from inspector.formats.state import array, entry
from inspector.loader.infer import infer
from inspector.loader.layout import Layout, Ring
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "cpprb"


def matches(tree: Tree) -> bool:
    return {"safe", "data", "Nstep", "cache", "next_of"} <= tree.keys() or hasattr(tree.instance, "get_all_transitions")


def layout(tree: Tree, options: Options) -> Layout:
    buffer = None if "safe" in tree else tree.instance
    if buffer.is_Nstep() if buffer is not None else tree["Nstep"] is True:
        raise MappingError(
            "Its rows are n-step transitions, whose rewards are sums, so returns would come out too large. "
            "To open them as they are, set `format` to generic."
        )
    if buffer is not None:
        size, position = buffer.get_stored_size(), buffer.get_next_index()
        has_wrapped = size == buffer.get_buffer_size() and options.write_position is None and options.ring is None
        layout = infer(raw_table(buffer.get_all_transitions()), replace(options, axes="step", ring=False))
        return replace(layout, rings=[Ring(size, position, wrapped=True)]) if has_wrapped else layout
    if not isinstance(tree["data"], Mapping):
        raise MappingError("Its data is no dict of arrays. Save it again.")
    steps = dict(tree["data"])
    if tree["safe"] is False:
        steps |= _uncompressed(tree)
    layout = infer(raw_table(steps), replace(options, axes="step"))  # the arrays have the user's own names
    if layout.rings or options.ring is not None:
        return layout
    text = (
        "cpprb does not save where it would write next. If the buffer had wrapped, give that row as `write_position`."
    )
    return replace(layout, assumptions=(*layout.assumptions, Assumption(text, {"ring": False}, confirms=True)))


def _uncompressed(tree: Tree) -> dict[str, Array]:
    """Expand the fields that share memory: next values and stacked frames. The cache holds the overwritten rows."""
    shifted = [] if tree["next_of"] is None else np.ravel(tree["next_of"]).tolist()
    columns = {f"next_{name}": np.roll(array(tree, "data", str(name))[:], -1, axis=0) for name in shifted}
    cache = entry(tree, "cache")
    for row, cached in cache.items() if isinstance(cache, Mapping) else ():
        for name in cached if isinstance(cached, Mapping) else ():
            if name not in columns:
                columns[name] = array(tree, "data", name)[:].copy()
            rows, value = columns[name], np.asarray(cached[name])
            if not row.isdecimal() or int(row) >= len(rows) or value.size != rows[0].size:
                raise MappingError(f"Its cache does not fit {name}. Save it again with safe=True.")
            rows[int(row)] = value.reshape(rows.shape[1:])
    return columns
