"""Which episodes and observations two datasets share, whatever type or precision each was saved in."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from inspector.analysis.fingerprints import Hashes, combine, row_hashes, run_hashes
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.core.views import Mapped, cast

Rounding = Callable[[Array], Array]

_KEYS = ("n_shared_episodes", "shared_episodes", "n_shared_observations", "observations_recur")
_SAMPLED_ROWS, _SAMPLED_BYTES = 256, 2**22
# How people write floats as text: so many decimals ("%.6f"), or so many significant digits ("%g").
_DECIMALS, _DIGITS = range(3, 11), range(4, 8)


def overlap(a: Dataset, b: Dataset, common: Mapping[str, tuple[Column, Column]]) -> dict[str, Any]:
    """Find the episodes that are equal in the `common` fields, and the observations that occur in both.

    The observations show a leak even where episodes were cut differently, or actions and rewards were changed.
    """
    if not any(map(_is_observation, common)):
        return dict.fromkeys(_KEYS) | {"shared_fields": []}
    with np.errstate(over="ignore"):
        variants = [{name: _to_same_precision(*pair) for name, pair in common.items()}]
        roundings = {name: _text_rounding(*pair) for name, pair in common.items()}
        if any(roundings.values()):  # rounding is guessed from a sample, so keep it only if it finds more matches
            variants.append({name: _to_same_precision(*pair, roundings[name]) for name, pair in common.items()})
        found = [_matches(a, b, pairs) for pairs in variants]
    return max(found, key=lambda one: (one["n_shared_episodes"] or 0, one["n_shared_observations"]))


def _matches(a: Dataset, b: Dataset, pairs: Mapping[str, tuple[Column, Column]]) -> dict[str, Any]:
    """Hash both datasets' paired columns, and count the shared episodes and observations."""
    observed, steps = [], []
    for side in (0, 1):
        observed.append(row_hashes({name: pair[side] for name, pair in pairs.items() if _is_observation(name)}))
        rest = (row_hashes(pair[side]) for name, pair in pairs.items() if not _is_observation(name))
        steps.append(combine(observed[side], *rest))
    first, second = run_hashes(steps[0], a.offsets), run_hashes(steps[1], b.offsets)
    comparable = _has_actions(pairs) or not (_has_actions(a.named_columns()) and _has_actions(b.named_columns()))
    is_shared = np.isin(first, second) & comparable
    distinct, positions = np.unique(second, return_index=True)
    episodes = np.stack([np.flatnonzero(is_shared), positions[np.searchsorted(distinct, first[is_shared])]], axis=1)
    in_b, starts = np.isin(observed[0], observed[1]), a.offsets[:-1]
    # Many tasks always start in the same state, so a first step only counts if the second one matches too.
    in_b[starts] &= in_b[starts + (a.lengths > 1)]
    return {
        "shared_fields": list(pairs) if comparable else [],
        "n_shared_episodes": len(episodes) if comparable else None,
        "shared_episodes": episodes.tolist() if comparable else None,
        "n_shared_observations": int((in_b & ~is_shared.repeat(a.lengths)).sum()),
        "observations_recur": any(map(_recur, observed)),
    }


def _is_observation(name: str) -> bool:
    return name.partition(".")[0] == "observation"


def _has_actions(fields: Mapping[str, Any]) -> bool:
    return any(name.partition(".")[0] == "action" for name in fields)


def _recur(observations: Hashes) -> bool:
    """Tell whether most observations occur more than once, as in a small discrete task."""
    return 2 * int((np.unique(observations, return_counts=True)[1] == 1).sum()) < len(observations)


def _to_same_precision(x: Column, y: Column, rounding: Rounding | None = None) -> tuple[Column, Column]:
    """Cast two columns to the coarser precision, float32 at most, so that a copy equals its original."""
    if "f" not in (x.dtype.kind, y.dtype.kind):
        both = np.result_type(x.dtype, y.dtype) if x.is_numeric else object
        return cast(x, both), cast(y, both)
    dtype = min([np.dtype(np.float32), *(column.dtype for column in (x, y) if column.dtype.kind == "f")])
    if rounding:
        x, y = (Mapped(rounding, [column], column.row_shape, np.float64) for column in (x, y))
    return cast(x, dtype), cast(y, dtype)


def _text_rounding(first: Column, second: Column) -> Rounding | None:
    """Find the coarsest rounding, as by a CSV writer, that one column has been through and the other has not."""
    if not first.dtype.kind == second.dtype.kind == "f":
        return None
    x, y = _sample(first), _sample(second)

    def keeps(rounding: Rounding, values: Array) -> bool:
        return np.array_equal(rounding(values).astype(np.float32), values.astype(np.float32))

    roundings = [partial(_rounded, n, False) for n in _DECIMALS] + [partial(_rounded, n, True) for n in _DIGITS]
    fitting = [rounding for rounding in roundings if keeps(rounding, x) != keeps(rounding, y)]
    return max(fitting, key=lambda rounding: sum(np.abs(rounding(v) - v).sum() for v in (x, y)), default=None)


def _rounded(n: int, significant: bool, values: Array) -> Array:
    values = values.astype(np.float64)
    with np.errstate(all="ignore"):
        scale = 10.0 ** (n - 1 - np.floor(np.log10(np.abs(values))) if significant else n)
        rounded = np.rint(values * scale) / scale
    return np.where(np.isfinite(rounded), rounded, values)


def _sample(column: Column) -> Array:
    n = min(len(column), _SAMPLED_ROWS, max(1, _SAMPLED_BYTES // max(1, column.row_bytes)))
    values = column.take(np.linspace(0, len(column) - 1, n).astype(np.int64)).ravel()
    return values[np.isfinite(values)]
