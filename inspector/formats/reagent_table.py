"""ReAgent's tables, before and after the timeline operator: sparse features, and rows in any order."""

from typing import Any

import numpy as np

from inspector.containers.folders import Folder, natural_key
from inspector.containers.tables import Ragged
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import InspectorError, MappingError
from inspector.core.indices import Array, Mask
from inspector.core.metadata import Metadata
from inspector.core.progress import track
from inspector.core.views import Mapped
from inspector.formats.tables import Steps, columns_of, count_rows, join_shards
from inspector.loader.fields import stack
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "reagent-table"

_FIELDS = {"observation": "state_features", "action": "action", "episode": "mdp_id", "step": "sequence_number"}
_OPTIONAL_FIELDS = {"reward": "reward", "next_observation": "next_state_features"}
_ENDED = "no_possible_actions"


def matches(tree: Tree) -> bool:
    if not isinstance(tree, Folder):
        return _is_table(tree)
    try:
        return any(_is_table(tree[name]) for name in _spark_parts(tree)[:1])
    except InspectorError:
        return False


def layout(tree: Tree, options: Options) -> Layout:
    tables = {"": tree}
    if isinstance(tree, Folder):
        tables = {name: tree[name] for name in track(_spark_parts(tree), "Indexing files")}
    if odd := next((name for name, table in tables.items() if not _is_table(table)), None):
        raise MappingError(f"{odd} is not a ReAgent table like the other parts. Move it out of the folder.")
    needed = [*_FIELDS.values(), "reward", "not_terminal"]
    steps = join_shards({name: _steps(table) for name, table in tables.items()}, needed)
    for name in ("mdp_id", "action"):
        if isinstance(column := steps.get(name), Column):
            steps[name] = _as_integers(column)
    labels = {}
    for role, names in (("observation", ("state_features", "next_state_features")), ("action", ("action",))):
        if ids := _feature_ids([steps.get(name) for name in names]):
            labels[role] = tuple(ids)
            steps |= {name: _vector(steps[name], ids) for name in names if isinstance(steps.get(name), dict)}
    fields = _FIELDS | {role: name for role, name in _OPTIONAL_FIELDS.items() if name in steps}
    # Both marks are also set at the time limit, so neither means "terminated".
    if "not_terminal" in steps:
        fields["not_done"] = "not_terminal"
        steps.pop(_ENDED, None)
    elif _ENDED in steps:
        fields["done"] = _ENDED
    return Layout(raw_table(steps), fields, row_order="step", metadata=Metadata(labels=labels))


def _is_table(tree: Any) -> bool:
    return isinstance(tree, Tree) and tree.kind == "table" and all(name in tree for name in _FIELDS.values())


def _spark_parts(folder: Folder) -> list[str]:
    """List the parts of one Spark table. Other files in the folder are separate tables, whose ids may repeat."""
    return [name for name in folder if name.startswith("part-") and folder.is_file(name) and folder.file(name).size]


def _steps(table: Tree) -> Steps:
    steps = columns_of(table)
    for name in ("state_features", "next_state_features"):
        values, presence = steps.get(name), steps.get(f"{name}_presence")
        if isinstance(values, Column) and isinstance(presence, Column) and values.shape == presence.shape:
            steps[name] = Mapped(
                _where_present, [values, presence], values.row_shape, np.result_type(values.dtype, "f4")
            )
            del steps[f"{name}_presence"]
    if (ended := _has_no_actions(table.get("possible_actions"))) is not None:
        steps[_ENDED] = ArrayColumn(ended)
        steps.pop("possible_actions", None)
    return steps


def _feature_ids(maps: list[Any]) -> list[str]:
    """List the feature ids of sparse feature maps in numeric order. Return none if these are no such maps."""
    features = [pair for one in maps if isinstance(one, dict) for pair in one.items()]
    plain = all(isinstance(column, Column) and column.is_numeric and column.ndim == 1 for _, column in features)
    return sorted({key for key, _ in features}, key=natural_key) if plain else []


def _vector(features: Any, ids: list[str]) -> Column:
    absent = ArrayColumn(np.broadcast_to(np.float32("nan"), count_rows(features)))
    return stack([features.get(key, absent) for key in ids])


def _where_present(values: Array, presence: Array) -> Array:
    """Put NaN where a feature is absent, since the stored 0 would pass for a value."""
    return np.where(presence, values, np.float32("nan"))


def _has_no_actions(possible: Any) -> Mask | None:
    """Mark the rows with no possible action, which end an episode. Return None if the table lists none."""
    if isinstance(possible, Ragged):
        return np.diff(possible.offsets) == 0
    if isinstance(possible, Column) and possible.ndim == 2 and possible.shape[1]:
        first = possible[:, 0]
        return np.isnan(first) if possible.is_numeric else first == ""
    return None


def _as_integers(column: Column) -> Column:
    """Parse ids and discrete actions, which are integers written as text."""
    if column.is_numeric:
        return column
    try:
        return ArrayColumn(column[:].astype(np.int64))
    except (ValueError, OverflowError):
        return column
