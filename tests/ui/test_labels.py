"""Labels and transforms, from the sidebar to the file, and the command that the app shows for it."""

import json
import shlex
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest

from inspector.cli import main
from inspector.ui.session.view import View, read_view
from inspector.ui.settings import SAMPLE_FOLDER
from tests.analysis.test_groups import labelled
from tests.ui.helpers import figures, open_page, problems, switch, texts

SAMPLE = "minigrid_tasks.npz"
FLAGS = "--reward-scale 10 --drop camera --where task=lava --where success=True"


def assert_successful_lava_episodes(path):
    source = np.load(SAMPLE_FOLDER / SAMPLE)
    ends = source["terminated"] | source["truncated"]
    episode_of_row = np.cumsum(ends) - ends
    rows = (source["success"] & (source["task"] == "lava"))[ends][episode_of_row]
    assert 0 < ends[rows].sum() < (source["task"] == "lava")[ends].sum()
    with h5py.File(path) as file:
        for name in ("observations", "next_observations", "actions"):
            np.testing.assert_array_equal(file[name], source[name][rows], strict=True)
        np.testing.assert_array_equal(file["rewards"], source["rewards"][rows] * 10, strict=True)
        np.testing.assert_array_equal(file["terminals"], source["terminated"][rows])
        np.testing.assert_array_equal(file["timeouts"], source["truncated"][rows])
        file.visit((names := []).append)
        (manifest,) = [json.loads(text) for text in file.attrs.values() if "history" in str(text)]
    assert not [name for name in names if "camera" in name]
    assert manifest["history"] == [
        "transform: reward_scale=10.0, drop=['camera']",
        f"select: {ends[rows].sum()} of 72 episodes (where={{'task': 'lava', 'success': True}})",
    ]


def test_one_command_keeps_successes_of_a_task_scales_rewards_drops_a_camera_and_writes_d4rl(tmp_path):
    path = tmp_path / "out.hdf5"
    assert main(["convert", str(SAMPLE_FOLDER / SAMPLE), *FLAGS.split(), "--to", "d4rl", "-o", str(path)]) == 0
    assert_successful_lava_episodes(path)


def test_a_few_clicks_do_the_same_and_show_that_command_and_its_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    at = open_page("export", SAMPLE)
    at.multiselect("select-where").select("task=lava").run()
    at.multiselect("select-where").select("success=True").run()
    at.text_input("transform-reward_scale").set_value("10").run()
    at.multiselect("transform-drop").select("camera").run()
    at.selectbox("to").select("d4rl").run()
    python, command = (code.value for code in at.code)
    assert FLAGS in command
    assert main(shlex.split(command)[1:]) == 0
    assert_successful_lava_episodes(path := tmp_path / "minigrid_tasks-d4rl.hdf5")
    path.unlink()
    exec(python, {})
    assert_successful_lava_episodes(path)


def test_the_same_clicks_in_a_browser_download_that_file(app):
    app.open("export", source=f"sample:{SAMPLE}")
    app.choose("Labels", "task=lava")
    app.choose("Labels", "success=True")
    app.page.get_by_test_id("stSidebar").get_by_text("Transform", exact=True).click()
    app.fill("Reward scale", 10)
    app.choose("Drop fields", "camera")
    app.choose("Format", "D4RL")
    assert_successful_lava_episodes(app.download("Download"))


def test_a_transform_survives_the_url():
    transform = {"reward_weights": {"a": [1.0, -2.0]}, "reward_shift": -1.0, "drop": ["x", "y&z"], "rename": {"a": "b"}}
    view = View(("a.npz",), selection={"where": ["max(force)>=10", "task= a"]}, transform=transform)
    assert read_view(view.params(), view) == (view, [])
    broken = {"transform.reward_scale": ["nan"], "transform.rename": ["a"], "transform.other": ["1"]}
    assert read_view(broken, View(("a.npz",))) == (View(("a.npz",)), [f"{k}={v[0]}" for k, v in broken.items()])


def test_returns_and_their_bounds_are_those_after_the_transform():
    at = open_page("overview", SAMPLE, **{"transform.reward_scale": 100, "select.min_return": 80})
    assert "Max return: 82\n" in texts(at) + "\n"
    assert 80 <= float(next(metric.value for metric in at.metric if metric.label == "Min return")) < 82
    assert "Before:" in texts(switch(at, "compare"))


def test_the_checks_page_lists_a_repair_once_under_a_transform():
    at = open_page("checks", "cartpole_broken", repair="unmarked-reset", **{"transform.reward_scale": 2})
    assert texts(at).count("Repaired `unmarked-reset`") == 1


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"transform.drop": "kamera"}, "The transform cannot be made"),
        ({"select.where": "max(task)>1"}, "The selection cannot be made"),
    ],
)
def test_what_cannot_be_applied_is_said_and_left_out_of_the_shown_code(params, words):
    at = open_page("overview", SAMPLE, **params)
    assert words in texts(at)
    assert at.code[1].value.endswith(SAMPLE)


def test_text_that_is_no_number_is_refused_in_the_sidebar():
    at = open_page("overview", SAMPLE)
    at.text_input("transform-reward_shift").set_value("1+1").run()
    assert "takes a number" in texts(at)
    assert (problems(at), at.session_state["session"].view.transform) == ([], {})


def test_overview_colours_by_a_label_and_tabulates_its_groups(capsys):
    source = np.load(SAMPLE_FOLDER / SAMPLE)
    ends = source["terminated"] | source["truncated"]
    lasts = pd.DataFrame({name: source[name][ends] for name in ("task", "success", "rewards")})  # only these are paid
    expected = lasts.assign(length=np.diff(np.flatnonzero(ends), prepend=-1)).groupby("task").mean()
    at = open_page("overview", SAMPLE)
    at.selectbox("by").select("task").run()
    table = at.dataframe[0].value
    assert (table["Group"].tolist(), table["Episodes"].tolist()) == (expected.index.tolist(), [24] * 3)
    shown = table[["Mean return", "Mean length", "Success rate"]] / [1, 1, 100]
    np.testing.assert_allclose(shown, expected[["rewards", "length", "success"]], rtol=1e-6)
    for histogram in figures(at)[:2]:
        assert [(bars.name, sum(bars.y)) for bars in histogram.data] == [(task, 24) for task in expected.index]
    for points in figures(at)[2].data:
        assert set(lasts["task"][list(points.customdata)]) == {points.name}
    assert main(shlex.split(at.code[1].value)[1:]) == 0
    (row,) = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("walls")]
    walls = expected.loc["walls"]
    assert row == ["walls", "24", f"{walls['rewards']:.4g}", f"{walls['length']:.4g}", f"{walls['success']:.1%}"]


def test_among_many_prompts_those_with_equal_rewards_come_first():
    scores = np.tile([0.0, 1, 1, 0], 1200)
    scores[4 * 1100 : 4 * 1102] = 1
    ds = labelled(scores, [1] * len(scores), prompt=np.repeat([f"![x](y) {n:04}" for n in range(1200)], 4))
    at = open_page("overview", ds, by="prompt")
    assert "In 2 of 1,200 groups" in texts(at)
    assert at.dataframe[0].value[["Group", "Rewards"]][:3].to_numpy().tolist() == [
        ["![x](y) 1100", "all equal"],
        ["![x](y) 1101", "all equal"],
        ["![x](y) 0000", "differ"],
    ]
    assert [sum(bars.y) for bars in figures(at)[0].data] == [4792, 8]


def test_a_link_may_reduce_a_label_and_one_that_does_not_fit_is_said():
    assert "2 groups by max(success)" in texts(open_page("overview", SAMPLE, by="max(success)"))
    assert "does not fit" in texts(open_page("overview", SAMPLE, by="camera"))


def test_the_episodes_table_shows_labels_and_is_ordered_by_them():
    at = open_page("episodes", labelled([0] * 4, task=["b", "c", "a", "b"], End=[2.0, np.nan, 3, 1]))
    assert at.dataframe[0].value["task"].tolist() == ["b", "c", "a", "b"]
    for order, episodes in (("task ↑", [2, 0, 3, 1]), ("task ↓", [1, 0, 3, 2]), ("End ↓", [2, 0, 3, 1])):
        at.selectbox("order").select(order).run()
        assert at.dataframe[0].value["#"].tolist() == episodes
    assert at.dataframe[0].value[["End", "extras.End"]].iloc[0].tolist() == ["terminated", 3]


@pytest.mark.parametrize("page", ["overview", "episodes", "features", "compare"])
def test_text_observations_and_no_actions(page):
    ds = labelled([1, 2, 3], task=["a", "b", "a"])
    ds = replace(ds, observations=ds.extras["task"], actions=None)
    at = open_page(page, ds, by="task", **{"select.where": "task=a", "transform.reward_shift": 1})
    assert "2** of 3 episodes" in texts(at)
