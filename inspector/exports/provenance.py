"""Build an export's manifest. It records the sources, without local directories or the credentials in a URL."""

import json
import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from inspector.containers.described.manifest import FORMAT_VERSION
from inspector.core.dataset import Dataset
from inspector.core.version import __version__

# Matches the directory part of an absolute path or URL inside a sentence.
_FOLDERS = re.compile(r"""(?<![^\s'"(\[=])(?:\w+://|~?/|[A-Za-z]:\\)(?:[^\s'"]*[/\\])?(?=[^\s/\\])""")


def manifest_text(
    ds: Dataset, contents: str, options: Mapping[str, Any], steps_schema: Mapping[str, Any] | None
) -> str:
    """Write the manifest as one line of JSON. `contents` names the table, or the library whose layout the file has."""
    names = {source: _file_name(source) for source in sorted(ds.sources, key=len, reverse=True)}

    def cleaned(value: Any) -> Any:
        if isinstance(value, str):
            for source in names if "/" in value or "\\" in value else ():
                value = value.replace(source, names[source])
            return _FOLDERS.sub("", value)
        if isinstance(value, Mapping):
            return {str(key): cleaned(item) for key, item in value.items()}
        if isinstance(value, np.ndarray | np.generic):
            return cleaned(value.tolist())
        if isinstance(value, list | tuple):
            return [cleaned(item) for item in value]
        if value is None or isinstance(value, int) or (isinstance(value, float) and np.isfinite(value)):
            return value
        return cleaned(getattr(value, "__name__", str(value)))

    manifest = {
        "format_version": FORMAT_VERSION,
        "rl_inspect_version": __version__,
        "contents": contents,
        "options": cleaned(options),
        "sources": [names[source] for source in ds.sources],
        "source_format": ds.metadata.format,
        "load_options": cleaned(ds.metadata.load_options),
        "assumptions": cleaned(ds.assumptions),
        "left_out": {cleaned(name): cleaned(reason) for name, reason in ds.left_out.items()},
        "history": cleaned(ds.history),
        **(steps_schema or {}),
    }
    return json.dumps(manifest, separators=(",", ":"), default=np.generic.item)


def _file_name(source: str) -> str:
    if "://" in source:
        source = re.split("[?#]", source)[0].rpartition("@")[2]
    return PureWindowsPath(source).name or "dataset"  # it splits at either kind of slash
