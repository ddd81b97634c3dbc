import json
from dataclasses import replace

import numpy as np
import pytest

from inspector import Dataset, compare
from inspector.analysis.comparison_text import observations_sentence, sharing_sentence, suggests_a_leak


def episodes(seed, n=12, shift=0.0, scale=1.0):
    rng = np.random.default_rng(seed)
    return [
        {
            "observations": rng.normal(size=(t, 4)) * [1, scale, 1, 1] + [0, 0, shift, 0],
            "actions": rng.integers(3, size=t),
            "rewards": rng.random(t),
            "end": "terminated",
        }
        for t in rng.integers(100, 200, n)
    ]


def of_observations(values):
    return Dataset.from_arrays(observations=values, actions=np.zeros(len(values)))


def distance(a, b):
    rows = compare(of_observations(a), of_observations(b))["dimensions"]
    return next(row["distance"] for row in rows if row["name"] == "observation")


def test_planted_episodes_are_found_even_after_a_cast_and_with_another_end():
    first, second = episodes(0), episodes(1)
    second[3], second[9] = first[7], {**first[2], "end": "unknown"}
    second = [{**episode, "observations": episode["observations"].astype(np.float32)} for episode in second]
    found = compare(Dataset.from_episodes(first), Dataset.from_episodes(second))
    assert (found["n_shared_episodes"], found["shared_episodes"]) == (2, [[2, 9], [7, 3]])


def test_an_episode_that_differs_in_one_value_is_not_shared():
    first, second = episodes(0, n=2), episodes(0, n=2)
    second[1]["observations"][50, 3] += 1e-5
    assert compare(Dataset.from_episodes(first), Dataset.from_episodes(second))["shared_episodes"] == [[0, 0]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spec", ["%s", "%.18e", "%.6f", "%.4f", "%g", "%.7g"])
def test_a_copy_that_went_through_text_is_shared_and_other_data_is_not(spec, dtype):
    def saved(episode, convert):
        return episode | {name: convert(episode[name].astype(np.float32)) for name in ("observations", "rewards")}

    def written(values):
        return np.array([float(spec % value) for value in values.ravel()]).reshape(values.shape)

    a = Dataset.from_episodes(saved(episode, lambda values: values.astype(dtype)) for episode in episodes(0))
    copy, other = (Dataset.from_episodes(saved(episode, written) for episode in episodes(seed)) for seed in (0, 1))
    assert compare(a, copy)["n_shared_episodes"] == compare(copy, a)["n_shared_episodes"] == 12
    assert sharing_sentence(compare(a, other)) == "No episode is in both, whole or in part."


def test_pixels_are_shared_whatever_their_integer_type():
    pixels = np.random.default_rng(0).integers(256, size=(5, 8, 8, 3))
    assert compare(of_observations(pixels.astype(np.uint8)), of_observations(pixels))["n_shared_episodes"] == 1


@pytest.mark.parametrize("change", ["cut", "shuffled", "shifted actions", "other actions"])
def test_the_same_recording_gets_no_all_clear(change):
    rng, t = np.random.default_rng(0), np.arange(300)
    steps = {"observations": rng.normal(size=(300, 2)), "actions": rng.normal(size=300), "terminated": t % 50 == 49}
    changes = {
        "cut": {"terminated": t % 70 == 69},
        "shuffled": {"observations": rng.permutation(steps["observations"])},
        "shifted actions": {"actions": np.roll(steps["actions"], 1)},
        "other actions": {"actions": np.zeros((300, 4))},
    }
    found = compare(Dataset.from_arrays(**steps), Dataset.from_arrays(**steps | changes[change]))
    assert not found["n_shared_episodes"]
    assert found["n_shared_observations"] == 300
    assert suggests_a_leak(found)
    assert "No episode is in both" not in sharing_sentence(found)


def test_a_fixed_start_is_no_leak_and_a_small_task_is_called_chance():
    first, second = episodes(0), episodes(1)
    for episode in first + second:
        episode["observations"][0] = 0
    assert compare(Dataset.from_episodes(first), Dataset.from_episodes(second))["n_shared_observations"] == 0
    found = compare(*(of_observations(np.random.default_rng(seed).integers(16, size=200)) for seed in (0, 1)))
    assert "may be chance" in observations_sentence(found)
    assert not suggests_a_leak(found)


def test_a_copy_without_rewards_is_still_shared():
    ds = Dataset.from_episodes(episodes(0))
    found = compare(ds, replace(ds.select([4]), rewards=None))
    assert (found["shared_episodes"], found["shared_fields"]) == ([[4, 0]], ["observation", "action"])
    assert found["schema_differences"] == [{"field": "reward", "a": {"shape": [], "dtype": "float64"}, "b": None}]


def test_other_shapes_are_named_and_nothing_is_claimed_about_sharing():
    found = compare(of_observations(np.zeros((5, 2))), of_observations(np.zeros((5, 3))))
    assert [row["field"] for row in found["schema_differences"]] == ["observation"]
    assert found["n_shared_episodes"] is None


def test_shifted_and_widened_dimensions_come_first():
    found = compare(Dataset.from_episodes(episodes(0)), Dataset.from_episodes(episodes(1, shift=3, scale=3)))
    assert [row["name"] for row in found["dimensions"][:2]] == ["observation[2]", "observation[1]"]
    assert found["dimensions"][0]["b"]["mean"] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("first", [0, -1e9, 1e9])
def test_the_distance_is_the_gap_between_cumulative_distributions_despite_outliers(first):
    rng = np.random.default_rng(0)
    a, b = np.sort(np.r_[rng.normal(size=3000), first]), np.sort(np.r_[rng.normal(0.5, size=2000), 1e9])
    both = np.r_[a, b]
    exact = np.abs(a.searchsorted(both, "right") / len(a) - b.searchsorted(both, "right") / len(b)).max()
    assert distance(a, b) == pytest.approx(exact, abs=0.005)


def test_constants_are_equal_or_apart():
    assert distance(np.full(9, 0.1), np.full(5, 0.1, np.float32)) == 0
    assert distance(np.full(9, 0.1), np.full(5, 0.1001)) == 1


@pytest.mark.parametrize("values", [np.full(3, np.nan), np.array(["a", "b"]), np.array([-1.7e308, 1.7e308])])
def test_odd_data_and_empty_selections_give_strict_json(values):
    ds = of_observations(values)
    assert json.loads(json.dumps(compare(ds, ds), allow_nan=False))["shared_episodes"] == [[0, 0]]
    assert json.loads(json.dumps(compare(ds, ds.select([])), allow_nan=False))["shared_episodes"] == []
