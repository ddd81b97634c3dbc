import numpy as np
import pytest

import inspector
from inspector.batches.batch import named_arrays
from inspector.batches.presets import WINDOW_PRESETS
from inspector.figures.heatmaps import short_number
from inspector.figures.windows import MAX_CONTEXT
from tests.batches.helpers import KINDS, dataset
from tests.ui.batch_helpers import downloaded, drawn, marked, run_snippet
from tests.ui.helpers import EDGES, figures, open_page, problems, texts

LOCATION, TOKENS, ATTENTION, CONTEXT, SAMPLING, OWN_SIDE, OTHER_SIDE = range(7)


@pytest.mark.parametrize("preset", ["d3rlpy", "d3rlpy-inference", "decision-transformer"])
def test_the_heatmaps_hold_what_windows_returns(preset):
    ds = dataset(9, 4)
    at = open_page("windows", ds, preset=preset, context=5, episode=1, step=1)
    batch = inspector.windows(ds, 5, preset=preset).at(1, 1)
    for key, array in batch.items():
        np.testing.assert_allclose(drawn(figures(at)[TOKENS], key), array[0].reshape(array.shape[1], -1).T)
    assert at.dataframe[0].value["Shape"].tolist() == [str(list(array.shape)) for array in batch.values()]
    window = next(trace for trace in figures(at)[LOCATION].data if trace.name == "real step")
    assert (window.base[0] + 0.5, window.x[0]) == ((1, 3) if preset == "decision-transformer" else (0, 2))


def test_values_are_shown_scaled_as_in_the_snippet_or_raw():
    ds, options = dataset(6), {"observation_scaler": "min_max", "reward_scaler": "shift", "shift": 2, "step": 5}
    at = open_page("windows", ds, context=6, **options)
    np.testing.assert_allclose(drawn(figures(at)[TOKENS], "rewards")[0], ds.rewards[:] + 2)
    expected = run_snippet(at, ds)["batch"]["observations"][0].T
    np.testing.assert_array_equal(drawn(figures(at)[TOKENS], "observations"), expected)
    raw = figures(open_page("windows", ds, context=6, values="Raw", **options))[TOKENS]
    np.testing.assert_array_equal(drawn(raw, "observations"), ds.observations[:].T)


def test_fully_masked_rows_are_warned_of_until_the_cure_is_applied():
    at = open_page("windows", dataset(4), context=2, step=0)
    expected = np.full((6, 6), 2)
    expected[3:] = np.tri(6)[3:] * [0, 0, 0, 1, 1, 1]
    np.testing.assert_array_equal(figures(at)[ATTENTION].data[0].z, expected)
    assert "3 attention rows are fully masked" in texts(at) and "attend to itself" in texts(at)
    at.toggle(key="diagonal").set_value(True).run()
    expected[:3] = np.eye(6)[:3]
    np.testing.assert_array_equal(figures(at)[ATTENTION].data[0].z, expected)
    assert not at.warning


def test_a_step_that_is_never_trained_on_stands_out():
    at = open_page("windows", dataset(4, end="truncated"), context=2, step=3)
    counts, never = figures(at)[SAMPLING].data
    assert list(counts.y) == [2, 2, 1, 0] and list(never.x) == [3]
    assert "never trains on 1 step" in texts(at) and "never samples this window" in texts(at)
    assert list(figures(at)[CONTEXT].data[0].y) == pytest.approx([0, 1 / 6, 1 / 2])


def test_two_presets_differ_in_the_marked_cells():
    at = open_page("windows", dataset(4), context=3, step=1, versus="d3rlpy-inference")
    # The hidden action, two shifted rewards, and on one side the three terminal flags.
    assert [marked(figures(at)[side], "differs") for side in (OWN_SIDE, OTHER_SIDE)] == [6, 3]
    assert "the newest action" in at.dataframe[-1].value["Differs in"].tolist()
    lined_up = open_page("windows", dataset(9), context=3, step=5, line_up="true")
    assert "**decision-transformer** holds steps 3 to 5" in texts(lined_up)


def test_the_longest_context_stays_small_for_the_browser():
    at = open_page("windows", dataset(30_000, width=50), context=MAX_CONTEXT, step=1500)
    assert sum(len(chart.proto.spec) for chart in at.get("plotly_chart")) < 2 * 10**6


@pytest.mark.parametrize("edge", EDGES)
def test_the_rarer_options_cope_with_every_edge(edge):
    options = {"preset": "decision-transformer", "top_step_fraction": 0.5, "side": "right", "action_scaler": "min_max"}
    at = open_page("windows", EDGES[edge](), **options)
    assert len(figures(at)) == 7 or "cannot be fitted" in at.error[0].value


@pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_every_preset_is_drawn_and_downloaded(kind, monkeypatch):
    ds = KINDS[kind]()
    for preset in list(WINDOW_PRESETS)[list(KINDS).index(kind) % 2 :: 1 if kind == "dict" else 2]:
        at, file = downloaded(monkeypatch, "windows", ds, preset=preset, episode=3, step=28, versus="none")
        assert not at.error and (file.pop("episode"), file.pop("step")) == (3, 28), preset
        np.testing.assert_equal(file, dict(named_arrays(inspector.windows(ds, preset=preset).at(3, 28))))


def test_the_raw_download_is_raw(monkeypatch):
    ds = dataset(6)
    _, file = downloaded(monkeypatch, "windows", ds, preset="decision-transformer", context=6, step=0, values="Raw")
    np.testing.assert_array_equal(file["states"][0], ds.observations[:])
    assert file["rtg"][0, 0] == pytest.approx(ds.rewards[:].sum())


def test_a_chunk_shows_where_each_field_lies_and_which_cells_repeat():
    at = open_page("windows", dataset(6), preset="lerobot-diffusion", context=4, step=4)
    location, values = figures(at)[:2]
    assert list(location.layout.yaxis.ticktext)[1:] == ["observation", "action", "next.reward"]
    real, repeated = (
        next(trace for trace in location.data if trace.name == name) for name in ("real step", "repeated step")
    )
    assert [(base + 0.5, x) for base, x in zip(real.base, real.x, strict=True)] == [(3, 2), (3, 3), (4, 1)]
    assert (repeated.base, repeated.x, repeated.y) == ((5.5,), (1,), (2,))
    assert marked(values, "repeated step") == 2 and not marked(values, "padding")
    assert next(trace for trace in values.data if trace.name == "next.reward").x0 == 1
    assert "1 repeated step" in texts(at) and "True = padding" in texts(at)
    assert "There is no mask" in texts(open_page("windows", dataset(6), preset="diffusion-policy"))


def test_burn_in_counts_among_the_steps_that_are_never_trained_on():
    at = open_page("windows", dataset(200, 30), preset="acme-r2d2", step=0)
    assert "never trains on 70 steps, in 2 episodes" in texts(at) and marked(figures(at)[LOCATION], "burn-in") == 40


def test_a_frame_stack_is_shown_as_frames():
    at = open_page("windows", KINDS["image"](), preset="gymnasium-frames", step=1)
    captions = [image.captions[0] for image in at.image]
    assert captions == [":orange[repeats step 0]"] * 2 + ["step 0", "step 1"]


def test_the_step_stays_when_the_preset_or_the_use_changes():
    at = open_page("windows", dataset(40), context=5)
    at.selectbox(key="preset").select("decision-transformer").run()
    assert at.slider(key="step").value == 11
    next(group for group in at.main.button_group if group.key == "use").set_value("action chunks").run()
    assert at.selectbox(key="preset").value == "lerobot-act" and at.number_input(key="context").value == 100
    assert at.slider(key="step").value == 11


def test_an_emptied_number_is_not_used():
    at = open_page("windows", ds := dataset(1100), preset="decision-transformer", step=1099)
    for key in ("max_timestep", "return_scale"):
        at.text_input(key=key).set_value("").run()
    batch = run_snippet(at, ds)["batch"]
    assert problems(at) == [] and batch["timesteps"][0, -1] == 1099 and batch["rtg"][0, -2] == ds.rewards[-1]


def test_every_key_of_a_dict_is_drawn_or_can_be_chosen():
    def keyed(n):
        return open_page("windows", dataset(3, observations={f"k{i}": np.ones(3) for i in range(n)}))

    assert drawn(figures(keyed(9))[TOKENS], "observations.k8").shape == (1, 20)
    assert "observations.k29" in keyed(30).multiselect(key="keys").options


def test_numbers_fit_their_cells():
    values = [0.0, -0.0, 12.0, -0.0421, 0.000625, 0.0042, 1.234, -123.4, -5e5, np.nan, -np.inf]
    assert list(map(short_number, values)) == [
        "0",
        "0",
        "12",
        "-.042",
        "6.3e-4",
        ".0042",
        "1.23",
        "-123",
        "-5e5",
        "nan",
        "-inf",
    ]
