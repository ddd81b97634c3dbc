import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import inspector
from inspector import InspectorError
from inspector.batches.masks.audit import audit_mask
from inspector.batches.masks.own_batch import mask_names, own_batch, read_arrays
from inspector.batches.padding import PAD_PRESETS
from tests.batches.helpers import dataset, datasets

LENGTHS = np.array([9, 4, 6, 3, 7, 5])
POSITIONS = np.arange(9)


def faults(arrays, true_on=None):
    return [fault.id for fault in audit_mask(own_batch(arrays, mask_names(arrays)[0]), true_on).faults]


@pytest.fixture(params=[("right", 0), ("left", 0), ("right", -1), ("left", np.nan)], ids=str)
def planted(request):
    """Gives a batch whose mask is written as if for right padding."""
    side, value = request.param
    data = inspector.pad(dataset(*LENGTHS), side=side, value=value, dtype="float32")
    return lambda mask: data | {"mask": mask if side == "right" else mask[:, ::-1]}


def test_a_right_mask_of_either_polarity_raises_nothing(planted):
    batch = planted(LENGTHS[:, None] > POSITIONS)
    mask = batch.pop("mask")
    assert faults(batch | {"attention_mask": mask.astype(float)}) == []
    assert faults(batch | {"key_padding_mask": ~mask}) == []
    assert faults(batch | {"non_pad_mask": mask[..., None]}) == []
    assert faults(batch | {"loss_mask": np.repeat(mask[..., None], 2, axis=2)}) == []
    assert faults(batch | {"mask": ~mask}, "padding") == []
    assert faults(batch | {"mask": np.where(mask, 0, -np.inf)[:, None, None]}) == []


def test_an_inverted_mask_is_named(planted):
    assert faults(planted(LENGTHS[:, None] <= POSITIONS)) == ["inverted"]
    assert faults(planted(LENGTHS[:, None] > POSITIONS), "padding") == ["inverted"]


def test_a_hole_is_named(planted):
    mask = LENGTHS[:, None] > POSITIONS
    mask[2, 3] = False
    assert faults(planted(mask)) == ["holes"]
    assert faults(planted(~mask)) == ["inverted", "holes"]


@pytest.mark.parametrize("error", [1, -1, np.array([0, 0, 1, 0, 0, 0]), np.array([0, 0, -1, 0, 0, 0])], ids=str)
def test_a_mask_off_by_one_is_named(planted, error):
    assert faults(planted((LENGTHS + error)[:, None] > POSITIONS)) == ["off-by-one"]


def test_a_mask_over_real_values_is_named(planted):
    assert faults(planted(np.minimum(LENGTHS, 4)[:, None] > POSITIONS)) == ["covers-data"]
    batch = planted(LENGTHS[:, None] > POSITIONS)
    batch["observations"][~batch["mask"]] = np.random.default_rng(0).normal(size=(20, 2))
    (fault,) = audit_mask(own_batch(batch, "mask")).faults
    assert fault.id == "covers-data" and "values of observations that" in fault.message


def test_a_mask_that_takes_padding_for_steps_is_named(planted):
    assert faults(planted(LENGTHS[:, None] + 2 > POSITIONS)) == ["counts-padding"]


def test_a_mask_of_all_ones_is_not_called_inverted():
    assert faults(inspector.pad(dataset(9, 1, 1)) | {"mask": np.ones((3, 9), bool)}) == ["counts-padding"]


@given(datasets(), st.sampled_from(list(PAD_PRESETS)), st.sampled_from(["left", "right"]), st.integers(1, 5))
def test_our_own_padding_raises_nothing(ds, preset, side, boundary):
    assert faults(inspector.pad(ds, preset=preset, side=side, boundary=boundary)) == []


@given(datasets(), st.sampled_from(["d3rlpy-inference", "decision-transformer"]), st.integers(2, 14))
def test_our_own_windows_raise_nothing(ds, preset, context):
    assert faults(inspector.windows(ds, context, preset=preset)[:]) == []


@pytest.mark.parametrize("seed", range(20))
def test_real_zeros_in_a_small_discrete_task_are_not_padding(seed):
    mask, rng = LENGTHS[:, None] > POSITIONS, np.random.default_rng(seed)
    fields = {"states": rng.integers(3, size=mask.shape), "actions": rng.integers(2, size=mask.shape)}
    assert faults({name: values * mask for name, values in fields.items()} | {"mask": mask}) == []


def test_repeated_steps_positions_and_time_first_batches_are_right_too():
    batch = inspector.pad(dataset(*LENGTHS))
    mask, observations = batch["mask"], batch["observations"]
    repeated = observations[np.arange(6)[:, None], np.minimum(POSITIONS, LENGTHS[:, None] - 1)]
    assert faults({"x": repeated, "position_ids": np.tile(POSITIONS, (6, 1)), "mask": mask}) == []
    assert faults({"x": observations.swapaxes(0, 1), "mask": mask}) == []
    assert audit_mask(own_batch({"x": observations.swapaxes(0, 1), "mask": mask.T}, "mask")).batch.time_first


@pytest.mark.parametrize(
    ("mask", "fault"),
    [
        (LENGTHS[:, None] <= POSITIONS, "inverted"),
        ((LENGTHS[:, None] > POSITIONS) & ((LENGTHS[:, None] != 6) | (POSITIONS != 1)), "holes"),
        (LENGTHS[:, None] + 1 > POSITIONS, "off-by-one"),
        (LENGTHS[:, None] - 1 > POSITIONS, "off-by-one"),
        (LENGTHS[:, None] - 2 > POSITIONS, "covers-data"),
    ],
)
def test_faults_keep_their_names_in_a_batch_from_pad_sequence(mask, fault):
    episodes = [torch.tensor(episode.observations) for episode in dataset(*LENGTHS)]
    assert faults({"x": torch.nn.utils.rnn.pad_sequence(episodes).numpy(), "mask": mask.T}) == [fault]


def test_an_array_with_a_final_entry_shows_the_step_axis_and_its_stray_values():
    batch = inspector.pad(dataset(*LENGTHS), preset="trax", boundary=9)
    arrays = {"observations": batch["observations"].swapaxes(0, 1), "mask": batch["reward_mask"].T}
    assert own_batch(arrays, "mask").time_first and faults(arrays) == []
    for position in (7, 9):
        stray = arrays["observations"].copy()
        stray[position, 1] = 7
        assert faults(arrays | {"observations": stray}) == ["covers-data"]


def test_a_mask_for_the_other_side_is_not_called_inverted():
    batch = inspector.pad(dataset(*LENGTHS), length=12)
    assert faults(batch | {"mask": batch["mask"][:, ::-1]}) == ["covers-data", "counts-padding"]


def test_timesteps_that_count_on_through_the_padding_are_not_data():
    timesteps = 10 * LENGTHS[:, None] + POSITIONS
    for cap in (1000, 57):
        assert faults(inspector.pad(dataset(*LENGTHS)) | {"timesteps": np.minimum(timesteps, cap)}) == []


def test_done_flags_are_not_taken_for_a_mask_that_has_no_name():
    batch = inspector.pad(dataset(*LENGTHS))
    arrays = {"0": batch["observations"], "1": LENGTHS[:, None] - 1 == POSITIONS, "2": batch["mask"].astype(float)}
    assert mask_names(arrays) == ["2", "1"] and faults(arrays) == []


def test_a_start_at_the_origin_is_not_padding():
    batch = inspector.pad(dataset(*LENGTHS), side="left")
    batch["observations"][np.arange(6), 9 - LENGTHS] = 0
    actions = POSITIONS % 2 * batch["mask"]
    assert faults({"observations": batch["observations"], "actions": actions, "mask": batch["mask"]}) == []


def test_a_mask_too_long_for_discrete_steps_is_named():
    mask = LENGTHS[:, None] > POSITIONS
    tokens = np.where(mask, np.arange(54).reshape(6, 9) % 7 + 1, 0)
    assert faults({"tokens": tokens, "mask": np.ones_like(mask)}) == ["counts-padding"]
    assert faults({"tokens": tokens[:3], "mask": LENGTHS[:3, None] >= POSITIONS}) == ["off-by-one"]
    tokens[0, 4] = tokens[1, 3] = 0  # real steps that look like padding
    assert faults({"tokens": tokens, "mask": LENGTHS[:, None] >= POSITIONS}) == ["off-by-one"]


def test_batches_are_read_from_npz_and_torch_files(tmp_path):
    batch = inspector.pad(dataset(*LENGTHS), preset="torch")
    tensors = batch.to_torch()
    np.savez(tmp_path / "batch.npz", **batch)
    torch.save({"inputs": tensors}, tmp_path / "batch.pt")
    torch.save((tensors["observations"], ~tensors["key_padding_mask"]), tmp_path / "pair.pt")
    for name, mask in [("batch.npz", "key_padding_mask"), ("batch.pt", "inputs.key_padding_mask"), ("pair.pt", "1")]:
        arrays = read_arrays(tmp_path / name)
        assert mask_names(arrays)[0] == mask and faults(arrays) == []


def test_a_file_without_a_mask_or_its_data_says_what_to_save(tmp_path):
    np.savez(tmp_path / "steps.npz", observations=np.arange(6.0).reshape(3, 2))
    with pytest.raises(InspectorError, match=r"steps\.npz holds no mask: it has observations \[3, 2\]"):
        read_arrays(tmp_path / "steps.npz")
    with pytest.raises(InspectorError, match="nothing to check it against"):
        own_batch({"mask": np.ones((2, 3), bool), "x": np.ones((5, 5))}, "mask")
