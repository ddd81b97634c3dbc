import pickle
from dataclasses import replace

import numpy as np
import pytest

import inspector
from inspector import Dataset, InspectorError, filter_episodes
from inspector.analysis.conditions import as_mapping, equality_text
from inspector.analysis.labels import label_values, main_labels
from inspector.checks.selection import selection_python
from inspector.core.errors import InspectorWarning

BIG = 2**60
# Four episodes of two steps.
DS = Dataset.from_arrays(
    observations=np.zeros((8, 3)),
    actions=np.zeros(8),
    rewards=np.array([0, 1, 0, 0, 2, 0, 0, 3.0]),
    terminated=np.arange(8) % 2 == 1,
    extras={
        "task": np.repeat(["lift", "push", "007", "lift"], 2),
        "infos": {"success": np.array([0, 1, 1, 0, 0, 0, 1, 1], bool)},
        "force": np.array([12, 1, 3, 4, np.nan, 10, np.nan, np.nan]),
        "friction": np.repeat(np.float32([0.1, 0.2, 0.3, 0.1]), 2)[:, None],
        "id": np.repeat(BIG + np.arange(4), 2),
        "length": np.arange(8),
        "goal": np.zeros((8, 2)),
    },
)


def kept(where, ds=DS):
    return filter_episodes(ds, where=where).origins.episodes.tolist()


@pytest.mark.parametrize(
    ("where", "typed", "expected"),
    [
        ({"success": True}, ["success=true"], [0, 3]),
        ({"infos/success": 0}, ["infos.success == False"], [1, 2]),
        ({"max(success)": True}, ["max(success)=1"], [0, 1, 3]),
        ({"min(success)": np.True_}, ["min(success)>0"], [3]),
        ({"task": ["lift", "push"]}, ["task=lift", "task=push"], [0, 1, 3]),
        ({"task": {"push"}, "success": True}, ["task=push", "success=yes"], []),
        ({"task": "007"}, ["task=007"], [2]),
        ({"task": {"not": "lift"}}, ["task != lift"], [1, 2]),
        ({"max(force)": {"min": 10}}, ["max(force)>=10"], [0, 2]),
        ({"max(force)": {"above": 10}}, ["max(force)>10"], [0]),
        ({"force": {"min": 1, "below": 10}}, ["force>=1", "force<1e1"], [0, 1]),
        ({"mean(force)": {"max": 6.5}}, ["mean(force)<=6.5"], [0, 1]),
        ({"force": None}, ["force=nan"], [3]),
        ({"friction": 0.1}, ["friction=0.1"], [0, 3]),
        ({"friction": {"max": np.float64(0.2)}}, ["friction<=.2"], [0, 1, 3]),
        ({"id": np.array([BIG + 1])}, [f"id={BIG + 1}"], [1]),
        ({"id": {"above": BIG + 2}}, [f"id>{BIG + 2}"], [3]),
        ({"max(reward)": {"min": 2}}, ["max(reward)>=2"], [2, 3]),
        ({"extras.length": 3}, ["length=3"], [1]),
        ({}, [], [0, 1, 2, 3]),
    ],
)
def test_a_condition_as_a_dict_as_text_and_as_the_shown_python(where, typed, expected):
    names = {"ds": DS, "inspector": inspector}
    exec("\n".join(selection_python({"where": typed})), names)
    assert kept(where) == kept(typed) == names["ds"].origins.episodes.tolist() == expected


def test_conditions_apply_before_the_best_are_chosen_and_are_recorded():
    best = filter_episodes(DS, top_k=1, where=["success=False"])
    assert best.origins.episodes.tolist() == [2]
    assert best.history == ("select: 1 of 4 episodes (where={'success': False}, top_k=1)",)


@pytest.mark.parametrize("text", [" a, b\n", "=x", ">5", "a=b", "1.0", "1e3", "True", "true", "", "__import__('os')"])
def test_any_text_survives_being_written_as_a_condition(text):
    ds = replace(DS, extras=Dataset.from_arrays(**steps(np.repeat(np.array([text, "1", "x", "y"], object), 2))).extras)
    assert kept([equality_text("label", text)], ds) == [0]


def steps(label):
    return {"observations": np.zeros(8), "actions": np.zeros(8), "extras": {"label": label}}


def test_a_text_that_no_episode_has_is_pointed_out():
    with pytest.warns(InspectorWarning, match="No episode has task 'psuh'. Did you mean 'push'") as caught:
        assert kept({"task": ["lift", "psuh"]}) == [0, 3]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ({"tsak": "lift"}, "Did you mean 'task'"),
        ({"nothing": 1}, "Its labels are: task, infos.success"),
        ({"goal": 0}, "has shape 2"),
        ({"observation": 0}, "has shape 3"),
        ({"max(task)": 1}, "which is text"),
        ({"task": {"min": "a"}}, "cannot set a bound"),
        ({"force": {"over": 1}}, "Use the keys"),
        ({"force": {"min": float("nan")}}, "needs a number"),
        ({"force": lambda force: force > 1}, "takes a value"),
        ({"success": "maybe"}, "true or false"),
        ({3: 1}, "as text"),
        ("max(force)", "put quotes"),
        (["force>=1", "force>=2"], "twice"),
        ("force>=1+1", "cannot compare"),
        (5, "takes a dict"),
    ],
)
def test_nonsense_is_refused_with_the_next_step(where, words):
    with pytest.raises(InspectorError, match=words):
        kept(where)


def test_a_short_name_must_fit_one_label():
    ds = replace(DS, extras={"a": DS.extras["infos"], "b": DS.extras["infos"]})
    with pytest.raises(InspectorError, match=r"may mean a\.success, b\.success"):
        kept({"success": True}, ds)


def test_labels_of_no_episodes_and_of_a_pickled_view():
    assert [len(label_values(DS.select([]), label)) for label in ("task", "max(force)", "mean(force)")] == [0, 0, 0]
    assert kept({"task": "lift"}, pickle.loads(pickle.dumps(DS.select([3, 1])))) == [3]


def test_the_episodes_table_has_every_label_and_the_reductions_asked_for():
    table = inspector.table(DS, "episodes", extras=["max(force)"])
    assert list(table)[6:] == ["task", "infos.success", "force", "friction", "id", "extras.length", "max(force)"]
    assert table["task"].tolist() == ["lift", "push", "007", "lift"]
    assert table["length"].tolist() == [2] * 4
    assert table["extras.length"].tolist() == [1, 3, 5, 7]
    np.testing.assert_array_equal(table["max(force)"], [12, 4, 10, np.nan])


def test_success_and_text_are_the_first_labels_to_show():
    assert main_labels(DS)[:3] == ["infos.success", "task", "id"]


def test_several_conditions_on_one_label_become_one_entry():
    assert as_mapping(["n=1", "n=2", "n<5", "task=a"]) == {"n": {"in": [1, 2], "below": 5}, "task": "a"}
