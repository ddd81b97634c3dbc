"""Final observations and episode rewards, beside padding, closing rows and several environments."""

import numpy as np
import pytest

import inspector
from tests.loader.helpers import assert_holds, counters, flat, rollouts, taken, with_done, without

LENGTHS = [20, 30, 12, 30, 25, 8]


def smooth(lengths=LENGTHS, seed=0):
    """Episodes whose observations drift, so that the rows show which axis is time."""
    episodes = rollouts(lengths, seed)
    return [e | {"observations": 3 * e["observations"][0] + 0.05 * e["observations"].cumsum(0)} for e in episodes]


EPISODES = smooth()
FINALS = np.array([episode["observations"][-1] for episode in EPISODES])


def padded(fill=0.0, left=False, widths=(30, 30), with_final=False):
    def pad(name, width, stop=None):
        rows = [episode[name][:stop] for episode in EPISODES]
        edges = [(width - len(own), 0) if left else (0, width - len(own)) for own in rows]
        return np.array(
            [
                np.pad(own, [edge, (0, 0)][: own.ndim], constant_values=fill)
                for own, edge in zip(rows, edges, strict=True)
            ]
        )

    observations = pad("observations", widths[0], None if with_final else -1)
    return {"obs": observations, "actions": pad("actions", widths[1]), "rewards": pad("rewards", widths[1])}


def time_major(arrays):
    return {name: array.swapaxes(0, 1) for name, array in arrays.items()}


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("fill", [0.0, -100.0, np.nan])
@pytest.mark.parametrize("beside", [{}, {"lengths": np.array(LENGTHS)}])
def test_padding_with_one_more_observation(left, fill, beside):
    assert_holds(inspector.load(padded(fill, left, (31, 30), with_final=True) | beside), EPISODES)


@pytest.mark.parametrize("fill", [0.0, -100.0])
def test_time_major_padding_needs_no_flags(fill):
    assert_holds(inspector.load(time_major(padded(fill))), EPISODES, finals=False)


def test_a_final_observation_among_rows_of_one_width_is_no_step():
    assert_holds(inspector.load(padded(widths=(40, 40), with_final=True)), EPISODES)


def test_an_observation_that_freezes_after_the_end():
    frozen = np.array([e["observations"][np.minimum(np.arange(31), len(e["rewards"]))] for e in EPISODES])
    assert_holds(inspector.load(padded() | {"obs": frozen}, padding="repeated"), EPISODES)


@pytest.mark.parametrize(
    "arrays", [padded(), without(flat(EPISODES), "terminated", "truncated") | {"lengths": np.array(LENGTHS)}]
)
def test_one_reward_for_each_episode_lands_on_its_last_step(arrays):
    ds = inspector.load(arrays | {"rewards": np.arange(1.0, 7)})
    assert ds.lengths.tolist() == LENGTHS
    assert ds.rewards[ds.offsets[1:] - 1].tolist() == inspector.returns(ds).tolist() == [1, 2, 3, 4, 5, 6]


def test_listed_final_observations_go_to_their_own_episodes():
    assert_holds(inspector.load(time_major(padded()) | {"lengths": np.array(LENGTHS), "final_obs": FINALS}), EPISODES)


def test_final_observations_of_episodes_that_overlap_are_not_guessed():
    arrays = without(flat(EPISODES), "next_observations") | counters(EPISODES)
    ds = inspector.load(taken(arrays, np.argsort(arrays["t"], kind="stable")) | {"final_obs": FINALS})
    assert_holds(ds, EPISODES, finals=False)
    assert "final_obs" in ds.left_out


def test_a_piece_that_the_time_limit_cuts_off_has_no_final_observation():
    records = [
        {"obs": e["observations"][:-1], "actions": e["actions"], "rewards": e["rewards"], "final_obs": final}
        for e, final in zip(EPISODES[:3], FINALS, strict=False)
    ]
    ds = inspector.load(records, max_episode_steps=15)
    assert (ds.lengths.tolist(), ds.has_final.tolist()) == ([15, 5, 15, 15, 12], [False, True, False, True, True])


def test_final_observations_with_a_row_for_each_step():
    arrays = with_done(flat(EPISODES))
    arrays["final_observation"] = arrays.pop("next_observations") * arrays["done"][:, None]
    assert_holds(inspector.load(arrays), EPISODES)


@pytest.mark.parametrize("options", [{}, {"last_step_is_transition": False}])
def test_a_closing_row_that_repeats_the_end_flag(options):
    closing = {"actions": np.full((1, 2), np.nan), "rewards": [0.0], "done": [True], "observations": np.empty((0, 3))}
    arrays = {
        name: np.concatenate([a for e in EPISODES for a in (with_done(e)[name], row)]) for name, row in closing.items()
    }
    assert_holds(inspector.load(arrays, **options), EPISODES)


@pytest.mark.parametrize(("env_id", "options"), [(False, {}), (False, {"n_envs": 3}), (True, {})])
def test_environments_that_alternate_go_on_from_file_to_file(tmp_path, env_id, options):
    envs = [smooth(lengths, seed) for seed, lengths in enumerate([(40, 35, 45), (25, 60, 35), (70, 50)])]
    steps = [
        with_done(flat(episodes)) | ({"env_id": np.full(120, n)} if env_id else {}) for n, episodes in enumerate(envs)
    ]
    arrays = {
        name: np.stack([own[name] for own in steps], 1).reshape(360, *steps[0][name].shape[1:]) for name in steps[0]
    }
    for number in range(4):
        np.savez(tmp_path / f"rollout_{number}.npz", **taken(arrays, slice(90 * number, 90 * number + 90)))
    assert_holds(inspector.load(tmp_path, **options), [episode for episodes in envs for episode in episodes])


def test_options_for_files_and_rings_that_do_not_fit_the_lengths():
    arrays = without(flat(EPISODES), "terminated", "truncated") | {"lengths": np.array(LENGTHS)}
    with pytest.raises(inspector.InspectorError, match="add up to 125"):
        inspector.load(arrays, files="stream", written_rows=50)


def test_a_value_for_each_episode_beside_flat_arrays_is_a_label():
    ds = inspector.load(flat(EPISODES) | {"task": np.arange(6) % 2})
    assert ds.extras["task"][:].tolist() == np.repeat([0, 1, 0, 1, 0, 1], LENGTHS).tolist()


def test_a_vector_as_long_as_the_observation_is_no_label():
    assert "scale" in inspector.load(flat(EPISODES[:3]) | {"scale": np.ones(3)}).left_out
