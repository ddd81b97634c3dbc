"""One key of the batch as rows of cells: the ways to read its axes, its padding, and its scale against the dataset."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from inspector.batches.audit.sources import Source
from inspector.core.column import CHUNK_BYTES
from inspector.core.indices import Array, Indices, Mask

_ROUNDING = 3e-7  # of a float32, with a little arithmetic
_TINY = 1e-7  # below this a float16 is 0
_FITTED_SLACK = 3e-5  # of a dimension's spread, for a scale that was estimated
_FIT_CELLS, _FIT_PAIRS = 1000, 24
_MOST_RUNS, _DTYPE_SAMPLE = 20_000, 1_000_000
_LEAST_CLIP = 3  # standardised observations are often clipped at 5 or 10


class Scaling(NamedTuple):
    """The batch holds `scale * value + shift`, per dimension."""

    scale: Any = 1.0
    shift: Any = 0.0

    def apply(self, values: Array) -> Array:
        return self.scale * values + self.shift

    def undo(self, values: Array) -> Array:
        return (values - self.shift) / self.scale

    @property
    def is_identity(self) -> bool:
        return bool(np.all(self.scale == 1) and np.all(self.shift == 0))


class Values:
    """B rows of T cells of F numbers. A cell is known by its flat position, b * T + t."""

    def __init__(self, cells: Array, rounding: float = _ROUNDING, form: str = "", source: Source | None = None) -> None:
        """Wrap cells of shape (B, T, ...). `form` describes an unusual layout, such as "one-hot" or "stacked"."""
        self.shape: tuple[int, ...] = cells.shape[:2]
        self.form, self.rounding = form, rounding
        self.x = cells.reshape(-1, math.prod(cells.shape[2:])).astype(np.float64)
        self.finite: Any = np.isfinite(self.x).all(axis=1)
        self.largest = np.abs(self.x[self.finite]).max(axis=0, initial=0)
        # An image's projection is a long sum, so its rounding error scales with the pixels, not with the result.
        self._of_sum = 8 * rounding if source and source.is_image else 0.0
        bound, is_observation = self.largest.max(), source is not None and source.role == "observation"
        is_clipped = is_observation and bound >= _LEAST_CLIP and bound % 1 == 0 and (self.x[self.finite] % 1).any()
        self.bound = bound if is_clipped else np.inf

    @cached_property
    def spread(self) -> Array:
        usual = self.x[self.finite & ~self.blank.ravel()]
        return usual.std(axis=0) if len(usual) else np.zeros(self.x.shape[1])

    @cached_property
    def repeated(self) -> Mask:
        """Whether each cell equals the next one. Shape (B, T - 1)."""
        cells = self.by_row()
        return _equal(cells[:, 1:], cells[:, :-1], self._of_sum)

    @cached_property
    def blank(self) -> Mask:
        """The cells that hold what may be a pad value: zeros, one whole number, or what fills up most rows."""
        cells = self.by_row()
        with np.errstate(invalid="ignore"):
            blank = (
                _equal(cells, cells[..., :1], 0)
                & (cells[..., 0] % 1 == 0)
                & ((cells[..., 0] <= 0) | (cells.shape[2] > 1))
            )
        ends = np.zeros(self.shape, bool)
        ends[:, [0, -1]] = (
            self.repeated[:, [0, -1]] if self.shape[1] > 2 else False
        )  # a start token is common too, but does not repeat
        common = self.commonest(ends, least=min(2, len(cells)), share=0.5)
        return blank | common & ((common & between(~common)).sum() <= common.sum() / 20)

    def commonest(self, among: Mask, least: int, share: float) -> Mask:
        """Mark the cells equal to the mode of `among`, if it occurs `least` times and in `share` of those cells."""
        some = self.x[np.flatnonzero(among)[:: among.sum() // _FIT_CELLS + 1]]
        _, firsts, counts = np.unique(some.view(f"V{self.x[0].nbytes}"), return_index=True, return_counts=True)
        if counts.max(initial=0) < max(least, share * len(some)):
            return np.zeros(self.shape, bool)
        return _equal(self.x, some[firsts[counts.argmax()]], self._of_sum).reshape(self.shape)

    @cached_property
    def padlike(self) -> Mask:
        """The blank cells, and those at a row's end that repeat their inner neighbour. Shape (B, T)."""
        padlike = self.blank.copy()
        padlike[:, :-1] |= np.logical_and.accumulate(self.repeated, axis=1)
        padlike[:, 1:] |= np.logical_and.accumulate(self.repeated[:, ::-1], axis=1)[:, ::-1]
        return padlike

    def by_row(self) -> Array:
        return self.x.reshape(*self.shape, -1)

    def scatter(self, cells: Indices, entries: Any, fill: Any) -> Array:
        """Scatter `entries` to the flat positions `cells` of an array of shape (B, T, ...) that holds `fill`."""
        out = np.full((len(self.x), *entries.shape[1:]), fill, np.result_type(entries, type(fill)))
        out[cells] = entries
        return out.reshape(*self.shape, *entries.shape[1:])

    def runs(self, length: int, transposed: bool, padlike: Mask) -> Indices:
        """List, in random order, the runs of cells along one axis that are surely no padding. Shape (R, length)."""
        cells = np.arange(len(self.x)).reshape(self.shape)
        grid, usable = cells.T if transposed else cells, self.finite & ~padlike.ravel()
        starts = np.arange(grid.shape[1] - length + 1)[:: 1 + grid.size // _MOST_RUNS]
        runs = grid[:, starts[:, None] + np.arange(length)].reshape(-1, length)
        return np.random.default_rng(0).permutation(runs[usable[runs].all(axis=1)])

    def tolerance(self, x: Array, scaling: Scaling, slack: Any = 0.0) -> Array:
        if not scaling.is_identity:
            slack = slack + (_FITTED_SLACK + self.rounding) * self.spread + 2 * self.rounding * np.abs(scaling.shift)
        slack = slack + _TINY * (self.rounding > _ROUNDING)
        return (
            self.rounding * np.abs(x) + slack + (self._of_sum and self._of_sum * np.abs(x).max(axis=-1, keepdims=True))
        )

    @np.errstate(invalid="ignore", over="ignore")
    def differ(self, cells: Indices, expected: Array, scaling: Scaling, slack: Any = 0.0) -> Mask:
        """Mark the cells that differ from the `expected` values. Non-finite and clipped numbers match anything."""
        x = self.x[cells]
        fits = np.abs(x - scaling.apply(expected)) <= self.tolerance(x, scaling, slack)
        return ~(fits | ~(np.abs(x) < self.bound) & (expected == expected)).all(axis=1)

    @np.errstate(invalid="ignore", over="ignore", divide="ignore")
    def fit(self, cells: Indices, y: Array, with_shift: bool = True, weights: Array | None = None) -> Scaling:
        """Fit, robustly and per dimension, a positive scale and a shift from the dataset's values `y` to `cells`."""
        usable = self.finite[cells] & np.isfinite(y).all(axis=1)
        if not usable.any():
            return Scaling()
        x, y, rng = self.x[cells[usable]], y[usable].astype(np.float64), np.random.default_rng(0)
        if len(x) > _FIT_CELLS or (weights is not None and weights.min() < 1):
            weights = np.ones(len(x)) if weights is None else weights[usable]
            # Values that are rare, as sparse rewards are, say the most about the scale.
            rare = weights * (x[:, 0] != np.median(x[:, 0])) + 1e-12
            drawn = [rng.choice(len(x), _FIT_CELLS // 2, p=p / p.sum()) for p in (weights, rare)]
            chosen = np.concatenate([*drawn, x.argmin(axis=0), x.argmax(axis=0)])
            x, y = x[chosen], y[chosen]
        i, j = rng.integers(len(x), size=(2, _FIT_PAIRS - 1))
        # The first pair is the two ends of each range, which is right wherever the batch holds every value.
        (x1, x2), (y1, y2) = ((np.vstack([v.max(axis=0), v[i]]), np.vstack([v.min(axis=0), v[j]])) for v in (x, y))
        slopes = (x1 - x2) / (y1 - y2) if with_shift else x1 / y1
        line = _least_squares(x, y, np.ones(x.shape), with_shift)
        scales = np.vstack([np.ones(x.shape[1]), line.scale, slopes])
        shifts = np.vstack([np.zeros(x.shape[1]), line.shift, (x1 - slopes * y1) * with_shift])
        near = np.abs(x - (scales[:, None] * y + shifts[:, None])) <= self.tolerance(x, Scaling(2.0, line.shift))
        # A line through two points always fits both, so subtract 2. Ties go to the identity, then to least squares.
        bonus = np.r_[-0.1 + 0.2 * (near[0].sum() > x.size / 2), 0, np.full(_FIT_PAIRS, -2)][:, None]
        best = np.where(np.isfinite(scales) & (scales > 0), near.sum(axis=1) + bonus, -3).argmax(axis=0)
        dimensions = np.arange(x.shape[1])
        closer = _least_squares(x, y, near[best, :, dimensions].T, with_shift)
        is_closer = (best > 0) & (closer.scale > 0) & (near[best, :, dimensions].sum(axis=1) > 2)
        scale, shift = scales[best, dimensions], shifts[best, dimensions]
        return Scaling(np.where(is_closer, closer.scale, scale), np.where(is_closer, closer.shift, shift))


def as_cells(array: Array, source: Source) -> Iterator[Values]:
    """Yield each way in which the array's shape can be read as (B, T) cells of this source."""
    one_hot = []
    if source.size == 1 and array.ndim in (2, 3) and array.shape[-1] > 1:
        is_hot = ((array == 1).sum(axis=-1) == 1) & ((array == 0).sum(axis=-1) == array.shape[-1] - 1)
        if is_hot.any() and (is_hot | (array == array[..., :1]).all(axis=-1)).all():
            one_hot = [Values(np.where(is_hot, array.argmax(axis=-1), -1).reshape(len(array), -1, 1), form="one-hot")]
            if array.ndim == 3 or is_hot.mean() > 0.5:  # otherwise it may be a chunk of 0/1 actions
                yield one_hot.pop()
    rounding = rounding_of(array)
    layouts = list(_layouts(array, source.shape))
    for form, cells in layouts:
        yield Values(_features(cells, source), rounding, form, source)
    yield from one_hot
    if source.is_image and layouts and array.min() < 0:  # statistics per pixel do not survive a projection
        form, cells = layouts[0]
        features = _features(cells, source, is_standardised=True)
        yield Values(features, 10 * rounding, f"{form} standardised".strip(), source)


def _features(cells: Array, source: Source, *, is_standardised: bool = False) -> Array:
    """Turn (B, T, *shape) into (B, T, F), a few rows at a time, so that a batch of images is never copied whole."""
    parts = []
    for rows in np.array_split(cells, min(len(cells), 1 + cells.nbytes // CHUNK_BYTES)):
        flat = rows.reshape(-1, source.size)
        if is_standardised:
            std, mean = (source.statistics[name].astype(np.float32) for name in ("std", "mean"))
            flat = flat * (std + 1e-6) + mean
            flat = flat.round() if source.column.dtype.kind in "iu" else flat
        parts.append(source.features(flat).reshape(*rows.shape[:2], -1))
    return np.concatenate(parts)


def between(cells: Mask) -> Mask:
    """Mark these cells of each row, and all that lie between them."""
    return np.logical_or.accumulate(cells, axis=1) & np.logical_or.accumulate(cells[:, ::-1], axis=1)[:, ::-1]


def rounding_of(array: Array) -> float:
    """Give the relative error of the array's dtype. bfloat16 arrives as float32 with 16 bits of zeros."""
    some = array.flat[:: array.size // _DTYPE_SAMPLE | 1]
    if array.dtype == np.float32 and not (some.view(np.uint32) & 0xFFFF).any():
        fractions = some[np.isfinite(some)] % 0.125
        return 2.0**-8 if fractions.any() else _ROUNDING
    return 2.0**-10 if array.dtype == np.float16 else _ROUNDING


def _layouts(array: Array, shape: tuple[int, ...]) -> Iterator[tuple[str, Array]]:
    """Yield (description, array of shape (B, T, *shape)) for each layout that the array may have."""
    n_rows, rest, size = len(array), tuple(n for n in array.shape[1:] if n > 1), math.prod(shape)
    width, remainder = divmod(math.prod(rest), size)
    orders = [(0, 1, 2), (2, 0, 1), (1, 2, 0)] if len(shape) == 3 else [tuple(range(len(shape)))]
    for order in () if remainder else orders:
        held = tuple(shape[axis] for axis in order)
        found: list[tuple[str, Array]] = []
        if rest in (held, (width, *held)) or (order == orders[0] and rest in ((size,), (width, size))):
            found.append(("", array.reshape(n_rows, width, *held)))
        if width > 1 and held:
            if rest == (width * held[0], *held[1:]):
                found.append(("stacked", array.reshape(n_rows, width, *held)))
            if len(held) > 1 and rest == (*held[:-1], width * held[-1]):
                found.append(("stacked", np.moveaxis(array.reshape(n_rows, *held[:-1], width, held[-1]), -2, 1)))
            if rest == (*held, width):
                found.append(("stacked", np.moveaxis(array.reshape(n_rows, *held, width), -1, 1)))
            if len(rest) == len(held) + 2 and rest[2:] == held:
                found.append(
                    ("stacked, and only each newest frame was compared", array.reshape(n_rows, *rest)[:, :, -1])
                )
        for form, cells in found:
            yield form, cells.transpose(0, 1, *(2 + np.argsort(order)).astype(int))


def _least_squares(x: Array, y: Array, weights: Array, with_shift: bool) -> Scaling:
    def mean(values: Array) -> Array:
        return (values * weights).sum(axis=0) / weights.sum(axis=0)

    x_mean, y_mean = (mean(x), mean(y)) if with_shift else (np.zeros(x.shape[1]), np.zeros(x.shape[1]))
    variance = mean((y - y_mean) ** 2)
    # Where the dataset's values are all the same, a factor is the simpler explanation.
    factor = np.where(x_mean * y_mean > 0, x_mean / y_mean, 1.0)
    scale = np.where(variance > 1e-14 * y_mean**2, mean((x - x_mean) * (y - y_mean)) / variance, factor)
    return Scaling(np.where(scale * np.sqrt(variance) > 1e-9 * np.abs(x_mean), scale, factor), x_mean - scale * y_mean)


@np.errstate(invalid="ignore")
def _equal(a: Array, b: Array, share: float) -> Mask:
    return np.asarray(
        (
            (a == b)
            | (np.abs(a - b) <= (share and share / 4 * np.abs(a).max(axis=-1, keepdims=True)))
            | ((a != a) & (b != b))
        ).all(axis=-1)
    )
