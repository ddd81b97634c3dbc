"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from inspector.containers.limits import require_depth, require_memory
from inspector.containers.tables.columns import make_table
from inspector.containers.tables.text import Text
from inspector.containers.tree import Node, Tree
from inspector.core.errors import LimitError, ReadError

# Between the values of JSON Lines, people leave commas, comments and the fence of a code block.
_BETWEEN = re.compile(r"(?:[\s,\x1e\ufeff]+|(?://|```)[^\n]*)*+")
_OPENING = re.compile(r'\{\s*["}]|\[\s*(?:[-\d"\[\]{]|true|false|null|NaN|Infinity)')
_PRINTED_CELLS = re.compile(r"\[[^\n\]]*\][ \t]*[,;\t|][ \t]*[^\s]")  # a headerless table whose first cell is an array
_DECODER = json.JSONDecoder(strict=False)


def is_json(head: str) -> bool:
    start = _skip(head, 0)
    opens_list_of_lists = head[start + 1 :].lstrip().startswith(("[", "{"))
    return bool(_OPENING.match(head, start)) and (opens_list_of_lists or not _PRINTED_CELLS.match(head, start))


def parse_json(text: Text, assumptions: list[str]) -> Any:
    """Parse JSON to its value, or JSON Lines to a list of values."""
    require_memory(text.file.size, text.name, stored=text.file.stored_size)
    with text.open() as stream:
        values = list(_values(stream.read(), text.name, assumptions))
    if not values:
        raise ReadError(f"{text.name} is empty. Check that it was saved completely.")
    return values[0] if len(values) == 1 else values


def read_document(text: Text) -> Node:
    notes = list(text.assumptions)
    value = parse_json(text, notes)
    if _are_records(value):
        from inspector.containers.tables.python_values import table_of_records

        node: Node = table_of_records(value, text.name)
    else:
        node = _frame(value, text.name) or _tree(value, text.name, 0)
    return Tree(node, node.kind, {"assumptions": tuple(notes)}) if notes and isinstance(node, Tree) else node


def _skip(source: str, at: int) -> int:
    between = _BETWEEN.match(source, at)
    return between.end() if between else at


def _values(source: str, name: str, assumptions: list[str]) -> Iterator[Any]:
    at = first = _skip(source, 0)
    while at < len(source):
        try:
            value, end = _DECODER.raw_decode(source, at)
        except RecursionError as error:
            raise LimitError(
                f"{name} is nested too deeply to be a dataset. Check that it is the right file."
            ) from error
        except json.JSONDecodeError as error:
            if at > first and source[at - 1] == "\n" and source.find("\n", at) < 0:
                assumptions.append(f"The last line of {name} is cut short, so it was left out.")
                return
            raise ReadError(
                f"{name} is not valid JSON at line {error.lineno:,}, column {error.colno:,}: "
                f"{error.msg.lower().removesuffix(' at')}. Correct it there, or check that it was saved completely."
            ) from error
        except ValueError as error:
            raise ReadError(
                f"{name} holds an integer of thousands of digits. Check that it is the right file."
            ) from error
        yield value
        at = _skip(source, end)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _tree(value: Any, name: str, depth: int) -> Any:
    require_depth(depth, name)
    if isinstance(value, dict):
        return Tree({key: _tree(child, name, depth + 1) for key, child in value.items()}, "json")
    return value


def _frame(value: Any, name: str) -> Tree | None:
    """Rebuild a table that `DataFrame.to_json` wrote, in any `orient`. Return None for other JSON."""
    columns = _frame_columns(value) if isinstance(value, dict) and value else None
    if columns is None:
        return None
    from inspector.containers.tables.python_values import cells_node

    return make_table({str(key): cells_node(cells, name, str(key)) for key, cells in columns.items()})


def _frame_columns(value: dict[str, Any]) -> dict[Any, Sequence[Any]] | None:
    names, rows = value.get("columns"), value.get("data")
    if value.keys() <= {"columns", "index", "data"} and isinstance(names, list) and isinstance(rows, list):
        if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
            return None
        return {str(key): [row[number] for row in rows] for number, key in enumerate(names)}
    if value.keys() == {"schema", "data"} and _are_records(rows):
        return {key: [row.get(key) for row in value["data"]] for key in value["data"][0] if key != "index"}
    if not _are_records(groups := list(value.values())) or any(group.keys() != groups[0].keys() for group in groups):
        return None
    if _are_row_labels(groups[0]) and not _are_row_labels(value):
        labels = _in_row_order(groups[0])
        return {key: [group[label] for label in labels] for key, group in value.items()}
    if _are_row_labels(value) and not _are_row_labels(groups[0]):
        labels = _in_row_order(value)
        return {key: [value[label][key] for label in labels] for key in groups[0]}
    return None


def _are_row_labels(group: dict[str, Any]) -> bool:
    return bool(group) and all(label.isdecimal() for label in group)


def _in_row_order(group: dict[str, Any]) -> list[str]:
    """List row labels in file order, or in numeric order if the writer sorted them as text ("10" before "2")."""
    labels = list(group)
    return sorted(labels, key=int) if labels == sorted(labels) else labels
