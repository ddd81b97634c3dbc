"""The Windows page's charts."""

from typing import Any

import numpy as np
import streamlit as st

from inspector.batches import coverage
from inspector.batches.batch import named_arrays
from inspector.batches.presets import WINDOW_PRESETS
from inspector.batches.scalers import SCALERS
from inspector.batches.windows import Windows, window_rows
from inspector.core.column import ArrayColumn
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.core.nested import leaves
from inspector.figures import windows as figures
from inspector.figures.frames import is_picture, picture
from inspector.figures.windows import MAX_CONTEXT, MAX_KEYS, Window, window_at
from inspector.ui import kit
from inspector.ui.parts.batches import shared
from inspector.ui.parts.batches.window_controls import Choice, fitted_windows, presets_for

_FRAMES, _FRAME_HEIGHT, _STACK_HEIGHT = 10, 72, 128
_TOKEN_ROLES = ("returns_to_go", "observations", "actions")  # a transformer gets a token for each that it has
_NO_OTHER = "none"


def values_card(window: Window) -> None:
    about = "A column is one step. Hatched cells hold a pad value, and dotted ones repeat the nearest step."
    with kit.card("What the model is given", about):
        _frames(window)
        names, first_entry = window.drawable(), 0
        with st.container(horizontal=True, vertical_alignment="bottom"):
            if len(names) > MAX_KEYS:
                label = f"Arrays to draw, {MAX_KEYS} of the {len(names):,} at a time"
                names = kit.pick_many(label, "keys", names, names[:MAX_KEYS], max_selections=MAX_KEYS)
            if last := figures.hidden_entries(window):
                about = "Long vectors are drawn a few entries at a time."
                first_entry = kit.pick_int("From entry", "entry", 0, last, 0, width=130, help=about)
        if names:
            kit.chart(figures.window_figure(window, first_entry=first_entry, names=names), "window")
        shared.text_table(window.batch, 0, "The text in this window.")


def _frames(window: Window) -> None:
    """Show the pictures among the observations, as the batch holds them: the cells up to the newest step."""
    for name, (key, array) in window.arrays.items():
        if window.batch.roles[key] != "observations" or not is_picture(ArrayColumn(array)):
            continue
        cells = window.batch.cells[key]
        stop = min(len(array), max(_FRAMES, int(cells.newest[1].max(initial=0)) + 2))
        positions = range(max(0, stop - _FRAMES), stop)
        part = f", positions {positions[0]:,} to {positions[-1]:,}" if len(positions) < len(array) else ""
        st.caption(kit.md(name + part))
        with st.container(horizontal=True, gap="xsmall"):
            for position in positions:
                caption = f"step {cells.steps[0, position]:,}"
                if not cells.real[0, position]:
                    caption = f":orange[repeats {caption}]" if cells.repeats else ":orange[padding]"
                shown = picture(array[position], _STACK_HEIGHT if len(array) <= _FRAMES // 2 else _FRAME_HEIGHT)
                st.image(shown.encoded, caption, shown.width, output_format="PNG")


def attention_card(window: Window) -> None:
    roles = [role.replace("_", "-") for role in _TOKEN_ROLES if role in window.rows.spans]
    about = (
        f"A token attends to real tokens that are not later than itself. A step has a token for: {', '.join(roles)}."
    )
    with kit.card("Attention mask", about):
        figure = st.container()
        diagonal = kit.pick_flag("Let each position attend to itself", "diagonal")
        with figure:
            kit.chart(figures.attention_figure(_real_tokens(window), diagonal=diagonal), "attention")


def attention_warning(window: Window) -> None:
    n_rows = int(_real_tokens(window).argmax())
    if n_rows and not st.session_state.get("diagonal"):
        st.warning(f"**{n_rows:,} attention rows are fully masked.** {shared.FULLY_MASKED}", icon=":material/warning:")


def _real_tokens(window: Window) -> Array:
    """Mark the tokens that the model treats as real. Without a mask, that is every token."""
    spans = window.rows.spans
    return (window.cells.real[0] | ("mask" not in spans)).repeat(sum(role in spans for role in _TOKEN_ROLES))


def context_card(data: kit.Data, choice: Choice) -> None:
    with kit.card("Padding against context length", "The padded share of all the windows that this preset samples."):
        kit.chart(figures.context_figure(*_context_costs(data, choice), choice.context), "context-chart")


def cost_text(data: kit.Data, choice: Choice) -> str:
    contexts, shares = _context_costs(data, choice)
    if np.isnan(share := shares[contexts.index(choice.context)]):
        return "This preset samples no window from these episodes."
    return f"At context length {choice.context:,}, padding is **{kit.percent(share)}** of all windows."


def _context_costs(data: kit.Data, choice: Choice) -> tuple[list[int], Array]:
    anchor = WINDOW_PRESETS[choice.options["preset"]].anchor
    contexts = shared.doubling(choice.context, min(int(data.ds.lengths.max()), MAX_CONTEXT))
    contexts = [context for context in contexts if isinstance(anchor, str) or context > anchor]
    return contexts, kit.cached(data, _padded_shares, contexts, _anchoring(choice))


def _anchoring(choice: Choice) -> dict[str, Any]:
    """Keep the options that decide which windows there are."""
    kept = {
        name: value
        for name, value in choice.options.items()
        if name in ("preset", "top_step_fraction", "edge", "stride")
    }
    return kept | dict.fromkeys(SCALERS)


def _padded_shares(ds: Dataset, contexts: list[int], anchoring: dict[str, Any]) -> Array:
    return coverage.padded_shares(window_rows(ds, **anchoring).anchors, contexts)


def _never_trained(ds: Dataset, context: int, burn_in: int, anchoring: dict[str, Any]) -> tuple[int, int]:
    never = coverage.steps_never_trained(window_rows(ds, context, **anchoring).anchors, burn_in)
    return int(never.sum()), int(np.count_nonzero(never))


def sampling_card(data: kit.Data, rows: Windows, choice: Choice) -> None:
    about = "Windows are drawn uniformly, so a step that more of them hold, past the burn-in, is trained on more often."
    with kit.card(f"How often each step of episode {choice.episode:,} is trained on", about):
        times = coverage.times_trained(rows.anchors, choice.episode, choice.burn_in)
        kit.chart(figures.sampling_figure(times), "sampling")
        n_steps, n_episodes = kit.cached(data, _never_trained, choice.context, choice.burn_in, _anchoring(choice))
        if n_steps:
            steps, episodes = kit.count(n_steps, "step"), kit.count(n_episodes, "episode")
            reason = f" A burn-in of {choice.burn_in:,} is counted." if choice.burn_in else ""
            st.markdown(f":orange[This preset never trains on {steps}, in {episodes}.]{reason}")
        else:
            st.markdown(f"Every step is in at least one of the {kit.count(len(rows), 'window')}.")


def comparison_card(data: kit.Data, window: Window, choice: Choice) -> None:
    name = choice.options["preset"]
    others = [preset for preset in presets_for(window.rows.options.use) if preset != name]
    # Some presets fit a scaler on every observation, so on large data a comparison has to be asked for.
    usual = _NO_OTHER if not data.is_small else "decision-transformer" if name == "d3rlpy" else others[0]
    with kit.card("Two presets on the same step", "Outlined cells differ from the other side."), kit.guard():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            other_name = kit.pick("Compare with", "versus", [*others, _NO_OTHER], usual, width=200)
            if other_name == _NO_OTHER:
                return
            step, anchor = choice.step, WINDOW_PRESETS[other_name].anchor
            about = "One preset names a window by its first step, and the other by its last."
            differ = {anchor, window.rows.options.anchor} == {"first", "last"}
            if differ and kit.pick_flag("Line up their steps", "line_up", help=about):
                step = int(window.steps[0 if anchor == "first" else -1])
        context = max(choice.context, anchor + 1) if isinstance(anchor, int) else choice.context
        other = window_at(fitted_windows(data, context, {"preset": other_name}), choice.episode, step)
        sides = {name: (window, other), other_name: (other, window)}
        for column, (label, (own, against)) in zip(st.columns(2), sides.items(), strict=True):
            with column:
                st.caption(f"**{label}** holds {steps_text(own)}.")
                kit.chart(figures.window_figure(own, against), f"side-{label}")
        mine, theirs = _conventions(window), _conventions(other)
        pairs = {key: (mine.get(key, "none"), theirs.get(key, "none")) for key in mine | theirs}
        rows = [{"Differs in": key, name: a, other_name: b} for key, (a, b) in pairs.items() if a != b]
        kit.table(rows)


def steps_text(window: Window) -> str:
    first, last = window.steps[0], window.steps[-1]
    return f"step {first:,}" if first == last else f"steps {first:,} to {last:,}"


def _conventions(window: Window) -> dict[str, str]:
    options, found, batch = window.rows.options, {}, window.batch
    for role in dict.fromkeys(batch.roles.values()):
        arrays = named_arrays({key: batch[key] for key in batch.roles if batch.roles[key] == role})
        first, *others = [f"{name} {list(array.shape)} {array.dtype}" for name, array in arrays] or ["none"]
        found[role.replace("_", "-")] = f"{first}, and {len(others)} more" if others else first
    found |= {
        "the anchor's position": str(options.anchor),
        "outside the episode": window.rows.anchors.main.edge,
        "steps between anchors": str(options.stride),
        "final observation": "is a step" if options.final_observation else "is no step",
        "windows sampled": f"{len(window.rows):,}",
        "first timestep": str(options.first_timestep),
        "highest timestep": str(options.max_timestep).lower(),
        "pad values": ", ".join(f"{k} {v}" for k, v in options.value.items()) + ", others 0" if options.value else "0",
        "the newest action": "is 0, since it is yet to be chosen" if options.hide_last_action else "is as stored",
        "a step holds the reward of": "the step before" if options.shift_rewards else "that step",
        "returns-to-go are divided by": kit.number(options.return_scale),
    }
    for option in SCALERS:
        names = {scaler.name for _, scaler in leaves(getattr(window.rows, option)) if scaler}
        found[option.replace("_", " ")] = ", ".join(sorted(names)) or "none"
    return found
