"""python -m benchmarks.wide [LEARNER...]: every learner's operations on awkward shapes of table, beside a peer's fit.

One run each after a warm-up, in a process of its own that is ended after ``--patience`` seconds of work.
"""

import argparse
import resource
import tempfile
import time
import warnings
from importlib import import_module
from multiprocessing import get_context

import numpy as np
import polars as pl

import rulewood as rw
from rulewood.estimators.catalog import LEARNERS, learner_class

# Rows, columns and classes.
TABLES = {
    "plain": (20_000, 20, 2),
    "100-rows": (100, 20, 2),
    "2000-columns": (1_000, 2_000, 2),
    "100-classes": (20_000, 20, 100),
    "10000-levels": (20_000, 20, 2),
    "half-missing": (20_000, 20, 2),
    "weighted": (20_000, 20, 2),
    "sorted": (20_000, 20, 2),
    "200000-rows": (200_000, 20, 2),
    "2000000-rows": (2_000_000, 20, 2),
}
PEERS = {
    "cart": ("sklearn.tree", "DecisionTreeClassifier", {}),
    "forest": ("sklearn.ensemble", "RandomForestClassifier", {"n_jobs": -1}),
    "gradient-boosting": ("lightgbm", "LGBMClassifier", {"verbose": -1}),
}


def table(name: str, n_rows: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    full, n_columns, n_classes = TABLES[name]
    rng, n_rows = np.random.default_rng(1), n_rows or full
    X = rng.normal(size=(n_rows, n_columns)).round(3)
    score = X[:, 0] + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) + (X[:, 4] > 1) + rng.normal(size=n_rows) / 2
    y = np.searchsorted(np.quantile(score, np.arange(1, n_classes) / n_classes), score)
    if name == "10000-levels":
        X[:, -1] = rng.integers(10_000, size=n_rows)
    if name == "half-missing":
        X[rng.random(X.shape) < 0.5] = np.nan
    order = np.lexsort((X[:, 0], y)) if name == "sorted" else slice(None)
    return X[order], y[order], rng.exponential(size=n_rows) if name == "weighted" else None


def operations(learner: str, name: str, n_rows: int | None, folder: str):
    X, y, weights = table(name, n_rows)
    frame = pl.DataFrame(X, orient="row")
    if name == "10000-levels":
        frame = frame.with_columns(pl.nth(-1).cast(pl.Int64).cast(pl.String))
    model, path = learner_class(learner)(), f"{folder}/model.rwm"
    yield "fit", lambda: model.fit(frame, y, weights)
    yield "predict", lambda: model.predict(frame)
    yield "explain 100", lambda: model.explain(frame[:100])
    yield "describe", model.describe
    yield "save", lambda: model.save(path)
    yield "load", lambda: rw.load(path)
    yield "python", model.to_python
    if learner in PEERS:
        module, kind, settings = PEERS[learner]
        peer = getattr(import_module(module), kind)(**settings)
        yield "peer's fit", lambda: peer.fit(X, y, sample_weight=weights)


def measure(learner: str, name: str, patience: int, clock) -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for _, work in operations(learner, "plain", 1_000, folder):
            work()
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + patience,) * 2)
        for operation, work in operations(learner, name, None, folder):
            began = clock()
            try:
                work()
                print(f" {operation} {clock() - began:.2g};", end="", flush=True)
            except rw.RulewoodError:
                print(f" {operation} refused;", end="", flush=True)
    print(f" peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB", end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", default=list(LEARNERS))
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=list(TABLES))
    parser.add_argument("--patience", type=int, default=600, help="seconds of processor time for each line")
    parser.add_argument("--cpu", action="store_true", help="report processor time, not time on the clock")
    options = parser.parse_args()
    context = get_context("forkserver")
    context.set_forkserver_preload(["sklearn.base", "polars", "rulewood.estimators.base"])
    for name in options.tables:
        for learner in options.learners:
            print(f"{name}, {learner}:", end="", flush=True)
            clock = time.process_time if options.cpu else time.perf_counter
            process = context.Process(target=measure, args=(learner, name, options.patience, clock))
            process.start()
            process.join()
            print(" ended early" if process.exitcode else "", flush=True)


if __name__ == "__main__":
    main()
