import pickle
from itertools import product

import numpy as np
import pytest

import inspector
from inspector.analysis.fingerprints import episode_hashes
from tests.checks.defects import DEFECTS
from tests.checks.helpers import (
    ACT,
    NEXT,
    OBS,
    REW,
    TERM,
    TRUNC,
    VIEWS,
    alarms,
    changed,
    dataset,
    finding,
    first_rows,
    flagged_rows,
    last_rows,
    puck,
    recorded,
    rows_of,
    through_text,
    without_rows,
)

NEED_NEXT = ("reset-in-next-observation", "boundary-without-reset")
TOO_COARSE = [("repeated-step", (NEXT,)), *product(("action-shift", "reward-shift"), ((), (NEXT,)))]  # in pictures
CASES = [
    pytest.param(name, view, without, id=f"{name}-{view}{'-no-next' if without else ''}")
    for name in DEFECTS
    for view in VIEWS
    for without in ((), (NEXT,))
    if not (without and name in NEED_NEXT) and not (view == "image" and (name, without) in TOO_COARSE)
]


@pytest.mark.parametrize(("name", "view", "without"), CASES)
def test_a_defect_is_the_only_alarm_and_its_repair_restores_the_episodes(name, view, without):
    damaged, rows, original = DEFECTS[name](puck())
    ds = dataset(damaged, view, without)
    (found,) = [found for found in inspector.check(ds).findings if found.severity != "info"]
    assert found.id == name
    assert rows is None or flagged_rows(ds, found) == list(rows)

    fixed = pickle.loads(pickle.dumps(inspector.repair(ds, name)))
    assert alarms(fixed) == []
    if original is not None:
        expected = dataset(original, view)
        assert episode_hashes(fixed).tolist() == episode_hashes(expected).tolist()
        assert name == "unmarked-reset" or list(fixed.ends) == list(expected.ends)


@pytest.mark.parametrize("name", ["autoreset-step", "reset-in-next-observation", "repeated-step", "row-order"])
def test_defects_are_proven_among_discrete_states(name):
    data = recorded("frozenlake")
    if name == "repeated-step":
        row = np.flatnonzero((data[OBS] != data[NEXT]) & ~data[TERM] & ~data[TRUNC])[5]
        damaged = rows_of(data, np.sort(np.r_[np.arange(len(data[ACT])), row]))
    else:
        damaged = DEFECTS[name](data)[0]
    assert alarms(dataset(damaged)) == [name]
    assert finding(dataset(damaged), name).proven


@pytest.mark.parametrize(("name", "without"), TOO_COARSE)
def test_what_pictures_cannot_show_is_not_passed(name, without):
    assert name in inspector.check(dataset(DEFECTS[name](puck())[0], "image", without)).skipped


def test_defects_are_found_in_text_without_rewards():
    data = recorded("frozenlake")
    rooms = np.array([f"You are in room {number}." for number in range(16)], object)
    data |= {OBS: rooms[data[OBS]], NEXT: rooms[data[NEXT]], ACT: np.array(list("wsen"), object)[data[ACT]]}
    assert alarms(dataset(data, without=[REW])) == []
    damaged, rows, _ = DEFECTS["unmarked-reset"](data)
    ds = dataset(damaged, without=[REW])
    assert flagged_rows(ds, finding(ds, "unmarked-reset")) == list(rows)


def test_unrelated_defects_each_get_their_finding():
    data = puck()
    for name in ("duplicate-episode", "unmarked-reset", "repeated-step", "non-finite"):
        data = DEFECTS[name](data)[0]
    assert sorted(alarms(dataset(data))) == ["duplicate-episode", "non-finite", "repeated-step", "unmarked-reset"]


def test_a_split_keeps_the_final_observation_and_the_origin():
    data = puck()
    fixed = inspector.repair(dataset(DEFECTS["unmarked-reset"](data)[0]), "unmarked-reset")
    assert fixed.episode(2).end == "unknown"
    np.testing.assert_array_equal(fixed.episode(2).final_observation, data[NEXT][last_rows(data)[2]])
    assert fixed.origins[3][1:] == (2, first_rows(data)[3])


def test_the_part_after_a_gap_lacks_its_start():
    fixed = inspector.repair(dataset(DEFECTS["missing-step"](puck())[0]), "missing-step")
    assert (fixed.lengths[1], fixed.ends[1], fixed.complete[2]) == (9, "unknown", False)


def test_wrong_final_observations_are_forgotten():
    ds = dataset(DEFECTS["reset-in-next-observation"](puck())[0])
    assert inspector.repair(ds, "reset-in-next-observation").has_final.tolist() == [False] * 39 + [True]


def test_a_reset_in_the_final_observation_is_found_without_stored_next_observations():
    ds = inspector.Dataset.from_episodes(dataset(DEFECTS["reset-in-next-observation"](puck())[0]))
    assert ds.stored.next_observations is None
    assert alarms(ds) == ["reset-in-next-observation"]


def test_a_reset_in_the_next_observation_is_a_warning_if_nothing_bootstraps():
    data = puck()
    data |= {TERM: data[TERM] | data[TRUNC], TRUNC: np.zeros_like(data[TRUNC])}
    assert (
        finding(dataset(DEFECTS["reset-in-next-observation"](data)[0]), "reset-in-next-observation").severity
        == "warning"
    )


@pytest.mark.parametrize(("name", "role"), [("action-shift", ACT), ("reward-shift", REW)])
def test_a_shift_is_moved_back_at_the_cost_of_the_last_step(name, role):
    data = puck()
    fixed = inspector.repair(dataset(DEFECTS[name](data)[0]), name)
    np.testing.assert_array_equal(getattr(fixed, role), without_rows(data, last_rows(data))[role])
    np.testing.assert_array_equal(fixed.episode(0).final_observation, data[OBS][last_rows(data)[0]])
    assert set(fixed.ends) == {"truncated"}


def test_rewards_stored_early_are_moved_forward():
    data = puck()
    fixed = inspector.repair(dataset(data | {REW: np.roll(data[REW], -1)}), "reward-shift")
    np.testing.assert_array_equal(fixed.rewards, without_rows(data, first_rows(data))[REW])


def test_an_action_shift_is_found_among_discrete_states():
    assert alarms(dataset(DEFECTS["action-shift"](recorded("frozenlake"))[0])) == ["action-shift"]


def test_time_outs_with_one_flag_are_inferred_from_their_pile():
    data = puck()
    ds = dataset(data | {TERM: data[TERM] | data[TRUNC]}, without=[TRUNC])
    found = finding(ds, "timeout-as-terminal")
    assert (found.severity, found.proven) == ("warning", False)
    assert (inspector.repair(ds, found.id).ended(inspector.End.TRUNCATED) == (ds.lengths == 36)).all()


def test_a_repeated_last_row_is_a_repeated_step():
    data = puck()
    ds = dataset(rows_of(data, np.sort(np.r_[np.arange(len(data[ACT])), last_rows(data)[3]])))
    assert alarms(ds) == ["repeated-step"]
    assert inspector.repair(ds, "repeated-step").lengths.tolist() == dataset(data).lengths.tolist()


def test_a_reused_buffer_stops_the_other_checks():
    data = puck()
    report = inspector.check(dataset(data | {NEXT: data[OBS]}))
    assert [(found.id, found.severity, found.repair) for found in report.findings] == [
        ("frozen-observations", "error", None)
    ]
    assert report.skipped["unmarked-reset"] == "Fix the cause of frozen-observations first."


@pytest.mark.parametrize("view", VIEWS)
def test_every_episode_may_be_frozen(view):
    data = puck()
    frames = np.repeat(data[OBS][last_rows(data)], dataset(data).lengths, axis=0)
    assert alarms(dataset(data | {OBS: frames}, view, [NEXT])) == ["frozen-observations"]


def test_a_file_without_ends_is_one_episode():
    ds = dataset(changed(puck(), slice(None), terminated=False, truncated=False))
    assert alarms(ds) == ["unmarked-reset", "no-episode-ends"]
    assert inspector.repair(ds, "unmarked-reset").n_episodes == 40


@pytest.mark.parametrize("times", [2, 3])
def test_a_dataset_merged_with_itself_is_all_copies(times):
    ds = dataset(puck())
    assert inspector.repair(sum([ds] * (times - 1), ds), "duplicate-episode").n_episodes == 40


@pytest.mark.parametrize("view", ["vector", "dict"])
def test_a_copy_at_another_precision_is_found_as_compare_finds_it(view):
    data = puck()
    single = data | {key: data[key].astype(np.float32) for key in (OBS, ACT, REW, NEXT)}
    for other in (data, through_text(single)):
        a, b = dataset(single, view), dataset(other, view)
        assert len(finding(a + b, "duplicate-episode").places) == inspector.compare(a, b)["n_shared_episodes"] == 40


def test_a_copy_is_found_where_no_discrete_state_recurs():
    ds = dataset(puck() | {OBS: np.arange(len(puck()[ACT]))}, without=[NEXT])
    assert finding(ds + ds.select([3]), "duplicate-episode").places.tolist() == [[40, 0]]


def test_a_copy_is_found_although_all_episodes_share_their_start():
    data = puck()
    ds = dataset(changed(data, first_rows(data), observations=0.1))
    assert alarms(ds + ds.select([3])) == ["duplicate-episode"]
