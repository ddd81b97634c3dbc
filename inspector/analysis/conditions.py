"""Conditions on labels as people type them, such as `task=lift` and `max(force)>=10`. Text is parsed, never evaluated.

This module imports nothing heavy, so that `rl-inspect --help` stays quick.
"""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from inspector.core.errors import OptionError

# Each operator, and its key in a condition that is written as a dict.
OPERATORS = {"=": "in", "!=": "not", ">=": "min", "<=": "max", ">": "above", "<": "below"}
_CONDITION = re.compile(r"\s*([^=<>]+?)(\s*)(==|!=|>=|<=|=|>|<)(.*)", re.DOTALL)


def as_mapping(where: Any) -> dict[str, Any]:
    """Convert `where` to {label: condition}. It may be a mapping, a text such as `task=lift`, or a list of texts."""
    if isinstance(where, Mapping):
        return {name: _plain(condition) for name, condition in where.items()}
    texts = [where] if isinstance(where, str) else where
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise OptionError(f"`where` takes a dict such as {{'success': True, 'task': 'lift'}}, not {where!r}.")
    tests: dict[str, dict[str, Any]] = {}
    for name, key, value in map(_parse, texts):
        own = tests.setdefault(name, {})
        if key in ("in", "not"):
            own.setdefault(key, []).append(value)
        elif own.setdefault(key, value) != value:
            raise OptionError(f"`where` sets the same bound of {name} twice, to {own[key]} and {value}. Keep one.")
    return {name: _shortest(own) for name, own in tests.items()}


def equality_text(name: str, value: Any) -> str:
    """Write the condition that a label has this value, so that it is parsed back exactly."""
    return f"{name}{'==' if str(value).startswith('=') else '='}{value}"


def _parse(text: str) -> tuple[str, str, Any]:
    """Split a condition into its label, its key in OPERATORS and its value."""
    if (match := _CONDITION.fullmatch(text)) is None:
        raise OptionError(
            f"`where` cannot read {text!r}. Write a label, one of {' '.join(OPERATORS)} and a value, as in task=lift "
            "or max(force)>=10. In a shell, put quotes around a condition with < or >."
        )
    name, space, operator, value = match.groups()
    # A prompt may begin or end with a space, so only `task = lift` is stripped.
    return name, OPERATORS[operator.replace("==", "=")], _typed(value.strip() if space else value)


def _typed(text: str) -> Any:
    """Convert text to a bool or a number only if it prints back the same, so that a label such as 007 stays text."""
    if text in ("True", "False"):
        return text == "True"
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if str(value := kind(text)) == text and math.isfinite(value):
                return value
    return text


def _shortest(tests: dict[str, Any]) -> Any:
    """Simplify one label's tests: a list of one value becomes the value, and {"in": x} becomes x."""
    tests = {key: value[0] if isinstance(value, list) and not value[1:] else value for key, value in tests.items()}
    return tests["in"] if tests.keys() == {"in"} else tests


def _plain(value: Any) -> Any:
    """Replace arrays, NumPy scalars and other collections by lists and Python's own scalars."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
