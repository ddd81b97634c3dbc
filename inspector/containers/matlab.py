"""MATLAB files up to version 7. A vector has one axis, and a 1 x 1 matrix is a number."""

import math
import struct
import warnings
import zlib
from typing import Any

import numpy as np

from inspector.containers.files import File, wrap_errors
from inspector.containers.limits import require_depth, require_memory
from inspector.containers.objects import tree_of
from inspector.containers.tree import Node
from inspector.core.errors import ReadError, import_extra

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_COMPLEX = 0x800


def read_matlab(file: File) -> Node:
    scipy_io = import_extra("scipy.io", f"Reading {file.name}, a MATLAB file,")
    with wrap_errors(file, "a MATLAB file"), warnings.catch_warnings(action="ignore"):
        _require_sound(file)
        with file.open_whole() as stream:
            variables = scipy_io.loadmat(stream, mat_dtype=True)
        variables = {name: value for name, value in variables.items() if name[:2] != "__"}
        if variables and all(isinstance(value, scipy_io.matlab.MatlabOpaque) for value in variables.values()):
            raise ReadError(
                f"{file.name} holds only MATLAB objects, such as a table or an agent, which only MATLAB can read. "
                "Save plain arrays or structs there, for example with table2struct."
            )
        return tree_of({name: _plain(value) for name, value in variables.items()}, "mat")


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray):  # a sparse matrix
        return None
    if value.dtype.names:
        structs = [{name: _plain(row[name]) for name in value.dtype.names} for row in value.ravel(order="F")]
        return structs[0] if len(structs) == 1 else structs
    if value.dtype.kind == "O":
        rows = [[_plain(cell) for cell in row] for row in value.reshape(len(value), -1)] if value.size else []
        return [cell for row in rows for cell in row] if 1 in value.shape else rows
    return as_vector(np.asarray(value))


def as_vector(array: Any) -> Any:
    """Reduce MATLAB's 1 x 1 to a scalar, and its 1 x N, N x 1 and 1 x 1 x N to shape (N,)."""
    if array.size == 1:
        return array.item()
    is_vector = (array.ndim == 2 and (1 in array.shape or not array.size)) or array.shape[:-1] == (1, 1)
    return array.ravel() if is_vector else array


def _require_sound(file: File) -> None:
    """Validate every tag first: SciPy's reader crashes on an unknown type, and allocates any declared size."""
    data = memoryview(file.read_bytes())
    order = "<" if bytes(data[126:128]) == b"IM" else ">"
    at, total = _HEADER_BYTES, 0
    packed: list[tuple[memoryview, int]] = []
    while at < len(data):
        kind, size = struct.unpack_from(order + "II", data, at)
        if at + 8 + size > len(data):
            raise EOFError("it ends in the middle of a variable")
        if kind == _COMPRESSED:
            body = data[at + 8 : at + 8 + size]
            unpacked = 8 + struct.unpack(order + "II", zlib.decompressobj().decompress(body[:4096], 8))[1]
            require_memory(total := total + unpacked, file.name, file.stored_size)
            packed.append((body, unpacked))
        else:
            _check_matrix(data[at + 8 : at + 8 + size], order, 0, file.name)
        at += 8 + size
    for body, unpacked in packed:
        _check_matrix(memoryview(zlib.decompressobj().decompress(body, unpacked))[8:], order, 0, file.name)


def _check_matrix(data: memoryview, order: str, depth: int, name: str) -> None:
    require_depth(depth, name)
    if not (parts := _elements(data, order)):
        return
    flags = struct.unpack(order + "II", parts[0][1])[0]
    matrices = [body for kind, body in parts if kind == _MATRIX]
    for body in matrices:
        _check_matrix(body, order, depth + 1, name)
    kind, layout = flags & 0xFF, "".join("m" if part == _MATRIX else "d" for part, _ in parts)
    if kind == _OPAQUE:
        expected = "ddddm"
    else:
        count = math.prod(np.frombuffer(parts[1][1], order + "u4").tolist())
        if kind != _SPARSE and count > len(data):
            raise ValueError("a variable is larger than its data")
        expected = _layout(kind, flags, count, parts, order)
    if layout != expected:
        raise ValueError("a variable's contents do not match its MATLAB class")


def _layout(kind: int, flags: int, count: int, parts: list[tuple[int, memoryview]], order: str) -> str:
    """List the elements that this MATLAB class needs, as "d" for data and "m" for a nested matrix."""
    if kind in (_STRUCT, _OBJECT):
        start = 3 if kind == _STRUCT else 4
        fields = len(parts[start + 1][1]) // struct.unpack(order + "I", parts[start][1])[0]
        return "d" * (start + 2) + "m" * min(count * fields, len(parts))
    if kind in (_CELL, _FUNCTION):
        return "ddd" + "m" * (count if kind == _CELL else 1)
    return "d" * ((6 if kind == _SPARSE else 4) + (kind != _CHAR and bool(flags & _COMPLEX)))


def _elements(data: memoryview, order: str) -> list[tuple[int, memoryview]]:
    parts, at = [], 0
    while at < len(data):
        kind, size = struct.unpack_from(order + "II", data, at)
        start = at + 8
        if kind >> 16:  # up to four bytes share the eight of their tag
            kind, size, start = kind & 0xFFFF, kind >> 16, at + 4
        if (kind != _MATRIX and kind not in _DATA_TYPES) or start + size > len(data) or (start == at + 4 and size > 4):
            raise ValueError("an element has an unknown type or an impossible size")
        parts.append((kind, data[start : start + size]))
        at = start + size + -(start + size) % 8
    return parts
