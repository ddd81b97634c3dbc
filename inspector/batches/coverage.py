"""What a kind of batch costs in padding, and which steps a model is trained on. All from episode lengths alone."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from inspector.batches.anchors import Anchors
from inspector.batches.padding import padded_length
from inspector.core.indices import Array, Indices, expand_runs


def padded_shares(anchors: Anchors, contexts: Iterable[int]) -> Array:
    """Compute, for each context length, the share of padding in the longest field of all sampled windows."""
    few, _, weights = _distinct(anchors)
    shares = []
    for context in contexts:
        other = Anchors(few.lengths, few.stops, replace(few.options, context=context), list(few.spans))
        (episodes, origins, low, high), offsets = _all_windows(other), np.asarray(other.main.offsets)
        n_real = offsets.searchsorted(high - origins) - offsets.searchsorted(low - origins)
        shares.append(1 - np.average(n_real, weights=weights[episodes]) / len(offsets) if len(episodes) else np.nan)
    return np.array(shares)


def times_trained(anchors: Anchors, episode: int, burn_in: int = 0) -> Indices:
    """Count, for each step of the episode, the sampled windows that hold it after their first `burn_in` cells."""
    few, stand_ins, _ = _distinct(anchors)
    return _times(few, burn_in)[few.slots[stand_ins[episode]] :][
        : few.lengths[stand_ins[episode]] - few.options.final_observation
    ]


def steps_never_trained(anchors: Anchors, burn_in: int = 0) -> Indices:
    """Count, for each episode, the steps that no sampled window holds after its first `burn_in` cells."""
    few, stand_ins, _ = _distinct(anchors)
    never = _times(few, burn_in) == 0
    never[few.slots[1:] - 1] &= not few.options.final_observation  # the final observation is not a step
    return np.add.reduceat(never, few.slots[:-1], dtype=np.int64)[stand_ins]


def padding_waste(lengths: Indices, boundaries: Iterable[int], batch_size: int, *, by_length: bool) -> Array:
    """Compute, for each boundary, the share of an epoch's cells that are padding, with each batch padded alone.

    Batches hold episodes of similar length, or else one fixed shuffle of them.
    """
    ordered = np.sort(lengths) if by_length else np.random.default_rng(0).permutation(lengths)
    firsts = np.arange(0, len(ordered), batch_size)
    longest, sizes = np.maximum.reduceat(ordered, firsts), np.diff(firsts, append=len(ordered))
    return np.array([1 - lengths.sum() / (padded_length(longest, boundary) @ sizes) for boundary in boundaries])


def _distinct(anchors: Anchors) -> tuple[Anchors, Indices, Indices]:
    """Deduplicate episodes by length and stop. Return their anchors, each episode's index in them, and the counts."""
    if anchors.main.edge in ("cross", "slide"):  # an episode's windows depend on its neighbours
        return anchors, np.arange(len(anchors.lengths)), np.ones(len(anchors.lengths), np.int64)
    shapes = anchors.lengths * (anchors.lengths.max(initial=0) + 1) + anchors.stops
    _, kept, stand_ins, weights = np.unique(shapes, return_index=True, return_inverse=True, return_counts=True)
    return Anchors(anchors.lengths[kept], anchors.stops[kept], anchors.options, list(anchors.spans)), stand_ins, weights


def _all_windows(anchors: Anchors) -> tuple[Indices, Indices, Indices, Indices]:
    episodes = np.arange(len(anchors.counts)).repeat(anchors.counts)
    steps = anchors.firsts[episodes] + expand_runs(np.zeros_like(anchors.counts), anchors.counts) * anchors.stride
    return episodes, *anchors.bounds(anchors.main.edge, episodes, steps)


def _times(anchors: Anchors, burn_in: int) -> Indices:
    """Count the windows that hold each slot."""
    (_, origins, low, high), offsets = _all_windows(anchors), np.asarray(anchors.main.offsets[burn_in:])
    changes = np.zeros(anchors.slots[-1] + 1, np.int64)
    for run in np.split(offsets, np.flatnonzero(np.diff(offsets) > 1) + 1) if len(offsets) else ():
        changes += np.bincount((origins + run[0]).clip(low, high), minlength=len(changes))
        changes -= np.bincount((origins + run[-1] + 1).clip(low, high), minlength=len(changes))
    return changes[:-1].cumsum()
