"""The sampler: given the step behind each cell, it reads every field and lays out the batch as a preset says."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.batches.batch import Batch
from inspector.batches.cell_map import Cells
from inspector.batches.dtypes import batch_dtype, narrowed, pad_value
from inspector.batches.options import require_known
from inspector.batches.presets import Options, SequenceOptions
from inspector.batches.scalers import Scaler
from inspector.core.column import Column, blank
from inspector.core.dataset import Dataset
from inspector.core.errors import OptionError
from inspector.core.indices import Array
from inspector.core.nested import Nested, leaves, map_leaves, zip_leaves
from inspector.core.next_observation import next_observations

_FLAG_BYTES = 4  # about what a cell of a mask, a flag, a timestep or a return-to-go takes
_TRIED_ROWS = 1000  # of a float column, to see whether it holds whole numbers


class Sampler:
    """Reads the fields that are columns of the dataset, and puts a batch together."""

    def __init__(self, ds: Dataset, options: SequenceOptions, scalers: Mapping[str, Any] | None = None) -> None:
        self.ds, self.options, self.scalers, self.notes = ds, options, scalers or {}, list[str]()
        stored: dict[str, Any] = {"observations": ds.observations, "actions": ds.actions, "rewards": ds.rewards}
        stored |= {"next_observations": next_observations(ds), "infos": ds.extras or None}
        absent = {role for role, value in stored.items() if value is None}
        absent |= {"returns_to_go"} if ds.rewards is None else set()
        self.extras = chosen_extras(ds, options)
        named = {**options.names, **{name: options.names.get(name, name) for name in self.extras}}
        self.keys = {role: key for role, key in named.items() if key and role not in absent}  # role -> key
        self.columns = {role: value for role, value in (stored | self.extras).items() if role in self.keys}
        self._wanted = {role: self._choose_dtype(role) for role in self.columns}

    def cell_bytes(self, role: str) -> int:
        if role not in self.columns:
            return _FLAG_BYTES
        columns: list[Any] = [column for _, column in leaves(self.columns[role])]
        return sum(math.prod(c.row_shape) * batch_dtype(c.dtype, self._wanted[role]).itemsize for c in columns)

    def read(self, role: str, cells: Cells, columns: Any = None, **changes: Any) -> Nested[Array]:
        """Read one field, from `columns` if given. `changes` are passed on to `read_column`."""

        def leaf(_: str, parts: list[Any]) -> Array:
            column, scaler, finals = parts
            dtype = batch_dtype(column.dtype, self._wanted[role])
            return read_column(self.options, role, column, cells, dtype, scaler, finals, **changes)

        columns = self.columns[role] if columns is None else columns
        nothing = map_leaves(lambda _: None, columns)
        finals = self.ds.final_observations if role == "observations" and cells.final is not None else None
        parts: list[Any] = [columns, self.scalers.get(role) or nothing, nothing]
        if finals is not None:
            parts[2] = map_leaves(lambda column: (column, self.ds.has_final), finals)
        return zip_leaves(leaf, parts)

    def mask(self, cells: Cells) -> Array:
        real = cells.real if self.options.mask_true == "real" else ~cells.real
        return real.astype(self.options.dtype_of("mask", self.options.mask_dtype))

    def first(self, cells: Cells) -> Array:
        dtype = self.options.dtype_of("first", bool)
        flags = cells.at_step(np.zeros_like(cells.episodes), dtype, self.flag_pad("first", dtype))
        if self.options.mark_start:
            flags[:, 0] = 1
        return flags

    def flag_pad(self, role: str, dtype: Any) -> Any:
        # A single `value` pads only the data fields: as a timestep, it would index an embedding.
        value = self.options.value
        return pad_value(value, role, np.dtype(dtype)) if isinstance(value, Mapping) else 0

    def assemble(self, batch: Batch, arrays: Mapping[str, Any], cells: Mapping[str, Cells], timeless: Any = ()) -> None:
        """Put arrays of shape (B, W, ...) under the preset's keys. A role that has no cells goes in as it is."""
        options = self.options
        for role, key in self.keys.items():
            if role not in cells:
                batch[key] = arrays[role]
                continue
            value = map_leaves(lambda array: self.arranged(role, array, role in timeless), arrays[role])  # noqa: B023
            for name, part in leaves(value, key) if options.join_keys else [(key, value)]:
                batch.put(name, part, role, cells[role])
                if options.mask_suffix and role not in timeless:
                    batch.put(
                        name + options.mask_suffix, self.arranged("mask", self.mask(cells[role])), "mask", cells[role]
                    )
        if options.layout == "flat":
            batch.flat = tuple(key for key, role in batch.roles.items() if role not in timeless)

    def arranged(self, role: str, array: Array, timeless: bool = False) -> Array:
        """Bring an array of shape (B, W, ...) into the preset's layout."""
        options = self.options
        if role in options.unit_axis or (role == "actions" and options.action_axis and array.ndim == 2):
            array = array[..., None]
        n_rows, width, *cell = array.shape
        if timeless:
            return array[:, 0]
        if options.layout == "flat":
            return array.reshape(n_rows * width, *cell)
        if options.layout == "steps" or not cell or role not in ("observations", "next_observations"):
            return array
        if options.layout == "channels-first":
            return array.reshape(n_rows, width * cell[0], *cell[1:])
        if options.layout == "channels-last":
            return _steps_before_axis(array, len(cell) - 1).reshape(n_rows, *cell[:-1], width * cell[-1])
        return _steps_before_axis(array, len(cell))

    def _choose_dtype(self, role: str) -> Any:
        """Choose a field's dtype without truncating floats to integers, and check that it holds the pad value."""
        wanted = self.options.dtype_of(role)
        for _, column in leaves(self.columns[role]):
            dtype = batch_dtype(column.dtype, wanted)
            if column.dtype.kind == "f" and dtype.kind != "f" and (column[:_TRIED_ROWS] % 1 != 0).any():
                self.notes.append(f"The {role} are not whole numbers, so they stay {column.dtype} and are not {dtype}.")
                wanted, dtype = None, column.dtype
            pad_value(self.options.value, role, np.dtype(np.float32) if self.scalers.get(role) else dtype)
        return wanted


def read_column(
    options: SequenceOptions,
    role: str,
    column: Column,
    cells: Cells,
    dtype: np.dtype[Any],
    scaler: Scaler | None = None,
    finals: Any = None,
    zeroed: Any = None,
) -> Array:
    """Gather one array: pad it, put in the final observations, set the `zeroed` cells to 0, and only then scale it.

    `finals` is the column of final observations, and which episodes have one.
    """
    exact = column.dtype if dtype.kind in "iub" and not np.can_cast(column.dtype, dtype) else dtype
    if scaler:  # scaled before it is rounded to the batch's dtype
        exact = np.result_type(column.dtype, dtype, np.float32)
        dtype = dtype if dtype.kind == "f" else exact
    fill = pad_value(options.value, role, dtype)
    out = cells.gather(column, fill, np.result_type(exact, dtype) if dtype.kind in "iu" and fill else exact)
    if cells.final is not None:
        final = cells.final & (cells.real | cells.repeats)
        out[final] = blank((), out.dtype)
        if finals is not None:
            episodes = np.broadcast_to(cells.episodes, cells.shape)
            final &= finals[1][episodes]
            out[final] = finals[0].take(episodes[final])
    if zeroed is not None:
        out[zeroed] = blank((), out.dtype)
    if scaler:
        out = scaler.transform(out)
        out = out if getattr(options, "scale_padding", True) else cells.padded(out, fill)
    return narrowed(out, dtype, f"One of the {role}")


def chosen_extras(ds: Dataset, options: Options) -> dict[str, Nested[Column]]:
    """Find the columns that `extras` names. A leaf of a nested extra has a dotted name."""
    extras: Any = ds.extras
    known = dict(leaves(extras)) | extras if len(options.extras) else {}
    require_known("extra named", options.extras, known)
    chosen = {}
    for name in options.extras:
        is_taken = name in options.ROLES or (name in options.names.values() and name not in options.names)
        if (role := f"extras.{name}" if is_taken else name) in options.names.values() and role not in options.names:
            raise OptionError(f"The extra {name!r} would replace a key of the batch. Rename that key with `names`.")
        chosen[role] = known[name]
    return chosen


def _steps_before_axis(array: Array, axis: int) -> Array:
    """Move the time axis of (B, W, *cell) before this axis of the cell. A copy per step beats one strided copy."""
    n_rows, width, *cell = array.shape
    out = np.empty((n_rows, *cell[:axis], width, *cell[axis:]), array.dtype)
    for step, plane in enumerate(np.moveaxis(out, axis + 1, 0)):
        plane[...] = array[:, step]
    return out
