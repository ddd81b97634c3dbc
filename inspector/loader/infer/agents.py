"""A dict per agent, as PettingZoo's parallel environments give, as an episode per agent."""

from dataclasses import replace
from functools import partial

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.display import listed
from inspector.core.indices import Array, offsets_of
from inspector.core.views import Joined, Mapped, Repeated, Rows
from inspector.loader.fields import role_selection
from inspector.loader.infer.draft import Draft
from inspector.loader.layout import Field, NullableColumn, blank_rows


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
    agents, guide = list(groups[-1]), "action" if draft.has("action") else "reward"
    if len(agents) < 2 or not all(isinstance(field, Field) for field in groups[-1].values()):
        return draft
    # An agent that has left, or has not come yet, is missing from the dicts.
    first = groups[-1][agents[0]]
    assert isinstance(first, Field)
    n, bounds = len(first.column), np.array([0, len(first.column)]) if first.offsets is None else first.offsets
    prefix = draft.layout.fields[guide][0]
    present = [
        _is_present(
            next(f for name, f in draft.table.fields.items() if f"{name}.".startswith(f"{prefix}.{agent}.")).column
        )
        for agent in agents
    ]
    rows = [np.flatnonzero(own) for own in present]
    counts = np.array([np.diff(np.searchsorted(own, bounds)) for own in rows])  # (agents, items)
    # Item after item, and within each, agent after agent.
    order = np.argsort(np.concatenate([np.searchsorted(bounds, own, side="right") for own in rows]), kind="stable")
    offsets = offsets_of(counts.T.ravel())
    by_name: dict[tuple[str, ...], dict[str, Field]] = {}
    for field in draft.table.fields.values():
        agent = next((key for key in field.path[1:] if key in agents), "")
        by_name.setdefault(tuple(key for key in field.path if key != agent), {})[agent] = field
    fields, padded = dict[str, Field](), list[str]()
    for path, own in by_name.items():
        parts = [own.get(agent, own.get("")) for agent in agents]
        if (joined := _joined(parts, rows, n, bounds)) is None:
            fields |= {".".join(field.path): Field(field.column, field.path) for field in own.values()}
            continue
        fields[".".join(path)] = Field(Rows(joined, order), path, offsets)
        padded += [".".join(path)] * (len({part.column.row_shape for part in parts if part}) > 1)
    names = np.tile(np.array(agents, object), len(bounds) - 1)
    fields["agent"] = Field(Repeated(ArrayColumn(names), offsets), ("agent",), offsets)
    items = [f"{draft.table.item_name(item)}/{agent}" for item in range(len(bounds) - 1) for agent in agents]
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


def _is_present(column: Column) -> Array:
    return ~column.missing if isinstance(column, NullableColumn) else ~blank_rows(column[:])


def _joined(parts: list[Field | None], rows: list[Array], n: int, bounds: Array) -> Column | None:
    """Join one field of all agents, at the rows where each is present. None if it has no row for each step."""
    if any(part is None for part in parts) or len({(p.column.ndim, p.column.is_numeric) for p in parts if p}) > 1:
        return None
    columns = []
    for part, own in zip(filter(None, parts), rows, strict=True):
        column, items = part.column, np.searchsorted(bounds, own, side="right") - 1
        if len(column) == n + len(bounds) - 1:  # with each item's final observation
            own = own + items
        elif len(column) == len(bounds) - 1 != n:
            own = items
        elif len(column) != n:
            return None
        is_whole = isinstance(column, NullableColumn) and not column.missing[own].any()
        columns.append(Rows(column.filled if is_whole else column, own))  # type: ignore[attr-defined]
    if len({column.row_shape for column in columns}) == 1:
        return Joined(columns)
    if columns[0].ndim != 2 or not columns[0].is_numeric:
        return None
    width = max(column.shape[1] for column in columns)
    return Joined([Mapped(partial(_widened, width), [column], (width,), column.dtype) for column in columns])


def _widened(width: int, rows: Array) -> Array:
    return np.pad(rows, [(0, 0), (0, width - rows.shape[1])])
