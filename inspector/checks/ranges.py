"""One pass over every number: each dimension's range, and the rows that statistics must leave out."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from inspector.checks.facts import Facts, shared, stratified_sample
from inspector.core.column import CHUNK_BYTES, Column
from inspector.core.indices import Array, Indices, Mask
from inspector.core.nested import Nested, leaves

IMAGE_VALUES = 64  # a row with two axes and this many values is an image; a 3 x 3 matrix is not
EXTREME_FACTOR = 1000  # times the 1-99% range: contacts and goal bonuses stay below it, sentinels do not
EXTREME_FLOOR = 1e4  # smaller values do not ruin a normalisation, however rare they are
SPARSE_FLOOR = 1e6  # for rewards and mostly constant dimensions, where a rare large value is the signal
EXTREME_MIN_STEPS = 200  # with fewer, the 99th percentile is the outlier itself
_QUANTILE_ROWS = 20_000
_FOLD = 64  # rows laid side by side, because NumPy reduces narrow rows slowly


class Range(NamedTuple):
    low: Array  # of the finite values in each dimension
    high: Array
    non_finite: Indices  # rows


def is_image(column: Column) -> bool:
    return column.is_numeric and len(column.row_shape) >= 2 and math.prod(column.row_shape) >= IMAGE_VALUES


def flat(rows: Array) -> Array:
    return rows.reshape(len(rows), math.prod(rows.shape[1:]))


@shared
def ranges(facts: Facts) -> dict[str, Range]:
    """Find the range of each numeric column, by name. Images of integers are left out: they hold nothing invalid."""
    return {
        name: _range(column)
        for name, column in facts.columns.items()
        if column.is_numeric and column.row_bytes and (column.dtype.kind == "f" or not is_image(column))
    }


@shared
def non_finite_rows(facts: Facts) -> dict[str, Indices]:
    """List the rows with NaN or infinity, by column. A next observation counts only if the following row is finite."""
    ds = facts.ds
    found = {name: span.non_finite for name, span in ranges(facts).items()}
    for name, column in _observation_leaves(ds.stored.next_observations):
        rows = _non_finite(column)
        found[f"next {name}"] = rows[facts.inner[rows] & ~np.isin(rows + 1, found.get(name, []))]
    for name, column in _observation_leaves(ds.final_observations):
        episodes = _non_finite(column)
        found[f"final {name}"] = facts.lasts[episodes[ds.has_final[episodes]]]
    return {name: rows for name, rows in found.items() if len(rows)}


@shared
def extreme_rows(facts: Facts) -> dict[str, Indices]:
    """List the rows with an extreme value, for each column that has any."""
    if facts.ds.n_steps < EXTREME_MIN_STEPS:
        return {}
    columns = facts.columns
    found = {
        name: _extreme(columns[name], span, SPARSE_FLOOR if name == "reward" else EXTREME_FLOOR)
        for name, span in ranges(facts).items()
    }
    return {name: rows for name, rows in found.items() if len(rows)}


@shared
def usable(facts: Facts) -> Mask:
    """Mark the rows that hold no non-finite or extreme value, and are not followed by a row that does."""
    bad = facts.mask(all_rows(non_finite_rows(facts))) | facts.mask(all_rows(extreme_rows(facts)))
    return ~(bad | np.append(bad[1:], False))


def all_rows(by_column: dict[str, Indices]) -> Indices:
    return np.unique(np.concatenate([np.zeros(0, np.int64), *by_column.values()]))


def rows_where(column: Column, test: Callable[[Array], Mask]) -> Indices:
    """List the rows in which any value passes the test, which sees a chunk at a time."""
    found = [np.zeros(0, np.int64)]
    for start, chunk in column.chunks():
        if (passed := test(chunk)).any():
            found.append(start + np.flatnonzero(flat(passed).any(axis=1)))
    return np.concatenate(found)


def _range(column: Column) -> Range:
    lows, highs, bad = np.full(math.prod(column.row_shape), np.inf), np.full(math.prod(column.row_shape), -np.inf), []
    for start, chunk in column.chunks():
        values = flat(chunk)
        low, high = _reduce(np.minimum, values), _reduce(np.maximum, values)
        if not (np.isfinite(low) & np.isfinite(high)).all():
            finite = np.isfinite(values)
            bad.append(start + np.flatnonzero(~finite.all(axis=1)))
            low, high = values.min(0, where=finite, initial=np.inf), values.max(0, where=finite, initial=-np.inf)
        lows, highs = np.minimum(lows, low), np.maximum(highs, high)
    return Range(lows, highs, np.concatenate([np.zeros(0, np.int64), *bad]))


def _reduce(function: np.ufunc, values: Array) -> Array:
    whole = len(values) // _FOLD * _FOLD
    if whole:
        folded = function.reduce(values[:whole].reshape(whole // _FOLD, -1)).reshape(_FOLD, -1)
        values = np.concatenate([folded, values[whole:]])
    return function.reduce(values)


def _non_finite(column: Column) -> Indices:
    return rows_where(column, lambda chunk: ~np.isfinite(chunk)) if column.dtype.kind == "f" else np.zeros(0, np.int64)


def _extreme(column: Column, span: Range, floor: float) -> Indices:
    dims = np.flatnonzero((span.high > floor) | (span.low < -floor))
    if not len(dims) or len(column) - len(span.non_finite) < EXTREME_MIN_STEPS:
        return np.zeros(0, np.int64)
    n_rows = min(_QUANTILE_ROWS, max(EXTREME_MIN_STEPS, CHUNK_BYTES // column.row_bytes))
    rows = stratified_sample(np.delete(np.arange(len(column)), span.non_finite), n_rows)
    low, median, high = np.quantile(flat(column[rows])[:, dims].astype(np.float64), [0.01, 0.5, 0.99], axis=0)
    floors = np.where(high > low, floor, SPARSE_FLOOR)
    reach = np.maximum(EXTREME_FACTOR * (high - low), floors)

    def far(chunk: Array) -> Mask:
        values = flat(chunk)[:, dims].astype(np.float64)
        return (abs(values - median) > reach) & (abs(values) > floors) & np.isfinite(values)

    return rows_where(column, far)


def _observation_leaves(columns: Nested[Column] | None) -> list[tuple[str, Column]]:
    return [] if columns is None else list(leaves(columns, "observation"))
