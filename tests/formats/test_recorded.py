"""Buffers in less usual settings, as record.py wrote them, and buffers that are alive."""

import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import inspector
from inspector.core.nested import leaves
from tests.formats import counting

RECORDED = Path(__file__).parents[1] / "data" / "recorded"
STEPS = {
    "sb3-rollout.pkl": 32,
    "d3rlpy-buffer.pkl": 15,
    "tianshou-tuples.hdf5": 20,
    "tianshou-cached.pkl": 13,
    "tianshou-from-data.pkl": 17,
    "tianshou-her-vector.pkl": 17,
    "tianshou-stacked.pkl": 17,
    "torchrl-n-step.pt": 24,
    "torchrl-compact.pt": 24,
    "torchrl-consolidated.pt": 24,
    "torchrl-flat.pt": 41,
    "torchrl-rows.pt": 28,
    "torchrl-list.pt": 14,
    "torchrl-batches.pt": 36,
    "torchrl-later-tracked.pt": 12,
    "torchrl-own-keys.pt": 25,
    "torchrl-plain-dicts": 20,
    "imitation-dict.pkl": 3,
    "minari-episode.parquet": 3,
}


def place(observations):
    return next(leaves(observations))[1].astype(int)


def assert_true_episodes(ds, reasons=True, finals=True):
    numbers = [place(episode.observations)[0, 0] for episode in ds]
    assert len(set(numbers)) == len(numbers)
    for n, episode, complete in zip(numbers, ds, ds.complete, strict=True):
        steps = place(episode.observations)[0, 1] + np.arange(len(episode))
        assert place(episode.observations).tolist() == [[n, t] for t in steps]
        np.testing.assert_allclose(episode.rewards, counting.reward(n, steps), rtol=1e-6)
        if steps[-1] + 1 < counting.length(n):
            assert episode.end == "open"
        elif reasons:
            assert episode.end == counting.end(n)
        assert not complete or len(episode) == counting.length(n)
        if finals:
            assert place(episode.final_observation).tolist() == [n, steps[-1] + 1]
    assert ds.complete.any()


@pytest.mark.parametrize("name", STEPS)
def test_every_step_is_in_its_place(name):
    library = name.split("-")[0]
    ds = inspector.load(RECORDED / name, fields={"reward": "rewards"} if library == "sb3" else {})
    assert (ds.metadata.format, ds.n_steps) == (library, STEPS[name])
    assert_true_episodes(
        ds, reasons=library != "sb3", finals=library not in ("sb3", "d3rlpy") and "compact" not in name
    )


def test_a_later_torchrl_batch_says_that_starts_may_be_missing():
    assert any("lack its start" in note for note in inspector.load(RECORDED / "torchrl-later.pt").assumptions)


def columns(count):
    return [np.array(values) for values in zip(*counting.transitions(count), strict=True)]


def test_a_torchrl_action_in_several_parts_is_named_by_the_user():
    seen, action, reward, following, terminated, truncated = columns(12)
    flags = {
        "terminated": terminated[:, None],
        "truncated": truncated[:, None],
        "done": (terminated | truncated)[:, None],
    }
    steps = {"place": seen, "arm": action, "hand": action, "next": {"place": following, "reward": reward, **flags}}
    assert any("No field is named as the action" in note for note in inspector.load(steps).assumptions)
    assert_true_episodes(inspector.load(steps, fields={"action": ["arm", "hand"]}))


def test_torchrl_agents_are_an_axis_of_each_step():
    seen, action, reward, following, terminated, truncated = (np.stack([c, c], axis=1) for c in columns(12))
    after = {"agents": {"observation": following, "reward": reward}, "done": (terminated | truncated)[:, :1]}
    steps = {"agents": {"observation": seen, "action": action}, "next": after}
    ds = inspector.load(steps, fields={"reward": "next/reward[0]"})
    assert (ds.lengths.tolist(), ds.observations.shape, ds.actions.shape) == ([3, 7, 2], (12, 2, 2), (12, 2))


def test_cpprb_stacked_frames_come_from_the_cache_where_a_reset_overwrote_them(tmp_path):
    data = {"obs": np.zeros((3, 2)), "act": np.ones((3, 1)), "rew": np.ones((3, 1)), "done": np.ones((3, 1))}
    cache = {1: {"obs": np.array([7.0, 8])}}
    np.savez(tmp_path / "a.npz", safe=False, version=1, data=data, Nstep=False, cache=cache, next_of=None)
    assert inspector.load(tmp_path / "a.npz").observations[:].tolist() == [[0, 0], [7, 8], [0, 0]]


def test_the_unwritten_rows_of_a_compact_torchrl_checkpoint_are_not_taken_for_an_episode(tmp_path):
    with h5py.File(tmp_path / "checkpoint.h5", "w") as file:
        file.update({f"traj_0/{name}": np.zeros((9, 1)) for name in ("observation", "action", "reward", "done")})
        file.update(is_full=False, shift=0, _storage_shape=[9])
    with pytest.raises(inspector.InspectorError, match="checkpointer"):
        inspector.load(tmp_path)


class CpprbBuffer:
    """Its arrays are behind methods, as in the compiled class. 25 steps were added to 20 rows."""

    def get_all_transitions(self):
        seen, action, reward, following, terminated, truncated = (np.roll(c[5:], 5, axis=0) for c in columns(25))
        return {"obs": seen, "act": action, "rew": reward, "next_obs": following, "done": terminated | truncated}

    def get_stored_size(self):
        return 20

    get_buffer_size = get_stored_size

    def get_next_index(self):
        return 5

    def is_Nstep(self):
        return False


def test_a_live_cpprb_buffer_tells_its_write_position():
    assert_true_episodes(inspector.load(CpprbBuffer()), reasons=False)


def test_a_live_reagent_buffer_tells_its_stack_size():
    rows = np.array([0, 1, 2, 0, 3, 0])
    store = {"observation": rows, "action": rows, "reward": rows, "terminal": rows > 1}
    ds = inspector.load({"_store": store, "add_count": np.array(5), "_stack_size": 2})
    assert [episode.rewards.tolist() for episode in ds] == [[1, 2], [3]]


def test_tianshou_from_data_has_not_wrapped():
    assert inspector.load(RECORDED / "tianshou-from-data.pkl").complete.all()


def test_tianshou_hindsight_goals_are_restored_in_each_environment():
    ds = inspector.load(RECORDED / "tianshou-her-vector.pkl")
    assert set(ds.observations["desired_goal"][:]) == set(ds.stored.next_observations["desired_goal"][:]) == {-1}


def test_tianshou_stack_num_is_mentioned():
    assert "stacks the last 4" in inspector.load(RECORDED / "tianshou-stacked.pkl").assumptions[0]


def test_torchrl_values_are_extras_and_no_part_of_the_observation():
    ds = inspector.load(RECORDED.parent / "advantages" / "torchrl.pt")
    assert ds.observations.shape == (192, 4)
    assert ds.extras["state_value"].shape == ds.extras["next"]["state_value"].shape == (192, 1)


def test_minari_restores_the_axes_of_a_multi_discrete_space(tmp_path):
    storages, spaces = pytest.importorskip("minari.dataset.minari_storage"), pytest.importorskip("gymnasium.spaces")
    space, values = spaces.MultiDiscrete(np.full((2, 3), 30)), np.arange(24).reshape(4, 2, 3)
    episode = pytest.importorskip("minari.data_collector").EpisodeBuffer(
        0, None, None, values, values[1:], [0.0] * 3, [False, False, True], [False] * 3, {}
    )
    storages.MinariStorage.new(tmp_path, space, space, data_format="arrow").update_episodes([episode])
    ds = inspector.load(tmp_path)
    assert (ds.observations[:].tolist(), ds.actions[:].tolist()) == (values[:-1].tolist(), values[1:].tolist())


def test_imitation_reads_a_numpy_flag_that_jsonpickle_wrote_as_a_reference(tmp_path):
    call = {"py/reduce": [{"py/function": "numpy._core.multiarray.scalar"}, {"py/tuple": ["b1", {"py/b64": "AA=="}]}]}
    info = json.dumps({"is_success": call, "TimeLimit.truncated": {"py/id": 1}})
    rows = [{"obs": [[0.5]] * (n + 1), "acts": [1] * n, "infos": [info] * n, "terminal": True} for n in (2, 3)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert list(inspector.load(tmp_path / "a.parquet").ends) == ["terminated"] * 2
