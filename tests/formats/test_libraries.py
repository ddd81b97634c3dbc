"""Every file in tests/data/libraries against its truth."""

import json
import pickle
from pathlib import Path

import pytest

import inspector
from tests.truths import assert_true_episodes

LIBRARIES = Path(__file__).parents[1] / "data" / "libraries"
TRUTHS = {
    f"{path.parent.name}/{path.name.removesuffix('.expected.json')}": {**truth, "path": path.parent / truth["path"]}
    for path in sorted(LIBRARIES.glob("*/*.expected.json"))
    for truth in [json.loads(path.read_text())]
}


@pytest.mark.parametrize("name", TRUTHS)
def test_file_holds_its_true_episodes(name):
    truth = TRUTHS[name]
    ds = pickle.loads(pickle.dumps(inspector.load(truth["path"], **truth.get("load", {}))))
    for repair in truth.get("repairs", ()):
        ds = inspector.repair(ds, repair)
    assert_true_episodes(ds, truth)


@pytest.mark.parametrize("name", [name for name, truth in TRUTHS.items() if truth.get("load")])
def test_file_that_needs_options_names_each_when_opened_without(name):
    truth = TRUTHS[name]
    try:
        said = " ".join(inspector.load(truth["path"]).assumptions)
    except inspector.InspectorError as error:  # a refusal names the first obstacle
        assert any(f"`{option}`" in str(error) for option in truth["load"])
    else:
        assert [option for option in truth["load"] if f"`{option}`" not in said] == []
