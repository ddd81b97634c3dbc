"""One row per step, with everything needed to load the same dataset again."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.described.manifest import TableField
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.errors import OptionError
from inspector.core.indices import Indices
from inspector.core.metadata import Metadata
from inspector.core.views import rows_view
from inspector.exports.checksums import Checksummed
from inspector.exports.positions import EpisodeNumbers, LastStepFlags, StepNumbers
from inspector.exports.stored_columns import INCONSISTENCIES, inconsistent_columns
from inspector.exports.tables.column_names import ColumnNamer, keyed_leaves
from inspector.exports.tables.table import Chunk, SparseCells, Table, as_stored, storable, stored_dtype
from inspector.formats.native.columns import PER_EPISODE, STEP_ROLES

END_NAMES = np.array([str(end) for end in End], object)

STORED_COLUMN_ROLES = {
    "next_observations": "next_observation",
    "terminated": "stored_terminated",
    "truncated": "stored_truncated",
    "done": "stored_done",
    "step": "stored_step",
}
# An extra never gets one of these names, even in a file without that column, so a name always means the same.
_RESERVED_NAMES = (*STEP_ROLES, *PER_EPISODE, "final_observation", *STORED_COLUMN_ROLES.values())


@dataclass(frozen=True, eq=False)
class _ColumnPlan:
    """One column of the steps table, before it has a name."""

    role: str
    keys: tuple[str, ...]
    column: Column
    only_where: str | None = None  # see TableField.only_where
    rows: Indices | None = None  # for a sparse column, the rows that have a value


def steps_table(ds: Dataset) -> Table:
    plans = _plan_columns(ds)
    unstorable = [plan for plan in plans if not storable(plan.column)]
    if needed := [plan for plan in unstorable if plan.role != "extra"]:
        raise OptionError(
            f"{'.'.join([needed[0].role, *needed[0].keys])} holds neither numbers nor text, so it cannot be exported. "
            "Choose other arrays in `fields`."
        )
    named = _assign_names([_with_checksum(plan) for plan in plans if plan not in unstorable])
    fields = [
        TableField(name, stored_dtype(plan.column.dtype), plan.column.row_shape, plan.only_where)
        for name, plan in named.items()
    ]
    lost = ", ".join(".".join(plan.keys) for plan in unstorable)
    return Table(
        ds.n_steps,
        fields,
        partial(_read, named),
        sparse_counts={name: len(plan.rows) for name, plan in named.items() if plan.rows is not None},
        losses=(f"Extras that hold neither numbers nor text are left out: {lost}.",) if unstorable else (),
        assumptions=tuple(
            f"The source has {INCONSISTENCIES[name]}, kept as {STORED_COLUMN_ROLES[name]}."
            for name in inconsistent_columns(ds)
        ),
        steps_schema={
            "rows": ds.n_steps,
            "columns": [field.described() | _role_description(named[field.name]) for field in fields],
            "declared": _metadata_json(ds.metadata),
        },
        checksummed={(p.role, *p.keys): p.column for p in named.values() if isinstance(p.column, Checksummed)},
    )


def _with_checksum(plan: _ColumnPlan) -> _ColumnPlan:
    is_decoded = plan.column.is_numeric and not plan.column.direct
    return replace(plan, column=Checksummed(plan.column)) if is_decoded else plan


def _plan_columns(ds: Dataset) -> list[_ColumnPlan]:
    lasts = ds.offsets[1:] - 1
    per_step: dict[str, Any] = {
        "episode": EpisodeNumbers(ds.offsets),
        "step": StepNumbers(ds.offsets),
        "observation": ds.observations,
        "action": {} if ds.actions is None else ds.actions,
        "reward": {} if ds.rewards is None else ds.rewards,
        "terminated": LastStepFlags(ds, ds.ended(End.TERMINATED)),
        "truncated": LastStepFlags(ds, ds.ended(End.TRUNCATED)),
        "extra": ds.extras,
        **{STORED_COLUMN_ROLES[name]: value for name, value in inconsistent_columns(ds).items()},
    }
    per_episode = {"end": END_NAMES[ds.end_codes], "complete": ds.complete}
    if (ds.ended(End.OPEN) & ~ds.has_start).any():  # otherwise `complete` implies `has_start`
        per_episode["has_start"] = ds.has_start
    if ds.has_final.any() and not ds.has_final.all():
        per_episode["has_final_observation"] = ds.has_final

    plans = [_ColumnPlan(role, *leaf) for role, value in per_step.items() for leaf in keyed_leaves(value)]
    plans += [_ColumnPlan(role, (), ArrayColumn(array), "end", lasts) for role, array in per_episode.items()]
    if ds.final_observations is not None and ds.has_final.any():
        finals = rows_view(ds.final_observations, np.flatnonzero(ds.has_final))
        marker = "end" if ds.has_final.all() else "has_final_observation"
        plans += [_ColumnPlan("final_observation", *leaf, marker, lasts[ds.has_final]) for leaf in keyed_leaves(finals)]
    return plans


def _assign_names(plans: list[_ColumnPlan]) -> dict[str, _ColumnPlan]:
    names, chosen = ColumnNamer(), {}
    for plan in plans:
        if plan.role != "extra":
            chosen[plan] = names.claim([plan.role, *plan.keys], plan.column.ndim > 1)
    names.reserve(_RESERVED_NAMES)
    for plan in plans:
        if plan.role == "extra":
            chosen[plan] = names.claim(plan.keys, plan.column.ndim > 1, prefix_if_taken="extras.")
    return {chosen[plan]: plan for plan in plans}


def _read(plans: dict[str, _ColumnPlan], start: int, stop: int) -> Chunk:
    chunk: Chunk = {}
    for name, plan in plans.items():
        if plan.rows is None:
            chunk[name] = as_stored(plan.column.read(start, stop), name)
        else:
            first, last = np.searchsorted(plan.rows, [start, stop]).tolist()
            chunk[name] = SparseCells(plan.rows[first:last] - start, as_stored(plan.column.read(first, last), name))
    return chunk


def _role_description(plan: _ColumnPlan) -> dict[str, Any]:
    role = {"role": plan.role, "keys": list(plan.keys)}
    return role | {"restore": str(plan.column.dtype)} if plan.column.dtype.kind in "UMm" else role


def _metadata_json(metadata: Metadata) -> dict[str, Any]:
    space = metadata.action_space
    declared = {
        "labels": dict(metadata.labels),
        "actions_may_be_scaled": metadata.actions_may_be_scaled,
        "max_episode_steps": metadata.max_episode_steps,
        "fps": metadata.fps,
        # Without the spaces, which hold two bounds for every pixel of an image.
        "minari": {name: value for name, value in metadata.minari.items() if not name.endswith("_space")},
        # As text, because a bound may be infinite, which JSON cannot say.
        "action_space": space
        and {
            "low": np.asarray(space.low, float).astype(str).tolist(),
            "high": np.asarray(space.high, float).astype(str).tolist(),
            "dtype": np.result_type(space.low, space.high).name,
            "discrete": space.discrete,
        },
    }
    return {name: value for name, value in declared.items() if value}
