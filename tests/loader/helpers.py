"""Known episodes in any layout, and the comparison of a dataset with them."""

import numpy as np
import pytest

import inspector
from inspector.loader.errors import UnmappedError

LENGTHS = (5, 8, 3, 8)
LIMIT = 8
ENDS = ["terminated", "truncated", "terminated", "truncated"]


def rollouts(lengths=LENGTHS, seed=0, discrete=False):
    """Episodes with T + 1 observations. Those of LIMIT steps are truncated, the others terminated."""
    rng = np.random.default_rng(seed)
    episodes = []
    for length in lengths:
        last = np.arange(length) == length - 1
        episodes.append(
            {
                "observations": rng.normal(size=(length + 1, 3)).astype(np.float32),
                "actions": rng.integers(4, size=length) if discrete else rng.normal(size=(length, 2)).astype("f4"),
                "rewards": rng.normal(size=length),
                "terminated": last & (length != LIMIT),
                "truncated": last & (length == LIMIT),
            }
        )
    return episodes


def flat(episodes):
    """One row per step, under the ordinary names."""
    steps = [
        {**e, "observations": e["observations"][:-1], "next_observations": e["observations"][1:]} for e in episodes
    ]
    return {name: np.concatenate([e[name] for e in steps]) for name in steps[0]}


def with_done(arrays):
    rest = {name: array for name, array in arrays.items() if name not in ("terminated", "truncated")}
    return rest | {"done": arrays["terminated"] | arrays["truncated"]}


def without(arrays, *names):
    return {name: array for name, array in arrays.items() if name not in names}


def counters(episodes):
    lengths = [len(episode["actions"]) for episode in episodes]
    return {
        "episode": np.repeat(np.arange(len(lengths)), lengths),
        "t": np.concatenate([np.arange(n) for n in lengths]),
    }


def taken(arrays, rows):
    return {name: array[rows] for name, array in arrays.items()}


def tuples(episodes, order="sarnd"):
    arrays = with_done(flat(episodes))
    names = {"s": "observations", "a": "actions", "r": "rewards", "n": "next_observations", "d": "done"}
    return list(zip(*(arrays[names[letter]] for letter in order), strict=True))


def records(arrays):
    return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]


def assert_holds(ds, episodes, ends=None, finals=True):
    assert ds.lengths.tolist() == [len(episode["actions"]) for episode in episodes]
    for got, want in zip(ds, episodes, strict=True):
        np.testing.assert_allclose(got.observations, want["observations"][:-1], rtol=1e-6)
        np.testing.assert_allclose(got.actions, want["actions"], rtol=1e-6)
        np.testing.assert_allclose(got.rewards, want["rewards"], rtol=1e-6)
        if finals:
            np.testing.assert_allclose(got.final_observation, want["observations"][-1], rtol=1e-6)
        elif finals is not None:
            assert got.final_observation is None
    if ends is not None:
        assert ds.ends.tolist() == ([ends] * len(episodes) if isinstance(ends, str) else ends)


def assumes(ds, *words):
    return any(all(word in note for word in words) for note in ds.assumptions)


def refusal(source, match, **options):
    with pytest.raises(UnmappedError, match=match) as caught:
        inspector.load(source, **options)
    return caught.value


def answers(error):
    return tuple(choice.options for choice in error.choices)
