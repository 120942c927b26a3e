"""A model's rules, with their coverage, accuracy and lift."""

from typing import Any, NamedTuple

import numpy as np

from rulewood.explain.rule_text import rule_texts
from rulewood.explain.tree_text import leaf_rules
from rulewood.models import walk
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.ruleset import RuleSet
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import RulewoodError
from rulewood.table.targets import known_labels


class Rows(NamedTuple):
    """An encoded table to measure rules on. A class that the model never saw has the label ``n_classes``."""

    values: Floats
    labels: Ints


class RuleCounts(NamedTuple):
    texts: list[str]
    outputs: Floats
    counts: Floats
    """The weight of each class among each rule's rows."""


def rule_table(model: Model, X: Any = None, y: Any = None) -> dict[str, Any]:
    """The columns of ``rules()``, measured on the training rows or else on the table given."""
    schema, totals, rows = model.schema, model.totals, None
    if X is not None:
        values = model.encode(X).values
        labels = (
            np.zeros(values.shape[1], np.int32)
            if schema.is_regression
            else known_labels(y, values.shape[1], schema.classes)
        )
        labels[labels < 0] = schema.n_outputs
        totals, rows = np.bincount(labels, minlength=schema.n_outputs).astype(np.float64), Rows(values, labels)
    texts, outputs, counts = _rule_counts(model, rows)
    covered = counts.sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        coverage = covered / totals.sum()
        if schema.is_regression:
            return {"rule": texts, "prediction": outputs[:, 0], "coverage": coverage, "rows": covered}
        choices = model.decide(outputs)
        accuracy = counts[np.arange(len(counts)), choices] / covered
        lift = accuracy / (totals[choices] / totals.sum())
    classes = schema.class_array[choices]
    return {"rule": texts, "class": classes, "coverage": coverage, "accuracy": accuracy, "lift": lift, "rows": covered}


def _rule_counts(model: Model, rows: Rows | None) -> RuleCounts:
    shape = model.shape
    if isinstance(shape, Forest) and shape.is_single_tree:
        return _leaf_counts(model, shape, rows)
    if isinstance(shape, RuleSet):
        n_labels = model.schema.n_outputs + 1
        counts = shape.counts if rows is None else shape.tally(*rows, np.ones(len(rows.labels)), n_labels)
        return RuleCounts(rule_texts(model, shape), shape.probabilities, counts)
    raise RulewoodError(f"A {model.learner} has no list of rules. Use describe(), or train a tree or a rule learner.")


def _leaf_counts(model: Model, tree: Forest, rows: Rows | None) -> RuleCounts:
    texts = dict(leaf_rules(model, tree))
    leaves = list(texts)
    outputs = tree.values[tree.child[leaves]]
    if rows is not None:
        counts = np.zeros((len(tree.split), model.schema.n_outputs + 1))
        weights = np.ones(len(rows.labels))
        walk.tally_leaves(tree.nodes, tree.splits, *rows, weights, walk.room_to_spread(tree), counts)
        return RuleCounts(list(texts.values()), outputs, counts[leaves])
    counts = tree.weight[leaves, None] if tree.counts is None else tree.counts[leaves]
    if tree.counts is None and not model.schema.is_regression:
        counts = counts * outputs
    return RuleCounts(list(texts.values()), outputs, counts)
