"""`rl-inspect compare`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import click

import inspector
from inspector.cli import flags, terminal
from inspector.cli.open_request import open_dataset
from inspector.cli.request import Request

_SHOWN = 8  # dimensions and pairs of episodes; --json has more


@click.command(cls=flags.Command, params=[click.Argument(["sources"], nargs=-1, metavar="A [B]"), *flags.DATASET[1:]])
@flags.json_option
@flags.gamma_option
def command(as_json: bool, gamma: float, **values: Any) -> None:
    """Show how two datasets differ, and which episodes are in both.

    Repairs, the transform and the selection apply to each. Give only A to compare it before and after them.
    """
    request = Request.of(values)
    if len(request.sources) == 2:
        names = request.sources
        a, b = (
            open_dataset(replace(request, sources=(source,)), label=side).ds
            for side, source in zip("AB", names, strict=True)
        )
    elif len(request.sources) == 1 and request.changes_data:
        prepared = open_dataset(request)
        a, b, names = prepared.loaded, prepared.ds, (request.sources[0], "the same, after the changes")
    else:
        raise click.UsageError(
            "Give two sources, or one with a repair, transform or selection to see it before and after."
        )
    with terminal.progress():
        comparison = inspector.compare(a, b, gamma)
    if as_json:
        terminal.print_json(comparison)
        return
    for side, name in zip("AB", names, strict=True):
        terminal.paragraph(name, side)
    _print(comparison, pairs=len(request.sources) == 2)


def _print(comparison: Mapping[str, Any], pairs: bool) -> None:
    from inspector.analysis import comparison_text as text

    terminal.line()
    terminal.table(["", "A", "B"], text.figure_rows(comparison), right=(1, 2))
    terminal.line()
    if schema := text.schema_rows(comparison):
        terminal.table(["Fields that differ", "A", "B"], schema)
    else:
        terminal.line("Both have the same fields, shapes and types.")
    if dimensions := text.dimension_rows(comparison)[:_SHOWN]:
        terminal.line()
        terminal.table(["Dimensions that differ most", "distance", "A", "B"], dimensions, right=(1,))
        terminal.line("A distance is 0 for equal distributions, and 1 for those that do not overlap.")
    terminal.line()
    terminal.line(text.sharing_sentence(comparison), bold=True)
    if pairs and (shared := comparison["shared_episodes"]):
        listing = ", ".join(f"A {i} = B {j}" for i, j in shared[:_SHOWN])
        terminal.paragraph(listing + (f", and {len(shared) - _SHOWN:,} more in --json" if shared[_SHOWN:] else ""))
    if pairs and (sentence := text.observations_sentence(comparison)):
        terminal.paragraph(sentence)
