"""One module per file format, with `write(table, path, manifest)` and `estimate(table)`.

`estimate` returns an Estimate, or raises OptionError if the format cannot hold the table.
"""

from typing import NamedTuple

from inspector.exports.tables.table import Table


class Estimate(NamedTuple):
    size: int  # estimated bytes, without the manifest
    losses: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()


def lost_dtypes(table: Table, label: str) -> tuple[str, ...]:
    """Report the dtypes that CSV and JSON Lines lose. Only a steps table stores its dtypes, in the manifest."""
    narrow = {f.dtype.name: None for f in table.fields if f.dtype.kind in "iuf" and f.dtype.itemsize < 8}
    note = f"{label} keeps this table's values, but not its dtypes ({', '.join(narrow)}). Parquet keeps both."
    return (note,) if narrow and table.steps_schema is None else ()
