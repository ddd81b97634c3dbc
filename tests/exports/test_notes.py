"""Every export inherits what loading and merging dropped or doubted."""

import json
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import inspector
from inspector.exports.catalog import TABLES
from inspector.exports.plan import plan_export
from tests.exports.helpers import LIBRARIES, cut_off_and_unlike_sources, plain

MINARI = Path(__file__).parents[1] / "data" / "libraries" / "minari" / "cartpole-hdf5-v0"
TARGETS = [*((format, "steps") for format in LIBRARIES), *(("parquet", table) for table in TABLES)]


@pytest.mark.parametrize(("format", "table"), TARGETS)
def test_every_export_lists_what_did_not_reach_the_dataset(tmp_path, format, table):
    ds = inspector.load(cut_off_and_unlike_sources(tmp_path))
    ds = inspector.transform(replace(ds, left_out={**ds.left_out, "video": "It needs av."}), drop="seen")
    options = {"missing_final": "repeat"} if format in ("minari", "mushroom") else {}
    notes = plan_export(ds.select([0, 3]), format, table, **options).notes
    for words in ("is cut short", "only_here. The merged sources", "video. It needs av.", "dataset: seen."):
        assert sum(words in loss for loss in notes.losses) == 1
    assert notes.warnings[0].startswith("Action ranges disagree")
    assert set(ds.assumptions) <= {*notes.losses, *notes.warnings, *notes.assumptions}


def test_python_warns_of_each_note_and_the_manifest_records_what_is_missing(tmp_path):
    ds = inspector.load(cut_off_and_unlike_sources(tmp_path))
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = inspector.export(ds, tmp_path / "out.parquet")
        inspector.table(ds)
    assert [str(one.message) for one in caught] == [*result.losses, *result.warnings, *result.assumptions] * 2
    assert {one.filename for one in caught} == {__file__}
    manifest = json.loads(pq.read_schema(tmp_path / "out.parquet").metadata[b"rl_inspect"])
    assert list(manifest["left_out"]) == ["only_here"]


def test_a_source_with_fewer_steps_than_it_declares(tmp_path):
    whole = inspector.load(MINARI)
    assert plan_export(whole, "parquet").notes.losses == ()
    metadata = shutil.copytree(MINARI, tmp_path / "cut-v0") / "data" / "metadata.json"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"total_steps": 9000}))
    assert plan_export(inspector.load(tmp_path / "cut-v0").select([0]), "parquet").notes.losses == (
        f"The source declares 9,000 steps, but only {whole.n_steps} were found in it.",
    )


def test_a_declaration_that_a_merge_or_a_library_drops_is_a_loss():
    ds = plain()
    timed = replace(ds, metadata=replace(ds.metadata, max_episode_steps=5, fps=30.0))
    assert plan_export(timed + timed, "parquet").notes.losses == ()
    assert "fps, max_episode_steps. The merged" in plan_export(timed + ds, "parquet").notes.losses[0]
    for format in LIBRARIES:
        assert "What the source declares is left out: its time limit, frame rate." in (
            plan_export(timed, format).notes.losses
        )


@pytest.mark.parametrize(
    ("names", "lost"), [({}, "cu_seq_lens, max_length"), ({"cu_seq_lens": "bounds", "max_length": None}, "bounds")]
)
def test_packed_rows_name_the_keys_that_a_table_cannot_hold(names, lost):
    options = {"preset": "packed", "length": 8, "names": names}
    plan = plan_export(plain(), "npz", "padded", **options)
    missing = inspector.pad(plain(), **options).keys() - {field.name for field in plan.table.fields}
    assert missing == set(lost.split(", "))
    assert f"Keys that depend on which rows share a batch are left out: {lost}." in plan.notes.losses
