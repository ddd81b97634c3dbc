"""One module per file format, with `write(table, path, manifest)` and `estimate(table)`.

`estimate` returns an Estimate, or raises OptionError if the format cannot hold the table.
"""

from typing import NamedTuple

from inspector.core.errors import OptionError
from inspector.exports.tables.table import Table


class Estimate(NamedTuple):
    size: int  # estimated bytes, without the manifest
    losses: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()


def require_width(table: Table, limit: int, label: str) -> None:
    """Refuse a table that has too many columns once each element of a vector gets its own."""
    if (width := sum(field.width for field in table.fields)) > limit:
        raise OptionError(
            f"As {label} this table would have {width:,} columns, and the limit is {limit:,}. "
            "Set `format` to npz, hdf5 or parquet, which keep each array in one piece."
        )


def lost_dtypes(table: Table, label: str) -> tuple[str, ...]:
    """Report the dtypes that CSV and JSON Lines lose. Only a steps table stores its dtypes, in the manifest."""
    narrow = {f.dtype.name: None for f in table.fields if f.dtype.kind in "iuf" and f.dtype.itemsize < 8}
    note = f"{label} keeps this table's values, but not its dtypes ({', '.join(narrow)}). Parquet keeps both."
    return (note,) if narrow and table.steps_schema is None else ()
