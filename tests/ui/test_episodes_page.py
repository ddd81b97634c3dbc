import json
import sys
from dataclasses import replace

import numpy as np
import pytest

import inspector
from inspector.ui.kit import check_report
from inspector.ui.parts.episodes import frames
from inspector.ui.parts.episodes.episode_table import listed_episodes
from inspector.ui.settings import SAMPLE_FOLDER
from tests.formats.test_libraries import TRUTHS
from tests.ui.edges import episodes
from tests.ui.helpers import open_page, player, problems, source_text, switch, texts


def lines(at, batch="curves:0"):
    panels = player(at)["batches"][batch]["panels"]
    return np.array([line["values"] for panel in panels for line in panel["lines"]], float)


def values(at):
    return at.dataframe[1].value.set_index("Field")


def test_the_curves_hold_the_episode():
    ds = episodes([5, 8, 3])
    at, ep = open_page("episodes", ds, episode=1, step=6, gamma=0.5), ds.episode(1)
    to_go = [sum(reward * 0.5**t for t, reward in enumerate(ep.rewards[start:])) for start in range(8)]
    np.testing.assert_allclose(lines(at), [ep.rewards, to_go, ep.actions, *ep.observations.T], rtol=1e-3)
    assert player(at)["step"] == 6


def test_a_curve_far_from_zero_keeps_its_shape():
    ds = episodes([9], observe=lambda n: 10_000 + np.arange(n) / 10)
    np.testing.assert_allclose(lines(open_page("episodes", ds))[-1], ds.observations[:], atol=1e-3)


@pytest.mark.parametrize("step", [3, 7])
def test_every_number_of_a_matrix_is_listed_exactly_beside_the_next_observation(step):
    ds = episodes([8], observe=lambda n: np.random.default_rng(0).normal(size=(n, 20, 17)).astype(np.float32))
    at, stream = open_page("episodes", ds, step=step), [*ds.observations[:], ds.episode(0).final_observation]
    listed = values(at).loc[[f"observation[{i},{j}]" for i in range(20) for j in range(17)]]
    np.testing.assert_array_equal(listed["Value"].astype("f4"), stream[step].ravel())
    np.testing.assert_array_equal(listed["Next observation"].astype("f4"), stream[step + 1].ravel())
    np.testing.assert_allclose(lines(at)[-8:], ds.observations[:, 0, :8].T, rtol=1e-3)
    assert len(player(at)["batches"]["frames:0"][step]["cameras"]) == 1


def test_a_missing_final_observation_is_left_blank():
    ds = inspector.Dataset.from_arrays(observations=np.arange(4.0), actions=np.arange(4))
    at = open_page("episodes", ds, step=3)
    assert values(at).loc["observation"].tolist() == ["3.0", ""]
    assert "does not hold the observation after" in texts(at)


def test_a_long_wide_episode_sends_only_what_is_around_the_cursor():
    ds = episodes([50_000], observe=lambda n: np.arange(n * 40).reshape(n, 40))
    at = open_page("episodes", ds, step=31_500, dimension=36, curves='["observation"]')
    assert list(player(at)["batches"]) == ["curves:31"]
    np.testing.assert_array_equal(lines(at, "curves:31"), ds.observations[31_000:32_000, 36:].T)


def test_a_batch_of_large_frames_is_bounded_in_bytes():
    pixels = np.broadcast_to(np.uint8(90), (200, 720, 1280, 3))
    ds = inspector.Dataset.from_arrays(observations=pixels, actions=np.zeros(200))
    assert 1 < frames.batch_size(ds) <= frames.BATCH_BYTES / pixels[0].nbytes


def test_the_worst_episode_is_not_a_fragment():
    ds = episodes([2], reward=lambda n: np.zeros(n), end="open") + episodes([4, 3, 9], reward=lambda n: np.ones(n))
    assert listed_episodes(ds, inspector.returns(ds), "Lowest return", None).tolist() == [2, 1, 3, 0]
    at = open_page("episodes", ds, episode=3)
    at.selectbox(key="order").select("Lowest return").run()
    assert "**Episode 2** has **3 steps**" in texts(at)


def test_the_page_comes_back_as_it_was_left_unless_a_link_says_otherwise():
    at = open_page("episodes", episodes([5, 8, 3]), episode=1, step=6)
    for link, place in (({}, (1, 6)), ({"order": "Shortest"}, (2, 0))):
        switch(at, "overview")
        at.query_params = link
        switch(at, "episodes")
        assert (at.number_input(key="episode").value, player(at)["step"]) == place


def test_a_bar_of_the_overview_lists_its_episodes():
    at = open_page("episodes", episodes([5, 8, 3, 7]), within="length:7:8")
    assert at.dataframe[0].value["#"].tolist() == [1, 3]
    assert at.number_input(key="episode").value == 1


def test_after_a_jump_the_chosen_row_is_among_the_first_and_all_others_can_be_reached():
    at = open_page("episodes", episodes([1]).select(np.zeros(1300, int)), episode=700)
    for button, first in ((None, 698), ("Later rows", 1198), ("Earlier rows", 698), ("Earlier rows", 198)):
        if button:
            next(found for found in at.button if found.label == button).click().run()
        assert at.dataframe[0].value["#"].tolist() == list(range(first, min(first + 500, 1300)))
    assert at.number_input(key="episode").set_value(1299).run().dataframe[0].value["#"].tolist()[-5:][0] == 1295


@pytest.mark.parametrize("page", ["episodes", "windows"])
@pytest.mark.parametrize(("widget", "value"), [("source-sample", "mountaincar.csv"), ("select-top_k", "30")])
def test_the_episode_and_the_step_do_not_carry_over_to_other_data(page, widget, value):
    at = open_page(page, episode=3, step=20)
    (at.selectbox if widget == "source-sample" else at.text_input)(key=widget).set_value(value).run()
    assert at.number_input(key="episode").value == 0
    assert not {"episode", "step"} & set(at.query_params)
    assert not at.toast


def test_flagged_steps_are_marked():
    report = inspector.check(inspector.load(SAMPLE_FOLDER / "cartpole_broken"))
    episode, step = next(finding for finding in report.findings if finding.id == "unmarked-reset").places[0]
    at = open_page("episodes", "cartpole_broken", episode=episode)
    assert step in [flag["step"] for flag in player(at)["batches"]["curves:0"]["flags"]]
    assert player(at.button(key="flag-0").click().run())["step"] == step


def test_a_camera_that_needs_a_package_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    at = open_page("episodes", f"{TRUTHS['lerobot/v30-video']['path']}/.")  # a name under which it is not yet loaded
    assert any("images" in note.value and "pip install" in note.value for note in at.info)


def test_a_chat_is_laid_out_by_message_and_other_text_stays_whole():
    chat = [{"role": "user", "content": "2 + 2?"}, {"role": "assistant", "content": None, "tool_calls": ["add"]}]
    said = np.array([json.dumps(chat), '{"room": "küche"}', "[not JSON"], object)
    at = open_page("episodes", inspector.Dataset.from_arrays(observations=said, actions=np.arange(3)))
    assert [frame["texts"] for frame in player(at)["batches"]["frames:0"]] == [
        [["observation", [["user", "2 + 2?"], ["assistant", '{"tool_calls": ["add"]}']]]],
        [["observation", [["", '{"room": "küche"}']]]],
        [["observation", [["", "[not JSON"]]]],
    ]


def test_pages_make_sense_without_actions(monkeypatch):
    monkeypatch.setattr(check_report, "UNASKED_BYTES", 0)
    ds = replace(episodes([4, 6]), actions=None)
    at = open_page("episodes", ds)
    assert "action" not in values(at).index
    assert "**Actions**" not in texts(switch(at, "features"))
    assert "Episodes: 2" in texts(switch(at, "overview"))
    assert "1 of A's 2 episodes is also in B" in texts(open_page("compare", ds, other=source_text(ds.select([1]))))
    assert problems(at) == []
