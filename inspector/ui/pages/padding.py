"""What does a padded batch look like, and is its mask right?"""

import numpy as np
import streamlit as st

from inspector.analysis.episode_numbers import format_numbers
from inspector.batches.padding.rows import PaddedRows, padded_rows, unstored_finals_note
from inspector.figures.padding import PadView, pad_view, polarity
from inspector.ui import kit
from inspector.ui.parts.batches import pad_cards, shared
from inspector.ui.parts.batches.own_batch import own_batch_view
from inspector.ui.parts.batches.pad_controls import Choice, choose

VIEWS = ("This dataset", "Your own batch")


def main() -> None:
    with kit.title_row("Padding"):
        view = kit.pick("Batch", "batch_of", VIEWS, widget=st.segmented_control, label_visibility="collapsed")
    if view == VIEWS[0]:
        dataset_view(kit.current())
    else:
        own_batch_view()


def dataset_view(data: kit.Data) -> None:
    answer = st.container(gap="xsmall")
    choice = choose(data)
    for note in choice.notes:
        st.caption(f":material/info: {kit.message(note)}")
    rows = padded_rows(data.ds.select(choice.episodes), **choice.options)
    with kit.guard():
        view = kit.cached(data, pad_view, choice.episodes, **choice.options)
        with answer:
            kit.lead(lead(rows, view))
            if remarks := conventions(rows, view):
                st.markdown(" ".join(remarks))
        pad_cards.tokens_card(view)
        pad_cards.batch_card(view)
    left, right = st.columns(2)
    with left, kit.card("What the model gets", "Every array that `pad` returns for these episodes."), kit.guard():
        kit.table(shared.output_rows(rows, len(rows)))
        shared.download(data, "Download this batch", rows.ds, "padded", len(rows) * rows.row_bytes, choice.options)
    with right:
        pad_cards.waste_card(data, None if rows.options.length else rows.options.boundary)
    snippet(data, choice)


def lead(rows: PaddedRows, view: PadView) -> str:
    meaning = polarity(rows.options.mask_true, view.mask.values.dtype)
    return (
        f"**{kit.percent(1 - view.mask.real.mean()).capitalize()}** of this batch is padding: "
        f"{kit.count(len(rows), 'episode')} in rows of {kit.count(rows.width, 'step')}. "
        f"In `{view.mask.name}`, **{meaning}**."
    )


def conventions(rows: PaddedRows, view: PadView) -> list[str]:
    """What happens to the data here besides padding."""
    options, remarks = rows.options, []
    if (cut := np.maximum(rows.ds.lengths - rows.width, 0)).any():
        steps, episodes = kit.count(int(cut.sum()), "step"), kit.count(int((cut > 0).sum()), "episode")
        remarks.append(f":orange[The fixed length cuts {steps} from the end of {episodes}.]")
    if options.reward_range is not None:
        remarks.append(
            f":orange[The range sets {kit.count(view.n_zeroed, 'reward')} to 0, and leaves the mask as it is.]"
        )
    if options.final_observation:
        remarks.append("Observations have one more column, for the one after the last action.")
        if (lacking := rows.n_without_following) and rows.tokens:
            remarks.append(f":orange[{kit.md(unstored_finals_note(lacking))}]")
        elif lacking:
            remarks.append(f"It was not stored for {kit.count(lacking, 'episode')}, so there it is padding.")
    if options.flat_actions and not rows.tokens:
        remarks.append("Actions get one more step of padding, and each row is flattened.")
    return remarks


def snippet(data: kit.Data, choice: Choice) -> None:
    python = f"batch = inspector.pad(ds.select({choice.episodes.tolist()}){kit.keywords(choice.options)})"
    flags, command = kit.flags(choice.options), None
    if flags is not None and not data.view.selection:  # --episodes counts before the sidebar's selection
        numbers = format_numbers(choice.episodes, limit=None)
        command = ["convert", "--episodes", numbers, "-o", "padded.npz", "--table", "padded", *flags]
    kit.snippet(data, python, command)


main()
