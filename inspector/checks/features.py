"""Observations and actions as a few numbers a row, so that one model fits vectors, dicts and images of any size."""

import math
from functools import partial

import numpy as np

from inspector.checks.facts import CannotCheckError, Facts, shared, stratified_sample
from inspector.checks.ranges import flat, is_image, ranges, usable
from inspector.checks.row_cache import Reduced
from inspector.core.column import Column
from inspector.core.indices import Array, Indices
from inspector.core.nested import leaves

MAX_DIMENSIONS = 48  # of all vectors together; a fit costs their square
GRID = 6  # an image becomes the mean brightness of GRID x GRID cells
MAX_IMAGES = 2  # further cameras show the same motion
MAX_CLASSES = 20  # an action with more values than this is fitted as a number
SAMPLE_ROWS = 20_000  # for fits and quantiles; more rows change neither
REAL_VALUES = 20  # distinct non-integers that make a dimension real-valued; a scaled category has fewer
DISTINCT_REAL = 0.4  # share of distinct observations; robots rest and sensors round, so it is far from all
DISTINCT_OTHER = 0.8  # images, integers and text must show more, and over DISTINCT_MIN_STEPS,
DISTINCT_MIN_STEPS = 100  # because a few steps through a grid world are all distinct too
_BUSY_ROWS = 200
_SIDE_PIXELS = 48  # a longer side is thinned out before it is pooled


class ObservationFeatures:
    """The dimensions of the observation that vary, and a coarse grid of each image.

    A *signal* is one such dimension, or one whole image, whose single cells change too seldom to be judged alone.
    """

    def __init__(self, facts: Facts) -> None:
        columns = dict(leaves(facts.ds.observations, "observation"))
        images = [name for name, column in columns.items() if is_image(column)]
        self.dimensions = _varying(facts, [name for name in columns if name not in images])
        self.images = images[:MAX_IMAGES]
        self._parts = [_picked(columns[name], _own(self.dimensions, name)) for name in dict(self.dimensions)]
        self._parts += [Reduced(columns[name], _pool, keep=True) for name in self.images]
        self.width = len(self.dimensions) + len(self.images) * GRID**2

    def __getitem__(self, rows: Indices) -> Array:
        """Read the features of these rows. Shape (K, width), float64."""
        parts = [part[rows] for part in self._parts]
        return np.concatenate([np.zeros((len(rows), 0)), *parts], axis=1, dtype=np.float64)

    def sizes(self, changes: Array) -> Array:
        """Turn changes of the features into how far each signal moved. Shape (K, signals)."""
        sizes, n = abs(changes), len(self.dimensions)
        if not self.images:
            return sizes
        return np.hstack([sizes[:, :n], sizes[:, n:].reshape(len(sizes), len(self.images), GRID**2).mean(axis=2)])

    def focus(self, signal: int) -> tuple[str, int] | None:
        return self.dimensions[signal] if signal < len(self.dimensions) else None


@shared
def features(facts: Facts) -> ObservationFeatures:
    return ObservationFeatures(facts)


@shared
def feature_sample(facts: Facts) -> Array:
    """Read the features of a bounded number of usable rows from all over the dataset."""
    return features(facts)[stratified_sample(np.flatnonzero(usable(facts)), SAMPLE_ROWS)]


@shared
def real_valued(facts: Facts) -> bool:
    """Test whether some dimension takes many non-integer values. The dtype does not tell: one-hot states are floats."""
    dimensions = feature_sample(facts)[:, : len(features(facts).dimensions)].T
    return any(len(np.unique(values[values != np.round(values)])) >= REAL_VALUES for values in dimensions)


@shared
def rarely_repeats(facts: Facts) -> bool:
    """Test whether two rows hardly ever hold the same observation by chance."""
    share = len(facts.obs_counts[0]) / facts.ds.n_steps
    if real_valued(facts):
        return share >= DISTINCT_REAL
    return share >= DISTINCT_OTHER and facts.ds.n_steps >= DISTINCT_MIN_STEPS


def measurable(facts: Facts) -> bool:
    """Test whether the distance between two observations means something."""
    return real_valued(facts) or bool(features(facts).images)


def continuous(facts: Facts) -> bool:
    return measurable(facts) and rarely_repeats(facts)


def require_continuous(facts: Facts, alternative: str = "No next observations are stored") -> None:
    """Skip the calling check, and say what the observations are instead. `alternative` is what else is lacking."""
    if not continuous(facts):
        is_text = not any(column.is_numeric for _, column in leaves(facts.ds.observations))
        kind = "text" if is_text else "often repeated" if measurable(facts) else "discrete, or too few"
        raise CannotCheckError(f"{alternative}, and the observations are {kind}.")


def action_features(facts: Facts, rows: Indices) -> Array:
    """Read each action as numbers, and a choice among a few as one-hot. Shape (K, A), float64."""
    parts = [np.zeros((len(rows), 0))]
    for part, classes in _action_plan(facts):
        parts.append(part[rows] if classes is None else part[rows] == classes)
    return np.concatenate(parts, axis=1, dtype=np.float64)


@shared
def _action_plan(facts: Facts) -> list[tuple[Reduced, Array | None]]:
    """Choose the dimensions to read of each action column, and its classes if it is a choice among a few."""
    columns = facts.action_columns
    dimensions, rows = _varying(facts, list(columns)), stratified_sample(np.flatnonzero(usable(facts)), SAMPLE_ROWS)
    plan: list[tuple[Reduced, Array | None]] = []
    for name, column in columns.items():
        if math.prod(column.row_shape) == 1 and len(classes := np.unique(column[rows])) <= MAX_CLASSES:
            plan.append((_picked(column, [0]), classes[1:]))
        elif column.is_numeric:
            plan.append((_picked(column, _own(dimensions, name)), None))
    return plan


def _varying(facts: Facts, names: list[str]) -> list[tuple[str, int]]:
    spans = {name: span for name, span in ranges(facts).items() if name in names}
    found = [np.flatnonzero(span.low < span.high) for span in spans.values()]
    if sum(map(len, found)) > MAX_DIMENSIONS:
        found = [_busy(facts, name, dims) for name, dims in zip(spans, found, strict=True)]
    # Each column gets the same quota, so that a wide one cannot crowd out the others.
    quota = MAX_DIMENSIONS
    while quota > 1 and sum(min(quota, len(dims)) for dims in found) > MAX_DIMENSIONS:
        quota -= 1
    return [(name, int(dim)) for name, dims in zip(spans, found, strict=True) for dim in stratified_sample(dims, quota)]


def _busy(facts: Facts, name: str, dims: Indices) -> Indices:
    """Keep the dimensions that are seldom at rest, if there are any. Contact forces must not crowd out joints."""
    rows = stratified_sample(np.flatnonzero(usable(facts)), _BUSY_ROWS)
    values = np.sort(Reduced(facts.columns[name], partial(_pick, dims.tolist()), keep=False)[rows], axis=0)
    busy = (values[1:] != values[:-1]).sum(axis=0) > len(rows) / 2
    return dims[busy] if busy.any() else dims


def _own(dimensions: list[tuple[str, int]], name: str) -> list[int]:
    return [dim for owner, dim in dimensions if owner == name]


def _picked(column: Column, dims: list[int]) -> Reduced:
    return Reduced(column, partial(_pick, dims), keep=not column.direct)


def _pick(dims: list[int], rows: Array) -> Array:
    values = flat(rows)
    return values if len(dims) == values.shape[1] else values[:, dims]


def _pool(images: Array) -> Array:
    """Shrink images to a grid. The two longest axes are height and width; channels and stacked frames are averaged."""
    height, width = np.sort(np.argsort(images.shape[1:], kind="stable")[-2:]) + 1
    images = np.moveaxis(images, (height, width), (-2, -1))
    down, across = (-(-side // _SIDE_PIXELS) for side in images.shape[-2:])
    grey = images[..., ::down, ::across].sum(axis=tuple(range(1, images.ndim - 2)), dtype=np.float32)
    return flat(_cell_means(grey.shape[1]).T @ grey @ _cell_means(grey.shape[2]))


def _cell_means(side: int) -> Array:
    members = (np.arange(side)[:, None] * GRID // side == np.arange(GRID)).astype(np.float32)
    return members / np.maximum(members.sum(axis=0), 1)
