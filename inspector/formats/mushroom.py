"""MushroomRL's Dataset and replay memories, pickled or in a `.msh` archive, and version 1's Atari steps.

Other lists of 6-tuples go by evidence.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.tree import Lazy, Tree
from inspector.core.assumption import Assumption
from inspector.core.column import Column
from inspector.core.episode import End
from inspector.core.errors import MappingError
from inspector.core.metadata import Metadata
from inspector.core.views import sliced
from inspector.formats.state import array, count, declared_count, entry, has, infos_by_environment
from inspector.loader.layout import END_ROLES, Layout, Ring
from inspector.loader.nodes import is_list
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table
from inspector.loader.records import cell_columns

NAME = "mushroom"

_ROLES = ("observation", "action", "reward", "next_observation", "terminated", "done")
_ARRAYS = ("states", "actions", "rewards", "next_states", "absorbing", "last")
_FIELDS = dict(zip(_ROLES, _ARRAYS, strict=True))
_RENAMED = {"policy_states": "policy_state", "policy_next_states": "policy_next_state"}
_POINTER = ("_idx", "_full", "_max_size")


def matches(tree: Tree) -> bool:
    if "_data.mushroom" in tree:
        return "_info.mushroom" in tree
    if "_info" in tree and has(tree.get("_data"), "_absorbing", "_last", "_len"):
        return True
    state = _attributes(tree) if {"_dataset.mushroom", "dataset.mushroom", "_absorbing.pickle"} & tree.keys() else tree
    return has(state, *_POINTER) and (
        has(state, "_absorbing", "_last") or has(state, "_mdp_info") or has(state, "_tree", "_data")
    )


def matches_list(items: Sequence[Any]) -> bool:
    first = items[0]
    return is_list(first) and len(first) == len(_ROLES) and isinstance(first[0], Tree) and "_frames" in first[0]


def layout(node: Any, options: Options) -> Layout:
    if is_list(node):
        return Layout(raw_table(_of_tuples(node)), _FIELDS)
    state = _attributes(node)
    if not has(state, *_POINTER):
        return _dataset(state, [], options)
    if isinstance(entry(state, "_idx"), str):  # only `config`'s list of what a full save would hold
        raise MappingError("Its replay memory was saved without its steps. Save it with `full_save=True`.")
    position, wrapped = count(state, "_idx"), bool(count(state, "_full"))
    ring = Ring(count(state, "_max_size"), position, True) if wrapped else Ring(position)
    if has(state, "_mdp_info"):
        return _dataset(_attributes(entry(state, "dataset" if "dataset" in state else "_dataset")), [ring], options)
    if "_data" in state:  # version 1's prioritized memory
        steps = _of_tuples(_written(state["_data"], ring.size))
    else:
        steps = {name: _stacked(_written(entry(state, f"_{name}"), ring.size)) for name in _ARRAYS}
    return Layout(raw_table(steps), _FIELDS, rings=[ring])


def _dataset(dataset: Mapping[str, Any], rings: list[Ring], options: Options) -> Layout:
    data, infos = _attributes(dataset.get("_data")), _attributes(dataset.get("_info"))
    if "_dataset" in data:  # the list backend
        columns: dict[str, Any] = {name: cell_columns(own, name) for name, own in _of_tuples(data["_dataset"]).items()}
    else:
        arrays = {name[1:]: value for name, value in data.items() if isinstance(value, Column)}
        columns = {_RENAMED.get(name, name): _written(column, count(data, "_len")) for name, column in arrays.items()}
    shape, notes, rows = array(columns, "last").shape, [], infos.get("_storage")
    if len(shape) > 1 and is_list(rows) and not (rows and isinstance(rows[0], Mapping)):
        rows = infos_by_environment(rows, shape)
    columns["infos"] = infos.get("data") or rows or {}
    horizon, fields = declared_count(_attributes(dataset.get("_dataset_info")).get("horizon")), dict(_FIELDS)
    if "mask" in columns:
        fields["mask"] = "mask"
    elif len(shape) > 1:
        notes.append("MushroomRL's torch backend saves no mask, so the cells of idle environments count as steps.")
    axes, metadata = "step,env" if len(shape) > 1 else "step", Metadata(max_episode_steps=horizon)
    stated = Layout(raw_table(columns), fields, axes=axes, rings=rings, metadata=metadata, assumptions=notes)
    overridden = options.write_position is not None or options.fields.keys() & END_ROLES
    return _with_open_ends(stated, columns, horizon) if horizon and axes == "step" and not overridden else stated


def _with_open_ends(stated: Layout, columns: Mapping[str, Any], horizon: int) -> Layout:
    """Mark episodes as open where `last` only means that a recording stopped."""
    oldest, wrapped = stated.rings[0][1:3] if stated.rings else (0, False)
    last, absorbing = (np.roll(array(columns, name)[:].astype(bool), -oldest) for name in ("last", "absorbing"))
    if last.shape != absorbing.shape:
        return stated  # which `build` refuses
    stops = np.union1d(np.flatnonzero(last | absorbing) + 1, [len(last)])
    lengths = np.diff(stops, prepend=0)
    timed_out = lengths >= horizon
    timed_out[0] |= wrapped  # its start may have been overwritten
    if not len(last) or not (early := (last & ~absorbing)[stops - 1] & ~timed_out).any():
        return stated
    reasons = zip(absorbing[stops - 1], last[stops - 1] & timed_out, strict=True)
    ends = [End.TERMINATED if ended else End.TRUNCATED if cut else End.OPEN for ended, cut in reasons]
    text = (
        f"Episodes that have `last` before the horizon of {horizon:,} steps, and no `absorbing`, are taken as open, "
        f"not as truncated: {early.sum():,} of them."
    )
    note, fields = Assumption(text, {"fields": {"done": "last"}}), _FIELDS | {"done": None}
    return replace(stated, fields=fields, lengths=lengths, ends=ends, assumptions=[note])


def _attributes(node: Any) -> Mapping[str, Any]:
    """Collect an object's attributes. In an archive, each array is a file and the rest is in `config`."""
    if not isinstance(node, Mapping) or "config" not in node:
        return node if isinstance(node, Mapping) else {}
    config = node["config"]
    plain = config.get("primitive_dictionary") if isinstance(config, Mapping) else None
    files = {file.rpartition(".")[0]: Lazy(partial(node.__getitem__, file)) for file in node if "." in file}
    return Tree({**plain, **files} if isinstance(plain, Mapping) else files)


def _written(rows: Any, size: int) -> Any:
    """Trim an array or list, which is saved at its full capacity, to its written rows."""
    held = len(rows) if isinstance(rows, Column) or is_list(rows) else 0
    if not 0 <= size <= held:
        raise MappingError(f"It says that {size:,} rows are written, but has {held:,}. Save it again.")
    return sliced(rows, 0, size) if isinstance(rows, Column) else list(rows[:size]) if held else []


def _of_tuples(steps: Any) -> dict[str, Any]:
    if not is_list(steps) or not all(is_list(step) and len(step) == len(_ARRAYS) for step in steps):
        raise MappingError(f"Its steps are not all tuples of {', '.join(_ARRAYS)}. Save it again.")
    return {name: _stacked([step[position] for step in steps]) for position, name in enumerate(_ARRAYS)}


def _stacked(cells: Any) -> Any:
    """Stack the frames of each LazyFrames along a new first axis."""
    if not is_list(cells):
        return cells
    return [np.array([*map(np.asarray, cell["_frames"])]) if has(cell, "_frames") else cell for cell in cells]
