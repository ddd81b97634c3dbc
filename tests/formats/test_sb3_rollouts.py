from pathlib import Path

import numpy as np
import pytest

import inspector
from inspector.containers.readers import open_source
from inspector.core.nested import leaves

DATA = Path(__file__).parents[1] / "data"
ROLLOUTS = DATA / "recorded" / "sb3-training.pkl.gz"


@pytest.mark.parametrize("name", ["sb3-ppo", "sb3-ppo-normalised"])
def test_bootstrapped_or_normalised_rewards_give_no_returns_unless_asked(name):
    ds = inspector.load(path := DATA / "advantages" / f"{name}.pkl")
    assert ds.rewards is None
    (note,) = [note for note in ds.assumptions if "training_rewards" in note]
    asked = inspector.load(path, **note.options)
    np.testing.assert_array_equal(asked.rewards[:], open_source(path)["rewards"][:].T.ravel())
    np.testing.assert_array_equal(asked.rewards[:], ds.extras["training_rewards"][:])
    assert "need not be the environment's" in asked.assumptions[0]
    assert [finding.id for finding in inspector.check(ds).findings if finding.severity != "info"] == []


@pytest.mark.parametrize("n_envs", [1, 2])
@pytest.mark.parametrize(
    ("kind", "shapes"),
    [
        ("ppo", {"observations.state": (1, 3), "actions": (1,), "extras.values": ()}),
        ("recurrent", {"extras.hidden_states_pi": (1, 3), "extras.cell_states_vf": (1, 3)}),
        ("maskable", {"extras.action_masks": (4,)}),
    ],
)
def test_training_changes_nothing_that_is_shown(kind, shapes, n_envs):
    loaded = [inspector.load(ROLLOUTS, key=f"{kind}-{n_envs}/{when}") for when in ("before", "after")]
    before, after = (
        {
            name: column[:]
            for role in ("observations", "actions", "extras")
            for name, column in leaves(getattr(ds, role), role)
        }
        for ds in loaded
    )
    assert {name: after[name].shape[1:] for name in shapes} == shapes
    assert (before.keys(), loaded[0].lengths.tolist()) == (after.keys(), loaded[1].lengths.tolist())
    for name in before:
        np.testing.assert_array_equal(before[name], after[name], err_msg=name, strict=True)
