"""The steps of one RLDS shard, whose every record is an episode with its steps' values end to end."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.tfrecord.examples import Examples, nest
from inspector.containers.tfrecord.tensors import Tensor, guess_tensor, tensor_column
from inspector.containers.tree import Tree
from inspector.core.errors import MappingError, ReadError
from inspector.core.indices import Indices, offsets_of
from inspector.core.views import Repeated
from inspector.formats.tables import Steps, columns_of

_STEPS = "steps/"
_RAGGED = "/ragged_flat_values"  # how a Sequence within the steps is stored, even one of fixed length
_NEEDED = ("action", "reward", "is_")


def shard_steps(
    shard: Any, name: str, tensors: Mapping[str, Tensor] | None, unread: dict[str, str]
) -> tuple[Steps, Indices]:
    """Read a shard's columns and episode lengths. An episode's metadata is repeated on each of its steps."""
    index = shard.index if isinstance(shard, Examples) else None
    counted = [key for key in (f"{_STEPS}is_first", f"{_STEPS}is_last") if index and key in index.counts]
    if index is None or not counted:
        raise MappingError(f"{name} holds no RLDS episodes, whose steps have is_first or is_last. Download it again.")
    lengths, ones = index.counts[counted[0]], np.ones(index.n_records, np.int64)
    columns = {}
    for key in tensors or index.counts:
        field, rows = key.removeprefix(_STEPS), lengths if key.startswith(_STEPS) else ones
        stored = key + _RAGGED if key + _RAGGED in index.counts else key
        try:
            column = tensor_column(index, stored, tensors[key] if tensors else guess_tensor(index, key, rows), rows)
        except ReadError as error:
            if field.startswith(_NEEDED) or field == "observation":
                raise
            unread[field] = str(error).replace(f" of {index.file.name}", "")
            continue
        if rows is lengths:
            columns[field] = column
        else:
            columns.setdefault(field, Repeated(column, offsets_of(lengths)))
    return columns_of(Tree(nest(columns))), lengths
