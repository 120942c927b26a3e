import json
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import rulewood as rw
from rulewood.assess.comparison import USUAL_LEARNERS
from rulewood.assess.examples import examples_of
from rulewood.assess.folds import plan_folds
from rulewood.estimators.catalog import LEARNERS
from tests.support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")


@pytest.mark.parametrize("make", [lambda: rw.C45Classifier(class_weight="balanced"), lambda: rw.NaiveBayesClassifier()])
def test_out_of_fold_results_equal_plain_fits_on_each_fold(make):
    X, y = mixed_table(0)
    X = X.with_columns(colour=X["colour"].clone().scatter([0, 1, 2], ["once", "alone", "single"]))
    result = rw.compare(X, y, learners={"ours": make()}, folds=4)

    expected = cross_val_predict(make(), X, y, cv=PredefinedSplit(result.trial.folds.of_row), method="predict_proba")
    assert result.results["ours"].outputs == pytest.approx(expected)
    assert result.results["ours"].scores.metrics["accuracy"] == np.mean(np.unique(y)[expected.argmax(axis=1)] == y)


def test_every_family_runs_and_none_beats_the_baseline_on_shuffled_labels():
    X, y = mixed_table(1, 150, n_classes=2)
    result = rw.compare(X, np.random.default_rng(0).permutation(y), folds=4)

    assert not result.failures
    assert {LEARNERS[name].family for name in USUAL_LEARNERS} == {entry.family for entry in LEARNERS.values()}
    assert set(result.results) == {*USUAL_LEARNERS, "majority"}
    assert result.recommended == "majority"
    assert "No learner is measurably better" in str(result)


def test_the_smallest_model_that_is_not_measurably_worse_is_recommended():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = (X[:, 0] > 0) ^ (X[:, 1] > 1) ^ (rng.random(600) < 0.1)
    learners = {f"depth {depth}": rw.CARTClassifier(max_depth=depth, prune=False) for depth in (1, 2, 4)}
    result = rw.compare(X, y, learners=learners)

    assert result.recommended == "depth 2"
    assert result.p_value("depth 1", result.best) < 0.05
    assert result.to_frame().filter("recommended")["size"].to_list() == [4]
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["recommended"] == "depth 2"


def test_costs_choose_the_metric_and_add_the_cheapest_constant():
    X, _ = mixed_table(0, 200)
    result = rw.compare(X, ["good"] * 140 + ["bad"] * 60, learners=["c45"], costs={("bad", "good"): 5})

    assert result.metric == "cost"
    assert result.results["majority"].scores.metrics["cost"] == pytest.approx(1.5)
    assert result.results["cheapest"].scores.metrics["cost"] == pytest.approx(0.7)
    assert result.recommended == "cheapest"


def test_costs_and_class_weights_may_name_a_class_that_a_fold_lacks():
    X, y = mixed_table(0, 100)
    learner = rw.C45Classifier(class_weight={"a rare one": 3})
    result = rw.compare(X, ["a rare one", *y[1:]], learners={"c45": learner}, costs={("a rare one", "c0"): 9})

    assert not result.failures
    assert result.results["c45"].outputs[0, 0] == 0
    assert result.results["c45"].outputs.sum(axis=1) == pytest.approx(1)


def test_one_failing_learner_does_not_end_the_run():
    X, y = mixed_table(0, 60)
    broken = rw.C45Classifier(max_depth=-3)
    result = rw.compare(X, y, learners={"broken": broken, "sound": "c45"}, folds=2)

    assert "max_depth" in result.failures["broken"]
    assert "sound" in result.results
    with pytest.raises(rw.DataError, match="Every learner failed"):
        rw.compare(X, y, learners=[broken], folds=2)


def test_identifiers_are_left_out_and_leaks_come_first():
    X, y = mixed_table(0, 90)
    X = X.with_columns(line=y.argsort().argsort())
    with pytest.warns(rw.RulewoodWarning, match="Left out as identifiers: 'line'"):
        without = rw.compare(X, y, learners=["c45"])

    assert without.results["c45"].scores.metrics["accuracy"] < 0.8
    assert rw.compare(X, y, learners=["c45"], use=["line"]).results["c45"].scores.metrics["accuracy"] > 0.9
    assert str(rw.compare(X.with_columns(after=y), y, learners=["c45"])).startswith("Likely leak: 'after'")


def test_grouped_folds_expose_a_model_that_only_recognises_the_group():
    rng = np.random.default_rng(0)
    patient = np.arange(400) // 5
    X, y = pl.DataFrame({"patient": patient, "height": rng.normal(size=80)[patient]}), (np.arange(80) % 2)[patient]
    learners = {"full": rw.CARTClassifier(prune=False)}
    grouped = rw.compare(X, y, learners=learners, groups="patient")

    assert rw.compare(X, y, learners=learners).recommended == "full"
    assert grouped.recommended == "majority"
    assert np.ptp(grouped.trial.folds.of_row.reshape(80, 5), axis=1).max() == 0
    assert np.bincount(grouped.trial.folds.of_row, y).tolist() == [20] * 10


def test_time_ordered_folds_train_only_on_earlier_rows():
    X, y = mixed_table(0, gaps=0)
    folds, days = plan_folds(examples_of(X, y), 4, order="day"), X["day"].to_numpy()

    assert len(folds) == 4
    for fold in range(4):
        assert days[folds.training_rows(fold)].max() < days[folds.test_rows(fold)].min()
    result = rw.compare(X, y, learners=["c45"], folds=4, order="day").results["c45"]
    assert result.scores.n_rows == np.count_nonzero(folds.of_row >= 0) == np.isfinite(result.outputs[:, 0]).sum()


def test_rows_of_weight_zero_are_absent():
    X, y = mixed_table(0, 120)
    weights, folds = np.arange(120) % 3, np.arange(120) // 30
    kept = weights > 0
    both = (
        rw.compare(X, y, learners=["c45"], sample_weight=weights, folds=folds),
        rw.compare(X.filter(kept), y[kept], learners=["c45"], sample_weight=weights[kept], folds=folds[kept]),
    )
    assert both[0].results["c45"].scores.metrics == both[1].results["c45"].scores.metrics


def test_fits_can_be_sent_elsewhere():
    def through_pickles(function, jobs):
        function, jobs = pickle.loads(pickle.dumps((function, jobs)))
        return (pickle.loads(pickle.dumps(function(job))) for job in jobs)

    X, y = mixed_table(0, 80)
    here, there = (rw.compare(X, y, learners=["c45"], fold_map=how).results["c45"] for how in (None, through_pickles))
    assert np.array_equal(here.outputs, there.outputs)


def test_regression():
    X, _ = mixed_table(0, gaps=0)
    y = X["size"] * 2 + X["count"]
    result = rw.compare(X, y, learners=["cart"], regression=True, folds=3)

    assert (result.metric, result.recommended) == ("rmse", "cart")
    assert result.results["mean"].scores.metrics["rmse"] == pytest.approx(y.std(), rel=0.02)
    with pytest.raises(rw.DataError, match="regression=True"):
        rw.compare(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learners": ["c54"]}, "Did you mean 'c45'"),
        ({"learners": [object()]}, "Give names"),
        ({"metric": "cost"}, "metric is 'cost'"),
        ({"folds": 1}, "2 or more"),
        ({"groups": [1, 2]}, "each of the 300 rows"),
        ({"groups": "count"}, "decides the folds, but is missing in"),
        ({"groups": "colour", "order": "day"}, "Choose one"),
        ({"order": "colour"}, "holds categories"),
        ({"costs": {("c0", "c9"): 2}}, "not a class"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(rw.RulewoodError, match=message):
        rw.compare(*mixed_table(0), **{"learners": ["c45"]} | settings)


def test_a_readable_model_is_named_beside_a_large_recommended_one():
    X = np.random.default_rng(0).normal(size=(500, 6))
    learners = {"forest": "forest", "stump": rw.CARTClassifier(max_depth=1)}
    result = rw.compare(X, X[:, 0] * X[:, 1] + X[:, 2] > 0, learners=learners)

    assert result.recommended == "forest"
    assert "small enough to read is stump (2 leaves)" in str(result).splitlines()[-1]
