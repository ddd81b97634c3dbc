"""D4RL: flat HDF5 arrays, with `terminals` and `timeouts` on the last steps and the extras under `infos`."""

from typing import Any

from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.exports.adaptations import AdaptedDataset
from inspector.exports.libraries.hdf5 import DATASET_BYTES, Hdf5Export
from inspector.exports.libraries.shared import optional_next_observations, storable_extras, total_bytes
from inspector.exports.losses import last_steps_text, lost_declarations, lost_starts
from inspector.exports.positions import LastStepFlags
from inspector.exports.tables.column_names import keyed_leaves

_FIXED_BYTES = 6_000


def prepare(ds: Dataset, *, unknown_end: str | None = None, missing_rewards: str | None = None) -> Hdf5Export:
    adapted = AdaptedDataset(ds, "D4RL").with_single_array("observations", "actions").with_numbers_only()
    adapted.with_integer_actions().with_rewards(missing_rewards)
    ds = adapted.with_end_reasons(unknown_end, last_may_be_open=True).ds
    adapted.losses += [*lost_starts(ds), *lost_declarations(ds)]
    skipped = ds.ended(End.TRUNCATED)
    skipped[-1] = True
    adapted.warnings.append(
        "The file holds every step, but D4RL's qlearning_dataset skips each time-out and the last row: "
        f"{last_steps_text(ds, skipped)}."
    )
    columns: dict[str, Any] = {
        "observations": ds.observations,
        "actions": ds.actions,
        "rewards": ds.rewards,
        "terminals": LastStepFlags(ds, ds.ended(End.TERMINATED)),
        "timeouts": LastStepFlags(ds, ds.ended(End.TRUNCATED)),
        **optional_next_observations(adapted),
        "infos": storable_extras(adapted),
    }
    nodes = [("/".join(keys), column) for keys, column in keyed_leaves(columns)]
    return Hdf5Export(
        adapted, columns, total_bytes(columns) + DATASET_BYTES * len(nodes) + _FIXED_BYTES, lambda _: nodes
    )
