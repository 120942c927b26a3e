"""The rule-set shape, against rules applied one condition at a time."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rulewood as rw
from rulewood.learn.rules.finish import shortened, smoothed
from rulewood.models.condition import Condition
from tests.rules.printed import assert_same_predictions, random_model
from tests.support import mixed_table, reloaded


@pytest.mark.parametrize("seed", range(25))
def test_scoring_matches_conditions_applied_one_by_one(seed):
    model, X = random_model(seed)
    shape, values = model.model_.shape, np.tile(model.model_.encode(X).values, 19)
    fired = np.ones((shape.n_rules, values.shape[1]), dtype=bool)
    for position, rule in enumerate(shape.rules):
        for condition in rule:
            fired[position] &= condition.holds(values[condition.column])
        if shape.votes is None or not rule:
            fired[position] &= ~fired[:position].any(axis=0)
    weights = fired.T * (1 if shape.votes is None else shape.votes)
    labels = np.arange(values.shape[1]) % 3

    assert_array_equal(shape.fired(values), fired)
    assert_array_equal(shape.first_fired(values), fired.argmax(axis=0))
    assert_allclose(shape.outputs(values), weights @ shape.probabilities / weights.sum(axis=1, keepdims=True))
    assert_allclose(shape.tally(values, labels, np.ones(len(labels)), 3), fired @ np.eye(3)[labels])


@pytest.mark.parametrize("ordered", [True, False])
def test_threads_change_no_score(ordered):
    model = rw.CN2Classifier(ordered=ordered).fit(*mixed_table(0))
    values = np.tile(model.model_.encode(mixed_table(1)[0]).values, 600)
    assert_array_equal(model.model_.shape.outputs(values, 1), model.model_.shape.outputs(values, 3))


@pytest.mark.parametrize("seed", range(6))
def test_saved_rules_load_the_same(seed, tmp_path):
    model, X = random_model(seed)
    assert_same_predictions(model, loaded := reloaded(model, tmp_path), X)
    assert loaded.describe() == model.describe()


@pytest.mark.parametrize(
    "damage",
    [
        {"rules": ()},
        {"rules": ((), ())},
        {"rules": ((Condition(9, at_most=1.0),), ())},
        {"rules": ((Condition(2, levels=(3, 1)),), ())},
        {"rules": ((Condition(2, levels=(0, 99)),), ())},
        {"rules": ((Condition(0, at_most=1.0, negated=True),), ())},
        {"rules": ((Condition(4, at_most=1e30),), ())},
        {"probabilities": np.ones((2, 3))},
        {"counts": np.ones((1, 3))},
        {"votes": np.array([0.0, 1.0])},
        {"votes": np.ones(1)},
    ],
)
def test_damaged_rules_do_not_load(damage, tmp_path):
    model = rw.RipperClassifier(max_rules=2).fit(*mixed_table(0))
    assert reloaded(model, tmp_path).n_rules_ == 2
    model.model_ = replace(model.model_, shape=replace(model.model_.shape, **damage))
    with pytest.raises(rw.ModelFileError):
        reloaded(model, tmp_path)


@pytest.mark.parametrize("n_classes", [2, 3, 6, 26, 500])
def test_short_probabilities_keep_the_leader_and_are_never_certain(n_classes):
    rng = np.random.default_rng(n_classes)
    counts = rng.integers(3, size=(300, n_classes)) * 10.0 ** rng.integers(-1, 12, size=(300, 1))
    counts[0] = 5
    exact, short = smoothed(counts), shortened(smoothed(counts))
    assert_array_equal(short.argmax(axis=1), exact.argmax(axis=1))
    assert short.min() > 0 and short.max() < 1
    assert_allclose(short.sum(axis=1), 1, atol=1e-12)
    assert_allclose(short, exact, atol=0.01)
