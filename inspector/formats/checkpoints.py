"""Dopamine's ring buffer, which ReAgent's descends from, and its checkpoints: files named `NAME_ckpt.NUMBER.gz`."""

import re
from functools import partial

import numpy as np

from inspector.containers.tree import Lazy, Tree
from inspector.core.assumption import Assumption
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import MappingError, OptionError
from inspector.core.indices import Mask
from inspector.formats.state import array, count, declared_count, entry
from inspector.loader.layout import Ring

_FILE = re.compile(r"(.+)_ckpt\.(\d{1,18})(?:\.gz)?")
_STORE = "$store$_"
_NEEDED = ("observation", "action", "reward", "terminal")
_PADDING_MASK = "is_step"
FIELDS = {role: role for role in ("observation", "action", "reward")}


def checkpoints_of(tree: Tree, name: str = "add_count") -> list[int]:
    """List the numbers of the checkpoints that have a file of this name, in ascending order."""
    return sorted(int(found[2]) for file in tree if (found := _FILE.fullmatch(file)) and found[1] == name)


def is_ring(tree: Tree, *names: str) -> bool:
    """Tell whether the tree is a ring buffer, or a folder of its checkpoints, that has these attributes."""
    if "_store" in tree:
        return all(name in tree for name in ("add_count", *names))
    return all(checkpoints_of(tree, name) for name in ("add_count", *names))


class Checkpoint:
    """The buffer itself, or one checkpoint of a folder: by default the newest."""

    def __init__(self, tree: Tree, number: int | None) -> None:
        self.notes: list[str] = []
        self.state = tree if "_store" in tree else self._saved(tree, number)
        store = entry(self.state, "_store")
        self.steps = {name: array(store, name) for name in _NEEDED}
        self.steps |= {name: column for name, column in store.items() if isinstance(column, Column)}
        self.capacity, self.add_count = len(self.steps["terminal"]), count(self.state, "add_count")
        if self.add_count < 1 or not self.capacity:
            raise MappingError("It holds no steps. If there are other checkpoints, choose one with `checkpoint`.")
        if odd := [name for name, column in self.steps.items() if len(column) != self.capacity]:
            raise MappingError(f"{odd[0]} and terminal differ in length. Check that the files belong together.")
        wrapped = self.add_count > self.capacity
        self.ring = Ring(min(self.add_count, self.capacity), self.add_count % self.capacity, wrapped)
        self.terminal: Mask = self.steps["terminal"][:].reshape(self.capacity, -1).any(axis=1)
        self.stack_size = declared_count(self.state.get("_stack_size"))  # which no checkpoint holds

    def _saved(self, folder: Tree, number: int | None) -> Tree:
        """Read the buffer's attributes from the files of one checkpoint."""
        numbers = checkpoints_of(folder)
        listing = ", ".join(map(str, numbers)) if len(numbers) < 9 else f"{numbers[0]} to {numbers[-1]}"
        if number is not None and number not in numbers:
            raise OptionError(f"There is no checkpoint {number}. Set `checkpoint` to one of: {listing}.")
        if number is None and len(numbers) > 1:
            text = f"Only the newest of the checkpoints {listing} is read. Choose another with `checkpoint`."
            self.notes.append(Assumption(text, {"checkpoint": numbers[-1]}, confirms=True))
        number = numbers[-1] if number is None else number
        found = (match for name in folder if (match := _FILE.fullmatch(name)) and int(match[2]) == number)
        files = {match[1]: Lazy(partial(folder.__getitem__, match.string)) for match in found}
        if missing := [f"{_STORE}{name}_ckpt.{number}.gz" for name in _NEEDED if _STORE + name not in files]:
            raise MappingError(f"The file {missing[0]} is missing. Copy it, or set `checkpoint`.")
        store = {name.removeprefix(_STORE): file for name, file in files.items() if name.startswith(_STORE)}
        return Tree({**files, "_store": Tree(store)})

    def mask_padding(self, ended: Mask, stack_size: int) -> dict[str, str]:
        """Mark the stack_size - 1 zero rows before each episode as no steps, and return the role that does so."""
        if stack_size == 1:
            return {}
        size, position, wrapped = self.ring[:3]
        order = (np.arange(size) + (position if wrapped else 0)) % self.capacity
        first_rows = self.steps["observation"][order[: stack_size - 1]]
        is_zero = ~first_rows.reshape(len(first_rows), -1).any(axis=1)
        # Rows since the last end; a wrapped ring may begin with any part of the padding, or with none.
        after_end = np.maximum.accumulate(np.where(np.roll(ended[order], 1), np.arange(size), 0))
        padding = (np.arange(size) - after_end < stack_size - 1) & (after_end > 0)
        padding[: len(is_zero)] |= np.minimum.accumulate(is_zero)
        rows = order[padding]
        if not (wrapped or is_zero.all()) or self.steps["action"][rows].any() or self.steps["reward"][rows].any():
            raise MappingError(f"The {stack_size - 1} rows before each episode are not all zero. Set `stack_size`.")
        is_step = np.ones(self.capacity, bool)
        is_step[rows] = False
        self.steps[_PADDING_MASK] = ArrayColumn(is_step)
        return {"mask": _PADDING_MASK}
