import subprocess
import sys

import h5py
import numpy as np
import pytest

from inspector.containers.hdf5 import place
from inspector.containers.readers import open_source
from inspector.core.cache import CACHE
from inspector.core.errors import LimitError, MissingExtraError, ReadError
from tests.containers.helpers import ARRAYS, CONTAINERS, plain

OBS = ARRAYS["obs"]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "dataset").mkdir()
    CONTAINERS["hdf5"](tmp_path / "outside.h5")
    CONTAINERS["hdf5"](tmp_path / "dataset" / "beside.h5")
    return tmp_path / "dataset" / "main.h5"


def virtual(file, *sources):
    layout = h5py.VirtualLayout((40 * len(sources), 3), "f4")
    for number, source in enumerate(sources):
        layout[40 * number : 40 * number + 40] = h5py.VirtualSource(str(source), "obs", OBS.shape)
    file.create_virtual_dataset("obs", layout)


def test_values_of_every_kind(path):
    stored = {"n": 3, "title": "é", "big": OBS.astype(">f4"), "flags": OBS > 0, "half": OBS.astype("f2")}
    with h5py.File(path, "w") as file:
        file.update(stored)
        file["names"] = ["a", "bc"]
        file["rows"] = np.array([(1, b"x")], [("a", "i4"), ("b", "S2")])
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))[1] = [1, 2, 3]
        file.create_dataset("unwritten", (4, 2), "f4", fillvalue=5)
        file.attrs.update(steps=4, env=np.bytes_("Hopper"), low=[0, 1])
    tree = open_source(path)
    expected = {"names": ["a", "bc"], "rows": {"a": [1], "b": ["x"]}, "ragged": [[], [1, 2, 3]]}
    np.testing.assert_equal(plain(tree), stored | expected | {"unwritten": np.full((4, 2), 5)})
    np.testing.assert_equal(dict(tree.attrs), {"steps": 4, "env": "Hopper", "low": [0, 1]})


def test_a_few_rows_of_a_large_compressed_array_decode_little_else(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("frames", (20_000, 84, 84), "u1", chunks=(10, 84, 84), compression="gzip")[9000] = 7
    CACHE.clear()
    assert open_source(path)["frames"][8999:9002][:, 0, 0].tolist() == [0, 7, 0]
    assert CACHE.used < 3 * 2**20


def test_links_and_storage_inside_the_folder_are_followed(path):
    OBS.tofile(path.parent / "raw.bin")
    with h5py.File(path, "w") as file:
        file["other"] = h5py.ExternalLink("beside.h5", "/")
        file["group/soft"] = h5py.SoftLink("/other/obs")
        file.create_dataset("raw", OBS.shape, "f4", external=[("raw.bin", 0, OBS.nbytes)])
        virtual(file, "beside.h5", "beside.h5")
    expected = {"other": ARRAYS, "group": {"soft": OBS}, "raw": OBS, "obs": np.tile(OBS, (2, 1))}
    np.testing.assert_equal(plain(open_source(path)), expected)


@pytest.mark.parametrize("absolute", [False, True])
def test_links_and_storage_cannot_lead_outside(path, absolute):
    outside = str(path.parent.parent / "outside.h5") if absolute else "../outside.h5"
    with h5py.File(path, "w") as file:
        file["link"] = h5py.ExternalLink(outside, "/")
        file["soft"] = h5py.SoftLink("/link/obs")
        file.create_dataset("raw", (8,), "u1", external=[(outside, 0, 8)])
        virtual(file, outside)
    tree = open_source(path)
    for name in ("link", "soft", "raw", "obs"):
        with pytest.raises(ReadError, match="outside its folder"):
            tree[name]


def test_a_missing_virtual_source_is_not_read_as_zeros(path):
    with h5py.File(path, "w") as file:
        virtual(file, "beside.h5", "gone.h5")
    with pytest.raises(ReadError, match=r"gone\.h5 does not exist"):
        open_source(path)["obs"]


def test_cycles_end(path):
    with h5py.File(path, "w") as file:
        file["group/back"] = file["/"]
        file["circle"] = h5py.SoftLink("/circle")
    tree = open_source(path)
    assert tree["group"]["back"] is None
    with pytest.raises(ReadError, match="circle"):
        tree["circle"]


def test_nesting_is_limited(path):
    with h5py.File(path, "w") as file:
        file["a/" * 100 + "obs"] = OBS
    with pytest.raises(LimitError, match="nested"):
        plain(open_source(path))


def test_a_missing_filter_gives_the_pip_line(path, monkeypatch):
    with h5py.File(path, "w") as file:
        file.create_dataset("obs", OBS.shape, "f4", compression=511, allow_unknown_filter=True)
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    with pytest.raises(MissingExtraError, match=r"pip install hdf5plugin"):
        open_source(path)["obs"]


def test_a_trainer_and_a_reader_do_not_block_each_other(path):
    CONTAINERS["hdf5-gzip"](path)
    first = open_source(path)
    script = (
        "import h5py, sys; f = h5py.File(sys.argv[1], 'a'); f['more'] = [1, 2]; f.flush(); print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as trainer:
        trainer.stdout.readline()
        np.testing.assert_equal(plain(open_source(path)), ARRAYS | {"more": [1, 2]})
        trainer.communicate(b"\n")
    assert trainer.returncode == 0
    with pytest.raises(ReadError, match="has changed"):
        first["obs"]


@pytest.mark.parametrize("swmr", [False, True])
def test_a_file_of_the_newest_format_opens_while_its_writer_holds_it(path, swmr):
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset("obs", data=OBS, maxshape=(None, 3))
        if swmr:
            file.swmr_mode = True
        file.flush()
        np.testing.assert_equal(plain(open_source(path)), {"obs": OBS})


def test_chunks_that_split_the_rows_are_each_read_at_once(tmp_path, monkeypatch):
    class Counting(place._Stream):
        def readinto(self, buffer):
            reads.append(len(buffer))
            return super().readinto(buffer)

    reads, values = [], np.arange(8000.0).reshape(1000, 8)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("obs", data=values, chunks=(250, 4))
    monkeypatch.setattr(place, "_Stream", Counting)
    np.testing.assert_array_equal(open_source(path)["obs"][:], values)
    assert reads.count(250 * 4 * values.itemsize) == 8
