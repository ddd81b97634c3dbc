import runpy
import shlex
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import streamlit as st

import inspector
from inspector.ui.settings import SAMPLE_FOLDER
from tests.exports.helpers import assert_same_episodes, plain
from tests.ui.helpers import open_page, problems, texts

pytestmark = pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")


@pytest.fixture
def offers(monkeypatch):
    """The (build, file name, settings) of each download button drawn."""
    drawn = []
    monkeypatch.setattr(
        st, "download_button", lambda _, data, name, *rest, **settings: drawn.append((data, name, settings))
    )
    return drawn


def download(offers, folder):
    build, name, settings = offers[-1]
    assert not settings["disabled"]
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(build())
    return folder / name


def run_displayed(at, folder, monkeypatch):
    """The files that the page's Python and its command write."""
    python, command = (next(c.value for c in at.code if c.language == language) for language in ("python", "bash"))
    source = "from inspector.cli import main; main()"
    written = []
    for name, code in (("python", python), ("command", source)):
        (folder / name).mkdir()
        (script := folder / f"{name}.py").write_text(code)
        monkeypatch.chdir(folder / name)
        monkeypatch.setattr("sys.argv", shlex.split(command))
        try:
            runpy.run_path(script)
        except SystemExit as stop:
            assert not stop.code
        written += (folder / name).iterdir()
    return written


def test_it_opens_on_the_steps_table_and_builds_nothing_until_the_click(tmp_path, offers):
    at = open_page("export", ds := plain())
    assert "**12 rows** as CSV" in texts(at)
    assert "Nothing is lost" in texts(at)
    assert at.dataframe[0].value["step"].tolist() == [0, 1, 2, 0, 1, 2, 3, 0]
    assert_same_episodes(inspector.load(download(offers, tmp_path)), ds)


@pytest.mark.parametrize(
    "choice",
    [
        {"to": "parquet", "table": "windows", "context": 3, "windows-preset": "decision-transformer"},
        {"to": "csv", "table": "padded", "side": "left", "value": -2, "boundary": 8},
        {"to": "jsonl", "table": "reagent-timeline", "terminal_rows": "drop", "time_window": 4},
        {"to": "d3rlpy"},
    ],
    ids=lambda choice: choice["to"],
)
def test_the_python_and_the_command_give_the_download(tmp_path, monkeypatch, offers, choice):
    source = tmp_path / "it's my $HOME; run.npz"
    rng, ends = np.random.default_rng(0), np.isin(np.arange(40), [4, 14, 21, 29, 39])
    observations, rewards = rng.normal(size=(40, 2)), rng.normal(size=40)
    observations[30:], rewards[30:] = observations[5:15], rewards[5:15]
    np.savez(source, obs=observations, act=np.zeros(40, int), my_gain=rewards, done=ends)
    view = {"load.fields": '{"reward": ["my_gain"]}', "load.max_episode_steps": 10, "select.top_k": 3}
    at = open_page("export", source, repair="duplicate-episode", **view, **choice)
    for word in ("my_gain", "--max-episode-steps 10", "--top-k 3", "--repair duplicate-episode"):
        assert word in texts(at)

    downloaded = download(offers, tmp_path / "download")
    by_python, by_command = run_displayed(at, tmp_path, monkeypatch)
    assert by_python.name == by_command.name == downloaded.name
    for path in (by_python, by_command):
        if choice["to"] == "d3rlpy":
            assert_same_episodes(inspector.load(path), inspector.load(downloaded))
        elif choice["to"] == "parquet":
            pd.testing.assert_frame_equal(pd.read_parquet(path), pd.read_parquet(downloaded))
        else:
            assert path.read_text() == downloaded.read_text()


def test_it_asks_for_what_the_target_needs_and_names_what_is_lost(tmp_path, offers):
    at = open_page("export", plain(["unknown", "open"]), to="minari")
    assert "Otherwise set *Unknown ends* to terminated or truncated" in texts(at)
    assert not offers
    assert problems(at.selectbox(key="unknown_end").select("terminated").run()) == []
    assert "cannot mark an open episode" in texts(at)
    with zipfile.ZipFile(download(offers, tmp_path)) as archive:
        archive.extractall(tmp_path / "unpacked")
    (folder,) = (tmp_path / "unpacked").iterdir()
    assert list(inspector.load(folder).ends) == ["terminated", "truncated"]


def test_data_without_actions_is_offered_as_a_table_and_refused_by_a_library(tmp_path, offers):
    ds = replace(plain(), actions=None)
    assert "D4RL needs actions, and this dataset has none" in texts(open_page("export", ds, to="d4rl"))
    assert not offers
    assert problems(open_page("export", ds)) == []
    assert_same_episodes(inspector.load(download(offers, tmp_path)), ds)


def test_a_guess_while_loading_is_shown_and_weakens_the_claim(offers):
    at = open_page("export", replace(plain(), assumptions=("The reward is taken to be r.",)))
    assert "The reward is taken to be r" in texts(at)
    assert "Nothing is lost" not in texts(at)


def test_a_file_too_large_for_a_browser_comes_with_its_command(offers):
    at = open_page("export", SAMPLE_FOLDER / "minigrid_pixels.npz", to="npz", table="windows", context=200)
    assert "too large for a browser download" in texts(at)
    assert offers[-1][2]["disabled"]
    assert at.code[0].value.endswith("--table windows --context 200 --preset d3rlpy")


def test_a_number_that_does_not_fit_falls_back():
    at = open_page("export", plain(), table="transitions", gamma=7, n_steps="many")
    assert "n_steps=1, gamma=0.99" in texts(at)
