"""The Padding page's charts."""

import numpy as np
import streamlit as st

from inspector.batches.coverage import padding_waste
from inspector.batches.padding import padded_rows
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.figures.padding import SHOWN_TOKENS, PadView, padding_figure, tokens_figure, waste_figure
from inspector.figures.windows import attention_figure
from inspector.ui import kit
from inspector.ui.parts.batches.shared import FULLY_MASKED, doubling, text_table

_MOST_FIELDS = 3


def batch_card(view: PadView) -> None:
    explanation = "Hatched cells are padding, whatever value they hold. Hover to read a cell."
    with kit.card("The batch", explanation):
        figure, names, entry, start = st.container(), list(view.fields), 0, 0
        with st.container(horizontal=True, vertical_alignment="bottom"):
            usual = list(dict.fromkeys([*names[:1], *(name for name in names if name in ("rewards", "position_ids"))]))
            names = kit.pick_many("Fields", "show", names, usual, max_selections=_MOST_FIELDS)
            if (n_entries := max([view.fields[name].n_entries for name in names] + [1])) > 1:
                about = "Which number of a step's vector to draw, counted in flat order."
                entry = kit.pick_int("Entry", "entry", 0, n_entries - 1, 0, width=130, help=about)
            width = max([view.mask.values.shape[1], *(field.values.shape[1] for field in view.fields.values())])
            if width > view.n_columns:
                about = f"The rows are drawn {view.n_columns:,} positions at a time."
                start = kit.pick_int("From position", "from", 0, width - view.n_columns, 0, True, help=about)
        with figure:
            kit.chart(padding_figure(view, names, entry, start), "batch")
        text_table(view.batch, 0, f"The text in the first row, {view.mask.labels[0]}.")
        if view.without_observations:
            st.caption("The observations are too large to draw. Choose fewer episodes or a shorter length to see them.")
    if n_rows := int((~view.mask.real[:, 0]).sum()):
        st.warning(
            f"**Fully masked attention rows** in {kit.count(n_rows, 'episode')}. {FULLY_MASKED}",
            icon=":material/warning:",
        )


def tokens_card(view: PadView) -> None:
    if (layout := view.batch.tokens) is None:
        return
    with kit.card("Token layout", "`significance_map` is a digit's place in its number, the most significant first."):
        st.caption(
            f"Each step is {kit.count(layout.per_observation, 'observation token')} and then "
            f"{kit.count(layout.per_step - layout.per_observation, 'action token')}. "
            "Padding is tokenised like data, so it need not be token 0."
        )
        figure, last = st.container(), max(0, view.batch["actions"].shape[1] - SHOWN_TOKENS)
        start = kit.pick_int("From token", "token", 0, last, 0, slider=True) if last else 0
        with figure:
            kit.chart(tokens_figure(view, start), "tokens-chart")


def attention_card(view: PadView) -> None:
    about = "A step attends to its own segment only. A plain causal mask would let it see the episodes before it."
    with kit.card("Attention mask of a packed row", about):
        figure = st.container()
        per_row = np.ptp(view.mask.values, axis=1)
        row = kit.pick_int("Row", "row", 0, len(per_row) - 1, int(per_row.argmax()), width=110)
        with figure:  # a row's padding is a segment too, and attends to itself
            kit.chart(attention_figure(np.ones_like(view.mask.real[row]), view.mask.values[row]), "attention")


def savings_card(data: kit.Data, length: int, pack: str) -> None:
    n_steps, n_pieces, n_rows = kit.cached(data, _packed_counts, length, pack)
    with kit.card("What packing saves", f"Over all selected episodes, in rows of {kit.count(length, 'step')}."):
        ways = {"One to a row": n_pieces, "Packed": n_rows}
        kit.metrics({way: kit.count(n, "row") for way, n in ways.items()})
        shares = [kit.percent(1 - n_steps / (n * length)) for n in ways.values()]
        st.markdown(
            f"Packing needs **{kit.percent(1 - n_rows / n_pieces)} fewer rows** on this dataset. "
            f"Padding falls from {shares[0]} of the cells to {shares[1]}."
        )
        if n_cut := data.ds.n_steps - n_steps:
            st.markdown(f":orange[Either way, this length cuts {kit.count(n_cut, 'step')}.]")


def _packed_counts(ds: Dataset, length: int, pack: str) -> tuple[int, int, int]:
    rows = padded_rows(ds, "packed", length=length, pack=pack)
    return int(rows.filled.sum()), len(rows.cut), len(rows)


def waste_card(data: kit.Data, boundary: int | None) -> None:
    """Plot the padding waste for each boundary. `boundary` is the one in use, or None if the length is fixed."""
    explanation = "Over an epoch of all selected episodes, with each batch padded to its own longest episode."
    with kit.card("Padding waste against the boundary", explanation):
        figure = st.container()
        with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
            batch_size = kit.pick_int("Batch size", "batch_size", 1, 2**20, 8, width=90)
            boundaries = doubling(boundary, int(data.ds.lengths.max()))
            shuffled, by_length = kit.cached(data, _waste, boundaries, batch_size)
            at = boundaries.index(boundary or 1)
            st.caption(
                f"At boundary {boundaries[at]:,}, random batches are {kit.percent(shuffled[at])} padding and "
                f"sorted ones {kit.percent(by_length[at])}."
            )
        with figure:
            kit.chart(waste_figure(boundaries, shuffled, by_length, boundary), "waste")


def _waste(ds: Dataset, boundaries: list[int], batch_size: int) -> list[Array]:
    return [padding_waste(ds.lengths, boundaries, batch_size, by_length=by_length) for by_length in (False, True)]
