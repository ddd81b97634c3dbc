import numpy as np
import pytest

import inspector
from inspector.figures.evidence import evidence_figure
from inspector.ui.session import data
from inspector.ui.settings import SAMPLE_FOLDER
from tests.checks.defects import DEFECTS
from tests.checks.helpers import NEXT, OBS, dataset, finding, flagged_rows, puck
from tests.checks.trainer import trained_on, with_extras
from tests.ui.helpers import figures, open_page, problems, texts


def broken(name, view="vector"):
    return dataset(DEFECTS[name](puck())[0], view)


@pytest.mark.parametrize(("name", "view"), [*((name, "dict") for name in DEFECTS), ("unmarked-reset", "image")])
def test_every_finding_has_a_small_plot(name, view):
    ds = broken(name, view)
    fig = evidence_figure(ds, finding(ds, name))
    assert 0 < sum(len(trace.x) for trace in fig.data) < 2000


def test_the_plot_of_a_reset_shows_the_next_observation_that_the_rows_do_not_follow():
    data, rows, _ = DEFECTS["unmarked-reset"](puck())
    ds = dataset(data)
    line, marks = evidence_figure(ds, finding(ds, "unmarked-reset"), 1).data[:2]
    (dimension,) = np.flatnonzero(data[OBS][rows[1]] == line.y[line.x == 0])
    assert marks.y[marks.x == 1] == data[NEXT][rows[1], dimension] != line.y[line.x == 1]


@pytest.mark.parametrize(("name", "right_panel"), [("action-shift", 1), ("reward-shift", 0)])
def test_the_plot_of_a_shift_lines_up_for_the_right_row_only(name, right_panel):
    ds = broken(name, "dict")
    lined_up = [np.corrcoef(trace.x, trace.y)[0, 1] > 0.9 for trace in evidence_figure(ds, finding(ds, name)).data]
    assert np.flatnonzero(lined_up).tolist() == [right_panel]


def test_the_plot_of_advantages_shows_the_stored_and_the_right_ones_around_an_end():
    wrong, right = trained_on(puck(), "carry"), trained_on(puck())
    ds = with_extras(puck(), **wrong)
    found = finding(ds, "wrong-advantages")
    row = flagged_rows(ds, found)[2]
    for trace, extras in zip(evidence_figure(ds, found, 2).data, (wrong, right), strict=True):
        assert trace.y[trace.x == 0] == pytest.approx(extras["advantages"][row], abs=1e-4)


def test_a_repair_that_drops_reward_warns_beside_its_button():
    assert "This drops 40 of the" in open_page("checks", broken("action-shift")).warning[0].value


def test_a_repair_is_previewed_applied_and_undone():
    at = open_page("checks", broken("unmarked-reset"))
    assert "| Episodes | 38 | **40** |" in texts(at)
    assert len(figures(at)) == 1
    at.button("apply.unmarked-reset").click().run()
    assert "No errors or warnings" in texts(at)
    assert "episodes 38 → 40" in texts(at)
    at.button("undo.unmarked-reset").click().run()
    assert "1 error" in texts(at)
    assert problems(at) == []


def test_the_preview_of_a_large_dataset_waits_to_be_asked_for(monkeypatch):
    monkeypatch.setattr(data, "SMALL_BYTES", 0)
    at = open_page("checks", broken("timeout-as-terminal"))
    assert "| Episodes" not in texts(at)
    assert "| Terminated | 40 |" in texts(at.toggle("preview.timeout-as-terminal").set_value(True).run())


def test_checks_are_listed_with_what_they_established_or_lack():
    assert "No step counter" in (page := texts(open_page("checks", dataset(puck()))))
    assert "No NaN or infinite values" in page


def test_from_a_finding_to_its_step_and_its_repair(app):
    ds = inspector.load(SAMPLE_FOLDER / "cartpole_broken")
    episode, step = finding(ds, "unmarked-reset").places[0].tolist()
    app.open("checks", source="sample:cartpole_broken")
    with app.rerun():
        app.page.get_by_role("link", name=f"Open episode {episode} at step {step}").click()
    assert "/episodes" in app.page.url
    assert (app.params["episode"], app.params["step"]) == ([str(episode)], [str(step)])

    app.goto("Checks")
    app.click("Apply repair")
    app.goto("Overview")
    app.expect_text(f"holds {inspector.repair(ds, 'unmarked-reset').n_episodes} episodes")
    assert app.params["repair"] == ["unmarked-reset"]
