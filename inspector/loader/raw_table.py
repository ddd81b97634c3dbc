"""Build a RawTable from arrays, from one record per step, or from one file, group or record per episode."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from inspector.containers.described.manifest import MANIFEST
from inspector.containers.limits import require_depth
from inspector.containers.objects import as_node
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column, blank_column
from inspector.core.errors import InspectorError, MappingError
from inspector.core.indices import Indices, evenly_spaced, offsets_of
from inspector.core.nested import map_leaves
from inspector.core.progress import track
from inspector.core.views import Joined, PartedColumn, reshaped
from inspector.loader.aliases import role_of
from inspector.loader.layout import FLAG_ROLES, PACKED, VALUE_ROLES, Field, NullableColumn, RawTable, is_scalar
from inspector.loader.nodes import by_position, entries, has_rows, is_array, is_list, kind_of, opened
from inspector.loader.records import JsonColumn, cell_columns, record_columns

_LARGEST_TUPLE = 16  # a longer tuple of arrays has one per step, not one per part of an observation
# Opening an array in a file takes about 0.2 ms. Up to this many items, all are opened so mismatches show at load.
_ALL_OPENED_UP_TO = 200
_SAMPLED_ITEMS = 12
_COPIED_BYTES = 128 * 2**20  # one array gathers far faster than one per item, but making it doubles the memory

Path: TypeAlias = tuple[str, ...]


def raw_table(steps: Any) -> RawTable:
    """Build a RawTable from a mapping of arrays and lists, a list of step records, or one packed array."""
    if isinstance(steps, Column):
        return _table({PACKED: steps})
    if (named := entries(steps)) is None:
        return _table(record_columns(steps))
    attributes = {} if kind_of(steps) == "table" else getattr(steps, "attrs", {})
    return _table({**attributes, **_group(named, "", _count_episodes(named), 0)})


def items_table(items: Sequence[Any], names: Sequence[str] = ()) -> RawTable:
    """Concatenate items (files, groups or episodes), each a list of step records or a mapping of arrays and values.

    An item's single value, or HDF5 attribute, gives a field with one row per item.
    """
    if not len(items):
        raise MappingError("There are no episodes in it. Check that the recording wrote any.")
    if entries(items[0]) is not None or not is_list(items[0]):
        return _table(_Collection(items, RawTable({}, item_names=names).item_name).gather(), names)
    lists = [items[number] for number in track(range(len(items)), "Reading episodes")]
    if odd := [number for number, steps in enumerate(lists) if not is_list(steps)]:
        raise MappingError(f"Episode {odd[0]:,} is not a list of steps, unlike the first. Choose one with `key`.")
    columns = record_columns(list(chain.from_iterable(lists)))
    return _table(in_items(columns, offsets_of(list(map(len, lists)))), names)


def in_items(columns: Any, offsets: Indices) -> Any:
    """Wrap each column as a Field whose items start at `offsets`."""
    return map_leaves(lambda leaf: Field(leaf, (), offsets) if isinstance(leaf, Column) else leaf, columns)


def _table(nested: Mapping[str, Any], item_names: Sequence[str] = ()) -> RawTable:
    fields, scalars, unreadable = {}, {}, {}
    for path, leaf in _flattened(nested, ()):
        name = ".".join(path)
        leaf = as_node(leaf) if isinstance(leaf, np.ndarray | np.generic) else leaf
        if name == MANIFEST:
            continue
        if isinstance(leaf, Field | Column):
            fields[name] = Field(leaf, path) if isinstance(leaf, Column) else Field(leaf.column, path, leaf.offsets)
        elif isinstance(leaf, InspectorError):
            unreadable[name] = leaf
        elif leaf is not None:
            scalars[name] = leaf
    return RawTable(fields, scalars, unreadable, item_names)


def _flattened(nested: Mapping[str, Any], above: Path) -> Iterator[tuple[Path, Any]]:
    for key, value in nested.items():
        yield from _flattened(value, (*above, key)) if isinstance(value, dict) else [((*above, key), value)]


def _group(named: Mapping[str, Any], prefix: str, n_episodes: int | None, depth: int) -> dict[str, Any]:
    require_depth(depth, prefix)
    found = {}
    for key in named:
        try:
            found[key] = _field(named[key], prefix + key, n_episodes, depth)
        except InspectorError as error:
            found[key] = error
    return found


def _field(value: Any, name: str, n_episodes: int | None, depth: int) -> Any:
    value = as_node(value) if isinstance(value, np.ndarray) else value
    if (named := entries(value)) is not None:
        return _group(named, f"{name}.", n_episodes, depth + 1)
    if not is_list(value):
        return value
    if not len(value):
        return None
    if len(value) == n_episodes and _holds_rows(value[0]):
        return _per_episode(value, name, depth)
    is_tuple = (isinstance(value, tuple) or kind_of(value) == "tuple") and len(value) <= _LARGEST_TUPLE
    if is_tuple and all(map(is_array, value)) and len(set(map(len, value))) == 1 and len(value[0]) > len(value):
        return _group(by_position(value), f"{name}.", n_episodes, depth + 1)  # the parts of a tuple observation
    if hasattr(value, "offsets"):
        return JsonColumn(value, "its lists differ in length, or hold records")
    return cell_columns(value, name, depth)


def _count_episodes(named: Mapping[str, Any]) -> int | None:
    """Count the episodes if rewards or actions are ragged lists, with one list per episode. Otherwise return None."""
    keys = sorted((key for key in named if role_of(key) in ("reward", "action")), key=lambda k: role_of(k) != "reward")
    for key in keys or named:
        value = opened(named, key)
        value = as_node(value) if isinstance(value, np.ndarray) else value
        if is_list(value) and len(value) and all(has_rows(value[i]) for i in evenly_spaced(len(value), 8)):
            offsets = getattr(value, "offsets", None)
            lengths = [len(item) if has_rows(item) else 1 for item in value] if offsets is None else np.diff(offsets)
            if len(set(lengths)) > 1 and (role_of(key) != "action" or _are_as_long(named, lengths)):
                return len(value)
    return None


def _are_as_long(named: Mapping[str, Any], lengths: Any) -> bool:
    """Tell whether the observations have a row for each action. If not, the actions are merely irregular."""
    states: Any = next((opened(named, key) for key in named if role_of(key) == "observation"), None)
    if not has_rows(states) or len(states) != len(lengths):
        return True
    sample = [(states[at], lengths[at]) for at in evenly_spaced(len(lengths), 8)]
    return all(entries(state) or (has_rows(state) and len(state) - n in (0, 1)) for state, n in sample)


def _holds_rows(item: Any) -> bool:
    return has_rows(item) or any(map(_holds_rows, (entries(item) or {}).values()))


def _per_episode(items: Any, name: str, depth: int) -> Any:
    if hasattr(items, "offsets"):  # a table's list column, which is flat already
        return in_items(_field(items.values, name, None, depth + 1), items.offsets)
    if entries(items[0]) is None:
        return _joined_items(list(items), name, RawTable({}).item_name, None)
    keys = dict.fromkeys(key for item in items for key in entries(item) or ())
    parts = {key: [(entries(item) or {}).get(key) for item in items] for key in keys}
    return _group(parts, f"{name}.", len(items), depth + 1)


class _Collection:
    """Concatenates items that are mappings. If there are many in files, most arrays are opened only when read."""

    def __init__(self, items: Sequence[Any], item_name: Callable[[int], str]) -> None:
        self.items, self.item_name = items, item_name

    def gather(self) -> dict[str, Any]:
        sample = [dict(_leaves(self.items[at], ())) for at in evenly_spaced(len(self.items), _SAMPLED_ITEMS)]
        guide, lazy = self._lazy_paths(sample)
        values: dict[Path, dict[int, Any]] = {path: {} for leaves in sample for path in leaves}
        # A group whose arrays are all lazy is not opened at all.
        skipped = {path[:end] for path in lazy for end in range(1, len(path) + 1)}
        skipped -= {path[:end] for path in values.keys() - lazy.keys() for end in range(1, len(path))}
        for number in track(range(len(self.items)), "Indexing episodes"):
            for path, value in _leaves(self.items[number], (), skipped):
                # Reading these while the item is open spares a second pass over all of them.
                is_wanted = lazy and isinstance(value, Column) and is_scalar(value) and _is_needed_first(path)
                values.setdefault(path, {})[number] = ArrayColumn(value[:]) if is_wanted else value
        lengths = self._usual_lengths(values)
        groups = {path[:end] for path in values for end in range(len(path))}  # a group may be None in some items
        found = {
            path: _joined_items(list(map(own.get, range(len(self.items)))), ".".join(path), self.item_name, lengths)
            for path, own in values.items()
            if path not in lazy and path not in groups
        }
        nested: dict[str, Any] = {}
        for path in (path for path in values if path not in groups):
            parent = nested
            for key in path[:-1]:
                parent = parent.setdefault(key, {})
            parent[path[-1]] = self._lazy(path, found[guide], *lazy[path]) if path in lazy else found[path]
        return nested

    def _usual_lengths(self, values: Mapping[Path, Mapping[int, Any]]) -> list[int] | None:
        whole = (
            path for path, own in values.items() if len(own) == len(self.items) and all(map(has_rows, own.values()))
        )
        path = min(whole, key=_reference_order, default=None)
        return None if path is None else list(map(len, values[path].values()))

    def _lazy_paths(self, sample: list[dict[Path, Any]]) -> tuple[Path, dict[Path, tuple[int, Column]]]:
        """Choose a reference array, and map each array whose length follows it to (extra rows, a sample piece)."""
        pieces = {path: [leaves.get(path) for leaves in sample] for path in sample[0]}
        stored: dict[Path, Any] = {p: own for p, own in pieces.items() if all(isinstance(x, Column) for x in own)}
        in_files = any(not isinstance(own[0], ArrayColumn) for own in stored.values())
        # Opening a table gives all its columns, whose types may differ from file to file.
        if len(self.items) <= _ALL_OPENED_UP_TO or not in_files or kind_of(self.items[0]) == "table":
            return (), {}
        guide, lazy = min(stored, key=lambda path: (_reference_order(path), stored[path][0].row_bytes)), {}
        for path, own in stored.items():
            forms = {(len(a) - len(b), a.row_shape, a.dtype) for a, b in zip(own, stored[guide], strict=True)}
            if path != guide and not _is_needed_first(path) and len(forms) == 1 and abs(spare := forms.pop()[0]) < 2:
                lazy[path] = (spare, own[0])
        return guide, lazy

    def _lazy(self, path: Path, guide: Any, spare_rows: int, like: Column) -> Any:
        if not isinstance(guide, Field) or guide.offsets is None:
            return guide
        offsets = offsets_of(np.maximum(np.diff(guide.offsets) + spare_rows, 0))
        return Field(_LazyPieces(partial(self._piece, path), offsets, like), (), offsets)

    def _piece(self, path: Path, number: int) -> tuple[Any, str]:
        node = self.items[number]
        for key in path if path != (PACKED,) else ():
            node = (entries(node) or {}).get(key)
        return node, f"{'.'.join(path)} of {self.item_name(number)}"


class _LazyPieces(PartedColumn):
    """One array per item, assumed to match a sample's shape and dtype. Each is opened and checked when read."""

    def __init__(self, piece: Callable[[int], tuple[Any, str]], offsets: Indices, like: Column) -> None:
        super().__init__(offsets, like.row_shape, like.dtype)
        self.piece = piece

    def part(self, number: int) -> Column:
        shape = (int(self.offsets[number + 1] - self.offsets[number]), *self.row_shape)
        piece, place = self.piece(number)
        if not shape[0] or (piece is None and role_of(place.partition(" of ")[0]) not in VALUE_ROLES):
            return (
                ArrayColumn(np.full(shape, np.nan, self.dtype)) if self.dtype.kind == "f" else self._blank(shape, place)
            )
        if not isinstance(piece, Column) or piece.shape != shape or not np.can_cast(piece.dtype, self.dtype):
            found = f"{piece.dtype} of shape {piece.shape}" if isinstance(piece, Column) else "missing"
            raise self._unlike(place, found, shape)
        return piece

    def _blank(self, shape: tuple[int, ...], place: str) -> Column:
        if shape[0] and self.is_numeric:  # integers cannot hold NaN
            raise self._unlike(place, "missing", shape)
        return blank_column(shape[0], self)

    def _unlike(self, place: str, found: str, shape: tuple[int, ...]) -> MappingError:
        return MappingError(
            f"{place} is {found}, where the other episodes suggest {self.dtype} of shape {shape}. "
            "Rewrite that episode, or leave it out."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # The tree that opens the pieces need not survive pickling; the pieces do.
        return Joined, ([self.part(number) for number in range(len(self.offsets) - 1)],)


def _leaves(item: Any, above: Path, skipped: Any = ()) -> Iterator[tuple[Path, Any]]:
    require_depth(len(above), ".".join(above))
    if not above and is_array(item):
        yield (PACKED,), item
    named = item if type(item) in (dict, Tree) else entries(item) or {}
    for key in named:
        if (path := (*above, str(key))) not in skipped:
            child = opened(named, key)
            yield from _leaves(child, path, skipped) if entries(child) is not None else [(path, child)]
    if not above and kind_of(item) != "table":
        yield from (((key,), item.attrs[key]) for key in getattr(item, "attrs", ()) if key not in named)


def _reference_order(path: Path) -> int:
    return {"reward": 0, "action": 1, "next_observation": 2, "observation": 3}.get(role_of(".".join(path)) or "", 4)


def _is_needed_first(path: Path) -> bool:
    return role_of(".".join(path)) in ("reward", *FLAG_ROLES)


def _joined_items(values: list[Any], name: str, item_name: Callable[[int], str], lengths: list[int] | None) -> Any:
    """Concatenate one field over all items. An item that lacks the field gets `lengths[item]` blank rows."""
    if error := next((value for value in values if isinstance(value, InspectorError)), None):
        return error
    if not any(map(has_rows, values)):
        return cell_columns(values, name)
    lacking = [number for number, value in enumerate(values) if not has_rows(value)]
    if lacking and (lengths is None or role_of(name) in VALUE_ROLES or any(values[n] is not None for n in lacking)):
        found = "missing" if values[lacking[0]] is None else "not an array"
        return MappingError(f"{name} is {found} in {item_name(lacking[0])}")
    counts = [len(value) if value is not None else (lengths or [])[n] for n, value in enumerate(values)]
    offsets = offsets_of(counts)
    if not any(map(is_array, values)):
        cells = chain.from_iterable(
            [None] * n if value is None else value for value, n in zip(values, counts, strict=True)
        )
        return in_items(cell_columns(list(cells), name), offsets)
    column = _joined_arrays(values, counts, name, item_name)
    if isinstance(column, Column) and lacking and column.is_numeric:
        column = NullableColumn(column, np.repeat([value is None for value in values], counts))
    return in_items(column, offsets)


def _joined_arrays(values: list[Any], counts: list[int], name: str, item_name: Callable[[int], str]) -> Any:
    pieces: dict[int, Any] = {
        number: cell_columns(value, name) if is_list(value) else as_node(value)
        for number, value in enumerate(values)
        if value is not None and len(value)
    }
    if odd := [number for number, piece in pieces.items() if not isinstance(piece, Column)]:
        return MappingError(f"{name} is not an array in {item_name(odd[0])}")
    if any(piece.is_numeric for piece in pieces.values()):  # a file with both 0.5 and 0.50 was read as text
        pieces = {n: p if getattr(p, "numbers", None) is None else ArrayColumn(p.numbers) for n, p in pieces.items()}
    if any(not piece.is_numeric for piece in pieces.values()):  # text that is blank throughout a file is NaN there
        pieces = {n: p for n, p in pieces.items() if p.dtype.kind != "f" or not np.isnan(p[:]).all()}
    at, first = next(iter(pieces.items()), (0, ArrayColumn(np.empty(0))))
    for number, piece in pieces.items():
        if problem := getattr(piece, "problem", None):  # a numeric column with one unparsable cell
            return MappingError(problem)
        if (piece.row_shape or (1,), piece.is_numeric) != (first.row_shape or (1,), first.is_numeric):
            a, b = (f"{c.dtype if c.is_numeric else 'text'} with rows of shape {c.row_shape}" for c in (first, piece))
            return MappingError(f"{name} is {a} in {item_name(at)} but {b} in {item_name(number)}")
    parts: list[Any] = [
        pieces[number] if number in pieces else blank_column(n, first) for number, n in enumerate(counts) if n
    ]
    if all(isinstance(part, ArrayColumn) for part in parts) and sum(counts) * first.row_bytes <= _COPIED_BYTES:
        return ArrayColumn(np.concatenate([p.array.reshape(len(p), *first.row_shape) for p in parts or [first]]))
    return Joined([reshaped(part, first.row_shape) for part in parts])
