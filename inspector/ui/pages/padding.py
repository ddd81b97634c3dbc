"""What does a padded or packed batch look like?"""

import numpy as np
import streamlit as st

from inspector.analysis.episode_numbers import format_numbers
from inspector.batches.padding import PaddedRows, padded_rows
from inspector.figures.padding import MAX_ROWS, PadView, pad_view, polarity
from inspector.ui import kit
from inspector.ui.parts.batches import pad_cards, shared
from inspector.ui.parts.batches.pad_controls import Choice, choose


def main() -> None:
    data = kit.current()
    kit.title_row("Padding")
    answer = st.container(gap="xsmall")
    choice = choose(data)
    for note in choice.notes:
        st.caption(f":material/info: {kit.message(note)}")
    rows = padded_rows(data.ds.select(choice.episodes), **choice.options)
    shapes = rows[:0]
    with kit.guard():
        view = kit.cached(data, pad_view, choice.episodes, **choice.options)
        shapes.update({key: view.batch[key] for key in shapes.shared})
        with answer:
            kit.lead(lead(rows, view))
            if remarks := conventions(rows, view):
                st.markdown(" ".join(remarks))
        pad_cards.tokens_card(view)
        pad_cards.batch_card(view)
        if rows.options.pack:
            pad_cards.attention_card(view)
    left, right = st.columns(2)
    with left, kit.card("What the model gets", "Every array that `pad` returns for these episodes."), kit.guard():
        kit.table(shared.output_rows(shapes, len(rows)))
        numbers = {"episode": choice.episodes[rows.pieces.episodes]}  # of each row, or of each packed segment
        shared.download(
            data, "Download this batch", "padded", len(rows) * rows.row_bytes, lambda: numbers | rows.whole()
        )
    with right:
        if rows.options.pack:
            pad_cards.savings_card(data, rows.width, rows.options.pack)
        else:
            pad_cards.waste_card(data, None if rows.options.length else rows.options.boundary)
    snippet(data, choice)


def lead(rows: PaddedRows, view: PadView) -> str:
    share, episodes = kit.percent(1 - rows.filled.mean() / rows.width), kit.count(rows.ds.n_episodes, "episode")
    shape = f"{kit.count(len(rows), 'row') if rows.options.pack else 'rows'} of {kit.count(rows.width, 'step')}"
    meaning = f"In `{view.mask.name}`, **{polarity(rows.options.mask_true, view.mask.values.dtype)}**."
    if rows.options.pack:
        meaning = "**There is no padding mask**: a row's padding is a segment of its own, with its own positions."
    return f"**{share.capitalize()}** of this batch is padding: {episodes} in {shape}. {meaning}"


def conventions(rows: PaddedRows, view: PadView) -> list[str]:
    """Say what happens to the data here besides padding."""
    options, remarks = rows.options, [f":orange[{kit.message(note)}]" for note in rows.notes]
    if rows.cut.any():
        steps, episodes = kit.count(int(rows.cut.sum()), "step"), kit.count(int(np.count_nonzero(rows.cut)), "episode")
        remarks.append(f":orange[The fixed length cuts {steps} from the end of {episodes}.]")
    if options.reward_range is not None:
        remarks.append(
            f":orange[The range sets {kit.count(view.n_zeroed, 'reward')} to 0, and leaves the mask as it is.]"
        )
    if options.final_observation:
        remarks.append("Observations have one more column, for the one after the last action.")
        if rows.n_without_following and not rows.tokens:
            remarks.append(
                f"It was not stored for {kit.count(rows.n_without_following, 'episode')}, so there it is padding."
            )
    if options.flat_actions and not rows.tokens:
        remarks.append("Actions get one more step of padding, and each row is flattened.")
    if options.layout == "flat":
        remarks.append("The model gets these rows end to end, as one axis.")
    if len(rows) > MAX_ROWS:
        remarks.append(f"The first {MAX_ROWS} rows are drawn.")
    return remarks


def snippet(data: kit.Data, choice: Choice) -> None:
    python = f"batch = inspector.pad(ds.select({choice.episodes.tolist()}){kit.keywords(choice.options)})"
    flags, command = kit.flags(choice.options), None
    if flags is not None and not data.view.selection:  # --episodes counts before the sidebar's selection
        numbers = format_numbers(choice.episodes, limit=None)
        command = ["convert", "--episodes", numbers, "-o", "padded.npz", "--table", "padded", *flags]
    kit.snippet(data, python, command)


main()
