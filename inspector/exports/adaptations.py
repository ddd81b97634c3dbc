"""Adapt a dataset to what an output format requires, and record each change for the user."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.display import count, listed
from inspector.core.episode import End
from inspector.core.episode_bounds import Cuts
from inspector.core.errors import OptionError, require_choice
from inspector.core.indices import Mask, expand_runs, offsets_of
from inspector.core.joined_fields import join_field
from inspector.core.nested import Nested, first_leaf, leaves
from inspector.core.views import cast, reshaped, rows_view
from inspector.exports.catalog import OPTIONS
from inspector.exports.losses import last_steps_text
from inspector.exports.notes import Notes


class AdaptedDataset:
    """A dataset on its way to the format named `target`. Each `with_` method updates `ds` and the notes, or raises."""

    def __init__(self, ds: Dataset, target: str) -> None:
        if ds.actions is None:
            raise OptionError(
                f"{target} needs actions, and this dataset has none. If the source holds them, name them in "
                "`fields`. Otherwise export the steps table as parquet."
            )
        self.ds, self.target = ds, target
        self.losses: list[str] = []
        self.warnings: list[str] = []
        self.assumptions: list[str] = []

    @property
    def notes(self) -> Notes:
        return Notes(tuple(self.losses), tuple(self.warnings), tuple(self.assumptions))

    def with_integer_actions(self) -> Self:
        """Store each discrete action as one integer. Stable-Baselines3 uses shape (1,), and sometimes floats."""
        actions, declared = self.ds.actions, self.ds.metadata.action_space
        if not isinstance(actions, Column) or actions.row_shape not in ((), (1,)) or actions.dtype.kind not in "iuf":
            return self
        is_float = actions.dtype.kind == "f"
        is_discrete = not is_float if declared is None else declared.discrete and np.ndim(declared.high) == 0
        if not is_discrete or (is_float and not np.array_equal(actions[:], np.trunc(actions[:]))):
            return self
        choices = reshaped(cast(actions, np.int64) if is_float else actions, ())
        if choices is not actions:
            self.ds = replace(self.ds, actions=choices)
            self.assumptions.append("Each discrete action is written as a single integer, without an axis of 1.")
        return self

    def with_float_rewards(self) -> Self:
        rewards = self.ds.require_rewards(self.target)
        if (dtype := np.result_type(rewards.dtype, np.float32)).name != rewards.dtype.name:
            self.ds = replace(self.ds, rewards=cast(rewards, dtype))
            self.assumptions.append(
                f"{self.target} sums rewards in their own dtype, so {rewards.dtype} rewards are written as {dtype}."
            )
        return self

    def with_numbers_only(self) -> Self:
        for name, column in self.ds.named_columns().items():
            if not column.is_numeric:
                raise OptionError(
                    f"{self.target} holds only numbers, and {name} is not numeric. Choose other arrays in `fields`, "
                    "or export the steps table as parquet."
                )
        return self

    def with_single_array(self, *roles: str) -> Self:
        """Make `observations` or `actions` one array: unwrap a dict with one key, and refuse a dict with more."""
        for role in roles:
            if not isinstance(value := getattr(self.ds, role), dict):
                continue
            if len(names := dict(leaves(value))) > 1:
                raise OptionError(
                    f"{self.target} holds one array of {role}, and this dataset has a dict of them ({listed(names)}). "
                    "Choose one in `fields`, `drop` the others, or set `format` to minari or hdf5."
                )
            self.assumptions.append(f"The {role} are written as a plain array, without their one key {listed(names)}.")
            ds: Any = self.ds
            changes: dict[str, Any] = {role: first_leaf(value)}
            if role == "observations":
                changes["final_observations"] = first_leaf(ds.final_observations)
                changes["stored"] = replace(ds.stored, next_observations=first_leaf(ds.stored.next_observations))
            self.ds = replace(ds, **changes)
        return self

    def with_rewards(self, missing_rewards: str | None) -> Self:
        _validate_option("missing_rewards", missing_rewards)
        if self.ds.rewards is None:
            if missing_rewards is None:
                raise OptionError(
                    f"{self.target} needs rewards, and this dataset has none. If the source holds them, name them in "
                    "`fields`. Otherwise set `missing_rewards` to zeros."
                )
            self.ds = replace(self.ds, rewards=ArrayColumn(np.broadcast_to(np.float32(0), (self.ds.n_steps,))))
            self.assumptions.append("This dataset has no rewards. Each is written as 0, as `missing_rewards` says.")
        return self

    def with_end_reasons(self, unknown_end: str | None, last_may_be_open: bool = False) -> Self:
        """Make every episode terminated or truncated, except an open last episode if `last_may_be_open`."""
        _validate_option("unknown_end", unknown_end)
        unknown, unfinished, codes = self.ds.ended(End.UNKNOWN), self.ds.ended(End.OPEN), self.ds.end_codes.copy()
        if unknown.any():
            episodes = count(int(unknown.sum()), "episode")
            if unknown_end is None:
                raise OptionError(
                    f"{self.target} needs to know whether each episode terminated or was truncated, and the source "
                    f"does not say for {episodes}. If they have a time limit, load them with `max_episode_steps`. "
                    "Otherwise set `unknown_end` to terminated or truncated."
                )
            codes[unknown] = End(unknown_end).code
            self.assumptions.append(f"Unknown ends are written as {unknown_end}, as `unknown_end` says: {episodes}.")
        unfinished[-1:] &= not last_may_be_open
        if unfinished.any():
            codes[unfinished] = End.TRUNCATED.code
            self.losses.append(
                f"{self.target} cannot mark an open episode{' before the last' * last_may_be_open}, so it is "
                f"written as truncated: {count(int(unfinished.sum()), 'episode')}. An episode is open if the recording "
                "stopped before it ended. Select `complete` episodes to leave these out."
            )
        self.ds = replace(self.ds, end_codes=codes)
        return self

    def with_final_observations(self, missing_final: str | None) -> Self:
        """Give every episode a final observation, by the method that `missing_final` names."""
        _validate_option("missing_final", missing_final)
        ds, lacking = self.ds, ~self.ds.has_final
        if not lacking.any():
            return self
        episodes = count(int(lacking.sum()), "episode")
        if missing_final is None:
            raise OptionError(
                f"{self.target} needs each episode's final observation, and the source lacks it for {episodes}. Set "
                "`missing_final` to repeat, which copies the last observation, or to drop-step, which ends the "
                "episode one step earlier."
            )
        self.ds = replace(ds, final_observations=_final_or_last(ds), has_final=np.ones(ds.n_episodes, bool))
        if missing_final == "repeat":
            self.assumptions.append(
                f"The last observation is repeated as the final one, as `missing_final` says: {episodes}."
            )
        else:
            self._drop_last_steps(lacking)
        return self

    def _drop_last_steps(self, lacking: Mask) -> None:
        ds = self.ds
        lengths = ds.lengths - lacking
        kept = np.flatnonzero(lengths)
        if not len(kept):
            raise OptionError("Every episode has one step, so dropping it leaves none. Set `missing_final` to repeat.")
        codes = np.where(lacking & ~ds.ended(End.OPEN), End.TRUNCATED.code, ds.end_codes).astype(np.uint8)
        cuts = Cuts(offsets_of(lengths[kept]), codes[kept], ds.has_start[kept])
        finals = ds.final_observations and rows_view(ds.final_observations, kept)
        self.ds = ds.regroup(expand_runs(ds.offsets[:-1], lengths), cuts, finals, ds.has_final[kept], "drop last steps")
        emptied = ds.n_episodes - len(kept)
        vanished = f" This removes {count(emptied, 'episode')} with no other step." if emptied else ""
        self.losses.append(
            "An episode without a final observation loses its last step and ends truncated, as `missing_final` says: "
            f"{last_steps_text(ds, lacking)}.{vanished}"
        )


def _validate_option(option: str, value: str | None) -> None:
    if value is not None:
        require_choice(option, value, OPTIONS[option].choices)


def _final_or_last(ds: Dataset) -> Nested[Column]:
    """Return each episode's final observation, or its last observation if the source stored no final one."""
    lasts = rows_view(ds.observations, ds.offsets[1:] - 1)
    if ds.final_observations is None:
        return lasts
    both = join_field("observation", [lasts, ds.final_observations], ["the steps", "the final observations"])
    return rows_view(both, np.arange(ds.n_episodes) + ds.n_episodes * ds.has_final)
