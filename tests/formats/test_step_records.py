import gzip

import numpy as np
import pytest

import inspector
from inspector import InspectorError
from tests.formats.tfrecords import example, field, framed, png, varint, write_examples

FRAMES = np.random.default_rng(0).integers(0, 255, (5, 4, 4, 3), dtype=np.uint8)


def steps():
    return [
        {"obs/image": [png(FRAMES[t])], "obs/state": [t, 0.5], "action": [t], "reward": [t / 2], "done": [int(t == 2)]}
        for t in range(5)
    ]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_plain_records_map_by_their_names(tmp_path, pack):
    (tmp_path / "steps").write_bytes(pack(framed(map(example, steps()))))
    ds = inspector.load(tmp_path / "steps")
    assert (ds.lengths.tolist(), inspector.returns(ds).tolist()) == ([3, 2], [1.5, 3.5])
    np.testing.assert_array_equal(ds.observations["image"][:], FRAMES)
    assert ds.observations["state"][4].tolist() == [4, 0.5]


def test_raw_bytes_of_no_stated_type_are_not_guessed(tmp_path):
    rows = [{"obs": [np.float64(t).tobytes()], "action": [t], "reward": [0.0]} for t in range(3)]
    with pytest.raises(InspectorError, match="raw bytes of no stated type"):
        inspector.load(write_examples(tmp_path / "raw.tfrecord", rows))


def test_a_flipped_bit_in_a_value_fails_the_checksum(tmp_path):
    data = framed(map(example, steps()))
    (tmp_path / "bad.tfrecord").write_bytes(data.replace(np.float32(1.5).tobytes(), np.float32(1.75).tobytes()))
    with pytest.raises(InspectorError, match="fails its checksum"):
        inspector.load(tmp_path / "bad.tfrecord")


def write_trajectories(path, rewards):
    """Two episodes as TF-Agents writes them: the first terminates, and the second reaches its time limit."""
    types, discounts = [0, 1, 2, 0, 1, 2], [1.0, 0.0, 1.0, 1.0, 1.0, 1.0]
    rows = [
        {
            "step_type": [np.int32(types[t]).tobytes()],
            "next_step_type": [np.int32(types[(t + 1) % 6]).tobytes()],
            "observation": [np.full((2, 2), t, np.float64).tobytes()],
            "action": [t + 1],
            "reward": [rewards[t]],
            "discount": [discounts[t]],
        }
        for t in range(6)
    ]
    specs = {"step_type": (3,), "next_step_type": (3,), "observation": (2, 2, 2), "action": (9,)}
    specs |= {"reward": (1,), "discount": (1,)}
    pairs = b""
    for name, (dtype, *shape) in specs.items():
        tensor = field(2, b"".join(field(2, b"\x08" + varint(size)) for size in shape)) + b"\x18" + varint(dtype)
        pairs += field(2, field(1, name.encode()) + field(2, field(33, tensor)))
    path.with_name(f"{path.name}.spec").write_bytes(framed([field(54, pairs)]))
    return write_examples(path, rows)


def test_tf_agents_trajectories_take_their_types_from_the_spec(tmp_path):
    path = write_trajectories(tmp_path / "run.tfrecord", [1.0, 2.0, 0.0, 3.0, 4.0, 0.0])
    for ds in (inspector.load(path), inspector.load(tmp_path)):
        assert (list(ds.ends), inspector.returns(ds).tolist()) == (["terminated", "truncated"], [3, 7])
        assert ds.episode(1).final_observation.tolist() == [[5, 5], [5, 5]]
        assert any("last_step_is_transition" in note for note in ds.assumptions)


def test_a_reward_on_a_tf_agents_boundary_row_stops_the_load(tmp_path):
    path = write_trajectories(tmp_path / "run.tfrecord", [1.0] * 6)
    with pytest.raises(InspectorError, match="last_step_is_transition"):
        inspector.load(path)
    assert inspector.load(path, last_step_is_transition=True).lengths.tolist() == [3, 3]
