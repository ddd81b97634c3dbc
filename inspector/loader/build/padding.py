"""Find the cells that each value of the `padding` option removes. Every result is a mask of shape (timeline.n,)."""

from collections.abc import Sequence

import numpy as np

from inspector.core.column import CHUNK_BYTES, Column
from inspector.core.indices import Array, Indices, Mask, expand_runs
from inspector.loader.build.timeline import Timeline
from inspector.loader.layout import blank_rows, equal_rows, is_scalar


def after_end(timeline: Timeline, ended: Mask) -> Mask:
    """Mark what follows the first end flag of each stretch."""
    before: Array = np.cumsum(ended) - ended
    return before > np.repeat(before[timeline.bounds[:-1]], np.diff(timeline.bounds))


def empty(timeline: Timeline, columns: Sequence[Column]) -> Mask:
    """Mark the cells that are blank in every column."""
    marked = np.ones(timeline.n, bool)
    for column in columns:
        if marked.any():
            marked &= timeline.arranged(np.concatenate([blank_rows(rows) for _, rows in column.chunks()]))
    return marked


def repeated(timeline: Timeline, columns: Sequence[Column], before: Column | None) -> Mask:
    """Mark the cells at the end of each stretch that repeat the previous cell.

    With T + 1 observations, `before` holds each step's observation, and the last of `columns` the observation after it.
    The first cell in which the two are equal is then padding too.
    """
    stops, lengths = timeline.bounds[1:], np.diff(timeline.bounds)
    counts = _count_copies(timeline, columns if before is None else [*columns, before], stops - 1, lengths, -1) - 1
    if before is not None:
        last = timeline.cells(stops - 1)
        counts += equal_rows(before[last], columns[-1][last]) & (counts + 1 < lengths)
    return _mask_of_runs(timeline, stops - counts, counts)


def filler(timeline: Timeline, columns: Sequence[Column], front_columns: Sequence[Column]) -> Mask:
    """Mark the run of cells at the start or end of each stretch that hold one constant, such as 0 or NaN."""
    bounds, lengths = timeline.bounds, np.diff(timeline.bounds)
    behind = _count_filler(timeline, columns, bounds[1:] - 1, lengths, -1)
    in_front = _count_filler(timeline, front_columns, bounds[:-1], lengths, 1)
    # Episodes that all begin at the origin are not padded, and a state of one number may well start at 0.
    if np.ptp(in_front) and in_front.sum() > behind.sum() and not is_scalar(columns[-1]):
        return _mask_of_runs(timeline, bounds[:-1], in_front)
    if behind.any() or len(columns) < 3:
        return _mask_of_runs(timeline, bounds[1:] - behind, behind)
    # Padding may also be NaN in only the reward and the action, with any observation.
    ends = timeline.cells(bounds[1:] - 1)
    is_blank = np.all([blank_rows(column[ends]) for column in columns[:2]], axis=0)
    counts = _count_copies(timeline, columns[:2], bounds[1:] - 1, lengths * is_blank, -1)
    return _mask_of_runs(timeline, bounds[1:] - counts, counts * (not is_blank.all()))


def _mask_of_runs(timeline: Timeline, starts: Indices, counts: Indices) -> Mask:
    marked = np.zeros(timeline.n, bool)
    marked[expand_runs(starts, counts)] = True
    return marked


def _count_filler(
    timeline: Timeline, columns: Sequence[Column], edges: Indices, lengths: Indices, direction: int
) -> Indices:
    """Count the filler cells inwards from each edge (`direction` is 1 or -1). Only the commonest filler counts."""
    values, active = np.zeros((len(edges), len(columns))), np.arange(len(edges))
    for number, column in enumerate(columns):
        uniform = np.zeros(len(edges), bool)
        for part in np.array_split(active, 1 + len(active) * column.row_bytes // CHUNK_BYTES) if len(active) else ():
            rows: Array = column[timeline.cells(edges[part])]
            rows = rows.reshape(len(part), column.row_bytes // column.dtype.itemsize)
            uniform[part], values[part, number] = equal_rows(rows, rows[:, :1]), rows[:, 0]
        active = np.flatnonzero(uniform)
    counts = np.zeros(len(edges), np.int64)
    if len(active):
        kinds = np.unique(np.nan_to_num(values[active], nan=np.inf), axis=0, return_inverse=True)[1].ravel()
        own = _count_copies(timeline, columns, edges[active], lengths[active], direction)
        # Weight by squared run length, because many episodes may share a single edge value by chance.
        counts[active] = own * (kinds == np.bincount(kinds, own**2).argmax())
    return counts


def _count_copies(
    timeline: Timeline, columns: Sequence[Column], edges: Indices, lengths: Indices, direction: int
) -> Indices:
    """Count the cells inwards from each edge that equal the edge cell, reading in blocks of growing size."""
    counts, size = np.minimum(lengths, 1), 1
    row_bytes = max(1, sum(column.row_bytes for column in columns))
    active = np.flatnonzero(counts < lengths)
    while len(active):
        part = active[: max(1, CHUNK_BYTES // (row_bytes * size))]
        depths = counts[part, None] + np.arange(size)
        same = depths < lengths[part, None]
        cells = timeline.cells(edges[part, None] + direction * np.where(same, depths, 0))
        for column in columns:
            at, depth = np.nonzero(same)
            same[at, depth] = equal_rows(column[cells[at, depth]], column[timeline.cells(edges[part[at]])])
        counts[part] += np.logical_and.accumulate(same, axis=1).sum(axis=1)
        active = np.concatenate([active[len(part) :], part[same.all(axis=1)]])
        size = min(2 * size, 64)
    return counts
