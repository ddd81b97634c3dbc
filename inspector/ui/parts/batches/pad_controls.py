"""The Padding page's controls, as keywords of `pad`."""

from typing import Any, NamedTuple

import numpy as np
import streamlit as st

from inspector.analysis.episode_numbers import episode_mask, format_numbers
from inspector.batches.batching.options import SIDES
from inspector.batches.batching.values import batch_dtype, holds
from inspector.batches.padding import PAD_PRESETS, PadOptions
from inspector.batches.windows.scalers import column_statistics
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, OptionError
from inspector.core.indices import Indices
from inspector.core.nested import leaves
from inspector.figures.padding import MAX_ROWS
from inspector.ui import kit
from inspector.ui.parts.batches.shared import PRESET_HELP, changed

_FIRST_EPISODES = 8
_LONGEST = 10**7
_LISTED_BOUNDS = 32  # a larger observation gets one pair of bounds for all of its entries
_LENGTHS = ("Longest", "Multiple", "Fixed")


class Choice(NamedTuple):
    episodes: Indices
    options: dict[str, Any]  # the preset, and what differs from it
    notes: list[str]


def choose(data: kit.Data) -> Choice:
    ds, notes = data.ds, list[str]()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = kit.pick("Preset", "preset", list(PAD_PRESETS), width=125, help=PRESET_HELP)
        preset = PAD_PRESETS[name]
        episodes = _episodes(ds, notes)
        side = kit.pick("Pad side", "side", SIDES, preset.side, width=100, help="Where the padding goes.")
        value = kit.pick_number("Pad value", "value", 0, width=90, help="What padding holds. It may be nan or -inf.")
        chosen = {"side": side, "value": _held(ds, preset, value, notes), **_length(ds, episodes, preset)}
        with st.popover("More", icon=":material/tune:"):
            chosen |= _reward_range(ds) | _tokens(data, preset, notes)
    return Choice(episodes, {"preset": name} | changed(chosen, preset), notes)


def _episodes(ds: Dataset, notes: list[str]) -> Indices:
    first = np.arange(min(ds.n_episodes, _FIRST_EPISODES))
    explanation = f"The rows of the batch, as in 0-7, 12. At most {MAX_ROWS} of the {ds.n_episodes:,} selected."
    text = kit.pick_text("Episodes", "episodes", format_numbers(first), width=110, help=explanation)
    try:
        episodes = np.flatnonzero(episode_mask(text, ds.n_episodes, "Episodes"))
    except InspectorError as error:
        notes.append(f"{error} Showing the first episodes.")
        return first
    if len(episodes) > MAX_ROWS:
        notes.append(f"This batch holds the first {MAX_ROWS} of those episodes. The Export page pads them all.")
    return episodes[:MAX_ROWS] if len(episodes) else first


def _length(ds: Dataset, episodes: Indices, preset: PadOptions) -> dict[str, Any]:
    explanation = "As long as the longest episode, that rounded up to a multiple, or fixed, which cuts longer ones."
    usual = _LENGTHS[preset.boundary > 1]
    kind = kit.pick("Length", "pad_to", _LENGTHS, usual, width=120, help=explanation)
    if kind == "Multiple":
        usual_boundary = preset.boundary if preset.boundary > 1 else 32
        return {"boundary": kit.pick_int("Boundary", "boundary", 1, _LONGEST, usual_boundary, width=90)}
    if kind == "Fixed":
        return {"length": kit.pick_int("Steps", "length", 1, _LONGEST, int(np.median(ds.lengths[episodes])), width=90)}
    return {"boundary": 1}


def _held(ds: Dataset, preset: PadOptions, value: Any, notes: list[str]) -> Any:
    """The pad value, for those fields whose dtype can hold it."""
    fields: dict[str, Any] = {"observations": ds.observations, "actions": ds.actions, "rewards": ds.rewards or {}}
    if preset.names.get("infos"):
        fields["infos"] = ds.extras
    unable = {
        role: dtype
        for role, columns in fields.items()
        for _, column in leaves(columns)
        if not holds(dtype := batch_dtype(column.dtype, preset.dtype), value)
    }
    notes += [
        f"The {role} are {dtype}, which cannot hold {value}, so they are padded with 0."
        for role, dtype in unable.items()
    ]
    return {role: value for role in fields if role not in unable} if unable else value


def _reward_range(ds: Dataset) -> dict[str, Any]:
    if ds.rewards is None:
        return {}
    st.caption("A reward outside this range becomes 0, as in Trax. It is not clipped.")
    with st.container(horizontal=True):
        low = kit.pick_number("Lowest reward", "reward_low", placeholder="none", width=130)
        high = kit.pick_number("Highest reward", "reward_high", placeholder="none", width=130)
    return {} if low is None and high is None else {"reward_range": (low, high)}


def _tokens(data: kit.Data, preset: PadOptions, notes: list[str]) -> dict[str, Any]:
    explanation = "Observations and actions as one sequence of tokens. The trax-ppo preset offers it."
    if not kit.pick_flag("Serialise to tokens", "tokens", help=explanation, disabled=not preset.flat_actions):
        return {}
    if not preset.flat_actions:
        return {}
    with st.container(horizontal=True):
        vocab_size = kit.pick_int("Vocabulary size", "vocab_size", 2, 2**16, 16, width=130)
        precision = kit.pick_int("Tokens per number", "precision", 1, 8, preset.precision, width=130)
    try:
        spaces = {f"{name}_space": kit.cached(data, seen_space, name, vocab_size) for name in ("observation", "action")}
    except OptionError as error:
        notes.append(str(error))
        return {}
    notes.append("The spaces of the tokens are the ranges seen in this data. In Python, give your environment's.")
    return {"vocab_size": vocab_size, "precision": precision, **spaces}


def seen_space(ds: Dataset, name: str, vocab_size: int) -> dict[str, Any]:
    column = ds.observations if name == "observation" else ds.actions
    if isinstance(column, dict) or not column.is_numeric:
        raise OptionError(f"There are no tokens, because each {name} would have to be one array of numbers.")
    low, high = column_statistics("min_max", column).values()
    if np.isnan(low).any():
        raise OptionError(f"There are no tokens, because an {name} holds NaN.")
    if column.dtype.kind in "biu" and low.min() >= 0 and high.max() < vocab_size:
        return {"n": int(high.max()) + 1}
    if low.size > _LISTED_BOUNDS:
        low, high = low.min(), high.max()
    low, high = (np.clip(bound, *PadOptions.max_range) for bound in (low, high))
    return {"low": (np.floor(low * 100) / 100).tolist(), "high": (np.ceil(high * 100) / 100).tolist()}
