"""The Windows page's controls, as keywords of `windows`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import streamlit as st

from inspector.batches.presets import EDGES, RECURRENT, SIDES, USES, WINDOW_PRESETS, WindowOptions
from inspector.batches.scalers import SCALERS
from inspector.batches.windows import Windows, window_rows
from inspector.core.dataset import Dataset
from inspector.figures.windows import MAX_CONTEXT
from inspector.ui import kit
from inspector.ui.parts.batches.shared import PRESET_HELP, changed, pick_optional

_FIRST_STEP = 11  # that the page opens on: with the default preset, the window then shows padding too
_NONE = "none"
_TYPED_PARAMETERS = ("multiplier", "shift", "low", "high")  # the others are fitted
_SCALED_ROLES = {"observation_scaler": "observations", "action_scaler": "actions", "reward_scaler": "rewards"}
_OF_ONE_USE = ("context", "side", "edge", "stride", "burn_in", "versus", "keys")  # controls that another use resets


class Choice(NamedTuple):
    episode: int
    step: int
    context: int
    burn_in: int
    options: dict[str, Any]  # the preset, and what differs from it


def pick_preset(place: Any) -> str:
    """Draw the choice of a use in `place`. The preset that the URL holds decides which use is on."""
    names = list(WINDOW_PRESETS)
    name = kit.sync_widget("preset", lambda text: names[names.index(text)], names[0], "Preset")
    st.session_state["use"] = WINDOW_PRESETS[name].use
    look: dict[str, Any] = {"format_func": str.capitalize, "label_visibility": "collapsed", "required": True}
    place.segmented_control("Use", USES, key="use", on_change=_change_use, **look)
    return name


def presets_for(use: str) -> list[str]:
    return [name for name, preset in WINDOW_PRESETS.items() if preset.use == use]


def choose(ds: Dataset, name: str) -> Choice:
    preset = WINDOW_PRESETS[name]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.selectbox("Preset", presets_for(preset.use), key="preset", width=230, help=PRESET_HELP)
        least, about = preset.anchor + 1 if isinstance(preset.anchor, int) else 1, "Steps in a window, often called K."
        context = kit.pick_int("Context length", "context", least, MAX_CONTEXT, preset.context, width=130, help=about)
        episode = kit.pick_episode(ds, width=130)
        with st.popover("Scalers", icon=":material/straighten:"):
            chosen = _scalers(ds, preset)
        with st.popover("More", icon=":material/tune:"):
            chosen |= _placement(ds, preset) | _numbers(ds, preset)
            about = "Cells at a window's start that only warm up the recurrent state. They change no array."
            usual = preset.burn_in * context // preset.context
            burn_in = (
                kit.pick_int("Burn-in", "burn_in", 0, context - 1, usual, help=about) if preset.use == RECURRENT else 0
            )
        unscaled = dict.fromkeys(SCALERS) | {"return_scale": 1}
        if any(chosen.get(option) not in (None, off) for option, off in unscaled.items()):
            about = "Scaled is what the model gets. Raw is the same window without the scalers and the return scale."
            if kit.pick("Values", "values", ("Scaled", "Raw"), widget=st.segmented_control, help=about) == "Raw":
                chosen |= unscaled
    place = f"position {preset.anchor}" if isinstance(preset.anchor, int) else f"{preset.anchor} step"
    step = kit.pick_step(int(ds.lengths[episode]), _FIRST_STEP, f"The anchor: with this preset, the window's {place}.")
    return Choice(episode, step, context, burn_in, {"preset": name} | changed(chosen, preset))


def fitted_windows(data: kit.Data, context: int, options: Mapping[str, Any]) -> Windows:
    """Build the windows, and fit each scaler once, whatever else changes."""
    specs = {name: options.get(name, getattr(WINDOW_PRESETS[options["preset"]], name)) for name in SCALERS}
    scalers = {name: kit.cached(data, _fitted, name, spec) for name, spec in specs.items() if spec is not None}
    return window_rows(data.ds, context, **{**options, **scalers})


def _change_use() -> None:
    kit.remember("preset", presets_for(st.session_state["use"])[0])
    for key in _OF_ONE_USE:
        kit.forget(key)


def _fitted(ds: Dataset, option: str, spec: Any) -> Any:
    return getattr(window_rows(ds, **{option: spec}), option)


def _scalers(ds: Dataset, preset: WindowOptions) -> dict[str, Any]:
    order = "after padding, so it moves the padding too" if preset.scale_padding else "before padding"
    st.caption(f"Statistics are fitted on all selected steps. Scaling comes {order}.")
    chosen: dict[str, Any] = {}
    for option, kinds in SCALERS.items():
        if getattr(ds, _SCALED_ROLES[option]) is None:
            continue
        usual = getattr(preset, option) or {"name": _NONE}
        name = kit.pick(option.replace("_", " ").capitalize(), option, [_NONE, *kinds], usual["name"])
        if name == _NONE:
            chosen[option] = None
            continue
        chosen[option] = dict(usual) if name == usual["name"] else {"name": name}
        for key, default in kinds[name].defaults.items():
            if (
                key in _TYPED_PARAMETERS
                and (value := pick_optional(key.capitalize(), key, default, default)) != default
            ):
                chosen[option] |= {key: value}
    return chosen


def _placement(ds: Dataset, preset: WindowOptions) -> dict[str, Any]:
    about = "Where the padding goes. With both, it stays where the missing steps would be."
    chosen: dict[str, Any] = {
        "side": kit.pick("Pad side", "side", SIDES, preset.side, st.segmented_control, help=about)
    }
    usual = preset.edge if isinstance(preset.edge, str) else EDGES[0]
    about = "Pad with a value, repeat the nearest step, cross into the next episode, or slide the window back."
    if (edge := kit.pick("Outside the episode", "edge", EDGES, usual, st.segmented_control, help=about)) != usual:
        chosen["edge"] = edge
    if preset.stride != "context":
        chosen["stride"] = kit.pick_int(
            "Stride", "stride", 1, MAX_CONTEXT, preset.stride, help="Steps between anchors."
        )
    if ds.extras:
        chosen["extras"] = tuple(kit.pick_many("Extras", "extras", list(ds.extras), []))
    return chosen


def _numbers(ds: Dataset, preset: WindowOptions) -> dict[str, Any]:
    """Ask for those numbers that bear on the preset's keys. Each has a label, a help text and a value if empty."""
    numbers: dict[str, tuple[str, str, Any]] = {}
    if "timesteps" in preset.names:
        numbers["max_timestep"] = "Highest timestep", "Later steps all get this timestep.", None
    if has_sums := ds.rewards is not None and "returns_to_go" in preset.names:
        numbers["return_scale"] = "Return scale", "Divides the returns-to-go.", 1
        numbers["target_return"] = "Target return", "Returns-to-go count down from this, not from the return.", None
    if ds.rewards is not None:
        numbers["top_step_fraction"] = "Share of steps", "Only the best episodes, up to this share of all steps.", 1
    with st.container(horizontal=True, width=320):
        chosen = {
            name: pick_optional(label, name, getattr(preset, name), if_empty, help=about, width=150)
            for name, (label, about, if_empty) in numbers.items()
        }
    if has_sums:
        about = "An episode's whole return comes on its last step."
        chosen["delay_rewards"] = kit.pick_flag("Delay rewards", "delay_rewards", help=about)
    return chosen
