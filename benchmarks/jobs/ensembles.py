"""Forests, bagging, AdaBoost and gradient boosting."""

from collections.abc import Callable
from typing import Any

import rulewood as rw
from benchmarks.harness import AccuracyRow, Side, SpeedRow, fitting, scoring

TABLES = ("dense", "flights", "letter", "wide", "small")
N_TREES, N_STUMPS, N_ROUNDS, N_LEAVES, LEAF_ROWS = 20, 50, 100, 31, 20


def forest(n_jobs: int | None = None) -> Any:
    return rw.RandomForestClassifier(n_estimators=N_TREES, n_jobs=n_jobs)


def sklearn_forest() -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(N_TREES, n_jobs=-1, random_state=0)


def onedal_forest() -> Any:
    from sklearnex.ensemble import RandomForestClassifier

    return RandomForestClassifier(N_TREES, n_jobs=-1, random_state=0)


def stumps(n_jobs: int | None = None) -> Any:
    return rw.AdaBoostClassifier(estimator=rw.CARTClassifier(max_depth=1), n_estimators=N_STUMPS, n_jobs=n_jobs)


def sklearn_stumps() -> Any:
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline

    return make_pipeline(SimpleImputer(), AdaBoostClassifier(n_estimators=N_STUMPS))  # It takes no missing values.


def boosting(n_jobs: int | None = None) -> Any:
    return rw.GradientBoostingClassifier(
        n_estimators=N_ROUNDS,
        max_leaves=N_LEAVES,
        min_samples_leaf=LEAF_ROWS,
        l2_regularization=0.0,
        max_features=None,
        subsample=1.0,
        n_jobs=n_jobs,
    )


def lightgbm() -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(
        n_estimators=N_ROUNDS, num_leaves=N_LEAVES, min_child_samples=LEAF_ROWS, n_jobs=-1, verbose=-1
    )


def xgboost() -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(
        n_estimators=N_ROUNDS,
        learning_rate=0.1,
        max_leaves=N_LEAVES,
        max_depth=0,
        grow_policy="lossguide",
        reg_lambda=0,
    )


def sklearn_boosting() -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(
        max_iter=N_ROUNDS, max_leaf_nodes=N_LEAVES, min_samples_leaf=LEAF_ROWS, early_stopping=False
    )


def peers(side: Callable[..., Side], **makers: Callable[[], Any]) -> dict[str, Side]:
    return {name: side(make, coded=True) for name, make in makers.items()}


def one_thread(make: Callable[[int], Any]) -> dict[str, Side]:
    return {"one-thread": fitting(lambda: make(1))}


SPEED = [
    SpeedRow(
        "forest",
        TABLES,
        fitting(forest),
        one_thread(forest) | peers(fitting, onedal=onedal_forest, sklearn=sklearn_forest),
    ),
    SpeedRow("forest-scoring", TABLES, scoring(forest), peers(scoring, onedal=onedal_forest, sklearn=sklearn_forest)),
    SpeedRow("adaboost", TABLES, fitting(stumps), one_thread(stumps) | peers(fitting, sklearn=sklearn_stumps)),
    SpeedRow(
        "boosting",
        TABLES,
        fitting(boosting),
        one_thread(boosting) | peers(fitting, lightgbm=lightgbm, xgboost=xgboost, sklearn=sklearn_boosting),
    ),
    SpeedRow("boosting-scoring", TABLES, scoring(boosting), peers(scoring, xgboost=xgboost)),
]

ACCURACY = [
    AccuracyRow("forest", lambda: rw.RandomForestClassifier(), "sklearn-random-forest"),
    AccuracyRow("gradient-boosting", lambda: rw.GradientBoostingClassifier(), "sklearn-hgb"),
    AccuracyRow("adaboost", lambda: rw.AdaBoostClassifier(), "sklearn-adaboost"),
    AccuracyRow("bagging", lambda: rw.BaggingClassifier(), "weka-bagging-j48"),
    AccuracyRow("bagged-c45", lambda: rw.BaggingClassifier(estimator=rw.C45Classifier()), "weka-bagging-j48"),
    AccuracyRow(
        "boosted-c45",
        lambda: rw.AdaBoostClassifier(estimator=rw.C45Classifier(), n_estimators=50, algorithm="m1"),
        "weka-adaboost-j48",
    ),
]
