"""One row per step, with all that it takes to reopen the dataset equal."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.described.manifest import Field
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset, rows_view
from inspector.core.episode import End
from inspector.core.errors import OptionError
from inspector.core.evidence import Metadata
from inspector.core.indices import Indices
from inspector.exports.checksums import Checksummed
from inspector.exports.evidence import MEANINGS, evidence
from inspector.exports.positions import EpisodeNumbers, LastStepFlags, StepNumbers
from inspector.exports.tables.naming import Names, keyed_leaves
from inspector.exports.tables.table import Chunk, Sparse, Table, as_stored, storable, stored_dtype
from inspector.formats.native.columns import PER_EPISODE, STEP_ROLES

END_NAMES = np.array([str(end) for end in End], object)

EVIDENCE_ROLES = {
    "next_observations": "next_observation",
    "terminated": "stored_terminated",
    "truncated": "stored_truncated",
    "done": "stored_done",
    "step": "stored_step",
}
# No extra takes one of these names, even in a file that lacks the column, so each always means the same.
_OWN_NAMES = (*STEP_ROLES, *PER_EPISODE, "final_observation", *EVIDENCE_ROLES.values())


@dataclass(frozen=True, eq=False)
class _Part:
    role: str
    keys: tuple[str, ...]
    column: Column
    only_where: str | None = None
    rows: Indices | None = None  # those that it has a value for, if not all


def steps_table(ds: Dataset) -> Table:
    parts = _parts(ds)
    unfit = [part for part in parts if not storable(part.column)]
    if needed := [part for part in unfit if part.role != "extra"]:
        raise OptionError(
            f"{'.'.join([needed[0].role, *needed[0].keys])} holds neither numbers nor text, so it cannot be exported. "
            "Choose other arrays in `fields`."
        )
    named = _named([_checksummed(part) for part in parts if part not in unfit])
    fields = [
        Field(name, stored_dtype(part.column.dtype), part.column.row_shape, part.only_where)
        for name, part in named.items()
    ]
    lost = ", ".join(".".join(part.keys) for part in unfit)
    return Table(
        ds.n_steps,
        fields,
        partial(_read, named),
        sparse_counts={name: len(part.rows) for name, part in named.items() if part.rows is not None},
        losses=(f"Extras that hold neither numbers nor text are left out: {lost}.",) if unfit else (),
        assumptions=tuple(f"The source has {MEANINGS[name]}, kept as {EVIDENCE_ROLES[name]}." for name in evidence(ds)),
        layout={
            "rows": ds.n_steps,
            "columns": [field.described() | _meaning(named[field.name]) for field in fields],
            "declared": _declared(ds.metadata),
        },
        checksummed={(p.role, *p.keys): p.column for p in named.values() if isinstance(p.column, Checksummed)},
    )


def _checksummed(part: _Part) -> _Part:
    is_decoded = part.column.is_numeric and not part.column.direct
    return replace(part, column=Checksummed(part.column)) if is_decoded else part


def _parts(ds: Dataset) -> list[_Part]:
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
        **{EVIDENCE_ROLES[name]: value for name, value in evidence(ds).items()},
    }
    per_episode = {"end": END_NAMES[ds.end_codes], "complete": ds.complete}
    if (ds.ended(End.OPEN) & ~ds.has_start).any():  # otherwise `complete` tells it
        per_episode["has_start"] = ds.has_start
    if ds.has_final.any() and not ds.has_final.all():
        per_episode["has_final_observation"] = ds.has_final

    parts = [_Part(role, *leaf) for role, value in per_step.items() for leaf in keyed_leaves(value)]
    parts += [_Part(role, (), ArrayColumn(array), "end", lasts) for role, array in per_episode.items()]
    if ds.final_observations is not None and ds.has_final.any():
        finals = rows_view(ds.final_observations, np.flatnonzero(ds.has_final))
        marker = "end" if ds.has_final.all() else "has_final_observation"
        parts += [_Part("final_observation", *leaf, marker, lasts[ds.has_final]) for leaf in keyed_leaves(finals)]
    return parts


def _named(parts: list[_Part]) -> dict[str, _Part]:
    names, chosen = Names(), {}
    for part in parts:
        if part.role != "extra":
            chosen[part] = names.claim([part.role, *part.keys], part.column.ndim > 1)
    names.reserve(_OWN_NAMES)
    for part in parts:
        if part.role == "extra":
            chosen[part] = names.claim(part.keys, part.column.ndim > 1, prefix_if_taken="extras.")
    return {chosen[part]: part for part in parts}


def _read(parts: dict[str, _Part], start: int, stop: int) -> Chunk:
    chunk: Chunk = {}
    for name, part in parts.items():
        if part.rows is None:
            chunk[name] = as_stored(part.column.read(start, stop), name)
        else:
            first, last = np.searchsorted(part.rows, [start, stop]).tolist()
            chunk[name] = Sparse(part.rows[first:last] - start, as_stored(part.column.read(first, last), name))
    return chunk


def _meaning(part: _Part) -> dict[str, Any]:
    meaning = {"role": part.role, "keys": list(part.keys)}
    return meaning | {"restore": str(part.column.dtype)} if part.column.dtype.kind in "UMm" else meaning


def _declared(metadata: Metadata) -> dict[str, Any]:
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
