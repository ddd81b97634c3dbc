import numpy as np
import pytest

import inspector
from inspector.batches.batch import named_arrays
from inspector.batches.presets import PAD_PRESETS
from inspector.figures import padding as padding_figures
from tests.batches.helpers import KINDS, dataset
from tests.ui.batch_helpers import downloaded, drawn, marked, run_snippet
from tests.ui.helpers import EDGES, figures, open_page, problems, texts

LENGTHS = (5, 2, 3)


@pytest.mark.parametrize("preset", ["default", "torch", "trax", "trax-ppo"])
def test_the_heatmaps_hold_what_pad_returns(preset):
    ds = dataset(*LENGTHS)
    at = open_page("padding", ds, preset=preset, side="left", value=-1, entry=1, pad_to="Multiple", boundary=4)
    batch = inspector.pad(ds, preset=preset, side="left", value=-1, boundary=4)
    figure, key = figures(at)[0], next(key for key in batch if "mask" in key)
    np.testing.assert_array_equal(drawn(figure, key), batch[key])
    np.testing.assert_array_equal(drawn(figure, "observations"), batch["observations"][..., 1])
    np.testing.assert_array_equal(drawn(figure, "rewards"), batch["rewards"])
    assert marked(figure, "padding") == 3 * 14
    assert marked(figure, "observation after the last action") == 3 * preset.startswith("trax")
    assert "58.3% of this batch is padding" in texts(at).replace("*", "")
    assert ("True = padding" if preset == "torch" else "= real step") in texts(at)
    assert "Fully masked attention rows" in texts(at)
    assert at.dataframe[0].value["Shape"].tolist() == [str(list(array.shape)) for array in batch.values()]


def test_a_real_zero_and_a_real_nan_are_not_drawn_as_padding():
    ds = dataset(2, rewards=np.array([0, np.nan])) + dataset(1)
    figure = padding_figures.padding_figure(padding_figures.pad_view(ds, slice(2)), ["rewards"])
    real = next(trace for trace in figure.data if trace.name == "rewards")
    assert real.z[0][0] == 0 and np.isnan(real.z[1][1])
    assert (marked(figure, "padding"), marked(figure, "not finite")) == (2, 1)


def test_cut_steps_and_zeroed_rewards_are_marked_and_counted():
    ds = dataset(3, rewards=np.array([1.0, 9, 9])) + dataset(1)
    at = open_page("padding", ds, pad_to="Fixed", length=2, reward_high=5)
    figure = figures(at)[0]
    assert drawn(figure, "rewards")[0].tolist() == [1, 0] and marked(figure, "reward set to 0") == 1
    assert "1 cut" in [note.text for note in figure.layout.annotations]
    assert "cuts 1 step" in texts(at) and "sets 1 reward to 0" in texts(at)


def test_the_token_layout_is_the_batch_that_the_snippet_makes():
    ds = dataset(*LENGTHS)
    at = open_page("padding", ds, preset="trax-ppo", tokens="true", boundary=5)
    batch, figure = run_snippet(at, ds)["batch"], figures(at)[0]
    np.testing.assert_array_equal(drawn(figure, "tokens"), batch["actions"])
    np.testing.assert_array_equal(drawn(figure, "significance_map")[0], batch["significance_map"])
    assert "4 observation tokens and then 1 action token" in texts(at)


def test_a_pad_value_goes_to_the_fields_that_can_hold_it():
    ds = dataset(2, 1)
    at = open_page("padding", ds, value="nan")
    batch = run_snippet(at, ds)["batch"]
    assert np.isnan(batch["rewards"][1, 1]) and batch["actions"][1, 1] == 0
    assert "actions are int64, which cannot hold nan" in texts(at)


def test_waste_is_drawn_for_random_and_sorted_batches():
    shuffled, by_length = figures(open_page("padding", dataset(*[1, 8] * 8), batch_size=8))[-1].data
    assert list(by_length.x) == [1, 2, 4, 8] and by_length.y[0] == 0
    assert shuffled.y[0] == by_length.y[-1] == 1 - 4.5 / 8


def test_long_rows_are_paged_and_heavy_observations_left_out(monkeypatch):
    monkeypatch.setattr(padding_figures, "PREVIEW_BYTES", 2**20)
    ds = dataset(20_000, 5, width=20)
    at = open_page("padding", ds, preset="trax", **{"from": 12_000})
    np.testing.assert_array_equal(drawn(figures(at)[0], "rewards")[0], ds.rewards[12_000:20_000])
    assert "observations are too large to draw" in texts(at)


@pytest.mark.parametrize("edge", EDGES)
def test_the_rarer_options_cope_with_every_edge(edge):
    options = {"preset": "trax-ppo", "tokens": "true", "value": -1, "reward_low": 0, "episodes": "90-x", "boundary": 4}
    assert "Showing the first episodes" in texts(open_page("padding", EDGES[edge](), **options))


def test_the_range_of_tokens_holds_the_final_observations():
    lake = dataset(2, observations=np.array([0, 4, 15]))
    batch = run_snippet(open_page("padding", lake, preset="trax-ppo", tokens="true", boundary=2), lake)["batch"]
    assert batch.decode()["observations"].tolist() == [[0, 4, 15]]
    falling = dataset(2, observations=np.array([1.0, 2, 300]))
    batch = run_snippet(open_page("padding", falling, preset="trax-ppo", tokens="true", boundary=2), falling)["batch"]
    assert batch.decode()["observations"][0, -1] == pytest.approx(300, rel=0.01)


def test_the_download_is_the_batch_with_its_episodes_numbers(monkeypatch):
    ds = dataset(*[2, 3] * 7)
    at, file = downloaded(monkeypatch, "padding", ds, preset="trax-ppo", tokens="true", episodes="10-13")
    assert file.pop("episode").tolist() == [10, 11, 12, 13]
    np.testing.assert_equal(file, dict(run_snippet(at, ds)["batch"]))
    assert file["observation_mask"].ndim == 1


def test_an_empty_pad_value_is_zero():
    at = open_page("padding", ds := dataset(2, 1), value=-1)
    at.text_input(key="value").set_value("").run()
    assert problems(at) == [] and run_snippet(at, ds)["batch"]["rewards"][1, 1] == 0


def test_packed_rows_show_their_segments_their_attention_and_the_saving():
    ds = dataset(*LENGTHS)
    at = open_page("padding", ds, preset="packed", row_length=5)
    batch, attention = figures(at)
    assert drawn(batch, "position_ids").tolist() == [[0, 1, 2, 3, 4], [0, 1, 2, 0, 1]]
    allowed = inspector.pad(ds, preset="packed", length=5, names={"attention": "allowed"})["allowed"]
    np.testing.assert_array_equal(attention.data[0].z, allowed[1, 0])
    assert "33.3% fewer rows" in texts(at) and "from 33.3% of the cells to 0%" in texts(at)


@pytest.mark.parametrize("kind", KINDS)
def test_every_preset_is_drawn_and_downloaded(kind, monkeypatch):
    for preset in PAD_PRESETS:
        at, file = downloaded(monkeypatch, "padding", ds := KINDS[kind](), preset=preset)
        del file["episode"]
        expected = dict(named_arrays(run_snippet(at, ds)["batch"]))
        np.testing.assert_equal(file, expected)
        assert not at.error and at.dataframe[-1].value["Shape"].tolist() == [
            str(list(a.shape)) for a in expected.values()
        ]
