"""Lists whose items could be steps, episodes or whole fields."""

import json
import pickle

import numpy as np
import pytest

import inspector
from tests.loader.helpers import assumes, refusal

SHORT = [2, 1, 7, 3, 3, 12, 5, 1, 2, 4, 6, 2, 9, 3]
LENGTHS = {
    "short": SHORT,
    "mixed": [*SHORT, 30, 13, 25],
    "three": [5, 1, 2],
    "mostly one step": [1] * 30 + [2] + [1] * 40,
    "mostly at the limit": [40] * 30 + [5] + [40] * 70,
    "long": [50 + n % 9 for n in range(60)],
}
FORMS = {
    "tuples": lambda episodes: episodes,
    "arrays": lambda episodes: [tuple(map(np.array, episode)) for episode in episodes],
    "totals": lambda episodes: [(*episode, sum(episode[2])) for episode in episodes],
    "keys": lambda episodes: {f"ep_{n}": episode for n, episode in enumerate(episodes)},
    "wrapped": lambda episodes: [{"data": episode, "seed": 1} for episode in episodes],
}


def episode_tuples(lengths, shape):
    rng = np.random.default_rng(0)
    states = [list(rng.normal(size=(n, *shape))) if shape else rng.integers(16, size=n).tolist() for n in lengths]
    return [(s, rng.integers(4, size=len(s)).tolist(), rng.normal(size=len(s)).tolist()) for s in states]


def assert_episodes(ds, episodes):
    assert ds.lengths.tolist() == [len(episode[0]) for episode in episodes]
    for column, runs in zip((ds.observations, ds.actions, ds.rewards), zip(*episodes, strict=True), strict=True):
        np.testing.assert_array_equal(column[:], np.concatenate(runs))
    assert not assumes(ds, "Left out")


@pytest.mark.parametrize("shape", [(), (4,)])
@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("form", FORMS)
def test_a_tuple_of_fields_per_episode(form, lengths, shape):
    episodes = episode_tuples(LENGTHS[lengths], shape)
    assert_episodes(inspector.load(FORMS[form](episodes)), episodes)


def test_a_file_with_such_a_tuple_per_episode(tmp_path):
    episodes = episode_tuples(LENGTHS["mixed"], ())
    for number, episode in enumerate(episodes):
        (tmp_path / f"ep_{number}.pkl").write_bytes(pickle.dumps(episode))
    assert_episodes(inspector.load(tmp_path), episodes)


def test_a_few_vectors_of_two_sizes_are_fields_not_episodes():
    rng = np.random.default_rng(0)
    states, actions = (tuple(rng.normal(size=(5, size))) for size in (4, 2))
    ds = inspector.load([states, actions])
    assert (ds.observations.shape, ds.actions.shape) == ((5, 4), (5, 2))


def vector_steps(n_steps=120, n_envs=4, shape=(), end_share=0.1):
    """Arrays of (step, env). Vectors drift, while single states jump."""
    rng = np.random.default_rng(0)
    size = (n_steps + 1, n_envs, *shape)
    states = rng.normal(size=size).cumsum(0) + 50 * rng.normal(size=size[1:]) if shape else rng.integers(16, size=size)
    return {
        "obs": states[:-1],
        "action": rng.integers(4, size=(n_steps, n_envs)),
        "reward": rng.normal(size=(n_steps, n_envs)),
        "next_obs": states[1:],
        "done": rng.random((n_steps, n_envs)) < end_share,
    }


def rows(arrays, *left_out, convert=np.asarray):
    return [{k: convert(v[row]) for k, v in arrays.items() if k not in left_out} for row in range(len(arrays["obs"]))]


def assert_streams(ds, arrays):
    np.testing.assert_array_equal(ds.rewards[:], arrays["reward"].T.ravel())
    assert ds.n_episodes == arrays["done"][:-1].sum() + arrays["done"].shape[1]


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist])
@pytest.mark.parametrize(("n_envs", "end_share"), [(2, 0.1), (4, 0.1), (4, 0), (64, 0.1)])
def test_next_observations_show_steps_of_several_environments(n_envs, end_share, convert):
    arrays = vector_steps(n_envs=n_envs, end_share=end_share)
    ds = inspector.load(rows(arrays, convert=convert))
    assert_streams(ds, arrays)
    assert assumes(ds, "step,env", "`axes`")


@pytest.mark.parametrize("end_share", [0, 0.01])
def test_gradual_change_shows_steps_of_several_environments(end_share):
    arrays = vector_steps(shape=(3,), end_share=end_share)
    assert_streams(inspector.load(rows(arrays, "next_obs")), arrays)
    assert_streams(inspector.load([tuple(row.values()) for row in rows(arrays, "next_obs")]), arrays)


def test_a_key_or_file_per_step_of_several_environments(tmp_path):
    arrays = vector_steps(n_steps=70)
    steps = {f"step_{number}": row for number, row in enumerate(rows(arrays))}
    for name, row in steps.items():
        np.savez(tmp_path / name, **row)
    assert_streams(inspector.load(steps), arrays)
    assert_streams(inspector.load(tmp_path), arrays)


def test_records_with_flags_inside_are_no_episodes():
    arrays = vector_steps()
    refusal(rows(arrays, "next_obs"), "`axes`")
    assert_streams(inspector.load(rows(arrays, "next_obs"), axes="step,env"), arrays)


def test_equally_long_records_are_episodes_by_a_guess():
    records = rows(vector_steps(), "next_obs", "done")
    assert assumes(inspector.load(records), "taken as an episode", "`axes`")
    assert inspector.load(records, axes="step,env").lengths.tolist() == [120] * 4
    assert not assumes(inspector.load(records, axes="episode,step"), "taken as an episode")


@pytest.mark.parametrize("evidence", ["next_obs", "done"])
def test_equally_long_episodes_that_show_it_need_no_guess(evidence):
    arrays = {name: array.T for name, array in vector_steps(n_steps=6, n_envs=20, end_share=0).items()}
    arrays["done"][:, -1] = True
    ds = inspector.load(rows(arrays, *{"next_obs", "done"} - {evidence}))
    assert ds.lengths.tolist() == [6] * 20
    assert not assumes(ds, "`axes`")


def with_totals(episodes):
    return [
        {"reward": sum(r), "states": np.array(s).tolist(), "actions": a, "rewards": r, "episode": n}
        for n, (s, a, r) in enumerate(episodes)
    ]


@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize("lengths", [SHORT, [20] * 5, [20]])
def test_a_total_named_reward_beside_the_rewards(lengths, shape):
    episodes = episode_tuples(lengths, shape)
    assert_episodes(inspector.load(with_totals(episodes)), episodes)


def test_a_total_named_reward_in_json(tmp_path):
    episodes = episode_tuples(SHORT, (3,))
    (tmp_path / "episodes.json").write_text(json.dumps(with_totals(episodes)))
    assert_episodes(inspector.load(tmp_path / "episodes.json"), episodes)


def test_a_steps_reward_beside_its_terms_is_no_total():
    steps = [{"obs": [n, 0.5, 1], "action": [0.1, n], "reward": 3.0, "r": [1.0, 2.0]} for n in range(9)]
    assert inspector.load(steps).rewards[:].tolist() == [3.0] * 9


def test_a_total_named_reward_in_a_table_of_equally_long_episodes(tmp_path):
    episodes = [(np.cumsum(s, 0) + 50 * n, a, r) for n, (s, a, r) in enumerate(episode_tuples([40] * 5, (3,)))]
    (tmp_path / "episodes.json").write_text(json.dumps(with_totals(episodes)))
    assert_episodes(inspector.load(tmp_path / "episodes.json"), episodes)


def test_steps_of_several_environments_under_the_decision_transformers_names():
    arrays = vector_steps(shape=(3,), end_share=0.01)
    names = ("observations", "actions", "rewards", "next_observations", "terminals")
    assert_streams(inspector.load([dict(zip(names, row.values(), strict=True)) for row in rows(arrays)]), arrays)
