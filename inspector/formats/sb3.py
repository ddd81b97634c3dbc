"""Stable-Baselines3's buffers: (step, env) arrays, which are a ring in a replay buffer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import MappingError
from inspector.core.metadata import Metadata
from inspector.formats.state import action_space, array, count, infos_by_environment
from inspector.loader.layout import Field, Layout, Ring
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
_AS_REWARDS = {"fields": {"reward": "rewards"}}


def matches(tree: Tree) -> bool:
    # Users subclass the buffers, so the state tells, not the class.
    is_buffer = {"buffer_size", "pos", "full", "n_envs", "observations", "actions"} <= tree.keys()
    return is_buffer and ("dones" in tree or "episode_starts" in tree)


def layout(tree: Tree, options: Options) -> Layout:
    if "dones" not in tree:
        return _rollout(tree, options)
    shape = array(tree, "dones").shape
    steps, fields = _arrays(tree), _FIELDS | {"done": "dones"}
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


def _rollout(tree: Tree, options: Options) -> Layout:
    """Read PPO's and A2C's buffer, which marks the first step of each episode."""
    shape, size = array(tree, "rewards").shape, count(tree, "pos")
    if len(shape) != 2:
        raise MappingError(f"Its rewards have shape {shape}, not steps by environments. Save the buffer again.")
    is_trained = tree.get("generator_ready") is True
    steps = {name: _by_step(name, node, shape, is_trained) for name, node in _arrays(tree).items()}
    starts = array(steps, "episode_starts")[:] != 0
    steps["done"] = np.concatenate([starts[1:], np.zeros_like(starts[:1])])
    table = raw_table(steps)
    # The buffer records neither a time limit nor VecNormalize, so the environment's rewards cannot be recovered.
    table = replace(table, fields={**table.fields, "rewards": Field(steps["rewards"], ("training_rewards",))})
    text = (
        "A rollout buffer's rewards need not be the environment's: PPO and A2C add the discounted value of the final "
        "observation at a time limit, and VecNormalize rescales them. "
    )
    notes = [
        Assumption(f"{text}Returns here are sums of these.")
        if options.fields.get("reward") == ("rewards",)
        else Assumption(f"{text}So they are the extra training_rewards, and give no returns.", _AS_REWARDS),
        "A rollout buffer does not record whether its newest step ended an episode, so that episode is open.",
    ]
    fields = {"observation": "observations", "action": "actions", "first": "episode_starts", "done": "done"}
    metadata = Metadata(action_space=action_space(tree.get("action_space")))
    return Layout(table, fields, "step,env", [Ring(size)], metadata=metadata, assumptions=notes)


def _arrays(tree: Tree) -> dict[str, Any]:
    """Collect every array of the buffer, including those that a subclass adds."""
    found = {name: node for name in tree if isinstance(node := opened(tree, name), Column) or name in _FIELDS.values()}
    return {name: node for name, node in found.items() if node is not None}


def _by_step(name: str, node: Any, shape: tuple[int, ...], is_trained: bool) -> Any:
    """Restore the axes (step, env) of a rollout's array. Training flattens most in place, one environment at a time."""
    if isinstance(node, Mapping):
        return {key: _by_step(name, child, shape, is_trained) for key, child in node.items()}
    if not isinstance(node, Column):
        return node
    if not is_trained:  # RecurrentPPO keeps its states as (step, layer, env, unit)
        return ArrayColumn(node[:].swapaxes(1, 2)) if name.startswith(_LSTM_STATES) and node.ndim == 4 else node
    is_vector = name.startswith(("observations", "actions", "action_masks", *_LSTM_STATES))
    if len(node) != shape[0] * shape[1] or (node.shape[:2] == shape and not is_vector):
        return node
    row_shape = () if node.row_shape == (1,) and not is_vector else node.row_shape  # flattening added that axis
    return ArrayColumn(node[:].reshape(shape[1], shape[0], *row_shape).swapaxes(0, 1))
