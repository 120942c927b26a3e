"""Cases 1 to 6: categories."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import rulewood as rw
from tests.catalog import CLASSIFIERS, ESTIMATORS, each, quick
from tests.export.models import TEXTS, assert_agrees, awkward_table, fit
from tests.pitfalls.common import READABLE, column, fitted, is_perfect, labels_of
from tests.support import AWKWARD, reloaded, split_pair


@each(ESTIMATORS)
@pytest.mark.parametrize(("counts", "expected"), [((40, 80), "b"), ((80, 40), "a")])
def test_1_an_unseen_level_gives_the_majority(name, counts, expected):
    model = fitted(name, *split_pair("p", "q", *counts))
    with pytest.warns(rw.RulewoodWarning, match=r"'x' in 2 of 3 rows") as caught:
        assert labels_of(model, column("new", "new", "p")) == [expected, expected, "a"]
    assert len(caught) == 1


@each(ESTIMATORS)
def test_2_text_needs_no_encoder(name):
    X, y = [[level] for level in "pqr" * 40], list("abc" * 40)
    assert is_perfect(fitted(name, X, y), X, y)


@pytest.mark.parametrize(("name", "n_classes"), [*product(ESTIMATORS, [2]), *product(CLASSIFIERS, [3])])
def test_3_ten_thousand_levels(name, n_classes):
    y = np.random.default_rng(0).integers(n_classes, size=20_000)
    X = pl.DataFrame({"id": [f"id{row // 2}" for row in range(20_000)], "answer": np.array(["p", "q", "r"])[y]})
    with pytest.warns(rw.RulewoodWarning, match="'id'.*identifier"):
        model = quick(name).fit(X, y)
    assert np.mean(model.predict(X).round() == y) > 0.99
    if name in ("C45Classifier", "CARTClassifier", "CARTRegressor", "TreeClassifier"):
        assert_array_equal(model.feature_importances_, [0, 1])


@each(ESTIMATORS)
def test_4_words_that_look_like_nulls_are_levels(name, tmp_path):
    words = ["NA", "None", "null", "nan", "?", ""]
    X, y = column(*[*words, None] * 30), list("ababbab") * 30
    model = reloaded(fitted(name, X, y), tmp_path)
    assert model.schema_.columns[0].levels == tuple(sorted(words))
    assert is_perfect(model, column(*words), "ababba")


@each(ESTIMATORS)
def test_5_levels_match_by_text_not_code(name):
    X, y = split_pair("p", "q")
    model = fitted(name, pd.DataFrame({"x": pd.Categorical(X["x"].to_list(), ["p", "q"])}), y)
    assert is_perfect(model, pd.DataFrame({"x": pd.Categorical(X["x"].to_list(), ["q", "p"])}), y)
    assert is_perfect(model, X.cast(pl.Enum(["q", "p"])), y)


@each(ESTIMATORS)
def test_6_awkward_text_survives(name, tmp_path):
    title = " ".join(AWKWARD)
    X, y = pl.DataFrame({title: AWKWARD * 30}), AWKWARD * 30 if name in CLASSIFIERS else list("ab") * 150
    model = fitted(name, X, y)
    again = reloaded(model, tmp_path)
    assert is_perfect(again, X, y)
    for engine in ("python", "sqlite"):
        assert_agrees(again, engine, X[:10])
    assert again.describe() == model.describe()
    if name in READABLE and name in CLASSIFIERS:
        assert all(text in again.describe() for text in [title, *AWKWARD])


@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
@pytest.mark.parametrize("learner", [rw.C45Classifier, rw.NaiveBayesClassifier, rw.CARTClassifier, rw.OneRClassifier])
def test_4_6_awkward_text_stays_data_in_every_export(learner, target):
    X, y = awkward_table()
    estimator = fit(learner(), X, y)
    assert_agrees(estimator, target, pl.concat([X[: len(TEXTS)], X.clear(1), X[:3].select(pl.all() + "x")]))
