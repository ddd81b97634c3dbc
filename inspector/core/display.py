"""How numbers, shapes and tables are written for people."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from html import escape
from numbers import Integral
from typing import Any

from inspector.core.column import Column
from inspector.core.indices import Indices

MISSING = "–"

_SIGNIFICANT_DIGITS = 4
_SHOWN_FIELDS = 30
_SHOWN_NOTES = 10
_SHOWN_PLACES = 4


def field_rows(columns: Mapping[str, Column]) -> list[tuple[str, str, str]]:
    """List each field's name, the shape of one step, and its type."""
    fields = [(name, shape_text(column.row_shape), type_text(str(column.dtype))) for name, column in columns.items()]
    if len(fields) > _SHOWN_FIELDS:
        fields[_SHOWN_FIELDS:] = [(f"and {len(fields) - _SHOWN_FIELDS:,} more", "", "")]
    return fields


def number(value: Any) -> str:
    """Write whole numbers in full (12,345), and others to four significant digits (0.1235)."""
    if value is None:
        return MISSING
    if isinstance(value, Integral):
        return f"{int(value):,}"
    value = float(value) + 0.0  # no negative zero
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if 10 ** (_SIGNIFICANT_DIGITS - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:,.{_SIGNIFICANT_DIGITS}g}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def did_you_mean(word: str, known: Collection[str], listing: str, most: int = 30) -> str:
    """Name the closest known word, or else list all known words after the words in `listing`."""
    by_case = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), by_case, n=1, cutoff=0.75):
        return f"Did you mean {by_case[close[0]]!r}?"
    return f"{listing}: {listed(known, most)}."


def listed(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "") or "none"


def shape_text(row_shape: Sequence[int]) -> str:
    return " × ".join(map(str, row_shape)) or "scalar"


def type_text(dtype: str) -> str:
    return "text" if dtype == "object" or dtype[1] in "US" else dtype


def places_text(places: Indices) -> str:
    """List the first few (episode, step) pairs."""
    text = ", ".join(f"episode {episode} step {step}" for episode, step in places[:_SHOWN_PLACES].tolist())
    return text + (f", and {len(places) - _SHOWN_PLACES:,} more" if len(places) > _SHOWN_PLACES else "")


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Write an HTML table whose cells stay text."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return (
        f"<table><thead>{line('th', header)}</thead><tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"
    )


def html_notes(title: str, notes: Sequence[str]) -> str:
    """Write the first few notes as a list that can be folded away."""
    shown = [*notes[:_SHOWN_NOTES], *([f"and {len(notes) - _SHOWN_NOTES:,} more"] if notes[_SHOWN_NOTES:] else [])]
    items = "".join(f"<li>{escape(note)}</li>" for note in shown)
    return f"<details open><summary>{title}</summary><ul>{items}</ul></details>" if notes else ""
