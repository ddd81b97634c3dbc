"""Applies keywords to a preset, and checks their values."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import partial
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from inspector.batches.presets import EDGES, LAYOUTS, NARROW, PRESET_ONLY, SIDES, Options
from inspector.core.errors import OptionError, require_choice

AnyOptions = TypeVar("AnyOptions", bound=Options)

_PER_ROLE = ("names", "offsets", "edge", "dtype", "value")


def resolve(presets: Mapping[str, AnyOptions], preset: str, keywords: Mapping[str, Any]) -> AnyOptions:
    """Replace single options of the preset. A keyword that is given per role keeps the other roles' values."""
    require_choice("preset", preset, presets)
    options: Any = presets[preset]
    defaults = {field.name: field.default for field in fields(options) if field.name not in PRESET_ONLY}
    require_known("option", keywords, defaults)
    changes = dict(keywords)
    if isinstance(changes.get("extras"), str):
        changes["extras"] = [changes["extras"]]
    for name, value in changes.items():
        if isinstance(defaults[name], bool):
            _require_flag(name, value)
        elif name in _CHECKS and not (value is None and defaults[name] is None):
            _CHECKS[name](name, value)
    roles = [*options.ROLES, *changes.get("extras", ())]
    for name in _PER_ROLE:
        if isinstance(given := changes.get(name), Mapping):
            require_known(f"field for `{name}` called", given, roles)
            own = getattr(options, name) if name != "value" else {}
            if not isinstance(own, Mapping):
                own = dict.fromkeys(options.DATA if name == "dtype" else roles, own)
            changes[name] = {**own, **given}
    keys = [key for key in changes.get("names", {}).values() if key is not None]
    if len(set(keys)) < len(keys):
        raise OptionError(f"`names` gives two roles the key {max(keys, key=keys.count)!r}. Give each its own.")
    return replace(options, **changes)


def require_known(what: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            close = get_close_matches(str(name), known, n=1)
            advice = f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(known) or 'none'}."
            raise OptionError(f"There is no {what} `{name}`. {advice}")


def require_count(option: str, value: object, least: int = 1) -> None:
    if not _is_whole(value) or int(value) < least:  # type: ignore[call-overload]
        raise OptionError(f"`{option}` must be a whole number of at least {least}, not {value!r}.")


def as_bounds(option: str, value: Any) -> tuple[float, float]:
    """Read (low, high), where None is no bound."""
    try:
        low, high = value
        low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = math.nan
    if isinstance(value, str) or not low <= high:
        raise OptionError(f"`{option}` must be (low, high) with low <= high, not {value!r}. Either may be None.")
    return low, high


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str) and np.ndim(value) == 1


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_dtype(value: Any, kinds: str = "biuf") -> bool:
    try:
        return value is not None and np.dtype(value).kind in kinds
    except TypeError:
        return False


def _are_offsets(value: Any) -> bool:
    is_ascending = _is_list(value) and len(value) and all(map(_is_whole, value))
    return _is_whole(value) or bool(is_ascending and all(a < b for a, b in pairwise(value)))


def _must_be(description: str, test: Callable[[Any], Any]) -> Callable[[str, Any], None]:
    def require(option: str, value: Any) -> None:
        try:
            fits = test(value)
        except (TypeError, ValueError):
            fits = False
        if not fits:
            raise OptionError(f"`{option}` must be {description}, not {value!r}.")

    return require


def _each(value: Any, test: Callable[[Any], Any]) -> bool:
    return isinstance(value, Mapping) and all(map(test, value.values()))


_require_flag = _must_be("True or False", lambda value: isinstance(value, bool | np.bool_))
_FROM_ZERO = ("skip_first", "skip_last", "pad_before", "pad_after", "first_timestep", "max_timestep")
# Flags need no entry. Scalers and token spaces are checked against the data that they are for.
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    **dict.fromkeys(("context", "length", "boundary", "precision"), require_count),
    **dict.fromkeys(_FROM_ZERO, partial(require_count, least=0)),
    **dict.fromkeys(("mask_dtype", "timestep_dtype", "terminal_dtype"), _must_be("a dtype such as 'int64'", _is_dtype)),
    "vocab_size": partial(require_count, least=2),
    "side": partial(require_choice, choices=SIDES),
    "layout": partial(require_choice, choices=LAYOUTS),
    "mask_true": partial(require_choice, choices=("real", "padding")),
    "pack": partial(require_choice, choices=("cut", "split")),
    "reward_range": as_bounds,
    "target_return": _must_be("a finite number", _is_finite),
    "return_scale": _must_be("a finite number above 0", lambda v: _is_finite(v) and v > 0),
    "top_step_fraction": _must_be("above 0 and at most 1", lambda v: _is_finite(v) and 0 < v <= 1),
    "features": _must_be("a function of one observation", callable),
    "extras": _must_be("a list of the names of extras", lambda v: _is_list(v) and all(isinstance(n, str) for n in v)),
    "stride": _must_be(
        "'context' or a whole number of at least 1", lambda v: v == "context" or (_is_whole(v) and v > 0)
    ),
    "anchor": _must_be(
        "'first', 'last' or a position from 0", lambda v: v in ("first", "last") or (_is_whole(v) and v >= 0)
    ),
    "step_range": _must_be(
        "(start, stop), two whole numbers with 0 <= start < stop",
        lambda v: _is_list(v) and len(v) == 2 and all(map(_is_whole, v)) and 0 <= v[0] < v[1],
    ),
    "offsets": _must_be(
        "one whole number or a rising list of them per field, as in {'observations': [-1, 0]}",
        lambda v: _each(v, _are_offsets),
    ),
    "edge": _must_be(
        f"one of {', '.join(EDGES)}, or one per field, where timesteps may also be 'count'",
        lambda v: v in EDGES or all(e in EDGES or (role, e) == ("timesteps", "count") for role, e in dict(v).items()),
    ),
    "dtype": _must_be(
        f"None, {NARROW!r}, a float dtype such as 'float32', or any dtype per field",
        lambda v: str(v) == NARROW or _each(v, lambda one: one is None or _is_dtype(one)) or _is_dtype(v, "f"),
    ),
    "value": _must_be(
        "a number, or one per field as in {'actions': -1}",
        lambda v: isinstance(v, Real | np.bool_) or _each(v, lambda one: isinstance(one, Real | np.bool_)),
    ),
    "names": _must_be(
        "a map from roles to batch keys, as in {'mask': 'valid'}",
        lambda v: _each(v, lambda key: key is None or isinstance(key, str)),
    ),
}
