import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulewood as rw
from rulewood.models import binned_walk, walk
from rulewood.models.members import tree_at
from rulewood.models.walk import LEAF
from tests.support import mixed_table

ONE_FULL_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None}


def numeric_table(seed, n_rows=200, n_columns=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)).round(3)
    return X, X[:, 0] - X[:, 1] * X[:, 2] + rng.normal(size=n_rows) / 3, rng.uniform(0.5, 3, size=n_rows)


@pytest.mark.parametrize(("n_classes", "criterion"), [(2, "gini"), (4, "gini"), (2, "entropy"), (12, "entropy")])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_one_tree_divides_the_rows_as_scikit_learn_does(n_classes, criterion, gaps):
    X, score, weights = numeric_table(n_classes)
    y = score.argsort().argsort() * n_classes // len(X)
    X[np.random.default_rng(0).random(X.shape) < gaps] = np.nan
    settings = {"max_depth": 3, "min_samples_leaf": 9, "criterion": criterion}
    ours = rw.RandomForestClassifier(**ONE_FULL_TREE, **settings).fit(X, y, weights)
    oracle = DecisionTreeClassifier(**settings, random_state=0).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), oracle.predict_proba(X), atol=1e-9)
    assert_allclose(ours.feature_importances_, oracle.feature_importances_, atol=1e-9)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e60, 0), (1, 1e9)])
def test_one_regression_tree_matches_scikit_learn_at_any_scale(scale, offset):
    X, y, weights = numeric_table(0)
    ours = rw.RandomForestRegressor(**ONE_FULL_TREE, max_depth=4).fit(X, y * scale + offset, weights)
    oracle = DecisionTreeRegressor(max_depth=4).fit(X, y, weights)
    assert_allclose((ours.predict(X) - offset) / scale, oracle.predict(X), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_best_subset_of_levels_is_found_for_two_classes(seed):
    rng = np.random.default_rng(seed)
    level = rng.integers(8, size=300)
    y = rng.random(300) < rng.random(8)[level]
    X = pl.DataFrame({"x": [None if code == 0 else f"l{code}" for code in level]})
    shares = rw.RandomForestClassifier(**ONE_FULL_TREE, max_depth=1).fit(X, y).predict_proba(X)[:, 1]
    sides = [(subset >> level & 1).astype(bool) for subset in range(1, 128)]
    least = min(y[side].var() * side.sum() + y[~side].var() * (~side).sum() for side in sides)
    assert ((y - shares) ** 2).sum() == pytest.approx(least)


def test_levels_are_grouped_for_many_classes():
    level = np.arange(1_200) % 40
    X, y = pl.DataFrame({"x": [f"l{code}" for code in level]}), level * 7 % 10
    model = rw.RandomForestClassifier(**ONE_FULL_TREE).fit(X, y)
    assert model.score(X, y) == 1
    assert model.model_.shape.n_leaves == 10


@pytest.mark.parametrize("n_classes", [2, 3])
def test_node_weights_are_those_of_the_rows_that_the_saved_tests_send_there(n_classes):
    X, y = mixed_table(1, 600, n_classes)
    model = rw.RandomForestClassifier(n_estimators=3).fit(X, y)
    data, sampling = model.encode(X, y), model.sampling(len(y))
    for position, seed in enumerate(sampling.member_seeds()):
        tree = tree_at(model.model_.shape, position)
        counts = sampling.draw(data.weights, seed)
        for leaf, path in tree.paths():
            inside = np.all([condition.holds(data.values[condition.column]) for condition in path], axis=0)
            assert tree.weight[leaf] == counts[inside].sum()
            shares = np.bincount(data.y[inside], counts[inside], n_classes) / tree.weight[leaf]
            assert_allclose(tree.values[tree.child[leaf]] * 3, shares)


def test_out_of_bag_r_squared_is_near_the_test_score():
    X, y, _ = numeric_table(3, 2_000)
    model = rw.RandomForestRegressor(n_estimators=40, oob_score=True).fit(X[:1_000], y[:1_000])
    assert model.oob_score_ == pytest.approx(model.score(X[1_000:], y[1_000:]), abs=0.06)


def test_out_of_bag_needs_rows_left_out():
    with pytest.raises(rw.ParameterError, match="bootstrap=True"):
        rw.RandomForestClassifier(bootstrap=False, oob_score=True).fit(*mixed_table(0))


def test_permutation_importance_sees_through_a_column_of_noise():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=2_000), rng.normal(size=2_000)])
    y = (X[:, 0] == 1) ^ (rng.random(2_000) < 0.2)
    model = rw.RandomForestClassifier(n_estimators=20, min_samples_leaf=30, permutation_importance=True).fit(X, y)
    assert_allclose(model.permutation_importances_, [0.5 - 0.2, 0], atol=0.04)


@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
@pytest.mark.parametrize(
    "model", [rw.RandomForestClassifier(n_estimators=30), rw.GradientBoostingClassifier(n_estimators=40)], ids=repr
)
def test_scoring_by_bytes_equals_the_plain_walk(model):
    X, y = mixed_table(4, 1_500)
    rng = np.random.default_rng(0)
    X = X.with_columns(
        shop=pl.Series([f"s{code}" for code in rng.integers(400, size=1_500)]), fine=rng.normal(size=1_500)
    )
    forest = model.fit(X, y).model_.shape
    values = model.model_.encode(X).values
    ordered = np.flatnonzero(~np.isnan(forest.splits.threshold))
    for row, split in enumerate(rng.choice(ordered, 900)):
        edge = forest.splits.threshold[split]
        choices = [edge, np.nextafter(edge, np.inf), np.nextafter(edge, -np.inf), np.inf, -np.inf, np.nan]
        values[forest.splits.column[split], row] = choices[row % 6]
    tests = binned_walk.byte_tests(forest)
    assert_array_equal(binned_walk.sum_leaves(forest, tests, values, 2), walk.sum_leaves(forest, values, 1))


def test_a_forest_with_too_many_thresholds_takes_the_plain_walk():
    X, y, _ = numeric_table(5, 2_000, 3)
    model = rw.BaggingRegressor(estimator=rw.CARTRegressor(prune=False), n_estimators=5).fit(X, y)
    assert binned_walk.byte_tests(model.model_.shape) is None
    assert model.score(X, y) > 0.9


def test_trees_share_their_tests_and_sure_leaves():
    X, score, _ = numeric_table(6, 5_000)
    forest = rw.RandomForestClassifier(n_estimators=30).fit(X, score > 0).model_.shape
    assert len(forest.splits.column) < np.count_nonzero(forest.split != LEAF) / 4
    assert len(forest.values) < 20
