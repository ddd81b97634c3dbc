"""A padded batch that the user's own code saved: its mask, and the arrays that the mask is for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.containers.limits import require_memory
from inspector.containers.objects import as_node
from inspector.containers.opening import open_source, source_name
from inspector.core.column import Column
from inspector.core.errors import MappingError, require_choice
from inspector.core.indices import Array, Mask

# Names that say that a mask is true on padding, such as torch's `key_padding_mask`, unless they also deny it.
_PADDING_NAME = re.compile("pad|ignore|invalid")
_DENIAL = re.compile("(non|not|no|un)_?pad")
_MASK_NAME = re.compile("mask|valid|pad|filled")
# An additive mask holds 0 on real steps, and on padding -inf or a stand-in such as BERT's -10,000.
_ADDITIVE_BELOW = -1000
_MOST_PARTS = 32  # a list that is longer holds rows, not the parts of one batch


@dataclass(frozen=True, eq=False)
class OwnBatch:
    mask_name: str
    marked: Mask  # (B, T), where the mask is not zero
    additive: bool
    fields: dict[str, Array]  # (B, T, ...), or (B, T + 1, ...) as observations may be
    time_first: bool = False  # the file's mask has steps on the first axis

    @property
    def usual_polarity(self) -> str:
        """What a mask of this name and kind is expected to mark: "real" or "padding"."""
        name = self.mask_name.lower().rsplit(".", 1)[-1]
        return "padding" if self.additive or (_PADDING_NAME.search(name) and not _DENIAL.search(name)) else "real"

    def transposed(self) -> "OwnBatch":
        fields = {name: a.swapaxes(0, 1) for name, a in self.fields.items() if a.shape[:2] == self.marked.shape}
        return OwnBatch(self.mask_name, self.marked.T, self.additive, fields, not self.time_first)


def read_arrays(source: Any) -> dict[str, Array]:
    """The arrays of numbers in a file or mapping, by dotted name. None of the file's code is run."""
    name = source_name(source)
    columns = {key: column for key, column in _columns(open_source(source), "") if column.is_numeric}
    require_memory(sum(column.nbytes for column in columns.values()), name)
    arrays = {key: column[:] for key, column in columns.items()}
    if not mask_names(arrays):
        found = ", ".join(f"{key} {list(array.shape)}" for key, array in list(arrays.items())[:10]) or "no arrays"
        raise MappingError(
            f"{name} holds no mask: it has {found}. Save the batch with an array of shape [episodes, steps] that "
            "holds only true and false, as in np.savez('batch.npz', observations=observations, mask=mask)."
        )
    return arrays


def mask_names(arrays: Mapping[str, Array]) -> list[str]:
    """The arrays that could be the mask, the likeliest first."""
    grids = {name: grid for name, array in arrays.items() if (grid := _as_grid(array)) is not None}

    def unlikeliness(name: str) -> tuple[bool, bool, bool, int]:
        marked = grids[name] != 0
        marks_ends = any(marked.sum(axis=axis).max() <= 1 for axis in (0, 1))  # as `dones` do
        return not _MASK_NAME.search(name.lower()), marks_ends, arrays[name].dtype != bool, arrays[name].size

    return sorted(grids, key=unlikeliness)


def own_batch(arrays: Mapping[str, Array], mask_name: str) -> OwnBatch:
    """That mask, with every array whose first two axes fit it in either order."""
    require_choice("mask", mask_name, mask_names(arrays))
    grid = _as_grid(arrays[mask_name])
    assert grid is not None
    others = {name: array for name, array in arrays.items() if name != mask_name and array.size}
    fields, turned = _fitting(others, *grid.shape), _fitting(others, *grid.T.shape)
    time_first = len(turned) > len(fields)  # an array of T + 1 entries shows which axis is the step
    if time_first:
        grid, fields = grid.T, turned
    if not fields:
        raise MappingError(
            f"No array starts with the shape of {mask_name}, {list(grid.shape)}, so there is nothing to check it "
            "against. Save the padded data beside it, or choose another mask."
        )
    return OwnBatch(mask_name, grid != 0, bool((grid < 0).any()), fields, time_first)


def _fitting(arrays: Mapping[str, Array], rows: int, steps: int) -> dict[str, Array]:
    shapes = {(rows, steps), (rows, steps + 1)}
    return {
        name: array if array.shape[:2] in shapes else array.swapaxes(0, 1)
        for name, array in arrays.items()
        if shapes & {array.shape[:2], array.shape[1::-1]}
    }


def _as_grid(array: Array) -> Array | None:
    """A mask as (B, T), whatever axes it has for broadcasting, expanded or not; None if the array is no mask."""
    if array.ndim < 2 or not array.size:
        return None
    if sum(size > 1 for size in array.shape[1:]) > 1:
        cells = array.reshape(*array.shape[:2], -1)
        return _as_grid(cells[..., 0]) if array.shape[1] > 1 and (cells == cells[..., :1]).all() else None
    marks = array[array != 0]
    is_mask = (marks == 1).all() or (marks.astype(np.float64) < _ADDITIVE_BELOW).all()
    return array.reshape(len(array), -1) if is_mask else None


def _columns(node: Any, name: str) -> Iterator[tuple[str, Column]]:
    if isinstance(node, Column):
        yield name or "array", node
    elif isinstance(node, Mapping):
        for key in node:
            yield from _columns(node[key], f"{name}.{key}" if name else key)
    elif isinstance(node, Sequence) and not isinstance(node, str | bytes) and len(node) <= _MOST_PARTS:
        yield from _columns({str(i): as_node(item) for i, item in enumerate(node)}, name)
