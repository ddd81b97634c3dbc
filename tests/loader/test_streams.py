"""Recordings of several environments or runs, whole and in pieces."""

import numpy as np
import pandas as pd
import pytest

import inspector
from tests.loader.helpers import (
    answers,
    assert_holds,
    assumes,
    counters,
    flat,
    refusal,
    rollouts,
    taken,
    with_done,
    without,
)

EPISODES = rollouts((5, 8, 3, 8, 6, 7, 4, 7))


def side_by_side(arrays):
    """Two environments of 24 steps."""
    return {name: np.stack(np.split(array, 2), axis=1) for name, array in arrays.items()}


def pieces(arrays, size):
    return [taken(arrays, slice(start, start + size)) for start in range(0, len(arrays["rewards"]), size)]


def saved(parts, folder, stem):
    for number, part in enumerate(parts):
        np.savez(folder / f"{stem}{number}.npz", **part)
    return folder


@pytest.mark.parametrize("size", [5, 7, 12])
def test_vector_rollouts_that_go_on_from_one_another_are_one(size, tmp_path):
    parts = pieces(side_by_side(flat(EPISODES)), size)
    for source in (parts, saved(parts, tmp_path, "rollout_")):
        ds = inspector.load(source)
        assert_holds(ds, EPISODES)
        assert assumes(ds, "read as one stream")


def test_vector_rollouts_with_a_gap_stay_apart():
    assert inspector.load(pieces(side_by_side(flat(EPISODES)), 7)[::2]).lengths.tolist() == [5, 2, 6, 1, 2, 5, 3, 4]


def test_pieces_without_next_observations_are_a_question_unless_they_are_named_as_shards(tmp_path):
    parts = pieces(without(flat(EPISODES), "next_observations"), 10)
    (apart := tmp_path / "apart").mkdir()
    stream, separate = refusal(saved(parts, apart, "buffer_"), "one stream or separate").choices
    assert stream.text.startswith("One stream: 8 episodes, 48 steps, mean return")
    assert_holds(inspector.load(apart, **stream.options), EPISODES, finals=False)
    assert inspector.load(apart, **separate.options).n_episodes == 11
    (together := tmp_path / "together").mkdir()
    ds = inspector.load(saved(parts, together, "part-"))
    assert_holds(ds, EPISODES, finals=False)
    assert assumes(ds, "shards of one table", "`files`")


@pytest.mark.parametrize("flags", [dict, with_done])
def test_the_time_limit_spares_a_flag_that_comes_one_row_late(flags):
    arrays = flat(rollouts((7, 8, 3, 8)))
    ds = inspector.load(flags(arrays), max_episode_steps=7)
    assert ds.lengths.tolist() == [7, 8, 3, 8]
    assert ds.ends.tolist()[1:] == ["truncated", "terminated", "truncated"]
    assert assumes(ds, "2 episodes", "one row past")


def test_an_unmarked_time_limit_still_cuts_before_an_episode_of_one_step():
    arrays = without(flat(rollouts((8, 1, 8, 1))), "truncated")
    assert inspector.load(arrays, max_episode_steps=8).lengths.tolist() == [8, 1, 8, 1]


@pytest.mark.parametrize("dropped", [(), ("t",)])
def test_an_id_that_returns_after_an_episode_of_one_step(dropped):
    episodes = rollouts((1, 2, 3, 1, 1, 1, 2, 2))
    arrays = flat(episodes) | counters(episodes)
    assert_holds(inspector.load(without(arrays | {"episode": arrays["episode"] % 4}, *dropped)), episodes)


@pytest.mark.parametrize("name", ["seed", "run", "rank", "actor_id"])
@pytest.mark.parametrize("order", ["shuffled", "by episode", "bare"])
def test_runs_that_each_count_their_own_episodes(name, order):
    arrays = flat(EPISODES) | counters(EPISODES)
    arrays[name], arrays["episode"] = np.divmod(arrays["episode"], 4)
    arrays = {
        "shuffled": taken(arrays, np.random.default_rng(0).permutation(48)),
        "by episode": taken(arrays, np.lexsort((arrays["t"], arrays["episode"]))),
        "bare": without(arrays, "t", "terminated", "truncated"),
    }[order]
    ds = inspector.load(arrays)
    assert_holds(ds, EPISODES)
    assert assumes(ds, f"anew for each {name}")


def test_a_rank_that_is_a_feature_tells_no_runs_apart():
    ranks = np.random.default_rng(0).integers(3, size=48)
    ds = inspector.load(flat(EPISODES) | counters(EPISODES) | {"rank": ranks})
    assert_holds(ds, EPISODES)
    assert "rank" in ds.extras


def test_two_fields_as_the_episode_id_are_pointed_to_env():
    arrays = flat(EPISODES) | counters(EPISODES)
    refusal(arrays | {"seed": arrays["episode"]}, "the other as env", fields={"episode": ["seed", "episode"]})


@pytest.mark.parametrize("shape", [dict, side_by_side])
@pytest.mark.parametrize("gamma", [1.0, 0.99])
def test_a_discount_marks_the_ends_that_truncation_does_not(shape, gamma):
    arrays = flat(EPISODES)
    arrays["discount"] = gamma * ~arrays.pop("terminated")
    ends = ["truncated" if len(episode["actions"]) == 8 else "terminated" for episode in EPISODES]
    assert_holds(inspector.load(shape(arrays)), EPISODES, ends)


def test_a_jump_before_the_flags_moves_them_only_beside_a_policys_outputs():
    t = counters(EPISODES)["t"]
    arrays = without(flat(EPISODES), "next_observations", "terminated", "truncated")
    arrays["observations"] = t[:, None] + arrays["observations"] / 100
    arrays = side_by_side(arrays | {"dones": t == 0})
    ds = inspector.load(arrays | {"values": arrays["rewards"]}, axes="step,env")
    assert ds.lengths.tolist() == [len(episode["actions"]) for episode in EPISODES]
    choices = answers(refusal(arrays, "jumps before", axes="step,env"))
    assert [inspector.load(arrays, **options).lengths.tolist()[:3] for options in choices] == [[5, 8, 3], [1, 5, 8]]


def grid_world(lengths, filler):
    rng, real = np.random.default_rng(0), np.arange(max(lengths)) < np.array(lengths)[:, None]
    states = np.cumsum(rng.integers(1, 3, real.shape), axis=1) * (np.arange(max(lengths)) > 0)
    actions = rng.integers(4, size=real.shape)
    return {"obs": np.where(real, states, filler), "act": np.where(real, actions, filler), "rew": 0.0 * real}


@pytest.mark.parametrize("filler", [0, -1, -100])
def test_padding_of_states_that_are_one_number(filler):
    ds = inspector.load(grid_world(lengths := [3, 12, 5, 2, 9, 4, 6, 3], filler))
    assert ds.lengths.tolist() == lengths
    assert assumes(ds, "taken as padding")


def test_a_last_step_on_state_zero_is_no_padding():
    assert inspector.load(grid_world([11, *[12] * 7], 0)).lengths.tolist() == [12] * 8


def test_a_bump_into_a_wall_at_the_end_of_a_rollout_is_no_padding():
    states = np.tile([0, 1, 2, 0, 1, 2, 3, 0, 1, 1], (2, 1)).T + np.array([0, 4])
    done = np.isin(np.indices(states.shape)[0], [2, 6])
    following = np.where(done, 9, np.roll(states, -1, axis=0))
    ds = inspector.load({"obs": states, "next_obs": following, "action": states, "reward": 1.0 * done, "done": done})
    assert ds.lengths.tolist() == [3, 4, 3] * 2


def test_three_leading_axes_are_named_as_the_cause():
    arrays = {name: array.reshape(4, 6, *array.shape[1:]) for name, array in side_by_side(flat(EPISODES)).items()}
    refusal(arrays, "three leading axes", axes="step,env")


@pytest.mark.parametrize("name", ["agent_epsilon", "run_time", "seed"])
def test_a_number_that_only_rises_tells_no_runs_apart(name):
    arrays = without(flat(EPISODES) | counters(EPISODES), "t", "terminated", "truncated")
    assert_holds(inspector.load(arrays | {name: np.arange(48) // 3}), EPISODES)


def test_a_status_cuts_nothing_beside_a_truncation_flag():
    arrays = without(flat(rollouts((8, 8, 8))), "terminated")
    statuses = {"tile": np.where(np.arange(24) % 5, "floor", "goal"), "alive": np.arange(24) % 5 > 0}
    assert inspector.load(arrays | statuses).lengths.tolist() == [8] * 3


def test_a_wait_in_state_zero_at_the_start_is_no_padding():
    states = np.maximum(np.arange(12) - np.arange(2, 10)[:, None], 0)
    ds = inspector.load({"obs": states, "act": states % 2, "rew": -1.0 * states}, axes="episode,step")
    assert ds.lengths.tolist() == [12] * 8


def test_equally_long_episodes_whose_flag_stays_set():
    episodes = [without(flat([one]), "next_observations", "terminated", "truncated") for one in rollouts([20] * 12)]
    ds = inspector.load([one | {"dones": np.arange(20) >= 5 + number} for number, one in enumerate(episodes)])
    assert ds.lengths.tolist() == [20] * 12


def test_a_goal_that_is_swept_across_equally_long_episodes():
    episodes = [without(flat([one]), "next_observations", "terminated", "truncated") for one in rollouts([30] * 12)]
    for number, one in enumerate(episodes):
        one["observations"] = {"goal": np.full((30, 2), number / 12), "state": one["observations"]}
    assert inspector.load(episodes).lengths.tolist() == [30] * 12


def test_an_unnamed_index_gives_way_to_named_fields():
    steps = pd.DataFrame({"x1": np.arange(20.0), "x2": 1.0, "action": 0, "reward": 1.0})
    assert inspector.load(pd.concat([steps] * 3, keys=range(3))).lengths.tolist() == [20] * 3
    patients = steps.assign(obs=steps["x1"] % 10, patient_id=np.arange(20) // 10).set_index(np.arange(20) // 5)
    assert inspector.load(patients).lengths.tolist() == [10, 10]
