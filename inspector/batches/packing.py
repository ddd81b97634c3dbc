"""Runs of steps, cut from episodes and packed several to a row, as transformers and TRL pack sequences."""

from bisect import bisect_left, insort
from collections import defaultdict, deque
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from inspector.batches.cell_map import Cells
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.errors import OptionError
from inspector.core.indices import Array, Indices, expand_runs, offsets_of, run_of
from inspector.core.views import read_runs


class Pieces(NamedTuple):
    """Piece i is `counts[i]` steps of an episode, from its step `firsts[i]`."""

    episodes: Indices
    firsts: Indices
    counts: Indices

    def take(self, chosen: Indices) -> "Pieces":
        return Pieces(*(part[chosen] for part in self))

    def split(self, length: int) -> "Pieces":
        n_parts = -(-self.counts // length)
        whole = self.take(np.arange(len(n_parts)).repeat(n_parts))
        skips = expand_runs(np.zeros_like(n_parts), n_parts) * length
        return Pieces(whole.episodes, whole.firsts + skips, np.minimum(whole.counts - skips, length))


def pieces_of(ds: Dataset, step_range: tuple[int, int] | None) -> Pieces:
    """Cut these steps of the dataset, by default all, at the starts of episodes. The range wraps at the data's end."""
    if step_range is None:
        return Pieces(np.arange(ds.n_episodes), np.zeros(ds.n_episodes, np.int64), ds.lengths)
    start, stop = map(int, step_range)
    if start >= ds.n_steps or stop - start > ds.n_steps:
        raise OptionError(f"`step_range` must start within the {ds.n_steps:,} steps, and take each at most once.")
    starts = np.concatenate([ds.offsets[:-1], ds.offsets[:-1] + ds.n_steps])
    cuts = np.concatenate([[start], starts[(starts > start) & (starts < stop)], [stop]])
    episodes = run_of(ds.offsets, cuts[:-1] % ds.n_steps)
    return Pieces(episodes, cuts[:-1] % ds.n_steps - ds.offsets[episodes], np.diff(cuts))


def best_fit(counts: Indices, width: int) -> tuple[Indices, Indices]:
    """Pack pieces into rows by best-fit decreasing: longest first, each into the fullest row that has room.

    Returns the pieces in the order of the rows, and how many of them each row holds.
    """
    order, homes, n_rows = np.argsort(-counts, kind="stable"), [], 0
    rooms: list[int] = []  # the distinct free spaces, sorted; `waiting` lists the rows with each
    waiting: dict[int, deque[int]] = defaultdict(deque)
    for count in counts[order].tolist():
        if (i := bisect_left(rooms, count)) == len(rooms):
            room, row, n_rows = width, n_rows, n_rows + 1
        else:
            room, row = rooms[i], waiting[rooms[i]].popleft()
            if not waiting[room]:
                del rooms[i]
        homes.append(row)
        if not waiting[room - count]:
            insort(rooms, room - count)
        waiting[room - count].append(row)
    rows = np.array(homes, np.int64)
    return order[np.argsort(rows, kind="stable")], np.bincount(rows)


class PackedCells(Cells):
    """Rows of pieces, `per_row` in each, and then padding. A segment is a piece, or a row's padding."""

    def __init__(self, ds: Dataset, pieces: Pieces, per_row: Indices, width: int) -> None:
        self.pieces, self._starts = pieces, ds.offsets[pieces.episodes] + pieces.firsts
        self._offsets, firsts = offsets_of(pieces.counts), offsets_of(per_row)
        self.counts = np.diff(self._offsets[firsts])
        self.real, short = np.arange(width) < self.counts[:, None], self.counts < width
        self.segment_lengths = np.insert(pieces.counts, firsts[1:][short], width - self.counts[short])

    @cached_property
    def episodes(self) -> Indices:  # type: ignore[override]
        return self._spread(self.pieces.episodes.repeat(self.pieces.counts))

    @cached_property
    def steps(self) -> Indices:  # type: ignore[override]
        return self._spread(expand_runs(self.pieces.firsts, self.pieces.counts))

    @np.errstate(over="ignore")
    def gather(self, column: Column, fill: Any = 0, dtype: Any = None) -> Array:
        return self._spread(np.asarray(read_runs(column, self._starts, self.pieces.counts), dtype), fill)

    def _spread(self, values: Array, fill: Any = 0) -> Array:
        if len(values) == self.real.size:
            return values.reshape(*self.shape, *values.shape[1:])
        out = np.full((*self.shape, *values.shape[1:]), fill, values.dtype)
        out[self.real] = values
        return out
