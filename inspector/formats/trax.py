"""Trax: PPO's dumps, the folder of `RLTask.save_to_file`, and the tuples that `pad_trajectories` takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.errors import MappingError
from inspector.core.nested import leaves
from inspector.formats.state import counts, entry
from inspector.loader.layout import Layout
from inspector.loader.nodes import is_array, is_list
from inspector.loader.options import Options
from inspector.loader.raw_table import items_table

NAME = "trax"

_PPO_STEP = ("observation", "done", "reward", "processed_reward", "action", "info")
_TASK_STEP = ("observation", "action", "reward", "done", "mask", "dist_inputs", "env_info", "return_")
_FIELDS = {role: role for role in ("observation", "action", "reward", "done")}


def matches(tree: Tree) -> bool:
    return "trajectories.pkl" in tree and any(name.startswith("trajectories_epoch") for name in tree)


def matches_list(items: Sequence[Any]) -> bool:
    first = items[0]
    return "_time_steps" in first or "_timesteps" in first if isinstance(first, Tree) else _is_tuple(first)


def layout(node: Any, options: Options) -> Layout:
    numbers = counts(node, "trajectories.pkl", "all_epochs") if isinstance(node, Tree) else []
    if numbers:
        epochs = [entry(node, f"trajectories_epoch{number}.pkl") for number in numbers]
        node = [trajectory for epoch in epochs if is_list(epoch) for trajectory in epoch]
    if node and _is_tuple(node[0]):
        return _tuples(node, options)
    if node and isinstance(node[0], Tree) and "_time_steps" in node[0]:
        return Layout(items_table([_ppo_episode(item) for item in node]), _FIELDS)
    # A task forgets old epochs. Collection begins with epoch 1, after any initial trajectories.
    return Layout(items_table(_task_episodes(node)), _FIELDS, lacks_start=min(numbers, default=0) > 1)


def _ppo_episode(trajectory: Any) -> dict[str, Any]:
    """Read a PPO trajectory of T + 1 time steps, each of which holds the reward and flag of the step before."""
    stored = _by_field(entry(trajectory, "_time_steps"), _PPO_STEP)
    early, late = ("action", "info"), ("done", "reward", "processed_reward")
    return stored | {name: stored[name][:-1] for name in early} | {name: stored[name][1:] for name in late}


def _task_episodes(trajectories: Sequence[Any]) -> list[dict[str, list[Any]]]:
    """Join an RLTask's slices into episodes. A trajectory that stops before `done` goes on in the next."""
    episodes: list[dict[str, list[Any]]] = []
    for trajectory in trajectories:
        stored = _by_field(entry(trajectory, "_timesteps"), _TASK_STEP)
        final = entry(trajectory, "_last_observation")
        stored["observation"].append(np.asarray(final) if is_array(final) else final)
        if episodes and _leads_to(episodes[-1], stored["observation"][0]):
            episodes[-1]["observation"].pop()
        else:
            episodes.append({name: [] for name in _TASK_STEP if name not in ("mask", "env_info")})
        for name, values in episodes[-1].items():
            values += stored[name]
    return episodes


def _leads_to(episode: dict[str, list[Any]], observation: Any) -> bool:
    before, after = (dict(leaves(one)) for one in (episode["observation"][-1], observation))
    return not np.any(episode["done"][-1:]) and all(np.array_equal(before[key], after.get(key, ())) for key in before)


def _by_field(steps: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    if not is_list(steps) or not all(is_list(step) and len(step) == len(names) for step in steps):
        raise MappingError(f"Its time steps are not tuples of {', '.join(names)}. Save them with Trax 1.")
    return {name: [step[position] for step in steps] for position, name in enumerate(names)}


def _is_tuple(item: Any) -> bool:
    if not isinstance(item, tuple) or len(item) != 4 or not all(map(is_array, item[:3])):
        return False
    return len(item[0]) - 1 == len(item[1]) == len(item[2]) and (item[3] is None or isinstance(item[3], Mapping))


def _tuples(items: Sequence[Any], options: Options) -> Layout:
    """Read (observations, actions, rewards, infos). Trax's own test swaps the middle two, so the dtypes decide."""
    could_pay = [part.ndim == 1 for part in items[0][1:3]]
    is_float = [part.dtype.kind == "f" for part in items[0][1:3]]
    signs, notes = could_pay if could_pay[0] != could_pay[1] else is_float, []
    action, reward = ("2", "1") if signs == [True, False] else ("1", "2")
    if signs[0] == signs[1] and not {"action", "reward"} & options.fields.keys():
        text = "Of each tuple, item 1 is taken as the actions and item 2 as the rewards."
        notes.append(Assumption(text, {"fields": {"action": "2", "reward": "1"}}))
    episodes = [dict(zip(("0", "1", "2", "infos"), item, strict=False)) if is_list(item) else {} for item in items]
    return Layout(items_table(episodes), {"observation": "0", "action": action, "reward": reward}, assumptions=notes)
