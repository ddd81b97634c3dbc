import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector import InspectorError
from inspector.core import cache, views
from inspector.core.cache import BlockColumn, ByteCache
from inspector.core.column import ArrayColumn
from inspector.core.indices import offsets_of
from inspector.core.views import Joined, Mapped, Rows, Runs, cast, merge_axes, reshaped, sliced

DATA = np.arange(24 * 6, dtype=np.float32).reshape(24, 2, 3)
BASE = ArrayColumn(DATA)
ORDER = np.random.default_rng(0).permutation(24)


class Blocks(BlockColumn):
    def __init__(self):
        super().__init__(np.array([0, 5, 6, 24]), (2, 3), np.float32)
        self.decoded = []

    def decode(self, block):
        self.decoded.append(block)
        return DATA[self.offsets[block] : self.offsets[block + 1]].copy()


COLUMNS = {
    "array": (BASE, DATA),
    "strided": (ArrayColumn(DATA[:, 0]), DATA[:, 0]),
    "unaligned": (ArrayColumn(np.frombuffer(b"x" + DATA.tobytes(), "f4", offset=1).reshape(24, 2, 3)), DATA),
    "rows": (Rows(BASE, ORDER), DATA[ORDER]),
    "runs": (Runs(BASE, np.array([20, 3, 0, 3]), offsets_of([4, 0, 7, 2])), DATA[np.r_[20:24, 0:7, 3:5]]),
    "joined": (Joined([ArrayColumn(DATA[:9]), ArrayColumn(DATA[:0]), ArrayColumn(DATA[9:])]), DATA),
    "promoted": (Joined([BASE, cast(BASE, np.float64)]), np.concatenate([DATA, DATA]).astype(np.float64)),
    "mapped": (Mapped(np.add, [BASE, BASE], (2, 3), np.float32), 2 * DATA),
    "reshaped": (reshaped(BASE, (6,)), DATA.reshape(24, 6)),
    "merged": (merge_axes(Rows(BASE, ORDER)), DATA[ORDER].reshape(48, 3)),
    "sliced": (sliced(Rows(BASE, ORDER), 2, 20), DATA[ORDER][2:20]),
    "blocks": (Blocks(), DATA),
}
bounds = st.none() | st.integers(-30, 30)
indices = st.one_of(
    st.integers(-13, 12),
    st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, -1])),
    st.lists(st.integers(-13, 12), max_size=8),
    st.sampled_from([np.array([[0, 4], [4, 1]]), (slice(2, 5), 1), ([3, 1], 0), (2, 1), (..., 0), ...]),
)


@pytest.mark.parametrize("name", COLUMNS)
@given(index=indices)
def test_a_column_reads_like_its_array(name, index):
    column, array = COLUMNS[name]
    rows, rest = (index[0], index[1:]) if isinstance(index, tuple) and index[0] is not ... else (index, ())
    expected = array[rows][(slice(None),) * (not isinstance(rows, int)) + rest] if rest else array[index]
    np.testing.assert_array_equal(column[index], expected, strict=True)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_survives_pickling_and_reads_in_chunks(name):
    column, array = COLUMNS[name]
    chunks = [chunk for _, chunk in pickle.loads(pickle.dumps(column)).chunks(max_bytes=100)]
    assert max(chunk.nbytes for chunk in chunks) <= 100
    np.testing.assert_array_equal(np.concatenate(chunks), array, strict=True)


@pytest.mark.parametrize("name", COLUMNS)
def test_writing_to_gathered_rows_leaves_the_column_alone(name):
    column, array = COLUMNS[name]
    column[[1, 2]][:] = -1
    np.testing.assert_array_equal(column[:], array)


def test_long_runs_and_wide_rows_take_their_own_paths(monkeypatch):
    monkeypatch.setattr(views, "_SLICE_BYTES", 1)
    monkeypatch.setattr(views, "CHUNK_BYTES", 50)
    for name in ("runs", "merged"):
        column, array = COLUMNS[name]
        np.testing.assert_array_equal(column[1:-1], array[1:-1])


@pytest.mark.parametrize("index", [24, -25, [0, 99], np.ones(3, bool), 1.5, "a"])
def test_a_row_that_does_not_exist_is_refused(index):
    with pytest.raises(InspectorError):
        BASE[index]


def test_only_the_blocks_asked_for_are_decoded_and_only_once():
    column = Blocks()
    column[[7, 0, 9]]
    column[2:4]
    assert column.decoded == [0, 2]


def test_a_gather_from_all_blocks_joins_them_without_decoding_any_twice():
    column = Blocks()
    column[:2]
    np.testing.assert_array_equal(column[[5, 23, 0]], DATA[[5, 23, 0]])
    np.testing.assert_array_equal(column.copy_from_array(np.copy, 24), DATA)
    np.testing.assert_array_equal(column[3:9], DATA[3:9])
    assert column.decoded == [0, 1, 2]


def test_a_column_that_would_crowd_the_cache_stays_in_blocks(monkeypatch):
    monkeypatch.setattr(cache, "_JOINED_BYTES", DATA.nbytes - 1)
    column = Blocks()
    np.testing.assert_array_equal(column[[5, 23, 0]], DATA[[5, 23, 0]])
    assert column.copy_from_array(np.copy, 24) is None


def test_the_cache_drops_what_was_used_longest_ago():
    small, made = ByteCache(budget=25_000), []
    for key in "abacab":
        small.get(key, lambda key=key: made.append(key) or np.zeros(10_000, np.uint8))
    assert made == ["a", "b", "c", "b"]
    assert small.used <= small.budget
