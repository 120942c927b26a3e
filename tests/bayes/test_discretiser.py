import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import rulewood as rw
from tests.bayes.oracles import fayyad_irani


@pytest.mark.parametrize("seed", range(12))
def test_cuts_are_fayyad_and_iranis(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(rng.integers(3, 60), size=150).astype(float)
    y = (x // rng.integers(2, 15) + (rng.random(150) < 0.15)).astype(int) % rng.integers(2, 6)
    copies = rng.integers(1, 4, size=150)
    edges = rw.MDLDiscretizer().fit(np.r_[x, np.nan][:, None], np.r_[y, 0], np.r_[copies, 9]).bin_edges_["x0"]
    assert_allclose(edges, fayyad_irani(x.repeat(copies), y.repeat(copies)))


def test_min_bins_halves_the_heaviest():
    X, y = {"even": np.arange(80), "few": np.arange(80) // 40}, np.arange(80) % 2
    assert not any(map(len, rw.MDLDiscretizer().fit(X, y).bin_edges_.values()))
    edges = rw.MDLDiscretizer(min_bins=4).fit(X, y).bin_edges_
    assert edges["even"].tolist() == [19.5, 39.5, 59.5] and edges["few"].tolist() == [0.5]


def test_transform_keeps_gaps_and_closes_bins_above():
    X, y = pl.DataFrame({"x": [1, 3, 5] * 20, "c": [*"pqp"] * 20}), [*"abc"] * 20
    rows = pl.DataFrame({"c": ["q", None, "p", "p"], "x": [2.0, 2.1, None, np.inf]})
    assert_array_equal(rw.MDLDiscretizer().fit(X, y).transform(rows), [[0, 1], [1, np.nan], [np.nan, 0], [2, 0]])
    labels = rw.MDLDiscretizer(encode="labels").fit(X, y).transform(rows)
    assert labels.rows() == [("<=2", "q"), ("2..4", None), (None, "p"), (">4", "p")]


@pytest.mark.filterwarnings("ignore")
def test_is_a_scikit_learn_transformer():
    failed = {
        r["check_name"]: str(r["exception"])[:300]
        for r in check_estimator(rw.MDLDiscretizer(), on_fail=None)
        if r["status"] == "failed"
    }
    assert not failed


def test_classes_in_long_runs_get_a_bin_each():
    rows = np.arange(100_000)
    edges = rw.MDLDiscretizer().fit(rows[:, None], rows // 100 % 2).bin_edges_["x0"]
    assert_array_equal(edges, np.arange(100, 100_000, 100) - 0.5)
