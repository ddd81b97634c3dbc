import dataclasses
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch

import inspector
from inspector import Dataset, End, InspectorError
from inspector.core.errors import InspectorWarning
from inspector.core.metadata import Metadata, Space
from inspector.core.next_observation import next_observations


def flat(**changes):
    observations = np.arange(12, dtype=np.float32).reshape(6, 2)
    arrays = {
        "observations": observations,
        "actions": np.arange(6),
        "rewards": np.arange(1, 7, dtype=np.float32),
        "terminated": [0, 1, 0, 0, 0, 0],
        "truncated": [0, 0, 0, 0, 1, 0],
        "next_observations": observations + 100,
    }
    return Dataset.from_arrays(**arrays | changes)


def episode(length, final=False, **fields):
    return {"observations": np.arange(length + final) + 10.0, "actions": np.zeros(length, int)} | fields


def test_flags_cut_arrays_into_episodes():
    ds = flat()
    assert (ds.n_steps, len(ds), ds.offsets.tolist()) == (6, 3, [0, 2, 5, 6])
    assert list(ds.ends) == ["terminated", "truncated", "open"]
    assert ds.complete.tolist() == [True, True, False]
    second = ds.episode(-2)
    assert (second.end, second.rewards.tolist()) == (End.TRUNCATED, [3, 4, 5])
    assert second.final_observation.tolist() == [108, 109]


def test_a_final_observation_is_never_invented():
    assert flat(next_observations=None).episode(0).final_observation is None
    ds = Dataset.from_episodes([episode(2, final=True), episode(3), episode(1, final=True)])
    assert [e.final_observation for e in ds] == [12, None, 11]
    assert ds.observations[:].tolist() == [10, 11, 10, 11, 12, 10]
    assert next_observations(ds)[:].tolist() == [11, 12, 11, 12, 0, 11]


def test_stored_next_observations_are_preferred_to_the_following_row():
    assert next_observations(flat())[:, 0].tolist() == [100, 102, 104, 106, 108, 110]


def test_tensors_tuples_and_dicts_per_step_become_columns():
    ds = flat(
        observations=(torch.ones(6, 2, dtype=torch.bfloat16, requires_grad=True), np.zeros(6, ">i4")),
        actions=[{"arm": [t, t]} for t in range(6)],
        rewards=np.ones((6, 1)),
        next_observations=None,
    )
    assert {name: (c.row_shape, str(c.dtype)) for name, c in ds.named_columns().items()} == {
        "observation.0": ((2,), "float32"),
        "observation.1": ((), "int32"),
        "action.arm": ((2,), "int64"),
        "reward": ((), "float64"),
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": np.arange(5)}, "actions has 5"),
        ({"rewards": np.ones((6, 2))}, "several values a step"),
        ({"terminated": [0, 0.5, 0, 0, 0, 0]}, "0.5 in row 1"),
        ({"terminated": [np.nan] * 6}, "nan in row 0"),
        ({"observations": [[1], [1, 2]]}, "differ in shape"),
        ({"next_observations": np.zeros((6, 3))}, r"\(2,\) in observations but \(3,\)"),
        ({"actions": 3}, "single value"),
    ],
)
def test_bad_arrays_are_named(changes, message):
    with pytest.raises(InspectorError, match=message):
        flat(**changes)


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([], "no episodes"),
        ([episode(2), episode(0)], "Episode 1 has no steps"),
        ([episode(2, observations=np.zeros(5))], "5 observations for 2 steps"),
        ([episode(2, rewards=[1, 2, 3])], "episode 0 differ in length"),
        ([episode(2), episode(1, rewards=[1])], "episode 1 has rewards"),
        ([episode(2), episode(1, observations=np.zeros((1, 4)))], r"\(4,\) in episode 1"),
        ([episode(2, end="done")], "Choose one of: terminated"),
        ([episode(2, reward=[1, 2])], "has the keys observations, actions, reward"),
    ],
)
def test_bad_episodes_are_named(episodes, message):
    with pytest.raises(InspectorError, match=message):
        Dataset.from_episodes(episodes)


def test_a_dataset_cannot_be_changed_through_its_arrays():
    ds = flat()
    for array in (ds.rewards[:], ds.episode(0).observations, ds.lengths, ds.offsets, ds.complete):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize("chosen", [[2, 0], slice(None, None, -2)])
def test_a_selection_keeps_steps_ends_and_origins(chosen):
    ds = pickle.loads(pickle.dumps(flat().select(chosen)))
    assert ds.rewards[:].tolist() == [6, 1, 2]
    assert list(ds.ends) == ["open", "terminated"]
    assert list(ds.origins) == [("memory", 2, 5), ("memory", 0, 0)]
    assert ds.episode(1).final_observation.tolist() == [102, 103]


def test_an_empty_selection_is_a_dataset():
    ds = flat().select(np.zeros(3, bool))
    assert (ds.n_steps, list(ds), ds.observations[:].shape) == (0, [], (0, 2))
    assert inspector.summarize(ds)["mean_return"] is None


def test_merging_ends_an_episode_at_the_seam_and_keeps_what_each_side_has():
    other = dataclasses.replace(flat(next_observations=None, actions=np.arange(6)[:, None]), sources=("b.npz",))
    ds = flat(extras={"seed": np.zeros(6)}) + other.select([1])
    assert ds.lengths.tolist() == [2, 3, 1, 3]
    assert ds.actions[:].tolist() == [0, 1, 2, 3, 4, 5, 2, 3, 4]
    assert [e.final_observation is None for e in ds] == [False, False, False, True]
    assert ds.origins[3] == ("b.npz", 1, 2)
    assert list(ds.left_out) == ["seed"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": np.zeros((6, 3))}, r"action has shape \(\) in dataset 1 .* but \(3,\)"),
        ({"observations": {"goal": np.zeros(6)}, "next_observations": None}, r"has observation\.goal"),
        ({"rewards": None}, "has no rewards"),
    ],
)
def test_merging_names_the_field_that_disagrees(changes, message):
    with pytest.raises(InspectorError, match=message):
        flat() + flat(**changes)


def acting(reach, declared=None, scaled=False):
    space = None if declared is None else Space(np.array([-declared]), np.array([declared]))
    metadata = Metadata(action_space=space, actions_may_be_scaled=scaled)
    return dataclasses.replace(flat(actions=np.linspace(-reach, reach, 6)[:, None]), metadata=metadata)


@pytest.mark.parametrize(
    ("a", "b", "warns"),
    [
        (acting(0.5, declared=2, scaled=True), acting(2), True),
        (acting(0.5, declared=2, scaled=True), acting(0.5, declared=2), True),
        (acting(1), acting(2), True),
        (acting(1), acting(0.5, declared=2), True),
        (acting(1, declared=2, scaled=True), acting(0.5, declared=2, scaled=True), False),
        (acting(1, declared=1, scaled=True), acting(0.99), False),
        (acting(2, declared=2, scaled=True), acting(1.7), False),
        (acting(0.3), acting(2), False),
    ],
)
def test_merging_warns_when_action_ranges_disagree(a, b, warns):
    for first, second in ((a, b), (b, a)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", InspectorWarning)
            merged = first + second
        assert len(caught) == warns
        assert any("unscale_actions" in note for note in merged.assumptions) == warns


def test_returns_are_float64_and_a_nan_stays_in_its_episode():
    assert inspector.returns(flat(), gamma=0.5).tolist() == [2, 3 + 2 + 1.25, 6]
    np.testing.assert_array_equal(inspector.returns(flat(rewards=[np.nan, 1, 1, 1, 1, 1])), [np.nan, 3, 1])
    assert inspector.returns(flat(rewards=np.float32([2**24, 1, 0, 0, 0, 0])))[0] == 2**24 + 1


def test_return_statistics_leave_out_incomplete_episodes_unless_asked():
    assert inspector.summarize(flat())["mean_return"] == 7.5
    assert inspector.summarize(flat(), include_incomplete=True)["mean_return"] == 7


def test_what_needs_rewards_says_so():
    with pytest.raises(InspectorError, match="needs rewards"):
        inspector.returns(flat(rewards=None))


def test_the_public_names_load_no_heavy_library():
    code = "import sys; from inspector import *; print(*{'torch', 'streamlit', 'plotly', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
