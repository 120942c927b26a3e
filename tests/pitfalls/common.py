"""What the cases share. They are tiny inputs that trip other tools, each run over every estimator that it concerns."""

from functools import cache

import numpy as np
import polars as pl

import rulewood as rw
from tests.catalog import family, quick

TREES = [*family("trees"), "CARTRegressor"]
READABLE = [*TREES, *family("rules")]


def column(*values):
    return pl.DataFrame({"x": list(values)})


def as_target(model, y):
    """For a regressor the labels a, b and c are 0, 1 and 2."""
    return [None if label is None else float("abc".index(label)) for label in y] if model.is_regressor else y


def fitted(name, X, y, weights=None, **settings):
    model = quick(name, **settings)
    return model.fit(X, as_target(model, y), weights)


def labels_of(model, X):
    found = model.predict(X)
    return ["abc"[round(number)] for number in found] if model.is_regressor else list(found)


def is_perfect(model, X, y):
    return labels_of(model, X) == list(y)


def outputs(model, X):
    return model.predict(X) if model.is_regressor else model.predict_proba(X)


@cache
def deep_tree():
    """A tree 1,499 deep, with its table and labels."""
    values = np.repeat(np.arange(1500.0), 6)
    X, y = pl.DataFrame({"x": values}), np.where(values % 2, "b", "a")
    return rw.CARTClassifier(prune=False).fit(X, y), X, y
