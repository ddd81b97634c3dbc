"""Where the work runs: in this process, in a pool of processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any, TypeVar

from inspector.core.errors import InspectorError, InspectorWarning, LimitError, OptionError, import_extra
from inspector.core.progress import track
from inspector.core.version import __version__
from inspector.loader.errors import UnmappedError

T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 15
_MAX_WINDOWS_JOBS = 61  # the most that a process pool can wait on there


class WorkerError(InspectorError):
    """The processes or the cluster failed, whatever the data."""


@dataclass(frozen=True)
class Workers:
    executor: Executor | None = None  # None for this process
    fatal: tuple[type[Exception], ...] = ()  # what a task raises if each worker that tried it died

    def map(self, function: Callable[[T], R], items: Sequence[T], label: str) -> list[R | InspectorError]:
        """Call `function` on each item, in order. An InspectorError is returned as that item's result."""
        if self.executor is None or (len(items) == 1 and isinstance(self.executor, ProcessPoolExecutor)):
            return [_attempt(function, item) for item in track(items, label)]
        try:
            futures = [self.executor.submit(_attempt, function, item) for item in items]
            results = {future: self._result(future) for future in track(as_completed(futures), label, len(futures))}
        except BrokenExecutor as error:
            raise WorkerError("A worker process was killed, perhaps for lack of memory. Lower `jobs`.") from error
        except CancelledError as error:
            raise WorkerError("The Dask scheduler went away. Start it, and run this again.") from error
        return [results[future] for future in futures]

    def _result(self, future: Future[R]) -> R | InspectorError:
        try:
            return future.result()
        except self.fatal:
            return LimitError("Each worker that opened it died, perhaps for lack of memory. Give the workers more.")


@contextmanager
def open_workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    """Start or connect to the workers. When the block ends, processes stop, but Dask finishes its running tasks."""
    if scheduler is not None and jobs is not None:
        raise OptionError("`jobs` starts processes here, and `scheduler` uses those of a cluster. Give one.")
    if scheduler is not None:
        with _cluster(scheduler) as workers:
            yield workers
    elif jobs is not None and jobs > 1:
        with _pool(jobs) as workers:
            yield workers
    else:
        yield Workers()


def _attempt(function: Callable[[T], R], item: T) -> R | InspectorError:
    """Call `function`, and return any InspectorError, stripped of what is costly to pickle."""
    try:
        # Loading's warnings are also among the dataset's assumptions, which the caller prints once.
        with warnings.catch_warnings(action="ignore", category=InspectorWarning):
            return function(item)
    except InspectorError as error:
        if isinstance(error, UnmappedError):
            error.tree = None  # it may hold the whole file
        error.__cause__ = error.__context__ = None
        return error.with_traceback(None)


@contextmanager
def _pool(jobs: int) -> Iterator[Workers]:
    context = multiprocessing.get_context("spawn")  # a fork would share open HDF5 files, and other threads' locks
    theirs, ours = context.Pipe(duplex=False)
    jobs = min(jobs, _MAX_WINDOWS_JOBS) if os.name == "nt" else jobs
    with theirs, ours, ProcessPoolExecutor(jobs, context, _follow_parent, (theirs,)) as pool:
        try:
            yield Workers(pool)
        except BaseException:
            ours.close()
            raise


def _follow_parent(lifeline: Connection) -> None:
    """End this worker when the parent closes the pipe, as the system does for a parent that is killed."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and only the parent should answer
    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    distributed = import_extra("distributed", "Using a Dask cluster")
    try:
        client = distributed.Client(_required(address), timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WorkerError(
            f"No Dask scheduler answers at {address!r}. Start one, and give `scheduler` the address that it prints, "
            "such as tcp://127.0.0.1:8786."
        ) from error
    with client:
        _require_same_version(client)
        yield Workers(client.get_executor(pure=False), (distributed.KilledWorker,))


def _required(address: str) -> str:
    if not address.strip():  # Dask would take it as the wish for a new cluster, or for an address of its choice
        raise ValueError(address)
    return address


def _require_same_version(client: Any) -> None:
    """Require this version on each worker, and on the scheduler, which unpickles the tasks."""
    name, install = "inspector:__version__", f"Install version {__version__} and `distributed` on each."
    try:
        versions = [client.run_on_scheduler(resolve_name, name), *client.run(resolve_name, name).values()]
    except (ImportError, AttributeError) as error:
        raise WorkerError(f"The Dask scheduler or a worker lacks rl-inspect. {install}") from error
    if len(versions) == 1:
        raise WorkerError("The Dask scheduler has no workers. Start some with: dask worker ADDRESS")
    if other := set(versions) - {__version__}:
        raise WorkerError(f"The Dask scheduler or a worker has rl-inspect {min(other)}. {install}")
