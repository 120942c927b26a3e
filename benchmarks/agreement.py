"""python -m benchmarks.agreement: run every learner's exports on the suite's sets, and count the disagreements.

PostgreSQL and MariaDB take part if their addresses are set, as .ci/databases.sh does.
"""

import argparse
import os
import signal
import sys
import time
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache
from multiprocessing import active_children, get_context

import numpy as np

from benchmarks.exports import ENGINES, SERVERS, TIME_LIMIT, agreement, hard_rows
from benchmarks.tables import suite_names, suite_set
from rulewood.estimators.catalog import LEARNERS, learner_class
from rulewood.export.verification import Agreement
from rulewood.models.committee import Committee
from rulewood.models.network import Network
from rulewood.runtime.errors import ExportError


def fitted(learner: str, X, y, members: int | None):
    estimator = learner_class(learner)(n_jobs=1)
    if members and "n_estimators" in estimator.get_params():
        estimator.set_params(n_estimators=members)
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(X, y).model_


def is_supported(model, target: str) -> bool:
    shapes = model.shape.members if isinstance(model.shape, Committee) else [model.shape]
    return target != "pmml" or all(shape.is_naive for shape in shapes if isinstance(shape, Network))


def _attempt(model, target: str, rows, limit: int) -> Agreement | str:
    """The signal ends this process after so many CPU-seconds, even inside an engine. A server keeps its own time."""
    os.environ[TIME_LIMIT] = str(limit)
    signal.setitimer(signal.ITIMER_PROF, limit)
    try:
        return agreement(model, target, rows)
    except ExportError as error:
        return f"refused: {error}"
    except Exception as error:  # Each engine has errors of its own.
        return f"failed: {type(error).__name__} {str(error)[:300]}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@cache
def _worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def within_limit(model, target: str, rows, limit: int) -> Agreement | str:
    """The agreement, or why there is none."""
    try:
        return _worker().submit(_attempt, model, target, rows, limit).result()
    except BrokenProcessPool:
        _worker.cache_clear()
        return f"failed: crashed, or over {limit} s"


def _end_workers(number: int, _frame: object) -> None:
    """A worker would otherwise outlive this process, and so would its Java."""
    import psutil

    for worker in active_children():
        with suppress(psutil.NoSuchProcess):
            for java in psutil.Process(worker.pid).children(recursive=True):
                java.kill()
        worker.kill()
    sys.exit(128 + number)


def _options() -> argparse.Namespace:
    at_hand = [name for name in ENGINES if name not in SERVERS or SERVERS[name] in os.environ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=suite_names())
    parser.add_argument("--learners", nargs="+", default=list(LEARNERS))
    parser.add_argument("--engines", nargs="+", default=at_hand)
    parser.add_argument("--train", type=int, default=300, help="the most rows to train on; 0 for all")
    parser.add_argument("--score", type=int, default=100, help="the most rows to score, before the hard ones")
    parser.add_argument("--members", type=int, default=5, help="of an ensemble; 0 for its default")
    parser.add_argument("--thresholds", type=int, default=40, help="the most of one model; 0 for all")
    parser.add_argument("--aode-columns", type=int, default=8, help="it has a table for each pair; 0 for all")
    parser.add_argument("--limit", type=int, default=60, help="seconds for one model in one engine")
    parser.add_argument("--verbose", action="store_true", help="print each model's seconds in each engine")
    return parser.parse_args()


def main() -> None:
    options, results = _options(), defaultdict(list)
    signal.signal(signal.SIGTERM, _end_workers)
    for name in options.sets:
        X, y, _ = suite_set(name)
        order = np.random.default_rng(0).permutation(len(y))
        train, score = order[: options.train or None], order[-options.score :]
        for learner in options.learners:
            table = X[:, : options.aode_columns or None] if learner == "aode" else X
            model, seconds = fitted(learner, table[train], y[train], options.members), []
            rows = hard_rows(model, table[score], options.thresholds or None)
            for target in filter(lambda target: is_supported(model, target), options.engines):
                began = time.perf_counter()
                results[target].append(found := within_limit(model, target, rows, options.limit))
                seconds.append(f"{target} {time.perf_counter() - began:.1f}")
                if isinstance(found, str) or found.n_mismatches:
                    print(name, learner, target, found, file=sys.stderr, flush=True)
            if options.verbose:
                print(name, learner, *model.shape.size(), len(rows), "rows:", *seconds, file=sys.stderr, flush=True)
    sys.exit(_report(results) > 0)


def _report(results: dict[str, list[Agreement | str]]) -> int:
    """Print the table, and return the number of faults."""
    print("| engine | models | refused | failed | rows scored | mismatches | largest difference |\n" + "|---" * 7 + "|")
    n_faults = 0
    for target, attempts in results.items():
        found = [one for one in attempts if not isinstance(one, str)]
        n_failed = sum(isinstance(one, str) and one.startswith("failed") for one in attempts)
        n_rows, n_wrong = sum(one.n_rows for one in found), sum(one.n_mismatches for one in found)
        largest = max((one.largest_difference for one in found), default=0)
        counts = f"{len(found)} | {len(attempts) - len(found) - n_failed} | {n_failed} | {n_rows:,} | {n_wrong}"
        print(f"| {ENGINES[target].name} | {counts} | {largest:.1g} |")
        n_faults += n_failed + n_wrong
    return n_faults


if __name__ == "__main__":
    main()
