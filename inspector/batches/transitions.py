"""Transitions over one or several steps, none of which crosses an episode's end."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from inspector.analysis.returns import require_discount
from inspector.batches.batching import options as checks
from inspector.batches.batching.batch import Batch
from inspector.batches.batching.options import Frozen
from inspector.batches.batching.rows import LazyRows
from inspector.batches.batching.values import batch_dtype
from inspector.core.column import Column, blank
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.display import count
from inspector.core.episode import End
from inspector.core.errors import InspectorWarning, OptionError
from inspector.core.following import next_observations
from inspector.core.indices import Array, Indices, Mask
from inspector.core.nested import Nested, leaves, map_leaves

_STEP = ("observation", "action", "reward", "next_observation", "terminated", "truncated")
_DEFAULT = ("episode", "step", *_STEP, "discount")
_EXTRAS = ("policy_state", "policy_next_state")
ROLES = (*_DEFAULT, "next_action", "interval", "last", *_EXTRAS)
_AS_THEY_ARE = ("episode", "step", *_EXTRAS)  # whatever the batch's dtype
_SCALARS = ("reward", "terminated", "truncated", "discount", "interval", "last")
_SMALL_FIELDS_BYTES = 32
_SUM_CELLS = 2**18  # rewards gathered at a time, so that a large `n_steps` takes bounded memory


@dataclass(frozen=True, kw_only=True)
class TransitionOptions:
    final_observation: bool = True  # whether a final observation may be a next one
    dtype: Any = None  # None for the stored ones
    action_axis: bool = False  # a scalar action gets an axis of 1
    scalar_axis: bool = False  # so do the reward and the flags
    features: Callable[[Any], Any] | None = None  # applied to each observation and next observation
    names: Mapping[str, str | None] = field(default_factory=lambda: Frozen(**{role: role for role in _DEFAULT}))

    def __post_init__(self) -> None:
        checks.require_flags(self, "final_observation", "action_axis", "scalar_axis")
        checks.require_names(self.names, ROLES)
        if self.dtype is not None:
            checks.require_dtype("dtype", self.dtype, "f")
        if self.features is not None and not callable(self.features):
            raise OptionError(f"`features` must be a function of one observation, not {self.features!r}.")


TRANSITION_PRESETS: Mapping[str, TransitionOptions] = MappingProxyType(
    {
        "default": TransitionOptions(),
        "d3rlpy": TransitionOptions(
            final_observation=False,
            dtype="float32",
            action_axis=True,
            scalar_axis=True,
            names=Frozen(
                observation="observations",
                action="actions",
                reward="rewards",
                next_observation="next_observations",
                next_action="next_actions",
                terminated="terminals",
                interval="intervals",
            ),
        ),
        "mushroom": TransitionOptions(
            action_axis=True,
            names=Frozen(
                observation="state",
                action="action",
                reward="reward",
                next_observation="next_state",
                terminated="absorbing",
                last="last",
                **{name: name for name in _EXTRAS},
            ),
        ),
    }
)


def transitions(
    ds: Dataset, n_steps: int = 1, gamma: float = 0.99, preset: str = "default", **options: Any
) -> "Transitions":
    """Transitions of up to `n_steps` steps, gathered on demand. The keywords are the fields of TransitionOptions."""
    rows = transition_rows(ds, n_steps, gamma, preset, **options)
    if rows.n_left_out and rows.options.names.get("last"):  # such rows would pass for whole episodes
        warnings.warn(
            f"The last step of {count(rows.n_left_out, 'episode')} is left out, because it did not terminate and its "
            "next observation is not stored. The step before it is marked as last.",
            InspectorWarning,
            stacklevel=2,
        )
    return rows


def transition_rows(
    ds: Dataset, n_steps: int = 1, gamma: float = 0.99, preset: str = "default", **options: Any
) -> "Transitions":
    """`transitions`, for a caller that reports `n_left_out` itself."""
    require_dataset(ds)
    checks.require_count("n_steps", n_steps)
    require_discount(gamma)
    return Transitions(ds, int(n_steps), float(gamma), checks.resolve(TRANSITION_PRESETS, preset, options))


class Transitions(LazyRows):
    """One per step, but for a last step that neither terminates nor has a next observation."""

    noun = "transition"

    def __init__(self, ds: Dataset, n_steps: int, gamma: float, options: TransitionOptions) -> None:
        self.terminated, self.truncated = ds.ended(End.TERMINATED), ds.ended(End.TRUNCATED)
        super().__init__(ds, ds.lengths - ~(self.terminated | (ds.has_final & options.final_observation)))
        self.options, self.n_steps = options, min(n_steps, int(ds.lengths.max(initial=1)))
        self.discounts = gamma ** np.arange(self.n_steps + 1)
        self.following = next_observations(ds)
        absent = {name for name in _EXTRAS if name not in ds.extras} | ({"reward"} if ds.rewards is None else set())
        self._names = {role: key for role, key in options.names.items() if key and role not in absent}
        columns = [column for value in (ds.observations, ds.actions) for _, column in leaves(value)]
        step_bytes = sum(math.prod(c.row_shape) * batch_dtype(c.dtype, options.dtype).itemsize for c in columns)
        self.row_bytes = 2 * step_bytes + _SMALL_FIELDS_BYTES

    @property
    def n_left_out(self) -> int:
        """Steps that start no transition, for want of a next observation."""
        return self.ds.n_steps - len(self)

    def _gather(self, episodes: Indices, steps: Indices) -> Batch:
        picked = _Picked(self, episodes, steps)
        batch = Batch()
        for role, key in self._names.items():
            batch[key] = self._finish(role, picked.extra(role) if role in _EXTRAS else getattr(picked, role))
        return batch

    def _finish(self, role: str, array: Nested[Array]) -> Nested[Array]:
        if isinstance(array, dict):
            return {key: self._finish(role, child) for key, child in array.items()}
        options = self.options
        if role not in _AS_THEY_ARE:
            array = array.astype(batch_dtype(array.dtype, options.dtype), copy=False)
        gets_axis = (
            options.action_axis if role in ("action", "next_action") else options.scalar_axis and role in _SCALARS
        )
        return array[:, None] if gets_axis and array.ndim == 1 else array


class _Picked:
    """Some transitions. Each role is an attribute, and is read only if the preset names it."""

    def __init__(self, owner: Transitions, episodes: Indices, steps: Indices) -> None:
        self.owner, self.ds, self.episode, self.step = owner, owner.ds, episodes, steps
        self.rows = self.ds.offsets[episodes] + steps
        self.interval = np.minimum(owner.counts[episodes] - steps, owner.n_steps)
        self.after = self.rows + self.interval
        self.ends: Mask = self.after == self.ds.offsets[1:][episodes]

    @property
    def observation(self) -> Nested[Array]:
        return self._featured(_take(self.ds.observations, self.rows))

    @property
    def action(self) -> Nested[Array]:
        return _take(self.ds.actions, self.rows)

    @property
    def next_observation(self) -> Nested[Array]:
        if self.owner.options.final_observation:
            return self._featured(_take(self.owner.following, self.after - 1))
        return self._featured(map_leaves(self._next_row, self.ds.observations))

    @property
    def next_action(self) -> Nested[Array]:
        return map_leaves(self._next_row, self.ds.actions)

    @property
    def reward(self) -> Array:
        column, n = self.ds.require_rewards("A transition's reward"), self.owner.n_steps
        if n == 1:
            return column.take(self.rows)
        sums, size, ahead = np.empty(len(self.rows)), max(1, _SUM_CELLS // n), np.arange(n)[:, None]
        for start in range(0, len(sums), size):
            part = slice(start, start + size)
            real = ahead < self.interval[part]
            rewards = column.take((self.rows[part] + ahead * real).ravel()).reshape(real.shape)
            with np.errstate(invalid="ignore", over="ignore"):
                sums[part] = self.owner.discounts[:-1] @ np.where(real, rewards, 0)
        return sums

    @property
    def terminated(self) -> Mask:
        return self.ends & self.owner.terminated[self.episode]

    @property
    def truncated(self) -> Mask:
        return self.ends & self.owner.truncated[self.episode]

    @property
    def discount(self) -> Array:
        """What the next observation's value is multiplied by, so 0 where the episode terminated."""
        return np.where(self.terminated, 0.0, self.owner.discounts[self.interval])

    @property
    def last(self) -> Mask:
        """Whether the episode's transitions stop here. An open episode at the very end may still go on."""
        goes_on = (self.episode == self.ds.n_episodes - 1) & (self.ds.end_codes[self.episode] == End.OPEN.code)
        return (self.step + self.interval == self.owner.counts[self.episode]) & ~goes_on

    def extra(self, name: str) -> Nested[Array]:
        return _take(self.ds.extras[name], self.after - 1 if name == "policy_next_state" else self.rows)

    def _next_row(self, column: Column) -> Array:
        out = column.take(self.after - self.ends)
        out[self.ends] = blank((), column.dtype)
        return out

    def _featured(self, observations: Nested[Array]) -> Nested[Array]:
        features = self.owner.options.features
        if features is None or not len(self.rows):
            return observations
        rows = Batch(observation=observations)
        values = [np.asarray(features(rows.row(i)["observation"])) for i in range(len(self.rows))]
        if len({value.shape for value in values}) > 1:
            raise OptionError("`features` gives arrays of different shapes. It must give one shape for every state.")
        return np.stack(values)


def _take(columns: Nested[Column], rows: Indices) -> Nested[Array]:
    return map_leaves(lambda column: column.take(rows), columns)
