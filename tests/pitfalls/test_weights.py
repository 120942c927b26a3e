"""Cases 20 to 23: weights and costs."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import rulewood as rw
from tests.catalog import CLASSIFIERS, ESTIMATORS, REGRESSORS, each, quick
from tests.pitfalls.common import TREES, column, fitted, is_perfect, outputs
from tests.support import mixed_table, reloaded, split_pair


@each(ESTIMATORS)
def test_20_weight_zero_means_absent(name):
    X, y = split_pair(1.0, 3.0)
    more, labels = pl.concat([X, X, X, X, column(2.9)]), [*y, *np.tile(y[::-1], 3), "a"]
    weighted = fitted(name, more, labels, [1] * 120 + [0] * 361)
    assert weighted.describe() == fitted(name, X, y).describe()


@each(ESTIMATORS)
def test_20_weights_are_never_ignored(name):
    X, y = column(*["p", "q"] * 60), ["a"] * 60 + ["b"] * 60
    for heavy in "ab":
        assert is_perfect(fitted(name, X, y, [9 if label == heavy else 1 for label in y]), X, heavy * 120)
        assert name in REGRESSORS or is_perfect(fitted(name, X, y, class_weight={heavy: 9}), X, heavy * 120)


@each(ESTIMATORS)
@pytest.mark.parametrize("weight", [1e300, 1 / 120])
def test_21_the_scale_of_weights_does_not_matter(name, weight):
    X, y = split_pair(1, 2)
    assert fitted(name, X, y, np.full(120, weight)).describe() == fitted(name, X, y).describe()


@each([*TREES, "NaiveBayesClassifier"])
def test_21_weight_three_is_three_copies(name):
    X, y = mixed_table(21, n_rows=150)
    y, weights = np.unique(y, return_inverse=True)[1], np.random.default_rng(0).choice([1, 3], 150)
    copies = np.repeat(np.arange(150), weights)
    weighted, copied = quick(name).fit(X, y, weights), quick(name).fit(X[copies], y[copies])
    assert_allclose(outputs(weighted, X), outputs(copied, X), atol=1e-12)


@each(ESTIMATORS)
def test_22_bad_weights(name):
    X, y = column(1, 2, 3), [0, 1, 1]
    for weights in ([1, -1, 1], [1, np.nan, 1], [1, np.inf, 1], [0, 0, 0], [1, 1]):
        with pytest.raises(rw.DataError, match="sample_weight"):
            quick(name).fit(X, y, weights)


@each(CLASSIFIERS)
def test_23_costs_move_the_decision_not_the_probabilities(name, tmp_path):
    X, y = split_pair(1, 1, 80, 20)
    plain, costly = quick(name).fit(X, y), reloaded(quick(name, costs={("b", "a"): 5}).fit(X, y), tmp_path)
    assert_allclose(costly.predict_proba(X), plain.predict_proba(X))
    assert list(plain.predict(X[:1])) == ["a"]
    if name != "AdaBoostClassifier" and name != "BaggingClassifier":  # Votes are not frequencies.
        assert_allclose(plain.predict_proba(X[:1]), [[0.8, 0.2]], atol=0.03)
        assert list(costly.predict(X[:1])) == ["b"]
