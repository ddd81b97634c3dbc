"""The real server in a real browser."""

import re

import numpy as np
import pytest
from pyarrow import csv

from inspector.ui.kit.navigation import PAGES
from inspector.ui.settings import SAMPLE_FOLDER
from tests.ui.edges import MARKUP

expect = pytest.importorskip("playwright.sync_api").expect

_HOVERS, _HOVER_MS = 50, 300


def centre(app, chart, trace, index):
    """Of a bar or a point."""
    marks = app.page.locator(".js-plotly-plot").nth(chart).locator(".trace").nth(trace).locator(".point")
    marks.nth(index).scroll_into_view_if_needed()
    box = marks.nth(index).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def click_mark(app, *mark):
    for _ in range(_HOVERS):  # a chart that is still taking its size misses the pointer
        app.page.mouse.move(0, 0)
        app.page.mouse.move(*centre(app, *mark))
        app.page.wait_for_timeout(_HOVER_MS)
        if app.page.locator(".hovertext").count():
            break
    with app.rerun():
        app.page.mouse.down()
        app.page.mouse.up()


@pytest.fixture
def lengths():
    file = np.load(SAMPLE_FOLDER / "lunarlander_mixed.npz")
    return np.diff([-1, *np.flatnonzero(file["terminated"] | file["truncated"]), len(file["rewards"]) - 1])


def test_from_an_upload_through_every_page_to_a_download(app, tmp_path):
    rng, requests = np.random.default_rng(0), []
    source = {
        "observations": rng.normal(size=(90, 2)).astype(np.float32),
        "actions": rng.integers(4, size=90),
        "rewards": rng.normal(size=90),
        "terminals": np.isin(np.arange(90), [11, 40, 89]),
        MARKUP: np.arange(90),
    }
    np.savez(tmp_path / "mine.npz", **source)
    app.page.on("request", lambda request: requests.append(request.url))
    app.open()
    app.upload(tmp_path / "mine.npz")
    expect(app.metric("Steps")).to_have_text("90")
    for page in PAGES[1:]:
        app.goto(page.capitalize())
        assert re.fullmatch(r"upload:\w+/mine.npz", *app.params["source"])
        assert app.page.get_by_test_id("stAlertContentError").count() == 0 or page == "checks"

    app.goto("Windows")
    app.fill("Context length", 7)
    assert app.params["context"] == ["7"]

    app.goto("Export")
    table = csv.read_csv(app.download("Download")).to_pandas()
    np.testing.assert_array_equal(table["episode"], np.repeat([0, 1, 2], [12, 29, 49]))
    np.testing.assert_array_equal(table[["observation_0", "observation_1"]].astype("f4"), source["observations"])
    for column, name in (("action", "actions"), ("reward", "rewards"), ("terminated", "terminals")):
        np.testing.assert_array_equal(table[column], source[name])
    assert [url for url in requests if not url.startswith((app.url, "blob:", "data:")) or "missing.png" in url] == []


def test_a_brush_selects_and_a_reload_keeps_it(app, lengths):
    app.open()
    with app.rerun():
        app.page.get_by_text("Drag to select").first.click()
    app.page.wait_for_function("document.querySelector('.js-plotly-plot')?._fullLayout?.dragmode === 'select'")
    (left, y), (right, _) = centre(app, 0, 0, 1), centre(app, 0, 0, 6)
    with app.rerun():
        app.page.mouse.move(left, y - 20)
        app.page.mouse.down()
        app.page.mouse.move(right, y - 20, steps=5)
        app.page.mouse.up()
    brushed = str(((lengths >= 60) & (lengths <= 119)).sum())
    expect(app.metric("Episodes")).to_have_text(brushed)
    app.page.reload()
    expect(app.metric("Episodes")).to_have_text(brushed)
    app.click("Clear")
    expect(app.metric("Episodes")).to_have_text(str(len(lengths)))


def test_a_bar_a_row_and_a_point_lead_to_their_episodes(app, lengths):
    app.open()
    click_mark(app, 0, 1, -1)
    app.expect_text(f"Length 300 to 309: {(lengths == 300).sum()} episodes")
    app.wait_until_idle()
    table = app.page.get_by_test_id("stDataFrame").first
    expect(table.get_by_test_id("glide-cell-1-2")).to_be_attached()
    table.hover(position={"x": 110, "y": 110})
    table.click(position={"x": 110, "y": 110}, delay=100)  # in its third row
    app.expect_text(f"Episode {np.flatnonzero(lengths == 300)[2]} has 300 steps")
    app.goto("Overview")
    click_mark(app, 3, 2, 0)  # the open episode, in episode order
    app.expect_text(f"Episode {len(lengths) - 1} has {lengths[-1]} steps")


def test_a_folder_opens_whether_uploaded_whole_or_as_loose_files(app):
    folder = SAMPLE_FOLDER / "cartpole_broken"
    size = f"episodes and {len(np.load(folder / 'rewards.npy')):,} steps"
    app.open("source")
    app.upload(*folder.iterdir())
    app.expect_text(re.compile(rf"6_files was read as \d+ {size}"))
    app.upload(folder)
    app.expect_text(re.compile(rf"cartpole_broken was read as \d+ {size}"))


def test_a_bound_control_follows_each_link_and_stays_in_the_url(app, lengths):
    app.open()
    for order, length in (("Shortest", lengths.min()), ("Longest", lengths.max())):
        app.follow(order)
        app.expect_text(f"has {length} steps")
        assert app.params["order"] == [order]
        app.goto("Overview")
    app.goto("Episodes")
    app.expect_text(f"has {lengths.max()} steps")
    assert app.params["order"] == ["Longest"]


def test_a_question_is_answered_and_an_assumption_undone(app, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(3):  # 60 steps with an end after every 12th
        steps = np.arange(20 * number, 20 * number + 20)
        arrays = {
            "obs": rng.normal(size=(20, 2)),
            "action": steps % 3,
            "reward": np.ones(20),
            "terminal": steps % 12 == 11,
        }
        np.savez(tmp_path / f"buffer_{number}.npz", **arrays)
    app.open(source=tmp_path)
    app.expect_text("nothing shows whether each goes on in the next")
    app.click("One stream: 5 episodes, 60 steps, mean return 12")
    app.expect_text("terminal is taken to mean terminated")
    app.click("Undo")
    app.expect_text("terminal does not say why an episode ended")
    app.goto("Overview")
    expect(app.metric("Episodes")).to_have_text("5")
