"""The options of `load` as command-line arguments, for the commands that the app and error messages suggest."""

import json
import re
from collections.abc import Mapping
from typing import Any

from inspector.loader.options import OPTIONS

# A comma separates field names, unless it is escaped or inside brackets, as in "position (x,y)".
_BETWEEN_NAMES = re.compile(r"(?<!\\),(?![^(\[]*[)\]])")


def load_flag(option: str) -> str:
    return "--field" if option == "fields" else "--" + option.replace("_", "-")


def load_flags(options: Mapping[str, Any]) -> list[str]:
    """Turn load options into command-line arguments, not yet quoted for a shell."""
    arguments = []
    for spec in OPTIONS:
        flag, value = load_flag(spec.name), options.get(spec.name)
        if value is None:
            continue
        if spec.kind == "flag":
            arguments.append(flag if value else f"--no-{flag[2:]}")
        elif spec.kind == "range":
            arguments += [flag, *(json.dumps(bound, separators=(",", ":")) for bound in value)]
        elif spec.kind == "fields":
            for role, names in value.items():
                arguments += [flag, f"{role}=" + ",".join(name.replace(",", r"\,") for name in _as_list(names))]
        elif spec.kind == "choices":
            for choice in _as_list(value) or ["none"]:
                arguments += [flag, choice]
        else:
            arguments += [flag, str(value)]
    return arguments


def split_names(text: str) -> list[str]:
    """Split the `NAME,NAME` of `--field ROLE=NAME,NAME` into field names."""
    return [name.strip().replace(r"\,", ",") for name in _BETWEEN_NAMES.split(text) if name.strip()]


def _as_list(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())
