"""Exact quantiles near the ends of each dimension's range, from one pass that keeps only the two tails."""

import math

import numpy as np

from inspector.analysis.dimensions import Dimensions
from inspector.core.indices import Array


def tail_quantiles(dims: Dimensions, n_finite: Array, share: float) -> tuple[Array, Array]:
    """Compute the quantiles `share` and `1 - share` of the finite values, as `np.quantile` does.

    Args:
        dims: The dimensions to read.
        n_finite: How many finite values each has. Shape (D,).
        share: A small share, such as 0.01. Memory grows with it.

    Returns:
        The low and the high quantiles, NaN where no value is finite. Each has shape (D,).
    """
    if not n_finite.any():
        return np.full(len(dims), np.nan), np.full(len(dims), np.nan)
    last = np.maximum(n_finite - 1, 0)
    position = last * share
    below = np.floor(position).astype(np.int64)
    ranks = np.stack([below, np.minimum(below + 1, last)], axis=1)  # (D, 2), counted from either end
    if dims.byte_counts is not None:
        lowest = _ranked_bytes(dims.byte_counts, ranks)
        highest = 255 - _ranked_bytes(dims.byte_counts[:, ::-1], ranks)
    else:
        lowest, highest = _ranked_values(dims, ranks)
    weight = position - below
    low, high = (np.where(a == b, a, a * (1 - weight) + b * weight) for a, b in (lowest.T, highest.T))
    return low, high


def _ranked_bytes(counts: Array, ranks: Array) -> Array:
    pairs = zip(counts.cumsum(axis=1), ranks, strict=True)
    return np.array([totals.searchsorted(own, "right") for totals, own in pairs], np.float64)


def _ranked_values(dims: Dimensions, ranks: Array) -> tuple[Array, Array]:
    """Find the values of these ranks from the lowest up, and from the highest down."""
    size = int(ranks.max()) + 1
    tails: dict[int, list[Array]] = {1: [], -1: []}  # by sign: the highest values are the lowest of the negated ones
    for chunk in dims.chunks():
        values = np.array(chunk, np.float64, order="C")
        values[~np.isfinite(values)] = math.nan  # which sorts last
        for sign, pieces in tails.items():
            pieces.append(sign * values)
            if sum(piece.shape[1] for piece in pieces) > 2 * size:
                pieces[:] = [np.partition(np.hstack(pieces), size - 1, axis=1)[:, :size].copy()]
    low, high = (sign * np.take_along_axis(np.sort(np.hstack(tails[sign])), ranks, axis=1) for sign in tails)
    return low, high
