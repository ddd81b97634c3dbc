"""A dataset in a few numbers."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.analysis.groups import group_episodes, group_summaries
from inspector.analysis.returns import require_discount, returns
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.display import count, number
from inspector.core.episode import End
from inspector.core.indices import Array

_CONSTANT_DIGITS, _MOST_DIGITS = 7, 15  # what a float32 and a float64 hold


def summary_as_stored(
    ds: Dataset, gamma: float = 1.0, include_incomplete: bool = False, by: str | None = None
) -> dict[str, Any]:
    """Summarise the episodes as loaded. `inspector.summarize` also tests them against the next observations."""
    require_dataset(ds)
    return {
        **episode_figures(ds, gamma, include_incomplete),
        "fields": {
            name: {"shape": list(column.row_shape), "dtype": str(column.dtype)}
            for name, column in ds.named_columns(extras=True).items()
        },
        "n_final_observations": int(ds.has_final.sum()),
        "format": ds.metadata.format,
        "sources": list(ds.sources),
        "assumptions": list(ds.assumptions),
        "left_out": dict(ds.left_out),
        "history": list(ds.history),
        **({} if by is None else group_summaries(group_episodes(ds, by, gamma, include_incomplete), gamma)),
    }


def episode_figures(ds: Dataset, gamma: float, include_incomplete: bool) -> dict[str, Any]:
    """Compute the counts, and the statistics of lengths and returns."""
    require_discount(gamma)
    counted = np.ones(ds.n_episodes, bool) if include_incomplete else ds.complete
    values = np.zeros(0) if ds.rewards is None else returns(ds, gamma)[counted]
    return {
        "n_steps": ds.n_steps,
        "n_episodes": ds.n_episodes,
        "n_complete_episodes": int(ds.complete.sum()),
        "ends": {str(end): int(ds.ended(end).sum()) for end in End},
        **statistics(ds.lengths, "length"),
        "gamma": float(gamma),
        **statistics(values, "return"),
        "n_non_finite_returns": int((~np.isfinite(values)).sum()),
    }


def repair_text(contradiction: Mapping[str, Any], repair: str) -> str:
    """Describe the figures after the repairs for a summary's `contradiction`. `repair` names those repairs."""
    if (after := contradiction["after_repair"]) is None:
        return "No repair can put that right."
    mean_return = "" if after["mean_return"] is None else f", mean return {number(after['mean_return'])}"
    counts = f"{count(after['n_steps'], 'step')} in {count(after['n_episodes'], 'episode')}"
    return f"After {repair}: {counts}, mean length {number(after['mean_length'])}{mean_return}."


def statistics(values: Array, name: str) -> dict[str, float | None]:
    """Compute `min_NAME`, `max_NAME`, `mean_NAME` and `median_NAME` of the finite values."""
    values = values[np.isfinite(values)]
    functions: dict[str, Any] = {"min": np.min, "max": np.max, "mean": np.mean, "median": np.median}
    with np.errstate(invalid="ignore", over="ignore"):
        found = {key: function(values).item() if len(values) else math.nan for key, function in functions.items()}
    return {f"{key}_{name}": value if math.isfinite(value) else None for key, value in found.items()}


def significant_digits(low: float, high: float) -> int:
    """Count the digits that tell values from `low` to `high` apart: 4 as a rule, but 7 for 10000.1 to 10000.9."""
    size, spread = max(abs(low), abs(high)), high - low
    if not spread > 0:
        return _CONSTANT_DIGITS
    return min(_MOST_DIGITS, max(4, 3 + math.floor(math.log10(size) - math.log10(min(spread, size)))))


def number_within(value: float | None, low: float | None, high: float | None) -> str:
    """Format a number, with more than 4 digits if `low` and `high` would otherwise print the same."""
    if value is None or low is None or high is None or low == high or (digits := significant_digits(low, high)) == 4:
        return number(value)
    return f"{value:,.{digits}g}"
