"""Dicts per agent, as recorded from PettingZoo's parallel environments by tests/formats/record.py."""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import inspector

GAMES = pickle.loads(gzip.decompress((Path(__file__).parents[1] / "data/recorded/pettingzoo.pkl.gz").read_bytes()))


def by_agent(game):
    agents = game["actions"][0]
    return {name: {a: np.array([row[a] for row in rows if a in row]) for a in agents} for name, rows in game.items()}


def records(game):
    rows = [{name: rows[t] for name, rows in game.items()} for t in range(len(game["actions"]))]
    return [row | {"next_observations": seen} for row, seen in zip(rows, game["observations"][1:], strict=True)]


def with_all(game):
    flags = {
        name: [row | {"__all__": all(row.values())} for row in game[name]] for name in ("terminations", "truncations")
    }
    return game | flags


def assert_true_games(ds, games):
    truths = [({n: own[a] for n, own in by_agent(game).items()}, a) for game in games for a in game["actions"][0]]
    assert ds.n_episodes == len(truths)
    for truth, agent in truths:
        seen = truth["observations"]
        seen = np.pad(seen, [(0, 0)] * (seen.ndim - 1) + [(0, ds.observations.shape[-1] - seen.shape[-1])])
        (episode,) = [one for one in ds if np.array_equal(one.observations[:], seen[:-1])]
        np.testing.assert_array_equal(episode.final_observation, seen[-1])
        np.testing.assert_array_equal(episode.rewards[:], truth["rewards"])
        np.testing.assert_array_equal(episode.actions[:], truth["actions"], strict=True)
        assert episode.end == ("terminated" if truth["terminations"][-1] else "truncated")
        assert set(episode.extras["agent"][:]) == {agent}


LAYOUTS = {
    "lists of dicts": lambda games: games,
    "arrays by agent": lambda games: list(map(by_agent, games)),
    "records by game": lambda games: list(map(records, games)),
    "one stream of records": lambda games: [row for game in games for row in records(game)],
    "flags with __all__": lambda games: list(map(with_all, games)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", GAMES)
def test_each_agent_has_its_own_episode_and_final_observation(name, layout):
    assert_true_games(inspector.load(LAYOUTS[layout](GAMES[name])), GAMES[name])


@pytest.mark.parametrize("arrange", [dict, by_agent, records])
def test_one_game_in_which_an_agent_dies_early(arrange):
    ds = inspector.load(arrange(GAMES["zombies"][0]))
    assert (ds.lengths.tolist(), list(ds.ends)) == ([134, 137], ["terminated", "truncated"])
    assert_true_games(ds, GAMES["zombies"][:1])


def test_json_lines(tmp_path):
    rows = LAYOUTS["one stream of records"](GAMES["zombies"])
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(row, default=lambda x: x.tolist()) for row in rows))
    assert_true_games(inspector.load(tmp_path / "a.jsonl"), GAMES["zombies"])


def test_an_agent_may_be_missing_from_a_whole_game():
    first, second = GAMES["zombies"]
    alone = {name: [{"archer_0": row["archer_0"]} for row in rows] for name, rows in second.items()}
    assert_true_games(inspector.load([first, alone]), [first, alone])


def test_the_assumption_offers_one_agent():
    games = GAMES["adversary"]
    (note,) = [note for note in inspector.load(games).assumptions if "each agent" in note]
    assert inspector.load(games, **note.options).observations.shape == (8, 8)
