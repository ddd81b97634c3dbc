"""Printing. Results go to stdout and all else to stderr. Control characters from a file are always escaped."""

import json
import math
import shutil
import sys
import textwrap
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from inspector.core.progress import reporting

_QUIET_SECONDS = 0.5  # work shorter than this shows no bar
_LOG_SECONDS = 10  # between progress lines, where stderr is a log and no terminal
_MAX_WIDTH = 110
SEVERITY_COLOURS = {"error": "red", "warning": "yellow", "info": "blue"}
_MEANINGS = {
    "open": "the recording stops before the episode ends.",
    "unknown": "the episode ended, but the data does not say whether it terminated or was truncated.",
    "incomplete": "the episode is open, or its first steps may be missing.",
}


def plain(text: object) -> str:
    """Escape control and text-direction characters, so that they cannot act on the terminal."""
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def line(text: str = "", *, bold: bool = False, err: bool = False) -> None:
    click.secho(plain(text), bold=bold or None, err=err)


def paragraph(text: str, label: str = "", colour: str | None = None, *, indent: int = 0, err: bool = False) -> None:
    """Print text after a coloured label. It is wrapped only on a terminal, so that a log has one line per message."""
    start = " " * indent + (f"{label} " if label else "")
    lines = [plain(text)]
    if (sys.stderr if err else sys.stdout).isatty():
        width = min(shutil.get_terminal_size().columns, _MAX_WIDTH) - len(start)
        lines = textwrap.wrap(lines[0], max(width, 20), break_long_words=False, break_on_hyphens=False)
    click.echo(click.style(start, fg=colour, bold=True) + f"\n{' ' * len(start)}".join(lines), err=err)


def note(text: str, label: str = "", colour: str | None = None) -> None:
    paragraph(text, label, colour, err=True)


def explain_ends(ends: Collection[str], has_incomplete: bool, *, err: bool = False) -> None:
    """Print what open, unknown and incomplete mean, for those of the three that occur."""
    for word, meaning in _MEANINGS.items():
        if word in ends or (word == "incomplete" and has_incomplete):
            paragraph(meaning, f"{word}:", err=err)


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, right: Collection[int] = (), err: bool = False
) -> None:
    """Print aligned columns, right-aligning those in `right`. No cell is cut short, so the output can be piped."""
    cells = [[plain(cell) for cell in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    form = "  ".join(f"{{:{'>' if i in right else '<'}{width}}}" for i, width in enumerate(widths))
    lines = [form.format(*row).rstrip() for row in cells]
    if header:
        click.secho(lines.pop(0), bold=True, err=err)
    if lines:
        click.echo("\n".join(lines), err=err)


def print_json(value: Any) -> None:
    click.echo(json.dumps(_finite(value), indent=2 if sys.stdout.isatty() else None, allow_nan=False))


@contextmanager
def progress() -> Iterator[None]:
    """Show what `core.progress` reports. Print nothing else inside it."""
    if not sys.stderr.isatty():
        with reporting(_ProgressLines()):
            yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    tasks, began = {}, time.monotonic()

    def report(label: str, done: int, total: int) -> None:
        if label not in tasks:
            tasks[label] = bars.add_task(plain(label))
        bars.update(tasks[label], completed=done, total=total)
        if done == total:
            bars.remove_task(tasks.pop(label))
        elif time.monotonic() - began > _QUIET_SECONDS:
            bars.start()

    try:
        with reporting(report):
            yield
    finally:
        bars.stop()


class _ProgressLines:
    """A progress reporter for logs, which prints a line every few seconds."""

    def __init__(self) -> None:
        self.last = time.monotonic()

    def __call__(self, label: str, done: int, total: int) -> None:
        if done < total and time.monotonic() - self.last > _LOG_SECONDS:
            self.last = time.monotonic()
            note(f"{label}: {done / total:.0%}")


def _finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, by None."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
