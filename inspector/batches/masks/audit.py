"""Whether a mask agrees with the padded data that it was saved with.

The data is the witness: a cell is blank where every field holds what that field is padded with.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from inspector.batches.batching.options import POLARITIES
from inspector.batches.masks.own_batch import OwnBatch
from inspector.core.errors import require_choice
from inspector.core.indices import Array, Mask

_SAMPLED_CELLS = 512  # enough to find the commonest value
# A value under less of the padding than this is data that happens to repeat.
_PAD_SHARE = 0.25
# Where real steps can look blank, so many rows must all have the same excess before it is called a fault.
_ROWS_BEYOND_CHANCE = 4
# In rows of fewer steps, it says little that a field never holds its pad value.
_STEPS_BEYOND_CHANCE = 4


@dataclass(frozen=True, eq=False)
class Fault:
    id: str  # inverted, holes, off-by-one, covers-data or counts-padding
    message: str
    cells: Mask  # (B, T)


@dataclass(frozen=True, eq=False)
class Audit:
    batch: OwnBatch  # with episodes on the first axis
    true_on: str  # what the mask was meant to mark
    faults: list[Fault]

    @property
    def real(self) -> Mask:
        """The cells that the model will take for real steps."""
        return self.batch.marked == (self.true_on == "real")


def audit_mask(batch: OwnBatch, true_on: str | None = None) -> Audit:
    """`true_on` is "real" or "padding", by default what the mask's name suggests."""
    true_on = batch.usual_polarity if true_on is None else true_on
    require_choice("true_on", true_on, POLARITIES)
    audit = Audit(batch, true_on, list(_faults(batch, true_on)))
    turned = batch.transposed()
    # Steps on the first axis, as `pad_sequence` gives them, look like holes wherever a short episode lies between two.
    if _n_cells(audit, "holes") and len(turned.fields) == len(batch.fields):
        other = Audit(turned, true_on, list(_faults(turned, true_on)))
        ends = turned.marked[:, [0, -1]]
        aligned = (ends == ends[:1]).all(axis=0).any()
        if aligned and _n_cells(other, "holes") < _n_cells(audit, "holes") and _n_cells(other) < _n_cells(audit):
            return other
    return audit


def _n_cells(audit: Audit, kind: str | None = None) -> int:
    """The cells at fault, whatever the polarity."""
    return sum(int(f.cells.sum()) for f in audit.faults if f.id != "inverted" and kind in (None, f.id))


def _faults(batch: OwnBatch, true_on: str) -> Iterator[Fault]:
    real = batch.marked == (true_on == "real")
    fields = {name: a.reshape(*a.shape[:2], -1) for name, a in batch.fields.items()}
    fields = {name: cells for name, cells in fields.items() if not _is_a_label(cells)} or fields
    if _is_inverted(fields, real):
        meant, other = ("real steps", "padding") if true_on == "real" else ("padding", "real steps")
        yield Fault(
            "inverted",
            f"It should be true on {meant}, but it is true on {other}. A model would attend to the padding "
            "and ignore the data. Negate the mask, unless your model takes this polarity.",
            ~real,
        )
        real = ~real
    span = _reached(real) & _reached(real[:, ::-1])[:, ::-1]
    if (holes := span & ~real).any():
        yield Fault(
            "holes",
            f"It hides steps between real ones {_where(holes)}. That happens when it is made by comparing "
            "values with the pad value, which real steps can equal. Make it from the episodes' lengths.",
            holes,
        )
    yield from _edge_faults(fields, span)


def _edge_faults(fields: dict[str, Array], real: Mask) -> Iterator[Fault]:
    blanks = {name: _blank(cells, ~real) for name, cells in fields.items()}
    blank = np.logical_and.reduce(list(blanks.values()))
    hidden, counted = ~real & ~blank, _padding_counted(fields, real, blanks)
    holders = ", ".join(name for name, cells in blanks.items() if (hidden & ~cells).any())
    beside = np.pad(real, ((0, 0), (1, 1)))
    by_one = not (hidden & ~(beside[:, 2:] | beside[:, :-2]) & real.any(axis=1, keepdims=True)).any()
    if (hidden | counted).any() and by_one and max(hidden.sum(axis=1).max(), counted.sum(axis=1).max()) == 1:
        effects = ["hides one step that holds data"] * bool(hidden.any())
        effects += ["counts one step of padding as real"] * bool(counted.any())
        yield Fault(
            "off-by-one",
            f"It {' and '.join(effects)} {_where(hidden | counted)}. Check the comparison with the lengths, "
            "and whether they count actions or observations.",
            hidden | counted,
        )
        return
    if hidden.any():
        yield Fault(
            "covers-data",
            f"It hides values of {holders} that are not padding {_where(hidden)}. Either it drops real steps, "
            "or the padding was never filled in. Check that the mask and the data have the same lengths and side.",
            hidden,
        )
    if counted.any():
        yield Fault(
            "counts-padding",
            f"It takes padding for steps {_where(counted)}, so a model would train on it. Check that it "
            "is made from the lengths before padding.",
            counted,
        )


def _is_inverted(fields: dict[str, Array], real: Mask) -> bool:
    def blank_share(padding: Mask) -> float:
        blank = np.logical_and.reduce([_blank(cells, padding) for cells in fields.values()])
        return float(blank[padding].mean()) if padding.any() else 1.0

    as_meant, negated = blank_share(~real), blank_share(real)
    if blank_share(~real[:, ::-1]) > max(as_meant, negated):  # made for padding on the other side
        return False
    # The longest episode usually fills its row, so a negated mask leaves that row without a step.
    surplus_of_empty_rows = int((~real).all(axis=1).sum() - real.all(axis=1).sum())
    if negated >= _PAD_SHARE and negated > 2 * as_meant:
        return surplus_of_empty_rows >= 0
    return surplus_of_empty_rows > 0 and negated >= as_meant and not real.all(axis=1).any()


def _padding_counted(fields: dict[str, Array], real: Mask, blanks: dict[str, Mask]) -> Mask:
    """Blank cells that the mask calls real, at the ends where the batch is padded."""
    blank = np.logical_and.reduce(list(blanks.values()))
    holds_data = real & ~blank
    leading, trailing = real & ~_reached(holds_data), real & ~_reached(holds_data[:, ::-1])[:, ::-1]
    pads_left, pads_right = (bool((~real[:, end] & real.any(axis=1)).any()) for end in (0, -1))
    counted = leading & pads_left | trailing & (pads_right or not pads_left)
    # A field that holds its pad value on a step with data shows that real steps can look blank.
    witnesses = [cells[:, : real.shape[1]] for name, cells in fields.items() if not blanks[name][holds_data].any()]
    if witnesses and not (real & blank & ~leading & ~trailing).any():
        is_telling = counted.sum() > 1 and holds_data.sum() >= _STEPS_BEYOND_CHANCE * len(real)
        if is_telling or any(_is_varied(cells, holds_data) for cells in witnesses):
            return counted | (leading & (leading.sum(axis=1, keepdims=True) > 1))
    padded_rows = ~np.asarray(real.all(axis=1))
    if padded_rows.sum() < _ROWS_BEYOND_CHANCE:
        return np.zeros_like(real)
    # Only the excess that all rows share is beyond chance.
    from_edge = np.where(leading & pads_left, counted.cumsum(axis=1), counted[:, ::-1].cumsum(axis=1)[:, ::-1])
    return np.asarray(counted & padded_rows[:, None] & (from_edge <= counted[padded_rows].sum(axis=1).min()))


def _blank(cells: Array, padding: Mask) -> Mask:
    """Where one field (B, T, values) holds its pad value, which is learnt from the cells said to be padding."""
    longer = cells.shape[1] > padding.shape[1]
    if longer:  # an entry between steps is surely padding only where the steps on both sides are
        beside = np.pad(padding, ((0, 0), (1, 1)), constant_values=True)
        padding = beside[:, 1:] & beside[:, :-1]
    blank = _equal(cells, _pad_value(cells, padding))
    if padding.sum() > 1 and not blank[padding].all():
        repeats = _equal(cells[:, 1:], cells[:, :-1])  # some pad by repeating the nearest step
        for side in ((1, 0), (0, 1)):
            if (repeated := np.pad(repeats, ((0, 0), side)))[padding].all():
                blank = repeated
    if not longer:
        return blank
    # A step holds data if the entries on both sides do, or if a lone entry amid the padding does.
    around = np.pad(blank, ((0, 0), (1, 1)), constant_values=True)
    lone = padding & ~blank & around[:, 2:] & around[:, :-2]
    lone[:, -2] |= lone[:, -1]
    return (blank[:, 1:] | blank[:, :-1]) & ~lone[:, :-1]


def _pad_value(cells: Array, padding: Mask) -> Array:
    values, counts = _tally(cells, padding)
    if not len(values):
        return np.array(np.nan if np.isnan(cells[:, -1]).all(axis=-1).any() else 0)
    first = values[:, :1]
    uniform = _equal(values, first) & (~np.isfinite(first) | (first == np.round(first.astype(float))))[:, 0]
    # Between equally common values, 0 is the likeliest to be padding, and then another whole number.
    best = np.argmax(counts + 0.25 * uniform + 0.25 * (values == 0).all(axis=1))
    is_padding = uniform[best] or (counts[best] > 1 and counts[best] >= _PAD_SHARE * counts.sum()) or counts.sum() == 1
    return values[best] if is_padding else np.array(0)


def _tally(cells: Array, where: Mask) -> tuple[Array, Array]:
    """The distinct cells in an even sample of these places, and how often each occurs."""
    places = np.argwhere(where)
    places = places[:: len(places) // _SAMPLED_CELLS + 1]
    sample = np.ascontiguousarray(cells[places[:, 0], places[:, 1]])
    keys = sample.view(f"V{sample.itemsize * sample.shape[1]}").ravel()
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    return sample[firsts], counts


def _is_varied(cells: Array, where: Mask) -> bool:
    """Whether steps so seldom repeat that one would not equal the padding by chance."""
    _, counts = _tally(cells, where)
    return bool(2 * len(counts) > counts.sum()) and (cells.dtype.kind == "f" or cells.shape[2] > 1)


def _is_a_label(cells: Array) -> bool:
    """A position, the same in every row or counting on through each up to a cap, or an id. None is padded."""
    is_position = cells.shape[2] == 1 and (
        (len(cells) > 1 and (cells == cells[:1]).all())
        or (cells[:, 1:] == np.minimum(cells[:, :-1] + 1, cells.max())).all()
    )
    return bool(is_position or (cells == cells[:, :1]).all())


def _equal(a: Array, b: Array) -> Mask:
    return np.asarray(((a == b) | ((a != a) & (b != b))).all(axis=-1))


def _reached(cells: Mask) -> Mask:
    return np.logical_or.accumulate(cells, axis=1)


def _where(cells: Mask) -> str:
    row, step = np.argwhere(cells)[0]
    return f"in {cells.any(axis=1).sum():,} of {len(cells):,} rows (first in row {row:,}, position {step:,})"
