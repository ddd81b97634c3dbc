"""NumPy's npy files. An npz is a zip of them."""

import io
import math
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.lib import format as npy_format

from inspector.containers.arrays import column_node, only_row
from inspector.containers.compression import Unpacked
from inspector.containers.files import File, FileSlice, wrap_errors
from inspector.containers.limits import require_entries, require_expansion, require_fields, require_memory
from inspector.containers.raw import WHOLE_BYTES, raw_column
from inspector.containers.tree import Items, Node

_MAX_HEADER_BYTES = 2**20  # NumPy's own 10,000 would refuse records of a few hundred fields
_CACHED_HEADER_BYTES = 256
_LONGEST_ROUND = 12
_FEWEST_ROUNDS = 3  # repeats needed to infer a saving loop; a single (s, a, s', r) can look like two

_Header: TypeAlias = tuple[tuple[int, ...], bool, np.dtype[Any]]  # shape, Fortran order, dtype


def read_npy(file: File) -> Node:
    """Read an npy file. Arrays that were saved one after another to an open file become a list."""
    nodes: list[Node] = []
    forms, start = [], 0
    with wrap_errors(file, "a NumPy array"), file.open() as stream:
        while not nodes or _has_array_at(file, stream, start):
            require_entries(len(nodes), file.name)
            shape, fortran, dtype = _header(stream)
            offset = stream.tell()
            if dtype.hasobject:
                from inspector.containers.pickles.pickle_files import read_pickle

                start = _end_of_pickle(file, stream)
                nodes.append(read_pickle(FileSlice(file, 0, start, file.name) if start < file.size else file, offset))
            else:
                require_fields(len(dtype.names or ()), file.name)
                node = column_node(raw_column(file, shape or (1,), dtype, offset, fortran))
                nodes.append(node if shape else only_row(node))
                start = offset + math.prod(shape) * dtype.itemsize
            forms.append((len(shape), shape[1:], dtype.kind))
    return nodes[0] if len(nodes) == 1 else _in_rounds(nodes, forms)


def _has_array_at(file: File, stream: BinaryIO, start: int) -> bool:
    """Tell whether another array begins at `start`. If so, leave the stream there."""
    if isinstance(file, Unpacked) and file.declared is None:
        if start > WHOLE_BYTES and file.gzip_size == start % 2**32:  # spares unpacking gigabytes of Atari frames
            return False
        require_expansion(start, file.stored_size, file.name)
    elif start >= file.size:
        return False
    stream.seek(start)
    found = stream.read(len(npy_format.MAGIC_PREFIX))
    stream.seek(start)
    return found == npy_format.MAGIC_PREFIX


def _end_of_pickle(file: File, stream: BinaryIO) -> int:
    """Find the end of a pickled array: the STOP instruction before the next array, or the end of the file."""
    require_memory(file.size, file.name, file.stored_size)
    seam, window = b"." + npy_format.MAGIC_PREFIX, b""
    while data := stream.read(io.DEFAULT_BUFFER_SIZE):
        window = window[-len(seam) :] + data
        if (at := window.find(seam)) >= 0:
            return stream.tell() - len(window) + at + 1
    return file.size


def _in_rounds(nodes: Sequence[Node], forms: Sequence[object]) -> Items:
    """Group the arrays into tuples, if a loop saved the same few arrays for each step or episode."""
    for size in range(1, min(_LONGEST_ROUND, len(nodes) // _FEWEST_ROUNDS) + 1):
        if forms[size:] == forms[:-size]:
            rounds = [Items(nodes[at : at + size], "tuple") for at in range(0, len(nodes), size)]
            return Items(rounds if size > 1 else nodes)
    return Items(nodes)


def _header(stream: BinaryIO) -> _Header:
    major, _ = npy_format.read_magic(stream)
    length = stream.read(2 if major == 1 else 4)
    if (size := int.from_bytes(length, "little")) > _MAX_HEADER_BYTES:
        raise ValueError("its header is too long")
    parse = _parse_header if size > _CACHED_HEADER_BYTES else _parse_short_header
    return parse(major, length + stream.read(size))


def _parse_header(major: int, data: bytes) -> _Header:
    read_header = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):  # NumPy remarks on headers that Python 2 wrote
        shape, fortran, dtype = read_header(io.BytesIO(data), max_header_size=_MAX_HEADER_BYTES)
    if major == 3 and dtype.names:  # version 3 differs from 2 only in that field names are UTF-8
        dtype.names = tuple(name.encode("latin1").decode() for name in dtype.names)
    return shape, fortran, dtype


_parse_short_header = lru_cache(4096)(_parse_header)  # parsing takes longer than reading an episode's array
