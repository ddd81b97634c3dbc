import json
from dataclasses import replace

import numpy as np
import pytest

import inspector
from inspector import Dataset
from inspector.analysis.groups import group_episodes
from inspector.figures.series import label_series


def labelled(returns, lengths=None, ends=None, **labels):
    """Each episode is paid on its last step, and has one value of each label."""
    episodes = [
        {
            "observations": np.zeros(n),
            "actions": np.zeros(n),
            "rewards": np.r_[np.zeros(n - 1), returns[e]],
            "end": "terminated" if ends is None else ends[e],
            "extras": {name: np.full(n, values[e]) for name, values in labels.items()},
        }
        for e, n in enumerate([2] * len(returns) if lengths is None else lengths)
    ]
    return Dataset.from_episodes(episodes)


@pytest.mark.parametrize("include_incomplete", [False, True])
def test_each_group_has_the_figures_of_its_own_summary(include_incomplete):
    rng = np.random.default_rng(0)
    returns, tasks, success = rng.normal(size=60), rng.choice(["b", "a", "c"], 60), rng.random(60) < 0.5
    ends = rng.choice(["terminated", "truncated", "open"], 60)
    returns[:4], tasks[-1], ends[-1] = np.nan, "d", "open"
    ds = labelled(returns, rng.integers(1, 9, 60), ends, task=tasks, is_success=success)
    summary = inspector.summarize(ds, 0.9, include_incomplete=include_incomplete, by="task")
    json.dumps(summary, allow_nan=False)
    assert (summary["by"], summary["success_label"]) == ("task", "is_success")
    assert [group["value"] for group in summary["groups"]] == ["a", "b", "c", "d"]
    for group in summary["groups"]:
        members = tasks == group["value"]
        own = inspector.summarize(ds.select(members), 0.9, include_incomplete=include_incomplete)
        shared = own.keys() & group.keys()
        assert len(shared) == 14
        for key in shared:
            assert group[key] == pytest.approx(own[key]), key
        counted = success[members & ((ends != "open") | include_incomplete)]
        assert group["success_rate"] == (pytest.approx(counted.mean()) if len(counted) else None)


def test_equal_rewards_need_several_finite_episodes_and_ignore_the_discount():
    ds = labelled([1, 1, 0, 1, 5, 2, 2, np.nan], [1, 9, 2, 2, 3, 2, 2, 2], prompt=[0, 0, 1, 1, 2, 3, 3, 3])
    groups = inspector.summarize(ds, 0.5, by="prompt")["groups"]
    assert [group["equal_rewards"] for group in groups] == [True, False, None, None]


def test_values_keep_their_type_and_missing_ones_form_one_last_group():
    ds = labelled([0] * 4, flag=[True, False] * 2, friction=np.float32([np.nan, 0.1, np.nan, 0.1]))
    values = {by: [group["value"] for group in inspector.summarize(ds, by=by)["groups"]] for by in ("flag", "friction")}
    assert json.dumps(values) == '{"flag": [false, true], "friction": [0.1, null]}'


def test_a_success_that_is_missing_is_counted_and_one_that_is_no_flag_has_no_rate():
    (group,) = inspector.summarize(labelled([0] * 3, task=[0] * 3, success=[1, 0, np.nan]), by="task")["groups"]
    assert (group["success_rate"], group["n_unknown_successes"]) == (0.5, 1)
    summary = inspector.summarize(labelled([0] * 3, task=[0] * 3, successes=[1, 0, 7]), by="task")
    assert (summary["success_label"], summary["groups"][0]["success_rate"]) == (None, None)


def test_groups_without_rewards_or_without_episodes():
    ds = labelled([1, 1], task=["a", "a"], success=[True, False])
    (group,) = inspector.summarize(replace(ds, rewards=None), by="task")["groups"]
    assert [group[key] for key in ("mean_return", "equal_rewards", "n_non_finite_returns")] == [None, None, 0]
    assert inspector.summarize(ds.select([]), by="task")["groups"] == []


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (["<b>", "a"] * 40, ["&lt;b&gt;", "a"]),
        ([*"abcdefg" * 11, "h", "i", "j"], [*"abcdefg", "3 more"]),
        (np.arange(80) // 2, ["group's rewards differ", "group's rewards all equal"]),
        (
            np.r_[np.arange(79) + 0.5, np.nan],
            ["0.5 to 19.5", "20.5 to 39.5", "40.5 to 58.5", "59.5 to 78.5", "not finite"],
        ),
    ],
)
def test_every_episode_gets_exactly_one_of_few_colours(values, names):
    ds = labelled(np.arange(80) // 3, label=values)
    series = label_series(group_episodes(ds, "label"), ds.complete)
    assert [one.name for one in series] == names
    assert (np.sum([one.members for one in series], axis=0) == 1).all()
    assert len({one.color for one in series}) == len(series)
