"""Private memory and CPU time of whole jobs, each in a new process."""

import math
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import inspector
from benchmarks import files, loads, own_batch
from benchmarks.data import Steps, generate
from benchmarks.race import figure, require_agreement, verdict
from benchmarks.usage import Usage, measure
from inspector.analysis.dimensions import numeric_fields
from inspector.analysis.features import profile

Row = tuple[str, ...]

STREAMED = {
    "hdf5": files.d4rl,
    "npy": files.npy,
    "parquet": files.parquet,
    "minari": files.minari,
    "rlds": files.rlds,
    "lerobot": files.lerobot,
}
STREAMING_COLUMNS = ("Source", "Job", "Seconds", "Peak, MB", "At ten times: seconds", "Peak, MB", "Growth", "Target")
ONE_JOB_COLUMNS = ("Job", "Seconds", "Read, MB", "Added, MB", "Peak, MB", "Target")
_MOST_GROWTH = 12
_IMAGES_PEAK = 10**9
_MOST_TIMES_THE_ARRAYS = 3
_PICKLED_STEPS, _MOST_TIMES_THE_PICKLE = 500_000, 8
_SMALL_FILES = 20_000
_EXPORT_BYTES = 50 * 10**6


def _features(ds: inspector.Dataset, out: Path) -> None:
    for dimensions in numeric_fields(ds).values():
        profile(dimensions)


JOBS: dict[str, Callable[[inspector.Dataset, Path], object]] = {
    "summary": lambda ds, out: inspector.summarize(ds),
    "checks": lambda ds, out: inspector.check(ds),
    "features": _features,
    "to HDF5": lambda ds, out: inspector.export(ds, out, "hdf5", overwrite=True),
    "to Parquet": lambda ds, out: inspector.export(ds, out, "parquet", overwrite=True),
}


def streaming(n_steps: int, kind: str, sources: Sequence[str], folder: Path) -> Iterator[Row]:
    """Each job opens its source itself. Growth is that of the time and of the peak."""
    sizes = [generate(n_steps, kind), generate(10 * n_steps, kind)]
    for source in sources:
        (folder / source).mkdir()
        paths = [STREAMED[source](steps, folder / source / str(steps.n_steps)) for steps in sizes]
        for job in JOBS:
            small, large = (_job(job, steps, path) for steps, path in zip(sizes, paths, strict=True))
            growth = large.seconds / small.seconds, large.peak / small.peak
            cells = (figure(value) for usage in (small, large) for value in (usage.seconds, usage.peak / 1e6))
            target = verdict(str(_MOST_GROWTH), max(growth) <= _MOST_GROWTH)
            yield source, job, *cells, " / ".join(map(figure, growth)), target
        shutil.rmtree(folder / source)


def images(gigabytes: float, folder: Path) -> Iterator[Row]:
    steps = generate(int(gigabytes * 1e9 / math.prod(files.FRAME_SHAPE)), "short")
    path = files.images(steps, folder / "images")
    for name, prepare in (("One episode", _episode), ("One window of 20", _window)):
        yield _row(name, measure(prepare, path))
    usage = measure(_own_batch, path)
    yield _row("Check a batch of 256 x 20", usage, verdict("1,000 MB", usage.peak < _IMAGES_PEAK))
    for job in JOBS:
        usage = _job(job, steps, path)
        yield _row(job[0].upper() + job[1:], usage, verdict("1,000 MB", usage.peak < _IMAGES_PEAK))


def read_whole(steps: Steps, folder: Path) -> Iterator[Row]:
    """Files that cannot be read in part, and the tasks whose target is in memory."""
    most = _MOST_TIMES_THE_ARRAYS * sum(column.nbytes for column in steps.columns().values())
    for name, write in (("CSV", files.csv), ("a pickle of arrays", files.pickled_arrays)):
        small = write(steps.first(1), folder / "small")
        usage = measure(_opening, loads.totals, small, write(steps, folder / write.__name__))
        yield _row(f"Open {name}", usage, verdict(f"{most / 1e6:,.0f} MB added", usage.added < most))
    part = steps.up_to(_PICKLED_STEPS)
    small, path = files.pickled_steps(steps.first(1), folder / "small"), files.pickled_steps(part, folder / "tuples")
    usage, most = measure(_opening, loads.totals, small, path), _MOST_TIMES_THE_PICKLE * path.stat().st_size
    target = verdict(f"{most / 1e6:,.0f} MB added", usage.added < most)
    yield _row(f"Open a pickle of {part.n_steps:,} tuples", usage, target)
    small, path = files.d3rlpy_1(steps.first(1), folder / "small"), files.d3rlpy_1(steps, folder / "flat")
    ours, target = measure(_opening, loads.totals, small, path), ""
    if find_spec("d3rlpy"):
        yield _row("Open flat HDF5 with d3rlpy", theirs := measure(_opening, loads.load_v1, small, path))
        target = verdict("a quarter of d3rlpy's", ours.added <= theirs.added / 4)
    yield _row("Open flat HDF5", ours, target)
    for suffix in (".parquet", ".csv"):
        usage = measure(_exporting, path, path.with_suffix(suffix))
        yield _row(f"Write {suffix}", usage, verdict("50 MB added", usage.added < _EXPORT_BYTES))


def small_files(n_steps: int, folder: Path) -> Iterator[Row]:
    steps = generate(n_steps, "short").first(_SMALL_FILES)
    usage = measure(_counting_opens, files.npz_episodes(steps, folder / "episodes"))
    target = verdict("each opened once", usage.result == {1: len(steps.lengths)})
    yield _row(f"Open and check {len(steps.lengths):,} npz files", usage, target)


def _counting_opens(folder: Path) -> Callable[[], Any]:
    def run() -> Counter[int]:
        inspector.check(inspector.load(folder))
        return Counter(count for path, count in opened.items() if Path(path).parent == folder)

    opened: Counter[str] = Counter()
    sys.addaudithook(lambda event, arguments: opened.update([str(arguments[0])]) if event == "open" else None)
    return run


def _row(name: str, usage: Usage, target: str = "") -> Row:
    return name, figure(usage.seconds), *(figure(n / 1e6) for n in (usage.read, usage.added, usage.peak)), target


def _job(job: str, steps: Steps, path: Path) -> Usage:
    usage = measure(_prepare_job, job, path)
    expected = {"lengths": steps.lengths, "returns": np.add.reduceat(steps.rewards, steps.offsets[:-1], dtype=float)}
    require_agreement(usage.result, expected, f"{job} of {path}")
    return usage


def _prepare_job(job: str, path: Path) -> Callable[[], Any]:
    def run() -> dict[str, Any]:
        JOBS[job](ds := inspector.load(path), path.with_name("converted"))
        return {"lengths": ds.lengths, "returns": inspector.returns(ds)}

    return run


def _episode(path: Path) -> Callable[[], Any]:
    ds = inspector.load(path)
    return lambda: ds.episode(len(ds) // 2).observations.shape


def _window(path: Path) -> Callable[[], Any]:
    windows = inspector.windows(inspector.load(path), 20)
    windows[0]  # loads the code, which would count as read
    return lambda: windows[len(windows) // 2]["observations"].shape


def _own_batch(path: Path) -> Callable[[], Any]:
    batch = inspector.windows(inspector.load(path), 20).sample(256, seed=0)
    return lambda: own_batch.require_errors(inspector.check_batch(batch, inspector.load(path)), [])


def _opening(open_file: Callable[[Path], Any], small: Path, path: Path) -> Callable[[], Any]:
    open_file(small)  # loads the libraries
    return partial(open_file, path)


def _exporting(path: Path, out: Path) -> Callable[[], Any]:
    ds = inspector.load(path)
    inspector.export(ds.select([0]), out)  # loads the libraries
    return lambda: inspector.export(ds, out, overwrite=True, verify=False).size
