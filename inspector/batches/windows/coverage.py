"""What a context length costs in padding, and which steps a model gets to see. All from episode lengths alone."""

from collections.abc import Iterable

import numpy as np

from inspector.batches.windows.rows import Windows
from inspector.core.indices import Array, Indices


def padded_shares(windows: Windows, contexts: Iterable[int]) -> Array:
    """For each context length, the share of the cells of all sampled windows that are padding."""
    longest = int(windows.ds.lengths.max(initial=0))
    # A window holds min(n, context) steps, where n counts the steps from its anchor to the episode's start or end.
    fewest = 0 if windows.options.anchor == "last" else windows.ds.lengths - windows.counts
    edges = [np.broadcast_to(fewest, windows.counts.shape), fewest + windows.counts]
    opened, closed = (np.bincount(edge, minlength=longest + 1) for edge in edges)
    with_n, n = np.cumsum(opened - closed), np.arange(1, longest + 2)
    return np.array([1 - with_n @ np.minimum(n, k) / (k * len(windows)) if len(windows) else np.nan for k in contexts])


def times_sampled(windows: Windows, episode: int) -> Indices:
    """For each step of the episode, how many of the sampled windows hold it."""
    steps, n_anchors = np.arange(windows.ds.lengths[episode]), windows.counts[episode]
    earliest = steps if windows.options.anchor == "last" else steps - windows.context + 1
    return np.maximum(np.minimum(earliest + windows.context, n_anchors) - np.maximum(earliest, 0), 0)


def steps_never_sampled(windows: Windows) -> Indices:
    """For each episode, how many of its steps, which are its last ones, no sampled window holds."""
    lengths, counts = windows.ds.lengths, windows.counts
    reach = counts if windows.options.anchor == "last" else np.minimum(counts + windows.context - 1, lengths)
    return lengths - np.where(counts > 0, reach, 0)
