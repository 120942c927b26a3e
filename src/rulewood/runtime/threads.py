"""Plain threads for kernels. They start and end with each call, so they are safe after a fork."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import count, pairwise
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# The failures of each parallel call that encloses the running code.
_enclosing: ContextVar[tuple[list[BaseException], ...]] = ContextVar("rulewood_enclosing", default=())
_abandoned: ContextVar[Sequence[BaseException]] = ContextVar("rulewood_abandoned", default=())
_GRACE = 0.3  # Seconds.


class _Cancelled(BaseException):
    """Unwinds a thread whose sibling failed or was interrupted."""


@cache
def _container_quota() -> int:
    try:
        allowed, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return -(-int(allowed) // int(period))
    except (OSError, ValueError):  # No control group, or "max".
        return sys.maxsize


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    shared_out = os.environ.get("OMP_NUM_THREADS", "")  # How joblib and Dask tell a worker process its share.
    return max(1, min(cores, _container_quota(), int(shared_out) if shared_out.isdecimal() else cores))


def _on_a_busy_pool() -> bool:
    """Whether this thread is one of several that already share the cores: ours, joblib's or Dask's."""
    if _enclosing.get():
        return True
    if threading.current_thread() is threading.main_thread():
        return False
    joblib = sys.modules.get("joblib.parallel")
    in_joblib = joblib is not None and bool(joblib.get_active_backend()[0].nesting_level)
    return in_joblib or "Dask-Default-Threads" in threading.current_thread().name


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``: None is every free core, -1 every core, -2 all but one."""
    if n_jobs is None:
        return 1 if _on_a_busy_pool() else _usable_cores()
    if _enclosing.get():
        return 1
    return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)


def checkpoint() -> None:
    """Give up if Ctrl-C or an error has ended the enclosing parallel call. Call it between slices of long work."""
    if _abandoned.get() or any(_enclosing.get()):
        raise _Cancelled


def interruptibly(function: Callable[[], R]) -> R:
    """For work in which one kernel may run for seconds. Only the main thread hears Ctrl-C, so it just waits.

    Interrupted work goes on unseen until its next checkpoint, so it must change nothing that outlives it.
    """
    if threading.current_thread() is not threading.main_thread() or _enclosing.get():
        return function()
    results: list[R] = []
    failures: list[BaseException] = []

    def work() -> None:
        _abandoned.set(failures)
        try:
            results.append(function())
        except BaseException as error:
            failures.append(error)

    worker = threading.Thread(target=copy_context().run, args=(work,), daemon=True)
    try:
        worker.start()
        while worker.is_alive():
            worker.join(0.1)  # The signal may have gone to another thread, which would not end this wait.
    except BaseException as error:
        failures.append(error)
    if failures:
        raise failures[0]
    return results[0]


def parallel_map(function: Callable[[T], R], items: Iterable[T], n_jobs: int | None) -> list[R]:
    """Apply ``function`` to each item, on the calling thread and its helpers, and return the results in order."""
    jobs = list(items)
    n_threads = min(len(jobs), thread_count(n_jobs)) if len(jobs) > 1 else 1
    results: dict[int, R] = {}
    failures: list[BaseException] = []
    tickets = count()

    def take_jobs() -> None:
        while (ticket := next(tickets)) < len(jobs):
            checkpoint()
            results[ticket] = function(jobs[ticket])

    def work() -> None:
        _enclosing.set((*_enclosing.get(), failures))
        try:
            take_jobs()
        except BaseException as error:
            failures.append(error)

    if n_threads == 1:
        take_jobs()
    else:
        helpers = [threading.Thread(target=copy_context().run, args=(work,), daemon=True) for _ in range(n_threads - 1)]
        try:
            for helper in helpers:
                helper.start()
            copy_context().run(work)
            for helper in helpers:  # Ctrl-C does not wait for one that is compiling.
                helper.join(_GRACE / len(helpers) if KeyboardInterrupt in map(type, failures) else None)
        except BaseException as error:  # Ctrl-C while waiting: the helpers stop at their next checkpoint.
            failures.append(error)
        if failures:
            raise failures[0]
    return [results[ticket] for ticket in range(len(jobs))]


def parallel_ranges(function: Callable[[int, int], object], size: int, grain: int, n_jobs: int | None) -> None:
    """Call ``function(start, stop)`` over ``range(size)`` in pieces of about ``grain``, or 1 ms of work."""
    pieces = size // max(1, grain)
    if pieces < 2:
        function(0, size)
    else:
        bounds = [size * piece // pieces for piece in range(pieces + 1)]
        parallel_map(lambda piece: function(*piece), pairwise(bounds), n_jobs)
