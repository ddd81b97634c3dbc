"""Errors that input can cause. Each message names the cause and the next step.

A message writes an option as `its_name`, in backticks, so that the command line can show the flag instead.
"""

from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Any, NamedTuple


class Choice(NamedTuple):
    """One answer to a question that loading asks."""

    text: str  # the reading and what it gives: "One stream: 8 episodes, mean return 39.4"
    options: Mapping[str, Any]  # the keyword arguments of `load` that select it


class InspectorError(Exception):
    """The base of every error that input can cause. Its message says what to do next.

    Attributes:
        choices: Where a source can be read in several ways, each way. A choice has a `text`, and the `options` to pass
            to `load`. Otherwise it is empty.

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
    """The file was read, but its contents do not settle what the steps and episodes are."""


class OptionError(InspectorError, ValueError):
    """An argument has a value that makes no sense, alone or for this dataset."""


class OutOfRangeError(InspectorError, IndexError):
    """A row, episode or step that does not exist was asked for."""


class LimitError(InspectorError):
    """The input is past a stated limit of size or nesting."""


class MissingExtraError(InspectorError):
    """An optional dependency is needed and not installed."""


class InspectorWarning(UserWarning):
    """The work was done, but its result may not be what was meant."""


def import_extra(module: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to install it. `purpose` reads like "Reading zarr"."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(f"{purpose} needs {package}. Install it: pip install {package}") from error


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"`{option}` cannot be {value!r}. Choose one of: {', '.join(choices)}.")
