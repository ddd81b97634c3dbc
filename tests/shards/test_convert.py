"""A folder of shards holds what one file would, appears only when whole, and resumes."""

import os

import numpy as np
import pandas as pd
import pytest

import inspector
from inspector import InspectorError
from inspector.shards import conversion
from inspector.shards.partial_output import claimed
from tests.checks import defects
from tests.checks.helpers import NEXT, OBS, REW, puck
from tests.exports.helpers import cut_off_and_unlike_sources
from tests.shards.helpers import assert_reopen_equal, cut_off, cut_up, save_all


@pytest.fixture
def stopped(run, files, monkeypatch):
    """A conversion to `out` that was interrupted after two of its four files."""

    def write(job, original=conversion._write):
        if job.first_episode == 20:
            raise KeyboardInterrupt
        return original(job)

    with monkeypatch.context() as patch:
        patch.setattr(conversion, "_write", write)
        run("convert", "data", "-o", "out", "--jobs", 1, status=130)


@pytest.mark.parametrize(
    "arguments",
    ["--to parquet", "--to csv --top-k 9", "--to npz --split train", "--to hdf5 --first 3", "--to d4rl", "--to d3rlpy"],
)
def test_the_folder_reopens_as_the_single_file_does(run, files, tmp_path, arguments):
    run("convert", "data", "-o", "single", *arguments.split())
    assert "Read back, and equal" in run("convert", "data", "-o", "out", *arguments.split(), "--jobs", 1).out
    assert_reopen_equal("single", "out")
    assert sorted(os.listdir(tmp_path)) == ["data", "out", "single"]  # noqa: PTH208
    assert all(file.name.startswith("data-0000") for file in (tmp_path / "out").iterdir())


@pytest.mark.parametrize("table", ["steps", "episodes --gamma 0.9", "transitions --n-steps 3"])
def test_other_programs_read_the_folder_as_the_same_table(run, files, table):
    arguments = ["convert", "data", "--sample", 30, "--table", *table.split()]
    run(*arguments, "-o", "single.parquet")
    run(*arguments, "-o", "out", "--jobs", 1)
    pd.testing.assert_frame_equal(pd.read_parquet("out"), pd.read_parquet("single.parquet"))


def test_every_file_has_the_columns_of_the_whole(run, tmp_path):
    first, second = cut_up(puck(), 2)
    narrow = first | {key: first[key].astype(np.float32) for key in (OBS, NEXT)} | {"cost": first[REW]}
    paths = save_all(tmp_path, [narrow, defects.unmarked_reset(second)[0]])
    run("convert", *paths, "-o", "single.parquet")
    run("convert", *paths, "-o", "out", "--jobs", 1)
    assert_reopen_equal("single.parquet", "out")
    assert inspector.load("out").stored.next_observations is not None
    pd.testing.assert_frame_equal(pd.read_parquet("out"), pd.read_parquet("single.parquet"))


def test_repairs(run, tmp_path, apart):
    first, second = cut_up(puck(), 2)
    paths = save_all(tmp_path, [first, defects.unmarked_reset(second)[0], first])
    arguments = ["convert", *paths, "--repair", "unmarked-reset", "--repair", "duplicate-episode"]
    run(*arguments, "-o", "single.parquet")
    assert "repaired in 1." in run(*arguments, "-o", "out", "--jobs", 1).err
    assert_reopen_equal("single.parquet", "out")


def test_a_stopped_conversion_resumes(run, tmp_path, stopped):
    assert not (tmp_path / "out").exists()
    written = (tmp_path / "out.partial" / "data-00001.parquet").stat()
    assert "2 of 4 files" in run("convert", "data", "-o", "out", "--jobs", 1).err
    assert (tmp_path / "out" / "data-00001.parquet").stat().st_mtime_ns == written.st_mtime_ns
    assert not (tmp_path / "out.partial").exists()
    run("convert", "data", "-o", "single.parquet")
    assert_reopen_equal("single.parquet", "out")


@pytest.mark.parametrize(
    "change", ["source", "output", "--max-episode-steps 20", "--episodes 3-8", "--to npz", "--reward-scale 2"]
)
def test_nothing_stale_is_resumed(run, tmp_path, files, stopped, change):
    if change == "source":
        np.savez(files[0], **(data := dict(np.load(files[0]))) | {REW: data[REW] + 1})
    elif change == "output":
        cut_off(tmp_path / "out.partial" / "data-00000.parquet")
    arguments = ["convert", "data", "--to", "parquet", *(change.split() if change.startswith("--") else [])]
    run(*arguments, "-o", "out", "--jobs", 1)
    run(*arguments, "-o", "single")
    assert_reopen_equal("single", "out")


def test_an_unreadable_shard_leaves_no_output(run, tmp_path, files):
    cut_off(files[2])
    assert "unreadable: data/run_2.npz" in run("convert", "data", "-o", "out", "--jobs", 1, status=2).err
    assert not (tmp_path / "out").exists()


def test_a_source_that_changes_during_the_run_is_named(run, tmp_path, files, monkeypatch):
    def write(job, original=conversion._write):
        np.savez(files[3], **cut_up(puck(), 4)[0])
        return original(job)

    monkeypatch.setattr(conversion, "_write", write)
    assert "run_3.npz has changed" in run("convert", "data", "-o", "out", "--jobs", 1, status=2).err
    assert not (tmp_path / "out").exists()


def test_only_an_earlier_conversion_is_replaced_and_only_on_request(run, tmp_path, files):
    def refusal(source, out, *more):
        return run("convert", source, "-o", out, "--jobs", 1, *more, status=2).err

    run("convert", "data", "-o", "out", "--jobs", 1)
    assert "--overwrite" in refusal("data", "out")
    assert "would change the source" in refusal("out", "out", "--overwrite")
    assert "would change the source" in refusal("out/data-00002.parquet", "out", "--overwrite")
    assert "would change the source" in refusal("data", "data/out")
    assert "other things" in refusal("out", "data", "--overwrite")
    (tmp_path / "data").rename(tmp_path / "mine.partial")
    assert "other things" in refusal("out", "mine")
    run("convert", "mine.partial", "-o", "out", "--jobs", 1, "--first", 5, "--overwrite")
    assert inspector.load("out").n_episodes == 5


def test_two_conversions_cannot_share_a_folder(run, tmp_path, files):
    with claimed(tmp_path / "out.partial"):
        assert "Another conversion" in run("convert", "data", "-o", "out", "--jobs", 1, status=2).err


@pytest.mark.parametrize(
    "arguments", ["--table padded", "--table windows", "--to minari", "--table transitions --reward-scaler standard"]
)
def test_what_needs_all_episodes_at_once_is_refused(run, files, arguments):
    assert "Leave out --jobs" in run("convert", "data", "-o", "out", "--jobs", 1, *arguments.split(), status=2).err


def test_a_refused_export_leaves_nothing(run, tmp_path, files):
    run("convert", "data", "-o", "out", "--jobs", 1, "--context", 3, status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_worker_of_a_killed_run_cannot_deliver_into_the_next_run(tmp_path):
    partial = tmp_path / "out.partial"
    with claimed(partial) as killed:  # like a kill, an ordinary end leaves the scratch folder there
        (killed.folder / "data-00000.npz").touch()
    with claimed(partial), pytest.raises(InspectorError, match="could not be written"):
        killed.deliver("data-00000.npz", partial / "data-00000.npz")
    assert not list(partial.glob("data-*"))


def test_the_losses_of_the_source_and_of_the_merge_are_listed_once(run, tmp_path):
    sources = cut_off_and_unlike_sources(tmp_path)
    single = run("convert", *sources, "-o", "single.hdf5", "--to", "d4rl").err
    sharded = run("convert", *sources, "-o", "out", "--to", "d4rl", "--jobs", 1).err
    losses = [[line for line in text.splitlines() if line.startswith("not kept:")] for text in (single, sharded)]
    assert losses[0] == losses[1]
    assert len(losses[0]) == 2
    assert (sharded.count("Action ranges disagree"), sharded.count("qlearning_dataset")) == (1, 1)
