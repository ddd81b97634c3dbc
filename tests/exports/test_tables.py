import csv
import json
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from python_calamine import CalamineWorkbook
from safetensors.numpy import load_file

import inspector
from inspector import Dataset, InspectorError
from inspector.core.errors import InspectorWarning
from inspector.exports.catalog import OPTIONS, TABLES
from inspector.exports.in_memory import preview
from inspector.exports.plan import plan_export
from tests.exports.helpers import LIBRARIES, WRITERS, path_for, plain, varied

ARRAY_WRITERS = ("npz", "pt", "safetensors", "hdf5")


def read_column(path, format, name):
    """One column as a list of cells, read by the file's own library."""
    if format == "parquet":
        return pq.read_table(path)[name].to_pylist(maps_as_pydicts="strict")
    if format == "jsonl":
        return [json.loads(line, parse_constant=pytest.fail)[name] for line in path.read_text().splitlines()]
    if format == "npz":
        with np.load(path, allow_pickle=False) as arrays:
            return arrays[name].tolist()
    if format == "pt":
        import torch

        return torch.load(path, weights_only=True)[name].tolist()
    if format == "safetensors":
        return load_file(path)[name].tolist()
    if format == "hdf5":
        with h5py.File(path) as file:
            return file[name][()].tolist()
    if format == "csv":
        frame = pd.read_csv(path, engine="pyarrow")
    else:
        header, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
        frame = pd.DataFrame(rows, columns=header)
    return frame.filter(regex=rf"^{name}(_\d+)*$").to_numpy().tolist()


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize(
    ("table", "options", "name", "expected"),
    [
        ("steps", {}, "observation", lambda ds: ds.observations[:]),
        ("episodes", {"gamma": 0.5}, "discounted_return", lambda ds: inspector.returns(ds, 0.5)),
        ("transitions", {"n_steps": 2}, "reward", lambda ds: inspector.transitions(ds, 2)[:]["reward"]),
        ("padded", {"side": "left"}, "observations", lambda ds: inspector.pad(ds, side="left")["observations"]),
        ("windows", {"context": 2}, "actions", lambda ds: inspector.windows(ds, 2)[:]["actions"]),
    ],
)
def test_any_table_goes_into_any_file(tmp_path, format, table, options, name, expected):
    path, wanted = path_for(tmp_path, format), expected(plain())
    inspector.export(plain(), path, table=table, **options)
    found = np.array(read_column(path, format, name), wanted.dtype)
    assert_array_equal(found.reshape(wanted.shape) if format in ("csv", "xlsx") else found, wanted, strict=True)


@pytest.mark.parametrize("table", ["reagent-pre-timeline", "reagent-timeline"])
@pytest.mark.parametrize("format", WRITERS)
def test_reagent_maps_go_where_a_cell_can_hold_them(tmp_path, format, table):
    ds, path = plain(discrete=True), path_for(tmp_path, format)
    if format in ARRAY_WRITERS:
        with pytest.raises(InspectorError, match="`format` to parquet"):
            inspector.export(ds, path, table=table)
        return
    inspector.export(ds, path, table=table)
    cells = read_column(path, format, "state_features")
    maps = [json.loads(cell[0]) for cell in cells] if format in ("csv", "xlsx") else cells
    assert [list(map(int, features)) for features in maps] == [[0, 1, 2]] * 12
    assert [list(features.values()) for features in maps] == ds.observations[:].tolist()


def test_merged_episodes_do_not_share_an_mdp_id():
    ds = Dataset.from_episodes([{"observations": [[1.0]], "actions": [0], "rewards": [1], "extras": {"mdp_id": [7]}}])
    assert inspector.table(ds, "reagent-timeline")["mdp_id"].tolist() == ["7"]
    assert inspector.table(ds + ds, "reagent-timeline")["mdp_id"].tolist() == ["0", "1"]


def test_whole_floats_can_be_discrete_actions():
    ds = Dataset.from_arrays(observations=np.zeros((2, 1)), actions=[[2.0], [0.0]], rewards=[0, 1])
    assert inspector.table(ds, "reagent-pre-timeline", discrete=True)["action"].tolist() == ["2", "0"]
    with pytest.raises(InspectorError, match="one whole number"):
        inspector.table(plain(), "reagent-pre-timeline", discrete=True)


def test_the_steps_frame_has_the_end_on_last_rows():
    ds = plain(["terminated", "open"], extras=True)
    frame = inspector.table(ds, "steps")
    assert list(frame) == [
        *("episode", "step", "observation", "action", "reward", "terminated", "truncated", "log_prob"),
        *("end", "complete", "final_observation"),
    ]
    assert frame["step"].tolist() == [0, 1, 2, 0, 1, 2, 3]
    assert frame["terminated"].tolist() == [False, False, True, False, False, False, False]
    assert frame["end"].dropna().to_dict() == {2: "terminated", 6: "open"}
    assert_array_equal(np.stack(frame["observation"]), ds.observations[:], strict=True)
    assert_array_equal(frame["final_observation"][6], ds.episode(1).final_observation)


def test_the_episodes_frame():
    ds = Dataset.from_arrays(observations=[0] * 3, actions=[0] * 3, rewards=[1, 2, 4], terminated=[0, 1, 0])
    assert inspector.table(ds, "episodes", gamma=0.5).to_dict("list") == {
        "episode": [0, 1],
        "length": [2, 1],
        "return": [3, 4],
        "discounted_return": [2, 4],
        "end": ["terminated", "open"],
        "complete": [True, False],
    }
    assert inspector.table(plain(rewards=False), "episodes")["return"].isna().all()


@pytest.mark.parametrize("table", TABLES)
def test_an_empty_selection_is_an_empty_frame_and_no_file(tmp_path, table):
    assert len(inspector.table(plain().select([]), table)) == 0
    with pytest.raises(InspectorError, match="no episode"):
        inspector.export(plain().select([]), tmp_path / "out.csv", table=table)


@pytest.mark.parametrize("format", WRITERS)
def test_a_table_without_rows_is_written(tmp_path, format):
    ds = Dataset.from_episodes([{"observations": [[1.0]], "actions": [0], "rewards": [1.0], "end": "truncated"}])
    assert "1 step" in inspector.export(ds, path := path_for(tmp_path, format), table="transitions").losses[0]
    assert read_column(path, format, "reward") == []


def test_chosen_windows_and_shared_keys(tmp_path):
    frame = inspector.table(plain(), "windows", context=2, at={"episodes": [2], "steps": [-1]})
    assert frame[["episode", "step"]].to_numpy().tolist() == [[2, 4]]
    spaces = {"observation_space": {"low": -3, "high": 3}, "action_space": {"low": -1, "high": 1}}
    options = {"preset": "trax-ppo", "vocab_size": 4, "boundary": 5, **spaces}
    masks = np.stack(inspector.table(plain(), "padded", **options)["observation_mask"])
    assert (masks == inspector.pad(plain(), **options)["observation_mask"]).all()


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ("transitions", {}, ["no next observation are left out: 1 step", "log_prob", "unknown reason", "its start"]),
        ("padded", {"length": 3}, ["cuts off 3 steps", "End reasons", "Final observations", "log_prob"]),
        ("windows", {}, ["no window for 2 steps", "Final observations"]),
        ("reagent-pre-timeline", {}, ["why an episode ended", "Final observations"]),
    ],
)
def test_what_a_table_cannot_hold_is_a_warning(tmp_path, table, options, words):
    ds = plain(["terminated", "truncated", "unknown"], [True, False, True], extras=True)
    with pytest.warns(InspectorWarning) as caught:
        ds = replace(ds, has_start=np.array([False, True, True]))
        result = inspector.export(ds, tmp_path / "out.parquet", table=table, **options)
    assert [str(warning.message) for warning in caught] == [*result.losses, *result.assumptions]
    assert caught[0].filename == __file__
    for word in words:
        assert word in " ".join(result.losses)


def test_a_narrower_dtype_is_a_loss():
    ds = Dataset.from_arrays(observations=np.ones((2, 1)), actions=[0, 1], rewards=np.ones(2, "f4"), terminated=[0, 1])
    assert "Precision is lost: observations from float64 to float32." in plan_export(ds, "npz", "windows").notes.losses


def test_an_extra_that_fits_no_table_is_named(tmp_path):
    ds = Dataset.from_arrays(observations=[0], actions=[0], extras={"blob": np.array([b"\xff"], object)})
    assert "blob" in inspector.export(ds, tmp_path / "out.npz").losses[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "out.txt"}, "does not tell the format"),
        ({"format": "pickle"}, "Choose one of"),
        ({"table": "rows"}, "Choose one of"),
        ({"context": 3}, "no option `context`"),
        ({"table": "windows", "n_steps": 3}, "n_steps"),
        ({"table": "episodes", "gamma": 2}, "`gamma`"),
        ({"table": "reagent-timeline", "time_window": -1}, "`time_window`"),
        ({"format": "d4rl", "table": "windows"}, "Leave out `table`"),
        ({"format": "d4rl", "unknown_end": "done"}, "terminated, truncated"),
    ],
)
def test_nonsense_is_refused_with_what_works(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InspectorError, match=message):
        inspector.export(plain(), **{"path": "out.csv"} | arguments)
    assert list(tmp_path.iterdir()) == []


def test_no_cell_is_a_formula(tmp_path):
    texts = ["=1+1", "+SUM(A1)", "-2+3", "@x", "\t=1", " =1"]
    ds = Dataset.from_arrays(observations=-np.ones(6), actions=[0] * 6, extras={"=name": np.array(texts)})
    inspector.export(ds, tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").open(newline="")))
    assert [row["'=name"] for row in rows] == ["'" + text for text in texts]
    assert rows[0]["observation"] == "-1"
    inspector.export(ds, tmp_path / "out.xlsx")
    assert read_column(tmp_path / "out.xlsx", "xlsx", "=name") == [[text] for text in texts]


@pytest.mark.parametrize(
    ("format", "shape", "text", "message"),
    [
        ("xlsx", (1_048_576, 1), "", "1,048,575 rows"),
        ("xlsx", (1, 16_384), "", "the limit is 16,384"),
        ("xlsx", (1, 1), "x" * 32_768, "32,767 characters"),
        ("csv", (1, 224, 224, 3), "", "150,"),
        ("hdf5", (1, 1), "a\0b", "NUL"),
        ("parquet", (1, 1), "\ud800", "not valid Unicode"),
    ],
    ids=lambda value: repr(value)[:16],
)
def test_what_a_file_cannot_hold_is_refused(tmp_path, format, shape, text, message):
    n = shape[0]
    ds = Dataset.from_arrays(
        observations=np.zeros(shape, "u1"), actions=np.zeros(n), extras={"t": np.full(n, text, object)}
    )
    with pytest.raises(InspectorError, match=message):
        inspector.export(ds, path_for(tmp_path, format))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("format", WRITERS + LIBRARIES)
def test_the_size_is_known_beforehand(tmp_path, format):
    rng, n = np.random.default_rng(0), 2400
    observations, ends = rng.normal(size=(n + 1, 4)).astype("f4"), np.arange(n) % 60 == 59
    ds = Dataset.from_arrays(
        observations=observations[:-1],
        next_observations=observations[1:],
        actions=rng.integers(2, size=n),
        rewards=rng.random(n),
        terminated=ends,
    )
    size = inspector.export(ds, path_for(tmp_path, format), format, verify=False).size
    assert plan_export(ds, format).size == pytest.approx(size, rel=0.3)


def test_a_preview_shortens_large_cells():
    ds = Dataset.from_arrays(observations=np.zeros((30, 64, 64), "u1"), actions=np.ones((30, 2)) / 3)
    frame = preview(plan_export(ds, "npz").table)
    assert len(frame) == 10
    assert frame["observation"][0] == "[0, 0, 0, 0, 0, 0, …]  (64 × 64)"
    assert frame["action"][0] == "[0.3333, 0.3333]"
    assert preview(plan_export(varied(), "npz").table)["complete"].tolist()[:3] == ["", "False", "True"]


def test_the_catalog_is_light_and_complete():
    code = "import sys, inspector.exports.catalog; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert {name for info in TABLES.values() for name in info.options} <= OPTIONS.keys()


def test_filled_observations_and_zeroed_rewards_are_stated(tmp_path):
    episode = {"observations": [1.0, 2, 3, 4], "actions": [0] * 4, "rewards": [0.1, 5, 0, 7], "end": "terminated"}
    ds = Dataset.from_episodes([episode, episode | {"observations": [1.0, 2, 3, 4, 5]}])
    for number, options in enumerate([{"table": "transitions"}, {"table": "padded", "preset": "trax"}]):
        (note,) = inspector.export(ds, tmp_path / f"{number}.npz", **options).assumptions
        assert "final observation" in note and note.endswith(": 1 episode.")
        assert not inspector.export(ds.select([1]), tmp_path / f"whole{number}.npz", **options).assumptions
    options = {"table": "padded", "preset": "trax-ppo", "length": 3, "reward_range": (0.05, 0.1)}
    assert (
        "Rewards outside `reward_range` become 0: 2 steps."
        in inspector.export(ds, tmp_path / "a.npz", **options).losses
    )
    assert_array_equal(np.load(tmp_path / "a.npz")["rewards"], np.float32([[0.1, 0, 0]] * 2))
