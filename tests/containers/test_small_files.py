"""A folder of many small files is read into memory, and gives what reading in place gives."""

import pickle
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import inspector
from benchmarks.data import generate
from inspector.containers import folders
from inspector.containers.handles import MAX_HANDLES
from inspector.containers.readers import open_source
from inspector.core.column import ArrayColumn
from inspector.core.errors import ReadError

STEPS = generate(3000, "short").first(MAX_HANDLES + 1)


def hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **options)


def npy_folder(path, arrays):
    path.mkdir()
    for name, array in arrays.items():
        np.save(path / name, np.asfortranarray(array))


WRITERS = {
    "npz": lambda path, arrays: np.savez(path, **arrays),
    "compressed npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "folders of npy": npy_folder,
    "pickle": lambda path, arrays: path.write_bytes(pickle.dumps(arrays)),
    "hdf5": hdf5,
    "gzip hdf5": lambda path, arrays: hdf5(path, arrays, compression="gzip"),
    "parquet": lambda path, arrays: pd.DataFrame({name: list(a) for name, a in arrays.items()}).to_parquet(path),
}


def write(kind, folder):
    for number, rows in enumerate(STEPS.slices()):
        WRITERS[kind](folder / f"episode_{number}", {name: array[rows] for name, array in STEPS.columns().items()})
    return folder


@pytest.mark.parametrize("kind", WRITERS)
def test_each_file_is_opened_once(kind, tmp_path, monkeypatch):
    write(kind, tmp_path)
    opened, open_path = Counter(), Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *args, **named: opened.update([path]) or open_path(path, *args, **named)
    )
    inspector.check(ds := inspector.load(tmp_path))
    np.testing.assert_array_equal(ds.offsets, STEPS.offsets)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ds)).observations[:], STEPS.observations, strict=True)
    assert {opened[path] for path in tmp_path.rglob("*") if path.is_file()} == {1}


@pytest.mark.parametrize("limit", ["_HELD_FILE_BYTES", "_HELD_TOTAL_BYTES"])
def test_files_that_are_too_large_stay_on_disk(limit, tmp_path, monkeypatch):
    write("npz", tmp_path)
    assert type(open_source(tmp_path)["episode_0.npz"]["observations"]) is ArrayColumn
    monkeypatch.setattr(folders, limit, 1000)
    assert type(open_source(tmp_path)["episode_0.npz"]["observations"]) is not ArrayColumn


def test_an_array_that_unpacks_to_far_more_is_not_held(tmp_path):
    np.savez_compressed(write("npz", tmp_path) / "zeros", frames=np.zeros((100, 1000)))
    assert type(open_source(tmp_path)["zeros.npz"]["frames"]) is not ArrayColumn


@pytest.mark.parametrize("kind", ["npz", "compressed npz"])
def test_a_damaged_member_is_still_noticed(kind, tmp_path):
    data = bytearray((path := write(kind, tmp_path) / "episode_7.npz").read_bytes())
    data[230] ^= 1  # among the observations
    path.write_bytes(data)
    with pytest.raises(ReadError, match=r"episode_7\.npz.*damaged"):
        open_source(tmp_path)[path.name]["observations"][:]
