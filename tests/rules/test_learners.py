"""The rule learners, against brute force, hand-worked values and Weka's output."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import power_divergence

import rulewood as rw
from benchmarks.accuracy import cross_validate
from rulewood.learn.rules import description_length as dl
from rulewood.learn.rules.foil import foil_gain, grow
from rulewood.learn.rules.histogram import Histogram, make_buckets
from rulewood.learn.rules.row_sets import RowSets, draw, packed
from rulewood.learn.rules.specialising import likelihood_ratio
from rulewood.table.encoding import encode_training
from tests.catalog import COVERING
from tests.rules.printed import assert_same_predictions
from tests.support import buys_computer, mixed_table

covering = pytest.mark.parametrize("learner", COVERING, ids=repr)
every = pytest.mark.parametrize("learner", [*COVERING, rw.OneRClassifier()], ids=repr)


def fresh(learner, **settings):
    return type(learner)(**learner.get_params() | settings)


def listed(model):
    return model.rules().select("rule", "class", "rows").rows()


def truth_table(n_columns, copies):
    return pl.DataFrame(
        list(itertools.product("ny", repeat=n_columns)) * copies, list("abcde")[:n_columns], orient="row"
    )


def best_gain_by_brute_force(data, rows):
    def weigh(chosen):
        return data.weights[chosen & (data.y == 1)].sum(), data.weights[chosen].sum()

    (big_p, big_t), best = weigh(rows), 0
    for column, cells in zip(data.schema.columns, data.values, strict=True):
        for value in np.unique(cells[rows & ~np.isnan(cells)]):
            for passing in [cells == value] if column.is_category else [cells <= value, cells >= value]:
                p, t = weigh(rows & passing)
                best = max(best, p * (math.log2((p + 1) / (t + 1)) - math.log2((big_p + 1) / (big_t + 1))))
    return best


@pytest.mark.parametrize("seed", range(8))
def test_each_grown_condition_has_the_best_gain_of_all(seed):
    rng = np.random.default_rng(seed)
    data = encode_training(*mixed_table(seed, n_classes=2), rng.uniform(0.2, 3, 300) if seed % 2 else None)
    sets, rows = RowSets(data), rng.random(300) < 0.7
    empty = Histogram.empty(make_buckets(data, [2, 5, 16, 256][seed // 2], 1), data.y, sets.weights, 2)
    steps = list(grow(sets, empty.of(sets.everything).of(packed(rows)), (), 1e-9, None))
    assert len(steps) > 1
    for step in steps:
        assert step.gain == pytest.approx(best_gain_by_brute_force(data, rows))
        before = np.bincount(data.y[rows], data.weights[rows])[::-1]
        rows = rows & step.condition.holds(data.values[step.condition.column])
        after = np.bincount(data.y[rows], data.weights[rows], 2)[::-1]
        assert (step.positive, step.negative) == pytest.approx(after)
        assert step.gain == pytest.approx(foil_gain(*after, *before))


def test_description_lengths_match_wekas():
    assert [dl.rule_bits(k, 10.0) for k in (1.0, 2.0, 3.0)] == pytest.approx([2.344978, 4.109640, 5.863384])
    assert dl.data_bits((0.0, 0.0), (5.0, 9.0), 5 / 14) == pytest.approx(17.907920)
    assert dl.data_bits((4.0, 1.0), (5.0, 9.0), 5 / 14) == pytest.approx(12.103025)


def test_held_out_rows_are_a_fair_third():
    flags, times = np.arange(200) % 2 == 0, np.zeros(200)
    for seed in np.random.default_rng(0).integers(2**63, size=1000).tolist():
        draw(packed(flags), 3, seed, out := np.zeros(4, np.uint64))
        times += (chosen := np.unpackbits(out.view(np.uint8), bitorder="little")[:200])
        assert chosen.sum() == 33
    assert not times[~flags].any() and times[flags].min() > 270 and times[flags].max() < 390


def test_ripper_finds_a_planted_concept_under_noise():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.integers(10, size=(3000, 5)), list("abcde"))
    y = ((X["a"] > 6) & (X["b"] <= 4) | (X["c"] > 8)).to_numpy() ^ (rng.random(3000) < 0.05)
    found = {frozenset(rule.split(" AND ")) for rule in rw.RipperClassifier().fit(X, y).rules()["rule"]}
    assert found == {frozenset(["a > 6.5", "b <= 4.5"]), frozenset(["c > 8.5"]), frozenset(["otherwise"])}


def test_pruning_and_revising_shorten_rippers_rules():
    X, y = mixed_table(0, 3000)
    settings = [{"prune": False}, {"n_passes": 0}, {}]
    unpruned, unrevised, revised = (rw.RipperClassifier(**each).fit(X, y).model_.shape for each in settings)
    assert unpruned.n_conditions / unpruned.n_rules > unrevised.n_conditions / unrevised.n_rules
    assert unrevised.n_conditions > revised.n_conditions


def test_part_gives_wekas_rules():
    expected = [("age = 31..40", "yes", 4), ("student = no", "no", 5), ("otherwise", "yes", 5)]
    assert listed(rw.PARTClassifier().fit(*buys_computer())) == expected


@pytest.mark.parametrize("learner", [rw.PARTClassifier, rw.C45RulesClassifier])
def test_threads_that_share_a_search_leave_no_trace(learner, monkeypatch):
    monkeypatch.setattr("rulewood.learn.rules.partial_tree._CELLS_A_THREAD", 1)
    monkeypatch.setattr("rulewood.learn.rules.from_tree._ROWS_WORTH_SHARING", 1)
    monkeypatch.setattr("rulewood.learn.rules.from_tree._PATHS_A_JOB", 5)
    X, y = mixed_table(0, 2500)
    assert learner(n_jobs=3).fit(X, y).describe() == learner(n_jobs=1).fit(X, y).describe()


@pytest.mark.parametrize("settings", [{}, {"ordered": False}, {"criterion": "entropy"}])
def test_cn2_finds_the_same_rules_from_counted_and_uncounted_rows(settings, monkeypatch):
    X, y = mixed_table(1, 400, n_classes=5)
    usual = rw.CN2Classifier(**settings).fit(X, y).describe()
    monkeypatch.setattr("rulewood.learn.rules.cn2._Beam._histogram", lambda _, rows, parent: parent.of(rows))
    assert rw.CN2Classifier(**settings).fit(X, y).describe() == usual


def test_oner_gives_wekas_rules():
    model = rw.OneRClassifier().fit(*buys_computer())
    assert [rule[:2] for rule in listed(model)[:-1]] == [
        ("age = 31..40", "yes"),
        ("age = <=30", "no"),
        ("age = >40", "yes"),
    ]
    assert model.score(*buys_computer()) == pytest.approx(10 / 14)


def test_oner_buckets_by_hand():
    X, y = pl.DataFrame({"x": [*range(1, 13), None]}), list("aabaa" + "bab" + "bb" + "aa" + "b")
    model = rw.OneRClassifier(min_samples_bucket=3).fit(X, y)
    expected = [("x <= 5.5", "a", 5), ("5.5 < x <= 10.5", "b", 5), ("x > 10.5", "a", 2), ("x is missing", "b", 1)]
    assert listed(model)[:-1] == expected


@pytest.mark.parametrize(
    ("make", "peer", "name"),
    [
        (rw.OneRClassifier, "weka-oner", "glass"),
        (rw.OneRClassifier, "weka-oner", "labor"),
        (rw.PARTClassifier, "weka-part", "diabetes"),
    ],
)
def test_accuracy_equals_wekas_where_the_algorithm_leaves_no_choice(make, peer, name, shared):
    theirs = pl.read_csv(shared / "reference" / "suite.csv").filter(peer=peer, dataset=name)["accuracy"].item()
    assert cross_validate(make, name).accuracy == pytest.approx(theirs, abs=1e-4)


def test_likelihood_ratio_is_the_g_statistic():
    counts, shares = np.array([12.0, 3, 5]), np.array([0.2, 0.5, 0.3])
    assert likelihood_ratio(counts, shares) == pytest.approx(power_divergence(counts, 20 * shares, lambda_=0).statistic)


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_finds_the_best_pair_of_conditions(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(4, size=(150, 3)), rng.integers(3, size=150)
    tests = [passing for cells in X.T for cut in range(3) for passing in (cells <= cut, cells > cut)]
    covers = [y[one & other] for one, other in itertools.product(tests, repeat=2)]
    best = max((np.bincount(labels).max() + 1) / (len(labels) + 3) for labels in covers if len(labels) > 1)
    first = rw.CN2Classifier(beam_width=20, max_conditions=2, alpha=1).fit(X, y).model_.shape.counts[0]
    assert (first.max() + 1) / (first.sum() + 3) == pytest.approx(best)


def test_the_significance_test_keeps_noise_out():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.integers(2, size=300)
    assert rw.CN2Classifier(alpha=1e-9).fit(X, y).n_rules_ == 1
    assert rw.CN2Classifier(alpha=1).fit(X, y).n_rules_ > 20


def test_unordered_rules_refuse_entropy():
    with pytest.raises(rw.ParameterError, match="ordered=False"):
        rw.CN2Classifier(ordered=False, criterion="entropy").fit(*buys_computer())


def test_rules_from_a_tree_undo_its_repeated_subtree():
    X = truth_table(4, 10)
    y = (X["a"] == "y") & (X["b"] == "y") | (X["c"] == "y") & (X["d"] == "y")
    model = rw.C45RulesClassifier().fit(X, y)
    found = {frozenset(rule.split(" AND ")) for rule, label, _ in listed(model) if label}
    assert found == {frozenset(["a = y", "b = y"]), frozenset(["c = y", "d = y"])}
    assert model.score(X, y) == 1


@covering
def test_max_rules_keeps_the_rules_that_matter(learner):
    X, y = mixed_table(0, 600)
    models = [fresh(learner, max_rules=most).fit(X, y) for most in (1, 3, 6)]
    assert [model.n_rules_ for model in models] == [1, 3, 6]
    assert models[0].score(X, y) + 0.05 < models[1].score(X, y) < models[2].score(X, y)


@every
def test_the_rule_table_on_the_training_rows_is_the_stored_one(learner):
    X, y = mixed_table(1)
    model = fresh(learner).fit(X, y)
    assert model.rules(X, y).equals(model.rules())
    shape, table = model.model_.shape, model.rules()
    right = shape.fired(model.model_.encode(X).values)[0] & (y == table["class"][0])
    assert table["accuracy"][0] == pytest.approx(right.sum() / table["rows"][0])
    assert table["lift"][0] == pytest.approx(table["accuracy"][0] / np.mean(y == table["class"][0]))
    assert model.predict_proba(X).min() > 0 and model.predict_proba(X).max() < 1


@every
def test_printed_rules_predict_the_same(learner):
    X, y = mixed_table(2)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    model = fresh(learner, costs={("c0", "c1"): 3.5, ("c2", "c1"): 1 / 3}).fit(X, y, weights)
    assert_same_predictions(model, rw.parse_rules(model.describe()), mixed_table(3)[0])


@every
def test_costs_move_the_decision_and_class_weight_the_rules(learner):
    X, y = mixed_table(0, n_classes=2)
    plain, costly = fresh(learner).fit(X, y), fresh(learner, costs={("c1", "c0"): 200}).fit(X, y)
    weighted = fresh(learner, class_weight={"c1": 5}).fit(X, y)
    assert_array_equal(costly.predict_proba(X), plain.predict_proba(X))
    shares = [np.mean(model.predict(mixed_table(1, 2000)[0]) == "c1") for model in (plain, costly, weighted)]
    assert min(shares[1:]) > shares[0]
    assert_allclose(weighted.predict_proba(X), fresh(learner).fit(X, y, np.where(y == "c1", 5, 1)).predict_proba(X))
