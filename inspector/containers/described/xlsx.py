"""A workbook whose second sheet holds the manifest."""

import zipfile
from functools import partial

import numpy as np

from inspector.containers.described.manifest import MANIFEST, TableField, parse_schema
from inspector.containers.described.typed_columns import cast_cells, first_columns, join_batches, split_header
from inspector.containers.files import File
from inspector.containers.limits import require_memory
from inspector.containers.tree import Tree
from inspector.core.indices import Array, Indices

_INDEX, _INDEX_BYTES = "xl/workbook.xml", 2**16


def read(file: File) -> Tree | None:
    if not _has_manifest_sheet(file):
        return None
    from python_calamine import CalamineWorkbook

    with file.open_whole() as stream, CalamineWorkbook.from_filelike(stream) as book:
        text = "".join(str(row[0]) for row in book.get_sheet_by_name(MANIFEST).iter_rows())
        if (described := parse_schema(text, file.name)) is None or len(book.sheet_names) != 2:
            return None
        manifest, fields = described
        rows = book.get_sheet_by_index(0).iter_rows()
        if next(rows, None) != split_header(fields, file):
            return None
        cells = np.array(list(rows), object)
    return join_batches(manifest, fields, [partial(_cells, cells, first_columns(fields))] if len(cells) else [])


def _has_manifest_sheet(file: File) -> bool:
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        if _INDEX not in archive.namelist():
            return False
        require_memory(sum(member.file_size for member in archive.infolist()), file.name, file.stored_size)
        with archive.open(_INDEX) as index:
            return f'name="{MANIFEST}"'.encode() in index.read(_INDEX_BYTES)


def _cells(cells: Array, firsts: dict[TableField, int], field: TableField, rows: Indices | None) -> Array:
    return cast_cells(cells[slice(None) if rows is None else rows, firsts[field] : firsts[field] + field.width], field)
