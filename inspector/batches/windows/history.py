"""One transformer input from the history that the caller keeps while acting."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.batches.batching.batch import Batch, require_room
from inspector.batches.batching.grid import Grid
from inspector.batches.batching.options import require_count
from inspector.batches.windows.presets import WINDOW_PRESETS
from inspector.batches.windows.rows import window_batch, window_field
from inspector.batches.windows.scalers import fit_scalers
from inspector.core.column import Column
from inspector.core.errors import MappingError, OptionError
from inspector.core.inputs import as_columns, as_scalars, count_rows
from inspector.core.nested import leaves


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
    """The last `context` steps, padded on the left and then scaled, as a `d3rlpy-inference` batch of one row.

    The five arrays are taken as they are, and must be equally long.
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
    columns: list[Any] = [column for _, column in leaves(fields)]
    require_room(1, int(context) * sum(column.row_bytes for column in columns), "Choose a shorter `context`.")
    grid = Grid.aligned(np.array([min(n_steps, context)]), context, "left")
    starts, options = n_steps - grid.counts, WINDOW_PRESETS["d3rlpy-inference"]
    scaled_by = {
        "observations": ("observation_scaler", observation_scaler),
        "actions": ("action_scaler", action_scaler),
        "rewards": ("reward_scaler", reward_scaler),
        "returns_to_go": ("reward_scaler", reward_scaler),
    }
    arrays: dict[str, Any] = {
        role: window_field(options, role, columns, fit_scalers(*scaled_by[role], columns, _unfitted), grid, starts)
        for role, columns in fields.items()
    }
    arrays |= {role: arrays[role][..., None] for role in ("rewards", "returns_to_go")}
    arrays["timesteps"] = grid.gather(clock, starts, dtype=options.timestep_dtype)
    arrays["mask"] = grid.marks(options.mask_true, options.mask_dtype)
    return window_batch(options, arrays)


def _unfitted(name: str, _: Column) -> Mapping[str, Any]:
    raise OptionError(
        f"The {name} scaler needs the statistics of the training data, not of one history. Give them, or pass the "
        "fitted scaler of the training windows, such as their `observation_scaler`."
    )
