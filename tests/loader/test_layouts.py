"""Home-made files whose names mislead, in tests/data/layouts, against their truths."""

import json
from pathlib import Path

import pytest

import inspector
from tests.truths import assert_true_episodes

LAYOUTS = Path(__file__).parents[1] / "data" / "layouts"
TRUTHS = {path.name.partition(".")[0]: json.loads(path.read_text()) for path in sorted(LAYOUTS.glob("*.expected.json"))}


def source_of(truth):
    return [LAYOUTS / path for path in truth["path"]] if isinstance(truth["path"], list) else LAYOUTS / truth["path"]


def is_true(ds, truth):
    try:
        assert_true_episodes(ds, truth)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("name", TRUTHS)
def test_a_file_is_read_right_or_one_answer_is(name):
    truth = TRUTHS[name]
    try:
        ds, choices = inspector.load(source_of(truth)), ()
    except inspector.InspectorError as error:
        ds, choices = None, error.choices
    if ds is not None:
        assert_true_episodes(ds, truth)
    elif not truth.get("may_refuse"):
        assert truth.get("may_ask")
        assert any(is_true(inspector.load(source_of(truth), **choice.options), truth) for choice in choices)


@pytest.mark.parametrize("name", TRUTHS)
def test_each_assumption_can_be_undone_and_each_choice_loads(name):
    source = source_of(TRUTHS[name])
    try:
        notes, choices = inspector.load(source).assumptions, ()
    except inspector.InspectorError as error:
        notes, choices = (), error.choices
    for note in (note for note in notes if note.options):
        assert note.statement not in [other.statement for other in inspector.load(source, **note.options).assumptions]
    for choice in choices:
        assert f"{inspector.load(source, **choice.options).n_episodes:,} episode" in choice.text
