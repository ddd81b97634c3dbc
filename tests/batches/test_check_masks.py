"""`check_batch` without a dataset, and on input that it cannot check."""

import numpy as np
import pytest
import torch

import inspector
from inspector import InspectorError, check_batch
from tests.batches.helpers import alarms, rollout

pytestmark = pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")
WITH_AND_WITHOUT = pytest.mark.parametrize("with_dataset", [False, True])


def padded(name="hopper", **options):
    batch = inspector.pad(rollout(name).select(slice(12)), names={"lengths": None}, **options)
    return dict(batch)


def found(batch, with_dataset, name="hopper"):
    return alarms(check_batch(batch, rollout(name) if with_dataset else None))


def tokens(lengths, width, left=False):
    real = np.arange(width) < np.array(lengths)[:, None]
    real = real[:, ::-1] if left else real
    return np.where(real, np.random.default_rng(width).integers(5, 999, real.shape), 1), real.astype(int)


@WITH_AND_WITHOUT
def test_a_mask_with_time_first_beside_data_with_rows_first(with_dataset):
    batch = padded()
    assert found(batch | {"mask": batch["mask"].T}, with_dataset) == {"shape-mismatch"}
    assert not found({key: array.swapaxes(0, 1) for key, array in batch.items()}, with_dataset)


@WITH_AND_WITHOUT
def test_previous_rewards_neither_accuse_a_right_mask_nor_excuse_a_wrong_one(with_dataset):
    batch = padded()
    batch["prev_rewards"] = np.pad(batch["rewards"], ((0, 0), (1, 0)))[:, :-1]
    assert not found(batch, with_dataset)
    too_long = np.pad(batch["mask"], ((0, 0), (1, 0)), constant_values=True)[:, :-1]
    assert found(batch | {"mask": too_long}, with_dataset) == {"padding-not-masked"}


@WITH_AND_WITHOUT
def test_a_mask_of_all_ones_on_frozen_lake(with_dataset):
    batch = padded("frozenlake")
    assert not found(batch, with_dataset, "frozenlake")
    report = check_batch(batch | {"mask": np.ones_like(batch["mask"])}, rollout("frozenlake") if with_dataset else None)
    assert [(one.id, one.severity) for one in report.findings] == [
        ("padding-not-masked", "error" if with_dataset else "warning")
    ]


@WITH_AND_WITHOUT
def test_a_mask_one_column_short_unless_it_is_for_shifted_targets(with_dataset):
    batch = padded()
    mask = batch.pop("mask")[:, 1:]
    assert found(batch | {"mask": mask}, with_dataset) == {"shape-mismatch"}
    assert not found(batch | {"target_mask": mask}, with_dataset)


@WITH_AND_WITHOUT
def test_a_square_mask_is_causal_and_hides_padding_and_actions_are_no_mask(with_dataset):
    batch = padded("cartpole", side="left")
    real = batch.pop("mask")
    causal = np.tri(real.shape[1], dtype=bool) & np.ones_like(real)[:, None]
    allowed = causal & real[:, None]
    masks = {
        None: allowed,
        "padding-not-masked": causal,
        "not-causal": real[:, None] & real[:, :, None],
        "inverted-mask": ~allowed,
    }
    for finding, mask in masks.items():
        assert found(batch | {"attention_mask": mask}, with_dataset, "cartpole") == {finding} - {None}
    additive = np.where(allowed, 0, -np.inf)[:, None]
    assert not found(batch | {"attention_mask": additive}, with_dataset, "cartpole")


def test_an_inverted_completion_mask_beside_a_right_prompt_mask():
    (prompts, prompt_mask), (completions, mask) = tokens([3, 6, 4, 2], 6, left=True), tokens([9, 2, 5, 7], 9)
    apart = {"prompt_ids": prompts, "prompt_mask": prompt_mask, "completion_ids": completions}
    joined = {"input_ids": np.hstack([prompts, completions]), "attention_mask": np.hstack([prompt_mask, mask])}
    joined["prompt_mask"] = np.hstack([prompt_mask, 0 * mask])
    for batch, completion_mask in ((apart, mask), (joined, np.hstack([0 * prompt_mask, mask]))):
        assert not alarms(check_batch(batch | {"completion_mask": completion_mask}))
        (finding,) = check_batch(batch | {"completion_mask": 1 - completion_mask}).findings
        assert (finding.id, finding.key) == ("inverted-mask", "completion_mask")


def test_labels_lie_inside_the_attention_mask():
    ids, mask = tokens([9, 4, 5, 7], 9)
    batch = {"input_ids": ids, "attention_mask": mask}
    assert not alarms(check_batch(batch | {"labels": np.where(mask & (np.arange(9) > 1), ids, -100)}))
    assert alarms(check_batch(batch | {"labels": np.where(np.arange(9) > 1, ids, -100)})) == {"padding-not-masked"}


@pytest.mark.parametrize("name", ["hopper", "cartpole", "frozenlake"])
@pytest.mark.parametrize(
    "preset", ["lerobot-diffusion", "robomimic", "sb3-recurrent", "decision-transformer", "act", "rllib", "trax"]
)
def test_right_batches_of_libraries_are_silent(preset, name):
    ds = rollout(name)
    is_padded = preset in ("sb3-recurrent", "trax")
    batch = (
        inspector.pad(ds.select(slice(9)), preset=preset)
        if is_padded
        else inspector.windows(ds, preset=preset).sample(64, seed=0)
    )
    report = check_batch(batch)
    assert not alarms(report) and "steps-masked" in report.checked, report


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda mask: ~mask, "inverted-mask"),
        (lambda mask: mask[:, ::-1], "padding-not-masked"),
        (lambda mask: np.pad(mask, ((0, 0), (0, 1)))[:, 1:], "steps-masked"),
        (lambda mask: mask & (np.arange(mask.shape[1]) != 3), "steps-masked"),
    ],
)
@WITH_AND_WITHOUT
def test_each_fault_of_a_mask_has_one_finding(change, finding, with_dataset):
    batch = padded(value=-1)
    batch["attention_mask"] = change(batch.pop("mask"))
    assert found(batch, with_dataset) == {finding}


def test_the_verdict_says_what_could_not_be_tested():
    report = check_batch(padded())
    assert report.ok and "without a dataset" in report.verdict and report.steps == {}
    assert report.skipped["misaligned-field"] == "there is no dataset to compare with"


@pytest.mark.parametrize(
    ("batch", "options", "message"),
    [
        ({}, {}, "holds no arrays"),
        (None, {}, "holds no arrays"),
        ({"task": ["lift"], "step": 3}, {}, "holds no arrays"),
        ({"obs": [[1.0, 2.0], [1.0]]}, {}, "obs is not one array"),
        ({"obs": [torch.ones(n, 2) for n in range(1, 7)]}, {}, "obs is not one array"),
        ({"obs": np.ones((4, 3)), "action": np.ones((4, 2)), "reward": np.ones(4)}, {}, "no data with a time axis"),
        ({"obs": np.ones((4, 3))}, {"fields": {"observation": "ob"}}, "Did you mean 'obs'"),
        ({"obs": np.ones((4, 3))}, {"fields": {"colour": "obs"}}, "no role 'colour'"),
        ({"obs": np.ones((4, 3))}, {"ds": "data.npz"}, "Give a Dataset"),
        ("missing.pt", {}, "missing.pt"),
    ],
)
def test_bad_input_gets_a_plain_message(batch, options, message):
    with pytest.raises(InspectorError, match=message):
        check_batch(batch, **options)


@WITH_AND_WITHOUT
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_mask_of_any_name_is_known_by_its_values(side, with_dataset):
    batch, ds = padded(side=side), rollout("hopper") if with_dataset else None
    mask = batch.pop("mask").astype(bool)
    causal = np.tril(mask[:, None, :].repeat(mask.shape[1], axis=1))
    for right in (mask, ~mask, mask.astype(np.float32), causal):
        report = check_batch(batch | {"attn": right}, ds)
        assert not report.findings and "attn" not in report.skipped, report
    too_long = mask | np.pad(mask, ((0, 0), (1, 0)))[:, :-1] | np.pad(mask, ((0, 0), (0, 1)))[:, 1:]
    for wrong in (too_long, mask[:, ::-1]):
        assert found(batch | {"attn": wrong}, with_dataset) == {"padding-not-masked"}


@WITH_AND_WITHOUT
def test_a_flag_of_an_unknown_name_is_not_taken_for_a_mask(with_dataset):
    batch = padded()
    mask = batch.pop("mask").astype(bool)
    report = check_batch(
        batch | {"success": mask & (mask.cumsum(axis=1) <= 6)}, rollout("hopper") if with_dataset else None
    )
    assert not alarms(report) and "`success`" in report.verdict and "match `success`" in str(report), report
