"""The Windows page's charts."""

from typing import Any

import numpy as np
import streamlit as st

import inspector
from inspector.batches.masks.attention import fully_masked
from inspector.batches.windows import WINDOW_PRESETS, Windows, coverage
from inspector.batches.windows.scalers import SCALERS
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.core.nested import leaves
from inspector.figures import windows as figures
from inspector.figures.frames import is_picture, picture
from inspector.figures.windows import MAX_CONTEXT, TOKENS, Window, window_at
from inspector.ui import kit
from inspector.ui.parts.batches import shared
from inspector.ui.parts.batches.window_controls import Choice, fitted_windows

_FRAMES, _CAMERAS, _FRAME_HEIGHT = 10, 2, 72
_VALUES = ("Scaled", "Raw")
_NO_OTHER = "none"


def tokens_card(data: kit.Data, window: Window, choice: Choice) -> None:
    explanation = f"A column is one step, which becomes three tokens: {', '.join(TOKENS)}. Hatched cells are padding."
    with kit.card("What the model is given", explanation):
        options, first_entry = window.rows.options, 0
        is_scaled = options.return_scale != 1 or any(getattr(options, name) is not None for name in SCALERS)
        if (last := figures.hidden_entries(window)) or is_scaled:
            with st.container(horizontal=True, vertical_alignment="bottom"):
                about = "Scaled is what the model gets. Raw is the same window before the scalers and the return scale."
                if (
                    is_scaled
                    and kit.pick("Values", "values", _VALUES, widget=st.segmented_control, help=about) == "Raw"
                ):
                    unscaled: dict[str, Any] = choice.options | dict.fromkeys(SCALERS) | {"return_scale": 1}
                    window = window_at(
                        inspector.windows(data.ds, choice.context, **unscaled), choice.episode, choice.step
                    )
                if last:
                    about = "Long vectors are drawn a few entries at a time."
                    first_entry = kit.pick_int("From entry", "entry", 0, last, 0, width=130, help=about)
        kit.chart(figures.window_figure(window, first_entry=first_entry), "window")
        _unplotted(data.ds, window)


def _unplotted(ds: Dataset, window: Window) -> None:
    """The newest steps of what a heatmap cannot show: pictures and text."""
    steps = window.steps[-_FRAMES:]
    rows = slice(ds.offsets[window.episode] + steps.start, ds.offsets[window.episode] + steps.stop)
    for name, column in [pair for pair in leaves(ds.observations, "observation") if is_picture(pair[1])][:_CAMERAS]:
        st.caption(f"{kit.md(name)} as stored, at the window's last {kit.count(len(steps), 'step')}")
        with st.container(horizontal=True, gap="xsmall"):
            for step, frame in zip(steps, column[rows], strict=True):
                shown = picture(frame, _FRAME_HEIGHT)
                st.image(shown.encoded, f"step {step:,}", shown.width, output_format="PNG")
    if texts := {name: column for name, column in ds.named_columns().items() if not column.is_numeric}:
        columns = {name: list(map(kit.values_text, column[rows])) for name, column in texts.items()}
        kit.table({"step": list(steps), **columns})


def attention_card(window: Window) -> None:
    explanation = "A token may attend to real tokens that are not later than itself. Each step is three tokens."
    with kit.card("Attention mask", explanation):
        figure = st.container()
        diagonal = kit.pick_flag("Let each position attend to itself", "diagonal")
        with figure:
            kit.chart(figures.attention_figure(window.real, diagonal), "attention")


def attention_warning(window: Window) -> None:
    n_rows = len(TOKENS) * int(fully_masked(window.real).sum())
    if n_rows and not st.session_state.get("diagonal"):
        st.warning(f"**{n_rows:,} attention rows are fully masked.** {shared.FULLY_MASKED}", icon=":material/warning:")


def context_card(data: kit.Data, choice: Choice) -> None:
    with kit.card("Padding against context length", "The padded share of all the windows that this preset samples."):
        kit.chart(figures.context_figure(*_context_costs(data, choice), choice.context), "context-chart")


def cost_text(data: kit.Data, choice: Choice) -> str:
    contexts, shares = _context_costs(data, choice)
    if np.isnan(share := shares[contexts.index(choice.context)]):
        return "This preset samples no window from these episodes."
    return f"At context length {choice.context:,}, padding is **{kit.percent(share)}** of all windows."


def _context_costs(data: kit.Data, choice: Choice) -> tuple[list[int], Array]:
    contexts = shared.doubling(choice.context, min(int(data.ds.lengths.max()), MAX_CONTEXT))
    anchoring = {name: value for name, value in choice.options.items() if name in ("preset", "top_step_fraction")}
    return contexts, kit.cached(data, _padded_shares, contexts, anchoring)


def _padded_shares(ds: Dataset, contexts: list[int], anchoring: dict[str, Any]) -> Array:
    return coverage.padded_shares(inspector.windows(ds, observation_scaler=None, **anchoring), contexts)


def sampling_card(rows: Windows, episode: int) -> None:
    explanation = "Windows are drawn uniformly, so a step that more of them hold is trained on more often."
    with kit.card(f"How often each step of episode {episode:,} is sampled", explanation):
        kit.chart(figures.sampling_figure(coverage.times_sampled(rows, episode)), "sampling")
        never = coverage.steps_never_sampled(rows)
        if never.any():
            steps, episodes = kit.count(int(never.sum()), "step"), kit.count(int((never > 0).sum()), "episode")
            st.markdown(f":orange[This preset never trains on {steps}, in {episodes}.]")
        else:
            st.markdown(f"Every step is in at least one of the {kit.count(len(rows), 'window')}.")


def comparison_card(data: kit.Data, window: Window, choice: Choice) -> None:
    name = choice.options["preset"]
    others = [preset for preset in WINDOW_PRESETS if preset != name]
    # The Decision Transformer's scaler is fitted on every observation, so on large data it has to be asked for.
    usual = _NO_OTHER if not data.is_small else others[0] if name != "d3rlpy" else others[-1]
    with kit.card("Two presets on the same step", "Outlined cells differ from the other side."), kit.guard():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            other_name = kit.pick("Compare with", "versus", [*others, _NO_OTHER], usual, width=200)
            if other_name == _NO_OTHER:
                return
            step, anchor = choice.step, WINDOW_PRESETS[other_name].anchor
            about = "One preset names a window by its first step, and the other by its last."
            if anchor != window.rows.options.anchor and kit.pick_flag("Line up their steps", "line_up", help=about):
                step = window.steps[0 if anchor == "first" else -1]
        other = window_at(fitted_windows(data, choice.context, {"preset": other_name}), choice.episode, step)
        sides = {name: (window, other), other_name: (other, window)}
        for column, (label, (own, against)) in zip(st.columns(2), sides.items(), strict=True):
            with column:
                st.caption(f"**{label}** holds {steps_text(own)}.")
                kit.chart(figures.window_figure(own, against), f"side-{label}")
        mine, theirs = _conventions(window), _conventions(other)
        rows = [
            {"Differs in": key, name: mine[key], other_name: theirs[key]} for key in mine if mine[key] != theirs[key]
        ]
        kit.table(rows)


def steps_text(window: Window) -> str:
    first, last = window.steps[0], window.steps[-1]
    return f"step {first:,}" if first == last else f"steps {first:,} to {last:,}"


def _conventions(window: Window) -> dict[str, str]:
    options, found = window.rows.options, {}
    for role in WINDOW_PRESETS["d3rlpy"].names:
        key = options.names.get(role)
        arrays = leaves(window.batch[key], key) if key and key in window.batch else ()
        first, *others = [f"{name} {list(array.shape)} {array.dtype}" for name, array in arrays] or ["none"]
        found[role.replace("_", "-")] = f"{key}, a dict of {len(others) + 1} arrays" if others else first
    found |= {
        "the anchor is the window's": f"{options.anchor} step",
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
