"""Messages about data that an export leaves out. Each function returns an empty list if nothing is lost."""

from collections.abc import Collection
from typing import Any

import numpy as np

from inspector.batches.batch import Batch
from inspector.core.dataset import Dataset
from inspector.core.display import count, listed, number
from inspector.core.indices import Mask
from inspector.core.nested import leaves
from inspector.exports.stored_columns import INCONSISTENCIES, inconsistent_columns


def last_steps_text(ds: Dataset, episodes: Mask) -> str:
    """Count the last steps of these episodes and sum their rewards: "3 steps with a total reward of 1.5"."""
    rewards = ds.require_rewards("Summing rewards")[ds.offsets[1:][episodes] - 1]
    return f"{count(len(rewards), 'step')} with a total reward of {number(rewards.sum(dtype=np.float64))}"


def lost_extras(ds: Dataset, kept: Collection[str] = ()) -> list[str]:
    lost = [name for name in ds.extras if name not in kept]
    return [f"These extras are left out: {listed(lost)}."] if lost else []


def lost_finals(ds: Dataset, kept: Mask | np.bool_ = np.False_) -> list[str]:
    n = int((ds.has_final & ~kept).sum())
    return [f"Final observations are left out: {count(n, 'episode')}."] if n else []


def lost_starts(ds: Dataset) -> list[str]:
    n = int((~ds.has_start).sum())
    note = f"An episode that may lack its start is not marked so, and will look complete: {count(n, 'episode')}."
    return [note] if n else []


def lost_inconsistencies(ds: Dataset, kept: Collection[str] = ()) -> list[str]:
    return [
        f"The source has {INCONSISTENCIES[name]}, which this export does not keep. Run the checks before you export."
        for name in inconsistent_columns(ds)
        if name not in kept
    ]


def lost_declarations(ds: Dataset, kept: Collection[str] = ()) -> list[str]:
    metadata = ds.metadata
    declared = {
        "action space": metadata.action_space,
        "time limit": metadata.max_episode_steps,
        "frame rate": metadata.fps,
        "dimension names": metadata.labels,
        "environment": metadata.minari.get("env_spec"),
    }
    lost = [name for name, value in declared.items() if value and name not in kept]
    return [f"What the source declares is left out: its {listed(lost)}."] if lost else []


def narrowed_dtypes(ds: Dataset, batch: Batch) -> list[str]:
    """Report the float fields that have less precision in the batch than in the dataset."""
    sources: dict[str, Any] = {"observation": ds.observations, "action": ds.actions, "reward": ds.rewards}
    changes: dict[str, None] = {}
    for role, source in sources.items():
        if held := {key: batch[key] for key, own in batch.roles.items() if own.removesuffix("s") == role}:
            pairs: Any = zip(leaves(source), leaves(held), strict=False)
            for (_, column), (name, array) in pairs:
                if column.dtype.kind == "f" and not np.can_cast(column.dtype, array.dtype):
                    changes[f"{name} from {column.dtype} to {array.dtype}"] = None
    return [f"Precision is lost: {listed(changes)}."] if changes else []
