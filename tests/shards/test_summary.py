"""Whatever the layout and the selection, shards add up to what one process gives."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import inspector
from inspector.shards.survey import survey
from inspector.shards.workers import Workers
from tests.checks.helpers import ACT, NEXT, REW, TERM, TRUNC, counted, dataset, last_rows, puck, rows_of
from tests.shards.helpers import cut_off, cut_up, save_all

LIBRARIES = Path(__file__).parents[1] / "data" / "libraries"


def same_summary(run, *arguments):
    single = run("summary", *arguments, "--json")
    sharded = run("summary", *arguments, "--json", "--jobs", 1)
    assert sharded.json == single.json
    assert [line for line in sharded.err.splitlines() if not line.startswith("shards:")] == single.err.splitlines()
    return sharded


def n_units(source):
    return len(survey([str(source)], {}, [1.0], Workers()).shards)


def lacking(data, *names):
    return {name: value for name, value in data.items() if name not in names}


def with_ids(data):
    return counted(data) | {"episode": np.searchsorted(last_rows(data), np.arange(len(data[ACT])))}


def cut_anywhere(data):
    return [rows_of(data, rows) for rows in np.array_split(np.arange(len(data[ACT])), 4)]


@pytest.mark.parametrize(
    "selection",
    [
        "--gamma 0.9 --include-incomplete",
        "--top-k 7",
        "--top-fraction 0.3 --return-gamma 0.8",
        "--first 13 --end terminated",
        "--sample 11 --seed 3",
        "--split validation --validation-fraction 0.3",
        "--episodes 5-25 --without-episodes 12 --min-return 8",
        "--from-source run_2.npz",
        "--min-length 1000",
    ],
)
def test_a_selection_keeps_the_same_episodes(run, files, selection):
    same_summary(run, *(f"data/{file.name}" for file in files), *selection.split())


def two_envs(arrays):
    n = len(arrays[REW]) // 2
    return {name: np.stack([array[:n], array[n : 2 * n]], axis=1) for name, array in arrays.items()}


LAYOUTS = {
    "whole episodes": (lambda: cut_up(puck(), 4), "run_{}.npz", 4),
    "numbered shards of whole episodes": (lambda: cut_up(puck(), 4), "shard-{}.npz", 4),
    "ids, and whole episodes": (lambda: cut_up(with_ids(puck()), 4), "run_{}.npz", 4),
    "an episode a file, unflagged": (lambda: [lacking(p, TERM, TRUNC) for p in cut_up(puck(), 40)[:6]], "e{}.npz", 6),
    "recordings that stop anywhere": (lambda: cut_anywhere(puck())[::-1], "run_{}.npz", 4),
    "a stream in batches": (lambda: cut_anywhere(puck()), "run_{}.npz", 1),
    "batches that nothing links": (lambda: [lacking(p, NEXT) for p in cut_anywhere(puck())], "run_{}.npz", 4),
    "vector rollouts": (lambda: cut_anywhere(two_envs(puck())), "run_{}.npz", 1),
    "numbered shards cut anywhere": (lambda: cut_anywhere(puck()), "part-{}.npz", 1),
    "ids that go on in the next file": (lambda: cut_anywhere(with_ids(puck())), "run_{}.npz", 1),
    "ids, and rows dealt out": (lambda: [rows_of(with_ids(puck()), slice(i, None, 3)) for i in range(3)], "r{}.npz", 1),
    "an extra in one file": (lambda: [*cut_up(puck(), 2), puck() | {"cost": puck()[REW]}], "run_{}.npz", 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_is_split_only_where_no_episode_is_cut(run, tmp_path, layout):
    pieces, name, expected = LAYOUTS[layout]
    save_all(tmp_path / "data", pieces(), name)
    (tmp_path / "data" / "README.md").write_text("Rollouts of a puck.")
    assert ("one shard" in same_summary(run, "data").err) == (expected == 1)
    assert n_units("data") == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [("rlds/cartpole", 3), ("rlds/hopper-float64", 2), ("rllib/json-compressed", 1), ("dreamer/drqv2-buffer", 1)],
)
def test_published_folders(run, source, expected):
    same_summary(run, LIBRARIES / source)
    assert n_units(LIBRARIES / source) == expected


def test_one_split_of_an_rlds_folder(run):
    same_summary(run, LIBRARIES / "rlds/hopper-float64", "--key", "val")


def test_a_folder_of_exports_in_subfolders_and_a_file_beside_it(run, tmp_path, files):
    for number, file in enumerate(files[:3]):
        (folder := tmp_path / "runs" / f"seed{number}").mkdir(parents=True)
        inspector.export(inspector.load(file), folder / "steps.npz")
    same_summary(run, "runs", files[3])
    assert n_units("runs") == 3


def test_sources_that_differ_merge_with_the_same_notes_and_warnings(run, tmp_path):
    first, second, third = cut_up(puck(), 3)
    pieces = [first | {"cost": first[REW]}, lacking(second, NEXT), third | {ACT: 3 * third[ACT].astype(np.float32)}]
    assert "Action ranges disagree" in same_summary(run, *save_all(tmp_path, pieces)).err


def test_sources_that_cannot_merge_are_refused(run, tmp_path):
    paths = save_all(tmp_path, [puck(), lacking(puck(), REW)])
    assert run("summary", *paths, "--jobs", 1, status=2).err == run("summary", *paths, status=2).err


@pytest.mark.parametrize("number", [0, 2])
@pytest.mark.parametrize("command", ["summary", "check"])
def test_an_unreadable_shard_is_named_and_the_others_are_reported(run, files, command, number):
    cut_off(files[number])
    result = run(command, "data", "--json", "--jobs", 1, status=2)
    assert f"unreadable: data/run_{number}.npz" in result.err
    assert f"1 unreadable shard: data/run_{number}.npz" in run(command, "data", "--jobs", 1, status=2).out
    found = result.json
    assert [one["shard"] for one in found.pop("unreadable")] == [f"data/run_{number}.npz"]
    files[number].unlink()
    without = run(command, "data", "--json").json
    without.get("fields", {}).pop("source_name", None)  # a gap in the files' numbers makes their names worth keeping
    assert found == without | ({"ok": False} if command == "check" else {})


def test_a_file_without_steps_is_left_out_with_the_same_note(run, files):
    np.savez(files[1], weights=np.zeros(3))
    assert "run_1.npz" in same_summary(run, "data").err


def test_an_unreadable_rlds_shard(run, tmp_path):
    shutil.copytree(LIBRARIES / "rlds/cartpole", tmp_path / "data")
    cut_off(shard := next((tmp_path / "data").rglob("*00001-of*")))
    assert shard.name in run("summary", "data", "--json", "--jobs", 1, status=2).json["unreadable"][0]["shard"]


def test_nothing_readable_is_one_error(run):
    assert "None of the 2 shards can be read" in run("summary", "a.npz", "b.npz", "--jobs", 1, status=2).err
    assert "a.npz does not exist" in run("summary", "a.npz", "--jobs", 1, status=2).err


def test_guesses_about_each_text_file_are_stated(run, tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(3):
        shutil.copy(LIBRARIES / "tables/semicolon-decimal-comma.csv", tmp_path / f"data/run_{number}.csv")
    assert "data/run_2.csv were split at ';'" in same_summary(run, "data").err
    assert n_units("data") == 3


def test_a_damaged_file_beside_a_series_is_no_shard_of_it(run, tmp_path, files):
    (tmp_path / "data" / "weights.npz").write_bytes(files[0].read_bytes()[:300])
    assert "Left out" in same_summary(run, "data").err


def test_unscaling_only_some_sources_is_refused(run, tmp_path):
    ds = dataset(puck(), actions_may_be_scaled=True)
    inspector.export(ds, tmp_path / "scaled.npz")
    inspector.export(dataset(puck()), tmp_path / "plain.npz")
    flags = ["--action-range", -2, 2, "--unscale-actions"]
    same_summary(run, "scaled.npz", "scaled.npz", *flags)
    assert "only some" in run("summary", "scaled.npz", "plain.npz", *flags, "--jobs", 1, status=2).err
