"""The Python and the command that give what the app shows."""

import json
import math
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from inspector.analysis.selection_options import selection_flags
from inspector.checks.selecting import selection_python
from inspector.loader.flags import load_flags
from inspector.ui.session.data import Data
from inspector.ui.session.sources import confined, short_name
from inspector.ui.settings import MEMORY, SAMPLE, SAMPLE_FOLDER, SETTINGS, UPLOAD


def snippet(data: Data, python: str = "", command: Sequence[str] | None = None) -> None:
    line = None if command is None else command_line(data, command)
    with st.expander("Same in Python" + (" and on the command line" if line else ""), icon=":material/code:"):
        st.code("\n".join(["import inspector", "", python_lines(data), python]).strip(), "python", wrap_lines=True)
        if line:
            st.code(line, "bash", wrap_lines=True)
        if any(source.startswith(UPLOAD) for source in data.view.sources):
            st.caption("Run it beside what you uploaded. Files uploaded together count as one folder.")


def python_lines(data: Data, name: str = "ds") -> str:
    view = data.view
    sources = ["source" if source.startswith(MEMORY) else repr(_location(source)) for source in view.sources]
    named = sources[0] if len(sources) == 1 else f"[{', '.join(sources)}]"
    note = "  # the object given to inspector.show" if "source" in sources else ""
    lines = [f"{name} = inspector.load({named}{keywords(view.options)}){note}"]
    lines += [f"{name} = inspector.repair({name}, {check_id!r})" for check_id in view.repairs]
    if selecting := selection_python(view.selection):
        lines += selecting if name == "ds" else [f"ds = {name}", *selecting, f"{name} = ds"]
    return "\n".join(lines)


def command_line(data: Data, command: Sequence[str]) -> str | None:
    """`command` is the subcommand and its own flags. None for data in memory, which no command can reach."""
    arguments = source_arguments(data)
    return None if arguments is None else shlex.join(["rl-inspect", command[0], *arguments, *command[1:]])


def source_arguments(data: Data) -> list[str] | None:
    """The sources, and the flags of their options, repairs and selection. Not yet quoted for a shell."""
    view = data.view
    if any(source.startswith(MEMORY) for source in view.sources):
        return None
    paths = [f"./{path}" if path.startswith("-") else path for path in map(_location, view.sources)]
    repairs = [part for check_id in view.repairs for part in ("--repair", check_id)]
    return [*paths, *load_flags(view.options), *repairs, *selection_flags(view.selection)]


def keywords(options: Mapping[str, Any]) -> str:
    """As the rest of a Python call."""
    return "".join(f", {name}={_literal(value)}" for name, value in options.items())


def flags(options: Mapping[str, Any]) -> list[str] | None:
    """As arguments of `convert`, or None if it has no way to say them."""
    arguments = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if value is None or (name == "value" and isinstance(value, dict)):
            return None
        if isinstance(value, bool):
            arguments.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, tuple):
            arguments += [f"--{flag}", *(str(part).lower() for part in value)]
        else:
            arguments += [f"--{flag}", json.dumps(value) if isinstance(value, dict) else str(value)]
    return arguments


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_literal, value))
        return f"({items})" if isinstance(value, tuple) and len(value) > 1 else f"[{items}]"
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)


def _location(source: str) -> str:
    if source.startswith(SAMPLE):
        path = SAMPLE_FOLDER / short_name(source)
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    if source.startswith(UPLOAD):
        return short_name(source)
    if confined() and SETTINGS.root is not None and source not in SETTINGS.sources:
        return str(SETTINGS.root / source)
    return str(Path(source).expanduser()) if source.startswith("~/") else source
