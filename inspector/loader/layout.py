"""What a source holds (RawTable), and how that is read as episodes (Layout)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from inspector.core.column import Column
from inspector.core.episode import End
from inspector.core.errors import InspectorError
from inspector.core.indices import Array, Indices, Mask
from inspector.core.metadata import Metadata

PACKED = ""  # the name of an array that is the whole source
END_ROLES = ("terminated", "truncated", "done", "not_done")
FLAG_ROLES = (*END_ROLES, "first")
VALUE_ROLES = ("observation", "next_observation", "action", "reward")


@dataclass(frozen=True, eq=False)
class Field:
    """One stored array."""

    column: Column
    path: tuple[str, ...] = ()  # the keys that lead to it; one key may hold dots itself
    offsets: Indices | None = None  # rows offsets[i]..offsets[i+1]-1 came from item i: a file, group or record

    def holding(self, column: Column) -> "Field":
        return replace(self, column=column)


@dataclass(frozen=True, eq=False)
class RawTable:
    """The arrays and single values of a source by their dotted names, before any has a meaning."""

    fields: Mapping[str, Field]
    scalars: Mapping[str, Any] = field(default_factory=dict)
    unreadable: Mapping[str, InspectorError] = field(default_factory=dict)  # raised only if the field gets a role
    item_names: Sequence[str] = ()
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def item_name(self, number: int) -> str:
        return self.item_names[number] if self.item_names else f"episode {number:,}"

    def present(self, **names: str) -> dict[str, str]:
        """Filter {role: name} down to the names that the table has as a field or a group."""
        held = [name.replace("/", ".") + "." for name in (*self.fields, *self.unreadable)]
        wanted = {role: name.replace("/", ".") + "." for role, name in names.items()}
        return {role: names[role] for role, start in wanted.items() if any(one.startswith(start) for one in held)}


class Ring(NamedTuple):
    """A ring buffer whose rows start..start+size-1 are written. Once wrapped, the oldest is row start+position."""

    size: int
    position: int = 0
    wrapped: bool = False
    start: int = 0
    spare_row: bool = False  # row `position` holds the newest step's next observation, and no step


@dataclass(frozen=True, eq=False)
class Layout:
    """Everything that `build` needs to know. A producer states one, and inference finds one for other data."""

    table: RawTable = field(repr=False)
    fields: Mapping[str, Any]  # role -> name or names, written as in the option `fields`; kept as tuples
    axes: str = "step"

    # Which rows are steps, and their order.
    rings: Sequence[Ring] = ()  # one for all environments, or one each where they lie end to end
    padding: str = "none"  # as the option; a mask or lengths among the fields apply too
    joined: Sequence[int] = ()  # the items that continue the previous item
    n_envs: int = 1  # environments that alternate row by row
    row_order: str = "stored"  # as the option

    # Where episodes end, and why.
    lengths: Any = field(default=None, repr=False)  # rows of each episode, in time order
    flags_cut: bool | None = None  # None: flags cut unless ids, lengths or items delimit the episodes
    counter_cuts: bool = False  # an episode begins wherever the step counter starts over
    time_limit: int | None = None  # unlike a limit that the source declares, this one cuts
    ends: Sequence[End] | None = field(default=None, repr=False)  # if the source stores them per episode
    unflagged_end: End | None = None  # for an episode with no flag on its last row, in place of the usual rule
    lacks_start: bool = False  # older steps were discarded, as by a full deque

    # The rows that hold only a final observation: each episode's last, or those whose action is blank.
    closing_rows: Literal["none", "last", "blank"] = "none"
    stored_late: Sequence[str] = ()  # `action`, `reward`, or names of extras

    home_made: bool = False  # inferred, so a group of numbered scalars is stacked into a vector
    short_keys: Sequence[str] = ()  # roles whose parts drop a shared first word: obs_rgb gives the key rgb
    ignored: Mapping[str, str | None] = field(default_factory=dict)  # name -> why; None if the dataset holds it anyway
    metadata: Metadata = field(default_factory=Metadata, repr=False)
    assumptions: Sequence[str] = field(default=(), repr=False)
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        named = {role: (names,) if isinstance(names, str) else names for role, names in self.fields.items()}
        object.__setattr__(self, "fields", {role: tuple(names) for role, names in named.items() if names})


class NullableColumn(Column):
    """Numbers of which some rows were None. Those read as NaN; `filled` has zeros there, in the stored dtype."""

    def __init__(self, filled: Column, missing: Mask) -> None:
        super().__init__(filled.shape, filled.dtype if filled.dtype.kind == "f" else np.float64)
        self.filled, self.missing = filled, missing

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        out = self.filled.take(rows).astype(self.dtype, copy=False)
        out[self.missing[rows]] = np.nan
        return out


def is_scalar(column: Column) -> bool:
    """Tell whether each row is one value, with shape (), (1,), (1, 1) and so on."""
    return all(size == 1 for size in column.row_shape)


def blank_rows(rows: Array) -> Mask:
    """Mark the rows that hold only NaN, or no text."""
    return np.all(rows == "" if rows.dtype.kind == "O" else rows != rows, axis=tuple(range(1, rows.ndim)))


def equal_rows(a: Array, b: Array) -> Mask:
    """Mark the rows that are equal, counting NaN as equal to NaN."""
    return np.all((a == b) | ((a != a) & (b != b)), axis=tuple(range(1, max(a.ndim, b.ndim))))
