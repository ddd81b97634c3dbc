"""Statistics and histograms of each dimension. Fields are read in chunks; NaN and infinity are counted and left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inspector.analysis.dimensions import Dimensions
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.core.progress import track

BINS = 40
_MAX_WHOLE_BINS = 256  # whole numbers get a bin each up to here, which covers bytes and most discrete spaces
_AT_BOUND = 1e-3  # of the range: a tanh policy comes this close to a bound without reaching it


class Moments(NamedTuple):
    """Statistics of each dimension's finite values, each of shape (D,). They are NaN if no value is finite."""

    n_finite: Array
    n_non_finite: Array
    minimum: Array
    maximum: Array
    mean: Array
    std: Array  # of the population, like np.std
    whole: Array  # only whole numbers occur

    def edges(self, dimension: int, bins: int = BINS) -> Array:
        return bin_edges(self.minimum[dimension], self.maximum[dimension], self.whole[dimension], bins)


@dataclass(frozen=True, eq=False)
class Profile:
    """The moments and the histogram of each dimension."""

    labels: tuple[str, ...]
    moments: Moments
    edges: list[Array]  # per dimension, one more than its counts
    counts: list[Array]


@dataclass(frozen=True, eq=False)
class Saturation:
    """How often each action dimension is at its lower and its upper bound."""

    low: Array  # (D,), like all but `declared`
    high: Array
    at_low: Array  # the share of finite values at or past the bound
    at_high: Array
    declared: bool  # or else the bounds are the extremes that occur


def profile(dims: Dimensions) -> Profile:
    found = moments(dims)
    edges = [found.edges(d) for d in range(len(dims))]
    return Profile(dims.labels, found, edges, histograms(dims, edges))


def moments(dims: Dimensions) -> Moments:
    if dims.byte_counts is not None:
        return _byte_moments(dims.byte_counts)
    parts = [_chunk_moments(chunk) for chunk in dims.chunks()] or [_chunk_moments(np.zeros((len(dims), 0)))]
    return _merged(Moments(*map(np.stack, zip(*parts, strict=True))))


def histograms(dims: Dimensions, edges: Sequence[Array]) -> list[Array]:
    """Compute `np.histogram` counts for each dimension, with that dimension's own edges."""
    if dims.byte_counts is not None:
        return [np.histogram(np.arange(256), e, weights=n)[0] for e, n in zip(edges, dims.byte_counts, strict=True)]
    counts = [np.zeros(len(e) - 1, np.int64) for e in edges]
    for chunk in dims.chunks():
        ordered = np.array(chunk, np.float64, order="C")
        ordered.sort(axis=1)  # NaN goes last, past every edge
        for values, e, total in zip(ordered, edges, counts, strict=True):
            below = values.searchsorted(e)
            below[-1] = values.searchsorted(e[-1], "right")
            total += np.diff(below)
    return counts


def bin_edges(low: float, high: float, whole: bool, bins: int = BINS) -> Array:
    """Make equal bins from low to high, or one around each whole number. NaN bounds give one empty bin."""
    if np.isnan(low):
        return np.array([-0.5, 0.5])
    if low == high or (whole and high < low + _MAX_WHOLE_BINS):
        return low - 0.5 + np.arange(round(high - low) + 2)
    return np.linspace(low / 2, high / 2, bins + 1) * 2  # high - low itself may overflow


def saturation(ds: Dataset, dims: Dimensions, found: Moments) -> Saturation:
    """Measure how much of an action field sits at its bounds."""
    declared = _declared_bounds(ds, dims, found)
    low, high = declared or (found.minimum, found.maximum)
    margin = high * _AT_BOUND - low * _AT_BOUND
    counts = np.zeros((2, len(dims)))
    for chunk in dims.chunks():
        finite = np.isfinite(chunk)
        counts[0] += (finite & (chunk <= (low + margin)[:, None])).sum(axis=1)
        counts[1] += (finite & (chunk >= (high - margin)[:, None])).sum(axis=1)
    counts[:, ~(low < high)] = np.nan  # a constant has no bounds to sit at
    at_low, at_high = counts / np.maximum(found.n_finite, 1)
    return Saturation(low, high, at_low, at_high, declared is not None)


def action_counts(ds: Dataset, found: Profile) -> tuple[Array, Array] | None:
    """Count each discrete action, including declared actions that never occur. Return None for other actions."""
    low, high, space = found.moments.minimum[0], found.moments.maximum[0], ds.metadata.action_space
    if len(found.labels) > 1 or not found.moments.whole[0] or not high < low + _MAX_WHOLE_BINS:
        return None
    first, last = low, high
    if space is not None and space.discrete and np.max(space.high) - np.min(space.low) < _MAX_WHOLE_BINS:
        first, last = min(low, np.min(space.low)), max(high, np.max(space.high))
    if last - first >= 2 * _MAX_WHOLE_BINS:  # the actions are nowhere near the declared ones
        first, last = low, high
    counts = np.pad(found.counts[0], (int(low - first), int(last - high)))
    return first + np.arange(len(counts)), counts


def coverage(x: Dimensions, y: Dimensions, x_edges: Array, y_edges: Array) -> Array:
    """Count the steps in each cell of an even grid over two single, unpooled dimensions, like `np.histogram2d`."""
    counts = np.zeros((len(x_edges) - 1, len(y_edges) - 1), np.int64)
    size = min(x.chunk_rows, y.chunk_rows)
    for start in track(range(0, len(x.column), size), "Mapping coverage"):
        xs, ys = (dims.read(start, start + size)[0].astype(np.float64) for dims in (x, y))
        inside = (xs >= x_edges[0]) & (xs <= x_edges[-1]) & (ys >= y_edges[0]) & (ys <= y_edges[-1])
        cells = _even_bins(xs[inside], x_edges) * counts.shape[1] + _even_bins(ys[inside], y_edges)
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    return counts


def _even_bins(values: Array, edges: Array) -> Array:
    """Find each value's bin by arithmetic, and correct rounding errors near an edge with a slower search."""
    last = len(edges) - 2
    with np.errstate(all="ignore"):
        bins = ((values - edges[0]) * ((last + 1) / (edges[-1] - edges[0]))).astype(np.int64).clip(0, last)
    wrong = np.flatnonzero((values < edges[bins]) | (values >= edges[1:][bins]))
    bins[wrong] = np.minimum(edges.searchsorted(values[wrong], "right") - 1, last)
    return bins


def _declared_bounds(ds: Dataset, dims: Dimensions, found: Moments) -> tuple[Array, Array] | None:
    """Return the finite action bounds that the source declares, or [-1, 1] for scaled actions, or None."""
    space = ds.metadata.action_space
    if ds.metadata.actions_may_be_scaled and not ((found.minimum < -1) | (found.maximum > 1)).any():
        return np.full(len(dims), -1.0), np.full(len(dims), 1.0)
    if space is None or dims.name != "action" or {np.size(space.low), np.size(space.high)} - {1, len(dims)}:
        return None
    low, high = (np.broadcast_to(np.ravel(bound), len(dims)).astype(np.float64) for bound in (space.low, space.high))
    return (low, high) if np.isfinite([low, high]).all() else None


def _chunk_moments(chunk: Array) -> Moments:
    values = np.array(chunk, np.float64, order="C")
    bad = ~np.isfinite(values)
    n_bad = np.count_nonzero(bad, axis=1) if bad.any() else np.zeros(len(values), np.int64)
    n = values.shape[1] - n_bad
    values[bad] = np.nan
    low, high = np.fmin.reduce(values, axis=1, initial=np.nan), np.fmax.reduce(values, axis=1, initial=np.nan)
    values[bad] = 0
    whole = (values == np.floor(values)).all(axis=1)
    # Dividing by a power of two is exact, and keeps the squares of huge values finite.
    scale = np.ldexp(1.0, np.frexp(np.nan_to_num(np.maximum(-low, high)))[1] - 1)
    values /= scale[:, None]
    mean = values.sum(axis=1) / np.maximum(n, 1)
    values -= mean[:, None]
    values[bad] = 0
    std = np.sqrt(np.einsum("dm,dm->d", values, values) / np.maximum(n, 1))
    return Moments(n, n_bad, low, high, mean * scale, std * scale, whole)


def _byte_moments(counts: Array) -> Moments:
    """Compute moments from the counts of the 256 byte values, by merging 256 constant parts."""
    n = counts.T
    values, zeros = np.arange(256.0)[:, None] * (n > 0), np.zeros_like(n)
    present = np.where(n > 0, values, np.nan)
    return _merged(Moments(n, zeros, present, present, values, zeros, zeros == 0))


def _merged(parts: Moments) -> Moments:
    """Merge the moments of P parts, each (P, D): the variance is that within the parts plus that between them."""
    n = parts.n_finite.sum(axis=0)
    weights = parts.n_finite / np.maximum(n, 1)
    low, high = np.fmin.reduce(parts.minimum), np.fmax.reduce(parts.maximum)
    mean = np.clip((weights * parts.mean).sum(axis=0), low, high)
    std = 2 * np.hypot.reduce(np.sqrt(weights) * np.hypot(parts.std / 2, parts.mean / 2 - mean / 2))
    std[low == high] = 0
    return Moments(n, parts.n_non_finite.sum(axis=0), low, high, mean, std, np.logical_and.reduce(parts.whole))
