"""A text value laid out for reading: a chat message by message, and JSON indented."""

import json
from contextlib import suppress
from typing import Any

import numpy as np

_CHARACTERS = 20_000
_LINE_CHARACTERS = 60  # a list or dict that fits stays on one line
_DEEPEST = 20


def paragraphs(value: Any) -> list[tuple[str, str]]:
    """Lay out a text value as pairs of a heading and a text. Only a chat has headings: its roles."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.item() if value.size == 1 else value.tolist()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    messages = value if isinstance(value, list) else [value]
    if not messages or not all(isinstance(message, dict) and "role" in message for message in messages):
        return [("", _clipped(value, _CHARACTERS))]
    laid_out, room = [], _CHARACTERS
    for message in messages:
        rest = {key: item for key, item in message.items() if key not in ("role", "content")}  # such as tool calls
        text = "\n".join(_clipped(part, room) for part in (message.get("content"), rest) if part not in (None, {}))
        laid_out.append((str(message["role"]), text))
        room = max(0, room - len(text))
    return laid_out


def one_line(value: Any) -> str:
    """Write a text value for a table's cell. Of a chat, give the newest message, since all start alike."""
    *earlier, (role, text) = paragraphs(value)
    return f"({len(earlier):,} before) " * bool(earlier) + f"{role}: " * bool(role) + " ".join(text.split())


def _clipped(value: Any, length: int) -> str:
    text = _indented(value) if isinstance(value, list | dict) else str(value)
    return text if len(text) <= length else f"{text[:length]}… ({len(text):,} characters in all)"


def _indented(value: Any, depth: int = 0) -> str:
    """Write JSON with a line for each entry, but keep short parts and lists of plain values together."""
    flat = json.dumps(value, ensure_ascii=False, default=str)
    is_nested = isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, list | dict) for v in value))
    if not is_nested or len(flat) <= _LINE_CHARACTERS or depth == _DEEPEST:
        return flat
    items = value.items() if isinstance(value, dict) else ((None, item) for item in value)
    lines = [("" if key is None else f"{_indented(key)}: ") + _indented(item, depth + 1) for key, item in items]
    margin = "\n" + "  " * depth
    return flat[0] + ",".join(f"{margin}  {line}" for line in lines) + margin + flat[-1]
