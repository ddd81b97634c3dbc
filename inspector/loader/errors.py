"""The error of a source that was read but could not be mapped."""

from collections.abc import Mapping, Sequence
from typing import Any

from inspector.core.errors import MappingError


class UnmappedError(MappingError):
    """It carries what a front end needs to show the tree and to offer the options that would settle it."""

    def __init__(self, message: str, suggestions: Sequence[Mapping[str, Any]] = ()) -> None:
        super().__init__(message)
        self.suggestions = tuple(suggestions)  # each is the options to add for one plausible reading
        self.source: str | None = None
        self.tree: Any = None
        self.names: tuple[str, ...] = ()  # what `fields` may name
        self.recognised: Mapping[str, tuple[str, ...]] = {}  # role -> names, as far as they were found

    def __reduce__(self) -> tuple[Any, ...]:
        # A tree may hold open files, so it stays behind when a worker process reports the error.
        return type(self), (str(self),), self.__dict__ | {"tree": None}
