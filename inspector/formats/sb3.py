"""Stable-Baselines3's buffers: (step, env) arrays, which are a ring in a replay buffer."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import MappingError
from inspector.core.evidence import Metadata
from inspector.formats.layout import Layout, Ring
from inspector.formats.state import ONLY_FLAGS, action_space, array, count, infos_by_environment
from inspector.loader.options import Options

NAME = "sb3"

_ARRAYS = ("observations", "next_observations", "actions", "rewards", "dones")
_ROLLOUT_ARRAYS = (
    "observations",
    "actions",
    "rewards",
    "episode_starts",
    "returns",
    "values",
    "log_probs",
    "advantages",
)


def matches(tree: Tree) -> bool:
    # Users subclass the buffers, so the state tells, not the class.
    is_buffer = {"buffer_size", "pos", "full", "n_envs", "observations", "actions"} <= tree.keys()
    return is_buffer and ("dones" in tree or "episode_starts" in tree)


def layout(tree: Tree, options: Options) -> Layout:
    if "dones" not in tree:
        return _rollout(tree)
    steps = {name: tree[name] for name in _ARRAYS if tree.get(name) is not None}
    fields = ONLY_FLAGS | {"done": "dones", "terminated": None, "truncated": None}
    if tree.get("handle_timeout_termination") is True:  # otherwise `timeouts` is all zero, whatever happened
        steps["timeouts"], fields["truncated"] = array(tree, "timeouts"), "timeouts"
    shape = array(tree, "dones").shape
    if len(shape) == 2:
        steps["infos"] = infos_by_environment(tree.get("infos"), shape)
    full, position = bool(count(tree, "full")), count(tree, "pos")
    ring = Ring(shape[0] if full else position, position, full, spare_row=tree.get("optimize_memory_usage") is True)

    space, notes = action_space(tree.get("action_space")), []
    may_be_scaled = space is not None and not space.discrete
    if space and may_be_scaled and not options.unscale_actions and not np.all((space.low == -1) & (space.high == 1)):
        notes.append(
            "Actions are shown as stored. Stable-Baselines3's algorithms store them scaled to [-1, 1], and this "
            "action space is another: `unscale_actions` maps them back to it."
        )
    metadata = Metadata(action_space=space, actions_may_be_scaled=may_be_scaled)
    return Layout(steps, fields, axes="step,env", rings=[ring], metadata=metadata, assumptions=notes)


def _rollout(tree: Tree) -> Layout:
    """PPO's and A2C's buffer, which marks the first step of each episode."""
    shape, size = array(tree, "rewards").shape, count(tree, "pos")
    if len(shape) != 2:
        raise MappingError(f"Its rewards have shape {shape}, not steps by environments. Save the buffer again.")
    steps = {name: _by_step(tree[name], shape) for name in _ROLLOUT_ARRAYS if name in tree}
    starts = array(steps, "episode_starts")[:] != 0
    steps["done"] = np.concatenate([starts[1:], np.zeros_like(starts[:1])])
    notes = [
        "A rollout buffer does not record whether its newest step ended an episode, so that episode is open. At a time "
        "limit, PPO and A2C add the discounted value of the final observation to the reward, and it is shown so."
    ]
    fields = ONLY_FLAGS | {"first": "episode_starts", "done": "done", "observation": "observations"}
    metadata = Metadata(action_space=action_space(tree.get("action_space")))
    return Layout(steps, fields, axes="step,env", rings=[Ring(size)], metadata=metadata, assumptions=notes)


def _by_step(node: Any, shape: tuple[int, ...]) -> Any:
    """Training flattens most arrays in place, environment after environment."""
    if isinstance(node, Mapping):
        return {key: _by_step(child, shape) for key, child in node.items()}
    if not isinstance(node, Column) or len(node) != shape[0] * shape[1] or node.shape[:2] == shape:
        return node
    return ArrayColumn(node[:].reshape(shape[1], shape[0], *node.row_shape).swapaxes(0, 1))
