"""Tiny inputs that trip other tools, for every estimator. Cases that concern one family are tested with it."""

import datetime as dt
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import rulewood as rw
from tests.catalog import CLASSIFIERS, REGRESSORS, each, family, quick
from tests.support import AWKWARD, mixed_table, reloaded, split_pair

TREES, READABLE = family("trees"), family("trees", "rules")


def column(*values):
    return pl.DataFrame({"x": list(values)})


def is_perfect(model, X, y):
    return list(model.predict(X)) == list(y)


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


@each(CLASSIFIERS + REGRESSORS)
def test_7_an_empty_column_changes_nothing(name):
    X, y = mixed_table(7, n_rows=120)
    y = np.unique(y, return_inverse=True)[1]
    plain, padded = quick(name).fit(X, y), quick(name).fit(X.select(pl.lit(None).alias("empty"), pl.all()), y)
    method = "predict" if name in REGRESSORS else "predict_proba"
    for filling in (None, 3.5, "text"):
        assert_allclose(getattr(padded, method)(X.with_columns(empty=pl.lit(filling))), getattr(plain, method)(X))


@each(CLASSIFIERS)
def test_8_the_first_null_may_come_at_prediction(name):
    rng = np.random.default_rng(0)
    X, y = column(*rng.normal(0, 0.1, 40), *rng.normal(10, 0.1, 80)), ["a"] * 40 + ["b"] * 80
    model = quick(name).fit(X, y)
    assert list(model.predict(column(None))) == ["b"]
    if name in ("C45Classifier", "NaiveBayesClassifier"):
        assert_allclose(model.predict_proba(column(None)), [[1 / 3, 2 / 3]])


@each(CLASSIFIERS)
def test_9_every_spelling_of_null_gives_one_model(name):
    cells, y = [None] + [1] * 59 + [2] * 60, ["a"] * 60 + ["b"] * 60
    frozen = np.array(cells, dtype=float)[:, None]
    frozen.flags.writeable = False
    tables = [frozen, frozen.astype(np.float32), pd.DataFrame({"x0": pd.array(cells, dtype="Int64")})]
    tables += [pl.DataFrame({"x0": cells}), pa.table({"x0": cells}), np.array(cells, dtype=object)[:, None]]
    before = pickle.dumps(tables[1])
    assert len({quick(name).fit(table, y).describe() for table in tables}) == 1
    assert pickle.dumps(tables[1]) == before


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


@each(CLASSIFIERS)
def test_10_12_13_14_close_and_extreme_values_are_told_apart(name):
    for low, high in CLOSE_PAIRS:
        X, y = split_pair(low, high)
        model = quick(name).fit(X, y)
        assert is_perfect(model, X, y), (low, high)
        if name in TREES:
            assert model.n_leaves_ == 2
            assert np.isfinite(model.model_.shape.splits.threshold).all()
        if name in READABLE and low is NOON:
            assert "2024-05-17 12:00:" in model.describe()


@each(CLASSIFIERS)
def test_11_integers_that_floats_would_merge_are_refused(name):
    with pytest.raises(rw.DataError, match=r"'x'.*9007199254740993.*merged"):
        quick(name).fit(*split_pair(2**53, 2**53 + 1))


@each(CLASSIFIERS)
def test_15_one_class(name, tmp_path):
    X, _ = mixed_table(15, n_rows=30)
    model = reloaded(quick(name).fit(X, ["a"] * 30), tmp_path)
    assert is_perfect(model, X, "a" * 30)
    assert_array_equal(model.predict_proba(X), np.ones((30, 1)))
    assert model.describe()


@each(CLASSIFIERS)
def test_16_labels_keep_their_type(name, tmp_path):
    X, y = split_pair(1, 2)
    for labels in (y == "b", np.where(y == "b", 20, 10)):
        predicted = reloaded(quick(name).fit(X, labels.tolist()), tmp_path).predict(X)
        assert predicted.dtype == labels.dtype
        assert_array_equal(predicted, labels)
    with pytest.raises(rw.DataError, match="mixes types"):
        quick(name).fit(X, [1] * 60 + ["1"] * 60)


@each(CLASSIFIERS)
def test_17_a_null_label_is_refused(name):
    X, y = split_pair(1, 2)
    with pytest.raises(rw.DataError, match="1 of 120 rows"):
        quick(name).fit(X, [None, *y[1:]])


@each(CLASSIFIERS)
def test_18_columns_match_by_name(name):
    X, y = split_pair(1, 2)
    X = X.with_columns(z=pl.int_range(120) % 7)
    model = quick(name).fit(X, y)
    assert_array_equal(model.predict_proba(X.select("z", pl.lit(0).alias("extra"), "x")), model.predict_proba(X))
    with pytest.raises(rw.DataError, match="lacks 'x'"):
        model.predict(X.drop("x"))
    with pytest.raises(rw.DataError, match="no rows"):
        quick(name).fit(X[:0], y[:0])
    with pytest.raises(rw.DataError, match="duplicate column names: 'x'"):
        quick(name).fit(pd.DataFrame(X.to_numpy(), columns=["x", "x"]), y)


@each(CLASSIFIERS)
def test_20_weight_zero_means_absent(name):
    X, y = split_pair(1.0, 3.0)
    more, labels = pl.concat([X, X, X, X, column(2.9)]), [*y, *np.tile(y[::-1], 3), "a"]
    weighted = quick(name).fit(more, labels, sample_weight=[1] * 120 + [0] * 361)
    assert weighted.describe() == quick(name).fit(X, y).describe()


@each(CLASSIFIERS)
def test_20_weights_are_never_ignored(name):
    X, y = column(*["p", "q"] * 60), ["a"] * 60 + ["b"] * 60
    for heavy in "ab":
        assert is_perfect(quick(name).fit(X, y, [9 if label == heavy else 1 for label in y]), X, heavy * 120)
        assert is_perfect(quick(name, class_weight={heavy: 9}).fit(X, y), X, heavy * 120)


@each(CLASSIFIERS)
@pytest.mark.parametrize("weight", [1e300, 1 / 120])
def test_21_the_scale_of_weights_does_not_matter(name, weight):
    X, y = split_pair(1, 2)
    assert quick(name).fit(X, y, np.full(120, weight)).describe() == quick(name).fit(X, y).describe()


@each([*TREES, *family("bayes")[:1], "CARTRegressor"])
def test_21_weight_three_is_three_copies(name):
    X, y = mixed_table(21, n_rows=150)
    y, weights = np.unique(y, return_inverse=True)[1], np.random.default_rng(0).choice([1, 3], 150)
    copies = np.repeat(np.arange(150), weights)
    method = "predict" if name in REGRESSORS else "predict_proba"
    weighted, copied = quick(name).fit(X, y, weights), quick(name).fit(X[copies], y[copies])
    assert_allclose(getattr(weighted, method)(X), getattr(copied, method)(X), atol=1e-12)


@each(CLASSIFIERS + REGRESSORS)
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


@each(TREES)
def test_30_ties_go_to_the_first_column_and_the_first_class(name):
    X, y = split_pair(1, 2)
    assert_array_equal(quick(name).fit(X.with_columns(twin="x"), y).feature_importances_, [1, 0])
    assert list(quick(name).fit(column(1, 1, 1, 1), list("baba")).predict(column(1))) == ["a"]


@each(CLASSIFIERS + REGRESSORS)
def test_a_model_is_the_same_saved_pickled_cloned_and_on_one_thread(name, tmp_path):
    X, y = mixed_table(3)
    y = np.unique(y, return_inverse=True)[1]
    model = quick(name).fit(X, y)
    method = "predict" if name in REGRESSORS else "predict_proba"
    expected = getattr(model, method)(X)
    for twin in (
        reloaded(model, tmp_path),
        pickle.loads(pickle.dumps(model)),
        clone(model).set_params(n_jobs=1).fit(X, y),
    ):
        assert_array_equal(getattr(twin, method)(X), expected)
        assert twin.describe() == model.describe()
    if name in CLASSIFIERS:
        assert_allclose(expected.sum(axis=1), 1)
        assert_array_equal(model.predict(X), expected.argmax(axis=1))
    assert len(model.predict(X[:0])) == 0


@each(CLASSIFIERS + REGRESSORS)
def test_tables_with_next_to_nothing_in_them(name, tmp_path):
    for X, y in ((column(1.0), [0]), (column(None, None, None), [0, 1, 1]), (column("p", "q"), [0, 1])):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rw.RulewoodWarning)
            model = reloaded(quick(name).fit(X, y), tmp_path)
        assert np.isfinite(model.predict(X)).all()
        assert model.describe()
