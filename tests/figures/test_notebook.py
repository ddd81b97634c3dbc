"""`inspector.plot` and `inspector.report`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import inspector
from inspector.batches.kinds import KINDS
from inspector.ui.settings import SAMPLE_FOLDER
from tests.ui.batch_helpers import drawn, marked
from tests.ui.edges import EDGES, episodes

PRESETS = [(kind, preset) for kind in KINDS for preset in KINDS[kind].presets]


def test_a_dataset_shows_each_episode_once_by_length_and_once_by_return():
    figure = inspector.plot(episodes([3, 5, 5], reward=lambda n: np.full(n, 2.0)))
    found = [{x: y for x, y in zip(trace.x, trace.y, strict=True) if y} for trace in figure.data]
    assert found == [{3: 1, 5: 2}, {6: 1, 10: 2}]


def test_an_episode_shows_its_own_values():
    episode = episodes([3, 5]).episode(1)
    lines = {trace.name: trace.y for trace in inspector.plot(episode).data}
    assert lines["reward"] == pytest.approx(episode.rewards)
    assert lines["return-to-go"][0] == pytest.approx(episode.rewards.sum())
    assert lines["[2]"] == pytest.approx(episode.observations[:, 2])


def test_a_padded_batch_hatches_its_padding_and_tensors_give_the_same_values():
    batch = inspector.pad(episodes([3, 5]))
    figure = inspector.plot(batch)
    assert marked(figure, "padding") == 2 * len(batch.cells)
    for shown in (figure, inspector.plot(batch.to_torch())):
        assert drawn(shown, "observations") == pytest.approx(batch["observations"][..., 0])


def test_one_window_and_a_batch_of_transitions_show_every_entry():
    ds = episodes([3, 5])
    window, steps = inspector.windows(ds, 4).at(1, 1), inspector.transitions(ds)[:]
    assert drawn(inspector.plot(window), "observations") == pytest.approx(window["observations"][0].T)
    assert drawn(inspector.plot(steps), "next_observation") == pytest.approx(steps["next_observation"].T)


@pytest.mark.parametrize(("kind", "preset"), PRESETS)
def test_every_preset_is_drawn(kind, preset):
    rows = KINDS[kind].rows(episodes([90, 130], observe=lambda n: np.arange(n * 4.0).reshape(n, 4)), preset=preset)
    for batch in (rows, rows[:1]):
        assert any(trace.type == "heatmap" for trace in inspector.plot(batch).data)


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")
def test_odd_data_is_drawn(edge):
    ds = EDGES[edge]()
    for thing in (ds, ds.episode(0), inspector.pad(ds), inspector.windows(ds).at(0, 0), *inspector.check(ds).findings):
        assert "<b>__bold__" not in inspector.plot(thing).to_json().encode().decode("unicode_escape", "ignore")


def test_a_finding_is_drawn_and_is_pickled_without_its_dataset():
    finding = inspector.check(inspector.load(SAMPLE_FOLDER / "cartpole_broken")).findings[0]
    assert inspector.plot(finding).data
    with pytest.raises(inspector.InspectorError, match="without its dataset"):
        inspector.plot(pickle.loads(pickle.dumps(finding)))


def test_a_fault_of_a_batch_is_outlined():
    ds = episodes([30, 40])
    batch = {"observations": ds.observations[:60].reshape(6, 10, 3), "rewards": ds.rewards[1:61].reshape(6, 10)}
    report = inspector.check_batch(batch, ds)
    for thing in (report, report.findings[0]):
        assert marked(inspector.plot(thing), "differs from the dataset") == 10


@pytest.mark.parametrize("thing", [None, "data.npz", {}, episodes([2]).select([]), inspector.check(episodes([2]))])
def test_other_things_are_refused(thing):
    with pytest.raises(inspector.InspectorError):
        inspector.plot(thing)


def test_a_preset_that_gives_no_window_says_so():
    with pytest.raises(inspector.InspectorError, match="no window to plot"):
        inspector.plot(inspector.windows(episodes([3]), preset="dreamer"))


def test_a_report_replaces_a_file_only_on_request_and_never_its_source(tmp_path):
    inspector.export(episodes([3, 5]), source := tmp_path / "steps.npz")
    ds = inspector.load(source)
    page = inspector.report(ds, tmp_path / "report.html").read_text("utf-8")
    assert "2 episodes of 3 to 5 steps" in page
    assert str(tmp_path) not in page
    with pytest.raises(inspector.InspectorError, match="exists already"):
        inspector.report(ds, tmp_path / "report.html")
    with pytest.raises(inspector.InspectorError, match="would change the source"):
        inspector.report(ds, source, overwrite=True)


def test_neither_imports_streamlit(tmp_path):
    script = (
        "import sys, inspector; ds = inspector.load(sys.argv[1]); inspector.plot(ds);"
        "inspector.report(ds, sys.argv[2]); sys.exit('streamlit' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, SAMPLE_FOLDER / "pendulum.hdf5", tmp_path / "r.html"], check=True)
