"""d3rlpy 2: HDF5 with a dataset for each field of each episode, as `ReplayBuffer.dump` writes it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.described.manifest import CLOSING_ROWS
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.display import count, listed
from inspector.core.episode import End
from inspector.core.errors import OptionError
from inspector.core.indices import Mask
from inspector.core.nested import leaves
from inspector.exports.adaptations import AdaptedDataset
from inspector.exports.libraries.hdf5 import DATASET_BYTES, Hdf5Export, Hdf5Node
from inspector.exports.libraries.shared import at_least_2d, by_episode, concatenated, total_bytes
from inspector.exports.losses import (
    last_steps_text,
    lost_declarations,
    lost_extras,
    lost_finals,
    lost_inconsistencies,
    lost_starts,
)

_VERSION = "2.1"
_COLUMNS = ("observations", "actions", "rewards", "terminated")
_ACTIONS, _REWARDS = "actions_{episode}", "rewards_{episode}"
_FIXED_BYTES = 6_000
_MAX_CHANNELS = 4


def prepare(
    ds: Dataset, *, closing_row: bool = False, unknown_end: str | None = None, missing_rewards: str | None = None
) -> Hdf5Export:
    if not isinstance(closing_row, bool):
        raise OptionError(f"`closing_row` must be true or false, not {closing_row!r}.")
    adapted = AdaptedDataset(ds, "d3rlpy").with_single_array("actions").with_numbers_only()
    adapted.losses += [*lost_starts(ds), *lost_extras(ds), *lost_inconsistencies(ds), *lost_declarations(ds)]
    ds = adapted.with_rewards(missing_rewards).with_end_reasons(unknown_end).ds
    closed = ds.ended(End.TRUNCATED) & ds.has_final & closing_row
    _note_last_steps(adapted, closed)
    adapted.warnings += _wrong_action_space(ds)
    observations = dict(leaves(ds.observations))
    suffixes = [f"_{number}" for number in range(len(observations))] if isinstance(ds.observations, dict) else [""]
    if suffixes != [""] and [f"_{key}" for key in observations] != suffixes:
        adapted.losses.append(f"Observations become a tuple without their keys, in the order {listed(observations)}.")
    if any(c.ndim == 4 and c.shape[3] <= _MAX_CHANNELS < c.shape[1] for c in observations.values()):
        adapted.warnings.append("Images keep their channels last. Transpose them to channels first for d3rlpy.")

    # The keys are HDF5 dataset names, with a placeholder for the episode number.
    names = {key: f"observations_{{episode}}{suffix}" for key, suffix in zip(observations, suffixes, strict=True)}
    columns = {names[key]: at_least_2d(column) for key, column in observations.items()}
    columns |= {_ACTIONS: at_least_2d(ds.actions), _REWARDS: at_least_2d(ds.rewards)}
    finals = {names[key]: at_least_2d(column) for key, column in leaves(ds.final_observations or {}) if closed.any()}
    size = total_bytes({**columns, "finals": {**finals}}) + DATASET_BYTES * (len(columns) + 1) * ds.n_episodes
    return Hdf5Export(adapted, columns, size + _FIXED_BYTES, partial(_nodes, ds, columns, finals, closed))


def _note_last_steps(adapted: AdaptedDataset, closed: Mask) -> None:
    """Say which steps d3rlpy will not sample: its `transition_count` leaves out a truncated episode's last row."""
    ds = adapted.ds
    if (unseen := ds.ended(End.TRUNCATED) & ~closed).any():
        remedy = "Set `closing_row` to train on those steps, where the episode has a final observation."
        if not (unseen & ds.has_final).any():
            remedy = "These episodes have no final observation, so `closing_row` cannot help."
        text = f"d3rlpy never trains on the last step of a truncated episode: {last_steps_text(ds, unseen)}. {remedy}"
        adapted.losses.insert(0, text)
    adapted.losses += lost_finals(ds, kept=closed)
    if closed.any():
        adapted.assumptions.append(
            "A truncated episode gets a closing row with its final observation, its last action again and a reward "
            f"of 0, as `closing_row` says: {count(int(closed.sum()), 'episode')}."
        )


def _wrong_action_space(ds: Dataset) -> list[str]:
    """Warn if `ReplayBuffer.load` will guess the wrong action space.

    If episode 0's actions are all whole numbers, d3rlpy assumes discrete actions from 0 to the highest one taken.
    """
    actions: Any = ds.actions
    first, declared = actions[: int(ds.lengths[0])], ds.metadata.action_space
    if not np.array_equal(first, np.trunc(first)):
        return []
    is_continuous = (declared is not None and not declared.discrete) or (
        actions.dtype.kind == "f" and any(not np.array_equal(rows, np.trunc(rows)) for _, rows in actions.chunks())
    )
    guess = "d3rlpy guesses the action space from episode 0, whose actions are all whole numbers, so it will take"
    if is_continuous:
        return [
            f"{guess} these continuous actions for discrete ones. Build the ReplayBuffer from the loaded episodes "
            "with action_space=ActionSpace.CONTINUOUS."
        ]
    if first[0].size > 1 or (taken := actions[:]).min() < 0:
        return [f"{guess} each action for one choice counted from 0, but these are vectors or negative."]
    if declared is not None and taken.max() < np.max(declared.high) < np.inf:
        size = int(np.max(declared.high)) + 1
        return [
            f"d3rlpy counts only the actions up to the highest one taken, which is {int(taken.max()) + 1:,} of the "
            f"{size:,} declared. Build the ReplayBuffer from the loaded episodes with action_size={size}."
        ]
    return []


def _nodes(
    ds: Dataset, columns: dict[str, Column], finals: dict[str, Column], closed: Mask, label: str
) -> Iterator[Hdf5Node]:
    yield "columns", ArrayColumn(np.array(_COLUMNS, object))
    yield "num_episodes", np.array(ds.n_episodes)
    yield "version", _VERSION
    if closed.any():  # d3rlpy ignores it, and our reader takes the closing rows off again
        yield CLOSING_ROWS, closed
    terminated = ds.ended(End.TERMINATED)
    for number, (episode, final) in enumerate(by_episode(ds, columns, finals, label)):
        if closed[number]:
            # The last action again, because zeros could lie outside the action space and shift a scaler's bounds.
            last = final | {_ACTIONS: episode[_ACTIONS][-1:], _REWARDS: np.zeros_like(episode[_REWARDS][-1:])}
            episode = {name: concatenated(rows, last[name]) for name, rows in episode.items()}
        for name, rows in episode.items():
            yield name.format(episode=number), rows
        yield f"terminated_{number}", terminated[number, ...]
