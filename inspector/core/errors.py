"""Errors that input can cause. Each message names the cause and the next step.

A message puts an option's name in backticks, as in `max_episode_steps`, so that the command line can show its flag.
"""

from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Any, NamedTuple


class Choice(NamedTuple):
    """One way to interpret an ambiguous source, offered to the user with an error."""

    text: str  # the interpretation and its result: "One stream: 8 episodes, mean return 39.4"
    options: Mapping[str, Any]  # the keyword arguments of `load` that select it


class InspectorError(Exception):
    """The base of every error that input can cause. Its message says what to do next.

    Attributes:
        choices: The possible interpretations of an ambiguous source, each with a `text` and the `options` to pass to
            `load`. Empty for other errors.

    Example:
        >>> try:
        ...     ds = inspector.load("missing.npz")
        ... except inspector.InspectorError as error:
        ...     answers = [choice.options for choice in error.choices]
    """

    choices: tuple[Choice, ...] = ()


class ReadError(InspectorError):
    """The bytes cannot be read: the file is missing, empty, damaged or of no known kind."""


class SourceChangedError(ReadError):
    """A file changed after it was opened, so it has to be loaded again."""


class MappingError(InspectorError):
    """The file was read, but it is unclear which arrays are the steps or where the episodes end."""


class OptionError(InspectorError, ValueError):
    """An argument has a value that makes no sense, alone or for this dataset."""


class OutOfRangeError(InspectorError, IndexError):
    """A row, episode or step that does not exist was asked for."""


class LimitError(InspectorError):
    """The input is too large or too deeply nested."""


class MissingExtraError(InspectorError):
    """An optional dependency is needed and not installed."""


class InspectorWarning(UserWarning):
    """The call succeeded, but it lost or assumed something that may matter."""


def import_extra(module: str, purpose: str) -> Any:
    """Import an optional package, or raise an error with its pip command. `purpose` is like "Reading zarr"."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(f"{purpose} needs {package}. Install it: pip install {package}") from error


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"`{option}` cannot be {value!r}. Choose one of: {', '.join(choices)}.")
