import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulewood as rw
from tests.support import buys_computer, mixed_table
from tests.trees.oracles import cheapest_subtree, impurity, least_impurity


def full(criterion="gini", **settings):
    kind = rw.CARTRegressor if criterion == "squared_error" else rw.CARTClassifier
    return kind(criterion=criterion, prune=False, **settings)


def test_textbook_root_parts_middle_age_from_the_rest():
    rules = full(max_depth=1).fit(*buys_computer()).rules()
    assert rules["rule"].to_list() == ["age = 31..40", "age in {<=30, >40}"]
    assert rules["rows"].to_list() == [4, 10]


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("gini", 4), ("entropy", 2), ("entropy", 4), ("squared_error", 9)]
)
def test_each_columns_split_is_the_best_of_all(criterion, n_classes):
    for seed in range(4):
        X, y = mixed_table(seed, n_rows=60, n_classes=n_classes, gaps=0.2 * (seed % 2))
        y, w = (
            np.unique(y, return_inverse=True)[1],
            np.random.default_rng(seed).uniform(1, 3, 60) if seed > 1 else np.ones(60),
        )
        for table in [X, *(X.select(name) for name in X.columns)]:
            model = full(criterion, max_depth=1).fit(table, y, w)
            values, tree = model.encode(table, y).values, model.model_.shape
            left = tree.splits.conditions(0)[0].holds(values[tree.splits.column[0]])
            found = impurity(y[left], w[left], criterion) + impurity(y[~left], w[~left], criterion)
            assert found == pytest.approx(least_impurity(values, model.schema_.n_levels > 0, y, w, criterion))
            assert_allclose(tree.weight[1:], [w[left].sum(), w[~left].sum()])


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_agrees_with_scikit_learn_on_numbers(criterion):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(2000, 5)).astype(np.float32), rng.uniform(1, 2, 2000)
    y = np.digitize(X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=2000), [-1, 0, 1])
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    theirs, ours = kind(criterion=criterion, max_depth=4).fit(X, y, w), full(criterion, max_depth=4).fit(X, y, w)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


def test_many_levels_and_classes_are_parted_along_the_classes():
    levels = np.arange(6000) % 300
    X, y = pl.DataFrame({"x": [f"v{level}" for level in levels]}), levels * 7 % 5
    model = full().fit(X, y)
    assert (model.n_leaves_, model.score(X, y)) == (5, 1)


def test_pruning_gives_the_cheapest_subtree_at_every_alpha():
    X, y = mixed_table(1)
    grown = full().fit(X, y).model_.shape
    for alpha in [0, 0.0011, 0.0021, 0.0047, 0.0093, 0.031, 0.5]:
        assert rw.CARTClassifier(ccp_alpha=alpha).fit(X, y).n_leaves_ == cheapest_subtree(grown, alpha)[1]


def test_leave_one_out_errors_on_the_path_equal_refitting():
    X, y = mixed_table(2, n_rows=40, gaps=0)
    X = X.select("size", "count")
    model = rw.CARTClassifier(n_folds=40).fit(X, y)
    path = model.pruning_path_
    alphas = path["alpha"].to_numpy()
    for alpha, error in zip([*np.sqrt(alphas[:-1] * alphas[1:]), 1], path["error"], strict=True):
        others = (np.arange(40) != row for row in range(40))
        wrong = [
            rw.CARTClassifier(ccp_alpha=alpha).fit(X.filter(rest), y[rest]).score(X.filter(~rest), y[~rest]) == 0
            for rest in others
        ]
        assert error == pytest.approx(np.mean(wrong))
    assert model.n_leaves_ == path.filter(pl.col("error") < path["error"].min() + 1e-9)["leaves"].min()


def test_noise_is_pruned_away_and_class_weights_do_not_leak_across_folds():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 3)), np.arange(600) % 6 == 0
    assert rw.CARTClassifier(standard_errors=1).fit(X, y).n_leaves_ == 1
    weighted = rw.CARTClassifier(standard_errors=1, class_weight={True: 5}).fit(X, y)
    assert weighted.pruning_path_["error"].min() > 0.4  # Guessing gives 0.5; a leak would give nearly 0.


def test_limits_hold():
    X, y = mixed_table(4)
    assert full(max_depth=3).fit(X, y).depth_ == 3
    assert full(min_samples_leaf=17).fit(X, y).rules()["rows"].min() >= 17
    assert full(min_weight_fraction_leaf=0.1).fit(X, y).rules()["coverage"].min() >= 0.1
    tree = full(min_samples_split=40).fit(X, y).model_.shape
    assert tree.weight[tree.split >= 0].min() >= 40


def test_a_gap_can_be_the_whole_test():
    X, y = pl.DataFrame({"x": [1.0, 2.0, None] * 20}), list("aab") * 20
    assert full().fit(X, y).rules()["rule"].to_list() == ["x is not missing", "x is missing"]


def test_a_large_offset_in_the_target_changes_no_split():
    X, y = mixed_table(5, n_classes=9)
    y = np.unique(y, return_inverse=True)[1]
    plain, shifted = (full("squared_error", max_depth=4).fit(X, y + offset) for offset in (0, 1e9))
    assert_array_equal(plain.rules()["rule"], shifted.rules()["rule"])
