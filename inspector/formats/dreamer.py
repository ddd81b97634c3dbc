"""Dreamer and DrQ: npz files in which row t holds observation t, and the reward for reaching it."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.folders import Folder
from inspector.containers.tree import Lazy, Tree
from inspector.core.assumption import Assumption
from inspector.core.column import Column
from inspector.core.display import listed
from inspector.core.episode import End
from inspector.core.errors import MappingError
from inspector.core.nested import map_leaves
from inspector.core.progress import track
from inspector.core.views import sliced
from inspector.formats.tables import columns_of, count_rows, join_shards
from inspector.loader.errors import UnmappedError, field_choices
from inspector.loader.layout import Layout
from inspector.loader.nodes import Children
from inspector.loader.options import Options
from inspector.loader.raw_table import items_table, raw_table

NAME = "dreamer"

_STAMPED = re.compile(r"\d{8}T\d{6}|episode_\d+_\d+\.npz")  # the second is ExORL's, which is written by DrQ's code
_CHUNK = re.compile(r"\d{8}T\d{6}F\d+-(?P<id>\w+)-(?P<next>\w+)-(?P<rows>\d{1,9})\.npz")
_FLAGS = {"first": "is_first", "done": "is_last", "terminated": "is_terminal"}
_NO_OBSERVATION = re.compile(
    r"action|reward|discount|is_first|is_last|is_terminal|reset|id|stepid|consec|logprob|physics|deter|stoch"
    r"|log[_/].*|(dyn|enc|dec)/.*"
)


def matches(tree: Tree) -> bool:
    files = _files(tree)
    return bool(files) and all(_fits(name, files[name]) for name in [*files][:: max(1, len(files) // 3)])


def layout(tree: Tree, options: Options) -> Layout | list[Layout]:
    files = _files(tree)
    if not files:
        raise MappingError("It holds no npz files. Open the folder of episodes.")
    names = list(files)
    first = files[names[0]]
    actions = options.fields.get("action") or _action_parts(first, _is_chunk(names[0], first))
    if not actions and "action" not in options.fields:
        keys = [key for key in first if not _NO_OBSERVATION.fullmatch(key)]
        raise UnmappedError(
            f"None of {listed(keys)} is named as the action, or is zero at each end. Name its parts in `fields`.",
            field_choices("action", keys),
        )
    fields: dict[str, Any] = {role: name for role, name in _FLAGS.items() if name in first}
    fields |= {"action": actions, "reward": "reward"}
    fields["observation"] = [key for key in first if key not in actions and not _NO_OBSERVATION.fullmatch(key)]
    if _is_chunk(names[0], first):
        return [_chain_layout({name: files[name] for name in chain}, fields) for chain in _chains(names)]
    notes = []
    if options.stored_late is None and not _STAMPED.match(names[0]):
        text = "Each episode begins with a zero action and reward, so both are taken to be stored a row late."
        notes.append(Assumption(text, {"stored_late": [], "last_step_is_transition": True}))
    # DrQ-v2 stores no flag, and turns a discount of 0 into 1.
    has_reason = "is_terminal" in first
    return Layout(
        items_table(Children(files, names), names),
        fields,
        closing_rows="last",
        unflagged_end=End.TRUNCATED if has_reason else End.UNKNOWN,
        stored_late=("action", "reward", "discount", "logprob"),
        assumptions=notes,
    )


def _action_parts(chunk: Tree, is_chunk: bool) -> list[str]:
    """Name the action. DreamerV3 stores the parts of a dict action under the environment's own names.

    Its driver writes the observation's keys, then the action's, then the policy's outputs, and sets every action to
    zero on an episode's last row.
    """
    keys = list(chunk)
    after_flags = keys[max((keys.index(name) for name in _FLAGS.values() if name in keys), default=0) + 1 :]
    others = [key for key in after_flags if not _NO_OBSERVATION.fullmatch(key) and isinstance(chunk[key], Column)]
    if not is_chunk or not others or "is_last" not in chunk:
        return ["action"] if "action" in chunk else []
    last_rows = np.flatnonzero(chunk["is_last"][:])
    zeroed = [key for key in others if chunk[key].is_numeric and not chunk[key][last_rows].any()]
    parts = [key for key in keys if key == "action" or key in zeroed]
    if zeroed and (not len(last_rows) or "action" in chunk):
        raise UnmappedError(
            f"{listed(zeroed)} may be parts of the observation or of a dict action. Name the action in `fields`.",
            [(f"The action is {listed(own)}", {"fields": {"action": own}}) for own in (parts, ["action"])],
        )
    return parts


def _files(tree: Tree) -> Mapping[str, Any]:
    if isinstance(tree, Folder):
        return Tree({name: Lazy(partial(tree.node, name)) for name in tree if name.endswith(".npz")})
    return {tree.location.name if tree.location else "": tree} if tree.kind == "npz" else {}


def _fits(name: str, episode: Any) -> bool:
    if not isinstance(episode, Tree) or not isinstance(episode.get("reward"), Column):
        return False
    if not ({"is_first", "is_terminal"} <= episode.keys() or ("discount" in episode and _STAMPED.match(name))):
        return False
    if _is_chunk(name, episode):  # the parts of a dict action have the environment's own names
        return True
    if not isinstance(episode.get("action"), Column):
        return False
    if {"done", "dones", "terminal", "terminals", "next_observation"} & episode.keys():
        return False
    action, reward = episode["action"][:1], episode["reward"][:1]
    # A discrete first action is often 0 by chance, so without the writer's file name only a continuous one counts.
    return not (action.any() or reward.any()) and bool(_STAMPED.match(name) or action.dtype.kind == "f")


def _is_chunk(name: str, episode: Tree) -> bool:
    return "stepid" in episode or bool(_CHUNK.fullmatch(name))


def _chains(names: list[str]) -> Iterator[list[str]]:
    """Order DreamerV3's chunks into one chain per environment. Each chunk's name holds the id of the next."""
    parsed = [found for name in names if (found := _CHUNK.fullmatch(name))]
    if len(parsed) < len(names):
        if len(names) > 1:
            raise MappingError("The chunks were renamed, and only their names link them. Restore the names.")
        yield names
    # A chunk that was saved again as it filled is there more than once.
    chunks = {found["id"]: found for found in sorted(parsed, key=lambda found: int(found["rows"]))}
    followers = {found["next"] for found in chunks.values()}
    for head in [found for found in parsed if found["id"] not in followers and chunks[found["id"]] is found]:
        chain, link = [], head["id"]
        while found := chunks.pop(link, None):
            chain.append(found.string)
            link = found["next"]
        yield chain
    if chunks:
        raise MappingError("The names of the chunks link them in a circle. Restore the names.")


def _chain_layout(chunks: Mapping[str, Tree], fields: dict[str, Any]) -> Layout:
    shards = {}
    for name in track(chunks, "Indexing chunks"):
        steps = columns_of(chunks[name])
        rows = int(found["rows"]) if (found := _CHUNK.fullmatch(name)) else count_rows(steps)
        shards[name] = {key: map_leaves(partial(_head, rows), value) for key, value in steps.items()}
    steps = join_shards(shards, ["action", "reward", "is_", *fields["observation"]])
    # Unlike its forerunners, DreamerV3 stores an action beside the observation that it answers.
    return Layout(raw_table(steps), fields, closing_rows="last", stored_late=("reward",))


def _head(rows: int, column: Column) -> Column:
    return sliced(column, 0, min(rows, len(column)))
