"""Resets, gaps and early ends that only the observations, a clock or the lengths give away."""

import numpy as np
import pytest

import inspector
from inspector.core.errors import InspectorWarning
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
    roll_out,
    rows_of,
    without_rows,
)


def without_flags(data):
    return changed(data, slice(None), terminated=False, truncated=False)


@pytest.mark.parametrize("name", ["puck", "cartpole", "hopper", "pendulum", "mountaincar-continuous"])
def test_resets_in_a_file_without_flags(name):
    data = puck() if name == "puck" else recorded(name)
    ds = dataset(without_flags(data), without=[NEXT])
    found, true = set(flagged_rows(ds, finding(ds, "unmarked-reset"))), set(last_rows(data)[:-1])
    assert found <= true
    assert len(found) >= 0.85 * len(true)


def test_timeout_flags_that_drifted_from_the_resets():
    data = recorded("pendulum")
    length = last_rows(data)[0] + 1
    ds = dataset(without_flags(data) | {TRUNC: np.arange(len(data[ACT])) % (length - 1) == 50}, without=[NEXT])
    split = inspector.repair(ds, "unmarked-reset")
    assert "joins real episodes" in finding(split, "boundary-without-reset").repair
    with pytest.warns(InspectorWarning, match="joins real episodes"):
        assert set(inspector.repair(split, "boundary-without-reset").lengths) == {length}


@pytest.mark.parametrize("kind", ["goal", "relative goal", "angle", "wall"])
def test_jumps_in_one_stream_are_no_resets(kind):
    rng = np.random.default_rng(0)
    pushes = rng.normal(0, 0.01, (3000, 2))
    velocity = np.stack([np.convolve(push, 0.98 ** np.arange(200))[:3000] for push in pushes.T], axis=1)
    position, goals = velocity.cumsum(axis=0) * 0.1, np.repeat(rng.uniform(-9, 9, (30, 2)), 100, axis=0)
    angle = (np.cumsum(0.2 + velocity[:, 0] / 10) + np.pi) % (2 * np.pi) - np.pi
    states = {
        "goal": np.c_[position, velocity, goals],
        "relative goal": np.c_[goals - position, velocity],
        "angle": np.c_[angle, velocity[:, 0]],
        "wall": np.c_[abs(position[:, 0] % 1 - 0.5), np.sign(position[:, 0] % 1 - 0.5) * velocity[:, 0]],
    }[kind]
    assert alarms(dataset({OBS: states, ACT: np.roll(pushes, -1, axis=0), TRUNC: np.arange(3000) % 250 == 249})) == []


def timed(data, times):
    return inspector.Dataset.from_arrays(**data, extras={"timestamp": times})


def clock(data, jitter=0.05):
    steps = np.arange(len(data[ACT]))
    pauses = 70 * np.isin(steps, first_rows(data)).cumsum()
    return 1.7e9 + (steps + pauses + np.random.default_rng(0).normal(0, jitter, len(steps))) / 30


@pytest.mark.parametrize("has_next", [True, False])
def test_lost_frames_show_in_the_clock(has_next):
    data = {key: value for key, value in puck().items() if has_next or key != NEXT}
    rows = first_rows(data)[[2, 8, 8]] + [5, 9, 10]
    ds = timed(without_rows(data, rows), np.delete(clock(data), rows))
    found = finding(ds, "missing-step")
    assert (alarms(ds), flagged_rows(ds, found)) == (["missing-step"], [rows[0] - 1, rows[1] - 2])
    assert ("about 3 steps" in found.message, found.proven) == (True, has_next)


def test_a_clock_that_runs_back():
    data, times = {key: puck()[key] for key in (OBS, ACT, TERM, TRUNC)}, clock(puck())
    times[first_rows(data)[3] + 12 :] -= 0.1
    assert "runs back" in finding(timed(data, times), "missing-step").message


def test_clocks_that_lose_nothing():
    data, late = {key: puck()[key] for key in (OBS, ACT, TERM, TRUNC)}, clock(puck())
    late[first_rows(data)[3] + 12] += 0.9 / 30
    for times in clock(data, 0.1), late:
        assert "missing-step" in inspector.check(timed(data, times)).passed
    irregular = np.random.default_rng(0).exponential(size=len(late)).cumsum()
    assert inspector.check(timed(data, irregular)).skipped["missing-step"] == "The steps are irregular in time."
    paused = clock(data) + (np.arange(len(late)) > 100)  # for a gradient update; the next observations link up
    assert "missing-step" in inspector.check(timed(puck(), paused)).passed


@pytest.mark.parametrize(
    ("lengths", "cut"), [([50] * 8 + [31, 7, 12], [8, 9, 10]), ([50] * 8 + [20] * 3, []), (range(20, 31), [])]
)
def test_timeouts_short_of_the_limit(lengths, cut):
    data = recorded("pendulum")
    rows = np.concatenate([first + np.arange(n) for first, n in zip(first_rows(data), lengths, strict=False)])
    found = finding(dataset(changed(rows_of(data, rows), np.cumsum(lengths) - 1, truncated=True)), "partial-episode")
    assert ([] if found is None else found.places[:, 0].tolist()) == cut


@pytest.mark.parametrize("limit", [0.4, 2])
def test_late_actions_that_the_environment_clips(limit):
    def step(state, action, _):
        speed = 0.95 * state[1] - 0.1 * state[0] + 0.2 * action.clip(-limit, limit)[0] / limit
        return np.array([state[0] + 0.1 * speed, speed]), 0.0, False

    def policy(state, rng):
        return limit * (np.array([6 * np.tanh(state[1]) - 2 * state[0]]) + rng.normal(0, 0.2, 1))

    data = roll_out(lambda rng: rng.normal(size=2), step, policy, 20, 100)
    assert alarms(dataset(data, without=[REW])) == []
    late = changed(data | {ACT: np.roll(data[ACT], 1, 0)}, first_rows(data), actions=0)
    assert f"clipped to ±{limit}" in finding(dataset(late, without=[REW]), "action-shift").message
