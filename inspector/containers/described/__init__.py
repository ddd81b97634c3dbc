"""Readers for tables that we exported, whose manifest gives the dtype and shape of each column.

The general readers have to guess: they would take the text "007" for a number, and float32 for float64.
"""

import re
from importlib import import_module

from inspector.containers.files import File, wrap_errors
from inspector.containers.tree import Tree

_FIRST_BYTES = {
    "parquet": rb"PAR1",
    "xlsx": rb"PK\x03\x04",
    "csv": rb'"?episode"?,"?step"?,',
    "jsonl": rb'\{"episode": ?\d+, ?"step":',
}


def read_described(file: File) -> Tree | None:
    """Read an exported table, with the manifest in its `attrs`. Return None if no manifest matches the columns."""
    head = file.head(64)
    for kind, start in _FIRST_BYTES.items():
        if re.match(start, head):
            with wrap_errors(file, "an export"):
                return import_module(f"{__name__}.{kind}").read(file)
    return None
