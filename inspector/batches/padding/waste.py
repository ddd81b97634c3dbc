"""What a boundary costs in padding, from episode lengths alone."""

from collections.abc import Iterable

import numpy as np

from inspector.batches.padding.rows import padded_length
from inspector.core.indices import Array, Indices


def padding_waste(lengths: Indices, boundaries: Iterable[int], batch_size: int, *, by_length: bool) -> Array:
    """For each boundary, the share of an epoch's cells that are padding, with each batch padded on its own.

    Batches hold episodes of similar length, or else one fixed shuffle of them.
    """
    ordered = np.sort(lengths) if by_length else np.random.default_rng(0).permutation(lengths)
    firsts = np.arange(0, len(ordered), batch_size)
    longest, sizes = np.maximum.reduceat(ordered, firsts), np.diff(firsts, append=len(ordered))
    return np.array([1 - lengths.sum() / (padded_length(longest, boundary) @ sizes) for boundary in boundaries])
