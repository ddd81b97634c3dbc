"""Load a request's dataset with a progress bar, then print what was assumed and changed."""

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
    """Print the assumptions, warnings and changes, each after `label`. Raise if no episode is left, unless allowed."""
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
    """Write an assumption, followed by the flags that undo it."""
    if not assumption.options or assumption.confirms:
        return with_flags(assumption)
    return f"{with_flags(assumption.statement)} To undo this: {shlex.join(load_flags(assumption.options))}"


def with_flags(message: str) -> str:
    """Rewrite each `option` in a library message as its command-line flag."""
    return re.sub(r"`(\w+)`", lambda match: FLAGS.get(match[1], match[0]), message)
