"""Which episodes share a colour and a legend entry: by how they end, or by a label."""

from typing import NamedTuple

import numpy as np

from inspector.analysis.groups import Groups, value_text
from inspector.analysis.labels import plain_values, shortened
from inspector.analysis.summary import number_within
from inspector.core.episode import End
from inspector.core.indices import Array, Mask
from inspector.figures import style

_COLORS = [color for color in style.SERIES if color != style.GREY]
_NAMED_SHARE = 0.25  # if the largest groups hold fewer of the episodes, naming them says nothing
_LEGEND_LETTERS = 28


class Series(NamedTuple):
    name: str  # Plotly text
    color: str
    complete: bool
    members: Mask  # (E,)


def end_series(end_codes: Array, complete: Mask) -> list[Series]:
    return _series([(str(end), style.END_COLORS[end], end_codes == end.code) for end in End], complete)


def label_series(groups: Groups, complete: Mask) -> list[Series]:
    """Colour each group. Of too many, colour the largest, or a measurement's quartiles, or those with equal rewards."""
    sizes, values = groups.figures["n_episodes"], groups.values
    largest = np.sort(np.argsort(-sizes, kind="stable")[: len(_COLORS)])
    are_many = sizes[largest].sum() < _NAMED_SHARE * sizes.sum()
    is_measurement = values.dtype.kind == "f" and (values != np.round(values))[np.isfinite(values)].any()
    if are_many and not is_measurement and groups.comparable.any():
        sets = {"group's rewards differ": groups.comparable & ~groups.equal, "group's rewards all equal": groups.equal}
        named, rest = list(sets.items()), "nothing to compare"
    elif len(values) > len(_COLORS) and values.dtype != object and (is_measurement or are_many):
        named, rest = _quartiles(values.astype(np.float64), groups.numbers), "not finite"
    else:
        texts = (shortened(value_text(value), _LEGEND_LETTERS) for value in plain_values(values[largest]))
        named = [(style.plain(text), np.arange(len(values)) == at) for text, at in zip(texts, largest, strict=True)]
        rest = f"{len(values) - len(largest):,} more"
    parts = [(name, color, chosen[groups.numbers]) for (name, chosen), color in zip(named, _COLORS, strict=False)]
    others = ~np.any([members for *_, members in parts], axis=0)
    return _series([*parts, (rest, style.GREY, others)], complete)


def _quartiles(values: Array, numbers: Array) -> list[tuple[str, Mask]]:
    """Divide ascending values into up to four ranges that hold about equally many episodes."""
    finite = np.isfinite(values)
    limits = np.quantile(values[numbers][finite[numbers]], [0.25, 0.5, 0.75], method="lower")
    ranges, span = np.where(finite, limits.searchsorted(values), -1), values[finite][[0, -1]]
    masks = [ranges == number for number in np.unique(ranges[finite])]
    return [(" to ".join(number_within(end, *span) for end in values[mask][[0, -1]]), mask) for mask in masks]


def _series(parts: list[tuple[str, str, Mask]], complete: Mask) -> list[Series]:
    """Set each part's incomplete episodes apart, and leave out what is empty."""
    series = [
        Series(name + note, color, whole, members & (complete == whole))
        for whole, note in ((True, ""), (False, " (incomplete)"))
        for name, color, members in parts
    ]
    return [one for one in series if one.members.any()]
