"""Labels: one value per episode, such as its task or its success, taken from a scalar extra."""

import math
import operator
import re
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from inspector.analysis.conditions import OPERATORS, as_mapping
from inspector.analysis.field_names import find_name, matching_names
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.display import did_you_mean, shape_text
from inspector.core.errors import InspectorWarning, OptionError
from inspector.core.indices import Array, Mask

MAIN_LABELS = 8  # each label costs a pass over the source, so pages read only this many by default

_REDUCED = re.compile(r"(max|min|mean)\((.+)\)", re.DOTALL)
_SUCCESS = re.compile(r"(.*[./])?(is_?|episode_|task_)?(success(es|ful)?|succeeded|solved)", re.IGNORECASE)
_BOUNDS = {"min": operator.ge, "max": operator.le, "above": operator.gt, "below": operator.lt}
_FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_SUGGESTED_VALUES, _SUGGESTED_LETTERS = 1000, 80  # finding the closest of many long prompts would take minutes


class KnownLabels:
    """A mixin for a dataset with precomputed label values, such as the outline of many shards."""

    known_labels: Mapping[str, Array]


def label_columns(ds: Dataset) -> dict[str, Column]:
    """Find the extras that hold one number, flag or text per step. Nothing is read."""
    main = ds.named_columns()
    return {name: c for name, c in ds.named_columns(extras=True).items() if name not in main and _is_scalar(c)}


def main_labels(ds: Dataset) -> list[str]:
    """Name the few labels that most likely describe whole episodes: success, text, flags, integers, then the rest."""
    columns = label_columns(ds)

    def rank(name: str) -> int:
        return 0 if _SUCCESS.fullmatch(name) else {"b": 2, "i": 3, "u": 3, "f": 4}.get(columns[name].dtype.kind, 1)

    return sorted(columns, key=rank)[:MAIN_LABELS]


def success_label(ds: Dataset) -> str | None:
    """Name the numeric label that is called `success`, `is_success` or the like. Of several, the shortest name wins."""
    names = [name for name, column in label_columns(ds).items() if column.is_numeric and _SUCCESS.fullmatch(name)]
    return min(names, key=len, default=None)


def find_label(ds: Dataset, label: str, option: str) -> tuple[Column, str | None]:
    """Find a label's column, and its reduction: "max", "min", "mean" or None. An error names the `option`."""
    columns, reduction = ds.named_columns(extras=True), None
    if isinstance(label, str) and label not in columns and (match := _REDUCED.fullmatch(label)):
        reduction, label = match[1], match[2].strip()
    known = label_columns(ds)
    # An extra comes first, but `max(reward)` and the like work too.
    if isinstance(label, str) and (label in columns or not matching_names(label, known)):
        known |= {name: columns[name] for name in matching_names(label, columns)}
    column = known[name := find_name(ds, label, known, option, "label")]
    if not _is_scalar(column):
        held = f"shape {shape_text(column.row_shape)}" if column.row_shape else f"type {column.dtype}"
        raise OptionError(f"`{option}` needs one number or text per step, and {name} has {held}.")
    if reduction and not column.is_numeric:
        raise OptionError(f"`{option}` cannot take the {reduction} of {name}, which is text. Give its name alone.")
    return column, reduction


def label_values(ds: Dataset, label: str, option: str = "by") -> Array:
    """Compute each episode's value of a label.

    Args:
        ds: The dataset.
        label: A scalar extra's name, which stands for its value on the episode's last step, or `max(NAME)`,
            `min(NAME)` or `mean(NAME)`, which reduce the episode's steps and skip NaN.
        option: The option that an error names.

    Returns:
        Numbers, flags or `str` objects. Shape (E,).
    """
    column, reduction = find_label(ds, label, option)
    if isinstance(ds, KnownLabels) and ds.n_episodes:
        return ds.known_labels[label]
    if reduction is None:
        values = column.take(ds.offsets[1:] - 1).ravel()
        return values if column.is_numeric else _texts(values)
    steps, starts = column[:].ravel(), ds.offsets[:-1]
    if reduction != "mean":
        return (np.fmax if reduction == "max" else np.fmin).reduceat(steps, starts)
    present = ~np.isnan(steps)
    with np.errstate(invalid="ignore", over="ignore"):
        sums = np.add.reduceat(np.where(present, steps, 0), starts, dtype=np.float64)
        return sums / np.add.reduceat(present, starts, dtype=np.int64)


def plain_values(values: Array) -> list[Any]:
    """Convert a label's values for JSON: float32 keeps its printed digits, NaN is None, and infinity is text."""
    if values.dtype.kind != "f":
        return values.tolist()
    numbers = values.tolist() if values.dtype == np.float64 else map(float, values.astype(str).tolist())
    return [value if math.isfinite(value) else None if math.isnan(value) else str(value) for value in numbers]


def shortened(text: str, letters: int = 60) -> str:
    """Cut the middle out of a long label, such as a prompt, whose start is often the same in all episodes."""
    return text if len(text) <= letters else f"{text[: letters // 3]}…{text[letters // 3 - letters + 1 :]}"


def meets_where(ds: Dataset, where: Any) -> Mask:
    """Tell which episodes meet all conditions of `where`, as `filter_episodes` describes it. Shape (E,)."""
    kept = np.ones(ds.n_episodes, bool)
    for label, condition in as_mapping(where).items():
        values = label_values(ds, label, "where")
        tests = condition if isinstance(condition, dict) else {"in": condition}
        if not tests or tests.keys() - OPERATORS.values():
            raise OptionError(
                f"`where` cannot test {label} by {tests!r}. Use the keys {', '.join(OPERATORS.values())}."
            )
        for key, wanted in tests.items():
            if key not in _BOUNDS:
                kept &= _equals_any(values, wanted if isinstance(wanted, list) else [wanted], label) == (key == "in")
            elif wanted is not None:
                kept &= _within_bound(values, key, wanted, label)
    return kept


def _is_scalar(column: Column) -> bool:
    return math.prod(column.row_shape) == 1 and column.dtype.kind in "biufOUSM"


def _texts(values: Array) -> Array:
    cells = values.astype(str).tolist() if values.dtype.kind == "M" else values.tolist()
    texts = (c.decode(errors="replace") if isinstance(c, bytes) else "" if c is None else str(c) for c in cells)
    return np.fromiter(texts, object, len(values))


def _equals_any(values: Array, wanted: list[Any], label: str) -> Mask:
    """Mark the values that equal any wanted value. Warn about wanted text that no episode has."""
    if any(isinstance(item, list | dict) or callable(item) for item in wanted):
        raise OptionError(f"`where` takes a value, a list of values or a dict of bounds for {label}, not {wanted!r}.")
    if values.dtype.kind != "O":
        numbers = [_number(item, values, label) for item in wanted]
        # Not `np.isin`, which would round large integer ids if one wanted value is a float.
        equal = {number for number in numbers if number == number}
        found = np.fromiter((value in equal for value in values.tolist()), bool, len(values))
        return found | np.isnan(values) if any(number != number for number in numbers) else found
    texts, present = {"" if item is None else str(item) for item in wanted}, dict.fromkeys(values.tolist())
    if present and (absent := texts - present.keys()):  # warn, or a typo in a list of values would go unnoticed
        known = [text[:_SUGGESTED_LETTERS] for text in list(present)[:_SUGGESTED_VALUES]]
        hint = did_you_mean(min(absent)[:_SUGGESTED_LETTERS], known, "Its values include", 8)
        warnings.warn(f"No episode has {label} {min(absent)!r}. {hint}", InspectorWarning, stacklevel=6)
    return np.fromiter((value in texts for value in values.tolist()), bool, len(values))


def _within_bound(values: Array, key: str, bound: Any, label: str) -> Mask:
    if values.dtype.kind == "O":
        raise OptionError(f"`where` cannot set a bound on {label}, which is text. Name the values to keep.")
    if (number := _number(bound, values, label)) != number:
        raise OptionError(f"`where` needs a number as the bound of {label}, not {bound!r}.")
    # As Python's own integers, ids of any size are compared exactly.
    return _BOUNDS[key](values if values.dtype.kind == "f" else values.astype(object), number)


def _number(wanted: Any, values: Array, label: str) -> Any:
    """Convert a wanted value to a Python number, rounded as the label is, so that 0.1 equals a float32 0.1."""
    number = math.nan if wanted is None else wanted
    try:
        if isinstance(wanted, str):
            text = wanted.strip().lower()
            number = _FLAGS[text] if text in _FLAGS else int(text) if text.lstrip("+-").isdigit() else float(text)
        if not isinstance(number, Real):
            raise ValueError(wanted)
        with np.errstate(over="ignore"):
            return values.dtype.type(number).item() if values.dtype.kind == "f" else number
    except (ValueError, OverflowError):
        held = "true or false" if values.dtype.kind == "b" else "a number"
        raise OptionError(f"`where` cannot compare {label}, which is {held}, with {wanted!r}.") from None
