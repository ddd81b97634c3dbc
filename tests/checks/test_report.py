import json
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import inspector
from inspector.checks import row_cache
from inspector.checks.registry import CHECKS
from inspector.checks.repairs import change
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import InspectorWarning
from scripts import checks_manual
from tests.checks.defects import DEFECTS
from tests.checks.helpers import (
    ACT,
    NEXT,
    OBS,
    REW,
    TERM,
    TRUNC,
    alarms,
    changed,
    dataset,
    finding,
    first_rows,
    last_rows,
    puck,
    recorded,
    rows_of,
)


def broken(name):
    return dataset(DEFECTS[name](puck())[0])


def test_every_check_is_either_checked_or_skipped_with_a_reason():
    report = inspector.check(dataset(puck(), without=[REW, NEXT]))
    assert sorted([*report.checked, *report.skipped]) == sorted(CHECKS)
    assert report.skipped["no-reward-signal"] == "The dataset has no rewards."


def test_only_errors_make_a_report_not_ok():
    assert inspector.check(broken("duplicate-episode")).ok
    report = inspector.check(broken("unmarked-reset"))
    assert not report.ok
    assert report.verdict.startswith("1 error. ")
    assert report.skipped["action-shift"] == "Repair unmarked-reset first."


def test_a_report_survives_json_and_pickle():
    report = pickle.loads(pickle.dumps(inspector.check(broken("non-finite"))))
    first = json.loads(json.dumps(report.to_dict(), allow_nan=False))["findings"][0]
    assert (first["id"], first["severity"], first["places"], first["proven"]) == ("non-finite", "error", [[2, 4]], True)


def test_an_ignored_defect_is_skipped_and_sets_off_nothing_else():
    report = inspector.check(broken("row-order"), ignore="row-order")
    assert (report.findings, report.skipped["row-order"]) == ((), "Ignored on request.")


def test_a_repair_says_what_it_changed_and_leaves_the_original():
    ds = broken("unmarked-reset")
    fixed = inspector.repair(ds, "unmarked-reset")
    total, effect = puck()[REW].sum(), change(ds, fixed)
    assert (effect.before.mean_return, effect.after.mean_return) == pytest.approx((total / 38, total / 40))
    assert fixed.history == (f"repair unmarked-reset: {effect}",)
    assert str(effect).startswith("episodes 38 -> 40, steps ")
    assert (ds.n_episodes, ds.history) == (38, ())


def test_repairing_what_is_not_there_changes_nothing():
    fixed = inspector.repair(dataset(puck()), "unmarked-reset")
    assert (fixed.n_episodes, fixed.history) == (40, ("repair unmarked-reset: nothing to repair",))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda ds: inspector.check(ds, ignore=["typo"]), "Choose one of"),
        (lambda ds: inspector.check("file.npz"), "inspector.load"),
        (lambda ds: inspector.repair(ds, "typo"), "Choose one of"),
        (lambda ds: inspector.repair(ds, "extreme-values"), "has no repair"),
        (lambda ds: inspector.repair(ds, "missing-step"), "No step counter"),
    ],
)
def test_wrong_requests_are_refused_with_the_reason(call, words):
    with pytest.raises(inspector.InspectorError, match=words):
        call(dataset(puck()))


def test_nothing_passes_on_an_empty_selection():
    assert inspector.check(dataset(puck()).select([])).checked == ()


@pytest.mark.parametrize("seed", range(4))
def test_any_small_dataset_gives_a_report_and_working_repairs(seed):
    rng = np.random.default_rng(seed)
    makers = [
        lambda n: rng.normal(size=(n, 2)).cumsum(axis=0),
        lambda n: np.where(rng.random((n, 2)) < 0.3, np.nan, rng.normal(size=(n, 2))),
        lambda n: np.full(n, np.nan),
        lambda n: rng.integers(0, 2, n),
        lambda n: rng.random((n, 1)) < 0.5,
        lambda n: rng.integers(0, 255, (n, 9, 9), np.uint8),
        lambda n: rng.normal(size=(n, 2, 40)).astype(np.float16),
        lambda n: rng.choice(["a", "b"], n).astype(object),
        lambda n: np.zeros((n, 0)),
        lambda n: rng.normal(size=n) * 1e300,
    ]
    for _ in range(60):
        n, rate = rng.choice([1, 2, 3, 30, 400]), rng.choice([0, 0.05, 0.5, 1])
        states = makers[rng.integers(len(makers))](n + 1)
        data = {"observations": states[:-1], NEXT: states[1:], "actions": makers[rng.integers(len(makers))](n)}
        data |= {REW: makers[rng.choice([2, 3, 9])](n), TERM: rng.random(n) < rate, TRUNC: rng.random(n) < rate}
        data["step"] = rng.integers(0, 3, n).cumsum()
        order = rng.permutation(n) if rng.random() < 0.2 else slice(None)
        ds = dataset(
            {key: data[key][order] for key in data if key in ("observations", "actions") or rng.random() < 0.6}
        )
        numbers = {name: makers[rng.choice([2, 3, 9])](n) for name in ("values", "advantages", "returns", "time")}
        extras = {name: ArrayColumn(column) for name, column in (numbers | {"action_mask": makers[0](n) > 0}).items()}
        ds = replace(ds, extras=extras)
        for found in inspector.check(ds).findings:
            assert (found.places[:, 1] < ds.lengths[found.places[:, 0]]).all()
            assert not found.repair or inspector.repair(ds, found.id).n_steps > 0


class Frames(Column):
    """Distinct pictures that are made when they are read."""

    def read(self, start, stop):
        return self.take(np.arange(start, stop))

    def take(self, rows):
        frames = np.zeros((len(rows), *self.row_shape), np.uint8)
        frames[:, :64], frames[:, 64:] = (rows % 250)[:, None, None, None], (rows // 250)[:, None, None, None]
        return frames


def test_images_are_read_in_bounded_pieces():
    frames = Frames((6000, 128, 128, 3), np.uint8)
    ds = inspector.Dataset.from_arrays(
        observations=frames, actions=np.arange(6000) % 3, truncated=np.arange(6000) % 250 == 249
    )
    tracemalloc.start()
    report = inspector.check(ds)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "duplicate-episode" in report.passed
    assert peak < frames.nbytes / 5


class Compressed(Column):
    """Any gather costs a pass over all rows."""

    def __init__(self, array):
        super().__init__(array.shape, array.dtype)
        self.array, self.rows_decoded = array, 0

    def read(self, start, stop):
        self.rows_decoded += stop - start
        return self.array[start:stop]

    def take(self, rows):
        self.rows_decoded += len(self)
        return self.array[rows]


@pytest.mark.parametrize("memory", [0, row_cache.MEMORY_BYTES])
@pytest.mark.parametrize("defect", ["unmarked-reset", "action-shift", "row-order"])
def test_a_compressed_column_is_decoded_a_few_times_and_gives_the_same_report(defect, memory, monkeypatch):
    monkeypatch.setattr(row_cache, "MEMORY_BYTES", memory)
    ds = dataset(DEFECTS[defect](puck())[0], without=[NEXT])
    observations, actions = Compressed(ds.observations[:]), Compressed(ds.actions[:])
    report = inspector.check(replace(ds, observations=observations, actions=actions))
    assert report.to_dict() == inspector.check(ds).to_dict()
    assert defect in [finding.id for finding in report.findings]
    assert max(observations.rows_decoded, actions.rows_decoded) < (6 if memory else 2) * ds.n_steps


def test_the_manual_is_current():
    assert checks_manual.PAGE.read_text(encoding="utf-8") == checks_manual.manual()


@pytest.mark.parametrize("defect", ["action-shift", "stale-first-observation"])
def test_a_repair_that_drops_reward_says_so_first(defect):
    data = DEFECTS[defect](puck())[0]
    rewarded = last_rows(data) if defect == "action-shift" else first_rows(data)[1:]
    ds = dataset(changed(data | {REW: 0 * data[REW]}, rewarded, rewards=2))
    caution = f"This drops every nonzero reward in the dataset, {2 * len(rewarded)} in sum."
    assert finding(ds, defect).repair.endswith(caution)
    with pytest.warns(InspectorWarning, match=caution):
        assert not inspector.repair(ds, defect).rewards[:].any()


def test_a_repair_that_cannot_run_is_never_advised():
    shuffled = rows_of(puck(), np.random.default_rng(0).permutation(600)[:300])
    assert inspector.check(dataset(shuffled)).skipped["action-shift"] == "Fix the cause of row-order first."


def test_a_skipped_check_says_what_this_dataset_lacks():
    report = inspector.check(dataset(recorded("frozenlake"), without=[NEXT]))
    assert (
        report.skipped["unmarked-reset"]
        == "No next observations are stored, and the observations are discrete, or too few."
    )
    assert inspector.check(dataset(puck()).select([0])).skipped["extreme-values"].startswith("The dataset has 3")


OF_ACTIONS = ("action-kind-ambiguous", "action-range", "illegal-action", "action-shift")


@pytest.mark.parametrize(
    "name", [name for name in DEFECTS if name not in ("frozen-observations", "action-shift", "reward-shift")]
)
def test_without_actions_the_other_checks_still_run(name):
    report = inspector.check(replace(broken(name), actions=None))
    assert [found.id for found in report.findings if found.severity != "info"] == [name]
    assert set(OF_ACTIONS) <= set(report.skipped)


def test_checks_of_actions_say_that_there_are_none():
    report = inspector.check(replace(dataset(puck()), actions=None))
    assert {report.skipped[name] for name in OF_ACTIONS} == {"The dataset has no actions."}


def test_text_is_compared_but_never_measured():
    text = {key: np.array([str(row) for row in puck()[key]], object) for key in (OBS, ACT, NEXT)}
    extras = dict.fromkeys(("advantages", "values", "timestamp", "action_mask"), text[ACT])
    data = changed(puck() | text, last_rows(puck())[3], terminated=False, truncated=False)
    ds = inspector.Dataset.from_arrays(**data, extras=extras)
    assert alarms(ds) == ["unmarked-reset"]
    report = inspector.check(inspector.repair(ds, "unmarked-reset"))
    assert report.skipped["action-kind-ambiguous"] == "The actions are text."
    assert {*OF_ACTIONS, "wrong-advantages", "blank-observation", "missing-step"} <= set(report.skipped)
