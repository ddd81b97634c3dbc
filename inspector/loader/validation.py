"""Check the keyword arguments of `load`, and convert them to Options."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from inspector.core.display import did_you_mean
from inspector.core.errors import OptionError, require_choice
from inspector.loader.options import OPTIONS, Options, OptionSpec


def checked_options(given: Mapping[str, Any]) -> Options:
    specs = {spec.name: spec for spec in OPTIONS}
    for name in given:
        if name not in specs:
            raise OptionError(f"There is no load option {name!r}. {did_you_mean(name, specs, 'The options are')}")
    values = {name: _CHECKS[specs[name].kind](specs[name], value) for name, value in given.items() if value is not None}
    return Options(**values)


def _text(spec: OptionSpec, value: Any) -> str:
    if spec.name == "key" and _is_integer(value):  # a position in a list
        return str(value)
    if not isinstance(value, str) or not value:
        raise OptionError(f"`{spec.name}` cannot be {value!r}. Give it as text.")
    return value


def _integer(spec: OptionSpec, value: Any) -> int:
    whole = _is_integer(value) or (isinstance(value, float) and value.is_integer())
    if not whole or not spec.minimum <= value < 2**63:
        raise OptionError(f"`{spec.name}` cannot be {value!r}. Give a whole number of {spec.minimum} or more.")
    return int(value)


def _flag(spec: OptionSpec, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"`{spec.name}` cannot be {value!r}. Give True or False.")
    return bool(value)


def _choice(spec: OptionSpec, value: Any) -> str:
    if spec.name == "axes" and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    if isinstance(value, str):
        value = value.replace(" ", "").lower()
    require_choice(spec.name, value, spec.choices)
    return value


def _choices(spec: OptionSpec, value: Any) -> tuple[str, ...]:
    values = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return tuple(dict.fromkeys(_choice(spec, item) for item in values))


def _fields(spec: OptionSpec, value: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(value, Mapping):
        raise OptionError(f"`fields` cannot be {value!r}. Give a dict such as {{'reward': 'r'}}.")
    fields = {}
    for role, given in value.items():
        if role not in spec.choices:
            hint = did_you_mean(str(role), spec.choices, "The roles are")
            raise OptionError(f"`fields` has no role {role!r}. It maps each role to a name in the source. {hint}")
        names = given if isinstance(given, list | tuple) else [] if given is None else [given]
        if not all(isinstance(name, str) or _is_integer(name) for name in names):
            raise OptionError(f"`fields` cannot map {role} to {given!r}. Give a name, or a list of names.")
        fields[role] = tuple(dict.fromkeys(str(name) for name in names if name != ""))
    return fields


def _range(spec: OptionSpec, value: Any) -> tuple[Any, Any]:
    problem = OptionError(f"`{spec.name}` cannot be {value!r}. Give (low, high), with low below high.")
    if isinstance(value, str):
        raise problem
    try:
        low, high = (np.asarray(bound, np.float64) for bound in value)
        ordered = np.all(low <= high) and np.any(low < high)
    except (TypeError, ValueError) as error:
        raise problem from error
    if not ordered:
        raise problem
    return low.tolist(), high.tolist()


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


_CHECKS: dict[str, Callable[[OptionSpec, Any], Any]] = {
    "text": _text,
    "integer": _integer,
    "flag": _flag,
    "choice": _choice,
    "choices": _choices,
    "fields": _fields,
    "range": _range,
}
