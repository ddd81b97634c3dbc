"""How two datasets differ, and which episodes they share."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.analysis.dimensions import Dimensions, numeric_fields
from inspector.analysis.features import Moments, bin_edges, histograms, moments
from inspector.analysis.overlap import overlap
from inspector.analysis.summary import summary_as_stored
from inspector.core.column import Column
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.indices import Array
from inspector.core.views import Rows, cast

_LISTED_DIMENSIONS = 20
_DISTANCE_BINS = 256  # even bins over each dataset's range, plus as many edges at sampled values, against outliers


def compare(a: Dataset, b: Dataset, gamma: float = 1.0) -> dict[str, Any]:
    """Compare two datasets: how they differ, and what they share.

    Args:
        a: A dataset, such as the training data.
        b: Another, such as the validation data.
        gamma: The discount of the returns in the summaries.

    Returns:
        A dict that is ready for JSON, with these among its keys:

        - `a`, `b`: each dataset's summary.
        - `schema_differences`: the fields that one dataset lacks, or has with another shape or dtype.
        - `dimensions`: the most different dimensions. A `distance` is the largest gap between the two cumulative
          distributions (Kolmogorov-Smirnov): 0 if they are alike, 1 if they do not overlap.
        - `shared_episodes`: pairs of an episode of `a` and the first of `b` that equals it in all `shared_fields`.
          It is None if the fields have too little in common to tell.
        - `n_shared_observations`: the other steps of `a` whose observation occurs in `b`. They show a leak even if
          the two were cut into episodes differently, unless `observations_recur` within a dataset too.

    Example:
        >>> train, validation = ds.select(slice(50)), ds.select(slice(48, 60))
        >>> inspector.compare(train, validation)["n_shared_episodes"]
        2
    """
    require_dataset(a)
    require_dataset(b)
    dimensions = [row for pair in comparable_dimensions(a, b).values() for row in _differences(*pair)]
    dimensions.sort(key=lambda row: -row["distance"])
    return {
        "a": summary_as_stored(a, gamma),
        "b": summary_as_stored(b, gamma),
        "schema_differences": _schema_differences(a, b),
        "n_dimensions": len(dimensions),
        "dimensions": dimensions[:_LISTED_DIMENSIONS],
        **overlap(a, b, _common_columns(a, b)),
    }


def comparable_dimensions(a: Dataset, b: Dataset) -> dict[str, tuple[Dimensions, Dimensions]]:
    """Pair the numeric fields that both datasets have, by name, with floats cast to the coarser precision."""
    first, second = numeric_fields(a), numeric_fields(b)
    pairs = {}
    for name, (x, y) in _common_columns(a, b).items():
        if x.dtype.kind == y.dtype.kind == "f":  # or a constant would differ from its own copy in float32
            x, y = (cast(column, min(x.dtype, y.dtype)) for column in (x, y))
        if name in first:
            pairs[name] = replace(first[name], column=x), replace(second[name], column=y)
    return pairs


def overlaid(a: Dataset, b: Dataset, field: str, dimension: int) -> tuple[Array, Array, Array]:
    """Histogram one dimension of both datasets with the same bins. Return the edges, and each dataset's counts."""
    x, y = (dims.only(dimension) for dims in comparable_dimensions(a, b)[field])
    p, q = moments(x), moments(y)
    edges = bin_edges(np.fmin(p.minimum, q.minimum)[0], np.fmax(p.maximum, q.maximum)[0], (p.whole & q.whole)[0])
    return edges, histograms(x, [edges])[0], histograms(y, [edges])[0]


def _common_columns(a: Dataset, b: Dataset) -> dict[str, tuple[Column, Column]]:
    """Pair the fields that have the same name and shape, and are both numbers or both text."""
    second = b.named_columns()
    return {
        name: (x, y)
        for name, x in a.named_columns().items()
        if (y := second.get(name)) is not None
        and ((x.row_shape or (1,)), x.is_numeric) == ((y.row_shape or (1,)), y.is_numeric)
    }


def _schema_differences(a: Dataset, b: Dataset) -> list[dict[str, Any]]:
    first, second = (
        {name: {"shape": list(c.row_shape), "dtype": str(c.dtype)} for name, c in ds.named_columns(extras=True).items()}
        for ds in (a, b)
    )
    differing = (name for name in first | second if first.get(name) != second.get(name))
    return [{"field": name, "a": first.get(name), "b": second.get(name)} for name in differing]


def _differences(x: Dimensions, y: Dimensions) -> list[dict[str, Any]]:
    """Compute the Kolmogorov-Smirnov distance and both sides' statistics, for each dimension of one field."""
    p, q = moments(x), moments(y)
    sampled = np.hstack([_sampled_values(x), _sampled_values(y)])
    edges = [_joint_edges(p, q, d, sampled[d]) for d in range(len(x))]
    rows = []
    for d, (counts_a, counts_b) in enumerate(zip(histograms(x, edges), histograms(y, edges), strict=True)):
        if p.n_finite[d] and q.n_finite[d]:
            gaps = np.cumsum(counts_a) / p.n_finite[d] - np.cumsum(counts_b) / q.n_finite[d]
            place = {"name": x.labels[d], "field": x.name, "dimension": d}
            rows.append(
                {**place, "distance": float(np.abs(gaps).max()), "a": _statistics(p, d), "b": _statistics(q, d)}
            )
    return rows


def _sampled_values(dims: Dimensions) -> Array:
    """Sample values of each dimension. Rows are random, because a fixed stride could match the episode length."""
    if not len(dims.column) or dims.byte_counts is not None:  # bytes have a bin for each value already
        return np.zeros((len(dims), 0))
    rng = np.random.default_rng(0)
    rows = np.unique(rng.integers(len(dims.column), size=min(_DISTANCE_BINS, dims.chunk_rows)))
    values = replace(dims, column=Rows(dims.column, rows)).read(0, len(rows))
    return rng.choice(values, min(_DISTANCE_BINS, values.shape[1]), replace=False, axis=1)


def _joint_edges(p: Moments, q: Moments, d: int, sampled: Array) -> Array:
    """Merge both datasets' bin edges, and isolate each minimum and maximum, where clipped values pile up."""
    extremes = np.nan_to_num([p.minimum[d], p.maximum[d], q.minimum[d], q.maximum[d]])
    just_above = [math.nextafter(value, math.inf) for value in extremes]
    even = p.edges(d, _DISTANCE_BINS), q.edges(d, _DISTANCE_BINS)
    return np.unique(np.concatenate([*even, extremes, just_above, sampled[np.isfinite(sampled)]]))


def _statistics(found: Moments, d: int) -> dict[str, float]:
    statistics = {"min": found.minimum, "max": found.maximum, "mean": found.mean, "std": found.std}
    return {name: float(values[d]) for name, values in statistics.items()}
