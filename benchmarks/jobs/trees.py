"""ID3, C4.5 and CART."""

from collections.abc import Callable

import numpy as np

import rulewood as rw
from benchmarks import peers
from benchmarks.harness import AccuracyRow, Run, SpeedRow, fitting, scoring, timed
from benchmarks.tables import Case


def _sklearn_tree():
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(random_state=0)


def _ydf_tree(case: Case) -> Callable[[], Run]:
    import ydf

    ydf.verbose(0)
    train, test = ({f"x{i}": cells.copy() for i, cells in enumerate(X.T)} for X in (case.coded.X, case.coded.X_test))

    def run() -> Run:
        learner = ydf.CartLearner(label="y", max_depth=-1, min_examples=1, validation_ratio=0.0, num_threads=2)
        seconds, model = timed(lambda: learner.train(train | {"y": case.y}))
        return Run(seconds, float(np.mean(model.predict_class(test).astype(int) == case.y_test)))

    return run


def _full_cart():
    return rw.CARTClassifier(prune=False)


ACCURACY = [
    AccuracyRow("id3", rw.ID3Classifier, "sklearn-tree"),
    AccuracyRow("c45", rw.C45Classifier, "weka-j48"),
    AccuracyRow("cart", rw.CARTClassifier, "rpart"),
]

_BIG = ("dense", "flights")
SPEED = [
    SpeedRow(
        "cart-full", _BIG, fitting(_full_cart), {"scikit-learn": fitting(_sklearn_tree, coded=True), "ydf": _ydf_tree}
    ),
    SpeedRow(
        "cart-threads", _BIG, fitting(_full_cart), {"one-thread": fitting(lambda: _full_cart().set_params(n_jobs=1))}
    ),
    SpeedRow(
        "cart-predict", _BIG, scoring(_full_cart, coded=True), {"scikit-learn": scoring(_sklearn_tree, coded=True)}
    ),
    SpeedRow("c45", _BIG, fitting(rw.C45Classifier), {"c5.0": peers.c50()}),
]
