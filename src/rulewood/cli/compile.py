"""``rulewood compile``, and the help that other commands get on their first run.

Numba compiles one function at a time in a process, so the work is shared among processes, which meet in the cache.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Annotated

from typer import Argument

from rulewood.cli import terminal
from rulewood.estimators.catalog import LEARNERS, learner_class
from rulewood.runtime import progress
from rulewood.runtime.errors import RulewoodError
from rulewood.runtime.threads import checkpoint, parallel_map, thread_count

_RUN_A_JOB = "import gc, pickle, sys; gc.set_threshold(1_000_000); pickle.loads(sys.stdin.buffer.read())()"
_MOST_HELPERS = 3


def compile_ahead(
    learners: Annotated[
        list[str] | None, Argument(metavar="[LEARNER]...", help="Which learners. The default is all of them.")
    ] = None,
) -> None:
    """Compile the learners now, so that no later run waits; for example, while building a container image."""
    from rulewood.assess.rehearsal import rehearse

    families: dict[str, list[str]] = {}  # A family's learners share most of their kernels.
    for name in reversed(learners or list(LEARNERS)):  # The ensembles take longest, so they start first.
        learner_class(name)
        families.setdefault(LEARNERS[name].family, []).append(name)

    def compile_family(names: list[str]) -> None:
        with _running(partial(rehearse, names), errors=None) as process:
            while process.poll() is None:
                checkpoint()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
        if process.returncode:
            raise RulewoodError(f"Compiling {', '.join(names)} failed with status {process.returncode}.")
        advance(1)

    with progress.task("Compiling", len(families)) as advance:
        parallel_map(compile_family, families.values(), None)
    terminal.say(f"Compiled {', '.join(learners or LEARNERS)}.")


@contextmanager
def compiling_beside(learners: Sequence[str], n_rows: int, n_classes: int) -> Iterator[None]:
    """If the enclosed comparison has to compile, other cores work through its learners from the far end."""
    from rulewood.assess.rehearsal import rehearse_comparison

    n_helpers = min(thread_count(None), _MOST_HELPERS + 1, len(learners)) - 1
    ends = [len(learners) * (part + 2) // (n_helpers + 1) for part in range(n_helpers)]
    jobs = [partial(rehearse_comparison, learners[:end][::-1], n_rows, n_classes) for end in ends]
    with ExitStack() as helpers, progress.listening(_Starter(progress.current(), jobs, helpers)):
        yield


class _Starter(progress.Listener):
    def __init__(self, outer: progress.Listener, jobs: Sequence[Callable[[], None]], helpers: ExitStack) -> None:
        self._outer, self._waiting, self._helpers = outer, iter(jobs), helpers

    def compiling(self) -> None:
        self._outer.compiling()
        for job in self._waiting:
            with suppress(OSError):  # The command can do without.
                self._helpers.enter_context(_running(job, errors=subprocess.DEVNULL))

    def task(self, label: str, total: float) -> AbstractContextManager[progress.Advance]:
        return self._outer.task(label, total)


@contextmanager
def _running(job: Callable[[], None], errors: int | None) -> Iterator["subprocess.Popen[bytes]"]:
    """A process that is ended with the block. It has a session of its own, so Ctrl-C reaches only this one."""
    command = [sys.executable, "-P", "-c", _RUN_A_JOB]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": errors}
    with subprocess.Popen(command, start_new_session=True, **streams) as process:  # type: ignore[call-overload]
        try:
            with process.stdin:
                pickle.dump(job, process.stdin)
            yield process
        finally:
            process.kill()
