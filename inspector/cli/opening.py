"""Opening a request at the terminal: progress while it runs, then what was assumed and changed."""

import re
import shlex

from inspector.cli import terminal
from inspector.cli.flags import FLAGS
from inspector.cli.request import Prepared, Request, prepare
from inspector.core.assumption import Assumption
from inspector.core.errors import OptionError
from inspector.loader.flags import load_flags


def open_dataset(request: Request, *, allow_empty: bool = False, label: str = "") -> Prepared:
    with terminal.progress():
        prepared = prepare(request)
    announce(prepared, allow_empty=allow_empty, label=label)
    return prepared


def announce(prepared: Prepared, *, allow_empty: bool, label: str = "") -> None:
    """`label` tells the notes of several datasets apart."""
    prefix = f"{label} " if label else ""
    for assumption in prepared.ds.assumptions:
        if assumption not in prepared.warnings:
            terminal.note(_with_undo(assumption), f"{prefix}assumed:", "cyan")
    for warning in prepared.warnings:
        terminal.note(with_flags(warning), f"{prefix}warning:", "yellow")
    for step, _, change in (text.partition(": ") for text in prepared.changes):
        terminal.note(change, f"{prefix}{step}:", "green")
    if prepared.ds.n_episodes == 0 and not allow_empty:
        raise OptionError("No episode is left. Widen the selection, or leave out a repair.")


def _with_undo(assumption: Assumption) -> str:
    """Write an assumption with the very flags that take it back."""
    if not assumption.options or assumption.confirms:
        return with_flags(assumption)
    return f"{with_flags(assumption.statement)} To undo this: {shlex.join(load_flags(assumption.options))}"


def with_flags(message: str) -> str:
    """A message of the library, with each `option` written as its flag."""
    return re.sub(r"`(\w+)`", lambda match: FLAGS.get(match[1], match[0]), message)
