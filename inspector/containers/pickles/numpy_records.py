"""NumPy's arrays, scalars and dtypes from their records.

Only public constructors are used, because NumPy's own `__setstate__` trusts its input and can crash on a damaged one.
"""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from inspector.containers.limits import require_plausible
from inspector.containers.pickles.records import Name, Record, as_bytes
from inspector.core.indices import Array

_TYPE_CODE = re.compile(r"[biufcSUVOMm][0-9]{1,9}")
_NUMPY_VALUES = (np.ndarray, np.generic)


@lru_cache(maxsize=256)  # by identity: a million arrays share one record
def dtype_of(record: Record) -> np.dtype[Any]:
    if record.maker != "numpy.dtype" or not _TYPE_CODE.fullmatch(code := record.args[0]):
        raise TypeError("an array has a type that is not supported")
    _, order, subarray, names, fields, size, *rest = record.state
    if subarray:
        return np.dtype((dtype_of(subarray[0]), subarray[1]))
    if names:
        formats, offsets = [dtype_of(fields[name][0]) for name in names], [fields[name][1] for name in names]
        return np.dtype({"names": list(names), "formats": formats, "offsets": offsets, "itemsize": size})
    if code[0] in "Mm":
        unit, count, *_ = rest[-1][1]
        code += f"[{int(count)}{as_bytes(unit).decode()}]"
    return np.dtype(object if code[0] == "O" else (order if order in ("<", ">") else "=") + code)


def array_of(shape: Any, dtype: np.dtype[Any], data: Any, fortran: bool = False) -> Array:
    if dtype.hasobject:
        return _object_array(shape, dtype, data)
    data = data if type(data) is bytes else as_bytes(data)
    if not dtype.itemsize:
        raise ValueError("an array's items have no size")
    if not data:  # rows of no width cost nothing to declare
        require_plausible(shape, dtype.itemsize, 0, "An empty array in the pickle")
        return np.zeros(0, dtype.newbyteorder("=")).reshape(shape)
    array = np.ndarray(shape, dtype, data, 0, None, "F" if fortran else "C")
    if array.nbytes != len(data):
        raise ValueError("an array's shape does not match its data")
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def reconstructed(record: Record) -> Array:
    shape, dtype, fortran, data = record.state[-4:]
    return array_of(shape, dtype_of(dtype), data, fortran)


def from_buffer(record: Record) -> Array:
    data, dtype, shape, order, *axes = record.args
    array = array_of(shape, dtype_of(dtype), data, order == "F")
    return array.transpose(axes[0]) if order == "K" and axes else array


def masked(record: Record) -> Array:
    """Build a masked array as a plain array, with NaN for the masked values."""
    _, shape, dtype, fortran, data, mask, _ = record.state
    array, hidden = array_of(shape, dtype_of(dtype), data, fortran), array_of(shape, np.dtype(bool), mask, fortran)
    return np.where(hidden, np.nan, array) if hidden.any() else array


def scalar(record: Record) -> Any:
    dtype, data = dtype_of(record.args[0]), record.args[1]
    return array_of((), dtype, data)[()] if dtype.itemsize else ""


def numbers_of(record: Record) -> Array | np.generic | None:
    """Build the array or scalar that a record stands for. Return None for anything else, or an array of objects."""
    build = BUILDERS.get(record.maker) if type(record.maker) is Name else None
    built = build(record) if build else None
    return built if isinstance(built, _NUMPY_VALUES) and not built.dtype.hasobject else None


def _object_array(shape: Any, dtype: np.dtype[Any], items: Any) -> Array:
    """Build an array of objects, whose items are still records. Rows with named fields become dicts."""
    if type(items) is not list or len(items) != math.prod(map(int, shape)):
        raise ValueError("an array's shape does not match its items")
    if dtype.names:
        items = [dict(zip(dtype.names, item, strict=True)) for item in items]
    return np.fromiter(items, object, len(items)).reshape(shape)


BUILDERS: dict[str, Callable[[Record], Any]] = {
    "numpy.core.multiarray._reconstruct": reconstructed,
    "numpy.core.numeric._frombuffer": from_buffer,
    "ray.cloudpickle.cloudpickle._numpy_frombuffer": from_buffer,
    "ray.cloudpickle.cloudpickle_fast._numpy_frombuffer": from_buffer,
    "numpy.core.multiarray.scalar": scalar,
    "numpy.ma.core._mareconstruct": masked,
    "numpy.dtype": lambda record: dtype_of(record).name,
}
