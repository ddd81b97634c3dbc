import os
import signal
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import inspector
from inspector import Dataset, InspectorError
from inspector.core.column import ArrayColumn, Column
from inspector.exports.destination import staged
from inspector.exports.plan import plan_export
from tests.exports.helpers import LIBRARIES, WRITERS, assert_same_episodes, path_for, plain

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")


class Drifting(Column):
    """Other values at every read, which stands for a writer that stores the wrong ones."""

    direct = True

    def __init__(self, n):
        super().__init__((n,), np.float32)
        self.reads = 0

    def read(self, start, stop):
        return self.take(np.arange(start, stop))

    def take(self, rows):
        self.reads += 1
        return np.full(len(rows), self.reads, np.float32)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("format", ["parquet", "minari"])
def test_an_existing_output_is_replaced_only_when_asked(tmp_path, format):
    path = path_for(tmp_path, format)
    inspector.export(plain(), path, format)
    with pytest.raises(InspectorError, match="`overwrite`"):
        inspector.export(plain().select([0]), path, format)
    assert inspector.load(path).n_episodes == 3
    assert inspector.export(plain().select([0]), path, format, overwrite=True).verified
    assert inspector.load(path).n_episodes == 1
    assert names_in(tmp_path) == [path.name]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InspectorError, match="exists already"), staged(tmp_path / "out", [], False) as temporary:
        temporary.write_text("ours")
        (tmp_path / "out").write_text("theirs")
    assert (tmp_path / "out").read_text() == "theirs"


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InspectorError, match="holds other files"):
        inspector.export(plain(), tmp_path, "minari", overwrite=True)
    assert names_in(tmp_path) == ["thesis.tex"]


def test_the_source_is_never_written(tmp_path):
    (folder := tmp_path / "runs").mkdir()
    inspector.export(plain(), source := folder / "a.npz")
    (tmp_path / "link.npz").symlink_to(source)
    (tmp_path / "hard.npz").hardlink_to(source)
    attempts = [(source, path) for path in (source, tmp_path / "link.npz", tmp_path / "hard.npz")]
    for opened, target in [*attempts, (folder, source), (folder, folder / "new.npz"), (source, folder)]:
        with pytest.raises(InspectorError, match="would change the source"):
            inspector.export(inspector.load(opened).select([0]), target, "npz", overwrite=True)
    assert_same_episodes(inspector.load(source), plain())


def test_a_source_is_spared_after_the_working_directory_changes(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    inspector.export(plain(), "a.npz")
    merged = plain() + inspector.load("a.npz")
    monkeypatch.chdir("elsewhere")
    with pytest.raises(InspectorError, match="would change the source"):
        inspector.export(merged, "../a.npz", overwrite=True)
    assert inspector.export(merged, "a.npz").verified


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InspectorError, match=r"nowhere does not exist"):
        inspector.export(plain(), tmp_path / "nowhere" / "out.csv")


@pytest.mark.parametrize("format", WRITERS + LIBRARIES)
def test_a_file_that_reads_back_wrong_is_not_kept(tmp_path, format):
    ds, path = replace(plain(), rewards=Drifting(12)), path_for(tmp_path, format)
    with pytest.raises(InspectorError, match="did not read back"):
        inspector.export(ds, path, format)
    assert names_in(tmp_path) == []
    assert not inspector.export(ds, path, format, verify=False).verified


class Decoded(ArrayColumn):
    """Stands for a compressed column, and counts the rows that are read."""

    direct, count = False, 0

    def read(self, start, stop):
        self.count += stop - start
        return super().read(start, stop)


def decoded_dataset(values):
    ds = Dataset.from_arrays(observations=values, actions=np.zeros(len(values)))
    return replace(ds, observations=Decoded(values))


@pytest.mark.parametrize("format", ["hdf5", "npz", "parquet"])
def test_the_read_back_does_not_decode_the_source_again(tmp_path, format):
    ds = decoded_dataset(np.random.default_rng(0).random((30_000, 80)))  # several chunks, both ways
    assert inspector.export(ds, path_for(tmp_path, format)).verified
    assert 30_000 <= ds.observations.count < 33_000  # a few rows are read to tell the size


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("row", [0, -1])
def test_one_wrong_value_from_a_decoded_source_is_found(tmp_path, format, row):
    values = np.arange(40.0).reshape(20, 2)
    plan = plan_export(decoded_dataset(values), format)
    plan.write(path := path_for(tmp_path, format))
    plan.verify(path)
    wrong = values.copy()
    wrong[row, 1] += 0.5
    inspector.export(decoded_dataset(wrong), path, overwrite=True)
    with pytest.raises(InspectorError, match="the values of observation differ"):
        plan.verify(path)


def test_a_nan_that_reads_back_with_other_bits_is_equal(tmp_path):
    assert inspector.export(decoded_dataset(np.array([1, -np.nan, np.nan])), tmp_path / "out.csv").verified


@posix_only
@pytest.mark.parametrize("format", WRITERS + LIBRARIES)
@pytest.mark.parametrize("share", [0.05, 0.9])
def test_a_write_that_runs_out_of_room_changes_nothing(tmp_path, format, share):
    import resource

    ds, path = plain(["terminated"] * 20), path_for(tmp_path, format)
    size = inspector.export(ds, path, format, verify=False).size
    before = path.stat()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size * share), limits[1]))
    try:
        with pytest.raises(InspectorError, match="could not be written"):
            inspector.export(ds, path, format, overwrite=True, verify=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert names_in(tmp_path) == [path.name]
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@posix_only
def test_a_kill_leaves_no_output_and_the_next_export_tidies_up(tmp_path):
    code = """
import os, signal, sys, numpy as np, inspector
from inspector.core.progress import reporting
ds = inspector.Dataset.from_arrays(observations=np.zeros((3000, 1000)), actions=np.zeros(3000))
with reporting(lambda label, done, total: done == 2 and os.kill(os.getpid(), signal.SIGKILL)):
    inspector.export(ds, sys.argv[1])
"""
    path = tmp_path / "out.npz"
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == -signal.SIGKILL
    assert [name for name in names_in(tmp_path) if not name.startswith(".")] == []
    inspector.export(plain(), path)
    assert names_in(tmp_path) == ["out.npz"]


def test_an_export_in_progress_is_not_tidied_away(tmp_path):
    with staged(tmp_path / "out.npz", [], True) as temporary:
        temporary.write_text("slow")
        inspector.export(plain(), tmp_path / "out.npz")
    assert (tmp_path / "out.npz").read_text() == "slow"


@pytest.mark.parametrize("format", ["npz", "safetensors", "hdf5", "d4rl", "d3rlpy"])
def test_images_are_written_a_piece_at_a_time(tmp_path, format):
    n = 2048
    frames = ArrayColumn(np.broadcast_to(np.uint8(7), (n, 256, 256)))
    ds = Dataset.from_arrays(
        observations=frames, actions=np.zeros(n), rewards=np.zeros(n), terminated=np.arange(n) == n - 1
    )
    tracemalloc.start()
    try:
        result = inspector.export(ds, path_for(tmp_path, format), format, verify=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    path_for(tmp_path, format).unlink()
    assert peak < frames.nbytes / 3 < result.size
