import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import rulewood as rw
from rulewood.models.committee import Committee
from rulewood.models.forest import Forest
from tests.support import mixed_table, reloaded


def member_outputs(model, X, y):
    """Each member refitted by hand, and the rows that it drew."""
    data, sampling = model.encode(X, y), model.sampling(len(y))
    for seed in sampling.member_seeds():
        counts = sampling.draw(data.weights, seed)
        yield model.estimator.learn(data.reweighted(counts)).shape.outputs(data.values), counts


@pytest.mark.parametrize(
    ("base", "voting", "kind"),
    [
        (rw.C45Classifier(), "soft", Forest),
        (rw.C45Classifier(), "hard", Committee),
        (rw.CARTClassifier(prune=False, max_depth=3), "hard", Forest),
        (rw.NaiveBayesClassifier(), "soft", Committee),
        (rw.OneRClassifier(), "hard", Committee),
    ],
)
def test_answers_are_the_mean_or_the_vote_of_the_members(base, voting, kind, tmp_path):
    X, y = mixed_table(0)
    model = rw.BaggingClassifier(estimator=base, n_estimators=5, voting=voting, oob_score=True).fit(X, y)
    outputs, counts = map(np.array, zip(*member_outputs(model, X, y), strict=True))
    if voting == "hard":
        outputs = np.eye(3)[outputs.round(11).argmax(axis=2)]
    assert isinstance(model.model_.shape, kind)
    assert_allclose(model.predict_proba(X), outputs.mean(axis=0), atol=1e-9)
    left_out = (outputs * (counts == 0)[:, :, None]).sum(axis=0)
    right = model.classes_[left_out.round(9).argmax(axis=1)] == y
    assert model.oob_score_ == pytest.approx(right[left_out.any(axis=1)].mean())
    assert_array_equal(reloaded(model, tmp_path).predict_proba(X), model.predict_proba(X))
    assert "5" in model.describe().splitlines()[0]


def test_hard_votes_of_the_default_trees_come_in_whole_shares():
    X, y = mixed_table(1)
    shares = rw.BaggingClassifier(n_estimators=7, voting="hard").fit(X.select("count", "flag"), y).predict_proba(X)
    assert_allclose(shares * 7, np.rint(shares * 7), atol=1e-9)


def test_a_bootstrap_leaves_out_about_a_third():
    counts = rw.BaggingClassifier().sampling(100_000).draw(np.ones(100_000), 1)
    assert counts.sum() == 100_000
    assert np.mean(counts == 0) == pytest.approx(np.exp(-1), abs=0.005)
    assert (
        rw.BaggingClassifier(bootstrap=False, max_samples=30).sampling(100).draw(np.ones(100), 1).tolist().count(1)
        == 30
    )


def test_a_bootstrap_draws_by_weight():
    weights = np.tile([1.0, 2.0, 5.0, 1e-9], 25_000)
    drawn = rw.BaggingClassifier().sampling(100_000).draw(weights, 1).reshape(-1, 4) / 2
    assert_allclose(drawn.mean(axis=0), [0.5, 1, 2.5, 0], atol=0.03)
    assert_allclose(drawn.var(axis=0), [0.5, 1, 2.5, 0], atol=0.08)


@pytest.mark.parametrize("ensemble", [rw.BaggingClassifier, rw.AdaBoostClassifier])
@pytest.mark.parametrize("base", [LogisticRegression(), KNeighborsClassifier(), LinearSVC()], ids=repr)
def test_a_scikit_learn_member_takes_text_and_pickles_but_does_not_save(ensemble, base, tmp_path):
    X, y = mixed_table(2, n_classes=2, gaps=0)
    X = X.drop("day")
    model = ensemble(estimator=base, n_estimators=3).fit(X, y)
    assert model.score(X, y) > 0.8
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert type(base).__name__ in model.describe()
    with pytest.raises(rw.ExportError, match="pickle"):
        model.save(tmp_path / "model.rwm")
    assert not list(tmp_path.iterdir())


def test_a_scikit_learn_member_that_misses_a_class_stays_aligned():
    X = np.arange(100.0)[:, None]
    y = np.array(["a"] + ["b"] * 49 + ["c"] * 50)
    model = rw.BaggingClassifier(estimator=DecisionTreeClassifier(), n_estimators=10).fit(X, y)
    assert_allclose(model.predict_proba([[25], [75]]), [[0, 1, 0], [0, 0, 1]])


def test_bagged_lines_recover_a_line():
    X = np.arange(50.0)[:, None]
    model = rw.BaggingRegressor(estimator=LinearRegression(), n_estimators=3).fit(X, 2 * X[:, 0] + 1)
    assert_allclose(model.predict([[100]]), [201])


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("c45", "must be an estimator"),
        (rw.C45Classifier, "must be an estimator"),
        (LinearRegression(), "needs a classifier"),
        (rw.C45Classifier(confidence=3), "confidence"),
        (rw.C45Classifier(class_weight="balanced"), "Set it on the BaggingClassifier"),
    ],
)
def test_an_unsuitable_base_learner_is_refused(base, message):
    with pytest.raises(rw.ParameterError, match=message):
        rw.BaggingClassifier(estimator=base).fit(*mixed_table(0, 30))


def test_a_committee_with_a_bad_weight_does_not_load(tmp_path):
    model = rw.BaggingClassifier(estimator=rw.C45Classifier(), n_estimators=2, voting="hard").fit(*mixed_table(0))
    model.model_.shape.weights[0] = -1
    with pytest.raises(rw.ModelFileError, match="weight"):
        reloaded(model, tmp_path)
