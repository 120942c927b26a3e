"""What is timed: each learner with its defaults, and again with a peer's settings where those differ."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from benchmarks.harness import Side
from benchmarks.jobs import ensembles
from benchmarks.jobs.bayes import WEKA_TAN
from benchmarks.peers import c50, weka
from rulewood.estimators.catalog import LEARNERS


class Row(NamedTuple):
    learner: str
    settings: dict[str, Any] = {}  # noqa: RUF012
    regression: bool = False
    library: Callable[[], Any] | None = None
    """A peer with scikit-learn's interface. It gets a NumPy array, with levels as numbers."""
    program: Side | None = None
    """A peer that runs as another program. It gets no weights."""


def _library(path: str, **settings: Any) -> Callable[[], Any]:
    module, _, name = path.rpartition(".")
    return lambda: getattr(import_module(module), name)(**settings)


_PROGRAMS = {
    "tree": c50(),
    "c45": c50(),
    "rules": c50(rules=True),
    "c45-rules": c50(rules=True),
    "ripper": weka("weka.classifiers.rules.JRip"),
    "part": weka("weka.classifiers.rules.PART"),
    "oner": weka("weka.classifiers.rules.OneR"),
    "naive-bayes": weka("weka.classifiers.bayes.NaiveBayes", "-D"),
    "tan": weka(*WEKA_TAN),
}
_BOOSTING = {
    "n_estimators": ensembles.N_ROUNDS,
    "max_leaves": ensembles.N_LEAVES,
    "min_samples_leaf": ensembles.LEAF_ROWS,
    "l2_regularization": 0.0,
    "max_features": None,
    "subsample": 1.0,
}
_TREES = {"n_estimators": ensembles.N_TREES}
_sklearn_tree = partial(_library, "sklearn.tree.DecisionTreeClassifier")

ROWS = (
    {name: Row(name, program=_PROGRAMS.get(name)) for name in LEARNERS}
    | {f"{name}-regressor": Row(name, regression=True) for name, entry in LEARNERS.items() if entry.regressor}
    | {
        "id3": Row("id3", library=_sklearn_tree(criterion="entropy")),
        "cart-full": Row("cart", {"prune": False}, library=_sklearn_tree()),
        "cart-full-regressor": Row("cart", {"prune": False}, True, _library("sklearn.tree.DecisionTreeRegressor")),
        "gaussian": Row("naive-bayes", {"numeric": "gaussian"}, library=_library("sklearn.naive_bayes.GaussianNB")),
        "bagging-10": Row(
            "bagging", {"n_estimators": 10}, library=_library("sklearn.ensemble.BaggingClassifier", n_jobs=-1)
        ),
        "forest-20": Row("forest", _TREES, library=ensembles.onedal_forest),
        "forest-20-regressor": Row(
            "forest",
            _TREES | {"max_features": 0.33, "min_samples_leaf": 5},
            True,
            _library(
                "sklearnex.ensemble.RandomForestRegressor", **_TREES, max_features=0.33, min_samples_leaf=5, n_jobs=-1
            ),
        ),
        "stumps-50": Row(
            "adaboost",
            {"n_estimators": ensembles.N_STUMPS, "estimator": "cart", "estimator__max_depth": 1},
            library=_library("sklearn.ensemble.AdaBoostClassifier", n_estimators=ensembles.N_STUMPS),
        ),
        "boosting-100": Row("gradient-boosting", _BOOSTING, library=ensembles.lightgbm),
        "boosting-100-regressor": Row(
            "gradient-boosting", _BOOSTING, True, _library("lightgbm.LGBMRegressor", n_jobs=-1, verbose=-1)
        ),
    }
)
