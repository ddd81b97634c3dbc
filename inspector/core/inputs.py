"""The caller's arrays, tensors, lists and dicts as checked columns."""

import json
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import MappingError
from inspector.core.indices import Array, Mask
from inspector.core.nested import Nested, leaves
from inspector.core.views import reshaped


def as_array(value: Any, name: str) -> Array:
    torch = sys.modules.get("torch")  # a tensor can only exist once its owner has imported torch
    if torch is not None and isinstance(value, torch.Tensor):
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    elif torch is not None and _is_filled_list(value) and isinstance(value[0], torch.Tensor):
        value = [as_array(row, name) for row in value]  # NumPy refuses those with a gradient or on a device
    elif np.ma.is_masked(value):  # NumPy would drop the mask and keep whatever lies under it
        raise MappingError(f"{name} has masked entries. Give them values with its `filled`, or leave those steps out.")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and array.size and not isinstance(array.flat[0], str | bytes):
            array = np.array(array.tolist())
    except ValueError as error:
        raise MappingError(f"The rows of {name} differ in shape. Give every step the same shape.") from error
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def as_columns(value: Any, name: str, n_rows: Collection[int] = ()) -> Nested[Column]:
    """Convert one field to columns. Dicts stay dicts, and tuples become dicts keyed "0", "1", and so on.

    `n_rows` are the lengths that would fit the other fields, used to tell a tuple observation from a list of steps.
    """
    if isinstance(value, Column):
        return value
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {key: value[key] for key in value.dtype.names}
    elif _is_filled_list(value) and _holds_parts(value, n_rows):
        value = dict(enumerate(value))
    elif _is_filled_list(value) and _holds_chats(value):
        value = np.array([_json(row) for row in value], object)
    elif _is_filled_list(value) and isinstance(as_parts(value[0]), Mapping):
        rows = [as_parts(row) for row in value]
        if any(not isinstance(row, Mapping) or row.keys() != rows[0].keys() for row in rows):
            raise MappingError(f"The steps of {name} differ in their keys. Give every step the same keys.")
        return {str(key): as_columns([row[key] for row in rows], f"{name}.{key}") for key in rows[0]}
    if isinstance(value, Mapping):
        return {str(key): as_columns(child, f"{name}.{key}", n_rows) for key, child in value.items()}
    array = as_array(value, name)
    if array.ndim == 0:
        raise MappingError(f"{name} is a single value. Give it a list or array with one row per step.")
    return ArrayColumn(array)


def as_parts(step: Any) -> Any:
    """Bring one step's value into the form that `load` gives it.

    A tuple of arrays, or of words beside numbers, becomes a dict. A tuple of plain numbers stays a vector. A list of
    chat messages becomes JSON text.
    """
    if _is_chat(step):
        return _json(step)
    if isinstance(step, tuple):
        mixes_words = len({isinstance(part, str) for part in step}) > 1
        if mixes_words or any(isinstance(part, Mapping) or getattr(part, "ndim", 0) for part in step):
            return dict(enumerate(step))
    return step


def as_scalars(value: Any, name: str) -> Column:
    """Convert a field of shape (N,) or (N, 1) to a numeric column of shape (N,)."""
    column = as_columns(list(value) if isinstance(value, tuple) else value, name)
    if isinstance(column, dict) or not column.is_numeric:
        raise MappingError(f"{name} does not hold plain numbers. Give it one number per step.")
    if any(size != 1 for size in column.row_shape):
        raise MappingError(f"{name} has shape {column.shape}, so several values a step. Pick the one to use.")
    return reshaped(column, ())


def as_flags(value: Any, name: str) -> Mask:
    numbers = as_scalars(value, name)[:]
    if numbers.dtype == bool:
        return numbers
    flags = numbers == 1
    if len(odd := np.flatnonzero(~flags & (numbers != 0))):
        raise MappingError(f"{name} holds {numbers[odd[0]]} in row {odd[0]:,}. A flag must be true or false, 1 or 0.")
    return flags


def count_rows(columns: dict[str, Nested[Column]], where: str = "") -> int:
    """Return the columns' common length. Raise MappingError if their lengths differ."""
    lengths = {name: len(column) for key, value in columns.items() for name, column in leaves(value, key)}
    if len(set(lengths.values())) != 1:
        listing = ", ".join(f"{name} has {n:,}" for name, n in lengths.items()) or "there are no arrays"
        raise MappingError(f"The arrays{where} differ in length: {listing}. Each needs one row per step.")
    return next(iter(lengths.values()))


def _is_chat(step: Any) -> bool:
    return isinstance(step, list) and bool(step) and all(isinstance(one, Mapping) and "role" in one for one in step)


def _holds_chats(steps: Any) -> bool:
    """Tell whether the steps are chat messages. Skip empty lists, since a conversation may start empty."""
    return _is_chat(next((step for step in steps if not isinstance(step, list) or step), None))


def _json(step: Any) -> str:
    return json.dumps(step, ensure_ascii=False, default=str)


def _is_filled_list(value: Any) -> bool:
    is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    return (is_list or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1)) and len(value) > 0


def _holds_parts(items: Any, n_rows: Collection[int]) -> bool:
    """Tell whether `items` are the parts of a tuple observation, or steps. If in doubt, only a tuple is parts."""
    if not all(getattr(item, "ndim", 0) for item in items):
        return False
    shapes = {tuple(item.shape) for item in items}
    fits_steps, fits_parts = len(items) in n_rows and len(shapes) == 1, all(shape[0] in n_rows for shape in shapes)
    if isinstance(items, tuple):
        return fits_parts or not fits_steps
    # Equal vectors in a list are steps even if their number is wrong, so that the wrong number is reported.
    return fits_parts and not fits_steps and (len(shapes) > 1 or items[0].ndim > 1)
