import io
import pickle

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather

from inspector.containers.files import DiskFile
from inspector.containers.tables import Ragged, live_table, parquet, read_table
from inspector.core.cache import CACHE
from inspector.core.errors import ReadError, SourceChangedError
from tests.containers.tables.helpers import parquet_bytes, png, read, values


def stream_bytes(table):
    out = io.BytesIO()
    with pa.ipc.new_stream(out, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return out.getvalue()


def feather_bytes(table):
    out = io.BytesIO()
    feather.write_feather(table, out, chunksize=2)
    return out.getvalue()


READERS = {
    "parquet": lambda table: read(parquet_bytes(table, row_group_size=2)),
    "parquet without statistics": lambda table: read(parquet_bytes(table, write_statistics=False)),
    "stream": lambda table: read(stream_bytes(table)),
    "feather": lambda table: read(feather_bytes(table)),
    "memory": live_table,
}
BLANK = [None, None]
COLUMNS = {
    "float32": (pa.array([1.5, None, 0], pa.float32()), [1.5, None, 0]),
    "integers": (pa.array([1, 2, 3], pa.uint8()), [1, 2, 3]),
    "integers with a blank": (pa.array([1, 0, None]), [1, 0, None]),
    "large ids with a blank": (pa.array([2**60, 2**60 + 1, None]), [str(2**60), str(2**60 + 1), ""]),
    "flags with a blank": (pa.array([True, False, None]), [1, 0, None]),
    "nulls": (pa.nulls(3), [None] * 3),
    "text": (pa.array(["a", None, "é"]), ["a", "", "é"]),
    "bytes": (pa.array([b"\xff\0", b"", b"a"]), [b"\xff\0", b"", b"a"]),
    "categories": (pa.array(["a", "b", "a"]).dictionary_encode(), ["a", "b", "a"]),
    "dates": (pa.array([0, 1, 2], pa.date32()), ["1970-01-01", "1970-01-02", "1970-01-03"]),
    "vectors": (pa.array([[1, 2], [3, None], None]), [[1, 2], [3, None], BLANK]),
    "fixed vectors": (pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2)), [[1, 2], [3, 4], [5, 6]]),
    "matrices": (pa.array([[[1], [2]]] * 3), [[[1], [2]]] * 3),
    "tensors": (pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 1))), [[[1], [1]]] * 3),
    "lists of text": (pa.array([["a", "b"]] * 3), [["a", "b"]] * 3),
    "episodes": (pa.array([[[1, 2]], [[3, 4], [5, 6]], []]), [[[1, 2]], [[3, 4], [5, 6]], []]),
    "lengths that average out": (pa.array([[1, 2], [3], [4, 5, 6]]), [[1, 2], [3], [4, 5, 6]]),
    "structs": (
        pa.array([{"a": 1, "b": {"c": [1, 2]}}, None, {"a": 3, "b": {"c": [3, 4]}}]),
        {"a": [1, None, 3], "b": {"c": [[1, 2], BLANK, [3, 4]]}},
    ),
    "lists of steps": (pa.array([[{"r": 1}, {"r": 2}], [{"r": 3}], []]), [{"r": [1, 2]}, {"r": [3]}, {"r": []}]),
    "maps": (
        pa.array([[(2, 0.5), (1, 1.5)], [(1, 2.5)], []], pa.map_(pa.int64(), pa.float64())),
        {"2": [0.5, None, None], "1": [1.5, 2.5, None]},
    ),
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_each_type_reads_alike_from_each_container(reader):
    table = reader(pa.table({name: array for name, (array, _) in COLUMNS.items()}))
    for name, (_, expected) in COLUMNS.items():
        assert values(table[name]) == expected, name
    assert [table[name].dtype for name in ("float32", "integers", "fixed vectors")] == ["f4", "u1", "i1"]
    assert isinstance(table["episodes"], Ragged)
    assert values(pickle.loads(pickle.dumps(table["vectors"]))) == COLUMNS["vectors"][1]


def test_a_dotted_name_is_not_a_field_of_a_struct():
    table = read(parquet_bytes({"a": [{"b": 1}], "a.b": [2]}))
    assert values(table) == {"a": {"b": [1]}, "a.b": [2]}


def test_metadata_is_kept_and_the_pandas_index_dropped():
    table = read(parquet_bytes(pa.table({"x": [1], "__index_level_0__": [7]}, metadata={"env": "CartPole"})))
    assert (list(table), table.attrs) == (["x"], {"env": "CartPole"})


def test_a_large_row_group_is_read_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr(parquet, "BLOCK_BYTES", 4096)
    rows = np.arange(20_000.0).reshape(-1, 4)
    column = read(parquet_bytes({"obs": rows.tolist()}))["obs"]
    CACHE.clear()
    assert column[3000].tolist() == rows[3000].tolist()
    assert CACHE.used < 8192
    picks = np.random.default_rng(0).integers(len(rows), size=100)
    np.testing.assert_array_equal(column[picks], rows[picks])
    np.testing.assert_array_equal(column[:], rows)


def test_cells_of_another_shape_far_down_are_never_misread():
    column = read(parquet_bytes({"obs": [[1, 2]] * 5000 + [[3], [4, 5, 6]]}))["obs"]
    with pytest.raises(ReadError, match="differ in shape"):
        column[:]


def test_only_the_images_asked_for_are_decoded():
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    cells = [png(pixels), b"\x89PNG damaged", png(pixels + 1), png(pixels[:1])]
    column = read(parquet_bytes({"image": [{"bytes": cell, "path": None} for cell in cells]}))["image"]
    assert (column.shape, column.dtype) == ((4, 2, 4, 3), np.uint8)
    np.testing.assert_array_equal(column[[2, 0, 2]], [pixels + 1, pixels, pixels + 1])
    with pytest.raises(ReadError, match=r"row 1 holds an image that is missing or damaged"):
        column[1]
    with pytest.raises(ReadError, match="same shape"):
        column[3]


@pytest.mark.parametrize("write", [parquet_bytes, stream_bytes])
def test_a_file_that_shrinks_gives_a_message(tmp_path, write):
    path = tmp_path / "steps"
    path.write_bytes(write(pa.table({"x": np.arange(100.0)})))
    column = read_table(DiskFile(path))["x"]
    path.write_bytes(b"")
    with pytest.raises(SourceChangedError):
        column[:]


def test_a_blank_far_down_in_integers_is_never_zero():
    table = read(parquet_bytes({"action": [1] * 5000 + [None], "obs": [[1, 2]] * 5000 + [[1, None]]}))
    assert np.isnan(table["action"][-1])
    with pytest.raises(ReadError, match="has blanks"):
        table["obs"][:]
