"""From arguments to an exit status. However a command ends, the user gets a message and no traceback."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from inspector.cli import terminal
from inspector.cli.commands import COMMANDS, app
from inspector.cli.failures import explain

PROGRAM = "rl-inspect"
FAILED = 2
# What a shell reports for a process that the signal killed. Status 1 would read as "the check found errors".
INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143


def run(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no failure
    try:
        with _cleanup_on_termination():
            status = _invoke(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        return PIPE_CLOSED
    except KeyboardInterrupt:
        terminal.note("Interrupted.")
        return INTERRUPTED
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        explain(error)
        return FAILED
    return status


def _invoke(arguments: list[str]) -> int:
    command: click.Command
    command, name = app.command, PROGRAM
    if arguments and arguments[0] in COMMANDS:
        command, name, arguments = COMMANDS[arguments[0]], f"{PROGRAM} {arguments[0]}", arguments[1:]
    try:
        settings: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
        with command.make_context(name, arguments, **settings) as context:
            return command.invoke(context) or 0
    except click.exceptions.Exit as stop:
        return stop.exit_code


@contextmanager
def _cleanup_on_termination() -> Iterator[None]:
    """Turn SIGTERM into SystemExit, so that the stack unwinds and a half-written output is removed."""
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
