"""The Windows page's controls, as keywords of `windows`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import streamlit as st

import inspector
from inspector.batches.batching.options import SIDES
from inspector.batches.windows import WINDOW_PRESETS, WindowOptions, Windows
from inspector.batches.windows.scalers import SCALERS
from inspector.core.dataset import Dataset
from inspector.figures.windows import MAX_CONTEXT
from inspector.ui import kit
from inspector.ui.parts.batches.shared import PRESET_HELP, changed

_CONTEXT = 20
_FIRST_STEPS = 12  # real steps in the window that the page opens on, so that it shows padding too
_NONE = "none"
_TYPED_PARAMETERS = ("multiplier", "shift", "low", "high")  # the others are fitted


class Choice(NamedTuple):
    episode: int
    step: int
    context: int
    options: dict[str, Any]  # the preset, and what differs from it


def choose(ds: Dataset) -> Choice:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = kit.pick("Preset", "preset", list(WINDOW_PRESETS), width=200, help=PRESET_HELP)
        preset = WINDOW_PRESETS[name]
        explanation = "Steps in a window, often called K. Each step is three tokens."
        context = kit.pick_int("Context length", "context", 1, MAX_CONTEXT, _CONTEXT, width=130, help=explanation)
        episode = kit.pick_episode(ds, width=130)
        with st.popover("Scalers", icon=":material/straighten:"):
            chosen = _scalers(ds, preset)
        with st.popover("More", icon=":material/tune:"):
            chosen |= _others(ds, preset)
    length = int(ds.lengths[episode])
    explanation = f"The anchor: with this preset, the window's {preset.anchor} step."
    step = kit.pick_step(
        length, _FIRST_STEPS - 1 if preset.anchor == "last" else length - _FIRST_STEPS, help=explanation
    )
    return Choice(episode, step, context, {"preset": name} | changed(chosen, preset))


def fitted_windows(data: kit.Data, context: int, options: Mapping[str, Any]) -> Windows:
    """Each scaler is fitted once, whatever else changes."""
    specs = {name: options.get(name, getattr(WINDOW_PRESETS[options["preset"]], name)) for name in SCALERS}
    scalers = {name: kit.cached(data, _fitted, name, spec) for name, spec in specs.items() if spec is not None}
    return inspector.windows(data.ds, context, **{**options, **scalers})


def _fitted(ds: Dataset, option: str, spec: Any) -> Any:
    return getattr(inspector.windows(ds, **{option: spec}), option)


def _scalers(ds: Dataset, preset: WindowOptions) -> dict[str, Any]:
    st.caption("Statistics are fitted on all selected steps. Scaling comes after padding, so it moves the padding too.")
    chosen: dict[str, Any] = {}
    for option, kinds in SCALERS.items():
        if option == "reward_scaler" and ds.rewards is None:
            continue
        usual = getattr(preset, option) or {"name": _NONE}
        name = kit.pick(option.replace("_", " ").capitalize(), option, [_NONE, *kinds], usual["name"])
        if name == _NONE:
            chosen[option] = None
            continue
        chosen[option] = dict(usual) if name == usual["name"] else {"name": name}
        for key, default in kinds[name].defaults.items():
            if key in _TYPED_PARAMETERS and (value := kit.pick_number(key.capitalize(), key, default)) != default:
                chosen[option] |= {key: value}
    return chosen


def _others(ds: Dataset, preset: WindowOptions) -> dict[str, Any]:
    chosen: dict[str, Any] = {"side": kit.pick("Pad side", "side", SIDES, preset.side, st.segmented_control)}
    numbers = {"max_timestep": ("Highest timestep", "Later steps all get this timestep.")}
    if ds.rewards is not None:
        numbers |= {
            "return_scale": ("Return scale", "Divides the returns-to-go."),
            "target_return": ("Target return", "Returns-to-go count down from this, not from the episode's return."),
            "top_step_fraction": ("Share of steps", "Train on the best episodes only, up to this share of all steps."),
        }
    with st.container(horizontal=True, width=320):
        for name, (label, explanation) in numbers.items():
            chosen[name] = kit.pick_number(
                label, name, getattr(preset, name), help=explanation, placeholder="none", width=150
            )
    if ds.rewards is not None:
        explanation = "An episode's whole return comes on its last step."
        chosen["delay_rewards"] = kit.pick_flag("Delay rewards", "delay_rewards", help=explanation)
    return chosen
