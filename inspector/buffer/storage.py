"""The few operations in which NumPy arrays and torch tensors differ."""

from typing import Any

import numpy as np

from inspector.batches.batch import torch_device
from inspector.core.errors import MappingError, OptionError
from inspector.core.inputs import as_array


class NumpyStorage:
    device: Any = None

    def __init__(self, device: Any) -> None:
        if device is not None and str(device) != "cpu":
            raise OptionError(f"NumPy arrays cannot be on `device` {device!r}. Set `backend` to 'torch'.")

    def convert(self, value: Any, name: str) -> Any:
        array = as_array(value, name)
        if array.dtype.kind == "O" and not all(isinstance(item, str) for item in array.flat):
            raise MappingError(f"{name} is neither numbers nor text. Convert it, or leave it out.")
        return array.astype(object) if array.dtype.kind == "U" else array  # a later text may be longer

    def is_text(self, array: Any) -> bool:
        return bool(array.dtype.kind in "OS")

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return np.zeros(shape, dtype)

    def common_dtype(self, a: Any, b: Any) -> Any:
        return np.promote_types(a.dtype, b.dtype)


class TorchStorage(NumpyStorage):
    """It holds no reference to torch itself, so that it can be pickled."""

    def __init__(self, device: Any) -> None:
        self.device = torch_device(device)

    def convert(self, value: Any, name: str) -> Any:
        import torch

        if isinstance(value, list | tuple) and value and all(isinstance(part, torch.Tensor) for part in value):
            value = torch.stack(list(value))
        if isinstance(value, torch.Tensor):
            return value.detach().to(self.device)
        array = as_array(value, name)
        if array.dtype.kind not in "biuf":
            raise MappingError(f"{name} is not numbers, so no tensor can hold it. Set `backend` to 'numpy'.")
        return torch.from_numpy(array.copy()).to(self.device)

    def is_text(self, array: Any) -> bool:
        return False

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        import torch

        return torch.zeros(shape, dtype=dtype, device=self.device)

    def common_dtype(self, a: Any, b: Any) -> Any:
        import torch

        # Torch would round a large integer to the float beside it.
        if a.is_floating_point() != b.is_floating_point() and min(a.element_size(), b.element_size()) > 1:
            return torch.float64
        return torch.promote_types(a.dtype, b.dtype)


BACKENDS = {"numpy": NumpyStorage, "torch": TorchStorage}
