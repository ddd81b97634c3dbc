import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import inspector
from inspector import Dataset, InspectorError
from inspector.batches.coverage import padding_waste
from tests.batches.helpers import Watched, dataset, datasets, episode

pytestmark = pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")
CONTEXTS = ["d3rlpy", "d3rlpy-inference", "decision-transformer"]
UNSCALED = {"observation_scaler": None, "return_scale": 1}


def naive_places(ds, preset):
    """(episode, anchor) of every sampled window."""
    short = {ep.number: preset == "d3rlpy" and ep.end != "terminated" for ep in ds}
    return [[ep.number, t] for ep in ds for t in range(len(ep) - short[ep.number])]


def naive_steps(ep, t, context, preset):
    first = t if preset == "decision-transformer" else t - context + 1
    return [s for s in range(first, first + context) if 0 <= s < len(ep)]


@given(datasets(), st.integers(1, 14), st.sampled_from(CONTEXTS), st.sampled_from(["left", "right"]))
def test_windows_equal_a_loop_and_never_leave_their_episode(ds, context, preset, side):
    rows = inspector.windows(ds, context, preset=preset, side=side, **UNSCALED)
    batch, names, acting = rows[:], rows.options.names, preset == "d3rlpy-inference"
    assert rows.places().tolist() == naive_places(ds, preset)
    for i, (number, t) in enumerate(naive_places(ds, preset)):
        ep, row = ds.episode(number), batch.row(i)
        steps = naive_steps(ep, t, context, preset)
        real = (np.arange(context) < len(steps))[:: 1 if side == "right" else -1]
        assert row[names["mask"]].tolist() == real.tolist()
        assert not row[names["observations"]][~real].any()
        expected = {
            "observations": ep.observations[steps],
            "actions": [0 if acting and s == t else ep.actions[s] for s in steps],
            "rewards": [(ep.rewards[s - 1] if s else 0) if acting else ep.rewards[s] for s in steps],
            "returns_to_go": [ep.rewards[s:].sum() for s in steps],
            "timesteps": [s + (preset != "decision-transformer") for s in steps],
            "terminals": [s == len(ep) - 1 and ep.end == "terminated" for s in steps],
        }
        for role in expected.keys() & names.keys():
            np.testing.assert_allclose(row[names[role]][:context][real].ravel(), np.ravel(expected[role]), rtol=1e-5)


def test_sorting_by_length_wastes_less_padding():
    lengths = np.array([1, 8] * 50)
    assert padding_waste(lengths, [1, 8], 10, by_length=True) == pytest.approx([0, 1 - 4.5 / 8])
    assert padding_waste(lengths, [1], 10, by_length=False) == pytest.approx([1 - 4.5 / 8])


@pytest.mark.parametrize("options", [{}, {"target_return": 9.0, "delay_rewards": True, "return_after": True}])
def test_rewards_are_the_same_whether_worked_out_per_episode_or_all_at_once(options):
    ds = dataset(*[2, 5] * 20)
    whole, single = (inspector.windows(ds, 3, preset="d3rlpy-inference", **options) for _ in range(2))
    for key in ("rewards", "returns_to_go"):
        np.testing.assert_allclose(whole[:][key], [single[i][key] for i in range(len(single))], rtol=1e-6)


@pytest.mark.parametrize("width", [1, 900])
def test_one_window_reads_its_own_rows_and_its_episodes_rewards(width):
    ds = dataset(10, 10, 10, width=width)
    ds = dataclasses.replace(ds, observations=Watched(ds.observations[:]), rewards=Watched(ds.rewards[:]))
    inspector.windows(ds, 4).at(1, 2)
    assert ds.observations.seen == {10, 11, 12} and ds.rewards.seen == set(range(10, 20))


def test_returns_to_go_stay_exact_over_a_long_episode():
    rewards = np.random.default_rng(0).uniform(0, 10, 100_000).astype(np.float32)
    ds = Dataset.from_episodes([episode(len(rewards), rewards=rewards)])
    assert inspector.windows(ds, 1).at(0, -1)["returns_to_go"].item() == rewards[-1]


def test_sampling_is_uniform_over_steps_and_follows_the_seed():
    rows = inspector.windows(dataset(1, 9), 1, preset="decision-transformer")
    rewards = rows.sample(20_000, seed=0)["rewards"]
    assert np.unique(rewards, return_counts=True)[1] == pytest.approx([2000] * 10, rel=0.1)
    assert (rewards == rows.sample(20_000, seed=0)["rewards"]).all()
    assert (rows.sample(100)["rewards"] != rows.sample(100)["rewards"]).any()


def test_returns_to_go_that_are_not_what_they_seem_are_warned_of():
    def notes(ds, **options):
        return " ".join(inspector.windows(ds, **options).notes)

    with pytest.warns(UserWarning, match="1 unfinished episode lack the rewards") as caught:
        inspector.windows(dataset(2) + dataset(3, end="open"))
    assert caught[0].filename == __file__
    assert "not the sums of the scaled rewards" in notes(dataset(3), reward_scaler={"name": "shift", "shift": -1})
    assert not notes(dataset(3, end="truncated"), reward_scaler={"name": "multiply", "multiplier": 2})
    assert not notes(dataset(3, end="open"), target_return=5)
    assert not notes(dataset(3, end="open"), preset="rllib", reward_scaler="standard")
    assert "zeros stand in" in notes(dataset(3, final=False), preset="dreamer")


def test_continuous_actions_are_never_cut_to_integers():
    ds = dataset(3, actions=np.array([0.5, 1.5, 2.5]))
    rows = inspector.windows(ds, 3, "decision-transformer-atari")
    assert rows[0]["actions"].ravel().tolist() == [0.5, 1.5, 2.5] and "not whole numbers" in rows.notes[0]


def test_a_dtype_per_field_leaves_the_others_as_the_preset_has_them():
    row = inspector.windows(dataset(3), 2, dtype={"actions": "int16", "mask": "bool"})[0]
    assert [row[key].dtype for key in ("actions", "masks", "rewards")] == ["int16", "bool", "float32"]


def test_demonstrations_have_windows_but_no_reward_options():
    ds = dataset(3, rewards=None)
    assert inspector.windows(ds, 2)[:].keys() == {"observations", "actions", "terminals", "timesteps", "masks"}
    for option in ({"target_return": 0}, {"reward_scaler": "clip"}, {"top_step_fraction": 0.5}):
        with pytest.raises(InspectorError, match="needs rewards"):
            inspector.windows(ds, **option)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ds: inspector.windows(ds, 0), "`context`"),
        (lambda ds: inspector.windows(ds, retrun_scale=1), "Did you mean `return_scale`"),
        (lambda ds: inspector.windows(ds, top_step_fraction=0), "above 0"),
        (lambda ds: inspector.windows(ds, delay_rewards="no"), "True or False"),
        (lambda ds: inspector.windows(ds, 2, anchor=2), "`context` of 2 does not have"),
        (lambda ds: inspector.windows(ds, edge="count"), "`edge` must be one of value"),
        (lambda ds: inspector.windows(ds, offsets={"action": [0]}), "Did you mean `actions`"),
        (lambda ds: inspector.windows(ds, offsets={"actions": [1, 0]}), "a rising list"),
        (lambda ds: inspector.windows(ds, stride=0), "`stride`"),
        (lambda ds: inspector.windows(ds, extras=["value"]), "no extra named `value`"),
        (lambda ds: inspector.windows(ds, join_keys=True), "no option `join_keys`"),
        (lambda ds: inspector.windows(ds).at(1, 1), "Episode 1 has no step 1"),
        (lambda ds: inspector.windows(ds).at([0, 0], [0, 1, 2]), "Give one each"),
        (lambda ds: inspector.windows(ds)[2], "no window 2"),
        (lambda ds: inspector.windows(ds.select([1])).sample(1), "no window to draw"),
        (lambda ds: inspector.windows(ds).sample(10**12), "over the limit"),
        (lambda ds: inspector.windows(ds, 10**12)[0], "over the limit"),
        (lambda ds: inspector.windows(ds)[:].to_torch("nowhere"), "`device`"),
    ],
)
def test_a_bad_request_is_named(call, message):
    with pytest.raises(InspectorError, match=message):
        call(dataset(3, 1, end="truncated"))
