"""The one-page learners. ``python -m benchmarks.jobs.one_page`` adds the length of their tests, and costs."""

import re
import warnings

import numpy as np

import rulewood as rw
from benchmarks import peers
from benchmarks.harness import AccuracyRow, SpeedRow, fitting
from benchmarks.tables import suite_names, suite_set
from rulewood.explain.wording import condition_text

ACCURACY = [
    AccuracyRow("tree", lambda: rw.TreeClassifier(), "c50-tree"),
    AccuracyRow("tree-12", lambda: rw.TreeClassifier(max_leaves=12), "sklearn-tree-12-leaves"),
    AccuracyRow("rules", lambda: rw.RuleSetClassifier(), "c50-rules"),
]

_TABLES = ("dense", "flights", "letter", "small")
SPEED = [
    SpeedRow("tree", _TABLES, fitting(lambda: rw.TreeClassifier()), {"c5.0": peers.c50()}),
    SpeedRow("rules", _TABLES, fitting(lambda: rw.RuleSetClassifier()), {"c5.0": peers.c50()}),
]


def listed_levels(model) -> list[int]:
    """How many levels each printed condition on a category names. A tree's test prints as two conditions."""
    shape, schema = model.model_.shape, model.schema_
    if isinstance(model, rw.TreeClassifier):
        conditions = [condition for _, _, condition in shape.descend() if condition]
    else:
        conditions = [condition for rule in shape.rules for condition in rule]
    texts = [condition_text(condition, schema) for condition in conditions if condition.levels is not None]
    return [re.sub(r"`[^`]*`", "", text).count(", ") + 1 for text in texts]


def loan_cost(model) -> float:
    """Per row of credit-g, over ten folds."""
    X, y, folds = suite_set("credit-g")
    total = 0
    for fold in range(10):
        held = folds == fold
        wrong = model.fit(X.filter(~held), y[~held]).predict(X.filter(held)) != y[held]
        total += np.where(y[held] == "bad", 5, 1) @ wrong
    return total / len(y)


def main() -> None:
    warnings.simplefilter("ignore")
    for model in (rw.TreeClassifier(), rw.RuleSetClassifier()):
        levels = np.concatenate([listed_levels(model.fit(*suite_set(name)[:2])) for name in suite_names()])
        print(f"{model}: {levels.mean():.2f} levels, {np.mean(levels <= 3):.1%} at most 3, longest {levels.max():.0f}")
    costs = {("bad", "good"): 5}
    for model in (rw.TreeClassifier(max_leaves=10, costs=costs), rw.RuleSetClassifier(max_rules=10, costs=costs)):
        print(f"{model}: {loan_cost(model):.3f} a row")


if __name__ == "__main__":
    main()
