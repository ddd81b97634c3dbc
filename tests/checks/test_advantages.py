from dataclasses import replace

import numpy as np
import pytest

import inspector
from inspector.core.column import ArrayColumn
from inspector.ui.settings import SAMPLE_FOLDER
from tests.checks.helpers import (
    DATA,
    REW,
    TERM,
    TRUNC,
    alarms,
    changed,
    finding,
    flagged_rows,
    last_rows,
    puck,
    recorded,
    rows_of,
)
from tests.checks.trainer import critic, gae, returns_to_go, trained_on, with_extras

BOTH = {"wrong-advantages", "wrong-returns"}
RECORDED = {
    "sb3-ppo": ("late-flags.pkl", 0.99, 0.95),
    "sb3-ppo-normalised": ("late-flags.pkl", 0.9, 0.8),
    "sb3-a2c": ("late-flags.pkl", 0.99, 1),
    "torchrl": ("no-flags.pt", 0.98, 0.9),
    "torchrl-averaged": ("no-flags.pt", 0.99, 0.95),
}


def trained(data=None, mistake=None, **settings):
    data = data or puck()
    return with_extras(data, **trained_on(data, mistake, **settings))


def passes(ds):
    return alarms(ds) == [] and set(inspector.check(ds).passed) >= BOTH


@pytest.mark.parametrize("name", RECORDED)
def test_what_the_libraries_compute_passes_until_they_are_given_wrong_flags(name):
    mistake, gamma, lam = RECORDED[name]
    assert passes(inspector.load(DATA / "advantages" / f"{name}.{mistake.partition('.')[2]}"))
    ds = inspector.load(DATA / "advantages" / f"{name}-{mistake}")
    assert alarms(ds) == ["wrong-advantages"]
    assert f"gamma {gamma} and lambda {lam}" in finding(ds, "wrong-advantages").message
    assert "wrong-advantages" in inspector.check(inspector.repair(ds, "wrong-advantages")).passed


def test_ppo_keeps_its_samples_unclipped():
    found = finding(inspector.load(DATA / "advantages/sb3-ppo-normalised.pkl"), "action-range")
    assert (found.severity, found.repair) == ("info", None)


def test_the_sample_has_one_mistake():
    ds = inspector.load(SAMPLE_FOLDER / "ppo_rollout.npz")
    assert alarms(ds) == ["wrong-advantages"]
    assert passes(inspector.repair(ds, "wrong-advantages"))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gamma": 1.0, "lam": 1.0},
        {"gamma": 0.9, "lam": 0.0},
        {"gamma": 0.98734, "lam": 0.61803, "level": 100.0},
        {"rollout": 5},
        {"normalise": True},
        {"normalise": True, "rollout": 128},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["cartpole", "hopper", "frozenlake"])
def test_right_advantages_pass(name, settings):
    assert passes(trained(rows_of(recorded(name), slice(2560 if name == "frozenlake" else 1280)), **settings))


def test_a_selection_of_several_rollouts_passes():
    assert passes(trained(rollout=64).select(slice(3, None, 2)))


@pytest.mark.parametrize("stored", [lambda x: x.astype(np.float16), lambda x: x.astype(float).round(4)])
def test_coarsely_stored_advantages_are_still_judged(stored):
    for mistake, expected in (None, []), ("no-flags", ["wrong-advantages"]):
        extras = {name: stored(column) for name, column in trained_on(puck(), mistake).items()}
        ds = with_extras(puck(), **extras)
        assert (alarms(ds), "wrong-advantages" in inspector.check(ds).checked) == (expected, True)


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize(
    ("mistake", "words", "flag"),
    [
        ("carry", "not reset", None),
        ("no-flags", "not reset", None),
        ("early", "one step early", None),
        ("late", "one step late", None),
        ("timeout-from-reset", "next episode's first value", TRUNC),
        ("termination-from-reset", "next episode's first value", TERM),
    ],
)
def test_a_mistake_is_named_with_gamma_and_lambda_at_its_ends(mistake, words, flag, normalise):
    ds = trained(mistake=mistake, gamma=0.97, lam=0.9, normalise=normalise)
    found = finding(ds, "wrong-advantages")
    assert (alarms(ds), found.severity) == (["wrong-advantages"], "error")
    assert words in found.message
    assert "gamma 0.97 and lambda 0.9" in found.message
    ends = np.flatnonzero(puck()[flag]) if flag else last_rows(puck())
    assert set(flagged_rows(ds, found)) - {ds.n_steps - 1} == set(ends) - {ds.n_steps - 1}


def test_a_sum_that_only_runs_past_timeouts_is_inferred():
    found = finding(trained(recorded("pendulum"), "carry-timeouts", spread=0.1), "wrong-advantages")
    assert (found.severity, found.proven) == ("warning", False)


@pytest.mark.parametrize("rollout", [None, 100])
@pytest.mark.parametrize("mistake", ["carry", "termination-from-reset"])
def test_the_repair_gives_what_a_right_loop_does(mistake, rollout):
    fixed = inspector.repair(trained(mistake=mistake, rollout=rollout), "wrong-advantages")
    for name, right in trained_on(puck(), rollout=rollout).items():
        np.testing.assert_allclose(fixed.extras[name][:], right, atol=1e-4)


def test_there_is_no_repair_where_the_right_bootstrap_is_not_stored():
    found = finding(trained(mistake="timeout-from-reset"), "wrong-advantages")
    assert (found.repair, "is not stored" in found.message) == (None, True)


def test_a_single_wrong_advantage_is_found():
    extras = trained_on(puck())
    extras["advantages"][last_rows(puck())[7] - 9] += 3
    ds = with_extras(puck(), **extras)
    assert flagged_rows(ds, finding(ds, "wrong-advantages")) == (last_rows(puck())[7] - [10, 9]).tolist()


def test_timeouts_may_be_cut_or_zeroed():
    data, values = puck(), critic(puck(), np.random.default_rng(0))
    cut = gae(data[REW], *values, data[TERM] | data[TRUNC], data[TRUNC], 0.99, 0.95)
    zeroed = gae(
        np.where(data[TRUNC], values[0], data[REW]), *values, data[TERM] | data[TRUNC], data[TRUNC], 0.99, 0.95
    )
    for advantages in cut, zeroed:
        assert "wrong-advantages" in inspector.check(with_extras(data, adv=advantages, vf_preds=values[0])).passed


def test_a_sum_may_run_on_through_the_chunks_of_one_stream():
    chunked = changed(puck(), last_rows(puck()) - 12, truncated=True)
    ds = with_extras(chunked, **trained_on(puck()))
    assert alarms(replace(ds, extras={})) == alarms(ds) == []


@pytest.mark.parametrize("kind", ["v-trace", "clipped rewards", "merged settings"])
def test_another_estimator_is_not_checked(kind):
    data, extras = puck(), trained_on(puck())
    if kind == "v-trace":
        extras["advantages"] *= np.minimum(1, np.exp(np.random.default_rng(0).normal(0, 0.2, len(data[REW]))))
    elif kind == "clipped rewards":
        data = changed(data, slice(7, None, 61), rewards=50)
        extras = trained_on(data | {REW: data[REW].clip(-1, 1)})
    else:
        extras["advantages"][: last_rows(data)[1] + 1] = trained_on(data, lam=0.5)["advantages"][
            : last_rows(data)[1] + 1
        ]
    ds = with_extras(data, advantages=extras["advantages"], values=extras["values"])
    assert (alarms(ds), "wrong-advantages" in inspector.check(ds).skipped) == ([], True)


@pytest.mark.parametrize(("gamma", "scale"), [(0.99, 1), (1.0, 1), (1.0, 0.001), (0.9, 5)])
@pytest.mark.parametrize("name", ["puck", "cartpole"])
def test_returns_to_go_pass_until_they_leak(name, gamma, scale):
    data = puck() if name == "puck" else recorded(name)
    right = scale * returns_to_go(data, gamma)
    assert "wrong-returns" in inspector.check(with_extras(data, rtg=right)).passed
    ds = with_extras(data, rtg=scale * returns_to_go(data, gamma, stops=np.arange(len(right)) == last_rows(data)[9]))
    assert f"gamma {gamma:g}." in finding(ds, "wrong-returns").message
    np.testing.assert_allclose(inspector.repair(ds, "wrong-returns").extras["rtg"][:], right, atol=0.01 * scale)


def test_returns_that_took_in_the_next_episodes_first_reward():
    data = puck()
    more = changed(
        data, last_rows(data)[:-1], rewards=data[REW][last_rows(data)[:-1]] + data[REW][last_rows(data)[:-1] + 1]
    )
    assert "first reward" in finding(with_extras(data, returns=returns_to_go(more, 1.0)), "wrong-returns").message


def test_returns_are_found_wrong_once_their_hidden_resets_are_marked():
    data = puck() | {TRUNC: np.zeros_like(puck()[TRUNC])}
    ds = inspector.Dataset.from_arrays(**data, extras={"mc_returns": returns_to_go(data, 0.99)})
    assert inspector.check(ds).skipped["wrong-returns"] == "Repair unmarked-reset first."
    assert alarms(inspector.repair(ds, "unmarked-reset")) == ["wrong-returns"]


def test_returns_beside_advantages():
    extras = trained_on(puck())
    for wrong in extras["values"], extras["advantages"] - extras["values"]:
        fixed = inspector.repair(with_extras(puck(), **extras | {"returns": wrong}), "wrong-returns")
        np.testing.assert_allclose(fixed.extras["returns"][:], extras["returns"], atol=1e-5)
    assert passes(with_extras(puck(), **extras | {"returns": returns_to_go(puck(), 0.99)}))
    normalised = trained_on(puck(), normalise=True)
    ds = with_extras(puck(), **normalised | {"returns": normalised["advantages"] + normalised["values"]})
    assert "already normalised" in finding(ds, "wrong-returns").message


@pytest.mark.parametrize("name", ["puck", "cartpole", "frozenlake"])
@pytest.mark.parametrize("kind", ["total", "running", "target", "endless", "standardised"])
def test_other_meanings_of_returns_raise_no_alarm(name, kind):
    data = puck() if name == "puck" else recorded(name)
    ds, to_go = with_extras(data), returns_to_go(data, 1.0)
    total = np.repeat(inspector.returns(ds), ds.lengths)
    column = {
        "total": total,
        "running": total - to_go + data[REW],
        "target": 100 - total + to_go,
        "endless": np.where(
            np.repeat(ds.lengths > np.median(ds.lengths), ds.lengths), data[REW] / 0.01, returns_to_go(data, 0.99)
        ),
        "standardised": (to_go - to_go.mean()) / to_go.std(),
    }[kind]
    assert alarms(replace(ds, extras={"returns": ArrayColumn(column)})) == []


def test_nan_in_a_trainers_columns_is_an_error_and_filler_is_not():
    data, extras = puck(), trained_on(puck())
    episode = np.arange(len(data[REW])) <= last_rows(data)[0]

    def severity(**columns):
        found = finding(with_extras(data, **extras | columns), "non-finite")
        return found and found.severity

    assert severity(advantages=extras["advantages"] * np.nan) == "error"
    assert severity(advantages=np.where(episode, np.nan, extras["advantages"])) == "error"
    assert severity(log_prob=np.where(np.arange(len(episode)) == 5, -np.inf, 0)) == "error"
    assert severity(speed=np.where(np.arange(len(episode)) == 5, np.nan, 0)) == "info"
    assert severity(log_probs=np.where(np.eye(3)[np.arange(len(episode)) % 3] > 0, -np.inf, 0)) is None
    assert severity(returns=np.where(data[TERM] | data[TRUNC], 1.0, np.nan)) is None
    assert severity(**{name: np.where(episode, np.nan, column) for name, column in extras.items()}) is None


@pytest.mark.parametrize("normalise", [False, True])
def test_rollouts_of_parallel_environments_saved_one_after_another(normalise):
    streams = [rows_of(recorded("cartpole"), slice(start, start + 384)) for start in (0, 1000, 2000)]
    for mistake, expected in (None, []), ("no-flags", ["wrong-advantages"]):
        parts = [one | trained_on(one, mistake, rollout=128, normalise=normalise) for one in streams]
        ds = inspector.load({key: np.stack([part[key] for part in parts], axis=1) for key in parts[0]}, axes="step,env")
        assert (alarms(ds), "wrong-advantages" in inspector.check(ds).checked) == (expected, True)
