"""A Layout while it is being inferred."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from inspector.core.assumption import Assumption
from inspector.core.column import Column
from inspector.loader.aliases import LOOSE, prefix_alias
from inspector.loader.build.frame import role_name
from inspector.loader.build.steps import Steps, arrange
from inspector.loader.fields import role_selection
from inspector.loader.layout import PACKED, Field, Layout, RawTable, is_scalar
from inspector.loader.options import Options


@dataclass(frozen=True, eq=False)
class Draft:
    """A layout so far, with the user's options. A rule takes and returns a draft, and never overrules an option."""

    layout: Layout
    options: Options

    @property
    def table(self) -> RawTable:
        return self.layout.table

    @property
    def steps(self) -> Steps:
        return arrange(self.layout)

    def has(self, *roles: str) -> bool:
        """Tell whether any of these roles has a field."""
        return any(role in self.layout.fields for role in roles)

    def can_assign(self, *roles: str) -> bool:
        """Tell whether inference may fill these roles: none has a field, and the user set none in `fields`."""
        return not self.has(*roles) and self.options.fields.keys().isdisjoint(roles)

    def field(self, role: str) -> Field:
        """Give a role's first array as it is stored."""
        return role_selection(self.layout, role).first

    def column(self, role: str) -> Column:
        return self.field(role).column

    def name(self, role: str) -> str:
        return role_name(self.layout, role)

    @cached_property
    def unassigned(self) -> dict[str, Field]:
        """The fields that have no role yet."""
        taken = {PACKED, *self.layout.ignored}
        for role, names in self.layout.fields.items():
            taken.update(role_selection(self.layout, role).used, (name.partition("=")[0] for name in names))
        return {name: field for name, field in self.table.fields.items() if name not in taken}

    def named_like(self, role: str, lowest: int = 0, highest: int = LOOSE) -> list[str]:
        """List the unassigned fields whose names suggest the role within these tiers, the most trusted first."""
        found = {name: head[1] for name in self.unassigned if (head := prefix_alias(name)) and head[1].role == role}
        # `done_0` is what a table makes of an array of shape (N, 1).
        whole = [name for name, alias in found.items() if lowest <= alias.tier <= highest and not alias.number]
        return sorted(whole, key=lambda name: found[name].tier)

    def per_step(self, name: str) -> Column | None:
        """Return a field as a column with one value per cell, or None if it has another shape."""
        column = self.steps.frame.fit(self.table.fields[name])
        return column if column is not None and is_scalar(column) else None

    def values(self, name: str) -> Any:
        """Read a field with one value per step, in time order. Return None if it has another shape."""
        column = self.per_step(name)
        return None if column is None else self.steps.timeline.arranged(column[:].ravel())

    @cached_property
    def saved_integers(self) -> dict[str, int]:
        """The non-negative integers that are saved beside the arrays, such as a write pointer, by name."""
        single = {name: f.column[:].item() for name, f in self.unassigned.items() if np.prod(f.column.shape) == 1}
        saved = {**self.table.scalars, **single}
        # safetensors keeps its metadata as text.
        numbers = {
            name: int(v) if isinstance(v, str) and v.isdecimal() and len(v) < 19 else v for name, v in saved.items()
        }
        return {
            name: int(v) for name, v in numbers.items() if isinstance(v, int | float) and 0 <= v < 2**63 and v % 1 == 0
        }

    def changed(self, fields: Mapping[str, Any] | None = None, **changes: Any) -> "Draft":
        """Return a draft with a changed layout. `fields` is merged role by role, and None removes a role."""
        if not changes and not any(names or self.has(role) for role, names in (fields or {}).items()):
            return self  # keeps the cached steps
        return Draft(replace(self.layout, fields={**self.layout.fields, **(fields or {})}, **changes), self.options)

    def assuming(self, text: str, undo: Mapping[str, Any], confirms: bool = False) -> "Draft":
        """Record an assumption with the options that undo it, or with `confirms` the options that state it."""
        note = Assumption(text[0].upper() + text[1:] if text.startswith("field ") else text, undo, confirms)
        draft = self.changed(assumptions=(*self.layout.assumptions, note))
        draft.layout.cache.update(self.layout.cache)  # the steps are the same
        return draft


def without_roles(*roles: str) -> dict[str, Any]:
    """Return the load options that leave these roles unused."""
    return {"fields": dict.fromkeys(roles)}
