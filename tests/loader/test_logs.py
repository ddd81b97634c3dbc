"""Data under its writer's own names, and logs with more in them than steps."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest

import inspector
from tests.loader.helpers import (
    LENGTHS,
    answers,
    assert_holds,
    assumes,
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
UNMARKED = without(ARRAYS, "done")
OFFSETS = np.cumsum([0, *LENGTHS])


@pytest.mark.parametrize("spelling", ["train_{}", "{}_hopper", "CartPole-v1_{}", "episode_{}"])
def test_a_word_that_all_names_share_is_passed_over(spelling, tmp_path):
    arrays = {spelling.format(name): array for name, array in ARRAYS.items()}
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)
    for source in (arrays, tmp_path, records(arrays)):
        ds = inspector.load(source)
        assert_holds(ds, EPISODES, "unknown")
        assert assumes(ds, spelling.format("rewards"), "`fields`")


def test_naming_one_field_chooses_among_sets_of_names():
    arrays = {f"train_{name}": array for name, array in ARRAYS.items()}
    arrays |= {f"test_{name}": array[:5] for name, array in ARRAYS.items()}
    for_train = answers(refusal(arrays, "several sets"))[0]
    assert_holds(inspector.load(arrays, **for_train), EPISODES)


def test_parts_that_share_a_word_stay_parts():
    x, y, _ = ARRAYS["observations"].T
    assert inspector.load({"obs_x": x, "obs_y": y, "action_x": ARRAYS["actions"]}).observations.shape == (24, 2)


@pytest.mark.parametrize("spelling", ["{name}_{n}", "ep{n}_{name}", "episode_{n}_{name}", "{name}/{n}"])
@pytest.mark.parametrize("lengths", [LENGTHS, (8, 8, 8)])
def test_numbered_demonstrations_are_episodes(spelling, lengths, tmp_path):
    episodes = rollouts(lengths)
    names = ("observations", "actions")
    np.savez(tmp_path / "d.npz", **{spelling.format(name=k, n=n): e[k] for n, e in enumerate(episodes) for k in names})
    ds = inspector.load(tmp_path / "d.npz")
    assert ds.lengths.tolist() == list(lengths)
    np.testing.assert_array_equal(ds.observations[:], flat(episodes)["observations"])


def test_numbered_agents_with_one_reward_are_no_episodes():
    arrays = {f"{name}_{n}": ARRAYS[name] for name in ("observations", "actions") for n in range(2)}
    assert inspector.load(arrays | {"reward": ARRAYS["rewards"]}).n_steps == 24


def test_a_list_of_episodes_for_each_unnamed_field():
    source = tuple([episode[name] for episode in EPISODES] for name in ("observations", "actions", "rewards"))
    assert_holds(inspector.load(source), EPISODES)


MARKS = {
    "episode_offsets": OFFSETS,
    "episode_boundaries": OFFSETS[1:],
    "episode_start_indices": OFFSETS[:-1],
    "terminal_flags": ARRAYS["done"],
    "done_0": ARRAYS["done"],
    "done_mask": ARRAYS["done"],
    "done_masks": 1.0 - ARRAYS["done"],
    "discount": 1.0 - ARRAYS["done"],
}


@pytest.mark.parametrize("name", MARKS)
def test_other_marks_of_episodes(name):
    assert_holds(inspector.load(UNMARKED | {name: MARKS[name]}), EPISODES)


def test_a_discount_that_is_no_flag_is_an_extra():
    ds = inspector.load(UNMARKED | {"discount": 0.99 ** np.arange(24) * ~ARRAYS["done"]})
    assert (ds.n_episodes, list(ds.extras)) == (1, ["discount"])


@pytest.mark.parametrize("rows", [[0], [24], [5, 13, 16, 24]])
def test_lines_of_settings_or_totals_are_no_steps(rows, tmp_path):
    lines = records({name: array.tolist() for name, array in ARRAYS.items()})
    for row in reversed(rows):
        lines.insert(row, {"env": "CartPole", "return": 3})
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    ds = inspector.load(tmp_path / "log.jsonl")
    assert_holds(ds, EPISODES)
    assert ds.actions.dtype == np.int64
    assert assumes(ds, f"no observation, action or reward: {len(rows)} row")


def test_one_blank_row_after_the_last_end_joins_no_episodes():
    arrays = {name: np.concatenate([array, np.full_like(array[:1], np.nan, float)]) for name, array in ARRAYS.items()}
    assert inspector.load(arrays).lengths.tolist() == [*LENGTHS, 1]


def test_a_sheet_for_each_field(tmp_path):
    with pd.ExcelWriter(tmp_path / "run.xlsx", engine="xlsxwriter") as writer:
        for name, array in ARRAYS.items():
            pd.DataFrame(array).to_excel(writer, sheet_name=name, index=False)
    refusal(tmp_path / "run.xlsx", "differ in length.*`header_row`")
    assert_holds(inspector.load(tmp_path / "run.xlsx", header_row=1), EPISODES)


@pytest.mark.parametrize("name", ["obs_dim_{}", "feature_{}"])
def test_other_names_of_dimensions(name):
    columns = {name.format(n): column for n, column in enumerate(ARRAYS["observations"].T)}
    assert_holds(inspector.load(without(ARRAYS, "observations", "next_observations") | columns), EPISODES, finals=False)


def test_a_frame_number_is_no_observation():
    refusal({"frame": np.arange(24), "x": ARRAYS["rewards"], "action": ARRAYS["actions"]}, "Name the observation")


def test_rewards_and_flags_that_are_indexed_a_step_on():
    names = {"obs_t": "observations", "a_t": "actions", "r_tp1": "rewards", "obs_tp1": "next_observations"}
    assert_holds(inspector.load({new: ARRAYS[old] for new, old in (names | {"done_tp1": "done"}).items()}), EPISODES)


def test_a_global_counter_restores_shuffled_rows():
    order = np.random.default_rng(0).permutation(24)
    assert_holds(inspector.load(taken(ARRAYS, order) | {"global_step": order}), EPISODES)


def test_batches_that_go_on_from_one_another_are_one_stream():
    batches = [taken(ARRAYS, slice(start, start + 7)) for start in range(0, 24, 7)]
    assert_holds(inspector.load(batches), EPISODES)
    assert inspector.load(batches[::2]).lengths.tolist() == [5, 2, 2, 5]


def test_episodes_that_are_paired_with_their_return():
    assert_holds(inspector.load([(tuples([episode]), episode["rewards"].sum()) for episode in EPISODES]), EPISODES)


def test_a_group_for_each_step(tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        for number, episode in enumerate(EPISODES):
            for t, step in enumerate(records(flat([episode]))):
                file.create_group(f"episode_{number}/step_{t}").update(step)
    assert_holds(inspector.load(tmp_path / "run.h5"), EPISODES)


WRAPPED = {name: np.roll(array, 3, axis=0) for name, array in ARRAYS.items()}


@pytest.mark.parametrize(
    "source",
    [
        {"storage": WRAPPED, "ptr": 3},
        {"data": WRAPPED, "meta": {"ptr": 3}},
        WRAPPED | {"metadata": {"write_idx": "3"}},
        WRAPPED | {"steps_so_far": 51, "batch_size": 2},
        (tuples(EPISODES)[-3:] + tuples(EPISODES)[:-3], 3),
    ],
)
def test_a_write_pointer_is_found_by_its_place_or_its_value(source):
    ds = inspector.load(source)
    assert_holds(ds, EPISODES)
    assert assumes(ds, "begins at row 3", "`write_position`")


def test_a_write_pointer_in_a_file_of_its_own(tmp_path):
    for name, array in WRAPPED.items():
        np.save(tmp_path / f"{name}.npy", array)
    (tmp_path / "meta.json").write_text('{"ptr": 3}')
    assert_holds(inspector.load(tmp_path), EPISODES)


def test_a_vague_number_in_the_settings_is_no_pointer():
    assert_holds(inspector.load({"data": ARRAYS, "config": {"size": 4, "position": 2}}), EPISODES)


def test_a_packed_ring_in_an_object():
    episodes = [episode | {"actions": episode["actions"] // 3} for episode in rollouts((30, 20, 25), discrete=True)]
    arrays = with_done(flat(episodes))
    rows = np.column_stack([arrays[k] for k in ("observations", "actions", "rewards", "next_observations", "done")])
    assert_holds(inspector.load({"memory": np.r_[rows, 0 * rows], "memory_counter": len(rows)}), episodes)


def test_a_summary_beside_the_data_is_no_second_dataset(tmp_path):
    np.savez(tmp_path / "run.npz", **ARRAYS)
    summary = [{"length": n, "observation_sum": 0.5, "action_sum": 2} for n in LENGTHS]
    (tmp_path / "summary.json").write_text(json.dumps({"episodes": summary}))
    assert_holds(inspector.load(tmp_path), EPISODES)


def test_observations_alone_load_without_actions():
    ds = inspector.load({"state": ARRAYS["observations"]})
    assert (ds.n_steps, ds.actions, ds.rewards) == (24, None, None)
    assert assumes(ds, "no actions")
