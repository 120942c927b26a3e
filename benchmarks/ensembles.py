"""python -m benchmarks.ensembles {regression,memory}: the ensembles' regression error and memory."""

import argparse
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import datasets, ensemble
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import rulewood as rw
from benchmarks.jobs.ensembles import forest, sklearn_forest
from benchmarks.tables import SHARED, case, suite_set

REGRESSORS = {
    "forest": (rw.RandomForestRegressor, lambda: ensemble.RandomForestRegressor(n_jobs=-1, random_state=0)),
    "bagging": (rw.BaggingRegressor, lambda: ensemble.BaggingRegressor(n_estimators=50, random_state=0)),
    "adaboost": (
        rw.AdaBoostRegressor,
        lambda: make_pipeline(SimpleImputer(), ensemble.AdaBoostRegressor(random_state=0)),
    ),
    "gradient-boosting": (rw.GradientBoostingRegressor, lambda: ensemble.HistGradientBoostingRegressor(random_state=0)),
}


def regression_sets() -> Iterator[tuple[str, pl.DataFrame]]:
    """Each table, and the column to predict from the others."""
    X, y = datasets.load_diabetes(return_X_y=True)
    yield "diabetes progression", pl.DataFrame(X).with_columns(y=y)
    wine = rw.read_table(SHARED / "files" / "winequality-red.csv")
    yield "wine quality", wine.rename({wine.columns[-1]: "y"})
    penguins = rw.read_table(Path(__file__).parents[1] / "examples" / "penguins.csv")
    yield "penguin mass", penguins.rename({"body_mass_g": "y"}).drop_nulls("y")
    credit = suite_set("credit-g")[0]
    yield "credit amount", credit.rename({"credit_amount": "y"})
    yield "adult age", suite_set("adult")[0].head(3_000).rename({"age": "y"})


def regression() -> None:
    """Five-fold root mean squared error under default settings. scikit-learn gets text as indicator columns."""
    print("| set | learner | ours | scikit-learn | ratio |\n" + "|---" * 5 + "|")
    for name, table in regression_sets():
        X, y = table.drop("y"), table["y"].cast(pl.Float64).to_numpy()
        matrix = (
            X.to_dummies([column.name for column in X if not column.dtype.is_numeric()]).cast(pl.Float64).to_numpy()
        )
        for learner, (ours, theirs) in REGRESSORS.items():
            predictions = np.empty((2, len(y)))
            for train, test in KFold(5, shuffle=True, random_state=0).split(y):
                predictions[0, test] = ours().fit(X[train], y[train]).predict(X[test])
                predictions[1, test] = theirs().fit(matrix[train], y[train]).predict(matrix[test])
            mine, other = np.sqrt(((predictions - y) ** 2).mean(axis=1))
            print(f"| {name} | {learner} | {mine:.4g} | {other:.4g} | {mine / other:.3f} |", flush=True)


def memory() -> None:
    """The bytes in a fitted forest's arrays, which is the size of its pickle; and with what scoring caches."""
    print("| table | ours, MB | after scoring | scikit-learn, MB | ratio | after scoring |\n" + "|---" * 6 + "|")
    for name in ("dense", "flights", "letter", "wide", "small"):
        rows = case(name)
        model = forest().fit(rows.X, rows.y)
        model.predict(rows.X_test)
        ours, cached = len(pickle.dumps(model)), len(pickle.dumps(vars(model.model_.shape)))
        theirs = len(pickle.dumps(sklearn_forest().fit(rows.coded.X, rows.y)))
        sizes = " | ".join(f"{size / 1e6:.3g}" for size in (ours, cached, theirs))
        print(f"| {name} | {sizes} | {ours / theirs:.2f} | {cached / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", choices=["regression", "memory"])
    warnings.simplefilter("ignore")
    {"regression": regression, "memory": memory}[parser.parse_args().figures]()
