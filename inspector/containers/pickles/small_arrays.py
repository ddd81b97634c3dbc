"""A shortcut for the small arrays and scalars that make up a pickled list of steps.

NumPy pickles each in up to 20 instructions. Under protocols 4 and 5, two arrays of one shape and dtype differ only in
their data, so the instructions around the data are decoded once and afterwards only compared.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from inspector.containers.pickles.numpy_records import array_of, dtype_of

_MOST_BYTES = 4096  # for a larger array, the instructions are a negligible cost
_PARTS = {
    b"<get>": rb"(?:h.|j.{4})",  # BINGET, LONG_BINGET
    b"<put>": rb"\x94",  # MEMOIZE
    b"<shape>": rb"(?P<shape>(?:K.|M..){1,3})(?P<axes>[\x85-\x87])\x94",  # BININT1 or BININT2, then TUPLE1 to TUPLE3
    b"<size>": rb"(?P<size>C.|B.{4}|\x96.{8})",  # SHORT_BINBYTES, BINBYTES, BYTEARRAY8
    b"<dtype>": rb"(?P<dtype>h.|j.{4})",
}


def _pattern(text: bytes) -> re.Pattern[bytes]:
    return re.compile(re.sub(rb"(?<!P)<\w+>", lambda part: _PARTS[part[0]], text), re.DOTALL)


class _Encoding(NamedTuple):
    before: re.Pattern[bytes]  # the instructions between the maker and the data
    after: re.Pattern[bytes]
    slots: int  # how many memo slots these instructions fill
    slot: int  # which of those slots holds the array


_ENCODINGS = {
    "numpy.core.multiarray._reconstruct": _Encoding(
        _pattern(rb"<get>K\x00\x85<put><get>\x87<put>R<put>\(K\x01<shape><dtype>\x89<size>"),
        _pattern(rb"<put>t<put>b"),
        slots=6,
        slot=2,
    ),
    "numpy.core.numeric._frombuffer": _Encoding(
        _pattern(rb"\(<size>"), _pattern(rb"<put><dtype><shape>(?P<order>h.|j.{4})t<put>R<put>"), slots=4, slot=3
    ),
    "numpy.core.multiarray.scalar": _Encoding(
        _pattern(rb"<dtype><size>"), _pattern(rb"<put>\x86<put>R<put>"), slots=3, slot=2
    ),
}


class SmallArrays:
    """Reads the arrays of one pickle."""

    def __init__(self, stack: list[Any], memo: dict[int, Any]) -> None:
        self.stack, self.memo = stack, memo
        self.skipped = 0  # memo slots left empty: of shapes and argument tuples, to which no pickler refers again
        self.misses = 0  # cache misses, which take longer than hits
        # The bytes before the data -> (data size, the bytes after the data, shape, dtype).
        self._forms: dict[bytes, tuple[int, bytes, tuple[int, ...], np.dtype[Any]]] = {}

    def read(self, maker: str, window: bytes, at: int) -> int:
        """Push the small array whose opcodes start at `at`, and return their end. Return 0 if none starts there."""
        if (encoding := _ENCODINGS.get(maker)) is None:
            return 0
        before, _, slots, slot = encoding
        if (found := before.match(window, at)) is None:
            return 0
        start, form = found.end(), self._forms.get(found[0])
        if form is None or not window.startswith(form[1], start + form[0]):
            if (form := self._learn(encoding, found, window)) is None:
                return 0
            self._forms[found[0]] = form
        size, after, shape, dtype = form
        array = np.ndarray(shape, dtype, window[start : start + size])
        self.stack.append(value := array if shape else array[()])
        self.memo[len(self.memo) + self.skipped + slot] = value
        self.skipped += slots - 1
        return start + size + len(after)

    def _learn(self, encoding: _Encoding, before: re.Match[bytes], window: bytes) -> Any:
        self.misses += 1
        size = int.from_bytes(before["size"][1:], "little")
        # Python shares each bytes object of one byte, so a later array may refer to its slot.
        if not 1 < size <= _MOST_BYTES or (after := encoding.after.match(window, before.end() + size)) is None:
            return None
        parts = before.groupdict() | after.groupdict()
        shape = tuple(map(_number, re.findall(rb"(?s)K.|M..", parts.get("shape", b""))))
        dtype = dtype_of(self.memo[_number(parts["dtype"])])
        is_plain = dtype.kind in "biuf" and dtype.isnative and len(shape) == parts.get("axes", b"\x84")[0] - 0x84
        if not is_plain or ("order" in parts and self.memo[_number(parts["order"])] != "C"):
            return None
        array_of(shape, dtype, bytes(size))  # refuses a shape that does not match the size
        return size, after[0], shape, dtype


def _number(instruction: bytes) -> int:
    return int.from_bytes(instruction[1:], "little")
