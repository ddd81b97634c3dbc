"""The user's batch as named arrays, and the role that each name suggests."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from inspector.containers.limits import require_memory
from inspector.containers.readers import open_source
from inspector.core.column import Column
from inspector.core.display import did_you_mean
from inspector.core.errors import MappingError, OptionError
from inspector.core.indices import Array
from inspector.core.inputs import as_array

IGNORE, OTHER = "ignore", "other"  # the roles of a key that the user left out, and of one that holds no data of a step
FLAGS = ("done", "not_done", "truncated", "last", "first")
# What `fields` is documented to take. Any other name that suggests a role works too.
FIELD_NAMES = (
    *("observation", "next_observation", "action", "prev_action", "next_action", "reward", "prev_reward"),
    *("returns_to_go", "timestep", "attention_mask", "is_pad", "loss_mask", "lengths", "terminated", "done"),
    *("not_done", "truncated", "is_first", "is_last", "segment_ids", "position_ids", IGNORE),
)
# Tried in order on the name, in lower case with underscores.
_ROLES = {
    OTHER: r"log_?p|logit|prob|value|adv|weight|prior|hidden|lstm|state_(in|out)|noise|legal|avail|^cu_|^max_|^pad_len"
    r"|non_final_next|bad_mask|(^|_)(ind|inds|indices|idxs|idxes)$|^(index|idx)$",
    "not_done": r"no[nt]_?(done|term|final)|continu|(^|_)cont$|discount|alive|^gammas?$",
    "first": r"first|is_init|episode_?start|start_of|is_start|reset|new_ep",
    "truncated": r"trunc|time_?out|time_?limit",
    "last": r"is_last|^last$|episode_end|is_end",
    "done": r"done|termin|absorb|(^|_)terms?$|^d$",
    "mask": r"mask|valid|filled|(^|_)(non)?pad|is_real|^labels$",
    "returns_to_go": r"rtg|to_?go|return|^rets?$",
    "reward": r"rew|^r$",
    "position": r"pos(ition)?_ids?",
    "segment": r"segment|seg_id|seq_id|(^|_)(episode|traj|trajectory|ep|doc)s?(_ids?|_idx|_index)?$",
    "lengths": r"(^|_)len(s|gths?)?$",
    "timestep": r"time|^ts?$|^steps?$|step_(id|count|num)|frame_index",
    "action": r"(^|_)act(s|ions?)?($|_|\d)|^a$",
    "observation": r"obs|state|^[so]2?$|^ns$|image|img|pixel|frame|rgb|qpos|proprio",
}
_NEXT = re.compile(r"next|new_|prime|tp1|^(s|o|obs|state)2$|^ns$")
_MOST_PARTS = 4  # a longer list under one key holds rows, and not the parts of a tuple observation


@dataclasses.dataclass
class Key:
    name: str  # dotted, as the batch has it
    label: str  # the normalised name, or the role name that `fields` gives the key
    role: str | None  # None if the label suggests none
    array: Array

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.label) is not None

    def is_named_after(self, other: "Key") -> bool:
        return self.label.startswith(other.label.removesuffix("_ids"))

    @property
    def is_positional(self) -> bool:
        return self.label.isdigit()


def read_batches(batch: Any) -> list[dict[str, Array | None]]:
    """Flatten a batch, or each batch in a list, to arrays by dotted name. Non-numeric values become None."""
    if isinstance(batch, str | os.PathLike):
        batch = open_source(batch)
    is_list = isinstance(batch, list) and getattr(batch, "kind", "list") == "list" and len(batch) > 0
    batches = batch if is_list and _are_batches(batch) else [batch]
    found = [dict(_arrays(_parts(one, top=True) or {"0": one}, "")) for one in batches]
    if not all(any(array is not None and array.ndim for array in arrays.values()) for arrays in found):
        raise MappingError(
            "The batch holds no arrays of numbers. Give a dict or a tuple of arrays or tensors, as your DataLoader "
            "yields it, or an npz, pt or safetensors file of one."
        )
    return found


def label_keys(arrays: Mapping[str, Array], fields: Mapping[str, Any] | None, leaves: Collection[str]) -> list[Key]:
    """Assign each array a role. Names in `leaves`, the dataset's observation keys, are always observations."""
    given = _given_labels(fields, arrays)
    keys = []
    for name, array in arrays.items():
        label = given.get(name) or plain_name(name)
        is_leaf = name not in given and any(f"_{label}".endswith(f"_{plain_name(leaf)}") for leaf in leaves)
        role = "observation" if is_leaf else _role(label)
        if role in ("done", "truncated") and f"next_{label}" in map(plain_name, arrays):
            role = OTHER  # as in TorchRL, this flag is the previous step's
        keys.append(
            Key(name, label, "next_observation" if role == "observation" and _NEXT.search(label) else role, array)
        )
    return keys


def _given_labels(fields: Any, names: Collection[str]) -> dict[str, str]:
    if fields is not None and not isinstance(fields, Mapping):
        raise OptionError(f"`fields` must map roles to keys of the batch, as in {{'action': 'u'}}, not {fields!r}.")
    labels: dict[str, str] = {}
    for role, keys in (fields or {}).items():
        if _role(label := plain_name(str(role))) in (None, OTHER):
            raise OptionError(f"`fields` has no role {role!r}. {did_you_mean(str(role), FIELD_NAMES, 'The roles are')}")
        for key in map(str, keys if isinstance(keys, list | tuple) else [keys]):
            if not (chosen := [name for name in names if f"{name}.".startswith(f"{key}.")]):
                raise OptionError(
                    f"`fields` names {key!r}, which the batch lacks. {did_you_mean(key, names, 'It has')}"
                )
            labels |= {name: label + plain_name(name[len(key) :]) * (label != IGNORE) for name in chosen}
    return labels


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower()


def _role(label: str) -> str | None:
    if label == IGNORE:
        return IGNORE
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, label)), None)


def _parts(value: Any, top: bool = False) -> Mapping[Any, Any] | None:
    """Name the children of a dict, a TensorDict, a named tuple, a dataclass or a sequence of arrays."""
    if hasattr(value, "items") and hasattr(value, "keys"):
        return dict(value.items())
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        are_arrays = all(getattr(item, "ndim", 0) or hasattr(item, "keys") for item in value)
        is_short = len(value) <= _MOST_PARTS and are_arrays and len({len(item) for item in value}) == 1
        return dict(enumerate(value)) if top or is_short else None
    is_record = dataclasses.is_dataclass(value) or (top and not hasattr(value, "shape"))
    return vars(value) if is_record and hasattr(value, "__dict__") else None


def _are_batches(items: Sequence[Any]) -> bool:
    """Tell a list of batches from one batch whose parts are in a list, as a DataLoader makes of tuples."""
    if any(hasattr(item, "shape") and not hasattr(item, "keys") for item in items):
        return False
    parts = [_parts(item, top=True) for item in items]
    ranks = [{key: getattr(child, "ndim", None) for key, child in (part or {}).items()} for part in parts]
    return (
        all(parts) and all(one == ranks[0] for one in ranks) and (hasattr(items[0], "keys") or any(ranks[0].values()))
    )


def _arrays(parts: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Array | None]]:
    for key, value in parts.items():
        if (children := _parts(value)) is not None:
            yield from _arrays(children, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", _numbers(value, f"{prefix}{key}")


def _numbers(value: Any, name: str) -> Array | None:
    if isinstance(value, Column):
        require_memory(value.nbytes, name)
    try:
        array = as_array(value, name)
    except (MappingError, TypeError, RuntimeError) as error:
        raise MappingError(
            f"{name} is not one array: its rows differ in length. Check the batch after it is padded and stacked, as "
            "your model receives it."
        ) from error
    return np.asarray(array) if array.dtype.kind in "biuf" and array.size else None
