"""Stable-Baselines3's buffers: (step, env) arrays, which are a ring in a replay buffer."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import MappingError
from inspector.core.evidence import Metadata
from inspector.core.views import reshaped
from inspector.formats.state import action_space, array, count, infos_by_environment
from inspector.loader.layout import Layout, Ring
from inspector.loader.nodes import opened
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "sb3"

_FIELDS = {
    "observation": "observations",
    "next_observation": "next_observations",
    "action": "actions",
    "reward": "rewards",
}
_LSTM_STATES = ("hidden_states", "cell_states")


def matches(tree: Tree) -> bool:
    # Users subclass the buffers, so the state tells, not the class.
    is_buffer = {"buffer_size", "pos", "full", "n_envs", "observations", "actions"} <= tree.keys()
    return is_buffer and ("dones" in tree or "episode_starts" in tree)


def layout(tree: Tree, options: Options) -> Layout:
    if "dones" not in tree:
        return _rollout(tree)
    shape = array(tree, "dones").shape
    steps, fields = _arrays(tree, shape), _FIELDS | {"done": "dones"}
    has_timeouts = tree.get("handle_timeout_termination") is True  # otherwise they are all zero, whatever happened
    if len(shape) == 2:
        steps["infos"] = infos_by_environment(tree.get("infos"), shape)
    full, position = bool(count(tree, "full")), count(tree, "pos")
    ring = Ring(shape[0] if full else position, position, full, spare_row=tree.get("optimize_memory_usage") is True)

    space, notes = action_space(tree.get("action_space")), []
    may_be_scaled = space is not None and not space.discrete
    if space and may_be_scaled and not options.unscale_actions and not np.all((space.low == -1) & (space.high == 1)):
        text = (
            "Actions are shown as stored. Stable-Baselines3's algorithms store them scaled to [-1, 1], and this "
            "action space is another: `unscale_actions` maps them back to it."
        )
        notes.append(Assumption(text, {"unscale_actions": True}))
    metadata = Metadata(action_space=space, actions_may_be_scaled=may_be_scaled)
    table = raw_table(steps)
    roles = table.present(**fields, **({"truncated": "timeouts"} if has_timeouts else {}))
    return Layout(table, roles, "step,env", [ring], ignored={"timeouts": None}, metadata=metadata, assumptions=notes)


def _rollout(tree: Tree) -> Layout:
    """PPO's and A2C's buffer, which marks the first step of each episode."""
    shape, size = array(tree, "rewards").shape, count(tree, "pos")
    if len(shape) != 2:
        raise MappingError(f"Its rewards have shape {shape}, not steps by environments. Save the buffer again.")
    space, steps = action_space(tree.get("action_space")), _arrays(tree, shape)
    if isinstance(actions := steps["actions"], Column) and actions.shape == shape:  # training drops an axis of 1
        steps["actions"] = reshaped(actions, (shape[1], 1))
    starts = array(steps, "episode_starts")[:] != 0
    steps["done"] = np.concatenate([starts[1:], np.zeros_like(starts[:1])])
    notes = [
        "A rollout buffer does not record whether its newest step ended an episode, so that episode is open. At a time "
        "limit, PPO and A2C add the discounted value of the final observation to the reward, and it is shown so."
    ]
    fields = {"observation": "observations", "action": "actions", "first": "episode_starts", "done": "done"}
    return Layout(
        raw_table(steps),
        fields | {"reward": "rewards"},
        "step,env",
        [Ring(size)],
        metadata=Metadata(action_space=space),
        assumptions=notes,
    )


def _arrays(tree: Tree, shape: tuple[int, ...]) -> dict[str, Any]:
    """Give every array of the buffer, a subclass's own included, with the axes (step, env)."""
    found = {name: node for name in tree if isinstance(node := opened(tree, name), Column) or name in _FIELDS.values()}
    return {name: _by_step(name, node, shape) for name, node in found.items() if node is not None}


def _by_step(name: str, node: Any, shape: tuple[int, ...]) -> Any:
    if isinstance(node, Mapping):
        return {key: _by_step(key, child, shape) for key, child in node.items()}
    if not isinstance(node, Column) or len(shape) != 2:
        return node
    if name.startswith(_LSTM_STATES) and node.ndim == 4 and (len(node), node.shape[2]) == shape:
        return ArrayColumn(node[:].swapaxes(1, 2))  # RecurrentPPO keeps (step, layer, env, unit)
    if len(node) != shape[0] * shape[1] or (
        node.shape[:2] == shape and (node.ndim > 2 or shape[1] > 1 or name != "observations")
    ):
        return node
    # Training flattens most arrays in place, environment after environment.
    return ArrayColumn(node[:].reshape(shape[1], shape[0], *node.row_shape).swapaxes(0, 1))
