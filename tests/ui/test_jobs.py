"""What people open the app for, done in a browser with only the controls in view."""

import numpy as np
import pandas as pd
import pytest

from inspector.ui.settings import SAMPLE_FOLDER
from tests.formats.test_libraries import TRUTHS

expect = pytest.importorskip("playwright.sync_api").expect


def lengths_of(ends):
    """Of the episodes that these flags end, and of the steps that follow the last one."""
    return np.diff(np.unique([-1, *np.flatnonzero(ends), len(ends) - 1]))


def test_find_the_worst_episode_of_a_wrapped_buffer_with_parallel_environments(app):
    truth = TRUTHS["sb3/cartpole-3-envs-wrapped"]
    episodes = truth["episodes"]
    # Each environment's newest episode is open, and its oldest, which comes next, may have lost its start.
    complete = [i for i in range(1, len(episodes)) if "open" not in (episodes[i - 1]["end"], episodes[i]["end"])]
    worst = min(complete, key=lambda i: episodes[i]["return"])
    assert episodes[worst]["return"] > min(episode["return"] for episode in episodes)

    app.open()
    app.upload(truth["path"])
    expect(app.metric("Episodes")).to_have_text(str(len(episodes)))
    expect(app.metric("Min return")).to_have_text(f"{episodes[worst]['return']:g}")
    app.follow("Worst episode")
    app.expect_text(
        f"Episode {worst} has {episodes[worst]['length']} steps and a return of {episodes[worst]['return']:g}."
    )


def test_map_a_csv_with_odd_names_and_download_parquet(app, tmp_path):
    t = np.arange(20)
    log = pd.DataFrame({"wobble": t / 8, "tilt": t / -4, "lever": t % 3, "biscuits": t * 1.5, "finito": t % 5 == 4})
    log.to_csv(tmp_path / "log.csv", index=False)

    app.open()
    app.upload(tmp_path / "log.csv")
    expect(app.page.get_by_role("heading", level=1)).to_have_text("Source")
    roles = {"wobble": "Observation", "tilt": "Observation", "lever": "Action", "biscuits": "Reward"}
    for column, role in (roles | {"finito": "Terminated"}).items():
        app.choose(role, column)
    app.expect_text("log.csv was read as 4 episodes and 20 steps")
    app.goto("Export")
    app.choose("Format", "Parquet")
    table = pd.read_parquet(app.download("Download"))
    np.testing.assert_array_equal(table["episode"], t // 5)
    np.testing.assert_array_equal(np.stack(table["observation"]), log[["wobble", "tilt"]])
    np.testing.assert_array_equal(table[["action", "reward", "terminated"]], log[["lever", "biscuits", "finito"]])


def test_pick_a_context_length_and_confirm_the_mask_at_both_ends(app):
    file, context = np.load(SAMPLE_FOLDER / "lunarlander_mixed.npz"), 8
    lengths = lengths_of(file["terminated"] | file["truncated"])
    steps_left = np.concatenate([np.arange(length) + 1 for length in lengths])  # a window starts at each step

    app.open("windows")
    app.choose("Preset", "decision-transformer")
    app.fill("Context length", context)
    assert np.maximum(context - steps_left, 0).mean() / context == pytest.approx(0.024, abs=5e-4)
    app.expect_text(f"At context length {context}, padding is 2.4%")
    app.slide("Step", "Home")
    app.expect_text("At step 0 of episode 0, the model sees steps 0 to 7 and no padding")
    app.expect_heatmap("attention_mask", [[1] * context])
    app.fill("Go to step", 3)
    app.expect_text("At step 3 of episode 0, the model sees steps 3 to 10")
    assert app.params["step"] == ["3"]
    app.slide("Step", "End")
    app.expect_text(f"the model sees step {lengths[0] - 1} and 7 steps of padding on the left")
    app.expect_heatmap("attention_mask", [[None] * 7 + [1]])
    with np.load(app.download("Download this window")) as window:
        assert window["attention_mask"].tolist() == [[0] * 7 + [1]]
        assert window["timesteps"][0, -1] == lengths[0] - 1


def test_repair_the_broken_sample_and_send_the_link_and_the_report(app, new_tab):
    arrays = {path.stem: np.load(path) for path in (SAMPLE_FOLDER / "cartpole_broken").iterdir()}
    resets = np.append((arrays["next_observations"][:-1] != arrays["observations"][1:]).any(axis=1), True)
    n_episodes = len(lengths_of(resets | arrays["terminated"]))

    app.open()
    app.choose("Sample", "CartPole, broken on purpose")
    app.expect_text("1 error and 1 warning")
    app.follow("See the checks")
    app.click("Apply repair")
    app.expect_text("Repaired unmarked-reset")
    report = app.download("Download report").read_text("utf-8")
    assert f"{n_episodes} episodes of" in report
    assert "unmarked-reset" in report.partition("Changed since loading")[2].partition("</div>")[0]

    colleague = new_tab()
    colleague.visit(app.page.url.removeprefix(f"{app.url}/"))
    colleague.expect_text("Repaired unmarked-reset")
    colleague.expect_text(f"→ {n_episodes} episodes")
