"""RLlib's recorded episodes: a piece of one in each Parquet row, as msgpack."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import MappingError, ReadError
from inspector.core.indices import Array, offsets_of
from inspector.core.joined_fields import disagreement, join_field
from inspector.core.nested import Nested, leaves, map_leaves
from inspector.core.views import Runs
from inspector.formats.rllib.packed import as_rows, packed_columns
from inspector.formats.tables import Steps

_STATE = {
    "id_": str,
    "t_started": int,
    "is_terminated": int,
    "is_truncated": int,
    "observations": dict,
    "actions": dict,
    "rewards": dict,
}


def holds_episodes(tree: Tree) -> bool:
    cells = tree["item"] if tree.kind == "table" and list(tree) == ["item"] else None
    return isinstance(cells, Column) and len(cells) > 0 and isinstance(cells[0], bytes) and b"is_terminated" in cells[0]


def episode_steps(tree: Tree, name: str) -> Steps:
    """Read msgpack episodes into the columns of a sample batch. The observations are unpacked when read."""
    cells = tree["item"]
    pieces = [_small_fields(_state(cells[row], name), name) for row in range(len(cells))]
    lengths = np.array([len(piece["t"]) for piece in pieces])
    pieces = [piece for piece in pieces if len(piece["t"])]
    owners = [f"piece {number} of {name}" for number in range(len(pieces))]
    steps: Steps = {}
    for key in pieces[0] if pieces else ():
        parts: list[Any] = [map_leaves(ArrayColumn, piece[key]) for piece in pieces if key in piece]
        if key == "actions" or (len(parts) == len(pieces) and not disagreement(key, parts, owners)):
            steps[key] = map_leaves(lambda column: ArrayColumn(column[:]), join_field(key, parts, owners))
    # A piece has one more observation than steps.
    observations = packed_columns(cells, lengths + 1, _observations, name)
    starts, offsets = offsets_of(lengths + 1)[:-1][lengths > 0], offsets_of(lengths[lengths > 0])
    steps["obs"] = map_leaves(lambda column: Runs(column, starts, offsets), observations)
    steps["new_obs"] = map_leaves(lambda column: Runs(column, starts + 1, offsets), observations)
    return steps


def _small_fields(state: Mapping[str, Any], name: str) -> dict[str, Any]:
    fields: dict[str, Any] = {key: _rows(state[key], name) for key in ("rewards", "actions")}
    length = len(next(leaves(fields["rewards"]))[1])
    if any(len(rows) != length for _, rows in leaves(fields)):
        raise ReadError(f"{name} has an episode whose actions and rewards differ in number. Write the file again.")
    outputs = state.get("extra_model_outputs")
    for key, buffer in outputs.items() if isinstance(outputs, dict) else ():
        rows = _rows(buffer, name)
        if all(len(leaf) == length for _, leaf in leaves(rows)):
            fields.setdefault(str(key), rows)
    last = np.arange(length) == length - 1
    return fields | {
        "eps_id": np.full(length, state["id_"], object),
        "t": state["t_started"] + np.arange(length),
        "terminateds": last & bool(state["is_terminated"]),
        "truncateds": last & bool(state["is_truncated"]),
    }


def _observations(cell: bytes, name: str) -> Nested[Array]:
    return _rows(_state(cell, name)["observations"], name)


def _rows(buffer: Any, name: str) -> Nested[Array]:
    """Read a lookback buffer's rows, without those that repeat the episode's previous piece."""
    if not isinstance(buffer, dict) or not isinstance(lookback := buffer.get("lookback"), int):
        raise _damaged(name)
    data = buffer.get("data")
    if buffer.get("finalized") and isinstance(data, list):  # the arrays of a tuple space
        data = tuple(data)
    elif isinstance(data, list):  # msgpack turns each step's tuple into a list
        data = [tuple(step) if isinstance(step, list) and not all(map(np.isscalar, step)) else step for step in data]
    return map_leaves(lambda rows: rows[lookback:], as_rows(data, name))


def _state(cell: bytes, name: str) -> dict[str, Any]:
    import msgpack

    try:
        state = msgpack.unpackb(cell, object_hook=_array, strict_map_key=False)
    except (ValueError, TypeError, KeyError, IndexError, OverflowError, SyntaxError, msgpack.UnpackException) as error:
        raise _damaged(name) from error
    if isinstance(state, dict) and "agent_episodes" in state:
        raise MappingError(f"{name} holds episodes of several agents. Record each agent's own episodes instead.")
    if not isinstance(state, dict) or not all(isinstance(state.get(key), kind) for key, kind in _STATE.items()):
        raise _damaged(name)
    return state


def _array(value: dict[Any, Any]) -> Any:
    """Decode an array that msgpack-numpy wrote. Arrays of objects are pickles there, and stay unread."""
    if b"nd" not in value or value.get(b"kind"):
        return value
    array = np.frombuffer(value[b"data"], np.dtype(str(value[b"type"])))
    return array.reshape(value[b"shape"]) if value[b"nd"] else array[0]


def _damaged(name: str) -> ReadError:
    return ReadError(f"{name} holds an episode that is damaged, or not in RLlib's layout. Copy or write it again.")
