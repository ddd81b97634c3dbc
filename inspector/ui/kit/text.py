"""Streamlit reads nearly all text as Markdown, where an image in a field's name would make the browser fetch it."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.core.display import number
from inspector.loader.options import OPTIONS

_PUNCTUATION = re.compile(r"([!-/:-@\[-`{-~])")
_CODE_SPAN = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
_LINK_START = re.compile(r"(://|www(?=\.)|@)", re.IGNORECASE)
_WORD_JOINER = "\u2060"  # invisible; Markdown links a bare address even when its punctuation is escaped
_CELL_CHARACTERS = 1000
# Each option of `load`, and the label of its control on the Source page.
LOAD_LABELS = {spec.name: spec.label for spec in OPTIONS}


def md(text: object) -> str:
    """Escape users' text, as one line of Markdown that shows just that text."""
    line = _LINK_START.sub(lambda found: found[0][0] + _WORD_JOINER + found[0][1:], " ".join(str(text).splitlines()))
    # Icons and emoji are replaced after escapes are read, so their colons need a break too.
    line = re.sub(r":(?=[\w/+-]+:)", ":" + _WORD_JOINER, line)
    return _PUNCTUATION.sub(r"\\\1", line)


def message(text: object, labels: Mapping[str, str] | None = None) -> str:
    """Turn one of our messages, which may quote users' text, into Markdown. Its line breaks stay.

    An `option` becomes the label of its control: one in `labels`, or on the Source page. Other `code spans` stay.
    """
    known = {**LOAD_LABELS, **(labels or {})}

    def span(name: str) -> str:
        return f"*{md(known[name])}*" if name in known else f"`{name}`"

    lines = []
    for line in str(text).splitlines():
        parts = _CODE_SPAN.split(line.strip())
        lines.append("".join(span(part) if i % 2 else md(part) for i, part in enumerate(parts)))
    return "  \n".join(filter(None, lines))


def percent(share: float) -> str:
    """Write a share as a percentage, but never as 0% or 100% if it is neither."""
    if not np.isfinite(share):
        return number(None)
    return (
        "under 0.1%" if 0 < share < 0.001 else "over 99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0", "")
    )


def values_text(value: Any, limit: int = 32, digits: int = 6) -> str:
    """Write one step's value for a table's cell, which is not Markdown."""
    items = np.ravel(value)
    shown = [f"{item:.{digits}g}" if items.dtype.kind == "f" else str(item) for item in items[:limit]]
    return ", ".join(shown)[:_CELL_CHARACTERS] + (f", … ({len(items):,} in all)" if len(items) > limit else "")
