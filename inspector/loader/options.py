"""The options of `load`, as data. The command line and the Source page are built from it, so it imports no NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

ROLES = {
    "observation": "what the agent saw before it acted",
    "action": "what it did",
    "reward": "the one number that it got for that",
    "next_observation": "what it saw afterwards",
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


class OptionSpec(NamedTuple):
    name: str
    # fields: {role: name or names}; choices: any number of `choices`; range: (low, high); flag: true, false or unset
    kind: Literal["text", "integer", "flag", "choice", "choices", "fields", "range"]
    help: str
    choices: tuple[str, ...] = ()
    minimum: int = 0


OPTIONS = (
    OptionSpec("format", "text", "The producer's name. By default it is recognised from the content."),
    OptionSpec("key", "text", "The subtree, sheet or split to read. By default, the one that holds steps."),
    OptionSpec("fields", "fields", "The field or fields that play a role; none leaves it unused.", tuple(ROLES)),
    OptionSpec("axes", "choice", "The leading axes of the arrays.", tuple(AXES)),
    OptionSpec(
        "max_episode_steps",
        "integer",
        "The time limit. An episode that reaches it is truncated, and a lone done elsewhere means terminated.",
        minimum=1,
    ),
    OptionSpec("action_range", "range", "The lowest and highest action, where the file declares no action space."),
    OptionSpec("unscale_actions", "flag", "Map stored actions from [-1, 1] back to the action range."),
    OptionSpec("write_position", "integer", "The row that a full ring buffer would write next: its oldest row."),
    OptionSpec("stack_size", "integer", "Frames per observation, in a buffer that pads episodes for them.", minimum=1),
    OptionSpec("checkpoint", "integer", "The checkpoint of a folder to read. By default, the newest."),
    OptionSpec(
        "last_step_is_transition",
        "flag",
        "Whether an episode's last row holds a real action, or only the final observation.",
    ),
    OptionSpec("stored_late", "choices", "Roles stored on the row of the observation that they led to.", LATE_ROLES),
    OptionSpec("delimiter", "text", "The character between the cells of a text table."),
    OptionSpec("decimal", "choice", "The decimal mark of a text table.", (".", ",")),
    OptionSpec("encoding", "text", "The encoding of a text table, such as cp1252."),
    OptionSpec("header_row", "integer", "The line of a table that holds the column names, from 1; 0 if none."),
)
TABLE_OPTIONS = ("delimiter", "decimal", "encoding", "header_row")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checked options. None means that the user did not say."""

    format: str | None = None
    key: str | None = None
    fields: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # no names: the role is unused
    axes: str | None = None
    max_episode_steps: int | None = None
    action_range: tuple[Any, Any] | None = None  # each bound a float, or nested lists of them
    unscale_actions: bool | None = None
    write_position: int | None = None
    stack_size: int | None = None
    checkpoint: int | None = None
    last_step_is_transition: bool | None = None
    stored_late: tuple[str, ...] | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None

    def given(self) -> dict[str, Any]:
        """The options that are set, as keyword arguments of `load`."""
        return {spec.name: value for spec in OPTIONS if (value := getattr(self, spec.name)) not in (None, {})}
