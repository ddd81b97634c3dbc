"""Layouts as people write them, where a careless reading gives plausible wrong numbers."""

import pickle

import numpy as np
import pytest

import inspector
from tests.loader.helpers import (
    assert_holds,
    assumes,
    counters,
    flat,
    records,
    refusal,
    rollouts,
    taken,
    tuples,
    with_done,
    without,
)

EPISODES = rollouts(discrete=True)
ARRAYS = with_done(flat(EPISODES))
REST = without(ARRAYS, "observations", "next_observations")


def smooth(lengths, seed):
    """Observations that drift within an episode, and jump at a reset."""
    episodes = rollouts(lengths, seed, discrete=True)
    return [e | {"observations": e["observations"][0] + e["observations"].cumsum(axis=0) / 30} for e in episodes]


ENVS = [smooth((12, 20, 8), 1), smooth((25, 15), 2), smooth((9, 11, 20), 3)]
IN_ENVS = [episode for episodes in ENVS for episode in episodes]
GRID = {name: np.stack([with_done(flat(episodes))[name] for episodes in ENVS], axis=1) for name in ARRAYS}
PPO = without(GRID, "next_observations") | {"logprobs": -GRID["rewards"], "values": 2 * GRID["rewards"]}


@pytest.mark.parametrize(
    ("now", "following"),
    [
        ("prev_state", "state"),
        ("old_state", "state"),
        ("last_obs", "current_obs"),
        ("Previous State", "New State"),
        ("state_before", "state_after"),
        ("State (t)", "State (t+1)"),
        ("from_state", "to_state"),
        ("board", "next_board"),
    ],
)
def test_names_that_differ_by_a_mark_of_time_are_the_observation_and_the_next(now, following):
    ds = inspector.load({following: ARRAYS["next_observations"], now: ARRAYS["observations"], **REST})
    assert_holds(ds, EPISODES)
    assert assumes(ds, now, following, "`fields`")


@pytest.mark.parametrize(("now", "following"), [("s_{}", "s'_{}"), ("prev_obs_{}", "obs_{}"), ("x{}", "x{}_next")])
def test_such_pairs_may_be_split_into_columns(now, following):
    pairs = ((now, ARRAYS["observations"]), (following, ARRAYS["next_observations"]))
    columns = {name.format(at): array[:, at] for name, array in pairs for at in range(3)}
    assert_holds(inspector.load(columns | REST), EPISODES)


def test_a_previous_observation_that_begins_with_filler_is_an_extra():
    before = np.concatenate([np.zeros((1, 3), "f4"), ARRAYS["observations"][:-1]])
    ds = inspector.load({"prev_obs": before, "obs": ARRAYS["observations"], **REST})
    assert_holds(ds, EPISODES, finals=False)
    assert assumes(ds, "prev_obs is kept as an extra")


def test_a_game_id_marks_episodes_only_where_nothing_else_does():
    ids = counters(EPISODES)["episode"]
    ds = inspector.load(without(ARRAYS, "done") | {"game_id": ids})
    assert_holds(ds, EPISODES)
    assert assumes(ds, "game_id", "`fields`")
    assert_holds(inspector.load(ARRAYS | {"game_id": ids // 2}), EPISODES)


@pytest.mark.parametrize("name", ["agent_id", "env", "worker_id"])
def test_rows_of_agents_that_share_steps_are_pulled_apart(name):
    episodes = rollouts((4, 4))
    ids = counters(episodes)
    table = with_done(flat(episodes)) | {name: ids["episode"], "episode": 0 * ids["episode"], "t": ids["t"]}
    assert_holds(inspector.load(taken(table, np.argsort(ids["t"], kind="stable"))), episodes)


def test_the_total_beside_an_episodes_rewards_is_no_rival():
    assert_holds(inspector.load([e | {"reward": e["rewards"].sum()} for e in EPISODES]), EPISODES)


@pytest.mark.parametrize("axes", ["step,env", "env,step"])
def test_time_is_the_axis_along_which_observations_change_gradually(axes):
    arrays = without(GRID, "next_observations")
    ds = inspector.load({name: a if axes == "step,env" else a.swapaxes(0, 1) for name, a in arrays.items()})
    assert_holds(ds, IN_ENVS, finals=False)
    assert assumes(ds, axes, "gradually", "`axes`")


def test_overlapping_windows_show_no_time_axis():
    arrays = without(flat(smooth((60,), 0)), "next_observations", "terminated", "truncated")
    refusal(taken(arrays, np.arange(50)[:, None] + np.arange(4)), "which one is time")


def test_dones_that_mark_an_episodes_first_row_are_read_so():
    starts = np.concatenate([np.zeros((1, 3)), GRID["done"][:-1]])
    ds = inspector.load(PPO | {"done": starts, "next_obs": GRID["next_observations"][-1]})
    assert_holds(ds, IN_ENVS, finals=False)
    assert ds.ends.tolist()[:3] == ["unknown", "unknown", "open"]
    assert assumes(ds, "first step", "`fields`")
    assert inspector.load(PPO | {"done": starts}, fields={"done": "done"}).lengths[0] == 13


def test_dones_of_a_rollout_that_mark_the_last_row_stay():
    assert_holds(inspector.load(PPO), IN_ENVS, finals=False)


@pytest.mark.parametrize("name", ["dones", "masks"])
def test_flags_with_a_row_for_each_observation_tell_of_the_step_before(name):
    ended = np.concatenate([np.zeros((1, 3)), GRID["done"]])
    observations = np.concatenate([GRID["observations"], GRID["next_observations"][-1:]])
    arrays = without(PPO, "done") | {"observations": observations, name: ended if name == "dones" else 1 - ended}
    assert_holds(inspector.load(arrays), IN_ENVS, "unknown", finals=False)


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_unnamed_flags_the_one_at_a_fixed_length_is_the_time_limit(order):
    episodes = rollouts((5, 8, 3, 8, 8, 6))
    arrays = flat(episodes)
    flags = zip(*[arrays["terminated"], arrays["truncated"]][::order], strict=True)
    ds = inspector.load([(*step, *pair) for step, pair in zip(tuples(episodes, "sarn"), flags, strict=True)])
    assert_holds(ds, episodes, ["truncated" if e["truncated"][-1] else "terminated" for e in episodes])


@pytest.mark.parametrize("action", [lambda a: a, lambda a: a.astype(float), lambda a: a / 7 - 0.2])
def test_whole_rewards_are_told_from_actions_by_their_values(action):
    episodes = [e | {"actions": action(e["actions"]), "rewards": np.where(e["terminated"], 10, -1)} for e in EPISODES]
    assert_holds(inspector.load(tuples(episodes)), episodes)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_a_last_field_that_never_changes_is_a_flag_that_marks_no_end(value):
    episodes = rollouts((20,), discrete=True)
    assert_holds(inspector.load([(*step, value) for step in tuples(episodes, "sarn")]), episodes, "open")


def test_without_next_observations_the_vector_is_the_observation():
    assert_holds(inspector.load([tuples([e], "asr") for e in EPISODES]), EPISODES, finals=False)


def test_what_step_returned_may_be_stored_whole():
    assert_holds(inspector.load([(s, a, (n, r, d, {})) for s, a, r, n, d in tuples(EPISODES)]), EPISODES)


def test_what_reset_returned_may_be_stored_whole():
    steps = tuples(EPISODES)
    steps[0] = ((steps[0][0], {}), *steps[0][1:])
    assert_holds(inspector.load(steps), EPISODES)


def test_packed_transitions_are_found_by_the_block_that_repeats(tmp_path):
    names = ("observations", "actions", "rewards", "next_observations", "done")
    packed = np.column_stack([ARRAYS[name] for name in names])
    np.savetxt(tmp_path / "memory.csv", packed, delimiter=",")
    for source in (packed, tmp_path / "memory.csv"):
        ds = inspector.load(source)
        assert_holds(ds, EPISODES)
        assert assumes(ds, "[0:3] is the observation", "`fields`")


def test_episode_arrays_of_one_shape_are_not_taken_for_fields():
    refusal(list(np.random.default_rng(0).normal(size=(5, 20, 6))), "slices of its last axis")


@pytest.mark.parametrize(("name", "filler"), [("n_samples", 0), ("ptr", np.nan)])
def test_blank_rows_after_a_saved_count_are_unwritten(name, filler):
    padded = {key: np.concatenate([a, np.full((9, *a.shape[1:]), filler)]) for key, a in ARRAYS.items()}
    assert_holds(inspector.load(padded | {name: len(ARRAYS["done"])}), EPISODES)


def test_blank_rows_at_the_end_of_a_file_are_unwritten(tmp_path):
    path = tmp_path / "buffer.npz"
    np.savez(path, **{key: np.concatenate([a, np.zeros_like(a)]) for key, a in ARRAYS.items()})
    assert_holds(inspector.load(path), EPISODES)
    assert_holds(inspector.load(path, write_position=24), EPISODES)


def padded(filler, left=False):
    def pad(rows):
        blank = np.full((30 - len(rows), *rows.shape[1:]), filler)
        return np.concatenate([blank, rows] if left else [rows, blank])

    return {key: np.stack([pad(flat([e])[key]) for e in IN_ENVS]) for key in ("observations", "actions", "rewards")}


@pytest.mark.parametrize(("filler", "left"), [(0.0, False), (np.nan, False), (0.0, True)])
def test_blank_cells_at_the_edge_of_episodes_are_padding(filler, left):
    ds = inspector.load(padded(filler, left), axes="episode,step")
    assert_holds(ds, IN_ENVS, finals=False)
    assert assumes(ds, "taken as padding", "`padding`")
    assert inspector.load(padded(filler, left), axes="episode,step", fields={"mask": None}).n_steps == 30 * 8


def test_a_mask_that_is_set_on_the_blank_cells_marks_padding():
    arrays = padded(0.0)
    assert_holds(inspector.load(arrays | {"mask": arrays["rewards"] == 0}), IN_ENVS, finals=False)


def test_a_sparse_reward_is_not_linked_to_the_action_by_chance():
    episodes = [[(t % 7, 0 if t else 1, float(t == n - 1)) for t in range(n)] for n in (9, 12, 10)]
    assert inspector.load(episodes).metadata.fields == {"observation": ("0",), "action": ("1",), "reward": ("2",)}


def test_steps_may_be_numbered_keys_or_files(tmp_path):
    def numbered(episodes):
        return {f"step_{t}": record for t, record in enumerate(records(with_done(flat(episodes))))}

    assert_holds(inspector.load({f"episode_{n}": numbered([e]) for n, e in enumerate(EPISODES)}), EPISODES)
    for name, record in numbered(EPISODES).items():
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(record))
    assert_holds(inspector.load(tmp_path), EPISODES)


def test_an_unreadable_stray_file_beside_a_series_is_left_out_with_a_note(tmp_path):
    for number, episode in enumerate(EPISODES):
        np.savez(tmp_path / f"episode_{number}.npz", **episode)
    (tmp_path / "results.npz").touch()
    ds = inspector.load(tmp_path)
    assert_holds(ds, EPISODES)
    assert assumes(ds, "Left out", "results.npz")
