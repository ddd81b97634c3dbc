"""The dtype that a field is given in a batch, and the value that pads it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.batches.presets import NARROW
from inspector.core.errors import OptionError
from inspector.core.indices import Array


def batch_dtype(stored: np.dtype[Any], wanted: Any) -> np.dtype[Any]:
    """Choose a field's dtype. `wanted` is None for the stored dtype, NARROW, or a dtype. Text stays text."""
    if stored.kind not in "biuf":
        return stored
    if wanted is None:
        return stored.newbyteorder("=")
    if isinstance(wanted, str) and wanted == NARROW:
        return np.dtype(f"{stored.kind}{min(stored.itemsize, 4)}")
    return np.dtype(wanted)


def narrowed(array: Array, dtype: np.dtype[Any], name: str) -> Array:
    """Cast the array, and refuse values that would wrap around or lose their fraction."""
    if array.dtype == dtype or array.dtype == bool:
        return array.astype(dtype, copy=False)
    if dtype.kind in "iub" and array.size:
        fractions = array[array % 1 != 0][:1].tolist() if array.dtype.kind == "f" else []
        for extreme in (array.min().item(), array.max().item(), *fractions):
            if not holds(dtype, extreme):
                raise OptionError(f"{name} holds {extreme:,}, which {dtype} cannot. Set `dtype` to None to keep it.")
    with np.errstate(over="ignore"):  # a float that is too large shows as infinity
        return array.astype(dtype, copy=False)


def holds(dtype: np.dtype[Any], value: Any) -> bool:
    """Tell whether the dtype can hold this number, ignoring float rounding."""
    if value == 0:
        return True
    if dtype.kind == "f":
        return not math.isfinite(value) or abs(value) <= float(np.finfo(dtype).max)
    if dtype.kind in "iu":
        return math.isfinite(value) and value == int(value) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    return dtype.kind != "b" or value in (0, 1)


def pad_value(value: Any, role: str, dtype: np.dtype[Any]) -> Any:
    """Resolve the option `value` to one field's pad value. Raise OptionError if the dtype cannot hold it."""
    if dtype.kind not in "biuf":
        return "" if dtype.kind == "O" else np.zeros((), dtype)[()]
    number = value.get(role, 0) if isinstance(value, Mapping) else value
    if not holds(dtype, number):
        raise OptionError(
            f"The {role} are {dtype}, which cannot hold the pad value {number}. Choose another `value`, give one per "
            f"field, as in {{'rewards': -1, '{'actions' if role == 'rewards' else role}': 0}}, or set `dtype` to "
            "'float64'."
        )
    return number
