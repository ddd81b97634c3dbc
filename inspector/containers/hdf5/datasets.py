"""HDF5 datasets as columns: contiguous ones are read in place, and chunked ones a block of rows at a time."""

import math
from typing import Any

import h5py
import numpy as np

from inspector.containers.arrays import array_node, as_text, column_node, only_row
from inspector.containers.files import HELD_GROWTH, cut_off
from inspector.containers.hdf5.links import follow, neighbour
from inspector.containers.hdf5.place import Place
from inspector.containers.images import ImageColumn, rows_as_bytes
from inspector.containers.limits import require_memory, require_plausible
from inspector.containers.raw import WHOLE_BYTES, block_offsets, raw_column, require_rows
from inspector.containers.tree import Items, Node
from inspector.core.cache import BlockColumn
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import ReadError, import_extra
from inspector.core.indices import Array
from inspector.core.views import Joined, Mapped

_BLOCK_BYTES = 2**20  # of a large column: small enough that one episode reads little else
_SMALL_BYTES = 2**16  # an episode's rewards or flags are read at once, since opening them again costs more
_RAGGED_BYTES = 2**14  # the assumed size of a variable-length row, such as a JPEG frame
_ALL = h5py.h5s.ALL
# Translating between HDF5's types and NumPy's takes as long as reading an episode's rewards.
_COMMON = {dtype: h5py.h5t.py_create(dtype, logical=True) for dtype in map(np.dtype, ("f4", "f8", "?", "i8"))}


def dataset_node(place: Place, dataset: Any, virtual: bool = True) -> Node:
    """Convert an HDF5 dataset to a Node. Call this within `place.wrap_errors()`."""
    shape, dtype = dataset.shape, _dtype(dataset)
    if shape is None:
        return None
    properties = dataset.get_create_plist()
    layout = properties.get_layout()
    if layout == h5py.h5d.VIRTUAL:
        return _virtual(place, dataset, properties, virtual)
    if properties.get_external_count():
        return _external(place, dataset, properties)
    if layout == h5py.h5d.CHUNKED:
        _require_filters(place, properties)
    if dtype.kind in "biuf" and shape[1:] in ((), (1,)) and math.prod(shape) * dtype.itemsize <= _SMALL_BYTES:
        out = np.zeros(shape, dtype)
        dataset.read(_ALL, _ALL, out, _COMMON.get(dtype))
        return array_node(out)
    column = _column(place, dataset, dtype, properties.get_chunk() if layout == h5py.h5d.CHUNKED else None)
    if dtype.kind == "O" and not h5py.check_string_dtype(dtype):  # rows of different lengths, or references
        return _ragged(column, place.name) if h5py.check_vlen_dtype(dtype) else None
    return column_node(column) if shape else only_row(column_node(column))


def single_number(attribute: Any) -> bool | int | float | None:
    """Read an attribute that is one number, several times faster than h5py's `attrs`. Return None for any other."""
    dtype = _dtype(attribute)
    if dtype not in _COMMON or attribute.shape != ():
        return None
    attribute.read(out := np.zeros((), dtype), _COMMON[dtype])
    return out.item()


def _dtype(dataset: Any) -> np.dtype[Any]:
    stored = dataset.get_type()
    for dtype, known in _COMMON.items():
        if stored.equal(known):
            return dtype
    return stored.dtype


def _ragged(column: Column, name: str) -> Node:
    first = column[0] if column.ndim == 1 and len(column) else None
    if first is not None and first.dtype == np.uint8 and ImageColumn.decodes(first.tobytes()):
        return ImageColumn(Mapped(rows_as_bytes, [column], (), object), name)
    return Items(column[:].ravel())


def _column(place: Place, dataset: Any, dtype: np.dtype[Any], chunk: tuple[int, ...] | None) -> Column:
    """Check the declared size, and choose how the dataset's rows are read."""
    shape, dtype = (dataset.shape or (1,)) + dtype.shape, dtype.base
    stored = min(dataset.get_storage_size(), place.file.size)
    require_plausible(shape, dtype.itemsize, stored, place.name)
    if chunk:
        require_memory(math.prod(chunk) * dtype.itemsize, f"A chunk of {place.name}", stored)
    elif stored and dtype.kind in "biuf" and _is_as_in_numpy(dataset) and (offset := dataset.get_offset()):
        if (end := offset + math.prod(shape) * dtype.itemsize) > place.file.size:
            raise cut_off(place.name, end, place.file.size)
        return raw_column(place.file, shape, np.dtype(dtype.str), offset)
    column = _DecodedColumn(place, shape, dtype, chunk[0] if chunk else 1, stored)
    in_memory = place.file.in_memory and column.is_numeric and column.nbytes <= HELD_GROWTH * stored
    return ArrayColumn(column[:]) if in_memory else column


def _is_as_in_numpy(dataset: Any) -> bool:
    """Tell whether the stored bytes have NumPy's layout. HDF5 also allows unusual precision and padding."""
    return dataset.get_type() == h5py.h5t.py_create(dataset.dtype, logical=True)


class _DecodedColumn(BlockColumn):
    def __init__(self, place: Place, shape: tuple[int, ...], dtype: Any, chunk_rows: int, stored: int) -> None:
        self.place, self.stored = place, stored
        self.is_text = dtype.kind == "O" and h5py.check_string_dtype(dtype) is not None
        itemsize = _RAGGED_BYTES if dtype.kind == "O" and not self.is_text else dtype.itemsize
        row_bytes = max(1, math.prod(shape[1:]) * itemsize)
        rows = shape[0]
        if rows * row_bytes > WHOLE_BYTES:
            rows = chunk_rows * max(1, _BLOCK_BYTES // (chunk_rows * row_bytes))
            # Automatic chunks are thin and long, so whole ones across an image's pixels can add up to gigabytes.
            rows = min(rows, max(1, 4 * WHOLE_BYTES // row_bytes))
        super().__init__(block_offsets(shape[0], rows), shape[1:], dtype if dtype.names else dtype.str)

    def read(self, start: int, stop: int) -> Array:
        require_rows(self, stop - start, self.stored, self.place.name)
        return super().read(start, stop)

    def decode(self, block: int) -> Array:
        start, stop = self.offsets[block : block + 2].tolist()
        with self.place.wrap_errors():
            dataset = self.place.open()
            _require_filters(self.place, dataset.get_create_plist())  # a new process has not loaded them yet
            if len(self.offsets) == 2 and self.is_numeric and dataset.shape == self.shape:
                rows = np.zeros(self.shape, self.dtype)
                dataset.read(_ALL, _ALL, rows)
                return rows
            found = h5py.Dataset(dataset)
            if found.shape:
                rows = found[start:stop]
            else:
                rows = np.empty(self.shape, self.dtype)
                rows[0] = found[()]
            return as_text(rows) if self.is_text else rows


def _require_filters(place: Place, properties: Any) -> None:
    for number in range(properties.get_nfilters()):
        code = properties.get_filter(number)[0]
        if not h5py.h5z.filter_avail(code):
            import_extra("hdf5plugin", f"{place.name} is compressed with filter {code}. Reading it")
        if not h5py.h5z.filter_avail(code):
            raise ReadError(f"{place.name} is compressed with the unknown filter {code}. Save it again with gzip.")


def _external(place: Place, dataset: Any, properties: Any) -> Node:
    relative, offset, _ = properties.get_external(0)
    file = neighbour(place, relative.decode())
    if properties.get_external_count() > 1 or not _is_as_in_numpy(dataset):
        raise ReadError(f"{place.name} is split over external files. Copy it into one file with h5repack.")
    return column_node(raw_column(file, dataset.shape, dataset.dtype, offset))


def _virtual(place: Place, dataset: Any, properties: Any, allowed: bool) -> Node:
    """Read a virtual dataset that joins whole arrays end to end. HDF5 itself would read a missing source as zeros."""
    refusal = ReadError(
        f"{place.name} is a virtual dataset that is not a plain concatenation of whole arrays. "
        "Copy it into an ordinary dataset with h5repack."
    )
    parts: dict[int, Column] = {}
    for number in range(properties.get_virtual_count() if allowed else 0):
        relative = properties.get_virtual_filename(number)
        file = place.file if relative == "." else neighbour(place, relative)
        source = follow(Place(file, b"/"), properties.get_virtual_dsetname(number).encode())
        part = dataset_node(source, source.open(), virtual=False)
        target = properties.get_virtual_vspace(number)
        first, last = target.get_select_bounds()
        if not isinstance(part, Column) or part.shape != (last[0] - first[0] + 1, *dataset.shape[1:]):
            raise refusal
        if part.dtype != dataset.dtype or target.get_select_npoints() != math.prod(part.shape):
            raise refusal
        parts[first[0]] = part
    starts = sorted(parts)
    if not parts or [0, *(start + len(parts[start]) for start in starts)] != [*starts, dataset.shape[0]]:
        raise refusal
    return Joined([parts[start] for start in starts])
