import json
from dataclasses import replace

import numpy as np
from numpy.testing import assert_array_equal

from inspector import Dataset
from inspector.exports.catalog import FORMATS

WRITERS = [name for name, info in FORMATS.items() if not info.library]
LIBRARIES = [name for name, info in FORMATS.items() if info.library]
ENDS = ("terminated", "truncated", "open", "unknown")


def path_for(folder, format, stem="out"):
    return folder / (stem + FORMATS[format].suffixes[0])


def plain(ends=("terminated", "truncated", "terminated"), finals=True, discrete=False, extras=False, rewards=True):
    """Episodes of 3, 4, 5... steps with 3 observation and 2 action dimensions."""
    rng = np.random.default_rng(0)
    episodes = []
    for number, end in enumerate(ends):
        n, has_final = 3 + number, finals if isinstance(finals, bool) else finals[number]
        episode = {
            "observations": rng.normal(size=(n + has_final, 3)).astype("f4"),
            "actions": rng.integers(3, size=n) if discrete else rng.uniform(-1, 1, (n, 2)).astype("f4"),
            "rewards": rng.normal(size=n).astype("f4") if rewards else None,
            "end": end,
            "extras": {"log_prob": -rng.random(n)} if extras else {},
        }
        episodes.append(episode)
    return Dataset.from_episodes(episodes)


def varied():
    """Everything that a steps table stores. The fixtures of format version 1 hold it, so it must never change."""
    episodes = []
    for number, (end, has_final) in enumerate(zip(ENDS, (True, False, True, True), strict=True)):
        n = (2, 1, 3, 2)[number]
        t = np.arange(n + has_final) + 10 * number
        observations = {
            "arm": {"joint.angles": (t[:, None] / [3, 7]).astype("f4"), "grip": t % 2 == 0},
            "camera": (t[:, None, None] * [[1, 2], [3, 4]]).astype("u1"),
            "pair": {"0": t.astype("i2"), "1": (t / 3)[:, None]},
            "task": np.array(["=lift", "007", "", 'é, "x"\nnext'][: len(t)], object),
        }
        t = t[:n]
        extras = {"reward": t * 0.1, "info": {"cost": (t / 4).astype("f2"), "id": t + 2**60}}
        episodes.append(
            {"observations": observations, "actions": t.astype("i4"), "rewards": np.ones(n, "f4"), "end": end}
            | {"extras": extras}
        )
    return replace(Dataset.from_episodes(episodes), has_start=np.array([False, True, False, True]))


def assert_same(found, expected):
    """Nested arrays, equal in keys, order, shapes, dtypes and values."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for key in expected:
            assert_same(found[key], expected[key])
    elif expected is None:
        assert found is None
    else:
        assert_array_equal(found, expected, strict=True)


def assert_same_episodes(found, expected, fields=("observations", "actions", "rewards", "extras", "final_observation")):
    assert list(found.lengths) == list(expected.lengths)
    assert list(found.ends) == list(expected.ends)
    assert list(found.complete) == list(expected.complete)
    for a, b in zip(found, expected, strict=True):
        for field in fields:
            assert_same(getattr(a, field), getattr(b, field))


def cut_off_and_unlike_sources(folder):
    """Two logs: the first has a column of its own and half a last line, and their actions have different scales."""
    rng, paths = np.random.default_rng(0), [folder / "first.jsonl", folder / "other.jsonl"]
    for path, scale, own in zip(paths, (1, 2), ({"only_here": 1}, {}), strict=True):
        rows = [
            {"obs": rng.normal(size=2).tolist(), "action": [scale * (t % 5 / 2 - 1)], "reward": 1.0, "seen": 7, **own}
            | {"terminated": t % 10 == 4, "truncated": t % 10 == 9}
            for t in range(10)
        ]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"obs": [0.1' * bool(own))
    return list(map(str, paths))
