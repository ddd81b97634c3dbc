import base64
import json
import os
import pickle

import lz4.frame
import msgpack
import numpy as np
import pytest

import inspector
from tests.containers.tables.helpers import parquet_bytes


def pack(value):
    return base64.b64encode(lz4.frame.compress(pickle.dumps(value))).decode()


def batch(episode, times, end=False, packed=False, agent=0):
    """Observation t of episode e is [e, t]."""
    observations = np.array([[episode, t] for t in times], np.float32)
    write = pack if packed else np.ndarray.tolist
    return {
        "obs": write(observations),
        "new_obs": write(observations + np.float32([0, 1])),
        "actions": [1] * len(times),
        "rewards": [1.0] * len(times),
        "terminateds": [end and t == times[-1] for t in times],
        "truncateds": [False] * len(times),
        "eps_id": [2**60 - episode] * len(times),
        "agent_index": [agent] * len(times),
        "t": list(times),
    }


def write_lines(path, lines, kind="SampleBatch"):
    path.write_text("".join(json.dumps({"type": kind, **line}) + "\n" for line in lines))
    return path


def steps_of(ds):
    return [episode.observations[:].tolist() for episode in ds]


@pytest.mark.parametrize("packed", [False, True])
def test_episodes_cross_lines_and_files(tmp_path, packed):
    write_lines(tmp_path / "output-a_9.json", [batch(0, [0, 1], packed=packed), batch(1, [0, 1], packed=packed)])
    write_lines(tmp_path / "output-a_10.json", [batch(0, [2], end=True, packed=packed)])
    (tmp_path / "output-a_11.json").touch()
    (tmp_path / "params.json").write_text('{"env": "CartPole-v1"}')
    ds = pickle.loads(pickle.dumps(inspector.load(tmp_path)))
    assert steps_of(ds) == [[[0, 0], [0, 1], [0, 2]], [[1, 0], [1, 1]]]
    assert (list(ds.ends), ds.episode(0).final_observation.tolist()) == (["terminated", "open"], [0, 3])


@pytest.mark.parametrize("packed", [False, True])
def test_one_of_several_policies_is_chosen_with_key(tmp_path, packed):
    lines = [
        {"policy_batches": {"red": batch(0, [0, 1], packed=packed), "blue": batch(5, [0], packed=packed)}},
        {"policy_batches": {"blue": batch(5, [1], packed=packed)}},
        {"policy_batches": {"red": batch(1, [0, 1], packed=packed)}},
    ]
    path = write_lines(tmp_path / "output.json", lines, "MultiAgentBatch")
    with pytest.raises(inspector.InspectorError, match=r"red, blue.*`key`"):
        inspector.load(path)
    assert steps_of(inspector.load(path, key="red")) == [[[0, 0], [0, 1]], [[1, 0], [1, 1]]]
    assert steps_of(inspector.load(path, key="blue")) == [[[5, 0], [5, 1]]]
    with pytest.raises(inspector.InspectorError, match="green"):
        inspector.load(path, key="green")


def test_agents_that_share_an_episode_are_told_apart(tmp_path):
    lines = [batch(0, times, agent=agent) for times in ([0, 1], [2]) for agent in (0, 1)]
    assert inspector.load(write_lines(tmp_path / "output.json", lines)).lengths.tolist() == [3, 3]


def test_packed_dict_observations(tmp_path):
    observations = pack({"position": np.ones((2, 3)), "goal": np.zeros(2)})
    ds = inspector.load(
        write_lines(tmp_path / "o.json", [batch(0, [0, 1]) | {"obs": observations, "new_obs": observations}])
    )
    assert {key: column.shape for key, column in ds.observations.items()} == {"position": (2, 3), "goal": (2,)}


def test_a_packed_column_of_the_wrong_length_is_never_shifted(tmp_path):
    lines = [batch(0, [0, 1], packed=True), batch(1, [0, 1], packed=True) | {"obs": pack(np.ones((3, 2), np.float32))}]
    with pytest.raises(inspector.InspectorError, match=r"shape \(3, 2\)"):
        inspector.load(write_lines(tmp_path / "output.json", lines)).observations[:]


def test_a_packed_pickle_runs_nothing(tmp_path):
    class Mkdir:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(inspector.InspectorError, match="obs"):
        inspector.load(write_lines(tmp_path / "output.json", [batch(0, [0]) | {"obs": pack(Mkdir())}]))
    assert not (tmp_path / "ran").exists()


def test_pieces_stored_as_whole_arrays_lose_their_lookback(tmp_path):
    def buffer(numbers, lookback):
        array = np.array(numbers, "<f4")
        data = {b"nd": True, b"type": "<f4", b"kind": b"", b"shape": array.shape, b"data": array.tobytes()}
        return {"data": data, "lookback": lookback, "finalized": True}

    def piece(start, stop, lookback):
        times = range(start - lookback, stop + 1)
        columns = {"observations": times, "actions": times[:-1], "rewards": times[:-1]}
        state = {"id_": "a", "t_started": start, "is_terminated": False, "is_truncated": stop == 5}
        return msgpack.packb(state | {name: buffer(numbers, lookback) for name, numbers in columns.items()})

    (tmp_path / "pieces.parquet").write_bytes(parquet_bytes({"item": [piece(0, 3, 0), piece(3, 5, 2)]}))
    (episode,) = inspector.load(tmp_path / "pieces.parquet")
    assert episode.observations.tolist() == episode.actions.tolist() == episode.rewards.tolist() == [0, 1, 2, 3, 4]
    assert (episode.final_observation, episode.end) == (5, "truncated")


def test_tuple_observations_of_an_episode_that_is_kept_as_lists(tmp_path):
    vector = {b"nd": True, b"type": "<f4", b"kind": b"", b"shape": [2], b"data": bytes(8)}
    columns = {"observations": [[vector, 4], [vector, 5]], "actions": [1], "rewards": [0.5]}
    state = {"id_": "a", "t_started": 0, "is_terminated": True, "is_truncated": False}
    piece = msgpack.packb(state | {name: {"data": data, "lookback": 0} for name, data in columns.items()})
    (tmp_path / "pieces.parquet").write_bytes(parquet_bytes({"item": [piece]}))
    np.testing.assert_equal(
        inspector.load(tmp_path / "pieces.parquet").episode(0).final_observation, {"0": [0, 0], "1": 5}
    )


def test_a_run_that_the_next_repeats_is_left_out_however_it_is_split_into_files(tmp_path):
    first, second, other = batch(0, range(3), end=True), batch(1, range(2), end=True), batch(2, range(4), end=True)
    files = {
        "run-000001-00001/0.json": [batch(0, [0])],
        "run-000001-00001/1.json": [batch(0, [1, 2], end=True)],
        "run-000001-00002/0.json": [first],
        "run-000001-00002/1.json": [second],
        "run-000002-00001/0.json": [other],
    }
    for name, lines in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_lines(tmp_path / name, lines)
    assert inspector.load(tmp_path).lengths.tolist() == [3, 2, 4]
