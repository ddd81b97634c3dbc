"""ReAgent's tables: each step as sparse features, and the timeline that joins it to the next."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pyarrow as pa

from inspector.containers.described.manifest import TEXT, TableField
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.errors import OptionError
from inspector.core.indices import Array, Indices, Mask, offsets_of, run_of
from inspector.core.nested import Nested, first_leaf, leaves
from inspector.exports.adaptations import AdaptedDataset
from inspector.exports.losses import lost_extras, lost_finals, lost_inconsistencies, lost_starts
from inspector.exports.tables.table import Chunk, Table

_DATE = "2019-01-01"  # the partition that ReAgent's own conversion writes
_POSSIBLE = ("possible_actions_mask", "possible_actions")


def pre_timeline_table(ds: Dataset, *, discrete: bool | None = None, missing_rewards: str | None = None) -> Table:
    steps = _Steps(ds, discrete, missing_rewards)

    def read(start: int, stop: int) -> Chunk:
        rows = np.arange(start, stop)
        everywhere, continues = np.ones(len(rows), bool), steps.continues(rows)
        return {
            "ds": np.full(len(rows), _DATE, object),
            "state_features": _features(ds.observations, rows, everywhere),
            "action": steps.actions(rows, everywhere),
            "mdp_id": steps.ids(rows),
            "sequence_number": steps.sequence_numbers(rows),
            **steps.reward_columns(rows),
            **{name: steps.possible(name, rows, continues) for name in steps.possible_names},
        }

    return steps.table(ds.n_steps, read)


def timeline_table(
    ds: Dataset,
    *,
    discrete: bool | None = None,
    terminal_rows: bool = True,
    time_window: int | None = None,
    missing_rewards: str | None = None,
) -> Table:
    if not isinstance(terminal_rows, bool):
        raise OptionError(f"`terminal_rows` must be true or false, not {terminal_rows!r}.")
    if time_window is not None and (not isinstance(time_window, int | np.integer) or time_window < 0):
        raise OptionError(f"`time_window` must be a whole number from 0, not {time_window!r}.")
    steps, keep = _Steps(ds, discrete, missing_rewards), np.ones(ds.n_steps, bool)
    keep[ds.offsets[1:] - 1] = terminal_rows
    if time_window is not None:
        keep &= steps.time_since_first(np.arange(ds.n_steps)) <= time_window
    kept = np.flatnonzero(keep)

    def read(start: int, stop: int) -> Chunk:
        rows = kept[start:stop]
        everywhere, has_next = np.ones(len(rows), bool), ~steps.is_last(rows)
        following, numbers = rows + has_next, steps.sequence_numbers(rows)
        possible = {"possible_actions": (rows, everywhere), "possible_next_actions": (following, has_next)}
        return {
            "mdp_id": steps.ids(rows),
            "state_features": _features(ds.observations, rows, everywhere),
            "action": steps.actions(rows, everywhere),
            "next_action": steps.actions(following, has_next),
            **steps.reward_columns(rows),
            "next_state_features": _features(ds.observations, following, has_next),
            "sequence_number": numbers,
            "sequence_number_ordinal": ds.places(rows)[:, 1] + 1,
            "time_diff": steps.sequence_numbers(following) - numbers,
            "time_since_first": steps.time_since_first(rows),
            **{
                name: steps.possible("possible_actions", at, present & steps.continues(at))
                for name, (at, present) in possible.items()
                if steps.discrete
            },
            "ds": np.full(len(rows), _DATE, object),
        }

    return steps.table(len(kept), read, _POSSIBLE)


class _Steps:
    """Computes the columns that both ReAgent tables share, for any row indices."""

    def __init__(self, ds: Dataset, discrete: bool | None, missing_rewards: str | None) -> None:
        self.adapted = AdaptedDataset(ds, "ReAgent").with_numbers_only().with_rewards(missing_rewards)
        self.ds = ds = self.adapted.ds
        self.extras = {name: c for name, c in ds.extras.items() if isinstance(c, Column) and _usable(name, c)}
        self._actions = ds.require_actions("ReAgent")
        self.discrete_actions = _discrete_actions(self._actions, discrete)
        self.discrete = self.discrete_actions is not None
        self.possible_names = [name for name in _POSSIBLE if self.discrete or name in self.extras]
        ids = self.ids(ds.offsets[:-1])
        if len(set(ids)) < len(ids):  # as after a merge; ReAgent would join those episodes' rows
            del self.extras["mdp_id"]
            self.adapted.assumptions.append("Episodes share an mdp_id, so each gets its episode number instead.")

    def table(self, n_rows: int, read: Callable[[int, int], Chunk], unused_extras: Collection[str] = ()) -> Table:
        ds, adapted = self.ds, self.adapted
        used = self.extras.keys() - set(_POSSIBLE if self.discrete else unused_extras)
        if "log_prob" not in used:
            adapted.assumptions.append("There is no extra named log_prob, so every action_probability is 1.")
        losses = ["ReAgent's tables do not store why an episode ended, so every end counts as terminal."]
        losses += [*lost_finals(ds), *lost_starts(ds), *lost_extras(ds, used), *lost_inconsistencies(ds)]
        if isinstance(ds.observations, dict) or ds.observations.ndim > 2:
            losses.append("Observations become one numbered list of features, without their keys and shapes.")
        fields = [TableField(name, a.dtype if isinstance(a, np.ndarray) else TEXT) for name, a in read(0, 0).items()]
        numbers = sum(math.prod(column.row_shape) for name, column in ds.named_columns().items() if name != "reward")
        width = 2 * (numbers + (0 if self.discrete_actions is None else len(self.discrete_actions)))
        return Table(n_rows, fields, read, {}, width, tuple(losses), tuple(adapted.assumptions))

    def is_last(self, rows: Indices) -> Mask:
        return rows + 1 == self.ds.offsets[run_of(self.ds.offsets, rows) + 1]

    def continues(self, rows: Indices) -> Mask:
        """Return False on an episode's last row unless it is open. ReAgent marks an end by listing no actions."""
        return ~self.is_last(rows) | (self.ds.end_codes[run_of(self.ds.offsets, rows)] == End.OPEN.code)

    def ids(self, rows: Indices) -> Array:
        episodes = run_of(self.ds.offsets, rows)
        ids = self._extra("mdp_id", self.ds.offsets[episodes]) if "mdp_id" in self.extras else episodes
        return ids.astype(str).astype(object)

    def sequence_numbers(self, rows: Indices) -> Indices:
        stored = "sequence_number" in self.extras
        return self._extra("sequence_number", rows).astype(np.int64) if stored else self.ds.places(rows)[:, 1]

    def time_since_first(self, rows: Indices) -> Indices:
        return self.sequence_numbers(rows) - self.sequence_numbers(self.ds.offsets[run_of(self.ds.offsets, rows)])

    def actions(self, rows: Indices, present: Mask) -> Any:
        if not self.discrete:
            return _features(self._actions, rows, present)
        actions = first_leaf(self._actions).take(rows).reshape(-1).astype(np.int64)
        return np.where(present, actions.astype(str), "").astype(object)

    def reward_columns(self, rows: Indices) -> Chunk:
        rewards = self.ds.require_rewards("ReAgent").take(rows).astype(np.float64)
        log_probs = self._extra("log_prob", rows) if "log_prob" in self.extras else np.zeros(len(rows))
        with np.errstate(over="ignore"):
            probabilities = np.exp(log_probs.astype(np.float64))
        metrics = pa.MapArray.from_arrays(
            np.arange(len(rows) + 1, dtype=np.int32), pa.repeat("reward", len(rows)), pa.array(rewards)
        )
        return {"action_probability": probabilities, "reward": rewards, "metrics": metrics}

    def possible(self, name: str, rows: Indices, present: Mask) -> Any:
        if (actions := self.discrete_actions) is not None:
            one = actions.astype(str) if name == "possible_actions" else np.ones(len(actions), np.int64)
            values, width = np.tile(one, present.sum()), len(one)
        else:
            values, width = self._extra(name, rows[present]), math.prod(self.extras[name].row_shape)
            values = values.astype(np.int64) if name == "possible_actions_mask" else values
        items = pa.array(values, pa.string() if values.dtype.kind in "OU" else None)
        return pa.ListArray.from_arrays(offsets_of(present * width).astype(np.int32), items)

    def _extra(self, name: str, rows: Indices) -> Array:
        return self.extras[name].take(rows).reshape(-1)


def _usable(name: str, extra: Column) -> bool:
    is_scalar = math.prod(extra.row_shape) == 1
    return {
        "mdp_id": is_scalar,
        "log_prob": is_scalar and extra.is_numeric,
        "sequence_number": is_scalar and extra.is_numeric,
        "possible_actions_mask": extra.is_numeric,
        "possible_actions": True,
    }.get(name, False)


def _discrete_actions(actions: Nested[Column], discrete: bool | None) -> Array | None:
    """List the distinct discrete actions in ascending order. Return None for continuous actions."""
    if discrete not in (None, True, False):
        raise OptionError(f"`discrete` must be true or false, not {discrete!r}.")
    column, *others = (column for _, column in leaves(actions))
    is_scalar = not others and math.prod(column.row_shape) == 1
    if not (is_scalar and column.dtype.kind in "biu" if discrete is None else discrete):
        return None
    seen = np.unique(column[:]) if is_scalar else np.array([np.nan])
    if not (np.isfinite(seen) & (seen == np.trunc(seen.astype(float)))).all():
        raise OptionError("A discrete action is one whole number, and these actions are not. Leave out `discrete`.")
    return seen.astype(np.int64)


def _features(columns: Nested[Column], rows: Indices, present: Mask) -> Any:
    """Build ReAgent's {feature index: value} map for each row. The map is empty where `present` is False."""
    taken = rows[present]
    parts = [column.take(taken).reshape(len(taken), math.prod(column.row_shape)) for _, column in leaves(columns)]
    values = np.concatenate(parts, axis=1, dtype=np.float64)
    keys = np.tile(np.arange(values.shape[1]), len(taken))
    offsets = offsets_of(present * values.shape[1]).astype(np.int32)
    return pa.MapArray.from_arrays(offsets, pa.array(keys), pa.array(values.reshape(-1)))
