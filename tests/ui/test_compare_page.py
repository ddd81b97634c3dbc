import shlex

import numpy as np
import pandas as pd
import pytest

import inspector
from inspector.cli import main
from inspector.ui.settings import SAMPLE_FOLDER
from tests.ui.helpers import figures, open_page, source_text, switch, texts

SAMPLE = "lunarlander_mixed.npz"


@pytest.fixture(scope="module")
def ds():
    return inspector.load(SAMPLE_FOLDER / SAMPLE)


def test_episodes_in_both_datasets_are_listed(ds):
    at = open_page("compare", ds.select(range(10)), other=source_text(ds.select([20, 7, 21, 2])))
    assert "2 of A's 10 episodes are also in B" in texts(at)
    assert at.dataframe[0].value.to_numpy().tolist() == [[2, 3], [7, 1]]


def test_a_selection_is_shown_before_and_after_and_its_snippets_agree(ds, capsys):
    at = open_page("compare", SAMPLE, **{"select.top_k": 5})
    before, after = figures(at)[0].data
    values = inspector.returns(ds)[ds.complete]
    assert [sum(before.y), sum(after.y)] == pytest.approx([1, 1])
    assert np.dot(before.x, before.y) == pytest.approx(values.mean(), abs=before.width[0] / 2)
    assert np.dot(after.x, after.y) == pytest.approx(np.sort(values)[-5:].mean(), abs=after.width[0] / 0.92 / 2)

    python, command = (block.value for block in at.code)
    exec(python, names := {})
    assert [names["comparison"][side]["n_episodes"] for side in "ab"] == [len(ds), 5]
    assert main(shlex.split(command)[1:]) == 0
    assert f"5 of A's {len(ds)} episodes" in capsys.readouterr().out


def test_datasets_with_nothing_in_common_show_how_their_fields_differ():
    at = open_page("compare", SAMPLE, other="sample:fetch_demos.hdf5")
    assert "cannot be matched" in texts(at)
    assert "absent" in at.table[-1].value["B"].tolist()


def test_without_a_second_dataset_the_page_says_what_to_do():
    assert "Choose a second dataset" in texts(open_page("compare", SAMPLE))


def test_a_second_dataset_is_still_compared_after_a_visit_to_another_page():
    at = open_page("compare", SAMPLE, other="sample:mountaincar.csv", **{"select.top_k": 5})
    switch(at, "overview")
    at.query_params.pop("other", None)
    assert "B has **24 episodes**" in texts(switch(at, "compare"))


def test_the_sidebar_says_at_which_discount_returns_are_selected():
    assert "at a discount of 0.9" in texts(open_page("compare", SAMPLE, **{"select.return_gamma": 0.9}))


@pytest.mark.parametrize(
    ("source", "link"),
    [("pendulum.hdf5", {"load.max_episode_steps": 70}), ("cartpole_broken", {"repair": "unmarked-reset"})],
)
def test_b_is_read_like_a_and_a_leak_shows_even_if_it_is_not(source, link, capsys):
    at = open_page("compare", source, other=f"sample:{source}", **link)
    n = at.session_state["session"].data.ds.n_episodes
    assert f"{n} of A's {n} episodes are also in B" in texts(at)
    python, command = (block.value for block in at.code)
    exec(python, names := {})
    assert names["comparison"]["n_shared_episodes"] == n
    assert main(shlex.split(command)[1:]) == 0
    assert f"{n} of A's {n} episodes" in capsys.readouterr().out

    at.multiselect(key="other-repairs").set_value([]).run()
    at.number_input(key="other-load-max_episode_steps").set_value(None).run()
    for shown in (at, open_page("compare", **at.query_params)):
        assert "B holds the observations of" in texts(shown)
        assert "These datasets overlap" in texts(shown)
        assert len(shown.code) == 1  # no command reads the two in different ways


def test_b_can_be_mapped_and_shows_its_name_and_assumptions(tmp_path):
    t = np.arange(20)
    pd.DataFrame({"wobble": t / 7, "lever": t % 3, "finito": t % 5 == 4}).to_csv(tmp_path / "odd.csv", index=False)
    a = inspector.Dataset.from_arrays(observations=np.float32(t / 7), actions=t % 3, terminated=t % 5 == 4)
    at = open_page("compare", a, other=tmp_path / "odd.csv")
    assert "B cannot be opened" in texts(at)
    for role, name in {"observation": "wobble", "action": "lever", "done": "finito"}.items():
        at.multiselect(key=f"other-role-{role}").select(name).run()
    assert "4 of A's 4 episodes are also in B" in texts(at)
    assert "odd.csv" in [item.value for item in at.text]
    assert "made while loading B" in texts(at)
    assert at.session_state["session"].view.options == {}


def test_no_number_is_cut_off_in_a_narrow_window(app):
    app.page.set_viewport_size({"width": 1024, "height": 800})
    app.open("compare", other=f"sample:{SAMPLE}", **{"select.top_k": 50})
    app.expect_text("Complete episodes")
    overflow = "table => table.getBoundingClientRect().right - table.closest('.stTable').getBoundingClientRect().right"
    tables = app.page.locator(".stTable table").all()
    assert len(tables) == 2
    assert all(table.evaluate(overflow) <= 1 for table in tables)
