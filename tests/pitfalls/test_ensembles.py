"""Cases 34 to 37: ensembles."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier

import rulewood as rw
from rulewood.models.members import tree_at
from tests.catalog import CLASSIFIERS, each, quick
from tests.pitfalls.common import fitted, is_perfect
from tests.support import exclusive_or, mixed_table, reloaded, split_pair

STUMPS = [
    rw.CARTClassifier(max_depth=1, prune=False),
    rw.CARTClassifier(max_depth=1),
    DecisionTreeClassifier(max_depth=1),
]


@pytest.mark.parametrize("algorithm", ["samme", "m1", "textbook"])
@pytest.mark.parametrize("base", [None, *STUMPS])
def test_34_a_perfect_first_round_ends_boosting(base, algorithm):
    X, y = split_pair(1, 2)
    model = rw.AdaBoostClassifier(estimator=base, algorithm=algorithm).fit(X, y)
    assert model.n_estimators_ == 1 and 0 < model.estimator_weights_[0] < np.inf
    assert model.score(X, y) == 1


def test_34_a_perfect_first_round_ends_boosting_for_numbers():
    X, y = split_pair(1, 2)
    model = fitted("AdaBoostRegressor", X, y)
    assert model.n_estimators_ == 1 and 0 < model.estimator_weights_[0] < np.inf
    assert is_perfect(model, X, y)


@pytest.mark.parametrize("base", STUMPS)
def test_35_a_useless_first_round_gives_a_usable_model_and_says_why(base):
    X, y = exclusive_or()
    with pytest.warns(rw.RulewoodWarning, match="deeper trees"):
        model = rw.AdaBoostClassifier(estimator=base).fit(X, y)
    assert_allclose(model.predict_proba(X), 0.5)


@pytest.mark.parametrize("algorithm", ["samme", "m1"])
@pytest.mark.parametrize("base", STUMPS[:2])
def test_36_boosting_by_hand(base, algorithm):
    X, y = np.arange(1.0, 9)[:, None], list("aaaabbba")
    model = rw.AdaBoostClassifier(estimator=base, n_estimators=1_000, algorithm=algorithm).fit(X, y)
    assert model.estimator_errors_[0] == pytest.approx(1 / 8)
    assert model.estimator_weights_[0] == pytest.approx(np.log(7))
    assert np.isfinite(model.estimator_weights_).all() and model.score(X, y) == 1
    first = next(model.rounds(model.encode(X, y)))
    assert first.member.shape.splits.threshold.tolist() == [4.5]
    assert_allclose(first.next_weights / 8, [1 / 14] * 7 + [1 / 2])


@pytest.mark.parametrize(
    "model",
    [
        rw.RandomForestClassifier(n_estimators=12, oob_score=True),
        rw.BaggingClassifier(estimator=rw.C45Classifier(), n_estimators=6, oob_score=True),
        *(quick(name) for name in CLASSIFIERS if name not in ("RandomForestClassifier", "BaggingClassifier")),
    ],
    ids=lambda model: type(model).__name__,
)
def test_37_a_rare_class_keeps_its_column_on_any_number_of_threads(model, tmp_path):
    X, y = mixed_table(3, 400, n_classes=2)
    y[7] = "c2"
    one, two = (pickle.dumps(model.set_params(n_jobs=n_jobs).fit(X, y).model_) for n_jobs in (1, 3))
    assert one == two
    assert model.predict_proba(X).shape == (400, 3)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert_array_equal(reloaded(model, tmp_path).predict_proba(X), model.predict_proba(X))
    assert model.describe().startswith(type(model).__name__)
    assert len(model.describe(max_lines=30).splitlines()) < 40


@each(["RandomForestClassifier", "BaggingClassifier"])
def test_37_the_out_of_bag_score_leaves_out_rows_that_every_tree_drew(name):
    X, y = mixed_table(2)
    model = quick(name, n_estimators=3, oob_score=True).fit(X, y)
    data, sampling = model.encode(X, y), model.sampling(len(y))
    sums = sum(
        tree_at(model.model_.shape, position).outputs(data.values) * (sampling.draw(data.weights, seed) == 0)[:, None]
        for position, seed in enumerate(sampling.member_seeds())
    )
    judged = sums.any(axis=1)
    assert 0 < judged.mean() < 0.9
    assert model.oob_score_ == pytest.approx((sums.round(9).argmax(axis=1) == data.y)[judged].mean())
    assert len(model.oob_errors_) == 3
