"""Tables: Parquet, Arrow, CSV, JSON, workbooks and DataFrames. Each reader is imported when it is needed."""

import sys
from typing import Any

from inspector.containers.files import File, wrap_errors
from inspector.containers.tables.columns import Ragged, UnparsedColumn
from inspector.containers.tables.documents import is_json, parse_json, read_document
from inspector.containers.tables.options import TextOptions
from inspector.containers.tables.text import Text, is_text
from inspector.containers.tree import Node, Tree
from inspector.core.errors import ReadError

__all__ = [
    "Ragged",
    "TextOptions",
    "UnparsedColumn",
    "is_table",
    "live_table",
    "pickled_frame",
    "read_json",
    "read_table",
    "read_workbook",
]

_PARQUET = b"PAR1"
_ARROW = (b"ARROW1", b"FEA1", b"\xff\xff\xff\xff")  # a file, the first Feather, a stream
_HEAD = 4096


def is_table(head: bytes) -> bool:
    """Tell whether `read_table` takes a file with these first bytes. It takes any text, so ask this last."""
    return head.startswith((_PARQUET, *_ARROW)) or is_text(head)


def read_table(file: File, text_options: TextOptions | None = None) -> Node:
    options, head = text_options or TextOptions(), file.head(_HEAD)
    if head.startswith(_PARQUET):
        from inspector.containers.tables.parquet import read_parquet

        return read_parquet(file)
    if head.startswith(_ARROW):
        from inspector.containers.tables.ipc import read_ipc

        return read_ipc(file)
    if not is_text(head) and options.encoding is None:
        raise ReadError(f"{file.name} is neither a table nor text. Check that it is the right file.")
    with wrap_errors(file, "text"):
        text = Text(file, options.encoding)
        with text.open() as stream:
            if is_json(stream.read(_HEAD)):
                return read_document(text)
        from inspector.containers.tables.delimited import read_delimited

        return read_delimited(text, options)


def read_json(file: File) -> Any:
    """Parse a metadata file to plain dicts and lists. JSON Lines with several lines give a list."""
    with wrap_errors(file, "JSON"):
        return parse_json(Text(file, None), [])


def read_workbook(file: File, text_options: TextOptions | None = None) -> Tree:
    from inspector.containers.tables.workbook import read_sheets

    return read_sheets(file, text_options or TextOptions())


def live_table(value: object, name: str = "The table") -> Tree | None:
    """Convert an in-memory pandas, Arrow, Polars or Hugging Face table to a Tree. Return None for other objects."""
    table: Any = value
    if _is_instance(value, "pandas", "DataFrame"):
        from inspector.containers.tables.frames import frame_table

        return frame_table(value, name)
    if _is_instance(value, "polars", "DataFrame"):
        table = table.to_arrow()
    elif _is_instance(value, "datasets", "Dataset"):
        table = table.with_format("arrow")[:]  # unlike its `data`, this follows a selection or a shuffle
    if not (_is_instance(table, "pyarrow", "Table") or _is_instance(table, "pyarrow", "RecordBatch")):
        return None
    from inspector.containers.tables.arrow import memory_table

    return memory_table(sys.modules["pyarrow"].table(table), name)


def pickled_frame(record: Any, name: str = "The DataFrame") -> Tree:
    """Rebuild a pickled DataFrame as a Tree, from the restricted unpickler's record of it."""
    from inspector.containers.tables.pickled import rebuild_frame

    return rebuild_frame(record, name)


def _is_instance(value: object, module: str, kind: str) -> bool:
    # Such an object can only exist once its owner has imported the library.
    found = getattr(sys.modules.get(module), kind, None)
    return isinstance(found, type) and isinstance(value, found)
