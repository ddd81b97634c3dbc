"""Restore the order of rows that were interleaved or shuffled."""

import numpy as np

from inspector.analysis.fingerprints import Hashes, combine
from inspector.checks import edits
from inspector.checks.facts import Facts, stratified_sample
from inspector.checks.features import SAMPLE_ROWS
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.episode_bounds import Cuts
from inspector.core.indices import Array, Indices, Mask, run_of

MAX_STRIDE = 256  # parallel environments
RESTORED = 0.9  # share of links that an order must restore; the rest are resets without a flag
RESTORED_SHUFFLE = 0.99  # a shuffle must be nearly whole, or the pieces would pass for episodes
NONE = -1


def linking_stride(facts: Facts, broken: Indices) -> int | None:
    """Find the smallest k for which row t + k continues row t, in all rows and in those whose link is broken."""
    n_steps = facts.ds.n_steps
    samples = [stratified_sample(rows, SAMPLE_ROWS) for rows in (broken, np.flatnonzero(facts.inner))]

    def links(rows: Indices, stride: int) -> bool:
        rows = rows[rows + stride < n_steps]
        return bool(len(rows) and np.mean(facts.next_hashes[rows] == facts.obs_hashes[rows + stride]) >= RESTORED)

    strides = range(2, min(MAX_STRIDE, n_steps // 2) + 1)
    return next((stride for stride in strides if all(links(rows, stride) for rows in samples)), None)


def pull_apart(facts: Facts, stride: int) -> Dataset:
    """Reorder the rows of `stride` interleaved environments, one environment after another."""
    streams = np.arange(facts.ds.n_steps) % stride
    rows = np.argsort(streams, kind="stable")
    return reorder(facts, rows, np.append(np.diff(streams[rows]) != 0, True))


def follow_links(facts: Facts) -> tuple[Indices, Mask] | None:
    """Order the rows by their links, and mark the last row of each chain. Give None if that order is not certain."""
    n_steps = facts.ds.n_steps
    sources = np.flatnonzero(_end_codes(facts) == End.OPEN.code)
    # Where an observation recurs, its nth arrival belongs to its nth departure, as long as time runs forward.
    wanted, held = _numbered(facts.next_hashes[sources]), _numbered(facts.obs_hashes)
    _, found, targets = np.intersect1d(wanted, held, assume_unique=True, return_indices=True)
    shuffled = bool((targets <= sources[found]).any())
    if len(found) < (RESTORED_SHUFFLE if shuffled else RESTORED) * len(sources):
        return None
    if shuffled and (facts.occurrences(facts.obs_hashes[targets]) > 1).any():
        return None
    previous = np.full(n_steps, NONE)
    previous[targets] = sources[found]
    heads, depths = _chains(previous)
    if (previous[heads] != NONE).any():  # a cycle
        return None
    rows = np.lexsort((depths, heads))
    return rows, np.append(np.diff(heads[rows]) != 0, True)


def reorder(facts: Facts, rows: Indices, stops: Mask) -> Dataset:
    """Put the rows in this order. Episodes end where a row ended one before, and are open where their stream stops."""
    codes = _end_codes(facts)[rows]
    lasts = np.flatnonzero(stops | (codes != End.OPEN.code))
    offsets = np.append(0, lasts + 1)
    begins_stream = np.append(True, stops[lasts[:-1]])
    has_start = ~begins_stream | facts.ds.has_start[run_of(facts.ds.offsets, rows[offsets[:-1]])]
    return edits.rearrange(facts.ds, rows, Cuts(offsets, codes[lasts], has_start))


def _end_codes(facts: Facts) -> Array:
    """Give each row the end that it states, or open. The last row of a source without flags states none."""
    ds = facts.ds
    codes = np.full(ds.n_steps, End.OPEN.code, np.uint8)
    codes[facts.lasts] = ds.end_codes
    if ds.ended(End.UNKNOWN)[-1] and ds.stored.done is None:
        codes[-1] = End.OPEN.code
    return codes


def _numbered(hashes: Hashes) -> Hashes:
    """Combine each hash with the number of equal hashes before it, which makes all distinct."""
    order = np.argsort(hashes, kind="stable")
    ranks = np.empty(len(hashes), np.uint64)
    ranks[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    return combine(hashes, ranks)


def _chains(previous: Indices) -> tuple[Indices, Indices]:
    """Find each row's first ancestor and its distance from there, by doubling the stride of every pointer."""
    heads = np.where(previous == NONE, np.arange(len(previous)), previous)
    depths = (previous != NONE).astype(np.int64)
    for _ in range(len(previous).bit_length()):
        if not (further := depths[heads]).any():
            break
        depths += further
        heads = heads[heads]
    return heads, depths
