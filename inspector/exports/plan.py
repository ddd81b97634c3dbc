"""Plan an export: find its size, losses and errors before anything is written."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from inspector.core.column import Column
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.errors import OptionError, require_choice
from inspector.core.nested import leaves
from inspector.exports.catalog import FORMATS, TABLES
from inspector.exports.in_memory import build_table, require_known, table_notes
from inspector.exports.libraries import LibraryExport
from inspector.exports.notes import Notes, source_notes
from inspector.exports.provenance import manifest_text
from inspector.exports.read_back import verify_steps
from inspector.exports.tables.table import Table


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    format: str
    sources: tuple[str, ...]
    table: Table | None  # None for a library's own layout
    arrays: Mapping[str, Column]  # the per-step arrays of a library's layout, under the library's names
    n_rows: int
    size: int  # estimated bytes
    notes: Notes
    write: Callable[[Path], None]
    verify: Callable[[Path], None] | None  # None unless the export holds whole episodes

    @property
    def verifiable(self) -> bool:
        return self.verify is not None


def plan_export(ds: Dataset, format: str, table: str = "steps", **options: Any) -> Plan:
    """Plan an export without writing it. If the export is impossible, raise an error that names an alternative."""
    require_dataset(ds)
    require_choice("format", format, FORMATS)
    require_choice("table", table, TABLES)
    if ds.n_episodes == 0:
        raise OptionError("There is no episode to export. Widen the selection.")
    with valid_text():
        if not FORMATS[format].library:
            return plan_table(ds, format, table, options, build_table(ds, table, options))
        if table != "steps":
            raise OptionError(
                f"The {format} format holds whole episodes in a layout of its own, so it cannot hold the {table} "
                "table. Leave out `table`, or set `format` to parquet."
            )
        return _plan_library(ds, format, options)


@contextmanager
def valid_text() -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        raise OptionError(
            f"The text {error.object[:60]!r} is not valid Unicode, so it cannot be exported. Fix it in the source."
        ) from error


def plan_table(ds: Dataset, format: str, name: str, options: dict[str, Any], table: Table) -> Plan:
    writer = import_module(f"inspector.exports.writers.{format}")
    estimate, manifest = writer.estimate(table), manifest_text(ds, name, options, table.steps_schema)
    return Plan(
        format=format,
        sources=ds.source_paths,
        table=table,
        arrays={},
        n_rows=table.n_rows,
        size=estimate.size + len(manifest),
        notes=table_notes(ds, table) + Notes(estimate.losses, (), estimate.assumptions),
        write=lambda path: writer.write(table, path, manifest),
        verify=None if table.steps_schema is None else partial(verify_steps, ds, table),
    )


def _plan_library(ds: Dataset, format: str, options: dict[str, Any]) -> Plan:
    require_known(options, FORMATS[format].options, f"The {format} format")
    prepared: LibraryExport = import_module(f"{__package__}.libraries.{format.replace('-', '_')}").prepare(
        ds, **options
    )
    manifest = manifest_text(ds, format, options, None)
    return Plan(
        format=format,
        sources=ds.source_paths,
        table=None,
        arrays=dict(leaves(prepared.columns)),
        n_rows=prepared.adapted.ds.n_steps,
        size=prepared.size,
        notes=source_notes(ds) + prepared.adapted.notes,
        write=lambda path: prepared.write(path, manifest),
        verify=prepared.verify,
    )
