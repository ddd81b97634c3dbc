"""Write a dataset to a file, and prove that it reads back."""

import io
import shutil
import zipfile
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from inspector.containers.limits import size_text
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.errors import OptionError
from inspector.exports.catalog import FORMATS, format_of
from inspector.exports.destination import WriteError, check_destination, files_of, staged
from inspector.exports.planning import Plan, plan_export, valid_text

_ESTIMATE_ERROR = 2  # an export is refused for lack of space only if even this many times less would not fit


@dataclass(frozen=True)
class Exported:
    """What `export` wrote. The three tuples hold a sentence for each note."""

    size: int  # bytes
    verified: bool  # whether the file was read back and compared with the data
    losses: tuple[str, ...]  # what the source has, and the file or its trainer does not
    assumptions: tuple[str, ...]  # what was guessed, filled in or stored in an unusual way
    warnings: tuple[str, ...]  # what is stored, but would mislead a trainer


def export(
    ds: Dataset,
    path: str | PathLike[str],
    format: str | None = None,
    table: str = "steps",
    overwrite: bool = False,
    verify: bool = True,
    **options: Any,
) -> Exported:
    """Write a dataset as a table, or in a library's own format. The file appears whole or not at all.

    Each loss, warning and assumption is raised as an InspectorWarning before writing starts.

    Args:
        ds: The dataset.
        path: The file to write, or the folder for Minari.
        format: A kind of file such as "parquet", or a library such as "d3rlpy". By default the suffix of `path`.
        table: What a row is, such as "steps", "episodes" or "windows". A library's format takes no table.
        overwrite: Whether to replace an existing file. A source of `ds` is never replaced.
        verify: Whether to read a steps table or a library's format back and compare it with `ds`.
        **options: Those of the table or the format, such as `context` or `unknown_end`.

    Returns:
        An Exported, with `size`, `verified`, `losses`, `warnings` and `assumptions`.

    Example:
        >>> inspector.export(ds, "steps.parquet").verified
        True
        >>> inspector.export(ds, "windows.npz", table="windows", context=10).losses
    """
    require_dataset(ds)
    if not isinstance(path, str | PathLike):
        raise OptionError(f"Give a path to write to, not {type(path).__name__}. inspector.table gives a DataFrame.")
    format = format_of(path, format)
    check_destination(path, ds.source_paths, overwrite)
    plan = plan_export(ds, format, table, **options)
    plan.notes.warn()
    return write_plan(plan, path, overwrite, verify)


def write_plan(plan: Plan, path: str | PathLike[str], overwrite: bool = False, verify: bool = True) -> Exported:
    with staged(path, plan.sources, overwrite) as temporary, valid_text():
        if plan.size > _ESTIMATE_ERROR * (free := shutil.disk_usage(temporary.parent).free):
            raise WriteError(
                f"{path} would take about {size_text(plan.size)}, and its disk has {size_text(free)} free. "
                "Free some space, choose another path, or select fewer episodes."
            )
        plan.write(temporary)
        if verify and plan.verify is not None:
            plan.verify(temporary)
        size = sum(file.stat().st_size for file in files_of(temporary))
    return Exported(size, verify and plan.verifiable, **vars(plan.notes))


def export_bytes(plan: Plan, stem: str = "dataset-v0") -> bytes:
    """Write and verify a file for a download. A folder is named `stem`, and comes as a zip."""
    with TemporaryDirectory() as folder:
        write_plan(plan, path := Path(folder, stem + FORMATS[plan.format].suffixes[0]))
        if path.is_file():
            return path.read_bytes()
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for file in files_of(path):
                archive.write(file, file.relative_to(folder))
        return buffer.getvalue()
