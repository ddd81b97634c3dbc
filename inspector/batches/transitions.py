"""Transitions over one or several steps, none of which crosses an episode's end."""

import math
from typing import Any

import numpy as np

from inspector.analysis.returns import require_discount
from inspector.batches.batch import Batch
from inspector.batches.cell_map import Cells
from inspector.batches.dtypes import batch_dtype, narrowed
from inspector.batches.options import require_count, resolve
from inspector.batches.presets import TRANSITION_PRESETS, TransitionOptions
from inspector.batches.rows import LazyRows
from inspector.batches.sampler import chosen_extras
from inspector.core.column import Column, blank
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.display import count
from inspector.core.episode import End
from inspector.core.errors import OptionError
from inspector.core.indices import Array, Indices, Mask
from inspector.core.nested import Nested, leaves, map_leaves
from inspector.core.next_observation import next_observations

_POLICY_STATES = ("policy_state", "policy_next_state")
_SCALARS = ("reward", "terminated", "truncated", "discount", "interval", "last")
_OF_LAST_STEP = ("next_observation", "next_action", "policy_next_state", "terminated", "truncated", "last")
_SMALL_FIELDS_BYTES = 32
_SUM_CELLS = 2**18  # rewards gathered at a time, so that a large `n_steps` takes bounded memory


def transitions(
    ds: Dataset, n_steps: int = 1, gamma: float = 0.99, preset: str = "default", **options: Any
) -> "Transitions":
    """Give the transitions of up to `n_steps` steps. None crosses an episode's end, and each is read on demand.

    Args:
        ds: The dataset.
        n_steps: The steps that a transition spans, unless its episode ends sooner.
        gamma: The discount of the summed rewards.
        preset: The library whose keys and shapes to follow: "default", "d3rlpy" or "mushroom".
        **options: Each overrides one setting of the preset, as `extras=["log_prob"]` and `dtype="float32"` do.
            docs/conventions.md has them all.

    Returns:
        The transitions. `sample(B)` and slicing give a dict of arrays, and `loader(B)` a DataLoader. The default keys
        are `observation`, `action` and `next_observation` (B, ...), and `episode`, `step`, `reward`, `terminated`,
        `truncated` and `discount` (B,). The TD target is `reward + discount * value(next_observation)`.

    Example:
        >>> batch = inspector.transitions(ds, n_steps=3).sample(256, seed=0)
        >>> batch["next_observation"].shape, batch["discount"].shape
        ((256, 8), (256,))
    """
    rows = transition_rows(ds, n_steps, gamma, preset, **options)
    rows.warn()
    return rows


def transition_rows(
    ds: Dataset, n_steps: int = 1, gamma: float = 0.99, preset: str = "default", **options: Any
) -> "Transitions":
    """Do what `transitions` does, for a caller that reports the `notes` itself."""
    require_dataset(ds)
    require_count("n_steps", n_steps)
    require_discount(gamma)
    return Transitions(ds, int(n_steps), float(gamma), resolve(TRANSITION_PRESETS, preset, options))


class Transitions(LazyRows):
    """One transition per step, except for a last step that neither terminates nor has a next observation."""

    noun = "transition"
    options: TransitionOptions

    def __init__(self, ds: Dataset, n_steps: int, gamma: float, options: TransitionOptions) -> None:
        self.terminated, self.truncated = ds.ended(End.TERMINATED), ds.ended(End.TRUNCATED)
        super().__init__(ds, ds.lengths - ~(self.terminated | (ds.has_final & options.final_observation)))
        self.options, self.n_steps = options, min(n_steps, int(ds.lengths.max(initial=1)))
        self.discounts = gamma ** np.arange(self.n_steps + 1)
        self.following = next_observations(ds)
        self.extras = {name: ds.extras[name] for name in _POLICY_STATES if name in ds.extras}
        absent = set(_POLICY_STATES) - self.extras.keys() | ({"reward"} if ds.rewards is None else set())
        absent |= {"action", "next_action"} if ds.actions is None else set()
        chosen = chosen_extras(ds, options)
        named = {**options.names, **{name: options.names.get(name, name) for name in chosen}}
        self.keys = {role: key for role, key in named.items() if key and role not in absent}
        self.extras |= chosen
        self._dtypes = {role: options.dtype_of(role) for role in self.keys}
        stored: list[Any] = [ds.observations, {} if ds.actions is None else ds.actions, chosen]
        columns = [column for value in stored for _, column in leaves(value)]
        step_bytes = sum(
            math.prod(c.row_shape) * batch_dtype(c.dtype, options.dtype_of("observation")).itemsize for c in columns
        )
        self.row_bytes = 2 * step_bytes + _SMALL_FIELDS_BYTES
        if self.n_left_out and "last" in self.keys:  # such rows would pass for whole episodes
            self.notes = [
                f"The last step of {count(self.n_left_out, 'episode')} is left out, because it did not terminate and "
                "its next observation is not stored. The step before it is marked as last."
            ]

    @property
    def n_left_out(self) -> int:
        """The number of steps that start no transition, because they have no next observation."""
        return self.ds.n_steps - len(self)

    def _gather(self, numbers: Indices) -> Batch:
        picked, batch = _TransitionFields(self, *self._locate(numbers)), Batch()
        episodes, steps, real = picked.episode[:, None], picked.step[:, None], np.ones((len(numbers), 1), bool)
        first = Cells(episodes=episodes, steps=steps, real=real)
        last = (
            first
            if self.n_steps == 1
            else Cells(episodes=episodes, steps=steps + picked.interval[:, None] - 1, real=real)
        )
        for role, key in self.keys.items():
            value = self._finish(role, picked.extra(role) if role in self.extras else getattr(picked, role))
            batch.put(key, value, role, last if role in _OF_LAST_STEP else first)
        return batch

    def _finish(self, role: str, array: Nested[Array]) -> Nested[Array]:
        if isinstance(array, dict):
            return {key: self._finish(role, child) for key, child in array.items()}
        options = self.options
        if (wanted := self._dtypes[role]) is not None:
            array = narrowed(array, batch_dtype(array.dtype, wanted), role)
        gets_axis = (
            options.action_axis if role in ("action", "next_action") else options.scalar_axis and role in _SCALARS
        )
        return array[:, None] if gets_axis and array.ndim == 1 else array


class _TransitionFields:
    """The transitions of one batch. Each role is an attribute, and is read only if the preset names it."""

    def __init__(self, owner: Transitions, episodes: Indices, steps: Indices) -> None:
        self.owner, self.ds, self.episode, self.step = owner, owner.ds, episodes, steps
        self._actions: Any = self.ds.actions
        self.rows = self.ds.offsets[episodes] + steps
        self.interval = np.minimum(owner.counts[episodes] - steps, owner.n_steps)
        self.after = self.rows + self.interval
        self.ends: Mask = self.after == self.ds.offsets[1:][episodes]

    @property
    def observation(self) -> Nested[Array]:
        return self._featured(_take(self.ds.observations, self.rows))

    @property
    def action(self) -> Nested[Array]:
        return _take(self._actions, self.rows)

    @property
    def next_observation(self) -> Nested[Array]:
        if self.owner.options.final_observation:
            return self._featured(_take(self.owner.following, self.after - 1))
        return self._featured(map_leaves(self._next_row, self.ds.observations))

    @property
    def next_action(self) -> Nested[Array]:
        return map_leaves(self._next_row, self._actions)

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
        return _take(self.owner.extras[name], self.after - 1 if name == "policy_next_state" else self.rows)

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
