"""The flags and metadata that a source stored, kept unchanged so that the checks can compare them with the episodes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from inspector.core.column import Column
from inspector.core.indices import Array
from inspector.core.nested import Nested, map_leaves


@dataclass(frozen=True, eq=False)
class Stored:
    """Per-step columns exactly as the source stored them, in the dataset's row order. None means not stored."""

    # On an episode's last row the value is meaningless unless the episode has a final observation.
    next_observations: Nested[Column] | None = None
    terminated: Column | None = None  # bool, like the next two
    truncated: Column | None = None
    done: Column | None = None
    step: Column | None = None  # the step counter

    def present(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}

    def mapped(self, view: Callable[[Column], Column]) -> "Stored":
        """Apply `view` to every column, for example to select rows."""
        columns: dict[str, Any] = {name: map_leaves(view, value) for name, value in self.present().items()}
        return Stored(**columns)


@dataclass(frozen=True, eq=False)
class Space:
    """The action space. `low` and `high` are inclusive, and broadcast to the shape of one action."""

    low: Array
    high: Array
    discrete: bool = False


class Audit(NamedTuple):
    """The result of comparing the statistics and index files of a source with its rows."""

    problems: list[str]  # one sentence each
    partial: bool  # whether files that the index lists are missing, as after a partial download


@dataclass(frozen=True, eq=False)
class Metadata:
    """How a source was loaded, and what the source declares about its environment and size."""

    format: str | None = None
    load_options: Mapping[str, Any] = field(default_factory=dict)  # only the options that the user gave
    fields: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # role -> its names in the source
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # "observation" -> a name per dimension
    action_space: Space | None = None
    actions_may_be_scaled: bool = False  # stored in [-1, 1] whatever the space says, as by Stable-Baselines3
    max_episode_steps: int | None = None
    fps: float | None = None
    minari: Mapping[str, Any] = field(default_factory=dict)  # `env_spec`, spaces and credits, for an export to Minari
    # Totals describe the whole source, so a selection resets them to None.
    total_steps: int | None = None
    total_episodes: int | None = None
    total_audit: Callable[[], Audit] | None = None  # rereads the source; valid only while the totals are set
