"""Detect datasets that store their actions on different scales, before they are merged."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Array

MISMATCH = "Action ranges disagree"
SAMPLE_ROWS = 4096  # enough rows to come near the action bounds, and few enough for one read of a compressed file
_MAX_COMPARED = 8  # datasets per format, so that merging thousands of shards stays fast
_ROUNDING = 1e-3
_NEAR_BOUND = 0.9  # actions count as scaled to [-1, 1] only if they come this close to a bound


class _Range(NamedTuple):
    owner: str
    low: Array
    high: Array
    declared: bool  # True if the source declares the range, False if it was measured from a sample
    scaled: bool = False

    @property
    def max_abs(self) -> float:
        return float(max(np.abs(self.low).max(), np.abs(self.high).max()))

    def __str__(self) -> str:
        return f"[{_format_bound(self.low)}, {_format_bound(self.high)}] in {self.owner}"


def action_mismatch(datasets: Sequence[Dataset], owners: Sequence[str]) -> str | None:
    """Describe the first two datasets whose action ranges disagree. Return None if all agree."""
    by_format: dict[str | None, list[tuple[Dataset, str]]] = {}
    for ds, owner in zip(datasets, owners, strict=True):
        by_format.setdefault(ds.metadata.format, []).append((ds, owner))
    compared = [pair for group in by_format.values() for pair in group[:_MAX_COMPARED]]
    ranges = [found for ds, owner in compared if (found := _range(ds, owner))]
    for a, b in combinations(ranges, 2):
        if _disagree(a, b) or _disagree(b, a):
            cause = (
                "Stable-Baselines3 stores actions scaled to [-1, 1]" if a.scaled or b.scaled else "One may be scaled"
            )
            return f"{MISMATCH}: {a}, but {b}. {cause}; `unscale_actions` maps them back to `action_range`."
    return None


def _range(ds: Dataset, owner: str) -> _Range | None:
    if not isinstance(ds.actions, Column) or not ds.actions.is_numeric or not ds.actions.nbytes:
        return None
    space = ds.metadata.action_space
    if space is not None and not ds.metadata.actions_may_be_scaled:
        return _Range(owner, space.low, space.high, declared=True)
    sample = ds.actions[:SAMPLE_ROWS]
    sample = sample[np.isfinite(sample)]
    if ds.actions.dtype.kind != "f" or not sample.size:
        return None
    seen = _Range(owner, sample.min(), sample.max(), declared=False)
    if ds.metadata.actions_may_be_scaled and seen.max_abs <= 1 + _ROUNDING:
        return _Range(owner, np.array(-1.0), np.array(1.0), declared=True, scaled=True)
    return seen


def _disagree(a: _Range, b: _Range) -> bool:
    if a.declared and b.declared:
        return not (np.allclose(a.low, b.low, _ROUNDING) and np.allclose(a.high, b.high, _ROUNDING))
    if a.declared:
        return bool(b.low < a.low.min() - _ROUNDING or b.high > a.high.max() + _ROUNDING) or _looks_scaled(b, a)
    return not b.declared and _looks_scaled(a, b)


def _looks_scaled(inner: _Range, outer: _Range) -> bool:
    return _NEAR_BOUND <= inner.max_abs <= 1 + _ROUNDING and 1 / _NEAR_BOUND < outer.max_abs < np.inf


def _format_bound(bound: Array) -> str:
    values = np.ravel(bound)
    if (values == values[0]).all():
        return f"{values[0]:.4g}"
    return f"({', '.join(f'{value:.4g}' for value in values)})"
