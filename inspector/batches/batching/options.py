"""Presets are frozen dataclasses of options. This applies keywords to one, and checks their values."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, replace
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from inspector.core.errors import OptionError, require_choice

Options = TypeVar("Options")

SIDES = ("right", "left")
POLARITIES = ("real", "padding")  # what a mask is true on


class Frozen(Mapping[str, Any]):
    """A mapping that cannot be changed and, unlike MappingProxyType, can be pickled."""

    def __init__(self, **items: Any) -> None:
        self._items = items

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


def resolve(presets: Mapping[str, Options], preset: str, overrides: Mapping[str, Any]) -> Options:
    """The preset with single options replaced."""
    require_choice("preset", preset, presets)
    options: Any = presets[preset]
    if not overrides:
        return options
    require_known("option", overrides, [field.name for field in fields(options)])
    if isinstance(overrides.get("names"), Mapping):
        overrides = {**overrides, "names": {**options.names, **overrides["names"]}}
    return replace(options, **overrides)


def require_known(what: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            close = get_close_matches(str(name), known, n=1)
            advice = f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(known) or 'none'}."
            raise OptionError(f"There is no {what} `{name}`. {advice}")


def require_count(option: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"`{option}` must be a whole number of at least {least}, not {value!r}.")


def require_number(option: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise OptionError(f"`{option}` must be a finite number, not {value!r}.")


def require_flags(options: object, *names: str) -> None:
    for name in names:
        if not isinstance(value := getattr(options, name), bool | np.bool_):
            raise OptionError(f"`{name}` must be True or False, not {value!r}.")


def require_dtype(option: str, value: Any, kinds: str = "biuf") -> None:
    try:
        fits = value is not None and np.dtype(value).kind in kinds
    except TypeError:
        fits = False
    if not fits:
        raise OptionError(f"`{option}` cannot be {value!r}. Give a NumPy dtype such as 'float32'.")


def require_names(names: object, roles: Collection[str]) -> None:
    """`names` maps a role to its key in the batch, or to None to leave it out."""
    if not isinstance(names, Mapping) or not all(key is None or isinstance(key, str) for key in names.values()):
        raise OptionError(f"`names` must map roles to batch keys, as in {{'mask': 'valid'}}, not {names!r}.")
    require_known("role", names, roles)
    keys = [key for key in names.values() if key is not None]
    if len(set(keys)) < len(keys):
        raise OptionError(f"`names` gives two roles the key {max(keys, key=keys.count)!r}. Give each its own.")


def require_pad_value(value: object, roles: Collection[str]) -> None:
    """One number for all fields, or a number per role."""
    if isinstance(value, Mapping):
        require_known("padded field", value, roles)
    if not all(isinstance(v, Real | np.bool_) for v in (value.values() if isinstance(value, Mapping) else [value])):
        raise OptionError(f"`value` must be a number, or one per field as in {{'actions': -1}}, not {value!r}.")


def as_bounds(option: str, value: Any) -> tuple[float, float]:
    """(low, high), where None is no bound."""
    try:
        low, high = value
        low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = math.nan
    if isinstance(value, str) or not low <= high:
        raise OptionError(f"`{option}` must be (low, high) with low <= high, not {value!r}. Either may be None.")
    return low, high
