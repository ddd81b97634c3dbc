import threading

import numpy as np
import pytest

import inspector
from inspector.core.progress import track
from inspector.ui.kit import check_report
from inspector.ui.parts.overview_charts import brushed_bounds
from inspector.ui.session import data
from inspector.ui.settings import SAMPLE_FOLDER, SAMPLES
from tests.ui.edges import episodes
from tests.ui.helpers import EDGES, figures, open_page, texts


def raw_rewards():
    """Of each episode of the default sample. The last one is open."""
    file = np.load(SAMPLE_FOLDER / "lunarlander_mixed.npz")
    return np.split(file["rewards"].astype(float), np.flatnonzero(file["terminated"] | file["truncated"]) + 1)


def raw_returns(gamma=1.0):
    return np.array([sum(reward * gamma**t for t, reward in enumerate(part)) for part in raw_rewards()])


def metric(at, label):
    return float(next(item.value for item in at.metric if item.label == label).replace(",", ""))


def test_the_app_opens_on_a_sample_whose_histograms_count_every_episode_once():
    at, returns = open_page("overview", gamma=0.99), raw_returns(0.99)
    lengths_chart, returns_chart, by_length, *_ = figures(at)
    for chart, values in ((lengths_chart, [len(part) for part in raw_rewards()]), (returns_chart, returns)):
        centres, half = chart.data[0].x, np.diff(chart.data[0].x)[0] / 2
        expected = np.histogram(values, [*(centres - half), centres[-1] + half])[0]
        np.testing.assert_array_equal(sum(bar.y for bar in chart.data), expected)
        assert expected.sum() == metric(at, "Episodes") == 101
        assert [bar.name for bar in chart.data] == ["terminated", "truncated", "open (incomplete)"]
    for points in by_length.data:
        np.testing.assert_allclose(points.y, returns[list(points.customdata)])


def test_incomplete_episodes_count_only_when_asked_for():
    at = open_page("overview")
    assert metric(at, "Mean return") == pytest.approx(raw_returns()[:-1].mean(), abs=0.05)
    assert "1 is incomplete, and left out" in texts(at)
    at.toggle(key="incomplete").set_value(True).run()
    assert metric(at, "Mean return") == pytest.approx(raw_returns().mean(), abs=0.05)


def test_non_finite_returns_are_counted_and_not_hidden():
    shown = texts(open_page("overview", EDGES["all-NaN rewards"]()))
    assert "2 have returns that are not finite" in shown
    assert "Mean return: –" in shown


def test_one_nan_reward_leaves_the_figures_of_the_other_episodes():
    rewards = np.array([10_000.1, np.nan, 10_000.9, 10_000.5])
    ds = inspector.Dataset.from_arrays(observations=rewards, actions=rewards, rewards=rewards, terminated=np.ones(4))
    at = open_page("overview", ds)
    assert [metric(at, f"{name} return") for name in ("Min", "Median", "Max")] == [10_000.1, 10_000.5, 10_000.9]
    assert "figures are of the other 3" in texts(at)


def test_guesses_are_in_plain_view(tmp_path):
    np.savez(tmp_path / "a.npz", obs=np.arange(9.0), action=np.arange(9), reward=np.ones(9), done=np.arange(9) % 3 == 2)
    (guess, *_), at = inspector.load(tmp_path / "a.npz").assumptions, open_page("overview", tmp_path / "a.npz")
    assert guess.partition("`")[0] in texts(at)
    assert "`" not in at.info[0].value  # options are called by their controls


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_samples_have_only_their_planted_defects(sample):
    report = inspector.check(inspector.load(SAMPLE_FOLDER / sample))
    serious = {finding.id for finding in report.findings if finding.severity != "info"}
    planted = {"cartpole_broken": {"unmarked-reset", "duplicate-episode"}, "ppo_rollout.npz": {"wrong-advantages"}}
    assert serious == planted.get(sample, set())


def test_the_verdict_follows_the_repairs():
    for repairs, verdict in (
        ([], "1 error and 1 warning"),
        (["unmarked-reset", "duplicate-episode"], "No errors or warnings"),
    ):
        at = open_page("overview", "cartpole_broken", repair=repairs)
        assert verdict in texts(at)
    assert "→ 60 episodes" in texts(at)


def test_the_verdict_on_large_data_does_not_hold_up_the_page(monkeypatch):
    allowed, check = threading.Event(), inspector.check
    monkeypatch.setattr(data, "SMALL_BYTES", 0)
    monkeypatch.setattr(inspector, "check", lambda ds: allowed.wait(60) and check(ds))
    at = open_page("overview", episodes([5, 8]))
    assert "Checking for defects" in texts(at)
    assert "Steps: 13" in texts(at)
    allowed.set()
    with check_report._background:  # free again once the check has finished
        pass
    assert "checks passed" in texts(at.run())


def test_a_background_check_stops_once_its_data_is_no_longer_shown(monkeypatch):
    changed, progressed = threading.Event(), []

    def slow_check(ds):
        changed.wait(60)
        progressed.extend(track(range(5), "Checking"))

    monkeypatch.setattr(data, "SMALL_BYTES", 0)
    monkeypatch.setattr(inspector, "check", slow_check)
    at = open_page("overview", episodes([5, 8]))
    at.text_input(key="select-min_length").set_value("6").run()
    changed.set()
    with check_report._background:
        assert progressed == []


def test_a_brush_keeps_exactly_the_episodes_of_its_bars():
    assert brushed_bounds(np.arange(200), 12, 21) == (10, 24)
    values = np.array([0.05, 0.25, 1.0, 1.05, 1.1, 3.95])
    assert brushed_bounds(values, 0.21, 0.29) == (0.2, 0.3)
    low, high = brushed_bounds(values, 0.25, 0.95)  # 1.0 lies on the edge, and belongs to the next bar
    assert values[(values >= low) & (values <= high)].tolist() == [0.25]
    assert brushed_bounds(values, 2, 3) is None


@pytest.mark.parametrize(("option", "offered"), [("min_length", True), ("top_k", False), ("sample", False)])
def test_a_brush_is_offered_only_where_it_would_keep_its_bars(option, offered):
    at = open_page("overview", **{f"select.{option}": 30})
    assert ("Drag to select" in [toggle.label for toggle in at.toggle]) == offered


def test_many_episodes_send_little(monkeypatch):
    monkeypatch.setattr(check_report, "UNASKED_BYTES", 0)
    ds = episodes([1]).select(np.zeros(200_000, int))
    for page in ("overview", "episodes"):
        at = open_page(page, ds)
        assert sum(item.proto.ByteSize() for item in [*at.get("plotly_chart"), *at.dataframe]) < 500_000
