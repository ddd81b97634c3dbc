import json
from pathlib import Path

import pytest

import inspector
from inspector.exports.notes import source_notes
from tests.exports.helpers import WRITERS, assert_same_episodes, path_for

DATA = Path(__file__).parents[1] / "data"
TRUTHS = sorted(truth for folder in ("libraries", "home-made") for truth in (DATA / folder).glob("*/*.expected.json"))


@pytest.mark.parametrize("truth", TRUTHS, ids=lambda path: f"{path.parent.name}/{path.name.split('.')[0]}")
def test_every_producers_dataset_survives_export(tmp_path, truth):
    facts = json.loads(truth.read_text())
    ds = inspector.load(truth.parent / facts["path"], **facts.get("load", {}))
    for format in WRITERS if "home-made" in truth.parts else ("parquet", "hdf5", "npz"):
        assert inspector.export(ds, path_for(tmp_path, format), verify=False).losses == source_notes(ds).losses
        assert_same_episodes(inspector.load(path_for(tmp_path, format)), ds)
