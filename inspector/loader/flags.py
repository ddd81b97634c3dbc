"""The options of `load` as command-line arguments, for the commands that the app and error messages suggest."""

import json
import re
from collections.abc import Mapping
from typing import Any

from inspector.loader.options import OPTIONS

# A comma parts field names, unless it is escaped or inside brackets, as in "position (x,y)".
_BETWEEN_NAMES = re.compile(r"(?<!\\),(?![^(\[]*[)\]])")


def load_flag(option: str) -> str:
    return "--field" if option == "fields" else "--" + option.replace("_", "-")


def load_flags(options: Mapping[str, Any]) -> list[str]:
    """These options as arguments, not yet quoted for a shell."""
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
                arguments += [flag, f"{role}=" + ",".join(name.replace(",", r"\,") for name in _several(names))]
        elif spec.kind == "choices":
            for choice in _several(value) or ["none"]:
                arguments += [flag, choice]
        else:
            arguments += [flag, str(value)]
    return arguments


def split_names(text: str) -> list[str]:
    """The field names after the role in `--field ROLE=NAME,NAME`."""
    return [name.strip().replace(r"\,", ",") for name in _BETWEEN_NAMES.split(text) if name.strip()]


def _several(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())
