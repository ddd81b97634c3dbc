"""The manifest: the JSON that describes an export. Every later release must read it. See docs/exports.md."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.core.errors import ReadError

MANIFEST = "rl_inspect"  # its name as a column, key, sheet or attribute
FORMAT_VERSION = 1
CLOSING_ROWS = "rl_inspect_closing_rows"  # in a d3rlpy export, marks episodes that end with an added row

# A spreadsheet runs a CSV cell that starts like this as a formula, so the writer puts an apostrophe in front.
# A cell that starts with an apostrophe gets another, so the reader can always remove the first.
FORMULA_START = r"^([=+\-@\t\r\n']|\s+[=+\-@])"
TEXT = np.dtype(object)


@dataclass(frozen=True)
class TableField:
    """One column of a table."""

    name: str
    dtype: np.dtype[Any]  # a number type, or TEXT
    shape: tuple[int, ...] = ()  # of one cell
    # For a sparse column, the name of its marker: the column that is true or non-empty on the rows that have a value.
    # The other rows have empty cells in row formats such as CSV, and are skipped in array formats such as npz.
    only_where: str | None = None

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def is_text(self) -> bool:
        return self.dtype == TEXT

    def split_names(self) -> list[str]:
        """Name each element of a cell: `observation_0` for a vector, `observation_0_1` for a matrix."""
        return ["_".join([self.name, *map(str, index)]) for index in np.ndindex(self.shape)]

    def described(self) -> dict[str, Any]:
        dtype = "text" if self.is_text else self.dtype.name
        return {"name": self.name, "dtype": dtype, "shape": list(self.shape), "only_where": self.only_where}


def parse_manifest(text: object) -> dict[str, Any] | None:
    """Parse a manifest from JSON text. Return None if the value is not a manifest."""
    try:
        manifest = json.loads(text) if isinstance(text, str | bytes) else None
    except (ValueError, RecursionError):
        return None
    return manifest if isinstance(manifest, dict) and isinstance(manifest.get("format_version"), int) else None


def parse_schema(text: object, name: str) -> tuple[dict[str, Any], list[TableField]] | None:
    """Parse the manifest of the file `name`, and its fields. Return None unless the file is a steps table."""
    if (manifest := parse_manifest(text)) is None:
        return None
    require_known_version(manifest, name)
    return (manifest, fields_of(manifest)) if "columns" in manifest else None


def require_known_version(manifest: Mapping[str, Any], name: str) -> None:
    if manifest["format_version"] > FORMAT_VERSION:
        raise ReadError(
            f"{name} was exported in format version {manifest['format_version']}, and this release reads up to "
            f"version {FORMAT_VERSION}. Get a newer rl-inspect from where you got this one, and install that."
        )


def fields_of(manifest: Mapping[str, Any]) -> list[TableField]:
    """List the manifest's columns. Raise KeyError, TypeError or ValueError if the manifest is damaged."""
    fields = []
    for column in manifest["columns"]:
        dtype = TEXT if column["dtype"] == "text" else np.dtype(column["dtype"])
        shape = tuple(int(size) for size in column["shape"])
        if dtype.kind not in "biufO" or min(shape, default=0) < 0:
            raise ValueError(f"{column['name']} has an impossible type")
        fields.append(TableField(str(column["name"]), dtype, shape, column["only_where"]))
    if not {field.only_where for field in fields} <= {None, *(field.name for field in fields)}:
        raise ValueError("a column depends on one that does not exist")
    return fields
