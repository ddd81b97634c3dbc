"""Print why a command failed, and for a source whose fields could not be mapped, the flags to add."""

import shlex
from typing import Any

import click

from inspector.cli import terminal
from inspector.cli.commands.tree import print_outline
from inspector.cli.open_request import with_flags
from inspector.core.errors import InspectorError
from inspector.loader.errors import UnmappedError
from inspector.loader.flags import load_flags

_SHOWN_ENTRIES = 40  # enough to see a layout, few enough that the error stays on the screen
_MAIN_ROLES = ("observation", "action", "reward")


def explain(error: Exception) -> None:
    if isinstance(error, UnmappedError) and error.tree is not None:
        _show_tree(error.source, error.tree)
    terminal.note(_message(error), "error:", "red")
    if isinstance(error, UnmappedError):
        _suggest(error)
    elif isinstance(error, click.UsageError) and error.ctx is not None:
        terminal.note(f"See '{error.ctx.command_path} --help'.")


def _message(error: Exception) -> str:
    if isinstance(error, InspectorError):
        return with_flags(" ".join(str(error).splitlines()))
    if isinstance(error, click.ClickException):
        return " ".join(error.format_message().split())
    if isinstance(error, MemoryError):
        return "There is not enough memory for this. Select fewer episodes, for example with --first."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return (
        f"This is a fault in rl-inspect ({type(error).__name__}: {error}). "
        "Please report it, with what the same command prints when PYTHONDEVMODE=1 is set."
    )


def _show_tree(source: str | None, tree: Any) -> None:
    from inspector.containers.outline import outline

    terminal.line(f"{source} holds:", err=True)
    print_outline(outline(tree, _SHOWN_ENTRIES), err=True)
    terminal.line(err=True)


def _suggest(error: UnmappedError) -> None:
    """Print the roles that were recognised, and the flags for each choice."""
    if error.recognised:
        found = ", ".join(f"{role}={'+'.join(names)}" for role, names in error.recognised.items() if names)
        terminal.note(found, "recognised:")
    if error.choices:
        terminal.line("Add the flags of the right choice:" if error.choices[1:] else "Add:", err=True)
    for choice in error.choices:
        terminal.line(f"  {shlex.join(load_flags(choice.options))}", err=True)
        terminal.line(f"      {choice.text}", err=True)
    if not error.choices and error.names and "observation" not in error.recognised:
        missing = {role: "NAME" for role in _MAIN_ROLES if role not in error.recognised}
        terminal.line("Add:", err=True)
        terminal.line(f"  {shlex.join(load_flags({'fields': missing}))}", err=True)
