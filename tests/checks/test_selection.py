import numpy as np
import pytest

import inspector
from inspector.checks.selection import apply_selection, selection_python


@pytest.fixture(scope="module")
def ds():
    """Six episodes of two steps, with a NaN in episodes 1 and 4."""
    observations = np.random.default_rng(0).normal(size=(12, 2))
    observations[[2, 9]] = np.nan
    steps = np.arange(12)
    return inspector.Dataset.from_arrays(observations=observations, actions=steps, rewards=steps, terminated=steps % 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"with_finding": ["non-finite"]}, [1, 4]),
        ({"without_finding": ["any"], "top_k": 2}, [3, 5]),
        ({"without_finding": ["non-finite"], "without_episodes": "0,5"}, [2, 3]),
        ({"with_finding": ["any"], "without_finding": ["no-reward-signal"], "episodes": "3-"}, [4]),
        ({"first": 1, "seed": 0, "end": []}, [0]),
    ],
)
def test_findings_select_episodes_and_the_shown_python_agrees(ds, options, expected):
    assert apply_selection(ds, options).origins.episodes.tolist() == expected
    names = {"ds": ds, "inspector": inspector}
    exec("\n".join(selection_python(options)), names)
    assert names["ds"].origins.episodes.tolist() == expected


def test_history_names_the_finding(ds):
    assert apply_selection(ds, {"without_finding": ["any"]}).history == (
        "select: 4 of 6 episodes (without_finding=['any'])",
    )


def test_a_check_that_did_not_run_selects_nothing_silently(ds):
    with pytest.raises(inspector.InspectorError, match="action-range, which did not run"):
        apply_selection(ds, {"without_finding": ["action-range"]})
    with pytest.raises(inspector.InspectorError, match="non-finite"):
        apply_selection(ds, {"with_finding": ["nonfinite"]})
