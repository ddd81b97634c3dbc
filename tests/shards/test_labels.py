"""Labels and transforms give the same result shard by shard as in one process."""

import numpy as np
import pandas as pd
import pytest

from tests.checks.helpers import last_rows, puck
from tests.shards.helpers import assert_reopen_equal, cut_off, cut_up, save_all

CHANGES = [
    "--where task=lift --where max(force)>=2 --top-k 4",
    "--reward-scale -2 --reward-shift 0.5 --top-fraction 0.3 --return-gamma 0.9",
    "--reward-weight reward=1 --reward-weight force=-0.1 --drop force --rename task=goal --where goal!=lift",
    "--repair duplicate-episode --drop reward --where success=true --sample 5",
    "--repair unmarked-reset --rename success=done_well --reward-scale 3 --where mean(done_well)>0",
]


@pytest.fixture
def labelled(tmp_path):
    """Four shards. `push` occurs only in the last, and one shard has an extra that the merge leaves out."""
    data, rng = puck(), np.random.default_rng(0)
    lengths = np.diff(last_rows(data), prepend=-1)
    tasks = np.array(["lift", "reach"] * 17 + ["push"] * 6)
    data |= {"task": tasks.repeat(lengths), "success": (rng.random(40) < 0.6).repeat(lengths)}
    pieces = cut_up(data | {"force": rng.normal(size=lengths.sum())}, 4)
    pieces[1]["force"] = pieces[1]["force"].astype(np.float32)
    pieces[2]["infos.task"] = pieces[2]["force"]
    return save_all(tmp_path / "data", pieces)


@pytest.mark.parametrize("changes", CHANGES)
def test_summary_and_convert_equal_those_of_one_process(run, labelled, apart, changes):
    arguments = [*labelled, *changes.split()]
    expected = run("summary", *arguments, "--gamma", 0.5, "--json").json
    assert 0 < expected["n_episodes"] < 40
    assert run("summary", *arguments, "--gamma", 0.5, "--json", "--jobs", 1).json == expected
    run("convert", *arguments, "-o", "single.parquet")
    run("convert", *arguments, "-o", "out", "--jobs", 1)
    assert_reopen_equal("single.parquet", "out")


def test_workers_write_the_episodes_table_with_its_labels(run, labelled):
    arguments = ["convert", *labelled, *CHANGES[2].split(), "--table", "episodes", "--extras", "max(reward)"]
    run(*arguments, "-o", "single.parquet")
    run(*arguments, "-o", "out", "--jobs", 2)
    pd.testing.assert_frame_equal(pd.read_parquet("out"), pd.read_parquet("single.parquet"))


def test_checks_see_the_transformed_data(run, labelled):
    found = run("check", *labelled, "--reward-scale", 0, "--json", "--jobs", 1).json
    assert "no-reward-signal" in [finding["id"] for finding in found["findings"]]


def test_only_a_value_that_no_shard_has_is_warned_of(run, labelled, apart):
    assert "No episode has" not in run("summary", *labelled, "--where", "task=push", "--jobs", 1).err
    assert "No episode has task 'psuh'" in run("summary", *labelled, "--where", "task=psuh", "--jobs", 1).err


def test_an_unreadable_shard_is_left_out(run, labelled):
    cut_off(labelled[0])
    found = run("summary", *labelled, *CHANGES[2].split(), "--json", "--jobs", 1, status=2).json
    assert found["mean_return"] == run("summary", *labelled[1:], *CHANGES[2].split(), "--json").json["mean_return"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--where tsak=lift", "Did you mean"),
        ("--drop nothing", "--drop names"),
        ("--table statistics", "Leave out --jobs"),
    ],
)
def test_refusals(run, labelled, arguments, words):
    assert words in run("convert", *labelled, "-o", "out", "--jobs", 1, *arguments.split(), status=2).err


@pytest.mark.parametrize(
    "more", ["--by task", "--by max(success) --reward-shift 1 --where task!=lift", "--by task --first 0"]
)
def test_groups_equal_those_of_one_process(run, labelled, apart, more):
    arguments = ["summary", *labelled, "--gamma", 0.9, *more.split()]
    assert run(*arguments, "--json", "--jobs", 1).json == run(*arguments, "--json").json
    assert run(*arguments, "--jobs", 1).out == run(*arguments).out


def test_shards_without_actions_and_with_text(run, tmp_path):
    steps = {"observations": np.array(list("abcdef")), "rewards": np.arange(6.0), "terminated": np.arange(6) % 3 == 2}
    files = save_all(tmp_path / "text", [steps | {"task": np.repeat(["a", name], 3)} for name in "bc"])
    arguments = [*files, "--reward-scale", 2, "--where", "task!=b"]
    found = run("summary", *arguments, "--by", "task", "--json", "--jobs", 1).json
    assert [(group["value"], group["mean_return"]) for group in found["groups"]] == [("a", 6), ("c", 24)]
    found, expected = (run("check", *arguments, "--json", *jobs).json for jobs in (["--jobs", 1], []))
    assert "has no actions" in found["skipped"].pop("duplicate-episode")
    assert "has no actions" in expected["skipped"].pop("duplicate-episode")
    assert found == expected
    run("convert", *arguments, "-o", "single.parquet")
    run("convert", *arguments, "-o", "out", "--jobs", 1)
    assert_reopen_equal("single.parquet", "out")
