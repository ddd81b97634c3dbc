"""`rl-inspect check-batch`."""

from typing import Any

import click

import inspector
from inspector.cli import flags, terminal, values
from inspector.cli.open_request import open_dataset
from inspector.cli.request import Request
from inspector.core.errors import InspectorError

_ARGUMENTS = [click.Argument(["batch"]), click.Argument(["sources"], nargs=-1, metavar="[SOURCE...]")]
_ROLE_HELP = "What a key of the batch holds, as in action=u, or ignore=KEY to leave it out. May be repeated."


@click.command(cls=flags.Command, params=[*_ARGUMENTS, *flags.DATASET[1:]])
@flags.json_option
@click.option("--role", "roles", multiple=True, callback=values.fields, metavar="ROLE=KEY", help=_ROLE_HELP)
def command(batch: str, as_json: bool, roles: dict[str, Any] | None, **given: Any) -> int:
    """Check a batch from your own DataLoader against its dataset, and exit with status 1 if it is wrong.

    BATCH is an npz, pt or safetensors file. Without a source, only its masks are checked.
    """
    ds = open_dataset(Request.of(given)).ds if given["sources"] else None
    try:
        with terminal.progress():
            report = inspector.check_batch(batch, ds, roles)
    except InspectorError as error:
        raise InspectorError(_with_flag(str(error))) from error
    if as_json:
        terminal.print_json(report.to_dict())
    else:
        terminal.paragraph(report.description)
        for finding in report.findings:
            terminal.line()
            colour = terminal.SEVERITY_COLOURS[finding.severity]
            terminal.paragraph(finding.title, f"{finding.severity} {finding.id}:", colour)
            terminal.paragraph(_with_flag(finding.message), indent=2)
        terminal.line()
        terminal.paragraph(", ".join(report.passed) or "nothing", "Passed:")
        for reason, names in report.reasons().items():
            terminal.paragraph(f"{', '.join(names)}: {reason}", "Not checked:")
        terminal.line()
        terminal.line(report.verdict, bold=True)
    return int(not report.ok)


def _with_flag(message: str) -> str:
    """Rewrite `fields` as --role. Other names in backticks are keys of the batch, so `with_flags` does not apply."""
    return message.replace("`fields`", "--role")
