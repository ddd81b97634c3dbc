from dataclasses import replace

import numpy as np
import pytest

import inspector
from inspector.core.column import ArrayColumn
from inspector.core.metadata import Space
from tests.checks.helpers import (
    ACT,
    NEXT,
    OBS,
    REW,
    TERM,
    TRUNC,
    alarms,
    changed,
    counted,
    dataset,
    finding,
    flagged_rows,
    last_rows,
    puck,
    recorded,
    rows_of,
)


def box(bound):
    return Space(np.array(-bound), np.array(bound))


def test_non_finite_values_are_named_by_their_leaf():
    found = finding(dataset(changed(puck(), (7, 3), observations=np.inf), "dict"), "non-finite")
    assert (found.places.tolist(), found.focus) == ([[0, 7]], ("observation.motion.velocity", 1))


def test_a_final_observation_counts_but_filler_and_extras_do_not():
    data = puck()
    ds = dataset(changed(data, last_rows(data)[0], next_observations=np.nan))
    assert flagged_rows(ds, finding(ds, "non-finite")) == [last_rows(data)[0]]
    extras = {"speed": ArrayColumn(np.full(ds.n_steps, np.nan))}
    assert alarms(replace(ds, has_final=np.arange(len(ds)) > 0, extras=extras)) == []


def test_a_sentinel_is_extreme_but_a_bonus_is_not():
    ds = dataset(changed(puck(), (50, 0), observations=-1e9))
    assert (alarms(ds), flagged_rows(ds, finding(ds, "extreme-values"))) == (["extreme-values"], [50])
    assert alarms(dataset(changed(puck(), 50, rewards=1e5))) == []


@pytest.mark.parametrize(("n_steps", "severity"), [(1000, "warning"), (999, "info")])
def test_zero_rewards_are_a_warning_in_a_long_recording(n_steps, severity):
    data = rows_of(changed(puck(), slice(None), rewards=0), slice(n_steps))
    assert finding(dataset(data), "no-reward-signal").severity == severity


def test_constant_dimensions_are_named_but_constant_pixels_are_not():
    data = changed(puck(), (slice(None), 1), actions=0.5)
    assert finding(dataset(data, "image"), "constant-dimension").message.endswith("1 dimension: action[1].")


def test_whole_float_actions_are_ambiguous_unless_declared_continuous():
    data = puck() | {ACT: np.sign(puck()[ACT])}
    assert finding(dataset(data), "action-kind-ambiguous").severity == "info"
    assert finding(dataset(data, action_space=box(1.0)), "action-kind-ambiguous") is None


def test_actions_are_clipped_to_a_declared_space():
    data = puck()
    ds = dataset(data, action_space=box(0.9))
    found = finding(ds, "action-range")
    assert found.severity == "warning"
    assert flagged_rows(ds, found) == np.flatnonzero((abs(data[ACT]) > 0.9).any(axis=1)).tolist()
    np.testing.assert_array_equal(inspector.repair(ds, found.id).actions, np.clip(data[ACT], -0.9, 0.9))


def test_no_action_range_is_assumed_and_scaled_actions_are_accepted():
    assert "action-range" in inspector.check(dataset(recorded("pendulum"))).skipped
    assert alarms(dataset(puck(), action_space=box(0.4), actions_may_be_scaled=True)) == []
    assert alarms(dataset(changed(puck(), 3, actions=1 + 1e-7), action_space=box(1.0))) == []


def test_a_discrete_action_outside_its_space_is_an_error():
    found = finding(dataset(recorded("frozenlake"), action_space=Space(np.array(0), np.array(2), True)), "action-range")
    assert (found.severity, found.repair) == ("error", None)


def test_declared_totals_and_limits_are_compared_with_the_rows():
    ds = dataset(puck(), total_episodes=41)
    assert finding(ds, "metadata-mismatch").message == "The source declares 41 episodes, but holds 40."
    assert "metadata-mismatch" in inspector.check(ds.select([0, 1])).skipped
    short = dataset(puck(), max_episode_steps=35)
    assert finding(short, "metadata-mismatch").places.tolist() == [[e, 35] for e in np.flatnonzero(short.lengths > 35)]


def test_a_merged_episode_over_the_limit_is_one_finding():
    data = puck()
    merged = changed(data, last_rows(data)[0], terminated=False, truncated=False)
    assert alarms(dataset(merged, max_episode_steps=36, total_episodes=40)) == ["unmarked-reset"]


def test_partial_episodes_are_dropped():
    ds = dataset(rows_of(counted(puck()), slice(1, -5)))
    assert finding(ds, "partial-episode").places[:, 0].tolist() == [0, 39]
    assert inspector.repair(ds, "partial-episode").n_episodes == 38


def test_what_is_not_stored_is_noted():
    ds = inspector.Dataset.from_episodes({OBS: np.arange(n) / 7, ACT: np.arange(n)} for n in (2, 3, 30))
    notes = {found.id for found in inspector.check(ds).findings}
    assert notes == {"final-observation-missing", "end-reason-unknown", "padding-heavy"}


def test_both_flags_are_a_note_beside_true_time_outs():
    data = puck()
    ds = dataset(data | {TRUNC: data[TRUNC] | data[TERM]})
    assert alarms(ds) == []
    assert len(finding(ds, "both-end-flags").places) == data[TERM].sum()


def test_flags_inside_episodes_that_ids_delimit_are_info():
    data = puck()
    ds = dataset(data, without=[NEXT, REW])
    ds = replace(ds, stored=replace(ds.stored, done=ArrayColumn(np.roll(data[TERM], -1))))
    found = finding(ds, "repeated-end-flags")
    assert (found.severity, len(found.places)) == ("info", data[TERM].sum())
