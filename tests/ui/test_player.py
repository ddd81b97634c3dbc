"""The player, in a real browser."""

import base64
import io

import h5py
import numpy as np
import pytest
from PIL import Image

import inspector
from inspector.ui.settings import SAMPLE_FOLDER
from tests.formats.test_libraries import TRUTHS

expect = pytest.importorskip("playwright.sync_api").expect

# Notes, in every frame that the browser paints, what the player shows.
_WATCH = """player => {
    window.watched = {blank: 0, pictures: {}, cursors: {}, runs: window.finishedRuns};
    const look = () => {
        const step = player.querySelector(".slider").value, images = [...player.querySelectorAll("img")];
        const line = player.querySelector("path.line");
        watched.blank += !player.isConnected || !line?.getBoundingClientRect().width || player.matches(".waiting");
        watched.blank += images.some(image => image.complete && !image.naturalWidth);
        watched.pictures[step] = images.map(image => image.src);
        watched.cursors[step] = player.querySelector(".cursor")?.offsetLeft;
        requestAnimationFrame(look);
    };
    look();
}"""


def watch(app):
    expect(app.page.locator(".player .cursor").first).to_be_attached()
    app.page.locator(".player").evaluate(_WATCH)
    failures = []
    app.page.on("response", lambda response: response.status >= 400 and failures.append(response.url))
    app.page.on("pageerror", failures.append)
    return failures


def play_to(app, last):
    app.page.get_by_role("button", name="Play").click()
    app.expect_text(f"Values at step {last:,}")
    expect(app.page.get_by_role("button", name="Play")).to_be_visible()
    return app.page.evaluate("window.watched")


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def type_step(app, text):
    app.page.get_by_label("Go to step").fill(str(text))
    app.page.get_by_label("Go to step").press("Enter")


def test_the_fetch_sample_plays_three_times_with_no_lost_frame_and_no_blank_chart(app):
    with h5py.File(SAMPLE_FOLDER / "fetch_demos.hdf5") as demos:
        last = int(np.argmax(demos["terminated"][:]))
        cameras = [demos["observations"][name][: last + 1] for name in ("front_camera", "top_camera")]
        instruction = demos["language_instruction"].asstr()[0]
    app.open("episodes", source="sample:fetch_demos.hdf5")
    app.expect_text(instruction)
    failures = watch(app)
    for _ in range(3):
        watched = play_to(app, last)
        type_step(app, 0)
        app.expect_text("Values at step 0")
    assert (failures, watched["blank"]) == ([], 0)
    assert len(watched["pictures"]) > last / 2  # a busy machine paints fewer frames
    for step, urls in watched["pictures"].items():
        np.testing.assert_array_equal([pixels(url) for url in urls], [camera[int(step)] for camera in cameras])
    cursors = [watched["cursors"][step] for step in sorted(watched["cursors"], key=int)]
    assert (np.diff(cursors) > 0).all()
    assert app.page.evaluate("window.finishedRuns") - watched["runs"] <= 3 * 3  # at each pause, and never for a frame


def test_a_video_plays(app):
    path = TRUTHS["lerobot/v30-video"]["path"]
    frames = inspector.load(path).episode(1).observations["images"]["top"]
    app.open("episodes", source=str(path), episode=1)
    failures = watch(app)
    watched = play_to(app, len(frames) - 1)
    assert (failures, watched["blank"]) == ([], 0)
    assert {"0", str(len(frames) - 1)} <= watched["pictures"].keys()
    for step, (url,) in watched["pictures"].items():
        np.testing.assert_array_equal(pixels(url), frames[int(step)])


def test_a_long_episode_is_scrubbed_typed_and_played_across_its_batches(app, tmp_path):
    t = np.arange(2100)
    frames = np.broadcast_to((t % 200 + 50).astype(np.uint8)[:, None, None, None], (len(t), 8, 8, 3))
    np.savez(tmp_path / "long.npz", observations=frames, actions=t, rewards=t * 0.0, terminals=t == t[-1])
    app.open("episodes", source=str(tmp_path / "long.npz"), curves='["action"]')
    readout, image = app.page.locator(".legend output"), app.page.locator(".player img")

    type_step(app, 1500)
    app.expect_text("Values at step 1,500")
    expect(readout).to_have_text("1500")
    assert pixels(image.get_attribute("src"))[0, 0, 0] == 150
    app.page.get_by_role("slider", name="Step").press("ArrowRight")
    app.expect_text("Values at step 1,501")
    plot = app.page.locator(".plot")
    plot.click(position={"x": plot.bounding_box()["width"] * 0.9, "y": 20})
    expect(readout).not_to_have_text("1501")
    clicked = int(readout.inner_text())
    assert clicked == pytest.approx(1900, abs=5)
    app.expect_text(f"Values at step {clicked:,}")
    app.page.reload()
    expect(readout).to_have_text(str(clicked))

    failures = watch(app)
    app.page.get_by_label("Speed").select_option("16")
    watched = play_to(app, 2099)
    assert (failures, watched["blank"]) == ([], 0)
    assert all(pixels(url)[0, 0, 0] == int(step) % 200 + 50 for step, (url,) in watched["pictures"].items())


def test_another_episode_stops_the_player_at_its_start_with_its_row_in_sight(app):
    app.open("episodes", step=30, **{"select.top_k": 60})
    app.page.get_by_role("button", name="Play").click()
    app.fill("Episode", 45)
    expect(app.page.get_by_label("Go to step")).to_have_value("0")
    expect(app.page.get_by_role("button", name="Play")).to_be_visible()
    expect(app.page.get_by_test_id("stDataFrame").first.get_by_test_id("glide-cell-1-2")).to_have_text("45")
