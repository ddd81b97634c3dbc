"""Windows of steps: a transformer's context, an action chunk, a recurrent sequence or a frame stack."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.analysis.returns import returns
from inspector.batches.anchors import Anchors
from inspector.batches.batch import Batch
from inspector.batches.cell_map import Cells
from inspector.batches.dtypes import batch_dtype, narrowed, pad_value
from inspector.batches.options import resolve
from inspector.batches.presets import WINDOW_PRESETS, WindowOptions
from inspector.batches.rewards import WindowRewards
from inspector.batches.rows import LazyRows, checked_places
from inspector.batches.sampler import Sampler
from inspector.batches.scalers import column_statistics, fit_scalers
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.display import count
from inspector.core.episode import End
from inspector.core.indices import Array, Indices
from inspector.core.inputs import as_array
from inspector.core.nested import leaves, zip_leaves


def windows(ds: Dataset, context: int | None = None, preset: str = "d3rlpy", **options: Any) -> "Windows":
    """Cut the episodes into windows of steps: transformer contexts, action chunks, sequences or frame stacks.

    Each window is named by one step, its anchor. Nothing is read until windows are asked for.

    Args:
        ds: The dataset.
        context: The steps in a window, K. By default the preset's.
        preset: The library whose keys, shapes, dtypes and padding to follow.

            - Transformers: "d3rlpy", "d3rlpy-inference", "decision-transformer", "decision-transformer-atari", "corl".
            - Action chunks: "lerobot-act", "lerobot-diffusion", "diffusion-policy", "robomimic", "act".
            - Recurrent sequences: "rllib", "torchrl", "acme-r2d2", "dreamer".
            - Frame stacks: "gymnasium-frames", "sb3-frames", "d3rlpy-frames", "dopamine-frames".
        **options: Each overrides one setting of the preset. docs/conventions.md has them all. The usual ones are:

            - `anchor`: whether the anchor is the window's "first" or "last" step, or its position.
            - `offsets`: the steps from the anchor that a field holds, as in `{"observations": [-1, 0]}`.
            - `edge`: what lies outside the episode: a pad "value", a "repeat" of the nearest step, or, with "cross",
              the neighbouring episode.
            - `side`, `value`: where the padding goes, "left" or "right", and what it holds.
            - `stride`: the steps between anchors.
            - `extras`: the dataset's extras to carry along, as in `["log_prob"]`.
            - `names`: other keys, as in `{"mask": "valid"}`.
            - `observation_scaler`, `action_scaler`, `reward_scaler`: such as "standard" or "min_max".
            - `return_scale`, `target_return`: what returns-to-go are divided by, and count down from.

    Returns:
        The windows. `sample(B)`, `at(episodes, steps)` and slicing give a batch, which is a dict of NumPy arrays.
        `loader(B)` gives a DataLoader of tensors. With the default preset, a batch has `observations` (B, K, ...),
        `actions` (B, K, A), `rewards`, `returns_to_go` and `terminals` (B, K, 1), and `timesteps` and `masks` (B, K).
        The anchor is the last step, the padding is on the left, and `masks` is 1 on real steps.

    Example:
        >>> batch = inspector.windows(ds, context=20).sample(256, seed=0)
        >>> batch["observations"].shape, batch["masks"].shape
        ((256, 20, 8), (256, 20))
        >>> inspector.windows(ds, 50, preset="lerobot-act").at(0, 10)["action"].shape
        (1, 50)
    """
    rows = window_rows(ds, context, preset, **options)
    rows.warn()
    return rows


def window_rows(ds: Dataset, context: int | None = None, preset: str = "d3rlpy", **options: Any) -> "Windows":
    """Do what `windows` does, for a caller that reports the `notes` itself."""
    require_dataset(ds)
    return Windows(ds, resolve(WINDOW_PRESETS, preset, options | ({} if context is None else {"context": context})))


class Windows(LazyRows):
    """Lazy windows to index, `sample` from, or give to a DataLoader. They are numbered by episode, then anchor."""

    noun = "window"
    advice = "Take fewer windows at a time, or a shorter `context`."
    options: WindowOptions

    def __init__(self, ds: Dataset, options: WindowOptions) -> None:
        self.ds, self.options, self.context = ds, options, int(options.context)
        for name in ("reward_scaler", "target_return", "delay_rewards"):
            if getattr(options, name) is not None and getattr(options, name) is not False:
                ds.require_rewards(f"`{name}`")
        self.observation_scaler = self._fit("observation_scaler", ds.observations)
        self.action_scaler = self._fit("action_scaler", ds.actions)
        self.reward_scaler = self._fit("reward_scaler", ds.rewards)
        scalers = dict.fromkeys(("observations", "next_observations"), self.observation_scaler)
        scalers |= {"actions": self.action_scaler} | dict.fromkeys(("rewards", "returns_to_go"), self.reward_scaler)
        self.sampler = Sampler(ds, options, scalers)
        self.timeless = {role for role, offsets in options.offsets.items() if np.ndim(offsets) == 0}
        self._terminated = ds.ended(End.TERMINATED)
        self.anchors = Anchors(ds.lengths + options.final_observation, self._stops(), options, list(self.sampler.keys))
        self.spans = self.anchors.spans
        super().__init__(ds, self.anchors.counts)
        needs_sums = ds.rewards is not None and ("returns_to_go" in options.names or options.delay_rewards)
        self._rewards = WindowRewards(ds, options) if needs_sums else None
        if "timesteps" in self.spans:
            self._timesteps = self._as_timesteps(np.arange(self.anchors.lengths.max(initial=0)))
        self.row_bytes = sum(len(offsets) * self.sampler.cell_bytes(role) for role, (offsets, _) in self.spans.items())
        self.notes = [*self.sampler.notes, *self._caveats()]

    def at(self, episodes: Any, steps: Any) -> Batch:
        """Gather the windows anchored at these steps, whether or not the preset ever samples them.

        Args:
            episodes: One episode's number, or one for each window.
            steps: One step, or one for each window. Negative steps count from the episode's end.

        Returns:
            A batch with a row for each window: a dict of arrays, most of shape (B, K, ...).

        Example:
            >>> inspector.windows(ds, 4).at(episodes=0, steps=1)["masks"].tolist()
            [[0.0, 0.0, 1.0, 1.0]]
        """
        episodes, steps = checked_places(self.anchors.lengths, episodes, steps)
        self._require_room(len(episodes))
        return self._windows(episodes, steps)

    def unscale(self, batch: Mapping[str, Any]) -> Batch:
        """Undo every scaler and `return_scale`.

        Args:
            batch: A batch of these windows, or some of its keys.

        Returns:
            The same keys and shapes, with the stored values. What a `clip` scaler cut off stays cut.

        Example:
            >>> windows = inspector.windows(ds, observation_scaler="standard")
            >>> stored = windows.unscale(windows[:4])
        """
        raw = Batch(batch)

        def undo(role: str, name: str, array: Any, scaler: Any) -> Array:
            array = as_array(array, name)
            if scaler and self.options.layout not in ("steps", "flat") and role not in self.timeless:
                scaler = scaler.arranged(lambda one: self.sampler.arranged(role, one), len(self.spans[role][0]))
            array = scaler.inverse(array) if scaler else array
            return array * self.options.return_scale if role == "returns_to_go" else array

        for role, key in self.sampler.keys.items():
            scalers: Any = self.sampler.scalers.get(role)
            parts = [(key, scalers)] if not self.options.join_keys else list(leaves(scalers, key))
            for name, part in parts:
                if name in raw and (part or role == "returns_to_go"):
                    raw[name] = zip_leaves(lambda name, pair: undo(role, name, *pair), [raw[name], part])  # noqa: B023
        return raw

    def loader(self, batch_size: int = 256, shuffle: bool = True, *, drop_last: bool = False, **options: Any) -> Any:
        if self._rewards:  # here, so that workers share the result and do not each work it out
            self._rewards.prepare(np.arange(self.ds.n_episodes))
        return super().loader(batch_size, shuffle, drop_last=drop_last, **options)

    def _locate(self, numbers: Indices) -> tuple[Indices, Indices]:
        episodes, ranks = super()._locate(numbers)
        return episodes, self.anchors.firsts[episodes] + ranks * self.anchors.stride

    def _gather(self, numbers: Indices) -> Batch:
        return self._windows(*self._locate(numbers))

    def _windows(self, episodes: Indices, steps: Indices) -> Batch:
        shared = {span: self.anchors.cells(*span, episodes, steps) for span in set(self.spans.values())}
        cells = {role: shared[span] for role, span in self.spans.items()}
        if "returns_to_go" in cells and self.options.return_after and "returns_to_go" not in self.timeless:
            arrays = {"returns_to_go": self._returns_to_go(cells["returns_to_go"], after=True)}
            cells["returns_to_go"] = cells["returns_to_go"].lengthened()
        else:
            arrays = {}
        arrays |= {role: self._read(role, cells[role]) for role in cells if role not in arrays}
        cells.pop("lengths", None)
        batch = Batch()
        self.sampler.assemble(batch, arrays, cells, self.timeless)
        batch.integral = (self.sampler.keys["timesteps"],) if "timesteps" in cells else ()
        return batch

    def _read(self, role: str, cells: Cells) -> Any:
        sampler = self.sampler
        if role == "actions" and self.options.hide_last_action:
            return sampler.read(role, cells, zeroed=cells.newest)
        if role == "rewards":
            return self._read_rewards(cells)
        if role in sampler.columns:
            return sampler.read(role, cells)
        readers = {"mask": sampler.mask, "first": sampler.first, "returns_to_go": self._returns_to_go}
        if role in readers:
            return readers[role](cells)
        if role == "lengths":
            return cells.counts.astype(self.options.dtype_of(role, np.int32))
        return self._read_timesteps(cells) if role == "timesteps" else self._read_ends(role, cells)

    def _read_timesteps(self, cells: Cells) -> Array:
        if isinstance(edge := self.options.edge, Mapping) and edge.get("timesteps") == "count":
            return self._as_timesteps(np.maximum(cells.steps + cells.beyond, 0))
        return cells.by_step(self._timesteps, self.sampler.flag_pad("timesteps", self._timesteps.dtype))

    def _as_timesteps(self, steps: Indices) -> Array:
        options, timesteps = self.options, steps + self.options.first_timestep
        timesteps = timesteps if options.max_timestep is None else np.minimum(timesteps, options.max_timestep)
        return narrowed(timesteps, np.dtype(options.dtype_of("timesteps", options.timestep_dtype)), "A timestep")

    def _read_ends(self, role: str, cells: Cells) -> Array:
        """Read `last`, `terminals` or `discounts`. With `final_observation`, the flags are on that observation."""
        options, terminated = self.options, self._terminated[cells.episodes]
        usual = {"last": bool, "terminals": options.terminal_dtype, "discounts": np.float32}
        dtype = options.dtype_of(role, usual[role])
        fill, lasts = self.sampler.flag_pad(role, dtype), self.anchors.lengths[cells.episodes] - 1
        if role == "discounts":
            return cells.padded((cells.steps < self.ds.lengths[cells.episodes] - terminated).astype(dtype), fill)
        flags = cells.at_step(lasts if role == "last" else np.where(terminated, lasts, -1), dtype, fill)
        return flags[..., None] if role == "terminals" and options.terminal_axis else flags

    def _read_rewards(self, cells: Cells) -> Any:
        column = None
        if self._rewards:
            self._rewards.prepare(cells.episodes.ravel())
            column = ArrayColumn(self._rewards.rewards)
        if not self.options.shift_rewards:
            return self.sampler.read("rewards", cells, column)
        has_none = cells.steps == 0
        rows = cells.rows - 1 + has_none + (0 if cells.final is None else cells.final)
        earlier = Cells(rows=rows, real=cells.real, repeats=cells.repeats)
        return self.sampler.read("rewards", earlier, column, zeroed=has_none & (cells.real | cells.repeats))

    def _returns_to_go(self, cells: Cells, after: bool = False) -> Array:
        """Read the returns-to-go. With `after`, add a cell for the return that remains after each row's last step."""
        options, table, scaler = self.options, self._rewards, self.reward_scaler
        assert table is not None
        table.prepare(cells.episodes.ravel())
        dtype = batch_dtype(np.dtype(np.float64), options.dtype_of("returns_to_go"))
        fill, episodes = pad_value(options.value, "returns_to_go", dtype), np.broadcast_to(cells.episodes, cells.shape)
        to_go = cells.gather(ArrayColumn(table.to_go), fill)
        if cells.final is not None:
            final = cells.final & (cells.real | cells.repeats)
            to_go[final] = table.after(cells.rows[final], episodes[final])
        if after:
            (rows, positions), last = cells.newest, to_go[:, -1:]
            to_go = np.concatenate([to_go, last if cells.repeats else np.full_like(last, fill)], axis=1)
            to_go[rows, positions + 1] = table.after(cells.rows[cells.newest], episodes[cells.newest])
        if options.return_scale != 1:
            to_go /= options.return_scale
        to_go = scaler.transform(to_go) if scaler else to_go
        if not options.scale_padding:
            to_go = (cells.lengthened() if after else cells).padded(to_go, fill)
        return narrowed(to_go, dtype, "A return-to-go")

    def _fit(self, option: str, columns: Any) -> Any:
        def statistics(name: str, column: Column, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
            if name != "return":
                return column_statistics(name, column, parameters)
            totals = returns(self.ds)
            return {"return_min": totals.min(initial=np.inf), "return_max": totals.max(initial=-np.inf)}

        return None if columns is None else fit_scalers(option, getattr(self.options, option), columns, statistics)

    def _stops(self) -> Indices:
        """Find the step at which each episode's anchors stop, whatever a window's shape."""
        ds, options = self.ds, self.options
        stops = ds.lengths + options.final_observation - (options.skip_timeout_step & ~self._terminated)
        if options.top_step_fraction < 1:
            ds.require_rewards("`top_step_fraction`")
            totals, most = returns(ds), int(options.top_step_fraction * ds.n_steps)
            best_first = np.argsort(np.where(np.isnan(totals), -np.inf, totals), kind="stable")[::-1]
            stops[best_first[max(1, int(np.searchsorted(ds.lengths[best_first].cumsum(), most, "right"))) :]] = 0
        return stops

    def _caveats(self) -> list[str]:
        ds, options, notes, used = self.ds, self.options, [], self.anchors.stops > 0
        needs_finals = options.final_observation or "next_observations" in self.spans
        if needs_finals and (n := int((used & ~ds.has_final).sum())):
            notes.append(f"The final observation is not stored for {count(n, 'episode')}, so zeros stand in for it.")
        if "returns_to_go" not in self.spans:
            return notes
        if options.target_return is None and (n := int((used & ds.ended(End.OPEN)).sum())):
            notes.append(
                f"The returns-to-go of {count(n, 'unfinished episode')} lack the rewards that came after the "
                "recording stopped. Select the `complete` episodes to leave them out."
            )
        if self.reward_scaler and not self.reward_scaler.only_multiplies:
            notes.append(
                f"The {self.reward_scaler.name} `reward_scaler` shifts or clips each return-to-go once, as d3rlpy "
                "does, so the returns-to-go are not the sums of the scaled rewards. To get those, change the "
                "rewards of the dataset instead."
            )
        return notes
