"""Observations and actions as tokens of one vocabulary, and back, as Trax serialises them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.batches.options import as_bounds
from inspector.core.column import Column
from inspector.core.errors import OptionError
from inspector.core.indices import Array
from inspector.core.nested import Nested

# Cells are numbered in float64, which counts exactly up to here.
_MAX_CELLS = 2**53
_SPACES = "{'n': 4}, {'nvec': [3, 3]} or {'low': -1, 'high': 1}"


@dataclass(frozen=True, eq=False)
class Discrete:
    """Each entry is its own token."""

    option: str
    shape: tuple[int, ...]
    sizes: Array

    @property
    def significance(self) -> Array:
        """For each token of one value, its digit's place within its number."""
        return np.zeros(math.prod(self.shape), np.int32)

    def encode(self, values: Array) -> Array:
        """Encode values of shape (B, T, *shape) as int32 tokens of shape (B, T, tokens)."""
        if (odd := ~((values >= 0) & (values < self.sizes) & (values == np.floor(values)))).any():
            raise OptionError(
                f"{values[odd][0]} is not in `{self.option}`, which has whole numbers from 0 to below "
                f"{self.sizes.max()}. Give the space that the data came from, and a pad `value` inside it."
            )
        return values.reshape(*values.shape[:2], len(self.significance)).astype(np.int32)

    def decode(self, tokens: Array) -> Array:
        return tokens.reshape(*tokens.shape[:-1], *self.shape).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Box:
    """A continuous space. Each number is binned, and the bin's digits are its tokens, the most significant first."""

    option: str
    shape: tuple[int, ...]
    low: Array
    high: Array
    base: int
    precision: int

    @property
    def significance(self) -> Array:
        return np.tile(np.arange(self.precision, dtype=np.int32), math.prod(self.shape))

    @property
    def _place_values(self) -> Array:
        return self.base ** np.arange(self.precision - 1, -1, -1)

    def encode(self, values: Array) -> Array:
        if np.isnan(values).any():
            raise OptionError(f"NaN has no token in `{self.option}`. Leave out the episodes, or `value`, that hold it.")
        n_cells, span = self.base**self.precision, self.high - self.low
        shares = np.clip((values - self.low) / np.where(span == 0, 1, span), 0, 1)
        cells = np.minimum((shares * n_cells).astype(np.int64), n_cells - 1)
        digits = cells[..., None] // self._place_values % self.base
        return digits.reshape(*values.shape[:2], len(self.significance)).astype(np.int32)

    def decode(self, tokens: Array) -> Array:
        """Decode tokens to the lower edge of each bin, in float64."""
        cells = tokens.reshape(*tokens.shape[:-1], *self.shape, self.precision) @ self._place_values
        return self.low + cells / self.base**self.precision * (self.high - self.low)


@dataclass(frozen=True, eq=False)
class TokenLayout:
    """A row is observation 0, action 0, observation 1 and so on, with zeros for the action after the last."""

    observation: Discrete | Box
    action: Discrete | Box

    @property
    def per_observation(self) -> int:
        return len(self.observation.significance)

    @property
    def per_step(self) -> int:
        return self.per_observation + len(self.action.significance)

    def encode(
        self, observations: Array, actions: Array, has_observation: Array, has_action: Array
    ) -> dict[str, Array]:
        """Interleave R + 1 observations and R actions per row into (R + 1) * per_step tokens, with their masks."""
        (n_rows, n_steps), split = observations.shape[:2], self.per_observation
        tokens, mask = np.zeros((2, n_rows, n_steps, self.per_step), np.int32)
        tokens[..., :split], mask[..., :split] = self.observation.encode(observations), has_observation[..., None]
        without_actions = tokens.copy()
        tokens[:, :-1, split:], mask[:, :-1, split:] = self.action.encode(actions), has_action[..., None]
        shape = n_rows, n_steps * self.per_step
        significance = np.concatenate([self.observation.significance, self.action.significance])
        return {
            "observations": without_actions.reshape(shape),
            "actions": tokens.reshape(shape),
            "token_mask": mask.reshape(shape),
            "observation_mask": np.tile(np.arange(self.per_step) < split, n_steps).astype(np.int32),
            "significance_map": np.tile(significance, n_steps),
        }

    def decode(self, tokens: Any) -> dict[str, Array]:
        """Decode token rows (..., L) to `observations` (..., R + 1, *O) and `actions` (..., R, *A)."""
        tokens = np.asarray(tokens)
        if tokens.ndim == 0 or tokens.shape[-1] % self.per_step:
            raise OptionError(f"A row has {self.per_step} tokens a step, so shape {tokens.shape} is not whole steps.")
        steps = tokens.reshape(*tokens.shape[:-1], tokens.shape[-1] // self.per_step, self.per_step)
        return {
            "observations": self.observation.decode(steps[..., : self.per_observation]),
            "actions": self.action.decode(steps[..., :-1, self.per_observation :]),
        }


def serializer(
    option: str, space: Any, column: Nested[Column] | None, vocab_size: int, precision: int, max_range: Any
) -> Discrete | Box:
    """Build the tokeniser for `space`, and check it against the column. `option` names the space in messages."""
    if not isinstance(column, Column) or not column.is_numeric:
        raise OptionError(
            f"Tokens need one array of numbers for `{option}`. Pick one in `fields`, or omit `vocab_size`."
        )
    if not isinstance(space, Mapping) or set(space) not in ({"n"}, {"nvec"}, {"low", "high"}):
        raise OptionError(f"With `vocab_size`, `{option}` must be like {_SPACES}, not {space!r}.")
    shape = column.row_shape
    try:
        parts = {key: np.broadcast_to(np.asarray(value, np.float64), shape) for key, value in space.items()}
    except (TypeError, ValueError) as error:
        raise OptionError(f"`{option}` does not fit values of shape {shape}. Give one number, or one each.") from error
    if "low" not in parts:
        (sizes,) = parts.values()
        if not (sizes <= vocab_size).all():
            raise OptionError(f"`{option}` has {sizes.max():.0f} values, so `vocab_size` must be at least that.")
        return Discrete(option, shape, sizes.astype(np.int64))
    if precision * math.log2(vocab_size) > math.log2(_MAX_CELLS):
        raise OptionError("`vocab_size` to the power of `precision` is over 2**53, finer than a float. Lower either.")
    floor, ceiling = as_bounds("max_range", max_range)
    low, high = np.maximum(parts["low"], floor), np.minimum(parts["high"], ceiling)
    if not (np.isfinite(low) & np.isfinite(high) & (low <= high)).all():
        raise OptionError(f"`{option}` needs finite bounds with low <= high inside `max_range`. Change either.")
    return Box(option, shape, low, high, int(vocab_size), int(precision))
