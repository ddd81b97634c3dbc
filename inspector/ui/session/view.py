"""What the sidebar holds, and how a URL writes it."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from inspector.analysis.selection_options import SELECTION_OPTIONS, SelectionOption, given_options
from inspector.analysis.transform_options import DEFAULTS, given_transform, option_texts, parse_option

Params: TypeAlias = dict[str, list[str]]

_LOAD, _TRANSFORM, _SELECT = "load.", "transform.", "select."
_SELECTION = {option.name: option for option in SELECTION_OPTIONS}


@dataclass(frozen=True)
class View:
    """Load `sources` with `options`, apply the `repairs` in order and the `transform`, and keep the `selection`."""

    sources: tuple[str, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    repairs: tuple[str, ...] = ()
    selection: Mapping[str, Any] = field(default_factory=dict)
    transform: Mapping[str, Any] = field(default_factory=dict)

    def params(self) -> Params:
        params = {"source": list(self.sources)}
        params |= {_LOAD + name: [_written(value)] for name, value in self.options.items()}
        params["repair"] = list(self.repairs)
        params |= {_TRANSFORM + name: option_texts(name, value) for name, value in self.transform.items()}
        for name, value in self.selection.items():
            values = value if isinstance(value, list) else [value]
            params[_SELECT + name] = [item if isinstance(item, str) else json.dumps(item) for item in values]
        return {name: values for name, values in params.items() if values}


def is_view_param(name: str) -> bool:
    return name in ("source", "repair") or name.startswith((_LOAD, _TRANSFORM, _SELECT))


def read_view(params: Params, default: View) -> tuple[View, list[str]]:
    """Read the view that a URL's parameters describe. Also returns the parameters that make no sense."""
    sources = tuple(source for source in params.get("source", ()) if source)
    options, transform, selection, ignored = {} if sources else dict(default.options), {}, {}, []
    for name, values in params.items():
        key = name.partition(".")[2]
        try:
            if name.startswith(_LOAD):
                options[key] = _read(values[-1])
            elif name.startswith(_TRANSFORM):
                if key not in DEFAULTS:
                    raise KeyError(key)
                transform[key] = parse_option(key, values)
            elif name.startswith(_SELECT):
                typed = [typed_value(_SELECTION[key], value) for value in values]
                selection[key] = typed if _SELECTION[key].many else typed[-1]
        except (KeyError, ValueError):
            ignored.append(f"{name}={values[-1]}")
    repairs = tuple(dict.fromkeys(params.get("repair", ())))
    view = View(sources or default.sources, options, repairs, given_options(selection), given_transform(transform))
    return view, ignored


def typed_value(option: SelectionOption, text: str) -> Any:
    """Parse a selection option as it was typed. Raises ValueError for text that it cannot take."""
    if option.name.endswith("_fraction") and text.endswith("%"):
        text = f"{text.removesuffix('%').strip()}e-2"  # 7 / 100 in floats is not quite 0.07
    value = bool(("false", "true").index(text.lower())) if option.kind is bool else option.kind(text)
    if (option.choices and value not in option.choices) or (option.kind is float and not math.isfinite(value)):
        raise ValueError(text)
    return value


def _written(value: Any) -> str:
    """Write JSON, but plain text wherever that reads back the same."""
    if isinstance(value, str) and _read(value) == value:
        return value
    return json.dumps(value, ensure_ascii=False, default=lambda array: array.tolist())


def _read(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
