import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import inspector
from inspector import Dataset
from inspector.core.column import ArrayColumn
from inspector.core.metadata import Space
from tests.exports.helpers import plain, varied
from tests.interop.helpers import LIBRARIES, SAMPLES, listed_loss, paid_at_time_limits

minari = pytest.importorskip("minari", reason='Minari is not installed: pip install -e ".[interop]"')
gymnasium = pytest.importorskip("gymnasium")
pytestmark = pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")


def frames():
    """Large enough that Minari would take them for JPEG unless told otherwise."""
    images = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype="u1")
    return Dataset.from_episodes(
        [{"observations": images, "actions": [0, 2, 1], "rewards": [0, 0, 1.0], "end": "open"}]
    )


def as_dict(value):
    return {str(number): part for number, part in enumerate(value)} if isinstance(value, tuple) else value


def row(value, index):
    if isinstance(value, dict):
        return {key: row(part, index) for key, part in value.items()}
    return tuple(row(part, index) for part in value) if isinstance(value, tuple) else value[index]


def assert_equal(found, expected):
    if isinstance(expected, dict):
        assert as_dict(found).keys() == expected.keys()
        for key in expected:
            assert_equal(as_dict(found)[key], expected[key])
    else:
        assert_array_equal(found, expected, strict=np.asarray(expected).dtype.kind not in "OU")


@pytest.mark.filterwarnings("ignore:.*Casting input x to numpy array")
@pytest.mark.parametrize(
    "make",
    [
        lambda: plain(extras=True),
        lambda: plain(discrete=True),
        lambda: varied().select([0, 2]),
        frames,
        lambda: inspector.load(SAMPLES / "pendulum.hdf5").select(slice(3)),
    ],
    ids=["continuous", "discrete", "nested", "images", "sample"],
)
def test_minari_loads_every_episode(tmp_path, monkeypatch, make):
    ds = make()
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    inspector.export(ds, tmp_path / "ours-v0", format="minari")
    theirs = minari.load_dataset("ours-v0")
    assert list(minari.list_local_datasets()) == ["ours-v0"]
    assert (theirs.spec.total_episodes, theirs.total_steps) == (ds.n_episodes, ds.n_steps)
    for found, expected in zip(theirs.iterate_episodes(), ds, strict=True):
        assert_equal(row(found.observations, slice(-1)), expected.observations)
        assert_equal(row(found.observations, -1), expected.final_observation)
        assert_equal(found.actions, expected.actions)
        assert_equal(found.rewards, expected.rewards)
        assert_equal(row(found.infos, slice(1, None)), expected.extras)
        before = [False] * (len(expected) - 1)
        assert found.terminations.tolist() == [*before, expected.end == "terminated"]
        assert found.truncations.tolist() == [*before, expected.end != "terminated"]
        assert row(found.observations, 0) in theirs.observation_space
        assert all(action in theirs.action_space for action in found.actions)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("missing_final", ["repeat", "drop-step"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: plain(["truncated", "terminated", "open"], finals=[False, False, True]),
        lambda: inspector.load(LIBRARIES / "sb3" / "cartpole-3-envs-wrapped.pkl"),
        lambda: replace(paid_at_time_limits(), final_observations=None, has_final=np.zeros(3, bool)),
    ],
    ids=["mixed", "sb3", "paid-at-time-limits"],
)
def test_minari_sees_the_source_less_the_listed_losses(root, make, missing_final):
    ds = make()
    lost_steps, lost_reward = listed_loss(inspector.export(ds, root / "a-v0", "minari", missing_final=missing_final))
    theirs = minari.load_dataset("a-v0")
    assert lost_steps == (~ds.has_final).sum() * (missing_final == "drop-step")
    assert sum(len(episode.actions) for episode in theirs) == theirs.total_steps == ds.n_steps - lost_steps
    unseen_reward = ds.rewards[:].sum(dtype=float) - sum(episode.rewards.sum(dtype=float) for episode in theirs)
    assert unseen_reward == pytest.approx(lost_reward, rel=1e-3, abs=1e-9)


def test_discrete_actions_of_stable_baselines3_stay_discrete(root):
    ds = inspector.load(LIBRARIES / "sb3" / "cartpole-not-full.pkl")
    inspector.export(ds, root / "a-v0", "minari")
    theirs = minari.load_dataset("a-v0")
    assert theirs.action_space == gymnasium.spaces.Discrete(2)
    assert_array_equal(np.concatenate([episode.actions for episode in theirs]), ds.actions[:][:, 0], strict=True)


def test_several_discrete_actions_are_multi_discrete(root):
    ds = replace(plain(), actions=ArrayColumn(np.arange(24).reshape(12, 2) % 3))
    space = Space(np.array([0, -1]), np.array([2, 4]), discrete=True)
    inspector.export(replace(ds, metadata=replace(ds.metadata, action_space=space)), root / "a-v0", "minari")
    assert minari.load_dataset("a-v0").action_space == gymnasium.spaces.MultiDiscrete([3, 6], start=[0, -1])


@pytest.mark.parametrize("name", sorted(path.parents[1].name for path in LIBRARIES.glob("minari/*/data/metadata.json")))
def test_a_minari_source_keeps_its_spaces_and_its_environment(root, name):
    ds = inspector.load(LIBRARIES / "minari" / name)
    result = inspector.export(ds.select([0]), root / "a-v0", "minari")
    source, ours = (
        json.loads((folder / "data" / "metadata.json").read_text())
        for folder in (LIBRARIES / "minari" / name, root / "a-v0")
    )
    assert result.losses == ()
    assert ours.get("env_spec") == source.get("env_spec")
    theirs = minari.load_dataset("a-v0")
    for role in ("observation_space", "action_space"):
        assert getattr(theirs, role) == minari.serialization.deserialize_space(source[role])


def test_the_environment_is_recovered_even_after_a_table_and_a_merge(root):
    ds = inspector.load(LIBRARIES / "minari" / "cartpole-hdf5-v0")
    inspector.export(ds, root / "steps.csv")
    inspector.export(inspector.load(root / "steps.csv") + ds, root / "a-v0", "minari")
    spec = minari.load_dataset("a-v0").recover_environment().spec
    assert (spec.id, spec.max_episode_steps) == ("CartPole-v1", ds.metadata.max_episode_steps)
    assert inspector.load(root / "a-v0").metadata.max_episode_steps == ds.metadata.max_episode_steps
    scaled = inspector.export(inspector.transform(ds, reward_scale=2), root / "b-v0", "minari")
    assert "before the transform" in scaled.warnings[0]


@pytest.mark.parametrize("dataset_id", ["ns/x-v0", "D4RL/door/human-v2"])
@pytest.mark.parametrize("root_is_set", [True, False])
def test_a_dataset_in_a_namespace_is_listed(root, monkeypatch, dataset_id, root_is_set):
    (root / dataset_id).parent.mkdir(parents=True)
    with monkeypatch.context() as patch:
        if not root_is_set:
            minari.namespace.create_namespace(dataset_id.rpartition("/")[0])
            patch.setenv("MINARI_DATASETS_PATH", str(root / "elsewhere"))
        inspector.export(plain(), root / dataset_id, "minari")
    assert list(minari.list_local_datasets()) == [dataset_id]
    assert minari.load_dataset(dataset_id).id == dataset_id
