"""Board games: masks of legal moves, an opponent between the rows, and games that end when the board is full."""

import re
from functools import cache

import numpy as np
import pytest

import inspector
from inspector.checks.contradictions import contradiction
from tests.checks.helpers import ACT, DATA, NEXT, OBS, REW, TERM, alarms, dataset, finding, flagged_rows, rows_of


@cache
def games(cells=25, quits=0.02, opponent=True):
    """Stones are placed at random until the board is full. The next observation is the board before the reply."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(60):
        board, over = np.zeros(cells, np.int8), False
        while not over:
            before, move = board.copy(), rng.choice(np.flatnonzero(board == 0))
            board[move] = 1
            over = board.all() or rng.random() < quits
            rows.append((before, move, rng.choice([-1.0, 0, 1]), board.copy(), over))
            if opponent and not over:
                board[rng.choice(np.flatnonzero(board == 0))] = -1
    return dict(zip((OBS, ACT, REW, NEXT, TERM), map(np.array, zip(*rows, strict=True)), strict=True))


def masked(**extras):
    return inspector.Dataset.from_arrays(**games(opponent=False), extras=extras)


VIEWS = {
    "cells": np.asarray,
    "text": lambda boards: np.array(["".join(".xo"[cell] for cell in board) for board in boards], object),
    "run lengths": lambda boards: np.array(
        [re.sub(r"\.+", lambda gap: str(len(gap[0])), text) for text in VIEWS["text"](boards)], object
    ),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_an_opponents_move_is_no_disorder_but_a_shuffle_is(view):
    data = games() | {key: view(games()[key]) for key in (OBS, NEXT)}
    report = inspector.check(dataset(data))
    assert "row-order" not in alarms(dataset(data))
    assert "opponent" in report.skipped["row-order"]
    assert "duplicate-episode" in report.passed
    assert contradiction(dataset(data)) is None
    assert alarms(dataset(rows_of(data, np.random.default_rng(0).permutation(len(data[ACT]))))) == ["row-order"]


@pytest.mark.parametrize("opponent", [True, False])
def test_a_full_board_is_no_time_limit(opponent):
    assert alarms(dataset(games(opponent=opponent), without=[NEXT])) == []


def test_lengths_that_rise_steadily_are_no_time_limit():
    lengths = np.repeat([17, 18, 19, 20], [3, 9, 25, 45])
    rng, n_steps = np.random.default_rng(0), lengths.sum()
    ends = np.isin(np.arange(n_steps) + 1, rng.permutation(lengths).cumsum())
    assert alarms(dataset({OBS: rng.integers(0, 9, (n_steps, 5)), ACT: rng.integers(0, 3, n_steps), TERM: ends})) == []


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("action_mask", lambda free: free),
        ("mask", lambda free: free.astype(np.float32)),
        ("action_mask", lambda free: ~free),
        ("illegal_actions", lambda free: ~free),
        ("logit_mask", lambda free: np.where(free, 0, -np.inf)),
    ],
)
def test_legal_moves_pass_and_an_illegal_one_is_found(name, stored):
    data = games(opponent=False)
    free = data[OBS] == 0
    assert "illegal-action" in inspector.check(masked(**{name: stored(free)})).passed
    free[[3, 40], data[ACT][[3, 40]]] = False
    ds = masked(**{name: stored(free)})
    assert flagged_rows(ds, finding(ds, "illegal-action")) == [3, 40]


def test_the_cause_of_illegal_moves_is_named():
    data = games(opponent=False)
    assert (
        "never allows action 7"
        in finding(masked(legal=(data[OBS] == 0) & (np.arange(25) != 7)), "illegal-action").message
    )
    assert "previous row's mask" in finding(masked(action_mask=data[NEXT] == 0), "illegal-action").message


def test_other_masks_are_not_action_masks():
    data = games(opponent=False)
    padding = np.arange(25) < np.random.default_rng(0).integers(1, 25, (len(data[ACT]), 1))
    for extras in {"next_action_mask": data[NEXT] == 0}, {"mask": padding}, {"attention_mask": padding}:
        assert "illegal-action" in inspector.check(masked(**extras)).skipped


def test_one_hot_actions_and_masks_among_the_observations():
    data = games(opponent=False)
    observations = {"board": data[OBS], "action_mask": (data[OBS] == 0) & (np.arange(25) != 0)}
    ds = inspector.Dataset.from_arrays(observations=observations, actions=np.eye(25)[data[ACT]], terminated=data[TERM])
    assert set(flagged_rows(ds, finding(ds, "illegal-action"))) == set(
        np.flatnonzero((data[ACT] == 0) & ((data[OBS] == 0).sum(1) > 1))
    )


def test_a_maskable_ppo_buffer_is_silent():
    assert alarms(inspector.load(DATA / "advantages/sb3-maskable.pkl")) == []
