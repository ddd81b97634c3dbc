"""Windows gathered on demand."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from inspector.analysis.returns import returns
from inspector.batches.batching.batch import Batch
from inspector.batches.batching.grid import Grid
from inspector.batches.batching.options import require_count, resolve
from inspector.batches.batching.rows import LazyRows, checked_places
from inspector.batches.batching.values import batch_dtype, narrowed, pad_value
from inspector.batches.windows.presets import WINDOW_PRESETS, WindowOptions
from inspector.batches.windows.rewards import WindowRewards
from inspector.batches.windows.scalers import Scaler, column_statistics, fit_scalers
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.episode import End
from inspector.core.indices import Array, Indices
from inspector.core.inputs import as_array
from inspector.core.nested import Nested, leaves, zip_leaves

_SMALL_FIELDS_BYTES = 24  # about what a step's reward, return-to-go, terminal flag, timestep and mask take


def windows(ds: Dataset, context: int = 20, preset: str = "d3rlpy", **options: Any) -> "Windows":
    """Windows of `context` steps, gathered on demand. The keywords are the fields of WindowOptions, and each
    overrides the preset's."""
    require_dataset(ds)
    require_count("context", context)
    return Windows(ds, int(context), resolve(WINDOW_PRESETS, preset, options))


class Windows(LazyRows):
    """Index it, `sample` from it, or give it to a DataLoader. Windows are numbered by episode, then anchor."""

    noun = "window"
    advice = "Take fewer windows at a time, or a shorter `context`."

    def __init__(self, ds: Dataset, context: int, options: WindowOptions) -> None:
        self._terminated = ds.ended(End.TERMINATED)
        super().__init__(ds, anchor_counts(ds, options))
        self.context, self.options = context, options
        for name in ("reward_scaler", "target_return", "delay_rewards"):
            if getattr(options, name) is not None and getattr(options, name) is not False:
                ds.require_rewards(f"`{name}`")
        self._rewards = None if ds.rewards is None else WindowRewards(ds, options)
        fit = self._statistics
        self.observation_scaler = fit_scalers("observation_scaler", options.observation_scaler, ds.observations, fit)
        self.action_scaler = fit_scalers("action_scaler", options.action_scaler, ds.actions, fit)
        self.reward_scaler: Any = None
        if ds.rewards is not None:
            self.reward_scaler = fit_scalers("reward_scaler", options.reward_scaler, ds.rewards, fit)
        timesteps = np.arange(ds.lengths.max(initial=0)) + options.first_timestep
        timesteps = timesteps if options.max_timestep is None else np.minimum(timesteps, options.max_timestep)
        self._timesteps = ArrayColumn(narrowed(timesteps, np.dtype(options.timestep_dtype), "A timestep"))
        columns = [column for value in (ds.observations, ds.actions) for _, column in leaves(value)]
        data_bytes = sum(math.prod(c.row_shape) * batch_dtype(c.dtype, options.dtype).itemsize for c in columns)
        self.row_bytes = context * (data_bytes + _SMALL_FIELDS_BYTES)

    def at(self, episodes: Any, steps: Any) -> Batch:
        """The windows anchored at these steps, whether or not the preset ever samples them."""
        return self._batch(*checked_places(self.ds, episodes, steps))

    def spans(self, episodes: Indices, steps: Indices) -> tuple[Indices, Grid]:
        """The first step of the windows at these anchors, and where their steps lie in a row."""
        if self.options.anchor == "last":
            firsts, counts = np.maximum(steps - (self.context - 1), 0), np.minimum(steps + 1, self.context)
        else:
            firsts, counts = steps, np.minimum(self.ds.lengths[episodes] - steps, self.context)
        return firsts, Grid.aligned(counts, self.context, self.options.side)

    def unscale(self, batch: Mapping[str, Any]) -> Batch:
        """The batch, or some of its keys, with every scaler and `return_scale` undone."""
        scalers = {"observations": self.observation_scaler, "actions": self.action_scaler}
        scalers |= dict.fromkeys(("rewards", "returns_to_go"), self.reward_scaler)
        raw = Batch(batch)
        for role, key in self.options.names.items():
            if key and key in raw and role in scalers:
                factor = self.options.return_scale if role == "returns_to_go" else 1
                pair: list[Any] = [raw[key], scalers[role]]
                raw[key] = zip_leaves(partial(_unscaled, factor), pair)
        return raw

    def loader(self, batch_size: int = 256, shuffle: bool = True, *, drop_last: bool = False, **options: Any) -> Any:
        if self._rewards:  # here, so that workers share the result and do not each work it out
            self._rewards.prepare(np.arange(self.ds.n_episodes))
        return super().loader(batch_size, shuffle, drop_last=drop_last, **options)

    def _gather(self, episodes: Indices, steps: Indices) -> Batch:
        ds, options = self.ds, self.options
        firsts, grid = self.spans(episodes, steps)
        starts = ds.offsets[episodes] + firsts
        newest = np.arange(len(steps)), grid.leads + grid.counts - 1
        hidden = newest if options.hide_last_action else None
        arrays: dict[str, Any] = {
            "observations": window_field(
                options, "observations", ds.observations, self.observation_scaler, grid, starts
            ),
            "actions": window_field(options, "actions", ds.actions, self.action_scaler, grid, starts, hidden),
            "timesteps": grid.gather(self._timesteps, firsts, self._flag_pad("timesteps", options.timestep_dtype)),
            "mask": grid.marks(options.mask_true, options.mask_dtype),
        }
        if options.names.get("terminals"):
            terminals = np.zeros((len(steps), self.context), options.terminal_dtype)
            if fill := self._flag_pad("terminals", options.terminal_dtype):
                terminals[~grid.mask] = fill
            terminals[newest] = self._terminated[episodes] & (firsts + grid.counts == ds.lengths[episodes])
            arrays["terminals"] = terminals[..., None] if options.terminal_axis else terminals
        if self._rewards:
            arrays |= self._reward_fields(self._rewards, episodes, grid, starts)
        return window_batch(options, arrays)

    def _reward_fields(self, table: WindowRewards, episodes: Indices, grid: Grid, starts: Indices) -> dict[str, Any]:
        options, scaler = self.options, self.reward_scaler
        table.prepare(episodes)
        dtype = np.dtype(options.dtype or np.float64)
        wider = Grid(grid.counts, self.context + 1, grid.leads) if options.return_after else grid
        to_go = wider.gather(ArrayColumn(table.to_go), starts, pad_value(options.value, "returns_to_go", dtype))
        if options.return_after:
            to_go[np.arange(len(starts)), grid.leads + grid.counts] = table.after(starts + grid.counts - 1, episodes)
        if options.return_scale != 1:
            to_go /= options.return_scale
        rewards: Any = window_field(options, "rewards", ArrayColumn(table.rewards), scaler, grid, starts)
        to_go = narrowed(scaler.transform(to_go) if scaler else to_go, dtype, "A return-to-go")
        return {"rewards": rewards[..., None], "returns_to_go": to_go[..., None]}

    def _flag_pad(self, role: str, dtype: Any) -> Any:
        # One number pads the data only: as a timestep it would index an embedding.
        value = self.options.value
        return pad_value(value, role, np.dtype(dtype)) if isinstance(value, Mapping) else 0

    def _statistics(self, name: str, column: Column) -> Mapping[str, Any]:
        if name != "return":
            return column_statistics(name, column)
        totals = returns(self.ds)
        return {"return_min": totals.min(initial=np.inf), "return_max": totals.max(initial=-np.inf)}


def anchor_counts(ds: Dataset, options: WindowOptions) -> Indices:
    """How many of each episode's steps, from its first, anchor a sampled window."""
    counts = ds.lengths - (options.skip_timeout_step & ~ds.ended(End.TERMINATED))
    if options.top_step_fraction < 1:
        ds.require_rewards("`top_step_fraction`")
        totals = returns(ds)
        best_first = np.argsort(np.where(np.isnan(totals), -np.inf, totals), kind="stable")[::-1]
        fitting = np.searchsorted(ds.lengths[best_first].cumsum(), int(options.top_step_fraction * ds.n_steps), "right")
        counts[best_first[max(1, int(fitting)) :]] = 0
    return counts


def window_field(
    options: WindowOptions,
    role: str,
    columns: Nested[Column],
    scalers: Nested[Scaler | None],
    grid: Grid,
    starts: Indices,
    hidden: tuple[Indices, Indices] | None = None,
) -> Nested[Array]:
    """One field's windows: padded, with the `hidden` cells set to 0, and only then scaled."""

    def leaf(_: str, pair: list[Any]) -> Array:
        column, scaler = pair
        dtype = exact = batch_dtype(column.dtype, options.dtype)
        if scaler:  # scaled before it is rounded to the batch's dtype
            exact = np.result_type(column.dtype, dtype, np.float32)
            dtype = dtype if dtype.kind == "f" else exact
        out = grid.gather(column, starts, pad_value(options.value, role, dtype), exact)
        if hidden:
            out[hidden] = pad_value(0, role, dtype)
        if scaler:
            out = narrowed(scaler.transform(out), dtype, role)
        return out[..., None] if role == "actions" and options.action_axis and out.ndim == 2 else out

    pair: list[Any] = [columns, scalers]
    return zip_leaves(leaf, pair)


def window_batch(options: WindowOptions, arrays: Mapping[str, Any]) -> Batch:
    """The arrays under the preset's keys."""
    batch = Batch({key: arrays[role] for role, key in options.names.items() if key and role in arrays})
    if key := options.names.get("timesteps"):
        batch.integral = (key,)
    return batch


def _unscaled(factor: float, name: str, pair: list[Any]) -> Array:
    array, scaler = as_array(pair[0], name), pair[1]
    array = scaler.inverse(array) if scaler else array
    return array if factor == 1 else array * factor
