import numpy as np
import pytest

from inspector.core.episode import ENDS
from inspector.core.episode_bounds import cut_episodes


def cut(n, **options):
    for name in ("terminated", "truncated", "done"):
        if name in options:
            options[name] = np.isin(np.arange(n), options[name])
    cuts = cut_episodes(n, **options)
    return [f"{length} {end}" for length, end in zip(np.diff(cuts.offsets), ENDS[cuts.end_codes], strict=True)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"terminated": [1], "truncated": [5]}, ["2 terminated", "4 truncated", "4 open"]),
        ({"terminated": [9], "truncated": [9]}, ["10 terminated"]),
        ({"done": [1, 9]}, ["2 unknown", "8 unknown"]),
        ({"done": [1, 9], "truncated": [9]}, ["2 terminated", "8 truncated"]),
        ({"done": [1, 9], "terminated": [9]}, ["2 truncated", "8 terminated"]),
        ({"stops": [3]}, ["3 unknown", "7 unknown"]),
        ({"stops": [3], "done": [9]}, ["3 open", "7 unknown"]),
        ({"stops": [3], "terminated": [1, 2], "flags_cut": False}, ["3 terminated", "7 open"]),
        ({"done": [1, 5], "max_episode_steps": 4}, ["2 terminated", "4 truncated", "4 truncated"]),
        ({"terminated": [0], "max_episode_steps": 4}, ["1 terminated", "4 truncated", "4 truncated", "1 open"]),
        ({"terminated": [3], "max_episode_steps": 4}, ["4 terminated", "4 truncated", "2 open"]),
        ({"done": [5, 7], "max_episode_steps": 6, "late_starts": [0]}, ["6 unknown", "2 terminated", "2 open"]),
    ],
)
def test_lengths_and_ends(options, expected):
    assert cut(10, **options) == expected


def test_no_rows_are_no_episodes():
    assert cut(0, done=[], max_episode_steps=3) == []
