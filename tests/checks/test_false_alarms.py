"""Healthy data that looks like a defect."""

import numpy as np
import pytest

import inspector
from tests.checks.helpers import (
    ACT,
    DATA,
    NEXT,
    OBS,
    REW,
    TERM,
    TRUNC,
    VIEWS,
    alarms,
    changed,
    counted,
    dataset,
    finding,
    first_rows,
    grid_step,
    last_rows,
    puck,
    recorded,
    roll_out,
    rows_of,
    seen_through,
)

RECORDED = sorted(path.stem for folder in ("rollouts", "healthy") for path in (DATA / folder).glob("*.npz"))


def anywhere(size):
    return lambda rng: rng.uniform(-1, 1, size)


def at_random(size):
    return lambda _, rng: rng.uniform(-1, 1, size)


def grid_expert(state, _):
    return int(state[0] < 4)


def grid_pictures(data):
    return data | {
        key: np.kron(np.eye(25)[data[key] @ [5, 1]].reshape(-1, 5, 5), np.ones((3, 3))).astype(np.uint8)
        for key in (OBS, NEXT)
    }


def bang_bang():
    def step(state, action, rng):
        return np.array([0.4 * action - 0.2, 0.7 * state[0] - 0.5 * state[1]]) + rng.normal(0, 0.01, 2), 1.0, False

    return roll_out(anywhere(2), step, lambda state, _: int(state[0] < 0), 10, 100)


def fixed_start_expert():
    return roll_out(
        lambda _: np.array([0.3, 0.7]), lambda s, a, _: (s + 0.1 * a, -s @ s, False), lambda s, _: -s, 6, 40
    )


def fixed_start_explorer():
    def policy(state, rng):
        return int(rng.integers(3)) if rng.random() < 0.03 else int(state[0] > 0.5)

    return roll_out(
        lambda _: np.array([0.3, 0.7]), lambda s, a, _: (np.sin(s * 1.1 + 0.1 * a), 1.0, False), policy, 30, 40
    )


def replayed_window():
    prices = np.random.default_rng(1).normal(size=(51, 3))
    data = roll_out(
        lambda _: 0, lambda t, a, _: (t + 1, a * prices[t + 1, 0], False), lambda _, rng: rng.integers(2), 20, 50
    )
    noise = np.random.default_rng(2).normal(0, 0.01, (20, 51, 3)) + prices
    return data | {OBS: noise[:, :-1].reshape(-1, 3), NEXT: noise[:, 1:].reshape(-1, 3)}


def homing_robot():
    def step(state, action, _):
        return (np.zeros(2), 1.0, True) if state @ state > 1 else (state + 0.1 * action + 0.05, 0.0, False)

    return roll_out(lambda _: np.zeros(2), step, at_random(2), 30, 16)


def bouncing_ball():
    def step(state, action, _):
        height, speed = state[0] + 0.05 * state[1], state[1] - 0.4 + 0.05 * action[0]
        return np.array([abs(height), speed if height > 0 else -0.9 * speed, 3e4 * (height < -0.2)]), height, False

    return roll_out(lambda rng: np.array([rng.uniform(0, 3), rng.normal(0, 3), 0]), step, at_random(1), 20, 100)


def respawning_food():
    def step(state, action, rng):
        place, eaten = np.clip(state[:2] + 0.2 * action, -1, 1), abs(state[:2] - state[2:]).max() < 0.2
        return np.r_[place, rng.uniform(-1, 1, 2) if eaten else state[2:]], float(eaten), rng.random() < 0.01

    return roll_out(anywhere(4), step, lambda s, rng: np.clip(s[2:] - s[:2] + rng.normal(0, 0.5, 2), -1, 1), 30, 10_000)


def action_in_observation():
    def step(state, action, _):
        return np.r_[0.9 * state[0] + 0.1 * state[1], action], -(state[1] ** 2), False

    return roll_out(anywhere(2), step, lambda s, rng: 0.8 * s[1:] + rng.normal(0, 0.3, 1), 20, 50)


def reaching(reward, policy):
    def step(state, action, rng):
        after = np.r_[state[:2] + 0.1 * action + rng.normal(0, 0.1, 2), state[2:]]
        return after, reward(after[2:] - after[:2]), False

    return roll_out(anywhere(4), step, lambda state, _: policy(state[2:] - state[:2]), 20, 60)


def chasing_noise():
    def step(state, _, rng):
        return state + rng.normal(size=2), 1.0, False

    data = roll_out(anywhere(2), step, at_random(1), 20, 60)
    return data | {ACT: data[OBS][:, :1] + np.random.default_rng(3).normal(0, 1, (1200, 1))}


def script_with_memory():
    """The walk depends on the start and a hidden clock, so it looks random where only the place is known."""

    def step(state, action, _):
        return np.array([(state[0] + action) % 7, state[1] + 1]), 1.0, False

    def policy(state, _):
        return [1, 1, 2, 3, 1, 4][state[1] % 6]

    data = roll_out(lambda rng: np.array([rng.integers(7), 0]), step, policy, 20, 60)
    return seen_through(data, lambda states: states[:, 0])


MADE = {
    make.__name__: make
    for make in (bang_bang, fixed_start_expert, fixed_start_explorer, replayed_window, homing_robot, bouncing_ball,
                 respawning_food, action_in_observation, chasing_noise, script_with_memory)
} | {
    "proportional_control": lambda: reaching(lambda error: -error @ error, lambda error: error),
    "switching_control": lambda: reaching(lambda error: float(error[0] > 0), np.sign),
    "grid_expert": lambda: roll_out(lambda rng: rng.integers(0, 4, 2), grid_step, grid_expert, 80, 30),
    "grid_expert_pixels": lambda: grid_pictures(MADE["grid_expert"]()),
    "grid_walk": lambda: roll_out(lambda _: np.zeros(2, int), grid_step, lambda _, rng: rng.integers(4), 80, 30),
    "grid_walk_pixels": lambda: grid_pictures(MADE["grid_walk"]()),
}  # fmt: skip


@pytest.mark.parametrize("name", [*RECORDED, *MADE])
def test_healthy_data_raises_no_alarm(name):
    data = MADE[name]() if name in MADE else recorded(name)
    for n_episodes in (3, 10, len(last_rows(data))):
        part = rows_of(data, slice(last_rows(data)[:n_episodes][-1] + 1))
        assert (alarms(dataset(part)), alarms(dataset(part, without=[NEXT]))) == ([], []), n_episodes


def lagged(states, lag):
    return states[np.maximum(np.arange(len(states)) - lag, 0)]


SENSORS = {
    "delayed": lambda states: lagged(states, 1),
    "frame stack": lambda states: np.hstack([lagged(states, lag) for lag in (2, 1, 0)]),
    "zero-filled stack": lambda states: np.hstack(
        [lagged(states, lag) * (np.arange(len(states)) >= lag)[:, None] for lag in (2, 1, 0)]
    ),
    "no velocities": lambda states: states[:, : states.shape[1] // 2],
    "float16": lambda states: states.astype(np.float16),
}


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("name", ["hopper-held-actions", "lander-held-actions", "cartpole", "pendulum"])
def test_no_sensor_raises_an_alarm(name, sensor):
    data = seen_through(recorded(name), SENSORS[sensor])
    assert (alarms(dataset(data)), alarms(dataset(data, without=[NEXT]))) == ([], [])


@pytest.mark.parametrize("name", ["hopper-held-actions", "lander-held-actions", "cartpole", "pendulum"])
def test_blank_frames_set_off_no_other_check(name):
    data = seen_through(recorded(name), lambda states: states * (np.arange(len(states)) % 50 != 5)[:, None])
    assert alarms(dataset(data)) == alarms(dataset(data, without=[NEXT])) == ["blank-observation"]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("without", [(), (NEXT,), (REW,), (NEXT, REW)])
def test_dicts_and_images_raise_no_alarm(view, without):
    assert alarms(dataset(puck(), view, without)) == []


@pytest.mark.parametrize("name", ["goal-resampled", "pendulum-wrapped-angle", "mountaincar-continuous"])
def test_jumps_are_no_resets_where_no_time_limit_rules_them_out(name):
    ds = inspector.Dataset.from_episodes(
        {OBS: episode.observations, ACT: episode.actions} for episode in dataset(recorded(name))
    )
    assert "unmarked-reset" in inspector.check(ds).passed


def test_next_observations_may_be_stored_more_precisely():
    data = puck()
    assert alarms(dataset(data | {OBS: data[OBS].astype(np.float32)})) == []


def test_blackjack_without_flags_is_not_out_of_order():
    assert "row-order" not in alarms(dataset(recorded("blackjack"), without=[TERM, TRUNC]))


def test_a_one_step_episode_that_recurs_is_no_repeated_step():
    data = recorded("blackjack")
    row = first_rows(data)[np.argmax((first_rows(data) == last_rows(data)) & (data[ACT][first_rows(data)] == 1))]
    again = rows_of(data, np.r_[np.arange(len(data[ACT])), row, row])
    assert "repeated-step" not in alarms(dataset(again, without=[TERM, TRUNC]))


@pytest.mark.parametrize("cycle", [1, 2, 5])
def test_a_stuck_policy_may_draw_the_same_start_twice(cycle):
    starts = iter([*range(12), 0])

    def step(state, *_):
        return state // 10 * 10 + (state + 1) % 10 % cycle, -1.0, False

    data = roll_out(lambda _: 10 * next(starts), step, lambda state, _: (state + state // 10) % 6, 13, 200)
    assert "repeat itself" in inspector.check(dataset(data)).skipped["duplicate-episode"]


def test_a_nan_breaks_no_link():
    assert alarms(dataset(changed(puck(), (40, 1), observations=np.nan))) == ["non-finite"]


@pytest.mark.parametrize("without", [(), (NEXT,)])
def test_a_frame_skip_is_no_gap(without):
    data = counted(puck())
    assert "missing-step" in inspector.check(dataset(data | {"step": 4 * data["step"]}, without=without)).passed


def test_a_clock_is_no_counter():
    data = puck()
    clock = np.cumsum(np.random.default_rng(0).integers(15, 40, len(data[ACT])))
    assert "irregular" in inspector.check(dataset(data | {"step": clock}, without=[NEXT])).skipped["missing-step"]


def test_counters_may_start_at_one():
    data = counted(puck())
    assert finding(dataset(data | {"step": data["step"] + 1}), "partial-episode") is None


@pytest.mark.parametrize("without", [(), (NEXT,)])
def test_a_stream_cut_into_chunks_is_only_info(without):
    data = rows_of(recorded("cartpole-expert"), slice(200))
    ds = dataset(changed(data, slice(19, None, 20), truncated=True), without=without)
    assert alarms(ds) == []
    assert inspector.repair(ds, "boundary-without-reset").lengths.tolist() == [200]


def test_a_pile_at_the_greatest_length_may_be_a_goal_or_a_horizon():
    data = recorded("pendulum")
    ended = data | {TERM: data[TRUNC], TRUNC: data[TERM]}
    assert alarms(dataset(ended)) == ["timeout-as-terminal"]
    clock = np.arange(len(data[ACT])) % 100
    for variant in (
        changed(ended, last_rows(data), rewards=10),
        changed(ended, last_rows(data), next_observations=0.5),
        ended | {OBS: np.c_[data[OBS], 1 - clock / 100], NEXT: np.c_[data[NEXT], 1 - (clock + 1) / 100]},
    ):
        assert alarms(dataset(variant)) == []
    assert alarms(dataset(ended, max_episode_steps=500)) == []


def test_a_sparse_reward_that_comes_late_cannot_be_judged():
    data = puck()
    rewards = np.zeros_like(data[REW])
    rewards[first_rows(data) + 10] = 1
    assert "sparse" in inspector.check(dataset(data | {REW: rewards})).skipped["reward-shift"]


def test_a_reward_of_the_state_alone_fits_either_row():
    data = puck()
    assert alarms(dataset(data | {REW: data[OBS][:, 2]})) == alarms(dataset(data | {REW: data[NEXT][:, 2]})) == []


def test_a_deterministic_expert_is_not_passed_for_action_shift():
    assert "function of the state" in inspector.check(dataset(recorded("lake-expert"))).skipped["action-shift"]
