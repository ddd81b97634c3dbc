"""Labels of a dataset of many shards. The workers read them, and the outline keeps one value per episode."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from inspector.analysis.labels import find_label, label_values
from inspector.core.indices import Array
from inspector.shards.collection import Group, Sharded


def read_labels(sharded: Sharded, labels: Iterable[str], option: str) -> None:
    """Have the workers compute these labels, and store them in `sharded.whole`. An error names the `option`."""
    missing = [label for label in dict.fromkeys(labels) if label not in sharded.whole.known_labels]
    for label in missing:
        find_label(sharded.whole, label, option)
    if missing and (results := sharded.on_groups(partial(_values, missing), "Reading labels")):
        found = {label: np.concatenate([values[label] for _, values in results]) for label in missing}
        sharded.whole = replace(sharded.whole, known_labels={**sharded.whole.known_labels, **found})


def _values(labels: list[str], group: Group) -> dict[str, Array]:
    ds = group.open()
    return {label: label_values(ds, label) for label in labels}
