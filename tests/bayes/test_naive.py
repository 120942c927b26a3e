import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.datasets import load_iris, load_wine
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import rulewood as rw
from rulewood.learn.bayes import streaming
from tests.support import buys_computer, mixed_table, reloaded

TEXTBOOK_ROW = [{"age": "<=30", "income": "medium", "student": "yes", "credit_rating": "fair"}]
NUMERIC = ["binned", "gaussian", "kernel"]


def test_textbook():
    X, y = buys_computer()
    model = rw.NaiveBayesClassifier(alpha=0).fit(X, y)
    joint = np.exp(model.model_.shape.scores(model.model_.encode(TEXTBOOK_ROW).values))[0]
    assert_allclose(joint / [5 / 14, 9 / 14], [0.019200, 0.043896], atol=5e-7)
    assert_allclose(model.predict_proba(TEXTBOOK_ROW)[0, 1], 1000 / 1243)
    assert_allclose(rw.NaiveBayesClassifier().fit(X, y).predict_proba(TEXTBOOK_ROW)[0, 1], 2401 / 3127)
    assert model.model_.shape.members[0].tables[3].counts.tolist() == [[4, 3], [1, 6]]


def test_laplace_correction_counts_declared_levels():
    income = pl.Series("income", ["medium"] * 990 + ["high"] * 10, pl.Enum(["low", "medium", "high"]))
    network = rw.NaiveBayesClassifier().fit(income.to_frame(), ["yes"] * 1000).to_network()
    assert_allclose(network.table("income")[0], [1 / 1003, 991 / 1003, 11 / 1003])


def test_agrees_with_categorical_nb_and_leaves_gaps_out():
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(4, size=(200, 3)), rng.integers(3, size=200), rng.uniform(1, 2, size=200)
    ours = rw.NaiveBayesClassifier(alpha=0.5, categorical_features=[0, 1, 2]).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), CategoricalNB(alpha=0.5).fit(X, y, weights).predict_proba(X), rtol=1e-12)
    without = CategoricalNB(alpha=0.5).fit(X[:, 1:], y, weights).predict_proba(X[:, 1:])
    assert_allclose(ours.predict_proba(np.column_stack([np.full(200, np.nan), X[:, 1:]])), without, rtol=1e-12)


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_agrees_with_gaussian_nb(load):
    X, y = load(return_X_y=True)
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    ours = rw.NaiveBayesClassifier(numeric="gaussian").fit(X, y, weights)
    assert_allclose(
        ours.predict_log_proba(X), GaussianNB(var_smoothing=0).fit(X, y, weights).predict_log_proba(X), atol=1e-9
    )


def test_kernel_density_is_a_normal_at_each_row():
    rng = np.random.default_rng(0)
    x, y, grid = (
        np.r_[rng.normal(-3, 1, 7), rng.normal(3, 1, 7), rng.normal(0, 1, 14)],
        [0] * 14 + [1] * 14,
        np.arange(-4.0, 5),
    )
    densities = np.column_stack(
        [norm.pdf(grid[:, None], part, part.std() * 14**-0.2 / 2).mean(axis=1) for part in (x[:14], x[14:])]
    )
    ours = rw.NaiveBayesClassifier(numeric="kernel").fit(x[:, None], y).predict_proba(grid[:, None])
    assert_allclose(ours, densities / densities.sum(axis=1, keepdims=True), rtol=1e-9)


def test_a_row_that_rules_out_every_class_gets_the_prior():
    model = rw.NaiveBayesClassifier(alpha=0).fit({"u": [*"pqq"], "v": [*"pqq"]}, [*"abb"])
    rows = {"u": ["p", "p"], "v": ["q", "p"]}
    assert_allclose(model.predict_proba(rows), [[1 / 3, 2 / 3], [1, 0]])
    assert_allclose(np.exp(model.predict_log_proba(rows)), [[1 / 3, 2 / 3], [1, 0]])


def _in_batches(model, X, y, size, weights=None):
    for start in range(0, len(y), size):
        part = slice(start, start + size)
        model.partial_fit(X[part], y[part], sample_weight=None if weights is None else weights[part])
    return model


@pytest.mark.parametrize("numeric", NUMERIC)
def test_partial_fit_equals_fit_though_levels_and_classes_arrive_late(numeric):
    X, y = mixed_table(0)
    order = np.lexsort((X["colour"].fill_null("").to_numpy(), y))[::-1].copy()
    X, y, weights = X[order], y[order], np.r_[np.full(20, 0.25), np.full(280, 2.0)]
    X = X.with_columns(
        late=pl.when(pl.int_range(300) > 150).then(pl.col("colour")),
        later=pl.when(pl.int_range(300) > 200).then(pl.col("size")),
    )
    streamed = _in_batches(rw.NaiveBayesClassifier(numeric=numeric), X, y, 20, weights)
    assert_allclose(
        streamed.predict_proba(X), rw.NaiveBayesClassifier(numeric=numeric).fit(X, y, weights).predict_proba(X)
    )


@pytest.mark.parametrize("numeric", NUMERIC)
def test_partial_fit_goes_on_after_loading(numeric, tmp_path):
    X, y = mixed_table(1)
    model = reloaded(rw.NaiveBayesClassifier(numeric=numeric).fit(X, y), tmp_path)
    model.partial_fit(X.select(reversed(X.columns)), y)
    twice = rw.NaiveBayesClassifier(numeric=numeric).fit(X, y, np.full(300, 2.0))
    if numeric == "binned":
        once = rw.NaiveBayesClassifier().fit(X, y).model_.shape
        assert_array_equal(model.model_.shape.counts, 2 * once.counts)
    else:
        assert_allclose(model.predict_proba(X), twice.predict_proba(X))


def test_partial_fit_lets_go_of_early_rows_and_keeps_counting(monkeypatch):
    monkeypatch.setattr(streaming, "EARLY_ROWS", 100)
    X, y = mixed_table(2, gaps=0)
    model = _in_batches(rw.NaiveBayesClassifier(), X, y, 50)
    early = rw.NaiveBayesClassifier().fit(X[:100], y[:100]).bin_edges_
    assert model._early is None and early
    assert all(np.array_equal(model.bin_edges_[name], edges) for name, edges in early.items())
    assert model.model_.totals.tolist() == [100, 100, 100]
    with pytest.warns(rw.RulewoodWarning, match="bins are fixed"):
        model.partial_fit(X[:1], ["a"])


def test_partial_fit_names_what_is_wrong():
    X, y = mixed_table(0)
    model = rw.NaiveBayesClassifier().partial_fit(X, y, classes=["c0", "c1", "c2", "c3"])
    assert model.predict_proba(X)[:, 3].max() == 0
    for batch, labels, message in [
        (X.drop("size"), y, "lacks the column 'size'"),
        (X.with_columns(size=pl.lit("big")), y, "'size' was of kind number"),
        (X, np.arange(300) % 2, "mix types"),
    ]:
        with pytest.raises(rw.DataError, match=message):
            model.partial_fit(batch, labels)
    with pytest.raises(rw.ParameterError, match="numeric was 'binned'"):
        model.fit(X, y).set_params(numeric="gaussian").partial_fit(X, y)


def test_partial_fit_goes_on_from_a_model_that_lists_256_distinct_values():
    X, y = np.column_stack([np.arange(600.0), np.arange(600) % 2]), np.arange(600) % 2
    model = rw.NaiveBayesClassifier(numeric="gaussian").fit(X[:300], y[:300])
    model.model_.record["distinct"] = np.array([np.arange(256.0), [0, 1, *[np.nan] * 254]])  # As in earlier files.
    whole = rw.NaiveBayesClassifier(numeric="gaussian").fit(X, y).model_.shape.normals
    assert_allclose(model.partial_fit(X[300:], y[300:]).model_.shape.normals.deviations, whole.deviations)
