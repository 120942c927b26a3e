"""Cases 15 to 19: labels and the shape of the table."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rulewood as rw
from tests.catalog import CLASSIFIERS, ESTIMATORS, REGRESSORS, each, quick
from tests.pitfalls.common import column, fitted, is_perfect, outputs
from tests.support import mixed_table, reloaded, split_pair


@each(CLASSIFIERS)
def test_15_one_class(name, tmp_path):
    X, _ = mixed_table(15, n_rows=30)
    model = reloaded(quick(name).fit(X, ["a"] * 30), tmp_path)
    assert is_perfect(model, X, "a" * 30)
    assert_array_equal(model.predict_proba(X), np.ones((30, 1)))
    assert model.describe()


@each(REGRESSORS)
def test_15_one_value(name, tmp_path):
    X, _ = mixed_table(15, n_rows=30)
    assert_allclose(reloaded(quick(name).fit(X, [2.5] * 30), tmp_path).predict(X), 2.5)


@each(CLASSIFIERS)
def test_16_labels_keep_their_type(name, tmp_path):
    X, y = split_pair(1, 2)
    for labels in (y == "b", np.where(y == "b", 20, 10)):
        predicted = reloaded(quick(name).fit(X, labels.tolist()), tmp_path).predict(X)
        assert predicted.dtype == labels.dtype
        assert_array_equal(predicted, labels)
    with pytest.raises(rw.DataError, match="mixes types"):
        quick(name).fit(X, [1] * 60 + ["1"] * 60)


@each(ESTIMATORS)
def test_17_a_null_label_is_refused(name):
    X, y = split_pair(1, 2)
    with pytest.raises(rw.DataError, match="1 of 120 rows"):
        fitted(name, X, [None, *y[1:]])


def test_17_the_command_line_drops_a_row_without_a_label(rulewood):
    X, y = split_pair(1, 2)
    X.with_columns(y=pl.Series([None, *y[1:]], dtype=pl.String)).write_csv("t.csv")
    ran = rulewood("train t.csv -t y --no-cv --json")
    assert ran.json()["classes"] == ["a", "b"]
    assert "Dropped 1 of 120 rows" in ran.err


@each(ESTIMATORS)
def test_18_columns_match_by_name(name):
    X, y = split_pair(1, 2)
    X = X.with_columns(z=pl.int_range(120) % 7)
    model = fitted(name, X, y)
    assert_array_equal(outputs(model, X.select("z", pl.lit(0).alias("extra"), "x")), outputs(model, X))
    with pytest.raises(rw.DataError, match="lacks 'x'"):
        model.predict(X.drop("x"))
    with pytest.raises(rw.DataError, match="no rows"):
        fitted(name, X[:0], y[:0])
    with pytest.raises(rw.DataError, match="duplicate column names: 'x'"):
        fitted(name, pd.DataFrame(X.to_numpy(), columns=["x", "x"]), y)


@each(ESTIMATORS)
def test_19_a_csv_keeps_country_codes_padded_codes_and_large_integers(name, tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("land,code,big,y\n" + "NA,007,9007199254740993,a\nDE,07,,b\nNA,7,5,b\n" * 30)
    training = rw.read_table(path, text=["code"])
    assert training.rows()[0] == ("NA", "007", 9007199254740993, "a")
    model = fitted(name, training.drop("y"), training["y"].to_list())
    path.write_text("big,code,land\n9007199254740993,7,NA\n,7,NA\n")
    assert rw.read_table(path, schema=model.schema_).rows() == [(9007199254740993, "7", "NA"), (None, "7", "NA")]


@each(ESTIMATORS)
def test_18_tables_with_next_to_nothing_in_them(name, tmp_path):
    for X, y in ((column(1.0), [0]), (column(None, None, None), [0, 1, 1]), (column("p", "q"), [0, 1])):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rw.RulewoodWarning)
            model = reloaded(quick(name).fit(X, y), tmp_path)
        assert np.isfinite(model.predict(X)).all()
        assert model.describe()
