import numpy as np
import pytest

import inspector
from inspector import Dataset, InspectorError
from inspector.batches.batch import named_arrays
from tests.batches.helpers import episode

pytestmark = pytest.mark.filterwarnings("ignore:The standard `reward_scaler`")


def history(ep, n):
    to_go = np.cumsum(ep.rewards[::-1])[::-1]
    return ep.actions[:n], ep.rewards[:n, None], to_go[:n, None], np.arange(1, n + 1)


@pytest.mark.parametrize("n", [1, 2, 3, 5])
@pytest.mark.parametrize("container", [tuple, list])
def test_a_history_gives_the_window_of_the_recorded_episode(n, container):
    parts = (np.arange(10.0).reshape(5, 2), np.arange(15, dtype=np.uint8).reshape(5, 3))
    ds = Dataset.from_episodes([episode(5, observations=parts)])
    scalers = {"observation_scaler": ["standard", None], "action_scaler": "min_max", "reward_scaler": "standard"}
    rows = inspector.windows(ds, 3, preset="d3rlpy-inference", hide_last_action=False, shift_rewards=False, **scalers)
    fitted = {name: getattr(rows, name) for name in scalers}
    found = inspector.transformer_input(container(p[:n] for p in parts), *history(ds.episode(0), n), 3, **fitted)
    for (name, ours), (key, expected) in zip(named_arrays(found), named_arrays(rows.at(0, n - 1)), strict=True):
        assert name == key
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5, strict=True)


def test_a_list_with_an_array_per_step_is_not_a_tuple_observation():
    batch = inspector.transformer_input([np.ones(2), np.ones(2)], [0, 1], [0, 1], [5, 4], [7, 8], 3)
    assert batch["observations"].shape == (1, 3, 2) and batch["timesteps"].tolist() == [[0, 7, 8]]


@pytest.mark.parametrize("short", range(5))
def test_each_array_must_be_as_long_as_the_others(short):
    with pytest.raises(InspectorError, match="differ in length"):
        inspector.transformer_input(*(np.ones(3 - (i == short)) for i in range(5)))


def test_an_empty_history_and_an_unfitted_scaler_are_refused():
    with pytest.raises(InspectorError, match="empty"):
        inspector.transformer_input(*[np.ones(0)] * 5)
    with pytest.raises(InspectorError, match="statistics of the training data"):
        inspector.transformer_input(*[np.ones(3)] * 5, observation_scaler="standard")
