"""Every learner, and the ensembles that do not fold into one forest, on a table with gaps and unseen levels."""

import warnings
from functools import cache

import numpy as np
import polars as pl

import rulewood as rw
from tests.catalog import CLASSIFIERS, REGRESSORS
from tests.support import mixed_table

COSTS = {("c1", "c0"): 4}
_MORE = {
    "gaussian": lambda: rw.NaiveBayesClassifier(numeric="gaussian"),
    "kernel": lambda: rw.NaiveBayesClassifier(numeric="kernel"),
    "unsmoothed": lambda: rw.NaiveBayesClassifier(alpha=0),
    "unsmoothed-aode": lambda: rw.AODEClassifier(alpha=0),
    "bagged-c45": lambda: rw.BaggingClassifier(estimator=rw.C45Classifier()),
    "bagged-ripper": lambda: rw.BaggingClassifier(estimator=rw.RipperClassifier()),
    "bagged-bayes": lambda: rw.BaggingClassifier(estimator=rw.NaiveBayesClassifier(alpha=0)),
    "boosted-c45": lambda: rw.AdaBoostClassifier(estimator=rw.C45Classifier()),
    "boosted-oner": lambda: rw.AdaBoostClassifier(estimator=rw.OneRClassifier()),
    "boosted-tan": lambda: rw.AdaBoostClassifier(estimator=rw.TANClassifier()),
}
NAMES = [*CLASSIFIERS, *REGRESSORS, *_MORE]


def made(name):
    model = _MORE[name]() if name in _MORE else getattr(rw, name)()
    return model.set_params(n_estimators=4) if "n_estimators" in model.get_params() else model


@cache
def fitted(name, seed=0):
    """Odd seeds have two classes and costs."""
    X, y = mixed_table(seed, n_classes=3 - seed % 2)
    if name.endswith("Regressor"):
        return made(name).fit(X, np.unique(y, return_inverse=True)[1] * 10 + X["size"].fill_null(0).to_numpy())
    return made(name).set_params(costs=COSTS if seed % 2 else None).fit(X, y)


def new_rows(seed, n_rows=120):
    X, _ = mixed_table(seed + 100, n_rows, gaps=0.2)
    return X.with_columns(pl.col("colour").replace("pink", "teal"))


def quietly(work, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", rw.RulewoodWarning)
        return work(*arguments, **options)


def outputs_of(model, X):
    return quietly(getattr(model, "predict_proba", model.predict), X)
