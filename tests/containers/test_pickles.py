import dataclasses
import enum
import pickle
import sys
import tracemalloc
from collections import OrderedDict, defaultdict, deque, namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st

from inspector.containers.pickles import machine
from inspector.containers.readers import open_source
from inspector.core.errors import LimitError, ReadError
from tests.containers.helpers import ARRAYS, npy_header, plain, write_zip

OBS = ARRAYS["obs"]
TUTORIAL = Path(__file__).parents[1] / "data" / "libraries" / "tutorial"
Step = namedtuple("Step", "state reward")


class Mode(enum.Enum):
    TRAIN = "train"


@dataclasses.dataclass(slots=True)
class Slotted:
    size: int


class Memory:
    def __init__(self):
        self.steps = deque([(OBS[0], np.float32(1.5), np.True_, {"lives": 2})], maxlen=5)
        self.arrays = OrderedDict(fortran=np.asfortranarray(OBS), big=OBS.astype(">f4"), none=OBS[:0])
        self.lists = defaultdict(list, {np.int64(1): [2**70, -3], (0, 1): [b"\xff", "é"]})
        self.objects = np.array([[OBS[1], None]], object)
        self.mode, self.slotted, self.owner = Mode.TRAIN, Slotted(3), self


EXPECTED = {
    "steps": [[OBS[0], 1.5, True, {"lives": 2}]],
    "arrays": {"fortran": OBS, "big": OBS, "none": OBS[:0]},
    "lists": {"1": [2**70, -3], "(0, 1)": [b"\xff", "é"]},
    "objects": [[OBS[1], None]],
    "mode": "train",
    "slotted": {"size": 3},
    "owner": None,
}


@pytest.mark.parametrize("protocol", [None, 2, 3, 4, 5])
def test_an_object_gives_the_same_tree_alive_and_pickled(protocol):
    tree = open_source(Memory() if protocol is None else pickle.dumps(Memory(), protocol))
    np.testing.assert_equal(plain(tree), EXPECTED)
    assert (tree.kind, tree["steps"].kind, tree["steps"].maxlen) == (f"{__name__}.Memory", "deque", 5)


@pytest.mark.parametrize("protocol", range(6))
def test_named_tuples_are_tuples(protocol):
    assert open_source(pickle.dumps([Step(1, 0.5)], protocol)) == [(1, 0.5)]


@given(st.data(), st.sampled_from([3, 4, 5]))
def test_small_arrays_are_what_pickle_gives_however_they_are_shared(data, protocol):
    dtypes = st.sampled_from(["f4", "i4", "f8", "u1", "?", ">f4", "f2"])
    forms = data.draw(st.lists(numpy_st.arrays(dtypes, numpy_st.array_shapes(min_dims=0, min_side=0)), min_size=1))
    ways = [np.copy, np.asarray, np.transpose, np.flip, np.sum, lambda array: np.broadcast_to(array, array.shape)]
    chosen = data.draw(st.lists(st.tuples(st.sampled_from(ways), st.sampled_from(forms)), min_size=1))
    with np.errstate(all="ignore"):
        values = [way(array) for way, array in chosen * 2]
    found = open_source(pickle.dumps([*values, "end", *values, "end"], protocol))
    for got, expected in zip(found, [*values, "end", *values, "end"], strict=True):
        native = np.asarray(expected).astype(np.asarray(expected).dtype.newbyteorder("="))
        np.testing.assert_array_equal(got, native, strict=True)


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_long_list_of_steps_is_read_by_the_shortcut(protocol, monkeypatch):
    states = list(np.random.default_rng(0).normal(size=(5001, 4)))
    steps = [(states[t], np.int64(t), np.float32(t / 2), states[t + 1], t % 9 == 8) for t in range(5000)]
    made, record = [], machine.Record.__init__
    monkeypatch.setattr(machine.Record, "__init__", lambda *args: made.append(record(*args)))
    np.testing.assert_equal(list(open_source(pickle.dumps([*map(str, range(300)), *steps], protocol)))[300:], steps)
    assert len(made) < 50  # only the first arrays, and those that a frame or a read cuts in two


def test_a_small_array_cannot_claim_more_than_its_data():
    first, _, rest = pickle.dumps([np.ones(7), np.ones(7)], 4).rpartition(b"K\x07\x85")
    with pytest.raises(ReadError, match="damaged"):
        open_source(first + b"K\x08\x85" + rest)


def test_a_state_may_be_an_array_and_a_dict():
    holder = Memory()
    holder.__getstate__ = lambda: (OBS[1].copy(), {"size": 3})
    np.testing.assert_equal(plain(open_source(pickle.dumps([OBS[0], holder]))[1]), {"state": [OBS[1], {"size": 3}]})


def test_named_tuples_in_memory_keep_their_fields_through_pickling():
    assert pickle.loads(pickle.dumps(open_source([Step(1, 0.5)])))[0]._fields == ("state", "reward")


def test_cloudpickle_gives_a_scripts_class_its_name_and_a_named_tuple_its_fields():
    tree = open_source(TUTORIAL / "cloudpickle-class.pkl")
    assert tree.kind == "__main__.Memory"
    assert tree["buffer"][0]._fields == ("state", "action", "reward", "next_state", "done")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [("two-masks", "obses", "next_obses"), ("not-full", "state_memory", "new_state_memory")],
)
def test_joblibs_arrays_are_read_from_between_the_instructions(name, before, after):
    tree = open_source(TUTORIAL / f"class-arrays-{name}.joblib")
    assert tree[after][0].all()
    np.testing.assert_equal(tree[before][1], tree[after][0])


def test_python_2_wrote_an_arrays_bytes_as_text():
    data = (
        b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x02\x85"
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x02\xff\x01tb."
    )
    assert open_source(data)[:].tolist() == [255, 1]


@pytest.mark.parametrize("wrap", ["pickle", "npy", "npz", "torch"])
def test_a_pickle_that_names_a_callable_neither_imports_nor_calls_it(wrap, tmp_path, monkeypatch):
    (tmp_path / "tripwire.py").write_text("def go(*args): pass")
    monkeypatch.syspath_prepend(tmp_path)
    made = str(tmp_path / "made").encode()
    data = b"\x80\x02](ctripwire\ngo\n)Rcos\nmkdir\n(V" + made + b"\ntR(itripwire\ngo\ne."
    path, array = tmp_path / "data", npy_header((3,), "|O") + data
    if wrap in ("pickle", "npy"):
        path.write_bytes(data if wrap == "pickle" else array)
    else:
        write_zip(path, {"a.npy": array} if wrap == "npz" else {"a/data.pkl": data, "a/version": b"3"})
    tree = open_source(path)
    assert (tree["a"] if wrap == "npz" else tree)[0].kind == "tripwire.go"
    assert "tripwire" not in sys.modules
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("way", ["zip", "old", "pickle", "alive"])
def test_tensors_and_their_views(way, tmp_path):
    base = torch.arange(12.0).reshape(3, 4)
    tensors = {"t": base.T, "rows": [base[1], base[2, 3]], "bf": base.bfloat16(), "p": torch.nn.Parameter(base)}
    torch.save(tensors, path := tmp_path / "a.pt", _use_new_zipfile_serialization=way == "zip")
    tree = open_source({"pickle": pickle.dumps(tensors), "alive": tensors}.get(way, path))
    array = base.numpy()
    np.testing.assert_equal(plain(tree), {"t": array.T, "rows": [array[1], 11], "bf": array, "p": array})
    assert tree["bf"].dtype == np.float32


def test_a_tensor_cannot_reach_past_its_storage(tmp_path):
    torch.save(torch.zeros(77), path := tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes().replace(b"K\x00KM\x85", b"K\x09KM\x85"))
    with pytest.raises(ReadError, match="past the end of its storage"):
        open_source(path)


def test_an_array_cannot_claim_more_than_its_data():
    with pytest.raises(ReadError, match="damaged"):
        open_source(pickle.dumps(np.array([None] * 7), 4).replace(b"K\x07\x85", b"K\x70\x85"))


def test_a_huge_memo_index_costs_nothing():
    assert open_source(b"\x80\x02K\x05r\xff\xff\xff\x7f.") == 5


@pytest.mark.parametrize(
    "data", [b"K\1" + b"\x85" * 200_000, b"}K\1" + b"\x85" * 200_000 + b"Ns"], ids=["value", "key"]
)
def test_deep_nesting_is_refused(data):
    with pytest.raises(LimitError, match="nested"):
        open_source(b"\x80\x02" + data + b".")


@pytest.mark.parametrize("value", [[0.0] * 10, (0.0,), np.zeros(2)])
def test_lists_that_repeat_each_other_are_refused(value):
    for _ in range(12):
        value = [value] * 10
    with pytest.raises(LimitError, match="same few objects"):
        open_source(pickle.dumps(value))


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_peak_memory_is_below_three_times_the_arrays(protocol, tmp_path):
    array = np.random.default_rng(0).random(1_000_000)
    (path := tmp_path / "a.pkl").write_bytes(pickle.dumps({"obs": array}, protocol))
    open_source(pickle.dumps(OBS))
    tracemalloc.start()
    open_source(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * array.nbytes
