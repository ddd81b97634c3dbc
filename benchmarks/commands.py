"""The commands, and the tables that they print."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import batches, exports, files, loads, memory, own_batch, sequences
from benchmarks.data import MEAN_LENGTHS, generate
from benchmarks.race import COLUMNS, run_race

RACES = {
    "flat": loads.flat,
    "by-episode": loads.by_episode,
    "pickles": loads.pickles,
    "returns": batches.returns,
    "padding": batches.padding,
    "windows": batches.windows,
    "transitions": batches.transitions,
    "sequences": sequences.races,
    "exports": exports.exports,
    "processes": loads.processes,
}


@click.group(invoke_without_command=True)
@click.pass_context
def main(context: click.Context) -> None:
    """Measure rl-inspect on generated data. Files go to a temporary folder.

    Without a command, this runs speed, peaks and images, and shows each target as met or missed.
    """
    if context.invoked_subcommand is None:
        for command in (speed, peaks, images):
            context.invoke(command)


@main.command()
@click.argument("groups", nargs=-1, type=click.Choice(list(RACES)))
@click.option("--steps", "n_steps", default=1_000_000, show_default=True)
@click.option("--episodes", "kinds", multiple=True, type=click.Choice(list(MEAN_LENGTHS)), default=list(MEAN_LENGTHS))
@click.option("--rounds", default=5, show_default=True, help="The best of this many is reported.")
def speed(groups: Sequence[str], n_steps: int, kinds: Sequence[str], rounds: int) -> None:
    """Race other libraries and plain NumPy, in all groups of tasks or in those named."""
    for kind in kinds:
        steps = generate(n_steps, kind)
        with _scratch() as folder:
            races = (race for group in groups or RACES for race in RACES[group](steps, kind, folder))
            rows = (row for race in races for row in run_race(race, rounds))
            _print_table(f"{n_steps:,} steps in {len(steps.lengths):,} {kind} episodes", COLUMNS, rows)


@main.command("memory")
@click.argument("sources", nargs=-1, type=click.Choice(list(memory.STREAMED)))
@click.option("--steps", "n_steps", default=1_000_000, show_default=True)
@click.option("--episodes", "kind", type=click.Choice(list(MEAN_LENGTHS)), default="long", show_default=True)
def streaming(sources: Sequence[str], n_steps: int, kind: str) -> None:
    """Run each job on each kind of source, or on those named, at this size and at ten times it."""
    with _scratch() as folder:
        rows = memory.streaming(n_steps, kind, sources or list(memory.STREAMED), folder)
        _print_table(f"{n_steps:,} and {10 * n_steps:,} steps in {kind} episodes", memory.STREAMING_COLUMNS, rows)


@main.command()
@click.option("--steps", "n_steps", default=1_000_000, show_default=True)
def peaks(n_steps: int) -> None:
    """Measure the memory that opening and exporting add, and count how often small files are opened."""
    with _scratch() as folder:
        rows = chain(memory.read_whole(generate(n_steps, "long"), folder), memory.small_files(n_steps, folder))
        _print_table(f"{n_steps:,} steps", memory.ONE_JOB_COLUMNS, rows)


@main.command()
@click.option("--gigabytes", default=6.0, show_default=True, help="Twice this must be free on the disk.")
def images(gigabytes: float) -> None:
    """Browse, check and convert an image dataset, and check a batch of it."""
    with _scratch() as folder:
        _print_table(f"{gigabytes:g} GB of images", memory.ONE_JOB_COLUMNS, memory.images(gigabytes, folder))


@main.command("check-batch")
@click.option("--steps", "n_steps", default=1_000_000, show_default=True)
def checking(n_steps: int) -> None:
    """Check right and wrong batches against a dataset."""
    for kind in MEAN_LENGTHS:
        with _scratch() as folder:
            rows = own_batch.timings(generate(n_steps, kind), folder)
            _print_table(f"{n_steps:,} steps in {kind} episodes", own_batch.COLUMNS, rows)


@main.command("app")
@click.option("--steps", "n_steps", default=10_000_000, show_default=True)
def served(n_steps: int) -> None:
    """Ask a real server for every page, on a flat file of short episodes."""
    from benchmarks import app

    with _scratch() as folder:
        path = files.d4rl(generate(n_steps, "short"), folder / "flat.hdf5")
        _print_table(f"The app on {n_steps:,} steps", app.COLUMNS, app.pages(path, n_steps))


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="rl-inspect-benchmark-") as folder:
        yield Path(folder)


def _print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    click.echo(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        click.echo(f"| {' | '.join(row)} |")
