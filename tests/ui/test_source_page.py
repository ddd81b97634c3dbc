import json
import shlex

import numpy as np
import pytest

from inspector.cli import main
from tests.ui.helpers import open_page, problems, switch, texts


@pytest.fixture
def odd_csv(tmp_path):
    path = tmp_path / "it's odd.csv"
    rows = [f"{t / 7},{t % 3},{t * 2},{int(t % 5 == 4)}" for t in range(20)]
    path.write_text("\n".join(["wobble,lever,biscuits,finito", *rows]))
    return path


def test_a_failed_load_lands_on_the_tree_and_can_be_mapped(odd_csv):
    at = open_page("overview", odd_csv)
    assert at.title[0].value == "Source"
    assert at.dataframe[0].value["Name"].tolist() == ["wobble", "lever", "biscuits", "finito"]
    switch(at, "source")
    for role, name in {"observation": "wobble", "action": "lever", "reward": "biscuits", "done": "finito"}.items():
        at.multiselect(key=f"role-{role}").select(name).run()
    assert not at.error
    assert "**4 episodes** and **20 steps**" in texts(at)
    assert at.dataframe[1].value["reward"].tolist() == ["0", "2", "4", "6", "8"]
    at.number_input(key="load-max_episode_steps").set_value(5).run()
    linked = open_page("episodes", **at.query_params)
    assert linked.dataframe[0].value["End"].tolist() == ["truncated"] * 4


def test_the_snippets_give_what_the_app_shows(odd_csv, capsys):
    fields = json.dumps({"observation": "wobble", "action": "lever", "reward": "biscuits", "done": "finito"})
    at = open_page("overview", odd_csv, **{"load.fields": fields, "select.min_return": 100})
    python, line = (block.value for block in at.code)
    scope = {}
    exec(python, scope)
    np.testing.assert_array_equal(scope["ds"].rewards[:], np.arange(10, 20) * 2)
    assert main([*shlex.split(line)[1:], "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["n_episodes"], summary["mean_return"]) == (2, 145)
    assert "Mean return: 145" in texts(at)


@pytest.mark.parametrize("content", [None, b"", b"\x89HDF\r\n\x1a\n cut off"])
def test_an_unreadable_file_gives_one_message_that_names_it(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.h5").write_bytes(content)
    at = open_page("padding", tmp_path / "bad.h5")
    assert len(at.error) == 1
    assert "bad.h5" in at.error[0].value.replace("\\", "")


@pytest.mark.parametrize("value", ["x", "-1", "1e99", "[1]", '{"a": [1]}', "true"])
def test_nonsense_for_every_option_can_be_reset(value):
    names = ["format", "key", "fields", "axes", "max_episode_steps", "action_range", "unscale_actions", "stored_late"]
    at = open_page("source", **{f"load.{name}": value for name in [*names, "delimiter"]})
    assert at.error
    next(button for button in at.button if button.label == "Reset options").click().run()
    assert problems(at) == []
    assert not at.error


def test_the_controls_that_a_message_mentions_are_in_view_and_what_is_left_out_is_listed(tmp_path):
    (tmp_path / "log.csv").write_text("obs;action;reward;done\n0,5;1;1;0\n1,5;0;1;1\n")
    at = open_page("source", tmp_path / "log.csv")
    folded = {control.key for expander in at.expander for control in expander.text_input}
    assert {"load-delimiter", "load-encoding"} & folded == {"load-encoding"}
    np.savez(tmp_path / "steps.npz", obs=np.eye(6), action=np.arange(6), weights=np.ones((2, 2)))
    tables = [table.value for table in open_page("source", tmp_path / "steps.npz").dataframe]
    assert next(table for table in tables if "Why" in table)["Name"].tolist() == ["weights"]
