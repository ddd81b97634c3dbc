"""A file of examples as a table with a row per record."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.files import File
from inspector.containers.images import ImageColumn
from inspector.containers.limits import require_depth
from inspector.containers.tfrecord.index import FeatureColumn, Index, index_of
from inspector.containers.tfrecord.messages import parse
from inspector.containers.tfrecord.records import records
from inspector.containers.tfrecord.tensors import Tensor, guess_tensor, tensor_column
from inspector.containers.tree import Lazy, Tree
from inspector.core.column import Column
from inspector.core.errors import ReadError

# TensorFlow's DataType numbers.
_DTYPES = {1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string", 9: "int64"}
_DTYPES |= {10: "bool", 14: "bfloat16", 17: "uint16", 19: "float16", 22: "uint32", 23: "uint64"}


class Examples(Tree):
    """A table of tf.Example records. `tensors` gives the shapes and dtypes, which the records do not store."""

    def __init__(self, index: Index, tensors: Mapping[str, Tensor] | None = None) -> None:
        self.index, self.tensors = index, tensors or {}
        super().__init__(nest({key: Lazy(partial(self._column, key)) for key in index.counts}), "table")

    def _column(self, key: str) -> Column:
        rows = np.ones(self.index.n_records, np.int64)
        return tensor_column(self.index, key, self.tensors.get(key) or guess_tensor(self.index, key, rows), rows)


def read_examples(file: File) -> Examples:
    return Examples(index_of(file))


def nest(flat: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    """Nest keys at their slashes: `observation/image` becomes a child of the tree `observation`."""
    groups: dict[str, dict[str, Any]] = {}
    children = {}
    for key, value in flat.items():
        require_depth(depth, key)
        first, _, rest = key.partition("/")
        if rest and first not in flat:
            groups.setdefault(first, {})[rest] = value
        else:
            children[key] = value
    return children | {name: Tree(nest(group, depth + 1), "table") for name, group in groups.items()}


def read_spec(file: File, index: Index) -> dict[str, Tensor]:
    """Read the tensors of the `.spec` file that TF-Agents writes beside its records."""
    tensors = {}
    for payload, _ in records(file):
        for key, spec in _specs(parse("Structure", payload, file), ""):
            if spec.dtype not in _DTYPES:
                raise ReadError(f"{file.name} gives {key} an unsupported type. Store that field as numbers.")
            shape, dtype = tuple(dim.size for dim in spec.shape.dims), _DTYPES[spec.dtype]
            tensors[key] = Tensor(shape, dtype, _encoding(index, key, shape, dtype))
    return tensors


def _specs(structure: Any, path: str) -> Iterator[tuple[str, Any]]:
    for field, value in structure.ListFields():
        if field.name in ("tensor", "bounded"):
            yield path.removeprefix("/"), value
        elif field.name in ("list", "tuple"):
            for number, item in enumerate(value.values):
                yield from _specs(item, f"{path}/{number}")
        else:
            for pair in value.pairs:
                yield from _specs(pair.value, f"{path}/{pair.key}")


def _encoding(index: Index, key: str, shape: tuple[int, ...], dtype: str) -> str:
    """Detect a feature's encoding. TF-Agents stores float32 and int64 as numbers, and the rest as bytes or images."""
    if index.kinds.get(key) != "bytes" or dtype == "string" or not index.counts[key].any():
        return "none"
    first = FeatureColumn(index, key, ())[0]
    return "image" if len(shape) == 3 and len(first) != np.prod(shape) and ImageColumn.decodes(first) else "bytes"
