from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

from inspector import Dataset, load
from inspector.core.column import ArrayColumn

ENDS = ("terminated", "truncated", "open", "unknown")


def episode(length, end="terminated", final=True, width=2, seed=0, **fields):
    """No value is 0, so none can be taken for padding."""
    rng = np.random.default_rng([seed, length])
    return {
        "observations": rng.uniform(1, 2, (length + final, width)).astype(np.float32),
        "actions": rng.integers(1, 5, length),
        "rewards": rng.uniform(1, 2, length).astype(np.float32),
        "end": end,
    } | fields


def dataset(*lengths, **options):
    return Dataset.from_episodes(episode(length, seed=seed, **options) for seed, length in enumerate(lengths))


def varied(observe, rewards=True, actions=True):
    """Episodes of several lengths and ends, with an extra. `observe(rng, n)` makes n observations."""
    rng, episodes = np.random.default_rng(0), []
    for length, end in zip((9, 140, 2, 30, 17, 45), ("terminated", "truncated") * 3, strict=True):
        fields = {"observations": observe(rng, length + 1), "actions": rng.integers(0, 4, length), "end": end}
        fields["extras"] = {"log_prob": -rng.random(length)}
        episodes.append(fields | ({"rewards": rng.normal(size=length).astype(np.float32)} if rewards else {}))
    ds = Dataset.from_episodes(episodes)
    return ds if actions else replace(ds, actions=None)


def vectors(rng, n):
    return rng.normal(3, 2, (n, 3)).astype(np.float32)


def images(rng, n):
    return rng.integers(0, 256, (n, 12, 10, 3), np.uint8)


KINDS = {
    "vector": lambda: varied(vectors),
    "dict": lambda: varied(
        lambda rng, n: {"arm": vectors(rng, n), "grip": rng.random(n), "task": np.array(["go"] * n, object)}
    ),
    "image": lambda: varied(images),
    "no rewards": lambda: varied(vectors, rewards=False),
}


@st.composite
def datasets(draw):
    """Narrow and wide rows reach each kind of gather, both directly and through a selection."""
    shapes = draw(st.lists(st.tuples(st.integers(1, 12), st.sampled_from(ENDS), st.booleans()), min_size=1, max_size=6))
    width = draw(st.sampled_from([1, 3, 900]))
    ds = Dataset.from_episodes(episode(*shape, width, seed) for seed, shape in enumerate(shapes))
    return ds.select(draw(st.permutations(range(len(ds))))) if draw(st.booleans()) else ds


class Watched(ArrayColumn):
    """Remembers which of its rows were read."""

    def __init__(self, array):
        super().__init__(array)
        self.seen = set()

    def read(self, start, stop):
        self.seen.update(range(start, stop))
        return super().read(start, stop)

    def take(self, rows):
        self.seen.update(rows.tolist())
        return super().take(rows)


@cache
def rollout(name):
    return load(Path(__file__).parents[1] / "data" / "rollouts" / f"{name}.npz")


def alarms(report):
    return {finding.id for finding in report.findings if finding.severity != "info"}
