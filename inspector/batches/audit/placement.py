"""Where the rows of a batch lie in the dataset.

A row is cut into segments, each a run of steps. Where states recur, a segment has several alternative places. Each
field that is checked rules some of them out, and a row is right if any is left that explains it.
"""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from inspector.batches.audit.search import Search
from inspector.batches.audit.values import between
from inspector.core.indices import Array, Indices, Mask, expand_runs

_CANDIDATES, _ENTRIES = 1_000_000, 500_000  # the most places that are tried, and cells of places that are kept
_LEAST_PLACES = 8  # for each segment, however many there are
LONGEST_RUN = 1024  # a longer row is located in parts, all at once
_STRIDES = (1, 2, 3, 4, 5, -1)
_RUNS = 64


class Frame(NamedTuple):
    """The slot that each alternative location assigns to each cell of a key. A slot may lie outside its episode."""

    cells: Indices
    slots: Indices
    episodes: Indices
    alternatives: Indices

    def moved(self, steps: Any) -> "Frame":
        return self._replace(slots=self.slots + steps)

    def only(self, kept: Any) -> "Frame":
        return Frame(*(part[kept] for part in self))

    def extreme(self, which: np.ufunc) -> Indices:
        """Return, for each entry, the lowest or the highest slot of its alternative."""
        slots = np.zeros(self.alternatives.max(initial=0) + 1, np.int64)
        slots[self.alternatives] = self.slots
        which.at(slots, self.alternatives, self.slots)
        return slots[self.alternatives]


class Placement:
    def __init__(self, search: Search, stride: int, shown: Mask | None, breaks: Mask, widest: int) -> None:
        """Locate the cells. `shown` is true where the batch's mask, if any, says real, and `breaks` where a mark says
        that a new episode starts. Both only break ties between equal matches. `widest` is the most cells that
        any key has in a row."""
        self.search, self.timeline, self.stride = search, search.source.timeline, stride
        values, self.width = search.values, search.values.shape[1]
        self.hidden, finite = (
            np.zeros(values.shape, bool) if shown is None else ~shown,
            values.finite.reshape(values.shape),
        )
        self.padlike = search.padlike | self.hidden & ~finite
        definite = ~self.padlike & finite
        self.solid = (~self.padlike | between(definite)).ravel()  # the cells that cannot be padding at a row's end
        self.wanted = self.solid | (shown is not None and shown.ravel())
        self._open = self.solid | (~self.hidden & finite).ravel()
        self._starts = np.append(breaks | (np.arange(self.width) % LONGEST_RUN == 0), True)  # of pieces
        self._least_cells = max(1, min(widest, self.timeline.lengths.mean()) / 4)  # assumed per alternative
        self._found: list[tuple[Frame, Indices, Array, Mask]] = []
        self._n_segments = self._n_alternatives = 0
        self._locate(definite.ravel())
        empty = np.zeros(0, np.int64)
        frames, segments, costs, cut = zip(
            *self._found or [(Frame(*[empty] * 4), empty, empty, empty > 0)], strict=True
        )
        self.frame = Frame(*map(np.concatenate, zip(*frames, strict=True)))
        self.segments, self.costs = np.concatenate(segments), np.concatenate(costs)  # of each alternative
        self.cut_short = np.concatenate(cut)  # per segment: whether some matches were dropped at the limit
        self.alive = np.ones(len(self.segments), bool)
        self._firsts = np.flatnonzero(np.diff(self.segments, prepend=-1))
        self.was_sure = self.counts() == 1  # per segment: whether the anchor key alone matched uniquely
        self.is_sure = bool(2 * self.was_sure.sum() > len(self.was_sure))

    def copy(self) -> "Placement":
        other = copy(self)
        other.alive, other.costs = self.alive.copy(), self.costs.copy()
        return other

    def counts(self) -> Indices:
        """Count the alternatives that each segment has left."""
        return np.bincount(self.segments, self.alive, self._n_segments).astype(np.int64) + self.cut_short

    def edge(self, *, last: bool, with_final: bool = True) -> Frame:
        """Return the first or the last cell of each alternative, for the segment at that end of each row."""
        frame = self.frame.only(self.alive[self.frame.alternatives])
        order = -frame.cells if last else frame.cells
        if not with_final:
            order = order + len(self.wanted) * (self.timeline.left(frame.slots) == 0)
        ranked = np.lexsort((order, frame.alternatives))
        ranked = ranked[np.diff(frame.alternatives[ranked], prepend=-1) > 0]
        frame, inwards = frame.only(ranked), np.argsort(-order[ranked])
        rows, segments, outermost = (
            frame.cells // self.width,
            self.segments[frame.alternatives],
            np.zeros(len(self.padlike)),
        )
        outermost[rows[inwards]] = segments[inwards]
        return frame.only(outermost[rows] == segments)

    def aligned(self, width: int) -> Frame:
        """Build the frame of a key that shares the anchor's time axis, and may have one cell more or less."""
        frame = self.frame.only(self.alive[self.frame.alternatives] & (self.frame.cells % self.width < width))
        return frame._replace(cells=frame.cells // self.width * width + frame.cells % self.width)

    def line(self, origins: Frame, width: int, stride: int) -> Frame:
        """Build the frame of a key with `width` cells from each origin, cut at the episode's bounds."""
        low, high = self.timeline.starts[origins.episodes], self.timeline.starts[origins.episodes + 1] - 1
        first = np.maximum(-((origins.slots - low) // abs(stride)), 0)
        counts = (np.minimum(-((origins.slots - high) // abs(stride)), width) - first).clip(0)
        line, positions = origins.only(np.arange(len(counts)).repeat(counts)), expand_runs(first, counts)
        return line._replace(cells=line.cells // self.width * width + positions).moved(positions * abs(stride))

    def whole_rows(self) -> Mask:
        """Mark the segments that hold all of their row."""
        frame, due = self.frame, self.solid.reshape(-1, self.width).sum(axis=1)
        held = np.bincount(frame.alternatives, self.solid[frame.cells])[frame.alternatives]
        is_whole = (held == due[frame.cells // self.width]) & (held > 0)
        return np.bincount(self.segments[frame.alternatives], is_whole, self._n_segments) > 0

    def faults(self, frame: Frame, bad: Any) -> tuple[Array, Array]:
        """Count the bad cells of each alternative, and the minimum over each segment's alternatives."""
        counts = np.where(self.alive, np.bincount(frame.alternatives, bad, len(self.alive)), np.inf)
        return counts, np.minimum.reduceat(counts, self._firsts)

    def narrow(self, frame: Frame, bad: Mask) -> None:
        counts, fewest = self.faults(frame, bad)
        self.alive &= counts == fewest[self.segments]

    def best(self) -> Mask:
        """Choose each segment's likeliest alternative."""
        ranked = np.lexsort((self.costs, ~self.alive, self.segments))
        return np.isin(np.arange(len(self.alive)), ranked[self._firsts])

    def _locate(self, todo: Mask) -> None:
        pieces, x = self._starts[:-1].cumsum() - 1, self.search.values.x
        seeds, groups = self._seeds_of_doubtful_pieces(todo, pieces)
        lows, highs = self.search.ranges(np.arange(len(x)))
        todo = todo & (highs > lows)
        while len(seeds) or todo.any():
            # One seed, the rarest cell, in each run of cells that no segment holds yet.
            runs, cells = (self._starts[:-1] | ~np.roll(self._open, 1)).cumsum(), np.flatnonzero(todo)
            ranked = cells[np.lexsort(((highs - lows)[cells], runs[cells]))]
            rarest = ranked[np.diff(runs[ranked], prepend=-1) > 0]
            groups = np.r_[groups, len(seeds) + np.arange(len(rarest))]
            todo[rarest] = False
            self._grow(np.r_[seeds, rarest], groups)
            todo &= self._open
            seeds, groups = seeds[:0], groups[:0]

    def _seeds_of_doubtful_pieces(self, definite: Mask, pieces: Indices) -> tuple[Indices, Indices]:
        """Choose both ends as seeds for each piece whose cells could all be padding: one end is usually a step."""
        may_be_step = self._open & self.search.values.finite
        cells = np.flatnonzero(may_be_step & (np.bincount(pieces, definite) == 0)[pieces])
        is_first, is_last = np.diff(pieces[cells], prepend=-1) > 0, np.diff(pieces[cells], append=len(pieces)) > 0
        return cells[is_first | is_last], is_first.cumsum()[is_first | is_last] - 1

    def _grow(self, seeds: Indices, groups: Indices) -> None:
        """Extend each seed cell from all its matches in the dataset. Each group's longest runs become a segment."""
        owners, slots, has_more = self.search.candidates(seeds, max(_LEAST_PLACES, _CANDIDATES // len(seeds)))
        if not len(owners):
            return
        cells, (n_solid, n_wanted, n_left) = seeds[owners], np.zeros((3, len(owners)))
        for tried, reached, _ in self._walk(cells, slots):
            n_solid[tried] += self.solid[reached]
            n_wanted[tried] += self.wanted[reached]
            n_left[tried] += self.solid[reached] & (reached < cells[tried])
        present, segments = np.unique(groups[owners], return_inverse=True)
        firsts = np.flatnonzero(np.diff(segments, prepend=-1))
        scores = n_solid + n_left / self.width  # equal scores cover the same cells
        if self.width == 1:  # a single cell is a step if it can be
            scores -= self.timeline.left(slots) == 0
        kept = np.flatnonzero(scores == np.maximum.reduceat(scores, firsts)[segments])
        kept = kept[np.lexsort((-n_wanted[kept], segments[kept]))]
        ranks = np.arange(len(kept)) - np.searchsorted(segments[kept], segments[kept])
        fits = ranks < max(
            _LEAST_PLACES, _ENTRIES / np.maximum(np.maximum.reduceat(n_wanted, firsts), self._least_cells).sum()
        )
        cut_short = (np.bincount(groups, has_more) > 0)[present] | (np.bincount(segments[kept], ~fits) > 0)
        kept = kept[fits]
        alternatives, cells, slots = map(np.concatenate, zip(*self._walk(cells[kept], slots[kept]), strict=True))
        frame = Frame(cells, slots, self.timeline.episodes[slots], alternatives)
        costs = self._costs(frame.only(np.lexsort((cells, alternatives))))
        frame = frame._replace(alternatives=alternatives + self._n_alternatives)
        self._found.append((frame, segments[kept] + self._n_segments, costs, cut_short))
        self._n_segments, self._n_alternatives = self._n_segments + len(present), self._n_alternatives + len(kept)
        self._open[cells] = False

    def _walk(self, cells: Indices, slots: Indices) -> Any:
        """Follow the row from these places in both directions. Yields (which places, cells, slots) while they match."""
        timeline, hidden = self.timeline, self.hidden.ravel()
        yield np.arange(len(cells)), cells, slots
        for direction in (1, -1):
            tried, at, here, step = np.arange(len(cells)), cells, slots, direction * self.stride
            while len(tried):
                goes_on = ~self._starts[at + (direction > 0)]
                goes_on[goes_on] = self._open[at[goes_on] + direction]
                tried, at, before = tried[goes_on], at[goes_on] + direction, here[goes_on]
                here, fits = _step(self.search, at, before, step)
                fits &= (
                    self.solid[at]
                    | (hidden[at] != hidden[at - direction])
                    | (timeline.episodes[here] == timeline.episodes[before])
                )
                tried, at, here = tried[fits], at[fits], here[fits]
                yield tried, at, here

    def _costs(self, frame: Frame) -> Array:
        """Rate how unlikely each alternative is. `frame` is sorted by alternative, then cell."""
        cells, slots, episodes, alternatives = frame
        values, hidden, timeline = self.search.values, self.hidden.ravel(), self.timeline
        is_first, is_last = np.diff(alternatives, prepend=-1) > 0, np.diff(alternatives, append=len(cells) + 1) > 0
        # Padding, or a mark, usually lies where the episode starts or ends, and a mask changes where the episode does.
        costs = is_first * (timeline.steps(slots) > 0) * np.where(cells % self.width > 0, 1, 0.01)
        costs += is_last * (timeline.left(slots) > 1) * np.where((cells + 1) % self.width > 0, 1, 0.01)
        costs[1:] += 4 * (~is_first[1:] & ((np.diff(episodes) != 0) != (hidden[cells[1:]] != hidden[cells[:-1]])))
        costs += 0.1 * (timeline.left(slots) == 0) - np.where(self.wanted[cells], 3, 0.02)  # the longer, the likelier
        error = np.abs(values.x[cells] - self.search.scaling.apply(self.search.source.values(slots)))
        return np.bincount(alternatives, costs + np.nan_to_num(error / (values.spread + 1e-12), posinf=0).sum(axis=1))


def _step(search: Search, cells: Indices, slots: Indices, step: int) -> tuple[Indices, Mask]:
    """Advance each slot by `step`. Return the new slots, and whether `cells` match them."""
    timeline = search.source.timeline
    moved = (slots + step).clip(0, len(timeline.episodes) - 1)
    fits = search.matches(cells, moved)
    # A row that crosses into the next episode usually skips the final observation.
    passes = (timeline.episodes[moved] != timeline.episodes[slots]) | (timeline.left(moved) == 0)
    if len(again := np.flatnonzero(passes & (~fits | (step < 0)))):
        further = (moved[again] + np.sign(step)).clip(0, len(timeline.episodes) - 1)
        skips = search.matches(cells[again], further)
        moved[again[skips]], fits[again[skips]] = further[skips], True
    return moved, fits & (np.abs(moved - slots) >= abs(step))


def orientation(search: Search, choices: tuple[bool, ...]) -> tuple[bool, int]:
    """Find whether time is the first axis, and how many steps lie between neighbouring cells."""
    shares = {(choices[0], 1): 0.2}
    for transposed in choices:
        # Longer runs are less likely to match by chance when there are few states.
        runs = max(
            (search.values.runs(length, transposed, search.padlike)[:_RUNS] for length in (4, 3, 2)),
            key=lambda runs: min(len(runs), _RUNS // 4),
        )
        owners, slots, _ = search.candidates(runs[:, 0], _ENTRIES // _RUNS // 8)
        for stride in _STRIDES if len(runs) else ():
            tried, here = owners, slots
            for cells in runs.T[1:]:
                here, fits = _step(search, cells[tried], here, stride)
                tried, here = tried[fits], here[fits]
            share = (
                len(np.unique(tried)) / (len(runs) + 3) * (0.7 if stride != 1 and len(owners) > 3 * len(runs) else 1)
            )
            if stride == 1 and len(np.unique(tried)) == len(runs) >= 8:
                return transposed, stride
            shares[transposed, stride] = max(share, shares.get((transposed, stride), 0))
    return next(choice for choice, share in shares.items() if share >= 0.95 * max(shares.values()))
