import json

import numpy as np

import inspector
from tests.containers.tables.helpers import parquet_bytes


def row(episode, step, last=False):
    return {
        "mdp_id": str(episode),
        "sequence_number": step,
        "state_features": {"10": step, "9": episode},
        "action": "1",
        "reward": 1.0,
        "possible_actions": [] if last else ["0", "1"],
    }


def load_rows(tmp_path, rows):
    (tmp_path / "table.json").write_text("\n".join(map(json.dumps, rows)))
    return inspector.load(tmp_path / "table.json")


def test_episodes_and_features_come_in_numeric_order(tmp_path):
    ds = load_rows(tmp_path, [row(10, 0), row(10, 1), row(9, 0), row(9, 1, last=True)])
    assert ds.observations[:].tolist() == [[9, 0], [9, 1], [10, 0], [10, 1]]
    assert (list(ds.ends), ds.actions.dtype) == (["unknown", "open"], np.int64)


def test_a_timeline_has_no_final_observation_where_its_next_state_is_empty(tmp_path):
    rows = [
        row(0, 0) | {"next_state_features": row(0, 1)["state_features"]},
        row(0, 1, True) | {"next_state_features": {}},
    ]
    ds = load_rows(tmp_path, rows)
    assert (ds.n_steps, ds.episode(0).final_observation) == (2, None)


def test_spark_parts_are_one_table_and_absent_features_are_no_zeros(tmp_path):
    for part, step in enumerate([2, 1]):
        columns = {
            "mdp_id": [7],
            "sequence_number": [step],
            "step": [1],
            "state_features": [[float(step), 0.0]],
            "state_features_presence": [[True, step == 1]],
            "next_state_features": [[2.0 * (step == 1), 0.0]],
            "next_state_features_presence": [[step == 1, False]],
            "action": ["0"],
            "reward": [1.0],
            "not_terminal": [step == 1],
        }
        (tmp_path / f"part-{part}.parquet").write_bytes(parquet_bytes(columns))
    (episode,) = inspector.load(tmp_path)
    np.testing.assert_array_equal(episode.observations, [[1, 0], [2, np.nan]])
    assert (episode.end, episode.final_observation, episode.actions.tolist()) == ("unknown", None, [0, 0])
