"""A file's bytes as text."""

import codecs
import io
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from inspector.containers.files import File
from inspector.core.assumption import Assumption
from inspector.core.errors import ReadError

_SAMPLE_BYTES = 2**22
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19]")
_STRAY_SHARE = 0.01  # the most control characters that text may have; random bytes have 10%
# Numbers read the same in every legacy encoding, and a wider choice garbles Western headers.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def is_text(head: bytes) -> bool:
    text = head.decode(json.detect_encoding(head) if head.startswith(_WIDE_MARKS) else "latin-1", "replace")
    return len(_CONTROL.findall(text)) <= _STRAY_SHARE * len(text)


class Text:
    """A text file and its encoding, given or guessed."""

    def __init__(self, file: File, encoding: str | None) -> None:
        self.file, self.name = file, file.name
        self.encoding = codecs.lookup(encoding or _guess_encoding(file)).name
        self.assumptions: list[str] = []
        if encoding is None and not self.encoding.startswith("utf"):
            text = f"{self.name} was read as {self.encoding} text."
            self.assumptions.append(Assumption(text, {"encoding": self.encoding}, confirms=True))

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Open the text, with all line endings read as newlines and any byte-order mark removed."""
        try:
            with io.TextIOWrapper(self.file.open(), "utf-8-sig" if self.encoding == "utf-8" else self.encoding) as text:
                yield text
        except UnicodeError as error:
            raise ReadError(
                f"{self.name} is not valid {self.encoding} text. Set `encoding` to the right one, such as cp1252."
            ) from error


def _guess_encoding(file: File) -> str:
    from charset_normalizer import from_bytes

    sample = file.head(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:  # it must not end inside a character
        sample = sample[: next((end for end in range(_SAMPLE_BYTES - 4, 0, -4) if sample[end] < 0x80), 0)]
    # charset-normalizer ranks by resemblance to prose, which is useless for numbers, so use our own order.
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in _ENCODINGS if name in fitting), "utf_8")
