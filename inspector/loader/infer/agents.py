"""Turn multi-agent data with a dict per step, as in PettingZoo's parallel API, into one episode per agent."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.display import listed
from inspector.core.indices import Array, Indices, offsets_of, run_of
from inspector.core.nested import leaves
from inspector.core.views import Joined, Mapped, Repeated, Rows, cast
from inspector.loader.fields import role_selection
from inspector.loader.infer.draft import Draft
from inspector.loader.layout import Field, NullableColumn, blank_rows


class _Presence(NamedTuple):
    rows: Indices  # the rows at which the agent acts
    items: Indices  # the item (file, group or record) that each of those rows lies in
    bounds: Indices  # the items' offsets in this agent's arrays


def separate_agents(draft: Draft) -> Draft:
    """Put the agents' steps end to end, if the observation, action and reward are dicts with the same keys."""
    values = [
        role_selection(draft.layout, role).value for role in ("observation", "action", "reward") if draft.has(role)
    ]
    groups = [value for value in values if isinstance(value, dict)]
    if (
        not draft.has("reward")
        or len(groups) < max(2, len(values))
        or any(g.keys() != groups[0].keys() for g in groups)
    ):
        return draft
    agents = list(groups[-1])
    if len(agents) < 2 or not all(isinstance(field, Field) for field in groups[-1].values()):
        return draft
    guides: Any = groups[-2] if draft.has("action") else groups[-1]
    presences = [_presence(next(leaves(guides[agent]))[1]) for agent in agents]
    n_items = len(presences[0].bounds) - 1
    if any(len(one.bounds) != n_items + 1 for one in presences):
        return draft
    has_blanks = any(len(one.rows) < one.bounds[-1] for one in presences)
    by_name: dict[tuple[str, ...], dict[str, Field]] = {}
    for field in draft.table.fields.values():
        agent = next((key for key in field.path[1:] if key in agents), "")
        by_name.setdefault(tuple(key for key in field.path if key != agent), {})[agent] = field
    fields, padded = dict[str, Field](), list[str]()
    for path, own in by_name.items():
        if any(path[:end] in by_name for end in range(1, len(path))):  # RLlib's `__all__` beside the agents' flags
            path = ("_".join(path),)
        parts = [own.get(agent, own.get("")) for agent in agents]
        if (joined := _joined(parts, presences, path)) is None:
            fields |= {".".join(field.path): Field(field.column, field.path) for field in own.values()}
            continue
        if draft.layout.fields.get("action") == (".".join(path),) and has_blanks:
            joined = joined.holding(_as_whole_numbers(joined.column))
        fields[".".join(path)] = joined
        padded += [".".join(path)] * (len({part.column.row_shape for part in parts if part}) > 1)
    offsets = offsets_of(np.transpose([np.bincount(one.items, minlength=n_items) for one in presences]).ravel())
    names = np.tile(np.array(agents, object), n_items)
    fields["agent"] = Field(Repeated(ArrayColumn(names), offsets), ("agent",), offsets)
    items = [f"{draft.table.item_name(item)}/{agent}" for item in range(n_items) for agent in agents]
    only = {
        role: f"{names[0]}.{agents[0]}"
        for role, names in draft.layout.fields.items()
        if isinstance(role_selection(draft.layout, role).value, dict)
    }
    text = (
        f"The fields have an entry for each agent ({listed(agents)}), so each agent's steps are episodes of their own."
    )
    text += f" The shorter vectors of {listed(padded)} are padded with zeros." * bool(padded)
    draft = Draft(draft.layout, replace(draft.options, files="separate", axes=draft.options.axes or "step"))
    return draft.changed(table=replace(draft.table, fields=fields, item_names=items)).assuming(text, {"fields": only})


def _presence(actions: Field) -> _Presence:
    """Find the rows at which an agent acts. An agent is missing from the dicts before it joins and after it leaves."""
    bounds = np.array([0, len(actions.column)]) if actions.offsets is None else actions.offsets
    column = actions.column
    rows = np.flatnonzero(~column.missing if isinstance(column, NullableColumn) else ~blank_rows(column[:]))
    return _Presence(rows, run_of(bounds, rows), bounds)


def _rows_of(column: Column, agent: _Presence) -> tuple[Indices, Indices] | None:
    """Choose an agent's rows of a field, and give the item of each. None if the field has no row for each step."""
    rows, items, bounds = agent
    n_rows, n_items = bounds[-1], len(bounds) - 1
    if len(column) == n_rows:
        return rows, items
    if len(column) != n_rows + n_items:
        return (items, items) if len(column) == n_items else None
    # Each item has T + 1 rows, so the row after the agent's last step holds its final observation.
    rows, last = rows + items, np.flatnonzero(np.diff(items, append=n_items))
    if isinstance(column, NullableColumn):
        last = last[~column.missing[rows[last] + 1]]
    return np.insert(rows, last + 1, rows[last] + 1), np.insert(items, last + 1, items[last])


def _joined(parts: list[Field | None], agents: list[_Presence], path: tuple[str, ...]) -> Field | None:
    """Concatenate one field of all agents, ordered by item and then by agent. Return None if shapes do not fit."""
    if any(part is None for part in parts) or len({(p.column.ndim, p.column.is_numeric) for p in parts if p}) > 1:
        return None
    columns: list[Column] = []
    places = []
    for number, (part, agent) in enumerate(zip(filter(None, parts), agents, strict=True)):
        if (chosen := _rows_of(column := part.column, agent)) is None:
            return None
        if isinstance(column, NullableColumn) and not column.missing[chosen[0]].any():
            column = column.filled
        columns.append(Rows(column, chosen[0]))
        places.append(chosen[1] * len(agents) + number)
    if len({column.row_shape for column in columns}) > 1:
        if columns[0].ndim != 2 or not columns[0].is_numeric:
            return None
        width = max(column.shape[1] for column in columns)
        columns = [Mapped(partial(_widened, width), [column], (width,), column.dtype) for column in columns]
    place = np.concatenate(places)
    counts = np.bincount(place, minlength=len(agents) * (len(agents[0].bounds) - 1))
    return Field(Rows(Joined(columns), np.argsort(place, kind="stable")), path, offsets_of(counts))


def _as_whole_numbers(actions: Column) -> Column:
    """Make discrete actions integers again. A table stores them as floats, to leave a blank for an absent agent."""
    is_discrete = actions.ndim == 1 and actions.dtype.kind == "f" and np.all(actions[:] % 1 == 0)
    return cast(actions, np.int64) if is_discrete else actions


def _widened(width: int, rows: Array) -> Array:
    return np.pad(rows, [(0, 0), (0, width - rows.shape[1])])
