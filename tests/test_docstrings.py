"""`help` is enough to use each public name, and the examples in it run."""

import doctest
import inspect
import re
from functools import cached_property
from pathlib import Path

import pytest

import inspector
from inspector.batches.audit import report as audit
from inspector.batches.padding import PaddedBatch
from inspector.batches.presets import PAD_PRESETS, TRANSITION_PRESETS, WINDOW_PRESETS
from inspector.batches.transitions import Transitions
from inspector.batches.windows import Windows
from inspector.checks.findings import Finding, Report

SAMPLES = Path(__file__).parents[1] / "sample_datasets"
NAMED = {name: getattr(inspector, name) for name in inspector.__all__}
RETURNED = {cls.__name__: cls for cls in (PaddedBatch, Windows, Transitions, Report, Finding, audit.BatchReport)}
RETURNED["BatchFinding"] = audit.Finding
# Methods that only other packages of ours call. The manual does not name them.
INTERNAL = {
    "assemble",
    "regroup",
    "require_actions",
    "require_rewards",
    "read",
    "take",
    "chunks",
    "copy_from_array",
    "put",
    "row",
    "by_rows",
    "warn",
    "reasons",
}

MEMBERS = {
    f"{owner}.{name}": member
    for owner, cls in (NAMED | RETURNED).items()
    if inspect.isclass(cls)
    for name, member in inspect.getmembers(cls)
    if not name.startswith("_") and name not in INTERNAL
}
METHODS = {name: m for name, m in MEMBERS.items() if inspect.isfunction(m) and m.__module__.startswith("inspector")}
PROPERTIES = {name: m for name, m in MEMBERS.items() if isinstance(m, property | cached_property)}
DOCUMENTED = NAMED | METHODS


@pytest.mark.parametrize("name", [name for name, v in DOCUMENTED.items() if inspect.isfunction(v) or name == "Buffer"])
def test_each_argument_and_the_result_are_described(name):
    text, signature = inspect.getdoc(DOCUMENTED[name]), inspect.signature(DOCUMENTED[name])
    section = re.split(r"\n\n(?=\S)", text.partition("\nArgs:\n")[2])[0]
    described = {
        word for line in re.findall(r"^    ([\w*, ]+):", section, re.MULTILINE) for word in re.findall(r"\w+", line)
    }
    assert described >= set(signature.parameters) - {"self"}
    assert "\nReturns:\n" in text or signature.return_annotation in (None, signature.empty)


def test_each_property_and_each_returned_class_is_described():
    assert [name for name, value in (PROPERTIES | RETURNED).items() if not value.__doc__] == []


def test_each_preset_is_named():
    for name, presets in {"pad": PAD_PRESETS, "windows": WINDOW_PRESETS, "transitions": TRANSITION_PRESETS}.items():
        assert [preset for preset in presets if f'"{preset}"' not in NAMED[name].__doc__] == []


@pytest.mark.parametrize("name", DOCUMENTED)
@pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")
def test_the_example_runs(name, tmp_path, monkeypatch):
    (tmp_path / SAMPLES.name).symlink_to(SAMPLES)
    monkeypatch.chdir(tmp_path)
    buffer = inspector.Buffer()
    for t in range(3):
        buffer.append([t, 0.0], 1, 0.5, [t + 1, 0.0], terminated=t == 2, truncated=False)
    names = {"inspector": inspector, "ds": inspector.load(SAMPLES / "lunarlander_mixed.npz"), "buffer": buffer}
    text = inspect.getdoc(DOCUMENTED[name]).partition("\nExample:\n")[2]
    test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert test.examples
    for example in test.examples:
        if not example.want:  # a line may leave out what it prints
            example.want, example.options[doctest.ELLIPSIS] = "...", True
    assert doctest.DocTestRunner().run(test).failed == 0
