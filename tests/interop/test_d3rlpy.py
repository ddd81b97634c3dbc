import numpy as np
import pytest
from numpy.testing import assert_array_equal

import inspector
from inspector import Dataset, End
from tests.exports.helpers import plain
from tests.interop.helpers import LIBRARIES, SAMPLES, listed_loss, paid_at_time_limits

d3rlpy = pytest.importorskip("d3rlpy", reason='d3rlpy is not installed: pip install -e ".[interop]"')
pytestmark = pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")


def as_buffer(ds, folder):
    inspector.export(ds, folder / "out.h5", format="d3rlpy")
    return load_buffer(folder / "out.h5")


def load_buffer(path):
    with path.open("rb") as file:
        return d3rlpy.dataset.ReplayBuffer.load(file, d3rlpy.dataset.InfiniteBuffer())


def assert_same_episodes(episodes, ds):
    for found, expected in zip(episodes, ds, strict=True):
        assert_array_equal(found.observations, expected.observations, strict=True)
        assert_array_equal(found.actions, expected.actions.reshape(len(expected), -1), strict=True)
        assert_array_equal(found.rewards, expected.rewards[:, None], strict=True)
        assert found.terminated == (expected.end == "terminated")


@pytest.mark.parametrize("discrete", [True, False])
def test_d3rlpy_loads_every_episode_and_trains(tmp_path, discrete):
    ds = plain(["terminated", "truncated", "open", "terminated"], discrete=discrete)
    buffer = as_buffer(ds, tmp_path)
    assert_same_episodes(buffer.episodes, ds)

    config = d3rlpy.algos.DQNConfig if discrete else d3rlpy.algos.TD3PlusBCConfig
    logs = d3rlpy.logging.NoopAdapterFactory()
    learner = config(batch_size=8).create(device="cpu:0")
    ((_, metrics),) = learner.fit(buffer, n_steps=4, n_steps_per_epoch=4, logger_adapter=logs, show_progress=False)
    assert np.isfinite(metrics["loss" if discrete else "critic_loss"])


def test_dict_observations_are_a_tuple(tmp_path):
    observations = {"image": np.arange(48, dtype="u1").reshape(3, 1, 4, 4), "speed": np.arange(3.0)}
    ds = Dataset.from_episodes(
        [{"observations": observations, "actions": [0, 1, 0], "rewards": np.ones(3), "end": "terminated"}]
    )
    buffer = as_buffer(ds, tmp_path)
    image, speed = buffer.episodes[0].observations
    assert_array_equal(image, observations["image"], strict=True)
    assert_array_equal(speed, observations["speed"][:, None], strict=True)
    assert [part.shape for part in buffer.sample_transition_batch(2).observations] == [(2, 1, 4, 4), (2, 1)]


def test_the_d4rl_arrays_make_an_mdp_dataset(tmp_path):
    import h5py

    inspector.export(plain(), tmp_path / "out.hdf5", format="d4rl")
    with h5py.File(tmp_path / "out.hdf5") as file:
        arrays = {name: file[name][()] for name in ("observations", "actions", "rewards", "terminals", "timeouts")}
    assert_same_episodes(d3rlpy.dataset.MDPDataset(**arrays).episodes, plain())


@pytest.mark.parametrize("closing_row", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: plain(["truncated", "terminated", "open", "truncated"], finals=[True, True, True, False]),
        lambda: inspector.load(SAMPLES / "pendulum.hdf5").select(slice(3)),
        lambda: inspector.load(LIBRARIES / "sb3" / "cartpole-3-envs-wrapped.pkl"),
        lambda: inspector.load(LIBRARIES / "minari" / "blackjack-tuple-hdf5-v0"),
        paid_at_time_limits,
    ],
    ids=["mixed", "sample", "sb3", "tuples", "paid-at-time-limits"],
)
def test_d3rlpy_sees_the_source_less_the_listed_losses(tmp_path, make, closing_row):
    ds = make()
    result = inspector.export(ds, tmp_path / "out.h5", format="d3rlpy", closing_row=closing_row)
    buffer = load_buffer(tmp_path / "out.h5")
    seen = [buffer.transition_picker(*buffer.buffer[row]) for row in range(buffer.transition_count)]
    lost_steps, lost_reward = listed_loss(result)
    assert len(seen) == ds.n_steps - lost_steps
    unseen_reward = ds.rewards[:].sum(dtype=float) - sum(float(one.reward[0]) for one in seen)
    assert unseen_reward == pytest.approx(lost_reward, rel=1e-3, abs=1e-9)
    assert lost_steps == (~ds.ended(End.TERMINATED) & ~(ds.has_final & closing_row)).sum()

    transitions = iter(seen)
    for episode in ds:
        observations, final = episode.observations, episode.final_observation
        if isinstance(observations, dict):
            observations = np.stack(list(observations.values()), axis=1)
            final = list(final.values())
        terminated = episode.end == "terminated"
        following = [*observations[1:], *[0] * terminated, *[final] * (closing_row and final is not None)]
        for step, next_observation in enumerate(following[: len(episode)]):
            found = next(transitions)
            assert_array_equal(np.ravel(found.observation), observations[step])
            assert_array_equal(np.ravel(found.next_observation), next_observation)
            assert_array_equal(found.action, np.ravel(episode.actions[step]))
            assert found.reward == episode.rewards[step]
            assert found.terminal == (terminated and step == len(episode) - 1)
    assert next(transitions, None) is None


@pytest.mark.parametrize(
    ("first", "second", "action_range", "guess", "warning"),
    [
        ([1.0, -1.0], [0.5, 0.2], None, ("DISCRETE", 2), "these continuous actions for discrete"),
        ([1.0, -1.0], [1.0, 1.0], (-1.0, 1.0), ("DISCRETE", 2), "these continuous actions for discrete"),
        ([0.5, 0.2], [1.0, -1.0], None, ("CONTINUOUS", 1), None),
        ([0, 1], [2, 0], None, ("DISCRETE", 3), None),
        ([0, 1], [2, 0], (0, 4), ("DISCRETE", 3), "3 of the 5 declared"),
        ([0, 1], [-1, 0], None, ("DISCRETE", 2), "one choice counted from 0"),
        ([[0, 1], [2, 0]], [[1, 1], [0, 0]], None, ("DISCRETE", 3), "one choice counted from 0"),
    ],
)
def test_a_wrong_guess_at_the_action_space_is_foretold(tmp_path, first, second, action_range, guess, warning):
    ds = Dataset.from_episodes(
        {"observations": np.zeros((2, 3)), "actions": np.array(actions), "rewards": np.ones(2), "end": "terminated"}
        for actions in (first, second)
    )
    result = inspector.export(inspector.load(ds, action_range=action_range), tmp_path / "out.h5", format="d3rlpy")
    info = load_buffer(tmp_path / "out.h5").dataset_info
    assert (info.action_space.name, info.action_size) == guess
    assert [warning in note for note in result.warnings] == [True] * bool(warning)
