"""Cases 7 to 9: missing values."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from numpy.testing import assert_allclose

from tests.catalog import ESTIMATORS, each, quick
from tests.pitfalls.common import column, fitted, labels_of, outputs
from tests.support import mixed_table


@each(ESTIMATORS)
def test_7_an_empty_column_changes_nothing(name):
    X, y = mixed_table(7, n_rows=120)
    y = np.unique(y, return_inverse=True)[1]
    plain, padded = quick(name).fit(X, y), quick(name).fit(X.select(pl.lit(None).alias("empty"), pl.all()), y)
    for filling in (None, 3.5, "text"):
        assert_allclose(outputs(padded, X.with_columns(empty=pl.lit(filling))), outputs(plain, X))


@each(ESTIMATORS)
def test_8_the_first_null_may_come_at_prediction(name):
    rng = np.random.default_rng(0)
    X, y = column(*rng.normal(0, 0.1, 40), *rng.normal(10, 0.1, 80)), ["a"] * 40 + ["b"] * 80
    model = fitted(name, X, y)
    assert labels_of(model, column(None)) == ["b"]
    if name in ("C45Classifier", "NaiveBayesClassifier"):
        assert_allclose(outputs(model, column(None)), [[1 / 3, 2 / 3]])


@each(ESTIMATORS)
def test_9_every_spelling_of_null_gives_one_model(name):
    cells, y = [None] + [1] * 59 + [2] * 60, ["a"] * 60 + ["b"] * 60
    frozen = np.array(cells, dtype=float)[:, None]
    frozen.flags.writeable = False
    tables = [frozen, frozen.astype(np.float32), pd.DataFrame({"x0": pd.array(cells, dtype="Int64")})]
    tables += [pl.DataFrame({"x0": cells}), pa.table({"x0": cells}), np.array(cells, dtype=object)[:, None]]
    before = pickle.dumps(tables[1])
    assert len({fitted(name, table, y).describe() for table in tables}) == 1
    assert pickle.dumps(tables[1]) == before
