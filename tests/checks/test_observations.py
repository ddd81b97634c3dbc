import numpy as np
import pytest

import inspector
from tests.checks.helpers import (
    ACT,
    NEXT,
    OBS,
    REW,
    TERM,
    TRUNC,
    alarms,
    changed,
    dataset,
    finding,
    first_rows,
    flagged_rows,
    last_rows,
    puck,
    recorded,
    seen_through,
)


@pytest.mark.parametrize("view", ["vector", "dict"])
@pytest.mark.parametrize("without", [(), (NEXT,)])
def test_blank_rows_are_found_at_their_places(view, without):
    rows = np.sort(np.r_[first_rows(puck())[::5] + 15, first_rows(puck())[5] + 16])
    ds = dataset(changed(puck(), rows, observations=0), view, without)
    assert alarms(ds) == ["blank-observation"]
    assert flagged_rows(ds, finding(ds, "blank-observation")) == rows.tolist()


def test_blanks_after_each_timeout_of_one_stream_do_not_pass_for_resets():
    states = 5 + np.random.default_rng(0).normal(0, 0.02, (1000, 3)).cumsum(axis=0)
    states[50::50] = 0
    ds = dataset({OBS: states, ACT: np.zeros(1000), TRUNC: np.arange(1000) % 50 == 49})
    assert flagged_rows(ds, finding(ds, "blank-observation")) == list(range(50, 1000, 50))


@pytest.mark.parametrize(
    "sensor",
    [
        lambda x: x - x[0],
        lambda x: np.r_[0 * x[:1], x[1:]],
        lambda x: np.r_[x[:-4], 0 * x[-4:]],
        lambda x: x[:, 2:] * (x[:, 2:3] > 0.01),
    ],
    ids=["starts at zero", "reset gives zeros", "padded", "often zero"],
)
def test_zeros_that_belong_there(sensor):
    data = seen_through(puck(), sensor)
    assert "blank-observation" not in alarms(dataset(data, without=[NEXT]))


@pytest.mark.parametrize("view", ["vector", "image"])
@pytest.mark.parametrize("length", [4, 10])
def test_observations_held_for_a_chunk(view, length):
    data = seen_through(puck(), lambda x: x[np.arange(len(x)) // length * length])
    for without in (), (NEXT,):
        ds = dataset(data, view, without)
        assert alarms(ds) == ["frozen-observations"]
        assert f"held for {length} steps" in finding(ds, "frozen-observations").message


def test_one_slow_sensor_and_repeated_actions_hold_nothing():
    slow = seen_through(puck(), lambda x: np.c_[x[np.arange(len(x)) // 5 * 5, :2], x[:, 2:]])
    assert "frozen-observations" not in alarms(dataset(slow))
    repeated = {key: np.repeat(value, 4, axis=0) for key, value in puck().items() if key in (OBS, ACT)}
    assert "frozen-observations" not in alarms(dataset(repeated))


@pytest.mark.parametrize("name", ["pendulum", "cartpole"])
@pytest.mark.parametrize("without", [(NEXT,), (NEXT, REW)])
def test_one_observation_throughout(name, without):
    data = recorded(name)
    assert "frozen-observations" in alarms(dataset(data | {OBS: 0 * data[OBS]}, without=without))


def test_a_bandit_has_one_observation_by_design():
    rng = np.random.default_rng(0)
    arms = np.repeat(rng.integers(0, 3, 200), 5)
    data = {OBS: np.zeros((1000, 4)), ACT: arms, REW: rng.normal(arms, 0.3), TRUNC: np.arange(1000) % 100 == 99}
    assert alarms(dataset(data)) == []


def test_all_episodes_with_the_same_observations():
    data = recorded("pendulum")
    length = last_rows(data)[0] + 1
    ds = dataset(data | {OBS: np.resize(data[OBS][:length], data[OBS].shape)}, without=[NEXT])
    assert "same observations" in finding(ds, "frozen-observations").message


def stacked(data, layout, leak=False, keeps_final=False):
    """Three frames a row. A stack that leaks is never refilled."""
    frames, rows, following = [data[OBS][0]] * 3, [], []
    for row in range(len(data[ACT])):
        if row in first_rows(data):
            frames = [*frames[1:], data[OBS][row]] if leak else [data[OBS][row]] * 3
        rows.append(frames)
        following.append([*frames[1:], data[NEXT][row]])
        if keeps_final or not (data[TERM][row] or data[TRUNC][row]):
            frames = following[-1]
    return data | {OBS: layout(np.array(rows)), NEXT: layout(np.array(following))}


@pytest.mark.parametrize(
    "layout",
    [lambda x: x, lambda x: x.reshape(len(x), -1), lambda x: x.swapaxes(1, 2), lambda x: x[:, ::-1]],
    ids=["first axis", "flat", "last axis", "newest first"],
)
@pytest.mark.parametrize("without", [(), (NEXT,)])
def test_frame_stacks_that_leak_are_never_joined(layout, without):
    assert alarms(dataset(stacked(puck(), layout), without=without)) == []
    for keeps_final in False, True:
        ds = dataset(stacked(puck(), layout, True, keeps_final), without=without)
        assert alarms(ds) == ["stale-first-observation"]
        assert not any(found.repair for found in inspector.check(ds).findings)


def test_stacks_in_the_chunks_of_one_stream_leak_nothing():
    states = np.random.default_rng(0).normal(size=(1003, 2)).cumsum(axis=0)
    stacks = np.stack([states[k : k + 1000] for k in range(3)], axis=1)
    ds = dataset({OBS: stacks, ACT: np.zeros(1000), TRUNC: np.arange(1000) % 50 == 49})
    assert alarms(ds) == []
    assert finding(ds, "boundary-without-reset")
