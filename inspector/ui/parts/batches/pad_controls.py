"""The Padding page's controls, as keywords of `pad`."""

from typing import Any, NamedTuple

import numpy as np
import streamlit as st

from inspector.analysis.episode_numbers import episode_mask, format_numbers
from inspector.batches.dtypes import batch_dtype, holds
from inspector.batches.presets import PAD_PRESETS, SIDES, PadOptions
from inspector.batches.scalers import column_statistics
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, OptionError
from inspector.core.indices import Indices
from inspector.core.nested import leaves
from inspector.core.views import rows_view
from inspector.figures.padding import MAX_ROWS
from inspector.ui import kit
from inspector.ui.parts.batches.shared import PRESET_HELP, changed, pick_optional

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
        name = kit.pick("Preset", "preset", list(PAD_PRESETS), width=150, help=PRESET_HELP)
        preset = PAD_PRESETS[name]
        episodes = _episodes(ds, notes)
        about = "What padding holds. It may be nan or -inf."
        chosen = {"value": _held(ds, preset, pick_optional("Pad value", "value", 0, 0, width=90, help=about), notes)}
        if preset.pack:
            chosen |= _packing(ds, episodes)
        else:
            chosen["side"] = kit.pick("Pad side", "side", SIDES[:2], width=100, help="Where the padding goes.")
            chosen |= _length(ds, episodes, preset)
        with st.popover("More", icon=":material/tune:"):
            chosen |= (_reward_range(ds) if "rewards" in preset.names else {}) | _tokens(data, preset, notes)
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


def _packing(ds: Dataset, episodes: Indices) -> dict[str, Any]:
    usual = 2 * int(ds.lengths[episodes].max())  # so that rows are shared even if all episodes are equally long
    length = kit.pick_int("Row length", "row_length", 1, _LONGEST, usual, width=110)
    about = "cut drops the steps past the row's length, and with them the ending. split puts them in further rows."
    chosen: dict[str, Any] = {"length": length}
    chosen["pack"] = kit.pick("Longer episodes", "pack", ("cut", "split"), width=130, help=about)
    if kit.pick_flag("Add attention_mask", "with_attention", help="The mask that is drawn below, as an array."):
        chosen["names"] = {"attention": "attention_mask"}
    return chosen


def _held(ds: Dataset, preset: PadOptions, value: Any, notes: list[str]) -> Any:
    """Apply the pad value to the fields whose dtype can hold it, and note that the others are padded with 0."""
    fields: dict[str, Any] = {"observations": ds.observations, "actions": ds.actions, "rewards": ds.rewards}
    fields = {role: own for role, own in (fields | {"infos": ds.extras}).items() if own and role in preset.names}
    unable = {
        role: dtype
        for role, columns in fields.items()
        for _, column in leaves(columns)
        if not holds(dtype := batch_dtype(column.dtype, preset.dtype_of(role)), value)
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
    bounds = [abs(np.array(space[side])).max() for space in spaces.values() for side in space.keys() - {"n"}]
    widest = float(max([*bounds, preset.max_range[1]]))  # or values past Trax's own range would be clipped
    return {"vocab_size": vocab_size, "precision": precision, "max_range": (-widest, widest), **spaces}


def seen_space(ds: Dataset, name: str, vocab_size: int) -> dict[str, Any]:
    column = ds.observations if name == "observation" else ds.actions
    if not isinstance(column, Column) or not column.is_numeric:
        raise OptionError(f"There are no tokens, because each {name} would have to be one array of numbers.")
    columns: list[Any] = [column]
    if name == "observation" and ds.final_observations is not None:  # they become tokens too
        columns.append(rows_view(ds.final_observations, np.flatnonzero(ds.has_final)))
    ranges = [column_statistics("min_max", one) for one in columns]
    low, high = np.min([one["minimum"] for one in ranges], axis=0), np.max([one["maximum"] for one in ranges], axis=0)
    if np.isnan(low).any():
        raise OptionError(f"There are no tokens, because an {name} holds NaN.")
    if column.dtype.kind in "biu" and low.min() >= 0 and high.max() < vocab_size:
        return {"n": int(high.max()) + 1}
    if low.size > _LISTED_BOUNDS:
        low, high = low.min(), high.max()
    low, high = (np.where(np.isinf(bound), np.clip(bound, *PadOptions.max_range), bound) for bound in (low, high))
    return {"low": (np.floor(low * 100) / 100).tolist(), "high": (np.ceil(high * 100) / 100).tolist()}
