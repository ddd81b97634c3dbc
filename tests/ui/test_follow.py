"""A file that a trainer is still writing."""

import h5py
import numpy as np
import pytest

from inspector.ui.session import follow
from tests.ui.helpers import open_page, player, texts


def save(path, n):
    with h5py.File(path, "w", locking=False) as file:
        steps = np.arange(n, dtype=np.float32)
        file.update(observations=steps, actions=steps % 2, rewards=np.ones(n), terminals=steps % 100 == 99)


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "buffer.h5", 300)
    return tmp_path / "buffer.h5"


def test_the_last_good_copy_stays_readable_while_the_file_is_half_written(path, monkeypatch):
    monkeypatch.setattr(follow, "QUIET_SECONDS", 0)
    at = open_page("episodes", path, follow="true", step=7)
    path.write_bytes(path.read_bytes()[:900])
    at.number_input(key="episode").set_value(2).run()
    assert player(at)["batches"]["curves:0"]["panels"][-1]["lines"][0]["values"][0] == "200"
    assert "could not be copied" in texts(at)
    save(path, 500)
    assert "5 episodes, 500 steps" in texts(at.run())
    assert "could not be copied" not in texts(at)
    assert at.number_input(key="episode").value == 2


def test_a_file_that_has_just_changed_is_left_alone(path, monkeypatch):
    monkeypatch.setattr(follow, "QUIET_SECONDS", 60)
    monkeypatch.setattr(follow, "_PATIENCE_SECONDS", 60)
    at = open_page("overview", path, follow="true")
    save(path, 100)
    assert "Steps: 300" in texts(at.run())
    monkeypatch.setattr(follow, "_PATIENCE_SECONDS", 0)
    assert "Steps: 100" in texts(at.run())


def test_data_too_large_to_copy_stays_open_and_says_so(path, monkeypatch):
    monkeypatch.setattr(follow, "COPY_BYTES", 1000)
    shown = texts(open_page("overview", path, follow="true"))
    assert "Steps: 300" in shown
    assert "Follow keeps a copy of up to" in shown


def test_the_page_grows_by_itself(app, path):
    app.open(source=str(path))
    with app.rerun():
        app.page.get_by_text("Follow", exact=True).click()
    app.expect_text("Showing the copy of")
    path.write_bytes(b"half")
    app.expect_text("could not be copied")
    assert app.metric("Steps").inner_text() == "300"
    save(path, 700)
    app.expect_text("7 episodes, 700 steps")
    app.goto("Episodes")
    save(path, 900)
    app.expect_text("9 episodes, 900 steps")
    assert app.params["follow"] == ["true"]
