"""Cases 1 to 6: categories."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import rulewood as rw
from tests.catalog import CLASSIFIERS, each, quick
from tests.export.models import TEXTS, assert_agrees, awkward_table, fit
from tests.pitfalls.common import READABLE, column, is_perfect
from tests.support import AWKWARD, reloaded, split_pair


@each(CLASSIFIERS)
@pytest.mark.parametrize(("counts", "expected"), [((40, 80), "b"), ((80, 40), "a")])
def test_1_an_unseen_level_gives_the_majority(name, counts, expected):
    model = quick(name).fit(*split_pair("p", "q", *counts))
    with pytest.warns(rw.RulewoodWarning, match=r"'x' in 2 of 3 rows") as caught:
        assert list(model.predict(column("new", "new", "p"))) == [expected, expected, "a"]
    assert len(caught) == 1


@each(CLASSIFIERS)
def test_2_text_needs_no_encoder(name):
    X, y = [[level] for level in "pqr" * 40], list("abc" * 40)
    assert is_perfect(quick(name).fit(X, y), X, y)


@each(CLASSIFIERS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_3_ten_thousand_levels(name, n_classes):
    y = np.random.default_rng(0).integers(n_classes, size=20_000)
    X = pl.DataFrame({"id": [f"id{row // 2}" for row in range(20_000)], "answer": np.array(["p", "q", "r"])[y]})
    with pytest.warns(rw.RulewoodWarning, match="'id'.*identifier"):
        model = quick(name).fit(X, y)
    assert model.score(X, y) > 0.99
    if name in ("C45Classifier", "CARTClassifier", "TreeClassifier"):
        assert_array_equal(model.feature_importances_, [0, 1])


@each(CLASSIFIERS)
def test_4_words_that_look_like_nulls_are_levels(name, tmp_path):
    words = ["NA", "None", "null", "nan", "?", ""]
    X, y = column(*[*words, None] * 30), list("ababbab") * 30
    model = reloaded(quick(name).fit(X, y), tmp_path)
    assert model.schema_.columns[0].levels == tuple(sorted(words))
    assert is_perfect(model, column(*words), "ababba")


@each(CLASSIFIERS)
def test_5_levels_match_by_text_not_code(name):
    X, y = split_pair("p", "q")
    model = quick(name).fit(pd.DataFrame({"x": pd.Categorical(X["x"].to_list(), ["p", "q"])}), y)
    assert is_perfect(model, pd.DataFrame({"x": pd.Categorical(X["x"].to_list(), ["q", "p"])}), y)
    assert is_perfect(model, X.cast(pl.Enum(["q", "p"])), y)


@each(CLASSIFIERS)
def test_6_awkward_text_survives(name, tmp_path):
    title = " ".join(AWKWARD)
    X, y = pl.DataFrame({title: AWKWARD * 30}), AWKWARD * 30
    model = quick(name).fit(X, y)
    again = reloaded(model, tmp_path)
    assert is_perfect(again, X, y)
    assert again.describe() == model.describe()
    if name in READABLE:
        assert all(text in again.describe() for text in [title, *AWKWARD])


@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
@pytest.mark.parametrize("learner", [rw.C45Classifier, rw.NaiveBayesClassifier, rw.CARTClassifier])
def test_4_6_awkward_text_stays_data_in_every_export(learner, target):
    X, y = awkward_table()
    estimator = fit(learner(), X, y)
    assert_agrees(estimator, target, pl.concat([X[: len(TEXTS)], X.clear(1), X[:3].select(pl.all() + "x")]))
