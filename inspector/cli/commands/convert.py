"""`rl-inspect convert`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from inspector.cli import flags, terminal
from inspector.cli.open_request import open_dataset, with_flags
from inspector.cli.open_shards import is_sharded, open_shards
from inspector.cli.request import Request
from inspector.core.errors import InspectorError
from inspector.exports.catalog import FORMATS, OPTIONS, TABLES, format_of

if TYPE_CHECKING:
    from inspector.core.dataset import Dataset
    from inspector.exports.notes import Notes
    from inspector.shards.conversion import Target


@click.command(cls=flags.Command, params=[*flags.DATASET, *flags.SHARDING, *flags.TABULATING])
@flags.output_option
@click.option("--to", **flags.one_of(list(FORMATS), "The output format. By default, OUT's suffix decides.", "FORMAT"))
@click.option("--table", default="steps", **flags.one_of(list(TABLES), "What a row is. By default a step.", "TABLE"))
@flags.overwrite_option
@click.option("--no-verify", is_flag=True, help="Do not read the result back to compare it with the data.")
def command(output: str, to: str | None, table: str, overwrite: bool, no_verify: bool, **values: Any) -> None:
    """Merge, repair, transform and select, then write a table or a library's own format.

    With --jobs or --scheduler, OUT is a folder with a file for each shard, and a run that was stopped resumes.
    """
    from inspector.containers.limits import size_text
    from inspector.core.display import count
    from inspector.exports.destination import check_destination
    from inspector.exports.export import write_plan
    from inspector.exports.plan import plan_export

    request, path = Request.of(values), Path(output).expanduser()
    options = {name: values[name] for name in OPTIONS if values[name] is not None}
    if is_sharded(values):
        from inspector.shards.conversion import Target

        with _output_errors():
            sharded_target = Target.of(path, to, table, options, not no_verify)
        _convert_shards(values, output, sharded_target, overwrite)
        return
    with _output_errors():  # fail now, not after a load that may take minutes
        target = format_of(path, to)
        check_destination(path, request.sources, overwrite)
    ds = open_dataset(request).ds
    with _output_errors(), terminal.progress():
        plan = plan_export(ds, target, table, **options)
    _print_notes(plan.notes, ds)
    terminal.note(f"{output} as {target}, {count(plan.n_rows, 'row')}, about {size_text(plan.size)}", "writing:")
    with _output_errors(), terminal.progress():
        written = write_plan(plan, path, overwrite=overwrite, verify=not no_verify)
    contents = f"{count(ds.n_episodes, 'episode')}, {count(ds.n_steps, 'step')}"
    verified = " Read back, and equal." if written.verified else ""
    terminal.line(f"Wrote {output} ({size_text(written.size)}) from {contents}.{verified}")


def _convert_shards(values: Mapping[str, Any], output: str, target: "Target", overwrite: bool) -> None:
    from inspector.containers.limits import size_text
    from inspector.core.display import count
    from inspector.shards.conversion import convert_shards
    from inspector.shards.partial_output import check_folder

    folder = check_folder(Path(output).expanduser(), values["sources"], overwrite)
    with open_shards(values) as sharded, _output_errors(), terminal.progress():
        done = convert_shards(sharded, folder, target, overwrite)
    _print_notes(done.notes, sharded.whole)
    if done.n_resumed:
        terminal.note(
            f"{done.n_resumed:,} of {count(done.n_files, 'file')} were written by an earlier run.", "resumed:"
        )
    files = f"{count(done.n_files, f'{target.format} file')}, {size_text(done.size)}"
    contents = f"{count(sharded.whole.n_episodes, 'episode')}, {count(sharded.whole.n_steps, 'step')}"
    terminal.line(f"Wrote the folder {output} ({files}) from {contents}.{' Read back, and equal.' * done.verified}")


def _print_notes(notes: "Notes", ds: "Dataset") -> None:
    """Print every loss, and the warnings and assumptions that loading has not printed already."""
    for label, colour, texts in (("assumed:", "cyan", notes.assumptions), ("warning:", "yellow", notes.warnings)):
        for text in texts:
            if text not in ds.assumptions:
                terminal.note(with_flags(_format_as_to(text)), label, colour)
    for loss in notes.losses:
        terminal.note(with_flags(loss if loss in ds.assumptions else _format_as_to(loss)), "not kept:", "yellow")


@contextmanager
def _output_errors() -> Iterator[None]:
    """Make the errors of this block name the flag --to instead of --format."""
    try:
        yield
    except InspectorError as error:
        raise InspectorError(_format_as_to(str(error))) from error


def _format_as_to(message: str) -> str:
    """Replace `format` with `to`. On the command line, --format is the input's format and --to is the output's."""
    return message.replace("`format`", "`to`")
