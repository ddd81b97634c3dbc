"""Inert records of the imports and calls that a pickle asks for. None is executed."""

from typing import Any


class Record:
    """`maker(*args)`, and the state and items that the pickle then gave the result."""

    __slots__ = ("args", "entries", "is_new", "items", "maker", "state")

    def __init__(self, maker: Any, args: Any, is_new: bool = False) -> None:
        self.maker, self.args = maker, args
        self.is_new = is_new  # made by the class's __new__, as instances and named tuples are, and not by a call
        self.state: Any = None
        self.items: list[Any] | None = None
        self.entries: dict[Any, Any] | None = None


class Name(str):
    """The dotted name of a class or function. It is never looked up."""

    __slots__ = ()


_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}


def name_of(module: str, name: str) -> Name:
    """Build a dotted name that is the same for Python 2 and 3, and for NumPy 1 and 2."""
    return Name(f"{_RENAMED.get(module, module).replace('numpy._core', 'numpy.core')}.{name}")


def as_bytes(value: Any) -> bytes | bytearray:
    """Convert a pickled value to bytes. Protocols before 3 store bytes as Latin-1 text."""
    if type(value) is Record and value.maker in ("_codecs.encode", "builtins.bytes", "builtins.bytearray"):
        value = as_bytes(value.args[0]) if value.args else b""
    if isinstance(value, str):
        return value.encode("latin1")
    if not isinstance(value, bytes | bytearray):
        raise TypeError("an array's data is not bytes")
    return value
