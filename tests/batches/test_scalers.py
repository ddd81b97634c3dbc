import json

import numpy as np
import pytest

import inspector
from inspector import Dataset, InspectorError
from inspector.batches.batch import named_arrays
from inspector.batches.scalers import SCALERS
from tests.batches.helpers import dataset, episode

pytestmark = pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")
KEYS = {
    "observation_scaler": ["observations"],
    "action_scaler": ["actions"],
    "reward_scaler": ["rewards", "returns_to_go"],
}
GIVEN = {"shift": {"shift": 2, "multiplier": 3}, "multiply": {"multiplier": 3}, "clip": {"high": 99, "multiplier": 3}}


@pytest.mark.parametrize(("option", "name"), [(option, name) for option in SCALERS for name in SCALERS[option]])
def test_every_scaler_is_undone_by_its_inverse(option, name):
    ds = dataset(4, 2)
    rows = inspector.windows(ds, 3, return_scale=10, **{option: {"name": name, **GIVEN.get(name, {})}})
    raw = inspector.windows(ds, 3)[:]
    for key in KEYS[option]:
        assert not np.allclose(rows[:][key], raw[key])
        np.testing.assert_allclose(rows.unscale(rows[:])[key], raw[key], atol=1e-4)


@pytest.mark.parametrize(("option", "name"), [(option, name) for option in SCALERS for name in SCALERS[option]])
def test_parameters_are_json_and_scale_other_data_alike(option, name):
    ds = dataset(4, 2)
    rows = inspector.windows(ds, 3, **{option: {"name": name, **GIVEN.get(name, {})}})
    saved = json.dumps({"name": name, **getattr(rows, option).parameters}, allow_nan=False)
    again = inspector.windows(ds.select([1]), 3, **{option: json.loads(saved)})
    for key in KEYS[option]:
        np.testing.assert_array_equal(again[:][key], rows[4:][key])


def test_quantiles_become_minus_one_and_one_and_outliers_are_kept():
    values = np.append(np.arange(100.0), 1e6)
    ds = Dataset.from_arrays(observations=values, actions=values)
    found = inspector.windows(ds, 1, "lerobot-act", action_scaler="quantile")[:]["action"].ravel()
    assert found[[1, 50, 99]] == pytest.approx([-1, 0, 1]) and found[-1] > 1e4


@pytest.mark.parametrize("preset", ["sb3-frames", "d3rlpy-frames", "dopamine-frames", "lerobot-diffusion"])
def test_stacked_and_joined_keys_are_unscaled_too(preset):
    ds = dataset(9, observations={"arm": np.arange(18.0).reshape(9, 2) ** 2})
    rows = inspector.windows(ds, preset=preset, observation_scaler="standard")
    for (_, found), (_, raw) in zip(
        named_arrays(rows.unscale(rows[:])), named_arrays(inspector.windows(ds, preset=preset)[:]), strict=True
    ):
        np.testing.assert_allclose(found, raw, atol=1e-4)


def test_fitting_in_chunks_survives_a_large_mean():
    values = 1e9 + np.random.default_rng(0).normal(size=(200_000, 2)) + np.linspace(0, 5, 200_000)[:, None]
    rows = inspector.windows(Dataset.from_arrays(observations=values, actions=values), 1, observation_scaler="standard")
    np.testing.assert_allclose(rows.observation_scaler.parameters["std"], (values - 1e9).std(axis=0), rtol=1e-5)
    expected = (values[0] - values.mean(axis=0)) / (values.std(axis=0) + 1e-3)
    np.testing.assert_allclose(rows[0]["observations"][0], expected, atol=1e-3)


def test_one_scaler_serves_every_leaf_but_text():
    observations = {"x": np.array([1.0, 3.0]), "task": np.array(["a", "b"], object)}
    ds = Dataset.from_episodes([episode(2, observations=observations)])
    found = inspector.windows(ds, 2, preset="decision-transformer")[0]["states"]
    assert found["x"] == pytest.approx([-1, 1], abs=1e-5) and found["task"] == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action_scaler": "pixel"}, "Choose one of: min_max"),
        ({"observation_scaler": {"name": "standard", "means": 0}}, "Did you mean `mean`"),
        ({"observation_scaler": {"name": "standard", "mean": [0, 0, 0]}}, r"shape \(2,\)"),
        ({"observation_scaler": ["pixel", "pixel"]}, "lists 2 scalers"),
        ({"action_scaler": {"name": "min_max", "minimum": 2, "maximum": 1}}, "runs backwards"),
        ({"reward_scaler": "standard"}, "holds NaN"),
    ],
)
def test_a_bad_scaler_is_named(options, message):
    with pytest.raises(InspectorError, match=message):
        inspector.windows(dataset(2, rewards=np.array([1, np.nan])), **options)


def test_scalers_are_chosen_by_the_keys_of_dict_observations():
    observations = {"camera": np.full((2, 2), 255, np.uint8), "arm": {"angle": [0.0, 4.0], "grip": [3.0, 5.0]}}
    ds = inspector.Dataset.from_arrays(observations=observations, actions=[0, 1], terminated=[0, 1])
    scalers = {"camera": "pixel", "arm": {"angle": {"name": "min_max"}}}
    found = inspector.windows(ds, 2, observation_scaler=scalers)[1]["observations"]
    assert (found["camera"] == 1).all() and found["arm"]["angle"].tolist() == [-1, 1]
    assert found["arm"]["grip"].tolist() == [3, 5]
    with pytest.raises(inspector.InspectorError, match="Did you mean `camera`"):
        inspector.windows(ds, observation_scaler={"camra": "pixel"})
