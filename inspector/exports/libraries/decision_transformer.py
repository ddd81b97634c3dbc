"""The Decision Transformer's gym experiment: a pickled list with a dict of arrays for each episode."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.exports.adaptations import AdaptedDataset
from inspector.exports.libraries.pickled import PickleExport
from inspector.exports.libraries.shared import by_episode, optional_next_observations, total_bytes
from inspector.exports.losses import lost_declarations, lost_extras, lost_starts
from inspector.exports.positions import LastStepFlags

_PATH_BYTES = 550  # the keys and array headers of one episode


def prepare(ds: Dataset, *, unknown_end: str | None = None, missing_rewards: str | None = None) -> PickleExport:
    adapted = (
        AdaptedDataset(ds, "The Decision Transformer").with_single_array("observations", "actions").with_numbers_only()
    )
    ds = adapted.with_rewards(missing_rewards).with_float_rewards().with_end_reasons(unknown_end).ds
    adapted.losses += [*lost_starts(ds), *lost_extras(ds), *lost_declarations(ds)]
    columns: dict[str, Any] = {
        "observations": ds.observations,
        **optional_next_observations(adapted),
        "actions": ds.actions,
        "rewards": ds.rewards,
        "terminals": LastStepFlags(ds, ds.ended(End.TERMINATED)),
    }
    # Our loader reads an unset terminal as truncated only if it recognises the experiment's exact layout. It may not
    # in these cases (a one-step path looks like a batch of one), so store the time-outs too.
    if "next_observations" not in columns or columns["observations"].ndim == 1 or ds.lengths.min() == 1:
        columns["timeouts"] = LastStepFlags(ds, ds.ended(End.TRUNCATED))
    return PickleExport(
        adapted, columns, total_bytes(columns) + _PATH_BYTES * ds.n_episodes, partial(_paths, ds, columns)
    )


def _paths(ds: Dataset, columns: dict[str, Any], label: str) -> Iterator[list[Any]]:
    for episode, _ in by_episode(ds, columns, {}, label):
        yield [{name: np.array(column[:], order="C") for name, column in episode.items()}]
