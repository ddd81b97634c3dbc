"""The error of a source that was read, but whose contents do not settle what the steps and episodes are."""

from collections.abc import Iterable, Mapping
from typing import Any

from inspector.core.errors import Choice, MappingError


class UnmappedError(MappingError):
    """With `choices`, this is a question. It also carries what a front end needs to show the source's fields."""

    def __init__(self, message: str, choices: Iterable[tuple[str, Mapping[str, Any]]] = ()) -> None:
        super().__init__(message)
        self.choices = tuple(Choice(*choice) for choice in choices)  # `load` tries each, and adds what it gives
        self.source: str | None = None
        self.tree: Any = None
        self.names: tuple[str, ...] = ()  # what `fields` may name
        self.recognised: Mapping[str, tuple[str, ...]] = {}  # role -> names, as far as they were found

    def __reduce__(self) -> tuple[Any, ...]:
        # A tree may hold open files, so it stays behind when a worker process reports the error.
        return type(self), (str(self),), self.__dict__ | {"tree": None}


def field_choices(role: str, names: Iterable[str]) -> list[tuple[str, Mapping[str, Any]]]:
    """Offer each of these fields for a role."""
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
