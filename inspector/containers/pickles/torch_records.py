"""Tensors from their records and storages, without torch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from inspector.containers.arrays import widen_bfloat16
from inspector.containers.files import File
from inspector.containers.limits import require_memory, require_plausible
from inspector.containers.pickles.records import Record
from inspector.containers.raw import raw_column
from inspector.core.column import Column
from inspector.core.errors import ReadError
from inspector.core.indices import Array

_LAZY_BYTES = 2**26  # a tensor of this size stays in its file
_TYPES = {
    "torch.DoubleStorage": "float64",
    "torch.FloatStorage": "float32",
    "torch.HalfStorage": "float16",
    "torch.BFloat16Storage": "bfloat16",
    "torch.LongStorage": "int64",
    "torch.IntStorage": "int32",
    "torch.ShortStorage": "int16",
    "torch.CharStorage": "int8",
    "torch.ByteStorage": "uint8",
    "torch.BoolStorage": "bool",
    "torch.ComplexFloatStorage": "complex64",
    "torch.ComplexDoubleStorage": "complex128",
    "torch.storage.UntypedStorage": "uint8",
    "torch.uint16": "uint16",
    "torch.uint32": "uint32",
    "torch.uint64": "uint64",
}
REBUILDERS = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_tensor_v3")


def type_of(storage_class: str, name: str) -> str:
    dtype = _TYPES.get(storage_class.replace("torch.cuda.", "torch."))
    if dtype is None:
        raise ReadError(f"{name} holds a tensor of unsupported type {storage_class[:80]}. Save it as float32 or int.")
    return dtype


def item_bytes(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


class Storages:
    """The storages of one `torch.save`, each read at most once however many tensors view it."""

    def __init__(self, file_of: Callable[[str], File], name: str) -> None:
        self.file_of, self.name = file_of, name
        self._arrays: dict[tuple[str, str], Array] = {}

    def tensor(self, record: Record, storage: Record) -> Array | Column:
        _, storage_class, key, *_ = storage.args[0]
        offset, shape, strides = int(record.args[1]), tuple(map(int, record.args[2])), tuple(map(int, record.args[3]))
        dtype = type_of(record.args[6] if record.maker == REBUILDERS[2] else storage_class, self.name)
        if len(shape) != len(strides) or min((offset, *shape, *strides)) < 0:
            raise ValueError("a tensor has an impossible shape")
        nbytes = math.prod(shape) * item_bytes(dtype)
        if nbytes >= _LAZY_BYTES and strides == tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))):
            return raw_column(self.file_of(key), shape, dtype, offset * item_bytes(dtype))
        flat = self._array(key, dtype)
        require_memory(nbytes, f"A tensor in {self.name}", flat.nbytes)  # a stride of 0 repeats values without bound
        require_plausible(shape, flat.itemsize, flat.nbytes, f"A tensor in {self.name}")
        if not nbytes:
            return np.zeros(shape, flat.dtype)
        if offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)) >= len(flat):
            raise ValueError("a tensor reaches past the end of its storage")
        return np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, [step * flat.itemsize for step in strides])

    def _array(self, key: Any, dtype: str) -> Array:
        if (key := str.__str__(key), dtype) not in self._arrays:
            data = self.file_of(key).read_bytes()
            flat = np.frombuffer(data, "<u2" if dtype == "bfloat16" else dtype)
            self._arrays[key, dtype] = widen_bfloat16(flat) if dtype == "bfloat16" else flat
        return self._arrays[key, dtype]
