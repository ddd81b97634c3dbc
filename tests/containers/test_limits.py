"""Small files that ask for much are refused before it is allocated, and honest files that shrink well still open."""

import bz2
import gzip
import pickle
import struct
import tracemalloc
import zlib
from functools import partial

import h5py
import numcodecs
import numpy as np
import pytest
import zarr

from inspector.containers.readers import open_source
from inspector.core.errors import InspectorError, LimitError
from tests.containers.helpers import npy_bytes, npy_header, plain, write_tar, write_zip
from tests.formats.tfrecords import framed, png, write_examples

ZEROS = bytes(2**24)


def unwritten_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("obs", (10**12, 17), "f4", chunks=(1000, 17))


def gzip_of_zeros(head, blocks):
    """One gzip member, made from a repeated block so that the test need not compress gigabytes."""
    packer = zlib.compressobj(wbits=31)
    start = packer.compress(head) + packer.flush(zlib.Z_FULL_FLUSH)
    return start + (packer.compress(ZEROS) + packer.flush(zlib.Z_FULL_FLUSH)) * blocks


def doubling_links(path):
    with h5py.File(path, "w") as file:
        below = file.create_group("0")
        for level in range(1, 40):
            group = file.create_group(str(level))
            group["a"] = group["b"] = below
            below = group


def zarr_chunk(codec, path):
    zarr.create_array(path, data=np.ones(4), compressors=codec, zarr_format=2)
    (path / "0").write_bytes(codec.encode(ZEROS))


def zarr_of_tiny_chunks(path):
    zarr.create_array(path, shape=(4, 10**7), chunks=(1, 1), dtype="f4")


def huge_image(path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 9000, 9000, 8, 6, 0, 0, 0)
    image = png(np.zeros((1, 1, 4), np.uint8))
    write_examples(path, [{"image": [image[:12] + header + zlib.crc32(header).to_bytes(4) + image[33:]]}])


BOMBS = {
    "hdf5-links": doubling_links,
    "zarr-blosc": partial(zarr_chunk, numcodecs.Blosc()),
    "zarr-zlib": partial(zarr_chunk, numcodecs.Zlib()),
    "zarr-chunks": zarr_of_tiny_chunks,
    "image": huge_image,
    "csv-gzip": lambda path: path.write_bytes(gzip.compress(b"0,0,0,0\n" * 2**20) * 100),
    "pickle-no-width": lambda path: path.write_bytes(pickle.dumps(np.zeros((10**11, 0)))),
    "hdf5": unwritten_hdf5,
    "npy": lambda path: path.write_bytes(npy_header((10**12, 17))),
    "npz": lambda path: write_zip(path, {"obs.npy": npy_header((10**10,)) + ZEROS}),
    "pickle-length": lambda path: path.write_bytes(b"\x80\x05\x96" + (2**34).to_bytes(8, "little")),
    "pickle-gzip": lambda path: path.write_bytes(gzip_of_zeros(b"\x80\x04\x8e" + (2**32).to_bytes(8, "little"), 256)),
    "hdf5-gzip": lambda path: path.write_bytes(gzip_of_zeros(b"\x89HDF\r\n\x1a\n", 256)),
    "hdf5-bz2": lambda path: path.write_bytes(bz2.compress(b"\x89HDF\r\n\x1a\n") + bz2.compress(ZEROS) * 500),
}


@pytest.mark.parametrize("kind", BOMBS)
def test_a_small_file_that_asks_for_gigabytes_is_refused_in_little_memory(kind, tmp_path):
    BOMBS[kind](path := tmp_path / "data")
    tracemalloc.start()
    try:
        with pytest.raises(InspectorError, match=r"limit|cut off|more than a chunk"):
            plain(open_source(path))
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("repeated", [b"N", b"]", b"N.", b"G" + bytes(8)], ids=["values", "lists", "pickles", "floats"])
def test_a_compressed_run_of_pickle_instructions_is_refused(repeated):
    with pytest.raises(LimitError, match="far more objects"):
        open_source(gzip.compress(b"\x80\x04" + repeated * 4_000_000))


def test_an_archive_does_not_hide_how_far_its_members_were_compressed(tmp_path):
    with pytest.raises(LimitError, match="far more objects"):
        plain(open_source(write_tar(tmp_path / "a", {"a.pkl": b"\x80\x04" + b"]" * 2**20}, "w:gz")))


def test_a_compressed_run_of_empty_records_is_refused():
    with pytest.raises(LimitError, match="far more objects"):
        open_source(gzip.compress(framed([b""]) * 100_000))


def test_a_million_zero_rewards_in_a_compressed_list_open():
    assert len(open_source(gzip.compress(pickle.dumps([0.0] * 10**6)))) == 10**6


def test_compression_inside_compression_is_limited():
    data = npy_bytes(np.zeros(3))
    for _ in range(10):
        data = gzip.compress(data)
    with pytest.raises(LimitError, match="compressed more than 4 times"):
        open_source(data)


def test_a_pickled_buffer_that_is_mostly_unwritten_opens():
    frames = np.zeros((4000, 84, 84), np.uint8)
    frames[-1] = 9
    assert open_source(gzip.compress(pickle.dumps({"frames": frames}, 5)))["frames"][-1].max() == 9


def test_gigabytes_of_unwritten_frames_can_be_browsed_but_not_read_at_once(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("frames", (10**6, 4, 84, 84), "u1", chunks=(8, 4, 84, 84))
    frames = open_source(path)["frames"]
    assert not frames[500_000].any()
    with pytest.raises(LimitError):
        frames[:]
