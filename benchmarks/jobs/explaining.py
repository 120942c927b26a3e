"""TreeSHAP and reasons. The accuracy is that of the classes that the contributions add up to, or that reasons name."""

from collections.abc import Callable
from typing import Any

import numpy as np

import rulewood as rw
from benchmarks.harness import Run, Side, SpeedRow, scoring, timed
from benchmarks.jobs import ensembles
from benchmarks.tables import Case


def _our_terms(model: Any, X: np.ndarray) -> np.ndarray:
    parts = model.contributions(X)
    return parts.base + parts.values.sum(axis=1)


def _lightgbm_terms(model: Any, X: np.ndarray) -> np.ndarray:
    return model.booster_.predict(X, pred_contrib=True).reshape(len(X), -1, X.shape[1] + 1).sum(axis=2)


def _xgboost_terms(model: Any, X: np.ndarray) -> np.ndarray:
    from xgboost import DMatrix

    return model.get_booster().predict(DMatrix(X), pred_contribs=True).reshape(len(X), -1, X.shape[1] + 1).sum(axis=2)


def _shapley(make: Callable[[], Any], totals_of: Callable[[Any, np.ndarray], np.ndarray], n_rows: int) -> Side:
    def prepare(case: Case) -> Callable[[], Run]:
        rows = case.coded
        model = make().fit(rows.X, rows.y)

        def run() -> Run:
            seconds, totals = timed(lambda: totals_of(model, rows.X_test[:n_rows]))
            classes = totals.argmax(axis=1) if totals.shape[1] > 1 else totals[:, 0] > 0
            return Run(seconds, float(np.mean(classes == rows.y_test[:n_rows])))

        return run

    return prepare


def _shapley_row(name: str, n_rows: int, tables: tuple[str, ...]) -> SpeedRow:
    peers = {
        "lightgbm": _shapley(ensembles.lightgbm, _lightgbm_terms, n_rows),
        "xgboost": _shapley(ensembles.xgboost, _xgboost_terms, n_rows),
    }
    return SpeedRow(name, tables, _shapley(ensembles.boosting, _our_terms, n_rows), peers)


def _reasons_row(name: str, make: Callable[[], Any]) -> SpeedRow:
    def prepare(case: Case) -> Callable[[], Run]:
        model = make().fit(case.X, case.y)

        def run() -> Run:
            seconds, frame = timed(lambda: model.explain(case.X_test))
            return Run(seconds, float(np.mean(frame["prediction"].to_numpy() == case.y_test)))

        return run

    return SpeedRow(f"reasons-{name}", ("flights:20000",), prepare, {"predict": scoring(make)})


SPEED = [
    _shapley_row("tree-shap", 2_000, ("dense:20000", "flights:20000")),
    _shapley_row("tree-shap-one-row", 1, ("dense:20000",)),
    _reasons_row("c45", rw.C45Classifier),
    _reasons_row("ripper", rw.RipperClassifier),
    _reasons_row("naive-bayes", rw.NaiveBayesClassifier),
    _reasons_row("gradient-boosting", rw.GradientBoostingClassifier),
    _reasons_row("forest", rw.RandomForestClassifier),
]
