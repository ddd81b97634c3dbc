"""`inspector.export`: write a dataset to a file, and verify the file by reading it back."""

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
from inspector.exports.plan import Plan, plan_export, valid_text

_ESTIMATE_ERROR = 2  # size estimates are rough, so refuse only above this multiple of the free space


@dataclass(frozen=True)
class Exported:
    """What `export` wrote. The three tuples hold a sentence for each note."""

    size: int  # bytes
    verified: bool  # whether the file was read back and compared with the data
    losses: tuple[str, ...]  # data that the file lacks, or that the target library will not train on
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
        format: A kind of file such as "parquet", or a library such as "d3rlpy". By default, the suffix decides.
        table: What a row is, such as "steps", "episodes" or "windows". A library's format takes no table.
        overwrite: Whether to replace an existing file. A source of `ds` is never replaced.
        verify: Whether to read a steps table or a library's format back and compare it with `ds`.
        **options: Options of the table, such as `context` for windows, or of the format, such as `unknown_end`.

    Returns:
        An Exported: the `size` in bytes, whether the file was `verified`, and tuples of sentences that list the
        `losses` (data that is not in the file), `warnings` (what may mislead a trainer) and `assumptions`.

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
    """Export to memory, for a download. An export that is a folder is named `stem` and returned as a zip."""
    with TemporaryDirectory() as folder:
        write_plan(plan, path := Path(folder, stem + FORMATS[plan.format].suffixes[0]))
        if path.is_file():
            return path.read_bytes()
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for file in files_of(path):
                archive.write(file, file.relative_to(folder))
        return buffer.getvalue()
