"""Minari: a group of one HDF5 file, or a folder with an Arrow or Parquet table, per episode."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.folders import Folder, natural_key
from inspector.containers.images import ImageColumn, rows_as_bytes
from inspector.containers.objects import as_node
from inspector.containers.readers import folder_around, open_source
from inspector.containers.tree import Lazy, Tree
from inspector.core.column import Column
from inspector.core.errors import MappingError
from inspector.core.metadata import Metadata
from inspector.core.nested import leaves
from inspector.core.views import Mapped, reshaped, sliced
from inspector.formats.state import action_space, array, declared_count, entry, has
from inspector.formats.tables import columns_of
from inspector.loader.layout import Layout
from inspector.loader.nodes import is_list
from inspector.loader.options import Options
from inspector.loader.raw_table import items_table

NAME = "minari"

_FIELDS = {"observation": "observations", "action": "actions", "terminated": "terminations", "truncated": "truncations"}
_DERIVED = ("total_steps", "rewards_")  # attributes of an episode that only sum up its arrays
_CARRIED = (
    *("env_spec", "eval_env_spec", "requirements", "observation_space", "action_space", "ref_min_score"),
    *("ref_max_score", "algorithm_name", "description", "author", "author_email", "code_permalink"),
)


def matches(tree: Tree) -> bool:
    if isinstance(tree, Folder):
        return _is_data_folder(tree)
    if tree.kind == "hdf5":
        first = next(iter(tree), "")
        return first.startswith("episode_") and has(tree[first], "terminations") and "id" in tree[first].attrs
    return _is_episode(tree) or (tree.kind.startswith("minari.") and hasattr(tree.instance, "episode_indices"))


def matches_list(items: Sequence[Any]) -> bool:
    return _is_episode(items[0])


def layout(node: Any, options: Options) -> Layout:
    if is_list(node) or _is_episode(node):
        episodes = Tree({f"episode {at}": item for at, item in enumerate(node if is_list(node) else [node])})
        return _layout(episodes, list(episodes), _stated(folder_around(folder_around(node)), episodes), whole=False)
    chosen = None
    if node.instance is not None:  # a MinariDataset, which may be a selection
        node, chosen = open_source(node.instance.storage.data_path), node.instance.episode_indices
    stated = _stated(node if isinstance(node, Folder) else folder_around(node), node)
    if isinstance(node, Folder) and node.is_file("main_data.hdf5"):
        node = node["main_data.hdf5"]
    numbered = {int(number): name for name in node if (number := name.removeprefix("episode_")).isdecimal()}
    names = [numbered[number] for number in (sorted(numbered) if chosen is None else chosen)]
    return _layout(node, names, stated or node.attrs, whole=len(names) == len(numbered))


def _is_data_folder(folder: Folder) -> bool:
    return folder.is_file("metadata.json") and has(folder["metadata.json"], "data_format")


def _is_episode(node: Any) -> bool:
    """Recognise an EpisodeData, or one episode's table by its last row of padding."""
    if not isinstance(node, Tree) or not node.keys() >= {*_FIELDS.values(), "rewards"}:
        return False
    if node.kind != "table":
        return node.kind.startswith("minari.")
    rewards, *flags = (node[name] for name in ("rewards", "terminations", "truncations"))
    if not all(isinstance(column, Column) and column.is_numeric and column.ndim == 1 for column in (rewards, *flags)):
        return False
    if np.flatnonzero(np.logical_or(*(flag[:] for flag in flags))).tolist() != [len(rewards) - 2]:
        return False
    actions = [column[-1] for _, column in leaves(columns_of(node).get("actions", {})) if column.is_numeric]
    return not any(map(np.any, [rewards[-1], *actions]))


def _stated(folder: Folder | None, episodes: Tree) -> Mapping[str, Any]:
    """Read metadata.json, if there is one. Before version 0.5 the HDF5 file's attributes held the same."""
    if folder is None or (episodes.kind == "hdf5" and not folder.is_file("main_data.hdf5")):
        return {}
    return folder["metadata.json"] if _is_data_folder(folder) else {}


def _layout(episodes: Tree, names: list[str], stated: Mapping[str, Any], whole: bool) -> Layout:
    spaces = {name: _document(stated, f"{name[:-1]}_space") for name in ("observations", "actions")}
    metadata = Metadata(
        action_space=action_space(spaces["actions"]),
        max_episode_steps=declared_count(_document(stated, "env_spec").get("max_episode_steps")),
        minari={name: value for name in _CARRIED if (value := _plain(stated.get(name))) is not None},
        total_steps=declared_count(stated.get("total_steps")) if whole else None,
        total_episodes=declared_count(stated.get("total_episodes")) if whole else None,
    )
    table = items_table(_Episodes(episodes, names, spaces), names)
    return Layout(table, _FIELDS | {"reward": "rewards"}, metadata=metadata)


class _Episodes(Sequence[Tree]):
    def __init__(self, tree: Tree, names: list[str], spaces: Mapping[str, Any]) -> None:
        self.tree, self.names, self.spaces = tree, names, spaces

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: Any) -> Any:
        name = self.names[number]
        group = self.tree[name]
        attrs = group.attrs if group.kind == "hdf5" else {}
        if isinstance(group, Folder):
            attrs = group["metadata.json"] if group.is_file("metadata.json") else {}
            group = entry(group, next((file for file in group if file.startswith("part-")), "part-0.arrow"))
        # A table has T + 1 rows throughout, so its last action, reward and flags are padding.
        steps = len(array(group, "terminations")) - (group.kind == "table")
        rows = {"observations": (0, steps + 1), "infos": (1, steps + 1)}  # the first info comes from the reset
        return Tree(
            {
                key: Lazy(partial(_field, group, key, self.spaces.get(key, {}), rows.get(key, (0, steps)), steps, name))
                for key in group
            },
            attrs={key: attrs[key] for key in attrs if not key.startswith(_DERIVED)},
        )


def _field(group: Any, key: str, space: Any, rows: tuple[int, int], steps: int, episode: str) -> Any:
    node = group[key]
    if getattr(node, "kind", "") == "tuple":
        node = Tree({str(number): as_node(part) for number, part in enumerate(node)})
    if isinstance(node, Tree):
        names = {child: child.removeprefix("_index_") for child in sorted(node, key=natural_key)}
        parts = {
            name: partial(_field, node, child, _part(space, name), rows, steps, episode)
            for child, name in names.items()
        }
        return Tree({name: Lazy(part) for name, part in parts.items()})
    if not isinstance(node, Column):
        return node
    if len(node) == steps + 1 and rows != (0, steps + 1):
        node = sliced(node, *rows)
    return _shaped(node, space, f"{key} of {episode}")


def _shaped(column: Column, space: Any, name: str) -> Column:
    """Restore the shape of the column's space, which tables store flat, and decode JPEG frames."""
    sizes = space.get("n") if space.get("type") == "MultiBinary" else space.get("shape")
    if space.get("type") == "MultiDiscrete" and (declared := action_space(space)):
        sizes = list(declared.high.shape)
    shape = tuple(size for size in sizes if isinstance(size, int)) if isinstance(sizes, list) else ()
    if column.is_numeric and (not shape or math.prod(column.row_shape) == math.prod(shape)):
        return reshaped(column, shape) if shape else column
    if not len(column) or space.get("type") == "Text":
        return column
    if column.dtype == np.uint8:  # JPEG frames that happen to be equally long
        column = Mapped(rows_as_bytes, [column], (), object)
    if shape:
        return ImageColumn(column, name, shape)
    return ImageColumn(column, name) if isinstance(column[0], bytes) and ImageColumn.decodes(column[0]) else column


def _part(space: Any, name: str) -> Any:
    parts = space.get("subspaces") or {}
    found = ({str(at): part for at, part in enumerate(parts)} if isinstance(parts, list) else parts).get(name)
    return found if isinstance(found, dict) else {}


def _plain(value: Any) -> Any:
    """Return a text, a number or a list of texts as JSON can hold it, and None for anything else."""
    if isinstance(value, Column | np.ndarray) or is_list(value):
        return [item for item in value if isinstance(item, str)] if len(value) else None
    return value if isinstance(value, str) or (isinstance(value, int | float) and math.isfinite(value)) else None


def _document(stated: Mapping[str, Any], name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(stated.get(name) or "{}") or {})
    except (TypeError, ValueError, RecursionError) as error:
        raise MappingError(f"The {name} of its metadata is not valid JSON. Copy or save it again.") from error
