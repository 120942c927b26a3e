"""Cases 29 to 33: trees and rules."""

import copy
import pickle
import sys
from itertools import product

import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import rulewood as rw
from rulewood.models.ruleset import rule_length
from tests.catalog import CLASSIFIERS, COVERING, ESTIMATORS, each, family, quick
from tests.export.models import answers
from tests.pitfalls.common import READABLE, as_target, column, deep_tree, fitted, is_perfect
from tests.support import mixed_table, reloaded, split_pair


def test_29_a_very_deep_tree_needs_no_recursion(tmp_path):
    tree, X, y = deep_tree()
    model = reloaded(copy.deepcopy(tree), tmp_path)
    assert model.depth_ == 1499 > sys.getrecursionlimit()
    assert (model.n_leaves_, model.score(X, y), len(model.rules())) == (1500, 1, 1500)
    assert "x > 1498.5" in model.describe()


@pytest.mark.parametrize(
    "learner",
    [
        rw.ID3Classifier(),
        rw.C45Classifier(prune=False),
        rw.CARTRegressor(prune=False),
        rw.BaggingClassifier(estimator=rw.CARTClassifier(prune=False), n_estimators=2, bootstrap=False),
        rw.AdaBoostClassifier(estimator=rw.ID3Classifier(), n_estimators=2),
    ],
    ids=repr,
)
def test_29_nor_does_any_other_learner_of_deep_trees(learner, tmp_path):
    _, X, y = deep_tree()
    model = reloaded(pickle.loads(pickle.dumps(clone(learner).fit(X, as_target(learner, y)))), tmp_path)
    assert is_perfect(model, X, y) or isinstance(learner, rw.C45Classifier)  # No cut here repays C4.5's charge for it.
    assert model.describe() and len(model.explain(X[-1:])) == 1


@each(READABLE)
def test_30_ties_go_to_the_first_column(name):
    X, y = split_pair(1, 2)
    assert_array_equal(fitted(name, X.with_columns(twin="x"), y).model_.shape.used_columns(), [0])


@each(CLASSIFIERS)
@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
def test_30_ties_go_to_the_first_class(name):
    model = quick(name, **({"bootstrap": False} if "bootstrap" in quick(name).get_params() else {}))
    assert list(model.fit(column(1, 1, 1, 1), list("baba")).predict(column(1))) == ["a"]


@pytest.mark.parametrize("learner", [rw.C45Classifier, rw.NaiveBayesClassifier])
def test_30_a_tie_goes_to_the_first_class_in_every_export(learner, target):
    estimator = learner().fit(pl.DataFrame({"x": ["p", "q", "r"] * 7}), ["c", "b", "a"] * 7)
    assert list(answers(estimator, target, pl.DataFrame({"x": [None, "p"]})).predictions) == ["a", "c"]


@each(READABLE)
def test_31_a_printed_threshold_separates_the_classes(name):
    X, y = split_pair(0.001, 0.003)
    rule = fitted(name, X.rename({"x": "dose (mg)"}), y).rules()["rule"][0]
    assert "dose (mg)" in rule and 0.001 <= float(rule.split()[-1]) < 0.003


@each(READABLE)
def test_31_bounds_on_one_column_merge(name):
    X, y = column(*[4] * 30 + [6] * 25 + [14] * 90), list("a" * 30 + "b" * 25 + "c" * 90)
    model = fitted(name, X, y)
    assert is_perfect(model, X, y)
    assert all(rule.count("x") <= 1 for rule in model.rules()["rule"])
    if name == "ID3Classifier":
        assert model.rules()["rule"].to_list() == ["x <= 5", "5 < x <= 10", "x > 10"]


@each(ESTIMATORS)
def test_32_every_model_is_open_ended(name):
    assert is_perfect(fitted(name, *split_pair(1, 2)), column(-100.0, 2.0001, 100.0), "abb")


@pytest.mark.parametrize("learner", [*COVERING, rw.OneRClassifier(), rw.RuleSetClassifier()], ids=repr)
def test_32_rules_on_numbers_are_open_ended_and_have_a_default(learner):
    model = clone(learner).fit(*split_pair(1, 2))
    assert is_perfect(model, column(-100.0, 2.0001, 100.0), "abb")
    rules = model.fit(*split_pair(5, 5, 40, 80)).rules()
    assert rules.select("rule", "class", "rows").rows() == [("always", "b", 120)]


@pytest.mark.parametrize("learner", [*COVERING, rw.RuleSetClassifier()], ids=repr)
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


@each(family("rules"))
def test_33_each_prediction_reports_the_rule_that_fired(name):
    X, y = mixed_table(0, gaps=0)
    model = fitted(name, X, y)
    reasons = model.explain(X)["reason"]
    assert reasons.str.contains(r"(?i)\brules? \d+|no rule|default").all()
    if model.model_.shape.votes is None:
        assert sorted(reasons.value_counts()["count"]) == sorted(filter(None, model.rules()["rows"]))
