import json
import pickle
from dataclasses import replace

import h5py
import numpy as np
import pytest

import inspector
from inspector import Dataset, InspectorError, transform
from inspector.analysis.transform_options import option_texts, parse_option
from inspector.core.metadata import Metadata

pytestmark = pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")

RNG = np.random.default_rng(0)
STATES, FRAMES = RNG.normal(size=(10, 2)), RNG.integers(0, 255, (10, 8, 8, 3), np.uint8)
REWARDS, COSTS, TERMS = (RNG.normal(size=shape).astype(np.float32) for shape in (9, 9, (9, 2)))
REWARDS[7:] += 100  # the open episode has the highest return
DS = replace(
    Dataset.from_arrays(
        observations={"state": STATES[:-1], "images": {"wrist": FRAMES[:-1]}},
        next_observations={"state": STATES[1:], "images": {"wrist": FRAMES[1:]}},
        actions=np.zeros((9, 2)),
        rewards=REWARDS,
        terminated=np.arange(9) == 2,
        truncated=np.arange(9) == 6,
        extras={"infos": {"cost": COSTS, "hits": np.arange(9)}, "terms": TERMS, "task": np.full(9, "lift")},
    ),
    metadata=Metadata(labels={"observation.state": ("x", "y")}),
)


def names(ds):
    return list(ds.named_columns(extras=True))


def test_rewards_are_scaled_and_then_shifted_in_a_view_that_keeps_the_episodes():
    selected = DS.select([2, 0, 1])
    ds = pickle.loads(pickle.dumps(transform(selected, reward_scale=0.1, reward_shift=-1)))
    np.testing.assert_array_equal(ds.rewards[:], selected.rewards[:] * 0.1 - 1, strict=True)
    np.testing.assert_array_equal(ds.rewards[[4, 1]], ds.rewards[:][[4, 1]])
    assert ds.rewards[:0].shape == (0,)
    assert (ds.ends.tolist(), ds.complete.tolist()) == (["open", "terminated", "truncated"], [False, True, True])
    assert ds.origins == selected.origins
    assert ds.history == (*selected.history, "transform: reward_scale=0.1, reward_shift=-1.0")
    assert inspector.filter_episodes(ds, top_k=1).complete.all()
    np.testing.assert_array_equal(DS.rewards[:], REWARDS)


def test_integer_rewards_are_not_rounded():
    ds = Dataset.from_arrays(observations=np.zeros(3), actions=np.zeros(3), rewards=np.uint8([1, 2, 255]))
    assert transform(ds, 0.5, -1).rewards[:].tolist() == [-0.5, 0, 126.5]


def test_components_are_summed_before_scaling_and_may_then_be_dropped():
    weights = {"reward": 1, "cost": -0.5, "hits": 2, "terms": np.array([3, 4])}
    ds = transform(DS, reward_scale=2, reward_weights=weights, drop=["infos", "terms"])
    expected = 2 * (REWARDS - 0.5 * COSTS + 2 * np.arange(9) + TERMS @ [3, 4])
    np.testing.assert_allclose(ds.rewards[:], expected, rtol=1e-6)
    assert (ds.rewards.dtype, list(ds.extras)) == (np.float32, ["task"])


def test_weights_give_rewards_to_a_dataset_without():
    ds = transform(DS, drop="reward")
    assert ds.rewards is None
    np.testing.assert_array_equal(transform(ds, reward_weights={"cost": -1}).rewards[:], -COSTS)
    with pytest.raises(InspectorError, match="needs rewards"):
        transform(ds, reward_scale=2)


def test_no_options_change_nothing():
    assert transform(DS, drop=[], rename={}, reward_weights={}) is DS


@pytest.mark.parametrize(
    "name", ["observation.images.wrist", "wrist", "observation.images", "obs/images/wrist", "*wri*"]
)
def test_a_dropped_camera_leaves_the_next_and_final_observations_and_the_export(tmp_path, name):
    ds = transform(DS, drop=name)
    assert list(ds.observations) == list(ds.stored.next_observations) == list(ds.final_observations) == ["state"]
    assert list(ds.left_out) == ["observation.images.wrist"]
    inspector.export(ds, tmp_path / "out.npz")
    assert not [key for key in np.load(tmp_path / "out.npz") if "wrist" in key]
    assert inspector.load(tmp_path / "out.npz").history == ("transform: drop=['observation.images.wrist']",)


@pytest.mark.parametrize("name", ["camera", "observations/camera", "observation.camera"])
@pytest.mark.parametrize("following", ["next_observations", "next_obs"])
def test_a_camera_that_fields_left_out_is_dropped_with_its_next_copy(tmp_path, name, following):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update({"observations/state": STATES[:-1], "observations/camera": FRAMES[:-1]})
        file.update({f"{following}/state": STATES[1:], f"{following}/camera": FRAMES[1:]})
        file.update({"actions": np.zeros(9), "rewards": REWARDS, "terminals": np.arange(9) == 8})
    ds = inspector.load(tmp_path / "in.h5", fields={"observation": "observations/state"})
    assert len([name for name in names(ds) if "camera" in name]) == 2
    inspector.export(transform(ds, drop=name), tmp_path / "out.hdf5", format="d4rl")
    with h5py.File(tmp_path / "out.hdf5") as file:
        file.visit((written := []).append)
        (manifest,) = [json.loads(text) for text in file.attrs.values() if "history" in str(text)]
    assert not [key for key in written if "camera" in key]
    assert f"{following}.camera" in manifest["history"][-1]


def test_d4rl_takes_the_part_of_the_observation_that_is_left(tmp_path):
    inspector.export(transform(DS, drop="wrist"), tmp_path / "out.hdf5", format="d4rl")
    with h5py.File(tmp_path / "out.hdf5") as file:
        np.testing.assert_array_equal(file["observations"], STATES[:-1])


def test_another_field_with_next_in_its_name_stays():
    ds = replace(DS, extras={"value": DS.rewards, "next_value": DS.rewards})
    assert list(transform(ds, drop="value").extras) == ["next_value"]


def test_a_field_that_was_never_loaded_needs_no_dropping():
    ds = replace(DS, left_out={"videos/top": "It needs av."})
    assert names(transform(ds, drop="top")) == names(ds)


def test_renaming_moves_every_copy_and_the_names_of_dimensions():
    ds = transform(DS, rename={"state": "pose", "observation.images": "observation.rgb", "infos.cost": "cost"})
    assert names(ds) == [
        "observation.pose",
        "observation.rgb.wrist",
        "action",
        "reward",
        "cost",
        "infos.hits",
        *names(DS)[-2:],
    ]
    np.testing.assert_array_equal(ds.stored.next_observations["pose"][:], STATES[1:])
    np.testing.assert_array_equal(ds.episode(0).final_observation["rgb"]["wrist"], FRAMES[3])
    assert ds.metadata.labels == {"observation.pose": ("x", "y")}


def test_two_names_can_be_swapped():
    ds = transform(DS, rename={"task": "terms", "terms": "task"})
    np.testing.assert_array_equal(ds.extras["task"][:], TERMS)


def test_the_last_part_of_an_observation_can_become_a_plain_array():
    ds = transform(DS, drop="wrist", rename={"observation.state": "observation"})
    np.testing.assert_array_equal(ds.observations[:], STATES[:-1])
    np.testing.assert_array_equal(ds.episode(1).final_observation, STATES[7])


def test_selecting_by_a_dropped_label_says_why_it_is_gone():
    with pytest.raises(InspectorError, match="Dropped by the transform"):
        inspector.filter_episodes(transform(DS, drop="task"), where={"task": "lift"})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reward_scale": float("nan")}, "finite number"),
        ({"reward_shift": "1"}, "finite number"),
        ({"reward_weights": [1, 2]}, "takes a dict"),
        ({"reward_weights": {"terms": 1}}, "1 weight for terms, which has 2 numbers"),
        ({"reward_weights": {"task": 1}}, "only sum numbers"),
        ({"reward_weights": {"cost": 1, "infos.cost": 2}}, "twice"),
        ({"reward_scale": 2, "drop": "reward"}, "one or the other"),
        ({"drop": "tsak"}, "Did you mean 'task'"),
        ({"drop": "*depth*"}, "no field"),
        ({"drop": 3}, "as text"),
        ({"drop": ["state", "wrist"]}, "no observation"),
        ({"rename": "a=b"}, "takes a dict"),
        ({"rename": {"task": "terms"}}, "clash"),
        ({"rename": {"task": "infos"}}, "clash"),
        ({"rename": {"state": "observation"}}, "clash"),
        ({"rename": {"task": ""}}, "needs a name"),
        ({"rename": {"cost": "reward"}}, "keeps its role"),
        ({"rename": {"reward": "r"}}, "keeps its role"),
        ({"rename": {"action": "u"}}, "keeps its role"),
        ({"rename": {"state": "action.x"}}, "keeps its role"),
        ({"rename": {"task": "name"}, "drop": "task"}, "no field"),
    ],
)
def test_nonsense_is_refused_with_the_next_step(options, words):
    with pytest.raises(InspectorError, match=words):
        transform(DS, **options)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("reward_scale", -1e-7),
        ("reward_weights", {"a=b": 0.5, "terms": [1.0, -2.0]}),
        ("drop", ["a,b", "c"]),
        ("rename", {"a": "b", "c.d": "e"}),
    ],
)
def test_options_survive_being_written_as_text(name, value):
    assert parse_option(name, option_texts(name, value)) == value
