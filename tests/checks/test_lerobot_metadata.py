import json
import pickle
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import inspector
from tests.checks.helpers import DATA, alarms, finding

EPISODES = "meta/episodes/chunk-000/file-000.parquet"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DATA / "lerobot-metadata", tmp_path / "robot")


def edit_statistics(folder, edit):
    statistics = json.loads((folder / "meta/stats.json").read_text())
    edit(statistics)
    (folder / "meta/stats.json").write_text(json.dumps(statistics))


def message(folder):
    return finding(pickle.loads(pickle.dumps(inspector.load(folder))), "metadata-mismatch").message


def test_rounded_and_malformed_statistics_pass(folder):
    edit_statistics(folder, lambda s: s["action"].update(mean=[round(value, 2) for value in s["action"]["mean"]]))
    assert "metadata-mismatch" in inspector.check(inspector.load(folder)).passed
    (folder / "meta/stats.json").write_text("[1, 2")
    assert alarms(inspector.load(folder)) == []


@pytest.mark.parametrize(
    ("name", "key"), [("action", "mean"), ("index", "max"), ("episode_index", "min"), ("timestamp", "count")]
)
def test_stale_statistics_are_named_but_not_for_a_selection(folder, name, key):
    edit_statistics(folder, lambda s: s[name].update({key: [value + 9 for value in s[name][key]]}))
    assert f"{name} has the {key}" in message(folder)
    assert alarms(inspector.load(folder).select([0, 1, 2])) == []


@pytest.mark.parametrize(
    ("column", "words"), [("data/file_index", "data file"), ("length", "length"), ("dataset_from_index", "first row")]
)
def test_a_wrong_entry_in_the_episode_table(folder, column, words):
    table = pq.read_table(folder / EPISODES).to_pydict()
    table[column][4] -= 1
    pq.write_table(pa.table(table), folder / EPISODES)
    assert f"wrong {words} for 1 episode: 4." in message(folder)


def test_a_partial_download_is_only_a_note(folder):
    (folder / "data/chunk-000/file-001.parquet").unlink()
    assert finding(inspector.load(folder), "metadata-mismatch").severity == "info"


def test_version_2_declares_each_episode_in_a_line(tmp_path):
    folder = shutil.copytree(DATA / "libraries/lerobot/v21-images", tmp_path / "robot")
    lines = [
        {"episode_index": number, "stats": {"action": statistics(episode.actions)}}
        for number, episode in enumerate(inspector.load(folder))
    ]
    for change, expected in (0, []), (100, ["metadata-mismatch"]):
        lines[1]["stats"]["action"]["max"][0] += change
        (folder / "meta/episodes_stats.jsonl").write_text("\n".join(map(json.dumps, lines)))
        assert alarms(inspector.load(folder)) == expected
    listing = folder / "meta/episodes.jsonl"
    listing.write_text(listing.read_text().replace('"length": 15', '"length": 16'))
    assert "wrong length for 1 episode: 1." in message(folder)


def statistics(values):
    return {key: getattr(values, key)(axis=0).tolist() for key in ("min", "max", "mean")} | {"count": [len(values)]}
