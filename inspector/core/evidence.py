"""What a source stored or declared beside its steps. The checks compare it with the episodes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from inspector.core.column import Column
from inspector.core.indices import Array
from inspector.core.nested import Nested, map_leaves


@dataclass(frozen=True, eq=False)
class Stored:
    """Per-step columns as the source held them, in the dataset's row order. Never derived: None if not stored."""

    # On an episode's last row this is filler unless the episode has a final observation.
    next_observations: Nested[Column] | None = None
    terminated: Column | None = None  # bool, like the next two
    truncated: Column | None = None
    done: Column | None = None
    step: Column | None = None  # the step counter

    def present(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}

    def mapped(self, view: Callable[[Column], Column]) -> "Stored":
        columns: dict[str, Any] = {name: map_leaves(view, value) for name, value in self.present().items()}
        return Stored(**columns)


@dataclass(frozen=True, eq=False)
class Space:
    """The values that an action may take, bounds included. They broadcast to one action's shape."""

    low: Array
    high: Array
    discrete: bool = False


class Audit(NamedTuple):
    """How a source's own statistics and index compare with its rows."""

    problems: list[str]  # one sentence each
    partial: bool  # whether files that it lists are absent, as after a partial download


@dataclass(frozen=True, eq=False)
class Metadata:
    """How a source was read, and what it declares about itself."""

    format: str | None = None
    load_options: Mapping[str, Any] = field(default_factory=dict)  # those that the user gave
    fields: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # role -> its names in the source
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # "observation" -> a name per dimension
    action_space: Space | None = None
    actions_may_be_scaled: bool = False  # stored in [-1, 1] whatever the space says, as by Stable-Baselines3
    max_episode_steps: int | None = None
    fps: float | None = None
    minari: Mapping[str, Any] = field(default_factory=dict)  # `env_spec`, spaces and credits, for an export to Minari
    # Totals describe the whole source, so every view of it forgets them.
    total_steps: int | None = None
    total_episodes: int | None = None
    total_audit: Callable[[], Audit] | None = None  # reads the source again; it applies only while the totals are known
