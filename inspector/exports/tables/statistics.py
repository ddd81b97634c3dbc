"""One row per dimension, with the statistics that normalisation needs."""

from dataclasses import replace

import numpy as np

from inspector.analysis.dimensions import Dimensions, numeric_fields
from inspector.analysis.features import moments
from inspector.analysis.quantiles import tail_quantiles
from inspector.core.dataset import Dataset
from inspector.core.display import listed
from inspector.core.indices import Array
from inspector.exports.tables.table import Table, table_of_arrays

_TAIL = 0.01
_EMPTY = {"dimension": np.zeros(0, object), "count": np.zeros(0, np.int64)} | dict.fromkeys(
    ("min", "max", "mean", "std", "q01", "q99"), np.zeros(0)
)


def statistics_table(ds: Dataset) -> Table:
    """Summarise each dimension of the observations, actions, rewards and numeric extras over all steps."""
    # Programs look rows up as `action[2]`, so the source's own names for dimensions stay out.
    fields = numeric_fields(replace(ds, metadata=replace(ds.metadata, labels={})), extras=True) if ds.n_steps else {}
    parts = {name: _rows(dims) for name, dims in fields.items()}
    columns = {key: np.concatenate([empty, *(part[key] for part in parts.values())]) for key, empty in _EMPTY.items()}
    notes = {
        "NaN and infinite values are left out of the figures of": [
            name for name, part in parts.items() if part["n_non_finite"].any()
        ],
        "Images have a row per channel, and other very large fields one row for all their values": [
            name for name, dims in fields.items() if dims.pooled
        ],
        "Fields that hold no numbers have no row": [
            name for name, column in ds.named_columns(extras=True).items() if not column.is_numeric
        ],
    }
    return table_of_arrays(
        len(columns["dimension"]),
        lambda start, stop: {key: array[start:stop] for key, array in columns.items()},
        assumptions=tuple(f"{text}: {listed(names)}." for text, names in notes.items() if names),
    )


def _rows(dims: Dimensions) -> dict[str, Array]:
    found = moments(dims)
    figures = (found.n_finite, found.minimum, found.maximum, found.mean, found.std)
    values = (np.array(dims.labels, object), *figures, *tail_quantiles(dims, found.n_finite, _TAIL))
    return dict(zip(_EMPTY, values, strict=True)) | {"n_non_finite": found.n_non_finite}
