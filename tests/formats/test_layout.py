"""What a producer can state, and how the user overrides it."""

import numpy as np
import pytest

from inspector.core.episode import End
from inspector.core.errors import MappingError
from inspector.formats.assembly.assembler import assemble
from inspector.formats.layout import Episodes, Layout, Ring
from inspector.loader.validation import checked_options
from tests.formats.helpers import ENDS, LENGTHS, assert_holds, flat, rollouts, taken, with_done, without

EPISODES = rollouts()
ARRAYS = flat(EPISODES)
BARE = without(ARRAYS, "terminated", "truncated")


def build(layout, **options):
    return assemble(layout, checked_options(options))


def test_one_ring_per_environment_in_one_array():
    rows = np.concatenate([np.roll(np.arange(13), 4), np.arange(13, 24), [0, 0]])
    ds = build(Layout(taken(ARRAYS, rows), rings=[Ring(13, 4, wrapped=True), Ring(11, 11, start=13)]))
    assert_holds(ds, EPISODES, ENDS)
    assert ds.has_start.tolist() == [False, True, True, True]


def test_one_ring_for_all_environments():
    grid = {name: np.roll(np.stack([array, array], 1), 5, axis=0) for name, array in ARRAYS.items()}
    ds = build(Layout(grid, axes="step,env", rings=[Ring(24, 5, wrapped=True)]))
    assert_holds(ds, EPISODES * 2, ENDS * 2)
    assert np.flatnonzero(~ds.has_start).tolist() == [0, 4]


@pytest.mark.parametrize("position", [0, 6, 24])
def test_a_spare_row_holds_the_newest_final_observation(position):
    steps = taken(without(ARRAYS, "next_observations"), [*range(24), 0])
    steps["observations"][-1] = EPISODES[-1]["observations"][-1]
    rolled = taken(steps, np.roll(np.arange(25), position + 1))
    ds = build(Layout(rolled, rings=[Ring(25, position, wrapped=True, spare_row=True)]))
    assert_holds(ds, EPISODES, ENDS, finals=None)
    assert ds.has_final.tolist() == [False, False, False, True]
    np.testing.assert_array_equal(ds.episode(3).final_observation, EPISODES[-1]["observations"][-1])


def test_a_ring_larger_than_its_arrays_is_refused():
    with pytest.raises(MappingError, match="its arrays have 24"):
        build(Layout(ARRAYS, rings=[Ring(30)]))


def test_ends_stated_apart_from_the_steps():
    ends = [End.TERMINATED, End.UNKNOWN, End.OPEN, End.TRUNCATED]
    assert build(Layout(BARE, lengths=LENGTHS, ends=ends)).ends.tolist() == ends
    assert build(Layout(BARE, lengths=LENGTHS, ends=ends), max_episode_steps=8).ends[1] == "truncated"


def test_an_end_for_episodes_without_a_flag():
    items = [without(episode, "truncated") for episode in EPISODES]
    assert_holds(build(Layout(Episodes(items), unflagged_end=End.TRUNCATED)), EPISODES, ENDS)


def test_a_role_that_is_not_stored_and_names_to_ignore():
    layout = Layout(with_done(ARRAYS) | {"timeouts": np.zeros(24), "junk": np.zeros(24)}, {"truncated": None}, ["junk"])
    ds = build(layout)
    assert_holds(ds, EPISODES, "unknown")
    assert list(ds.extras) == ["timeouts"]


def test_the_users_fields_override_the_producers():
    layout = Layout(ARRAYS | {"bonus": np.ones(24)}, {"reward": "rewards", "terminated": "terminated"})
    ds = build(layout, fields={"reward": "bonus", "done": "terminated", "truncated": None})
    assert ds.rewards[:].sum() == 24
    assert ds.ends.tolist() == ["unknown", "unknown", "open"]
    assert set(ds.extras) == {"rewards", "truncated"}
