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
    from inspector.exports.destination import check_destination, staged
    from inspector.figures.report import report_html

    request, path = Request.of(values), Path(output).expanduser()
    check_destination(path, request.sources, overwrite)
    ds = open_dataset(request).ds
    with terminal.progress():
        page = report_html(ds)
    with staged(path, request.sources, overwrite) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
    terminal.line(f"Wrote {output}. It opens in any browser, with no network.")
