"""A batch: named arrays that share their first axis."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from inspector.batches.cell_map import Cells
from inspector.core.errors import InspectorError, LimitError, OptionError
from inspector.core.indices import Indices
from inspector.core.nested import leaves, map_leaves

# Far above any batch that an accelerator takes, and low enough to stop a mistyped length before the machine swaps.
MAX_BATCH_BYTES = 8 * 2**30


class MissingKeyError(InspectorError, KeyError):
    """A batch was asked for a key that its preset or its dataset does not give."""

    __str__ = InspectorError.__str__  # KeyError's would put the sentence in quotes


class Batch(dict[str, Any]):
    """A dict of NumPy arrays. Dict observations stay nested dicts."""

    shared: tuple[str, ...] = ()  # keys that describe all rows, and so have no batch axis
    flat: tuple[str, ...] = ()  # keys whose rows lie end to end, with shape (B * W, ...)
    integral: tuple[str, ...] = ()  # keys that index an embedding, so their tensors are int64

    def __init__(self, *items: Any, **named: Any) -> None:
        super().__init__(*items, **named)
        self.roles: dict[str, str] = {}  # key -> role, for the keys that hold steps
        self.cells: dict[str, Cells] = {}

    def put(self, key: str, value: Any, role: str, cells: Cells) -> None:
        self[key], self.roles[key], self.cells[key] = value, role, cells

    @property
    def steps(self) -> dict[str, Indices]:
        """For each key that holds steps, the (episode, step) behind each cell, and -1 on padding.

        Each has shape (B, T, 2), whatever the layout. T is 1 for a key without a time axis.
        """
        return {key: cells.places() for key, cells in self.cells.items()}

    def to_torch(self, device: Any = None) -> dict[str, Any]:
        """Turn the arrays into tensors. On the CPU they share the arrays' memory. Text stays in NumPy arrays.

        Args:
            device: A torch device or its name. By default the CPU.

        Returns:
            A dict with the same keys and shapes.

        Example:
            >>> inspector.pad(ds.select([0, 1])).to_torch("cpu")["mask"].dtype
            torch.bool
        """
        device = torch_device(device)
        tensors: dict[str, Any] = {key: map_leaves(partial(_tensor, device), value) for key, value in self.items()}
        return tensors | {key: tensors[key].long() for key in self.integral}

    def by_rows(self) -> dict[str, Any]:
        """Return the arrays, with flat keys reshaped from (B * W, ...) to (B, W, ...)."""
        return self | {key: map_leaves(partial(_unflattened, self.cells[key].shape), self[key]) for key in self.flat}

    def row(self, i: int) -> "Batch":
        """Take one row, without the batch axis. Its text is in lists, since a DataLoader cannot collate arrays of text.

        A row has no `steps`, because a DataLoader would give the first row's to the batch that it collates.
        """
        row = Batch(
            (key, value if key in self.shared else map_leaves(partial(_row, i), value))
            for key, value in self.by_rows().items()
        )
        row.integral = self.integral
        return row

    def __missing__(self, key: str) -> Any:
        hint = ""
        if any(word in str(key) for word in ("reward", "return", "rtg")) and not {"reward", "rewards"} & self.keys():
            hint = " The dataset has no rewards; if its source holds them, name them in `fields`."
        elif "action" in str(key) and not {"action", "actions"} & self.keys():
            hint = " If the source holds actions, name them in `fields`."
        raise MissingKeyError(f"This batch has no {key!r}. Its keys are: {', '.join(self)}.{hint}")

    def __repr__(self) -> str:
        arrays = ", ".join(
            f"{name}: {np.asarray(array).dtype}{list(np.shape(array))}" for name, array in named_arrays(self)
        )
        return f"Batch({arrays})"


def named_arrays(batch: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """List every array of a batch with its dotted name."""
    return list(leaves(dict(batch)))


def require_room(n_rows: int, row_bytes: int, advice: str) -> None:
    if (size := n_rows * row_bytes) > MAX_BATCH_BYTES:
        raise LimitError(
            f"A batch of {n_rows:,} rows would take {size / 2**30:,.1f} GiB, over the limit of "
            f"{MAX_BATCH_BYTES // 2**30} GiB. {advice}"
        )


def torch_device(device: Any) -> Any:
    """Give the torch.device of this name, if it can be used here."""
    import torch

    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:  # which one depends on the backend
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise OptionError(f"`device` {device!r} cannot be used: {reason}. Choose another, such as 'cpu'.") from error


def _row(i: int, array: Any) -> Any:
    return array[i : i + 1].tolist()[0] if array.dtype.kind in "OUS" else array[i]


def _unflattened(shape: tuple[int, ...], array: Any) -> Any:
    return array.reshape(*shape, *array.shape[1:])


def _tensor(device: Any, array: Any) -> Any:
    import torch

    if isinstance(array, torch.Tensor):  # a DataLoader collates rows into a Batch of tensors
        return array.to(device)
    array = np.asarray(array)
    if array.dtype.kind not in "biufc":
        return array
    # from_numpy refuses big-endian arrays and negative strides, and warns about read-only ones.
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"])).to(device)
