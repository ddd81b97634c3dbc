"""What exactly does the model see at this step?"""

import numpy as np
import streamlit as st

from inspector.batches.presets import TRANSFORMERS
from inspector.figures.padding import polarity
from inspector.figures.windows import Window, location_figure, window_at
from inspector.ui import kit
from inspector.ui.parts.batches import shared
from inspector.ui.parts.batches import window_cards as cards
from inspector.ui.parts.batches.window_controls import Choice, choose, fitted_windows, pick_preset


def main() -> None:
    data = kit.current()
    preset = pick_preset(kit.title_row("Windows"))
    answer = st.container(gap="xsmall")
    choice = choose(data.ds, preset)
    rows = fitted_windows(data, choice.context, choice.options)
    window, attends = window_at(rows, choice.episode, choice.step), rows.options.use == TRANSFORMERS
    with answer:
        kit.lead(f"{lead(window)} {mask_meaning(window)}")
        st.markdown(" ".join([cards.cost_text(data, choice), *conventions(window)]))
    kit.chart(location_figure(window, choice.burn_in), "location")
    cards.values_card(window)
    *left, right = st.columns(1 + attends)
    if attends:
        with left[0]:
            cards.attention_card(window)
    with right, kit.card("The arrays", "Everything that `windows.at` returns for this one step."), kit.guard():
        kit.table(shared.output_rows(window.batch, 1))
        place = {"episode": np.array([choice.episode]), "step": np.array([choice.step])}
        shared.download(data, "Download this window", "windows", rows.row_bytes, lambda: place | window.batch)
        kit.link("Open this step in its episode", "episodes", episode=choice.episode, step=choice.step)
    if attends:
        cards.attention_warning(window)
    left_side, right = st.columns(2)
    with left_side:
        cards.context_card(data, choice)
    with right:
        cards.sampling_card(data, rows, choice)
    cards.comparison_card(data, window, choice)
    snippet(data, choice)


def lead(window: Window) -> str:
    cells, parts = window.cells, [f"**{cards.steps_text(window)}**"]
    if n_others := int(cells.real.sum()) - len(window.steps):
        parts.append(f"**{kit.count(n_others, 'step')} of other episodes**")
    sides = {"left": int(cells.real[0].argmax()), "right": int(cells.real[0, ::-1].argmax())}
    for side, n in sides.items():
        filler = kit.count(n, "repeated step") if cells.repeats else f"{kit.count(n, 'step')} of padding"
        parts += [f"**{filler}** on the {side}"] * bool(n)
    parts += ["no padding"] * bool(cells.real.all())
    seen = f"{', '.join(parts[:-1])} and {parts[-1]}"
    return f"At step {window.step:,} of episode {window.episode:,}, the model sees {seen}."


def mask_meaning(window: Window) -> str:
    batch, options = window.batch, window.rows.options
    if masks := [key for key, role in batch.roles.items() if role == "mask"]:
        name = f"each `…{options.mask_suffix}`" if options.mask_suffix else f"`{masks[0]}`"
        return f"In {name}, **{polarity(options.mask_true, batch[masks[0]].dtype)}**."
    if window.rows.anchors.main.edge == "cross" and "first" in window.rows.spans:
        return f"**There is no mask**: `{window.rows.sampler.keys['first']}` marks where the state is reset."
    return "**There is no mask**, so every cell counts as a real step."


def conventions(window: Window) -> list[str]:
    rows, options, anchors, episode = window.rows, window.rows.options, window.rows.anchors, window.episode
    remarks = [f":orange[{kit.message(note)}]" for note in rows.notes]
    rank, between = divmod(window.step - int(anchors.firsts[episode]), anchors.stride)
    if between or not 0 <= rank < anchors.counts[episode]:
        reasons = {
            "it ends an episode that did not terminate": options.skip_timeout_step
            and window.step == anchors.lengths[episode] - 1,
            "its episode is not among the best": not anchors.stops[episode],
            f"anchors lie {anchors.stride:,} steps apart": between,
            "it lies too near an end of its episode": True,
        }
        remarks.append(
            f":orange[Training never samples this window, because {next(r for r in reasons if reasons[r])}.]"
        )
    facts = {
        "The newest action is 0, since it is yet to be chosen.": options.hide_last_action,
        "Each step holds the reward of the action before it.": options.shift_rewards,
        "The final observation is a step of its own, whose action is 0.": options.final_observation,
        "This dataset has no rewards.": rows.ds.rewards is None and options.names.keys() & {"rewards", "returns_to_go"},
        "This dataset has no actions.": rows.ds.actions is None and "actions" in options.names,
        "`rtg` has one more position, for after the window. The model is given `rtg[:, :-1]`.": (
            options.return_after and "returns_to_go" in rows.spans
        ),
        f"The model gets the steps stacked as {options.layout}.": options.layout != "steps",
    }
    remarks += [fact for fact, applies in facts.items() if applies]
    if (largest := largest_padding(window)) > float(np.finfo(np.float16).max):
        remarks.append(
            f":orange[Scaling moves the padding as far as {largest:.0e} from 0, which overflows float16. "
            "A dimension that never changes does that.]"
        )
    return remarks


def largest_padding(window: Window) -> float:
    cells = window.batch.cells
    padding = [
        a[~cells[key].real[0]] for key, a in window.arrays.values() if a.dtype.kind == "f" and not cells[key].repeats
    ]
    return max([float(np.abs(values).max(initial=0)) for values in padding] + [0])


def snippet(data: kit.Data, choice: Choice) -> None:
    options = {"context": choice.context} | choice.options
    python = [
        f"windows = inspector.windows(ds{kit.keywords(options)})",
        f"batch = windows.at({choice.episode}, {choice.step})",
        "loader = windows.loader(batch_size=256)  # to train on all of them, which the command writes to a file",
    ]
    extras = [part for name in choice.options.get("extras", ()) for part in ("--extras", name)]
    flags = kit.flags({name: value for name, value in options.items() if name != "extras"})
    command = None if flags is None else ["convert", "-o", "windows.npz", "--table", "windows", *flags, *extras]
    kit.snippet(data, "\n".join(python), command)


main()
