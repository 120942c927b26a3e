import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss

import rulewood as rw
from rulewood.learn.ensembles import best_first
from rulewood.models.members import tree_at
from rulewood.runtime import progress
from tests.support import mixed_table, reloaded

PLAIN = {"max_features": None, "subsample": 1.0}


def coarse_table(seed, n_rows=1_500, n_columns=5, gaps=0.1):
    """Few enough distinct values that binning loses nothing, for us or for the oracle."""
    rng = np.random.default_rng(seed)
    X = rng.integers(40, size=(n_rows, n_columns)) / 10 - 2
    y = X[:, 0] + np.sin(2 * X[:, 1]) * X[:, 2] + rng.normal(size=n_rows) / 2
    X[rng.random(X.shape) < gaps] = np.nan
    return X, y, rng.uniform(1, 3, size=n_rows)


@pytest.mark.parametrize("l2", [0.0, 5.0])
@pytest.mark.parametrize("max_depth", [None, 3])
def test_squared_error_matches_scikit_learn(l2, max_depth):
    X, y, weights = coarse_table(0)
    same = {"min_samples_leaf": 20, "l2_regularization": l2, "max_depth": max_depth}
    ours = rw.GradientBoostingRegressor(n_estimators=10, max_leaves=10, **same, **PLAIN).fit(X, y, weights)
    oracle = HistGradientBoostingRegressor(max_iter=10, max_leaf_nodes=10, **same).fit(X, y, weights)
    assert_allclose(ours.predict(X), oracle.predict(X), atol=1e-5)


def test_two_classes_match_scikit_learn():
    X, y, weights = coarse_table(1)
    same = {"min_samples_leaf": 20, "l2_regularization": 1.0}
    ours = rw.GradientBoostingClassifier(n_estimators=10, max_leaves=8, **same, **PLAIN).fit(X, y > 0, weights)
    oracle = HistGradientBoostingClassifier(max_iter=10, max_leaf_nodes=8, **same).fit(X, y > 0, weights)
    assert_allclose(ours.predict_proba(X), oracle.predict_proba(X), atol=1e-5)


def test_many_classes_match_scikit_learn_at_friedmans_step():
    X, score, weights = coarse_table(2)
    y = np.digitize(score, [-1, 0, 1])
    same = {"min_samples_leaf": 20, "l2_regularization": 0.0}
    ours = rw.GradientBoostingClassifier(n_estimators=5, max_leaves=6, **same, **PLAIN).fit(X, y, weights)
    oracle = HistGradientBoostingClassifier(max_iter=5, max_leaf_nodes=6, learning_rate=0.1 * 3 / 4, **same)
    assert_allclose(ours.predict_proba(X), oracle.fit(X, y, weights).predict_proba(X), atol=1e-5)


def test_absolute_error_steps_to_medians_and_ignores_outliers():
    X, y = np.repeat([[0.0], [1.0]], 5, axis=0), np.array([1, 2, 3, 4, -1e9, 11, 12, 13, 14, 1e9])
    model = rw.GradientBoostingRegressor(loss="absolute_error", n_estimators=1, learning_rate=1, **PLAIN)
    assert_allclose(model.fit(X, y).predict([[0], [1]]), [2, 13], atol=1e-5)
    assert_allclose(model.fit(X, y, [1, 1, 1, 9, 1, 9, 1, 1, 1, 1]).predict([[0], [1]]), [4, 11], atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_saved_trees_give_the_losses_and_weights_seen_in_training(n_classes):
    X, y = mixed_table(0, 500, n_classes)
    weights = np.random.default_rng(0).uniform(1, 2, size=500)
    model = rw.GradientBoostingClassifier(n_estimators=6).fit(X, y, weights)
    losses = [log_loss(y, stage, sample_weight=weights) for stage in model.staged_predict_proba(X)]
    assert_allclose(model.train_score_, losses, rtol=1e-9)
    values, tree = model.model_.encode(X).values, tree_at(model.model_.shape, 5)
    assert tree.weight[0] == pytest.approx(weights.sum())
    for leaf, path in tree.paths():
        inside = np.all([condition.holds(values[condition.column]) for condition in path], axis=0)
        assert tree.weight[leaf] == pytest.approx(weights[inside].sum())


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("shape", [(30_000, 9), (600, 150)])
def test_threads_that_share_a_tree_grow_the_same_one(shape, loss):
    X, y, weights = coarse_table(3, *shape)
    model = rw.GradientBoostingRegressor(n_estimators=4, loss=loss)
    assert len({pickle.dumps(model.set_params(n_jobs=n).fit(X, y, weights).model_) for n in (1, 2, 5)}) == 1


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_tallying_only_the_tried_columns_gives_the_trees_that_subtraction_does(n_jobs, monkeypatch):
    X, y, weights = coarse_table(5, 3_000, 60)
    settings = {"max_leaves": 40, "monotonic_cst": {0: 1}, "categorical_features": [2], "n_jobs": n_jobs}
    model, files = rw.GradientBoostingRegressor(n_estimators=3, **settings), set()
    for rows_a_bin in (0, 2, 1_000):
        monkeypatch.setattr(best_first, "_DIRECT_ROWS_A_BIN", rows_a_bin)
        files.add(pickle.dumps(model.fit(X, y, weights).model_))
    assert len(files) == 1


def test_a_full_pool_of_histograms_changes_nothing(monkeypatch):
    X, y, _ = coarse_table(4, 20_000)
    model = rw.GradientBoostingRegressor(n_estimators=2, max_leaves=30, n_jobs=2)
    expected = model.fit(X, y).predict(X)
    for room in (0, 100_000):
        monkeypatch.setattr(best_first, "_POOL_BYTES", room)
        assert_array_equal(model.fit(X, y).predict(X), expected)


def test_an_interruption_releases_the_helpers():
    class Interrupts(progress.Listener):
        def task(self, label, total):
            return progress.nullcontext(self.stop)

        def stop(self, amount):
            raise KeyboardInterrupt

    X, y, _ = coarse_table(5, 30_000)
    with progress.listening(Interrupts()), pytest.raises(KeyboardInterrupt):
        rw.GradientBoostingRegressor(n_estimators=100_000, n_jobs=3).fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        rw.GradientBoostingRegressor(),
        rw.GradientBoostingRegressor(loss="absolute_error"),
        rw.GradientBoostingClassifier(),
    ],
    ids=repr,
)
def test_monotonic_constraints_hold_everywhere(model, tmp_path):
    X, y, _ = coarse_table(6)
    table = pl.DataFrame(X, schema=list("abcde"))
    model.set_params(n_estimators=30, monotonic_cst={"a": 1, "b": -1}).fit(table, y if model.is_regressor else y > 0)
    model = reloaded(model, tmp_path)
    answer = model.predict if model.is_regressor else lambda rows: model.predict_proba(rows)[:, 1]
    for name, direction in (("a", 1), ("b", -1)):
        curves = np.array([answer(table[:60].with_columns(**{name: value})) for value in np.linspace(-2, 2, 41)])
        assert (np.diff(curves, axis=0) * direction >= -1e-12).all()
        assert name == "b" or (curves[-1] - curves[0]).mean() > 0.4


@pytest.mark.parametrize(
    ("constraints", "n_classes", "message"),
    [
        ({"colour": 1}, 2, "no order"),
        ({"size": 2}, 2, "rising"),
        ([1, 0], 2, "5 columns"),
        ({"size": 1}, 3, "two classes"),
    ],
)
def test_a_constraint_that_means_nothing_is_refused(constraints, n_classes, message):
    with pytest.raises(rw.ParameterError, match=message):
        rw.GradientBoostingClassifier(monotonic_cst=constraints).fit(*mixed_table(0, 40, n_classes))


def test_early_stopping_ends_soon_on_noise_and_later_on_signal():
    X, y, _ = coarse_table(7, 600)
    noise = rw.GradientBoostingRegressor().fit(X, np.random.default_rng(0).normal(size=600))
    signal = rw.GradientBoostingRegressor().fit(X, y)
    assert noise.n_estimators_ < 10 < signal.n_estimators_ < 1_000
    assert rw.GradientBoostingRegressor(n_estimators=77).fit(X, y).n_estimators_ == 77


@pytest.mark.parametrize("labels", ["ab", "aabbc", "a" * 30 + "b" * 30 + "ccd", "abcdefghijklmnopqrstuvwxyz"])
def test_early_stopping_copes_with_tiny_tables_and_rare_classes(labels):
    X = np.arange(len(labels), dtype=float)[:, None]
    model = rw.GradientBoostingClassifier(early_stopping=True).fit(X, list(labels))
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert len(labels) < 60 or "".join(model.predict(X[[5, 45]])) == "ab"
