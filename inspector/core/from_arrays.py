"""The columns and episode boundaries of the caller's own arrays or episodes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.episode import End, Episode, StepColumns
from inspector.core.episode_bounds import Cuts, cut_episodes
from inspector.core.errors import MappingError, require_choice
from inspector.core.indices import Mask, offsets_of
from inspector.core.inputs import as_columns, as_flags, as_scalars, count_rows
from inspector.core.joined_fields import disagreement, join_field
from inspector.core.metadata import Stored
from inspector.core.nested import Nested, leaves, map_leaves, zip_leaves
from inspector.core.views import Joined, Runs, reshaped, rows_view

_EPISODE_KEYS = ("observations", "actions", "rewards", "end", "extras")


def read_arrays(
    observations: Any,
    actions: Any,
    rewards: Any,
    terminated: Any,
    truncated: Any,
    next_observations: Any,
    extras: Any,
) -> tuple[StepColumns, Cuts, Stored]:
    columns = _step_columns(observations, actions, rewards, extras)
    given = {"terminated": terminated, "truncated": truncated}
    flags: dict[str, Any] = {name: as_flags(flag, name) for name, flag in given.items() if flag is not None}
    stored: dict[str, Any] = {name: ArrayColumn(flag) for name, flag in flags.items()}
    if next_observations is not None:
        pair = [
            columns.observations,
            as_columns(next_observations, "next_observations", _lengths(columns.observations)),
        ]
        if problem := disagreement("observation", pair, ["observations", "next_observations"]):
            raise MappingError(f"{problem}. Give both the same keys and shapes.")
        stored["next_observations"] = zip_leaves(_shaped_like_first, pair)
    n_steps = count_rows(_present(columns) | stored)
    cuts = cut_episodes(n_steps, **flags)
    if not flags:  # nothing says that the one episode ever ended
        cuts.end_codes[:] = End.OPEN.code
    return columns, cuts, Stored(**stored)


def read_episodes(
    episodes: Iterable[Mapping[str, Any] | Episode],
) -> tuple[StepColumns, Cuts, Nested[Column] | None, Mask]:
    """Join the episodes. Also give the final observations, and mark the episodes that have one."""
    if isinstance(episodes, Mapping) or not isinstance(episodes, Iterable):
        raise MappingError("The episodes must be a list with a dict for each. For flat arrays, use from_arrays.")
    items = list(episodes)
    if not items:
        raise MappingError("There are no episodes. Give at least one.")
    owners = [f"episode {number}" for number in range(len(items))]
    dicts = [_as_dict(item, owner) for item, owner in zip(items, owners, strict=True)]
    parts = [_step_columns(d["observations"], d.get("actions"), d.get("rewards"), d.get("extras")) for d in dicts]
    lengths, n_observations = np.array([_count(part, owner) for part, owner in zip(parts, owners, strict=True)]).T

    named = [_present(part) for part in parts]
    for fields, owner in zip(named, owners, strict=True):
        if odd := fields.keys() ^ named[0].keys():
            raise MappingError(f"Only one of episode 0 and {owner} has {min(odd)}. Give all episodes the same fields.")
    joined: dict[str, Any] = {
        name: map_leaves(_in_memory, join_field(name, [fields[name] for fields in named], owners)) for name in named[0]
    }

    offsets, bounds, has_final = offsets_of(lengths), offsets_of(n_observations), n_observations > lengths
    observations, finals = joined["observations"], None
    if has_final.any():
        finals = rows_view(observations, bounds[1:] - 1)
        observations = map_leaves(lambda column: _in_memory(Runs(column, bounds[:-1], offsets)), observations)
    columns = StepColumns(observations, joined.get("actions"), joined.get("rewards"), joined.get("extras", {}))
    codes = np.array([End(d.get("end", End.UNKNOWN)).code for d in dicts], np.uint8)
    has_start = np.array([not isinstance(item, Episode) or item.complete or item.end is End.OPEN for item in items])
    return columns, Cuts(offsets, codes, has_start), finals, has_final


def _as_dict(item: Mapping[str, Any] | Episode, owner: str) -> Mapping[str, Any]:
    if isinstance(item, Episode):
        fields = {key: getattr(item, key) for key in _EPISODE_KEYS}
        if item.final_observation is not None:
            fields["observations"] = zip_leaves(_append_row, [item.observations, item.final_observation])
        return fields
    if not isinstance(item, Mapping) or not {"observations"} <= item.keys() <= set(_EPISODE_KEYS):
        found = f"has the keys {', '.join(map(str, item))}" if isinstance(item, Mapping) else "is not a dict"
        raise MappingError(
            f"{owner.capitalize()} {found}. It needs observations, and may have actions, rewards, end and extras. "
            "For other layouts use inspector.load."
        )
    require_choice("end", item.get("end", End.UNKNOWN), list(End))
    return item


def _step_columns(observations: Any, actions: Any, rewards: Any, extras: Any) -> StepColumns:
    rewards = None if rewards is None else as_scalars(rewards, "rewards")
    n_steps = set() if rewards is None else {len(rewards)}
    if actions is not None:
        n_steps = _lengths(actions := as_columns(actions, "actions", n_steps))
    extras = {} if extras is None else as_columns(extras, "extras", n_steps)
    if not isinstance(extras, dict):
        raise MappingError("The extras have no names. Give a dict of arrays, or a dict for each step.")
    observations = as_columns(observations, "observations", n_steps | {n + 1 for n in n_steps})
    return StepColumns(observations, actions, rewards, extras)


def _lengths(columns: Nested[Column]) -> set[int]:
    return {len(column) for _, column in leaves(columns)}


def _present(columns: StepColumns) -> dict[str, Nested[Column]]:
    optional = ("actions", "rewards", "extras")
    return {name: value for name, value in columns._asdict().items() if name not in optional or value not in (None, {})}


def _count(columns: StepColumns, owner: str) -> tuple[int, int]:
    """Count an episode's steps and its observations."""
    fields = _present(columns)
    n_observations = count_rows({"observations": fields.pop("observations")}, f" of {owner}")
    n_steps = count_rows(fields, f" of {owner}") if fields else n_observations
    if n_steps == 0:
        raise MappingError(f"{owner.capitalize()} has no steps. Leave it out.")
    if n_observations not in (n_steps, n_steps + 1):
        raise MappingError(
            f"{owner.capitalize()} has {n_observations:,} observations for {n_steps:,} steps. "
            "It needs as many, or one more for the final observation."
        )
    return n_steps, n_observations


def _in_memory(column: Column) -> Column:
    # One array gathers far faster than one per episode.
    return ArrayColumn(column[:]) if isinstance(column, Joined | Runs) else column


def _shaped_like_first(_: str, pair: list[Column]) -> Column:
    return reshaped(pair[1], pair[0].row_shape)


def _append_row(_: str, pair: list[Any]) -> Any:
    return np.concatenate([pair[0], np.asarray(pair[1])[None]])
