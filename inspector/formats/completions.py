"""Split batches, groups and records of language-model rollouts into one flat record per completion."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from inspector.containers.files import MemoryFile
from inspector.containers.limits import require_depth
from inspector.containers.readers import open_file
from inspector.containers.tables.columns import Ragged
from inspector.core.column import Column
from inspector.core.errors import InspectorError, MappingError
from inspector.formats.tensordicts import tensors
from inspector.loader.nodes import entries, has_rows, is_list, kind_of, opened


class Completion(NamedTuple):
    values: dict[str, Any]
    batch: tuple[int, ...]  # the position of the batch or group that held it


def named_parts(node: Any) -> Mapping[str, Any]:
    """Give a record's fields by name, unwrapping a TensorDict or verl's DataProto."""
    if kind_of(node).endswith(".DataProto"):
        state = node.get("state", [node.get("batch"), node.get("non_tensor_batch")])
        batch, others = (*state, None, None)[:2] if is_list(state) else (None, None)
        if isinstance(batch, bytes):  # a pickled DataProto holds its tensors as a `torch.save` file
            batch = open_file(MemoryFile(batch, "The DataProto's batch"))
        if is_list(batch):
            raise MappingError("This DataProto is not read. Save it without VERL_DATAPROTO_SERIALIZATION_METHOD=numpy.")
        return {**(entries(others) or {}), **tensors(batch)}
    return tensors(node) if kind_of(node).startswith("tensordict.") else entries(node) or {}


def first_cell(value: Any) -> Any:
    """Find the first value at the bottom of nested lists and arrays. None if they are empty."""
    while isinstance(value, Ragged):
        value = value.values
    if not has_rows(value):
        return value
    cells = (first_cell(value[at]) for at in range(min(len(value), 8)))
    return next((cell for cell in cells if cell is not None), None)


def split_completions(node: Any, tokens: str, prompt: str | None) -> list[Completion]:
    """List the completions. `tokens` names the field whose nesting tells batches from single completions."""
    found: list[dict[str, Any]] = []
    for record in node if is_list(node) else [node]:
        parts = named_parts(record)
        if tokens not in parts:
            raise MappingError(f"Record {len(found):,} has no {tokens}, unlike the first. Remove it, or save it again.")
        values = {name: _read(value) for name in parts if not isinstance(value := opened(parts, name), InspectorError)}
        found.append(values | {tokens: _read(parts[tokens])})
    return [one for at, values in enumerate(found) for one in _split(values, tokens, prompt, (at,), ())]


def _read(value: Any) -> Any:
    """Read a lazy value whole, since reading it one completion at a time would decode each block many times."""
    if isinstance(value, Ragged) and not isinstance(value.values, Mapping):
        flat = _read(value.values)
        return [flat[start:stop] for start, stop in pairwise(value.offsets)]
    if isinstance(value, Mapping):
        return {name: _read(value[name]) for name in value}
    return value[:] if isinstance(value, Column) else value


def _split(
    values: dict[str, Any], tokens: str, prompt: str | None, place: tuple[int, ...], batch: tuple[int, ...]
) -> Iterator[Completion]:
    require_depth(len(place), tokens)
    rows = values[tokens]
    if not _is_nested(rows):
        yield Completion(values, batch)
        return
    # A group may hold its one prompt once, and that may happen to have as many tokens as the group has completions.
    shared = {prompt} if prompt in values and not _is_nested(values[prompt]) else set()
    for at in range(len(rows)):
        own = {name: value if name in shared else _row(value, at, len(rows)) for name, value in values.items()}
        yield from _split(own, tokens, prompt, (*place, at), place if len(rows) > 1 else batch)


def _is_nested(rows: Sequence[Any]) -> bool:
    return has_rows(rows) and len(rows) > 0 and (has_rows(rows[0]) or isinstance(rows[0], str))


def _row(value: Any, at: int, n_rows: int) -> Any:
    """Take one row of a batch's field. A field without a row for each completion belongs to them all."""
    if isinstance(value, Mapping):
        return {name: _row(part, at, n_rows) for name, part in value.items()}
    if not has_rows(value) or len(value) != n_rows:
        return value
    return row.item() if isinstance(row := value[at], np.str_) else row
