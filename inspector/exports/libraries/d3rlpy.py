"""d3rlpy 2: HDF5 with a dataset for each field of each episode, as `ReplayBuffer.dump` writes it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from inspector.core.column import ArrayColumn
from inspector.core.dataset import Dataset
from inspector.core.display import listed
from inspector.core.episode import End
from inspector.core.nested import leaves
from inspector.exports.adapting import Adapted
from inspector.exports.libraries.hdf5 import DATASET_BYTES, Entry, Hdf5Export
from inspector.exports.libraries.shared import episode_columns, total_bytes, with_axis
from inspector.exports.losses import lost_evidence, lost_extras, lost_finals, lost_starts

_VERSION = "2.1"
_COLUMNS = ("observations", "actions", "rewards", "terminated")
_FIXED_BYTES = 6_000
_MOST_CHANNELS = 4


def prepare(ds: Dataset, *, unknown_end: str | None = None, missing_rewards: str | None = None) -> Hdf5Export:
    adapted = Adapted(ds, "d3rlpy").with_plain("actions").with_numbers()
    adapted.losses += [*lost_finals(ds), *lost_starts(ds), *lost_extras(ds), *lost_evidence(ds)]
    ds = adapted.with_rewards(missing_rewards).with_ends(unknown_end).ds
    observations = dict(leaves(ds.observations))
    suffixes = [f"_{number}" for number in range(len(observations))] if isinstance(ds.observations, dict) else [""]
    if suffixes != [""] and [f"_{key}" for key in observations] != suffixes:
        adapted.losses.append(f"Observations become a tuple without their keys, in the order {listed(observations)}.")
    if any(c.ndim == 4 and c.shape[3] <= _MOST_CHANNELS < c.shape[1] for c in observations.values()):
        adapted.assumptions.append("Images keep their channels last. d3rlpy's own encoders expect them first.")

    # Keyed by the name of a dataset, with a place for the episode's number.
    columns: dict[str, Any] = {
        f"observations_{{episode}}{end}": c for end, c in zip(suffixes, observations.values(), strict=True)
    }
    columns |= {"actions_{episode}": ds.actions, "rewards_{episode}": ds.rewards}
    columns = {name: with_axis(column) for name, column in columns.items()}
    size = total_bytes(columns) + DATASET_BYTES * (len(columns) + 1) * ds.n_episodes + _FIXED_BYTES
    return Hdf5Export(adapted, columns, size, partial(_entries, ds, columns))


def _entries(ds: Dataset, columns: dict[str, Any], label: str) -> Iterator[Entry]:
    yield "columns", ArrayColumn(np.array(_COLUMNS, object))
    yield "num_episodes", ds.n_episodes
    yield "version", _VERSION
    terminated = ds.ended(End.TERMINATED).tolist()
    for number, episode in enumerate(episode_columns(ds, columns, label)):
        yield from ((name.format(episode=number), column) for name, column in episode.items())
        yield f"terminated_{number}", terminated[number]
