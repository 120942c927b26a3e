"""Cases 24 to 28: naive Bayes and networks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rulewood as rw
from tests.catalog import ESTIMATORS, each, family, quick
from tests.pitfalls.common import fitted, is_perfect
from tests.support import exclusive_or, split_pair

BAYES = family("bayes")


@each(BAYES)
@pytest.mark.parametrize("n_gaps", [0, 1])
def test_24_smoothing_by_hand(name, n_gaps):
    X, y = {"x": [*"ppqqqq"] + [None, None] * n_gaps}, [*"aaabbb", *"ab" * n_gaps]
    model = rw.KDBClassifier(selective=False) if name == "KDBClassifier" else quick(name)  # It would drop the column.
    with pytest.warns(rw.RulewoodWarning, match="unseen"):
        shares = model.fit(X, y).predict_proba({"x": ["p", "q", None, "new"]})
    assert_allclose(shares[:, 0], [0.75, 1 / 3, 0.5, 0.5])


@each(BAYES)
def test_25_a_constant_column_gives_the_prior(name):
    assert_allclose(fitted(name, *split_pair(5, 5, 40, 80)).predict_proba({"x": [5, 1e9]}), [[1 / 3, 2 / 3]] * 2)


@pytest.mark.parametrize("numeric", ["gaussian", "kernel"])
def test_25_zero_variance(numeric):
    model = rw.NaiveBayesClassifier(numeric=numeric)
    assert_allclose(model.fit(*split_pair(5, 5, 40, 80)).predict_proba({"x": [5, 1e9]}), [[1 / 3, 2 / 3]] * 2)
    model.fit({"x": [0] * 60 + [4, 5, 6] * 20}, ["a"] * 60 + ["b"] * 60)
    assert model.predict({"x": [0, 0.01, 5]}).tolist() == ["a", "a", "b"]


def mixed_scales():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    return np.column_stack([y + rng.normal(0, 0.01, 120), rng.normal(0, 1e9, 120)]), np.array(["a", "b"])[y]


@each(ESTIMATORS)
def test_26_the_scale_of_a_column_changes_no_prediction(name):
    X, y = mixed_scales()
    for scales in ((1, 1), (1e-9, 1), (1e200, 1e-200)):
        assert is_perfect(fitted(name, X * scales, y), X * scales, y)


@pytest.mark.parametrize("numeric", ["gaussian", "kernel"])
@pytest.mark.parametrize("scales", [(1e-9, 1), (1e200, 1e-200)])
def test_26_the_scale_of_a_column_changes_no_density(numeric, scales):
    X, y = mixed_scales()
    plain, scaled = (rw.NaiveBayesClassifier(numeric=numeric).fit(table, y) for table in (X, X * scales))
    assert plain.score(X, y) == 1
    assert_allclose(scaled.predict_log_proba(X * scales), plain.predict_log_proba(X), rtol=1e-8, atol=1e-9)


@each(BAYES)
def test_27_two_thousand_columns_stay_in_log_space(name):
    X = np.repeat(np.array([*"pppqqqqp"])[:, None], 2000, axis=1)
    model, rows = fitted(name, X, [*"aaaabbbb"]), [["p"] * 1001 + ["q"] * 999, ["p"] * 2000]
    logs = model.predict_log_proba(rows)
    assert np.isfinite(logs).all()
    assert_allclose(np.exp(logs), model.predict_proba(rows), atol=1e-12)
    if name == "NaiveBayesClassifier":
        assert_allclose(np.exp(logs[0]), [0.8, 0.2])
        assert_allclose(logs[1, 1], -1386.294, atol=1e-3)


@each(BAYES)
@pytest.mark.parametrize("levels", ["pq", (0, 1)])
def test_28_dependent_columns(name, levels):
    X, y = exclusive_or(levels)
    model = quick(name).fit(X, y)
    assert_allclose(model.predict_proba({"u": [None, levels[0]], "v": [levels[1], None]}), 0.5)
    if name == "NaiveBayesClassifier":
        assert_allclose(model.predict_proba(X), 0.5)
    else:
        assert is_perfect(model, X, y)
    if name == "TANClassifier":
        assert_allclose(model.predict_proba(X).max(axis=1), 31 / 32)
