"""The steps of one cell of the table. Each yields its name, then its time."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import joblib
import polars as pl
from numba.core.event import install_timer

import rulewood as rw
from benchmarks.tables import Case
from benchmarks.wide.rows import Row
from benchmarks.wide.shapes import as_input, as_polars, table
from rulewood.cli.app import run
from rulewood.cli.settings import make_estimator

Step = tuple[str, Callable[[], float]]
EXPLAINED_ROWS = 100
_QUICK = 0.1


def _timed(work: Callable[[], Any]) -> Callable[[], float]:
    """Quick work counts its best of three. A run that loaded or compiled kernels does not count."""

    def seconds() -> float:
        times: list[float] = []
        while len(times) < 3 and sum(times) < _QUICK:
            compiling: list[float] = []
            with install_timer("numba:compiler_lock", compiling.append):
                began = time.perf_counter()
                work()
                took = time.perf_counter() - began
            if sum(compiling) < took / 20:
                times.append(took)
        return min(times)

    return seconds


def _settings(row: Row) -> list[str]:
    return [f"{key}={value}" for key, value in row.settings.items()]


def _in_python(row: Row, name: str, interface: str, folder: Path) -> Iterator[Step]:
    X, y, weights = table(name, regression=row.regression)
    model = make_estimator(row.learner, _settings(row), regression=row.regression)
    if interface == "numpy" and name == "10000-levels":
        model.set_params(categorical_features=[X.shape[1] - 1])
    X, path = as_input(interface, name, X), folder / "model.rwm"
    yield "fit", _timed(lambda: model.fit(X, y, weights))
    yield "predict", _timed(lambda: model.predict(X))
    yield "explain", _timed(lambda: model.explain(X[:EXPLAINED_ROWS]))
    yield "save", _timed(lambda: model.save(path))
    yield "load", _timed(lambda: rw.load(path))
    yield "export", _timed(model.to_python)


def _command(*arguments: Any) -> Callable[[], float]:
    def work() -> None:
        with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            if run([str(argument) for argument in arguments]):
                raise ValueError(arguments[0])

    return _timed(work)


def _on_the_command_line(row: Row, name: str, folder: Path) -> Iterator[Step]:
    """In this process, so without the second or so that Python takes to start and import."""
    X, y, weights = table(name, regression=row.regression)
    rows, few, model = folder / "rows.csv", folder / "few.csv", folder / "model.rwm"
    frame = as_polars(name, X).with_columns(y=y)
    options = ["--target", "y", "--learner", row.learner, "--no-cv", *(f"--set={pair}" for pair in _settings(row))]
    if weights is not None:
        frame, options = frame.with_columns(w=weights), [*options, "--weights", "w"]
    frame.write_csv(rows)
    frame[:EXPLAINED_ROWS].write_csv(few)
    yield "fit", _command("train", rows, *options, *["--regression"] * row.regression, "--output", model)
    yield "predict", _command("predict", model, rows, "--output", folder / "scores.csv")
    yield "explain", _command("predict", model, few, "--reasons", "--output", folder / "scores.csv")
    yield "export", _command("export", model, "--to", "python", "--output", folder / "scoring.py")


def _peer(row: Row, name: str, folder: Path) -> Iterator[Step]:
    X, y, weights = table(name, regression=row.regression)
    if row.library is not None:
        model, path = row.library(), folder / "model.joblib"
        yield "fit", _timed(lambda: model.fit(X, y, sample_weight=weights))
        yield "predict", _timed(lambda: model.predict(X))
        if hasattr(model, "booster_"):
            yield "explain", _timed(lambda: model.predict(X[:EXPLAINED_ROWS], pred_contrib=True))
        yield "save", _timed(lambda: joblib.dump(model, path))
        yield "load", _timed(lambda: joblib.load(path))
    elif row.program is not None:
        frame: pl.DataFrame = as_polars(name, X)
        once = row.program(Case(frame, y, frame[:10], y[:10]))
        yield "fit", lambda: once().seconds


def steps(row: Row, name: str, interface: str, folder: Path) -> Iterator[Step]:
    if interface == "peer":
        return _peer(row, name, folder)
    return _on_the_command_line(row, name, folder) if interface == "cli" else _in_python(row, name, interface, folder)
