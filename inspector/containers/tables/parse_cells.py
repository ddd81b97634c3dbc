"""Parse text cells to numbers, booleans and arrays."""

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inspector.containers.tables.columns import NumericTextColumn, Ragged, UnparsedColumn
from inspector.containers.tree import Node
from inspector.core.column import ArrayColumn
from inspector.core.indices import Array, offsets_of

BLANKS = ("", "na", "n/a", "#n/a", "<na>", "null", "none")
TRUE_WORDS = ("true", "np.true_", "yes", "wahr", "vrai", "verdadero")  # a spreadsheet writes flags in its own language
FALSE_WORDS = ("false", "np.false_", "no", "falsch", "faux", "falso")
EXACT_INTEGERS = 2**53  # float64 holds every integer up to here
_PROBE = 16  # a cast that fails is slow, so it is tried on this many cells first
_MAX_AXES = 16

_DIGITS = r"(?:\d+(?:{0}\d*)?|{0}\d+)(?:e[-+]?\d+)?|nan|inf|infinity"
_THOUSANDS = r"[1-9]\d{{0,2}}(?:[{1}'\x{{a0}}\x{{202f}} ]\d{{3}})+(?:{0}\d*)?"
_NUMBER = {
    mark: "(?i)^[-+]?(?:" + f"{_DIGITS}|{_THOUSANDS}".format(re.escape(mark), other) + ")$"
    for mark, other in (".,", ",.")
}
# What NumPy, torch, JAX and TensorFlow print around the numbers.
_KEYWORDS = r",?\s*\b(?:(?:dtype|device|grad_fn|requires_grad|weak_type)=[^,()]*|shape=\([^)]*\)(?:, dtype=\w+)?)"
_CALL = r"\b[A-Za-z_][\w.]*\("
_JOINED = r"^{0}(?:(?:\s*[,;|]\s*|\s+){0})+$".format(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_AS_JSON = (
    (r"(?:np\.)?\bTrue_?([,\]}])", r"true\1"),
    (r"(?:np\.)?\bFalse_?([,\]}])", r"false\1"),
    (r"\bNone([,\]}])", r"null\1"),
    (r"\bnan([,\]}])", r"NaN\1"),
    (r"(\d\.)(\s*[,\]}]|e[-+])", r"\10\2"),  # NumPy prints 1.0 as 1.
    (r"([{,]\s*)(\d+):", r'\1"\2":'),
)
_CODE = re.compile(r"\s*\d{1,20}(\.\d{1,4})?\s*$")
_RESET = r"(?s)^\((.*?), \{.*\}\)$"  # Gymnasium's (observation, info), which code written for Gym logs as a state
_ARRAY_START = r"^(?:[A-Za-z_][\w.]*\(|[\[{]|\([^,]*,)"  # (0.5) is a negative number in accounting, not a tuple


def parse_cells(cells: Any, decimal: str | None) -> Array | None:
    """Parse Arrow strings to numbers or flags, with NaN for blanks. Return None if `text_node` must decide."""
    if (numbers := _numbers(cells, decimal)) is not None:
        return numbers
    cells = _cleaned(cells)
    if cells.null_count == len(cells):
        return np.full(len(cells), np.nan)
    if (numbers := _numbers(cells, decimal)) is not None:
        return numbers
    if (flags := _flags(cells)) is not None:
        return flags
    if not _all_match(cells, _ARRAY_START) or (decimal == "," and _all_match(cells, r"^\(\d+,\d+\)$")):
        return None
    printed = _printed(cells)
    return printed if isinstance(printed, np.ndarray) else None


def may_be_codes(cells: Any, numbers: Array) -> bool:
    """Tell whether numbers have leading zeros like 0007, or trailing ones like 1.10 beside shorter ones like 1.9."""
    if numbers.ndim != 1 or numbers.dtype == bool or not all(_CODE.match(cell or "") for cell in cells[:4].to_pylist()):
        return False
    if numbers.dtype.kind != "f":
        return bool(pc.any(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))).as_py())
    return _share(cells, r"\.\d+0$") > 0 and _share(cells, r"\.\d$") > 0


def text_node(cells: Any, decimal: str | None, place: Callable[[int], str], is_stated: bool = False) -> Node:
    """Parse a whole column of Arrow strings to numbers, flags or arrays if possible, else keep the text.

    `place(row)` names a cell in messages. `is_stated` is for a decimal mark that the user gave.
    """
    array = parse_cells(cells, decimal)
    if array is not None and not may_be_codes(cells, array):
        return ArrayColumn(array)
    text, cleaned = pc.utf8_trim_whitespace(cells).fill_null("").to_numpy(zero_copy_only=False), _cleaned(cells)
    if array is not None:
        is_code = _share(cleaned, r"^0\d+$") > 0 or (
            _all_match(cleaned, r"^\d+\.\d+$") and len(set(text)) > len(np.unique(array))
        )
        return (
            NumericTextColumn(text, array, "its numbers differ by leading or trailing zeros")
            if is_code
            else ArrayColumn(array)
        )
    if decimal != "," and not is_stated and _all_match(cleaned, r"^\d+,\d{3}$"):
        reason = f"{text[0]!r} may be a pair, a decimal or thousands. For a number, give its decimal mark as `decimal`"
        return NumericTextColumn(text, None, reason)
    if 0 < _share(cleaned, _RESET) < 1:
        cleaned = pc.replace_substring_regex(cleaned, _RESET, r"\1")
        if (array := parse_cells(cleaned, decimal)) is not None:
            return ArrayColumn(array)
    if _share(cleaned, _ARRAY_START) > 0.5:
        ragged = _printed(cleaned) if _all_match(cleaned, _ARRAY_START) else None
        if isinstance(ragged, Ragged):
            return ragged
        fault = _array_fault(cleaned)
    else:
        parsed = {mark: _localised(cleaned, mark) for mark in ".,"}
        valid = {mark: array for mark, array in parsed.items() if array is not None}
        if decimal in valid or list(valid) == ["."]:  # 3,4 alone may as well be a pair
            return ArrayColumn(valid[decimal] if decimal in valid else valid["."])
        is_pair = decimal == "." and "." not in valid and _all_match(cleaned, r"^-?\d+,-?\d+$")
        if (is_pair or not valid) and _all_match(cleaned, _JOINED):  # as ",".join(map(str, state)) gives
            vectors = _printed(
                pc.replace_substring_regex(pc.replace_substring(cleaned, "|", " "), "(?s)^(.+)$", r"[\1]")
            )
            if isinstance(vectors, np.ndarray):
                return ArrayColumn(vectors)
        fault = _number_fault(cleaned, decimal, ambiguous=bool(valid))
    if fault is None:
        return ArrayColumn(text)
    row, cause = fault
    shown = text[row] if len(text[row]) <= 60 else text[row][:57] + "..."
    return UnparsedColumn(text, f"{place(row)} holds {shown!r}, {cause}")


def _cleaned(cells: Any) -> Any:
    """Trim spaces, replace the Unicode minus with "-", and turn blank cells into nulls."""
    cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "−", "-")
    return pc.if_else(_one_of(cells, BLANKS), None, cells)


def _one_of(cells: Any, words: tuple[str, ...]) -> Any:
    return pc.is_in(pc.ascii_lower(cells), pa.array(words, cells.type))


def _share(cells: Any, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(cells, pattern)).as_py() or 0.0


def _all_match(cells: Any, pattern: str) -> bool:
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in (cells[:_PROBE], cells))


def _cast(cells: Any, kind: Any) -> Any:
    try:
        pc.cast(cells[:_PROBE], kind)
        return pc.cast(cells, kind)
    except pa.ArrowInvalid:
        return None


def _numbers(cells: Any, decimal: str | None) -> Array | None:
    if decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    if (floats := _cast(cells, pa.float64())) is None:
        return None
    values = floats.to_numpy(zero_copy_only=False)
    huge = (np.abs(values) >= EXACT_INTEGERS).any()
    if not floats.null_count and (values == np.rint(values)).all():
        for kind in (pa.int64(), pa.uint64()) if huge else (pa.int64(),):
            if (integers := _cast(cells, kind)) is not None:
                return integers.to_numpy(zero_copy_only=False)
    # Large ids stay text, because float64 would round different ids to the same value.
    return None if huge and _all_match(cells, r"^-?\d+$") else values


def _localised(cells: Any, mark: str) -> Array | None:
    """Parse numbers with this decimal mark and optional thousands separators. Return None on failure."""
    if not _all_match(cells, _NUMBER[mark]):
        return None
    return _numbers(pc.replace_substring_regex(cells, rf"[^\w+\-{mark}]", ""), mark)


def _flags(cells: Any) -> Array | None:
    true, false = _one_of(cells, (*TRUE_WORDS, "1", "1.0")), _one_of(cells, (*FALSE_WORDS, "0", "0.0"))
    if pc.sum(pc.or_(true, false)).as_py() != len(cells) - cells.null_count:
        return None
    flags = true.to_numpy(zero_copy_only=False)
    return np.where(cells.is_null().to_numpy(zero_copy_only=False), np.nan, flags) if cells.null_count else flags


def _printed(cells: Any) -> Array | Ragged | None:
    """Parse printed arrays: to one array if shapes agree, to Ragged if only lengths differ, else to None."""
    present = cells.is_valid().to_numpy(zero_copy_only=False)
    cells = _bracketed(cells.drop_null())
    # With each number as x and nothing else but brackets, equal shapes are equal strings.
    # Unlike \s, [:space:] has the vertical tab, at which the words are split below.
    outlines = pc.replace_substring_regex(cells, r"[^[:space:]\[\]]+", "x")
    outlines = pc.replace_substring_regex(outlines, "[[:space:]]+", "")
    outlines = pc.dictionary_encode(outlines)
    shapes = [_shape_of(outline) for outline in outlines.dictionary.to_pylist()]
    if len(shapes) > 1 and {*shapes} == {(), (1,)}:
        shapes = [()]
    known = [shape for shape in shapes if shape is not None]
    inner = {shape[1:] for shape in known if shape != (0,)} or {()}
    if len(known) < len(shapes) or len(inner) > 1 or (len(known) > 1 and () in known):
        return None
    words = pc.ascii_split_whitespace(pc.replace_substring(pc.replace_substring(cells, "[", " "), "]", " ")).flatten()
    words = words.filter(pc.not_equal(words, ""))
    if (values := parse_cells(words, ".")) is None:
        return None
    if len(known) > 1:
        lengths = np.zeros(len(present), np.int64)
        lengths[present] = np.array([shape[0] for shape in known])[outlines.indices.to_numpy()]
        return Ragged(ArrayColumn(values.reshape(lengths.sum(), *inner.pop())), offsets_of(lengths))
    return fill_blanks(values.reshape(len(cells), *known[0]), present)


def printed_dicts(cells: Any) -> list[Any] | None:
    """Parse cells that all hold a JSON object or a printed Python dict. Return None for other text."""
    cells = _cleaned(cells)
    if not _all_match(cells, r"(?s)^\{.*\}$"):
        return None
    if _all_match(cells, r'^[^"]*$'):
        cells = pc.replace_substring(_without_calls(cells), "'", '"')
        for pattern, replacement in _AS_JSON:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    try:
        records = [None if cell is None else json.loads(cell) for cell in cells.to_pylist()]
    except (ValueError, RecursionError):
        return None
    return records if any(records) else None


def fill_blanks(rows: Array, present: Array) -> Array:
    """Place `rows` where the mask `present` is true, and fill the other rows with NaN or ""."""
    if present.all():
        return rows
    shape = (len(present), *rows.shape[1:])
    out = np.full(shape, "", object) if rows.dtype == object else np.full(shape, np.nan, float_dtype(rows.dtype))
    out[present] = rows
    return out


def float_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return a float dtype that can hold values of `dtype` and NaN."""
    return dtype if dtype.kind == "f" else np.dtype(np.float64)


def _without_calls(cells: Any) -> Any:
    if pc.any(pc.match_substring(cells, "(")).as_py():
        cells = pc.replace_substring_regex(cells, _KEYWORDS, "")
        cells = pc.replace_substring_regex(cells, _CALL + r"([^()]*)\)", r"\1")
        cells = pc.replace_substring_regex(cells, _CALL + r"([^()]*)\)", r"\1")  # as in array([np.float32(1)])
    return cells


def _bracketed(cells: Any) -> Any:
    """Normalise printed arrays, tensors and tuples to the form "[1 2 3]"."""
    cells = _without_calls(cells)
    for old, new in ("([", ")]", "{[", "}]"):
        cells = pc.replace_substring(cells, old, new)
    # Between numbers that spaces or semicolons already separate, a comma may be a decimal mark: leave it unreadable.
    doubtful = pc.and_(
        pc.match_substring_regex(cells, r"\d,\d"), pc.match_substring_regex(cells, r"\d(\s+|\s*;\s*)[-+\d]")
    )
    return pc.if_else(doubtful, cells, pc.replace_substring(pc.replace_substring(cells, ",", " "), ";", " "))


def _shape_of(outline: str) -> tuple[int, ...] | None:
    """Turn an outline such as "[[xxx][xxx]]" into its shape, (2, 3). Return None if it is not rectangular."""
    depth = len(outline) - len(outline.lstrip("["))
    if depth > _MAX_AXES:
        return None
    shape: tuple[int, ...] = ()
    unit = "x"
    for level in range(depth, 0, -1):
        size = (outline.find("]" * (depth - level + 1)) + depth - level - level) // len(unit)
        shape, unit = (size, *shape), f"[{unit * size}]"
    return shape if unit == outline else None


def _first(mask: Any) -> int:
    return int(pc.index(mask, True).as_py())


def _array_fault(cells: Any) -> tuple[int, str] | None:
    if (row := _first(pc.match_substring_regex(cells, r"[\s,]\.\.\.[\s,]"))) >= 0:
        return row, (
            "an array that NumPy or torch abbreviated with '...' when it was printed, so most of its values are not "
            "in the file. Save it again with .tolist(), or as Parquet or npz."
        )
    if _share(cells, r"[\[(]\s*[-+.]*\d") <= 0.5 or _share(cells, r"""['"]|\[\s*\]""") > 0:  # words, as in (3, 'left')
        return None
    low, high = 0, len(cells)  # bisect to the first cell that cannot be parsed
    while high - low > 1:
        middle = (low + high) // 2
        top = cells[:middle]
        readable = top.null_count == middle or (_all_match(top, _ARRAY_START) and _printed(top) is not None)
        low, high = (middle, high) if readable else (low, middle)
    return low, "which is not an array of numbers shaped like the others. Correct that cell."


def _number_fault(cells: Any, decimal: str | None, ambiguous: bool) -> tuple[int, str] | None:
    if ambiguous:
        row = _first(pc.match_substring_regex(cells, "[.,]"))
        return row, "whose comma or point may mark decimals or thousands. Set `decimal` to the decimal mark."
    if _all_match(cells, r"^-?\d+$"):
        return None
    number = pc.match_substring_regex(cells, _NUMBER[decimal or "."])
    good = pc.or_kleene(number, _one_of(cells, TRUE_WORDS + FALSE_WORDS))
    if pc.mean(good).as_py() < 0.5 and _share(cells, r"^[-+(]?[\d.,]+[-)%]?$") < 0.5:
        return None
    return _first(pc.invert(good)), "which is not a number or a flag. Correct that cell, or leave it blank."
