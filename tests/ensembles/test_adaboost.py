import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

import rulewood as rw
from rulewood.learn.ensembles import adaboost
from tests.support import mixed_table, reloaded

STUMPS = [
    rw.CARTClassifier(max_depth=1, prune=False),
    rw.CARTClassifier(max_depth=1),
    DecisionTreeClassifier(max_depth=1),
]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("learning_rate", [1.0, 0.3])
def test_samme_matches_scikit_learn_round_by_round(n_classes, learning_rate):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(250, 4)).round(3), rng.uniform(50, 90, size=250)
    y = (X[:, 0] + X[:, 1] ** 2 + rng.normal(size=250)).argsort().argsort() * n_classes // 250
    settings = {"n_estimators": 15, "learning_rate": learning_rate}
    ours = rw.AdaBoostClassifier(estimator=STUMPS[0], **settings).fit(X, y, weights)
    oracle = AdaBoostClassifier(**settings).fit(X, y, weights)
    assert_allclose(ours.estimator_errors_, oracle.estimator_errors_)
    assert_allclose(ours.estimator_weights_, oracle.estimator_weights_)
    assert_array_equal(list(ours.staged_predict(X)), list(oracle.staged_predict(X)))


def test_trees_over_bins_are_carts_own_where_binning_loses_nothing():
    X, y = mixed_table(0, 240, n_classes=2)
    base = rw.CARTClassifier(max_depth=2, min_samples_leaf=5, prune=False)
    model = rw.AdaBoostClassifier(estimator=base, n_estimators=8).fit(X, y)
    data = model.encode(X, y)
    fit = adaboost.fit_by(lambda rows, _: base.learn(rows), data, 1)
    exact = adaboost.RowsInMemory(data, fit, model.plan()).rounds()
    assert_allclose(model.estimator_errors_, [step.error for step in exact])


def test_the_textbook_version_draws_again_a_bounded_number_of_times():
    X, y = np.arange(90.0)[:, None], np.arange(90) % 9
    model = rw.AdaBoostClassifier(estimator=STUMPS[0], algorithm="textbook")
    steps = list(model.rounds(model.encode(X, y)))
    assert len(steps) == adaboost.MOST_DRAWS
    assert all(step.error > 0.5 and step.vote == 0 and step.sample.sum() == 90 for step in steps)
    assert len({step.sample.tobytes() for step in steps}) == len(steps)


@pytest.mark.parametrize("algorithm", ["m1", "textbook"])
def test_wrong_rows_end_each_round_with_half_the_weight(algorithm):
    X, y = mixed_table(1)
    model = rw.AdaBoostClassifier(estimator=rw.C45Classifier(min_samples_leaf=9), n_estimators=4, algorithm=algorithm)
    for step in model.rounds(model.encode(X, y)):
        assert step.next_weights[step.losses].sum() == pytest.approx(150)
        assert step.vote == pytest.approx(np.log((1 - step.error) / step.error))


@pytest.mark.parametrize("base", [None, rw.C45Classifier(), rw.NaiveBayesClassifier()])
def test_each_stage_is_the_model_of_that_many_rounds(base, tmp_path):
    X, y = mixed_table(2)
    model = reloaded(rw.AdaBoostClassifier(estimator=base, n_estimators=5).fit(X, y), tmp_path)
    stages = list(model.staged_predict_proba(X))
    assert_allclose(stages[-1], model.predict_proba(X), atol=1e-9)
    assert_allclose(stages[2], model.set_params(n_estimators=3).fit(X, y).predict_proba(X), atol=1e-9)
    assert "error" in model.describe()


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_drucker_and_predicts_the_weighted_median(loss, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X[:, 0] ** 2 + X[:, 1]
    model = rw.AdaBoostRegressor(n_estimators=7, loss=loss).fit(X, y)
    data = model.encode(X, y)
    weights, votes, predictions = np.ones(200) / 200, [], []
    for step in model.rounds(data):
        assert_allclose(step.weights / 200, weights)
        predictions.append(step.member.shape.outputs(data.values)[:, 0])
        sizes = abs(predictions[-1] - y) / abs(predictions[-1] - y).max()
        losses = {"linear": sizes, "square": sizes**2, "exponential": 1 - np.exp(-sizes)}[loss]
        beta = weights @ losses / (1 - weights @ losses)
        votes.append(np.log(1 / beta))
        weights = weights * beta ** (1 - losses) / (weights @ beta ** (1 - losses))
    votes = np.array(votes)
    medians = [min(v for v in row if votes[row <= v].sum() >= votes.sum() / 2) for row in np.transpose(predictions)]
    assert_allclose(model.estimator_weights_, votes)
    assert_array_equal(reloaded(model, tmp_path).predict(X), medians)
    assert_array_equal(list(model.staged_predict(X))[-1], medians)


def test_a_contradictory_pair_does_not_capture_the_default_trees():
    rng = np.random.default_rng(0)
    X = rng.integers(8, size=(600, 10)).astype(float)
    y = (X[:, 0] + X[:, 1] > 5).astype(int) + (X[:, 0] + X[:, 1] > 8)
    model = rw.AdaBoostClassifier().fit(np.vstack([X, X[:1]]), np.append(y, (y[0] + 1) % 3))
    assert model.estimator_errors_.max() < 0.25  # The pair would hold it at a third.
    assert_allclose(model.feature_importances_, rw.AdaBoostClassifier().fit(X, y).feature_importances_, atol=0.05)


def test_the_outvoted_rows_are_the_lighter_classes_among_equal_rows():
    X, y = np.array([[0.0, 0, 0, 1, 1, 2, np.nan, np.nan, np.nan]]).T, list("aabcbcacc")
    data = rw.AdaBoostClassifier().encode(X, y, np.array([1.0, 1, 3, 1, 1, 1, 1, 1, 1]))
    assert np.flatnonzero(adaboost.outvoted_rows(data, 1)).tolist() == [0, 1, 3, 6]


@pytest.mark.parametrize(("n_classes", "algorithm"), [(2, "samme"), (2, "textbook"), (4, "samme")])
@pytest.mark.parametrize("base", [None, rw.CARTClassifier(max_depth=3)])
def test_threads_that_share_each_tree_give_the_same_model(base, n_classes, algorithm):
    X, y = mixed_table(3, 13_001, n_classes=n_classes)
    settings = {"estimator": base, "n_estimators": 4, "algorithm": algorithm}
    alone, *shared = (rw.AdaBoostClassifier(n_jobs=n_jobs, **settings).fit(X, y) for n_jobs in (1, 2, 3))
    for model in shared:
        assert_array_equal(model.estimator_errors_, alone.estimator_errors_)
        assert_array_equal(model.feature_importances_, alone.feature_importances_)
        assert_array_equal(model.predict_proba(X), alone.predict_proba(X))
