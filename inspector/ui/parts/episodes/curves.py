"""Which of an episode's values are drawn over time, and the batches in which the player gets them."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis.summary import significant_digits
from inspector.core.dataset import Dataset
from inspector.figures import style
from inspector.figures.episode import (
    DOTTED_STEPS,
    LINES,
    RETURN_TO_GO,
    Curves,
    default_fields,
    has_numbers,
    read_curves,
    return_to_go,
)
from inspector.ui import kit

VISIBLE_STEPS = 1000
_MOST_PANELS, _MOST_TICKS = 12, 8


class CurveChoice(NamedTuple):
    fields: tuple[str, ...]
    first_dimension: int
    gamma: float


class Flag(NamedTuple):
    """A step at which a check found something."""

    step: int
    finding: str
    is_error: bool


def choose_curves(ds: Dataset, gamma: float) -> CurveChoice:
    """Draw the pickers of the fields and of their first dimension, in a horizontal container."""
    columns = {name: column for name, column in ds.named_columns(extras=True).items() if has_numbers(column)}
    usual = default_fields(ds)
    options = list(dict.fromkeys([*usual, *columns]))
    fields = kit.pick_many("Curves", "curves", options, usual, max_selections=_MOST_PANELS, wrap=True)
    widest = max((math.prod(columns[name].row_shape) for name in fields if name in columns), default=0)
    first = 0
    if widest > LINES:
        explanation = f"A field of more than {LINES} dimensions shows {LINES} of them, from this one."
        first = kit.pick_int("First dimension", "dimension", 0, widest - 1, 0, help=explanation, step=LINES, width=150)
    return CurveChoice(tuple(fields), first, gamma)


def curves_batch(data: kit.Data, episode: int, steps: range, choice: CurveChoice, flags: Sequence[Flag]) -> Any:
    """Give the chosen curves over these steps, as `drawCurves` in player.js takes them."""
    gap = next(n * 10**k for k in range(9) for n in (1, 2, 5) if n * 10**k * _MOST_TICKS >= len(steps))
    marks = [{"step": f.step, "color": style.ERROR if f.is_error else style.GREY} for f in flags if f.step in steps]
    panels = [_panel(_read(data, name, episode, steps, choice)) for name in choice.fields]
    return {"start": steps.start, "length": len(steps), "ticks": list(steps[::gap]), "flags": marks, "panels": panels}


def _read(data: kit.Data, name: str, episode: int, steps: range, choice: CurveChoice) -> Curves:
    if name != RETURN_TO_GO or data.ds.rewards is None:
        return read_curves(data.ds, name, episode, steps, choice.first_dimension)
    values = kit.cached(data, return_to_go, episode, choice.gamma)[steps.start : steps.stop]
    return Curves(name if choice.gamma == 1 else f"{name} at γ = {choice.gamma:g}", values[:, None], [""])


def _panel(curves: Curves) -> dict[str, Any]:
    """Write the values as text, which serves both the line and its readout, and in which JSON can carry a NaN."""
    title, values, labels = curves
    is_whole = values.dtype.kind in "biu"
    lines = []
    for label, line, color in zip(labels, values.T, cycle(style.SERIES), strict=False):
        finite = line[np.isfinite(line)].tolist() or [0]
        spec = "d" if is_whole else f".{significant_digits(min(finite), max(finite))}g"
        lines.append({"label": label, "color": color, "values": [format(value, spec) for value in line.tolist()]})
    texts = [text for line in lines for text in line["values"] if math.isfinite(float(text))] or [""]
    low, high = (find(texts, key=lambda text: float(text or 0)) for find in (min, max))
    look = {"stepped": is_whole, "dotted": len(values) <= DOTTED_STEPS}
    return {"title": title, "lines": lines, "low": low, "high": high, **look}
