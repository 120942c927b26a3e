"""The kinds of row that job modules list, and how one run is timed."""

import pkgutil
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from benchmarks import jobs
from benchmarks.tables import Case


class AccuracyRow(NamedTuple):
    name: str
    make: Callable[[], Any]
    peer: str
    """A peer's name in the reference results."""


class Run(NamedTuple):
    seconds: float
    accuracy: float


Side = Callable[[Case], Callable[[], Run]]
"""Prepares one side for a table, untimed, and returns the function that does one timed run."""


class SpeedRow(NamedTuple):
    name: str
    tables: tuple[str, ...]
    ours: Side
    peers: dict[str, Side]


def gather(kind: str) -> Iterator[Any]:
    for module in pkgutil.iter_modules(jobs.__path__):
        yield from getattr(import_module(f"{jobs.__name__}.{module.name}"), kind, ())


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def fitting(make: Callable[[], Any], *, coded: bool = False) -> Side:
    """Times ``fit`` of a scikit-learn style estimator, on the user's table or on its integer codes."""

    def prepare(case: Case) -> Callable[[], Run]:
        rows = case.coded if coded else case

        def run() -> Run:
            model = make()
            seconds, _ = timed(lambda: model.fit(rows.X, rows.y))
            return Run(seconds, float(np.mean(model.predict(rows.X_test) == rows.y_test)))

        return run

    return prepare


def scoring(make: Callable[[], Any], *, coded: bool = False) -> Side:
    """Times ``predict`` on the test rows."""

    def prepare(case: Case) -> Callable[[], Run]:
        rows = case.coded if coded else case
        model = make().fit(rows.X, rows.y)

        def run() -> Run:
            seconds, predicted = timed(lambda: model.predict(rows.X_test))
            return Run(seconds, float(np.mean(predicted == rows.y_test)))

        return run

    return prepare
