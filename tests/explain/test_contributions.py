import math
import weakref
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

import rulewood as rw
from rulewood.models.splits import SPREAD
from tests.explain.cases import NAMES, fitted, made, new_rows, outputs_of, quietly
from tests.support import buys_computer, mixed_table

UNDO = {"log-odds": expit, "log-score": lambda scores: softmax(scores, axis=1)}


def assert_additive(model, X, **options):
    parts = quietly(model.contributions, X, **options)
    totals = UNDO.get(parts.scale, np.asarray)(parts.base + parts.values.sum(axis=1))
    np.testing.assert_allclose(totals, outputs_of(model, X), rtol=0, atol=1e-9, equal_nan=False)
    np.testing.assert_allclose(parts.outputs(), totals, rtol=0, atol=1e-12)
    return parts


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", NAMES)
def test_base_and_terms_add_up_to_the_output(name, seed):
    model = fitted(name, seed)
    parts = assert_additive(model, new_rows(seed), approximate=seed == 2)
    unused = np.setdiff1d(np.arange(5), model.model_.shape.used_columns())
    assert parts.values.shape[:2] == (120, 5) and not parts.values[:, unused].any()


@pytest.mark.parametrize("name", NAMES)
def test_models_that_learned_nothing_and_empty_tables(name):
    X = pl.DataFrame({"x": [1.0] * 6})
    for y in ([0, 0, 0, 0, 1, 1], [1] * 6):
        model = quietly(made(name).fit, X, y)
        assert not assert_additive(model, X).values.any()
        assert len(set(quietly(model.explain, X)["reason"])) == 1
        assert quietly(model.plot).to_svg() and quietly(model.plot, row=X[0]).to_svg()
    assert len(fitted(name).contributions(new_rows(0)[:0]).values) == len(fitted(name).explain(new_rows(0)[:0])) == 0


def expected_score(forest, row, known):
    """The game: a known column follows the row, and any other follows the training weight."""

    def below(node):
        if not (children := forest.children(node)):
            return forest.values[forest.child[node]]
        split = forest.split[node]
        column, weights = forest.splits.column[split], forest.weight[children]
        taken = [test.holds(row[[column]])[0] for test in forest.splits.conditions(split)]
        assert any(taken) or forest.splits.missing[split] == SPREAD
        shares = np.array(taken) if column in known and any(taken) else weights / weights.sum()
        return sum(share * below(child) for share, child in zip(shares, children, strict=True) if share)

    score = forest.bias.copy()
    for root, first in zip(forest.roots, forest.first_score, strict=True):
        score[first : first + forest.values.shape[1]] += below(root)
    return score


def brute_force_shapley(forest, row):
    n = len(row)
    subsets = [frozenset(subset) for size in range(n + 1) for subset in combinations(range(n), size)]
    worth = {subset: expected_score(forest, row, subset) for subset in subsets}
    return [
        sum((worth[rest | {j}] - worth[rest]) / (n * math.comb(n - 1, len(rest))) for rest in subsets if j not in rest)
        for j in range(n)
    ]


@pytest.mark.parametrize(
    "model",
    [
        rw.C45Classifier(prune=False),
        rw.ID3Classifier(max_depth=5),
        rw.CARTClassifier(prune=False),
        rw.RandomForestClassifier(n_estimators=2, max_depth=5),
        rw.GradientBoostingClassifier(n_estimators=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_tree_shap_equals_brute_force(model):
    X, y = mixed_table(7, 150)
    X = X.with_columns(pl.col("colour").cast(pl.Enum(["red", "green", "blue", "grey", "pink", "never"])))
    rows = pl.concat([new_rows(7, 7), new_rows(8, 1).with_columns(colour=pl.lit("never"))])
    parts, values = quietly(model.fit(X, y).contributions, rows), quietly(model.model_.encode, rows).values
    for terms, row in zip(parts.values, values.T, strict=True):
        np.testing.assert_allclose(terms, brute_force_shapley(model.model_.shape, row), rtol=0, atol=1e-12)
    np.testing.assert_allclose(parts.base, expected_score(model.model_.shape, values[:, 0], ()), rtol=0, atol=1e-12)


def test_a_value_that_spreads_contributes_nothing():
    rows = new_rows(0)
    values = quietly(fitted("C45Classifier").contributions, rows).values
    np.testing.assert_allclose(values[rows.select(pl.all().is_null()).to_numpy()], 0, atol=1e-15)


def test_very_deep_trees():
    x = np.repeat(np.arange(1500.0), 2)[:, None]
    assert_additive(rw.CARTClassifier(prune=False).fit(x, x[:, 0] % 2), x[::100])
    wide = np.eye(300)
    model = rw.CARTClassifier(prune=False).fit(wide, np.arange(300) % 2)
    assert len(model.model_.shape.used_columns()) >= 150
    assert_additive(model, wide[::20])


def test_terms_depend_on_neither_threads_nor_neighbours():
    model, rows = made("RandomForestClassifier").fit(*mixed_table(0)), mixed_table(1, 700)[0]
    together = model.set_params(n_jobs=2).contributions(rows).values
    assert np.array_equal(together, model.set_params(n_jobs=1).contributions(rows).values)
    assert np.array_equal(together[333:334], model.contributions(rows[333]).values)


def test_naive_bayes_terms_are_the_textbook_ratios():
    X, y = buys_computer()
    row = {"age": "<=30", "income": "medium", "student": "yes", "credit_rating": "fair"}
    parts = rw.NaiveBayesClassifier(alpha=0).fit(X, y).contributions([row])
    ratios = np.array([2, 4, 6, 6]) / 9 / (np.array([3, 2, 1, 2]) / 5)
    assert (parts.scale, parts.classes, parts.columns) == ("log-odds", ("no", "yes"), tuple(row))
    np.testing.assert_allclose(parts.values[0], np.log(ratios)[:, None] * [-1, 1])
    np.testing.assert_allclose(parts.base, np.log([5 / 9, 9 / 5]))


@pytest.mark.parametrize("learner", [rw.NaiveBayesClassifier, rw.TANClassifier, rw.AODEClassifier])
def test_rows_that_rule_classes_out(learner):
    X = pl.DataFrame({"a": ["p", "p", "q"], "b": ["r", "r", "s"]})
    rows = pl.DataFrame({"a": ["p", "p", None, None], "b": ["r", "s", "s", None]})
    assert_additive(learner(alpha=0).fit(X, ["u", "u", "v"]), rows)


def test_a_rule_shares_its_step_among_its_columns_and_a_miss_among_those_that_failed():
    X = pl.DataFrame({"a": [0, 0, 1, 1] * 5, "b": [0, 1, 0, 1] * 5})
    model = rw.WrittenRules(text="IF a > 0.5 AND b > 0.5 THEN yes\nELSE no").fit(X, ["no", "no", "no", "yes"] * 5)
    parts, (low, *_, high) = assert_additive(model, X[:4]), model.predict_proba(X)[:, 1]
    base = (3 * low + high) / 4
    expected = [[(low - base) / 2] * 2, [low - base, 0], [0, low - base], [(high - base) / 2] * 2]
    np.testing.assert_allclose(parts.values[:, :, 1], expected)


def test_frames_follow_the_input():
    model, rows = fitted("CARTClassifier"), mixed_table(1, 9)[0]
    parts = model.contributions(rows)
    own = parts.to_frame()
    assert own["(class)"].to_list() == list(model.predict(rows))
    np.testing.assert_allclose(own.drop("(class)").sum_horizontal(), model.predict_proba(rows).max(axis=1))
    assert parts.to_frame("c2")["size"].to_list() == parts.values[:, 0, 2].tolist()
    with pytest.raises(rw.ParameterError, match="not a class"):
        parts.to_frame("c9")
    labelled = rows.to_pandas().set_axis(list("abcdefghi"))
    assert list(model.contributions(labelled).to_frame().index) == list(model.explain(labelled).index) == [*"abcdefghi"]


def test_path_changes_are_the_same_a_few_trees_at_a_time(monkeypatch):
    X, y = mixed_table(0)
    whole = rw.RandomForestClassifier(n_estimators=6).fit(X, y).contributions(X, approximate=True)
    monkeypatch.setattr("rulewood.explain.terms.forest._MEANS_AT_A_TIME", 200)
    parts = rw.RandomForestClassifier(n_estimators=6).fit(X, y).contributions(X, approximate=True)
    np.testing.assert_allclose(parts.values + parts.base, whole.values + whole.base, atol=1e-12)


def test_explaining_does_not_keep_a_forest_alive():
    X, y = mixed_table(0)
    model = rw.RandomForestClassifier(n_estimators=2).fit(X, y)
    model.explain(X[:1])
    forest = weakref.ref(model.model_.shape)
    del model
    assert forest() is None
