"""Click callbacks that parse the flags whose values are more than one word or number."""

import json
from collections.abc import Sequence
from typing import Any

import click

from inspector.loader.flags import split_names


def fields(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, Any] | None:
    """Parse repeated ROLE=NAME,NAME flags. A bare ROLE= leaves the role unused."""
    names: dict[str, list[str]] = {}
    for text in given:
        role, equals, rest = text.partition("=")
        if not equals:
            raise click.BadParameter(f"write ROLE=NAME, as in reward=r, not {text!r}.")
        names.setdefault(role.strip().lower().replace("-", "_"), []).extend(split_names(rest))
    return {role: found[0] if len(found) == 1 else found for role, found in names.items()} or None


def choices(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[str] | None:
    """Parse repeated choices. "none" gives an empty list, which overrides a format's convention; no flag gives None."""
    return [choice for choice in given if choice != "none"] if given else None


def several(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[str] | None:
    """Parse names that are repeated or separated by commas."""
    return [name for text in given for name in split_names(text)] or None


def bounds(_: click.Context, __: click.Parameter, given: Sequence[str] | None) -> tuple[Any, ...] | None:
    """Parse LOW HIGH, each a number or a list of numbers."""
    try:
        return None if given is None else tuple(_numbers(text) for text in given)
    except ValueError as error:
        raise click.BadParameter("give LOW and HIGH, each a number or a list: -1 1, or -1,0 1,5.") from error


def open_bounds(_: click.Context, __: click.Parameter, given: Sequence[str] | None) -> tuple[Any, ...] | None:
    """Parse LOW HIGH, where "none" leaves that side unbounded."""
    try:
        return None if given is None else tuple(None if text.lower() == "none" else float(text) for text in given)
    except ValueError as error:
        raise click.BadParameter("give LOW and HIGH, each a number or none.") from error


def mapping(_: click.Context, __: click.Parameter, given: str | None) -> Any:
    """Parse JSON, or a bare word such as the name of a scaler."""
    if given is None or given.isidentifier():
        return given
    try:
        return json.loads(given)
    except ValueError as error:
        raise click.BadParameter("""give a name, or JSON in quotes: '{"name": "clip", "low": 0}'.""") from error


def _numbers(text: str) -> Any:
    if text.startswith("["):
        return json.loads(text)
    return [float(part) for part in text.split(",")] if "," in text else float(text)
