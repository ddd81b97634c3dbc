"""Pickle's stack machine, with every instruction that would import or call something writing a Record instead.

`pickle.Unpickler` is not enough, even with `find_class` replaced: five bytes can make it fill gigabytes for its memo,
hashing a deeply nested key crashes the interpreter, and it cannot step over the arrays that joblib writes in between.
"""

import codecs
import pickle
import pickletools
import re
import struct
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

from inspector.containers.files import File
from inspector.containers.limits import require_instructions, require_memory
from inspector.containers.pickles.records import Name, Record, name_of
from inspector.containers.pickles.small_arrays import SmallArrays

PERSISTENT = Name("persistent id")
_WINDOW = 2**16
_RARE_COST = 10  # a rare instruction takes as long as this many common ones
_CREDIT = 64  # 1/64 of the file counts as read from the start, since the most repetitive lists may come first
_MARGIN = 300  # the longest instruction whose length takes one byte fits in this
_FLOAT, _INT, _UINT, _SHORT = (struct.Struct(code).unpack_from for code in (">d", "<i", "<I", "<H"))
_TEXT_START = re.compile(rb"\(+[dl]p[01]\n|c[\w.]+\n[\w.]+\n[pq(]|\(+[cIFSVi].*\n|[}\]]q[\0\1]")


def is_pickle(head: bytes) -> bool:
    if head[:1] == pickle.PROTO:
        return head[1:2] in (b"\2", b"\3", b"\4", b"\5")
    if not _TEXT_START.match(head):
        return False
    try:  # protocols 0 and 1 have no signature, and a table could begin like them
        with warnings.catch_warnings(action="ignore"):
            return len(list(zip(range(5), pickletools.genops(head), strict=False))) > 2
    except ValueError:
        return False


class Machine:
    """Reads one pickle after another from a stream. `after_build` gives the state to keep for an object."""

    def __init__(self, stream: BinaryIO, file: File, after_build: Callable[["Machine", Record], Any]) -> None:
        self.stream, self.file, self.after_build = stream, file, after_build
        self.window, self.at = b"", 0
        self.instructions = 0  # counted for the limit: instructions cost far more than an array's bytes
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}
        self.arrays = SmallArrays(self.stack, self.memo)
        self.persistent_ids: list[Any] = []

    def tell(self) -> int:
        return self.stream.tell() - len(self.window) + self.at

    def peek(self) -> bytes:
        self._refill()
        return self.window[self.at : self.at + _MARGIN]

    def load(self) -> Any:
        outer = self.stack, self.marks, self.memo, self.arrays  # joblib puts one pickle in the middle of another
        self.stack, self.marks, self.memo = [], [], {}
        self.arrays = SmallArrays(self.stack, self.memo)
        while (code := self._run_common()) != pickle.STOP:
            if code not in _RARE:
                raise ValueError(f"byte {self.tell():,} is not a valid pickle opcode")
            _RARE[code](self)
            self.instructions += _RARE_COST
        self.instructions += _RARE_COST * (2 + self.arrays.misses)
        value = self.stack.pop()
        self.stack, self.marks, self.memo, self.arrays = outer
        return value

    def _run_common(self) -> bytes:  # noqa: C901 - a call for each instruction would double the time
        """Run the frequent opcodes inline, and return the first opcode that is not one of them."""
        stack, memo, arrays, window, at = self.stack, self.memo, self.arrays, self.window, self.at
        push, safe = stack.append, len(window) - _MARGIN
        extra = 0  # the extra cost of slow instructions
        for count in range(self.instructions, sys.maxsize):
            if at >= safe:
                self.at, self.instructions = at, count + extra
                self._refill()
                window, at = self.window, self.at
                safe = len(window) - _MARGIN
                if at >= len(window):
                    raise EOFError("it ends in the middle of a pickle")
            code = window[at]
            at += 1
            if code == 0x94:  # MEMOIZE
                memo[len(memo) + arrays.skipped] = stack[-1]
            elif code == 0x68 or code == 0x6A:  # BINGET, LONG_BINGET
                if code == 0x68:
                    value, at = memo[window[at]], at + 1
                else:
                    value, at = memo[_UINT(window, at)[0]], at + 4
                if type(value) is Name and (end := arrays.read(value, window, at)):
                    at, extra = end, extra + _RARE_COST
                else:
                    push(value)
            elif code == 0x4B:  # BININT1
                push(window[at])
                at += 1
            elif code == 0x72:  # LONG_BINPUT
                memo[_UINT(window, at)[0]] = stack[-1]
                at += 4
            elif code == 0x85:  # TUPLE1
                stack[-1] = (stack[-1],)
            elif code == 0x47:  # BINFLOAT
                push(_FLOAT(window, at)[0])
                at, extra = at + 8, extra + 1  # counts double, since a run of floats compresses very well
            elif code == 0x28:  # MARK
                self.marks.append(len(stack))
            elif code == 0x74:  # TUPLE
                start = self.marks.pop()
                stack[start:] = (tuple(stack[start:]),)
            elif code == 0x52:  # REDUCE
                args = stack.pop()
                stack[-1] = Record(stack[-1], args)
            elif code == 0x89:  # NEWFALSE
                push(False)
            elif code == 0x43:  # SHORT_BINBYTES
                start, at = at + 1, at + 1 + window[at]
                push(window[start:at])
            elif code == 0x87:  # TUPLE3
                stack[-3:] = (tuple(stack[-3:]),)
            elif code == 0x62 and len(stack) > 1 and type(stack[-1]) is tuple:  # BUILD, as of an array
                record, state = stack[-2], stack.pop()
                record.state = state
            elif code == 0x86:  # TUPLE2
                stack[-2:] = (tuple(stack[-2:]),)
            elif code == 0x4D:  # BININT2
                push(_SHORT(window, at)[0])
                at += 2
            elif code == 0x4E:  # NONE
                push(None)
            elif code == 0x88:  # NEWTRUE
                push(True)
            elif code == 0x71:  # BINPUT
                memo[window[at]] = stack[-1]
                at += 1
            elif code == 0x4A:  # BININT
                push(_INT(window, at)[0])
                at += 4
            elif code == 0x7D:  # EMPTY_DICT
                push({})
                extra += _RARE_COST
            elif code == 0x5D:  # EMPTY_LIST
                push([])
                extra += _RARE_COST
            elif code == 0x81:  # NEWOBJ
                args = stack.pop()
                stack[-1] = Record(stack[-1], args, True)
                extra += _RARE_COST
            elif code == 0x75:  # SETITEMS
                _set_items(self, self.marked())
                extra += _RARE_COST
            elif code == 0x65:  # APPENDS
                _append(self, self.marked())
                extra += _RARE_COST
            else:
                break
        self.at, self.instructions = at, count + extra
        return window[at - 1 : at]

    def _refill(self) -> None:
        if len(self.window) - self.at <= _MARGIN and (more := self.stream.read(_WINDOW)):
            stored = self.file.stored_bytes_read(self.stream) + self.file.stored_size // _CREDIT
            require_instructions(self.instructions + _RARE_COST * self.arrays.misses, stored, self.file.name)
            self.window, self.at = self.window[self.at :] + more, 0

    def take(self, count: int) -> bytes:
        if count < 0:
            raise ValueError("a length is negative")
        if self.at + count <= len(self.window):
            self.at += count
            return self.window[self.at - count : self.at]
        if self.file.extent() and count > self.file.size:
            raise EOFError("it ends in the middle of a pickle")
        require_memory(count, self.file.name, self.file.stored_size)
        if self.file.extent():  # reading its start again spares a copy of a large array
            self.skip(0)
        data = self.window[self.at :] + self.stream.read(self.at + count - len(self.window))
        if len(data) < count:
            raise EOFError("it ends in the middle of a pickle")
        self.window, self.at = b"", 0
        return data

    def skip(self, count: int) -> None:
        self.stream.seek(self.tell() + count)
        self.window, self.at = b"", 0

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def line(self) -> bytes:
        end = self.window.find(b"\n", self.at)
        if end >= 0:
            return self.take(end + 1 - self.at)[:-1]
        line = self.take(len(self.window) - self.at) + self.stream.readline()
        if not line.endswith(b"\n"):
            raise EOFError("it ends in the middle of a pickle")
        return line[:-1]

    def marked(self) -> list[Any]:
        start = self.marks.pop()
        values = self.stack[start:]
        del self.stack[start:]
        return values

    def popped(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]


def _pushing(make: Callable[[Machine], Any]) -> Callable[[Machine], None]:
    return lambda machine: machine.stack.append(make(machine))


def _sized(size: int, decode: Callable[[bytes], Any], machine: Machine) -> None:
    machine.stack.append(decode(machine.take(machine.number(size))))


def _append(machine: Machine, values: list[Any]) -> None:
    target = machine.stack[-1]
    if type(target) is Record:
        target.items = target.items or []
        target = target.items
    list.extend(target, values)


def _set_items(machine: Machine, values: list[Any]) -> None:
    target = machine.stack[-1]
    if type(target) is Record:
        target.entries = target.entries or {}
        target = target.entries
    keys = values[::2]
    if tuple in map(type, keys):  # hashing a tuple walks all of it, with no guard on depth; a record is hashed by id
        keys = [Record(Name("builtins.tuple"), (key,)) if type(key) is tuple else key for key in keys]
    dict.update(target, zip(keys, values[1::2], strict=True))


def _dict(machine: Machine) -> None:
    values = machine.marked()
    machine.stack.append({})
    _set_items(machine, values)


def _build(machine: Machine) -> None:
    record, state = machine.popped(2)
    record.state = state
    machine.stack.append(record)
    record.state = machine.after_build(machine, record)


def _pop(machine: Machine) -> None:
    if machine.marks and machine.marks[-1] == len(machine.stack):
        machine.marks.pop()
        return
    dropped = machine.stack.pop()
    # A call whose result is dropped sets an object's state, which is how cloudpickle fills in a class.
    if type(dropped) is Record and len(dropped.args) == 2 and type(dropped.args[0]) is Record:
        dropped.args[0].state = dropped.args[1]


def _global(machine: Machine) -> Name:
    return name_of(machine.line().decode(), machine.line().decode())


def _instance(values: list[Any]) -> Record:
    return Record(values[0], tuple(values[1:]), True)


def _persistent(machine: Machine, identifier: Any) -> Record:
    machine.persistent_ids.append(identifier)
    return Record(PERSISTENT, (identifier,))


def _integer(line: bytes) -> int:
    return line == b"01" if line in (b"00", b"01") else int(line)


def _escaped(line: bytes) -> str:
    return codecs.escape_decode(line[1:-1])[0].decode("latin1")


_utf8 = partial(str, encoding="utf-8", errors="surrogatepass")
_latin1 = partial(str, encoding="latin1")  # Python 2's str may be an array's bytes
_long = partial(int.from_bytes, byteorder="little", signed=True)

_RARE: dict[bytes, Callable[[Machine], object]] = {
    pickle.PROTO: lambda m: m.take(1),
    pickle.FRAME: lambda m: m.take(8),
    pickle.INT: _pushing(lambda m: _integer(m.line())),
    pickle.LONG: _pushing(lambda m: int(m.line().rstrip(b"L"))),
    pickle.FLOAT: _pushing(lambda m: float(m.line())),
    pickle.STRING: _pushing(lambda m: _escaped(m.line())),
    pickle.UNICODE: _pushing(lambda m: m.line().decode("raw-unicode-escape")),
    pickle.LONG1: partial(_sized, 1, _long),
    pickle.LONG4: partial(_sized, 4, _long),
    pickle.SHORT_BINSTRING: partial(_sized, 1, _latin1),
    pickle.BINSTRING: partial(_sized, 4, _latin1),
    pickle.SHORT_BINUNICODE: partial(_sized, 1, _utf8),
    pickle.BINUNICODE: partial(_sized, 4, _utf8),
    pickle.BINUNICODE8: partial(_sized, 8, _utf8),
    pickle.BINBYTES: partial(_sized, 4, bytes),
    pickle.BINBYTES8: partial(_sized, 8, bytes),
    pickle.BYTEARRAY8: partial(_sized, 8, bytes),
    pickle.EMPTY_TUPLE: lambda m: m.stack.append(()),
    pickle.EMPTY_SET: lambda m: m.stack.append([]),
    pickle.LIST: _pushing(Machine.marked),
    pickle.FROZENSET: _pushing(Machine.marked),
    pickle.DICT: _dict,
    pickle.APPEND: lambda m: _append(m, [m.stack.pop()]),
    pickle.ADDITEMS: lambda m: _append(m, m.marked()),
    pickle.SETITEM: lambda m: _set_items(m, m.popped(2)),
    pickle.POP: _pop,
    pickle.POP_MARK: Machine.marked,
    pickle.DUP: _pushing(lambda m: m.stack[-1]),
    pickle.GET: _pushing(lambda m: m.memo[int(m.line())]),
    pickle.PUT: lambda m: m.memo.__setitem__(int(m.line()), m.stack[-1]),
    pickle.GLOBAL: _pushing(_global),
    pickle.STACK_GLOBAL: _pushing(lambda m: name_of(*map(str.__str__, m.popped(2)))),
    pickle.INST: _pushing(lambda m: _instance([_global(m), *m.marked()])),
    pickle.OBJ: _pushing(lambda m: _instance(m.marked())),
    pickle.NEWOBJ_EX: _pushing(lambda m: Record(m.stack.pop(-3), (*m.stack.pop(-2), *m.stack.pop().values()), True)),
    pickle.BUILD: _build,
    pickle.PERSID: _pushing(lambda m: _persistent(m, m.line().decode())),
    pickle.BINPERSID: _pushing(lambda m: _persistent(m, m.stack.pop())),
}
