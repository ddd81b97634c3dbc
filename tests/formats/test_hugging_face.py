import json
import shutil

import numpy as np
import pytest

import inspector
from tests.containers.tables.helpers import LIBRARIES, parquet_bytes

SAVED = LIBRARIES / "decision-transformer" / "saved-to-disk"


def episodes(lengths, nested):
    wrap = (lambda value: [value]) if nested else (lambda value: value)
    return {
        "observations": [np.ones((n, 3)).tolist() for n in lengths],
        "actions": [np.ones((n, 2)).tolist() for n in lengths],
        "rewards": [[wrap(0.5)] * n for n in lengths],
        "dones": [[wrap(t == n - 1) for t in range(n)] for n in lengths],
    }


def write_hub_folder(root, shards):
    (root / "data").mkdir()
    (root / "README.md").write_text("---\nlicense: mit\n---\n# Rollouts\nSome runs, 3 seeds.\n")
    for number, columns in enumerate(shards):
        (root / f"data/train-{number:05d}-of-{len(shards):05d}.parquet").write_bytes(parquet_bytes(columns))
    return root


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("shards", [[[4, 6], [5, 2]], [[5, 5], [5, 5]], [[5, 5], [4, 6], [7]], [[5]]], ids=str)
def test_an_episode_a_row_in_shards(tmp_path, shards, nested):
    ds = inspector.load(write_hub_folder(tmp_path, [episodes(lengths, nested) for lengths in shards]))
    assert ds.lengths.tolist() == [n for lengths in shards for n in lengths]
    assert inspector.returns(ds).tolist() == (ds.lengths / 2).tolist()
    assert (ds.observations.row_shape, ds.actions.row_shape) == ((3,), (2,))


@pytest.mark.parametrize("marks", [{"episode": [0, 0, 0, 1, 1]}, {"done": [0, 0, 1, 0, 1]}], ids=["ids", "flags"])
def test_a_step_a_row_runs_on_across_shards(tmp_path, marks):
    columns = {"obs": [0.0, 1.0, 2.0, 0.0, 1.0], "action": [1] * 5, "reward": [1.0] * 5, **marks}
    shards = [{name: cells[part] for name, cells in columns.items()} for part in (slice(2), slice(2, 5))]
    assert inspector.load(write_hub_folder(tmp_path, shards)).lengths.tolist() == [3, 2]


def test_saved_splits_are_joined_or_chosen(tmp_path):
    (tmp_path / "dataset_dict.json").write_text(json.dumps({"splits": ["train", "test"]}))
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        for file in SAVED.iterdir():
            shutil.copyfile(file, tmp_path / split / file.name)
    assert (inspector.load(tmp_path).n_episodes, inspector.load(tmp_path, key="test").n_episodes) == (8, 4)
