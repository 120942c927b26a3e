"""Cases 29 to 33: trees and rules."""

import copy
import sys
from itertools import product

import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import rulewood as rw
from rulewood.models.ruleset import rule_length
from tests.catalog import each, quick
from tests.export.models import answers
from tests.pitfalls.common import TREES, column, deep_tree
from tests.support import mixed_table, reloaded, split_pair

COVERING = [
    rw.RipperClassifier(),
    rw.PARTClassifier(),
    rw.CN2Classifier(),
    rw.CN2Classifier(ordered=False),
    rw.CN2Classifier(criterion="entropy"),
    rw.CN2Classifier(criterion="m-estimate", max_conditions=None),
    rw.C45RulesClassifier(),
    rw.C45RulesClassifier(ordered=True),
]


def test_29_a_very_deep_tree_needs_no_recursion(tmp_path):
    tree, X, y = deep_tree()
    model = reloaded(copy.deepcopy(tree), tmp_path)
    assert model.depth_ == 1499 > sys.getrecursionlimit()
    assert (model.n_leaves_, model.score(X, y), len(model.rules())) == (1500, 1, 1500)
    assert "x > 1498.5" in model.describe()


@each(TREES)
def test_30_ties_go_to_the_first_column_and_the_first_class(name):
    X, y = split_pair(1, 2)
    assert_array_equal(quick(name).fit(X.with_columns(twin="x"), y).feature_importances_, [1, 0])
    assert list(quick(name).fit(column(1, 1, 1, 1), list("baba")).predict(column(1))) == ["a"]


@pytest.mark.parametrize("learner", [rw.C45Classifier, rw.NaiveBayesClassifier])
def test_30_a_tie_goes_to_the_first_class_in_every_export(learner, target):
    estimator = learner().fit(pl.DataFrame({"x": ["p", "q", "r"] * 7}), ["c", "b", "a"] * 7)
    assert list(answers(estimator, target, pl.DataFrame({"x": [None, "p"]})).predictions) == ["a", "c"]


def test_31_bounds_on_one_column_merge():
    X, y = pl.DataFrame({"x": [4] * 5 + [6] * 6 + [14] * 30}), list("a" * 5 + "b" * 6 + "c" * 30)
    assert rw.ID3Classifier().fit(X, y).rules()["rule"].to_list() == ["x <= 5", "5 < x <= 10", "x > 10"]


@pytest.mark.parametrize("learner", [*COVERING, rw.OneRClassifier()], ids=repr)
def test_32_rules_on_numbers_are_open_ended(learner):
    model = clone(learner).fit(*split_pair(1, 2))
    assert list(model.predict(column(-100.0, 2.0001, 100.0))) == ["a", "b", "b"]
    rules = model.fit(*split_pair(5, 5, 40, 80)).rules()
    assert rules.select("rule", "class", "rows").rows() == [("always", "b", 120)]


@pytest.mark.parametrize("learner", COVERING, ids=repr)
def test_33_conditions_are_capped_and_counts_add_up(learner):
    X = pl.DataFrame(list(product("ny", repeat=5)) * 10, list("abcde"), orient="row")
    y = (X["a"] == "y") & (X["b"] == "y") & (X["c"] == "y")
    assert clone(learner).fit(X, y).score(X, y) == 1
    for table, labels in [(X, y), mixed_table(0, 600)]:
        for most in (1, 2):
            model = clone(learner).set_params(max_conditions=most).fit(table, labels)
            assert max(map(rule_length, model.model_.shape.rules)) <= most
            assert model.model_.shape.votes is not None or model.rules()["rows"].sum() == len(table)
    assert model.n_rules_ > 2
