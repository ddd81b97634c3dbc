"""Findings of shards that are checked apart, against those of one process."""

import numpy as np
import pytest

from inspector.core.errors import ReadError
from inspector.shards import merged_checks
from tests.checks import defects
from tests.checks.helpers import (
    ACT,
    NEXT,
    OBS,
    REW,
    TERM,
    TRUNC,
    changed,
    last_rows,
    puck,
    recorded,
    rows_of,
    through_text,
)
from tests.checks.trainer import trained_on
from tests.shards.helpers import cut_up, save_all, without_messages


def both_reports(run, *arguments, status=0):
    return [run("check", *arguments, "--json", *more, status=status).json for more in ([], ["--jobs", 1])]


def finding(report, name):
    return next((one for one in report["findings"] if one["id"] == name), None)


def then(*pieces):
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}


def test_small_shards_are_checked_together_and_give_the_very_same_report(run, tmp_path):
    save_all(tmp_path / "data", cut_up(changed(puck(), 700, **{REW: np.nan}), 8))
    single, sharded = both_reports(run, "data", "--ignore", "padding-heavy", status=1)
    assert sharded == single


def test_healthy_shards_give_the_same_report(run, tmp_path, apart):
    save_all(tmp_path / "data", cut_up(puck(), 2))
    single, sharded = both_reports(run, "data")
    assert sharded == single
    assert "2 groups of shards alone" in run("check", "data", "--jobs", 1).err


@pytest.mark.parametrize("name", ["non_finite", "frozen_observations", "repeated_step", "unmarked_reset"])
def test_places_count_through_the_whole(run, tmp_path, apart, name):
    first, second = cut_up(puck(), 2)
    damaged = getattr(defects, name)(second)[0]
    paths = save_all(tmp_path, [first, damaged])
    single, sharded = both_reports(run, *paths, status=1 - (name == "frozen_observations"))
    assert without_messages(sharded) == without_messages(single)
    found = finding(sharded, name.replace("_", "-"))
    assert found["places"][0][0] >= 20
    assert found["message"].startswith(f"In {paths[1]}, whose episode 0 is episode 20 of the whole: ")


@pytest.mark.parametrize("data", [puck, lambda: recorded("lake-slippery-random")], ids=["continuous", "discrete"])
def test_copies_are_found_across_shards(run, tmp_path, apart, data):
    first, second, third = cut_up(data(), 3)
    longest = max(cut_up(first, int((first[TERM] | first[TRUNC]).sum())), key=lambda episode: len(episode[ACT]))
    single, sharded = both_reports(run, *save_all(tmp_path, [first, second, then(longest, third)]))
    assert finding(single, "duplicate-episode")["n_places"] == 1
    assert finding(sharded, "duplicate-episode") == finding(single, "duplicate-episode")


def test_a_copy_saved_as_text_is_found_across_shards(run, tmp_path, apart):
    data = puck()
    single = data | {key: data[key].astype(np.float32) for key in (OBS, ACT, REW, NEXT)}
    for report in both_reports(run, *save_all(tmp_path, [single, through_text(single)])):
        assert finding(report, "duplicate-episode")["n_places"] == 40


@pytest.mark.parametrize("name", ["lake-expert", "blackjack-large"])
def test_episodes_that_recur_by_nature_are_no_copies(run, tmp_path, apart, name):
    report = run("check", *save_all(tmp_path, cut_up(recorded(name), 3)), "--json", "--jobs", 1).json
    assert "repeat itself" in report["skipped"]["duplicate-episode"]
    assert finding(report, "duplicate-episode") is None


def with_goal(piece, *goal):
    return piece | {key: np.c_[piece[key], np.tile(goal, (len(piece[key]), 1))] for key in (OBS, NEXT)}


def test_what_holds_in_one_shard_is_not_said_of_the_whole(run, tmp_path, apart):
    first, second = cut_up(puck(), 2)
    silent = with_goal(first, 1, 5) | {REW: 0 * first[REW], ACT: np.sign(first[ACT])}
    single, sharded = both_reports(run, *save_all(tmp_path, [silent, with_goal(second, 2, 5)]))
    assert sharded["findings"] == single["findings"]
    assert finding(sharded, "constant-dimension")["message"].endswith("1 dimension: observation[5].")
    assert finding(sharded, "no-reward-signal") is finding(sharded, "action-kind-ambiguous") is None


def test_what_holds_only_of_the_whole_is_found(run, tmp_path, apart):
    data = puck()
    data |= {REW: 0 * data[REW], TERM: data[TERM] | data[TRUNC]}
    pieces = cut_up(rows_of(data, slice(-3)), 10)
    single, sharded = both_reports(run, *save_all(tmp_path, pieces), status=1)
    for name in ("no-reward-signal", "timeout-as-terminal", "partial-episode"):
        assert finding(sharded, name) == finding(single, name) is not None


def test_a_check_that_some_shards_are_too_small_for_has_not_passed(run, tmp_path, apart):
    *most, last = cut_up(puck(), 40)
    report = run("check", *save_all(tmp_path, [then(*most), last]), "--json", "--jobs", 1).json
    assert report["skipped"]["extreme-values"].startswith("Passed in only 1 of 2 groups.")


@pytest.mark.parametrize(
    "arguments",
    [
        "--repair unmarked-reset --repair duplicate-episode --top-k 25",
        "--repair non-finite --repair repeated-step",
        "--without-finding any",
    ],
)
def test_repairs_and_selection_by_findings(run, tmp_path, apart, arguments):
    first, second = cut_up(puck(), 2)
    lost = cut_up(second, 20)[0]
    pieces = [first, defects.unmarked_reset(second)[0], first, lost | {REW: lost[REW] * np.nan}]
    arguments = ["summary", *save_all(tmp_path, pieces), *arguments.split(), "--json"]
    single = run(*arguments).json
    assert single["n_episodes"] < 60
    assert run(*arguments, "--jobs", 1).json == single


def test_damage_that_shows_only_when_the_steps_are_read_leaves_out_that_shard_alone(run, files, monkeypatch):
    def check_group(group, original=merged_checks._check_group):
        if any(one.label.endswith("run_1.npz") for one in group.slices):
            raise ReadError("A block is damaged.")
        return original(group)

    np.savez(files[3], **changed(dict(np.load(files[3])), 5, **{REW: np.inf}))
    monkeypatch.setattr(merged_checks, "_check_group", check_group)
    report = run("check", "data", "--json", "--jobs", 1, status=2).json
    assert report["unreadable"] == [{"shard": "data/run_1.npz", "message": "data/run_1.npz: A block is damaged."}]
    assert finding(report, "non-finite")["places"] == [[20, 5]]


def test_advantages_are_checked_and_repaired_in_each_shard(run, tmp_path, apart):
    save_all(tmp_path / "data", [piece | trained_on(piece, "carry") for piece in cut_up(puck(), 2)])
    single, sharded = both_reports(run, "data", status=1)
    for report in single, sharded:
        assert "gamma 0.99 and lambda 0.95" in finding(report, "wrong-advantages")["message"]
    assert [21, int(np.diff(last_rows(puck()))[20]) - 1] in finding(sharded, "wrong-advantages")["places"]
    assert sharded["skipped"]["wrong-returns"] == "Repair wrong-advantages first."
    repaired = run("check", "data", "--json", "--jobs", 1, "--repair", "wrong-advantages").json
    assert {"wrong-advantages", "wrong-returns"} <= set(repaired["checked"])
