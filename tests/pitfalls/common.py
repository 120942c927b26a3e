"""What the cases share. They are tiny inputs that trip other tools, each run over every estimator that it concerns."""

from functools import cache

import numpy as np
import polars as pl

import rulewood as rw
from tests.catalog import family

TREES, READABLE = family("trees"), family("trees", "rules")


def column(*values):
    return pl.DataFrame({"x": list(values)})


def is_perfect(model, X, y):
    return list(model.predict(X)) == list(y)


@cache
def deep_tree():
    """A tree 1,499 deep, with its table and labels."""
    values = np.repeat(np.arange(1500.0), 6)
    X, y = pl.DataFrame({"x": values}), np.where(values % 2, "b", "a")
    return rw.CARTClassifier(prune=False).fit(X, y), X, y
