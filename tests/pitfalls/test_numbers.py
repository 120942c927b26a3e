"""Cases 10 to 14: numbers."""

import datetime as dt

import numpy as np
import pytest

import rulewood as rw
from tests.catalog import ESTIMATORS, each
from tests.pitfalls.common import READABLE, TREES, fitted, is_perfect
from tests.support import reloaded, split_pair

NOON = dt.datetime(2024, 5, 17, 12)
CLOSE_PAIRS = [
    (16777216, 16777217),
    (1700000000, 1700000030),
    (NOON, NOON + dt.timedelta(seconds=30)),
    (1.0000000000000002, 1.0000000000000004),
    (1e-9, 2e-9),
    (1e308, 1.7e308),
    (1.0, np.inf),
    (-np.inf, 1.0),
    (0.001, 0.003),
]


@each(ESTIMATORS)
def test_10_12_13_14_close_and_extreme_values_are_told_apart(name):
    for low, high in CLOSE_PAIRS:
        X, y = split_pair(low, high)
        model = fitted(name, X, y)
        assert is_perfect(model, X, y), (low, high)
        if name in TREES:
            assert model.n_leaves_ == 2
            assert np.isfinite(model.model_.shape.splits.threshold).all()
        if name in READABLE and low is NOON:
            assert "2024-05-17 12:00:" in model.describe()


@each(ESTIMATORS)
def test_11_integers_that_floats_would_merge_are_refused(name):
    with pytest.raises(rw.DataError, match=r"'x'.*9007199254740993.*merged"):
        fitted(name, *split_pair(2**53, 2**53 + 1))


@pytest.mark.parametrize("numeric", ["binned", "gaussian", "kernel"])
@pytest.mark.parametrize(
    "pair", [(2**24, 2**24 + 1), (1 + 2**-52, 1 + 2**-51), (1e-300, 2e-300), (1e308, 1.7e308), (-1e308, 1e308)]
)
def test_10_12_13_densities_tell_extreme_numbers_apart(numeric, pair, tmp_path):
    X, y = split_pair(*pair)
    model = reloaded(rw.NaiveBayesClassifier(numeric=numeric).fit(X, y), tmp_path)
    assert model.score(X, y) == 1
    assert "nan" not in model.describe()


@pytest.mark.parametrize("numeric", ["gaussian", "kernel"])
def test_14_infinity_has_no_density(numeric):
    model = rw.NaiveBayesClassifier(numeric=numeric)
    with pytest.raises(rw.DataError, match=r"'x' holds inf.*binned"):
        model.fit(*split_pair(1.0, np.inf))
    with pytest.raises(rw.DataError, match=r"'x' holds -inf.*binned"):
        model.fit(*split_pair(1.0, 2.0)).predict({"x": [1, -np.inf]})
