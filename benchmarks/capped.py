"""A child process with a cap on its memory, and on the processor time of each call."""

import os
import signal
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from unittest import mock

from rulewood.runtime import progress

_SECONDS_TO_COMPILE = 120


class Ended(AssertionError):
    """The child crashed, or was ended for its time."""


class _SparingTheCompiler(progress.Listener):
    has_compiled = False

    def compiling(self):
        self.has_compiled = True
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_TO_COMPILE)


def _cap(n_bytes):
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (n_bytes, n_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")


def _timed(seconds, function, arguments):
    """The signal ends the process even inside a kernel or a library."""
    began = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with progress.listening(listener := _SparingTheCompiler()):
            return function(*arguments), 0.0 if listener.has_compiled else time.process_time() - began
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


class Capped:
    """One child serves call after call, since its imports take longer than most of them. A dead one is replaced."""

    def __init__(self, gigabytes, **environment):
        threads = dict.fromkeys(
            ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "2"
        )  # Each has a stack.
        self._n_bytes, self._environment, self._pool = int(gigabytes * 2**30), threads | environment, None
        self.seconds = 0.0  # Of the last call, or 0 if it compiled.

    def __call__(self, seconds, function, *arguments):
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, get_context("spawn"), _cap, (self._n_bytes,))
            with mock.patch.dict(os.environ, self._environment):
                self._pool.submit(int).result()
        try:
            result, self.seconds = self._pool.submit(_timed, seconds, function, arguments).result()
        except BrokenProcessPool:
            self.close()
            self.seconds = seconds
            raise Ended(f"the process crashed, or took over {seconds} s") from None
        return result

    def close(self):
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None
