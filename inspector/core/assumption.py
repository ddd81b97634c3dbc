"""A guess that was made while loading, with the options that override it."""

from collections.abc import Mapping
from typing import Any, Self

_HINT = " Override this with "


class Assumption(str):
    """A sentence that tells the user how a source was interpreted.

    Attributes:
        options: The keyword arguments of `load` that override the guess. Empty if the sentence states a fact.
        confirms: True if there is no single alternative. `options` then repeat the guess, for you to edit.
    """

    options: Mapping[str, Any]
    confirms: bool

    def __new__(cls, text: str, options: Mapping[str, Any] | None = None, confirms: bool = False) -> Self:
        if options and not any(f"`{name}`" in text for name in options):
            text += f"{_HINT}{' and '.join(f'`{name}`' for name in options)}."
        assumption = super().__new__(cls, text)
        assumption.options, assumption.confirms = options or {}, confirms
        return assumption

    @property
    def statement(self) -> str:
        """The sentence without "Override this with ...", for a front end that shows its own button or flag."""
        return self.partition(_HINT)[0]
