"""Home-made buffers: unnamed tuples, and rings with or without a pointer."""

from collections import deque, namedtuple
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest

import inspector
from tests.loader.helpers import (
    ENDS,
    answers,
    assert_holds,
    assumes,
    flat,
    refusal,
    rollouts,
    taken,
    tuples,
    with_done,
    without,
)

EPISODES = rollouts()
DISCRETE = rollouts(discrete=True)
ARRAYS = flat(EPISODES)
N = len(ARRAYS["rewards"])


@pytest.mark.parametrize("episodes", [EPISODES, DISCRETE], ids=["continuous", "discrete"])
def test_unnamed_tuples_in_any_order(episodes):
    for order in list(permutations("sarnd"))[::5]:
        ds = inspector.load(tuples(episodes, order))
        assert_holds(ds, episodes, "unknown")
        assert assumes(ds, "no names", "`fields`")


def test_a_list_of_mushroom_tuples():
    names = ("observations", "actions", "rewards", "next_observations", "terminated")
    steps = list(zip(*(ARRAYS[name] for name in names), with_done(ARRAYS)["done"], strict=True))
    assert_holds(inspector.load(steps), EPISODES, ENDS)


def test_the_arrays_of_mushrooms_parse_dataset():
    fields = [ARRAYS[name] for name in ("observations", "actions", "rewards", "next_observations")]
    flags = [flag.astype(float) for flag in (ARRAYS["terminated"], with_done(ARRAYS)["done"])]
    assert_holds(inspector.load((*fields, *flags)), EPISODES, ENDS)


@pytest.mark.parametrize("spell", [int, float, lambda done: 1.0 - done])
def test_a_numeric_flag_is_told_by_the_links_that_it_breaks(spell):
    assert_holds(inspector.load([(*step[:4], spell(step[4])) for step in tuples(DISCRETE)]), DISCRETE, "unknown")


def test_a_lone_field_of_0_and_1_may_be_the_reward_or_the_flag():
    refusal([(s, a, n, float(d)) for s, a, n, d in tuples(DISCRETE, "sand")], "reward or mark")


def test_infos_beside_the_five_are_extras():
    ds = inspector.load([(*step, {"lives": 3}) for step in tuples(EPISODES)])
    assert_holds(ds, EPISODES)
    assert ds.extras["5"]["lives"][0] == 3


def test_dict_observations_in_tuples():
    ds = inspector.load([({"x": s}, a, r, {"x": n}, d) for s, a, r, n, d in tuples(EPISODES)])
    np.testing.assert_array_equal(ds.episode(0).final_observation["x"], EPISODES[0]["observations"][-1])


def test_a_next_state_in_another_precision():
    steps = [(s.astype("f8") * (1 + 1e-9), a, r, n, d) for s, a, r, n, d in tuples(EPISODES)]
    assert_holds(inspector.load([(n, a, r, s, d) for s, a, r, n, d in steps]), EPISODES)


def test_state_action_pairs():
    ds = inspector.load(tuples(EPISODES, "sa"))
    assert (ds.observations.shape, ds.actions.shape, ds.rewards) == ((N, 3), (N, 2), None)


def test_a_batch_axis_is_dropped_even_if_some_rows_lack_it():
    steps = [(s[None] if at else s, a, r, n[None], d) for at, (s, a, r, n, d) in enumerate(tuples(EPISODES))]
    assert_holds(inspector.load(steps), EPISODES)


def test_rows_of_different_shapes_are_kept_as_text_and_named():
    steps = [dict(zip(["obs", "action", "reward"], step, strict=True)) for step in tuples(EPISODES, "sar")]
    steps[7]["obs"] = np.zeros(5)
    ds = inspector.load(steps)
    assert ds.observations[7] == "[0.0, 0.0, 0.0, 0.0, 0.0]"
    assert assumes(ds, "obs is kept as text", "shape (5,) in row 7")


def test_frames_are_not_stacked_into_a_copy():
    frames = [np.full((64, 64, 3), at, np.uint8) for at in range(6)]
    ds = inspector.load([(frames[at], 1, 0.5, frames[at + 1], at == 4) for at in range(5)])
    assert ds.observations[[4, 2]][:, 0, 0, 0].tolist() == [4, 2]
    assert ds.episode(0).final_observation[0, 0, 0] == 5


def test_columns_in_a_tuple():
    columns = list(zip(*tuples(EPISODES), strict=True))
    assert_holds(inspector.load(tuple(map(np.array, columns))), EPISODES)
    assert_holds(inspector.load([list(column) for column in columns]), EPISODES)


def test_named_tuples_in_memory():
    step = namedtuple("Step", "done next_state reward action state")
    assert inspector.load([step(*row) for row in tuples(EPISODES, "dnras")]).metadata.fields["reward"] == ("reward",)


def test_only_a_full_deque_may_lack_its_start():
    assert inspector.load(deque(tuples(EPISODES), maxlen=N - 2)).complete.tolist() == [False, True, True, True]
    assert inspector.load(deque(tuples(EPISODES), maxlen=N + 1)).complete.all()


def test_a_list_allocated_whole():
    assert_holds(inspector.load(SimpleNamespace(data=tuples(EPISODES) + [None] * 9, done=False)), EPISODES)


def rotated(position=7):
    return taken(ARRAYS, np.roll(np.arange(N), position))


def half_written(filler=0.0):
    return {name: np.concatenate([a, np.full_like(a[:10], filler)]) for name, a in ARRAYS.items()}


@pytest.mark.parametrize(
    "pointer",
    [
        {"ptr": 7, "size": N},
        {"_idx": 7, "full": True},
        {"mem_cntr": 3 * N + 7},
        {"position": 7, "capacity": N},
        {"ptr": np.array([7])},
        {"count": N, "next_idx": 7},
    ],
    ids=str,
)
def test_a_wrapped_ring_is_unrolled(pointer):
    ds = inspector.load(rotated() | pointer)
    assert_holds(ds, EPISODES, ENDS)
    assert ds.complete.tolist() == [False, True, True, True]
    assert ds.origins[0].row == 7
    assert assumes(ds, "`write_position`")


@pytest.mark.parametrize(
    "pointer",
    [
        {"ptr": N, "size": N},
        {"idx": N, "full": False},
        {"counter": N},
        {"ptr": N},
        {"idx": N, "size": N + 10},
        {"size": N},
    ],
    ids=str,
)
def test_unwritten_rows_are_no_steps(pointer):
    ds = inspector.load(half_written() | pointer)
    assert_holds(ds, EPISODES, ENDS)
    assert ds.complete.all()


def test_unwritten_rows_may_hold_anything():
    source = half_written(7.5) | {"terminated": np.append(ARRAYS["terminated"], [9.0] * 10), "ptr": N}
    assert_holds(inspector.load(source | {"size": N}), EPISODES, ENDS)
    assert_holds(inspector.load(source), EPISODES, ENDS)
    assert_holds(inspector.load(without(source, "ptr"), written_rows=N), EPISODES, ENDS)


@pytest.mark.parametrize("numbers", [{"index": 7}, {"index": 7, "length": N}, {"count": 4, "limit": 8}], ids=str)
def test_a_number_that_only_sounds_like_a_pointer_moves_nothing(numbers):
    assert_holds(inspector.load(ARRAYS | numbers), EPISODES, ENDS)


@pytest.mark.parametrize(("arrays", "position"), [(rotated(), 7), (half_written(), N)], ids=["wrapped", "unwritten"])
def test_a_ring_without_its_pointer_is_found_by_its_rows(arrays, position):
    ds = inspector.load(arrays)
    assert sorted(ds.lengths) == [3, 5, 8, 8]
    assert assumes(ds, "`ring`")
    assert inspector.load(arrays, ring=False).source_rows[:].tolist() == list(range(len(arrays["rewards"])))
    assert_holds(inspector.load(arrays, write_position=position), EPISODES, ENDS)


def test_a_list_used_as_a_ring_beside_its_position():
    steps = tuples(EPISODES)
    assert_holds(inspector.load(SimpleNamespace(memory=steps[-7:] + steps[:-7], position=7, capacity=N)), EPISODES)
    assert inspector.load(SimpleNamespace(memory=steps, position=N, capacity=100)).complete.all()


def test_the_time_limit_does_not_settle_an_episode_without_its_start():
    ds = inspector.load(with_done(rotated()) | {"ptr": 7}, max_episode_steps=8)
    assert ds.ends.tolist() == ["unknown", *ENDS[1:]]


def test_a_buffer_in_a_checkpoint():
    weights = {"model": {"fc.weight": np.ones((N, 3))}, "optimizer": {"state": {0: {"step": np.ones(1)}}}}
    source = weights | {"rewards": [1.0, 2.0], "agent": {"buffer": ARRAYS}}
    assert_holds(inspector.load(source), EPISODES)
    both = source | {"demos": flat(DISCRETE)}
    assert {"key": "demos"} in answers(refusal(both, "several places"))
    assert_holds(inspector.load(both, key="agent.buffer"), EPISODES)


def test_an_unreadable_observation_is_not_replaced_by_another_field():
    steps = tuples(EPISODES)
    steps[0] = ({"position": steps[0][0]}, *steps[0][1:])
    refusal(steps, "values do not show")


def test_wrapped_transitions_are_steps_not_episodes():
    source = [{"transition": dict(zip("sar", step, strict=True)), "priority": 1.0} for step in tuples(EPISODES, "sar")]
    assert "transition.s" in refusal(source, "`fields`").names
    ds = inspector.load(source, fields={"observation": "transition.s", "action": "transition.a"})
    assert ds.observations.shape == (N, 3)


def test_steps_with_dict_observations_and_no_reward_are_not_episodes():
    ds = inspector.load([{"obs": {"x": s}, "action": a} for s, a in tuples(EPISODES, "sa")])
    assert ds.observations["x"].shape == (N, 3)
