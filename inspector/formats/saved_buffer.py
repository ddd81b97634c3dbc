"""Our own Buffer: its arrays as a Dataset, and the npz file that `Buffer.save` writes."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.episode import StepColumns
from inspector.core.episode_bounds import Cuts, cut_episodes
from inspector.core.errors import OptionError, ReadError
from inspector.core.indices import Array, Indices
from inspector.core.inputs import as_columns
from inspector.core.metadata import Stored
from inspector.core.nested import leaves, map_leaves
from inspector.core.views import Rows, merge_axes
from inspector.loader.options import LAYOUT_OPTIONS, Options

NAME = "buffer"
HEADER = "rl_inspect_buffer"
VERSION = 1
# `seam` is true where a row does not follow the one before it, and `late` where an episode then lacks its start.
FLAGS = ("terminated", "truncated", "mask", "seam", "late")


def matches(tree: Tree) -> bool:
    return HEADER in tree


def layout(tree: Tree, options: Options) -> Dataset:
    if given := options.given().keys() & LAYOUT_OPTIONS:
        raise OptionError(f"A saved Buffer states its own layout, so `{min(given)}` does not apply. Leave it out.")
    return as_dataset(unpack(tree, "The file")[1])


def pack(settings: Mapping[str, Any], arrays: dict[str, Any]) -> dict[str, Array]:
    """Make the members of the npz file. They are numbered, since a key may hold any character."""
    members: dict[str, Array] = {}

    def add(array: Any) -> str:
        members[name := f"array_{len(members)}"] = array.astype(str) if array.dtype == object else array
        return name

    header = {"version": VERSION, **settings, "arrays": map_leaves(add, arrays)}
    return {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8), **members}


def unpack(tree: Any, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Read a saved buffer's settings, and its arrays as columns."""
    if not isinstance(tree, Tree) or not matches(tree):
        raise ReadError(f"{name} was not written by Buffer.save. Open it with inspector.load.")
    try:
        header = json.loads(tree[HEADER][:].tobytes())
        if header["version"] > VERSION:
            raise ReadError(f"{name} was saved by a later release. Upgrade rl-inspect.")
        columns: Any = map_leaves(tree.__getitem__, header["arrays"])
        settings = {key: header[key] for key in ("backend", "n_envs")}
        axes = 1 if settings["n_envs"] is None else 2
        needed = [columns[key] for key in (*FLAGS, "observation", "action", "next_observation")] if columns else []
        if any(c.shape[:axes] != needed[0].shape for _, c in leaves(columns)):
            raise ValueError("the arrays differ in length")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ReadError(f"{name} is a damaged Buffer ({error}). Save it again.") from error
    return settings, columns


def episodes_of(flags: Mapping[str, Array]) -> tuple[Indices, Cuts]:
    """List the cells that are steps, environment after environment, and cut them into episodes."""
    grids = {name: flags[name].reshape(len(flags[name]), -1) for name in FLAGS}
    envs, rows = np.nonzero(grids["mask"].T)
    cells = rows * grids["mask"].shape[1] + envs
    # A seam on a cell that is no step passes to the environment's next step.
    seams = np.maximum.accumulate(np.where(grids["seam"], np.arange(len(grids["seam"]))[:, None], 0))[rows, envs]
    stops = np.flatnonzero(np.diff(envs, prepend=-1) | np.diff(seams, prepend=-1))
    late = stops[grids["late"][seams[stops], envs[stops]]]
    ends = {name: grids[name][rows, envs] for name in ("terminated", "truncated")}
    return cells, cut_episodes(
        len(cells), terminated=ends["terminated"], truncated=ends["truncated"], stops=stops, late_starts=late
    )


def as_dataset(arrays: Mapping[str, Any]) -> Dataset:
    """Build a dataset from arrays or columns of shape (rows, ...) or (rows, environments, ...)."""
    if not arrays or not len(arrays["mask"]):
        return Dataset.from_arrays(observations=np.zeros(0), actions=np.zeros(0), rewards=np.zeros(0))
    cells, cuts = episodes_of({name: arrays[name][:] for name in FLAGS})
    parallel = arrays["mask"].ndim == 2

    def steps(column: Column) -> Column:
        if parallel:
            return Rows(merge_axes(column), cells)
        return column if len(cells) == len(column) else Rows(column, cells)

    found: dict[str, Any] = {name: map_leaves(steps, as_columns(value, name)) for name, value in arrays.items()}
    columns = StepColumns(found["observation"], found["action"], found.get("reward"), found.get("extras", {}))
    stored = Stored(found["next_observation"], found["terminated"], found["truncated"])
    return Dataset.assemble(columns, cuts, stored=stored)
