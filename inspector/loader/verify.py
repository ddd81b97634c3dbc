"""Test a proposed layout against the rows. The witnesses are stored next observations, step counters and jumps."""

from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from inspector.core.column import Column
from inspector.core.indices import Array, Indices, Mask
from inspector.core.nested import Nested, leaves
from inspector.loader.build.steps import arrange
from inspector.loader.layout import Layout, equal_rows

SAMPLE_ROWS = 512
_SAMPLE_BYTES = 8 * 2**20
_FEATURES = 256  # numbers of each part of an observation that are compared
_JUDGED = 64  # only the first boundaries are tested, because a compressed file gives those cheaply
# Rows count as linked above this share. Episode ends break some links, and chance makes a few.
LINKED = 0.5
_FEWEST_PAIRS = 12  # the pairs of neighbouring steps needed to learn how far a step moves the observation
_JUMP = 2  # a jump moves some dimension at least this many times as far as nine in ten steps do
_SMOOTHER = 0.75  # an order is better if its steps move the observation less than this share of the other's


class Verdict(Enum):
    """What the rows say about a claim."""

    CONFIRMED = "confirmed"
    CONTRADICTED = "contradicted"
    UNKNOWN = "unknown"


def head(column: Column) -> Array:
    """Read the first rows of a column, at most 512 rows and about 8 MiB."""
    return column[: _sample_rows(column.row_bytes)]


def link_share(now: Array, following: Array, lag: int = 1) -> float:
    """Measure how often following[t] is now[t + lag], among the rows where `now` changes."""
    n = min(len(now), len(following))
    if now.shape[1:] != following.shape[1:] or n <= lag:
        return 0.0
    now, following = _comparable(now, following)
    moves = ~equal_rows(now[: n - lag], now[lag:n])
    return float(equal_rows(following[: n - lag], now[lag:n])[moves].mean()) if moves.any() else 0.0


def roughness(before: Array, after: Array) -> float | None:
    """Divide the distance between neighbours by that between random rows: near 0 in time order, near 1 if shuffled."""
    if len(before) < _FEWEST_PAIRS or before.dtype.kind == "O":
        return None
    far = _distances(before, _shuffled(after)).mean(axis=0)
    return float((_distances(before, after).mean(axis=0)[far > 0] / far[far > 0]).mean()) if far.any() else None


class Witnesses:
    """The evidence in the rows for or against a layout. Only its first steps and the cells asked about are read."""

    def __init__(self, layout: Layout, doubted: Indices | None = None) -> None:
        """Prepare the sample. `doubted` lists steps that may begin an episode, so they are not counted as moves."""
        self.steps = steps = arrange(layout)
        self.now = steps.columns("observation")
        self.next = steps.columns("next_observation") if "next_observation" in steps.roles else None
        n = min(steps.timeline.n, _sample_rows(sum(column.row_bytes for column in _compared(self.now))))
        self.cells = steps.timeline.cells(np.arange(n))
        starts = steps.timeline.stops if doubted is None else np.append(steps.timeline.stops, doubted)
        self.inside = ~np.isin(np.arange(1, n), starts)  # for each pair of neighbours, whether one episode holds both
        if steps.ended is not None:
            self.inside &= ~steps.ended[: n - 1]

    @cached_property
    def sample(self) -> Array:
        return features(self.now, self.cells)

    @cached_property
    def link_share(self) -> float | None:
        """The share of neighbours that the stored next observations link. None if they are not stored."""
        if self.next is None:
            return None
        now, following = _comparable(self.sample, features(self.next, self.cells))
        telling = self.inside & ~equal_rows(now[:-1], now[1:])
        return float(equal_rows(following[:-1], now[1:])[telling].mean()) if telling.any() else None

    @property
    def has_links(self) -> bool:
        return (self.link_share or 0) > LINKED

    @property
    def roughness(self) -> float | None:
        return roughness(self.sample[:-1][self.inside], self.sample[1:][self.inside])

    @property
    def is_smooth(self) -> bool:
        """Tell whether a boundary would probably show as a jump."""
        return self.jump_chance > 0.5

    @cached_property
    def jump_chance(self) -> float:
        """The share of random pairs of observations that are a jump apart."""
        return float(self._jumps(self.sample, _shuffled(self.sample)).mean())

    def linked(self, before: Indices, after: Indices) -> Mask:
        """Mark the pairs of cells in which the first one's next observation is the second one's observation."""
        if self.next is None:
            return np.zeros(len(before), bool)
        return equal_rows(*_comparable(features(self.next, before), features(self.now, after)))

    def jumps(self, before: Indices, after: Indices) -> Mask:
        """Mark the pairs of cells whose observations lie further apart than one step moves them."""
        return self._jumps(features(self.now, before), features(self.now, after))

    def judge_gaps(self, before: Indices, after: Indices) -> Verdict:
        """Test the claim that the cells `after` do not follow the cells `before`."""
        before, after = before[:_JUDGED], after[:_JUDGED]
        if not len(before):
            return Verdict.UNKNOWN
        if self.has_links and (share := self.linked(before, after).mean()) < LINKED:
            return Verdict.CONFIRMED if share < LINKED / 2 else Verdict.UNKNOWN
        jumps = self.jumps(before, after)
        # A vector environment stores the next episode's start as the next observation, so jumps may overrule links.
        if jumps.mean() > 0.6 and (not self.has_links or len(jumps) > 2):
            return Verdict.CONFIRMED
        is_continuous = self.has_links or (self.is_smooth and jumps.mean() < 0.3)
        return Verdict.CONTRADICTED if is_continuous else Verdict.UNKNOWN

    def _jumps(self, before: Array, after: Array) -> Mask:
        if self._usual_step is None:
            return np.zeros(len(before), bool)
        scale, limit = self._usual_step
        return (_distances(before, after) / scale).max(axis=1) > limit

    @cached_property
    def _usual_step(self) -> tuple[Array, float] | None:
        """How far nine in ten steps move each dimension, and the multiple of that which counts as a jump."""
        if self.inside.sum() < _FEWEST_PAIRS or self.sample.dtype.kind == "O" or not self.sample.size:
            return None
        moves = _distances(self.sample[:-1], self.sample[1:])[self.inside]
        scale = np.quantile(moves, 0.9, axis=0)
        scale[scale == 0] = np.inf  # a contact or a goal changes seldom, and at once
        return scale, max(_JUMP, float(np.quantile((moves / scale).max(axis=1), 0.95)) * 1.25)


def judge_boundaries(layout: Layout, starts: Indices) -> Verdict:
    """Test the claim that episodes begin at these steps of the layout."""
    witnesses = Witnesses(layout, starts)
    cells = witnesses.steps.timeline.cells
    return witnesses.judge_gaps(cells(starts[:_JUDGED] - 1), cells(starts[:_JUDGED]))


def judge_order(stored: Layout, proposed: Layout, by_counter: bool = True) -> Verdict:
    """Test the claim that the `proposed` layout has the rows in time order, and the `stored` layout does not."""
    old, new = Witnesses(stored), Witnesses(proposed)
    scores: list[Any] = [(old.link_share, new.link_share)]
    if by_counter:
        scores.append((_counted_share(old), _counted_share(new)))
    for before, after in scores:
        if max(before or 0, after or 0) > LINKED:
            return Verdict.CONFIRMED if (after or 0) > (before or 0) else Verdict.CONTRADICTED
    before, after = old.roughness, new.roughness
    if before is not None and after is not None and after < _SMOOTHER * before:
        return Verdict.CONFIRMED
    return Verdict.CONTRADICTED if before is not None and before < _SMOOTHER else Verdict.UNKNOWN


def features(observations: Nested[Column], cells: Indices) -> Array:
    """Read the observations of these cells, with shape (cells, features). Large images are subsampled."""
    is_run = len(cells) > 1 and bool(np.all(np.diff(cells) == 1))
    parts = [column[cells[0] : cells[-1] + 1] if is_run else column[cells] for column in _compared(observations)]
    flat = [part.reshape(len(cells), -1 if part.size else 0) for part in parts]
    # An odd stride samples every channel of an image with two or four channels.
    return np.concatenate([part[:, :: (part.shape[1] // _FEATURES) | 1] for part in flat], axis=1)


def _compared(observations: Nested[Column]) -> list[Column]:
    """Choose the parts to compare: numbers before text, and vectors before images."""
    columns = [column for _, column in leaves(observations)]
    columns = [column for column in columns if column.is_numeric] or columns
    return [column for column in columns if column.row_bytes <= 8 * _FEATURES][:_FEATURES] or columns[:1]


def _counted_share(witnesses: Witnesses) -> float | None:
    """Measure how often the step counter rises by 1 between neighbours. Return None without a counter."""
    if (step := witnesses.steps.read("step")) is None or not witnesses.inside.any():
        return None
    return float(np.mean(np.diff(step[: len(witnesses.cells)])[witnesses.inside] == 1))


def _sample_rows(row_bytes: int) -> int:
    return max(3, min(SAMPLE_ROWS, _SAMPLE_BYTES // max(1, row_bytes)))


def _comparable(a: Array, b: Array) -> tuple[Array, Array]:
    """Round two float arrays to the coarser precision, because one may have been cast for a network."""
    if a.dtype == b.dtype or not a.dtype.kind == b.dtype.kind == "f":
        return a, b
    with np.errstate(over="ignore"):
        return a.astype(min(a.dtype, b.dtype)), b.astype(min(a.dtype, b.dtype))


def _distances(a: Array, b: Array) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nan_to_num(np.abs(a.astype(np.float64) - b), posinf=0).reshape(len(a), -1 if a.size else 0)


def _shuffled(rows: Array) -> Array:
    return rows[np.random.default_rng(0).permutation(len(rows))]
