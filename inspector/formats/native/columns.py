"""Group the columns of an exported steps table by role (observation, action, ...), for every kind of file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.described.manifest import MANIFEST, TEXT, TableField, fields_of
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array
from inspector.core.views import Mapped, cast

STEP_ROLES = ("episode", "step", "observation", "action", "reward", "terminated", "truncated")
PER_EPISODE = ("end", "complete", "has_start", "has_final_observation")
STORED_ROLES = ("stored_terminated", "stored_truncated", "stored_done", "stored_step")


def columns_by_role(tree: Tree, manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Rebuild each role's column or nested dict. An array added after the export becomes an extra if it has N rows."""
    nodes, keyed = dict(_leaves(tree)), []
    for field, entry in zip(fields_of(manifest), manifest["columns"], strict=True):
        if field.name in nodes or entry["role"] != "extra":
            column = _column(nodes.pop(field.name), field)
            keyed.append(([entry["role"], *entry["keys"]], cast(column, entry.get("restore", column.dtype))))
    roles = nest(keyed)
    added = {name: node for name, node in nodes.items() if isinstance(node, Column) and len(node) == len(roles["step"])}
    return roles | {"extra": added | roles["extra"]}


def nest(keyed: Iterable[tuple[list[str], Column]]) -> dict[str, Any]:
    """Build nested dicts from (path, column) pairs, where a path is a role followed by dict keys."""
    roles: dict[str, Any] = {"extra": {}}
    for keys, column in keyed:
        parent = roles
        for group in keys[:-1]:
            parent = parent.setdefault(group, {})
        parent[keys[-1]] = column
    return roles


def _leaves(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each array with its dotted name. Some readers turn the dots in a name into nesting, which this undoes."""
    for name in tree:
        if isinstance(node := tree[name], Tree):
            yield from _leaves(node, f"{prefix}{name}.")
        elif name != MANIFEST:
            yield prefix + name, node


def _column(node: Any, field: TableField) -> Column:
    if isinstance(node, Sequence) and field.is_text:  # a pt file
        return ArrayColumn(np.array(list(node), object).reshape(len(node), *field.shape))
    if not isinstance(node, Column):
        raise TypeError(f"{field.name} is not an array")
    if field.is_text and node.dtype == np.uint8:  # safetensors
        return Mapped(partial(_decode_utf8, node.shape[-1]), [node], field.shape, TEXT)
    return node


def _decode_utf8(width: int, rows: Array) -> Array:
    texts = np.ascontiguousarray(rows).view(f"S{width}")[..., 0]
    return np.char.decode(texts, errors="replace").astype(object)
