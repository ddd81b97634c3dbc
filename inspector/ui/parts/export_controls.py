"""The Export page's choices, and the Python and the command that repeat them."""

import math
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import streamlit as st

from inspector.batches.kinds import KINDS
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.exports.catalog import FORMATS, OPTIONS, TABLES
from inspector.ui import kit

CSV_NUMBERS = 256  # a step with more, such as an image, is unwieldy as text
_WIDE, _NARROW = 230, 150
_MOST_STEPS = 1_000_000

LABELS = {
    "format": "Format",
    "table": "Table",
    "gamma": "Discount",
    "n_steps": "Steps ahead",
    "preset": "Preset",
    "side": "Pad side",
    "value": "Pad value",
    "length": "Length",
    "boundary": "Boundary",
    "context": "Context length",
    "discrete": "Actions",
    "terminal_rows": "Last rows",
    "time_window": "Time window",
    "closing_row": "Closing row",
    "unknown_end": "Unknown ends",
    "missing_final": "Missing final observation",
    "missing_rewards": "Missing rewards",
}
_DEFAULTS = {"gamma": 0.99, "n_steps": 1}  # other numbers start empty, which leaves them to the table
_RANGES = {"gamma": (0.0, 1.0), "value": (-1e9, 1e9), "time_window": (0, _MOST_STEPS)}
# What each choice gives as the option's value. None leaves the option out.
_CHOICES: dict[str, dict[str, Any]] = {
    "side": {"right": None, "left": "left"},
    "discrete": {"by dtype": None, "discrete": True, "continuous": False},
    "terminal_rows": {"keep": None, "drop": False},
    "closing_row": {"leave out": None, "write": True},
}


@dataclass(frozen=True)
class Choice:
    format: str
    table: str
    options: dict[str, Any]
    stem: str

    @property
    def file_name(self) -> str:
        return self.stem + FORMATS[self.format].suffixes[0]

    def python(self) -> str:
        return f"inspector.export(ds, {self.file_name!r}{kit.keywords(self._target('format') | self.options)})"

    def command(self) -> list[str]:
        return ["convert", "-o", self.file_name, *(kit.flags(self._target("to") | self.options) or ())]

    def _target(self, format_option: str) -> dict[str, Any]:
        return {format_option: self.format} if FORMATS[self.format].library else {"table": self.table}


def choose(data: kit.Data) -> Choice:
    """Draw the controls for the format, the table and their options."""
    ds = data.ds
    is_wide = sum(math.prod(column.row_shape) for column in ds.named_columns(extras=True).values()) > CSV_NUMBERS
    format = kit.pick(
        "Format",
        "to",
        list(FORMATS),
        "parquet" if is_wide else "csv",
        format_func=lambda name: FORMATS[name].label,
        help="\n".join(f"- **{entry.label}**: {entry.about}" for entry in FORMATS.values()),
        width=_WIDE,
    )
    info, table = FORMATS[format], "steps"
    if not info.library:
        explanation = "\n".join(f"- **{name}**: {entry.about}" for name, entry in TABLES.items())
        table = kit.pick("Table", "table", list(TABLES), help=explanation, width=_WIDE)
    names = [name for name in (info.options if info.library else TABLES[table].options) if _applies(name, ds)]
    options = {name: value for name in names if (value := _option(name, table)) is not None}
    source = re.sub(r"[^\w-]+", "-", PurePath(data.name).stem)[:60].strip("-") or "dataset"
    stem = f"{source}-{format if info.library else table}{'-v0' if format == 'minari' else ''}"
    return Choice(format, table, options, stem)


def _applies(name: str, ds: Dataset) -> bool:
    """Tell whether an option would change the export of this dataset."""
    lacks = {
        "closing_row": (ds.has_final & ~ds.ended(End.TERMINATED)).any(),
        "unknown_end": ds.ended(End.UNKNOWN).any(),
        "missing_final": not ds.has_final.all(),
        "missing_rewards": ds.rewards is None,
        "extras": False,  # the episodes table has every label already
    }
    return bool(lacks.get(name, True))


def _option(name: str, table: str) -> Any:
    option, label = OPTIONS[name], LABELS[name]
    if name == "preset":
        explanation = "The system whose names, shapes and padding to follow."
        return kit.pick(label, f"{table}-preset", list(KINDS[table].presets), help=explanation, width=_WIDE)
    if option.choices or name in _CHOICES:
        choices = _CHOICES.get(name) or {"not set": None} | {choice: choice for choice in option.choices}
        width = _NARROW if name in _CHOICES else _WIDE
        return choices[kit.pick(label, name, list(choices), help=option.help, width=width)]
    low, high = _RANGES.get(name, (1, _MOST_STEPS))

    def parse(text: str) -> Any:
        if text == "None":
            return _DEFAULTS.get(name)
        if not low <= option.type(text) <= high:
            raise ValueError(text)
        return option.type(text)

    value = kit.sync_widget(name, parse, _DEFAULTS.get(name), label)
    style: dict[str, Any] = {"format": "%g", "step": 0.01 if name == "gamma" else 1.0} if option.type is float else {}
    start: Any = "min" if name in _DEFAULTS else None
    st.number_input(label, low, high, start, key=name, help=option.help, placeholder="default", width=_NARROW, **style)
    return value
