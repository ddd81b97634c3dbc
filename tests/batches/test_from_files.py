"""Each kind of file has its own fast gather, and all give the batch that memory gives."""

from functools import partial

import numpy as np
import pytest

import inspector
from benchmarks import files
from benchmarks.data import generate
from inspector.containers import raw
from inspector.core.errors import SourceChangedError

pytestmark = pytest.mark.filterwarnings("ignore:The final observation is not stored")
BATCHES = {
    "padded": partial(inspector.pad, side="left", value=-1),
    "packed": partial(inspector.pad, preset="packed"),
    "windows": lambda ds: inspector.windows(ds, 20).sample(64, seed=0),
    "long windows": lambda ds: inspector.windows(ds, 1024).sample(8, seed=0),
    "chunks": lambda ds: inspector.windows(ds, 16, "robomimic").sample(64, seed=0),
    "transitions": lambda ds: inspector.transitions(ds, 3).sample(64, seed=0),
}


@pytest.mark.parametrize("burst", [2**26, 1000])
@pytest.mark.parametrize("kind", ["long", "short"])
def test_a_file_gives_the_batches_that_memory_gives(kind, burst, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_ROW_GROUP", 700)
    monkeypatch.setattr(raw, "_BURST_BYTES", burst)
    monkeypatch.setattr(raw, "CHUNK_BYTES", burst // 4)
    datasets = files.opened(generate(3500, kind), tmp_path)
    for name, make in BATCHES.items():
        for chosen in (slice(None), [3, 0, 2, 0]):
            expected = make(datasets["memory"].select(chosen))
            for source, ds in datasets.items():
                batch = make(ds.select(chosen))
                np.testing.assert_equal(dict(batch), dict(expected), err_msg=f"{name} from {source}")
                assert all(array.flags.writeable for array in batch.values() if np.ndim(array))


@pytest.mark.parametrize("name", BATCHES)
def test_a_file_that_has_shrunk_is_refused(name, tmp_path):
    ds = inspector.load(path := files.d4rl(generate(3500, "long"), tmp_path / "steps"))
    BATCHES[name](ds)
    path.write_bytes(b"")
    with pytest.raises(SourceChangedError):
        BATCHES[name](ds)
