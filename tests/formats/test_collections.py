"""Step alignment and the traps of each layout. Sums of the fixtures cannot show an error of one row."""

import gzip
import json
import pickle
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

import inspector
from inspector import InspectorError

LIBRARIES = Path(__file__).parents[1] / "data" / "libraries"


def copy(name, tmp_path):
    source = LIBRARIES / name
    return Path((shutil.copytree if source.is_dir() else shutil.copy)(source, tmp_path / source.name))


@pytest.mark.parametrize(
    ("folder", "observation", "actions"),
    [
        ("v2-episodes", "position", slice(1, None)),
        ("drqv2-buffer", "observation", slice(1, None)),
        ("v3-chunks", "vector", slice(None)),
    ],
)
def test_dreamer_pairs_each_observation_with_the_action_that_answered_it(folder, observation, actions):
    path = min((LIBRARIES / "dreamer" / folder).iterdir())
    raw = np.load(path)
    for source in (path.parent, path):
        episode = inspector.load(source).episode(0)
        n, seen = len(episode), episode.observations
        np.testing.assert_array_equal(seen[observation] if isinstance(seen, dict) else seen, raw[observation][:n])
        np.testing.assert_array_equal(episode.actions, raw["action"][actions][:n])
        np.testing.assert_array_equal(episode.rewards, raw["reward"][1 : n + 1].ravel())


def test_a_dreamer_chain_with_a_lost_chunk_is_not_joined_across_the_gap(tmp_path):
    for name, first in (("a-b", [1, 0, 0]), ("c-d", [0, 0, 0])):
        flags = {"is_first": np.array(first, bool), "is_last": np.zeros(3, bool), "is_terminal": np.zeros(3, bool)}
        np.savez(
            tmp_path / f"20250101T000000F1-{name}-3.npz", x=np.ones(3), action=np.ones(3), reward=np.ones(3), **flags
        )
    ds = inspector.load(tmp_path)
    assert (ds.lengths.tolist(), ds.complete.tolist()) == ([2, 2], [False, False])


def test_dreamer_chunks_with_a_dict_action_ask_for_its_parts_and_keep_rewards_aligned(tmp_path):
    rows = np.arange(3.0)
    flags = {"is_first": rows == 0, "is_last": rows == 2, "is_terminal": rows == 2}
    np.savez(tmp_path / "20250101T000000F1-a-b-3.npz", vector=rows, move=rows, turn=-rows, reward=rows, **flags)
    with pytest.raises(InspectorError, match="action"):
        inspector.load(tmp_path)
    episode = inspector.load(tmp_path, fields={"action": ["move", "turn"]}).episode(0)
    assert (episode.observations.tolist(), episode.rewards.tolist()) == ([0, 1], [1, 2])


def test_ogbench_powderworld_is_known_without_a_physics_state(tmp_path):
    images = np.arange(6, dtype=np.uint8).repeat(32 * 32 * 6).reshape(6, 32, 32, 6)
    np.savez(tmp_path / "a.npz", observations=images, actions=np.arange(6), terminals=np.arange(6) % 3 == 2)
    ds = inspector.load(tmp_path / "a.npz")
    assert (ds.actions[:].tolist(), set(ds.ends)) == ([0, 1, 3, 4], {"unknown"})
    assert ds.episode(1).final_observation.max() == 5


def test_a_renamed_dreamer_episode_records_the_guess(tmp_path):
    shutil.copy(min((LIBRARIES / "dreamer" / "v2-episodes").iterdir()), tmp_path / "episode.npz")
    ds = inspector.load(tmp_path / "episode.npz")
    assert ds.lengths.tolist() == [9]
    assert any("stored_late" in note for note in ds.assumptions)


def write_dopamine(folder, frames, terminal, add_count, stack_size):
    capacity = len(frames)
    arrays = {"observation": frames, "action": frames, "reward": frames, "terminal": terminal}
    files = {f"$store$_{name}": array for name, array in arrays.items()}
    files |= {"add_count": add_count, "invalid_range": (add_count - 1 + np.arange(stack_size + 1)) % capacity}
    for name, array in files.items():
        with gzip.open(folder / f"{name}_ckpt.0.gz", "wb") as out:
            np.save(out, array)
    return folder


@pytest.mark.parametrize("lost", range(7))
def test_dopamine_padding_is_dropped_wherever_the_ring_wrapped(tmp_path, lost):
    written = np.array([0, 0, 1, 2, 3, 0, 0, 4, 5, 0, 0, 6, 7])
    kept = np.roll(written[lost:], 13 % (13 - lost))
    ds = inspector.load(write_dopamine(tmp_path, kept, np.isin(kept, [3, 5]), 13, stack_size=3))
    assert ds.observations[:].tolist() == [frame for frame in written[lost:] if frame]
    assert ds.lengths.tolist()[-2:] == [2, 2]


def test_a_wrong_stack_size_or_checkpoint_is_refused():
    folder = LIBRARIES / "dopamine" / "frames-wrapped"
    with pytest.raises(InspectorError, match=r"not all zero.*stack_size"):
        inspector.load(folder, stack_size=6)
    with pytest.raises(InspectorError, match="one of: 9, 10"):
        inspector.load(folder, checkpoint=3)


def test_robomimic_splits_instructions_and_totals(tmp_path):
    path = copy("robomimic/low_dim.hdf5", tmp_path)
    with h5py.File(path, "a") as file:
        file["data"].attrs["problem_info"] = json.dumps({"language_instruction": "reach"})
        expected = [file[f"data/demo_{k}/actions"][()] for k in (4, 10)]
    ds = inspector.load(path, key="valid")
    np.testing.assert_array_equal(ds.actions[:], np.concatenate(expected))
    assert set(ds.extras["language_instruction"][:]) == {"reach"}
    assert {"dones", "states"} <= ds.extras.keys()
    assert (ds.metadata.total_steps, inspector.load(path).metadata.total_steps, ds.metadata.fps) == (None, 179, 20)


def test_ogbench_records_that_it_follows_the_loader():
    ds = inspector.load(LIBRARIES / "ogbench" / "navigate-v0.npz")
    assert any("OGBench's loader" in note and "last_step_is_transition" in note for note in ds.assumptions)


@pytest.mark.parametrize("settings", [{"zarr_format": 2}, {"zarr_format": 3}, {"zarr_format": 3, "shards": (8, 2)}])
def test_either_zarr_format_reads_and_survives_pickling(tmp_path, settings):
    root = zarr.open_group(tmp_path / "d.zarr", mode="w", zarr_format=settings["zarr_format"])
    state = np.arange(1.0, 21).reshape(10, 2)
    for name in ("data/state", "data/action"):
        root.create_array(name, data=state, chunks=(4, 2), shards=settings.get("shards"))
    root.create_array("meta/episode_ends", data=np.array([3, 10]))
    ds = pickle.loads(pickle.dumps(inspector.load(tmp_path / "d.zarr")))
    assert (ds.lengths.tolist(), ds.assumptions) == ([3, 7], ())
    np.testing.assert_array_equal(ds.episode(1).observations, state[3:])


def edit_zarray(folder, array, **changes):
    path = folder / "data" / array / ".zarray"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_zarr_codec_that_would_unpickle_is_never_run(tmp_path):
    folder = copy("diffusion-policy/push.zarr", tmp_path)
    edit_zarray(folder, "img", dtype="|O", compressor=None, filters=[{"id": "pickle"}])
    (folder / "data/img/0.0.0.0").write_bytes(f"cos\nmkdir\n(V{tmp_path / 'ran'}\ntR.".encode())
    ds = inspector.load(folder)
    assert ds.observations[:].shape[0] == 61
    assert "pickle" in ds.left_out["img"]
    assert not (tmp_path / "ran").exists()


def test_an_absent_zarr_chunk_is_named(tmp_path):
    folder = copy("diffusion-policy/push.zarr", tmp_path)
    (folder / "data/state/1.0").unlink()
    assert any("state lacks 1 of its chunks" in note for note in inspector.load(folder).assumptions)


def test_a_zarr_array_that_declares_terabytes_is_refused(tmp_path):
    folder = copy("diffusion-policy/push.zarr", tmp_path)
    edit_zarray(folder, "action", shape=[10**12, 2])
    with pytest.raises(InspectorError, match="past the limit"):
        inspector.load(folder)


def test_without_zarr_the_pip_line_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(InspectorError, match=r"pip install zarr"):
        inspector.load(LIBRARIES / "diffusion-policy" / "push.zarr")


def test_a_zarr_chunk_cannot_lead_outside_a_served_root(tmp_path):
    from inspector.containers.paths import confined_to

    (tmp_path / "root").mkdir()
    folder = copy("diffusion-policy/push.zarr", tmp_path / "root")
    chunk = folder / "data/action/0.0"
    chunk.symlink_to(chunk.rename(tmp_path / "outside"))
    assert inspector.load(folder).actions[0].any()
    with confined_to(tmp_path / "root"), pytest.raises(InspectorError, match="outside"):
        inspector.load(folder).actions[0]


def test_robomimic_next_observations_with_fewer_parts_are_an_extra(tmp_path):
    with h5py.File(path := tmp_path / "demo.hdf5", "w") as file:
        file.update({f"data/demo_0/{name}": np.ones((3, 2)) for name in ("actions", "obs/a", "obs/b", "next_obs/a")})
    ds = inspector.load(path)
    assert (ds.episode(0).final_observation, list(ds.extras)) == (None, ["next_obs"])
    assert any("next_obs" in note for note in ds.assumptions)


def test_libero_rows_are_kept_and_can_be_realigned_without_losing_the_reward(tmp_path):
    with h5py.File(tmp_path / "demo.hdf5", "w") as file:
        file.create_group("data").attrs["problem_info"] = '{"language_instruction": "open the drawer"}'
        steps = {"obs/ee_pos": np.arange(1.0, 5)[:, None], "actions": np.arange(4.0)[:, None]}
        file.create_group("data/demo_0").update(steps | dict.fromkeys(("rewards", "dones"), np.uint8([0, 0, 0, 1])))
    ds = inspector.load(tmp_path / "demo.hdf5")
    assert (ds.actions[:].ravel().tolist(), ds.rewards[:].tolist()) == ([0, 1, 2, 3], [0, 0, 0, 1])
    late = inspector.load(tmp_path / "demo.hdf5", **ds.assumptions[0].options)
    assert late.actions[:].ravel().tolist() == late.observations["ee_pos"][:].ravel().tolist() == [1, 2, 3]
    assert late.rewards[:].tolist() == [0, 0, 1]


def test_dopamines_orbax_checkpoints_are_named(tmp_path):
    (tmp_path / "7" / "replay").mkdir(parents=True)
    (tmp_path / "7" / "replay" / "checkpoint.msgpack").write_bytes(b"\x80")
    with pytest.raises(inspector.InspectorError, match="Orbax checkpoint"):
        inspector.load(tmp_path)
