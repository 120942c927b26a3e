"""``rulewood compile``."""

from typing import Annotated

from typer import Argument

from rulewood.cli import terminal
from rulewood.estimators.catalog import LEARNERS, learner_class


def compile_ahead(
    learners: Annotated[
        list[str] | None, Argument(metavar="[LEARNER]...", help="Which learners. The default is all of them.")
    ] = None,
) -> None:
    """Compile the learners now, so that no later run waits; for example, while building a container image."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from rulewood.assess.rehearsal import rehearse
    from rulewood.runtime import progress
    from rulewood.runtime.threads import thread_count

    families: dict[str, list[str]] = {}
    for name in reversed(learners or list(LEARNERS)):  # The ensembles take longest, so they start first.
        learner_class(name)
        families.setdefault(LEARNERS[name].family, []).append(name)
    # Numba compiles one function at a time in a process, and a family's learners share most of theirs.
    n_processes = min(len(families), thread_count(None))
    with (
        ProcessPoolExecutor(n_processes, get_context("spawn")) as pool,
        progress.task("Compiling", len(families)) as advance,
    ):
        for _ in pool.map(rehearse, families.values()):
            advance(1)
    terminal.say(f"Compiled {', '.join(learners or LEARNERS)}.")
