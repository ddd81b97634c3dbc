"""The user's overrides for reading a text table."""

import codecs
from dataclasses import dataclass

from inspector.core.errors import OptionError

_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class TextOptions:
    """None means guess. `header_row` counts lines from 1, and 0 says that there is no header."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            mark = _DELIMITER_NAMES.get(str(self.delimiter).lower(), self.delimiter)
            if not (isinstance(mark, str) and len(mark) == 1 and mark.isascii()) or mark in '"\r\n\0':
                raise OptionError(f"`delimiter` cannot be {mark!r}. Give one ASCII character, or the word tab.")
            object.__setattr__(self, "delimiter", mark)
        if self.encoding is not None and not _is_text_encoding(self.encoding):
            raise OptionError(f"`encoding` cannot be {self.encoding!r}. Give a name such as utf-8, cp1252 or gbk.")


def _is_text_encoding(name: str) -> bool:
    try:
        return isinstance(codecs.decode(b"", name, "replace"), str)
    except (LookupError, TypeError, ValueError, AssertionError):
        return False
