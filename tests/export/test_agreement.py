"""Every format gives ``predict``'s answers, in real engines."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

import rulewood as rw
from benchmarks.agreement import fitted, is_supported
from benchmarks.exports import agreement, hard_rows
from benchmarks.tables import suite_set
from rulewood.models.splits import SPREAD
from tests.export.conftest import at_hand
from tests.export.models import (
    answers,
    assert_agrees,
    typed_columns,
)
from tests.support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")


@cache
def on_small_set(name, learner):
    X, y, _ = suite_set(name)
    model = fitted(learner, X, y, members=3)
    return model, hard_rows(model, X[:: len(X) // 30], 30)


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("labor", "naive-bayes"),
        ("titanic", "tree"),
        ("vote", "kdb"),
        ("glass", "forest"),
        ("colic", "c45"),
        ("breast-cancer", "rules"),
        ("credit-a", "gradient-boosting"),
    ],
)
def test_real_sets_agree(shared, name, learner, target):
    model, rows = on_small_set(name, learner)
    if is_supported(model, target):
        assert not agreement(model, target, rows).n_mismatches


def test_costs_move_the_decision_and_not_the_probabilities(target):
    X = pl.DataFrame({"x": [1.0] * 100})
    found = answers(rw.C45Classifier(costs={("b", "a"): 5}).fit(X, ["a"] * 80 + ["b"] * 20), target, X[:1])
    assert list(found.predictions) == ["b"]
    np.testing.assert_allclose(found.probabilities, [[0.8, 0.2]])


@pytest.mark.parametrize("labels", [[False, True], [10, 20], [1.0, 2.0], ["only", "only"]], ids=repr)
def test_labels_keep_their_type(labels, target):
    X = pl.DataFrame({"x": [1.0, 2.0] * 20})
    boosted = rw.GradientBoostingClassifier(n_estimators=2).fit(X, labels * 20)
    assert list(answers(boosted, target, X[:2]).predictions) == labels


@pytest.mark.parametrize("kind", typed_columns())
def test_every_type_of_column(kind, target):
    X = pl.DataFrame({"x": typed_columns()[kind]})
    tree = rw.CARTClassifier(prune=False, categorical_features="x" if "levels" in kind else None)
    tree.fit(pl.concat([X] * 3), list("abcd") * 3)
    found = answers(tree, target, pl.concat([X, X.clear(1)]))
    assert list(found.predictions) == [*"abcd", *tree.predict(X.clear(1))]


def test_a_date_column_ignores_the_time_of_day(target):
    days = pl.DataFrame({"x": typed_columns()["date"]})
    tree = rw.CARTClassifier(prune=False).fit(days, list("abcd"))
    evenings = days.select(pl.col("x").cast(pl.Datetime) + pl.duration(hours=23))
    assert list(answers(tree, target, evenings).predictions) == list("abcd")


def test_written_rules_with_open_bounds_and_unlisted_levels(target):
    X, _ = mixed_table(1, 60)
    text = "IF size is missing THEN a\nIF size >= 0 AND colour = red THEN b\nIF size < 0 AND count < 3 THEN c\nELSE d"
    rules = rw.parse_rules(text)
    assert_agrees(rules, target, pl.concat([X, X.with_columns(size=pl.lit(-0.0)), X.with_columns(size=pl.lit(0.0))]))


def test_a_deep_tree_that_spreads(target):
    values = np.arange(60.0)
    tree = rw.CARTClassifier(prune=False).fit(pl.DataFrame({"x": values}), values % 2 == 1)
    shape = tree.model_.shape
    splits = shape.splits._replace(missing=np.full_like(shape.splits.missing, SPREAD))
    tree.model_ = replace(tree.model_, shape=replace(shape, splits=splits))
    assert tree.depth_ == 59
    assert_agrees(tree, target, pl.DataFrame({"x": [*values[::7], 59, None]}))


def test_a_full_tree_deeper_than_sqlite_can_nest():
    X = pl.DataFrame((np.arange(4096)[:, None] >> np.arange(12) & 1).astype(float))
    tree = rw.CARTRegressor(prune=False).fit(X, np.arange(4096.0))
    assert (tree.depth_, tree.n_leaves_) == (12, 4096)
    assert "_branch_" in tree.to_sql("sqlite")
    assert_agrees(tree, "sqlite", X[::97])


@cache
def long_chain():
    """So sharp that a product of its probabilities can underflow."""
    rng = np.random.default_rng(0)
    bits = np.cumsum(rng.random((400, 130)) < 0.04, axis=1) % 2
    bits[:200] ^= 1
    tan = rw.TANClassifier(alpha=1e-4, back_off=False).fit(pl.DataFrame(bits == 1), np.arange(400) < 200)
    rows = np.vstack([bits[0], np.arange(130) % 2, rng.integers(2, size=130)]) == 1
    return tan, pl.DataFrame(
        [cells.scatter(2, None) if at % 3 else cells for at, cells in enumerate(pl.DataFrame(rows))]
    )


def test_a_long_network_neither_underflows_nor_runs_out_of_steps(target):
    if target != "pmml":
        tan, rows = long_chain()
        assert_agrees(tan, target, rows)


def test_a_row_that_is_impossible_in_every_class_gets_the_prior(target):
    X = pl.DataFrame({"x": ["p", "q", "q"], "z": ["u", "v", "v"]})
    bayes = rw.NaiveBayesClassifier(alpha=0).fit(X, ["a", "b", "b"])
    found = answers(bayes, target, pl.DataFrame({"x": ["p", "p"], "z": ["v", "u"]}))
    np.testing.assert_allclose(found.probabilities, [[1 / 3, 2 / 3], [1, 0]], atol=1e-12)


def test_more_trees_than_an_engine_has_columns(database):
    X, y = mixed_table(3, 30)
    assert_agrees(rw.RandomForestClassifier(n_estimators=1100, max_depth=1).fit(X, y), database, X[:10])


def test_more_networks_than_mariadb_can_join_or_name():
    X, y = mixed_table(3, 60)
    bagging = rw.BaggingClassifier(estimator=rw.TANClassifier(), n_estimators=62).fit(X["colour", "flag"], y)
    assert_agrees(bagging, at_hand("mysql"), X[:10])


def test_a_forest_in_which_some_trees_are_one_leaf(target):
    X = pl.DataFrame({"x": [1.0, 2.0, 3.0, 4.0], "c": [*"pqrr"]})
    forest = rw.RandomForestClassifier(n_estimators=12).fit(X, [*"aaab"])
    shape = forest.model_.shape
    assert 0 < (shape.split[shape.roots] < 0).sum() < 12
    assert_agrees(forest, target, hard_rows(forest.model_, X))


def test_a_network_with_more_columns_than_one_case_lists(database):
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.integers(2, size=(100, 40)) > 0, orient="row")
    model = rw.AODEClassifier().fit(X, rng.integers(2, size=100))
    assert_agrees(model, database, X[:3].vstack(X[:1].with_columns(pl.nth(0, 39).replace(False, None))))
