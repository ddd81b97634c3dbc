"""The options of `transform`, and how flags, links and the sidebar write them as text.

This module imports nothing heavy, so that `rl-inspect --help` stays quick.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from inspector.core.errors import OptionError

DEFAULTS: dict[str, Any] = {"reward_weights": None, "reward_scale": 1, "reward_shift": 0, "drop": (), "rename": None}
FLAGS = {name: "--" + name.replace("_", "-") for name in DEFAULTS} | {"reward_weights": "--reward-weight"}
REWARD_OPTIONS = frozenset({"reward_weights", "reward_scale", "reward_shift"})


def given_transform(options: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the transform options that change something, in the order in which they apply."""
    return {
        name: options[name] for name, default in DEFAULTS.items() if options.get(name) not in (None, default, [], {})
    }


def option_texts(name: str, value: Any) -> list[str]:
    """Write an option's value as command-line text, with one string for each repetition of its flag."""
    if name == "reward_weights":
        weights = {field: weight if isinstance(weight, list) else [weight] for field, weight in value.items()}
        return [f"{field}={','.join(map(_number_text, own))}" for field, own in weights.items()]
    if name == "rename":
        return [f"{old}={new}" for old, new in value.items()]
    return list(value) if name == "drop" else [_number_text(value)]


def parse_option(name: str, texts: Iterable[str]) -> Any:
    """Parse the strings that `option_texts` writes. Return None if there are none."""
    if not (texts := list(texts)):
        return None
    if name == "reward_weights":
        pairs = _pairs(name, texts, "NAME=X, as in reward_ctrl=0.5")
        weights = {field: [_number(name, part) for part in text.split(",")] for field, text in pairs.items()}
        return {field: own if own[1:] else own[0] for field, own in weights.items()}
    if name == "rename":
        return _pairs(name, texts, "OLD=NEW, as in infos.is_success=success")
    return list(dict.fromkeys(texts)) if name == "drop" else _number(name, texts[-1])


def transform_flags(options: Mapping[str, Any]) -> list[str]:
    """Write these options as command-line arguments, not yet quoted for a shell."""
    given = given_transform(options)
    return [part for name in given for text in option_texts(name, given[name]) for part in (FLAGS[name], text)]


def _pairs(name: str, texts: list[str], form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        left, _, right = (part.strip() for part in text.rpartition("="))
        if not (left and right):
            raise OptionError(f"`{name}` takes {form}, not {text!r}.")
        if pairs.setdefault(left, right) != right:
            raise OptionError(f"`{name}` names {left} twice. Keep one.")
    return pairs


def _number(name: str, text: str) -> float:
    try:
        number = float(text.replace("−", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise OptionError(f"`{name}` takes a number, such as 0.5, not {text!r}.")
    return number


def _number_text(number: float) -> str:
    return str(number).removesuffix(".0")
