"""Change a dataset's rewards, and drop or rename its fields. The result is a view with the same episodes."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from inspector.analysis.field_names import find_name, matching_names, standard_name
from inspector.analysis.transform_options import given_transform
from inspector.core.column import Column
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.display import count
from inspector.core.errors import OptionError
from inspector.core.indices import Array
from inspector.core.views import Mapped

# A field's role, then its keys. A dotted name is not enough, because a key may contain a dot.
Path: TypeAlias = tuple[str, ...]

DROPPED = "Dropped by the transform."

_EXTRAS = "extras"
_ROLES = ("observation", "action", "reward")
# How a source marks the copy of a field that is one step later: next_obs.wrist, next.obs.wrist, obs_next.wrist.
_LATER = re.compile(r"(?<![^./])(next|final|new)[_./]|_(next|tp1)(?![^./])")


def transform(
    ds: Dataset,
    reward_scale: float = 1,
    reward_shift: float = 0,
    reward_weights: Mapping[str, float | Sequence[float]] | None = None,
    drop: str | Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
) -> Dataset:
    """Change the rewards, and drop or rename fields. The source is never changed.

    Each step's reward becomes `reward * reward_scale + reward_shift`. Every option names fields as they are called in
    `ds`, such as `observation.wrist` or `infos.success`. The end of a name is enough if only one field ends in it.

    Args:
        ds: The dataset.
        reward_scale: Multiplies each reward.
        reward_shift: Is then added to each reward.
        reward_weights: First replaces the reward by a weighted sum of fields, which may include `reward` itself. A
            vector field takes a weight for each entry.
        drop: Fields, groups of fields, or patterns such as `*camera*`. A part of the observation also leaves the next
            and final observations, even where those are stored among the extras.
        rename: Old name -> new name. A field keeps its role. If one part of the observation is left, renaming it to
            `observation` gives a plain array.

    Returns:
        A view with the same episodes, ends, completeness and origins. Its `history` records the transform.

    Example:
        >>> ds = inspector.load("sample_datasets/minigrid_tasks.npz")
        >>> smaller = inspector.transform(ds, reward_scale=0.1, drop=["camera"], rename={"success": "solved"})
    """
    require_dataset(ds)
    scale, shift = _number("reward_scale", reward_scale), _number("reward_shift", reward_shift)
    weights, fields = _weights(ds, reward_weights), _fields(ds)
    dropped = _dropped(ds, fields, drop)
    kept = {name: path for name, path in fields.items() if name not in dropped}
    renames, moves = _renamed(ds, kept, rename)
    changes_rewards = bool(weights) or (scale, shift) != (1, 0)
    if changes_rewards and "reward" in dropped:
        raise OptionError("`drop` names the reward, which the other options change. Leave out one or the other.")
    done = {"reward_weights": weights, "reward_scale": scale, "reward_shift": shift, "drop": dropped, "rename": renames}
    if not (done := given_transform(done)):
        return ds
    rewards = None if "reward" in dropped else ds.rewards
    if changes_rewards:
        rewards = _new_rewards(ds, weights, scale, shift)
    actions = _moved(ds.actions, "action", moves)
    changed = replace(
        ds,
        observations=_moved(ds.observations, "observation", moves),
        actions=actions,
        rewards=rewards,
        extras=_moved(ds.extras, _EXTRAS, moves) or {},
        stored=replace(ds.stored, next_observations=_moved(ds.stored.next_observations, "observation", moves)),
        final_observations=_moved(ds.final_observations, "observation", moves),
        left_out={**ds.left_out, **dict.fromkeys(dropped, DROPPED)},
        history=(*ds.history, "transform: " + ", ".join(f"{name}={value!r}" for name, value in done.items())),
    )
    new_names, labels = {path: name for name, path in _fields(changed).items()}, ds.metadata.labels
    metadata = replace(
        ds.metadata,
        labels={new_names[moves[kept[name]]]: texts for name, texts in labels.items() if name in kept},
        action_space=None if actions is None else ds.metadata.action_space,
    )
    return replace(changed, metadata=metadata)


def _number(option: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise OptionError(f"`{option}` takes a finite number, not {value!r}.")
    return float(value)


def _weights(ds: Dataset, given: Any) -> dict[str, Any]:
    """Check the weights, and key them by their fields' full names."""
    if given is not None and not isinstance(given, Mapping):
        raise OptionError(f"`reward_weights` takes a dict such as {{'reward': 1, 'cost': -0.5}}, not {given!r}.")
    columns, weights = ds.named_columns(extras=True), {}
    for written, weight in (given or {}).items():
        name = find_name(ds, written, columns, "reward_weights")
        is_vector = isinstance(weight, list | tuple) or np.ndim(weight) > 0
        own = [_number("reward_weights", item) for item in (weight if is_vector else [weight])]
        if name in weights:
            raise OptionError(f"`reward_weights` names {name} twice. Keep one.")
        if not columns[name].is_numeric:
            raise OptionError(f"`reward_weights` can only sum numbers, and {name} holds none.")
        if len(own) != (size := math.prod(columns[name].row_shape)):
            raise OptionError(
                f"`reward_weights` gives {count(len(own), 'weight')} for {name}, which has {count(size, 'number')} "
                "per step. Give a weight for each."
            )
        weights[name] = own[0] if size == 1 else own
    return weights


def _new_rewards(ds: Dataset, weights: Mapping[str, Any], scale: float, shift: float) -> Column:
    columns = ds.named_columns(extras=True)
    parts = [columns[name] for name in weights] or [ds.require_rewards("Scaling or shifting rewards")]
    # Counts and flags among float32 components must not double the rewards' size.
    floats = [part.dtype for part in parts if part.dtype.kind == "f"]
    dtype = np.result_type(np.float32, *(floats or [part.dtype for part in parts]))
    factors = [np.ravel(weight).tolist() for weight in weights.values()] or [[1.0]]
    return Mapped(partial(_weighted_sum, factors, scale, shift, dtype), parts, (), dtype)


def _weighted_sum(factors: list[list[float]], scale: float, shift: float, dtype: Any, *parts: Array) -> Array:
    total = np.zeros(len(parts[0]), dtype)
    with np.errstate(invalid="ignore", over="ignore"):  # the checks report a reward that is not finite
        for part, own in zip(parts, factors, strict=True):
            # Not a matrix product, whose rounding would depend on how many rows are read at once.
            for entries, factor in zip(part.reshape(len(part), len(own)).T, own, strict=True):
                total += entries.astype(dtype, copy=False) * factor
        return total * scale + shift


def _fields(ds: Dataset) -> dict[str, Path]:
    """Map each field's name in `named_columns` to its path."""
    roles = zip((*_ROLES, _EXTRAS), (ds.observations, ds.actions, ds.rewards, ds.extras), strict=True)
    fields: dict[str, Path] = {}
    for role, value in roles:
        for path, _ in _leaves(value, (role,)):
            name = ".".join(path[1:] if role == _EXTRAS else path)
            fields[".".join(path) if name in fields else name] = path
    return fields


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Column]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _leaves(child, (*path, key))
    elif value is not None:
        yield path, value


def _groups(fields: Collection[str]) -> dict[str, list[str]]:
    """List the fields that each name stands for: a field itself, or all fields of a group such as `infos`."""
    groups: dict[str, list[str]] = {}
    for name in fields:
        for dot in re.finditer(r"\.", name):
            groups.setdefault(name[: dot.start()], []).append(name)
    return groups | {name: [name] for name in fields}


def _dropped(ds: Dataset, fields: Mapping[str, Path], drop: Any) -> list[str]:
    """List the full names of the fields that `drop` removes."""
    groups, copies, dropped = _groups(fields), _later_copies(ds, fields), set()
    # `wrist` means `obs.wrist`, although `next_obs.wrist` ends in it too.
    originals = [name for name, members in groups.items() if not copies.keys() >= set(members)]
    drop = [] if drop is None else drop
    for name in drop if isinstance(drop, Iterable) and not isinstance(drop, str) else [drop]:
        if isinstance(name, str) and not matching_names(name, groups):
            matches = [field for field in fields if fnmatchcase(field, name)]
            if matches or matching_names(name, ds.left_out):  # what was never loaded needs no dropping
                dropped.update(matches)
                continue
        is_original = isinstance(name, str) and name not in groups and matching_names(name, originals)
        dropped.update(groups[find_name(ds, name, originals if is_original else groups, "drop")])
    dropped |= {copy for copy, original in copies.items() if original in dropped}
    if all(name in dropped for name, path in fields.items() if path[0] == "observation"):
        raise OptionError("`drop` would leave no observation. Keep a part of it, or choose another in `fields`.")
    return [name for name in fields if name in dropped]


def _later_copies(ds: Dataset, fields: Mapping[str, Path]) -> dict[str, str]:
    """Map each extra that holds an observation part or image one step later, such as next_obs.wrist, to that field."""
    columns, copies = ds.named_columns(extras=True), {}
    by_standard_name = {standard_name(name): name for name in fields}
    for name, path in fields.items():
        earlier = standard_name(_LATER.sub("", name, count=1))
        original = by_standard_name.get(earlier, name)
        is_observed = earlier.startswith("observation.") or len(columns[name].row_shape) > 1
        if path[0] == _EXTRAS and _LATER.search(name) and original != name and is_observed:
            copies[name] = original
    return copies


def _renamed(ds: Dataset, fields: Mapping[str, Path], rename: Any) -> tuple[dict[str, str], dict[Path, Path]]:
    """Resolve `rename`. Return {full old name: new name}, and {old path: new path} for every field."""
    if rename is not None and not isinstance(rename, Mapping):
        raise OptionError(f"`rename` takes a dict such as {{'is_success': 'success'}}, not {rename!r}.")
    groups, renames, moved = _groups(fields), {}, {}
    for written, new in (rename or {}).items():
        old = find_name(ds, written, groups, "rename")
        if not isinstance(new, str) or not all(new.split(".")):
            raise OptionError(f"`rename` needs a name for {old}, not {new!r}.")
        for name in groups[old]:
            if name in moved:
                raise OptionError(f"`rename` names {name} twice. Keep one.")
            moved[name] = _new_path(fields[name], old, new, name.removeprefix(old))
        renames[old] = new
    paths = {name: moved.get(name, path) for name, path in fields.items()}
    for name, path in moved.items():
        for other, other_path in paths.items():
            shorter, longer = sorted((".".join(path) + ".", ".".join(other_path) + "."), key=len)
            if other != name and longer.startswith(shorter):
                raise OptionError(f"`rename` would make {name} clash with {other}. Choose another name, or drop one.")
    return renames, {fields[name]: path for name, path in paths.items()}


def _new_path(path: Path, old: str, new: str, rest: str) -> Path:
    """Return the path of a field that is renamed from `old + rest` to `new + rest`. Raise if its role would change."""
    role, keys = path[0], (new + rest).split(".")
    if role == _EXTRAS and (keys[0] not in _ROLES or keys[0] == old.partition(".")[0]):
        return (role, *keys)
    if keys[0] == role and (role != "reward" or not keys[1:]):
        return tuple(keys)
    if keys[0] not in _ROLES and "." in old:  # `observation.image=wrist` means `observation.wrist`
        return (role, *keys)
    raise OptionError(
        f"`rename` cannot turn {old} into {new}, because a field keeps its role. Choose roles in `fields`, or make a "
        "reward with `reward_weights`."
    )


def _moved(value: Any, role: str, moves: Mapping[Path, Path]) -> Any:
    """Rebuild one role's columns at their new paths, leaving out those not in `moves`. Return None if none is left."""
    root: dict[str, Any] = {}
    for path, column in _leaves(value, (role,)):
        if path in moves:
            parent = root
            for key in moves[path][:-1]:
                parent = parent.setdefault(key, {})
            parent[moves[path][-1]] = column
    return root.get(role)
