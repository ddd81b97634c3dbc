"""Episodes gathered into padded rows."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np

from inspector.batches.batching import options as checks
from inspector.batches.batching.batch import Batch
from inspector.batches.batching.grid import Grid
from inspector.batches.batching.rows import LazyRows
from inspector.batches.batching.values import batch_dtype, narrowed, pad_value
from inspector.batches.padding.presets import PAD_PRESETS, PadOptions
from inspector.batches.padding.tokens import TokenLayout, serializer
from inspector.core.column import Column
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.display import count
from inspector.core.errors import InspectorWarning, OptionError
from inspector.core.following import next_observations
from inspector.core.indices import Array, Indices, Mask
from inspector.core.nested import Nested, leaves, map_leaves, zip_leaves


class PaddedBatch(Batch):
    """What `pad` returns."""

    tokens: TokenLayout | None = None

    def decode(self, tokens: Any = None) -> dict[str, Array]:
        """Token rows, by default this batch's own, back as `observations` and `actions`."""
        if self.tokens is None:
            raise OptionError("This batch holds no tokens. Pad with `vocab_size` to get them.")
        return self.tokens.decode(self["actions"] if tokens is None else tokens)


def pad(
    ds: Dataset,
    side: str = "right",
    value: Any = 0,
    length: int | None = None,
    boundary: int | None = None,
    preset: str = "default",
    **options: Any,
) -> PaddedBatch:
    """Every episode as one row of a batch, `length` steps long or as long as the longest.

    That is rounded up to a multiple of `boundary`, by default the preset's. Further keywords are the fields of
    PadOptions, and each overrides the preset's.
    """
    rows = padded_rows(ds, preset, side=side, value=value, length=length, boundary=boundary, **options)
    if rows.tokens and rows.n_without_following:
        warnings.warn(unstored_finals_note(rows.n_without_following), InspectorWarning, stacklevel=2)
    return rows.episodes(np.arange(len(rows)))


def padded_rows(ds: Dataset, preset: str = "default", boundary: int | None = None, **options: Any) -> "PaddedRows":
    """`pad`, lazily: any of its rows, each as wide as in the whole batch."""
    require_dataset(ds)
    if boundary is not None:
        options["boundary"] = boundary
    elif options.get("length") is not None:
        options["boundary"] = 1  # a preset's boundary must not change a length that was asked for
    return PaddedRows(ds, checks.resolve(PAD_PRESETS, preset, options))


def unstored_finals_note(n_episodes: int) -> str:
    return (
        f"The final observation is not stored for {count(n_episodes, 'episode')}. Its tokens there are padding, "
        "which token_mask counts as real, as in Trax."
    )


def padded_length(longest: Any, boundary: int) -> Any:
    return -(-longest // boundary) * boundary


def outside_range(rewards: Array, reward_range: Any) -> Mask:
    low, high = checks.as_bounds("reward_range", reward_range)
    return (rewards < low) | (rewards > high)


class PaddedRows(LazyRows):
    noun = "episode"
    advice = "Select fewer episodes, set a shorter `length`, or use windows."

    def __init__(self, ds: Dataset, options: PadOptions) -> None:
        super().__init__(ds, np.ones(ds.n_episodes, np.int64))
        self.options = options
        self.width = padded_length(int(options.length or ds.lengths.max(initial=1)), int(options.boundary))
        if options.reward_range is not None:
            ds.require_rewards("`reward_range`")
        stored = {"observations": ds.observations, "actions": ds.actions, "rewards": ds.rewards, "infos": ds.extras}
        self._fields: dict[str, Any] = {role: value for role, value in stored.items() if value is not None}
        if not (options.names.get("infos") and ds.extras):
            del self._fields["infos"]
        self.tokens = None if options.vocab_size is None else self._token_layout(options.vocab_size)
        step_bytes = np.dtype(options.mask_dtype).itemsize + (12 * self.tokens.per_step if self.tokens else 0)
        for role, value in self._fields.items():
            for _, column in leaves(value):
                dtype = batch_dtype(column.dtype, options.dtype)
                pad_value(options.value, role, dtype)
                step_bytes += math.prod(column.row_shape) * dtype.itemsize
        self.row_bytes = (self.width + options.final_observation) * step_bytes

    @property
    def n_without_following(self) -> int:
        """Rows for which the observation after the last action is not known."""
        return int((~self.has_following(np.arange(len(self)))).sum())

    def episodes(self, episodes: Indices) -> PaddedBatch:
        batch = self[episodes]
        assert isinstance(batch, PaddedBatch)
        return batch

    def grid(self, episodes: Indices) -> Grid:
        """Where the steps of these episodes lie."""
        return Grid.aligned(np.minimum(self.ds.lengths[episodes], self.width), self.width, self.options.side)

    def has_following(self, episodes: Indices) -> Mask:
        """Whether the observation after each row's last action is known."""
        return self.ds.has_final[episodes] | (self.ds.lengths[episodes] > self.width)

    def observation_grid(self, episodes: Indices) -> Grid:
        """Where their observations lie, with `final_observation`."""
        grid = self.grid(episodes)
        return Grid(grid.counts + self.has_following(episodes), self.width + 1, grid.leads)

    def _gather(self, episodes: Indices, steps: Indices) -> PaddedBatch:
        options, grid, starts = self.options, self.grid(episodes), self.ds.offsets[episodes]
        wider = Grid(grid.counts, self.width + 1, grid.leads)
        longer = {"observations": options.final_observation, "actions": options.flat_actions and not self.tokens}
        arrays: dict[str, Any] = {
            role: map_leaves(partial(self._field, role, wider if longer.get(role) else grid, starts), value)
            for role, value in self._fields.items()
        }
        if options.final_observation:
            self._add_following(arrays["observations"], episodes, grid)
        if options.reward_range is not None:
            arrays["rewards"][grid.mask & outside_range(arrays["rewards"], options.reward_range)] = 0
        tokens = {}
        if self.tokens:
            masks = Grid(grid.counts + 1, self.width + 1, grid.leads).mask, grid.mask
            tokens = self.tokens.encode(arrays["observations"], arrays["actions"], *masks)
            arrays |= {role: tokens.pop(role) for role in ("observations", "actions")}
        elif options.flat_actions:
            arrays["actions"] = map_leaves(_flat_rows, arrays["actions"])
        arrays |= {"lengths": grid.counts, "pad_lengths": self.width - grid.counts}
        arrays["mask"] = grid.marks(options.mask_true, options.mask_dtype)
        batch = PaddedBatch(
            {key: arrays[role] for role, key in options.names.items() if key and role in arrays} | tokens
        )
        if self.tokens:
            batch.tokens, batch.shared = self.tokens, ("observation_mask", "significance_map")
        return batch

    def _field(self, role: str, grid: Grid, starts: Indices, column: Column) -> Array:
        dtype = batch_dtype(column.dtype, self.options.dtype)
        fill = pad_value(self.options.value, role, dtype)
        if dtype.kind in "iu":  # checked, since a narrower integer would wrap around
            return narrowed(grid.gather(column, starts, fill), dtype, f"One of the {role}")
        return grid.gather(column, starts, fill, dtype)

    def _add_following(self, observations: Nested[Array], episodes: Indices, grid: Grid) -> None:
        rows = np.flatnonzero(self.has_following(episodes))
        last_steps = (self.ds.offsets[episodes] + grid.counts - 1)[rows]

        def put(_: str, pair: list[Any]) -> None:
            array, column = pair
            following = narrowed(column.take(last_steps), array.dtype, "A final observation")
            array[rows, (grid.leads + grid.counts)[rows]] = following

        pair: list[Any] = [observations, next_observations(self.ds)]
        zip_leaves(put, pair)

    def _token_layout(self, vocab_size: int) -> TokenLayout:
        o, rest = self.options, (vocab_size, self.options.precision, self.options.max_range)
        return TokenLayout(
            serializer("observation_space", o.observation_space, self.ds.observations, *rest),
            serializer("action_space", o.action_space, self.ds.actions, *rest),
        )


def _flat_rows(array: Array) -> Array:
    return array.reshape(len(array), math.prod(array.shape[1:]))
