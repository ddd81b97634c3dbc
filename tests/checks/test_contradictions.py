import numpy as np
import pytest

import inspector
from inspector.checks import contradictions
from inspector.checks.contradictions import contradiction
from tests.checks.defects import DEFECTS
from tests.checks.helpers import NEXT, OBS, TERM, TRUNC, CountedColumn, changed, dataset, puck, recorded, rows_of

CHANGE_FIGURES = {
    "row-order",
    "repeated-step",
    "missing-step",
    "repeated-end-flags",
    "autoreset-step",
    "unmarked-reset",
}


@pytest.mark.parametrize("view", ["vector", "dict"])
@pytest.mark.parametrize("name", DEFECTS)
def test_only_defects_that_change_lengths_or_returns_are_contradictions(name, view):
    ds = dataset(DEFECTS[name](puck())[0], view)
    found = contradiction(ds)
    if name in CHANGE_FIGURES:
        assert (found.id, found.repairs) == (name, (name,))
        assert found.repaired.lengths.tolist() == inspector.repair(ds, name).lengths.tolist()
    else:
        assert found is None


@pytest.mark.parametrize("name", ["frozenlake", "blackjack", "hopper"])
def test_healthy_rollouts_have_none(name):
    assert contradiction(dataset(recorded(name))) is None


def test_nothing_is_claimed_without_next_observations():
    assert contradiction(dataset(DEFECTS["unmarked-reset"](puck())[0], without=[NEXT])) is None


def test_a_defect_behind_another_is_repaired_too():
    data = changed(puck(), slice(None), **{TERM: False, TRUNC: False})
    half = len(data[OBS]) // 2
    found = contradiction(dataset(rows_of(data, np.arange(2 * half).reshape(2, half).T.ravel())))
    assert found.repairs == ("row-order", "unmarked-reset")
    assert found.repaired.n_episodes in (40, 41)  # the second environment may begin inside an episode


def test_a_shuffled_sample_has_no_repair():
    found = contradiction(dataset(rows_of(puck(), np.random.default_rng(0).permutation(600)[:300])))
    assert (found.id, found.repairs, found.repaired) == ("row-order", (), None)


@pytest.mark.parametrize("flagged", [True, False])
def test_a_large_dataset_is_read_whole_only_if_something_is_wrong(flagged, monkeypatch):
    monkeypatch.setattr(contradictions, "COMPARED_BYTES", 16 * 2000)
    states = np.random.default_rng(0).normal(size=(1000, 51, 2)).cumsum(axis=1)
    observations = CountedColumn(states[:, :-1].reshape(-1, 2))
    ends = (np.arange(50_000) % 50 == 49) & flagged
    ds = inspector.Dataset.from_arrays(
        observations=observations,
        next_observations=states[:, 1:].reshape(-1, 2),
        actions=np.zeros(50_000),
        truncated=ends,
    )
    found = contradiction(ds)
    if flagged:
        assert found is None
        assert observations.rows_read < 2100
    else:
        assert found.repaired.n_episodes == 1000
