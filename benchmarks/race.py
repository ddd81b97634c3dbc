"""One task done by us, by plain NumPy and by other libraries: first compared, then timed in turn."""

import gc
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.data import Arrays

COLUMNS = ("Task", "From", "Ours, ms", "Floor, ms", "Ours / floor", "Peer", "Peer, ms", "Peer / ours", "Target")
_LEAST_SECONDS = 0.05  # a quicker task is repeated, to rise above the clock's noise
_TOLERANCE = 1e-3  # d3rlpy subtracts one float32 sum of a thousand rewards from another


class DisagreementError(Exception):
    """Times of different results cannot be compared."""


@dataclass(frozen=True)
class Entrant:
    run: Callable[[], Any]
    arrays: Callable[[Any], Arrays] = dict  # the result under the floor's names; this is not timed


@dataclass(frozen=True)
class Peer:
    name: str
    module: str  # it is left out where this is not installed
    prepare: Callable[[], Entrant]
    target: float | None = None  # how many times faster we aim to be


@dataclass(frozen=True)
class Race:
    task: str
    ours: Entrant | Mapping[str, Entrant]  # one, or one for each kind of source
    floor: Entrant | None
    peers: Sequence[Peer] = ()
    expected: Callable[[Arrays], Arrays] | None = None  # given a result, the right one; by default the floor's


def run_race(race: Race, rounds: int) -> Iterator[tuple[str, ...]]:
    """Compare the results, then time them. Yields a row of COLUMNS for each source and peer."""
    sources = race.ours if isinstance(race.ours, Mapping) else {"": race.ours}
    entrants = {f"rl-inspect {source}": entrant for source, entrant in sources.items()}
    entrants |= {"floor": race.floor} if race.floor else {}
    entrants |= {peer.name: peer.prepare() for peer in race.peers if find_spec(peer.module)}
    results = {name: entrant.arrays(entrant.run()) for name, entrant in entrants.items()}
    for name, result in results.items():
        require_agreement(result, race.expected(result) if race.expected else results["floor"], f"{race.task}: {name}")
    del results
    best = dict.fromkeys(entrants, math.inf)
    gc.collect()
    gc.freeze()  # or one entrant pays for searching the objects of all the libraries that the others import
    for _ in range(rounds):  # in turn, so that a busy moment slows all alike
        for name, entrant in entrants.items():
            best[name] = min(best[name], _seconds(entrant.run))
    gc.unfreeze()
    task, floor = race.task, best.get("floor")
    for source in sources:
        ours = best[f"rl-inspect {source}"]
        start = (
            task,
            source,
            figure(1e3 * ours),
            *((figure(1e3 * floor), figure(ours / floor)) if floor else ("", "")),
        )
        for cells in [_peer_cells(peer, best.get(peer.name), ours) for peer in race.peers] or [("",) * 4]:
            yield *start, *cells
            task, start = "", ("",) * len(start)


def require_agreement(found: Arrays, expected: Arrays, who: str) -> None:
    if not found:
        raise DisagreementError(f"{who} gave nothing to compare.")
    for name, values in found.items():
        wanted = expected[name]
        if np.shape(values) != np.shape(wanted) or not np.allclose(values, wanted, rtol=1e-6, atol=_TOLERANCE):
            raise DisagreementError(f"{who} gave other {name} than expected.")


def cpu_seconds() -> float:
    """Of all threads, and of child processes that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def figure(value: float) -> str:
    """Two significant digits, or all of a whole number."""
    return f"{value:,.0f}" if value >= 10 else f"{value:#.2g}".rstrip(".")


def verdict(target: str, met: bool) -> str:
    return f"met ({target})" if met else f"**missed** ({target})"


def _peer_cells(peer: Peer, seconds: float | None, ours: float) -> tuple[str, ...]:
    if seconds is None:
        return peer.name, "not installed", "", ""
    target = "" if peer.target is None else verdict(f"{peer.target:g}", seconds / ours >= peer.target)
    return peer.name, figure(1e3 * seconds), figure(seconds / ours), target


def _seconds(run: Callable[[], Any]) -> float:
    """Time one call. Of a quick task take the median, since a call that another process interrupts loses its caches."""
    clock = [cpu_seconds()]
    while clock[-1] - clock[0] < _LEAST_SECONDS:
        run()
        clock.append(cpu_seconds())
    return float(np.median(np.diff(clock)))
