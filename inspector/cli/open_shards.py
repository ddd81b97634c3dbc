"""Opening a request with --jobs or --scheduler: the same notes as in one process, and which shards were left out."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from inspector.cli import terminal
from inspector.cli.open_request import announce, with_flags
from inspector.cli.request import Prepared, Request, gathered_warnings

if TYPE_CHECKING:
    from inspector.shards.collection import Sharded

UNREADABLE_STATUS = 2  # the exit status if any shard could not be read


def is_sharded(values: Mapping[str, Any]) -> bool:
    return values["jobs"] is not None or values["scheduler"] is not None


@contextmanager
def open_shards(values: Mapping[str, Any], gamma: float = 1.0, *, allow_empty: bool = False) -> Iterator["Sharded"]:
    """Open the shards, then repair, transform and select. `gamma` is the discount of the returns to be shown."""
    from inspector.analysis.returns import require_discount
    from inspector.shards.survey import survey
    from inspector.shards.workers import open_workers

    require_discount(gamma)
    request = Request.of(values)
    selecting = request.selection.get("return_gamma", 1.0)
    gammas = {1.0, gamma, selecting if 0 <= selecting <= 1 else 1.0}  # selection reports a bad discount itself
    with open_workers(values["jobs"], values["scheduler"]) as workers:
        with terminal.progress(), gathered_warnings() as warnings:
            sharded = survey(request.sources, request.load_options, gammas, workers)
        try:
            loaded = sharded.whole
            with terminal.progress(), gathered_warnings() as later:
                changes = _prepare(sharded, request, gammas) if request.changes_data else ()
            announce(Prepared(loaded, sharded.whole, (*warnings, *later), changes), allow_empty=allow_empty)
            yield sharded
        finally:
            for note in dict.fromkeys(sharded.notes):
                terminal.note(with_flags(note), "shards:", "cyan")
            for unreadable in sharded.unreadable:
                terminal.note(with_flags(unreadable.message), "unreadable:", "red")


def left_out(sharded: "Sharded") -> dict[str, Any]:
    """List the unreadable shards for a JSON result, if there are any."""
    return {"unreadable": [one._asdict() for one in sharded.unreadable]} if sharded.unreadable else {}


def print_left_out(result: Mapping[str, Any]) -> None:
    from inspector.core.display import count, listed

    if names := [one["shard"] for one in result.get("unreadable", ())]:
        terminal.line()
        terminal.line(f"This leaves out {count(len(names), 'unreadable shard')}: {listed(names)}", bold=True)


def _prepare(sharded: "Sharded", request: Request, gammas: Collection[float]) -> tuple[str, ...]:
    """Repair, transform and select, and say what each step changed."""
    from inspector.checks.repairs import change
    from inspector.shards.selection import repair_shards, select_in_shards
    from inspector.shards.transforms import transform_shards

    changes = []
    for repair in request.repairs:
        repair_shards(sharded, repair)
        changes.append(sharded.whole.history[-1])
    if request.transform:
        n_notes = len(sharded.whole.history)
        transform_shards(sharded, request.transform, gammas)
        changes += sharded.whole.history[n_notes:]
    if request.selection:
        before = sharded.whole
        select_in_shards(sharded, request.selection)
        changes.append(f"select: {change(before, sharded.whole)}")
    return tuple(changes)
