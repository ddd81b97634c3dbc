"""The benchmarks run, and refuse to time results that differ. Nothing here is timed."""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import inspector
from benchmarks import commands, memory, own_batch
from benchmarks.data import generate
from benchmarks.race import COLUMNS, DisagreementError, Entrant, Peer, Race, run_race
from benchmarks.usage import measure

STEPS = generate(600, "short")


@pytest.fixture(autouse=True)
def one_call_each(monkeypatch):
    monkeypatch.setattr("benchmarks.race._LEAST_SECONDS", 1e-6)


def giving(*values):
    return Entrant(lambda: {"returns": np.array(values)})


@pytest.mark.parametrize("group", [group for group in commands.RACES if group != "processes"])
def test_we_agree_with_the_floor(group, tmp_path):
    races = [replace(race, peers=()) for race in commands.RACES[group](STEPS, "short", tmp_path)]
    assert {len(row) for race in races for row in run_race(race, rounds=1)} == {len(COLUMNS)}


@pytest.mark.parametrize("wrong", [giving(1.0, 2.1), giving(1.0), giving(1.0, np.nan), Entrant(dict)])
def test_a_different_result_stops_the_race(wrong):
    right = giving(1.0, 2.0)
    with pytest.raises(DisagreementError, match="rl-inspect"):
        list(run_race(Race("Sum", wrong, right), rounds=1))
    with pytest.raises(DisagreementError, match="Other"):
        list(run_race(Race("Sum", right, right, [Peer("Other", "numpy", lambda: wrong)]), rounds=1))


def test_a_sampled_batch_is_checked_too(tmp_path):
    race = next(commands.RACES["windows"](STEPS, "short", tmp_path))
    doubled = inspector.windows(STEPS.dataset(), 20, return_scale=0.5)
    with pytest.raises(DisagreementError, match="returns_to_go"):
        list(run_race(replace(race, ours=replace(race.ours["npz"], run=lambda: doubled.sample(8)), peers=()), rounds=1))


def test_a_checked_batch_is_timed_only_with_the_right_verdict(tmp_path, monkeypatch):
    assert len(next(own_batch.timings(STEPS, tmp_path))) == len(own_batch.COLUMNS)
    monkeypatch.setattr(own_batch, "CASES", {"Right": ("d3rlpy", dict, ["wrong-timesteps"])})
    (tmp_path / "again").mkdir()
    with pytest.raises(DisagreementError, match="wrong-timesteps"):
        next(own_batch.timings(STEPS, tmp_path / "again"))


def test_an_absent_peer_is_named():
    race = Race("Sum", giving(1.0), giving(1.0), [Peer("Other", "no_such_library", giving)])
    assert next(run_race(race, rounds=1))[5:7] == ("Other", "not installed")


@pytest.mark.parametrize("source", memory.STREAMED)
def test_each_streamed_source_holds_the_steps(source, tmp_path):
    ds = inspector.load(memory.STREAMED[source](STEPS, tmp_path / "data"))
    np.testing.assert_array_equal(ds.offsets, STEPS.offsets)
    np.testing.assert_array_equal(ds.actions[:], STEPS.actions)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_memory_of_a_task_is_measured_in_its_own_process():
    usage = measure(partial, np.ones, 2_500_000)
    assert 20e6 <= usage.added < 30e6
