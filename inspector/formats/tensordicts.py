"""A TensorDict's tensors as nested columns, whether it is memory-mapped, pickled, a state dict or alive."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.containers.files import MemoryFile
from inspector.containers.folders import Folder
from inspector.containers.limits import require_depth
from inspector.containers.objects import as_node
from inspector.containers.raw import raw_column
from inspector.core.column import Column
from inspector.core.errors import MappingError
from inspector.formats.state import counts, entry, has


def holds_steps(node: Any) -> bool:
    if isinstance(node, Folder):
        meta = node["meta.json"] if node.is_file("meta.json") else {}
        is_tensordict = isinstance(meta, Mapping) and "tensordict" in str(meta.get("_type"))
        return node.has("next/meta.json") or (is_tensordict and any(key.startswith("act") for key in meta))
    if not isinstance(node, Mapping) or getattr(node, "kind", "") == "table":
        return False
    if "next" not in node and "next.done" not in node and not getattr(node, "kind", "").startswith("tensordict."):
        return False
    entries = _entries(node)
    return "done" in _entries(entries.get("next")) or {"done", "next.done"} <= entries.keys()


def tensors(node: Any, depth: int = 0) -> dict[str, Any]:
    """Collect a TensorDict's tensors as nested columns. The dotted keys of a state dict are nested again."""
    require_depth(depth, "The TensorDict")
    children: dict[str, Any] = {}
    for key, child in (_mapped_files(node) if isinstance(node, Folder) else _entries(node)).items():
        group, dot, rest = key.partition(".")
        if dot and isinstance(children.setdefault(group, {}), dict):
            children[group] = children[group] | {rest: child}
        else:
            children[key] = child
    found = {key: as_node(_with_axis(child)) for key, child in children.items() if not key.startswith("__")}
    nested = {key: tensors(child, depth + 1) if isinstance(child, Mapping) else child for key, child in found.items()}
    return {
        key: child for key, child in nested.items() if isinstance(child, Column) or (isinstance(child, dict) and child)
    }


def _with_axis(child: Any) -> Any:
    """Give a single number an axis, so that one step's discrete action becomes a column too."""
    is_number = isinstance(child, int | float) or (isinstance(child, np.ndarray) and not child.ndim)
    return np.atleast_1d(child) if is_number else child


def _entries(node: Any) -> Mapping[str, Any]:
    """Unwrap a TensorDict's entries, whether it is alive, pickled or consolidated."""
    if isinstance(node, tuple) or getattr(node, "kind", "") == "tuple":
        return {str(position): part for position, part in enumerate(node)}
    if ".NonTensor" in getattr(node, "kind", ""):
        return {}
    if getattr(node, "kind", "").endswith("_make_td") and node.get("args"):
        node = node["args"][-1]
    if getattr(node, "kind", "").endswith("_files_consolidated") and len(args := node.get("args", ())) == 2:
        return _consolidated(args[0], MemoryFile(np.asarray(args[1]).tobytes(), "The TensorDict"))
    found = node.get("_tensordict", node) if isinstance(node, Mapping) else None
    return found if isinstance(found, Mapping) else {}


def _consolidated(meta: Any, storage: MemoryFile) -> dict[str, Any]:
    """Cut the tensors out of the one block of bytes that `consolidate()` packs them into."""
    try:
        children: dict[str, Any] = {
            key: _consolidated(part, storage) for key, part in meta.items() if has(part, "leaves", "cls")
        }
        for key, (dtype, shape, start, *_) in meta["leaves"].items():
            if not key.startswith("<NJT"):  # a part of a jagged tensor
                children[key] = raw_column(storage, tuple(shape) or (1,), dtype, start)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise MappingError("Its consolidated TensorDict is damaged. Save it again.") from error
    return children


def _mapped_files(folder: Folder) -> dict[str, Any]:
    """Open a memory-mapped TensorDict's files, as listed in meta.json or, for plain dicts, the storage's metadata."""
    path = ["meta.json"] if folder.is_file("meta.json") else ["storage_metadata.json", "metadata"]
    meta, children = entry(folder, *path), dict[str, Any]()
    for key, stated in meta.items() if isinstance(meta, Mapping) else ():
        if isinstance(stated, Mapping) and "dtype" in stated:
            shape = tuple(counts(stated, "shape")) if stated.get("shape") else (1,)
            stem = key if folder.is_file(f"{key}.memmap") else key.replace(".", "/")
            children[key] = raw_column(folder.file(f"{stem}.memmap"), shape, str(stated["dtype"]))
        elif isinstance(stated, Mapping) and stated.get("type") == "TensorDict":
            children[key] = folder.folder(key)
    return children
