"""TorchRL: a TensorDict, a list of them, or a replay buffer that holds one."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inspector.containers.folders import Folder
from inspector.containers.readers import folder_around
from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.column import ArrayColumn, Column
from inspector.core.display import listed
from inspector.core.errors import MappingError
from inspector.core.indices import Array, Mask
from inspector.core.nested import leaves, map_leaves
from inspector.core.views import merge_axes, reshaped
from inspector.formats.state import array, count, entry, has
from inspector.formats.tables import join_shards
from inspector.formats.tensordicts import holds_steps, tensors
from inspector.loader.infer import infer
from inspector.loader.layout import Layout, Ring
from inspector.loader.nodes import is_list
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "torchrl"

_FLAGS = ("terminated", "truncated", "done")
_NO_OBSERVATION = {*_FLAGS, "reward", "step_count", "is_init", "episode_reward", "action_mask", "collector"}
_POLICY_OUTPUT = re.compile(
    r"next|index|_weight|td_error|action.*|.*(log_prob|_value|value_target)|loc|scale|logits|param|advantage|gamma"
    r"|nonterminal|steps_to_next_obs"
)
_ON_BOTH_SIDES = re.compile(r"state_(action_)?value|recurrent_state.*")
_DUMPED = "storage_metadata.json"
_COMPACT = {"is_full", "shift", "_storage_shape"}  # what the Flat, Nested and H5 checkpointers add
_PROBED = 8  # cells along each axis, in which to look for the one that is time


class _Written(NamedTuple):
    length: int  # cells of the storage's own dimensions
    cursor: int | None  # the next row
    count: Any  # rows ever written, where the version records it


def matches(tree: Tree) -> bool:
    if tree.keys() >= _COMPACT:
        return True
    if isinstance(tree, Folder):
        return holds_steps(tree) or tree.is_file(_DUMPED) or tree.has(f"storage/{_DUMPED}")
    return holds_steps(tree) or ("_writer" in tree and has(tree.get("_storage"), "_storage"))


def matches_list(items: Sequence[Any]) -> bool:
    """Recognise a list of single steps, or of a collector's batches, across which episodes run on."""
    first = tensors(items[0]) if holds_steps(items[0]) else None
    return first is not None and ("traj_ids" in first.get("collector", {}) or _is_one_step(first))


def layout(node: Any, options: Options) -> Layout:
    notes: list[str] = []
    content, written = _content(node)
    if isinstance(content, Tree) and content.keys() >= _COMPACT:
        raise MappingError(
            "TorchRL's Flat, Nested or H5 checkpointer wrote it, whose layout is not read. "
            "Load it with TorchRL, and pass the buffer to inspector.load or save it with the default checkpointer."
        )
    if is_list(content) and written and written.cursor is not None and not _is_one_step(tensors(content[0])):
        content, written = [*content[written.cursor :], *content[: written.cursor]], None
    steps = _joined(content) if is_list(content) else tensors(content)
    if not has(steps.get("next"), "done"):
        return _own_keys(steps, written, notes, options)
    steps = _with_agents_at_root(steps)
    fields, shape = _fields(steps), _batch_shape(steps)
    if (
        "next_observation" not in fields
        and len(seen := fields["observation"]) > 1
        and "observation" not in options.fields
    ):
        text = f"No observation is stored under `next`, so {listed(seen)} are all taken as its parts."
        notes.append(Assumption(text, {"fields": {"observation": seen}}, confirms=True))
    time_first = len(shape) > 1 and _is_time_first(steps, fields, len(shape), is_storage=written is not None)
    ring = None if written is None else _ring(written, shape, time_first, notes)
    collector, axes = steps.get("collector", {}), "step"
    if "mask" in collector:
        axes, fields["mask"] = "episode,step", "collector/mask"
    elif time_first:
        axes, steps = "step,env", _mapped(partial(_merge_environments, shape), steps)
    elif "traj_ids" in collector and (len(shape) != 2 or ring):  # each episode lies in pieces
        steps, ring = _merged(steps, len(shape) - 1), _scaled(ring, shape[1:])
        fields["episode"] = "collector/traj_ids"
        if ring and ring.wrapped and ring.size == math.prod(shape) and not fields.keys() & {"step", "first"}:
            steps["is_init"], fields["first"] = ArrayColumn(_known_starts(steps, ring.position)), "is_init"
    elif len(shape) > 1:
        steps, ring = _merged(steps, len(shape) - 2), _scaled(ring, shape[1:-1])
        axes = "episode,step" if ring else "env,step"
    is_later = ring is None and _is_later_batch(collector) and not fields.keys() & {"step", "first"}
    if is_later and axes not in ("env,step", "step,env"):
        notes.append(
            "The collector's earlier batches are not here, so each environment's first episode may lack its start. "
            "Only with a StepCounter or an InitTracker can all of those be told from complete ones."
        )
    return Layout(
        raw_table(steps),
        _with_single_steps(fields, steps, notes),
        axes,
        [ring] if ring else [],
        row_order="episode",
        flags_cut=True,
        lacks_start=is_later,
        ignored=dict.fromkeys([*_FLAGS, "index", "next.step_count", "next.is_init"]),
        assumptions=notes,
    )


def _with_single_steps(fields: dict[str, Any], steps: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """Undo MultiStep, under whose `next` the reward is a sum and the observation lies n steps on."""
    if "steps_to_next_obs" not in steps:
        return fields
    if not has(steps["next"], "original_reward"):
        raise MappingError("Its rewards are n-step sums, and next/original_reward is missing. Save that entry too.")
    notes.append("The buffer holds n-step transitions, so the reward is next/original_reward, each step's own.")
    # An episode's last step has no later one to look ahead to.
    return fields | {
        "reward": "next/original_reward",
        "next_observation": None,
        "final_observation": fields.get("next_observation"),
    }


def _content(node: Any) -> tuple[Any, _Written | None]:
    """Find the TensorDict or the list of them, and how much of it a buffer has written."""
    if isinstance(node, Folder):
        buffer, storage = (node, node.folder("storage")) if "storage" in node else (folder_around(node), node)
        if not storage.is_file(_DUMPED):
            return storage, None
        dumped = count(storage, _DUMPED, "len")
        if buffer is None or not buffer.has("writer/metadata.json"):
            return storage, _Written(dumped, None, None)
        writer = buffer.node("writer/metadata.json")
        return storage, _Written(dumped, count(writer, "cursor"), writer.get("write_count"))
    if is_list(node) or "_writer" not in node:
        return node, None
    storage, writer = node["_storage"], node["_writer"]
    content = entry(storage, "_storage")
    if getattr(content, "kind", "") == "tuple":  # a tensor for each position
        content = tensors(content)
    length = len(content) if is_list(content) else _shared_number(storage, "len")
    if length == 0:
        raise MappingError("The buffer is empty. Check that the collector added any steps.")
    if length is None:
        raise MappingError("It does not say how many of its rows are written. Save it with dumps().")
    return content, _Written(length, _shared_number(writer, "cursor"), _shared_number(writer, "write_count"))


def _shared_number(owner: Any, name: str) -> int | None:
    """Read a counter: a property of a live object, `_NAME` in a state dict, or `NAME__context` in a pickle."""
    saved = [owner.get(key) for key in (f"_{name}", f"{name}__context")] if isinstance(owner, Mapping) else []
    values = [getattr(getattr(owner, "instance", None), f"_{name}", None), *saved]
    return next((value for value in values if isinstance(value, int)), None)


def _joined(items: Sequence[Any]) -> dict[str, Any]:
    parts = {}
    for number, part in enumerate(map(tensors, items)):
        rows = _mapped(_as_row, part) if _is_one_step(part) else _merged(part, len(_batch_shape(part)) - 1)
        parts[f"item {number}"] = rows
    return join_shards(parts, ["observation", "action", "next"])


def _own_keys(steps: dict[str, Any], written: _Written | None, notes: list[str], options: Options) -> Layout:
    """Infer the layout of entries that the user named, so that only the ring is TorchRL's."""
    if written is not None and len(shape := _batch_shape(steps)) > 1:
        raise MappingError("Its rows hold several steps each, under keys of your own. Save and open buffer[:] instead.")
    table = raw_table({name: column for name, column in steps.items() if name != "index"})
    if written is not None and options.write_position is None and options.ring is None:
        ring = _ring(written, shape, False, notes)
        position = ring.position if ring.wrapped else None
        options = replace(options, axes="step", written_rows=options.written_rows or ring.size, write_position=position)
    layout = infer(table, options)
    return replace(layout, assumptions=(*notes, *layout.assumptions))


def _with_agents_at_root(steps: dict[str, Any]) -> dict[str, Any]:
    """Move a multi-agent environment's observation, action and reward from the agents' group to the root."""
    groups = [key for key, child in steps.items() if has(child, "action") and has(steps["next"].get(key))]
    if "action" in steps or len(groups) != 1:
        return steps
    now, following = ({**side[groups[0]], **side} for side in (steps, steps["next"]))
    del now[groups[0]], following[groups[0]]
    return now | {"next": following}


def _fields(steps: dict[str, Any]) -> dict[str, Any]:
    following = steps["next"]
    named = {"action": "action", "step": "step_count", "first": "is_init"}
    fields: dict[str, Any] = {role: name for role, name in named.items() if name in steps}
    # The flags at the root describe the observation before the step, so they are all false.
    fields |= {role: f"next/{role}" if role in following else None for role in ("reward", *_FLAGS)}
    # An advantage estimator writes `state_value` on both sides, as a recurrent policy does its state.
    candidates = [key for key in steps if key not in _NO_OBSERVATION and not _ON_BOTH_SIDES.fullmatch(key)]
    if observed := [key for key in candidates if key in following]:
        fields |= {"observation": observed, "next_observation": [f"next/{key}" for key in observed]}
    else:  # a collector with compact_obs leaves the observation out of `next`
        fields["observation"] = [key for key in candidates if not _POLICY_OUTPUT.fullmatch(key)]
    return fields


def _batch_shape(steps: dict[str, Any]) -> tuple[int, ...]:
    shape = _narrowest(steps).shape
    return shape[:-1] if shape[1:] and shape[-1] == 1 else shape


def _is_one_step(steps: dict[str, Any]) -> bool:
    return _narrowest(steps).shape == (1,)


def _narrowest(steps: dict[str, Any]) -> Column:
    """Find an entry with one value per step, whose shape is therefore the batch shape."""
    if has(steps.get("next"), "done"):
        return array(steps, "next", "done")
    if not steps:
        raise MappingError("It holds no tensors. Check that the collector added any steps.")
    columns: list[Any] = [column for _, column in leaves(steps)]
    return min(columns, key=lambda column: math.prod(column.shape))


def _is_time_first(steps: dict[str, Any], fields: dict[str, Any], n_axes: int, is_storage: bool) -> bool:
    """Tell whether time is the first axis, as in a storage with ndim=2, or the last, as in a collector's batch."""
    if "next_observation" not in fields:
        return is_storage
    key, corner = fields["observation"][0], (slice(_PROBED),) * n_axes
    now, following = (next(leaves(side[key]))[1][corner] for side in (steps, steps["next"]))
    if now.shape != following.shape:
        return is_storage
    first, last = (
        _links(np.moveaxis(now, axis, 0), np.moveaxis(following, axis, 0), n_axes) for axis in (0, n_axes - 1)
    )
    return is_storage if first == last else first > last


def _links(now: Array, following: Array, n_axes: int) -> float:
    """Compute the share of cells whose next observation is the observation one further along the first axis."""
    equal = (following[:-1] == now[1:]).all(axis=tuple(range(n_axes, now.ndim)))
    return float(np.mean(equal)) if equal.size else 0.0


def _ring(written: _Written, shape: tuple[int, ...], time_first: bool, notes: list[str]) -> Ring:
    size = written.length // (max(1, math.prod(shape[1:])) if time_first else 1)
    if size < shape[0]:
        return Ring(size)
    if written.cursor is None:
        notes.append("The storage is full, and its writer is missing. If it has wrapped, give `write_position`.")
        return Ring(size)
    return Ring(size, written.cursor, wrapped=size not in (written.cursor, written.count))


def _scaled(ring: Ring | None, cells: tuple[int, ...]) -> Ring | None:
    """Convert a ring's size and position from rows to cells, where each row holds an array of shape `cells`."""
    return ring and ring._replace(size=ring.size * math.prod(cells), position=ring.position * math.prod(cells))


def _known_starts(steps: dict[str, Any], oldest: int) -> Mask:
    """Mark each trajectory's first row, except for trajectories that began before the oldest batch."""
    columns = array(steps, "collector", "traj_ids"), array(steps, "next", "done")
    ids, done = (np.roll(column[:].ravel(), -oldest) for column in columns)
    order = np.argsort(ids, kind="stable")
    goes_on, gaps = ids[order][1:] == ids[order][:-1], np.diff(order)
    starts = np.zeros(len(ids), bool)
    starts[order[1:][~goes_on]] = starts[order[0]] = True
    if (resumes := goes_on & (gaps > 1)).any():
        # A batch is a piece of equal length for each environment, and the newest one ends at the last row.
        seams = np.concatenate([order[1:][resumes], np.flatnonzero((ids[1:] != ids[:-1]) & (done[:-1] == 0)) + 1])
        piece = np.gcd.reduce(len(ids) - seams)
        starts[len(ids) % piece : gaps[resumes].min() - 1 + piece : piece] = False
    starts[0] = False
    return np.roll(starts, oldest)


def _is_later_batch(collector: Mapping[str, Any]) -> bool:
    """Tell whether earlier batches are missing: a collector numbers its trajectories from 0 without gaps."""
    ids, mask = collector.get("traj_ids"), collector.get("mask")
    if not isinstance(ids, Column) or not ids.is_numeric:
        return False
    distinct = np.unique(ids[:][mask[:] != 0] if isinstance(mask, Column) and mask.shape == ids.shape else ids[:])
    return not np.array_equal(distinct, np.arange(len(distinct)))


def _mapped(function: Callable[[Column], Column], steps: dict[str, Any]) -> dict[str, Any]:
    return {key: map_leaves(function, value) for key, value in steps.items()}


def _as_row(column: Column) -> Column:
    return ArrayColumn(column[:][None])


def _merged(steps: dict[str, Any], times: int) -> dict[str, Any]:
    """Merge the first `times` + 1 axes of every entry into one."""
    for _ in range(times):
        steps = _mapped(lambda column: merge_axes(column) if column.ndim > 1 else column, steps)
    return steps


def _merge_environments(shape: tuple[int, ...], column: Column) -> Column:
    fits = column.shape[: len(shape)] == shape
    return reshaped(column, (math.prod(shape[1:]), *column.shape[len(shape) :])) if fits else column
