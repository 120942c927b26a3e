"""python -m benchmarks.deployment [writing] [duckdb] [one-row]: the speed of exporting, of the SQL, and of one row."""

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import rulewood as rw
from benchmarks.harness import timed
from benchmarks.tables import case

_TABLES = ("dense:20000", "flights:20000")


def _median(work: Callable[[], Any]) -> float:
    work()
    return statistics.median(timed(work)[0] for _ in range(3))


def _frame(X: Any) -> pl.DataFrame:
    return X if isinstance(X, pl.DataFrame) else pl.DataFrame(X, [f"x{at}" for at in range(X.shape[1])], orient="row")


def _with_100_leaves(tree: Any, X: Any, y: Any) -> Any:
    """Lower the least rows in a leaf until there are at least that many."""
    for least in np.geomspace(200, 2, 25).astype(int).tolist():
        if tree.set_params(min_samples_leaf=least).fit(X, y).n_leaves_ >= 100:
            break
    return tree


def writing_speed() -> None:
    import m2cgen
    import onnxmltools
    from lightgbm import LGBMClassifier
    from onnxmltools.convert.common.data_types import FloatTensorType

    rows = case("dense:20000")
    inputs = [("X", FloatTensorType([None, rows.X.shape[1]]))]
    as_forest = {"boosting_type": "rf", "subsample": 0.63, "subsample_freq": 1, "min_child_samples": 1}
    pairs = {
        "forest": (rw.RandomForestClassifier(n_estimators=20), {"n_estimators": 20, "num_leaves": 2500, **as_forest}),
        "boosting": (rw.GradientBoostingClassifier(n_estimators=100, max_leaves=31), {"n_estimators": 100}),
    }
    print("| model | leaves | peer's | SQL, s | PMML | Python | m2cgen | ONNX | onnxmltools |\n" + "|---" * 9 + "|")
    for kind, (ours, settings) in pairs.items():
        ours.fit(rows.X, rows.y)
        peer = LGBMClassifier(verbose=-1, **settings).fit(rows.X, rows.y)
        to_python = partial(m2cgen.export_to_python, peer)
        to_onnx = partial(onnxmltools.convert_lightgbm, peer, initial_types=inputs)
        times = map(_median, (ours.to_sql, ours.to_pmml, ours.to_python, to_python, ours.to_onnx, to_onnx))
        n_leaves = sum(tree["num_leaves"] for tree in peer.booster_.dump_model()["tree_info"])
        print("", kind, ours.model_.shape.n_leaves, n_leaves, *(f"{time:.3g}" for time in times), "", sep=" | ")


def duckdb_speed() -> None:
    import duckdb

    print("| table | tree | leaves | seconds for 1,000,000 rows |\n" + "|---" * 4 + "|")
    for name in _TABLES:
        rows, connection = case(name), duckdb.connect()
        connection.register("drawn", _frame(rows.X_test)[np.random.default_rng(0).integers(48_000, size=1_000_000)])
        connection.execute("CREATE TABLE data AS FROM drawn")
        for learner in (rw.CARTClassifier, rw.C45Classifier):
            tree = _with_100_leaves(learner(prune=False), rows.X, rows.y)
            query = f"CREATE OR REPLACE TABLE scored AS {tree.to_sql()}"
            seconds = _median(lambda connection=connection, query=query: connection.execute(query))
            print(f"| {name} | {type(tree).__name__} | {tree.n_leaves_} | {seconds:.2f} |", flush=True)


def _microseconds(score: Callable[[Any], Any], rows: Sequence[Any]) -> str:
    return f"{_median(lambda: list(map(score, rows))) / len(rows) * 1e6:.1f}"


def one_row_speed() -> None:
    from sklearn.tree import DecisionTreeClassifier
    from xgboost import XGBClassifier

    print("| table | model | predict_one, µs | exported Python, µs | peer | peer, µs |\n" + "|---" * 6 + "|")
    pairs = {
        "tree": (
            rw.CARTClassifier(prune=False, min_samples_leaf=130),
            DecisionTreeClassifier(max_leaf_nodes=100),
        ),
        "100 boosted trees": (
            rw.GradientBoostingClassifier(n_estimators=100, max_leaves=31),
            XGBClassifier(n_estimators=100, max_leaves=31, max_depth=0, grow_policy="lossguide", n_jobs=1),
        ),
    }
    for name in _TABLES:
        rows = case(name)
        dicts, arrays = _frame(rows.X_test[:2000]).to_dicts(), list(rows.coded.X_test[:300, None])
        for kind, (ours, peer) in pairs.items():
            exec(ours.fit(rows.X, rows.y).to_python(), module := {})
            peer.fit(rows.coded.X, rows.y)
            times = _microseconds(ours.predict_one, dicts), _microseconds(module["predict"], dicts)
            title = f"{kind}, {ours.model_.shape.n_leaves:,} leaves"
            print("", name, title, *times, type(peer).__name__, _microseconds(peer.predict, arrays), "", sep=" | ")


if __name__ == "__main__":
    jobs = {"writing": writing_speed, "duckdb": duckdb_speed, "one-row": one_row_speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="all by default")
    for job in parser.parse_args().jobs or jobs:
        jobs[job]()
