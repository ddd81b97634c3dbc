"""One transformer input from the history that the caller keeps while acting."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.batches.batch import Batch
from inspector.batches.options import require_count
from inspector.batches.scalers import fit_scalers
from inspector.batches.windows import window_rows
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.errors import MappingError, OptionError
from inspector.core.inputs import as_columns, as_scalars, count_rows
from inspector.core.nested import map_leaves


def transformer_input(
    observations: Any,
    actions: Any,
    rewards: Any,
    returns_to_go: Any,
    timesteps: Any,
    context: int = 20,
    *,
    observation_scaler: Any = None,
    action_scaler: Any = None,
    reward_scaler: Any = None,
) -> Batch:
    """Make one `d3rlpy-inference` row from the last steps of a history: padded on the left, and then scaled.

    Args:
        observations: T observations. Like the next four arrays, they are taken as they are.
        actions: T actions.
        rewards: T rewards.
        returns_to_go: T returns-to-go.
        timesteps: T timesteps.
        context: The steps in the window, K.
        observation_scaler: A fitted scaler, such as the training windows' `observation_scaler`.
        action_scaler: The same for actions.
        reward_scaler: The same for rewards and returns-to-go.

    Returns:
        A dict of arrays of shape (1, K, ...).

    Example:
        >>> observations = ds.episode(0).observations[:2]
        >>> row = inspector.transformer_input(observations, [2, 0], [0, 1], [200, 199], [1, 2], context=4)
        >>> row["masks"].tolist()
        [[0.0, 0.0, 1.0, 1.0]]
    """
    require_count("context", context)
    clock = as_scalars(timesteps, "timesteps")
    fields: dict[str, Any] = {
        "observations": as_columns(observations, "observations", [len(clock)]),
        "actions": as_columns(actions, "actions", [len(clock)]),
        "rewards": as_scalars(rewards, "rewards"),
        "returns_to_go": as_scalars(returns_to_go, "returns_to_go"),
    }
    n_steps = count_rows(fields | {"timesteps": clock})
    if n_steps == 0:
        raise MappingError("The history is empty. Give at least the current step.")
    given = {"observation_scaler": observation_scaler, "action_scaler": action_scaler, "reward_scaler": reward_scaler}
    for (option, scaler), columns in zip(given.items(), fields.values(), strict=False):
        fit_scalers(option, scaler, columns, _unfitted)
    recent: dict[str, Any] = {
        role: map_leaves(lambda column: column[-context:], columns) for role, columns in fields.items()
    }
    to_go = recent.pop("returns_to_go")
    history = Dataset.from_arrays(**recent, extras={"to_go": to_go, "clock": clock[-context:]})
    as_they_are = {"hide_last_action": False, "shift_rewards": False, "extras": ["to_go", "clock"]}
    rows = window_rows(history, context, "d3rlpy-inference", **given, **as_they_are)
    batch, scaler = rows.at(0, -1), rows.reward_scaler
    to_go = batch.pop("to_go").astype(np.result_type(to_go, np.float32))[..., None]
    batch["returns_to_go"] = (scaler.transform(to_go) if scaler else to_go).astype(np.float32)
    batch["timesteps"] = batch.pop("clock").astype(np.int64)
    batch.cells.clear()  # these steps are in no dataset
    return batch


def _unfitted(name: str, _: Column, __: Any) -> Mapping[str, Any]:
    raise OptionError(
        f"The {name} scaler needs the statistics of the training data, not of one history. Give them, or pass the "
        "fitted scaler of the training windows, such as their `observation_scaler`."
    )
