"""RLlib's sample batches: a batch of columns, or one step, in each line of JSON or row of Parquet."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.tables import Ragged, UnparsedColumn
from inspector.containers.tables.python_values import table_of_records
from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.errors import MappingError, ReadError
from inspector.core.indices import Indices
from inspector.core.nested import leaves
from inspector.core.views import Rows, merge_axes
from inspector.formats.rllib.packed import is_packed, packed_columns, unpack_batch, unpack_step
from inspector.formats.tables import Steps, columns_of
from inspector.loader.errors import UnmappedError

NEEDED = ("obs", "new_obs", "actions", "rewards", "eps_id", "terminateds", "truncateds", "dones")


def holds_batches(tree: Tree) -> bool:
    if "policy_batches" in tree:
        return "type" in tree
    return "obs" in tree and "actions" in tree and ("eps_id" in tree or ("type" in tree and "new_obs" in tree))


def batch_steps(tree: Tree, policy: str | None, name: str) -> Steps:
    table = tree if tree.kind == "table" else table_of_records([tree], name)  # a file of one line
    if "policy_batches" in table:
        if "obs" in table:
            raise MappingError(f"{name} mixes batches of one agent and of several. Write them to separate files.")
        table = _one_policy(table["policy_batches"], policy)
    lengths = _batch_lengths(table)
    steps = {}
    for key, node in table.items():
        if isinstance(node, UnparsedColumn) and key in NEEDED:
            raise ReadError(node.problem)
        if key != "type":
            steps[key] = (
                _step_rows(node, f"{name}, {key}") if lengths is None else _batch_rows(node, lengths, f"{name}, {key}")
            )
    columns = columns_of(steps)
    if lengths is None:
        return columns
    # Recurrent policies add columns with a row per sequence.
    total = lengths.sum()
    return {k: v for k, v in columns.items() if k in NEEDED or all(len(column) == total for _, column in leaves(v))}


def _one_policy(policies: Any, policy: str | None) -> Any:
    names = [name for name in policies if isinstance(policies[name], Tree)] if isinstance(policies, Tree) else []
    if policy is None and len(names) > 1:
        raise UnmappedError(
            f"It holds the steps of several policies: {', '.join(names)}. Choose one with `key`.",
            [(f"Only {name}", {"key": name}) for name in names],
        )
    chosen = policy or next(iter(names), None)
    return policies[chosen] if chosen in names else {}


def _batch_lengths(table: Mapping[str, Any]) -> Indices | None:
    """Count the steps in each row. Return None if each row is one step."""
    guide = next((table[key] for key in ("eps_id", "rewards", "actions") if key in table), None)
    if isinstance(guide, Ragged):
        return np.diff(guide.offsets)
    if not isinstance(guide, Column) or guide.ndim == 1:
        return None
    absent = np.isnan(guide[:]).reshape(len(guide), -1).all(axis=1) if guide.dtype.kind == "f" else False
    return np.where(absent, 0, np.full(len(guide), guide.shape[1]))


def _step_rows(node: Any, name: str) -> Any:
    return packed_columns(node, np.ones(len(node), np.int64), unpack_step, name) if is_packed(node) else node


def _batch_rows(node: Any, lengths: Indices, name: str) -> Any:
    if isinstance(node, Mapping):
        return {key: _batch_rows(child, lengths, f"{name}.{key}") for key, child in node.items()}
    if isinstance(node, Ragged):
        return node.values
    if not isinstance(node, Column):
        return None
    if not lengths.all():  # a policy need not act in every batch
        node, lengths = Rows(node, np.flatnonzero(lengths)), lengths[lengths > 0]
    if is_packed(node):
        return packed_columns(node, lengths, unpack_batch, name)
    return merge_axes(node) if node.ndim > 1 else None
