"""Minari: a folder with `data/metadata.json`, and an HDF5 group for each episode in `data/main_data.hdf5`."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from inspector.containers.described.manifest import MANIFEST
from inspector.core.column import Column, blank
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.errors import OptionError
from inspector.core.joined_fields import join_field
from inspector.core.metadata import Space
from inspector.core.nested import Nested, leaves
from inspector.exports.adaptations import AdaptedDataset
from inspector.exports.destination import target_of
from inspector.exports.libraries.hdf5 import DATASET_BYTES, Group, Hdf5Export, Hdf5Node
from inspector.exports.libraries.shared import by_episode, concatenated, is_group_name, storable_extras, total_bytes
from inspector.exports.losses import lost_declarations, lost_inconsistencies, lost_starts
from inspector.exports.positions import LastStepFlags
from inspector.exports.tables.column_names import keyed_leaves
from inspector.exports.tables.table import as_stored

# The first release that can be told not to store images as JPEG. Earlier ones refuse a dataset that names it.
_VERSION = "0.5.4"
_DATA, _METADATA = "data/main_data.hdf5", "data/metadata.json"
_NAMESPACE = "namespace_metadata.json"
_GROUP_BYTES, _FIXED_BYTES = 2_000, 6_000


@dataclass(eq=False)
class MinariExport(Hdf5Export):
    metadata: dict[str, Any]

    def write(self, path: Path, manifest: str) -> None:
        (path / _DATA).parent.mkdir(parents=True)
        super().write(path / _DATA, manifest)
        facts = {
            "dataset_id": _dataset_id(target_of(path)),
            "dataset_size": round((path / _DATA).stat().st_size / 1e6, 1),
            MANIFEST: json.loads(manifest),
        }
        (path / _METADATA).write_text(json.dumps(self.metadata | facts), "utf-8")

    def verify(self, path: Path) -> None:
        super().verify(path / _DATA)


def prepare(
    ds: Dataset, *, unknown_end: str | None = None, missing_final: str | None = None, missing_rewards: str | None = None
) -> MinariExport:
    adapted = AdaptedDataset(ds, "Minari")
    for keys, _ in (*keyed_leaves(ds.observations), *keyed_leaves(ds.require_actions("Minari"))):
        if not all(map(is_group_name, keys)):
            raise OptionError(f"Minari cannot store the name {'.'.join(keys)!r}. Set `format` to hdf5 or parquet.")
    adapted.losses += [*lost_starts(ds), *lost_inconsistencies(ds)]
    adapted.with_integer_actions()
    ds = adapted.with_rewards(missing_rewards).with_final_observations(missing_final).with_end_reasons(unknown_end).ds
    columns: dict[str, Any] = {
        "observations": _with_tuple_names(ds.observations),
        "actions": _with_tuple_names(ds.require_actions("Minari")),
        "rewards": ds.rewards,
        "terminations": LastStepFlags(ds, ds.ended(End.TERMINATED)),
        "truncations": LastStepFlags(ds, ds.ended(End.TRUNCATED)),
        "infos": storable_extras(adapted),
    }
    if columns["infos"]:
        adapted.assumptions.append("Extras become infos. Their first row, which Minari has from the reset, is zeros.")
    finals = ds.final_observations or {}
    observations = join_field("observation", [ds.observations, finals], ["the steps", "the final observations"])
    metadata = _source_metadata(adapted) | {
        "total_episodes": ds.n_episodes,
        "total_steps": ds.n_steps,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "observation_space": json.dumps(_space(observations, "observation", _source_json(ds, "observation_space"))),
        "action_space": json.dumps(_action_space(adapted)),
        "minari_version": _VERSION,
    }
    each_episode = _GROUP_BYTES + DATASET_BYTES * len(list(leaves(columns)))
    size = total_bytes(columns) + total_bytes(finals) + each_episode * ds.n_episodes + len(json.dumps(metadata))
    return MinariExport(
        adapted, columns, size + _FIXED_BYTES, partial(_nodes, ds, columns, _with_tuple_names(finals)), metadata
    )


def _nodes(ds: Dataset, columns: dict[str, Any], finals: Nested[Column], label: str) -> Iterator[Hdf5Node]:
    steps: dict[str, Any] = {"/".join(keys): column for keys, column in keyed_leaves(columns)}
    lasts = {"/".join(keys): column for keys, column in keyed_leaves(finals, ("observations",))}
    firsts = {name: blank((1, *c.row_shape), c.dtype) for name, c in steps.items() if name.startswith("infos/")}
    for number, (episode, final) in enumerate(by_episode(ds, steps, lasts, label)):
        yield f"episode_{number}", Group({"id": number, "total_steps": len(episode["rewards"])})
        yield f"episode_{number}/infos", Group({})
        for name, rows in episode.items():
            if name in final:
                rows = concatenated(rows, final[name])
            elif name in firsts:
                rows = concatenated(firsts[name], rows)
            yield f"episode_{number}/{name}", rows


def _source_json(ds: Dataset, name: str) -> Any:
    """Parse a space or the `env_spec` of a Minari source. Return {} for other sources."""
    try:
        return dict(json.loads(ds.metadata.minari[name]))
    except (KeyError, TypeError, ValueError):
        return {}


def _source_metadata(adapted: AdaptedDataset) -> dict[str, Any]:
    """Return the metadata of a Minari source (environment, authors) to copy, and note what is lost."""
    ds = adapted.ds
    metadata, spec = dict(ds.metadata.minari), _source_json(ds, "env_spec")
    keeps_limit = spec.get("max_episode_steps") == ds.metadata.max_episode_steps  # only env_spec can store the limit
    adapted.losses += lost_declarations(ds, kept=["action space", "environment", *["time limit"] * keeps_limit])
    if not spec:
        adapted.assumptions.append("The source names no environment, so Minari's recover_environment() will not work.")
    if metadata and any(change.startswith("transform") for change in ds.history):
        adapted.warnings.append("The environment and reference scores are the source's, from before the transform.")
    return metadata


def _dataset_id(target: Path) -> str:
    """Name the dataset by its path below Minari's root folder, because Minari lists it only if id and path agree."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser().resolve()
    if target.is_relative_to(root):
        namespace = list(target.relative_to(root).parts[:-1])
    else:  # under another root, a namespace is a folder with Minari's marker file
        namespace = [folder.name for folder in takewhile(lambda at: (at / _NAMESPACE).is_file(), target.parents)][::-1]
    name = re.sub(r"[^-\w]", "_", target.name)
    name += "" if re.search(r".-v\d+$", name) else "-v0"
    # An id that Minari cannot parse would keep it from loading the dataset at all.
    return "/".join([*namespace, name]) if re.fullmatch(r"[-\w][-\w/]+", "/".join(namespace)) else name


def _is_tuple(value: dict[str, Any]) -> bool:
    return list(value) == [str(number) for number in range(len(value))]


def _with_tuple_names(value: Nested[Column]) -> Nested[Column]:
    """Name the parts of a tuple as Minari's HDF5 storage does."""
    if not isinstance(value, dict):
        return value
    return {f"_index_{key}" if _is_tuple(value) else key: _with_tuple_names(child) for key, child in value.items()}


def _action_space(adapted: AdaptedDataset) -> dict[str, Any]:
    ds = adapted.ds
    actions = ds.require_actions("Minari")
    declared = None if ds.metadata.actions_may_be_scaled else ds.metadata.action_space
    is_discrete = isinstance(actions, Column) and actions.ndim == 1 and actions.dtype.kind in "iu"
    if isinstance(actions, Column) and is_discrete:
        if declared is None:
            taken = actions[:]
            declared = Space(np.minimum(taken.min(), 0), taken.max(), discrete=True)
            adapted.assumptions.append(
                f"No action space is declared, so it is the whole numbers from {declared.low} to {declared.high}, "
                "which cover the actions taken. `action_range` overrides that."
            )
        if np.isfinite([declared.low, declared.high]).all():
            low, high = int(np.min(declared.low)), int(np.max(declared.high))
            return {"type": "Discrete", "dtype": "int64", "start": low, "n": high - low + 1}
    source_space = {} if "action_range" in ds.metadata.load_options else _source_json(ds, "action_space")
    if declared is None and not source_space and any(column.is_numeric for _, column in leaves(actions)):
        adapted.assumptions.append("No action space is known, so it has no bounds. Set `action_range` to give bounds.")
    return _space(actions, "action", source_space, declared)


def _space(value: Nested[Column], name: str, source_space: Any, bounds: Space | None = None) -> dict[str, Any]:
    """Describe a Gymnasium space as Minari serialises it.

    Keep `source_space` if it still matches the data. Otherwise use `bounds`, or else the range of the dtype.
    """
    source_space = source_space if isinstance(source_space, dict) else {}
    if isinstance(value, dict):
        own = source_space.get("subspaces") or {}
        own = own if isinstance(own, dict) else {str(number): part for number, part in enumerate(own)}
        parts = {key: _space(child, f"{name}.{key}", own.get(key)) for key, child in value.items()}
        return (
            {"type": "Tuple", "subspaces": [*parts.values()]}
            if _is_tuple(value)
            else {"type": "Dict", "subspaces": parts}
        )
    if not value.is_numeric:
        return source_space if source_space.get("type") == "Text" else _text_space(value, name)
    if _space_matches(source_space, value):
        return source_space
    low, high = _dtype_range(value.dtype) if bounds is None else (bounds.low, bounds.high)
    low, high = (np.broadcast_to(bound, value.row_shape).tolist() for bound in (low, high))
    if bounds is not None and bounds.discrete and value.dtype.kind in "iu" and np.isfinite([low, high]).all():
        starts, sizes = np.int64(low).tolist(), (np.int64(high) - np.int64(low) + 1).tolist()
        return {"type": "MultiDiscrete", "dtype": value.dtype.name, "nvec": sizes, "start": starts}
    return {"type": "Box", "dtype": value.dtype.name, "shape": list(value.row_shape), "low": low, "high": high}


def _space_matches(space: dict[str, Any], column: Column) -> bool:
    shapes = {
        "Box": space.get("shape"),
        "Discrete": (),
        "MultiDiscrete": np.shape(np.array(space.get("nvec"), object)),
        "MultiBinary": space.get("n"),
    }
    shape = shapes.get(str(space.get("type")))
    dtype_matches = column.dtype.name == space.get("dtype") if space.get("type") == "Box" else column.dtype.kind in "iu"
    return dtype_matches and np.array_equal(np.array(shape, object, ndmin=1), column.row_shape)


def _dtype_range(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if dtype.kind == "f":
        return -np.inf, np.inf
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _text_space(column: Column, name: str) -> dict[str, Any]:
    if column.ndim > 1 or column.dtype.kind not in "OU":
        raise OptionError(f"Minari holds numbers or one text per step, and {name} is neither. Set `format` to parquet.")
    charset, longest = set[str](), 1
    for _, rows in column.chunks():
        texts = set(as_stored(rows, name))
        charset.update(*texts)
        longest = max(longest, *map(len, texts))
    return {"type": "Text", "max_length": longest, "min_length": 0, "charset": "".join(sorted(charset))}
