"""From bare conjunctions to a ``RuleSet``: counted on the training rows, with probabilities that print short."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rulewood.learn.result import Learned, as_shares
from rulewood.models.condition import Condition, merged
from rulewood.models.ruleset import RuleSet
from rulewood.runtime.arrays import Floats
from rulewood.table.dataset import Dataset

_PRIOR_ROWS = 1.0
"""The imagined weight that smoothing shares equally between the classes."""


def smoothed(counts: Floats) -> Floats:
    """Class shares that are never 0 or 1, and that keep the order of the counts."""
    return (counts + _PRIOR_ROWS / counts.shape[1]) / (counts.sum(axis=1, keepdims=True) + _PRIOR_ROWS)


def shortened(probabilities: Floats) -> Floats:
    """Round each row to three decimals, or to as many as give its least entry two digits. It still adds up to 1.

    Probabilities print in full, so that text and model agree; this keeps them short. The leader stays the leader.
    """
    least = np.where(probabilities > 0, probabilities, 1).min(axis=1, keepdims=True)
    fewest = max(3, np.ceil(np.log10(150 * probabilities.shape[1])))  # The leader absorbs every class's rounding.
    unit = 10.0 ** np.clip(1 - np.floor(np.log10(least)), fewest, 9)
    rows, leader = np.arange(len(probabilities)), probabilities.argmax(axis=1)

    def completed(parts: Floats) -> Floats:
        parts = np.maximum(parts, probabilities > 0)
        parts[rows, leader] += unit[:, 0] - parts.sum(axis=1)
        return parts

    nearest = completed(np.rint(probabilities * unit))
    below = completed(np.floor(probabilities * (unit - (probabilities * unit < 1).sum(axis=1, keepdims=True))))
    return np.where((nearest.argmax(axis=1) == leader)[:, None], nearest, below) / unit


def counted_rules(
    data: Dataset, rules: Iterable[Iterable[Condition]], n_jobs: int | None, votes: Floats | None = None
) -> RuleSet:
    """Add the default rule to ``rules`` (and its vote to ``votes``), and take the probabilities from ``data``.

    A rule that fires for no row gets the class shares of the whole table.
    """
    conjunctions = (*map(merged, rules), ())
    blank = np.zeros((len(conjunctions), data.n_classes))
    overall = blank + shortened(smoothed(data.class_totals[None, :]))
    return recounted(
        RuleSet(conjunctions, overall, blank, None if votes is None else np.append(votes, 1.0)), data, n_jobs
    )


def recounted(shape: RuleSet, data: Dataset, n_jobs: int | None) -> RuleSet:
    """The same rules, measured on ``data``. A rule that fires for no row keeps its probabilities."""
    counts = shape.tally(data.values, data.y, data.weights, data.n_classes, n_jobs)
    probabilities = np.where(counts.any(axis=1, keepdims=True), shortened(smoothed(counts)), shape.probabilities)
    return replace(shape, probabilities=probabilities, counts=counts)


def with_way_to_majority(shape: RuleSet, data: Dataset) -> RuleSet:
    """Keep a missing value or an unseen level from always falling through to a default of a rarer class.

    The commonest class's heaviest rule takes it, in the columns that had no gaps, so that no training row moves.
    """
    majority, classes = data.class_totals.argmax(), shape.probabilities.argmax(axis=1)
    if data.class_totals[classes[-1]] == data.class_totals[majority] or majority not in classes:
        return shape
    rules, columns = list(shape.rules), data.schema.columns
    heaviest = int((shape.counts[:, majority] * (classes == majority)).argmax())
    rules[heaviest] = tuple(c if columns[c.column].has_gaps else replace(c, or_missing=True) for c in rules[heaviest])
    return replace(shape, rules=tuple(rules))


def with_importances(shape: RuleSet, data: Dataset) -> Learned:
    """Share what each rule tells about the class, in bits over its rows, equally between the columns that it tests."""
    prior = smoothed(data.class_totals[None, :])
    bits = (shape.counts * np.log2(smoothed(shape.counts) / prior)).sum(axis=1).clip(0)
    amounts = np.zeros(len(data.schema.columns))
    for rule, amount in zip(shape.rules, bits.tolist(), strict=True):
        for condition in rule:
            amounts[condition.column] += amount / len(rule)
    return Learned(shape, {"importances": as_shares(amounts)})
