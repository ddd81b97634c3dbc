"""`rl-inspect tree`."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from inspector.cli import flags, terminal
from inspector.cli.request import Request


@click.command(cls=flags.Command, params=[flags.SOURCES, *flags.LOADING])
@flags.json_option
def command(as_json: bool, **values: Any) -> None:
    """Show what a file holds, with shapes and first values, even if it does not load."""
    from inspector.containers.outline import outline
    from inspector.loader.load import open_tree

    request = Request.of(values)
    with terminal.progress():
        trees = {source: outline(open_tree(source, **request.load_options)) for source in request.sources}
    if as_json:
        terminal.print_json([{"source": source, "entries": entries} for source, entries in trees.items()])
        return
    for number, (source, entries) in enumerate(trees.items()):
        if number:
            terminal.line()
        terminal.line(source, bold=True)
        print_outline(entries)


def print_outline(entries: Sequence[Mapping[str, Any]], err: bool = False) -> None:
    rows = [
        [
            "  " * entry["depth"] + entry["name"],
            "" if entry["shape"] is None else str(tuple(entry["shape"])),
            entry["dtype"] or entry["kind"],
            entry["peek"] or "",
        ]
        for entry in entries
    ]
    terminal.table(["name", "shape", "type", "first values"], rows, err=err)
