"""What TensorFlow Datasets writes beside the shards: dataset_info.json and features.json."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from inspector.containers.files import wrap_errors
from inspector.containers.folders import Folder
from inspector.containers.tfrecord.tensors import Tensor
from inspector.core.errors import MappingError, require_choice

_VARIES = Tensor((-1,), "float32")


class Description:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.shards: dict[str, list[str]] = {}  # split -> the shards that are there
        self.declared: dict[str, list[int]] = {}  # split -> the episodes of each shard that should be
        with wrap_errors(file := folder.file("features.json"), "a description of TFDS features"):
            self.tensors = dict(_tensors(json.loads(file.read_bytes()), ""))
        with wrap_errors(file := folder.file("dataset_info.json"), "a description of a TFDS dataset"):
            info = json.loads(file.read_bytes())
            if (kind := info.get("fileFormat", "tfrecord")) != "tfrecord":
                raise MappingError(f"Its shards are {kind} files, and only tfrecord is read. Build it in that format.")
            for split in info["splits"]:
                shard = re.compile(rf"(.*-)?{re.escape(split['name'])}\.tfrecord-\d+(-of-\d+)?")
                self.shards[split["name"]] = [name for name in folder if shard.fullmatch(name)]
                self.declared[split["name"]] = [int(count) for count in split.get("shardLengths", ())]

    def choose(self, key: str | None, notes: list[str]) -> tuple[list[str], int | None]:
        """List the shards of a split, and count the episodes that they should hold."""
        if key is not None:
            require_choice("key", key, self.shards)
        elif len(self.shards) > 1:
            notes.append(f"The splits {', '.join(self.shards)} are read one after another. Choose one with `key`.")
        splits = list(self.shards) if key is None else [key]
        names = [name for split in splits for name in self.shards[split]]
        declared = [count for split in splits for count in self.declared[split]]
        if not names:
            raise MappingError("None of its tfrecord shards is there. Download them into the same folder.")
        if len(names) < len(declared):
            notes.append(
                f"Only {len(names):,} of its {len(declared):,} shards are there. Download the rest to see all."
            )
        return names, sum(declared) if len(names) == len(declared) else None


def _tensors(feature: Mapping[str, Any], path: str, outer: tuple[int, ...] = ()) -> Iterator[tuple[str, Tensor]]:
    """List each tensor with its key in the records. A tensor under `steps` has the shape of one step."""
    if "content" in feature:  # the form before TFDS 4.5
        feature = _upgraded(feature)
    if "featuresDict" in feature:
        for name, child in feature["featuresDict"]["features"].items():
            yield from _tensors(child, f"{path}/{name}" if path else name, outer)
    elif "sequence" in feature:
        length = () if path == "steps" else (int(feature["sequence"].get("length", -1)),)
        yield from _tensors(feature["sequence"]["feature"], path, outer + length)
    else:
        tensor = _leaf(feature)
        if outer:
            tensor = tensor._replace(shape=outer + tensor.shape) if tensor.encoding == "none" else _VARIES
        yield path, tensor


def _leaf(feature: Mapping[str, Any]) -> Tensor:
    if "text" in feature:
        return Tensor((), "string")
    if "classLabel" in feature:
        return Tensor((), "int64")
    spec = feature.get("tensor") or feature.get("image")
    if spec is None:
        return _VARIES
    shape = tuple(int(size) for size in spec.get("shape", {}).get("dimensions", ()))
    dtype = spec.get("dtype", "uint8")
    dtype = "string" if dtype in ("string", "str", "object") else dtype
    if dtype not in ("string", "bfloat16") and np.dtype(dtype).kind not in "biuf":
        return _VARIES
    return Tensor(shape, dtype, "image" if "image" in feature else spec.get("encoding", "none").lower())


def _upgraded(feature: Mapping[str, Any]) -> dict[str, Any]:
    kind, content = feature["type"].rpartition(".")[2], feature["content"]
    if kind == "FeaturesDict":
        return {"featuresDict": {"features": content}}
    if kind in ("Dataset", "Sequence"):
        return {"sequence": {"feature": content["feature"], "length": content.get("length") or -1}}
    if kind in ("Tensor", "Scalar", "Image"):
        shape = {"dimensions": [-1 if size is None else size for size in content["shape"]]}
        return {"image" if kind == "Image" else "tensor": {**content, "shape": shape}}
    return {kind[0].lower() + kind[1:]: {}}
