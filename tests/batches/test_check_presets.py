"""Batches that are known to be right: those of our presets, and those that d3rlpy draws."""

from functools import cache

import numpy as np
import pytest

import inspector
from inspector.batches.presets import PAD_PRESETS, TRANSITION_PRESETS, WINDOW_PRESETS
from tests.batches.helpers import KINDS, alarms, rollout, varied, vectors

pytestmark = pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")
DATA = {
    **{kind: cache(make) for kind, make in KINDS.items()},
    "discrete": lambda: rollout("frozenlake"),
    "continuous actions": lambda: rollout("hopper"),
}


def assert_silent_and_named(batch, ds, preset):
    report = inspector.check_batch(batch, ds)
    assert report.ok and not alarms(report), report
    assert f"`{preset}`" in report.description.partition("Equal to the preset")[2], report
    return report


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("preset", WINDOW_PRESETS)
def test_windows(preset, kind):
    batch = inspector.windows(DATA[kind](), preset=preset).sample(24, seed=0)
    report = assert_silent_and_named(batch, DATA[kind](), preset)
    if kind == "vector":
        key = next(iter(batch))
        np.testing.assert_array_equal(report.steps[key], batch.steps[key])
        assert not report.skipped.keys() & batch.keys(), report


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize(("preset", "options"), [*((name, {}) for name in PAD_PRESETS), ("packed", {"length": 64})])
def test_padded_and_packed_rows(preset, options, kind):
    assert_silent_and_named(
        inspector.pad(DATA[kind]().select([0, 2, 3, 4, 5]), preset=preset, **options), DATA[kind](), preset
    )


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("preset", TRANSITION_PRESETS)
@pytest.mark.parametrize("n_steps", [1, 3])
def test_transitions(preset, kind, n_steps):
    assert_silent_and_named(
        inspector.transitions(DATA[kind](), n_steps, 0.9, preset).sample(128, seed=0), DATA[kind](), preset
    )


def test_presets_are_named_where_states_recur_and_rewards_are_rare():
    ds = DATA["discrete"]()
    assert_silent_and_named(inspector.windows(ds, preset="dreamer").sample(24, seed=1), ds, "dreamer")
    assert_silent_and_named(inspector.transitions(ds, 3, 0.9).sample(128, seed=3), ds, "default")


def test_a_stride_that_fits_a_few_short_rows_by_chance_raises_no_alarm():
    ds = rollout("blackjack")
    chosen = np.sort(np.random.default_rng(4).choice(len(ds), 5, replace=False))
    assert_silent_and_named(inspector.pad(ds.select(chosen)), ds, "default")


def test_a_dataset_without_actions():
    ds = varied(vectors, actions=False)
    assert_silent_and_named(inspector.windows(ds).sample(16, seed=0), ds, "d3rlpy")


def test_the_description_says_what_the_pipeline_does():
    ds = DATA["continuous actions"]()
    text = inspector.check_batch(
        inspector.windows(ds, preset="decision-transformer").sample(32, seed=0).to_torch(), ds
    ).description
    for words in (
        "Windows of 20, padded on the left.",
        "`states` holds the observations, standardised",
        "return-to-go / 1000",
        "counts from 0",
    ):
        assert words in text


@pytest.mark.parametrize("name", ["cartpole", "hopper", "pendulum"])
def test_what_the_real_d3rlpy_draws(name):
    d3rlpy = pytest.importorskip("d3rlpy")
    ds = rollout(name)
    episodes = [
        d3rlpy.dataset.Episode(
            ep.observations, ep.actions.reshape(len(ep), -1), ep.rewards.astype("f4")[:, None], ep.end == "terminated"
        )
        for ep in ds
    ]
    np.random.seed(0)  # noqa: NPY002 - d3rlpy draws from the global generator
    for picker in (d3rlpy.dataset.BasicTransitionPicker(), d3rlpy.dataset.MultiStepTransitionPicker(3, 0.97)):
        buffer = d3rlpy.dataset.ReplayBuffer(
            d3rlpy.dataset.InfiniteBuffer(), transition_picker=picker, episodes=episodes
        )
        assert_silent_and_named(buffer.sample_transition_batch(256), ds, "d3rlpy")
    assert_silent_and_named(buffer.sample_trajectory_batch(64, 20), ds, "d3rlpy")
