"""A column: rows of one shape and dtype, read on demand."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from inspector.core.indices import Array, Indices, as_indices

CHUNK_BYTES = 16 * 2**20


class Column(ABC):
    """A lazy array with a row for each step. Index it with an integer, a slice, indices or a mask to read those rows.

    The result is a NumPy array, which may be read-only. Subclasses implement `read` and `take`, and must survive
    pickling, for DataLoader workers.

    Attributes:
        shape: (N, ...), where N is the number of rows.
        dtype: The NumPy dtype. Text has the dtype object, or a string dtype.
        row_shape: The shape of one row.
        row_bytes: The bytes of one row in memory.

    Example:
        >>> ds.observations[:5].shape
        (5, 8)
    """

    sequential = False  # whether reaching a row means unpacking all the rows before it
    direct = False  # whether scattered rows are read without decoding, or opening, anything around them

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.shape = tuple(map(int, shape))
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.row_shape = self.shape[1:]
        self.row_bytes = math.prod(self.row_shape) * self.dtype.itemsize

    @abstractmethod
    def read(self, start: int, stop: int) -> Array:
        """Read rows start..stop-1, with 0 <= start <= stop <= len. The result may be read-only."""

    @abstractmethod
    def take(self, rows: Indices) -> Array:
        """Gather rows into a new, writable array. `rows` has one axis, is in range, and may repeat or be empty."""

    def copy_from_array(self, copy: Callable[[Array], Array], n_rows: int) -> Array | None:
        """Call `copy` with all rows as one array, if the column has them in memory or in a mapped file.

        This lets a batch use NumPy's fastest copy. `copy` reads about `n_rows` rows, and must keep no view of the
        array. Returns its result, or None if the caller has to use `read` or `take` instead.
        """
        return None

    @property
    def ndim(self) -> int:
        """The number of axes, that of the rows included."""
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes of all rows in memory."""
        return len(self) * self.row_bytes

    @property
    def is_numeric(self) -> bool:
        """Whether the column holds numbers or booleans, and not text."""
        return self.dtype.kind in "biuf"

    def chunks(self, max_bytes: int = CHUNK_BYTES) -> Iterator[tuple[int, Array]]:
        """Yield the whole column as (first row, rows), a bounded piece at a time."""
        size = max(1, max_bytes // max(1, self.row_bytes))
        for start in range(0, len(self), size):
            yield start, self.read(start, min(start + size, len(self)))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            first, *rest = index
            if first is Ellipsis:
                return self[:][index]
            if isinstance(first, slice):
                return self[first][(slice(None), *rest)]
            rows = as_indices(first, len(self), "row")
            return self.take(rows.ravel())[(np.arange(rows.size).reshape(rows.shape), *rest)]
        if index is Ellipsis:
            return self.read(0, len(self))
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop, _ = index.indices(len(self))
            return self.read(start, max(start, stop))
        rows = as_indices(index, len(self), "row")
        if rows.ndim == 0:
            return self.read(int(rows), int(rows) + 1)[0]
        return self.take(rows.ravel()).reshape(rows.shape + self.row_shape)

    def __iter__(self) -> Iterator[Any]:
        for _, chunk in self.chunks():
            yield from chunk

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self[:], dtype=dtype, copy=copy or None)

    def __repr__(self) -> str:
        return f"Column(shape={self.shape}, dtype={self.dtype})"


class ArrayColumn(Column):
    """An array in memory. It is not copied, and cannot be changed through the column."""

    direct = True

    def __init__(self, array: Array) -> None:
        super().__init__(array.shape, array.dtype)
        self.array = array.view()
        self.array.flags.writeable = False

    def read(self, start: int, stop: int) -> Array:
        return self.array[start:stop]

    def take(self, rows: Indices) -> Array:
        return take_rows(self.array, rows)

    def copy_from_array(self, copy: Callable[[Array], Array], n_rows: int) -> Array | None:
        return copy(self.array) if type(self) is ArrayColumn else None  # a subclass may read in its own way


class RangeColumn(Column):
    """The numbers 0..n-1, which take no memory."""

    def __init__(self, n: int) -> None:
        super().__init__((n,), np.int64)

    def read(self, start: int, stop: int) -> Array:
        return np.arange(start, stop, dtype=np.int64)

    def take(self, rows: Indices) -> Array:
        return rows.copy()


def take_rows(array: Array, rows: Indices) -> Array:
    """Gather rows. NumPy's `take` is the fastest way, but it first copies a strided or unaligned array whole."""
    flags = array.flags
    if flags.c_contiguous and flags.aligned:
        return array.take(rows, axis=0)
    if flags.c_contiguous and not array.dtype.hasobject:  # such as a member of an npz; bytes are always aligned
        taken = array.reshape(len(array), -1).view(np.uint8).take(rows, axis=0)
        return taken.view(array.dtype).reshape(len(rows), *array.shape[1:])
    return array[rows]


def blank_column(n: int, like: Column) -> Column:
    """Make n rows of zeros, or of empty text, which take no memory."""
    return ArrayColumn(np.broadcast_to(blank(like.row_shape, like.dtype), (n, *like.row_shape)))


def blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return np.full(shape, "", object) if dtype.kind == "O" else np.zeros(shape, dtype)
