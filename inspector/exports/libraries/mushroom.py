"""MushroomRL 1: a list with (state, action, reward, next_state, absorbing, last) for each step."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.next_observation import next_observations
from inspector.core.progress import track
from inspector.exports.adaptations import AdaptedDataset
from inspector.exports.libraries.pickled import PickleExport
from inspector.exports.libraries.shared import at_least_2d, total_bytes
from inspector.exports.losses import lost_declarations, lost_extras, lost_inconsistencies, lost_starts
from inspector.exports.positions import LastStepFlags
from inspector.exports.tables.table import CHUNK_BYTES

_PICKLED_BYTES = 190  # the overhead of one step in the file
_LIVE_BYTES = 500  # the overhead of one step in memory


def prepare(
    ds: Dataset, *, unknown_end: str | None = None, missing_final: str | None = None, missing_rewards: str | None = None
) -> PickleExport:
    adapted = AdaptedDataset(ds, "MushroomRL").with_single_array("observations", "actions").with_numbers_only()
    adapted.losses += [*lost_starts(ds), *lost_extras(ds), *lost_inconsistencies(ds, kept=["next_observations"])]
    adapted.losses += lost_declarations(ds)
    adapted.with_rewards(missing_rewards).with_final_observations(missing_final)
    ds = adapted.with_end_reasons(unknown_end, last_may_be_open=True).ds
    columns: dict[str, Any] = {
        "state": at_least_2d(ds.observations),
        "action": at_least_2d(ds.actions),
        "reward": ds.rewards,
        "next_state": at_least_2d(next_observations(ds)),
        "absorbing": LastStepFlags(ds, ds.ended(End.TERMINATED)),
        "last": LastStepFlags(ds, ~ds.ended(End.OPEN)),
    }
    size = total_bytes(columns) + _PICKLED_BYTES * ds.n_steps
    return PickleExport(adapted, columns, size, partial(_steps, ds.n_steps, list(columns.values())))


def _steps(n_steps: int, columns: list[Column], label: str) -> Iterator[list[Any]]:
    size = max(1, CHUNK_BYTES // (sum(column.row_bytes for column in columns) + _LIVE_BYTES))
    for start in track(range(0, n_steps, size), label):
        arrays = [np.array(column[start : start + size], order="C") for column in columns]
        yield list(zip(*(array if array.ndim > 1 else array.tolist() for array in arrays), strict=True))
