"""From a file to each episode's length, return and end. A race on a part of the steps says so in its name."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import inspector
from benchmarks import files, floor
from benchmarks.data import Arrays, Steps
from benchmarks.race import Entrant, Peer, Race
from inspector.containers.handles import HANDLES
from inspector.core.cache import CACHE

_MOST_EPISODES = 2500  # a peer takes minutes for 50,000 episodes that are stored one by one
_MOST_PICKLED_STEPS = 100_000
_MOST_TIMES_UNPICKLING = 2.5


def flat(steps: Steps, kind: str, folder: Path) -> Iterator[Race]:
    path = files.d3rlpy_1(steps, folder / "flat")
    peer = Peer("d3rlpy `load_v1`", "d3rlpy", lambda: Entrant(partial(load_v1, path)), 15)
    yield Race("Open flat HDF5", Entrant(partial(totals, path)), Entrant(partial(floor.open_flat, path)), [peer])


def by_episode(steps: Steps, kind: str, folder: Path) -> Iterator[Race]:
    part = steps.first(_MOST_EPISODES)
    count = len(part.lengths)
    path = files.d3rlpy_2(part, folder / "d3rlpy")
    yield Race(
        f"Open d3rlpy 2, {count:,} episodes",
        Entrant(partial(totals, path)),
        Entrant(partial(floor.open_episodes, path, count, "rewards_{}", ["terminated_{}"])),
        [Peer("d3rlpy `load`", "d3rlpy", partial(_d3rlpy, path), 3.5 if kind == "long" else None)],
    )
    path = files.minari(part, folder / "minari")
    rewards, *flags = (f"episode_{{}}/{name}" for name in ("rewards", "terminations", "truncations"))
    yield Race(
        f"Open Minari, {count:,} episodes",
        Entrant(partial(totals, path)),
        Entrant(partial(floor.open_episodes, path / "data/main_data.hdf5", count, rewards, flags)),
        [Peer("Minari `iterate_episodes`", "minari", partial(_minari, path), 3 if kind == "long" else None)],
    )


def pickles(steps: Steps, kind: str, folder: Path) -> Iterator[Race]:
    def unpickle() -> Arrays:
        fields = [np.array(field) for field in zip(*pickle.loads(path.read_bytes()), strict=True)]
        offsets = np.concatenate([[0], np.flatnonzero(fields[4]) + 1])
        return {"lengths": np.diff(offsets), "returns": np.add.reduceat(fields[2], offsets[:-1])}

    part = steps.up_to(_MOST_PICKLED_STEPS)
    path = files.pickled_steps(part, folder / "steps")
    ours = Entrant(partial(totals, path), lambda found: {name: found[name] for name in ("lengths", "returns")})
    peer = Peer("`pickle.load` and stacking", "pickle", lambda: Entrant(unpickle), 1 / _MOST_TIMES_UNPICKLING)
    yield Race(f"Open a pickle of {part.n_steps:,} tuples", ours, None, [peer], lambda _: unpickle())


def processes(steps: Steps, kind: str, folder: Path) -> Iterator[Race]:
    """Whole processes, which print what is compared."""
    path = str(files.d3rlpy_1(steps, folder / "checked"))
    ours = f"import inspector; ds = inspector.load({path!r}); inspector.check(ds); print(len(ds))"
    theirs = f"import d3rlpy; print(len(d3rlpy.dataset.load_v1(open({path!r}, 'rb'))))"
    peer = Peer("d3rlpy: import, load", "d3rlpy", partial(_script, theirs), 1)
    yield Race("Import, open, all checks", _script(ours), None, [peer], _printing(len(steps.lengths)))
    if kind == "long":
        peer = Peer("`import d3rlpy`", "d3rlpy", partial(_script, "import d3rlpy; print(1)"), 12)
        for code in ("import inspector", "from inspector import load"):
            yield Race(f"`{code}`", _script(f"{code}; print(1)"), _script("import h5py; print(1)"), [peer])
        command = [sys.executable, "-m", "inspector.cli", "--help"]
        usage = Entrant(partial(subprocess.check_output, command), lambda out: {"output": np.array(b"Usage" in out)})
        yield Race("`rl-inspect --help`", usage, None, [], _printing(1))


def totals(path: Path) -> Arrays:
    HANDLES.clear()
    CACHE.clear()
    ds = inspector.load(path)
    return {"lengths": ds.lengths, "returns": inspector.returns(ds), "terminated": ds.ended(inspector.End.TERMINATED)}


def load_v1(path: Path) -> Arrays:
    import d3rlpy

    with path.open("rb") as file:
        return _d3rlpy_totals(d3rlpy.dataset.load_v1(file))


def _d3rlpy(path: Path) -> Entrant:
    import d3rlpy

    def load() -> Arrays:
        with path.open("rb") as file:
            return _d3rlpy_totals(d3rlpy.dataset.load(d3rlpy.dataset.Episode, file))

    return Entrant(load)


def _d3rlpy_totals(episodes: Any) -> Arrays:
    return floor.episode_totals([(episode.rewards, episode.terminated) for episode in episodes])


def _minari(path: Path) -> Entrant:
    import minari

    def load() -> Arrays:
        episodes = minari.MinariDataset(path / "data").iterate_episodes()
        return floor.episode_totals([(episode.rewards, episode.terminations[-1]) for episode in episodes])

    return Entrant(load)


def _script(code: str) -> Entrant:
    run = partial(subprocess.check_output, [sys.executable, "-c", code], stderr=subprocess.DEVNULL)
    return Entrant(run, lambda output: {"output": np.array(int(output.split()[-1]))})


def _printing(number: int) -> Callable[[Arrays], Arrays]:
    return lambda _: {"output": np.array(number)}
