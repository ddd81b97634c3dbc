"""How a sheet or a text table is laid out: its title, header, steps and footnotes, and its decimal mark."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import TypeAlias

from inspector.containers.tables.parse_cells import BLANKS, FALSE_WORDS, TRUE_WORDS
from inspector.core.assumption import Assumption
from inspector.core.errors import OptionError, ReadError

Row: TypeAlias = Sequence[str]

TOP_ROWS = 200  # the header is looked for among these
FOOTER_ROWS = 20
_DECIMAL_CELLS = 50_000
_NUMBER = r"[-+−]?(?:[.,]?\d[\d.,' ]*(?:e[-+]?\d+)?|nan|inf)"
_ARRAY = r"(?:[a-z_][\w.]*\(|[\[({])[-+.\s\[(]*(?:\d|n[pa]|inf|true|false|array|tensor).*[\])}]"
_VALUE = re.compile(f"(?is)(?:{_NUMBER}|{_ARRAY})$")
_DECIMAL = re.compile(r"[-+−]?(?![1-9]\d{0,2}[.,]\d{3}$)\d+([.,])\d+(?:[eE][-+]?\d+)?")
_TOTAL = re.compile(r"(?i)(?:grand |sub)?(?:totals?|summe?|gesamt)\b")
_STATISTIC = re.compile(r"(?i)(?:mean|average|avg|median|std|min|max|count)\b")


@dataclass(frozen=True)
class Header:
    names: list[str]  # "" where a column has none
    first_row: int  # where the steps begin, from 0
    assumptions: list[str]


def is_word(cell: str) -> bool:
    """Tell whether a cell holds something other than a blank, a number, a flag or an array."""
    cell = cell.strip()
    return cell.lower() not in BLANKS + TRUE_WORDS + FALSE_WORDS and not _VALUE.match(cell)


def filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def is_remark(row: Row, width: int) -> bool:
    """Tell whether a row looks like a note or a line of totals instead of a step."""
    cells = filled(row)
    if not cells or not is_word(cells[0]):
        return False
    labelled = cells[0].startswith("#") or _TOTAL.match(cells[0]) or _STATISTIC.match(cells[0])
    return bool(labelled) or not _values(row) or 2 * len(cells) < width


def footer_size(rows: Sequence[Row], width: int) -> int:
    """Count the notes and totals at the end of `rows`, none of which is empty. Return 0 if no step precedes them."""
    step = next((row for row in reversed(rows) if not is_remark(row, width)), None)

    def is_footnote(row: Row) -> bool:
        column, label = next((column, cell.strip()) for column, cell in enumerate(row) if cell.strip())
        # Where steps begin with a word too, such as a policy named "max", a word alone shows nothing.
        like_step = step is None or (is_word(step[column]) and _values(row) > 0 and not _TOTAL.match(label))
        return is_remark(row, width) and not like_step

    return sum(1 for _ in takewhile(is_footnote, reversed(rows)))


def find_header(rows: Sequence[Row], header_row: int | None, name: str) -> Header:
    """Find the column names and the first data row among a table's first `rows`, empty rows included."""
    used = [number for number, row in enumerate(rows) if filled(row)]
    if not used:
        raise ReadError(f"{name} is empty. Check that it was saved completely.")
    notes: list[str] = []
    if header_row is None:
        at = _likeliest_header(rows, used)
    elif header_row > used[-1] + 1:
        raise OptionError(f"`header_row` is {header_row:,}, but {name} has no such line. Count its lines from 1.")
    else:
        at = next(number for number in used if number >= header_row - 1) if header_row else None
    if at is None:
        width = _usual([len(rows[number]) for number in used])
        first = next(number for number in used if len(rows[number]) == width and not is_remark(rows[number], width))
        if header_row is None:
            notes.append(_as_line(f"{name} has no header, so its columns are named 0, 1 and so on.", 0))
        return Header([str(column) for column in range(width)], first, notes)
    if header_row is None and at != used[0]:
        notes.append(_as_line(f"Line {at + 1} of {name} was taken as the header, below a title.", at + 1))
    if header_row is None and _is_numbering(rows[at:]):
        notes.append(Assumption(f"The numbers on the first line of {name} were taken as names.", {"header_row": 0}))
    below = [number for number in used if number > at]
    labels, first = rows[at], at
    if below and _has_row_names(labels, [rows[number] for number in below]):
        labels = ["", *labels]
    elif len(below) > 1 and _is_second_level(labels, rows[below[0]], rows[below[1]]):
        at = below.pop(0)
        pairs = zip(labels, rows[at], strict=True)
        labels = [top if low == "0" and labels.count(top) == 1 else ".".join(filled((top, low))) for top, low in pairs]
        text = f"Line {at + 1} of {name} was taken as a second level of names."
        notes += [_as_line(text, first + 1)] * (header_row is None)
    names = _names(labels, _usual([len(rows[number]) for number in below or [at]]), name)
    if len(below) > 1 and not _values(rows[below[0]]) and _values(rows[below[1]]):
        at = below[0]
        notes += [_as_line(f"Line {at + 1} of {name} holds no numbers, so it was left out.", first + 1)] * (
            header_row is None
        )
    return Header(names, at + 1, notes)


def guess_decimal(cells: Iterable[str], name: str, assumptions: list[str]) -> str | None:
    """Guess the decimal mark by majority, ignoring ambiguous numbers such as 1,234."""
    matches = (_DECIMAL.fullmatch(cell.strip()) for cell in islice(cells, _DECIMAL_CELLS))
    marks = Counter(match[1] for match in matches if match)
    if marks[","] <= marks["."]:
        return "." if marks else None
    text = f"A comma in the numbers of {name} was read as the decimal mark."
    assumptions.append(Assumption(text, {"decimal": ","}, confirms=True))
    return ","


def _as_line(text: str, header_row: int) -> Assumption:
    return Assumption(text, {"header_row": header_row}, confirms=True)


def _likeliest_header(rows: Sequence[Row], used: list[int]) -> int | None:
    """Pick the row with the most distinct words, down to the first full row of values. Return None for no header."""
    usual = _usual([len(filled(rows[number])) for number in used])
    width = _usual([len(rows[number]) for number in used])
    full = [number for number in used if len(filled(rows[number])) >= usual and _values(rows[number])]
    last = next((number for number in full if len(rows[number]) >= width), used[-1])
    if not full or _is_numbering(rows[used[0] :]):
        return used[0]

    def merit(number: int) -> tuple[int, bool]:
        words = {cell.strip() for cell in rows[number] if is_word(cell)}
        return len(words), number + 1 in used  # a title tends to have an empty row below it

    candidates = [n for n in used if n <= last and usual < 2 * len(filled(rows[n])) and len(filled(rows[n])) <= width]
    best = max(candidates or used[:1], key=merit)
    later = [number for number in full if number > best]
    if merit(best)[0] == 0 or (best == last and later and merit(best)[0] <= merit(later[0])[0]):
        return None
    return best


def _is_numbering(rows: Sequence[Row]) -> bool:
    """Tell whether the first row is 0, 1, 2..., the header that pandas gives to unnamed columns."""
    cells = filled(rows[0])
    if cells != [str(number) for number in range(len(cells))]:
        return False
    # "0" or "0, 1" could be data, unless the last column below holds no other integer.
    return len(cells) > 2 or (len(rows) > 2 and not any(row[-1].lstrip("-").isdecimal() for row in rows[1:] if row))


def _has_row_names(labels: Row, body: Sequence[Row]) -> bool:
    """Tell whether the rows start with a row number that has no header cell, as R writes them."""
    first = int(body[0][0] == "1")
    numbered = all(len(row) == len(labels) + 1 and row[0] == str(n) for n, row in enumerate(body[:-1], first))
    return numbered and any(row[-1].strip() for row in body) and len(body) > 2


def _is_second_level(labels: Row, row: Row, below: Row) -> bool:
    """Tell whether `row` is the second header line that pandas writes for two-level columns."""
    groups: dict[str, list[str]] = {}
    for label, cell in zip(labels, row, strict=False):
        groups.setdefault(label, []).append(cell)
    shared = [cells for label, cells in groups.items() if label and len(cells) > 1]
    if len(row) != len(labels):
        return False
    if not shared:  # zeros are a step, unless they lack an index or stand above flags in words
        odd = (
            cell.lower() in ("true", "false") if low else cell and not top
            for top, low, cell in zip(labels, row, below, strict=False)
        )
        return all(low == ("0" if top else "") for top, low in zip(labels, row, strict=True)) and any(odd)
    return all(
        all(map(is_word, cells)) or cells == list(map(str, range(len(cells))))
        for cells in groups.values()
        if any(cells)
    )


def _values(row: Row) -> int:
    return sum(not is_word(cell) for cell in filled(row))


def _usual(counts: list[int]) -> int:
    """Return the most common count, breaking ties by the largest."""
    return max(Counter(counts).items(), key=lambda item: item[::-1])[0]


def _names(row: Row, usual_width: int, name: str) -> list[str]:
    names = [" ".join(cell.split()) for cell in row]
    if names[0].startswith("# "):  # as numpy.savetxt writes it
        names[0] = names[0][2:]
    while len(names) > usual_width and not names[-1]:
        names.pop()
    twice = [column for column, count in Counter(names).items() if column and count > 1]
    if twice:
        raise ReadError(
            f"{name} has several columns named {twice[0]!r}. Give each its own name, "
            "or set `header_row` if the names are on another line."
        )
    return names
