"""`rl-inspect episodes`."""

from typing import TYPE_CHECKING, Any

import click

from inspector.cli import flags, terminal
from inspector.cli.open_request import open_dataset
from inspector.cli.request import Request

if TYPE_CHECKING:
    from inspector.core.dataset import Dataset


@click.command(cls=flags.Command, params=[*flags.DATASET])
@flags.json_option
@flags.gamma_option
@click.option("--extras", multiple=True, metavar="LABEL", help="Add a label such as 'max(force)'. May be repeated.")
def command(as_json: bool, gamma: float, extras: tuple[str, ...], **values: Any) -> None:
    """List each episode's length, return, end and labels."""
    ds = open_dataset(Request.of(values), allow_empty=True).ds
    with terminal.progress():
        columns = _columns(ds, gamma, extras)
    if as_json:
        terminal.print_json([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])
        return
    redundant = {
        "return": ds.rewards is None,
        "discounted_return": ds.rewards is None or gamma == 1,
        "source": len(ds.sources) == 1,
        "source_episode": columns["source_episode"] == columns["episode"],
    }
    _print({name: column for name, column in columns.items() if not redundant.get(name)})
    terminal.explain_ends(set(columns["end"]), not ds.complete.all(), err=True)


def _columns(ds: "Dataset", gamma: float, extras: tuple[str, ...]) -> dict[str, list[Any]]:
    """List the columns of the `episodes` table, and each episode's origin."""
    from inspector.exports.tables.episodes import episode_arrays

    return {name: array.tolist() for name, array in episode_arrays(ds, gamma, extras).items()} | {
        "source": [ds.sources[number] for number in ds.source_numbers.tolist()],
        "source_episode": ds.source_episodes.tolist(),
    }


def _print(columns: dict[str, list[Any]]) -> None:
    from inspector.analysis.labels import shortened

    # Other programs read these lines too, so numbers have no thousands separator.
    def cell(name: str, value: Any) -> str:
        if isinstance(value, str):
            return value if name == "source" else shortened(value)
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    numeric = [i for i, column in enumerate(columns.values()) if column and not isinstance(column[0], str | bool)]
    rows = (list(map(cell, columns, row)) for row in zip(*columns.values(), strict=True))
    terminal.table(list(columns), rows, right=numeric)
