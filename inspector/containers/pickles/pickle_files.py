"""The files that hold pickles: plain ones, several in a row, joblib's, and both formats of `torch.save`."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from inspector.containers.files import File, FileSlice, MemoryFile, wrap_errors
from inspector.containers.folders import Folder
from inspector.containers.objects import as_node
from inspector.containers.pickles.machine import PERSISTENT, Machine
from inspector.containers.pickles.numpy_records import array_of, dtype_of
from inspector.containers.pickles.records import Name, Record, as_bytes
from inspector.containers.pickles.torch_records import REBUILDERS, Storages, item_bytes, type_of
from inspector.containers.to_tree import Converter
from inspector.containers.tree import Node
from inspector.core.errors import ReadError

_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_JOBLIB_ARRAY = ("joblib.numpy_pickle.NumpyArrayWrapper", "sklearn.externals.joblib.numpy_pickle.NumpyArrayWrapper")


def read_pickle(file: File, offset: int = 0) -> Node:
    with wrap_errors(file, "a pickle"), _without_collection():
        return _to_node(file.name, *_load(file, offset))


def read_torch_archive(folder: Folder) -> Node:
    if folder.is_file("byteorder") and folder.file("byteorder").head(3) == b"big":
        raise ReadError(f"{folder.name} was saved on a big-endian machine. Load it with torch, and save it again.")
    file = folder.file("data.pkl")
    with wrap_errors(file, "a torch file"), _without_collection():
        storages = Storages(lambda key: folder.file(f"data/{key}"), folder.name)
        return _to_node(folder.name, _load(file)[0], storages)


def _to_node(name: str, value: Any, storages: Storages | None) -> Node:
    """Convert records to a node. They are freed on return, before the garbage collector would search them all."""
    return as_node(_PickleConverter(name, storages).convert(value))


def _load(file: File, offset: int = 0) -> tuple[Any, Storages | None]:
    with file.open_whole() as stream:
        stream.seek(offset)
        machine = Machine(stream, file, _read_joblib_array)
        values = [machine.load()]
        if type(values[0]) is int and values[0] == _TORCH_MAGIC:
            return _load_old_torch(machine, file)
        while machine.peek():
            values.append(machine.load())
    return values if len(values) > 1 else values[0], None


def _load_old_torch(machine: Machine, file: File) -> tuple[Any, Storages]:
    """Read torch's old format: five pickles, and then each storage after the number of its items."""
    _version, _system, value = machine.load(), machine.load(), machine.load()
    ids = [args for args in machine.persistent_ids if args[0] == "storage"]
    sizes = {str.__str__(args[2]): item_bytes(type_of(args[1], file.name)) for args in ids}
    files: dict[str, File] = {}
    for key in machine.load():
        size = machine.number(8) * sizes[str.__str__(key)]
        if file.extent():
            files[key] = FileSlice(file, machine.tell(), size, file.name)
            machine.skip(size)
        else:
            files[key] = MemoryFile(machine.take(size), file.name)
    return value, Storages(files.__getitem__, file.name)


def _read_joblib_array(machine: Machine, record: Record) -> Any:
    """Return an object's state. For a joblib array, read the raw bytes that follow its record."""
    state = record.state
    if type(record.maker) is not Name or record.maker not in _JOBLIB_ARRAY:
        return state
    dtype = dtype_of(state["dtype"])
    if dtype.hasobject:
        return machine.load()
    if state.get("numpy_array_alignment_bytes") is not None:
        machine.take(machine.number(1))
    data = machine.take(math.prod(map(int, state["shape"])) * dtype.itemsize)
    return array_of(state["shape"], dtype, data, state["order"] == "F")


class _PickleConverter(Converter):
    def __init__(self, name: str, storages: Storages | None) -> None:
        super().__init__(name)
        self.storages = storages
        self._nested: dict[Record, tuple[Any, Storages | None]] = {}

    def record(self, record: Record, maker: str, depth: int) -> Any:
        if maker in _JOBLIB_ARRAY:
            return self.convert(record.state, depth)
        if maker not in REBUILDERS:
            return super().record(record, maker, depth)
        storage, storages = record.args[0], self.storages
        if storage.maker == "torch.storage._load_from_bytes":  # in a plain pickle, a storage is a torch file of its own
            if storage not in self._nested:
                self._nested[storage] = _load(MemoryFile(bytes(as_bytes(storage.args[0])), self.name))
            storage, storages = self._nested[storage]
        if storages is None or storage.maker != PERSISTENT:
            raise ReadError(
                f"{self.name} refers to tensors that it does not hold. Open the file that torch.save wrote."
            )
        return self.counted(storages.tensor(record, storage))


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause garbage collection, which would take longer than creating millions of objects does."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
