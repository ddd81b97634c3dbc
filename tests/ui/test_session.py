"""The URL, the shared cache and uploads."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from inspector import InspectorError
from inspector.ui import kit
from inspector.ui.session.store import Store, unreported
from inspector.ui.session.uploads import Uploads
from inspector.ui.session.view import View, read_view
from inspector.ui.settings import SAMPLE_FOLDER
from tests.ui.helpers import open_page, texts


def save_steps(path, n):
    np.savez(path, observations=np.arange(n), actions=np.arange(n), rewards=np.ones(n), terminated=np.ones(n, bool))


def upload(name, content=b"x"):
    return SimpleNamespace(name=name, getbuffer=lambda: content)


def test_a_view_survives_its_url():
    options = {"key": "12", "fields": {"reward": ["r,1"]}, "delimiter": ";", "action_range": [-1, 1], "header_row": 0}
    selection = {"episodes": "7", "end": ["open", "unknown"], "complete": False, "min_return": 0.1 + 0.2}
    view = View(("a.npz", "b&c.h5"), options, ("row-order", "non-finite"), selection)
    assert read_view(view.params(), View(("other",))) == (view, [])


@pytest.mark.parametrize(
    ("params", "note"),
    [
        ({"source": "sample:gone"}, "There is no sample"),
        ({"source": "upload:theirs.npz"}, "stays private"),
        ({"select.min_length": "ten", "select.min_return": "nan", "select.end": "won"}, "makes no sense"),
        ({"select.episodes": "900"}, "all episodes are shown"),
        ({"repair": "polish"}, "was not applied"),
        ({"load.colour": "red"}, "no load option"),
        ({"gamma": "7"}, "does not fit"),
    ],
)
def test_a_stale_link_falls_back_with_a_note(params, note):
    shown = texts(open_page("overview", **params))
    assert note in shown
    assert "Episodes: 101" in shown


def test_the_sidebar_selects_and_writes_the_url():
    at = open_page("overview")
    assert "takes a whole number" in texts(at.text_input(key="select-top_k").set_value("7.5").run())
    at.text_input(key="select-top_k").set_value("7").run()
    assert "Episodes: 7" in texts(at)
    assert "Episodes: 7" in texts(open_page("overview", **at.query_params))
    at.selectbox(key="source-sample").select("pendulum.hdf5").run()
    assert "Episodes: 48" in texts(at)


@pytest.mark.parametrize(("typed", "share"), [("10%", 0.1), ("7 %", 0.07), ("0.25", 0.25)])
def test_a_share_may_be_typed_as_a_percentage(typed, share):
    at = open_page("overview").text_input(key="select-top_fraction").set_value(typed).run()
    assert f"Episodes: {round(100 * share)}" in texts(at)
    assert at.session_state["session"].view.selection == {"top_fraction": share}


def test_messages_name_the_controls():
    assert kit.message("Set `fields` or `max_episode_steps`") == "Set *What each field means* or *Time limit*"
    at = open_page("overview", **{"select.min_length": 9, "select.max_length": 3})
    assert "*Length from* (9) is above *Length to* (3)" in texts(at)


def test_a_mistyped_path_leaves_the_data_open_and_can_be_corrected(tmp_path):
    save_steps(tmp_path / "a.npz", 5)
    at = open_page("episodes", episode=4, **{"select.top_k": 7})
    at.segmented_control(key="source-kind").set_value("Path").run()
    at.text_input(key="source-path").set_value(str(tmp_path / "b.npz")).run()
    assert "b.npz was not opened" in texts(at)
    assert "**7** of 101 episodes" in texts(at)
    assert (at.number_input(key="episode").value, at.text_input(key="source-path").value[-5:]) == (4, "b.npz")
    assert "5 episodes, 5 steps" in texts(at.text_input(key="source-path").set_value(str(tmp_path / "a.npz")).run())


def test_sessions_share_one_copy_until_the_file_changes(tmp_path):
    save_steps(tmp_path / "a.npz", 5)
    first, second = (open_page("overview", tmp_path / "a.npz") for _ in range(2))
    assert first.session_state["session"].data.ds is second.session_state["session"].data.ds
    save_steps(tmp_path / "a.npz", 3)
    assert "Steps: 3" in texts(first.run())
    assert "changed on disk" in texts(first)


def test_a_changed_file_in_a_folder_is_noticed(tmp_path):
    save_steps(tmp_path / "part_0.npz", 5)
    at = open_page("overview", tmp_path)
    save_steps(tmp_path / "part_0.npz", 6)
    assert "Steps: 6" in texts(at.run())


def test_a_change_that_shows_only_at_a_read_loads_the_file_again(tmp_path, monkeypatch):
    monkeypatch.setattr("inspector.ui.session.sources._WATCHED_FILES", 0)
    save_steps(tmp_path / "a.npz", 50_000)
    at = open_page("episodes", tmp_path / "a.npz")
    save_steps(tmp_path / "a.npz", 3)
    at.number_input(key="episode").set_value(1).run()
    assert "3 episodes, 3 steps" in texts(at)


def test_a_result_is_computed_once_for_all_who_ask_at_once():
    store, calls, asking = Store(4), [], threading.Barrier(8)

    def make():
        calls.append(threading.Event().wait(0.05))
        return object()

    def ask(_):
        asking.wait()
        return store.get("key", make, unreported)

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(ask, range(8)))) == len(calls) == 1


def test_the_store_drops_the_least_recently_used_to_keep_its_budget():
    store = Store(max_entries=10, max_bytes=2500)
    for key in "abac":
        store.get(key, lambda: {"nested": [np.zeros(1000, np.uint8)]}, unreported)
    assert [key in store for key in "abc"] == [True, False, True]


def test_results_differ_by_one_value_deep_in_an_argument():
    data, values = open_page("overview").session_state["session"].data, np.zeros(600_000)
    before = data.result_key(np.sum, values)
    values[345_678] = 1
    assert data.result_key(np.sum, values) != before


def test_an_upload_opens_for_its_browser_alone():
    at = open_page("overview")
    at.segmented_control(key="source-kind").set_value("Upload").run()
    at.file_uploader[0].upload("mine.hdf5", (SAMPLE_FOLDER / "pendulum.hdf5").read_bytes()).run()
    assert "mine.hdf5 holds **48 episodes**" in texts(at)
    (source,) = at.session_state["session"].view.sources
    for named in (source, at.session_state["session"].uploads.path(source)):
        assert "Episodes: 101" in texts(open_page("overview", named))


def test_uploads_keep_their_folders_and_are_deleted():
    uploads = Uploads()
    folder = uploads.path(uploads.save([upload("run/a.npy"), upload("run/deep/b.npy")]))
    assert (folder.name, (folder / "deep" / "b.npy").read_bytes()) == ("run", b"x")
    loose = uploads.path(uploads.save([upload("a.npy"), upload("b.npy")]))
    assert sorted(os.listdir(loose)) == ["a.npy", "b.npy"]  # noqa: PTH208
    assert not folder.exists()
    del uploads
    gc.collect()
    assert not loose.exists()


@pytest.mark.parametrize("name", ["../a.npz", "run/../../a.npz", "{}/a.npz", "..\\a.npz", "C:\\a.npz"])
def test_an_upload_cannot_leave_its_folder(name, tmp_path):
    with pytest.raises(InspectorError, match="outside"):
        Uploads().save([upload(name.format(tmp_path))])
    assert not list(tmp_path.iterdir())


def test_text_stays_text_in_markdown():
    assert kit.md("![x](y) __a__\n# $1") == r"\!\[x\]\(y\) \_\_a\_\_ \# \$1"
    assert kit.message("Set `max_steps` for *x*, `![") == r"Set `max_steps` for \*x\*\, \`\!\["
