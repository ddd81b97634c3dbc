"""A batch: named arrays that share their first axis."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from inspector.core.errors import InspectorError, LimitError, OptionError
from inspector.core.nested import leaves, map_leaves

# Far above any batch that an accelerator takes, and low enough to stop a mistyped length before the machine swaps.
MAX_BATCH_BYTES = 8 * 2**30


class MissingKeyError(InspectorError, KeyError):
    """A batch was asked for a key that its preset or its dataset does not give."""

    __str__ = InspectorError.__str__  # KeyError's would put the sentence in quotes


class Batch(dict[str, Any]):
    """A dict of NumPy arrays. Dict observations stay nested dicts."""

    shared: tuple[str, ...] = ()  # keys that describe every row, and so have no batch axis
    integral: tuple[str, ...] = ()  # keys that index an embedding, so their tensors are int64

    def to_torch(self, device: Any = None) -> dict[str, Any]:
        """The same keys as tensors. On the CPU they share the arrays' memory. Text stays in NumPy arrays."""
        device = torch_device(device)
        tensors: dict[str, Any] = {key: map_leaves(partial(_tensor, device), value) for key, value in self.items()}
        return tensors | {key: tensors[key].long() for key in self.integral}

    def row(self, i: int) -> "Batch":
        """One row, without the batch axis. Its text is in lists, since a DataLoader cannot collate arrays of text."""
        row = Batch(
            (key, value if key in self.shared else map_leaves(partial(_row, i), value)) for key, value in self.items()
        )
        row.integral = self.integral
        return row

    def __missing__(self, key: str) -> Any:
        hint = ""
        if any(word in str(key) for word in ("reward", "return", "rtg")) and not {"reward", "rewards"} & self.keys():
            hint = " The dataset has no rewards; if its source holds them, name them in `fields`."
        raise MissingKeyError(f"This batch has no {key!r}. Its keys are: {', '.join(self)}.{hint}")

    def __repr__(self) -> str:
        arrays = ", ".join(f"{name}: {np.asarray(array).dtype}{list(np.shape(array))}" for name, array in flat(self))
        return f"Batch({arrays})"


def flat(batch: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Every array of a batch with its dotted name."""
    return list(leaves(dict(batch)))


def require_room(n_rows: int, row_bytes: int, advice: str) -> None:
    if (size := n_rows * row_bytes) > MAX_BATCH_BYTES:
        raise LimitError(
            f"A batch of {n_rows:,} rows would take {size / 2**30:,.1f} GiB, over the limit of "
            f"{MAX_BATCH_BYTES // 2**30} GiB. {advice}"
        )


def torch_device(device: Any) -> Any:
    """The torch.device of this name, checked to be usable here."""
    import torch

    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:  # which one depends on the backend
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise OptionError(f"`device` {device!r} cannot be used: {reason}. Choose another, such as 'cpu'.") from error


def _row(i: int, array: Any) -> Any:
    return array[i : i + 1].tolist()[0] if array.dtype.kind in "OUS" else array[i]


def _tensor(device: Any, array: Any) -> Any:
    import torch

    if isinstance(array, torch.Tensor):  # a DataLoader collates rows into a Batch of tensors
        return array.to(device)
    array = np.asarray(array)
    if array.dtype.kind not in "biufc":
        return array
    # from_numpy refuses big-endian arrays and negative strides, and warns about read-only ones.
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"])).to(device)
