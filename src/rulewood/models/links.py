"""From summed scores to outputs."""

from functools import reduce
from typing import Literal, TypeAlias

import numpy as np

from rulewood.runtime.arrays import Floats

Link: TypeAlias = Literal["identity", "logistic", "softmax"]
"""``logistic`` takes one score, the log odds of the second class."""


def _by_row(operation: np.ufunc, scores: Floats) -> Floats:
    """Reduce each row to a column. NumPy is slow along a short last axis."""
    return (reduce(operation, scores.T) if scores.shape[1] < 8 else operation.reduce(scores, axis=1))[:, None]


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - _by_row(np.maximum, scores)
    return shifted - np.log(_by_row(np.add, np.exp(shifted)))


def apply_link(link: Link, scores: Floats) -> Floats:
    if link == "identity":
        return scores
    if link == "logistic":
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(np.hstack([scores, -scores])))
    odds = np.exp(scores - _by_row(np.maximum, scores))
    return odds / _by_row(np.add, odds)
