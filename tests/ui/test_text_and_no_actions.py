"""Data without actions, and data whose values are text, from the builders to the pages."""

import json

import numpy as np
import pytest

import inspector
from inspector.batches.batch import named_arrays
from inspector.checks.repairs import REPAIRS
from inspector.figures.report import report_html
from inspector.figures.text_values import paragraphs
from tests.ui.helpers import open_page, problems, source_text, switch, texts

pytestmark = pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")
N_STEPS = 12


def chat(t):
    return [{"role": "user", "content": f"é {t}"}] * (t % 4 + 1)


# How step t's observation and action are made.
KINDS = {
    "no actions": (lambda t: np.float32([t, t * t]), lambda t: None),
    "chat": (chat, lambda t: "look " * (t % 3 + 1)),
    "tuples with words": (lambda t: "room " + "x" * t, lambda t: (t % 2, "right")),
    "only text": (lambda t: json.dumps({"at": t}), lambda t: None),
}


def steps(kind):
    """Three episodes of four steps. No flag marks the end of the second."""
    observe, act = KINDS[kind]
    return [(observe(t + t // 4), act(t), 1.0, observe(t + t // 4 + 1), t in (3, 11), False) for t in range(N_STEPS)]


def from_arrays(kind):
    names = ("observations", "actions", "rewards", "next_observations", "terminated", "truncated")
    arrays = dict(zip(names, map(list, zip(*steps(kind), strict=True)), strict=True))
    return inspector.Dataset.from_arrays(**{name: rows for name, rows in arrays.items() if rows[0] is not None})


def contents(ds):
    return {name: column[:].tolist() for name, column in ds.named_columns().items()}


@pytest.mark.parametrize("kind", KINDS)
def test_every_builder_gives_what_load_gives(kind, tmp_path):
    buffer = inspector.Buffer()
    for step in steps(kind):
        buffer.append(*step)
    buffer.save(tmp_path / "buffer.npz")
    copy = inspector.Buffer()
    for row in inspector.Buffer.load(tmp_path / "buffer.npz"):
        copy.append(**row)
    keys = ("observation", "action", "reward", "next_observation", "terminated", "truncated")
    loaded = inspector.load([{k: v for k, v in zip(keys, step, strict=True) if v is not None} for step in steps(kind)])
    ds = from_arrays(kind)
    for built in (ds, inspector.Dataset.from_episodes(ds), copy.dataset(), inspector.load(tmp_path / "buffer.npz")):
        assert contents(built) == contents(loaded)
        assert built.lengths.tolist() == [4, 8]
        assert (built.actions is None) == (built.episode(0).actions is None) == (steps(kind)[0][1] is None)


def test_observations_alone_are_steps_and_a_chat_may_start_empty():
    ds = inspector.Dataset.from_episodes([{"observations": [[], chat(0), chat(1)]}])
    assert [len(json.loads(text)) for text in ds.observations[:]] == [0, 1, 2]


def test_a_buffer_takes_a_chat_for_each_environment_and_refuses_actions_in_some_steps_only():
    buffer, chats = inspector.Buffer(n_envs=2), [chat(0), chat(1)]
    buffer.append(chats, None, None, chats, False, False)
    assert [json.loads(text) for text in buffer.dataset().observations[:]] == chats
    with pytest.raises(inspector.InspectorError, match="Only some steps have action"):
        buffer.append(chats, [0, 1], None, chats, False, False)


@pytest.mark.parametrize("kind", KINDS)
def test_a_reset_and_a_copy_are_found_and_repaired(kind):
    ds = from_arrays(kind)
    assert inspector.check(ds).findings[0].places.tolist() == [[1, 3]]
    fixed = inspector.repair(ds, "unmarked-reset")
    assert fixed.lengths.tolist() == [4, 4, 4]
    assert inspector.check(fixed).ok
    assert inspector.compare(fixed, fixed.select([1]))["n_shared_episodes"] == 1
    assert "Not shown" not in report_html(ds).partition("<body>")[2]
    for name in REPAIRS:  # each either runs or says why it cannot
        try:
            assert inspector.repair(fixed + fixed, name).n_steps
        except inspector.InspectorError as error:
            assert name in str(error)


@pytest.mark.parametrize("kind", KINDS)
def test_every_page_opens(kind):
    ds = from_arrays(kind)
    at = open_page("compare", ds, other=source_text(ds.select([0])))
    assert "1 of A's 2 episodes is also in B" in texts(at)
    for page in ("episodes", "padding", "windows", "your_batch", "source"):
        assert problems(switch(at, page)) == []
        assert [error.value for error in at.error] == [], page
    assert "unmarked-reset" in texts(switch(at, "checks"))


@pytest.mark.parametrize(("page", "params", "first"), [("padding", {}, 0), ("windows", {"step": 3}, 16)])
def test_a_batch_lists_its_text_by_position(page, params, first):
    table = open_page(page, from_arrays("chat"), **params).dataframe[0].value
    assert table["Position"].tolist() == list(range(first, first + 4))
    assert table["observations"].tolist()[:2] == ["user: é 0", "(1 before) user: é 1"]
    assert table["actions"].tolist()[:2] == ["look", "look look"]


def test_json_keeps_short_parts_and_lists_of_numbers_on_one_line():
    value = {"tokens": list(range(40)), "players": [{"at": [1, 2]}]}
    [(_, text)] = paragraphs(json.dumps(value))
    assert json.loads(text) == value
    assert text.splitlines()[2:] == ['  "players": [{"at": [1, 2]}]', "}"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_right_batch_raises_no_alarm_and_its_text_is_not_passed_off_as_verified(kind):
    ds = inspector.repair(from_arrays(kind), "unmarked-reset")
    report = inspector.check_batch(batch := inspector.pad(ds), ds)
    assert report.count("error") == 0, report
    assert {name for name, array in named_arrays(batch) if array.dtype.kind in "OU"} <= report.skipped.keys()
