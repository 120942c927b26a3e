"""Cases 24 to 28: naive Bayes and networks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rulewood as rw
from tests.catalog import each, family, quick
from tests.pitfalls.common import is_perfect
from tests.support import exclusive_or, split_pair

BAYES = family("bayes")


@pytest.mark.parametrize("n_gaps", [0, 1])
def test_24_smoothing_by_hand(n_gaps):
    X, y = {"x": [*"ppqqqq"] + [None, None] * n_gaps}, [*"aaabbb", *"ab" * n_gaps]
    with pytest.warns(rw.RulewoodWarning, match="unseen"):
        shares = rw.NaiveBayesClassifier().fit(X, y).predict_proba({"x": ["p", "q", None, "new"]})
    assert_allclose(shares[:, 0], [0.75, 1 / 3, 0.5, 0.5])


@pytest.mark.parametrize("numeric", ["gaussian", "kernel"])
def test_25_zero_variance(numeric):
    model = rw.NaiveBayesClassifier(numeric=numeric)
    assert_allclose(model.fit(*split_pair(5, 5, 40, 80)).predict_proba({"x": [5, 1e9]}), [[1 / 3, 2 / 3]] * 2)
    model.fit({"x": [0] * 60 + [4, 5, 6] * 20}, ["a"] * 60 + ["b"] * 60)
    assert model.predict({"x": [0, 0.01, 5]}).tolist() == ["a", "a", "b"]


@pytest.mark.parametrize("scales", [(1e-9, 1), (1e200, 1e-200)])
def test_26_mixed_scales(scales):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X = np.column_stack([y + rng.normal(0, 0.01, 120), rng.normal(0, 1e9, 120)])
    plain, scaled = (rw.NaiveBayesClassifier(numeric="gaussian").fit(table, y) for table in (X, X * scales))
    assert plain.score(X, y) == 1
    assert_allclose(scaled.predict_log_proba(X * scales), plain.predict_log_proba(X), rtol=1e-8, atol=1e-9)


def test_27_two_thousand_columns_stay_in_log_space():
    X = np.repeat(np.array([*"pppqqqqp"])[:, None], 2000, axis=1)
    model = rw.NaiveBayesClassifier().fit(X, [*"aaaabbbb"])
    assert_allclose(model.predict_proba([["p"] * 1001 + ["q"] * 999]), [[0.8, 0.2]])
    assert_allclose(model.predict_log_proba([["p"] * 2000])[0, 1], -1386.294, atol=1e-3)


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
