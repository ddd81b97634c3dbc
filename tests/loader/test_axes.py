"""Parallel environments and padded batches."""

import numpy as np
import pytest

import inspector
from tests.loader.helpers import (
    ENDS,
    LENGTHS,
    answers,
    assert_holds,
    assumes,
    flat,
    records,
    refusal,
    rollouts,
    with_done,
    without,
)

STREAMS = [rollouts((5, 8, 3), 1), rollouts((8, 8), 2), rollouts((4, 4, 8), 3)]
IN_STREAMS = [episode for stream in STREAMS for episode in stream]
STEP_ENV = {name: np.stack([flat(stream)[name] for stream in STREAMS], 1) for name in flat(STREAMS[0])}
EPISODES = rollouts()


def swapped(arrays):
    return {name: array.swapaxes(0, 1) if array.ndim > 1 else array for name, array in arrays.items()}


def padded(side="right"):
    def pad(array, length):
        spare = 10 - length
        return np.pad(array, [(0, spare) if side == "right" else (spare, 0)] + [(0, 0)] * (array.ndim - 1))

    episodes = [episode | {"mask": np.ones(len(episode["actions"]))} for episode in EPISODES]
    return {name: np.stack([pad(e[name], len(e["actions"])) for e in episodes]) for name in episodes[0]}


@pytest.mark.parametrize(("arrays", "axes"), [(STEP_ENV, "step,env"), (swapped(STEP_ENV), "env,step")])
def test_links_show_the_time_axis(arrays, axes):
    ds = inspector.load(arrays)
    assert_holds(ds, IN_STREAMS)
    assert assumes(ds, axes, "`axes`")
    assert inspector.load(arrays, axes=axes).assumptions == ()


def test_without_evidence_both_orders_are_named():
    source = without(STEP_ENV, "next_observations")
    assert {"axes": "step,env"} in answers(refusal(source, "which one is time"))
    assert_holds(inspector.load(source, axes="step,env"), IN_STREAMS, finals=False)


def test_the_number_of_environments_shows_their_axis():
    assert_holds(inspector.load(without(STEP_ENV, "next_observations") | {"num_envs": 3}), IN_STREAMS, finals=False)


def test_a_list_with_one_record_per_vector_step():
    assert_holds(inspector.load(records(STEP_ENV)), IN_STREAMS)
    assert_holds(inspector.load([tuple(step.values()) for step in records(with_done(STEP_ENV))]), IN_STREAMS)


def test_the_row_after_a_reset_is_no_final_observation():
    source = {name: array[:13] for name, array in without(STEP_ENV, "next_observations").items()}
    ds = inspector.load(source | {"observations": STEP_ENV["observations"][:14]})
    assert ds.has_final.tolist() == [end == "open" for end in ds.ends]
    assert ds.has_final.sum() == 2


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("turn", [dict, swapped])
def test_a_mask_marks_the_real_steps(side, turn):
    assert_holds(inspector.load(turn(padded(side))), EPISODES, ENDS)


def test_lengths_and_one_flag_per_episode():
    flags = {name: np.array([episode[name][-1] for episode in EPISODES]) for name in ("terminated", "truncated")}
    ds = inspector.load(without(padded(), "mask") | flags | {"lengths": np.array(LENGTHS), "seed": np.arange(4)})
    assert_holds(ds, EPISODES, ENDS)
    assert ds.episode(2).extras["seed"].tolist() == [2, 2, 2]


def test_lengths_beyond_the_arrays_are_refused():
    refusal(
        without(padded(), "mask") | {"n": np.array([5, 8, 3, 11])},
        "room for 10",
        axes="episode,step",
        fields={"length": "n"},
    )


def test_zeros_after_each_end_flag_are_padding():
    ds = inspector.load(without(padded(), "mask"))
    assert_holds(ds, EPISODES, ENDS)
    assert assumes(ds, "taken as padding", "`padding`")


def test_other_filler_after_each_end_flag_is_padding_too():
    source = without(padded(), "mask")
    source["observations"][source["observations"] == 0] = -1
    assert_holds(inspector.load(source), EPISODES, ENDS)
    assert inspector.load(source, axes="env,step").n_steps == 40


@pytest.mark.parametrize("marks", ["mask", "length"])
def test_episode_records_that_are_padded_to_one_length(marks):
    items = [step | {"length": n} for step, n in zip(records(without(padded(), "mask")), LENGTHS, strict=True)]
    assert_holds(inspector.load(records(padded()) if marks == "mask" else items), EPISODES, ENDS)


def padded_with(filler):
    arrays = without(padded(), "terminated", "truncated")
    real = arrays.pop("mask") == 1
    arrays["observations"] = arrays["observations"][:, :-1]
    for array in arrays.values():
        array[~real] = filler
    return arrays, real


@pytest.mark.parametrize(("name", "on_real"), [("is_pad", False), ("padding_mask", False), ("padding_mask", True)])
def test_a_field_named_for_padding_marks_it_either_way(name, on_real):
    arrays, real = padded_with(-1)
    ds = inspector.load(arrays | {name: real == on_real})
    assert_holds(ds, EPISODES, finals=False)
    assert assumes(ds, name, "real steps" if on_real else "on padding")


def test_nan_padding_shows_the_episodes():
    assert_holds(inspector.load(padded_with(np.nan)[0]), EPISODES, finals=False)


@pytest.mark.parametrize("turn", [dict, swapped])
@pytest.mark.parametrize("edge", [0, -1])
def test_a_common_start_or_goal_shows_the_time_axis(turn, edge):
    cells = np.random.default_rng(0).integers(16, size=(10, 25))
    cells[:, edge] = 0
    assert inspector.load(turn({"obs": np.eye(16)[cells], "actions": cells % 4})).lengths.tolist() == [25] * 10


def test_equal_episodes_in_one_array():
    episodes = rollouts((8, 8, 8))
    stacked = {name: np.stack([episode[name] for episode in episodes]) for name in episodes[0]}
    assert_holds(inspector.load(stacked), episodes, "truncated")


def test_axes_that_the_arrays_lack_are_refused():
    refusal(flat(EPISODES), "`axes` is step,env", axes="step,env")
