import functools
import gzip
import http.server
import json
import multiprocessing
import os
import pickle
import struct
import threading
import zipfile
from functools import partial

import lz4.frame
import numpy as np
import pytest
import scipy.io

from inspector.containers.files import DiskFile
from inspector.containers.handles import HANDLES, MAX_HANDLES
from inspector.containers.outline import outline
from inspector.containers.paths import confined_to
from inspector.containers.raw import raw_column
from inspector.containers.readers import folder_around, open_source
from inspector.core.cache import CACHE
from inspector.core.errors import ReadError, SourceChangedError
from tests.containers.helpers import ARRAYS, CONTAINERS, npy_bytes, plain, write_tar, write_zip

OBS = ARRAYS["obs"]


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_container_is_told_by_its_content_and_its_columns_survive_pickling(kind, tmp_path):
    CONTAINERS[kind](path := tmp_path / "misleading.csv")
    tree = open_source(path)
    np.testing.assert_equal(plain(tree), ARRAYS)
    HANDLES.clear()
    CACHE.clear()
    column = pickle.loads(pickle.dumps(tree["obs"]))
    assert column.dtype == np.float32
    np.testing.assert_equal(column[[5, 0, 5]], OBS[[5, 0, 5]])


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_container_opens_inside_an_archive(kind, tmp_path):
    CONTAINERS[kind](path := tmp_path / "data")
    tree = open_source(write_zip(tmp_path / "a.zip", {"run/data": path.read_bytes()}))
    np.testing.assert_equal(plain(tree), {"data": ARRAYS})
    np.testing.assert_equal(plain(pickle.loads(pickle.dumps(tree))), {"data": ARRAYS})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_of_any_layout_and_type(save, tmp_path):
    records = np.array([(1, [2, 3]), (4, [5, 6])], [("a", ">i2"), ("b", "f4", 2)])
    stored = {"fortran": np.asfortranarray(OBS), "big": OBS.astype(">f4"), "one": 7, "title": "é", "none": OBS[:0]}
    save(tmp_path / "a.npz", **stored, records=records, **{"infos/name": ["a", "bc"]})
    tree = open_source(tmp_path / "a.npz")
    expected = stored | {"records": {"a": [1, 4], "b": [[2, 3], [5, 6]]}, "infos/name": np.array(["a", "bc"], object)}
    np.testing.assert_equal(plain(tree), expected)
    assert tree["big"][:].dtype.isnative


def test_a_large_compressed_array_is_read_in_any_order(tmp_path):
    array = np.repeat(np.arange(5000, dtype=np.int32), 1000).reshape(5000, 1000)
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(npy_bytes(array), 1))
    column = open_source(path)
    for start in (4990, 0, 3000, 1040, 4200):
        CACHE.clear()
        np.testing.assert_equal(column[start : start + 20], array[start : start + 20])
        assert CACHE.used < array.nbytes / 2


@pytest.mark.parametrize("compress", [partial(gzip.compress, compresslevel=1), lz4.frame.compress])
def test_arrays_behind_a_large_compressed_one_are_found(tmp_path, compress):
    large = np.zeros((5000, 1000), np.int32)
    (path := tmp_path / "a").write_bytes(compress(npy_bytes(large) + npy_bytes(OBS)))
    first, second = open_source(path)
    assert first.shape == large.shape
    np.testing.assert_equal(second[:], OBS)


def test_a_gzip_file_that_was_appended_to_is_read_whole(tmp_path):
    (path := tmp_path / "a").write_bytes(b"".join(gzip.compress(pickle.dumps({"n": n})) for n in range(3)))
    assert plain(open_source(path)) == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_matlab_structs_cells_and_text(tmp_path):
    cells = np.array([OBS, OBS[:5]], object)
    scipy.io.savemat(path := tmp_path / "a.mat", {"s": {"done": [True, False], "name": "x", "n": 3}, "cells": cells})
    expected = {"s": {"done": [True, False], "name": "x", "n": 3}, "cells": [OBS, OBS[:5]]}
    np.testing.assert_equal(plain(open_source(path)), expected)


def test_a_file_of_matlab_objects_names_that_cause(tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    scipy.io.savemat(path := tmp_path / "a.mat", {"handle": np.arange(6, dtype="u4")})
    header, handle = path.read_bytes()[:128], path.read_bytes()[128:]
    names = b"".join(element(1, name) for name in (b"log", b"MCOS", b"table"))
    path.write_bytes(header + element(14, element(6, struct.pack("<II", 17, 0)) + names + handle))  # an opaque class
    with pytest.raises(ReadError, match="only MATLAB objects"):
        open_source(path)


def test_a_headerless_bfloat16_array_widens(tmp_path):
    (path := tmp_path / "a").write_bytes(b"\x80\x3f\x20\xc0")
    assert raw_column(DiskFile(path), (2,), "torch.bfloat16")[:].tolist() == [1, -2.5]


def test_a_folder_is_in_natural_order_without_junk_and_opens_children_only_when_asked(tmp_path):
    for name in ("ep_10", "ep_9", ".DS_Store", "_SUCCESS", "a.crc"):
        (tmp_path / name).write_bytes(b"\0\1\2")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert list(open_source(tmp_path)) == ["ep_9", "ep_10"]


def test_a_file_finds_its_neighbours(tmp_path):
    np.savez(tmp_path / "a.npz", **ARRAYS)
    (tmp_path / "meta.json").write_text("{}")
    assert folder_around(open_source(tmp_path / "a.npz")).file("meta.json").read_bytes() == b"{}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"\x7fELF\2\1\1" + bytes(range(256)), "not a kind of file"),
        (npy_bytes(OBS)[:-4], "cut off"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=["missing", "empty", "unrelated", "cut-off", "pointer"],
)
def test_bad_input_names_the_file_and_the_cause(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "buffer.npz").write_bytes(content)
    with pytest.raises(ReadError, match=rf"buffer\.npz .*{cause}"):
        open_source(tmp_path / "buffer.npz")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_instead_of_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ReadError, match="not a regular file"):
        open_source(tmp_path / "pipe")


@pytest.mark.parametrize("write", [write_zip, write_tar])
@pytest.mark.parametrize("name", ["../a.npy", "/a.npy", "run\\..\\..\\a.npy", "C:\\a.npy"])
def test_an_archive_member_cannot_lead_outside(write, name, tmp_path):
    with pytest.raises(ReadError, match="outside its folder"):
        open_source(write(tmp_path / "archive", {name: npy_bytes(OBS)}))


def test_a_path_from_metadata_cannot_lead_outside(tmp_path):
    (tmp_path / "inner").mkdir()
    np.save(tmp_path / "inner" / "a.npy", OBS)
    with pytest.raises(ReadError, match="outside its folder"):
        open_source(tmp_path / "inner").file("../inner/a.npy")


def test_symbolic_links_are_followed_unless_they_leave_a_served_root(tmp_path):
    (root := tmp_path / "root").mkdir()
    np.save(tmp_path / "outside.npy", OBS)
    np.save(root / "inside.npy", OBS)
    (root / "link.npy").symlink_to(tmp_path / "outside.npy")
    assert open_source(root)["link.npy"].shape == OBS.shape
    with confined_to(root):
        tree = open_source(root)
        assert folder_around(tree) is None
        for source in (root / "link.npy", root / "..", f"file://{root}/inside.npy"):
            with pytest.raises(ReadError, match="served"):
                open_source(source)
    assert tree["inside.npy"].shape == OBS.shape
    with pytest.raises(ReadError, match="served"):
        tree["link.npy"]


@pytest.mark.parametrize("kind", ["npz", "hdf5", "safetensors"])
def test_a_file_that_shrinks_gives_a_message_and_spares_what_was_read(kind, tmp_path):
    CONTAINERS[kind](path := tmp_path / "data")
    column = open_source(path)["obs"]
    before = column[:], column[[1, 2]]
    path.write_bytes(b"")
    for index in (slice(None), [1, 2]):
        with pytest.raises(SourceChangedError, match="Load it again"):
            column[index]
    np.testing.assert_equal(before, (OBS, OBS[1:3]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("kind", ["npz-deflated", "hdf5-gzip"])
def test_a_forked_worker_opens_the_file_again(kind, tmp_path):
    CONTAINERS[kind](path := tmp_path / "data")
    column = open_source(path)["obs"]
    column[0]
    worker = multiprocessing.get_context("fork").Process(target=lambda: np.testing.assert_equal(column[:], OBS))
    worker.start()
    worker.join()
    assert worker.exitcode == 0
    CACHE.clear()
    np.testing.assert_equal(column[:], OBS)


def test_open_files_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr("inspector.containers.folders._HELD_FILE_BYTES", 0)
    for number in range(MAX_HANDLES + 10):
        np.save(tmp_path / f"{number}.npy", [number])
    assert [column[:][0] for column in open_source(tmp_path).values()] == list(range(MAX_HANDLES + 10))
    assert len(HANDLES) == MAX_HANDLES


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(
    "member",
    [npy_bytes(np.arange(1.0, 9)), pickle.dumps(np.arange(1.0, 9)), b"a,b\n1,2\n3,4\n"],
    ids=["npy", "pkl", "csv"],
)
def test_a_changed_value_in_a_zip_member_fails_its_checksum(member, method, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", method, compresslevel=0) as archive:
        archive.writestr("obs", member)
    changed = member.replace(np.float64(3).tobytes(), np.float64(4).tobytes()).replace(b"3,4", b"4,4")
    path.write_bytes(path.read_bytes().replace(member, changed))
    with pytest.raises(ReadError, match="checksum"):
        plain(open_source(path))


def test_a_large_stored_member_has_its_checksum_compared_once_as_much_was_read(tmp_path):
    np.savez(path := tmp_path / "a.npz", obs=np.arange(2.0**19))
    path.write_bytes(path.read_bytes().replace(np.float64(12345).tobytes(), bytes(8)))
    column = open_source(path)["obs"]
    assert column[: 2**18][7] == 7
    with pytest.raises(ReadError, match="checksum"):
        column[2**18 :]


def test_a_torch_file_without_checksums_opens(tmp_path):
    with pytest.importorskip("torch.utils.serialization").config.patch("save.compute_crc32", False):
        CONTAINERS["torch"](path := tmp_path / "data")
    np.testing.assert_equal(plain(open_source(path))["obs"], OBS)


@pytest.fixture
def url(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_urls_of_a_file_a_folder_and_nothing(url, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "run" / "deep").mkdir(parents=True)
    CONTAINERS["hdf5"](tmp_path / "run" / "deep" / "my data.h5")
    np.testing.assert_equal(plain(open_source(f"{url}/run/deep/my%20data.h5?token=1")), ARRAYS)
    np.testing.assert_equal(plain(open_source(f"{url}/run/")), {"deep": {"my data.h5": ARRAYS}})
    with pytest.raises(ReadError, match=r"gone\.h5 cannot be fetched \(the server answered 404"):
        open_source(f"{url}/gone.h5?token=secret")


def test_a_download_is_deleted_with_its_last_column(url, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    np.save(tmp_path / "a.npy", OBS)
    column = open_source(f"{url}/a.npy")
    path = column.file.path
    assert path.exists()
    del column
    assert not path.exists()


def test_the_outline_shows_shapes_and_values_and_only_a_few_of_many_episodes():
    tree = open_source({f"episode_{n}": {"reward": np.arange(9.0)} for n in range(5000)} | {"title": "a\x1b[2J"})
    rows = {row["path"]: row for row in json.loads(json.dumps(outline(tree)))}
    reward = rows["episode_0/reward"]
    assert (reward["shape"], reward["dtype"], reward["peek"]) == ([9], "float64", "0, 1, 2, 3, 4, 5, …")
    assert rows["title"]["peek"] == r"'a\x1b[2J'"
    assert rows["…"]["peek"] == "4,997 more"
    assert len(outline(tree, max_entries=4)) <= 4


def test_the_outline_goes_on_past_a_file_that_cannot_be_read(tmp_path):
    (tmp_path / "a").write_bytes(b"")
    np.save(tmp_path / "b.npy", OBS)
    assert [row["kind"] for row in outline(open_source(tmp_path))] == ["unreadable", "array"]
