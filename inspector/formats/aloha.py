"""ALOHA's compressed recordings: an HDF5 file per episode, whose frames are JPEG bytes padded with zeros."""

from collections.abc import Mapping
from dataclasses import replace

from inspector.containers.images import ImageColumn, rows_as_bytes
from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.episode import End
from inspector.core.indices import Array
from inspector.core.views import Mapped
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import items_table

NAME = "aloha"


def matches(tree: Tree) -> bool:
    return tree.keys() >= {"compress_len", "observations", "action"} and isinstance(tree["observations"], Mapping)


def layout(tree: Tree, options: Options) -> Layout:
    table = items_table([tree])
    fields = {name: field.holding(_decoded(field.column, name)) for name, field in table.fields.items()}
    roles = table.present(reward="rewards") | table.present(
        observation="observations", action="action", reward="reward"
    )
    ignored = dict.fromkeys(["compress", "compress_len"])
    return Layout(replace(table, fields=fields), roles, unflagged_end=End.UNKNOWN, ignored=ignored)


def _decoded(column: Column, name: str) -> Column:
    """Decode a column of padded JPEG frames when it is read. Return any other column unchanged."""
    if column.dtype != "u1" or column.ndim != 2 or not len(column) or not ImageColumn.decodes(column[0].tobytes()):
        return column
    frames = ImageColumn(Mapped(rows_as_bytes, [column], (), object), name)
    return Mapped(_swap_red_and_blue, [frames], frames.row_shape, frames.dtype) if frames.shape[3:] == (3,) else frames


def _swap_red_and_blue(frames: Array) -> Array:
    # OpenCV wrote them and takes arrays for BGR, so this gives the array that was recorded and that trainers decode.
    return frames[..., ::-1].copy()
