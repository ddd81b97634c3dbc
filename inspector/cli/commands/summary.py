"""`rl-inspect summary`."""

from collections.abc import Mapping
from typing import Any

import click

import inspector
from inspector.cli import flags, terminal
from inspector.cli.opening import open_dataset
from inspector.cli.request import Request
from inspector.cli.sharding import INCOMPLETE, is_sharded, left_out, open_shards, print_left_out

_STATISTICS = ("min", "median", "mean", "max")
_SHOWN_SOURCES = 3


@click.command(cls=flags.Command, params=[*flags.DATASET, *flags.SHARDING])
@flags.json_option
@flags.gamma_option
@click.option("--include-incomplete", is_flag=True, help="Count incomplete episodes in the return statistics.")
def command(as_json: bool, gamma: float, include_incomplete: bool, **values: Any) -> int:
    """Print counts, ends, lengths, returns and fields."""
    if is_sharded(values):
        from inspector.shards.preparing import summarize_shards

        with open_shards(values, gamma, allow_empty=True) as sharded, terminal.progress():
            summary, missing = summarize_shards(sharded, gamma, include_incomplete), left_out(sharded)
    else:
        ds, missing = open_dataset(Request.of(values), allow_empty=True).ds, {}
        with terminal.progress():
            summary = inspector.summarize(ds, gamma, include_incomplete=include_incomplete)
    if as_json:
        terminal.print_json(summary | missing)
    else:
        print_summary(summary, include_incomplete)
        print_left_out(missing)
    return INCOMPLETE if missing else 0


def print_summary(summary: Mapping[str, Any], include_incomplete: bool) -> None:
    from inspector.analysis.summary import repair_text
    from inspector.core.display import count, listed, number, shape_text, type_text

    if found := summary["contradiction"]:
        terminal.line(found["message"], bold=True)
        terminal.line(repair_text(found, " ".join(f"--repair {name}" for name in found["repairs"])))
        terminal.line()
    sources = summary["sources"]
    title = " + ".join(sources) if len(sources) <= _SHOWN_SOURCES else f"{sources[0]} and {len(sources) - 1:,} more"
    terminal.line(title + (f" ({summary['format']})" if summary["format"] else ""), bold=True)
    ends = ", ".join(f"{n:,} {end}" for end, n in summary["ends"].items() if n)
    terminal.line(
        f"{count(summary['n_steps'], 'step')} in {count(summary['n_episodes'], 'episode')}{ends and ': '}{ends}"
    )

    labels = {"length": "length"}
    if "reward" in summary["fields"]:
        labels["return"] = "return" if summary["gamma"] == 1 else f"return (gamma {summary['gamma']:g})"
    rows = [[label, *(number(summary[f"{key}_{name}"]) for key in _STATISTICS)] for name, label in labels.items()]
    terminal.line()
    terminal.table(["", *_STATISTICS], rows, right=range(1, 5))
    n_incomplete = summary["n_episodes"] - summary["n_complete_episodes"]
    if "return" not in labels:
        terminal.line("There are no rewards, so no returns.")
    elif n_incomplete:
        terminal.line(
            f"Returns {'include' if include_incomplete else 'leave out'} {count(n_incomplete, 'incomplete episode')}."
        )
    if n := summary["n_non_finite_returns"]:
        terminal.line(
            f"The return of {count(n, 'episode')} is NaN or infinite, and left out. `rl-inspect check` says where."
        )

    terminal.line()
    fields = [
        [name, shape_text(field["shape"]), type_text(field["dtype"])] for name, field in summary["fields"].items()
    ]
    terminal.table(["field", "shape", "dtype"], fields)
    if summary["left_out"]:
        terminal.line(f"Not loaded: {listed(summary['left_out'])}. --json says why.")
