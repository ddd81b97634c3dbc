"""`rl-inspect summary`."""

from collections.abc import Mapping
from typing import Any

import click

import inspector
from inspector.cli import flags, terminal
from inspector.cli.open_request import open_dataset
from inspector.cli.open_shards import UNREADABLE_STATUS, is_sharded, left_out, open_shards, print_left_out
from inspector.cli.request import Request

_STATISTICS = ("min", "median", "mean", "max")
_SHOWN_SOURCES = 3


@click.command(cls=flags.Command, params=[*flags.DATASET, *flags.SHARDING])
@flags.json_option
@flags.gamma_option
@click.option("--include-incomplete", is_flag=True, help="Count episodes that lack a start or an end in returns.")
@click.option("--by", metavar="LABEL", help="Add a table of the groups of a label, such as task or 'max(success)'.")
def command(as_json: bool, gamma: float, include_incomplete: bool, by: str | None, **values: Any) -> int:
    """Print counts, ends, lengths, returns and fields."""
    if is_sharded(values):
        from inspector.shards.selection import summarize_shards

        with open_shards(values, gamma, allow_empty=True) as sharded, terminal.progress():
            summary, missing = summarize_shards(sharded, gamma, include_incomplete, by), left_out(sharded)
    else:
        ds, missing = open_dataset(Request.of(values), allow_empty=True).ds, {}
        with terminal.progress():
            summary = inspector.summarize(ds, gamma, include_incomplete=include_incomplete, by=by)
    if as_json:
        terminal.print_json(summary | missing)
    else:
        print_summary(summary, include_incomplete)
        if by is not None:
            _print_groups(summary, include_incomplete)
        print_left_out(missing)
    return UNREADABLE_STATUS if missing else 0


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
    counts = f"{count(summary['n_steps'], 'step')} in {count(summary['n_episodes'], 'episode')}"
    terminal.line(f"{counts}: {ends}" if ends else counts)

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
        verb = "include" if include_incomplete else "leave out"
        terminal.line(f"Returns {verb} {count(n_incomplete, 'incomplete episode')}.")
    if n := summary["n_non_finite_returns"]:
        terminal.line(
            f"The return of {count(n, 'episode')} is NaN or infinite, and left out. `rl-inspect check` says where."
        )

    terminal.explain_ends([end for end, n in summary["ends"].items() if n], n_incomplete > 0 and "return" in labels)
    terminal.line()
    fields = [
        [name, shape_text(field["shape"]), type_text(field["dtype"])] for name, field in summary["fields"].items()
    ]
    terminal.table(["field", "shape", "dtype"], fields)
    if summary["left_out"]:
        terminal.line(f"Left out: {listed(summary['left_out'])}. --json says why.")


def _print_groups(summary: Mapping[str, Any], include_incomplete: bool) -> None:
    from inspector.analysis.groups import equal_rewards_text, success_text, value_text
    from inspector.analysis.labels import shortened
    from inspector.core.display import MISSING, number

    groups, success_label = summary["groups"], summary["success_label"]
    columns = {"episodes": [number(group["n_episodes"]) for group in groups]}
    if "reward" in summary["fields"]:
        columns["mean return"] = [number(group["mean_return"]) for group in groups]
    columns["mean length"] = [number(group["mean_length"]) for group in groups]
    if success_label is not None:
        rates = [group["success_rate"] for group in groups]
        columns["success rate"] = [MISSING if rate is None else f"{rate:.1%}" for rate in rates]
    right, equal = range(1, len(columns) + 1), [group["equal_rewards"] for group in groups]
    if any(equal):
        columns["rewards"] = [{True: "all equal", False: "differ", None: MISSING}[one] for one in equal]
    values = [shortened(value_text(group["value"])) for group in groups]
    terminal.line()
    terminal.table([summary["by"], *columns], zip(values, *columns.values(), strict=True), right=right)
    n_incomplete = 0 if include_incomplete else summary["n_episodes"] - summary["n_complete_episodes"]
    n_unknown = sum(group["n_unknown_successes"] for group in groups)
    notes = (
        success_text(success_label, n_unknown, n_incomplete),
        equal_rewards_text(equal.count(True), len(equal) - equal.count(None)),
    )
    for note in filter(None, notes):
        terminal.paragraph(note)
