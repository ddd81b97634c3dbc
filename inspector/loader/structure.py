"""Judge whether a node of the tree holds steps, and in what form, from its names and a sample of its elements."""

import re
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import partial
from itertools import islice
from operator import getitem
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from inspector.containers.folders import Folder, natural_key
from inspector.containers.tree import Lazy, Tree
from inspector.core.column import Column
from inspector.core.errors import InspectorError
from inspector.core.indices import evenly_spaced
from inspector.loader.aliases import is_unnamed, qualified_sets, role_of
from inspector.loader.fields import levels, split_number, words
from inspector.loader.layout import END_ROLES
from inspector.loader.nodes import by_position, entries, has_rows, is_array, is_list, kind_of, opened
from inspector.loader.options import Options

_CORE_ROLES = {"observation", "action", "reward"}
_WIDEST_TUPLE = 12  # (s, a, r, s', done) with a few more; anything wider is a vector
_SAMPLE = 8
_LARGE_SAMPLE = 512  # to catch rare cases, such as an episode that ends before the time limit
_DEEPEST_GROUP = 4


class Rating(IntEnum):
    """How surely a node holds steps. The search prefers the highest rating."""

    NOTHING = 0
    HINT = 1  # one role by name, or a bare array
    UNNAMED = 2  # tuples or `arr_0`..., whose roles must come from their values
    PARTLY = 3  # two of observation, next observation, action and reward
    STEPS = 4  # an observation and an action
    PRODUCER = 5  # a library's format


def rate(node: Any, options: Options) -> Rating:
    """Rate how surely a node itself holds steps."""
    if isinstance(node, Column):
        sliced = any(name.startswith("[") for names in options.fields.values() for name in names)
        return (Rating.STEPS if sliced else Rating.HINT) if node.ndim > 1 else Rating.NOTHING
    if isinstance(node, Mapping):
        return Rating.STEPS if _numbered_steps(node, options) else _rate_names(by_stem(node), options, of_arrays=True)
    if not is_list(node) or not len(node):
        return Rating.NOTHING
    if holds_step_records(node, options):
        if is_list(node[0]) and len(set(map(type, node[0]))) == 1 and _is_vector(node[0]):  # maybe just one field
            return Rating.HINT
        return _rate_names(_as_record(node[0]) or {}, options, of_arrays=False)
    return _rate_names(by_position(node), options, of_arrays=True) if _is_columns(node, options) else Rating.NOTHING


def steps_of(node: Any, options: Options) -> Any:
    """Convert a node to what `raw_table` reads: a mapping of fields, a list with a record per step, or one array."""
    if not is_list(node):
        return _numbered_steps(node, options) or by_stem(node)
    return _trim_unwritten(node) if not len(node) or holds_step_records(node, options) else by_position(node)


def holds_step_records(items: Sequence[Any], options: Options) -> bool:
    """Tell whether each element of a list is one step, and not an episode, a field or something else."""
    if _as_record(items[0]) is None:
        return False
    items = _trim_unwritten(items)
    sample = [_as_record(items[number]) for number in evenly_spaced(len(items), _SAMPLE)]
    records = [record for record in sample if record]
    if not records or len(records) < len(sample) or kind_of(items[0]) in ("table", "hdf5"):
        return False
    if all(map(is_unnamed, records[0])):
        return _are_step_tuples(items, records, options)
    keys = _keys_by_role(_runs_first(records, options), options)
    if len(set(keys.values())) < 2 and any(_wraps_steps([r.get(key) for r in records]) for key in records[0]):
        return True
    per_step = keys.get("reward") or keys.get("action")
    lengths = [_length(record.get(per_step)) for record in records] if per_step else [0]
    if set(lengths) == {1} and per_step:  # in a card game, few episodes have a second step
        lengths[0] = max(
            _length((_as_record(items[at]) or {}).get(per_step)) for at in evenly_spaced(len(items), _LARGE_SAMPLE)
        )
    if not _CORE_ROLES & keys.keys() and any(is_column_tuple(value) for value in records[0].values()):
        return False
    if not keys or (max(lengths) <= 1 and not _has_one_reward(records, keys)):
        return bool(keys) and not any(map(_is_step_list, records[0].values()))
    if "reward" not in keys and "observation" in keys:
        observed = (_length(record.get(keys["observation"])) for record in records)
        if any(n_observed - n not in (0, 1) for n_observed, n in zip(observed, lengths, strict=True)):
            return True
    if len(set(lengths)) > 1 or max(lengths) <= 1:
        return False
    others = [_length(records[0][key]) for role, key in keys.items() if role in _CORE_ROLES]
    shortest = min(others) if lengths[0] > _WIDEST_TUPLE else lengths[0]  # rewards too may have T + 1 rows
    are_vectors = "reward" not in keys and all(_ndim(records[0][keys[role]]) < 2 for role in _CORE_ROLES & set(keys))
    return are_vectors or not all(length - shortest in (0, 1) for length in others)


def are_column_tuples(items: Sequence[Any], options: Options) -> bool:
    """Tell whether each element is an episode stored as (states, actions, rewards).

    One short episode looks like a few steps, so the lengths of many elements are compared.
    """
    if not len(items) or not is_column_tuple(items[0]):
        return False
    sample = [
        list(filter(has_rows, item)) for at in evenly_spaced(len(items), _LARGE_SAMPLE) if is_list(item := items[at])
    ]
    if len(set(map(len, sample))) > 1:
        return False
    by_length = {min(map(len, runs)): runs for runs in sample}
    span, runs = max(by_length) - min(by_length), by_length[max(by_length)]
    if not span or not all(_is_uniform(run, options) for run in runs if is_list(run)):
        return False
    # A few elements could also be whole fields: the vectors of a few steps, or episodes with T and T + 1 rows.
    kinds = {(_ndim(run), isinstance(run[0], float | np.floating)) for run in runs}
    is_field = len(kinds) == 1 and (span == 1 or (kinds == {(1, True)} and len(sample) <= len(runs)))
    return len(sample) > _WIDEST_TUPLE or not is_field


def is_column_tuple(item: Any) -> bool:
    """Tell whether a value looks like (states, actions, rewards): mostly arrays of T or T + 1 rows."""
    lengths = [len(part) for part in item if has_rows(part)] if is_list(item) and len(item) <= _WIDEST_TUPLE else []
    return len(lengths) > 1 and len(lengths) > len(item) / 2 and max(lengths) - min(lengths) <= 1


def numbered_episodes(tree: Any) -> dict[str, Tree]:
    """Regroup episodes that are stored field by field: `obs_0`, `ep0_obs` or `obs/ep_0`. Empty if there are none."""
    if not isinstance(tree, Tree) or tree.kind == "table":
        return {}
    side_by_side: dict[str, dict[str, Lazy]] = {}
    for name in tree:
        stem, number = split_number(name)
        stem = stem[1:] if len(stem) > 1 and role_of(stem[0]) == "episode" else stem
        if number is not None:
            side_by_side.setdefault(f"episode {number}", {})["_".join(stem)] = Lazy(partial(getitem, tree, name))
    groups = {name: child for name in tree if role_of(name) and isinstance(child := opened(tree, name), Mapping)}
    groups = {name: by_stem(group) for name, group in groups.items() if kind_of(group) != "table"}
    keys = next((list(group) for name, group in groups.items() if role_of(name) == "action"), [])
    keys = keys if len({split_number(key)[0] for key in keys}) == 1 else []  # archer_0 and knight_0 are agents
    stems = {key: split_number(key) for key in keys}
    if any(n is None or role_of(key) == "env" or stem == ("player",) for key, (stem, n) in stems.items()):
        keys = []
    in_groups = {
        key: {name: Lazy(partial(getitem, group, key)) for name, group in groups.items() if key in group}
        for key in keys
    }
    for sets in (side_by_side, in_groups):
        items = {name: Tree(sets[name]) for name in sorted(sets, key=natural_key)}
        if items and _are_episodes(list(items.values()), tree):
            return items
    return {}


def _are_episodes(items: list[Tree], tree: Tree) -> bool:
    """Tell whether numbered fields such as obs_0 and obs_1 are episodes, and not dimensions of one observation."""
    keys = [{role_of(name): name for name in item} for item in items]
    if not all({"observation", "action"} <= own.keys() for own in keys):
        return False
    if all("reward" in own for own in keys):
        return True
    if any(role_of(name) in ("reward", *END_ROLES) and not isinstance(opened(tree, name), Mapping) for name in tree):
        return False
    observed = [opened(items[at], keys[at]["observation"]) for at in evenly_spaced(len(items), _SAMPLE)]
    return all(map(has_rows, observed)) and (len(set(map(len, observed))) > 1 or min(map(_ndim, observed)) > 1)


def _numbered_steps(node: Any, options: Options) -> list[Any]:
    """List the records of `step_0`, `step_1`..., as keys or as files, in order."""
    if not isinstance(node, Mapping) or kind_of(node) in ("table", "npz"):
        return []
    if not re.search("[0-9]", next(iter(node), "")) or len({re.sub("[0-9]+", "#", name) for name in node}) > 1:
        return []
    names = sorted(node, key=natural_key)
    first = entries(opened(node, names[0])) or {}
    keys = _keys_by_role(first, options)
    if not keys.keys() >= _CORE_ROLES or not isinstance(opened(first, keys["reward"]), int | float | np.number):
        return []
    n_observed, n_actions = (_length(opened(first, keys[role])) for role in ("observation", "action"))
    return [node[name] for name in names] if n_actions == 0 or n_observed - n_actions not in (0, 1) else []


def by_stem(node: Any) -> Any:
    """Rename a folder's files without their suffixes, and replace a one-column file or sheet by its column."""
    if kind_of(node) != "workbook" and not isinstance(node, Folder):
        return node

    def stem(name: str) -> str:
        path = PurePosixPath(name)
        return PurePosixPath(path.stem).stem if path.suffix in (".gz", ".bz2", ".xz", ".zst", ".lz4") else path.stem

    names = {stem(name) if isinstance(node, Folder) and node.is_file(name) else name: name for name in node}
    names = names if len(names) == len(node) else {name: name for name in node}  # no file may hide another
    return Tree({short: Lazy(partial(_file_field, node, name)) for short, name in names.items()}, node.kind)


def _file_field(folder: Tree, name: str) -> Any:
    node = folder[name]
    return next(iter(node.values())) if kind_of(node) == "table" and len(node) == 1 else node


def _keys_by_role(named: Mapping[str, Any], options: Options) -> dict[str, str]:
    """Map each role to a key that has it, by the `fields` option or else by the key's name."""
    keys = {role: key for key in reversed(list(named)) if (role := role_of(key)) and role not in options.fields}
    keys |= {role: key for one in qualified_sets(named)[:1] for role, key in one.items() if role not in options.fields}
    for role, names in options.fields.items():
        wanted = {words(levels(re.split(r"\[|[=!]=", name)[0])[0]) for name in names}
        for key in named if names else ():
            if wanted & {words(top := levels(key)[0]), split_number(top)[0]}:
                keys[role] = key
    return keys


def _rate_names(named: Mapping[str, Any], options: Options, of_arrays: bool) -> Rating:
    """Rate a mapping by the roles that its keys suggest. With `of_arrays`, count only keys that hold rows."""
    keys = {
        role: key for role, key in _keys_by_role(named, options).items() if role in (*_CORE_ROLES, "next_observation")
    }
    roles = {role for role, key in keys.items() if not of_arrays or _may_hold_rows(named, key)}
    if {"observation", "action"} <= roles:
        return Rating.STEPS
    if len(roles) >= 2:
        return Rating.PARTLY
    if len(named) > 1 and all(map(is_unnamed, named)) and (len(named) <= _WIDEST_TUPLE or kind_of(named) == "table"):
        columns = [named[key] for key in named if has_rows(opened(named, key))]
        if not of_arrays or kind_of(named) == "table" or _is_columns(columns, options):
            return Rating.UNNAMED
    return Rating.HINT if roles else Rating.NOTHING


def _may_hold_rows(named: Mapping[str, Any], key: str, depth: int = 0) -> bool:
    value = opened(named, key)
    if isinstance(value, Mapping):  # a schema also has an entry for each field, but no rows in it
        return depth < _DEEPEST_GROUP and any(_may_hold_rows(value, name, depth + 1) for name in islice(value, 16))
    return has_rows(value) or isinstance(value, InspectorError)  # which is reported when the field is used


def _is_columns(items: Sequence[Any], options: Options) -> bool:
    """Tell whether a list is a tuple of whole fields, such as (states, actions, rewards)."""
    if not 2 <= len(items) <= _WIDEST_TUPLE or any(n.startswith("[") for v in options.fields.values() for n in v):
        return False
    columns = [item for item in items if entries(item) is None and item is not None]
    if len(columns) < 2 or not all(map(has_rows, columns)):
        return False
    if not all(_is_uniform(item, options) for item in columns if is_list(item) and len(item)):
        return False
    forms = {(item.shape, item.dtype) if is_array(item) and item.ndim == 2 else None for item in columns}
    if len(columns) > 3 and len(forms) == 1 and None not in forms and columns[0].shape[1] > 1:  # episodes, all alike
        return False
    lengths = list(map(len, columns))
    if 1 < max(lengths) < len(columns) and all(is_list(item) and all(map(_length, item)) for item in columns):
        return False  # a few episodes, each a tuple of runs
    return max(lengths) - min(lengths) <= 1 and min(lengths) > 0 and not are_column_tuples(items, options)


def _are_step_tuples(items: Sequence[Any], records: list[Mapping[str, Any]], options: Options) -> bool:
    """Tell whether each element is one step stored as a tuple, such as (s, a, r, s', done). `records` is a sample."""
    values = list(records[0].values())
    if not 2 <= len(values) <= _WIDEST_TUPLE or any(len(record) != len(values) for record in records[:-1]):
        return False
    is_short_episode = all(len(_as_record(value) or ()) > 1 and not _is_vector(value) for value in values)
    is_short_episode &= not _are_per_agent(values)
    is_one_step_path = all(is_list(value) and len(value) == 1 and is_array(value[0]) for value in values)
    if is_short_episode or is_one_step_path or are_column_tuples(items, options):
        return False
    lengths = [[_length(v) for v in record.values() if v is not None and entries(v) is None] for record in records]
    if all(min(row, default=0) <= 1 for row in lengths[:-1] or lengths):  # the last may be only a final observation
        return not any(_are_step_lists([record.get(key) for record in records], options) for key in records[0])
    # In (observations, actions) with an array per episode, the lengths agree but the kinds of array do not.
    if any(row != lengths[0] for row in lengths) or len({_form(next(iter(record.values()))) for record in records}) > 1:
        return False
    if len(items) < len(values) and all(map(is_array, values)) and len({value.dtype for value in values}) == 1:
        return False  # a field, with an array for each of a few episodes
    return max(lengths[0]) - min(lengths[0]) > 1 or max(map(_ndim, values)) < 2


def _are_per_agent(values: list[Any]) -> bool:
    """Tell whether the values are dicts by agent, as in (observations, actions, rewards), and not step records."""
    return all(isinstance(value, Mapping) and _CORE_ROLES.isdisjoint(map(role_of, value)) for value in values)


def _are_step_lists(values: list[Any], options: Options) -> bool:
    """Tell whether each value is a list of steps, as the first element of (steps, return) is for each episode."""
    if not all(is_list(value) and len(value) and is_list(value[0]) for value in values):
        return False
    is_run = len(set(map(len, values))) > 1 or len(values[0]) > _WIDEST_TUPLE
    return is_run and len(set(map(_ndim, values[0][0]))) > 1 and holds_step_records(values[0], options)


def _has_one_reward(records: list[Mapping[str, Any]], keys: Mapping[str, str]) -> bool:
    """Tell whether records with a single reward are whole episodes, with many actions and as many observations."""
    if not keys.keys() >= _CORE_ROLES:
        return False
    sizes = [(_length(record.get(keys["action"])), _length(record.get(keys["observation"]))) for record in records]
    is_run = len(set(sizes)) > 1 or (sizes[0][0] > _WIDEST_TUPLE and _ndim(records[0][keys["observation"]]) > 1)
    return is_run and all(n > 0 and observed - n in (0, 1) for n, observed in sizes)


def _runs_first(records: list[Mapping[str, Any]], options: Options) -> Mapping[str, Any]:
    """Return the first record with its per-step fields first, so that `rewards` wins over its total `reward`."""
    first, keys = records[0], _keys_by_role(records[0], options)
    counts = [_length(record.get(keys.get("action", ""))) for record in records]
    is_short = len(set(counts)) == 1 and counts[0] <= _WIDEST_TUPLE
    if not any(counts) or (is_short and _ndim(first.get(keys.get("observation", ""))) < 2):
        return first  # it may be a step, with the terms of its reward

    def is_run(key: str) -> bool:
        rows = (_length(record.get(key)) - n for record, n in zip(records, counts, strict=True))
        return role_of(key) is not None and all(spare in (0, 1) for spare in rows)

    return {key: first[key] for key in sorted(first, key=is_run, reverse=True)}


def _trim_unwritten(items: Sequence[Any]) -> Sequence[Any]:
    """Trim the unwritten end of a preallocated list: None, 0, or MATLAB's empty matrices."""
    n = len(items)
    while n:
        last = items[n - 1]
        parts = (_as_record(last) if kind_of(last) in ("", "list", "dict") else None) or {"": 1}
        is_placeholder = last is None or (isinstance(last, int) and not last)
        if not is_placeholder and not all(is_array(p) and not len(p) for p in parts.values()):
            break
        n -= 1
    return items if n == len(items) else items[:n]


def _wraps_steps(inner: list[Any]) -> bool:
    """Tell whether these values are step records, as under `transition` in {"transition": {...}, "priority": 1}."""
    first = entries(inner[0]) or {}
    has_steps = {"observation", "action"} <= set(map(role_of, first)) and any(map(is_array, first.values()))
    return has_steps and kind_of(inner[0]) != "table" and holds_step_records(inner, Options())


def _is_uniform(items: Sequence[Any], options: Options) -> bool:
    """Tell whether a list can be one field: its elements have one shape, and are not step records."""
    if holds_step_records(items, options) and not _is_vector(items[0]):
        return False
    return len({_form(items[at]) for at in evenly_spaced(len(items), _SAMPLE) if items[at] is not None}) <= 1


def _as_record(item: Any) -> Mapping[str, Any] | None:
    """Return the entries of a record or a short tuple by name or position, or None for any other value."""
    named = entries(item)
    return by_position(item) if named is None and is_list(item) and len(item) <= _WIDEST_TUPLE else named


def _is_vector(value: Any) -> bool:
    return is_list(value) and all(isinstance(p, int | float | np.number) and not isinstance(p, bool) for p in value)


def _is_step_list(value: Any) -> bool:
    first = entries(value[0]) if is_list(value) and len(value) else None
    return first is not None and "action" in map(role_of, first)


def _form(value: Any) -> tuple[int, tuple[int, ...]]:
    return _ndim(value), getattr(value, "shape", ())[1:]


def _length(value: Any) -> int:
    """Count the rows of an array or list, or of a group's first field. A single value has none."""
    if (named := entries(value)) is not None:
        return next(map(_length, named.values()), 0)
    return len(value) if has_rows(value) else 0


def _ndim(value: Any) -> int:
    """Count a value's axes, including up to two levels of lists."""
    rank = 0
    while is_list(value) and len(value) and rank < 2:
        rank, value = rank + 1, value[0]
    if named := entries(value):  # a group has the rank of its flattest field
        return rank + min(map(_ndim, named.values()))
    return rank + getattr(value, "ndim", 0)
