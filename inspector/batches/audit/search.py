"""Searches one column for a key's cells, whatever scale and shift the user gave each dimension."""

from collections.abc import Iterator

import numpy as np

from inspector.batches.audit.sources import Source
from inspector.batches.audit.values import Scaling, Values
from inspector.core.indices import Array, Indices, Mask, expand_runs

_PROBES, _POLISHED_CELLS = 24, 10_000
_PROBE_CANDIDATES = 200_000  # in all
_COMPARED_AT_ONCE = 2**17
_REFINEMENTS = 5
_HOPELESS = 0.25  # give up if the nearest steps are this many standard deviations away
_SHAPE_CELLS, _SHAPE_RUNS, _SHAPE_CANDIDATES = 8, 6, 30


class Search:
    """Looks up the cells of one key in one source, under one scaling."""

    def __init__(self, values: Values, source: Source, scaling: Scaling) -> None:
        self.values, self.source, self.scaling = values, source, scaling
        errors = np.abs(values.x - scaling.shift) - 2 * values.rounding * np.abs(values.x)
        is_scaled_zero = (errors <= 1e-4 * values.spread * (not scaling.is_identity)).all(axis=1).reshape(values.shape)
        self.blank, self.padlike = values.blank | is_scaled_zero, values.padlike | is_scaled_zero

    @np.errstate(invalid="ignore", over="ignore", divide="ignore")
    def ranges(self, cells: Indices) -> tuple[Indices, Indices]:
        x, scaling = self.values.x[cells], self.scaling
        return self.source.near(scaling.undo(x), self.values.tolerance(x, scaling) / scaling.scale)

    def matches(self, cells: Indices, slots: Indices) -> Mask:
        parts = [slice(start, start + _COMPARED_AT_ONCE) for start in range(0, max(1, len(cells)), _COMPARED_AT_ONCE)]
        return ~np.concatenate(
            [self.values.differ(cells[p], self.source.values(slots[p]), self.scaling) for p in parts]
        )

    def candidates(self, cells: Indices, most: int) -> tuple[Indices, Indices, Mask]:
        """Find up to `most` matches per cell. Return positions in `cells`, their slots, and which cells have more."""
        lows, highs = self.ranges(cells)
        counts = np.minimum(highs - lows, most)
        owners = np.arange(len(cells)).repeat(counts)
        slots = self.source.order[expand_runs(lows, counts)]
        fits = self.matches(cells[owners], slots)
        return owners[fits], slots[fits], highs - lows > most

    def counts(self, cells: Indices) -> Indices:
        """Count the slots that hold each cell, up to a limit."""
        owners, _, has_more = self.candidates(cells, _PROBE_CANDIDATES // max(1, len(cells)))
        return np.bincount(owners, minlength=len(cells)) + has_more


def probes_of(values: Values) -> Indices:
    """Choose distinct cells that are certainly not padding, including the extremes of each dimension."""
    cells = np.flatnonzero(values.finite & ~values.padlike.ravel())
    cells = cells if len(cells) >= _PROBES // 4 else np.flatnonzero(values.finite & values.x.any(axis=1))
    if not len(cells := cells if len(cells) else np.flatnonzero(values.finite)):
        return cells
    x = values.x[cells][:, :_PROBES]
    chosen = cells[
        np.r_[np.random.default_rng(0).permutation(len(cells))[:_PROBES], x.argmin(axis=0), x.argmax(axis=0)]
    ]
    return chosen[np.unique(values.x[chosen], axis=0, return_index=True)[1]]


def find_scaling(values: Values, source: Source, *, any_statistics: bool) -> Search | None:
    """Find the scaling under which most cells match: a common one, or with `any_statistics` any affine map."""
    probes, best, most = (
        probes_of(values),
        None,
        0.25 if source.column.dtype.kind == "f" and not any_statistics else 0.5,
    )
    for scaling in _scalings(values, source, probes, any_statistics):
        search = Search(values, source, scaling)
        if (share := np.count_nonzero(search.counts(probes)) / len(probes)) > most:
            best, most = search, share
        if most > 0.8:
            break
    if best and not best.scaling.is_identity:
        best = _polished(best, probes)
        source.recent = [best.scaling, *(earlier for earlier in source.recent if earlier is not best.scaling)][:4]
    return best


def _polished(search: Search, probes: Indices) -> Search:
    """Refine a scaling that misses some cells, as happens with float32 statistics or a nearly constant dimension."""
    values = search.values
    cells = np.flatnonzero((np.abs(values.x) < values.bound).all(axis=1) & ~search.padlike.ravel())
    cells = cells[:: len(cells) // _POLISHED_CELLS + 1]
    for _ in range(3):
        if not len(missed := cells[search.counts(cells) == 0]):
            break
        probes = np.union1d(probes, missed[:: len(missed) // _PROBES + 1])
        better = Search(values, search.source, _refined(values, search.source, probes, search.scaling))
        if (better.counts(cells) == 0).sum() >= len(missed):
            break
        search = better
    return search


def scaling_text(values: Values, source: Source | None, scaling: Scaling) -> str:
    """Say how a key's values were changed, as the rest of a sentence: ", standardised" or " / 1000"."""
    form, scale, shift = (
        f", {values.form}" * bool(values.form),
        float(np.mean(scaling.scale)),
        float(np.mean(scaling.shift)),
    )
    for words, usual in (
        _usual_scalings(source) if source and source.role != "reward" and not scaling.is_identity else ()
    ):
        if np.median(np.abs(scaling.scale / usual.scale - 1) + np.abs(scaling.shift - usual.shift)) < 0.03:
            return f"{form}, {words}"
    if not (np.allclose(scaling.scale, scale, 1e-3) and np.allclose(scaling.shift, shift, atol=1e-4)):
        return f"{form}, scaled per dimension by other statistics than this dataset's"
    factor = "" if abs(scale - 1) < 1e-4 else f" / {1 / scale:.5g}" if scale < 1 else f" × {scale:.4g}"
    return factor + f" {'+' if shift > 0 else '−'} {abs(shift):.4g}" * (abs(shift) > 1e-5 * scale) + form


def _usual_scalings(source: Source) -> Iterator[tuple[str, Scaling]]:
    """Yield (description, scaling) for the scalings that pipelines often use."""
    if source.column.dtype.kind in "iu" or source.is_image:
        ones = source.features(np.ones((1, source.size)))[0]
        yield "divided by 255", Scaling(1 / 255)
        yield "scaled from 0..255 to -1..1", Scaling(2 / 255, -ones)
    if not source.is_image:
        found = source.statistics
        std, span = (
            found["std"] + 1e-6,
            np.where(found["maximum"] > found["minimum"], found["maximum"] - found["minimum"], 1),
        )
        yield "standardised", Scaling(1 / std, -found["mean"] / std)
        yield "scaled to -1..1", Scaling(2 / span, -2 * found["minimum"] / span - 1)
        yield "scaled to 0..1", Scaling(1 / span, -found["minimum"] / span)


def _scalings(values: Values, source: Source, probes: Indices, any_statistics: bool) -> Iterator[Scaling]:
    if not len(probes):
        return
    yield from [Scaling(), *source.recent]
    usual = [scaling for _, scaling in _usual_scalings(source) if np.isfinite(scaling.shift).all()]
    yield from usual
    for undone in (
        one.undo(values.x[probes]) for one in usual[2:] if any_statistics and source.column.dtype.kind in "iu"
    ):
        if np.abs(undone - undone.round()).max() < 0.1:  # for whole numbers, a rough scaling is enough
            yield values.fit(probes, undone.round())
    if not any_statistics or len(probes) < _PROBES // 4:  # so few cells would fit a line by chance
        return
    mean, spread = source.moments
    cells = np.union1d(np.flatnonzero(values.finite & ~values.blank.ravel()), probes)
    own_mean, own_spread = values.x[cells].mean(axis=0), np.where(values.spread, values.spread, 1)

    def distance(scaling: Scaling) -> float:
        shifted = np.abs(scaling.apply(mean) - own_mean) / own_spread
        return float(np.median(shifted + np.abs(np.log(scaling.scale * spread / own_spread))))

    yield _refined(values, source, probes, min([Scaling(), *usual], key=distance))
    if (by_shape := _fit_by_shape(values, source)) is not None:
        yield by_shape
        yield _refined(values, source, probes, by_shape)
    yield _refined(values, source, probes, Scaling(own_spread / spread, own_mean - mean * own_spread / spread))


def _refined(values: Values, source: Source, probes: Indices, scaling: Scaling) -> Scaling:
    """Improve a rough scaling: take the step nearest to each probe, fit a line to those, and repeat."""
    earlier = np.zeros(0, np.int64)
    for _ in range(_REFINEMENTS):
        slots = _nearest(source, scaling.undo(values.x[probes]))
        scaling = values.fit(probes, source.values(slots))
        errors = np.abs(values.x[probes] - scaling.apply(source.values(slots))) / (values.spread + 1e-12)
        if np.array_equal(slots, earlier) or not 1e-5 < np.median(errors.mean(axis=1)) < _HOPELESS:
            break
        earlier = slots
    return scaling


@np.errstate(invalid="ignore", over="ignore")
def _nearest(source: Source, wanted: Array) -> Indices:
    mean, spread = (part.astype(np.float32) for part in source.moments)
    points = ((wanted - mean) / spread).astype(np.float32)
    slots, least = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    for start, values in source.scan():
        values = (values - mean) / spread
        values[~np.isfinite(values[:, 0] + values[:, -1])] = 1e9
        distances = points @ (-2 * values.T)
        distances += np.einsum("ij,ij->i", values, values)
        closest = distances.argmin(axis=1)
        found = distances[np.arange(len(points)), closest]
        slots, least = np.where(found < least, start + closest, slots), np.fmin(found, least)
    return slots


@np.errstate(invalid="ignore", over="ignore", divide="ignore")
def _fit_by_shape(values: Values, source: Source) -> Scaling | None:
    """Match a few runs of cells by their z-normalised shape, which no scaling changes, and fit a line to those."""
    length = min(_SHAPE_CELLS, max(4, min(values.shape) if min(values.shape) > 1 else max(values.shape)))
    # They may be consecutive steps along either axis, forwards or backwards.
    runs = [
        run for transposed in (False, True) for run in values.runs(length, transposed, values.padlike)[:_SHAPE_RUNS]
    ]
    runs += [run[::-1] for run in runs[::2]]
    if not runs:
        return None
    shapes = [_normalised(values.x[run]) for run in runs]
    # Search on the dimension that varies most within the runs, then score the best matches on all dimensions.
    dimension = np.nanargmax(np.r_[np.mean([values.x[run].std(axis=0) for run in runs], axis=0) / values.spread, 0])
    if dimension == values.x.shape[1]:
        return None
    series = np.nan_to_num(np.concatenate([part[:, dimension] for _, part in source.scan()]).astype(np.float64))
    cells, found = [], []
    if len(series) < length:
        return None
    sums, squares = (np.correlate(part, np.ones(length)) for part in (series, series**2))
    norms = np.sqrt(squares - sums**2 / length)
    for run, shape in zip(runs, shapes, strict=True):
        likeness = np.nan_to_num(np.correlate(series, shape[:, dimension]) / norms, nan=-1, posinf=-1)
        starts = np.argpartition(-likeness, min(_SHAPE_CANDIDATES, len(likeness) - 1))[:_SHAPE_CANDIDATES]
        stored = source.values((starts[:, None] + np.arange(length)).ravel()).reshape(len(starts), length, -1)
        scores = (_normalised(stored) * shape).sum(axis=(1, 2)) / (shape**2).sum()
        if scores.max() > 0.9999:
            cells.append(run)
            found.append(stored[scores.argmax()])
    return values.fit(np.concatenate(cells), np.concatenate(found)) if cells else None


def _normalised(runs: Array) -> Array:
    centred = runs - runs.mean(axis=-2, keepdims=True, dtype=np.float64)
    return np.nan_to_num(centred / np.sqrt((centred**2).sum(axis=-2, keepdims=True)), posinf=0, neginf=0)
