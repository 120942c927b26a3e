import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from rulewood.assess import statistics, tallies


def scored_rows(n_rows, n_classes, digits=None):
    rng = np.random.default_rng(n_classes)
    labels = rng.integers(n_classes, size=n_rows).astype(np.int32)
    merits = np.exp(rng.normal(size=(n_rows, n_classes)) + np.eye(n_classes)[labels])
    merits = merits if digits is None else merits.round(digits) + 0.5
    probabilities = merits / merits.sum(axis=1, keepdims=True)
    return labels, probabilities, probabilities.argmax(axis=1), rng.uniform(0.1, 3, n_rows)


def tallied(tally, columns, n_batches):
    for batch in zip(*(np.array_split(column, n_batches) for column in columns), strict=True):
        tally.add(*batch)
    return tally


@pytest.mark.parametrize("n_batches", [1, 7])
@pytest.mark.parametrize(("n_classes", "digits"), [(2, None), (2, 0), (4, None), (4, 0)])
def test_class_metrics_equal_scikit_learns(n_classes, digits, n_batches):
    columns = labels, probabilities, choices, weights = scored_rows(500, n_classes, digits)
    costs = np.arange(n_classes**2.0).reshape(n_classes, n_classes)
    scores = tallied(tallies.ClassTally("abcd"[:n_classes], costs), columns, n_batches).scores()

    ranked = probabilities[:, 1] if n_classes == 2 else probabilities
    assert scores.metrics == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, choices, sample_weight=weights),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, choices, sample_weight=weights),
            "auc": metrics.roc_auc_score(labels, ranked, sample_weight=weights, multi_class="ovr"),
            "log_loss": metrics.log_loss(labels, probabilities, sample_weight=weights),
            "cost": np.average(costs[labels, choices], weights=weights),
        },
        rel=1e-5,
    )
    expected = metrics.precision_recall_fscore_support(labels, choices, average=None, sample_weight=weights)
    for name, values in zip(("precision", "recall", "f1", "rows"), expected, strict=True):
        assert scores.by_class()[name] == pytest.approx(values)


@pytest.mark.parametrize("squeeze", [1, 1e-4])
def test_auc_stays_close_in_bounded_memory_on_sorted_rows(monkeypatch, squeeze):
    monkeypatch.setattr(tallies, "_MOST_SCORES", 0)
    columns = scored_rows(60_000, 2)
    labels, probabilities, choices, weights = (column[columns[1][:, 1].argsort()] for column in columns)
    probabilities = 0.5 + (probabilities - 0.5) * squeeze
    tally = tallied(tallies.ClassTally("ab"), (labels, probabilities, choices, weights), 12)

    exact = metrics.roc_auc_score(labels, probabilities[:, 1], sample_weight=weights)
    assert tally.scores().metrics["auc"] == pytest.approx(exact, abs=1e-4)
    assert len(pickle.dumps(tally)) < 4096 * 30


def test_number_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    targets, weights = np.sort(rng.normal(1e6, 3, 300)), rng.uniform(0.1, 3, 300)
    guesses = targets + rng.normal(size=300)
    tally = tallied(tallies.NumberTally(), (targets, guesses[:, None], guesses, weights), 4)

    oracles = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    expected = {name: oracle(targets, guesses, sample_weight=weights) for name, oracle in oracles.items()}
    assert tally.scores().metrics == pytest.approx(expected)


@pytest.mark.parametrize(("right", "rows"), [(0, 5), (81, 263), (20, 20)])
def test_wilson_interval_equals_scipys(right, rows):
    expected = stats.binomtest(right, rows).proportion_ci(method="wilson")
    assert tallies.wilson_interval(right / rows, rows) == pytest.approx(tuple(expected), abs=1e-6)


def test_corrected_test_shrinks_the_plain_t_statistic():
    differences = np.array([0.02, 0.01, 0.03, -0.01, 0.02, 0.0, 0.04, 0.01, 0.02, 0.01])
    plain = stats.ttest_1samp(differences, 0).statistic
    corrected = plain / np.sqrt(1 + 10 / 9)

    assert statistics.p_value(differences, 1 / 9) == pytest.approx(2 * stats.t.sf(corrected, 9))
    assert statistics.margin(differences, 1 / 9) == pytest.approx(2.262157 * differences.mean() / corrected)
    assert statistics.p_value(np.zeros(10), 1 / 9) == 1
