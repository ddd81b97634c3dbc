"""Which of an episode's values are drawn over time, and the batches in which the player gets them."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis.returns import sums_to_go
from inspector.analysis.summary import significant_digits
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.core.views import sliced
from inspector.figures import style
from inspector.figures.frames import is_picture
from inspector.ui import kit

RETURN_TO_GO = "return-to-go"
VISIBLE_STEPS = 1000
LINES = 8  # in one panel; more cannot be told apart
_DEFAULT_PANELS, _MOST_PANELS = 6, 12
_DOTTED_STEPS = 40  # up to here each step gets a dot
_MOST_TICKS = 8
_MATRIX_VALUES = 4096  # up to this size a picture may as well be a matrix, so its numbers are offered too


class CurveChoice(NamedTuple):
    fields: tuple[str, ...]
    first_dimension: int
    gamma: float


class Flag(NamedTuple):
    """A step at which a check found something."""

    step: int
    finding: str
    is_error: bool


def has_numbers(column: Column) -> bool:
    """Tell whether a field's single numbers are worth showing, unlike the pixels of a camera."""
    size = math.prod(column.row_shape)
    return column.is_numeric and size > 0 and (size <= _MATRIX_VALUES or not is_picture(column))


def choose_curves(ds: Dataset, gamma: float) -> CurveChoice:
    """Draw the pickers of the fields and of their first dimension, in a horizontal container."""
    columns = {name: column for name, column in ds.named_columns(extras=True).items() if has_numbers(column)}
    rewards = ["reward", RETURN_TO_GO] if ds.rewards is not None else []
    main = [name for prefix in ("action", "observation") for name in ds.named_columns() if name.startswith(prefix)]
    usual = [*rewards, *(name for name in main if name in columns and not _is_surely_image(columns[name]))]
    options = list(dict.fromkeys([*usual, *columns]))
    fields = kit.pick_many("Curves", "curves", options, usual[:_DEFAULT_PANELS], max_selections=_MOST_PANELS, wrap=True)
    widest = max((math.prod(columns[name].row_shape) for name in fields if name in columns), default=0)
    first = 0
    if widest > LINES:
        explanation = f"A field of more than {LINES} dimensions shows {LINES} of them, from this one."
        first = kit.pick_int("First dimension", "dimension", 0, widest - 1, 0, help=explanation, step=LINES, width=150)
    return CurveChoice(tuple(fields), first, gamma)


def return_to_go(ds: Dataset, episode: int, gamma: float) -> Array:
    rewards = ds.require_rewards("The return-to-go")[ds.offsets[episode] : ds.offsets[episode + 1]]
    return sums_to_go(rewards, np.array([len(rewards)]), gamma)


def curves_batch(data: kit.Data, episode: int, steps: range, choice: CurveChoice, flags: Sequence[Flag]) -> Any:
    """Give the chosen curves over these steps, as `drawCurves` in player.js takes them."""
    gap = next(n * 10**k for k in range(9) for n in (1, 2, 5) if n * 10**k * _MOST_TICKS >= len(steps))
    marks = [{"step": f.step, "color": style.ERROR if f.is_error else style.GREY} for f in flags if f.step in steps]
    panels = [_panel(*_read(data, name, episode, steps, choice)) for name in choice.fields]
    return {"start": steps.start, "length": len(steps), "ticks": list(steps[::gap]), "flags": marks, "panels": panels}


def _is_surely_image(column: Column) -> bool:
    return is_picture(column) and (column.dtype == np.uint8 or len(column.row_shape) > 2)


def _read(data: kit.Data, name: str, episode: int, steps: range, choice: CurveChoice) -> tuple[str, Array, list[str]]:
    """Read one panel: its title, its values of shape (T, D), and a label for each of the D lines."""
    ds = data.ds
    if name == RETURN_TO_GO and ds.rewards is not None:
        values = kit.cached(data, return_to_go, episode, choice.gamma)[steps.start : steps.stop]
        return name if choice.gamma == 1 else f"{name} at γ = {choice.gamma:g}", values[:, None], [""]
    column, start = ds.named_columns(extras=True)[name], int(ds.offsets[episode])
    width = math.prod(column.row_shape)
    first = 0 if width <= LINES else min(choice.first_dimension, width - 1)
    dimensions = range(first, min(first + LINES, width))
    chunks = sliced(column, start + steps.start, start + steps.stop).chunks()
    values = np.concatenate([rows.reshape(len(rows), width)[:, dimensions] for _, rows in chunks])
    given = ds.metadata.labels.get(name, ())
    indices = (",".join(map(str, np.unravel_index(i, column.row_shape or (1,)))) for i in dimensions)
    labels = list(given[first : first + LINES]) if len(given) == width else [f"[{i}]" * (width > 1) for i in indices]
    return name if width <= LINES else f"{name} ({first} to {dimensions[-1]} of {width:,})", values, labels


def _panel(title: str, values: Array, labels: list[str]) -> dict[str, Any]:
    """Write the values as text, which serves both the line and its readout, and in which JSON can carry a NaN."""
    is_whole = values.dtype.kind in "biu"
    lines = []
    for label, line, color in zip(labels, values.T, cycle(style.SERIES), strict=False):
        finite = line[np.isfinite(line)].tolist() or [0]
        spec = "d" if is_whole else f".{significant_digits(min(finite), max(finite))}g"
        lines.append({"label": label, "color": color, "values": [format(value, spec) for value in line.tolist()]})
    texts = [text for line in lines for text in line["values"] if math.isfinite(float(text))] or [""]
    low, high = (find(texts, key=lambda text: float(text or 0)) for find in (min, max))
    look = {"stepped": is_whole, "dotted": len(values) <= _DOTTED_STEPS}
    return {"title": title, "lines": lines, "low": low, "high": high, **look}
