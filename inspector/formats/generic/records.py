"""Whether the items of a list are steps, whole fields or something else, judged from a few of them."""

from collections.abc import Mapping, Sequence
from itertools import islice, permutations
from typing import Any

import numpy as np

from inspector.core.column import Column
from inspector.core.indices import Array, Mask
from inspector.formats.assembly.axes import smooth_axis
from inspector.formats.gathering.cells import column_of_cells
from inspector.formats.gathering.leaves import by_position, entries, is_array, is_list, kind_of, opened, spread
from inspector.formats.roles.links import LINKED, head, link_share
from inspector.formats.roles.names import is_unnamed, role_of, segments, words
from inspector.formats.roles.qualified import qualified_sets
from inspector.loader.options import Options

CORE_ROLES = {"observation", "action", "reward"}
WIDEST_TUPLE = 12  # (s, a, r, s', done) with a few more; anything wider is a vector
_SAMPLE = 8
_LARGE_SAMPLE = 512  # for what few items show, such as an episode that ends before the time limit
_PIXELS = 1024  # of an image, enough to tell equal frames from different ones
_CORNER = 32  # so many records, and entries of each, are searched for the direction of time


def holds_step_records(items: Sequence[Any], options: Options) -> bool | None:
    """Whether each item is one step, as opposed to an episode or something else. None if it could be either."""
    if parts_of(items[0]) is None:
        return False
    items = written(items)
    sample = [parts_of(items[number]) for number in spread(len(items), _SAMPLE)]
    records = [record for record in sample if record]
    if len(records) < len(sample) or kind_of(items[0]) in ("table", "hdf5"):
        return False
    if all(map(is_unnamed, records[0])):
        return _are_step_tuples(items, records, options)
    role_keys = keys_by_role(_runs_first(records, options), options)
    if len(set(role_keys.values())) < 2 and any(_wraps_steps([r.get(key) for r in records]) for key in records[0]):
        return True
    if not role_keys:
        return False
    witness = role_keys.get("reward") or role_keys.get("action")
    lengths = [_length(record.get(witness)) for record in records] if witness else [0]
    if max(lengths) <= 1:
        return not any(_is_step_list(value) for value in records[0].values())
    if len(set(lengths)) > 1:
        return False
    others = [_length(records[0][key]) for role, key in role_keys.items() if role in CORE_ROLES]
    shortest = min(others) if lengths[0] > WIDEST_TUPLE else lengths[0]  # rewards too may have T + 1 rows
    if not all(length - shortest in (0, 1) for length in others):
        return True
    if "reward" not in role_keys and all(
        _rank(records[0][role_keys[role]]) < 2 for role in CORE_ROLES & set(role_keys)
    ):
        return True
    return _are_vector_steps(items, options)


def is_one_step(record: Any, options: Options) -> bool:
    """A record with a single reward, and an action that is no run of them beside the observations."""
    named = entries(record) or {}
    keys = keys_by_role(named, options)
    if not keys.keys() >= CORE_ROLES or not isinstance(opened(named, keys["reward"]), int | float | np.number):
        return False
    n_observed, n_actions = (_length(opened(named, keys[role])) for role in ("observation", "action"))
    return n_actions == 0 or n_observed - n_actions not in (0, 1)


def is_columns(items: Sequence[Any], options: Options) -> bool:
    """A tuple of whole columns, such as (states, actions, rewards)."""
    if not 2 <= len(items) <= WIDEST_TUPLE or any(n.startswith("[") for v in options.fields.values() for n in v):
        return False
    columns = [item for item in items if entries(item) is None and item is not None]
    if len(columns) < 2 or not all(is_array(item) or is_list(item) for item in columns):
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


def are_column_tuples(items: Sequence[Any], options: Options) -> bool:
    """Episodes such as (states, actions, rewards). A short one alone looks like a few steps, so all are compared."""
    if not len(items) or not is_column_tuple(items[0]):
        return False
    sample = [_runs(item) for at in spread(len(items), _LARGE_SAMPLE) if is_list(item := items[at])]
    if len(set(map(len, sample))) > 1:
        return False
    by_length = {min(map(len, runs)): runs for runs in sample}
    span, runs = max(by_length) - min(by_length), by_length[max(by_length)]
    if not span or not all(_is_uniform(run, options) for run in runs if is_list(run)):
        return False
    # A few could as well be whole fields: of a few steps' vectors, or of a few episodes with T and T + 1 rows.
    kinds = {(_rank(run), isinstance(run[0], float | np.floating)) for run in runs}
    is_field = len(kinds) == 1 and (span == 1 or (kinds == {(1, True)} and len(sample) <= len(runs)))
    return len(sample) > WIDEST_TUPLE or not is_field


def is_column_tuple(item: Any) -> bool:
    """Whether most of its few parts are runs of one length, or one more. The others may be totals."""
    if not is_list(item) or len(item) > WIDEST_TUPLE:
        return False
    lengths = list(map(len, _runs(item)))
    return len(lengths) > max(1, len(item) / 2) and max(lengths) - min(lengths) <= 1


def keys_by_role(named: Mapping[str, Any], options: Options) -> dict[str, str]:
    """For each role, a key that has it by the user's word or by its name."""
    keys = {role: key for key in reversed(list(named)) if (role := role_of(key)) and role not in options.fields}
    keys |= {role: key for one in qualified_sets(named)[:1] for role, key in one.items() if role not in options.fields}
    for role, names in options.fields.items():
        wanted = [words(segments(name.partition("[")[0])[0]) for name in names]
        for key in named if names else ():
            spelled = words(segments(key)[0])
            if spelled in wanted or (spelled[:-1] in wanted and spelled[-1:] and spelled[-1].isdecimal()):
                keys[role] = key
    return keys


def written(items: Sequence[Any]) -> Sequence[Any]:
    """Without what fills the end of a list that was allocated whole."""
    n = len(items)
    while n and _is_filler(items[n - 1]):
        n -= 1
    return items if n == len(items) else items[:n]


def parts_of(item: Any) -> Mapping[str, Any] | None:
    named = entries(item)
    return by_position(item) if named is None and is_list(item) and len(item) <= WIDEST_TUPLE else named


def is_vector(value: Any) -> bool:
    return is_list(value) and all(isinstance(p, int | float | np.number) and not isinstance(p, bool) for p in value)


def _runs(item: Sequence[Any]) -> list[Any]:
    return [part for part in item if is_array(part) or (is_list(part) and entries(part) is None)]


def _is_filler(item: Any) -> bool:
    """None, 0, or a record of empty matrices, as MATLAB allocates them."""
    if item is None or isinstance(item, int):
        return not item
    parts = parts_of(item) if kind_of(item) in ("", "list", "dict") else None
    return bool(parts) and all(is_array(part) and not len(part) for part in (parts or {}).values())


def _wraps_steps(inner: list[Any]) -> bool:
    """As in {"transition": {...}, "priority": 1}."""
    first = entries(inner[0]) or {}
    has_arrays = any(map(is_array, first.values())) if CORE_ROLES - {"reward"} <= set(map(role_of, first)) else False
    return has_arrays and kind_of(inner[0]) != "table" and bool(holds_step_records(inner, Options()))


def _are_step_tuples(items: Sequence[Any], records: list[Mapping[str, Any]], options: Options) -> bool | None:
    if not 2 <= len(records[0]) <= WIDEST_TUPLE or any(len(record) != len(records[0]) for record in records[:-1]):
        return False
    if are_column_tuples(items, options):
        return False
    values = list(records[0].values())
    if all(
        len(parts_of(value) or ()) > 1 and not is_vector(value) for value in values
    ):  # a short episode of step records
        return False
    if all(is_list(value) and len(value) == 1 and is_array(value[0]) for value in values):  # a path of one step
        return False
    lengths = [
        [_length(value) for value in record.values() if value is not None and entries(value) is None]
        for record in records
    ]
    if all(min(row, default=0) <= 1 for row in lengths[:-1] or lengths):  # the last may be only a final observation
        return not any(_are_step_lists([record.get(key) for record in records], options) for key in records[0])
    # In (observations, actions) with an array per episode, the lengths agree but the kinds of array do not.
    if any(row != lengths[0] for row in lengths) or len({_form(next(iter(record.values()))) for record in records}) > 1:
        return False
    if len(items) < len(values) and all(map(is_array, values)) and len({value.dtype for value in values}) == 1:
        return False  # a field, with an array for each of a few episodes
    return max(lengths[0]) - min(lengths[0]) > 1 or max(map(_rank, values)) < 2 or _are_vector_steps(items, options)


def _are_step_lists(values: list[Any], options: Options) -> bool:
    """As the first items of (steps, return) for each episode."""
    if not all(is_list(value) and len(value) and is_list(value[0]) for value in values):
        return False
    is_mixed = len(set(map(_rank, values[0][0]))) > 1
    is_run = len(set(map(len, values))) > 1 or len(values[0]) > WIDEST_TUPLE
    return is_mixed and is_run and bool(holds_step_records(values[0], options))


def _are_vector_steps(items: Sequence[Any], options: Options) -> bool | None:
    """Records of equal length: one step of several environments each, rather than one episode each?

    None if nothing shows. True has them read as arrays with two leading axes, whose own rules then decide or refuse.
    """
    if options.axes is not None:
        return True
    records = [parts_of(item) or {} for item in islice(items, _CORNER)]
    keys = keys_by_role(_runs_first(records, options), options)
    fields = {key: _corner([record.get(key) for record in records]) for key in islice(records[0], 2 * WIDEST_TUPLE)}
    # Single numbers with few values, such as flags and sparse rewards, agree by chance.
    grids = {key: g for key, g in fields.items() if g is not None and (g.ndim > 2 or len(np.unique(g)) > 2)}
    for now, following in permutations(grids.values(), 2):
        if now.shape == following.shape:
            rows = [grid.reshape(-1, *grid.shape[2:]) for grid in (now, following)]
            across, along = (link_share(rows[0], rows[1], lag) for lag in (now.shape[1], 1))
            if max(across, along) > LINKED > min(across, along):
                return across > along
    sample = [parts_of(items[at]) or {} for at in spread(len(items), _LARGE_SAMPLE)]
    runs = [key for key in grids if is_unnamed(key)] + [keys[role] for role in CORE_ROLES & set(keys)]
    lengths = {_length(record.get(key)) for record in sample for key in runs}
    ids = {one for record in sample if np.isscalar(one := record.get(keys.get("episode", "")))}
    if len(lengths) > 1 or len(sample) in (1, len(ids)):  # a final observation, an early end, or an id for each
        return False
    flags = [key for key, grid in fields.items() if is_unnamed(key) and grid is not None and grid.dtype == bool]
    flags += [keys[role] for role in ("terminated", "truncated", "done") if role in keys]
    columns = [column_of_cells([record.get(key) for record in sample], key) for key in flags]
    ends = [c[:] == 1 for c in columns if isinstance(c, Column) and c.is_numeric and c.ndim > 1]
    if any(map(_ends_inside, ends)):
        if len(items) >= min({_SAMPLE, *lengths}):  # a few long ones are rather the buffers of several workers
            return True
    elif ends and np.any([end[:, -1].reshape(len(end), -1).any(axis=1) for end in ends], axis=0).mean() > LINKED:
        return False
    if (states := grids.get(keys.get("observation", "0"))) is None:
        return None
    is_setting = (states == states[:, :1]).all(axis=(0, 1)) & (states != states[:1]).any(axis=(0, 1))
    time = None if is_setting.any() else smooth_axis(states)  # a goal may be swept from one episode to the next
    return None if time is None else time == 0


def _ends_inside(ended: Mask) -> bool:
    """Whether flags stand before a record's last entry, other than by staying set once a task is solved."""
    stays_set = (ended[:, -2] & ~ended[:, 0]).any() if ended.shape[1] > 1 else False
    return bool((ended[:, :-1] & ~ended[:, 1:]).any() or (ended[:, :-1].any() and not stays_set))


def _corner(values: list[Any]) -> Array | None:
    """The first entries of one field of the first records, or of a group's first field, if they are numbers."""
    if named := entries(values[0]):
        key = next(iter(named))
        return _corner([(entries(value) or {}).get(key) for value in values])
    if not all(is_array(value) or is_list(value) for value in values):
        return None
    cells = [_thinned(value[:_CORNER]) if is_array(value) else list(islice(value, _CORNER)) for value in values]
    column = column_of_cells(cells, "")
    return head(column) if isinstance(column, Column) and column.is_numeric and column.ndim > 1 else None


def _thinned(rows: Array) -> Array:
    """A few pixels of each image. The stride is odd, so that it meets every channel of two or four."""
    step = max(1, rows[:1].size // _PIXELS) | 1
    return rows if step == 1 else rows.reshape(len(rows), -1)[:, ::step]


def _runs_first(records: list[Mapping[str, Any]], options: Options) -> Mapping[str, Any]:
    """The first record, with the fields that have a row per action ahead, as `rewards` beside its total `reward`."""
    first, keys = records[0], keys_by_role(records[0], options)
    counts = [_length(record.get(keys.get("action", ""))) for record in records]
    is_short = len(set(counts)) == 1 and counts[0] <= WIDEST_TUPLE
    if not any(counts) or (is_short and _rank(first.get(keys.get("observation", ""))) < 2):
        return first  # it may be a step, with the terms of its reward

    def is_run(key: str) -> bool:
        rows = (_length(record.get(key)) - n for record, n in zip(records, counts, strict=True))
        return role_of(key) is not None and all(surplus in (0, 1) for surplus in rows)

    return {key: first[key] for key in sorted(first, key=is_run, reverse=True)}


def _is_uniform(items: Sequence[Any], options: Options) -> bool:
    """Whether a list can be one field: its items are alike, and are no steps themselves."""
    if holds_step_records(items, options) and not is_vector(items[0]):
        return False
    sample = [items[at] for at in spread(len(items), _SAMPLE) if items[at] is not None]
    return len(set(map(_form, sample))) <= 1


def _form(value: Any) -> tuple[int, tuple[int, ...]]:
    return _rank(value), getattr(value, "shape", ())[1:]


def _is_step_list(value: Any) -> bool:
    first = entries(value[0]) if is_list(value) and len(value) else None
    return first is not None and "action" in map(role_of, first)


def _length(value: Any) -> int:
    """Rows of an array or list, or of a group's first field; 0 for a single value."""
    named = entries(value)
    if named is not None:
        return next((_length(child) for child in named.values()), 0)
    return len(value) if is_array(value) or is_list(value) else 0


def _rank(value: Any) -> int:
    rank = 0
    while is_list(value) and len(value) and rank < 2:
        rank, value = rank + 1, value[0]
    if named := entries(value):  # a group has the rank of its flattest field
        return rank + min(map(_rank, named.values()))
    return rank + getattr(value, "ndim", 0)
