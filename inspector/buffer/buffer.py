"""The Buffer: one array per field, with a row per append and room to spare."""

import os
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from inspector.batches.options import require_count
from inspector.buffer.storage import BACKENDS
from inspector.containers.readers import open_source
from inspector.core.dataset import Collector, Dataset
from inspector.core.errors import MappingError, OptionError, require_choice
from inspector.core.indices import as_indices
from inspector.core.inputs import as_array, as_parts
from inspector.core.nested import leaves, map_leaves, zip_leaves
from inspector.exports.destination import staged
from inspector.formats import saved_buffer
from inspector.formats.saved_buffer import FLAGS


class Buffer(Collector):
    """Storage that steps are appended to as they are collected. When full, it grows; it never overwrites.

    The first step sets the fields and their shapes. `buffer[i]` gives one row as a dict, and `a + b` joins two buffers.

    Args:
        capacity: The rows to make room for at first.
        backend: "numpy", or "torch" for tensors.
        device: The torch device. By default the CPU.
        n_envs: The number of parallel environments. Every argument of `append` then has a first axis of this length,
            and a row is one step of each environment.

    Example:
        >>> buffer = inspector.Buffer()
        >>> buffer.append([0.0, 0.1], 1, 0.5, [0.1, 0.2], terminated=True, truncated=False)
        >>> len(buffer), buffer.n_episodes
        (1, 1)
    """

    def __init__(self, capacity: int = 1024, backend: str = "numpy", device: Any = None, n_envs: int | None = None):
        require_count("capacity", capacity, least=0)
        require_choice("backend", backend, BACKENDS)
        if n_envs is not None:
            require_count("n_envs", n_envs)
        self.backend, self.n_envs = backend, None if n_envs is None else int(n_envs)
        self._storage, self._capacity = BACKENDS[backend](device), int(capacity)
        self._cells = () if self.n_envs is None else (self.n_envs,)
        self._arrays: dict[str, Any] = {}
        self._length = 0

    @property
    def device(self) -> Any:
        """The torch device that holds the steps, or None with the NumPy backend."""
        return self._storage.device

    @property
    def n_episodes(self) -> int:
        """The number of episodes, unfinished ones included."""
        if not self._length:
            return 0
        flags = {name: as_array(self._arrays[name][: self._length], name) for name in FLAGS}
        return len(saved_buffer.episodes_of(flags)[1].end_codes)

    @property
    def mask(self) -> Any:
        """True on the cells that are steps. Shape (rows,), or (rows, n_envs)."""
        if not self._arrays:
            return self._flag(False, "mask", (0, *self._cells))
        return self._arrays["mask"][: self._length]

    @mask.setter
    def mask(self, mask: Any) -> None:
        self.mask[:] = self._flag(mask, "mask", (self._length, *self._cells))

    def append(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        next_observation: Any,
        terminated: Any,
        truncated: Any,
        mask: Any = None,
        **extras: Any,
    ) -> None:
        """Add one step, or with `n_envs` one step of each environment. A refused step changes nothing.

        Args:
            observation: An array, a tensor, a number or text, or a dict or tuple of them.
            action: The same kinds of value, or None for data without actions.
            reward: A number, or None for data without rewards.
            next_observation: The observation after the action, with the keys and shapes of `observation`.
            terminated: Whether the episode reached a terminal state.
            truncated: Whether the episode was cut off, as by a time limit.
            mask: False where an environment took no step. Such a cell is kept, but is in no episode.
            **extras: Other values of the step, such as `log_prob`.

        Example:
            >>> buffer = inspector.Buffer()
            >>> buffer.append([0.0, 0.1], 1, 0.5, [0.1, 0.2], terminated=False, truncated=False, log_prob=-0.7)
        """
        given = {"observation": observation, "next_observation": next_observation}
        step = {name: self._field(value, name) for name, value in given.items()}
        if _shapes(step["observation"]) != _shapes(step["next_observation"]):
            raise MappingError("observation and next_observation differ in their keys or shapes. Give both the same.")
        step["action"] = {} if action is None else self._field(action, "action")
        if reward is not None:
            step["reward"] = self._scalar(reward, "reward", self._cells)
        if extras:
            step["extras"] = {name: self._field(value, name) for name, value in extras.items()}
        flags = (terminated, truncated, True if mask is None else mask, self._length == 0, False)
        step |= {name: self._flag(flag, name, self._cells) for name, flag in zip(FLAGS, flags, strict=True)}
        self._extend(_index(step, None), 1)

    def clear(self) -> None:
        """Forget every step. Views and datasets that were taken before keep their steps.

        Example:
            >>> buffer.clear()
            >>> len(buffer)
            0
        """
        self._arrays, self._length = {}, 0

    def view(self, index: Any, copy: bool = False) -> "Buffer":
        """Take some rows as a Buffer. Rows that did not follow each other never form one episode.

        Args:
            index: A slice, indices or a mask. A forward slice shares memory, and the others copy.
            copy: Whether to copy a forward slice too.

        Returns:
            A Buffer with the same backend and device.

        Example:
            >>> len(buffer.view(slice(2)))
            2
        """
        rows = as_indices(_on_host(index), self._length, "row").ravel()
        if not len(rows):
            return self._like({}, 0)
        chosen: Any = self._storage.convert(rows, "index")
        if isinstance(index, slice) and not copy and (index.step or 1) > 0:
            chosen = slice(*index.indices(self._length))
        arrays = _index(self._arrays, chosen)
        jumps = self._storage.convert(np.diff(rows, prepend=-2) != 1, "index").reshape(-1, *[1] * len(self._cells))
        before = self._storage.convert(np.maximum(rows - 1, 0), "index")
        terminated, truncated, mask = (self._arrays[name][before] for name in FLAGS[:3])
        arrays["late"] = arrays["late"] | (jumps & ~arrays["seam"] & ~((terminated | truncated) & mask))
        arrays["seam"] = arrays["seam"] | jumps
        return self._like(arrays, len(rows))

    def dataset(self) -> Dataset:
        """Copy the steps into a Dataset, environment after environment.

        Returns:
            A Dataset in NumPy arrays. An unfinished episode ends as "open".

        Example:
            >>> report = inspector.check(buffer.dataset())
        """
        arrays: Any = map_leaves(np.copy, self._numpy())
        return saved_buffer.as_dataset(arrays)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an npz file, whole or not at all. `Buffer.load` and `inspector.load` open it.

        Args:
            path: The file to write. An earlier file of that name is replaced.

        Example:
            >>> buffer.save("buffer.npz")
        """
        members: dict[str, Any] = saved_buffer.pack({"backend": self.backend, "n_envs": self.n_envs}, self._numpy())
        with staged(path, (), overwrite=True) as temporary, temporary.open("wb") as file:
            np.savez(file, **members)

    @staticmethod
    def load(path: str | os.PathLike[str], device: Any = None) -> "Buffer":
        """Open a file that `save` wrote.

        Args:
            path: The npz file.
            device: Where the tensors of a torch buffer go. By default the CPU.

        Returns:
            A Buffer with the saved steps and backend.

        Example:
            >>> buffer.save("buffer.npz")
            >>> len(inspector.Buffer.load("buffer.npz")) == len(buffer)
            True
        """
        settings, columns = saved_buffer.unpack(open_source(path), os.fspath(path))
        buffer = Buffer(device=device, **settings)
        if columns:
            arrays = map_leaves(lambda array: buffer._storage.convert(array, "a field"), _index(columns, slice(None)))
            buffer._extend(arrays, len(columns["mask"]))
        return buffer

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        """Give one row as a dict of the arguments of `append`, or a view for a slice or indices."""
        if isinstance(index, slice) or np.ndim(index := _on_host(index)):
            return self.view(index)
        row = int(as_indices(index, self._length, "row"))
        step = _index(self._arrays, row)
        extras = step.pop("extras", {})
        if isinstance(step["action"], dict) and not step["action"]:
            step["action"] = None
        return {"reward": None} | {name: value for name, value in step.items() if name not in ("seam", "late")} | extras

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[row] for row in range(self._length))

    def __add__(self, other: "Buffer") -> "Buffer":
        """Copy both into a new Buffer with this one's backend and device. No episode goes on across the join."""
        if not isinstance(other, Buffer):
            return NotImplemented
        if other.n_envs != self.n_envs:
            raise OptionError(f"Buffers with `n_envs` {self.n_envs} and {other.n_envs} do not add. Add their datasets.")
        total = self._like({}, 0)
        total._capacity = len(self) + len(other)
        for part in filter(len, (self, other)):
            total._extend(map_leaves(lambda array: self._storage.convert(array, "a field"), part._used()), len(part))
        return total

    def __repr__(self) -> str:
        envs = "" if self.n_envs is None else f" of {self.n_envs:,} environments"
        return f"Buffer({self._length:,} rows{envs}, {self.backend}{f' on {self.device}' if self.device else ''})"

    def _like(self, arrays: dict[str, Any], length: int) -> "Buffer":
        # With no room to spare, its first append moves it to storage of its own.
        buffer = Buffer(length, self.backend, self.device, self.n_envs)
        buffer._arrays, buffer._length = arrays, length
        return buffer

    def _used(self) -> Any:
        return _index(self._arrays, slice(self._length))

    def _numpy(self) -> Any:
        return map_leaves(lambda array: as_array(array, "a field"), self._used())

    def _extend(self, rows: Any, count: int) -> None:
        if self._arrays:
            self._require_same_fields(rows)
        start, stop = self._length, self._length + count
        capacity = self._capacity if stop <= self._capacity else max(stop, 2 * self._capacity)

        def written(_: str, pair: list[Any]) -> Any:
            array, new = pair
            dtype = array.dtype if array.dtype == new.dtype else self._storage.common_dtype(array, new)
            if not start or len(array) < stop or dtype != array.dtype:  # a reward of 0 may be followed by one of 0.5
                array, old = self._storage.zeros((capacity, *new.shape[1:]), dtype), array
                array[:start] = old[:start]
            array[start:stop] = new
            return array

        arrays: Any = zip_leaves(written, [self._arrays or rows, rows])
        self._arrays, self._capacity, self._length = arrays, capacity, stop

    def _require_same_fields(self, rows: Any) -> None:
        held: dict[str, Any] = dict(leaves(self._arrays))
        given: dict[str, Any] = dict(leaves(rows))
        if odd := held.keys() ^ given.keys():
            raise MappingError(f"Only some steps have {min(odd).removeprefix('extras.')}. Give all the same fields.")
        for name, new in given.items():
            if new.shape[1:] != held[name].shape[1:]:
                raise MappingError(
                    f"{name} has shape {tuple(new.shape[1:])}, but {tuple(held[name].shape[1:])} in earlier steps. "
                    "Give every step the same shape."
                )
            if self._storage.is_text(new) != self._storage.is_text(held[name]):
                raise MappingError(f"{name} is text in some steps and numbers in others. Give all the same kind.")

    def _field(self, value: Any, name: str) -> Any:
        if isinstance(value := as_parts(value), Mapping):
            return {str(key): self._field(child, f"{name}.{key}") for key, child in value.items()}
        if self._cells and isinstance(value, list):  # one value for each environment, each perhaps a chat
            value = [as_parts(one) if isinstance(one, list) else one for one in value]
        array = self._storage.convert(value, name)
        if tuple(array.shape[: len(self._cells)]) != self._cells:
            raise MappingError(
                f"{name} has shape {tuple(array.shape)}. Give it a first axis of `n_envs`, {self.n_envs}."
            )
        return array

    def _scalar(self, value: Any, name: str, shape: tuple[int, ...]) -> Any:
        array = self._storage.convert(value, name)
        if tuple(array.shape) not in (shape, (*shape, 1)) or self._storage.is_text(array):
            wanted = f"numbers of shape {shape}" if shape else "one number"
            raise MappingError(f"{name} has shape {tuple(array.shape)} and dtype {array.dtype}. Give it {wanted}.")
        return array.reshape(shape)

    def _flag(self, value: Any, name: str, shape: tuple[int, ...]) -> Any:
        if isinstance(value, bool):  # one for all environments
            return self._storage.convert(np.full(shape, value), name)
        return self._storage.convert(self._scalar(value, name, shape) != 0, name)


def _index(arrays: Any, index: Any) -> Any:
    return map_leaves(itemgetter(index), arrays)


def _shapes(value: Any) -> dict[str, tuple[int, ...]]:
    return {name: tuple(array.shape) for name, array in leaves(value)}


def _on_host(index: Any) -> Any:
    return index if isinstance(index, slice) else as_array(index, "index")
