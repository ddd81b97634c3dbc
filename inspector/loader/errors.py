"""The error for a source that could be opened, but whose steps and episodes cannot be identified."""

from collections.abc import Iterable, Mapping
from typing import Any

from inspector.core.errors import Choice, MappingError


class UnmappedError(MappingError):
    """A failure to identify the steps, or a question if it has `choices`. It lists the source's fields for display."""

    def __init__(self, message: str, choices: Iterable[tuple[str, Mapping[str, Any]]] = ()) -> None:
        super().__init__(message)
        self.choices = tuple(Choice(*choice) for choice in choices)  # `load` tries each and appends the result
        self.source: str | None = None
        self.tree: Any = None
        self.names: tuple[str, ...] = ()  # what `fields` may name
        self.recognised: Mapping[str, tuple[str, ...]] = {}  # role -> names, as far as they were found

    def __reduce__(self) -> tuple[Any, ...]:
        # A tree may hold open files, so it stays behind when a worker process reports the error.
        return type(self), (str(self),), self.__dict__ | {"tree": None}


def field_choices(role: str, names: Iterable[str]) -> list[tuple[str, Mapping[str, Any]]]:
    """Make one choice per field name, which gives that field the role."""
    return [(f"{name} is the {role.replace('_', ' ')}", {"fields": {role: name}}) for name in names]


def last_row_question(standard: str, found: str) -> UnmappedError:
    """Ask about a format whose writers disagree on what an episode's last row holds."""
    return UnmappedError(
        f"In {standard} an episode's last row holds only the final observation, but here it also has {found}. "
        "Say with `last_step_is_transition` whether that row is a step, as it is in most robot datasets.",
        [
            ("The last row is a step", {"last_step_is_transition": True}),
            ("The last row is the final observation", {"last_step_is_transition": False}),
        ],
    )
