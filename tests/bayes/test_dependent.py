import tracemalloc
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rulewood as rw
from rulewood.learn.bayes import kdb, search
from rulewood.learn.bayes.counting import Rows, Source
from rulewood.learn.bayes.tables import Node, Smoothing, count_nodes, estimate
from tests.bayes.oracles import by_enumeration, by_plan, entropy, random_network
from tests.support import AWKWARD, exclusive_or, mixed_table, reloaded

LEARNERS = [rw.TANClassifier, rw.AODEClassifier, rw.KDBClassifier, rw.BayesNetClassifier]
LOOPY = [
    ("colour", "class"),
    ("size", "class"),
    ("class", "day"),
    ("colour", "count"),
    ("count", "day"),
    ("size", "flag"),
    ("flag", "day"),
]


def chained(seed, n_rows=1500, n_columns=6):
    """Text columns that each depend on the class and on two earlier ones."""
    rng = np.random.default_rng(seed)
    y, columns = rng.integers(2, size=n_rows), []
    for _ in range(n_columns):
        causes = [columns[i] for i in rng.permutation(len(columns))[:2]]
        columns.append(
            np.where(rng.random(n_rows) < rng.uniform(0.2, 0.7), rng.integers(3, size=n_rows), sum(causes, y) % 3)
        )
    return pl.DataFrame({f"x{i}": column.astype(str) for i, column in enumerate(columns)}), y


def information(X, y, one, other):
    """I(one; other | y)."""
    a, b = X[one].cast(int), X[other].cast(int)
    return entropy(np.c_[a, y]) + entropy(np.c_[b, y]) - entropy(np.c_[a, b, y]) - entropy(y)


@pytest.mark.parametrize(
    "model",
    [
        *(learner() for learner in LEARNERS),
        rw.KDBClassifier(k=3, selective=False),
        rw.AODEClassifier(weighted=True, alpha=0.5, max_cells=12),
        rw.BayesNetClassifier(structure=LOOPY),
        rw.BayesNetClassifier(criterion="bdeu", equivalent_rows=50),
    ],
    ids=repr,
)
def test_gaps_are_summed_out_exactly(model, tmp_path):
    model = reloaded(model.fit(*mixed_table(0, 600)), tmp_path)
    X, _ = mixed_table(1, 25, gaps=0.35)
    network, values = model.model_.shape, model.model_.encode(X).values
    assert_allclose(model.predict_proba(X), [by_enumeration(network, row) for row in values.T], rtol=1e-9)
    assert_allclose(model.predict_proba(X), [by_plan(network, row) for row in values.T], rtol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_tan_is_the_tree_of_most_information(seed):
    X, y = chained(seed, n_columns=5)
    amounts = {pair: information(X, y, *pair) for pair in combinations(X.columns, 2)}

    def spans(pairs):
        return np.linalg.matrix_rank([[(name == a) - (name == b) for name in X.columns] for a, b in pairs]) == 4

    best = max(filter(spans, combinations(amounts, 4)), key=lambda pairs: sum(map(amounts.get, pairs)))
    assert {tuple(sorted(arc)) for arc in rw.TANClassifier().fit(X, y).arcs_ if "class" not in arc} == set(best)


def test_aode_follows_its_formula():
    X, y = chained(0, 200, 4)
    cells = X.cast(int).to_numpy()

    def score(row, label):
        total = 0
        for i in range(4):
            both = (y == label) & (cells[:, i] == row[i])
            others = [((cells[both, j] == row[j]).sum() + 1) / (both.sum() + 3) for j in range(4) if j != i]
            total += (y == label).mean() * (both.sum() + 1) / ((y == label).sum() + 3) * np.prod(others)
        return total

    scores = np.array([[score(row, label) for label in (0, 1)] for row in cells[:20]])
    ours = rw.AODEClassifier(alpha=1, back_off=False).fit(X, y).predict_proba(X[:20])
    assert_allclose(ours, scores / scores.sum(axis=1, keepdims=True))


def test_kdb_takes_the_best_earlier_columns_as_parents():
    X, y = chained(1)
    order = sorted(
        X.columns, key=lambda name: entropy(np.c_[X[name].cast(int), y]) - entropy(X[name].cast(int).to_numpy())
    )
    expected = {
        (parent, child)
        for place, child in enumerate(order)
        for parent in sorted(order[:place], key=lambda other: -information(X, y, other, child))[:2]
    }
    assert {arc for arc in rw.KDBClassifier(k=2, selective=False).fit(X, y).arcs_ if "class" not in arc} == expected


def test_held_out_errors_equal_refitting_without_each_row():
    model, smoothing = rw.KDBClassifier(), Smoothing(0.5, back_off=False)
    data = model.encode(*chained(2, 40, 3))
    rows, nodes = Rows.of(data, model.learn_variables(data)), [Node(0), Node(1, (0,)), Node(2, (1, 0))]
    ladder = kdb._Ladder.of(nodes, estimate(count_nodes(Source.of(rows), nodes), smoothing), smoothing)
    expected = np.zeros((3, 3))
    for row, k in product(range(40), range(3)):
        others = np.arange(40) != row
        odds = np.bincount(data.y[others]).astype(float)
        for child, parents, _ in nodes:
            alike = others & (rows.states[list(parents[:k])] == rows.states[list(parents[:k]), row, None]).all(axis=0)
            same = alike & (rows.states[child] == rows.states[child, row])
            odds *= (np.bincount(data.y[same], minlength=2) + 0.5) / (np.bincount(data.y[alike], minlength=2) + 1.5)
            expected[child, k] += (1 - odds[data.y[row]] / odds.sum()) ** 2
    assert_allclose(kdb.held_out_errors(rows, ladder), expected)


def test_selective_kdb_drops_what_does_not_help():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    X = {"signal": y ^ (rng.random(400) < 0.1)} | {f"copy{i}": y ^ (np.arange(400) % 3 == 0) for i in range(8)}
    model = rw.KDBClassifier(k=0).fit(X, y)
    assert 0 in model.model_.shape.used_columns() and len(model.model_.shape.used_columns()) < 4


def test_a_sparse_table_leans_on_the_simpler_one():
    X = pl.DataFrame({"u": pl.Series(["p"] * 100, dtype=pl.Enum(["p", "q"])), "v": ["r"] * 98 + ["s"] * 2})
    arcs, y = [("class", "v"), ("u", "v")], ["a"] * 100
    leaning, even = (rw.BayesNetClassifier(structure=arcs, back_off=b).fit(X, y).to_network() for b in (True, False))
    assert_allclose(even.table("v")[0, 1], 0.5)
    assert_allclose(leaning.table("v")[0, 1], np.array([99, 3]) ** 0.6 / (99**0.6 + 3**0.6))


@pytest.mark.parametrize("learner", LEARNERS[:3])
def test_counts_from_batches_give_the_same_model(learner):
    model = learner()
    data = model.encode(*mixed_table(3))
    variables = model.learn_variables(data)
    batches = [Rows.of(data.reweighted(1.0 * (np.arange(300) % 3 == part)), variables) for part in range(3)]
    source = Source(variables.n_states, 3, lambda function, *more: sum(function(rows, *more) for rows in batches))
    assert_array_equal(
        model.learn_from(source, variables, data.schema).shape.log_cells, model.learn(data).shape.log_cells
    )


@pytest.mark.parametrize(
    "model", [rw.KDBClassifier(selective=False), rw.BayesNetClassifier(criterion="bdeu", equivalent_rows=100)]
)
def test_max_cells_bounds_every_step(model):
    X, y = chained(0, 3000, 16)
    wide, narrow = (
        max(step.n_cells for step in model.set_params(max_cells=n).fit(X, y).model_.shape.members[0].steps)
        for n in (10**5, 27)
    )
    assert narrow <= 27 < wide


@pytest.mark.filterwarnings("ignore:Column .* looks like an identifier")
@pytest.mark.parametrize("learner", LEARNERS)
def test_ten_thousand_levels_join_no_pair(learner):
    rng = np.random.default_rng(0)
    y, ids = rng.integers(2, size=20_000), np.arange(20_000) // 2
    model = learner()
    data = model.encode(pl.DataFrame({"a": ids, "b": rng.permutation(ids), "signal": y}).cast(str), y)
    model.fit(*exclusive_or())  # Compiling takes memory too.
    tracemalloc.start()
    model.fit_encoded(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6 and model.model_.shape.log_cells.size < 50_000
    assert (model.model_.outputs(data.values).argmax(axis=1) == y).mean() > 0.99


def test_search_obeys_required_and_forbidden_arcs():
    X, y = chained(0)
    free = set(rw.BayesNetClassifier().fit(X, y).arcs_)
    forbidden = sorted(free)[:2] + sorted(free)[-2:]
    required = [pair for pair in product(X.columns, repeat=2) if pair[0] > pair[1] and not {pair, pair[::-1]} & free][
        :1
    ]
    arcs = set(rw.BayesNetClassifier(required=[*required, ("x0", "class")], forbidden=forbidden).fit(X, y).arcs_)
    assert {*required, ("x0", "class")} <= arcs and required and not arcs & set(forbidden)
    children = [child for _, child in rw.BayesNetClassifier(max_parents=1).fit(X, y).arcs_]
    assert len(children) == len(set(children))


def test_search_among_many_columns_looks_only_at_likely_pairs(monkeypatch):
    monkeypatch.setattr(search, "_ALL_PAIRS_UP_TO", 4)
    X, y = exclusive_or()
    X = X.with_columns(pl.Series(f"n{i}", np.random.default_rng(i).integers(2, size=120)) for i in range(20))
    assert rw.BayesNetClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"structure": [("u", "v"), ("v", "class"), ("class", "u")]}, "cycle: 'u' -> 'v' -> 'class' -> 'u'"),
        ({"required": [("u", "u")]}, "cycle"),
        ({"required": [("u", "klass")]}, "Did you mean 'class'"),
        ({"required": [("u", "v")], "forbidden": [("u", "v")]}, "both required and forbidden"),
        ({"required": [("u", "v"), ("class", "v")], "max_parents": 1}, "max_parents is 1"),
        ({"structure": [], "required": [("u", "v")]}, "whole graph"),
        ({"structure": "u -> v"}, "pairs of names"),
    ],
)
def test_bad_arcs_are_explained(settings, message):
    with pytest.raises(rw.ParameterError, match=message):
        rw.BayesNetClassifier(**settings).fit(*exclusive_or())


def test_a_given_structure_that_is_too_wide_is_refused():
    X = np.random.default_rng(0).integers(4, size=(50, 24))
    arcs = [("class", "x0"), *((f"x{a}", f"x{b}") for a in range(16) for b in range(16, 24) if (a + b) % 8 < 3)]
    arcs += [(f"x{a}", f"x{b}") for a, b in combinations(range(16), 2) if b - a in (1, 3, 5, 8, 11)]
    with pytest.raises(rw.RulewoodError, match="too wide"):
        rw.BayesNetClassifier(structure=arcs).fit(X, np.arange(50) % 40)


@pytest.mark.parametrize(
    "model", [rw.NaiveBayesClassifier(), rw.TANClassifier(), rw.BayesNetClassifier(structure=LOOPY)], ids=repr
)
def test_to_network_answers_as_the_classifier_does(model):
    X, y = mixed_table(0, gaps=0.3)
    assert_allclose(model.fit(X, y).to_network().query("class", X).to_numpy(), model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("learner", [rw.NaiveBayesClassifier, *LEARNERS])
def test_describe_uses_the_tables_own_words(learner):
    X, y = pl.DataFrame({"a,b": AWKWARD * 60, "size": np.arange(600)}), np.arange(600) % 10 // 5 + np.arange(600) // 300
    text = learner().fit(X, y).describe()
    assert all(level in text for level in AWKWARD) and "`a,b`" in text and "  >" in text
    assert len(learner().fit(X, y).describe(5).splitlines()) < 12


def test_damaged_networks_are_refused():
    model = rw.KDBClassifier(k=2, selective=False).fit(*mixed_table(0)).model_
    beliefs = random_network(0)[0].model_
    for whole, name in [
        (model, name) for name in ("prior", "weights", "first_table", "family", "order", "log_cells")
    ] + [(beliefs, "family"), (beliefs, "cells")]:
        part = getattr(whole.shape, name)
        for damaged in (part[:-1], part + 1, part[None], -part - 2):
            with pytest.raises(rw.ModelFileError):
                replace(whole.shape, **{name: damaged}).validate(whole.schema)
    variables = model.shape.variables
    for name in ("columns", "n_states", "n_edges"):
        with pytest.raises(rw.ModelFileError):
            replace(variables, **{name: getattr(variables, name) + 1}).validate(model.schema)
