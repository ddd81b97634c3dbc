"""`rl-inspect check`."""

from typing import TYPE_CHECKING, Any

import click

import inspector
from inspector.cli import flags, terminal
from inspector.cli.open_request import open_dataset, with_flags
from inspector.cli.open_shards import UNREADABLE_STATUS, is_sharded, left_out, open_shards, print_left_out
from inspector.cli.request import Request

if TYPE_CHECKING:
    from inspector.checks.findings import Finding, Report


@click.command(cls=flags.Command, params=[*flags.DATASET, *flags.SHARDING])
@flags.json_option
@click.option("--ignore", multiple=True, metavar="ID", help="Do not run this check. May be repeated.")
@click.option("--strict", is_flag=True, help="Exit with status 1 on warnings too.")
def command(as_json: bool, ignore: tuple[str, ...], strict: bool, **values: Any) -> int:
    """Find silent defects, and exit with status 1 if there are errors."""
    if is_sharded(values):
        from inspector.shards.selection import check_shards

        with open_shards(values) as sharded, terminal.progress():
            report, missing = check_shards(sharded, ignore), left_out(sharded)
    else:
        ds, missing = open_dataset(Request.of(values)).ds, {}
        with terminal.progress():
            report = inspector.check(ds, ignore=ignore)
    if as_json:
        terminal.print_json(report.to_dict() | missing | {"ok": report.ok and not missing})
    else:
        print_report(report)
        print_left_out(missing)
    return UNREADABLE_STATUS if missing else int(not report.ok or (strict and report.count("warning") > 0))


def print_report(report: "Report") -> None:
    for finding in report.findings:
        _print_finding(finding)
        terminal.line()
    if report.skipped:
        terminal.line("Not checked", bold=True)
        for reason, ids in report.skipped_by_reason.items():
            terminal.paragraph(f"{', '.join(ids)}: {with_flags(reason)}", "-", indent=2)
        terminal.line()
    terminal.line(report.verdict, bold=True)


def _print_finding(finding: "Finding") -> None:
    from inspector.core.display import places_text

    certainty = "proven" if finding.proven else "inferred"
    colour = terminal.SEVERITY_COLOURS[finding.severity]
    terminal.paragraph(f"{finding.title} ({certainty})", f"{finding.severity} {finding.id}:", colour)
    terminal.paragraph(with_flags(finding.message), indent=2)
    details = {
        "Where:": places_text(finding.places),
        "Harm:": finding.harm,
        "To do:": finding.remedy,
        "Repair:": finding.repair and f"{finding.repair} (convert --repair {finding.id})",
    }
    for label, text in details.items():
        if text:
            terminal.paragraph(with_flags(text), label.ljust(7), indent=2)
