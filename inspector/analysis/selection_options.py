"""The options that select episodes, as data. Python, the command line and the sidebar are all built from it.

It imports nothing heavy, so that `rl-inspect --help` stays quick.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

ANY_FINDING = "any"
DEFAULT_VALIDATION_FRACTION = 0.1


@dataclass(frozen=True)
class SelectionOption:
    name: str
    kind: type  # int, float, bool or str
    label: str
    help: str
    metavar: str = ""
    choices: tuple[str, ...] = ()
    many: bool = False  # it takes several values, and its flag may be repeated
    default: Any = None

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


_ENDS = ("terminated", "truncated", "open", "unknown")
_FINDING = f"a check's id, or '{ANY_FINDING}' for every error and warning"
_COMPLETE = "Keep only complete episodes, or only incomplete ones, whose start or end may be missing."
_END = "Keep episodes that ended this way. Open: the recording stops first. Unknown: the data gives no reason."
_WHERE = (
    "Keep episodes by a scalar extra on their last step, as in task=lift or success=true, or over all their steps, as "
    "in 'max(force)>=10'. Several values of one label keep any of them."
)

# In the order in which they apply: the conditions, then top, first, sample and split.
SELECTION_OPTIONS = (
    SelectionOption("where", str, "Labels", _WHERE, "CONDITION", many=True),
    SelectionOption("episodes", str, "Episode numbers", "Keep these episodes, as in 0-9,15,40-.", "NUMBERS"),
    SelectionOption("without_episodes", str, "Leave out episodes", "Leave out these episodes.", "NUMBERS"),
    SelectionOption("from_source", str, "Source", "Keep episodes from this file: name or pattern.", "NAME", many=True),
    SelectionOption("end", str, "End reason", _END, choices=_ENDS, many=True),
    SelectionOption("complete", bool, "Completeness", _COMPLETE),
    SelectionOption("min_length", int, "Shortest length", "Keep episodes of at least this many steps.", "N"),
    SelectionOption("max_length", int, "Longest length", "Keep episodes of at most this many steps.", "N"),
    SelectionOption("min_return", float, "Lowest return", "Keep episodes with at least this return.", "X"),
    SelectionOption("max_return", float, "Highest return", "Keep episodes with at most this return.", "X"),
    SelectionOption("with_finding", str, "With finding", f"Keep episodes flagged by {_FINDING}.", "ID", many=True),
    SelectionOption("without_finding", str, "Without finding", f"Drop those flagged by {_FINDING}.", "ID", many=True),
    SelectionOption("top_k", int, "Best episodes", "Keep the N complete episodes with the highest return.", "N"),
    SelectionOption("top_fraction", float, "Best share", "Keep this share of the complete episodes, by return.", "X"),
    SelectionOption("return_gamma", float, "Discount", "Discount for selecting by return.", "X", default=1.0),
    SelectionOption("first", int, "First episodes", "Keep the first N of what is left.", "N"),
    SelectionOption("sample", int, "Random sample", "Keep N of what is left, drawn at random.", "N"),
    SelectionOption("split", str, "Split", "Keep one side of a split by episode.", choices=("train", "validation")),
    SelectionOption(
        "validation_fraction",
        float,
        "Validation share",
        "Share of the episodes on the validation side.",
        "X",
        default=DEFAULT_VALIDATION_FRACTION,
    ),
    SelectionOption("seed", int, "Seed", "Seed of the sample and the split.", "N", default=0),
)


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the selection options that are set, in the order in which they apply."""
    given = {}
    for option in SELECTION_OPTIONS:
        value = options.get(option.name)
        left_empty = value is None or (isinstance(value, str | list | tuple | dict) and not value)
        if not left_empty and (option.default is None or value != option.default):
            given[option.name] = list(value) if isinstance(value, tuple) else value
    return given


def selection_flags(options: Mapping[str, Any]) -> list[str]:
    """Write these options as command-line arguments, not yet quoted for a shell."""
    given, arguments = given_options(options), []
    for option in SELECTION_OPTIONS:
        value = given.get(option.name)
        if isinstance(value, bool):
            arguments.append("--complete" if value else "--incomplete")
        elif value is not None:
            for item in value if isinstance(value, list) else [value]:
                arguments += [option.flag, str(item)]
    return arguments
