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
from inspector.analysis.transform_options import transform_flags
from inspector.checks.selection import selection_python
from inspector.loader.flags import load_flags
from inspector.ui.session.data import Data
from inspector.ui.session.sources import confined, short_name
from inspector.ui.session.state import session
from inspector.ui.settings import MEMORY, SAMPLE, SAMPLE_FOLDER, SETTINGS, UPLOAD


def snippet(data: Data, python: str = "", command: Sequence[str] | None = None, other: Data | None = None) -> None:
    """Show the code that gives a page's result.

    Args:
        data: What the page shows. The Python loads it as `ds`.
        python: The lines that follow.
        command: The subcommand and its own flags, if a command gives the same.
        other: A second dataset, which the Python loads as `other` and the command names after the first.
    """
    line = None if command is None else command_line(data, command, other)
    loading = [python_lines(data), *([python_lines(other, "other")] if other else [])]
    with st.expander("Same in Python" + (" and on the command line" if line else ""), icon=":material/code:"):
        st.code("\n".join(["import inspector", "", *loading, python]).strip(), "python", wrap_lines=True)
        if line:
            st.code(line, "bash", wrap_lines=True)
        sources = (*data.view.sources, *(other.view.sources if other else ()))
        if uploads := list(filter(None, map(session().uploads.find, sources))):
            renamed = any(upload.prefix for upload in uploads)
            hint = " Two uploads share a name: where the later one has a number before it, put in its path."
            st.caption("Run it beside what you uploaded." + (hint if renamed else ""))


def python_lines(data: Data, name: str = "ds") -> str:
    """Write the Python that loads, repairs, transforms and selects this data into the variable `name`."""
    view = data.view
    sources = ["source" if path.startswith(MEMORY) else repr(path) for path in _paths(data)]
    named = sources[0] if len(sources) == 1 else f"[{', '.join(sources)}]"
    note = "  # the object given to inspector.show" if "source" in sources else ""
    lines = []
    for folder, files in _gathered(data).items():
        lines += ["import os, shutil", f"os.makedirs({folder!r}, exist_ok=True)  # these files are read as one folder"]
        lines += [f"for file in {files!r}:", f"    shutil.copy(file, {folder!r})"]
    lines += [f"{name} = inspector.load({named}{keywords(view.options)}){note}"]
    lines += [f"{name} = inspector.repair({name}, {check_id!r})" for check_id in view.repairs]
    if view.transform:
        lines.append(f"{name} = inspector.transform({name}{keywords(view.transform)})")
    if selecting := selection_python(view.selection):
        lines += selecting if name == "ds" else [f"ds = {name}", *selecting, f"{name} = ds"]
    return "\n".join(lines)


def command_line(data: Data, command: Sequence[str], other: Data | None = None) -> str | None:
    """Write the shell line for a subcommand and its own flags. None for data in memory, which no command can reach."""
    datasets = [data, other] if other else [data]
    if any(source_arguments(one) is None for one in datasets):
        return None
    steps = []
    for folder, files in (item for one in datasets for item in _gathered(one).items()):
        steps += [["mkdir", "-p", folder], ["cp", *map(_unlike_a_flag, files), folder]]
    second = map(_unlike_a_flag, _paths(other) if other else ())
    steps.append(["rl-inspect", command[0], *(source_arguments(data) or ()), *second, *command[1:]])
    return " && ".join(map(shlex.join, steps))


def source_arguments(data: Data) -> list[str] | None:
    """List the sources, and the flags that load, repair, transform and select. Not yet quoted for a shell."""
    view = data.view
    if any(source.startswith(MEMORY) for source in view.sources):
        return None
    paths = map(_unlike_a_flag, _paths(data))
    repairs = [part for check_id in view.repairs for part in ("--repair", check_id)]
    changes = [*repairs, *transform_flags(view.transform), *selection_flags(view.selection)]
    return [*paths, *load_flags(view.options), *changes]


def keywords(options: Mapping[str, Any]) -> str:
    """Write options as the rest of a Python call."""
    return "".join(f", {name}={_literal(value)}" for name, value in options.items())


def flags(options: Mapping[str, Any]) -> list[str] | None:
    """Write options as arguments of `convert`, or return None if it has no way to say them."""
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


def _unlike_a_flag(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _paths(data: Data) -> list[str]:
    """List what `load` was given, with uploads as they are named on the user's own disk."""
    paths, gathered = [], _gathered(data)
    for source in data.view.sources:
        if _folder_for(source) in gathered:
            paths.append(_folder_for(source))
        else:
            paths += upload.shown_names if (upload := session().uploads.find(source)) else [_location(source)]
    return paths


def _gathered(data: Data) -> dict[str, list[str]]:
    """Find files that were uploaded together and read as one folder, by the new folder that they must be put in."""
    uploads = {source: session().uploads.find(source) for source in data.view.sources}
    return {
        _folder_for(source): upload.shown_names
        for source, upload in uploads.items()
        if upload and str(upload.folder) in data.ds.source_paths
    }


def _folder_for(upload: str) -> str:
    return "upload-" + upload.removeprefix(UPLOAD)


def _location(source: str) -> str:
    if source.startswith(SAMPLE):
        path = SAMPLE_FOLDER / short_name(source)
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    if confined() and SETTINGS.root is not None and source not in SETTINGS.sources:
        return str(SETTINGS.root / source)
    return str(Path(source).expanduser()) if source.startswith("~/") else source
