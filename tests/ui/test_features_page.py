import numpy as np
import pytest
import streamlit as st

from inspector import Dataset
from inspector.analysis import features
from tests.ui.helpers import figures, open_page, texts


def edges_of(bars):
    half = np.asarray(bars.width) / 0.92 / 2
    edges = np.append(bars.x - half, bars.x[-1] + half[-1])
    return edges + np.r_[-1e-9, np.zeros(len(half) - 1), 1e-9]


def test_the_table_and_figures_hold_numpys_values_for_four_hundred_dimensions():
    rng = np.random.default_rng(0)
    observations, actions = rng.normal(size=(300, 400)), rng.integers(3, size=300)
    observations[:, 7], observations[11, 9] = 2.5, np.nan
    ds = Dataset.from_arrays(observations=observations, actions=actions, terminated=np.arange(300) % 10 == 9)
    at = open_page("features", ds, dimension="observation[399]", across="observation[3]", up="observation[5]")

    assert "Of **401 dimensions**, **1** is constant (observation[7]) and **1** holds NaN" in texts(at)
    table = at.dataframe[0].value[:400]
    for name, statistic in {"Min": np.nanmin, "Max": np.nanmax, "Mean": np.nanmean, "Std": np.nanstd}.items():
        np.testing.assert_allclose(table[name], statistic(observations, axis=0), rtol=1e-3)
    assert table["Not finite"].tolist() == np.isnan(observations).sum(axis=0).tolist()

    steps, initial, counts, coverage = (figure.data[0] for figure in figures(at))
    np.testing.assert_array_equal(steps.y, np.histogram(observations[:, 399], edges_of(steps))[0])
    np.testing.assert_array_equal(initial.y, np.histogram(observations[::10, 399], edges_of(initial))[0])
    np.testing.assert_array_equal(counts.y, np.bincount(actions))
    expected = np.histogram2d(observations[:, 3], observations[:, 5], [coverage.x, coverage.y])[0]
    np.testing.assert_array_equal(coverage.customdata, expected.T)
    assert expected.sum() == 300


def test_continuous_actions_show_their_saturation_and_text_is_left_out_with_a_word():
    actions = np.clip(np.random.default_rng(0).normal(size=(200, 2)), -1, 1)
    at = open_page("features", Dataset.from_arrays(observations=np.array(["go"] * 200), actions=actions))
    low, high = figures(at)[2].data
    assert low.y == pytest.approx((actions <= -0.998).mean(axis=0))
    assert high.y == pytest.approx((actions >= 0.998).mean(axis=0))
    assert "text has no range: observation" in texts(at)


def test_the_shown_python_gives_the_tables_values_for_images():
    images = np.random.default_rng(0).integers(0, [50, 100, 250], (5, 16, 16, 3), np.uint8)
    names = {"source": Dataset.from_arrays(observations=images, actions=np.arange(5))}
    at = open_page("features", names["source"])
    with pytest.warns(UserWarning, match="a row per channel"):
        exec(at.code[0].value, names)
    np.testing.assert_allclose(at.dataframe[0].value["Std"], names["statistics"]["std"])
    np.testing.assert_allclose(names["statistics"]["std"][:3], images.std(axis=(0, 1, 2)))


def test_narrow_ranges_constants_and_extras_can_be_read():
    observations = np.column_stack([np.linspace(10_000.1, 10_000.9, 9), np.ones((9, 5))])
    ds = Dataset.from_arrays(observations=observations, actions=np.arange(9), extras={"force": np.arange(9) / 4})
    at = open_page("features", ds)
    table = at.dataframe[0].value.set_index("Dimension")[["Min", "Max", "Range", "Mean"]]
    assert table.loc["observation[0]"].tolist() == [10_000.1, 10_000.9, pytest.approx(0.8), 10_000.5]
    assert table.loc["force"].tolist() == [0, 2, 2, 1]
    assert ", ".join(f"observation[{i}]" for i in range(1, 6)) in texts(at)


def test_a_large_dataset_shows_its_first_steps_until_all_are_read(monkeypatch):
    profile, n = features.profile, 5_000_000

    def never_finishing(dims):
        return profile(dims) if len(dims.column) < n else st.stop()

    ds = Dataset.from_arrays(observations=np.arange(n, dtype=np.float32), actions=np.zeros(n, np.int8))
    with monkeypatch.context() as patch:
        patch.setattr(features, "profile", never_finishing)
        at = open_page("features", ds)
    assert "only the first 1,048,576 of 5,000,000 steps" in texts(at)
    assert "constant" not in texts(at)
    assert at.run().dataframe[0].value["Max"][0] == n
    assert "only the first" not in texts(at)


@pytest.mark.parametrize(("across", "noted"), [("gone", True), ("observation[0]", False), ("observation[2]", False)])
def test_only_a_link_that_does_not_fit_gets_a_note(across, noted):
    assert ("does not fit" in texts(open_page("features", across=across))) == noted
