"""`rl-inspect [SOURCE...]`: the app."""

from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from inspector.cli import flags
from inspector.cli.commands import COMMANDS
from inspector.cli.request import Request
from inspector.core.version import __version__

_ALSO_CALLED = {"export": "convert", "merge": "convert", "repair": "convert", "info": "summary", "diff": "compare"}


class _Root(flags.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Explain a mistyped or misplaced command, which click would report as a flag that the app lacks."""
        for word in takewhile(lambda word: not word.startswith("-"), args):
            _require_source(ctx, word)
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            flag = error.option_name
            if owners := [name for name, other in COMMANDS.items() if any(flag in p.opts for p in other.params)]:
                raise click.UsageError(f"{flag} needs a command first: {', '.join(owners)}.", ctx) from error
            raise

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_usage(ctx.command_path, "[SOURCE...] [OPTIONS]")
        formatter.write_usage(ctx.command_path, "COMMAND SOURCE... [OPTIONS]", prefix="   or: ")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands (each has its own --help)"):
            formatter.write_dl([(name, command.get_short_help_str(90)) for name, command in COMMANDS.items()])
        super().format_options(ctx, formatter)


@click.command(cls=_Root, params=[click.Argument(["sources"], nargs=-1), *flags.LOADING])
@click.option("--port", type=int, metavar="N", help="By default 8501, or the next free one. 0 takes any.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="The address to listen on. By default 127.0.0.1.")
@click.option("--root", metavar="DIR", help="Open only uploads, the samples and paths under this folder.")
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
@click.version_option(__version__, prog_name="rl-inspect", message="%(prog)s %(version)s")
def command(port: int | None, host: str, root: str | None, no_browser: bool, **values: Any) -> None:
    """Open any reinforcement-learning dataset, see what a model will be fed, and find what is silently wrong.

    Without a command, this starts the app on the sources (files, folders or URLs), or else on the samples.
    """
    request = Request.of(values)
    for source in request.sources:
        _require_source(click.get_current_context(), source)
    from inspector.ui.launch import serve

    serve(request.sources, request.load_options, port=port, host=host, root=root, browser=not no_browser)


def _require_source(ctx: click.Context, word: str) -> None:
    path = Path(word).expanduser()
    # A path may go on inside an archive.
    if "://" not in word and not path.exists() and not any(parent.is_file() for parent in path.parents):
        raise click.UsageError(_not_found(word), ctx)


def _not_found(word: str) -> str:
    if word in COMMANDS:
        return f"The command comes first: rl-inspect {word} SOURCE... [OPTIONS]"
    if not word.replace("-", "").isalpha():
        return f"{word} does not exist. Check the path."
    close = get_close_matches(_ALSO_CALLED.get(word, word.lower()), COMMANDS, n=1)
    advice = f"Did you mean 'rl-inspect {close[0]}'?" if close else f"The commands are {', '.join(COMMANDS)}."
    return f"{word!r} is neither a command nor a file. {advice}"
