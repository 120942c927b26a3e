import json
import math
import pickle
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln

import rulewood as rw
from rulewood.cli.app import run
from rulewood.models import beliefs
from tests.bayes.oracles import random_network, restricted
from tests.support import buys_computer, mixed_table, reloaded


def lawn():
    return rw.BayesianNetwork(
        {
            "wet": {
                (True, "on"): {"yes": 0.99, "no": 0.01},
                (True, "off"): {"yes": 0.8, "no": 0.2},
                (False, "on"): {"yes": 0.9, "no": 0.1},
                (False, "off"): {"no": 1},
            },
            "rain": {True: 0.2, False: 0.8},
            "sprinkler": {True: {"on": 0.01, "off": 0.99}, False: {"on": 0.4, "off": 0.6}},
        },
        parents={"sprinkler": "rain", "wet": ["rain", "sprinkler"]},
    )


def grid(side, n_states=2):
    """Each variable depends on the one above and the one to its left: the width grows with the side."""
    parents = {
        f"{r},{c}": [f"{a},{b}" for a, b in ((r - 1, c), (r, c - 1)) if min(a, b) >= 0]
        for r in range(side)
        for c in range(side)
    }
    row = dict.fromkeys(range(n_states), 1 / n_states)
    return rw.BayesianNetwork(
        {name: dict.fromkeys(product(row, repeat=len(own)), row) if own else row for name, own in parents.items()},
        parents,
    )


def with_gaps(table, share, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame([c.clone().scatter(np.flatnonzero(rng.random(len(c)) < share), None) for c in table])


def test_by_hand():
    assert lawn().query("rain", given={"wet": "yes"}) == pytest.approx({True: 891 / 2491, False: 1600 / 2491})
    assert lawn().query("rain", given={"rain": "False", "wet": None}) == {True: 0, False: 1}
    assert lawn().most_probable({"wet": "yes"}) == {"wet": "yes", "rain": False, "sprinkler": "on"}
    assert lawn().log_probability({"wet": "yes"}) == pytest.approx(math.log(0.44838))


@pytest.mark.parametrize("seed", range(16))
def test_inference_equals_brute_force(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(beliefs, "_NARROW", 0)  # Plan for each piece of evidence, as a wide network does.
    network, joint = random_network(seed, zeros=0.3 * (seed % 4 > 1))
    cases = with_gaps(network.sample(6, random_state=seed), 0.6, seed)
    explanations = network.most_probable(cases)
    for row, case in enumerate(cases.iter_rows(named=True)):
        kept = restricted(joint, given := {name: state for name, state in case.items() if state is not None})
        assert network.log_probability(given) == pytest.approx(math.log(kept.sum()), abs=1e-12)
        assert kept[explanations.row(row)] == pytest.approx(kept.max(), rel=1e-9)
        for axis, name in enumerate(network.variables):
            expected = np.moveaxis(kept, axis, 0).reshape(joint.shape[axis], -1).sum(axis=1) / kept.sum()
            assert_allclose(list(network.query(name, given).values()), expected, atol=1e-12, rtol=0)
            assert_allclose(network.query(name, cases).row(row), expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize("name", ["asia", "alarm", "child", "insurance"])
def test_published_networks_equal_pyagrum(name, shared):
    """``python -m benchmarks.networks answers --record FILE`` makes the answers."""
    network = rw.BayesianNetwork.from_bif(shared / "files" / f"{name}.bif")
    for variable, given, expected in json.loads(Path(__file__).with_name("pyagrum_answers.json").read_text())[name]:
        assert list(network.query(variable, given).values()) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("given", [{}, {"v2": 1, "v4": 0}])
def test_samples_follow_the_joint_on_any_number_of_threads(given):
    network, joint = random_network(3, 5)
    rows = network.sample(60_000, given, random_state=1)
    found, expected = np.zeros(joint.shape), restricted(joint, given) / restricted(joint, given).sum() * 60_000
    np.add.at(found, tuple(rows.to_numpy().T), 1)
    assert np.all(np.abs(found - expected) <= 4.5 * np.sqrt(expected) + 3 * (expected > 0))
    assert rows.equals(network.sample(60_000, given, random_state=1, n_jobs=1))


def test_a_long_chain_does_not_underflow():
    step = {"a": {"a": 0.9, "b": 0.1}, "b": {"a": 0.1, "b": 0.9}}
    tables = {"0": {"a": 0.5, "b": 0.5}} | {str(i): step for i in range(1, 1500)}
    network = rw.BayesianNetwork(tables, {str(i): [str(i - 1)] for i in range(1, 1500)})
    assert network.query("0", {str(i): "ab"[i % 2] for i in range(1, 1500)})["b"] == pytest.approx(0.9)


def test_a_table_of_cases_comes_back_in_its_own_library():
    cases = pd.DataFrame({"other": [1, 2], "wet": ["yes", None]}, index=["x", "y"])
    answers = lawn().query("rain", cases)
    assert answers.index.tolist() == ["x", "y"]
    assert_allclose(answers["true"], [891 / 2491, 0.2])
    assert lawn().query("rain", cases[:0]).shape == (0, 2)


def test_impossible_evidence():
    given = {"rain": False, "sprinkler": "off", "wet": "yes"}
    for ask in (
        lambda: lawn().query("rain", given),
        lambda: lawn().most_probable(given),
        lambda: lawn().sample(5, given),
    ):
        with pytest.raises(rw.DataError, match=r"impossible.*sprinkler='off'"):
            ask()
    with pytest.raises(rw.DataError, match=r"in 1 row.*row 1"):
        lawn().query("rain", [{"wet": "no"}, given])
    assert lawn().log_probability(given) == -math.inf


def test_a_wide_network_is_refused_unless_the_question_is_narrow():
    network = grid(14, 4)
    with pytest.raises(rw.RulewoodError, match=r"too wide.*67,108,864"):
        network.query("13,13")
    assert network.query("2,2", {"1,3": 0})[0] == pytest.approx(0.25)
    rows = network.sample(3)
    assert_allclose(network.query("13,13", rows.drop("13,13", "7,7")).to_numpy(), 0.25)


COIN = {"h": 0.5, "t": 0.5}


@pytest.mark.parametrize(
    ("tables", "parents", "message"),
    [
        ({"a": {"h": COIN, "t": COIN}, "b": {"h": COIN, "t": COIN}}, {"a": "b", "b": "a"}, "cycle: 'a' -> 'b' -> 'a'"),
        ({"a": {"h": 0.5, "t": 0.6}}, None, "'a' add up to 1.1"),
        ({"a": COIN, "b": {"h": COIN}}, {"b": "a"}, "'b' for a='t' are not given"),
        ({"a": COIN, "b": {"h": COIN, "x": COIN}}, {"b": "a"}, "'a' has no state 'x'"),
        ({"a": COIN, "b": {"h": COIN, "t": COIN}}, None, "gives 'b' 0 parent"),
        ({"a": COIN, "b": COIN}, {"b": "a"}, "gives 'b' 1 parent"),
        ({"a": COIN}, {"a": "c"}, "'c', which has no table"),
        ({"a": {1: 0.5, "1": 0.5}}, None, "read the same"),
        ({}, None, "tables must map"),
    ],
)
def test_bad_tables_are_explained(tables, parents, message):
    with pytest.raises(rw.RulewoodError, match=message):
        rw.BayesianNetwork(tables, parents)


def test_bad_questions_are_explained():
    for variable, given, message in [
        ("rian", {}, "Did you mean 'rain'"),
        ("rain", {"wet": "yess"}, "'wet' has no state 'yess'"),
        ("rain", {"wet": ["yes"]}, "several values"),
        ("rain", pl.DataFrame({"x": [1]}), "No column"),
    ]:
        with pytest.raises(rw.DataError, match=message):
            lawn().query(variable, given)


def family_score(cells, sizes, child, parents, criterion):
    counts = np.zeros(sizes[[*parents, child]])
    np.add.at(counts, tuple(cells[:, [*parents, child]].T), 1)
    counts = counts.reshape(-1, sizes[child])
    if criterion == "bdeu":
        cell, row = 5 / counts.size, 5 / len(counts)
        return (gammaln(counts + cell) - gammaln(cell)).sum() - (gammaln(counts.sum(axis=1) + row) - gammaln(row)).sum()
    fit = (counts * np.log(counts.clip(1) / counts.sum(axis=1, keepdims=True).clip(1))).sum()
    return fit - math.log(len(cells)) / 2 * len(counts) * (sizes[child] - 1)


@pytest.mark.parametrize("criterion", ["bic", "bdeu"])
@pytest.mark.parametrize("seed", range(3))
def test_search_finds_the_best_graph_of_four_variables(seed, criterion):
    cells = random_network(seed, 4)[0].sample(2000).to_numpy()
    cells = np.column_stack([np.unique(column, return_inverse=True)[1] for column in cells.T])
    sizes, network = cells.max(axis=0) + 1, rw.BayesianNetwork.learn(cells, criterion=criterion, equivalent_rows=5)
    best = {(): 0.0}
    for placed in (group for size in range(1, 5) for group in combinations(range(4), size)):
        best[placed] = max(
            best[rest] + family_score(cells, sizes, last, parents, criterion)
            for last in placed
            for rest in [tuple(v for v in placed if v != last)]
            for size in range(len(placed))
            for parents in combinations(rest, size)
        )
    ours = sum(
        family_score(cells, sizes, v, [int(p[1:]) for p in network.parents(f"x{v}")], criterion) for v in range(4)
    )
    assert ours == pytest.approx(best[0, 1, 2, 3])


def test_em_settles_where_a_brute_force_step_stays_put():
    truth, joint = random_network(5, 5)
    table = with_gaps(truth.sample(300), 0.35)
    learned = truth.refit(table, alpha=0.5, max_iter=2000)
    families = {v: [*(int(p[1:]) for p in truth.parents(f"v{v}")), v] for v in range(5)}
    joint = np.einsum(*(part for v in range(5) for part in (learned.table(f"v{v}"), families[v])), range(5))
    posteriors = (
        restricted(joint, {k: s for k, s in row.items() if s is not None}) for row in table.iter_rows(named=True)
    )
    expected = sum(kept / kept.sum() for kept in posteriors)
    for v, family in families.items():
        counts = np.einsum(expected, range(5), family) + 0.5
        assert_allclose(learned.table(f"v{v}"), counts / counts.sum(axis=-1, keepdims=True), atol=2e-3)


def test_em_is_unbiased_where_complete_rows_are_not():
    table = lawn().sample(30_000)
    hidden = (pl.col("wet") == "yes") & (pl.int_range(30_000) % 5 > 0)
    table = table.with_columns(rain=pl.when(~hidden).then(pl.col("rain")))
    assert table["rain"].mean() < 0.15
    assert rw.BayesianNetwork.learn(table, structure=lawn().arcs).query("rain")[True] == pytest.approx(0.2, abs=0.01)
    with pytest.warns(rw.RulewoodWarning, match="max_iter"):
        lawn().refit(table.drop("sprinkler"), max_iter=1)


def test_structure_is_learned_through_gaps(shared):
    truth = rw.BayesianNetwork.from_bif(shared / "files" / "child.bif")
    learned = rw.BayesianNetwork.learn(with_gaps(truth.sample(4000), 0.2))
    assert len({frozenset(arc) for arc in truth.arcs} ^ {frozenset(arc) for arc in learned.arcs}) <= 3


def test_numbers_and_dates_are_binned_and_survive_saving(tmp_path):
    X, y = mixed_table(0)
    with pytest.warns(rw.RulewoodWarning, match="'blank'"):
        network = rw.BayesianNetwork.learn(X.with_columns(label=y, blank=None), n_bins=3, required=[("size", "label")])
    assert network.states("count") == list(range(8)) and len(network.states("day")) == 3
    expected = network.query("label", {"size": network.states("size")[-1], "flag": True})
    for copy in (reloaded(network, tmp_path), pickle.loads(pickle.dumps(network))):
        assert copy.query("label", {"size": 99, "flag": "true"}) == expected
        assert copy.describe() == network.describe()
    assert np.isfinite(network.log_probability(network.sample(20))).all()


def test_the_query_command(tmp_path, capsys):
    lawn().to_bif(tmp_path / "lawn.bif")
    assert run(["query", str(tmp_path / "lawn.bif"), "rain", "--given", "wet=yes"]) == 0
    assert capsys.readouterr().out.split() == ["rain", "probability", "true", "0.357688", "false", "0.642312"]
    assert run(["query", str(tmp_path / "lawn.bif"), "rain", "--given", "wet=damp"]) == 1
    assert "'wet' has no state 'damp'" in capsys.readouterr().err

    rw.NaiveBayesClassifier(alpha=0).fit(*buys_computer()).save(tmp_path / "model.rwm")
    given = [f"--given={text}" for text in ("age=<=30", "income=medium", "student=yes", "credit_rating=fair")]
    assert run(["query", str(tmp_path / "model.rwm"), "buys_computer", *given, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["probabilities"]["yes"] == pytest.approx(1000 / 1243)
    rw.AODEClassifier().fit(*buys_computer()).save(tmp_path / "model.rwm")
    assert run(["query", str(tmp_path / "model.rwm"), "age"]) == 1
    assert "not one network" in capsys.readouterr().err

    lawn().save(tmp_path / "lawn.rwm")
    assert run(["show", str(tmp_path / "lawn.rwm")]) == 0
    assert "wet <- rain, sprinkler" in capsys.readouterr().out
