"""The options of `load`, as data. The command line and the Source page are built from it, so it imports no NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

ROLES = {
    "observation": "what the agent saw before it acted",
    "action": "what the agent did",
    "reward": "the reward for that action, as one number",
    "next_observation": "what the agent saw after the action",
    "final_observation": "what the agent saw after each episode's last action, one row for each episode",
    "terminated": "true where the task itself ended",
    "truncated": "true where a time limit cut the episode",
    "done": "true where an episode ended, for whatever reason",
    "not_done": "false where an episode ended",
    "first": "true on each episode's first step",
    "episode": "an id that the steps of one episode share",
    "step": "the step counter within an episode",
    "env": "an id that tells parallel environments apart",
    "mask": "true on real steps, false on padding",
    "length": "the number of steps of each episode",
}
AXES = {
    "step": "one row per step",
    "step,env": "one row per step, one column per parallel environment",
    "env,step": "one row per parallel environment, one column per step",
    "episode,step": "one row per episode, perhaps padded",
    "step,episode": "one column per episode, perhaps padded",
}
LATE_ROLES = ("action", "reward")


PADDING = {
    "none": "every row is a step, unless a mask or lengths say otherwise",
    "filler": "zeros, NaN or one other number at the edge of each episode",
    "repeated": "copies of each episode's last row",
    "after_end": "whatever follows each episode's first end flag",
    "empty": "rows with no observation, action or reward",
}
FILES = {
    "stream": "each file continues the previous file",
    "separate": "each file is a recording of its own",
    "newest": "each file contains the previous file, so only the last is read",
}
ROW_ORDERS = {
    "stored": "keep the rows as they are",
    "episode": "bring the rows of each episode id together",
    "step": "sort by episode id, then by step",
}


class OptionSpec(NamedTuple):
    """One load option, from which its command-line flag, its control in the app and its validation are made."""

    name: str
    label: str  # of its control in the app
    # fields: {role: name or names}; choices: any number of `choices`; range: (low, high); flag: true, false or unset
    kind: Literal["text", "integer", "flag", "choice", "choices", "fields", "range"]
    help: str
    choices: Any = ()  # a mapping gives each one's meaning
    minimum: int = 0


OPTIONS = (
    OptionSpec("format", "Format", "text", "The format's name. By default it is recognised from the content."),
    OptionSpec("key", "Subtree, sheet or split", "text", "The part to read. By default, the one that holds steps."),
    OptionSpec(
        "fields",
        "What each field means",
        "fields",
        "The field or fields for a role. Give none to leave the role unused.",
        ROLES,
    ),
    OptionSpec("axes", "Axes", "choice", "The leading axes of the arrays.", AXES),
    OptionSpec(
        "max_episode_steps",
        "Time limit",
        "integer",
        "The time limit. An episode that reaches it is truncated, and a lone done elsewhere means terminated.",
        minimum=1,
    ),
    OptionSpec("padding", "Padding", "choice", "Which rows are padding, where no mask or lengths say so.", PADDING),
    OptionSpec("files", "Files", "choice", "How several files, groups or records relate to one another.", FILES),
    OptionSpec("n_envs", "Interleaved environments", "integer", "Environments that alternate row by row.", minimum=1),
    OptionSpec("row_order", "Row order", "choice", "Whether to regroup or sort the rows.", ROW_ORDERS),
    OptionSpec(
        "ring", "Ring buffer", "flag", "Whether the arrays may be a ring buffer. If not, every row is read as stored."
    ),
    OptionSpec("write_position", "Write position", "integer", "The row that a ring buffer would write next."),
    OptionSpec("written_rows", "Written rows", "integer", "How many rows, from the first, were written.", minimum=1),
    OptionSpec(
        "flags_cut", "End flags cut", "flag", "Whether an end flag inside an episode id, file or record cuts it."
    ),
    OptionSpec(
        "last_step_is_transition",
        "Last step is a transition",
        "flag",
        "Whether an episode's last row holds a real action, or only the final observation.",
    ),
    OptionSpec(
        "stored_late",
        "Stored late",
        "choices",
        "Roles stored on the row of the observation that they led to.",
        LATE_ROLES,
    ),
    OptionSpec("action_range", "Action range", "range", "The lowest and highest action, where the file declares none."),
    OptionSpec(
        "unscale_actions", "Unscale actions", "flag", "Map stored actions from [-1, 1] back to the action range."
    ),
    OptionSpec(
        "stack_size", "Stack size", "integer", "Frames per observation, in a buffer that pads for them.", minimum=1
    ),
    OptionSpec("checkpoint", "Checkpoint", "integer", "The checkpoint of a folder to read. By default, the newest."),
    OptionSpec("delimiter", "Delimiter", "text", "The character between the cells of a text table."),
    OptionSpec("decimal", "Decimal mark", "choice", "The decimal mark of a text table.", (".", ",")),
    OptionSpec("encoding", "Encoding", "text", "The encoding of a text table, such as cp1252."),
    OptionSpec("header_row", "Header row", "integer", "The line of a table with the column names, from 1; 0 if none."),
)
TABLE_OPTIONS = ("delimiter", "decimal", "encoding", "header_row")
# The options that change which rows are steps, and where episodes end.
LAYOUT_OPTIONS = frozenset(
    {"fields", "axes", "max_episode_steps", "padding", "files", "n_envs", "row_order", "ring", "write_position"}
    | {"written_rows", "flags_cut", "last_step_is_transition", "stored_late"}
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checked options. None means that the user did not say."""

    format: str | None = None
    key: str | None = None
    fields: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # no names: the role is unused
    axes: str | None = None
    max_episode_steps: int | None = None
    padding: str | None = None
    files: str | None = None
    n_envs: int | None = None
    row_order: str | None = None
    ring: bool | None = None
    write_position: int | None = None
    written_rows: int | None = None
    flags_cut: bool | None = None
    last_step_is_transition: bool | None = None
    stored_late: tuple[str, ...] | None = None
    action_range: tuple[Any, Any] | None = None  # each bound a float, or nested lists of them
    unscale_actions: bool | None = None
    stack_size: int | None = None
    checkpoint: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None

    def given(self) -> dict[str, Any]:
        """Return the options that are set, as keyword arguments of `load`."""
        return {spec.name: value for spec in OPTIONS if (value := getattr(self, spec.name)) not in (None, {})}


def merged_options(given: Mapping[str, Any], change: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `change` to the `given` options. `fields` is merged role by role, and None removes any other option."""
    old, new = (fields if isinstance(fields := one.get("fields"), Mapping) else {} for one in (given, change))
    merged = {**given, **change, "fields": {**old, **new} or None}
    return {name: value for name, value in merged.items() if value is not None}
