"""d3rlpy: its buffers and episodes, and HDF5 files of flat arrays (version 1) or of arrays named by episode (2)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from inspector.containers.objects import as_node
from inspector.containers.tree import Lazy, Tree
from inspector.core.column import ArrayColumn
from inspector.core.episode import End
from inspector.core.episode_bounds import cut_episodes
from inspector.core.errors import MappingError
from inspector.formats.state import array, count, entry, has
from inspector.loader.fields import as_flag
from inspector.loader.layout import Layout
from inspector.loader.nodes import is_list
from inspector.loader.options import Options
from inspector.loader.raw_table import items_table, raw_table

NAME = "d3rlpy"

_FIELDS = {"observation": "observations", "action": "actions", "reward": "rewards"}


def matches(tree: Tree) -> bool:
    if {"num_episodes", "columns"} <= tree.keys() or {"episode_terminals", "terminals"} <= tree.keys():
        return True
    return _is_episode(tree) or ("_transition_picker" in tree and has(tree.get("_buffer"), "_episodes"))


def matches_list(items: Sequence[Any]) -> bool:
    return _is_episode(items[0])


def layout(tree: Any, options: Options) -> Layout:
    if is_list(tree) or _is_episode(tree):
        return _objects(tree if is_list(tree) else [tree])
    if "_buffer" in tree:
        return _objects(entry(tree, "_buffer", "_episodes"))
    if "num_episodes" in tree:
        # d3rlpy takes every episode that is not terminated for a timeout, an unfinished one too.
        return Layout(items_table(_Episodes(tree)), _FIELDS | {"terminated": "terminated"}, unflagged_end=End.TRUNCATED)
    # `terminals` may be set on several rows of an episode, so only `episode_terminals` cuts.
    ended = as_flag(array(tree, "episode_terminals")[:].ravel(), "episode_terminals")
    lengths = np.diff(cut_episodes(len(ended), done=ended).offsets)
    fields = _FIELDS | {"terminated": "terminals", "done": "episode_terminals"}
    table = raw_table(tree)
    already_read = {"episode_terminals": table.fields["episode_terminals"].holding(ArrayColumn(ended))}
    table = replace(table, fields={**table.fields, **already_read})
    return Layout(table, fields, lengths=lengths, ignored=dict.fromkeys(["discrete_action", "version"]))


def _is_episode(node: Any) -> bool:
    return isinstance(node, Tree) and node.kind.startswith("d3rlpy.") and ("terminated" in node or "_cursor" in node)


def _objects(episodes: Any) -> Layout:
    if not is_list(episodes) or not all(map(_is_episode, episodes)):
        raise MappingError("Not all of its items are episodes. Save it with dump().")
    ends = [_end(episode) for episode in episodes]
    return Layout(items_table(list(map(_written, episodes))), _FIELDS, ends=ends, ignored={"terminated": None})


def _end(episode: Tree) -> End:
    if "_cursor" in episode and count(episode, "_cursor") < len(array(episode, "_rewards")):  # it shrinks as it ends
        return End.OPEN
    return End.TERMINATED if episode.get("terminated", episode.get("_terminated")) is True else End.TRUNCATED


def _written(episode: Tree) -> Mapping[str, Any]:
    """Trim an episode that a buffer allocated in advance to its written rows."""
    if "_cursor" not in episode:
        return {name: _numbered(node) if is_list(node) else node for name, node in episode.items()}
    parts, size = _numbered(entry(episode, "_observations")), count(episode, "_cursor")
    observed = {key: array(parts, key)[:size] for key in parts}
    stored = {name: array(episode, f"_{name}")[:size] for name in ("actions", "rewards")}
    return stored | {"observations": observed["0"] if len(observed) == 1 else observed}


def _numbered(parts: Any) -> dict[str, Any]:
    return {str(number): as_node(part) for number, part in enumerate(parts if is_list(parts) else [parts])}


class _Episodes(Sequence[Tree]):
    def __init__(self, tree: Tree) -> None:
        self.tree, self.size = tree, count(tree, "num_episodes")
        if not 0 <= self.size <= len(tree):
            raise MappingError(f"It declares {self.size:,} episodes, but does not hold them. Save it again.")
        self.parts = {str(name): _parts(tree, f"{name}_0") for name in array(tree, "columns")[:]}

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, number: Any) -> Any:
        return Tree({name: self._field(f"{name}_{number}", parts) for name, parts in self.parts.items()})

    def _field(self, stored: str, parts: Sequence[str] = ()) -> Tree | Lazy:
        if parts:
            return Tree({part: self._field(f"{stored}_{part}") for part in parts})
        return Lazy(partial(entry, self.tree, stored))


def _parts(tree: Tree, stored: str) -> list[str]:
    """List the numbers of a tuple observation's parts, which are stored as `observations_EPISODE_PART`."""
    return [*takewhile(lambda part: f"{stored}_{part}" in tree, map(str, range(len(tree))))]
