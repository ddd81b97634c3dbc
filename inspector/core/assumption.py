"""A guess that loading made."""

from collections.abc import Mapping
from typing import Any, Self

_HINT = " Override this with "


class Assumption(str):
    """A sentence on how a source was read.

    Attributes:
        options: The keyword arguments of `load` that take the guess back. Empty where the sentence states a fact.
        confirms: True where there is no single alternative. `options` then spell the guess out, for you to edit.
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
        """The sentence without its hint on how to override it, for a front end that offers the way itself."""
        return self.partition(_HINT)[0]
