"""Progress reports from slow loops. Each front end decides whether and how to show them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

T = TypeVar("T")

# Called with (label, done, total) as work goes on, and always last with done == total.
Reporter: TypeAlias = Callable[[str, int, int], None]

_reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)
_UPDATES = 200


@contextmanager
def reporting(reporter: Reporter) -> Iterator[None]:
    """Send the progress of every `track` loop inside this block to `reporter`."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield the items and report the progress. Pass `total` if `items` has no len()."""
    report = _reporter.get()
    if total is None:
        total = len(items) if isinstance(items, Collection) else 0
    if report is None or total < 2:
        yield from items
        return
    every = max(1, total // _UPDATES)
    try:
        for done, item in enumerate(items):
            if done % every == 0 and done < total:
                report(label, done, total)
            yield item
    finally:
        report(label, total, total)
