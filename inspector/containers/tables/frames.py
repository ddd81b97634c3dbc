"""DataFrames and their relatives in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.containers.limits import require_fields
from inspector.containers.tables.columns import index_columns, make_table
from inspector.containers.tables.python_values import cells_node
from inspector.containers.tree import Node, Tree
from inspector.core.column import ArrayColumn
from inspector.core.errors import ReadError
from inspector.core.indices import Array, Mask


def frame_table(frame: Any, name: str) -> Tree:
    levels = [(label, _values(frame.index.get_level_values(n))) for n, label in enumerate(frame.index.names)]
    return labelled_table([(label, _values(values)) for label, values in frame.items()], name, levels)


def labelled_table(columns: Sequence[tuple[Any, Array]], name: str, levels: Sequence[tuple[Any, Array]]) -> Tree:
    """Build a table from pandas columns and named index `levels`. A label such as ("obs", 0) becomes `obs.0`."""
    taken = {None, *(label[0] if isinstance(label, tuple) else label for label, _ in columns)}
    columns = [*(level for level in levels if level[0] not in taken), *columns]
    require_fields(len(columns), name)
    children: dict[str, Node] = {}
    for label, values in columns:
        key = ".".join(str(part).strip() for part in (label if isinstance(label, tuple) else [label]) if part != "")
        if key in children:
            raise ReadError(f"{name} has several columns named {key!r}. Give each its own name.")
        if values.dtype.kind in "biuf":
            children[key] = ArrayColumn(values.astype(values.dtype.newbyteorder("="), copy=False))
        elif values.dtype.kind == "O":
            children[key] = cells_node(values.tolist(), name, key)
        else:
            children[key] = ArrayColumn(values.astype(str).astype(object))
    return make_table(children | index_columns([level for label, level in levels if label is None], list(children)))


def with_blanks(values: Array, blank: Mask) -> Array:
    """Convert `values` to an object array, with None where `blank` is true."""
    cells = values.astype(object)
    cells[blank] = None
    return cells


def _values(series: Any) -> Array:
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    if series.dtype.kind in "biuf" and not series.hasnans:
        return np.asarray(series.to_numpy())
    if series.dtype.kind in "mM":
        series = series.astype(str)
    return with_blanks(series.astype(object).to_numpy(), np.asarray(series.isna()))
