"""What libraries save beside their arrays: numbers, spaces and infos. A damaged file may hold anything there."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import MappingError
from inspector.core.metadata import Space
from inspector.core.nested import leaves
from inspector.loader.nodes import is_list
from inspector.loader.records import record_columns


def has(state: Any, *names: str) -> bool:
    """Tell whether each name is a child or an attribute of `state`."""
    return isinstance(state, Mapping) and all(name in state or name in getattr(state, "attrs", ()) for name in names)


def entry(state: Any, *path: str) -> Any:
    """Return the child or attribute at this path, or raise a MappingError that names it."""
    for name in path:
        holder = {} if not isinstance(state, Mapping) else state if name in state else getattr(state, "attrs", {})
        if name not in holder:
            raise MappingError(f"Its {'/'.join(path)} is missing. Save it again, and copy all of it.")
        state = holder[name]
    return state


def counts(state: Any, *path: str) -> list[int]:
    """Read the one or several whole numbers at this path."""
    values = np.asarray(entry(state, *path)).ravel()
    if values.dtype.kind not in "biu" or not values.size:
        raise MappingError(f"Its {'/'.join(path)} is no whole number. Save it again.")
    return [int(value) for value in values]


def count(state: Any, *path: str) -> int:
    return counts(state, *path)[0]


def array(state: Any, *path: str) -> Column:
    found = entry(state, *path)
    if not isinstance(found, Column):
        raise MappingError(f"Its {'/'.join(path)} is no array. Save it again.")
    return found


def declared_count(value: Any) -> int | None:
    """Read a horizon or a total. Return None if it is missing, infinite or not positive."""
    return int(value) if isinstance(value, int | np.integer) and value > 0 else None


def action_space(space: Any) -> Space | None:
    """Read a Gym space from its attributes or Minari's JSON. Return None for a nested or unknown space."""
    if not isinstance(space, Mapping):
        return None
    kind = space.kind.rpartition(".")[2] if isinstance(space, Tree) and "type" not in space else space.get("type")
    numbers = {name: np.asarray(space[name]) for name in ("low", "high", "n", "nvec", "start") if name in space}
    if any(value.dtype.kind not in "iuf" for value in numbers.values()):
        return None
    if kind == "MultiBinary":
        return Space(np.array(0), np.array(1), discrete=True)
    if (sizes := numbers.get("nvec", numbers.get("n"))) is not None:
        start = numbers.get("start", np.zeros_like(sizes))
        return Space(start, start + sizes - 1, discrete=True)
    return Space(numbers["low"], numbers["high"]) if {"low", "high"} <= numbers.keys() else None


def infos_by_environment(rows: Any, shape: Sequence[int]) -> dict[str, Column]:
    """Turn info dicts listed as [step][environment] into columns with those two axes."""
    if not is_list(rows) or len(rows) != shape[0] or any(not is_list(row) or len(row) != shape[1] for row in rows):
        return {}
    fields = record_columns(list(chain.from_iterable(rows))) if any(map(any, rows)) else {}
    found = ((name, leaf) for key, field in fields.items() for name, leaf in leaves(field, key))
    return {
        name: ArrayColumn(leaf[:].reshape(*shape[:2], *leaf.row_shape))
        for name, leaf in found
        if isinstance(leaf, Column)
    }
