"""TreeClassifier and RuleSetClassifier, as users call them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import rulewood as rw
from rulewood.models.splits import SPREAD
from tests.support import mixed_table, reloaded

both = pytest.mark.parametrize("learner", [rw.TreeClassifier, rw.RuleSetClassifier])


def size_of(model):
    return model.n_leaves_ if isinstance(model, rw.TreeClassifier) else model.n_rules_


def budget(learner, size):
    return {"max_leaves" if learner is rw.TreeClassifier else "max_rules": size}


@both
@pytest.mark.parametrize("size", [1, 2, 5, 9])
def test_the_budget_is_hard_and_is_used(learner, size):
    model = learner(**budget(learner, size)).fit(*mixed_table(0, 800, n_classes=5))
    assert size * 0.7 <= size_of(model) <= size


@pytest.mark.parametrize("most", [1, 2])
def test_no_rule_on_the_curve_is_too_long(most):
    X, y = mixed_table(1, 800)
    model = rw.RuleSetClassifier(max_conditions=most).fit(X, y)
    assert model.score(X, y) > 0.6
    for size in model.size_curve()["rules"]:
        point = model.at_size(size)
        assert point.n_conditions_ <= most * (size - 1)
        assert max(map(len, point.model_.shape.rules)) <= most


@both
@pytest.mark.parametrize("n_rows", [3_000, 90_000])
def test_a_policy_is_recovered_with_its_own_round_numbers(learner, n_rows):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"income": rng.uniform(0, 9e4, n_rows), "debt": rng.random(n_rows), "noise": rng.random(n_rows)})
    y = ((X["income"] > 31_000) & (X["debt"] <= 0.45)).to_numpy()
    model = learner().fit(X, y)
    assert model.score(X, y) == 1
    assert size_of(model) <= 3
    assert " 31000" in model.describe() and " 0.45" in model.describe()


@both
def test_exclusive_or_is_found_among_noise(learner):
    X = np.random.default_rng(0).integers(2, size=(600, 6))
    model = learner().fit(X, X[:, 2] ^ X[:, 4])
    assert model.score(X, X[:, 2] ^ X[:, 4]) == 1
    assert size_of(model) <= 4
    assert model.feature_importances_[[2, 4]].sum() == pytest.approx(1)


@both
def test_noise_in_a_large_table_gives_no_test(learner):
    rng = np.random.default_rng(0)
    assert size_of(learner().fit(rng.normal(size=(12_000, 8)), rng.random(12_000) < 0.4)) == 1


@both
def test_a_rare_class_gets_its_rule(learner):
    rng = np.random.default_rng(0)
    X = rng.random((30_000, 5))
    y = (X[:, 1] > 0.95) & (X[:, 3] > 0.95)
    assert learner().fit(X, y).predict(X[y]).mean() > 0.95


@both
def test_one_useful_column_among_hundreds(learner):
    X = np.random.default_rng(0).normal(size=(300, 400))
    model = learner().fit(X, X[:, 333] > 0)
    assert model.model_.shape.used_columns().tolist() == [333]


@both
@pytest.mark.parametrize("like", [-1.0, 1.0])
def test_a_gap_goes_where_it_belongs(learner, like):
    x = np.concatenate([np.full(100, -1.0), np.full(200, 1.0), np.full(30, np.nan)])
    model = learner().fit(x[:, None], np.nan_to_num(x, nan=like) > 0)
    assert model.predict([[np.nan]])[0] == (like > 0)
    assert size_of(model) == 2


def test_each_row_reaches_one_leaf_and_the_counts_are_real():
    X, y = mixed_table(2, 500)
    model = rw.TreeClassifier().fit(X, y)
    assert SPREAD not in model.model_.shape.splits.missing
    assert model.rules()["rows"].to_list() == model.rules(X, y)["rows"].to_list()
    assert model.rules()["rows"].min() >= 1


@both
def test_costs_decide_which_test_the_budget_buys(learner):
    cells = [(1, 0, "bad", 180), (1, 0, "good", 20), (0, 0, "bad", 15), (0, 0, "good", 485)]
    cells += [(0, 1, "bad", 100), (0, 1, "good", 200), (1, 1, "bad", 0)]
    X, y = pl.DataFrame([cell[:2] for cell in cells], ["p", "q"], orient="row"), [cell[2] for cell in cells]
    X = X.with_columns(either=pl.col("p") | pl.col("q")).drop("q")
    for costs, column in [(None, "p"), ({("bad", "good"): 10}, "either")]:
        model = learner(costs=costs, **budget(learner, 2)).fit(X, y, sample_weight=[cell[3] for cell in cells])
        assert X.columns[model.feature_importances_.argmax()] == column
    assert model.predict_proba(X[:1])[0, 0] == pytest.approx(280 / 500, abs=0.05)


@both
@pytest.mark.parametrize("n_rows", [1_000, 20_000])
def test_probabilities_are_calibrated(learner, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 30_000, 4))
    y = rng.random(len(X)) < 1 / (1 + np.exp(1 - 1.5 * X[:, 0] + X[:, 1]))
    said = learner().fit(X[:n_rows], y[:n_rows]).predict_proba(X[n_rows:])[:, 1]
    groups = np.unique(said, return_inverse=True)[1]
    assert np.abs(np.bincount(groups, said - y[n_rows:])).sum() / len(said) < 0.05


@both
def test_row_order_copies_and_threads_change_nothing(learner):
    X, y = mixed_table(3, 400)
    copies = np.random.default_rng(0).integers(1, 4, size=400)
    rows = np.random.default_rng(1).permutation(np.arange(400).repeat(copies))
    weighted, repeated = learner(n_jobs=1).fit(X, y, sample_weight=copies), learner(n_jobs=2).fit(X[rows], y[rows])
    assert weighted.describe() == repeated.describe()


@both
def test_survey_weights_do_not_inflate_the_model(learner):
    X, y = mixed_table(4, 600)
    assert size_of(learner().fit(X, y, sample_weight=np.full(600, 5000))) == size_of(learner().fit(X, y))


@both
def test_each_point_of_a_saved_curve_is_a_model_that_scores_as_listed(learner, tmp_path):
    (X, y), (X_new, y_new) = mixed_table(5, 400, n_classes=2), mixed_table(6, 200, n_classes=2)
    fitted = learner(costs={("c0", "c1"): 3}).fit(X, y)
    model = reloaded(fitted, tmp_path)
    assert model.at_size(size_of(model)).describe() == fitted.describe()
    for curve, cells, labels in [(model.size_curve(), X, y), (model.size_curve(X_new, y_new), X_new, y_new)]:
        sizes = curve[:, 0]
        assert sizes.filter(curve["chosen"]).to_list() == [size_of(model)]
        assert sizes[0] == 1 and sizes[-1] > size_of(model)
        for size, row in zip(sizes, curve.iter_rows(named=True), strict=True):
            point = model.at_size(size)
            wrong = point.predict(cells) != labels
            assert size_of(point) == size
            assert row["accuracy"] == pytest.approx(1 - wrong.mean())
            assert row["cost"] == pytest.approx(np.mean(wrong * np.where(labels == "c0", 3, 1)))
            assert row["log_loss"] == pytest.approx(log_loss(labels, point.predict_proba(cells)))
    assert reloaded(model.at_size(3), tmp_path).describe() == fitted.at_size(3).describe()


@both
def test_a_damaged_curve_is_refused(learner):
    model = learner().fit(*mixed_table(7))
    name = "curve_column" if learner is rw.TreeClassifier else "curve_conditions"
    model.model_ = replace(model.model_, record=model.model_.record | {name: model.model_.record[name] + 99})
    with pytest.raises(rw.ModelFileError, match="size curve"):
        model.at_size(4)
    with pytest.raises(rw.ParameterError, match="size is 0"):
        model.at_size(0)


@both
@pytest.mark.parametrize("stress", ["costs", "class_weight", "sample_weight"])
def test_heavy_rows_do_not_make_noise_look_like_signal(learner, stress):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 6))
    y = (X[:, 0] > 1) ^ (rng.random(8000) < 0.1)
    settings = {"costs": {"costs": {(True, False): 5}}, "class_weight": {"class_weight": {True: 5, False: 1}}}
    weights = rng.integers(1, 9, size=8000) ** 2 if stress == "sample_weight" else None
    assert size_of(learner(**settings.get(stress, {})).fit(X, y, weights)) <= 6


@both
def test_threads_that_share_the_search_leave_no_trace(learner):
    X, y = mixed_table(0, 1500, n_classes=5)
    assert learner(n_jobs=3).fit(X, y).describe() == learner(n_jobs=1).fit(X, y).describe()
