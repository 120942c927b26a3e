import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rulewood as rw
from benchmarks.accuracy import cross_validate
from benchmarks.tables import suite_set
from rulewood.learn.trees.grower import plant
from rulewood.learn.trees.pessimistic import Pessimism, estimated_errors
from rulewood.learn.trees.state import new_work
from tests.support import buys_computer, mixed_table, split_pair


def test_textbook_gains_and_ratios():
    model = rw.C45Classifier()
    data = model.encode(*buys_computer())
    table, root = plant(data, model.settings(data), data.weights, 1)
    root.advance(table, model.settings(data), work := new_work(table), 0)
    assert_allclose(work.gain, [0.246750, 0.029223, 0.151836, 0.048127], atol=1e-6)
    assert_allclose(work.ratio, [0.156428, 0.018773, 0.151836, 0.048849], atol=1e-6)


@pytest.mark.parametrize("kind", [rw.ID3Classifier, rw.C45Classifier])
def test_textbook_tree_and_rules(kind):
    model = kind().fit(*buys_computer())
    assert model.n_leaves_ == 5
    assert set(model.rules().select("rule", "class", pl.col("coverage") * 14, "accuracy").rows()) == {
        ("age = <=30 AND student = no", "no", 3, 1),
        ("age = <=30 AND student = yes", "yes", 2, 1),
        ("age = 31..40", "yes", 4, 1),
        ("age = >40 AND credit_rating = fair", "yes", 3, 1),
        ("age = >40 AND credit_rating = excellent", "no", 2, 1),
    }


def test_a_missing_value_blends_the_branches():
    model = rw.C45Classifier().fit(*buys_computer())
    assert_allclose(model.predict_proba([{"age": None, "student": "no", "credit_rating": "fair"}]), [[5 / 14, 9 / 14]])


@pytest.mark.parametrize(
    ("weight", "errors", "extra"),
    [(6, 0, 1.237797), (16, 1, 1.475715), (14, 5, 1.761120), (5, 0.5, 1.230521), (2, 1.6, 0.4)],
)
def test_estimated_errors(weight, errors, extra):
    assert estimated_errors(float(weight), float(errors), Pessimism.at(0.25)) == pytest.approx(errors + extra, abs=1e-6)


def test_c45_cuts_at_a_value_of_the_table_and_id3_at_the_midpoint():
    assert rw.C45Classifier().fit(*split_pair(0.001, 0.003)).rules()["rule"][0] == "x <= 0.001"
    assert rw.ID3Classifier().fit(*split_pair(0.001, 0.003)).rules()["rule"][0] == "x <= 0.002"


def test_id3_goes_on_through_a_split_that_gains_nothing():
    X, y = [[a, b] for a in "pq" for b in "pq"], [0, 1, 1, 0]
    assert rw.ID3Classifier().fit(X, y).score(X, y) == 1


def test_a_declared_level_with_no_rows_is_a_leaf_that_answers_as_its_parent():
    X, y = split_pair("p", "q", 40, 80)
    model = rw.C45Classifier().fit(X.cast(pl.Enum(["p", "q", "r"])), y)
    assert model.n_leaves_ == 3
    assert_allclose(model.predict_proba([{"x": "r"}]), [[1 / 3, 2 / 3]])


def test_laplace():
    assert_allclose(
        rw.C45Classifier(laplace=True).fit(*split_pair(1, 2)).predict_proba([{"x": 1}]), [[61 / 62, 1 / 62]]
    )


@pytest.mark.parametrize("model", [rw.C45Classifier(), rw.ID3Classifier(), rw.CARTClassifier(prune=False)], ids=repr)
def test_threads_that_share_a_tree_do_not_change_it(model):
    X, y = mixed_table(0, n_rows=20_000, gaps=0.3)
    alone, shared = (model.set_params(n_jobs=n_jobs).fit(X, y).model_.shape for n_jobs in (1, 4))
    for name in ("split", "child", "weight", "values"):
        assert_array_equal(getattr(alone, name), getattr(shared, name))


def test_leaves_and_training_errors_equal_j48(shared):
    for name, peer, leaves, _, _, errors in pl.read_csv(shared / "reference" / "j48_full.csv").rows():
        X, y, _ = suite_set(name)
        if name != "glass":  # J48 never cuts between values 1e-5 apart, as glass's refractive indices are.
            model = rw.C45Classifier(prune=peer == "weka-j48").fit(X, y)
            assert (model.n_leaves_, np.sum(model.predict(X) != y)) == (leaves, errors), (name, peer)


@pytest.mark.parametrize("name", ["anneal", "colic", "credit-a", "soybean", "titanic"])
def test_held_out_predictions_equal_j48(shared, name):
    reference = pl.read_parquet(shared / "reference" / "predictions.parquet").filter(dataset=name, peer="weka-j48")
    assert_array_equal(cross_validate(rw.C45Classifier, name).predictions, reference.sort("row")["predicted"])
