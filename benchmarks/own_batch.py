"""`check_batch` on a batch of 256 windows of 20: the first call on a dataset, and a later one."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import inspector
from benchmarks import files
from benchmarks.batches import BATCH
from benchmarks.data import Arrays, Steps
from benchmarks.race import DisagreementError, figure, verdict

COLUMNS = ("Batch", "Source", "First call, s", "Target", "Later call, s", "Target")
_FIRST_SECONDS, _LATER_SECONDS = 3, 0.5

# Each batch's preset, what the user's code then does to it, and the errors that must be found.
CASES: dict[str, tuple[str, Callable[[Any], Arrays], list[str]]] = {
    "Raw values": ("d3rlpy", dict, []),
    "Standardised": ("decision-transformer", dict, []),
    "The user's own statistics": (
        "d3rlpy",
        lambda b: b | {"observations": b["observations"] * np.linspace(0.5, 3, 17, dtype=np.float32) + 1},
        [],
    ),
    "Returns-to-go a step late": (
        "d3rlpy",
        lambda b: b | {"returns_to_go": b["returns_to_go"] - b["rewards"]},
        ["wrong-returns-to-go"],
    ),
    "Of another dataset": ("d3rlpy", lambda b: {"observations": b["observations"][..., ::-1]}, ["not-in-dataset"]),
}


def timings(steps: Steps, folder: Path) -> Iterator[tuple[str, ...]]:
    path = files.d4rl(steps, folder / "own_batch.hdf5")
    sources: dict[str, Callable[[], inspector.Dataset]] = {
        "memory": steps.dataset,
        "HDF5": lambda: inspector.load(path),
    }
    for name, (preset, change, errors) in CASES.items():
        windows = inspector.windows(steps.dataset(), 20, preset)
        for source, open_dataset in sources.items():
            ds = open_dataset()
            first, later = (_seconds(change(windows.sample(BATCH, seed)), ds, errors) for seed in (0, 1))
            targets = verdict("3", first < _FIRST_SECONDS), verdict("0.5", later < _LATER_SECONDS)
            yield name, source, figure(first), targets[0], figure(later), targets[1]


def require_errors(report: Any, errors: list[str]) -> None:
    if [finding.id for finding in report.findings if finding.severity == "error"] != errors or report.ok == bool(
        errors
    ):
        raise DisagreementError(f"Expected the errors {errors}, and got: {report}")


def _seconds(batch: Arrays, ds: inspector.Dataset, errors: list[str]) -> float:
    started = time.process_time()
    require_errors(inspector.check_batch(batch, ds), errors)
    return time.process_time() - started
