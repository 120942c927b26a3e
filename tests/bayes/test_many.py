"""Many classes and many columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree

import rulewood as rw
from rulewood.explain.terms import network as terms
from rulewood.learn.bayes import bit_counting, dependent, pairs
from rulewood.learn.bayes.counting import Rows, Source


def blobs(n_rows, n_classes, spread):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    return rng.normal(size=(n_classes, 12))[y] * spread + rng.normal(size=(n_rows, 12)), y


@pytest.mark.parametrize(
    "learner", [rw.NaiveBayesClassifier, rw.TANClassifier, rw.AODEClassifier, rw.KDBClassifier, rw.BayesNetClassifier]
)
@pytest.mark.parametrize(("n_classes", "rows_each"), [(100, 10), (20, 12)])
def test_defaults_learn_many_classes_from_few_rows(learner, n_classes, rows_each):
    X, y = blobs(2 * n_classes * rows_each, n_classes, 1.0)
    half = len(y) // 2
    gaussian = rw.NaiveBayesClassifier(numeric="gaussian").fit(X[:half], y[:half]).score(X[half:], y[half:])
    assert learner().fit(X[:half], y[:half]).score(X[half:], y[half:]) > gaussian / 2 > 3 / n_classes


@pytest.mark.parametrize("rows_each", [2, 10, 50])
def test_many_classes_do_not_cut_noise(rows_each):
    assert not rw.NaiveBayesClassifier().fit(*blobs(100 * rows_each, 100, 0.0)).bin_edges_


def test_five_classes_are_cut_by_the_published_rule():
    X, y = blobs(200, 5, 1.0)
    published = {name: edges.tolist() for name, edges in rw.MDLDiscretizer().fit(X, y).bin_edges_.items() if len(edges)}
    assert {name: edges.tolist() for name, edges in rw.NaiveBayesClassifier().fit(X, y).bin_edges_.items()} == published


def test_a_hundred_cuts_among_many_rows():
    n_rows = 300_000
    x = np.arange(n_rows)
    y = np.where(x % 3, x // (n_rows // 100) % 2, 2)
    assert len(rw.MDLDiscretizer().fit(x[:, None], y).bin_edges_["x0"]) == 99


@pytest.mark.filterwarnings("ignore:.*identifier")
@pytest.mark.parametrize("n_classes", [2, 3, 20])
@pytest.mark.parametrize("n_levels", [1_000, 3_000, 10_000, 40_000])
def test_a_network_does_not_link_noise_of_many_levels_to_the_class(n_levels, n_classes):
    rng = np.random.default_rng(n_levels)
    y = rng.integers(n_classes, size=20_000)
    X = {"signal": y + rng.normal(size=len(y)), "noise": rng.integers(n_levels, size=len(y)).astype(str)}
    assert {name for arc in rw.BayesNetClassifier().fit(X, y).arcs_ for name in arc} == {"class", "signal"}


def test_a_forbidden_arc_from_the_class_stays_out():
    model = rw.BayesNetClassifier(forbidden=[("class", "x0")]).fit(*blobs(1000, 100, 1.0))
    assert ("class", "x1") in model.arcs_ and ("class", "x0") not in model.arcs_


@pytest.mark.parametrize("weights", [[1.0], [0.5, 3.0]])
def test_bits_count_what_tallying_counts(weights, monkeypatch):
    rng, n_rows = np.random.default_rng(0), 1500
    n_states = np.array([2, 5, 300, 3, 4, 2, 6], np.int32)
    states = rng.integers(-1, n_states[:, None], size=(len(n_states), n_rows), dtype=np.int32)
    labels = rng.choice(np.array([0, 2], np.int32), n_rows)
    source, ranking = Source.of(Rows(states, n_states, labels, 3, rng.choice(weights, n_rows))), rng.permutation(7)
    tallied = pairs.pair_information(source, ranking, 20)
    monkeypatch.setattr(bit_counting, "_LEAST_VISITS", 0)
    monkeypatch.setattr(pairs, "count", None)
    monkeypatch.setattr(pairs, "_CELLS_IN_THE_CACHE", 100)
    for found, expected in zip(pairs.pair_information(source, ranking, 20), tallied, strict=True):
        assert_array_equal(found, expected)


def test_the_best_forest_reaches_past_a_clique_of_strong_pairs():
    merits = np.tril(np.random.default_rng(0).uniform(1, 2, (200, 200)), -1)
    merits[:150, :150] *= 10
    chosen = dependent._best_forest(np.argwhere(merits), merits[merits > 0], 200)
    assert_allclose(merits[tuple(chosen.T)].sum(), -minimum_spanning_tree(-merits).sum())


@pytest.mark.parametrize(
    "learner", [rw.NaiveBayesClassifier, rw.AODEClassifier, rw.KDBClassifier, rw.BayesNetClassifier]
)
def test_a_column_alone_needs_only_its_ancestors(learner, monkeypatch):
    X, y = blobs(600, 3, 1.0)
    network = learner().fit(X.cumsum(axis=1), y).model_.shape
    whole = terms.log_likelihoods(network)
    monkeypatch.setattr(terms, "_VARIABLES_AT_A_TIME", 2)
    assert_allclose(terms.log_likelihoods(network), whole, atol=1e-12)
