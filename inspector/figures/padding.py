"""A padded or packed batch as aligned heatmaps, and what a boundary costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from inspector.batches.padding import PaddedBatch, PaddedRows, outside_range, padded_rows
from inspector.core.dataset import Dataset
from inspector.core.display import listed
from inspector.core.errors import LimitError
from inspector.core.indices import Array, Mask
from inspector.core.nested import leaves
from inspector.figures import style
from inspector.figures.heatmaps import NOTICE, Mark, Panel, cells_figure

MAX_ROWS = 32
MAX_CELLS = 16_000  # a panel; with four panels that is well under 2 MB for the browser
PREVIEW_BYTES = 128 * 2**20  # past this a preview does without the observations
SHOWN_TOKENS = 40
_MOST_ENTRIES = 1024  # a larger step is an image or the like, of which one entry says little


class Field(NamedTuple):
    shape: tuple[int, ...]  # as the batch holds it
    values: Array  # (B, positions, entries)
    real: Mask
    marks: Sequence[Mark] = ()

    @property
    def n_entries(self) -> int:
        """How many entries of a step can be chosen from."""
        return self.values.shape[2] if self.values.shape[2] <= _MOST_ENTRIES else 1


@dataclass(frozen=True, eq=False)
class PadView:
    """What is drawn of a batch."""

    mask: Panel  # or the segments, for packed rows, which have no mask
    fields: dict[str, Field]
    batch: PaddedBatch
    n_zeroed: int = 0
    without_observations: bool = False

    @property
    def n_columns(self) -> int:
        """The most positions that are drawn at a time."""
        return MAX_CELLS // len(self.mask.labels)


def pad_view(ds: Dataset, episodes: Any, **options: Any) -> PadView:
    """Pad these episodes as `pad` does, and take the first MAX_ROWS rows to draw."""
    chosen = ds.select(episodes)
    rows = padded_rows(chosen, **options)
    if too_large := len(rows) * rows.row_bytes > PREVIEW_BYTES and not rows.tokens:
        options["names"] = {**options.get("names", {}), "observations": None}
        rows = padded_rows(chosen, **options)
    if len(rows) * rows.row_bytes > PREVIEW_BYTES:
        raise LimitError("This batch is too large to preview. Choose fewer episodes, or a shorter fixed length.")
    batch, numbers = rows.whole(), np.arange(len(ds))[episodes]
    key = rows.sampler.keys["seq_idx" if rows.options.pack else "mask"]
    values, cells = batch.by_rows()[key][:MAX_ROWS], batch.cells[key]
    pieces = np.split(np.arange(len(rows.cut)), rows.first_pieces[1:-1])[:MAX_ROWS]
    names = [[f"{number:,}" for number in numbers[rows.pieces.episodes[row]]] for row in pieces]
    meaning = "each segment's number" if rows.options.pack else polarity(rows.options.mask_true, values.dtype)
    mask = Panel(
        key,
        values,
        cells.real[:MAX_ROWS],
        [f"episode{'s' * (len(row) > 1)} {listed(row, 3)}" for row in names],
        f"{key} {list(batch[key].shape)}: {meaning}",
        is_mask=not rows.options.pack,
        notes=[f"{n:,} cut" if (n := rows.cut[row].sum()) else "" for row in pieces],
    )
    fields, n_zeroed = _fields(rows, batch, key), 0
    if rows.options.reward_range is not None and "rewards" in fields:
        stored = cells.gather(chosen.require_rewards("`reward_range`"), dtype=batch["rewards"].dtype)
        zeroed = cells.real & outside_range(stored, rows.options.reward_range)
        fields["rewards"] = fields["rewards"]._replace(marks=[Mark("reward set to 0", zeroed[:MAX_ROWS], NOTICE)])
        n_zeroed = int(zeroed.sum())
    return PadView(mask, fields, batch, n_zeroed, too_large)


def polarity(true_on: str, dtype: np.dtype[Any]) -> str:
    return f"{'True' if dtype.kind == 'b' else '1'} = {'real step' if true_on == 'real' else 'padding'}"


def padding_figure(view: PadView, names: Sequence[str] | None = None, entry: int = 0, start: int = 0) -> go.Figure:
    """Draw the mask above the fields `names`, by default the first. For a vector field, draw dimension `entry`."""
    panels = [view.mask]
    for name in list(view.fields)[:1] if names is None else names:
        shown = view.fields[name]
        title, size = f"{name} {list(shown.shape)}", shown.values.shape[2]
        if size > shown.n_entries:
            with np.errstate(invalid="ignore", over="ignore"):
                values, title = shown.values.mean(axis=2), f"{title}: mean of each step"
        else:
            values = shown.values[..., min(entry, size - 1)]
            title += f": entry {min(entry, size - 1)}" if size > 1 else ""
        panels.append(Panel(name, values, shown.real, view.mask.labels, title, marks=shown.marks))
    row_pixels = 20 if len(view.mask.labels) <= MAX_ROWS // 2 else 15
    return cells_figure(panels, "Position in the row", slice(start, start + view.n_columns), row_pixels)


def tokens_figure(view: PadView, start: int = 0) -> go.Figure:
    batch, labels = view.batch, view.mask.labels
    assert batch.tokens is not None
    columns = np.arange(batch["actions"].shape[1])
    per_position = {"step": columns // batch.tokens.per_step, **{key: batch[key] for key in batch.shared}}
    panels = [Panel(k, row[None], np.ones((1, len(row)), bool), [k]) for k, row in per_position.items()]
    real = batch["token_mask"] == 1
    actions = Mark("action tokens, which are 0 in observations", real & (batch["observation_mask"] == 0))
    title = f"actions {list(real.shape)}: the whole token row, hatched where token_mask is 0"
    panels.append(Panel("tokens", batch["actions"], real, labels, title, marks=[actions]))
    return cells_figure(panels, "Token", slice(start, start + SHOWN_TOKENS), numbers_up_to=SHOWN_TOKENS)


def waste_figure(boundaries: Sequence[int], shuffled: Array, by_length: Array, chosen: int | None) -> go.Figure:
    look = {"x": boundaries, "mode": "lines+markers", "hovertemplate": "boundary %{x}: %{y:.1%}"}
    traces = [
        {"name": "random batches", "y": shuffled, **look},
        {"name": "sorted by length", "y": by_length, "line_dash": "dot", **look},
    ]
    return style.figure("Boundary", "Padding in an epoch", 210, traces, **doubling_axes(boundaries, chosen))


def doubling_axes(sizes: Sequence[int], chosen: int | None) -> dict[str, Any]:
    """Build the layout for percentages against sizes on a log axis, with a line at the `chosen` size."""
    line = {"color": style.GREY, "dash": "dot", "width": 1}
    mark = {"type": "line", "x0": chosen, "x1": chosen, "y0": 0, "y1": 1, "yref": "paper", "line": line}
    return {
        "xaxis": {"type": "log", "tickvals": [size for size in sizes if size.bit_count() == 1]},
        "yaxis": {"tickformat": ".0%", "rangemode": "tozero"},
        "shapes": [] if chosen is None else [mark],
    }


def _fields(rows: PaddedRows, batch: PaddedBatch, first_key: str) -> dict[str, Field]:
    fields, arrays = {}, batch.by_rows()
    for key, role in batch.roles.items():
        real, marks = batch.cells[key].real[:MAX_ROWS], []
        if role == "observations" and rows.options.final_observation:
            steps = np.pad(batch.cells[first_key].real[:MAX_ROWS], ((0, 0), (0, 1)))
            marks = [Mark("observation after the last action", real & ~steps)]
        for (name, array), (_, held) in zip(leaves(arrays[key], key), leaves(batch[key], key), strict=True):
            if key != first_key and array.dtype.kind in "biuf" and array.size:
                fields[name] = Field(held.shape, array[:MAX_ROWS].reshape(*real.shape, -1), real, marks)
    return fields
