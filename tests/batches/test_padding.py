import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import inspector
from inspector import Dataset, InspectorError
from inspector.batches.padding import padded_rows
from inspector.batches.presets import PAD_PRESETS
from tests.batches.helpers import dataset, datasets, episode

SPACES = {"vocab_size": 8, "observation_space": {"low": 0, "high": 2}, "action_space": {"n": 5}}


@given(datasets(), st.sampled_from(["left", "right"]), st.integers(1, 9), st.none() | st.integers(1, 14))
def test_unpadding_restores_the_data(ds, side, boundary, length):
    batch = inspector.pad(ds, side=side, value=-7, boundary=boundary, length=length)
    width = batch["mask"].shape[1]
    assert width % boundary == 0 and 0 <= width - (length or ds.lengths.max()) < boundary
    for row, ep in enumerate(ds):
        kept = min(len(ep), width)
        mask = np.arange(width) < kept
        mask = mask if side == "right" else mask[::-1]
        assert batch["mask"][row].tolist() == mask.tolist() and batch["lengths"][row] == kept
        for key in ("observations", "actions", "rewards"):
            np.testing.assert_array_equal(batch[key][row][mask], getattr(ep, key)[:kept], strict=True)
            assert (batch[key][row][~mask] == -7).all()


@given(datasets(), st.sampled_from(["left", "right"]), st.integers(1, 14))
def test_trax_observations_end_with_the_one_after_the_last_kept_action(ds, side, length):
    batch = inspector.pad(ds, preset="trax", side=side, length=length)
    for row, ep in enumerate(ds):
        known = [*ep.observations, *([] if ep.final_observation is None else [ep.final_observation])][: length + 1]
        expected = np.zeros_like(batch["observations"][row])
        lead = max(length - len(ep), 0) if side == "left" else 0
        expected[lead : lead + len(known)] = known
        np.testing.assert_array_equal(batch["observations"][row], expected)


@pytest.mark.parametrize(
    ("preset", "own_keys"),
    [
        ("default", {"lengths", "mask"}),
        ("torch", {"lengths", "key_padding_mask"}),
        ("trax", {"reward_mask", "pad_lengths"}),
        ("trax-ppo", {"reward_mask"}),
    ],
)
def test_a_preset_has_exactly_its_keys(preset, own_keys):
    assert inspector.pad(dataset(2), preset=preset).keys() == {"observations", "actions", "rewards"} | own_keys


def test_the_torch_preset_is_pad_sequence_with_a_mask_true_on_padding():
    ds = dataset(3, 1)
    batch = inspector.pad(ds, preset="torch").to_torch()
    expected = torch.nn.utils.rnn.pad_sequence([torch.tensor(ep.observations) for ep in ds], batch_first=True)
    assert torch.equal(batch["observations"], expected)
    assert batch["key_padding_mask"].tolist() == [[False, False, False], [False, True, True]]


def test_keywords_override_single_options_and_leave_the_preset_alone():
    batch = inspector.pad(dataset(2), preset="trax", mask_true="padding", names={"mask": "pads"}, boundary=3)
    assert batch["pads"].tolist() == [[0, 0, 1]] and "pad_lengths" in batch
    assert inspector.pad(dataset(2), preset="trax")["reward_mask"].shape == (1, 20)
    with pytest.raises(dataclasses.FrozenInstanceError):
        PAD_PRESETS["trax"].boundary = 1


def test_dicts_images_and_text_are_padded_leaf_by_leaf_without_rewards():
    def demo(n):
        observations = {"camera": np.full((n, 4, 4, 3), 9, np.uint8), "text": {"task": np.array(["go"] * n, object)}}
        return {"observations": observations, "actions": np.ones(n)}

    batch = inspector.pad(Dataset.from_episodes([demo(2), demo(1)]), value=255)
    assert batch["observations"]["camera"][1, :, 0, 0, 0].tolist() == [9, 255]
    assert batch.to_torch()["observations"]["text"]["task"].tolist() == [["go", "go"], ["go", ""]]
    with pytest.raises(InspectorError, match="has no rewards"):
        batch["rewards"]


@pytest.mark.parametrize("value", [np.nan, 0.5, 2.0**63])
def test_a_pad_value_that_a_dtype_cannot_hold_is_refused_and_both_cures_work(value):
    with pytest.raises(InspectorError, match="actions are int64, which cannot hold"):
        inspector.pad(dataset(2, 1), value=value)
    np.testing.assert_equal(inspector.pad(dataset(2, 1), value={"rewards": value})["rewards"][1, 1], value)
    np.testing.assert_equal(inspector.pad(dataset(2, 1), value=value, dtype="float64")["actions"][1, 1], value)


def test_an_integer_too_large_for_32_bits_does_not_wrap():
    ds = Dataset.from_episodes([episode(1, extras={"seed": np.array([2**40])})])
    with pytest.raises(InspectorError, match="int32 cannot"):
        inspector.pad(ds, preset="trax")
    assert inspector.pad(ds, preset="trax", dtype=None)["infos"]["seed"][0, 0] == 2**40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boundry": 2}, "Did you mean `boundary`"),
        ({"preset": "jax"}, "default, torch, trax, trax-ppo"),
        ({"side": "top"}, "right, left"),
        ({"side": "both"}, "right, left"),
        ({"preset": "packed", "side": "left"}, "padded on the right"),
        ({"names": {"attention": "allowed"}}, "Set `pack`"),
        ({"step_range": (5, 6)}, "within the 5 steps"),
        ({"length": 0}, "`length`"),
        ({"boundary": 2.5}, "`boundary`"),
        ({"value": "0"}, "`value`"),
        ({"value": {"action": 1}}, "Did you mean `actions`"),
        ({"reward_range": (2, 1)}, "low <= high"),
        ({"names": {"mask": "actions"}}, "two roles"),
        ({"length": 10**12}, "GiB, over the limit"),
        ({"preset": "trax-ppo", "vocab_size": 4}, "`observation_space` must be"),
        ({"preset": "trax-ppo", **SPACES, "vocab_size": 4}, "must be at least"),
        ({"preset": "trax-ppo", **SPACES, "action_space": {"n": 1}}, "is not in `action_space`"),
        ({"preset": "trax-ppo", **SPACES, "observation_space": {"low": [0, 0, 0], "high": 1}}, "does not fit"),
        ({"preset": "trax-ppo", **SPACES, "precision": 30}, "finer than a float"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InspectorError, match=message):
        inspector.pad(dataset(3, 2), **options)


def test_tokens_decode_to_within_one_cell():
    ds = dataset(3, 2)
    plain = inspector.pad(ds, preset="trax", boundary=4)
    decoded = inspector.pad(ds, preset="trax-ppo", boundary=4, **SPACES).decode()
    error = plain["observations"] - decoded["observations"]
    assert error.min() >= 0 and error.max() < 2 / 8**2
    np.testing.assert_array_equal(decoded["actions"], plain["actions"])


def test_token_mask_is_that_of_trax_without_a_final_observation_and_says_so():
    with pytest.warns(UserWarning, match="not stored for 1 episode"):
        batch = inspector.pad(dataset(2, final=False), preset="trax-ppo", boundary=2, **SPACES)
    assert batch["token_mask"].tolist() == [[1] * 14 + [0]]


def test_the_named_arguments_may_be_given_by_position():
    assert inspector.pad(dataset(2), "left", -1, None, 3, "torch")["rewards"][0, 0] == -1
    assert "states" in inspector.windows(dataset(2), 2, "decision-transformer")[0]
    assert "state" in inspector.transitions(dataset(2), 1, 0.9, "mushroom")[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preset": "trax"},
        {"preset": "trax-ppo"},
        {"preset": "trax-ppo", **SPACES},
        {"preset": "packed", "length": 4},
    ],
)
def test_rows_that_are_gathered_apart_make_the_whole_batch(options):
    ds = dataset(2, 30, 1)
    rows, whole = padded_rows(ds, **options), inspector.pad(ds, **options)
    for key in whole.keys() - set(whole.shared):
        parts = [rows[:0], *(rows[i : i + 1] for i in range(len(rows)))]
        np.testing.assert_array_equal(np.concatenate([part[key] for part in parts]), whole[key])


@given(datasets(), st.none() | st.integers(1, 14), st.sampled_from(["cut", "split"]))
def test_packing_keeps_each_step_once_and_attention_inside_its_episode(ds, length, pack):
    batch = inspector.pad(ds, preset="packed", length=length, pack=pack, names={"attention": "allowed", "mask": "real"})
    steps, real = batch.steps["observations"], batch["real"]
    kept = [[ep.number, t] for ep in ds for t in range(len(ep))[: length if pack == "cut" else None]]
    assert sorted(steps[real].tolist()) == kept and (steps[~real] == -1).all()
    np.testing.assert_array_equal(
        batch["observations"][real], ds.observations[ds.offsets[steps[real][:, 0]] + steps[real][:, 1]]
    )
    for row, query, key in np.argwhere(batch["allowed"][:, 0]):
        assert key <= query and steps[row, key, 0] == steps[row, query, 0]
    assert (batch["allowed"][:, 0].sum(axis=2) == batch["position_ids"] + 1).all()
    assert np.flatnonzero(batch["position_ids"] == 0).tolist() == batch["cu_seq_lens"][:-1].tolist()


@given(datasets(), st.data())
def test_a_range_of_steps_wraps_and_is_cut_at_episode_starts(ds, data):
    start, size = data.draw(st.integers(0, ds.n_steps - 1)), data.draw(st.integers(1, ds.n_steps))
    batch = inspector.pad(ds, preset="sb3-recurrent", step_range=(start, start + size))
    rows, real = (start + np.arange(size)) % ds.n_steps, batch["mask"] == 1
    np.testing.assert_array_equal(batch["observations"][real], ds.observations[rows])
    assert batch["episode_starts"][real].tolist() == np.isin(rows, ds.offsets).tolist()
    assert all(len(set(row[row >= 0])) == 1 for row in batch.steps["mask"][..., 0])


@pytest.mark.parametrize("preset", PAD_PRESETS)
def test_an_empty_selection_gives_no_rows(preset):
    assert len(inspector.pad(dataset(2).select([]), preset=preset)["observations"]) == 0
