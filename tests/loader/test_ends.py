"""Where flat rows are cut, and what their ends mean."""

import numpy as np
import pytest

import inspector
from inspector.core.indices import offsets_of
from tests.loader.helpers import (
    ENDS,
    LENGTHS,
    LIMIT,
    answers,
    assert_holds,
    assumes,
    counters,
    flat,
    records,
    refusal,
    rollouts,
    taken,
    with_done,
    without,
)

EPISODES = rollouts()
ARRAYS = flat(EPISODES)
BARE = without(ARRAYS, "terminated", "truncated")
COUNTERS = counters(EPISODES)
N = sum(LENGTHS)


def test_two_flags_need_no_guess():
    assert inspector.load(ARRAYS).assumptions == ()


def test_lone_done_is_unknown_until_the_limit_is_given():
    ds = inspector.load(with_done(ARRAYS))
    assert_holds(ds, EPISODES, "unknown")
    assert assumes(ds, "`max_episode_steps`")
    ds = inspector.load(with_done(ARRAYS), max_episode_steps=LIMIT)
    assert_holds(ds, EPISODES, ENDS)
    assert ds.assumptions == ()


@pytest.mark.parametrize(
    "spell", [lambda f: f[:, None] * 1.0, lambda f: np.where(f, "True", "false"), lambda f: np.where(f, 1, np.nan)]
)
def test_flags_in_any_spelling(spell):
    assert_holds(inspector.load(ARRAYS | {"terminated": spell(ARRAYS["terminated"])}), EPISODES, ENDS)


def test_a_flag_with_other_values_is_refused():
    refusal(ARRAYS | {"terminated": ARRAYS["terminated"] * 3}, "terminated holds 3")


def test_nothing_marked_is_one_open_episode():
    ds = inspector.load(BARE)
    assert ds.ends.tolist() == ["open"]
    assert assumes(ds, "`max_episode_steps`")


@pytest.mark.parametrize(
    "bounds",
    [
        {"episode_starts": COUNTERS["t"] == 0},
        {"episode_starts": offsets_of(LENGTHS)[:-1]},
        {"episode_ends": offsets_of(LENGTHS)[1:]},
        {"traj_lengths": np.array(LENGTHS)},
        {"episode_id": np.array(["z", "b9", "b10", "a"])[COUNTERS["episode"]]},
        {"t": COUNTERS["t"] + 1},
    ],
    ids=str,
)
def test_boundaries_without_flags_end_unknown(bounds):
    ds = inspector.load(BARE | bounds)
    assert_holds(ds, EPISODES, "unknown")
    assert ds.complete.all()


def test_lengths_that_do_not_add_up_are_refused():
    refusal(BARE | {"lengths": np.array([5, 8])}, "add up to 13, but there are 24")


@pytest.mark.parametrize("bounds", [without(ARRAYS, "next_observations"), {"lengths": np.array(LENGTHS)}])
def test_concatenated_episodes_with_one_more_observation_each(bounds):
    observations = np.concatenate([episode["observations"] for episode in EPISODES])
    assert_holds(inspector.load(without(BARE, "next_observations") | bounds | {"observations": observations}), EPISODES)


def test_one_more_observation_in_all_closes_only_the_last_episode():
    observations = np.concatenate([ARRAYS["observations"], EPISODES[-1]["observations"][-1:]])
    ds = inspector.load(without(ARRAYS, "next_observations") | {"observations": observations})
    assert ds.has_final.tolist() == [False, False, False, True]
    np.testing.assert_array_equal(ds.episode(3).final_observation, observations[-1])


def test_arrays_of_different_lengths_are_named():
    refusal(ARRAYS | {"actions": ARRAYS["actions"][:-2]}, "actions has 22 rows but rewards has 24")


def test_an_extra_of_another_length_is_left_out_in_the_open():
    assert "(23,)" in inspector.load(ARRAYS | {"values": np.ones(N - 1)}).left_out["values"]


def test_steps_along_the_columns():
    ds = inspector.load(ARRAYS | {name: ARRAYS[name].T for name in ("observations", "next_observations", "actions")})
    assert_holds(ds, EPISODES)


def test_shuffled_rows_are_sorted_by_id_and_step():
    rows = np.random.default_rng(0).permutation(N)
    ds = inspector.load(taken(ARRAYS | COUNTERS, rows))
    assert_holds(ds, EPISODES, ENDS)
    assert rows[ds.source_rows[:]].tolist() == list(range(N))


def test_rows_newest_first_are_sorted():
    assert_holds(inspector.load(taken(ARRAYS | COUNTERS, np.arange(N)[::-1])), EPISODES, ENDS)


def test_a_counter_of_the_whole_run_orders_rows_and_makes_no_episode_late():
    ds = inspector.load(taken(ARRAYS | {"step": np.arange(N) + 100}, np.random.default_rng(0).permutation(N)))
    assert_holds(ds, EPISODES, ENDS)
    assert ds.complete.all()
    assert ds.stored.step is None


@pytest.mark.parametrize("evidence", [ARRAYS, BARE | {"t": COUNTERS["t"]}], ids=["flags", "counter"])
def test_ids_used_again_by_an_appended_run_are_new_episodes(evidence):
    assert_holds(inspector.load(evidence | {"episode": COUNTERS["episode"] % 2}), EPISODES)


def test_interleaved_episodes_keep_their_order_of_appearance():
    rows = np.lexsort((COUNTERS["episode"], COUNTERS["t"]))
    assert_holds(inspector.load(taken(ARRAYS | {"episode": 9 - COUNTERS["episode"]}, rows)), EPISODES, ENDS)


def test_env_ids_separate_episode_numbers_that_each_environment_counts_itself():
    env = COUNTERS["episode"] // 2
    rows = np.argsort(np.arange(N) - env * 13, kind="stable")
    ds = inspector.load(taken(ARRAYS | {"env_id": env, "episode": COUNTERS["episode"] % 2}, rows))
    assert_holds(ds, EPISODES, ENDS)


def test_flags_inside_an_id_cut_only_where_another_witness_supports_them():
    source = ARRAYS | {"episode": COUNTERS["episode"] // 2}
    assert_holds(inspector.load(source), EPISODES)
    for ds in (inspector.load(without(source, "next_observations")), inspector.load(source, flags_cut=False)):
        assert ds.lengths.tolist() == [13, 11]
        assert ds.stored.terminated[:].sum() == 2
    assert assumes(inspector.load(without(source, "next_observations")), "cut nothing", "`flags_cut`")


def test_blank_ids_are_refused_unless_they_are_merged_cells():
    refusal(ARRAYS | {"episode": np.where(COUNTERS["t"] != 1, COUNTERS["episode"], np.nan)}, "blank")
    ds = inspector.load(ARRAYS | {"episode": np.where(COUNTERS["t"] == 0, COUNTERS["episode"], np.nan)})
    assert ds.lengths.tolist() == [5, 8, 3, 8]
    assert assumes(ds, "from the row above")


def test_a_gap_in_the_counter_cuts_nothing_and_a_late_one_is_incomplete():
    ds = inspector.load(taken(ARRAYS | {"t": COUNTERS["t"]}, np.delete(np.arange(N), [0, 1, 8])))
    assert ds.lengths.tolist() == [3, 7, 3, 8]
    assert ds.complete.tolist() == [False, True, True, True]


def test_a_counter_that_starts_over_at_the_flags_cuts_between_them_too():
    ds = inspector.load(without(ARRAYS, "truncated") | {"t": COUNTERS["t"]})
    assert_holds(ds, EPISODES, ["terminated", "open"] * 2)
    assert assumes(ds, "starts over")


def test_first_flags_show_a_missing_start():
    ds = inspector.load(taken(BARE | {"is_first": COUNTERS["t"] == 0}, slice(2, None)))
    assert ds.complete.tolist() == [False, True, True, True]


def test_a_flat_mask_is_not_done_where_the_rows_confirm_it_and_otherwise_a_question():
    source = BARE | {"masks": 1.0 - with_done(ARRAYS)["done"]}
    assert_holds(inspector.load(source), EPISODES, "unknown")
    assert inspector.load(source, fields={"mask": "masks"}).n_steps == N - 4
    source = without(source, "next_observations")
    lengths = [inspector.load(source, **one).lengths.tolist() for one in answers(refusal(source, "masks may"))]
    assert lengths == [list(LENGTHS), [N]]


def test_a_mask_beside_done_tells_terminations():
    assert_holds(inspector.load(with_done(ARRAYS) | {"masks": 1.0 - ARRAYS["terminated"]}), EPISODES, ENDS)


def closing_rows(late=(), filler=0.0, flag_row=-1):
    """T + 1 rows an episode, as a table that logs the reset or the final observation too."""
    parts = []
    for episode in EPISODES:
        part = {"observations": episode["observations"]}
        for name in ("actions", "rewards"):
            pad = np.full_like(episode[name][:1], filler)
            part[name] = np.concatenate([pad, episode[name]] if name[:-1] in late else [episode[name], pad])
        for name in ("terminated", "truncated"):
            part[name] = np.zeros(len(part["actions"]), bool)
            part[name][flag_row] = episode[name][-1]
        parts.append(part)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def test_last_row_as_the_final_observation():
    assert_holds(inspector.load(closing_rows(), last_step_is_transition=False), EPISODES, ENDS)
    assert inspector.load(closing_rows()).n_steps == N + 4


@pytest.mark.parametrize("late", [("action",), ("reward",), ("action", "reward")])
def test_fields_stored_late(late):
    assert_holds(inspector.load(closing_rows(late), stored_late=late), EPISODES, ENDS)


def test_the_time_limit_counts_steps_not_closing_rows():
    ds = inspector.load(with_done(closing_rows()), last_step_is_transition=False, max_episode_steps=LIMIT)
    assert_holds(ds, EPISODES, ENDS)


@pytest.mark.parametrize(
    ("late", "flag_row", "option"),
    [
        ((), -1, "`last_step_is_transition`"),
        ((), -2, "`last_step_is_transition`"),
        (("reward",), -1, "`stored_late`"),
        (("action", "reward"), -1, "`stored_late`"),
    ],
)
def test_blank_actions_show_which_rows_are_no_steps(late, flag_row, option):
    ds = inspector.load(closing_rows(late, np.nan, flag_row))
    assert_holds(ds, EPISODES, ENDS)
    assert assumes(ds, option)


def test_one_nan_action_is_a_defect_that_stays():
    actions = ARRAYS["actions"].copy()
    actions[-1] = np.nan
    assert inspector.load(ARRAYS | {"actions": actions}).n_steps == N


def test_blank_next_observation_is_no_final_observation():
    following = np.where(ARRAYS["terminated"][:, None], np.nan, ARRAYS["next_observations"])
    assert inspector.load(ARRAYS | {"next_observations": following}).has_final.tolist() == [False, True, False, True]


def test_a_missing_reward_is_nan_not_zero():
    steps = records(ARRAYS)
    steps[1]["rewards"] = None
    assert np.isnan(inspector.load(steps).rewards[1])
