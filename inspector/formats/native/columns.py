"""The columns of an exported steps table by role, whichever kind of file holds them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.described.manifest import MANIFEST, TEXT, Field, fields_of
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array
from inspector.core.views import Mapped, cast

STEP_ROLES = ("episode", "step", "observation", "action", "reward", "terminated", "truncated")
PER_EPISODE = ("end", "complete", "has_start", "has_final_observation")
STORED_ROLES = ("stored_terminated", "stored_truncated", "stored_done", "stored_step")


def columns_by_role(tree: Tree, manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Nested as the dataset had them. Arrays that were added to the file since are extras, if they fit."""
    nodes, keyed = dict(_leaves(tree)), []
    for field, meaning in zip(fields_of(manifest), manifest["columns"], strict=True):
        if field.name in nodes or meaning["role"] != "extra":
            column = _column(nodes.pop(field.name), field)
            keyed.append(([meaning["role"], *meaning["keys"]], cast(column, meaning.get("restore", column.dtype))))
    roles = nest(keyed)
    added = {name: node for name, node in nodes.items() if isinstance(node, Column) and len(node) == len(roles["step"])}
    return roles | {"extra": added | roles["extra"]}


def nest(keyed: Iterable[tuple[list[str], Column]]) -> dict[str, Any]:
    """Each column under its role and then its keys."""
    roles: dict[str, Any] = {"extra": {}}
    for keys, column in keyed:
        parent = roles
        for group in keys[:-1]:
            parent = parent.setdefault(group, {})
        parent[keys[-1]] = column
    return roles


def _leaves(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Some containers read a dot in a name as nesting, which this undoes."""
    for name in tree:
        if isinstance(node := tree[name], Tree):
            yield from _leaves(node, f"{prefix}{name}.")
        elif name != MANIFEST:
            yield prefix + name, node


def _column(node: Any, field: Field) -> Column:
    if isinstance(node, Sequence) and field.is_text:  # a pt file
        return ArrayColumn(np.array(list(node), object).reshape(len(node), *field.shape))
    if not isinstance(node, Column):
        raise TypeError(f"{field.name} is not an array")
    if field.is_text and node.dtype == np.uint8:  # safetensors
        return Mapped(partial(_decoded, node.shape[-1]), [node], field.shape, TEXT)
    return node


def _decoded(width: int, rows: Array) -> Array:
    texts = np.ascontiguousarray(rows).view(f"S{width}")[..., 0]
    return np.char.decode(texts, errors="replace").astype(object)
