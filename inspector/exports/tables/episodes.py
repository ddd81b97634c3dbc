"""One row per episode."""

from collections.abc import Iterable

import numpy as np

from inspector.analysis.labels import label_columns, label_values
from inspector.analysis.returns import require_discount, returns
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.exports.tables.column_names import ColumnNamer
from inspector.exports.tables.steps import END_NAMES
from inspector.exports.tables.table import Table, table_of_arrays

_ORIGIN = ("source", "source_episode")  # columns that `rl-inspect episodes` adds


def episodes_table(ds: Dataset, *, gamma: float = 0.99, extras: str | Iterable[str] | None = None) -> Table:
    columns = episode_arrays(ds, gamma, extras)
    return table_of_arrays(
        ds.n_episodes,
        lambda start, stop: {name: array[start:stop] for name, array in columns.items()},
        assumptions=("This dataset has no rewards, so both returns are NaN.",) if ds.rewards is None else (),
    )


def episode_arrays(ds: Dataset, gamma: float, extras: str | Iterable[str] | None = None) -> dict[str, Array]:
    """Compute each episode's length, returns, end and labels. `extras` adds labels such as `max(force)`."""
    require_discount(gamma)
    unknown = np.full(ds.n_episodes, np.nan)
    columns = {
        "episode": np.arange(ds.n_episodes),
        "length": ds.lengths,
        "return": unknown if ds.rewards is None else returns(ds),
        "discounted_return": unknown if ds.rewards is None else returns(ds, gamma),
        "end": END_NAMES[ds.end_codes],
        "complete": ds.complete,
    }
    names = ColumnNamer()
    names.reserve([*columns, *_ORIGIN])
    added = extras if isinstance(extras, Iterable) and not isinstance(extras, str) else [extras] if extras else []
    for label in dict.fromkeys([*label_columns(ds), *added]):
        values = label_values(ds, label, "extras")
        columns[names.claim([label], False, prefix_if_taken="extras.")] = values
    return columns
