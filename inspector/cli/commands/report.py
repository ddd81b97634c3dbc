"""`rl-inspect report`."""

from pathlib import Path
from typing import Any

import click

from inspector.cli import flags, terminal
from inspector.cli.open_request import open_dataset
from inspector.cli.request import Request


@click.command(cls=flags.Command, params=[*flags.DATASET])
@click.option("-o", "--output", default="report.html", metavar="OUT", help="The file to write. By default report.html.")
@flags.overwrite_option
def command(output: str, overwrite: bool, **values: Any) -> None:
    """Write one HTML page that opens offline: summary, findings, padding and a window."""
    from inspector.exports.destination import check_destination
    from inspector.figures.notebook import report

    request, path = Request.of(values), Path(output).expanduser()
    check_destination(path, request.sources, overwrite)
    ds = open_dataset(request).ds
    with terminal.progress():
        report(ds, path, overwrite=overwrite)
    terminal.line(f"Wrote {output}. It opens in any browser, with no network.")
