import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import inspector
from inspector import InspectorError
from inspector.containers import images
from inspector.containers.tfrecord import index
from tests.formats.tfrecords import group, png, tensor, write_rlds
from tests.loader.helpers import answers

RLDS = Path(__file__).parents[1] / "data" / "libraries" / "rlds"
FEATURES = {"observation": tensor("float32"), "action": tensor("int64"), "reward": tensor("float32")}


def episode(**changes):
    return {"observation": [10.0, 11.0, 12.0], "action": [5, -6, 0], "reward": [1.0, 2.0, 0.0]} | changes


def test_the_last_row_is_the_final_observation_and_nothing_is_shifted(tmp_path):
    unfinished = episode(is_last=[0, 0, 0])
    ds = inspector.load(write_rlds(tmp_path, [episode(), episode(is_terminal=[0, 0, 1]), unfinished], FEATURES))
    first = ds.episode(0)
    assert (first.observations.tolist(), first.actions.tolist(), first.rewards.tolist()) == ([10, 11], [5, -6], [1, 2])
    assert first.final_observation == 12
    assert list(ds.ends) == ["truncated", "terminated", "open"]


@pytest.mark.parametrize(
    ("changes", "found"), [({"action": [5, 6, 7]}, "an action"), ({"reward": [0, 0, 1.0]}, "a reward")]
)
def test_a_last_row_that_may_be_a_step_names_both_readings(tmp_path, changes, found):
    write_rlds(tmp_path, [episode(), episode(**changes)], FEATURES)
    with pytest.raises(InspectorError, match=f"also has {found}.*last_step_is_transition") as refusal:
        inspector.load(tmp_path)
    lengths = [inspector.load(tmp_path, **options).lengths.tolist() for options in answers(refusal.value)]
    assert lengths == [[3, 3], [2, 2]]


def test_depth_images_instructions_and_fields_of_varying_shape(tmp_path):
    depth = np.arange(12, dtype="<f4").reshape(3, 2, 2, 1) / 7
    observation = {
        "depth": tensor("float32", 2, 2, 1, kind="image"),
        "natural_language_instruction": {"text": {}},
        "points": tensor("float32", -1),
    }
    steps = {
        "observation/depth": [png(frame.view(np.uint8)) for frame in depth],
        "observation/natural_language_instruction": ["öffne".encode()] * 3,
        "observation/points": [1.0] * 7,
        "action": [1, 1, 0],
        "reward": [0.0] * 3,
    }
    ds = inspector.load(write_rlds(tmp_path, [steps], FEATURES | {"observation": group(observation)}))
    np.testing.assert_array_equal(ds.observations["depth"][:], depth[:2], strict=True)
    assert ds.extras["language_instruction"][:].tolist() == ["öffne"] * 2
    assert any(name.endswith("points") for name in ds.left_out)


def test_the_older_form_of_features_json(tmp_path):
    def old(kind, content):
        return {"type": f"tensorflow_datasets.core.features.x.{kind}", "content": content}

    write_rlds(tmp_path, [episode(observation=np.arange(6.0))], FEATURES)
    dtypes = {"action": "int32", "reward": "float32", "is_first": "bool", "is_last": "bool", "is_terminal": "bool"}
    steps = {name: old("Tensor", {"shape": [], "dtype": dtype}) for name, dtype in dtypes.items()}
    steps["observation"] = old("Tensor", {"shape": [2], "dtype": "float32"})
    dataset = old("Dataset", {"feature": old("FeaturesDict", steps), "length": None})
    (tmp_path / "features.json").write_text(json.dumps(old("FeaturesDict", {"steps": dataset})))
    ds = inspector.load(tmp_path)
    assert (ds.observations[:].tolist(), ds.actions.dtype) == ([[0, 1], [2, 3]], np.int32)


def test_a_description_that_does_not_fit_the_records_is_refused(tmp_path):
    write_rlds(tmp_path, [episode()], FEATURES | {"observation": tensor("float32", 2)})
    with pytest.raises(
        InspectorError, match=r"observation .* has 3 values in record 0, where its shape \(2,\) needs 6"
    ):
        inspector.load(tmp_path)


def test_a_split_is_chosen_by_key():
    assert inspector.load(RLDS / "hopper-float64", key="val").lengths.tolist() == [10, 20]
    with pytest.raises(InspectorError, match="train, val"):
        inspector.load(RLDS / "hopper-float64", key="test")


def test_a_partial_download_opens_and_says_so(tmp_path):
    folder = shutil.copytree(RLDS / "cartpole" / "1.0.0", tmp_path / "part")
    (folder / "cartpole-train.tfrecord-00001-of-00003").unlink()
    ds = inspector.load(folder)
    assert 0 < ds.n_episodes < 7
    assert any("2 of its 3 shards" in note for note in ds.assumptions)


def test_one_shard_opens_with_or_without_its_description(tmp_path):
    shard = RLDS / "robot-png" / "reach-train.tfrecord-00000-of-00001"
    whole = inspector.load(shard.parent, last_step_is_transition=True)
    for path in (shard, shutil.copy(shard, tmp_path)):
        ds = inspector.load(path, last_step_is_transition=True)
        assert ds.lengths.tolist() == whole.lengths.tolist()
        np.testing.assert_array_equal(ds.observations["image"][:], whole.observations["image"][:])


def test_a_shard_is_indexed_once_and_only_the_frames_asked_for_are_decoded(tmp_path, monkeypatch):
    folder, built, decoded = shutil.copytree(RLDS / "robot-png", tmp_path / "robot"), [], []
    build, decode = index._build, images.decode_image
    monkeypatch.setattr(index, "_build", lambda file: built.append(file) or build(file))
    monkeypatch.setattr(images, "decode_image", lambda *args: decoded.append(args) or decode(*args))
    inspector.load(folder, last_step_is_transition=False)
    ds = pickle.loads(pickle.dumps(inspector.load(folder, last_step_is_transition=True)))
    assert ds.observations["image"][[3, 20]].shape == (2, 16, 16, 3)
    assert (len(built), len(decoded)) == (1, 2)


def test_episodes_in_several_blocks_read_as_in_one(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_BLOCK_BYTES", 2000)
    ds = inspector.load(shutil.copytree(RLDS / "hopper-float64", tmp_path / "hopper"))
    monkeypatch.undo()
    np.testing.assert_array_equal(ds.observations[::-3], inspector.load(RLDS / "hopper-float64").observations[::-3])


def test_a_sequence_of_fixed_length_within_a_step_is_a_vector(tmp_path):
    pair = {"sequence": {"feature": tensor("int32"), "length": "2"}}
    episode = {"observation/ragged_flat_values": [1, 2, 3, 4], "action": [1, 0], "reward": [1.0, 0]}
    write_rlds(tmp_path, [episode], {"observation": pair, "action": tensor("int64"), "reward": tensor("float32")})
    assert inspector.load(tmp_path).episode(0).final_observation.tolist() == [3, 4]


def test_colour_images_of_16_bits_are_not_cut_to_8(tmp_path):
    image = png(np.zeros((2, 2, 3), np.uint8))
    episode = {"observation": [image[:24] + b"\x10" + image[25:]] * 2, "action": [1, 0], "reward": [1.0, 0]}
    features = {"observation": tensor("uint16", 2, 2, 3, kind="image"), "action": tensor("int64")}
    with pytest.raises(inspector.InspectorError, match="16-bit colour"):
        inspector.load(write_rlds(tmp_path, [episode], features | {"reward": tensor("float32")}))
