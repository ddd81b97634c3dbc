"""MushroomRL 1: a list with (state, action, reward, next_state, absorbing, last) for each step."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.following import next_observations
from inspector.core.progress import track
from inspector.exports.adapting import Adapted
from inspector.exports.libraries.pickled import PickleExport
from inspector.exports.libraries.shared import total_bytes, with_axis
from inspector.exports.losses import lost_declarations, lost_evidence, lost_extras, lost_starts
from inspector.exports.positions import LastStepFlags
from inspector.exports.tables.table import CHUNK_BYTES

_PICKLED_BYTES = 190  # what a step takes in the file beside its numbers
_LIVE_BYTES = 500  # and as Python objects


def prepare(
    ds: Dataset, *, unknown_end: str | None = None, missing_final: str | None = None, missing_rewards: str | None = None
) -> PickleExport:
    adapted = Adapted(ds, "MushroomRL").with_actions().with_plain("observations", "actions").with_numbers()
    adapted.losses += [*lost_starts(ds), *lost_extras(ds), *lost_evidence(ds, kept=["next_observations"])]
    adapted.losses += lost_declarations(ds)
    ds = adapted.with_rewards(missing_rewards).with_finals(missing_final).with_ends(unknown_end, open_tail=True).ds
    columns: dict[str, Any] = {
        "state": with_axis(ds.observations),
        "action": with_axis(ds.actions),
        "reward": ds.rewards,
        "next_state": with_axis(next_observations(ds)),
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
