"""A padded batch, ours or the user's own, as aligned heatmaps; and what a boundary costs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from inspector.batches.masks.audit import Audit
from inspector.batches.padding import PaddedBatch, PaddedRows, padded_rows
from inspector.batches.padding.presets import FIELDS
from inspector.batches.padding.rows import outside_range
from inspector.core.dataset import Dataset
from inspector.core.errors import LimitError
from inspector.core.indices import Array, Indices, Mask
from inspector.core.nested import leaves
from inspector.figures import style
from inspector.figures.cells import NOTICE, Mark, Panel, cells_figure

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

    mask: Panel
    fields: dict[str, Field]
    batch: PaddedBatch = field(default_factory=PaddedBatch)
    n_zeroed: int = 0
    without_observations: bool = False

    @property
    def n_columns(self) -> int:
        """The most positions that are drawn at a time."""
        return MAX_CELLS // len(self.mask.labels)


def pad_view(ds: Dataset, episodes: Any, **options: Any) -> PadView:
    """These episodes as `pad` pads them."""
    chosen = ds.select(episodes)
    rows, every = padded_rows(chosen, **options), np.arange(len(chosen))
    if too_large := len(rows) * rows.row_bytes > PREVIEW_BYTES and not rows.tokens:
        stored = replace(chosen.stored, next_observations=None)
        rows = padded_rows(replace(chosen, observations={}, final_observations=None, stored=stored), **options)
    if len(rows) * rows.row_bytes > PREVIEW_BYTES:
        raise LimitError("This batch is too large to preview. Choose fewer episodes, or a shorter fixed length.")
    batch, grid, names = rows.episodes(every), rows.grid(every), rows.options.names
    cut, key = chosen.lengths - grid.counts, str(names["mask"])
    mask = Panel(
        key,
        batch[key],
        grid.mask,
        [f"episode {number:,}" for number in np.arange(len(ds))[episodes]],
        f"{key} {list(batch[key].shape)}: {polarity(rows.options.mask_true, batch[key].dtype)}",
        is_mask=True,
        notes=[f"{n:,} cut" if n else "" for n in cut],
    )
    fields, n_zeroed = _fields(rows, batch), 0
    if rows.options.reward_range is not None:
        stored_rewards = grid.gather(chosen.require_rewards("`reward_range`"), chosen.offsets[:-1])
        zeroed = grid.mask & outside_range(stored_rewards.astype(batch["rewards"].dtype), rows.options.reward_range)
        fields["rewards"], n_zeroed = (
            fields["rewards"]._replace(marks=[Mark("reward set to 0", zeroed, NOTICE)]),
            int(zeroed.sum()),
        )
    return PadView(mask, fields, batch, n_zeroed, too_large)


def audit_view(audit: Audit, rows: Indices) -> PadView:
    """These rows of the user's own batch, hatched where its mask says that they are padding."""
    batch, real = audit.batch, audit.real[rows]
    marks = [Mark(f.id, f.cells[rows], style.ERROR) for f in audit.faults if f.id != "inverted"]
    meaning = "0 = real step" if batch.additive else polarity(audit.true_on, np.dtype(bool))
    title = f"{batch.mask_name} {list(batch.marked.shape)}: {meaning}"
    mask = Panel(batch.mask_name, batch.marked[rows], real, [f"row {r:,}" for r in rows], title, True, marks)
    fields = {}
    for name, array in batch.fields.items():
        values = array[rows].reshape(len(rows), array.shape[1], -1)
        extra = ((0, 0), (0, array.shape[1] - real.shape[1]))
        # Cells at fault are drawn in full, to show what they hold.
        shown = np.logical_or.reduce([real, *(f.cells[rows] for f in audit.faults if f.id != "inverted")])
        shown = np.pad(shown, extra) | np.pad(shown, (extra[0], extra[1][::-1]))
        fields[name] = Field(array.shape, values, shown, [m._replace(cells=np.pad(m.cells, extra)) for m in marks])
    return PadView(mask, fields)


def polarity(true_on: str, dtype: np.dtype[Any]) -> str:
    return f"{'True' if dtype.kind == 'b' else '1'} = {'real step' if true_on == 'real' else 'padding'}"


def padding_figure(view: PadView, names: Sequence[str] | None = None, entry: int = 0, start: int = 0) -> go.Figure:
    """The mask above these fields, by default the first. Of a vector, it draws this entry."""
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
    """The layout for shares against sizes that double, with a line at the size in use."""
    line = {"color": style.GREY, "dash": "dot", "width": 1}
    mark = {"type": "line", "x0": chosen, "x1": chosen, "y0": 0, "y1": 1, "yref": "paper", "line": line}
    return {
        "xaxis": {"type": "log", "tickvals": [size for size in sizes if size.bit_count() == 1]},
        "yaxis": {"tickformat": ".0%", "rangemode": "tozero"},
        "shapes": [] if chosen is None else [mark],
    }


def _fields(rows: PaddedRows, batch: PaddedBatch) -> dict[str, Field]:
    every, options, fields = np.arange(len(rows)), rows.options, {}
    steps = rows.grid(every).mask
    longer = np.pad(steps, ((0, 0), (0, 1)))
    for role in FIELDS[2:] if rows.tokens else FIELDS:
        real, marks = longer if role == "actions" and options.flat_actions else steps, []
        if role == "observations" and options.final_observation:
            real = rows.observation_grid(every).mask
            marks = [Mark("observation after the last action", real & ~longer)]
        key = options.names.get(role)
        for name, array in leaves(batch[key], key) if key and key in batch else ():
            if array.dtype.kind in "biuf" and array.size:
                fields[name] = Field(array.shape, array.reshape(*real.shape, -1), real, marks)
    return fields
