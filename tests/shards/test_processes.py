"""Real processes: a pool, and a Dask cluster. Each is stopped at a set point of the work, never after a set time."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from threading import Event

import pytest

from inspector.exports.destination import WriteError
from inspector.shards import conversion, workers
from inspector.shards.partial_output import Scratch
from tests.checks.helpers import puck
from tests.shards.helpers import assert_reopen_equal, cut_off, cut_up, save_all

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

PATIENCE = 600  # seconds; only a fault waits this long

# A spawned worker imports the main script again, so it too stalls at the third and the fourth file.
STALLING = """
import os, sys, threading
from inspector.cli import main
from inspector.shards import conversion

def write(job, original=conversion._write):
    if job.first_episode >= 20:
        os.write(1, b"%d\\n" % os.getpid())
        threading.Event().wait()
    return original(job)

conversion._write = write
if __name__ == "__main__":
    sys.exit(main())
"""

# The first worker to begin a task after a file has been written is killed, and no other.
DYING = """
import os, pathlib, signal
from distributed import WorkerPlugin

class Die(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if finish == "executing" and any(pathlib.Path("../out.partial").glob("data-*")):
            try:
                os.mkdir("killed")
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

async def dask_setup(worker):
    await worker.plugin_add(Die())
"""


@contextmanager
def started(*arguments, **settings):
    with subprocess.Popen([sys.executable, *map(str, arguments)], **settings) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def stalled(run, tmp_path, files):
    """A conversion whose two workers have written a file each and begun another, and their process ids."""
    (tmp_path / "stalling.py").write_text(STALLING)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with started("stalling.py", "convert", "data", "-o", "out", "--jobs", 2, **pipes) as process:
        yield process, [int(process.stdout.readline()) for _ in range(2)]


def ending(process):
    """The workers hold its pipes too, so this returns only when they have ended as well."""
    _, err = process.communicate(timeout=PATIENCE)
    assert "Traceback" not in err
    return process.returncode, re.sub(r"(?m)^.*: \d+%\n", "", err)  # a slow machine prints progress too


def test_a_killed_conversion_leaves_no_workers_and_no_output_and_resumes(run, tmp_path, stalled):
    stalled[0].kill()
    ending(stalled[0])
    assert not (tmp_path / "out").exists()
    assert "2 of 4 files" in run("convert", "data", "-o", "out", "--jobs", 1).err
    run("convert", "data", "-o", "single.parquet")
    assert_reopen_equal("single.parquet", "out")


def test_ctrl_c_ends_the_workers(stalled):
    os.killpg(stalled[0].pid, signal.SIGINT)
    assert ending(stalled[0]) == (130, "Interrupted.\n")


def test_a_killed_worker_of_the_pool_is_an_error(stalled):
    process, (worker, _) = stalled
    os.kill(worker, signal.SIGKILL)
    status, err = ending(process)
    assert status == 2
    assert "Lower --jobs" in err


def test_a_pool_reports_what_this_process_does(run, files, apart):
    cut_off(files[1])
    arguments = ["check", "data", files[0], "--json", "--jobs"]
    found = run(*arguments, 2, status=2).json
    assert found == run(*arguments, 1, status=2).json
    assert found["findings"][0]["id"] == "duplicate-episode"


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    loopback = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=loopback
    ) as cluster:
        yield cluster


def test_a_cluster_that_loses_a_worker_gives_the_result_of_one_process(run, tmp_path, cluster, apart):
    pieces = cut_up(puck(), 3)
    save_all(tmp_path / "data", [*pieces, *pieces[::-1]])
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "dying.py").write_text(DYING)
    address = cluster.scheduler_address
    command = ["-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1", "--nthreads", 1, "--no-nanny"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--local-directory", elsewhere]
    with ExitStack() as stack:
        processes = [stack.enter_context(started(*command, "--preload", "dying.py", cwd=elsewhere)) for _ in range(2)]
        cluster.wait_for_workers(2, timeout=PATIENCE)
        for arguments in (["check", "data", "--json"], ["summary", "data", "--top-k", 9, "--json"]):
            assert run(*arguments, "--scheduler", address).json == run(*arguments).json
        assert [process.poll() for process in processes] == [None, None]
        run("convert", "data", "-o", "out", "--scheduler", address)
        assert (elsewhere / "killed").exists()
        assert len(cluster.scheduler.workers) == 1
    run("convert", "data", "-o", "single.parquet")
    assert_reopen_equal("single.parquet", "out")


def test_a_scheduler_without_workers_or_that_has_closed(run, files, cluster, monkeypatch):
    address = cluster.scheduler_address
    assert "has no workers" in run("summary", "data", "--scheduler", address, status=2).err
    cluster.close()
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    assert "No Dask scheduler answers" in run("summary", "data", "--scheduler", address, status=2).err


def test_wrong_usage(run, files, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    arguments = ["summary", "data", "--scheduler", "tcp://127.0.0.1:0"]
    assert "pip install distributed" in run(*arguments, status=2).err
    assert "Give one" in run(*arguments, "--jobs", 2, status=2).err
    assert "--jobs" in run("summary", "data", "--jobs", 0, status=2).err


def test_a_task_that_runs_on_after_ctrl_c_writes_nothing(run, tmp_path, files, monkeypatch):
    distributed = pytest.importorskip("distributed")
    running, resumed, finished, outcome = Event(), Event(), Event(), []

    def write_plan(*arguments, original=conversion.write_plan, **options):
        done = original(*arguments, **options)
        running.set()
        resumed.wait(PATIENCE)
        return done

    def deliver(scratch, name, target, original=Scratch.deliver):
        try:
            original(scratch, name, target)
        except WriteError as error:
            outcome.append(error)
            raise
        finally:
            if name.startswith("data-"):
                finished.set()

    def track(items, label, total=None, original=workers.track):
        if label == "Writing shards":
            running.wait(PATIENCE)
            raise KeyboardInterrupt
        return original(items, label, total)

    monkeypatch.setattr(conversion, "write_plan", write_plan)
    monkeypatch.setattr(Scratch, "deliver", deliver)
    monkeypatch.setattr(workers, "track", track)
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    quiet = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback, **quiet) as cluster:
        try:
            run("convert", "data", "-o", "out", "--scheduler", cluster.scheduler_address, status=130)
        finally:
            resumed.set()
        assert finished.wait(PATIENCE)
    assert outcome
    assert [path.name for path in (tmp_path / "out.partial").iterdir()] == [".receipts"]
