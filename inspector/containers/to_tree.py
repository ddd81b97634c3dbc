"""Objects, unpickled or in memory, as plain data: arrays, lists, tuples, dicts, and a Tree for anything else.

The result has no cycles, and is within the limits on depth and size, so that any code can walk it.
"""

import sys
from collections import deque
from collections.abc import Mapping
from enum import Enum
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from inspector.containers import tables
from inspector.containers.limits import MAX_DEPTH, VALUE_BYTES, require_depth, require_values
from inspector.containers.objects import named_tuple, tree_of
from inspector.containers.pickles.numpy_records import BUILDERS, numbers_of
from inspector.containers.pickles.records import Name, Record, as_bytes
from inspector.containers.tree import Items, Tree
from inspector.core.column import Column
from inspector.core.errors import InspectorError, ReadError
from inspector.core.indices import Array
from inspector.core.inputs import as_array

_PLAIN = {type(None), bool, int, float, complex, str, bytes, *(np.dtype(code).type for code in "?bBhHiIlLqQefd")}
_CODE = (type, FunctionType, BuiltinFunctionType, MethodType, ModuleType)
_DICTS = ("builtins.dict", "collections.OrderedDict", "collections.defaultdict")
_FRAMES = ("pandas.DataFrame", "pandas.core.frame.DataFrame")
_WRAPPED = (  # calls that are replaced by their first argument
    "builtins.tuple",
    "builtins.list",
    "builtins.set",
    "builtins.frozenset",
    "torch.Size",
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
)
_TEXT = {str}
_ATTRIBUTES = (dict, type(None))
_SMALL_PARTS, _SMALL_BYTES = 8, 1024  # their product in values stays below MAX_EXPANSION
_MAX_KEY_CHARACTERS = 1000


def to_plain(value: Any, name: str) -> Any:
    """Convert an object in memory to plain data. Its arrays are shared, not copied."""
    try:
        return Converter(name).convert(value)
    except InspectorError:
        raise
    except Exception as error:  # the object's own methods may raise anything
        raise ReadError(f"{name} cannot be read ({error}). Pass its arrays in a dict.") from error


class Converter:
    def __init__(self, name: str) -> None:
        self.name = name
        # id -> (result, value count, depth, original). Keeping the original stops its id from being reused.
        self._done: dict[int, tuple[Any, int, int, Any]] = {}
        self._repeated = self._distinct = self._deepest = 0

    def convert(self, value: Any, depth: int = 0) -> Any:
        if type(value) in _PLAIN:
            return value
        if depth < MAX_DEPTH and (size := _small_size(value)) is not None:
            # The common case in a list of steps. Counting it as a repeat is cheaper than remembering its id.
            self._repeated += size
            if depth >= self._deepest:
                self._deepest = depth + 1
            return value
        if (done := self._done.get(id(value))) is not None:
            self._repeated += done[1]
            self._deepest = max(self._deepest, depth + done[2])
            require_depth(self._deepest, self.name)
            require_values(self._repeated, self._distinct, self.name)
            return done[0]
        if depth > MAX_DEPTH:
            require_depth(depth, self.name)
        if type(value) is Record and (numbers := numbers_of(value)) is not None:
            # An array has nothing inside to keep track of.
            self._distinct += (size := numbers.nbytes // VALUE_BYTES)
            self._done[id(value)] = (numbers, size, 0, value)
            if depth > self._deepest:
                self._deepest = depth
            return numbers
        self._done[id(value)] = (None, 0, 0, value)  # a reference back to this object becomes None
        before, deepest, self._deepest = self._repeated + self._distinct, self._deepest, depth
        if type(value) is Record:
            result = self.record(value, _maker_name(value.maker), depth + 1)
        else:
            result = self._value(value, depth + 1)
        self._done[id(value)] = (result, self._repeated + self._distinct - before, self._deepest - depth, value)
        if deepest > self._deepest:
            self._deepest = deepest
        return result

    def counted(self, array: Array | Column) -> Array | Column:
        self._distinct += array.nbytes // VALUE_BYTES
        return array

    def record(self, record: Record, maker: str, depth: int) -> Any:
        args = record.args
        if maker in BUILDERS:
            built = BUILDERS[maker](record)
            return self._array(built, depth) if type(built) is np.ndarray else built
        if maker in _WRAPPED:
            return self.convert(args[0], depth) if args else []
        if maker in ("_codecs.encode", "builtins.bytes", "builtins.bytearray"):
            return bytes(as_bytes(record))
        if maker == "collections.deque":
            maxlen = args[1] if len(args) > 1 and type(args[1]) is int else None
            return Items(self._all(record.items or (args[0] if args else ()), depth), "deque", maxlen)
        if maker in _DICTS:
            pairs = args[0] if args and type(args[0]) is list else ()  # as Python 2 wrote them
            return self._dict(record.entries.items() if record.entries else pairs, depth)
        if maker == "torch._tensor._rebuild_from_type_v2":
            return self.convert(Record(args[0], args[2]), depth)
        if maker == "copyreg._reconstructor":
            return self._instance(_from_old_protocol(record), depth)
        if maker.startswith(("cloudpickle.", "ray.cloudpickle.", "dill.")):
            return _dill_array(self, record, depth) if maker.endswith("._create_array") else _maker_name(record)
        return self._instance(record, depth)

    def _instance(self, record: Record, depth: int) -> Any:
        kind, args = _maker_name(record.maker), self._all(record.args, depth)
        attributes = self._attributes(record.state, depth)
        items: Any = None if record.items is None else self._all(record.items, depth)
        if record.entries is not None:
            items = self._dict(record.entries.items(), depth)
        if items is not None and all(isinstance(items, dict) and key in items for key in attributes):
            return items
        if args and not attributes:
            if len(args) == 1 and type(args[0]) in _PLAIN:  # an enum, or a subclass of a number
                return args[0]
            if record.is_new:
                fields = _fields(record.maker)
                return named_tuple(fields, args) if len(fields) == len(args) else tuple(args)
        extra = {"args": tuple(args) or None, "items": items}
        tree = tree_of({key: value for key, value in extra.items() if value is not None} | attributes, kind)
        return tables.pickled_frame(tree, self.name) if kind in _FRAMES else tree

    def _attributes(self, state: Any, depth: int) -> dict[str, Any]:
        if type(state) is tuple and len(state) == 2 and type(state[1]) is dict and type(state[0]) in _ATTRIBUTES:
            state = (state[0] or {}) | state[1]  # __dict__ and __slots__
        state = self.convert(state, depth - 1)
        return state if isinstance(state, dict) else {} if state is None else {"state": state}

    def _value(self, value: Any, depth: int) -> Any:
        if isinstance(value, tuple):
            fields = getattr(value, "_fields", None)
            return named_tuple(fields, self._all(value, depth)) if fields else tuple(self._all(value, depth))
        if type(value) in (list, set, frozenset, range):
            return self._all(value, depth)
        if type(value) is dict:
            return self._dict(value.items(), depth)
        if isinstance(value, np.ndarray):
            hidden = np.ma.getmask(value) if hasattr(value, "mask") else np.False_
            return self._array(np.where(hidden, np.nan, value) if hidden.any() else np.asarray(value), depth)
        if type(value) is deque:
            return Items(self._all(value, depth), "deque", value.maxlen)
        if isinstance(value, Enum):
            return self.convert(value.value, depth)
        if isinstance(value, str | np.dtype):
            return str(value)
        if isinstance(value, _CODE):
            return _dotted(value)
        return value if isinstance(value, np.generic | Column | Tree | Items) else self._live(value, depth)

    def _live(self, value: Any, depth: int) -> Any:
        if (table := tables.live_table(value, self.name)) is not None:
            return table
        kind, torch = type(value), sys.modules.get("torch")
        if torch and isinstance(value, torch.dtype | torch.device):
            return str(value)
        if _dotted(kind) == "zarr.core.group.Group":
            return self._dict(sorted(value.members()), depth)
        state = object.__getstate__(value)
        if _is_mapping(value, state):
            return self._dict(value.items(), depth)
        if hasattr(kind, "__array__") and hasattr(kind, "dtype") and not _is_mapping(value, None):
            return self._array(as_array(value, self.name), depth)
        record = Record(Name(_dotted(kind)), ())
        record.state = state
        record.items = list(value) if isinstance(value, list | deque) else None
        record.entries = dict(value) if isinstance(value, dict) else None
        if isinstance(converted := self._instance(record, depth), Tree):
            converted.instance = value
        return converted

    def _all(self, values: Any, depth: int) -> list[Any]:
        self._distinct += len(values)
        return [value if type(value) in _PLAIN else self.convert(value, depth) for value in values]

    def _dict(self, pairs: Any, depth: int) -> dict[str, Any]:
        converted = {
            key if type(key) is str else _key_text(self.convert(key, depth)): self.convert(value, depth)
            for key, value in pairs
        }
        self._distinct += len(converted)
        return converted

    def _array(self, array: Array, depth: int) -> Any:
        if array.dtype.kind != "O":
            return self.counted(array)
        items = self._all(array.ravel(), depth)
        if not array.ndim:
            return items[0]
        if not items:
            return []
        converted = np.fromiter(items, object, len(items)).reshape(array.shape)
        return converted if all(type(item) is str for item in items) else converted.tolist()


def _small_size(value: Any) -> int | None:
    """Count the values of a small array of numbers, or of a short tuple, list or dict of those and of plain values."""
    kind = type(value)
    if kind is np.ndarray:
        parts: Any = (value,)
    elif (kind is tuple or kind is list) and len(value) <= _SMALL_PARTS:
        parts = value
    elif kind is dict and len(value) <= _SMALL_PARTS and _TEXT.issuperset(map(type, value)):
        parts = value.values()
    else:
        return None
    size = len(parts)
    for part in parts:
        if type(part) not in _PLAIN:
            if type(part) is not np.ndarray or part.nbytes > _SMALL_BYTES or part.dtype.hasobject:
                return None
            size += part.nbytes // VALUE_BYTES
    return size


def _is_mapping(value: Any, state: Any) -> bool:
    """Tell whether to read only the items. A wrapper of a public dict is read as an object, as in its pickle."""
    if isinstance(value, dict):
        return _dotted(type(value)) in _DICTS
    if not isinstance(value, Mapping):
        return all(hasattr(type(value), name) for name in ("keys", "items", "batch_size"))
    public = [part for key, part in state.items() if key[0] != "_"] if isinstance(state, dict) else []
    return not any(isinstance(part, dict) and list(part) == list(value) for part in public)


def _dill_array(converter: Converter, record: Record, depth: int) -> Any:
    array = Record(*record.args[:2])
    array.state = record.args[2]
    return converter.convert(array, depth)


def _from_old_protocol(record: Record) -> Record:
    """Normalise an instance from pickle protocols 0 and 1, which store (class, built-in base, base's value)."""
    maker, _, base = record.args
    instance = Record(maker, base if type(base) is tuple else (), True)
    instance.state = record.state
    instance.items = base if type(base) is list else record.items
    instance.entries = base if type(base) is dict else record.entries
    return instance


def _maker_name(maker: Any) -> str:
    """Name a class or function. For a class from a script, cloudpickle and dill pass the name as an argument."""
    if isinstance(maker, str):
        return str(maker)
    if type(maker) is not Record or type(maker.args) is not tuple:
        raise TypeError("it calls something that is not a class or a function")
    return next((f"__main__.{arg}" for arg in maker.args if type(arg) is str), "function")


def _fields(maker: Any) -> tuple[str, ...]:
    return () if type(maker) is not Record else next(filter(_are_names, _field_candidates(maker)), ())


def _field_candidates(maker: Record) -> list[Any]:
    if maker.maker == "dill._dill._create_namedtuple":
        return [maker.args[1]]
    parts = [*maker.args, *(maker.state if type(maker.state) is tuple else [maker.state])]
    return [part.get("_fields") for part in parts if type(part) is dict]


def _are_names(fields: Any) -> bool:
    return type(fields) is tuple and all(type(field) is str for field in fields)


def _key_text(key: Any) -> str:
    if isinstance(key, tuple):
        return f"({', '.join(map(_key_text, key))})"[:_MAX_KEY_CHARACTERS]
    return key.decode(errors="replace") if isinstance(key, bytes) else str(key)


def _dotted(code: Any) -> str:
    return f"{getattr(code, '__module__', '')}.{getattr(code, '__qualname__', code.__name__)}".lstrip(".")
