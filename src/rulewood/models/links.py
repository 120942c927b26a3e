"""From summed scores to outputs."""

from typing import Literal, TypeAlias

import numpy as np

from rulewood.runtime.arrays import Floats

Link: TypeAlias = Literal["identity", "logistic", "softmax"]
"""``logistic`` takes one score, the log odds of the second class."""


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def apply_link(link: Link, scores: Floats) -> Floats:
    if link == "identity":
        return scores
    if link == "logistic":
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(np.hstack([scores, -scores])))
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
