from dataclasses import fields, replace

import numpy as np
import pytest

from inspector import Dataset, End, InspectorError, filter_episodes
from inspector.analysis import selection
from inspector.analysis.episode_numbers import episode_mask, format_numbers
from inspector.analysis.selection_options import SELECTION_OPTIONS


def dataset(returns, lengths=None, ends=None, source="memory"):
    """Each episode is paid its whole return on its last step."""
    episodes = [
        {"observations": np.zeros(n), "actions": np.zeros(n), "rewards": np.r_[np.zeros(n - 1), value], "end": end}
        for value, n, end in zip(
            returns, lengths or [2] * len(returns), ends or ["truncated"] * len(returns), strict=True
        )
    ]
    return replace(Dataset.from_episodes(episodes), sources=(source,))


def kept(ds, **options):
    return filter_episodes(ds, **options).origins.episodes.tolist()


MIXED = dataset(
    [5, -1, 9, 9, np.nan, 100], [1, 2, 3, 4, 5, 6], ["terminated", "truncated", "unknown", *["terminated"] * 2, "open"]
)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({"min_return": 5, "max_return": 9}, [0, 2, 3]),
        ({"min_return": 0}, [0, 2, 3, 5]),
        ({"min_length": 2, "max_length": 3}, [1, 2]),
        ({"end": "open"}, [5]),
        ({"end": [End.TRUNCATED, "unknown"]}, [1, 2]),
        ({"complete": True}, [0, 1, 2, 3, 4]),
        ({"complete": False}, [5]),
        ({"episodes": "4-, 0 - 1"}, [0, 1, 4, 5]),
        ({"episodes": "3-999"}, [3, 4, 5]),
        ({"episodes": np.array([3, 1, 3])}, [1, 3]),
        ({"episodes": []}, []),
        ({"episodes": MIXED.lengths > 4}, [4, 5]),
        ({"without_episodes": ["0-1", 5]}, [2, 3, 4]),
        ({"without_episodes": {0, 2}, "first": 2}, [1, 3]),
        ({"first": 99}, [0, 1, 2, 3, 4, 5]),
        ({"top_k": 1}, [2]),
        ({"top_k": 99}, [0, 1, 2, 3]),
        ({"top_fraction": 0.5}, [2, 3]),
        ({"top_fraction": 0.01}, [2]),
        ({"top_k": 1, "return_gamma": 0.5}, [0]),
        ({"first": 1, "top_k": 2, "max_length": 3}, [0]),
        ({"min_return": 1000, "top_fraction": 0.5, "sample": 3, "split": "train"}, []),
    ],
)
def test_options_keep_the_right_episodes(options, expected):
    assert kept(MIXED, **options) == expected


def test_an_episode_without_its_start_does_not_compete():
    ds = replace(dataset([9, 1, 2]), has_start=np.array([False, True, True]))
    assert kept(ds, top_k=1) == [2]


def test_a_share_that_comes_out_whole_is_not_rounded_up():
    ds = dataset(range(100))
    assert [len(kept(ds, top_fraction=n / 100)) for n in range(101)] == list(range(101))


def test_a_sample_depends_on_the_seed_alone():
    ds = dataset(range(50))
    assert kept(ds, sample=5) == kept(ds, sample=5, seed=0) != kept(ds, sample=5, seed=1)
    assert len(set(kept(ds, sample=5))) == 5


@pytest.mark.parametrize(("n", "fraction", "n_validation"), [(50, 0.2, 10), (3, 0.01, 1), (3, 0.99, 2)])
def test_the_sides_of_a_split_are_disjoint_and_cover_the_selection(n, fraction, n_validation):
    ds, options = dataset(range(80)), {"sample": n, "seed": 3}
    train, validation = (kept(ds, split=s, validation_fraction=fraction, **options) for s in ("train", "validation"))
    assert sorted(train + validation) == kept(ds, **options)
    assert len(validation) == n_validation


def test_a_split_is_the_same_in_every_release():
    assert kept(dataset(range(30)), split="validation") == [7, 10, 18]


def test_sources_are_chosen_by_path_file_name_or_pattern():
    ds = dataset([1], source="runs/a/data[1].npz") + dataset([2, 3], source="runs/b/other.h5")
    names = ["runs/a/data[1].npz", "data[1].npz", "*.h5", "b/*", ["*.npz", "other.h5"]]
    assert [len(filter_episodes(ds, from_source=name)) for name in names] == [1, 1, 2, 2, 3]


def test_history_records_the_options():
    history = filter_episodes(MIXED, top_k=np.int64(2), episodes=[0, 1, 2, 5], end=End.TERMINATED).history
    assert history == ("select: 1 of 6 episodes (episodes='0-2,5', end='terminated', top_k=2)",)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"top_fraction": 10}, "0.1 for 10%"),
        ({"top_k": 1, "top_fraction": 0.5}, "Give one"),
        ({"top_k": 0.5}, "whole number"),
        ({"first": -1}, "whole number"),
        ({"min_return": float("nan")}, "a number"),
        ({"min_length": 5, "max_length": 2}, "Swap"),
        ({"end": "timeout"}, "truncated"),
        ({"episodes": "9"}, "no episode 9"),
        ({"episodes": "5-2"}, "rising"),
        ({"from_source": "x.npz"}, "memory"),
        ({"validation_fraction": 0.3}, "needs `split`"),
        ({"split": "train", "first": 1}, "at least two"),
        ({"minimum_return": 1}, "min_return"),
    ],
)
def test_nonsense_is_refused_with_the_next_step(options, words):
    with pytest.raises(InspectorError, match=words):
        filter_episodes(MIXED, **options)


def test_only_options_about_returns_need_rewards():
    ds = replace(MIXED, rewards=None)
    assert kept(ds, min_length=6) == [5]
    with pytest.raises(InspectorError, match="Selecting by return needs rewards"):
        filter_episodes(ds, top_k=1)


def test_python_and_the_front_ends_have_the_same_options():
    offered = {option.name: option.default for option in SELECTION_OPTIONS if "finding" not in option.name}
    assert offered == {field.name: field.default for field in fields(selection._Criteria)}


def test_formatted_numbers_read_back():
    mask = np.random.default_rng(0).random(200) < 0.5
    assert (episode_mask(format_numbers(np.flatnonzero(mask), limit=None), 200, "episodes") == mask).all()
