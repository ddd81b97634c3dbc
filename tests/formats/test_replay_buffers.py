"""Each library's traps that the sums of its fixtures cannot show."""

import json
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import inspector
from inspector import InspectorError
from inspector.core.nested import map_leaves

LIBRARIES = Path(__file__).parents[1] / "data" / "libraries"
FORMATS = ("cpprb", "d3rlpy", "imitation", "minari", "sb3", "tianshou", "torchrl", "trax")
TRUTHS = [truth for name in FORMATS for truth in sorted((LIBRARIES / name).glob("*.expected.json"))]


def load(name, **options):
    return inspector.load(LIBRARIES / name, **options)


@pytest.mark.parametrize("truth_file", TRUTHS, ids=lambda path: f"{path.parent.name}/{path.name.split('.')[0]}")
def test_its_own_producer_reads_each_fixture_and_the_result_survives_pickling(truth_file):
    truth = json.loads(truth_file.read_text())
    ds = inspector.load(truth_file.parent / truth["path"], **truth.get("load", {}))
    assert ds.metadata.format == truth_file.parent.name
    copy = pickle.loads(pickle.dumps(ds))
    for name, column in ds.named_columns(extras=True).items():
        np.testing.assert_array_equal(copy.named_columns(extras=True)[name][:], column[:])


def test_each_environment_of_a_wrapped_ring_may_lack_its_start():
    assert (~load("sb3/cartpole-3-envs-wrapped.pkl").has_start).sum() == 3
    assert (~load("tianshou/cartpole-vector-wrapped.hdf5").has_start).sum() == 3
    assert (~load("torchrl/cartpole-2d-wrapped").has_start).sum() == 3
    assert load("sb3/cartpole-not-full.pkl").has_start.all()


def test_sb3_actions_stay_scaled_until_asked():
    stored, unscaled = load("sb3/pendulum-wrapped.pkl"), load("sb3/pendulum-wrapped.pkl", unscale_actions=True)
    np.testing.assert_allclose(unscaled.actions[:], 2 * stored.actions[:], atol=1e-6)
    assert any("unscale_actions" in note for note in stored.assumptions)
    assert not unscaled.assumptions


def test_her_infos_follow_their_steps_around_the_ring():
    ds = load("sb3/goal-her-wrapped.pkl")
    timed_out = np.flatnonzero(ds.extras["infos"]["TimeLimit.truncated"][:])
    assert timed_out.tolist() == (ds.offsets[1:][ds.ends == "truncated"] - 1).tolist()


@pytest.mark.parametrize(
    ("name", "low", "high", "discrete"),
    [
        ("sb3/frozenlake-discrete.pkl", 0, 3, True),
        ("sb3/pendulum-wrapped.pkl", -2, 2, False),
        ("minari/cartpole-older-v0", 0, 1, True),
    ],
)
def test_the_declared_action_space_is_kept(name, low, high, discrete):
    space = load(name).metadata.action_space
    assert (space.low.item(), space.high.item(), space.discrete) == (low, high, discrete)


def test_minari_drops_the_info_of_the_reset():
    ds = load("minari/nested-dict-infos-hdf5-v0")
    with h5py.File(LIBRARIES / "minari/nested-dict-infos-hdf5-v0/data/main_data.hdf5") as file:
        stored = file["episode_1/infos/state/distance"][()]
    np.testing.assert_array_equal(ds.episode(1).extras["infos"]["state"]["distance"], stored[1:])
    assert (ds.metadata.total_steps, ds.metadata.max_episode_steps) == (27, 10)


@pytest.mark.parametrize(
    ("name", "field", "shape"),
    [
        ("nested-dict-infos-arrow-v0", "observation.outer", (2, 2)),
        ("pixels-jpeg-hdf5-v0", "observation", (32, 32, 3)),
        ("camera-jpeg-parquet-v0", "observation.image", (32, 40)),
        ("blackjack-tuple-hdf5-v0", "observation.2", ()),
    ],
)
def test_minari_fields_have_the_shape_of_their_space(name, field, shape):
    assert load(f"minari/{name}").named_columns()[field][0].shape == shape


def test_minari_jpeg_frames_of_one_length_are_decoded(tmp_path):
    folder = shutil.copytree(LIBRARIES / "minari/pixels-jpeg-hdf5-v0", tmp_path / "copy")
    with h5py.File(folder / "data/main_data.hdf5", "a") as file:
        frames = file["episode_0"].pop("observations")[()]
        file["episode_0/observations"] = np.tile(frames[0], (len(frames), 1))
    expected = load("minari/pixels-jpeg-hdf5-v0").observations[0]
    np.testing.assert_array_equal(inspector.load(folder).observations[3], expected)


def write_tensordict(folder, tensors):
    folder.mkdir(parents=True)
    meta = {}
    for key, value in tensors.items():
        if isinstance(value, dict):
            write_tensordict(folder / key, value)
            meta[key] = {"type": "TensorDict"}
        else:
            np.ascontiguousarray(value).tofile(folder / f"{key}.memmap")
            meta[key] = {"shape": value.shape, "dtype": f"torch.{value.dtype}"}
    (folder / "meta.json").write_text(json.dumps(meta))


@pytest.mark.parametrize(("time_first", "written"), [(True, None), (False, None), (True, 12), (False, 3)])
def test_torchrl_time_is_the_axis_along_which_observations_link(tmp_path, time_first, written):
    observation = np.arange(30.0).reshape(3, 10, 1)[:, :4]
    tensors = {"observation": observation, "action": observation}
    tensors["next"] = {"observation": observation + 1, "reward": observation, "done": observation % 10 == 3}
    if time_first:
        tensors = map_leaves(lambda array: array.swapaxes(0, 1), tensors)
    write_tensordict(tmp_path / "storage", tensors)
    if written:
        (tmp_path / "storage/storage_metadata.json").write_text(json.dumps({"len": written}))
    ds = inspector.load(tmp_path / "storage")
    assert [episode.rewards.tolist() for episode in ds] == observation[..., 0].tolist()


def test_cpprb_n_step_rows_are_not_taken_for_steps(tmp_path):
    data = {"obs": np.ones((3, 2)), "act": np.ones((3, 1)), "rew": np.ones((3, 1)), "done": np.zeros((3, 1))}
    np.savez(tmp_path / "n.npz", safe=True, version=1, data=data, Nstep=True, cache=None, next_of=None)
    with pytest.raises(InspectorError, match="n-step"):
        inspector.load(tmp_path / "n.npz")
    assert inspector.load(tmp_path / "n.npz", format="generic").n_steps == 3


def test_cpprb_next_observations_come_from_the_cache_or_the_next_row():
    ds = load("cpprb/point-next-of-unsafe.npz")
    inner = np.setdiff1d(np.arange(ds.n_steps), ds.offsets[1:] - 1)
    np.testing.assert_array_equal(ds.stored.next_observations[inner], ds.observations[inner + 1])
    assert not np.array_equal(ds.episode(0).final_observation, ds.episode(1).observations[0])


def test_mushroom_keeps_policy_states_and_infos():
    ds = load("mushroom/v2_torch_policy_states.msh")
    assert {"policy_state", "policy_next_state", "infos.speed"} <= ds.named_columns(extras=True).keys()
    assert ds.metadata.max_episode_steps == 19


def test_mushroom_lazy_frames_stack_along_a_new_first_axis():
    def state(t):
        return SimpleNamespace(_frames=[np.full((3, 3), t + k, np.uint8) for k in range(2)], history_length=2)

    ds = inspector.load([(state(t), np.array([1]), 1.0, state(t + 1), False, t == 2) for t in range(3)])
    assert (ds.observations.shape, list(ds.ends)) == ((3, 2, 3, 3), ["truncated"])
    assert ds.episode(0).final_observation[:, 0, 0].tolist() == [3, 4]


@pytest.mark.parametrize("swapped", [False, True])
def test_trax_rewards_are_the_float_array_wherever_it_stands(swapped):
    pair = [np.array([1, 2]), np.array([0.5, 0.25])]
    ds = inspector.load([(np.zeros((3, 4)), *pair[:: -1 if swapped else 1], None)] * 2)
    assert (inspector.returns(ds).tolist(), ds.assumptions) == ([0.75, 0.75], ())


def test_trax_tuples_of_whole_numbers_record_the_guess():
    assert any("item 1 is taken as the actions" in note for note in load("trax/trajectory_tuples.pkl").assumptions)


def test_trax_ppo_pairs_each_action_with_the_reward_stored_after_it():
    rows = [
        (np.array([0.0]), False, None, None, 7, {}),
        (np.array([1.0]), False, 0.5, 1, 8, {}),
        (np.array([2.0]), True, 0.25, 0, None, None),
    ]
    episode = inspector.load([SimpleNamespace(_time_steps=rows)]).episode(0)
    assert (episode.actions.tolist(), episode.rewards.tolist(), episode.end) == ([7, 8], [0.5, 0.25], "unknown")


def trax_slice(start, stop, done):
    steps = [(np.array([t, 0.0]), 1, float(t), done and t == stop - 1, 1, 0.0, None, 0.0) for t in range(start, stop)]
    return SimpleNamespace(_timesteps=steps, _last_observation=np.array([stop, 0.0]))


@pytest.mark.parametrize("first", [1, 5])
def test_trax_slices_of_one_episode_are_joined_across_epochs(tmp_path, first):
    epochs = {
        first: [trax_slice(0, 2, True), trax_slice(2, 4, False)],
        first + 1: [trax_slice(4, 5, False), trax_slice(5, 7, True), trax_slice(0, 1, False), trax_slice(8, 9, True)],
    }
    (tmp_path / "trajectories.pkl").write_bytes(pickle.dumps({"all_epochs": list(epochs)}))
    for number, trajectories in epochs.items():
        (tmp_path / f"trajectories_epoch{number}.pkl").write_bytes(pickle.dumps(trajectories))
    ds = inspector.load(tmp_path)
    assert [episode.rewards.tolist() for episode in ds] == [[0, 1], [2, 3, 4, 5, 6], [0], [8]]
    assert ds.complete.tolist() == [first == 1, True, False, True]
    assert (ds.episode(1).observations[:, 0].tolist(), ds.episode(1).final_observation[0]) == ([2, 3, 4, 5, 6], 7)


def test_d3rlpy_1_terminals_on_several_rows_cut_nothing(tmp_path):
    with h5py.File(tmp_path / "v1.h5", "w") as file:
        file.update({name: np.arange(6.0) for name in ("observations", "actions", "rewards")})
        file.update(terminals=[0, 1, 1, 0, 0, 0], episode_terminals=[0, 0, 1, 0, 1, 0])
    ds = inspector.load(tmp_path / "v1.h5")
    assert (ds.lengths.tolist(), list(ds.ends)) == ([3, 2, 1], ["terminated", "truncated", "open"])
