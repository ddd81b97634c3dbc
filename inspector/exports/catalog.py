"""The tables, formats and options of an export, as plain data that the command line and the app list."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from inspector.batches.kinds import KINDS
from inspector.batches.presets import LAYOUTS, SIDES
from inspector.core.errors import OptionError, require_choice


class Option(NamedTuple):
    type: type  # on the command line, a dict is JSON or a bare word, and a list is a repeated flag
    help: str
    choices: tuple[str, ...] = ()
    nargs: int = 1


class TableInfo(NamedTuple):
    about: str
    options: tuple[str, ...] = ()  # the common options; a table of batches takes every option of its function


class FormatInfo(NamedTuple):
    label: str
    suffixes: tuple[str, ...]  # the first is the default
    about: str
    library: bool = False  # a library's own layout, which holds whole episodes and takes no table
    options: tuple[str, ...] = ()


OPTIONS = {
    "gamma": Option(float, "The discount factor."),
    "n_steps": Option(int, "Steps that each transition spans."),
    "preset": Option(
        str, "The library to follow. " + " ".join(f"{name}: {', '.join(kind.presets)}." for name, kind in KINDS.items())
    ),
    "extras": Option(list, "Carry this extra into the batch. May be repeated."),
    "names": Option(dict, "Renames the batch's keys by role. null leaves one out."),
    "layout": Option(str, "Where the time axis goes.", LAYOUTS),
    "final_observation": Option(bool, "Whether the batch holds the observation after an episode's last action."),
    "side": Option(str, "Which side is padded. With both, a window is padded wherever it leaves its episode.", SIDES),
    "value": Option(float, "The pad value."),
    "length": Option(int, "Pad or cut every episode to this many steps."),
    "boundary": Option(int, "Pad the length up to a multiple of this."),
    "pack": Option(str, "Put several episodes in a row, and cut or split any that are too long.", ("cut", "split")),
    "step_range": Option(int, "Only the steps from LOW to below HIGH, wrapping at the data's end.", nargs=2),
    "reward_range": Option(float, "Rewards outside LOW HIGH become 0. Either may be none.", nargs=2),
    "vocab_size": Option(int, "Write observations and actions as tokens of this vocabulary."),
    "observation_space": Option(dict, "How an observation becomes tokens."),
    "action_space": Option(dict, "How an action becomes tokens."),
    "precision": Option(int, "Tokens for each continuous number."),
    "max_range": Option(float, "The widest bounds of a tokenised number.", nargs=2),
    "mask_true": Option(str, "Where the mask is true.", ("real", "padding")),
    "dtype": Option(str, "The float dtype of a batch."),
    "context": Option(int, "Steps in each window."),
    "anchor": Option(dict, "The step that a window is indexed by: first, last or a position in the window."),
    "offsets": Option(dict, "For each field, the steps to take, counted from the anchor."),
    "edge": Option(dict, "How to fill steps outside the episode: value, repeat, cross or slide, or one per field."),
    "stride": Option(dict, "Steps between anchors. With context, windows do not overlap."),
    "skip_first": Option(int, "Use no anchor in this many steps at an episode's start."),
    "skip_last": Option(int, "Use no anchor in this many steps at an episode's end."),
    "pad_before": Option(int, "The most padding steps at a window's start."),
    "pad_after": Option(int, "The most padding steps at a window's end."),
    "keep_tail": Option(bool, "Whether to add a window for an episode's last steps, if no window covers them."),
    "scale_padding": Option(bool, "Whether the padding is scaled with the data."),
    "observation_scaler": Option(dict, "The scaler for observations: a name, or a name and parameters."),
    "action_scaler": Option(dict, "The scaler for actions."),
    "reward_scaler": Option(dict, "The scaler for rewards and returns-to-go."),
    "target_return": Option(float, "The return that returns-to-go count down from."),
    "return_scale": Option(float, "Divides returns-to-go."),
    "max_timestep": Option(int, "The highest timestep."),
    "hide_last_action": Option(bool, "Whether a window's newest action is 0."),
    "shift_rewards": Option(bool, "Whether each step holds the reward of the step before."),
    "delay_rewards": Option(bool, "Whether an episode's whole return comes on its last step."),
    "top_step_fraction": Option(float, "Use only the highest-return episodes, up to this share of all steps."),
    "discrete": Option(bool, "Whether ReAgent actions are discrete. By default, integers are."),
    "terminal_rows": Option(bool, "Whether the timeline keeps each episode's last row."),
    "time_window": Option(int, "Leave out timeline rows whose time_since_first is greater than this."),
    "closing_row": Option(
        bool,
        "Add a row for a truncated episode's final observation, so that d3rlpy trains on its last step.",
    ),
    "unknown_end": Option(str, "What to write for an end whose reason was not stored.", ("terminated", "truncated")),
    "missing_final": Option(
        str,
        "Where an episode has no final observation: repeat its last observation, or drop its last step.",
        ("repeat", "drop-step"),
    ),
    "missing_rewards": Option(str, "What to write for the rewards of a dataset that has none.", ("zeros",)),
}

TABLES = {
    "steps": TableInfo("One row per step. It holds the whole dataset, and reopens as the same one."),
    "episodes": TableInfo("One row per episode: its length, return, end and labels.", ("gamma", "extras")),
    "statistics": TableInfo("One row per dimension: its count, range, mean, spread and 1% and 99% quantiles."),
    **{name: TableInfo(kind.about, kind.usual_options) for name, kind in KINDS.items()},
    "reagent-pre-timeline": TableInfo(
        "One row per step, as the sparse features that ReAgent's timeline operator reads.",
        ("discrete", "missing_rewards"),
    ),
    "reagent-timeline": TableInfo(
        "Each step joined to the next, as ReAgent trains on it.",
        ("discrete", "terminal_rows", "time_window", "missing_rewards"),
    ),
}

_ENDS = ("unknown_end", "missing_rewards")
_FINALS = ("unknown_end", "missing_final", "missing_rewards")

FORMATS = {
    "csv": FormatInfo("CSV", (".csv",), "Text, with a column for each number of a vector."),
    "parquet": FormatInfo("Parquet", (".parquet", ".pq"), "Compact and typed, for pandas, Polars and DuckDB."),
    "jsonl": FormatInfo("JSON Lines", (".jsonl", ".ndjson"), "One JSON object per row."),
    "xlsx": FormatInfo("Excel", (".xlsx",), "A spreadsheet, for small tables."),
    "npz": FormatInfo("NumPy npz", (".npz",), "An array per column, for numpy.load."),
    "pt": FormatInfo("PyTorch pt", (".pt", ".pth"), "A dict of tensors, for torch.load with weights_only=True."),
    "safetensors": FormatInfo("safetensors", (".safetensors",), "A tensor per column, for any framework."),
    "hdf5": FormatInfo("HDF5", (".h5", ".hdf5"), "A dataset per column, for h5py."),
    "d4rl": FormatInfo("D4RL", (".hdf5",), "Flat HDF5 arrays with terminals and timeouts.", True, _ENDS),
    "minari": FormatInfo("Minari", ("",), "A dataset folder for minari.load_dataset.", True, _FINALS),
    "d3rlpy": FormatInfo("d3rlpy", (".h5",), "Episodes for d3rlpy's ReplayBuffer.load.", True, ("closing_row", *_ENDS)),
    "decision-transformer": FormatInfo(
        "Decision Transformer", (".pkl",), "A pickled list of paths, as its gym experiment reads.", True, _ENDS
    ),
    "mushroom": FormatInfo("MushroomRL", (".pkl",), "A pickled list of 6-tuples, one per step.", True, _FINALS),
}


def format_of(path: str | PathLike[str], format: str | None = None) -> str:
    """Return `format` if it is given, or else infer the format from the path's suffix."""
    if format is not None:
        require_choice("format", format, FORMATS)
        return format
    by_suffix = {suffix: name for name, info in FORMATS.items() if not info.library for suffix in info.suffixes}
    if (suffix := Path(path).suffix.lower()) not in by_suffix:
        raise OptionError(
            f"The name {Path(path).name!r} does not tell the format. End it in {', '.join(by_suffix)}, "
            f"or set `format` to one of: {', '.join(FORMATS)}."
        )
    return by_suffix[suffix]
