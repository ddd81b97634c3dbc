"""Episodes that are neighbours in a dataset, but were not recorded one after the other."""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest

import inspector
from inspector.analysis.fingerprints import episode_hashes
from inspector.core.column import ArrayColumn
from tests.checks.defects import DEFECTS
from tests.checks.helpers import (
    ACT,
    NEXT,
    OBS,
    TERM,
    TRUNC,
    alarms,
    changed,
    dataset,
    finding,
    first_rows,
    flagged_rows,
    puck,
    recorded,
    rows_of,
)
from tests.shards.helpers import cut_up

MADE_UP = ["autoreset-step", "stale-first-observation"]


def end_to_end(pieces):
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}


def merged(pieces, without):
    return reduce(add, (dataset(piece, without=without) for piece in pieces))


def environments(pieces, without):
    """As if read from step,env arrays."""
    rows = np.concatenate([np.arange(len(piece[ACT])) * len(pieces) + env for env, piece in enumerate(pieces)])
    return replace(merged(pieces, without), source_rows=ArrayColumn(rows))


def one_array(pieces, without):
    """Only the observations show where a piece stops."""
    return dataset(end_to_end(pieces), without=without)


@pytest.mark.parametrize("name", MADE_UP)
@pytest.mark.parametrize("without", [(), (NEXT,)])
@pytest.mark.parametrize(
    ("join", "stop"), [(merged, None), (merged, -3), (environments, None), (environments, -3), (one_array, None)]
)
@pytest.mark.parametrize("task", ["pendulum", "cartpole-expert"])
@pytest.mark.filterwarnings("ignore:Repairing")
def test_the_first_step_of_each_stream_is_real(task, name, join, stop, without):
    pieces = cut_up(recorded(task), 4)
    damaged, _, mended = zip(*map(DEFECTS[name], pieces), strict=True)
    ds, expected = (join([rows_of(one, slice(stop)) for one in streams], without) for streams in (damaged, mended))
    assert finding(ds, name).message.startswith("After 26 of 29 ends")
    assert episode_hashes(inspector.repair(ds, name)).tolist() == episode_hashes(expected).tolist()


def test_a_reset_as_smooth_as_a_step_is_known_by_its_reward():
    damaged, rows, _ = DEFECTS["autoreset-step"](recorded("pendulum"))
    ds = dataset(changed(damaged, rows[3], observations=damaged[OBS][rows[3] + 1]), without=[NEXT])
    assert flagged_rows(ds, finding(ds, "autoreset-step")) == list(rows)


def test_many_short_streams_do_not_hide_the_pattern():
    ds = merged([rows_of(DEFECTS["autoreset-step"](one)[0], slice(-3)) for one in cut_up(puck(), 20)], [NEXT])
    assert finding(ds, "autoreset-step").places.tolist() == [[episode, 0] for episode in range(1, 40, 2)]


@pytest.mark.parametrize("name", MADE_UP)
def test_a_healthy_source_beside_a_damaged_one_is_left_alone(name):
    data = puck()
    cut = first_rows(data)[35]
    damaged, rows, _ = DEFECTS[name](rows_of(data, slice(cut)))
    ds = merged([damaged, rows_of(data, slice(cut, None))], [NEXT])
    assert flagged_rows(ds, finding(ds, name)) == list(rows)


def test_a_discrete_stream_that_stops_where_the_next_starts_is_a_coincidence():
    pieces = [DEFECTS["autoreset-step"](one) for one in cut_up(recorded("frozenlake"), 3)]
    home = recorded("frozenlake")[OBS][0]
    first = changed(pieces[0][0], -1, next_observations=home)
    ds = environments([first, pieces[1][0], pieces[2][0]], ())
    assert len(finding(ds, "autoreset-step").places) == ds.n_episodes - 3


def test_a_file_that_stops_inside_an_episode_is_not_followed_by_a_reset():
    damaged, rows, _ = DEFECTS["autoreset-step"](puck())
    ds = merged([rows_of(damaged, slice(rows[9] + 5)), rows_of(damaged, slice(rows[9] + 5, None))], ())
    assert flagged_rows(ds, finding(ds, "autoreset-step")) == list(rows)


def test_sources_are_joined_only_where_a_link_proves_it():
    chunks = [rows_of(recorded("cartpole-expert"), slice(at, at + 20)) for at in range(0, 200, 20)]
    assert inspector.repair(merged(chunks, ()), "boundary-without-reset").lengths.tolist() == [200]
    assert "same source" in inspector.check(merged(chunks, [NEXT])).skipped["boundary-without-reset"]


@pytest.mark.parametrize(("task", "without"), [("cartpole", [NEXT]), ("hopper", [NEXT]), ("frozenlake", [])])
def test_flags_that_come_a_row_late_are_not_joined_away(task, without):
    data = recorded(task)
    ds = dataset(data | {key: np.r_[False, data[key][:-1]] for key in (TERM, TRUNC)}, without=without)
    found = finding(ds, "boundary-without-reset")
    assert found.id in alarms(ds)
    assert found.repair is None
    with pytest.raises(inspector.InspectorError, match=r'fields=\{"first"'):
        inspector.repair(ds, found.id)
