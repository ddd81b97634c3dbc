"""One module per command. Each keeps its work apart from its printing."""

from inspector.cli.commands import check, check_batch, compare, convert, episodes, report, summary, tree

COMMANDS = {
    "summary": summary.command,
    "episodes": episodes.command,
    "tree": tree.command,
    "check": check.command,
    "check-batch": check_batch.command,
    "convert": convert.command,
    "report": report.command,
    "compare": compare.command,
}
